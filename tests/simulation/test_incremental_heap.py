"""The simulator with incremental checkpoints of the heap, and typed tables that move in slices."""

from collections import Counter

import pytest

from headrace._engine.native.saving import snapshots
from headrace._engine.native.saving.restored_store import RestoredStore
from headrace._engine.state.increments import ChangedKeys
from simulation.scenario import check
from support.typed_tables import use_small_slices


@pytest.fixture
def happened(monkeypatch, tmp_path):
    (path := tmp_path / "config.yaml").write_text("execution.checkpointing.incremental: true\n")
    monkeypatch.setenv("HEADRACE_CONF", str(path))
    use_small_slices(monkeypatch)
    monkeypatch.setattr(snapshots, "SLICE_ENTRIES", 4)
    counts = Counter()

    def count(owner, name):
        method = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: counts.update([name]) or method(*given))

    count(ChangedKeys, "_add_new_keys")
    count(RestoredStore, "pass_on")
    count(RestoredStore, "firing")
    return counts


@pytest.mark.parametrize(
    "first",
    [
        pytest.param(first, marks=pytest.mark.exhaustive if first != 30 else pytest.mark.thorough)
        for first in range(0, 120, 10)
    ],
)
def test_output_under_faults_is_that_of_an_unbroken_run(happened, first):
    for seed in range(first, first + 10):
        check(seed, is_native=True)
    assert len(happened) == 3
