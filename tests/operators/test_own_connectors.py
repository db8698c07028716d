"""The calls that a user's source, sink and checkpoint listener get."""

import threading
import time

import pytest

from headrace.common import WatermarkStrategy
from headrace.datastream import CheckpointedFunction, CheckpointListener, MapFunction
from headrace.datastream.connectors.base import Sink, SinkWriter, Source
from headrace.errors import JobExecutionError
from support.controls import JOURNAL, note, noted
from support.jobs import collect, new_env, wait_until
from support.scripted import QUICK_CHECKPOINTS, Feed, Ledger

NONE = WatermarkStrategy.no_watermarks()


class Yielding(Source):
    def __init__(self, result):
        self.result = result

    def open(self, runtime_context):
        note("open")

    def read(self, split, position):
        yield self.result

    def close(self):
        note("close")


@pytest.mark.parametrize("result", ["record", ["record"], ("record", 1)])
def test_a_source_must_yield_records_and_a_position_and_is_closed_all_the_same(journal, result):
    with pytest.raises(JobExecutionError, match=r"Yielding.read\(\) must yield \(list of records"):
        collect(new_env().from_source(Yielding(result), NONE, "in"))
    assert journal == ["open", "close"]


class Growing(Source):
    """Each entry of the journal is a split, whose one record is its name."""

    def list_splits(self, parallelism):
        return list(JOURNAL)

    def is_bounded(self):
        return False

    def get_discovery_interval(self):
        return 5

    def read(self, split, position):
        if position is None:
            yield [split], "end"


def test_splits_that_appear_later_are_read_once(tmp_path, journal, start):
    env, ledger = new_env(QUICK_CHECKPOINTS), Ledger(tmp_path)
    env.from_source(Growing(), NONE, "in").sink_to(ledger)
    job = start(env)
    for count, split in enumerate(["one", "two", "three"], start=1):
        note(split)
        ledger.wait_for(lambda results, count=count: len(results) >= count, job)
    assert ledger.records() == ["one", "two", "three"]


class FailsOnce(Sink, SinkWriter):
    """The first commit fails, after the checkpoint that holds its committable is complete."""

    def create_writer(self, context):
        self.records = []
        return self

    def write(self, record, timestamp):
        self.records.append(record)

    def prepare_commit(self, checkpoint_id, is_last):
        records, self.records = self.records, []
        return records

    def commit(self, committable):
        is_first = not noted(("commit", committable))
        note("commit", committable)
        if is_first:
            raise OSError("the server is away")

    def abort_unfinished(self, context):
        note("abort_unfinished")


def test_a_restore_commits_again_and_then_aborts_what_is_left(tmp_path, journal, start):
    feed, env = Feed(tmp_path, ["a"], bounded=False), new_env(QUICK_CHECKPOINTS)
    feed.release(1)
    env.from_source(feed, NONE, "in").sink_to(FailsOnce())
    start(env)
    wait_until(lambda: noted("abort_unfinished"))
    assert journal == [("commit", "a"), ("commit", "a"), "abort_unfinished"]


class Listening(MapFunction, CheckpointListener):
    def map(self, value):
        return value

    def notify_checkpoint_complete(self, checkpoint_id):
        note(checkpoint_id)

    def close(self):
        note("close")


def test_a_listener_hears_of_each_checkpoint_up_to_the_last(tmp_path, journal, start):
    feed, env = Feed(tmp_path, ["a"]), new_env(QUICK_CHECKPOINTS)
    env.from_source(feed, NONE, "in").map(Listening())
    job = start(env)
    wait_until(lambda: len(journal) >= 2)
    before_the_end = len(journal)
    feed.end()
    job.get_job_execution_result().result()
    *heard, last = journal
    assert (last, heard) == ("close", sorted(set(heard)))
    assert len(heard) > before_the_end


class Committing(Source):
    """Like a broker's client: it starts where it is told, and hears what is safe to commit."""

    def list_splits(self, parallelism):
        return ["old", "new"] if noted("grow") else ["old"]

    def get_start_positions(self, splits, is_first_listing):
        note("placed", *splits)
        return dict.fromkeys(splits, 1000 if is_first_listing else 0)

    def is_bounded(self):
        return False

    def get_discovery_interval(self):
        return 5

    def add_splits(self, positions):
        note("added", dict(positions))

    def read(self, split, position):
        for start in range(position, 2000, 500):
            yield [(split, offset) for offset in range(start, start + 500)], start + 500

    def notify_checkpoint_complete(self, checkpoint_id, positions):
        note("commit", checkpoint_id, dict(positions))


class Slow(MapFunction, CheckpointedFunction):
    """Notes how far each split has come at each checkpoint, and fails on its first record."""

    def initialize_state(self, context):
        self.reached = {"old": 1000, "new": 0}

    def map(self, value):
        if not noted("failed"):
            note("failed")
            raise OSError("once")
        time.sleep(0.00005)
        self.reached[value[0]] = value[1] + 1

    def snapshot_state(self, context):
        note("reached", context.get_checkpoint_id(), dict(self.reached))


def test_a_source_places_new_splits_and_hears_only_of_positions_that_were_emitted(journal, start):
    def entries(kind):
        return [each[1:] for each in journal if each[0] == kind]

    env = new_env(QUICK_CHECKPOINTS)
    env.from_source(Committing(), NONE, "in").map(Slow())
    start(env)
    wait_until(lambda: len(entries("added")) == 2)
    note("grow")
    wait_until(lambda: any(positions.get("new") == 2000 for _, positions in entries("commit")))
    assert entries("placed") == [("old",), ("new",)]
    assert entries("added") == [({"old": 1000},), ({"old": 1000},), ({"new": 0},)]
    reached = dict(entries("reached"))
    for checkpoint_id, positions in entries("commit"):
        for split, position in positions.items():
            assert position == reached[checkpoint_id][split] // 500 * 500


class Woken(Source):
    def is_bounded(self):
        return False

    def get_poll_interval(self):
        return 3_600_000

    def read(self, split, position):
        threading.Timer(0.02, self.wake, [split]).start()
        yield [], 0
        yield ["woken"], 1
        while True:
            yield [], 1


def test_another_thread_wakes_a_split_that_had_nothing():
    assert new_env().from_source(Woken(), NONE, "in").execute_and_collect(limit=1) == ["woken"]


class Ticking(FailsOnce):
    def get_flush_interval(self):
        return 5

    def flush(self):
        note("flush")


def test_a_writer_with_a_flush_interval_is_flushed_without_records(tmp_path, journal, start):
    env = new_env()
    env.from_source(Feed(tmp_path, [], bounded=False), NONE, "in").sink_to(Ticking())
    start(env)
    assert wait_until(lambda: journal.count("flush") > 5)
