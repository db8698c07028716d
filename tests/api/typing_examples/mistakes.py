"""Each line that ends in `# wrong: WORD` must get an error with that word, and no other line."""

from collections.abc import Iterator
from dataclasses import dataclass

from headrace.cep import CEP, Pattern
from headrace.common import Time, Types, WatermarkStrategy
from headrace.datastream import (
    DataStream,
    KeyedProcessFunction,
    MapFunction,
    OutputTag,
    RuntimeContext,
    StreamExecutionEnvironment,
)
from headrace.datastream.connectors.file_system import FileSource
from headrace.datastream.connectors.kafka import KafkaSource
from headrace.datastream.formats.typed_json import TypedJson
from headrace.datastream.state import ValueStateDescriptor
from headrace.datastream.window import TumblingEventTimeWindows


@dataclass
class Order:
    user: str
    amount: int


class Half(MapFunction[int, float]):
    def map(self, value: int) -> float:
        return value / 2


class Label(MapFunction[Order, int]):
    def map(self, value: Order) -> str:  # wrong: map
        return value.user


class Last(KeyedProcessFunction[str, Order, Order]):
    def open(self, runtime_context: RuntimeContext) -> None:
        descriptor = ValueStateDescriptor[Order]("last", Types.PICKLED_BYTE_ARRAY())
        self.last = runtime_context.get_state(descriptor)

    def process_element(self, value: Order, ctx: KeyedProcessFunction.Context) -> Iterator[Order]:
        print(self.last.value().amuont)  # wrong: amuont
        self.last.update(value.amount)  # wrong: update
        yield value


env = StreamExecutionEnvironment.get_execution_environment()
orders = env.read_text_file("orders").map(lambda line: Order(line, len(line)))
by_user = orders.key_by(lambda order: order.user)
in_order: WatermarkStrategy[Order] = WatermarkStrategy.for_monotonous_timestamps()

(
    env.from_collection(["ann"])
    .map(lambda name: Order(name, 1))
    .filter(lambda order: order.amount > 0)
    .key_by(lambda order: order.user)
    .map(lambda order: order.amuont)  # wrong: amuont
)
orders.rebalance().filter(lambda order: order.amuont > 0)  # wrong: amuont
orders.flat_map(lambda order: [order, order]).key_by(lambda order: order.usr)  # wrong: usr
orders.map(lambda order: order.amuont, Types.INT())  # wrong: amuont
orders.map(Half())  # wrong: Half
orders.assign_timestamps_and_watermarks(
    in_order.with_timestamp_assigner(lambda order, _: order.time)  # wrong: time
)
orders.key_by(lambda order: order.amount).process(Last())  # wrong: Last
by_user.process(Last()).map(lambda order: order.usr)  # wrong: usr
by_user.process(Last()).get_side_output(OutputTag[str]("s")).map(lambda s: s.user)  # wrong: user
by_user.reduce(lambda a, b: Order(a.user, a.amount + b.amuont))  # wrong: amuont
windows = by_user.window(TumblingEventTimeWindows.of(Time.seconds(1)))
windows.reduce(lambda a, b: a).map(lambda order: order.usr)  # wrong: usr
windows.top_n(3, lambda order: order.amuont)  # wrong: amuont
orders.join(orders).where(lambda order: order.user).equal_to(lambda order: order.usr)  # wrong: usr
CEP.pattern(by_user, Pattern.begin("a")).select(lambda match: match["a"][0].usr)  # wrong: usr
print([order.usr for order in orders.execute_and_collect()])  # wrong: usr
files = FileSource.for_record_stream_format(TypedJson(Order), "orders").in_time_order().build()
env.from_source(files, in_order, "files").map(lambda order: order.usr)  # wrong: usr
topic = KafkaSource.builder().set_value_only_deserializer(TypedJson(Order)).set_topics("t").build()
env.from_source(topic, in_order, "topic").map(lambda order: order.usr)  # wrong: usr
names: DataStream[str] = orders  # wrong: DataStream
