"""Signals, an exit call and the death of the parent."""

import os
import signal
import time

import pytest

from support.jobs import committed_files


def running(counting, parallelism, *options, backpressure=False):
    advances = counting.advances()
    job = counting.run(*options, parallelism=parallelism, backpressure=backpressure)
    job.until(advances)
    return job


def hang(counting, job):
    counting.order("hang")
    job.until(lambda: not (counting.folder / "hang").exists())
    time.sleep(0.2)  # CPython misses a signal that comes just as a sleep begins


@pytest.mark.thorough
def test_a_backpressured_job_of_four_workers_ends_cleanly_and_resumes(counting):
    job = running(counting, 4, backpressure=True)
    job.signal_all(signal.SIGINT)
    assert "stopped, with output committed" in job.ends(130, seconds=10).err
    assert "Traceback" not in job.err

    job = running(counting, 4, backpressure=True)
    os.kill(job.pid, signal.SIGTERM)
    assert "stopped, with output committed" in job.ends(143, seconds=10).err
    assert "Traceback" not in job.err

    job = running(counting, 4, "-Drestart-strategy=none", backpressure=True)
    counting.order("exit")
    assert "in operator 'trap' (subtask" in job.ends(1).err
    assert "SystemExit" in job.err

    job = running(counting, 4, backpressure=True)
    os.kill(job.pid, signal.SIGKILL)
    job.ends(-signal.SIGKILL, seconds=10)

    counting.finish(parallelism=2)


@pytest.mark.parametrize(("parallelism", "number"), [(1, signal.SIGINT), (2, signal.SIGTERM)])
def test_a_signal_takes_a_last_checkpoint_and_commits_it(counting, parallelism, number):
    counting.settings["execution.checkpointing.interval"] = "1 h"
    job = counting.run(parallelism=parallelism)
    job.until(lambda: list(counting.folder.glob("out/sums/*/.part-*")))
    job.signal_all(number)
    [line] = job.ends(128 + number, seconds=10).err.splitlines()
    assert "The next run resumes from checkpoint 1 " in line
    assert counting.counts() and counting.sums()
    assert not list(counting.folder.glob("out/**/*.inprogress"))
    assert "resuming 'counting' from checkpoint 1 " in counting.finish().err


@pytest.mark.thorough
@pytest.mark.parametrize("parallelism", [1, 2])
def test_a_call_that_never_returns_is_named_and_does_not_keep_the_job(counting, parallelism):
    job = running(counting, parallelism, "-Dexecution.stop.timeout=2500ms")
    hang(counting, job)
    job.signal_all(signal.SIGTERM)
    job.ends(143, seconds=10)
    assert "left without waiting for a last checkpoint (operator 'trap'" in job.err
    assert "counting_job.py:" in job.err
    assert "Traceback" not in job.err
    counting.finish()


def test_a_second_signal_does_not_wait_for_the_checkpoint(counting):
    job = running(counting, 1, "-Dexecution.stop.timeout=1h")
    hang(counting, job)
    job.signal_all(signal.SIGINT)
    job.signal_all(signal.SIGTERM)
    assert "left without waiting" in job.ends(130, seconds=10).err


def test_a_signal_while_workers_start_is_not_lost(counting):
    job = counting.run(parallelism=3)
    job.until((counting.checkpoints / "log").exists)
    job.signal_all(signal.SIGINT)
    assert "Traceback" not in job.ends(130, seconds=10).err
    counting.finish()


def test_without_checkpoints_a_signal_publishes_what_the_sinks_hold(counting):
    counting.settings.clear()
    job = counting.run()
    job.until(lambda: list(counting.folder.glob("out/counts/*/.part-*")))
    job.signal_all(signal.SIGINT)
    assert "execution.checkpointing.dir is not set" in job.ends(130, seconds=10).err
    assert committed_files(counting.folder / "out")
    assert not list(counting.folder.glob("out/**/*.inprogress"))
