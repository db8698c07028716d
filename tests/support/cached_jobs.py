"""A job for each kind of typed table, with more keys than a cramped cache holds.

Records are `(key, time, number)`. A few calls of each function take a side exit. No result depends
on an order that RocksDB leaves open, such as that of the timers with one time.
"""

import operator
import random
import time
from dataclasses import dataclass, field

from headrace.common import Time, Types, WatermarkStrategy
from headrace.common.watermark_strategy import WatermarkGenerator
from headrace.datastream import (
    AggregateFunction,
    CheckpointListener,
    KeyedProcessFunction,
    MapFunction,
    ProcessJoinFunction,
    ProcessWindowFunction,
    state,
    window,
)
from headrace.datastream.connectors.base import Source
from support.tiers import uncompiled

COUNT, BLOCK, DISORDER_MS = 4000, 100, 300
ANY = Types.PICKLED_BYTE_ARRAY()
ms = Time.milliseconds


def records_for(seed):
    rng = random.Random(seed)
    return [
        (
            f"key {rng.randrange(rng.choice([8, 700, 700]))}",
            1000 + number - rng.randrange(DISORDER_MS + 100),
            number,
        )
        for number in range(COUNT)
    ]


@dataclass
class Script:
    """What happens to the run in this process. A crash waits for a checkpoint of its attempt."""

    crashes: list = field(default_factory=list)
    checkpoints: int = 0
    rest_seconds: float = 0


SCRIPT = Script()


class Records(Source):
    def __init__(self, seed):
        self.seed = seed

    def read(self, split, position):
        records, checkpoints = records_for(self.seed), SCRIPT.checkpoints
        for start in range(position or 0, COUNT, BLOCK):
            if SCRIPT.crashes and SCRIPT.crashes[0] <= start:
                while SCRIPT.checkpoints == checkpoints:
                    yield [], start
                del SCRIPT.crashes[0]
                raise RuntimeError("a planned failure")
            yield records[start : start + BLOCK], start + BLOCK
        for _ in range(3):  # the end of the input would drop processing-time windows
            time.sleep(SCRIPT.rest_seconds)
            yield [], COUNT


class _CountsCheckpoints(MapFunction, CheckpointListener):
    def map(self, value):
        return value

    def notify_checkpoint_complete(self, checkpoint_id):
        SCRIPT.checkpoints += 1


class _NowAndThen(WatermarkGenerator):
    def on_event(self, event, event_timestamp, output):
        if event[2] % BLOCK == BLOCK - 1:
            output.emit_watermark(1000 + event[2] - DISORDER_MS)


def timed_records(env, seed):
    strategy = WatermarkStrategy.for_generator(_NowAndThen)
    strategy = strategy.with_timestamp_assigner(lambda record, _: record[1])
    records = env.from_source(Records(seed), strategy, "records").set_parallelism(1)
    records.map(_CountsCheckpoints())
    return records


def keyed(records):
    return records.key_by(lambda record: record[0])


def odd(number):
    return uncompiled(number) if number % 97 == 0 else number


class States(KeyedProcessFunction):
    def __init__(self, ttl=None):
        self.ttl = ttl

    def open(self, runtime_context):
        descriptors = (
            state.ValueStateDescriptor("last", ANY),
            state.ListStateDescriptor("numbers", ANY),
            state.MapStateDescriptor("counts", ANY, ANY),
        )
        for each in descriptors if self.ttl else ():
            each.enable_time_to_live(self.ttl)
        self.last = runtime_context.get_state(descriptors[0])
        self.numbers = runtime_context.get_list_state(descriptors[1])
        self.counts = runtime_context.get_map_state(descriptors[2])

    def process_element(self, record, ctx):
        number = odd(record[2])
        if number % 5 == 0:
            self.last.update(f"at {number}")
        yield record[0], self.last.value(), sum(self.numbers.get()), sum(self.counts.values())
        self.numbers.add(number)
        self.counts.put(number % 7, (self.counts.get(number % 7) or 0) + 1)
        if number % 3 == 0:
            self.last.clear()
        if number % 6 == 0:
            self.numbers.clear()
            self.counts.clear()


class Timeouts(KeyedProcessFunction):
    def open(self, runtime_context):
        self.deadline = runtime_context.get_state(state.ValueStateDescriptor("deadline", ANY))

    def process_element(self, record, ctx):
        timers, before = ctx.timer_service(), self.deadline.value()
        if before is not None and odd(record[2]) % 2 == 0:
            timers.delete_event_time_timer(before)
        self.deadline.update((record[1] + 900) // 4 * 4)
        timers.register_event_time_timer(self.deadline.value())

    def on_timer(self, timestamp, ctx):
        yield ctx.get_current_key(), odd(timestamp), self.deadline.value()
        if self.deadline.value() == timestamp:
            self.deadline.clear()
            ctx.timer_service().register_event_time_timer(timestamp + 30)


class Total(AggregateFunction):
    def create_accumulator(self):
        return 0, 0

    def add(self, record, total):
        return total[0] + 1, total[1] + odd(record[2])

    def get_result(self, total):
        return total

    def merge(self, first, second):
        return first[0] + second[0], first[1] + second[1]


class Labelled(ProcessWindowFunction):
    def process(self, key, context, elements):
        yield key, odd(context.window().start + len(key)), context.window().end, sorted(elements)


class Pairs(ProcessJoinFunction):
    def process_element(self, left, right, ctx):
        yield odd(left[2]), right[2]


def _join(records):
    left, right = (keyed(records.filter(lambda r, s=side: r[2] % 2 == s)) for side in (0, 1))
    return left.interval_join(right).between(ms(-50), ms(700)).process(Pairs())


def _windowed(records, assigner):
    return keyed(records).window(assigner)


JOBS = {
    "reduce": lambda r: keyed(r).reduce(lambda a, b: (a[0], b[1], a[2] + odd(b[2]))),
    "states": lambda r: keyed(r).process(States()),
    "expiring states": lambda r: keyed(r).process(
        States(state.StateTtlConfig.new_builder(Time.hours(1)).build())
    ),
    "timers": lambda r: keyed(r).process(Timeouts()),
    "tumbling": lambda r: _windowed(r, window.TumblingEventTimeWindows.of(ms(500))).process(
        Labelled()
    ),
    "sliding": lambda r: _windowed(
        r, window.SlidingEventTimeWindows.of(ms(600), ms(200))
    ).aggregate(Total(), Labelled()),
    "late windows": lambda r: (
        _windowed(r, window.TumblingEventTimeWindows.of(ms(500)))
        .allowed_lateness(50)
        .aggregate(Total(), Labelled())
    ),
    "sessions": lambda r: _windowed(r, window.EventTimeSessionWindows.with_gap(ms(250))).aggregate(
        Total(), Labelled()
    ),
    "sessions of records": lambda r: _windowed(
        r, window.EventTimeSessionWindows.with_gap(ms(250))
    ).process(Labelled()),
    "interval join": _join,
}
BY_THE_CLOCK = {
    "tumbling": window.TumblingProcessingTimeWindows.of(ms(150)),
    "sessions": window.ProcessingTimeSessionWindows.with_gap(ms(150)),
}


def totals_by_the_clock(records, assigner):
    return _windowed(records, assigner).reduce(
        lambda a, b: (a[0], a[1], operator.add(a[2], odd(b[2])))
    )


class Numbers(Source):
    """Ten at a time."""

    def __init__(self, count):
        self.count = count

    def read(self, split, position):
        for start in range(0, self.count, 10):
            yield list(range(start, start + 10)), None

    def stream(self, env):
        return env.from_source(self, WatermarkStrategy.no_watermarks(), "numbers")
