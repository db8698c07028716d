"""Sources that are read one after another."""

import time

import pytest

from headrace.common import WatermarkStrategy
from headrace.datastream.connectors.base import BadRecord, Source
from headrace.datastream.connectors.file_system import FileSource, StreamFormat
from headrace.datastream.connectors.hybrid_source import HybridSource
from headrace.datastream.connectors.number_seq import NumberSequenceSource
from headrace.datastream.connectors.standard_input import StandardInputSource
from headrace.datastream.window import Time, TumblingEventTimeWindows
from headrace.errors import InvalidJobError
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
)

NONE = WatermarkStrategy.no_watermarks()


def hybrid(first, *others):
    builder = HybridSource.builder(first)
    for source in others:
        builder.add_source(source)
    return builder.build()


def files(folder):
    return FileSource.for_record_stream_format(StreamFormat.text_line_format(), folder).build()


def test_no_subtask_starts_a_source_before_all_have_ended_the_last(tmp_path):
    def stamp(number):
        time.sleep(0.1 * (number == 0))
        return time.monotonic(), number

    source = hybrid(NumberSequenceSource(0, 3), files(tmp_path), NumberSequenceSource(10, 13))
    read = sorted(collect(new_env(parallelism=2).from_source(source, NONE, "in").map(stamp)))
    numbers = [number for _, number in read]
    assert (sorted(numbers[:4]), sorted(numbers[4:])) == ([0, 1, 2, 3], [10, 11, 12, 13])


def test_a_job_ends_when_every_source_is_empty(tmp_path):
    assert (
        collect(new_env().from_source(hybrid(files(tmp_path), files(tmp_path)), NONE, "in")) == []
    )


def test_only_the_last_source_may_be_endless(tmp_path):
    with pytest.raises(InvalidJobError, match="cannot follow an unbounded Feed"):
        hybrid(Feed(tmp_path, [], bounded=False), NumberSequenceSource(0, 1))


class Live(Source):
    provides_timestamps = skips_bad_records = True

    def get_start_positions(self, splits, is_first_listing):
        note(splits, is_first_listing)
        return {"0": 7}

    def open(self, runtime_context):
        note("open")

    def read(self, split, position):
        yield [(split, position)], 8, [BadRecord("cut off")]

    def notify_checkpoint_complete(self, checkpoint_id, positions):
        note(positions)

    def close(self):
        note("close")


def test_each_source_gets_its_own_calls_and_names(journal):
    stream = new_env().from_source(hybrid(NumberSequenceSource(1, 1), Live()), NONE, "in")
    assert collect(stream.process(WithTimestamp())) == [(1, -(2**63)), ("0", 7)]
    assert journal == [(["0"], True), "open", {"0": 8}, "close"]


def test_the_switch_does_not_let_another_input_carry_time_away(tmp_path):
    feeds = [Feed(tmp_path / str(at), [("key", at)]) for at in (1, 2, 3)]
    for feed in feeds:
        feed.end()
    ahead = Feed(tmp_path / "ahead", [("key", 1000)], bounded=False)
    ahead.release(1)
    env = new_env()
    both = env.from_source(ahead, after_each_record(), "ahead").union(
        env.from_source(hybrid(*feeds), after_each_record(), "hybrid")
    )
    windows = both.key_by(first_field).window(TumblingEventTimeWindows.of(Time.milliseconds(10)))
    assert windows.process(Listed()).execute_and_collect(limit=1) == [("key", 0, 10, [1, 2, 3])]


def test_a_subtask_with_no_split_yet_follows_its_own_source_and_no_other(tmp_path, start):
    history = Feed(tmp_path / "history", [("key", 1), ("key", 15)])
    live = Feed(tmp_path / "live", {"a": [("key", 21)], "b": [("key", 22)]})
    ahead = Feed(tmp_path / "ahead", {name: [("key", 1000)] for name in "ab"}, bounded=False)
    history.release(2)
    ahead.release(1)
    env, ledger = new_env(QUICK_CHECKPOINTS, parallelism=2), Ledger(tmp_path / "out")
    both = env.from_source(ahead, after_each_record(), "ahead").union(
        env.from_source(hybrid(history, live), after_each_record(), "hybrid")
    )
    keyed = both.map(tuple).key_by(first_field)
    keyed.window(TumblingEventTimeWindows.of(Time.milliseconds(10))).process(Listed()).sink_to(
        ledger
    )
    job = start(env)
    ledger.wait_for(bool, job)
    live.release(1, "a")
    history.end()
    time.sleep(0.3)  # split a would fire the second window now, if split b did not count
    assert len(ledger.records()) == 1
    live.end()
    ledger.wait_for(lambda windows: len(windows) == 3, job)
    assert [window[3] for window in ledger.records()] == [[1], [15], [21, 22]]


@pytest.mark.thorough
def test_records_come_once_through_failures_stops_and_rescales_in_each_source(tmp_path, journal):
    splits = [{name: [(stage, name, n) for n in range(4)] for name in "abc"} for stage in (0, 1)]
    history, live = (Feed(tmp_path / str(n), splits[n], bounded=n == 0) for n in (0, 1))
    ledger, settings = Ledger(tmp_path / "out"), dict(QUICK_CHECKPOINTS)

    def fail_once(record):
        if record == (1, "b", 0) and not noted("failed"):
            note("failed")
            raise OSError("once")
        return record

    def run_until(count, parallelism):
        env = new_env(settings, parallelism)
        stream = env.from_source(hybrid(history, live), NONE, "in")
        (stream.map(fail_once) if parallelism == 1 else stream).sink_to(ledger)
        job = env.execute_async()
        ledger.wait_for(lambda records: len(records) >= count, job)
        saved = job.stop_with_savepoint(False, str(tmp_path / "saved")).result()
        settings["execution.state-recovery.path"] = saved

    history.release(2)
    live.release(2)
    run_until(6, parallelism=2)
    assert len(ledger.records()) == 6
    history.end()
    run_until(18, parallelism=1)
    live.release(4)
    run_until(24, parallelism=2)
    assert sorted(ledger.records()) == [r for each in splits for rs in each.values() for r in rs]
    assert journal == ["failed"]


def test_it_can_go_back_to_a_checkpoint_only_if_each_of_its_sources_can():
    for live in True, False:
        builder = HybridSource.builder(NumberSequenceSource(1, 2))
        assert builder.add_source(StandardInputSource(live=live)).build().can_replay() != live
