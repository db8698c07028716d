"""A correct job in PyFlink's style, with few annotations. No checker may complain about it."""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-incomplete-defs

import json

from headrace.common import Row, Time, Types, WatermarkStrategy
from headrace.datastream import (
    FlatMapFunction,
    KeyedProcessFunction,
    MapFunction,
    OutputTag,
    ProcessWindowFunction,
    RuntimeContext,
    StreamExecutionEnvironment,
)
from headrace.datastream.connectors.number_seq import NumberSequenceSource
from headrace.datastream.state import (
    ListStateDescriptor,
    MapStateDescriptor,
    ReducingStateDescriptor,
    ValueStateDescriptor,
)
from headrace.datastream.window import TimeWindow, TumblingEventTimeWindows

ODD = OutputTag("odd", Types.INT())


class Count(KeyedProcessFunction):
    def open(self, runtime_context: RuntimeContext):
        self.count = runtime_context.get_state(ValueStateDescriptor("count", Types.LONG()))
        self.seen = runtime_context.get_list_state(ListStateDescriptor("seen", Types.LONG()))
        self.total = runtime_context.get_reducing_state(
            ReducingStateDescriptor("total", lambda a, b: a + b, Types.LONG())
        )
        self.last = runtime_context.get_map_state(
            MapStateDescriptor("last", Types.STRING(), Types.LONG())
        )

    def process_element(self, value, ctx: KeyedProcessFunction.Context):
        if self.count.value() is None:
            self.count.update(0)
        self.count.update(self.count.value() + 1)
        self.last.put("n", value[1])
        self.seen.add(self.last.get("n") + 1)
        self.total.add(value[1])
        yield ODD, self.total.get() + 1
        yield value[0], self.count.value()


class Silent(KeyedProcessFunction):
    def process_element(self, value, ctx) -> None:
        pass


class Double(MapFunction):
    def map(self, value):
        return value[0], value[1] * 2


class Letters(FlatMapFunction):
    def flat_map(self, value):
        return list(value)


class Size(ProcessWindowFunction[tuple, tuple, str, TimeWindow]):  # type: ignore[type-arg]
    def process(self, key, context, elements):
        return [(key, len(list(elements)))]


def parse(line):
    if not line:
        return None
    return {"word": line, "size": 1}


def words(line):
    yield from line.split()


env = StreamExecutionEnvironment.get_execution_environment()

# A declared type converts the records, here from tuples to rows.
named = Types.ROW_NAMED(["word", "n"], [Types.STRING(), Types.INT()])
ds = env.from_collection([("a", 1), ("b", 2)], type_info=named)
ds = ds.map(lambda row: (row.word, row.n + 1), output_type=named)
ds = ds.filter(lambda row: row.n > 1).map(lambda row: Row(row.word), Types.ROW([Types.STRING()]))
ds.print()

numbers = env.from_source(NumberSequenceSource(1, 3), WatermarkStrategy.no_watermarks(), "numbers")
numbers = numbers.map(lambda n: n + 1)

# Dicts and lists hold values of several types.
dicts = env.from_collection([{"word": "a", "n": 1}]).map(lambda r: (r["word"].upper(), r["n"] + 1))
lists = env.from_collection([["a", 1]]).map(lambda r: r[1] + 1)
lines = env.from_collection(["a b", "", "a"])
lines.map(lambda line: {"word": line, "n": len(line)}).map(lambda r: r["n"] + 1)
lines.map(lambda line: [line, len(line)]).map(lambda r: r[1] + 1)
lines.flat_map(lambda line: [{"word": line, "n": 1}]).map(lambda r: r["n"] + 1)
lines.map(parse).filter(lambda r: r is not None).map(lambda r: r["size"] + 1)
lines.map(lambda line: line or None).filter(bool).map(lambda line: line.upper())
lines.map(json.dumps).map(json.loads).flat_map(Letters()).map(lambda letter: letter.upper())
lines.map(print)

pairs = lines.flat_map(words).map(lambda word: (word, 1))
pairs.key_by(lambda pair: pair[0]).reduce(lambda a, b: (a[0], (a[1] + b[1]) / 2))
pairs.key_by(lambda pair: pair[0], key_type=Types.STRING()).process(Silent())
pairs.union(dicts, pairs.map(Double())).key_by(lambda pair: pair[0]).sum(1)
counts = pairs.key_by(lambda pair: pair[0]).process(Count())
counts.get_side_output(ODD).map(lambda n: n + 1)

strategy = WatermarkStrategy.for_monotonous_timestamps().with_timestamp_assigner(
    lambda pair, timestamp: pair[1]
)
sizes = (
    counts.assign_timestamps_and_watermarks(strategy)
    .key_by(lambda pair: pair[0])
    .window(TumblingEventTimeWindows.of(Time.seconds(1)))
    .process(Size())
)
assert sorted(sizes.execute_and_collect()) == [("a", 2), ("b", 1)]
