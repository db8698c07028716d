"""What is the same on every backend, and moving between them."""

import datetime
import json
import sys
from dataclasses import dataclass

import pytest

from headrace._engine.core import options
from headrace._engine.core.settings import Settings
from headrace._engine.state import backends
from headrace.common import Row, Time, Types, WatermarkStrategy
from headrace.datastream import (
    CoGroupFunction,
    EmbeddedRocksDBStateBackend,
    FsStateBackend,
    JobManagerCheckpointStorage,
    KeyedProcessFunction,
    MemoryStateBackend,
    ProcessWindowFunction,
    RocksDBStateBackend,
    state,
    window,
)
from headrace.errors import InvalidJobError, UnsupportedError
from support.backends import settings_of
from support.jobs import collect, new_env
from support.scripted import QUICK_CHECKPOINTS, Feed, Ledger, first_field, timed

ANY = Types.PICKLED_BYTE_ARRAY()


@dataclass
class Reading:
    site: str
    levels: list


VALUES = [
    *([1, (2,)], {3, frozenset()}, (4, [5]), {"six": 6.0}, bytearray(b"7"), True, 2**80, "\udc80"),
    *(datetime.datetime(2024, 1, 31, tzinfo=datetime.UTC), Reading("weir", [1]), Row(a=[1])),
]


class Keeps(KeyedProcessFunction):
    """Keeps each of VALUES in each kind of state, and counts in place, never writing back."""

    def open(self, runtime_context):
        self.value = runtime_context.get_state(state.ValueStateDescriptor("value", ANY))
        self.list = runtime_context.get_list_state(state.ListStateDescriptor("list", ANY))
        self.map = runtime_context.get_map_state(state.MapStateDescriptor("map", ANY, ANY))

    def process_element(self, key, ctx):
        if self.value.value() is None:
            self.value.update([0, VALUES[key % len(VALUES)]])
            self.list.add([0, VALUES[key % len(VALUES)]])
            self.map.put(Row(key), [0, VALUES[key % len(VALUES)]])
        held = [self.value.value(), self.list.get()[0], self.map.get(Row(float(key)))]
        for each in held:
            each[0] += 1
        yield key, repr(held)


def legs(tmp_path, start, backends, count, build, by_savepoint):
    """Runs `count` more records on each backend, at changing parallelism."""
    feed = Feed(tmp_path / "in", list(range(count)) * len(backends), bounded=False)
    ledger, origin = Ledger(tmp_path / "out"), {}
    for leg, (name, parallelism) in enumerate(backends, start=1):
        folder = tmp_path / f"checkpoints-{leg}"
        settings = {**QUICK_CHECKPOINTS, **settings_of(name), "state.checkpoints.dir": folder}
        settings["execution.checkpointing.externalized-checkpoint-retention"] = (
            "retain-on-cancellation"
        )
        env = new_env(settings | origin)
        records = env.from_source(feed, WatermarkStrategy.no_watermarks(), "records")
        build(records).set_parallelism(parallelism).sink_to(ledger)
        job = start(env)
        feed.release(leg * count)
        ledger.wait_for(lambda results, leg=leg: len(results) == leg * count, job)
        if by_savepoint:
            path = job.stop_with_savepoint(False).result()
        else:
            job.cancel().result()
            entry = json.loads(max(folder.glob("job/log/*.json")).read_text())["content"]
            path = folder / "job" / entry["checkpoints"][-1]
        origin = {"execution.state-recovery.path": path}
    return ledger.records()


@pytest.mark.parametrize("by_savepoint", [True, False], ids=["savepoints", "checkpoints"])
def test_types_and_changes_in_place_survive_moves_between_backends(tmp_path, start, by_savepoint):
    route = [("memory", 1), ("rocksdb-cramped", 1), ("rocksdb", 2), ("filesystem", 1)]
    results = legs(
        tmp_path, start, route, 200, lambda keys: keys.key_by(int).process(Keeps()), by_savepoint
    )
    assert sorted(results) == sorted(
        (key, repr([[count, VALUES[key % len(VALUES)]]] * 3))
        for key in range(200)
        for count in (1, 2, 3, 4)
    )


class Hoards(KeyedProcessFunction):
    def open(self, runtime_context):
        self.list = runtime_context.get_list_state(state.ListStateDescriptor("list", ANY))
        self.map = runtime_context.get_map_state(state.MapStateDescriptor("map", ANY, ANY))

    def process_element(self, number, ctx):
        before = len(self.list.get())
        for place in range(before, before + 500):
            self.list.add(f"{place:01000}")
            self.map.put(place, f"{place:01000}")
        expected = [f"{place:01000}" for place in range(before + 500)]
        is_whole = self.list.get() == expected and sorted(self.map.values()) == expected
        yield before, is_whole, isinstance(self.list.get(), list)


def test_large_lists_and_maps_are_lazy_on_rocksdb_and_whole_everywhere(tmp_path, start):
    route = [("rocksdb", 1), ("filesystem", 1), ("rocksdb-cramped", 1)]
    results = legs(
        tmp_path, start, route, 3, lambda n: n.key_by(lambda _: "k").process(Hoards()), True
    )
    assert [result[:2] for result in results] == [(500 * n, True) for n in range(9)]
    assert [results[n][2] for n in (2, 5, 8)] == [False, True, False]


class Summary(ProcessWindowFunction, CoGroupFunction):
    def process(self, key, context, elements):
        yield len(elements), [record[1] for record in elements][::100], elements[-1][1]

    def co_group(self, first, second):
        yield len(first), sum(record[1] for record in second)


@pytest.mark.parametrize("name", ["tumbling", "session", "evictor", "co_group"])
def test_large_windows_give_the_same_on_rocksdb(name):
    def results(backend):
        records = timed(new_env(settings_of(backend)), [(0, n, f"{n:02000}") for n in range(900)])
        keyed, tumbling = records.key_by(first_field), window.TumblingEventTimeWindows.of(ms(800))
        if name == "co_group":
            pair = records.co_group(records).where(first_field).equal_to(first_field)
            return collect(pair.window(tumbling).apply(Summary()))
        windowed = keyed.window(
            window.EventTimeSessionWindows(5) if name == "session" else tumbling
        )
        if name == "evictor":
            windowed = windowed.evictor(window.CountEvictor.of(700))
        return collect(windowed.process(Summary()))

    ms = Time.milliseconds
    expected = results("filesystem")
    assert expected[0][0] >= 700
    assert results("rocksdb-cramped") == expected


def settings_with(backend, keys=None):
    settings = Settings()
    settings.update(keys or {})
    backend._apply(settings)
    return settings


def test_constructors_take_pyflinks_arguments_and_javas():
    for backend in (
        FsStateBackend("file:///c", False),
        FsStateBackend("file:///c", using_asynchronous_snapshots=False),
        MemoryStateBackend(False),
        MemoryStateBackend(7, False),
        MemoryStateBackend(None, None, 7, False),
    ):
        assert not backend.is_using_asynchronous_snapshots()
        assert backends.is_synchronous(settings_with(backend))
    memory = settings_with(MemoryStateBackend("/c", "/s", 7))
    assert backends.sends_snapshots(memory) and not backends.is_synchronous(memory)
    assert (memory[options.SAVEPOINT_DIR], memory[options.MAX_STATE_SIZE]) == ("/s", 7)

    rocksdb = RocksDBStateBackend("file:///c", True)
    rocksdb.set_db_storage_paths("/a", "file:///b")
    assert rocksdb.get_db_storage_paths() == ["/a", "/b"]
    assert rocksdb.get_checkpoint_backend().get_checkpoint_path() == "file:///c"
    settings = settings_with(rocksdb, {"state.backend.async": "false"})
    assert backends.is_on_disk(settings) and not backends.is_synchronous(settings)
    assert (settings[options.INCREMENTAL], settings[options.CHECKPOINT_DIR]) == (True, "file:///c")
    by_key = {"state.backend.incremental": "true"}
    assert settings_with(EmbeddedRocksDBStateBackend(), by_key)[options.INCREMENTAL]
    assert not settings_with(EmbeddedRocksDBStateBackend(False), by_key)[options.INCREMENTAL]
    in_memory = RocksDBStateBackend(checkpoint_stream_backend=MemoryStateBackend())
    assert backends.sends_snapshots(settings_with(in_memory))

    config = new_env().get_checkpoint_config()
    config.set_checkpoint_storage(JobManagerCheckpointStorage(max_state_size=9))
    assert config.get_checkpoint_storage().get_max_state_size() == 9


def test_what_cannot_work_is_refused_before_the_start(monkeypatch):
    def run(settings):
        collect(new_env(settings).from_collection([1]))

    with pytest.raises(UnsupportedError, match="use 'rocksdb'"):
        run({"state.backend.type": "forst"})
    with pytest.raises(InvalidJobError, match="needs a size of at least 64 kb"):
        run({"state.backend.rocksdb.memory.fixed-per-slot": "1.5 gb"})
    with pytest.raises(InvalidJobError, match="needs a local folder"):
        EmbeddedRocksDBStateBackend().set_db_storage_paths("sim://disk/db")
    monkeypatch.setitem(sys.modules, "rocksdict", None)
    with pytest.raises(InvalidJobError, match=r"pip install .*\[rocksdb\]"):
        run({"state.backend.type": "rocksdb"})
