"""SIGKILL at any moment, and the same command again."""

import os
import random
import signal
import time

import pytest


@pytest.mark.parametrize(
    ("parallelism", "seed"), [(1, 11), pytest.param(3, 12, marks=pytest.mark.thorough)]
)
def test_kills_at_random_moments_lose_double_and_take_back_nothing(counting, parallelism, seed):
    rng = random.Random(seed)
    for kill in range(8):
        advances = counting.advances()
        job = counting.run(parallelism=parallelism)
        if kill % 4:  # the others strike during start-up or restore
            job.until(advances)
        time.sleep(rng.uniform(0, 0.3))
        job.kill()
        counting.check_so_far()

    last = counting.checkpoint_id()
    job = counting.finish(parallelism=parallelism)
    [line] = job.err.splitlines()
    assert line.startswith(f"headrace: resuming 'counting' from checkpoint {last} (")
    assert not list(counting.folder.glob("out/**/*.inprogress*"))
    assert not counting.checkpoint_folders()


@pytest.mark.thorough
def test_parallelism_may_change_at_each_kill(counting):
    for parallelism in (2, 1, 4):
        advances = counting.advances()
        job = counting.run(parallelism=parallelism)
        job.until(advances)
        job.kill()
        counting.check_so_far()
    counting.finish(parallelism=2)


def test_a_checkpoint_that_one_of_two_workers_has_written_is_ignored(counting):
    counting.settings["execution.checkpointing.interval"] = "1 h"
    job = counting.run(parallelism=2)
    job.until(lambda: len(list(counting.folder.glob("out/counts/*/.part-*"))) == 2)
    os.kill(counting.worker_pid(1), signal.SIGSTOP)
    os.kill(job.pid, signal.SIGTERM)  # starts the first checkpoint
    job.until(lambda: list(counting.checkpoints.glob("chk-1-*/task-0-0")))
    job.kill()
    assert counting.counts() == []

    assert "starts from the beginning" in counting.finish(parallelism=2).err
    assert not counting.checkpoint_folders()


def test_the_run_after_a_finished_one_says_if_it_cannot_compare_its_input(counting):
    assert counting.finish().err == ""
    once = len(counting.counts())
    assert "starts afresh. It may repeat that run's output" in counting.run().ends().err
    assert len(counting.counts()) == 2 * once
