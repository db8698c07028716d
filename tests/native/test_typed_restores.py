"""Typed state through checkpoints: into tables, in increments, on other backends and in tools."""

from collections import Counter
from dataclasses import make_dataclass

import pytest

from headrace._engine.checkpoint.reading import read_metadata
from headrace._engine.checkpoint.restoring import Restore
from headrace._engine.native.saving.restored_store import RestoredStore
from headrace.common import Types, WatermarkStrategy
from headrace.datastream import KeyedProcessFunction
from headrace.datastream.state import ValueStateDescriptor
from headrace.savepoint import SavedObject, Savepoint, SavepointWriter
from support import histories
from support.histories import no_break, run_in
from support.jobs import new_env, wait_until
from support.scripted import QUICK_CHECKPOINTS, Feed, Ledger

INCREMENTAL = {"execution.checkpointing.incremental": True}
KEPT = {"execution.checkpointing.externalized-checkpoint-retention": "RETAIN_ON_CANCELLATION"}
NAMES = [
    *("reduce", "value state", "list state", "map state", "event-time timers", "tumbling"),
    *("processing-time timers", "sliding", "sessions", "processing-time tumbling", "interval join"),
]


@pytest.fixture
def seen(monkeypatch):
    """In this process: how often a stage took restored tables, and objects were restored."""
    counts = Counter()

    def count(owner, name, what):
        method = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: counts.update([what]) or method(*given))

    count(RestoredStore, "pass_on", "taken")
    count(Restore, "restore_piece", "objects")
    return counts


def crashes_and_rescales(run):
    """A cancelled job resumes from its last checkpoint, and so from a chain of increments."""
    run.start(1)
    run.commit_up_to(30)
    run.commit_up_to(40)
    run.crash_at(65, "raise")
    run.commit_up_to(85)
    for parallelism, count in [(2, 130), (1, 170)]:
        run.job.cancel().result()
        run.start(parallelism)
        run.commit_up_to(count - 10)
        run.commit_up_to(count)
    return 3


@pytest.mark.thorough
@pytest.mark.parametrize("last_tier", ["always", pytest.param("off", marks=pytest.mark.exhaustive)])
def test_each_kind_of_state_resumes_from_increments(tmp_path_factory, monkeypatch, seen, last_tier):
    monkeypatch.setattr(histories, "RECORDS", [(str(k), *rest) for k, *rest in histories.RECORDS])
    unbroken = run_in(tmp_path_factory, no_break, names=NAMES, tiers=["off"])
    monkeypatch.setattr(histories, "QUICK_CHECKPOINTS", QUICK_CHECKPOINTS | INCREMENTAL | KEPT)
    tiers = "always", "always", last_tier

    assert run_in(tmp_path_factory, crashes_and_rescales, names=NAMES, tiers=tiers) == unbroken
    assert seen["taken"] >= len(NAMES) - 3


def total_class(*more):
    return make_dataclass("Total", [("count", int), *more], namespace={"__module__": "__main__"})


class Count(KeyedProcessFunction):
    def __init__(self, kind):
        self.kind = kind

    def open(self, runtime_context):
        descriptor = ValueStateDescriptor("total", Types.PICKLED_BYTE_ARRAY())
        self.total = runtime_context.get_state(descriptor)

    def process_element(self, key, ctx):
        total = self.total.value() or self.kind(0)
        total.count += 1
        self.total.update(total)
        yield key, repr(total)


KEYS = [f"key {n}" for n in range(700)]
RECORDS = KEYS + KEYS[:20] + KEYS


class Counting:
    """Counts each key once, then a few again over several checkpoints, and later all once more."""

    def __init__(self, folder):
        self.folder, self.kind = folder, total_class()
        self.feed, self.ledger = Feed(folder / "feed", RECORDS), Ledger(folder / "output")

    def start(self, settings=None):
        env = new_env(
            {
                **QUICK_CHECKPOINTS,
                **INCREMENTAL,
                "execution.checkpointing.dir": self.folder / "checkpoints",
                **KEPT,
                "execution.native-tier": "always",
                "state.backend.type": "filesystem",
                **(settings or {}),
            }
        )
        keys = env.from_source(self.feed, WatermarkStrategy.no_watermarks(), "keys")
        keys.key_by(lambda key: key).process(Count(self.kind)).uid("count").sink_to(self.ledger)
        self.job = env.execute_async("count")

    def commit_up_to(self, count):
        self.feed.release(count)
        self.ledger.wait_for(lambda output: len(output) >= count, self.job)

    def first_part(self):
        self.start()
        for count in (700, 705, 710, 720):
            self.commit_up_to(count)
        self.job.cancel().result()
        [self.checkpoint] = (
            p.parent for p in self.folder.glob("checkpoints/count/chk-*/_metadata")
        )
        return self

    def last_part(self, settings=None):
        self.start(settings)
        self.commit_up_to(len(RECORDS))
        self.job.cancel().result()
        return dict(self.ledger.records()[-len(KEYS) :])


def expected(template="Total(count={})"):
    return {key: template.format(2 + (n < 20)) for n, key in enumerate(KEYS)}


@pytest.fixture
def counting(tmp_path):
    return Counting(tmp_path).first_part()


def test_the_same_job_restores_with_no_object_for_an_entry(counting, seen):
    [subtask] = read_metadata(str(counting.checkpoint)).operators["uid:count"].subtasks
    assert len(subtask.increments) > 2

    assert counting.last_part() == expected()
    assert seen == {"taken": 1}


@pytest.mark.parametrize(
    "settings",
    [{"execution.native-tier": "off"}, {"state.backend.type": "rocksdb"}],
    ids=["interpreted", "rocksdb"],
)
def test_increments_open_elsewhere(counting, seen, settings):
    assert counting.last_part(settings) == expected()
    assert not seen["taken"]


def test_a_class_that_has_gained_a_field_is_fitted(counting):
    counting.kind = total_class(("unit", str, "items"))
    assert counting.last_part() == expected("Total(count={}, unit='items')")


def test_the_savepoint_api_reads_and_rewrites_them_without_the_class(counting, tmp_path):
    saved = Savepoint(counting.checkpoint)
    entries = list(saved.entries("count", "total"))
    assert sorted((each.key, each.value.fields["count"]) for each in entries) == sorted(
        (key, 1 + (n < 20)) for n, key in enumerate(KEYS)
    )
    [found] = saved.lookup("count", "key 3")
    assert isinstance(found.value, SavedObject)
    assert (found.value.class_name, found.value.fields) == ("__main__:Total", {"count": 2})

    SavepointWriter(saved).write(tmp_path / "copy")
    assert counting.last_part({"execution.state-recovery.path": tmp_path / "copy"}) == expected()


def test_a_savepoint_stands_alone_and_unneeded_files_go(tmp_path):
    counting = Counting(tmp_path)
    counting.start()
    counting.commit_up_to(700)
    shared = tmp_path / "checkpoints" / "count" / "shared"
    before = {*shared.iterdir()}
    savepoint = counting.job.trigger_savepoint(str(tmp_path)).result()
    counting.commit_up_to(len(RECORDS))
    wait_until(lambda: before.isdisjoint(shared.iterdir()))
    counting.job.cancel().result()

    assert before
    assert not any("shared" in name for name in read_metadata(savepoint).files)
    assert len(list(Savepoint(savepoint).entries("count", "total"))) == 700
