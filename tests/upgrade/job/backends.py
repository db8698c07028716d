"""A job that compiles, which wrote `format_N_backends`. Do not change what it does, or move it.

It has no watermarks, so all that it emits comes from its state, at the end of its input.
"""

import operator
from dataclasses import dataclass

from headrace.common import Time, Types, WatermarkStrategy
from headrace.datastream import (
    AggregateFunction,
    KeyedProcessFunction,
    ProcessJoinFunction,
    ProcessWindowFunction,
    state,
    window,
)
from headrace.datastream.connectors.base import Source

SITES = "weir", "mühle", "水門"
COUNT, PAUSE = 90, 60
READINGS = [(SITES[n % 3], 10 * n + 100 * (n // 12), n) for n in range(COUNT)]
"""`(site, time, number)`, in bursts of twelve."""
END_OF_TIME = 10**6
ANY = Types.PICKLED_BYTE_ARRAY()
ms = Time.milliseconds


class Readings(Source):
    def __init__(self, is_writing):
        self.is_writing = is_writing

    def read(self, split, position):
        assert position == (None if self.is_writing else PAUSE)
        for done in range(position or 0, COUNT, 6):
            while self.is_writing and done == PAUSE:
                yield [], done
            yield READINGS[done : done + 6], done + 6


@dataclass
class First:
    site: str
    level: float


class Total(AggregateFunction):
    def create_accumulator(self):
        return 0, 0

    def add(self, value, accumulator):
        return accumulator[0] + 1, accumulator[1] + value[2]

    def get_result(self, accumulator):
        return accumulator

    def merge(self, acc_a, acc_b):
        return acc_a[0] + acc_b[0], acc_a[1] + acc_b[1]


class States(KeyedProcessFunction):
    def open(self, runtime_context):
        get = runtime_context
        self.first = get.get_state(state.ValueStateDescriptor("value", ANY))
        self.list = get.get_list_state(state.ListStateDescriptor("list", ANY))
        reducing = state.ReducingStateDescriptor("reducing", operator.add, ANY)
        self.sum = get.get_reducing_state(reducing)
        aggregating = state.AggregatingStateDescriptor("aggregating", Total(), ANY)
        self.total = get.get_aggregating_state(aggregating)

    def process_element(self, value, ctx):
        if self.first.value() is None:
            self.first.update(First(value[0], value[2] + 0.5))
            ctx.timer_service().register_event_time_timer(END_OF_TIME)
        self.list.add(value[2])
        self.sum.add(value[2])
        self.total.add(value)

    def on_timer(self, timestamp, ctx):
        first = self.first.value()
        yield first.site, first.level, list(self.list.get()), self.sum.get(), self.total.get()


class Latest(KeyedProcessFunction):
    def open(self, runtime_context):
        self.map = runtime_context.get_map_state(state.MapStateDescriptor("map", ANY, ANY))

    def process_element(self, value, ctx):
        self.map.put(value[2] // 20, value[1])
        if value[2] >= COUNT - len(SITES):
            for score, time in self.map.items():
                yield value[0], score, time


class Numbers(ProcessWindowFunction):
    def process(self, key, context, elements):
        yield key, context.window().start, [each[2] for each in elements]


class Placed(ProcessWindowFunction):
    def process(self, key, context, elements):
        for total in elements:
            yield key, context.window().start, total


class Pairs(ProcessJoinFunction):
    def process_element(self, left, right, ctx):
        yield left[2], right[2]


def site_of(reading):
    return reading[0]


def build(env, is_writing=False):
    """Returns a stream of lines. Writing reads the input up to PAUSE, and a restore the rest."""
    timed = WatermarkStrategy.no_watermarks().with_timestamp_assigner(lambda each, _: each[1])
    readings = env.from_source(Readings(is_writing), timed, "readings").uid("readings")
    readings.set_parallelism(1)
    keyed = readings.key_by(site_of)
    early = readings.filter(lambda each: each[2] < 6).key_by(site_of)
    late = readings.filter(lambda each: each[2] >= COUNT - 3).key_by(site_of)
    tumbling = keyed.window(window.TumblingEventTimeWindows.of(ms(500)))
    sliding = keyed.window(window.SlidingEventTimeWindows.of(ms(1000), ms(500)))
    sessions = keyed.window(window.EventTimeSessionWindows.with_gap(ms(50)))
    branches = {
        "reduce": keyed.reduce(lambda a, b: (a[0], b[1], a[2] + b[2])),
        "states": keyed.process(States()),
        "map": keyed.process(Latest()),
        "tumbling": tumbling.process(Numbers()),
        "sliding": sliding.aggregate(Total(), Placed()),
        "sessions": sessions.aggregate(Total(), Placed()),
        "join": early.interval_join(late).between(ms(0), ms(END_OF_TIME)).process(Pairs()),
    }
    for name, stream in branches.items():
        stream.uid(name).name(name)
    branches["reduce"] = branches["reduce"].filter(lambda each: each[1] >= READINGS[-3][1])
    lines = [each.map(lambda r, name=name: f"{name} {r}") for name, each in branches.items()]
    return lines[0].union(*lines[1:])
