"""Typed tables as RocksDB's cache give the results of the interpreter on the heap."""

import itertools
from collections import Counter
from functools import cache

import pytest

from headrace._engine.checkpoint.writing import SnapshotWriter
from headrace._engine.native.store.disk.cache import Cache
from headrace._engine.state.disk.exchange import Exchange
from headrace.common import Types
from headrace.datastream import KeyedProcessFunction, state
from support import cached_jobs
from support.backends import settings_of
from support.cached_jobs import BY_THE_CLOCK, COUNT, JOBS, SCRIPT, timed_records
from support.jobs import collect, new_env
from support.tiers import native_chains, on_both_tiers

HEAP = {"state.backend.type": "hashmap", "execution.native-tier": "off"}


@pytest.fixture
def counted(monkeypatch):
    """How often rows were read and written, and how many, and how often a table was evicted."""
    counts = Counter()

    def count(owner, name, size=lambda *_: 0):
        method = getattr(owner, name)

        def counting(self, *given, **named):
            counts[name] += 1
            counts[f"{name} rows"] += size(*given)
            return method(self, *given, **named)

        monkeypatch.setattr(owner, name, counting)

    count(Exchange, "read", lambda keys, *_: len(keys))
    count(Exchange, "write", lambda entries, *_: len(entries))
    count(Cache, "_evict_for_room")
    return counts


@pytest.fixture
def troubled(monkeypatch, tmp_path):
    """Settings for a native job that crashes twice, and whose records overtake its snapshots."""
    advance, turns = SnapshotWriter.advance, itertools.cycle([False, False, True])
    monkeypatch.setattr(SnapshotWriter, "advance", lambda w: advance(w) if next(turns) else True)
    monkeypatch.setattr(SCRIPT, "crashes", [COUNT // 3, 2 * COUNT // 3])
    return {
        "execution.native-tier": "always",
        "execution.checkpointing.interval": "10 ms",
        "execution.checkpointing.dir": tmp_path,
        "restart-strategy.type": "fixed-delay",
        "restart-strategy.fixed-delay.attempts": 2,
        "restart-strategy.fixed-delay.delay": "0 ms",
    }


def results_of(name, seed, settings):
    return sorted(map(repr, collect(JOBS[name](timed_records(new_env(settings), seed)))))


@cache
def expected(name, seed):
    crashes, SCRIPT.crashes = SCRIPT.crashes, []
    try:
        return results_of(name, seed, HEAP)
    finally:
        SCRIPT.crashes = crashes


def native_share(chains):
    stages = [stage for chain in chains for stage in chain.stages.values() if stage.has_state]
    return sum(stage.calls - stage.interpreted for stage in stages) / COUNT


def cases():
    for name, backend, seed in itertools.product(JOBS, ("rocksdb-cramped", "rocksdb"), range(4)):
        is_quick = (name, backend) == ("timers", "rocksdb-cramped")
        is_rare = seed or (backend == "rocksdb" and name not in ("states", "tumbling", "sessions"))
        marks = pytest.mark.exhaustive if is_rare else () if is_quick else pytest.mark.thorough
        yield pytest.param(name, backend, seed, marks=marks)


@pytest.mark.parametrize(("name", "store", "seed"), list(cases()))
def test_results_through_evictions_checkpoints_and_crashes(troubled, counted, name, store, seed):
    with native_chains() as chains:
        assert results_of(name, seed, troubled | settings_of(store)) == expected(name, seed)
    assert not SCRIPT.crashes
    assert native_share(chains) > 0.7
    assert bool(counted["_evict_for_room"]) == (store == "rocksdb-cramped")


@pytest.mark.thorough
@pytest.mark.parametrize("store", ["rocksdb-cramped", "rocksdb"])
@pytest.mark.parametrize("name", BY_THE_CLOCK)
def test_windows_in_processing_time_lose_no_record(troubled, monkeypatch, name, store):
    monkeypatch.setattr(SCRIPT, "rest_seconds", 0.2)
    records = timed_records(new_env(troubled | settings_of(store)), 0)
    totals, wanted = Counter(), Counter()
    with native_chains() as chains:
        for key, _, total in collect(cached_jobs.totals_by_the_clock(records, BY_THE_CLOCK[name])):
            totals[key] += total
    for key, _, number in cached_jobs.records_for(0):
        wanted[key] += number
    assert totals == wanted
    assert native_share(chains) > 0.7


def counts_of(keys):
    return lambda env: env.from_collection([(k, 1) for k in keys]).key_by(lambda p: p[0]).sum(1)


def test_state_that_fits_is_never_read_from_rocksdb(counted):
    run = on_both_tiers(counts_of([n % 500 for n in range(20_000)]), settings_of("rocksdb"))
    assert run.native_calls > 15_000
    assert counted["read rows"] <= 500  # those that the interpreter had begun with
    assert counted["write rows"] <= 500


def test_misses_are_fetched_and_evictions_written_in_batches(counted):
    settings = settings_of("rocksdb") | {"state.backend.rocksdb.memory.fixed-per-slot": "1 mb"}
    run = on_both_tiers(counts_of([n * 7919 % 10_000 for n in range(30_000)]), settings)
    assert counted["_evict_for_room"] > 2
    assert counted["read rows"] > 15_000
    assert counted["write rows"] > 100 * counted["write"]
    [stage] = (each for each in run.stages if each.has_state)
    assert stage.interpreted < 100
    assert stage.store.weight() <= (1 << 20) // 3


class LongList(KeyedProcessFunction):
    def open(self, runtime_context):
        self.items = runtime_context.get_list_state(state.ListStateDescriptor("all", Types.LONG()))

    def process_element(self, number, ctx):
        for item in range(5000 if number % 10 == 0 else 1):
            self.items.add(item)
        if number >= 590:
            yield number, sum(self.items.get())


@pytest.mark.thorough
def test_a_long_list_goes_to_the_interpreter_and_the_other_keys_stay():
    def build(env):
        numbers = cached_jobs.Numbers(600)
        return numbers.stream(env).key_by(lambda number: number % 10).process(LongList())

    run = on_both_tiers(build, settings_of("rocksdb"))
    [*_, stage] = (each for each in run.stages if each.has_state)
    assert 10 < stage.interpreted <= 60
    assert stage.calls > 500
