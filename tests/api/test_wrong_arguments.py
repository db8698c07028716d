"""A wrong argument fails where the job is built, and the error names the call."""

import re

import pytest

from headrace.common import Duration, Time, Types, WatermarkStrategy
from headrace.datastream import (
    AsyncDataStream,
    AsyncFunction,
    KeyedCoProcessFunction,
    KeyedProcessFunction,
    MapFunction,
    OutputTag,
    ProcessFunction,
    window,
)
from headrace.datastream.connectors.number_seq import NumberSequenceSource
from headrace.datastream.state import MapStateDescriptor, ValueStateDescriptor
from headrace.errors import InvalidJobError, UnsupportedError
from support.jobs import new_env
from support.scripted import Listed, WithTimestamp, first_field

SECOND = Time.seconds(1)
TUMBLING = window.TumblingEventTimeWindows.of(SECOND)
SESSIONS = window.EventTimeSessionWindows.with_gap(SECOND)
RULES = MapStateDescriptor("rules", Types.INT(), Types.INT())
NONE = WatermarkStrategy.no_watermarks()


class Job:
    """The start of a job, at each of its kinds of stream."""

    def __init__(self):
        self.env = new_env()
        pair = Types.TUPLE([Types.STRING(), Types.INT()])
        self.stream = self.env.from_collection([("a", 1)], pair)
        self.mapped = self.stream.map(str)
        self.keyed = self.stream.key_by(first_field)
        self.windowed = self.keyed.window(TUMBLING)
        self.connected = self.stream.connect(self.mapped)
        self.joined = self.stream.join(self.mapped)
        self.interval = self.keyed.interval_join(self.keyed)


class Doubling(MapFunction):
    def map(self, value):
        return value * 2


class Keyed(KeyedProcessFunction):
    def process_element(self, value, ctx):
        yield value


class KeyedPair(KeyedCoProcessFunction):
    process_element1 = process_element2 = Keyed.process_element


class Lookup(AsyncFunction):
    async def async_invoke(self, value):
        return [value]


class Blocking(AsyncFunction):
    def async_invoke(self, value):
        return [value]


WRONG_KIND = [
    ("add_source", lambda j: j.env.add_source(None)),
    ("add_sink", lambda j: j.stream.add_sink(None)),
    ("with_watermark_alignment", lambda j: NONE.with_watermark_alignment(None, SECOND)),
    ("from_collection", lambda j: j.env.from_collection(5)),
    ("from_collection", lambda j: j.env.from_collection([1], int)),
    ("from_source", lambda j: j.env.from_source([1], NONE, "in")),
    ("from_source", lambda j: j.env.from_source(NumberSequenceSource(1, 2), None, "in")),
    ("set_parallelism", lambda j: j.env.set_parallelism("2")),
    ("set_runtime_mode", lambda j: j.env.set_runtime_mode("BATCH")),
    ("enable_checkpointing", lambda j: j.env.enable_checkpointing("1 s")),
    ("set_stream_time_characteristic", lambda j: j.env.set_stream_time_characteristic("event")),
    ("execute", lambda j: j.env.execute(5)),
    ("map", lambda j: j.stream.map("upper")),
    ("map", lambda j: j.stream.map(Doubling)),
    ("map", lambda j: j.stream.map(str, str)),
    ("map", lambda j: j.stream.map(str, Types.STRING)),
    ("map", lambda j: j.stream.map(lambda first, second: first)),
    ("flat_map", lambda j: j.stream.flat_map(Doubling())),
    ("filter", lambda j: j.stream.filter(None)),
    ("process", lambda j: j.stream.process(lambda value, ctx: [value])),
    ("process", lambda j: j.stream.process(Keyed())),
    ("key_by", lambda j: j.stream.key_by(0)),
    ("key_by", lambda j: j.stream.key_by(first_field, str)),
    ("project", lambda j: j.mapped.project(0)),
    ("union", lambda j: j.stream.union([1])),
    ("union", lambda j: j.stream.union(j.stream.map(str, Types.STRING()))),
    ("connect", lambda j: j.stream.connect(None)),
    ("broadcast", lambda j: j.stream.broadcast(ValueStateDescriptor("v", Types.INT()))),
    ("process", lambda j: j.stream.connect(j.stream.broadcast(RULES)).process(WithTimestamp())),
    ("partition_custom", lambda j: j.stream.partition_custom(0, first_field)),
    ("get_side_output", lambda j: j.mapped.get_side_output("late")),
    ("assign_timestamps_and_watermarks", lambda j: j.stream.assign_timestamps_and_watermarks(str)),
    ("with_timestamp_assigner", lambda j: NONE.with_timestamp_assigner(1)),
    ("with_timestamp_assigner", lambda j: NONE.with_timestamp_assigner(lambda record: record[1])),
    ("for_bounded_out_of_orderness", lambda j: WatermarkStrategy.for_bounded_out_of_orderness(5)),
    ("transform", lambda j: j.stream.transform("own", None, Doubling())),
    ("sink_to", lambda j: j.stream.sink_to("folder")),
    ("uid", lambda j: j.mapped.uid(1)),
    ("reduce", lambda j: j.keyed.reduce(Doubling())),
    ("reduce", lambda j: j.keyed.reduce(lambda only: only)),
    ("sum", lambda j: j.keyed.sum(first_field)),
    ("window", lambda j: j.keyed.window(SECOND)),
    ("window_all", lambda j: j.stream.window_all(window.GlobalWindows)),
    ("trigger", lambda j: j.windowed.trigger(5)),
    ("evictor", lambda j: j.windowed.evictor(window.CountTrigger.of(1))),
    ("aggregate", lambda j: j.windowed.aggregate(max)),
    ("apply", lambda j: j.windowed.apply(Listed())),
    ("reduce", lambda j: j.windowed.reduce(max, Doubling())),
    ("process", lambda j: j.stream.window_all(TUMBLING).process(Listed())),
    ("side_output_late_data", lambda j: j.windowed.side_output_late_data("late")),
    ("map", lambda j: j.connected.map(Doubling())),
    ("process", lambda j: j.connected.process(WithTimestamp())),
    ("where", lambda j: j.joined.where("name")),
    ("interval_join", lambda j: j.keyed.interval_join(j.stream)),
    ("between", lambda j: j.interval.between(0, 5)),
    ("ordered_wait", lambda j: AsyncDataStream.ordered_wait(j.stream, Blocking(), SECOND)),
    ("unordered_wait", lambda j: AsyncDataStream.unordered_wait(j.stream, Lookup(), 5)),
]

WRONG_VALUE = [
    ("set_parallelism", lambda j: j.env.set_parallelism(0)),
    ("set_parallelism", lambda j: j.mapped.set_parallelism(0)),
    ("set_parallelism", lambda j: j.stream.set_parallelism(2)),
    ("set_max_parallelism", lambda j: j.mapped.set_max_parallelism(10**6)),
    ("project", lambda j: j.stream.project(2)),
    ("sum", lambda j: j.keyed.sum(2)),
    ("max_by", lambda j: j.keyed.max_by("level")),
    ("count_window", lambda j: j.keyed.count_window(0)),
    ("allowed_lateness", lambda j: j.windowed.allowed_lateness(-1)),
    ("trigger", lambda j: j.keyed.window(SESSIONS).trigger(window.DeltaTrigger.of(1, max))),
    ("with_idleness", lambda j: NONE.with_idleness(Duration.of_millis(0))),
    ("between", lambda j: j.interval.between(SECOND, Time.seconds(0))),
    ("ordered_wait", lambda j: AsyncDataStream.ordered_wait(j.stream, Lookup(), SECOND, 0)),
    ("execute_and_collect", lambda j: j.stream.execute_and_collect(limit=0)),
]

WRONG_PLACE = [
    ("name", lambda j: j.keyed.name("keyed")),
    ("rebalance", lambda j: j.keyed.rebalance()),
    ("get_side_output", lambda j: j.stream.union(j.stream).get_side_output(OutputTag("late"))),
    ("union", lambda j: j.stream.union(Job().stream)),
    ("process", lambda j: j.connected.process(KeyedPair())),
    ("apply", lambda j: j.joined.where(first_field).window(TUMBLING).apply(max)),
    ("process", lambda j: j.interval.process(ProcessFunction)),
    ("add_python_file", lambda j: j.env.add_python_file("no such file.py")),
]

UNSUPPORTED = [
    ("cache", lambda j: j.stream.cache()),
]


@pytest.mark.parametrize(
    ("call", "build", "error"),
    [
        pytest.param(call, build, error, id=f"{call}-{error.__name__}")
        for error, cases in {
            TypeError: WRONG_KIND,
            ValueError: WRONG_VALUE,
            InvalidJobError: WRONG_PLACE,
            UnsupportedError: UNSUPPORTED,
        }.items()
        for call, build in cases
    ],
)
def test_the_error_starts_with_the_call(call, build, error):
    job = Job()
    with pytest.raises(error, match=rf"^{re.escape(call)}\("):
        build(job)


def test_the_error_names_what_is_needed_and_what_came():
    with pytest.raises(TypeError, match="needs an OutputTag, not str 'late'"):
        Job().mapped.get_side_output("late")


def test_a_job_needs_an_operator():
    with pytest.raises(InvalidJobError, match="has no operators"):
        new_env().execute()


def test_two_operators_cannot_share_a_uid():
    job = Job()
    job.mapped.name("one").uid("same").map(str).name("two").uid("same")
    with pytest.raises(InvalidJobError, match=r"'one' and 'two' both have uid\('same'\)"):
        job.env.execute()


def test_parallelism_cannot_pass_its_maximum():
    job = Job()
    job.keyed.sum(1).name("total").set_parallelism(3).set_max_parallelism(2)
    with pytest.raises(InvalidJobError, match="'total' has parallelism 3, above its maximum of 2"):
        job.env.execute()
