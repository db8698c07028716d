"""The simulator on RocksDB with the native tier. Its job has few keys, so evictions are forced."""

import random
import tempfile
from collections import Counter

import pytest

from headrace._engine.native.store.disk.cache import Cache
from headrace._engine.native.store.disk.store import DiskStore
from simulation import job
from simulation.scenario import check
from support.backends import on

_EVICTION_SHARE = 0.15
STAGES = "Function", "IntervalJoin", "Pane", "Reduce", "Session"


@pytest.fixture
def checked(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))  # killed workers leave their folders
    rng, tidy = random.Random(), Cache.tidy

    def tidy_or_evict(cache):
        tidy(cache)
        if rng.random() < _EVICTION_SHARE:
            cache.evict()

    def checked(seeds):
        happened = Counter()
        for seed in seeds:
            rng.seed(seed)
            happened += check(seed, is_native=True)
        return happened

    monkeypatch.setattr(Cache, "tidy", tidy_or_evict)
    return checked


@pytest.mark.parametrize(
    "seeds",
    [
        pytest.param(range(0, job.NATIVE_SHAPES, 5), marks=pytest.mark.thorough),
        pytest.param(range(100, 100 + 2 * job.NATIVE_SHAPES), marks=pytest.mark.exhaustive),
    ],
)
@on("rocksdb-cramped")
def test_output_under_faults_is_that_of_an_unbroken_interpreted_run(checked, seeds):
    happened = checked(seeds)
    assert [name for name in STAGES if not happened[f"native call in {name}Stage"]] == []


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("owner", "method", "broken"),
    [
        pytest.param(DiskStore, "freeze_changes", lambda _: (set(), iter(())), id="not saved"),
        pytest.param(Cache, "flush", lambda *_, **__: 0, id="not written when evicted"),
    ],
)
@on("rocksdb-cramped")
def test_it_finds_a_fault_that_is_put_in(monkeypatch, checked, owner, method, broken):
    monkeypatch.setattr(owner, method, broken)
    with pytest.raises(AssertionError, match=r"native seed \d+: lost "):
        checked(range(job.SHAPES, 300))
