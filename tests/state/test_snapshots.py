"""What records wait for while a snapshot is written, and the limits of snapshots in memory."""

import re
import threading

import pytest

from headrace._engine.checkpoint.writing import SnapshotWriter
from headrace._engine.storage.local import LocalStorage
from headrace.common import Types, WatermarkStrategy
from headrace.datastream import CheckpointedFunction, MapFunction, MemoryStateBackend, state
from headrace.errors import JobExecutionError
from headrace.savepoint import Savepoint
from support.backends import on
from support.controls import note
from support.jobs import new_env, wait_until
from support.scripted import QUICK_CHECKPOINTS, Feed, Ledger, Stateful

ANY = Types.PICKLED_BYTE_ARRAY()
KEYS = 300


def append_in_place(held, number, ctx):
    if held.value() is None:
        held.update([])
    held.value().append(number)
    note(number)
    yield number, held.value()


@on("filesystem", "filesystem-synchronous", "rocksdb", "rocksdb-cramped")
def test_records_flow_past_a_slow_snapshot_unless_it_is_synchronous(
    tmp_path, start, monkeypatch, journal, backend
):
    feed = Feed(tmp_path / "in", list(range(2 * KEYS)), bounded=False)

    def job_to(ledger, **settings):
        env = new_env({"state.checkpoints.dir": tmp_path / "checkpoints", **settings})
        numbers = env.from_source(feed, WatermarkStrategy.no_watermarks(), "numbers")
        function = Stateful(state.ValueStateDescriptor("seen", ANY), append_in_place)
        numbers.key_by(lambda number: number % KEYS).process(function).sink_to(ledger)
        return start(env)

    is_writing, may_write, create = threading.Event(), threading.Event(), LocalStorage.create

    def create_slowly(storage, path):
        if "/chk-" in path:
            is_writing.set()
            may_write.wait(60)
        return create(storage, path)

    monkeypatch.setattr(LocalStorage, "create", create_slowly)
    job = job_to(Ledger(tmp_path / "out"))
    feed.release(KEYS)
    wait_until(lambda: len(journal) == KEYS)
    savepoint = job.trigger_savepoint(tmp_path)
    assert is_writing.wait(60)
    feed.release(2 * KEYS)
    if backend == "filesystem-synchronous":
        assert not may_write.wait(0.2) and len(journal) == KEYS
    else:
        wait_until(lambda: len(journal) == 2 * KEYS)
    may_write.set()
    origin = {"execution.state-recovery.path": savepoint.result(), **QUICK_CHECKPOINTS}
    job.cancel().result()

    job = job_to(ledger := Ledger(tmp_path / "out"), **origin)
    ledger.wait_for(lambda results: len(results) == 2 * KEYS, job)
    assert ledger.records()[KEYS:] == [(n, [n - KEYS, n]) for n in range(KEYS, 2 * KEYS)]


def write_unread(held, number, ctx):
    held.update(number) if number < KEYS or number % 2 else held.clear()
    note(number)
    return ()


def test_a_snapshot_keeps_what_is_replaced_or_cleared_unread(tmp_path, start, monkeypatch, journal):
    feed = Feed(tmp_path / "in", list(range(2 * KEYS)), bounded=False)
    env = new_env()
    numbers = env.from_source(feed, WatermarkStrategy.no_watermarks(), "numbers")
    function = Stateful(state.ValueStateDescriptor("last", ANY), write_unread)
    numbers.key_by(lambda number: number % KEYS).process(function).print()
    advance = SnapshotWriter.advance

    def advance_last(writer):
        feed.release(2 * KEYS)
        return len(journal) < 2 * KEYS or advance(writer)

    monkeypatch.setattr(SnapshotWriter, "advance", advance_last)
    job = start(env)
    feed.release(KEYS)
    wait_until(lambda: len(journal) == KEYS)
    entries = Savepoint(job.trigger_savepoint(tmp_path).result()).entries(state="last")
    assert {each.key: each.value for each in entries} == {n: n for n in range(KEYS)}


class Hoard(MapFunction, CheckpointedFunction):
    """Keeps each `(state, size)` in the keyed or operator list of that name."""

    def initialize_state(self, context):
        self.context = context

    def snapshot_state(self, context):
        pass

    def map(self, record):
        name, size = record
        is_keyed = name != "buffer"
        store = (
            self.context.get_keyed_state_store()
            if is_keyed
            else self.context.get_operator_state_store()
        )
        store.get_list_state(state.ListStateDescriptor(name, ANY)).add(bytes(size))
        return name


def hoarding(tmp_path, records, backend, **settings):
    feed, ledger = Feed(tmp_path / "in", records, bounded=False), Ledger(tmp_path / "out")
    feed.release(len(records))
    env = new_env({"restart-strategy.exponential-delay.initial-backoff": "1 ms", **settings})
    env.enable_checkpointing(20).set_state_backend(backend)
    keyed = env.from_source(feed, WatermarkStrategy.no_watermarks(), "sizes").key_by(lambda r: r[0])
    keyed.map(Hoard()).name("hoard").sink_to(ledger)
    return env, ledger


@pytest.mark.parametrize(
    ("records", "limit", "settings", "message"),
    [
        (
            [("seen", 5_300_000)],
            None,
            {},
            "'seen' of operator 'hoard' has 5,300,0.*state 5,242,880",
        ),
        ([("buffer", 2000)], 1000, {}, "'buffer' of operator 'hoard' has 2,0.*max_state_size"),
        (
            [("a", 30_000), ("b", 40_000)],
            None,
            {"akka.framesize": "64 kb"},
            "has 70,.*'b' of operator 'hoard' has 40,.*65,536.*akka.framesize",
        ),
    ],
    ids=["keyed state", "operator state", "frame"],
)
def test_a_snapshot_past_a_limit_fails_by_name(tmp_path, records, limit, settings, message):
    env, ledger = hoarding(tmp_path, records, MemoryStateBackend(max_state_size=limit), **settings)
    with pytest.raises(JobExecutionError, match=message) as raised:
        env.execute()
    assert re.search(r"checkpoint \d+ .*failed.*FsStateBackend.*3 times", str(raised.value), re.S)
    name_past_the_limit, _ = records[-1]
    assert name_past_the_limit not in ledger.records()


def test_a_raised_limit_lets_it_pass_and_a_savepoint_has_none(tmp_path, start, diagnostics):
    records = [("seen", 5_300_000)]
    tolerant = {"execution.checkpointing.tolerable-failed-checkpoints": 10_000}
    env, ledger = hoarding(tmp_path, records, MemoryStateBackend(tmp_path / "chk"), **tolerant)
    job = start(env)
    wait_until(lambda: "allows a state" in diagnostics.text)
    job.stop_with_savepoint(False).result()
    assert ledger.records() == ["seen"]

    env, ledger = hoarding(
        tmp_path,
        records * 2,
        MemoryStateBackend(tmp_path / "chk", None, 11 << 20),
        **{"pekko.framesize": "11m"},
    )
    ledger.wait_for(lambda results: results == ["seen"] * 2, start(env))
