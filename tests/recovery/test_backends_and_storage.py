"""Kills, rescaling and outages, on each state backend and each file system."""

import random
import time

import pytest

from support.backends import settings_of
from support.jobs import IMPATIENT_CLIENTS

REMOTE = [pytest.param(name, marks=getattr(pytest.mark, name)) for name in ("hdfs", "s3")]
IMPATIENT = IMPATIENT_CLIENTS | {"execution.checkpointing.tolerable-failed-checkpoints": 1000}


def use(counting, request, backend, file_system):
    counting.settings |= settings_of(backend)
    counting.settings["state.backend.rocksdb.localdir"] = counting.folder / "local"
    if file_system != "local":
        counting.keep_checkpoints_in(request.getfixturevalue(file_system))


def check_nothing_is_left(counting):
    assert [name for name in counting.stored() if name.startswith("chk-")] == []
    assert counting.stored("shared") == []
    assert list(counting.folder.glob("local/*")) == []


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("backend", "file_system"),
    [
        ("rocksdb-cramped", "local"),
        *(
            pytest.param(name, "local", marks=pytest.mark.thorough)
            for name in ("rocksdb", "memory", "filesystem-synchronous")
        ),
        *(pytest.param("rocksdb-cramped", *each.values, marks=each.marks) for each in REMOTE),
        *(pytest.param("memory", *each.values, marks=each.marks) for each in REMOTE),
    ],
)
def test_kills_and_rescaling_are_exact(counting, request, backend, file_system):
    use(counting, request, backend, file_system)
    rng = random.Random(3)
    for parallelism in (2, 1, 3):
        advances = counting.advances()
        job = counting.run(parallelism=parallelism)
        job.until(advances)
        time.sleep(rng.uniform(0, 0.2))
        job.kill()
        counting.check_so_far()
    assert bool(counting.stored("shared")) == (backend == "rocksdb-cramped")
    assert "resuming" in counting.finish(parallelism=2).err
    check_nothing_is_left(counting)


@pytest.mark.parametrize("file_system", REMOTE)
def test_incremental_checkpoints_go_on_after_an_outage(counting, request, file_system):
    use(counting, request, "rocksdb-cramped", file_system)
    counting.settings |= IMPATIENT
    job = counting.run()
    job.until(counting.advances())
    with request.getfixturevalue(f"{file_system}_server").stopped():
        job.says(rf"checkpoint \d+ in {file_system}://\S+ failed")
        committed = len(counting.counts())
    # The input can run out during a slow restart, so that only the first checkpoint commits more.
    checkpoint_id = counting.checkpoint_id()
    job.until(lambda: counting.checkpoint_id() > checkpoint_id + 1)
    job.until(lambda: len(counting.counts()) > committed)
    job.kill()
    assert "resuming" in counting.finish(parallelism=2).err
    check_nothing_is_left(counting)
