"""Retail: orders are matched with their payments by a function of two streams."""

import json
import logging

from common import START, read, run, text_sink

from headrace.common import Types
from headrace.datastream import KeyedCoProcessFunction, OutputTag, ProcessFunction
from headrace.datastream.state import ValueStateDescriptor

PAYMENTS = OutputTag("payments")
REJECTED = OutputTag("rejected", Types.STRING())
REQUIRED = ("order_id", "kind", "ts")


def sample(count, random):
    for i in range(count // 2):
        items = [
            {"sku": f"sku-{random.randrange(900)}", "qty": random.randrange(4), "price": price / 4}
            for price in random.sample(range(4, 400), random.randrange(1, 4))
        ]
        customer = {"email": f"User.{random.randrange(9999)}@Example.com", "vip": i % 9 == 0}
        head = {"order_id": i, "kind": "order", "ts": START + i}
        yield json.dumps({**head, "customer": customer, "items": items})
        paid = sum(item["qty"] * item["price"] for item in items) - (random.random() < 0.1)
        head = {"order_id": i, "kind": "payment"} if i % 200 == 0 else head | {"kind": "payment"}
        yield json.dumps({**head, "amount": paid, "method": random.choice(["card", "wallet"])})


def validate(event):
    missing = [name for name in REQUIRED if name not in event]
    if missing:
        raise ValueError(f"missing fields: {', '.join(missing)}")
    if not isinstance(event["order_id"], int):
        raise TypeError("order_id must be a number")


class Route(ProcessFunction):
    def process_element(self, value, ctx):
        try:
            event = json.loads(value)
            validate(event)
        except Exception as e:
            logging.info("Rejected %s", value)
            yield REJECTED, json.dumps({"error": str(e), "raw": value})
            return
        if event["kind"] == "payment":
            yield PAYMENTS, event
        else:
            yield event


class Reconcile(KeyedCoProcessFunction):
    def open(self, runtime_context):
        self.order = runtime_context.get_state(ValueStateDescriptor("order", Types.STRING()))
        self.payment = runtime_context.get_state(ValueStateDescriptor("payment", Types.STRING()))

    def process_element1(self, order, ctx):
        if payment := self.payment.value():
            self.payment.clear()
            yield self._settle(order, json.loads(payment))
        else:
            self.order.update(json.dumps(order))

    def process_element2(self, payment, ctx):
        if order := self.order.value():
            self.order.clear()
            yield self._settle(json.loads(order), payment)
        else:
            self.payment.update(json.dumps(payment))

    def _settle(self, order, payment):
        due = sum(item["qty"] * item["price"] for item in order["items"])
        user, _, domain = order["customer"]["email"].lower().partition("@")
        result = dict(order_id=order["order_id"], due=due, method=payment["method"].title())  # noqa: C408
        result["email"] = user[0] + "*" * (len(user) - 1) + "@" + domain
        result["status"] = "PAID" if abs(due - payment["amount"]) < 0.005 else "SHORT"
        return json.dumps(result, separators=(",", ":"))


def order_payments(env):
    orders = read(env).process(Route())
    orders.get_side_output(REJECTED).sink_to(text_sink("rejected"))
    both = orders.connect(orders.get_side_output(PAYMENTS))
    keyed = both.key_by(lambda order: order["order_id"], lambda payment: payment["order_id"])
    keyed.process(Reconcile(), Types.STRING()).sink_to(text_sink("settled"))


if __name__ == "__main__":
    run(order_payments)
