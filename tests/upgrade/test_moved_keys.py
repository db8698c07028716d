"""Format 3 kept times in a repeated hour in other key groups, and under other bytes."""

import pytest

from headrace._engine.checkpoint.format_3.moved_keys import _Former
from headrace._engine.inspection.entries import look_up
from headrace._engine.inspection.finding import open_checkpoint
from headrace.errors import HeadraceError
from support.jobs import collect
from upgrade.job.repeated_hour import BACKENDS, FIXTURE, KEYS, build


@pytest.mark.parametrize(
    ("writer", "reader", "parallelism"),
    [
        ("rocksdb", "rocksdb", 1),
        pytest.param("hashmap", "hashmap", 2, marks=pytest.mark.thorough),
        pytest.param("hashmap", "rocksdb", 3, marks=pytest.mark.thorough),
        pytest.param("rocksdb", "hashmap", 2, marks=pytest.mark.thorough),
    ],
)
def test_each_key_finds_its_count_from_the_other_pass_of_the_hour(writer, reader, parallelism):
    settings = {
        "execution.state-recovery.path": FIXTURE / writer,
        "state.backend.type": reader,
        "parallelism.default": parallelism,
    }
    assert sorted(collect(build(settings))) == [(key, 2) for key in KEYS]


def test_two_entries_for_one_key_stop_the_start_unless_one_may_be_dropped(monkeypatch):
    pieces = _Former.pieces
    monkeypatch.setattr(_Former, "pieces", lambda former: [*pieces(former), *pieces(former)])
    settings = {"execution.state-recovery.path": FIXTURE / "hashmap"}
    with pytest.raises(HeadraceError, match=r"two entries for .*--allow-non-restored-state"):
        collect(build(settings))
    settings["execution.state-recovery.ignore-unclaimed-state"] = True
    assert sorted(collect(build(settings))) == [(key, 2) for key in KEYS]


@pytest.mark.parametrize("writer", BACKENDS)
def test_each_key_can_be_looked_up(writer):
    checkpoint = open_checkpoint(str(FIXTURE / writer))
    for key in KEYS[:4]:
        assert [entry.value for entry in look_up(checkpoint, "counts", key)] == [(key, 1)]
