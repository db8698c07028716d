"""RocksDB's tables against the heap's, under random use, evictions, snapshots and restores."""

import random
import shutil
from contextlib import closing
from functools import partial

import pytest

from headrace._engine.core import options
from headrace._engine.core.settings import Settings
from headrace._engine.state.disk import collection, lists, maps, timelines
from headrace._engine.state.disk.home import Home
from headrace._engine.state.disk.keyed_store import DiskKeyedStore
from headrace._engine.state.disk.tables import DiskTables
from headrace._engine.state.handles import Cursor
from headrace._engine.state.keyed_store import KeyedStore
from headrace._engine.state.lazy import LazyItems
from headrace._engine.state.serializer import Serializer
from headrace._engine.state.tables import MISSING, Declaration, HeapTables, pieces_of
from headrace._engine.time.disk_timers import DiskTimerQueue
from headrace.common import Time, Types
from headrace.datastream import state

ANY = Types.PICKLED_BYTE_ARRAY()
GROUPS = 4
SEEDS = [
    0,
    *(pytest.param(seed, marks=pytest.mark.thorough) for seed in range(1, 3)),
    *(pytest.param(seed, marks=pytest.mark.exhaustive) for seed in range(3, 8)),
]


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A few dozen items make a list or a map large."""
    sizes = {"HEAD_BYTES": 100, "WHOLE_BYTES": 500, "UNWRITTEN_BYTES": 1500, "CHUNK_BYTES": 200}
    for module in (collection, lists, maps, timelines):
        for name in sizes.keys() & vars(module).keys():
            monkeypatch.setattr(module, name, sizes[name])
    settings = Settings()
    settings[options.ROCKSDB_MEMORY], settings[options.ROCKSDB_FOLDERS] = "64 kb", tmp_path / "db"
    return Home(settings, 0)


class Clock:
    now = 0

    def now_ms(self):
        return self.now

    def monotonic(self):
        return 0


def handles(store, ttl):
    descriptors = [
        state.ValueStateDescriptor("value", ANY),
        state.ListStateDescriptor("list", ANY),
        state.MapStateDescriptor("map", ANY, ANY),
    ]
    for descriptor in descriptors if ttl else ():
        descriptor.enable_time_to_live(ttl)
    return list(map(store.state, descriptors))


def act(rng, value, items, entries):
    """One call of a function. Returns what it saw."""
    number = rng.randrange(60)
    match rng.randrange(14):
        case 0:
            value.update(rng.choice([None, number, [number]]))
        case 1:
            if isinstance(held := value.value(), list):
                held.append(number)
            return repr(held)
        case 2 | 3:
            items.add_all(f"item {rng.random()}" for _ in range(rng.choice([1, 3, 40])))
        case 4:
            seen = items.get()
            items.add(number)
            if number < 10:
                items.clear()
            return len(seen), list(seen), seen[-1:], type(seen) is LazyItems
        case 5:
            items.update(each for each in items.get() if rng.random() < 0.7)
        case 6:
            items.merge_from(99)
        case 7 | 8:
            entries.put_all((rng.randrange(90), [number]) for _ in range(rng.choice([1, 30])))
        case 9:
            return entries.get(number), entries.contains(float(number)), entries.is_empty()
        case 10:
            for key in entries.keys():  # noqa: SIM118
                if key % 3 == number % 4 or number < 5:
                    entries.remove(key)
        case 11:
            return sorted(entries.items()), len(entries.values())
        case 12 if number < 10:
            entries.clear()


def contents(blocks):
    tables = HeapTables(GROUPS, Serializer())
    for block in filter(None, blocks):
        for piece in pieces_of(block[1], Serializer().loads):
            tables.restore_piece(piece)
    return {name: tables.table(name).entries for name in ("value", "list", "map")}


def rows_of(tables):
    return sum(1 for _ in tables.store.database()._db.keys())  # noqa: SIM118


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("expiry", [None, "OnCreateAndWrite", "OnReadAndWrite"])
def test_functions_and_snapshots_see_what_they_would_on_the_heap(home, expiry, seed):
    rng, clock, cursor = random.Random(seed), Clock(), Cursor()
    ttl = expiry and (
        state.StateTtlConfig.new_builder(Time.milliseconds(300))
        .set_update_type(state.StateTtlConfig.UpdateType[expiry])
        .build()
    )
    heap, disk = HeapTables(GROUPS, Serializer()), DiskTables(GROUPS, Serializer(), home)
    on_heap = handles(KeyedStore(heap, cursor, clock, None), ttl)
    on_disk = handles(store := DiskKeyedStore(disk, cursor, clock, None), ttl)
    writing, lazy_reads = [], 0
    for clock.now in range(1200):
        cursor.key, call = rng.choice([0, 1, 2, "a", ("b", 1), 99]), rng.random()
        expected, seen = (act(random.Random(call), *each) for each in (on_heap, on_disk))
        if isinstance(seen, tuple) and len(seen) == 4:
            lazy_reads += seen[3]
            expected, seen = expected[:3], seen[:3]
        assert seen == expected
        if rng.random() < 0.2:
            rng.choice(list(disk.caches())).evict()
        if ttl and rng.random() < 0.05:
            rng.choice(store.expiries).sweep()
        if rng.random() < 0.03:
            frozen = disk.freeze()
            writing.append(
                (frozen, frozen.blocks(), [], clock.now, contents(heap.freeze().blocks()))
            )
        for each in writing.copy():
            frozen, blocks, written, taken_at, expected = each
            written.append(next(blocks, MISSING))
            if written[-1] is MISSING:
                assert alive(contents(written[:-1]), ttl, taken_at) == alive(
                    expected, ttl, taken_at
                )
            if written[-1] is MISSING or rng.random() < 0.02:
                frozen.release()
                writing.remove(each)
        if rng.random() < 0.005:
            disk, writing = restored_from_files(disk, home), []
            on_disk = handles(store := DiskKeyedStore(disk, cursor, clock, None), ttl)
    assert lazy_reads

    for cursor.key in (0, 1, 2, "a", ("b", 1), 99):
        for handle in on_disk:
            handle.clear()
    assert not disk.filled_declarations()
    list(disk.freeze().blocks())
    assert rows_of(disk) == 1  # the catalog
    disk.close()


def alive(states, ttl, now):
    """Whether an expired unit has been cleared away yet does not matter."""
    if not ttl:
        return states
    units = {
        "value": lambda stored: [(0, stored)],
        "list": lambda stored: [(0, unit) for unit in stored],
        "map": lambda stored: sorted(stored.items()),
    }
    return {
        (name, key): kept
        for name, entries in states.items()
        for key, stored in entries.items()
        if (kept := [each for each in units[name](stored) if each[1][1] > now - 300])
    }


def restored_from_files(disk, home):
    """Half of the key groups by adopting the files, and half by copying from them."""
    frozen = disk.freeze(as_files=True)
    list(frozen.blocks())
    frozen.cut()
    restored = DiskTables(GROUPS, Serializer(), home)
    restored.declarations.update(disk.declarations)
    for groups in range(2, GROUPS), range(2):
        restored.adopt(partial(shutil.copytree, frozen.folder), groups, is_all=False)
    disk.close()
    return restored


@pytest.mark.parametrize("seed", SEEDS)
def test_a_side_of_a_join_stays_in_order_of_time(home, seed):
    rng, model = random.Random(seed), [(0, "first")]
    with closing(DiskTables(GROUPS, Serializer(), home)) as tables:
        tables.declare("headrace.left-records", Declaration("list"))
        table = tables.table("headrace.left-records")
        table.entries["key"] = model.copy()
        for now in range(1500):
            item = now // 2 + rng.randrange(40), f"record {now}"
            table.get("key").insert(item)
            model = sorted([*model, item], key=lambda each: each[0])
            first, last = sorted(now // 2 - rng.randrange(-40, 200) for _ in range(2))
            assert list(table.get("key").between(first, last)) == [
                each for each in model if first <= each[0] <= last
            ]
            if rng.random() < 0.05:
                table.get("key").drop_until(now // 2 - 150)
                model = [each for each in model if each[0] > now // 2 - 150]
            if rng.random() < 0.05:
                table.get("other key")
                table.evict()
        assert len(table.get("key").parts()) > 5
        heap = HeapTables(GROUPS, Serializer())
        for block in filter(None, tables.freeze().blocks()):
            for piece in pieces_of(block[1], Serializer().loads):
                heap.restore_piece(piece)
        assert heap.table("headrace.left-records").entries == {"key": model}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("spread", [3, 5000])
def test_timers_beyond_memory_fire_once_and_earliest_first(home, spread, seed):
    rng, model, now = random.Random(seed), set(), -2000
    tables = DiskTables(GROUPS, Serializer(), home)
    queue = DiskTimerQueue(tables, "timers", home)

    def meddle():
        key, timestamp = rng.randrange(200), now + rng.randrange(-1, 4 * spread)
        queue.register(key, timestamp)
        model.add((timestamp, key))
        if rng.random() < 0.2:
            timestamp, key = rng.choice(sorted(model))
            queue.delete(key, timestamp)
            model.remove((timestamp, key))

    most = 0
    for _ in range(20):
        for _ in range(rng.randrange(300)):
            meddle()
        most = max(most, len(model))
        assert len(queue._live) <= home.timers_in_memory
        if rng.random() < 0.2:
            tables = restored_from_files(tables, home)
            queue = DiskTimerQueue(tables, "timers", home)
        assert not model or queue.earliest() <= min(model)[0]
        now += rng.randrange(spread)
        for key, timestamp, _ in queue.due(now):
            assert timestamp == min(model)[0] <= now
            model.remove((timestamp, key))
            if rng.random() < 0.3:
                meddle()
        assert not model or min(model)[0] > now
    assert most > 2 * home.timers_in_memory
    assert len(list(queue.due(2**63))) == len(model)
    assert not tables.filled_declarations()
    tables.close()
