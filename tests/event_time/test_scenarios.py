"""Faults with time and windows that users of other stream processors have reported."""

import gc
import sys
import time

import pytest

from headrace.common import Duration, Time, WatermarkStrategy
from headrace.datastream import KeyedProcessFunction, OutputTag, ProcessWindowFunction, window
from headrace.datastream.connectors.base import Sink, SinkWriter, Source
from support.jobs import collect, new_env, wait_until
from support.scripted import (
    QUICK_CHECKPOINTS,
    Feed,
    Ledger,
    Listed,
    after_each_record,
    first_field,
    saved_size,
    timed,
)

LATE = OutputTag("late")
TENS = window.TumblingEventTimeWindows.of(Time.milliseconds(10))
IN_ORDER = WatermarkStrategy.for_monotonous_timestamps().with_timestamp_assigner(lambda r, _: r[1])


def counted(stream):
    """`(window's start, count)`, and `("late", record)`."""
    windowed = stream.key_by(lambda _: 0).window(TENS).side_output_late_data(LATE)
    results = windowed.process(Listed())
    late = results.get_side_output(LATE).map(lambda record: ("late", record))
    return results.map(lambda result: (result[1], len(result[3]))).union(late)


def two_partitions(tmp_path, start, strategy):
    """Four readers. Both partitions get to time 24, and then the busy one alone to 54."""
    splits = {name: [(name, time) for time in range(55)] for name in ("busy", "silent")}
    feed, ledger = Feed(tmp_path / "in", splits, bounded=False), Ledger(tmp_path / "out")
    feed.release(25)
    env = new_env({**QUICK_CHECKPOINTS, "pipeline.watermark-stall-warning": "1 s"}, parallelism=4)
    counted(env.from_source(feed, strategy, "topic")).sink_to(ledger)
    job = start(env)
    ledger.wait_for(lambda results: len(results) >= 2, job)
    feed.release(55, "busy")
    return job, ledger


def test_a_silent_partition_holds_time_and_is_named_but_readers_without_one_do_not(
    tmp_path, start, diagnostics
):
    job, ledger = two_partitions(tmp_path, start, IN_ORDER)
    wait_until(lambda: "held for" in diagnostics.text)
    assert "by split silent, at 23 " in diagnostics.text
    assert "split busy" not in diagnostics.text
    job.stop_with_savepoint(False, tmp_path).result()
    assert sorted(ledger.records()) == [(0, 20), (10, 20)]


def test_a_silent_partition_lets_time_go_after_the_idle_timeout(tmp_path, start):
    job, ledger = two_partitions(tmp_path, start, IN_ORDER.with_idleness(Duration.of_millis(500)))
    ledger.wait_for(lambda results: len(results) >= 5, job)
    assert sorted(ledger.records()) == [(0, 20), (10, 20), (20, 15), (30, 10), (40, 10)]


class Preloaded(Source):
    """Two partitions that are read in turns, each with the times 0 to 299."""

    def list_splits(self, parallelism):
        return ["one", "two"]

    def has_finite_splits(self):
        return False

    def read(self, split, position):
        for first in range(position or 0, 300, 20):
            yield [(split, time) for time in range(first, first + 20)], first + 20


def stall(record):
    if record in (("one", 50), ("two", 130), ("one", 210)):
        time.sleep(0.3)
    return record


@pytest.mark.thorough
@pytest.mark.parametrize("parallelism", [1, 2])
@pytest.mark.parametrize("place", ["chained", "downstream", "before the assigner"])
def test_a_stalling_function_is_not_mistaken_for_idle_input(place, parallelism):
    env = new_env({"pipeline.auto-watermark-interval": "5 ms"}, parallelism)
    strategy = IN_ORDER.with_idleness(Duration.of_millis(100))
    if place == "before the assigner":
        stream = env.from_source(Preloaded(), WatermarkStrategy.no_watermarks(), "topic")
        stream = stream.map(stall).assign_timestamps_and_watermarks(strategy)
    else:
        stream = env.from_source(Preloaded(), strategy, "topic")
        stream = (stream.rebalance() if place == "downstream" else stream).map(stall)
        stream = stream.start_new_chain() if place == "downstream" else stream
    assert set(collect(counted(stream))) == {(start, 20) for start in range(0, 300, 10)}


class Appender(Sink, SinkWriter):
    def __init__(self, path):
        self.path = path

    def create_writer(self, context):
        return self

    def write(self, record, timestamp):
        self.path.write_text(f"{record} {time.time() * 1000 - timestamp}\n")


def test_a_processing_time_window_fires_with_no_more_input_and_no_checkpoint(tmp_path, start):
    feed, output = Feed(tmp_path / "in", ["lonely"], bounded=False), tmp_path / "out"
    feed.release(1)
    env = new_env().enable_checkpointing(60_000)
    keyed = env.from_source(feed, WatermarkStrategy.no_watermarks(), "in").key_by(len)
    windowed = keyed.window(window.TumblingProcessingTimeWindows.of(Time.seconds(1)))
    windowed.reduce(max).sink_to(Appender(output))
    start(env)
    record, delay_ms = wait_until(lambda: output.exists() and output.read_text(), 30).split()
    assert record == "lonely"
    assert 0 < float(delay_ms) < 10_000


class Echo(KeyedProcessFunction):
    """Each timer at an even time sets another, which is due already."""

    def process_element(self, value, ctx):
        ctx.timer_service().register_event_time_timer(value[1])

    def on_timer(self, timestamp, ctx):
        yield ctx.get_current_key(), timestamp
        if timestamp % 2 == 0:
            ctx.timer_service().register_event_time_timer(timestamp + 1)


@pytest.mark.parametrize("batch_size", [1, 7, 100_000])
def test_what_timers_emit_is_never_overtaken_by_their_watermark(batch_size):
    env = new_env({"python.fn-execution.bundle.size": batch_size}, parallelism=2)
    records = [(time % 7, time) for time in range(0, 1000, 2)]
    echoes = timed(env, records).key_by(first_field).process(Echo())
    assert set(collect(counted(echoes.shuffle()))) == {(start, 10) for start in range(0, 1000, 10)}


def windowed_job(feed, ledger, settings, assigner, function):
    """Records with the key "mark" go straight to the sink, to show how far the job has come."""
    env = new_env({**QUICK_CHECKPOINTS, **settings})
    records = env.from_source(feed, after_each_record(bound=100_000), "in")
    marks = records.filter(lambda record: record[0] == "mark")
    keyed = records.filter(lambda record: record[0] != "mark").key_by(first_field)
    keyed.window(assigner).process(function).union(marks).sink_to(ledger)
    return env


def test_a_record_bridges_two_restored_sessions_and_leaves_no_timer(tmp_path, start):
    records = [("k", 0), ("k", 18_000), ("mark", 0), ("k", 9_000), ("mark", 1_000_000)]
    feed, ledger = Feed(tmp_path / "in", records, bounded=False), Ledger(tmp_path / "out")
    settings = {"execution.checkpointing.dir": tmp_path / "checkpoints"}
    sessions = window.EventTimeSessionWindows.with_gap(Time.seconds(10))
    feed.release(3)
    job = start(windowed_job(feed, ledger, settings, sessions, Listed()))
    ledger.wait_for(lambda results: results == [("mark", 0)], job)
    before = job.stop_with_savepoint(False).result()

    feed.release(5)
    job = start(windowed_job(feed, ledger, settings, sessions, Listed()))
    ledger.wait_for(lambda results: len(results) >= 3, job)
    after = job.stop_with_savepoint(False).result()
    assert [r for r in ledger.records() if r[0] == "k"] == [("k", 0, 28_000, [0, 9_000, 18_000])]
    assert "headrace.event-timers" in (tmp_path / before / "_metadata").read_text()
    assert "headrace.event-timers" not in (tmp_path / after / "_metadata").read_text()


class Silent(ProcessWindowFunction):
    def process(self, key, context, elements):
        return ()


class OneOffKeys(Feed):
    def open(self, runtime_context):
        keys = [(key, key) for key in range(100_000)]
        self._splits = {"only": [("mark", 0), *keys, ("mark", 1), ("mark", 10**7), ("mark", 2)]}


SESSIONS = window.EventTimeSessionWindows(10)


@pytest.mark.parametrize(
    ("backend", "assigner"),
    [
        pytest.param("filesystem", SESSIONS, marks=pytest.mark.thorough),
        pytest.param("memory", SESSIONS, marks=pytest.mark.exhaustive),
        pytest.param("rocksdb", SESSIONS, marks=pytest.mark.thorough),
        pytest.param("filesystem", TENS, marks=pytest.mark.thorough),
        pytest.param("memory", TENS, marks=pytest.mark.exhaustive),
        pytest.param("rocksdb", TENS, marks=pytest.mark.exhaustive),
    ],
    indirect=["backend"],
)
def test_windows_that_are_over_leave_no_state_behind(tmp_path, start, backend, assigner):
    feed, ledger = OneOffKeys(tmp_path / "in", [], bounded=False), Ledger(tmp_path / "out")
    settings = {"execution.checkpointing.min-pause": "2 s"}
    settings["execution.checkpointing.dir"] = tmp_path / "checkpoints"
    settings["execution.native-tier"] = "off"  # compiled code has no objects to count
    settings |= dict.fromkeys(["execution.checkpointing.max-state-size", "pekko.framesize"], "1g")
    job = start(windowed_job(feed, ledger, settings, assigner, Silent()))

    def state_after(records, marks):
        feed.release(records)
        ledger.wait_for(lambda results: len(results) == marks, job)
        size = saved_size(job, tmp_path)
        # Each instance refers to its class. `gc.get_objects()` could break the job's thread.
        return size, sys.getrefcount(window.TimeWindow)

    gc.collect()
    empty_size, no_windows = state_after(1, 1)
    size, windows = state_after(100_002, 2)
    assert size > 1_000_000
    assert windows > 10_000
    size, windows = state_after(100_004, 4)
    assert size < empty_size + 100
    assert windows < no_windows + 30  # modules that load meanwhile refer to the class too
