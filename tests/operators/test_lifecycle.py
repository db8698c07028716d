"""The order in which an operator and its function are called."""

import pytest

from headrace.common import Time, Types, WatermarkStrategy
from headrace.datastream import CheckpointedFunction, MapFunction, OutputTag, state, window
from headrace.datastream.operators import OneInputStreamOperator, StreamRecord
from headrace.errors import JobExecutionError
from support.controls import note, noted
from support.jobs import collect, new_env
from support.scripted import (
    QUICK_CHECKPOINTS,
    Feed,
    Ledger,
    Listed,
    WithTimestamp,
    after_each_record,
    first_field,
    timed,
)


class Noting(MapFunction):
    def __init__(self, name="function"):
        self.name = name

    def open(self, runtime_context):
        note(f"{self.name}.open")

    def map(self, value):
        if value == "bad":
            raise ValueError("a bad record")
        return value

    def close(self):
        note(f"{self.name}.close")


class NotingWithState(Noting, CheckpointedFunction):
    def initialize_state(self, context):
        note("function.initialize_state", self.get_runtime_context().get_attempt_number())

    def snapshot_state(self, context):
        note("function.snapshot_state")


class Traced(OneInputStreamOperator):
    def setup(self, runtime_context):
        note("setup")
        super().setup(runtime_context)

    def initialize_state(self, context):
        note("initialize_state", context.is_restored())
        super().initialize_state(context)

    def open(self):
        note("open")
        super().open()

    def process_element(self, value, ctx):
        note("process_element")
        yield self.function.map(value[0])

    def process_watermark(self, watermark):
        note("process_watermark", watermark.timestamp)

    def snapshot_state(self, context):
        note("snapshot_state")
        super().snapshot_state(context)

    def close(self):
        note("close")
        super().close()
        yield "last words"

    def dispose(self):
        note("dispose")
        super().dispose()


def opening(restored=False):
    state_steps = [("initialize_state", restored), ("function.initialize_state", 0)]
    return ["setup", *state_steps, "open", "function.open"]


def test_a_normal_end_closes_and_then_disposes(journal):
    stream = timed(new_env(), [("a", 5)]).transform("traced", None, Traced(NotingWithState()))
    assert collect(stream) == ["a", "last words"]
    assert journal == [
        *opening(),
        "process_element",
        ("process_watermark", 4),
        ("process_watermark", 2**63 - 1),
        "close",
        "function.close",
        "dispose",
    ]


def test_a_failure_skips_close_and_dispose_closes_the_function(journal):
    stream = timed(new_env(), [("bad", 5)]).transform("traced", None, Traced(NotingWithState()))
    with pytest.raises(JobExecutionError, match="operator 'traced', ValueError: a bad record"):
        collect(stream)
    assert journal == [*opening(), "process_element", "dispose", "function.close"]


def test_a_stop_snapshots_without_closing_and_the_next_run_restores(tmp_path, journal, start):
    feed, ledger = Feed(tmp_path / "in", [("a", 5)]), Ledger(tmp_path / "out")

    def build():
        env = new_env({"execution.checkpointing.dir": tmp_path / "checkpoints"})
        source = env.from_source(feed, after_each_record(), "in")
        source.transform("traced", None, Traced(NotingWithState())).sink_to(ledger)
        return env

    start(build()).stop_with_savepoint(False).result()
    snapshot = ["snapshot_state", "function.snapshot_state"]
    assert journal == [*opening(), *snapshot, "dispose", "function.close"]
    journal.clear()
    feed.end()
    build().execute("job")
    assert journal[:5] == opening(restored=True)
    assert ledger.records() == ["a", "last words"]


class FailsOnceClosed(MapFunction):
    def map(self, value):
        if not noted("failed"):
            note("failed")
            raise RuntimeError("a planned failure")
        return value


def test_an_operator_that_closed_before_the_checkpoint_does_not_repeat_its_last_words(
    tmp_path, journal, start
):
    feed, ledger = Feed(tmp_path / "in", ["later"]), Ledger(tmp_path / "out")
    env = new_env(QUICK_CHECKPOINTS)
    short = env.from_collection([("a", 5)]).transform("traced", None, Traced(Noting()))
    long = env.from_source(feed, WatermarkStrategy.no_watermarks(), "in").map(FailsOnceClosed())
    short.union(long).sink_to(ledger)
    job = start(env)
    ledger.wait_for(lambda results: "last words" in results, job)
    feed.end()
    job.get_job_execution_result().result()
    assert ledger.records() == ["a", "last words", "later"]
    assert (journal.count("function.open"), journal.count("function.close")) == (2, 2)


def test_a_chain_opens_from_its_tail_and_closes_from_its_head(journal):
    collect(new_env().from_collection([1]).map(Noting("head")).map(Noting("tail")))
    assert journal == ["tail.open", "head.open", "head.close", "tail.close"]


def test_every_function_is_closed_once_after_a_failure(journal):
    with pytest.raises(JobExecutionError):
        collect(new_env().from_collection(["bad"]).map(Noting("head")).map(Noting("tail")))
    assert sorted(journal[2:]) == ["head.close", "tail.close"]


SKIPPED = OutputTag("skipped")


class FirstPerKey(OneInputStreamOperator):
    def open(self):
        descriptor = state.ValueStateDescriptor("first", Types.PICKLED_BYTE_ARRAY())
        self.first = self.get_runtime_context().get_state(descriptor)

    def process_element(self, value, ctx):
        if self.first.value():
            yield SKIPPED, value
        else:
            self.first.update(value)
            ctx.timer_service().register_event_time_timer(ctx.timestamp() + 10)

    def on_timer(self, timestamp, ctx):
        yield self.first.value()
        yield StreamRecord("restamped", timestamp + 1)
        self.first.clear()


def test_an_operator_on_a_keyed_stream_has_state_timers_and_side_outputs():
    keyed = timed(new_env(), [("k", 1), ("k", 2)]).key_by(first_field)
    results = keyed.transform("first", None, FirstPerKey())
    stamped = results.union(results.get_side_output(SKIPPED)).process(WithTimestamp())
    assert set(collect(stamped)) == {(("k", 2), 2), (("k", 1), 11), ("restamped", 12)}


class Holdback(OneInputStreamOperator):
    def open(self):
        self.held = []

    def process_element(self, value, ctx):
        self.held.append(StreamRecord(value, ctx.timestamp()))

    def process_watermark(self, watermark):
        yield from (record for record in self.held if record.timestamp <= watermark.timestamp)
        self.held = [record for record in self.held if record.timestamp > watermark.timestamp]


def test_a_watermark_goes_on_behind_what_process_watermark_emits():
    held = timed(new_env(), [("k", 1), ("k", 15)]).transform("hold", None, Holdback())
    windowed = held.key_by(first_field).window(
        window.TumblingEventTimeWindows.of(Time.milliseconds(10))
    )
    assert collect(windowed.process(Listed())) == [("k", 0, 10, [1]), ("k", 10, 20, [15])]


def test_timers_on_a_stream_without_keys_are_refused():
    with pytest.raises(JobExecutionError, match=r"need a keyed stream: call key_by\(\)"):
        collect(timed(new_env(), [("k", 1)]).transform("first", None, FirstPerKey()))
