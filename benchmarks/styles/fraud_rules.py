"""A small payment and then a large one within a minute. A timer forgets the small one."""

from collections import namedtuple

from headrace.common import Types, WatermarkStrategy
from headrace.datastream import KeyedProcessFunction
from headrace.datastream.state import ValueStateDescriptor

Payment = namedtuple("Payment", "account amount time")
MINUTE = 60_000


def lines(count, random):
    for i in range(count):
        amount = random.choice([0.5, 0.99, 12.3, 40.0, 75.25]) if random.random() < 0.99 else 640.5
        yield f"acct-{random.randrange(50_000)};{amount};{1_700_000_000_000 + 3 * i}"


def parse(line):
    try:
        account, amount, time = line.split(";")
        yield Payment(account, float(amount), int(time))
    except ValueError:
        pass


class SmallThenLarge(KeyedProcessFunction):
    def __init__(self, small, large):
        self.small = small
        self.large = large

    def open(self, runtime_context):
        self.expiry = runtime_context.get_state(ValueStateDescriptor("expiry", Types.LONG()))

    def process_element(self, payment, ctx):
        expiry = self.expiry.value()
        if expiry is not None:
            if payment.amount > self.large and payment.time < expiry:
                yield f"ALERT {payment.account} paid {payment.amount} at {payment.time}"
            ctx.timer_service().delete_event_time_timer(expiry)
            self.expiry.clear()
        if payment.amount < self.small:
            self.expiry.update(ctx.timestamp() + MINUTE)
            ctx.timer_service().register_event_time_timer(ctx.timestamp() + MINUTE)

    def on_timer(self, timestamp, ctx):
        self.expiry.clear()


def job(text):
    strategy = WatermarkStrategy.for_monotonous_timestamps()
    return (
        text.flat_map(parse)
        .assign_timestamps_and_watermarks(strategy.with_timestamp_assigner(lambda p, _: p.time))
        .key_by(lambda payment: payment.account)
        .process(SmallThenLarge(1.0, 500.0))
    )


def loop(text):
    expiries = {}
    for line in text:
        for payment in parse(line):
            expiry = expiries.pop(payment.account, None)
            if expiry is not None and payment.amount > 500.0 and payment.time < expiry:
                yield f"ALERT {payment.account} paid {payment.amount} at {payment.time}"
            if payment.amount < 1.0:
                expiries[payment.account] = payment.time + MINUTE
