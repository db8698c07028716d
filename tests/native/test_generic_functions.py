"""A function with type arguments compiles just as one without them does."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from headrace.common import Time, Types, WatermarkStrategy
from headrace.datastream import (
    AggregateFunction,
    FilterFunction,
    KeyedProcessFunction,
    MapFunction,
    ProcessWindowFunction,
)
from headrace.datastream.state import ValueStateDescriptor
from headrace.datastream.window import TimeWindow, TumblingEventTimeWindows
from support.tiers import wholly_native

T = TypeVar("T")


@dataclass
class Order:
    user: int
    amount: int


class Parse(MapFunction[int, Order]):
    def map(self, value):
        return Order(value % 3, value)


class Present(FilterFunction[T], Generic[T]):
    def filter(self, value):
        return value is not None


class Growth(KeyedProcessFunction[int, Order, tuple[int, int]]):
    def open(self, runtime_context):
        self.last = runtime_context.get_state(ValueStateDescriptor[int]("last", Types.LONG()))

    def process_element(self, value, ctx):
        yield value.user, value.amount - (self.last.value() or 0)
        self.last.update(value.amount)


class Total(AggregateFunction[tuple[int, int], int, int]):
    def create_accumulator(self):
        return 0

    def add(self, value, accumulator):
        return accumulator + value[1]

    def get_result(self, accumulator):
        return accumulator

    def merge(self, acc_a, acc_b):
        return acc_a + acc_b


class Report(ProcessWindowFunction[int, tuple[int, int], int, TimeWindow]):
    def process(self, key, context, elements):
        for total in elements:
            yield key, total


def test_every_operator_of_a_typed_job_is_native():
    def build(env):
        times = WatermarkStrategy.for_monotonous_timestamps().with_timestamp_assigner(
            lambda order, _: order.amount
        )
        return (
            env.from_collection(range(300))
            .map(Parse())
            .filter(Present[Order]())
            .assign_timestamps_and_watermarks(times)
            .key_by(lambda order: order.user)
            .process(Growth())
            .key_by(lambda pair: pair[0])
            .window(TumblingEventTimeWindows.of(Time.seconds(1)))
            .aggregate(Total(), Report())
        )

    assert len(wholly_native(build).records) == 3
