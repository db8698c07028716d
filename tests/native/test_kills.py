"""Kills, rescaling and savepoints on the native tier, and from each tier to the other."""

import random
import time

import pytest

from support.backends import settings_of


def start(counting, tier, parallelism, *options):
    counting.settings["execution.native-tier"] = tier
    advances = counting.advances()
    job = counting.run(*options, parallelism=parallelism)
    if tier == "always":
        job.says("count is native")
        job.says("TumblingEventTimeWindows is native")
        advances = counting.advances()
    job.until(advances)
    return job


@pytest.fixture(autouse=True)
def verbose(monkeypatch):
    monkeypatch.setenv("VERBOSE", "1")


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("tiers", "backends"),
    [
        (["always", "off", "always"], ["filesystem"] * 3),
        (["always"] * 3, ["filesystem"] * 3),
        (["off", "always", "off"], ["filesystem"] * 3),
        (["always"] * 3, ["rocksdb-cramped"] * 3),
        (["always"] * 3, ["rocksdb", "filesystem", "rocksdb"]),
    ],
    ids="-".join,
)
def test_kills_with_rescaling_are_exact(counting, tiers, backends):
    rng = random.Random(5)
    for tier, backend, parallelism in zip(tiers, backends, (2, 1, 3), strict=True):
        counting.settings |= settings_of(backend)
        job = start(counting, tier, parallelism)
        time.sleep(rng.uniform(0, 0.2))
        job.kill()
        counting.check_so_far()
    assert "resuming" in counting.finish(parallelism=2).err


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("always", "off"),
        ("off", "always"),
        pytest.param("always", "always", marks=pytest.mark.thorough),
    ],
)
def test_a_savepoint_restores_into_either_tier(counting, shell, before, after):
    job = start(counting, before, 1)
    savepoint = shell.headrace("stop", "counting", "savepoints").ends().out.strip()
    job.ends()
    counting.settings["execution.native-tier"] = after
    counting.keep_checkpoints_in(counting.folder / "elsewhere")
    err = counting.finish("--from", savepoint, parallelism=2).err
    assert f"from {savepoint}" in err
    assert ("count is native" in err) == (after == "always")
