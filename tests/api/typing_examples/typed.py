"""A correct job with full annotations. Each `assert_type` pins what an editor shows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypedDict, TypeGuard, assert_type

from headrace.cep import CEP, Pattern
from headrace.common import Duration, Time, Types, WatermarkStrategy
from headrace.datastream import (
    AggregateFunction,
    AsyncDataStream,
    AsyncFunction,
    CoMapFunction,
    DataStream,
    KeyedProcessFunction,
    KeyedStream,
    MapFunction,
    OutputTag,
    ProcessWindowFunction,
    RuntimeContext,
    StreamExecutionEnvironment,
    WindowedStream,
)
from headrace.datastream.state import ListStateDescriptor, MapStateDescriptor, ValueStateDescriptor
from headrace.datastream.window import TimeWindow, TumblingEventTimeWindows


@dataclass
class Event:
    user: str
    time: int


@dataclass
class Order(Event):
    amount: float


@dataclass
class Refund(Event):
    reason: str


class Click(TypedDict):
    user: str


LARGE = OutputTag[Order]("large")


def parse(line: str) -> Order | None:
    user, _, amount = line.partition(",")
    return Order(user, 0, float(amount)) if amount else None


def is_order(event: Order | Refund) -> TypeGuard[Order]:
    return isinstance(event, Order)


class UserOf(MapFunction[Event, str]):
    def map(self, value: Event) -> str:
        return value.user


class Growth(KeyedProcessFunction[str, Order, float]):
    def open(self, runtime_context: RuntimeContext) -> None:
        pickled = Types.PICKLED_BYTE_ARRAY()
        self.last = runtime_context.get_state(ValueStateDescriptor[Order]("last", pickled))
        self.all = runtime_context.get_list_state(ListStateDescriptor[Order]("all", pickled))
        self.totals = runtime_context.get_map_state(
            MapStateDescriptor[str, float]("totals", Types.STRING(), Types.DOUBLE())
        )

    def process_element(
        self, value: Order, ctx: KeyedProcessFunction.Context
    ) -> Iterator[float | tuple[OutputTag[Order], Order]]:
        assert_type(list(self.all), list[Order])
        assert_type(list(self.totals.keys()), list[str])
        if (last := self.last.value()) is not None:
            yield value.amount - last.amount
        self.last.update(value)
        yield LARGE, value


class Total(AggregateFunction[Order, list[float], float]):
    def create_accumulator(self) -> list[float]:
        return []

    def add(self, value: Order, accumulator: list[float]) -> list[float]:
        return [*accumulator, value.amount]

    def get_result(self, accumulator: list[float]) -> float:
        return sum(accumulator)

    def merge(self, acc_a: list[float], acc_b: list[float]) -> list[float]:
        return acc_a + acc_b


class Report(ProcessWindowFunction[float, str, str, TimeWindow]):
    def process(
        self,
        key: str,
        context: ProcessWindowFunction.Context[TimeWindow],
        elements: Iterable[float],
    ) -> Iterator[str]:
        yield f"{key} {context.window().end} {sum(elements)}"


class Either(CoMapFunction[Order, Refund, str]):
    def map1(self, value: Order) -> str:
        return value.user

    def map2(self, value: Refund) -> str:
        return value.reason


class Lookup(AsyncFunction[Order, int]):
    async def async_invoke(self, value: Order) -> list[int]:
        return [value.time]


def takes_any_stream(stream: DataStream, keyed: KeyedStream[Order]) -> None:
    """Type arguments may be left out, even under strict checking."""


env = StreamExecutionEnvironment.get_execution_environment()
in_order = WatermarkStrategy.for_monotonous_timestamps()
lines = env.from_collection(["ann,1", "ann,3", "broken"])
assert_type(lines, DataStream[str])
assert_type(lines.flat_map(lambda line: line.split(",")), DataStream[str])
assert_type(lines.map(lambda line: line.split(",")), DataStream[list[str]])
assert_type(lines.map(len, Types.INT()), DataStream[Any])
assert_type(lines.map(lambda line: Click(user=line)), DataStream[Click])

# A variable that is declared without type arguments can be used for one step after another.
ds: DataStream = lines.map(len)
ds = ds.map(str)
ds = ds.map(lambda text: text.upper())

orders = (
    lines.map(parse)
    .filter(lambda order: order is not None)
    .assign_timestamps_and_watermarks(in_order.with_timestamp_assigner(lambda order, _: order.time))
    .rebalance()
)
assert_type(orders, DataStream[Order])
assert_type(orders.map(UserOf()).name("users"), DataStream[str])
assert_type(orders.map(lambda order: (order.user, order.amount)), DataStream[tuple[str, float]])

by_user = orders.key_by(lambda order: order.user)
assert_type(by_user, KeyedStream[Order, str])
assert_type(by_user.reduce(lambda a, b: a if a.amount > b.amount else b), DataStream[Order])
assert_type(by_user.top_n(2, lambda order: order.amount), DataStream[list[Order]])
assert_type(by_user.deduplicate(Duration.of_seconds(1)), DataStream[Order])
growth = by_user.process(Growth())
assert_type(growth, DataStream[float])
assert_type(growth.get_side_output(LARGE), DataStream[Order])
takes_any_stream(growth, by_user)

windows = by_user.window(TumblingEventTimeWindows.of(Time.seconds(1)))
assert_type(windows, WindowedStream[Order, str, TimeWindow])
assert_type(windows.aggregate(Total()), DataStream[float])
reports = windows.aggregate(Total(), Report())
assert_type(reports, DataStream[str])

refunds = env.from_collection([Refund("ann", 0, "late")]).assign_timestamps_and_watermarks(
    in_order.with_timestamp_assigner(lambda refund, _: refund.time)
)
assert_type(orders.union(refunds).filter(is_order), DataStream[Order])
assert_type(orders.connect(refunds).map(Either()), DataStream[str])
reasons = (
    orders.join(refunds)
    .where(lambda order: order.user)
    .equal_to(lambda refund: refund.user)
    .window(TumblingEventTimeWindows.of(Time.seconds(1)))
    .apply(lambda order, refund: (order.amount, refund.reason))
)
assert_type(reasons, DataStream[tuple[float, str]])
assert_type(AsyncDataStream.ordered_wait(orders, Lookup(), Time.seconds(60)), DataStream[int])
firsts = CEP.pattern(by_user, Pattern.begin("a")).select(lambda match: match["a"][0].amount)
assert_type(firsts, DataStream[float])

results = list(reports.execute_and_collect())
assert_type(results, list[str])
assert results == ["ann 1000 4.0"]
