"""A job with every kind of state, which wrote the fixtures. Do not change what it does.

Its output depends neither on its parallelism nor on where it was interrupted. It gives only one
operator a uid, so that the derived ids are held to their format too.
"""

import asyncio
import datetime
import enum
import operator
import uuid
from dataclasses import dataclass
from decimal import Decimal

from surroundings import IS_WRITING, dawdle

from headrace.common import Duration, Encoder, Instant, Row, RowKind, Time, Types, WatermarkStrategy
from headrace.common.watermark_strategy import WatermarkGenerator
from headrace.datastream import (
    AggregateFunction,
    AsyncDataStream,
    AsyncFunction,
    BroadcastProcessFunction,
    CheckpointedFunction,
    FlatMapFunction,
    KeyedProcessFunction,
    ProcessJoinFunction,
    ProcessWindowFunction,
    StreamExecutionEnvironment,
    state,
    window,
)
from headrace.datastream.connectors import file_system as files
from headrace.datastream.connectors.number_seq import NumberSequenceSource
from headrace.datastream.formats.csv import CsvReaderFormat, CsvSchema
from headrace.table import DataTypes

LAST = 119
"""Records are `(site, time, number)`, numbered from 0 to this."""
END_OF_TIME = 10**6
DAY_MS = 86_400_000
ANY = Types.PICKLED_BYTE_ARRAY()
RULES = state.MapStateDescriptor("rules", ANY, ANY)
NO_WATERMARKS = WatermarkStrategy.no_watermarks()
ms = Time.milliseconds


class Colour(enum.Enum):
    RED = 1


@dataclass(frozen=True)
class Place:
    name: str
    height: int


KEYS = [
    *(None, -7, 2**70, 2.5, Decimal("0.1"), "wéir", b"\xff", ("a", (1, 2)), frozenset({3})),
    *(Row(b=1, a="x"), Row(1, "x"), Place("mill", 3), Colour.RED, uuid.UUID(int=10**30)),
    *(datetime.date(2024, 1, 31), datetime.datetime(2024, 1, 31, 12), datetime.time(1, 2)),
    datetime.timedelta(days=3),
]


def parse(line):
    site, time, number = line.split()
    return site, int(time), int(number)


def site_of(record):
    return record[0]


class AfterEachRecord(WatermarkGenerator):
    def on_event(self, event, event_timestamp, output):
        output.emit_watermark(event_timestamp - 30)


class Numbers(AggregateFunction):
    def create_accumulator(self):
        return []

    def add(self, value, accumulator):
        return [*accumulator, value[2]]

    def get_result(self, accumulator):
        return sorted(accumulator)

    def merge(self, acc_a, acc_b):
        return acc_a + acc_b


class KeyedStates(KeyedProcessFunction):
    """Fills one state of each kind, and reports them when time ends."""

    def __init__(self, ttl=None):
        self.ttl = ttl

    def open(self, runtime_context):
        def declared(descriptor):
            if self.ttl:
                descriptor.enable_time_to_live(state.StateTtlConfig.new_builder(self.ttl).build())
            return descriptor

        get = runtime_context
        self.first = get.get_state(declared(state.ValueStateDescriptor("value", ANY)))
        self.list = get.get_list_state(declared(state.ListStateDescriptor("list", ANY)))
        self.map = get.get_map_state(declared(state.MapStateDescriptor("map", ANY, ANY)))
        reducing = state.ReducingStateDescriptor("reducing", operator.add, ANY)
        self.sum = get.get_reducing_state(declared(reducing))
        aggregating = state.AggregatingStateDescriptor("aggregating", Numbers(), ANY)
        self.numbers = get.get_aggregating_state(declared(aggregating))

    def process_element(self, value, ctx):
        site, time, number = value
        if self.first.value() is None:
            row = Row.of_kind(RowKind.DELETE, site, number)
            spans = ms(time), Duration.of_millis(time), Instant.of_epoch_milli(time)
            self.first.update((Place(site, number), Colour.RED, row, *spans))
        self.list.add(number)
        self.map.put(number // 20, time)
        self.sum.add(number)
        self.numbers.add(value)
        ctx.timer_service().register_event_time_timer(END_OF_TIME)
        if number % 10 == 0:
            ctx.timer_service().register_event_time_timer(time + 500)

    def on_timer(self, timestamp, ctx):
        yield ctx.get_current_key(), timestamp
        if timestamp == END_OF_TIME:
            place, colour, row, time, duration, instant = self.first.value()
            assert type(place) is Place and colour is Colour.RED
            assert duration == Duration.of_millis(time.to_milliseconds())
            yield place.name, place.height, row.get_row_kind().name, *row
            yield time.to_milliseconds(), instant.to_epoch_milli()
            yield list(self.list.get()), sorted(self.map.items())
            yield self.sum.get(), self.numbers.get()


class Overnight(KeyedProcessFunction):
    """What it notes on the first day of 1970 has expired by the time that its timer fires."""

    def open(self, runtime_context):
        descriptor = state.ValueStateDescriptor("note", ANY)
        descriptor.enable_time_to_live(state.StateTtlConfig.new_builder(Time.hours(1)).build())
        self.note = runtime_context.get_state(descriptor)

    def process_element(self, value, ctx):
        if value[2] < 5:
            ctx.timer_service().register_processing_time_timer(DAY_MS)
            if ctx.timer_service().current_processing_time() < DAY_MS:
                self.note.update("stale")

    def on_timer(self, timestamp, ctx):
        yield ctx.get_current_key(), self.note.value()


class Firings(ProcessWindowFunction):
    def process(self, key, context, elements):
        descriptor = state.ReducingStateDescriptor("firings", operator.add, ANY)
        counts = [
            store.get_reducing_state(descriptor)
            for store in (context.window_state(), context.global_state())
        ]
        for count in counts:
            count.add(1)
        numbers = [record[2] for record in elements]
        yield key, context.window().start, numbers, [count.get() for count in counts]


def is_ours(function, number):
    task = function.get_runtime_context()
    return number % task.get_number_of_parallel_subtasks() == task.get_index_of_this_subtask()


class Buffer(FlatMapFunction, CheckpointedFunction):
    """Gets every number, and holds its share of them until the last."""

    def __init__(self, union):
        self.union = union

    def initialize_state(self, context):
        store = context.get_operator_state_store()
        get = store.get_union_list_state if self.union else store.get_list_state
        self.saved = get(state.ListStateDescriptor("held", ANY))
        self.held = [each for each in self.saved.get() if not self.union or is_ours(self, each)]

    def snapshot_state(self, context):
        self.saved.update(self.held)

    def flat_map(self, value):
        if is_ours(self, value[2]):
            self.held.append(value[2])
        if value[2] == LAST:
            yield from self.held


class Rules(BroadcastProcessFunction):
    def process_element(self, value, ctx):
        pass

    def process_broadcast_element(self, value, ctx):
        rules = ctx.get_broadcast_state(RULES)
        rules.put(value[2], value[1])
        if value[2] == LAST:
            yield from (rule for rule in rules.items() if is_ours(self, rule[0]))


class Pairs(ProcessJoinFunction):
    def process_element(self, left, right, ctx):
        yield left[2], right[2]


class Lookup(AsyncFunction):
    async def async_invoke(self, value):
        await asyncio.sleep(3600 if IS_WRITING else 0)
        return [value]


def stateful_branches(records):
    keyed = records.key_by(site_of)
    by_any_key = records.key_by(lambda record: KEYS[record[2] % len(KEYS)])
    tens, fives = (
        records.filter(lambda record, rest=rest: record[2] % 10 == rest).set_parallelism(1)
        for rest in (0, 5)
    )
    tumbling = keyed.window(window.TumblingEventTimeWindows.of(ms(200)))
    sliding = keyed.window(window.SlidingEventTimeWindows.of(ms(400), ms(200)))
    sessions = keyed.window(window.EventTimeSessionWindows.with_gap(ms(90)))
    evicting = keyed.window(window.GlobalWindows.create()).trigger(window.CountTrigger.of(7))
    joined = tens.key_by(site_of).interval_join(fives.key_by(site_of))
    return {
        "states": keyed.process(KeyedStates()).uid("states"),
        "lasting": keyed.process(KeyedStates(Time.days(365_000))),
        "expired": keyed.process(Overnight()),
        "keys": by_any_key.sum(2),
        "tumbling": tumbling.allowed_lateness(300).process(Firings()),
        "sliding": sliding.aggregate(Numbers()),
        "sessions": sessions.allowed_lateness(300).aggregate(Numbers()),
        "count": keyed.count_window(11).aggregate(Numbers()),
        "evictor": evicting.evictor(window.CountEvictor.of(10)).aggregate(Numbers()),
        "join": joined.between(ms(-2000), ms(2000)).process(Pairs()),
        "list": records.broadcast().flat_map(Buffer(union=False)),
        "union": records.broadcast().flat_map(Buffer(union=True)),
        "broadcast": tens.connect(records.broadcast(RULES)).process(Rules()),
        "async": AsyncDataStream.ordered_wait(tens, Lookup(), Time.hours(1), 100),
    }


def other_sources(env):
    schema = CsvSchema.builder().add_number_column("number", DataTypes.INT())
    schema = schema.add_number_column("day", DataTypes.DATE()).set_use_header().build()
    csv = files.FileSource.for_record_stream_format(
        CsvReaderFormat.for_schema(schema), "here:///csv"
    )
    numbers = NumberSequenceSource(1, 100)
    return {
        "csv": env.from_source(csv.build(), NO_WATERMARKS, "csv")
        .map(dawdle)
        .map(lambda row: (row.number, str(row.day))),
        "sequence": env.from_source(numbers, NO_WATERMARKS, "sequence").map(dawdle),
        "collection": env.from_collection(range(60)).map(dawdle).set_parallelism(1),
        "ended": env.from_collection(["once"]),
    }


def write(branches, policy):
    lines = [
        stream.map(lambda result, name=name: f"{name} {result}")
        for name, stream in branches.items()
    ]
    sink = files.FileSink.for_row_format("here:///out", Encoder.simple_string_encoder())
    sink = sink.with_bucket_assigner(files.BucketAssigner.base_path_bucket_assigner())
    lines[0].union(*lines[1:]).sink_to(sink.with_rolling_policy(policy).build())


env = StreamExecutionEnvironment.get_execution_environment()
env.get_checkpoint_config().set_checkpoint_storage_dir("checkpoints")
in_time = WatermarkStrategy.for_generator(AfterEachRecord)
records = (
    env.read_text_file("here:///readings.txt")
    .set_parallelism(1)
    .map(lambda line: parse(dawdle(line)))
    .set_parallelism(1)
    .assign_timestamps_and_watermarks(in_time.with_timestamp_assigner(lambda each, _: each[1]))
)
write(stateful_branches(records), files.RollingPolicy.on_checkpoint_rolling_policy())
write(other_sources(env), files.RollingPolicy.default_rolling_policy())
env.execute("upgrade")
