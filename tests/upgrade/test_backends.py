"""What each backend and tier wrote opens on the others. See write_backends.py."""

import json
from pathlib import Path

import pytest

from support.jobs import collect, new_env
from support.tiers import native_chains
from upgrade.job.backends import READINGS, SITES, build
from upgrade.write_backends import WRITERS

FIXTURES = sorted(Path(__file__).parent.glob("format_*_backends"))
COMPILED = {"reduce", "states", "tumbling", "sliding", "sessions"}


def results_of(site):
    ours = [(time, number) for each, time, number in READINGS if each == site]
    numbers = [number for _, number in ours]

    def within(start, length):
        return [number for time, number in ours if start <= time < start + length]

    yield "reduce", (site, ours[-1][0], sum(numbers))
    yield "states", (site, numbers[0] + 0.5, numbers, sum(numbers), (len(ours), sum(numbers)))
    for score, time in {number // 20: time for time, number in ours}.items():
        yield "map", (site, score, time)
    for start in range(-500, 2000, 500):
        if held := within(start, 500):
            yield "tumbling", (site, start, held)
        if held := within(start, 1000):
            yield "sliding", (site, start, (len(held), sum(held)))
    for start, _ in ours[::4]:
        held = within(start, 120)
        yield "sessions", (site, start, (len(held), sum(held)))
    for number in numbers[:2]:
        yield "join", (number, numbers[-1])


EXPECTED = sorted(f"{name} {result}" for site in SITES for name, result in results_of(site))


def thorough(*values):
    return pytest.param(*values, marks=pytest.mark.thorough)


# `format_3_backends` is from an earlier commit than the release, and of the same format.
@pytest.mark.parametrize(
    "fixture",
    [
        pytest.param(each, marks=[pytest.mark.exhaustive] * (each.name == "format_3_backends"))
        for each in FIXTURES
    ],
    ids=lambda path: path.name,
)
@pytest.mark.parametrize(
    ("origin", "reader", "parallelism"),
    [
        ("memory/checkpoint", "memory", 1),
        ("memory/savepoint", "rocksdb-incremental", 1),
        ("memory-native/checkpoint", "rocksdb-full", 1),
        ("memory-native/savepoint", "memory", 1),
        ("filesystem/checkpoint", "filesystem", 1),
        ("filesystem/savepoint", "memory", 1),
        ("filesystem-native/checkpoint", "filesystem", 1),
        ("filesystem-native/savepoint", "rocksdb-full", 1),
        ("rocksdb-full/checkpoint", "rocksdb-full", 1),
        ("rocksdb-full/savepoint", "filesystem", 1),
        ("rocksdb-incremental/checkpoint", "rocksdb-incremental", 1),
        ("rocksdb-incremental/savepoint", "memory", 1),
        thorough("memory/checkpoint", "filesystem", 2),
        thorough("memory-native/savepoint", "rocksdb-incremental", 2),
        thorough("filesystem/savepoint", "memory-native", 1),
        thorough("filesystem-native/checkpoint", "filesystem-native", 2),
        thorough("rocksdb-full/checkpoint", "filesystem-native", 1),
        thorough("rocksdb-incremental/checkpoint", "rocksdb-full", 3),
    ],
)
def test_a_restore_gives_the_plain_answer(fixture, origin, reader, parallelism, tmp_path):
    settings = {
        "execution.state-recovery.path": fixture / origin,
        "execution.checkpointing.dir": tmp_path,
        "pipeline.max-parallelism": 8,
    }
    with native_chains() as chains:
        lines = collect(build(new_env(settings | WRITERS[reader], parallelism)))
    assert sorted(lines) == EXPECTED
    if reader.endswith("native") and parallelism == 1:
        stages = [stage for chain in chains for stage in chain.stages.values() if stage.has_state]
        assert {stage.operator.context.name for stage in stages} >= COMPILED


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.name)
@pytest.mark.parametrize("writer", WRITERS)
def test_a_fixture_is_what_its_name_says(fixture, writer):
    folder = fixture / writer
    files = json.loads((folder / "checkpoint/_metadata").read_bytes())["content"]["files"]
    assert any(name.endswith(".sst") for name in files) == writer.startswith("rocksdb")
    assert any(name.startswith("../shared/") for name in files) == writer.endswith("incremental")
    if writer.endswith("native"):
        assert set((folder / "native.txt").read_text().split()) >= COMPILED | {"map", "join"}
