"""Savepoints, stop and cancel from the script."""

import errno
import shutil
import time
from pathlib import Path

import pytest

from headrace.common import JobStatus
from headrace.errors import CheckpointError, JobCancelledError, JobExecutionError
from support.counting import unbroken_sums
from support.jobs import collect, new_env, wait_until

RARELY = {"execution.checkpointing.interval": "1 h"}


def with_output_under_way(counting, ticking, settings=None, parallelism=1):
    client = ticking.watch(counting.env(settings, parallelism).execute_async("counting"))
    wait_until(lambda: list(counting.folder.glob("out/sums/*/.part-*")))
    return client


@pytest.mark.thorough
@pytest.mark.parametrize("has_folder", [True, False])
def test_a_moved_savepoint_restores_at_another_parallelism(counting, ticking, tmp_path, has_folder):
    if not has_folder:
        del counting.settings["execution.checkpointing.dir"]
    client = with_output_under_way(counting, ticking, parallelism=2)
    path = Path(client.stop_with_savepoint(False, tmp_path / "savepoints").result())
    assert client.get_job_status().result() is JobStatus.FINISHED
    assert path.parent == tmp_path / "savepoints"
    assert not list(tmp_path.glob("out/**/*.inprogress"))

    path.rename(tmp_path / "moved")
    shutil.rmtree(counting.checkpoints, ignore_errors=True)
    counting.order("finish")
    counting.env({"execution.state-recovery.path": tmp_path / "moved"}).execute("another name")
    counting.check_complete()
    assert (tmp_path / "moved/_metadata").exists()


def test_a_savepoint_commits_nothing_until_it_is_restored(counting, ticking, tmp_path):
    client = with_output_under_way(counting, ticking, RARELY)
    first, second = client.trigger_savepoint(), client.trigger_savepoint()
    assert first.result() != second.result()
    assert Path(first.result()).parent == counting.checkpoints / "savepoints"
    assert client.get_job_status().result() is JobStatus.RUNNING
    client.cancel().result()
    assert (counting.counts(), counting.checkpoint_id()) == ([], 0)

    counting.order("finish")
    counting.env({"execution.savepoint.path": f"file://{first.result()}/_metadata"}).execute()
    counting.check_complete()


def test_a_drain_fires_the_open_windows(counting, ticking):
    client = with_output_under_way(counting, ticking, parallelism=2)
    client.stop_with_savepoint(True).result()
    assert sum(counting.sums()) == sum(number for number, _ in counting.counts())
    assert len(counting.sums()) < len(unbroken_sums())


@pytest.mark.parametrize("key", ["state.savepoints.dir", None])
def test_the_configured_savepoint_folder_is_the_default(ticking, tmp_path, key):
    env = ticking.env({key: tmp_path / "chosen"} if key else {})
    client = ticking.start(env if key else env.set_default_savepoint_directory(tmp_path / "chosen"))
    path = Path(client.trigger_savepoint().result())
    assert list((tmp_path / "chosen").iterdir()) == [path]


@pytest.mark.parametrize("drain", [False, True])
@pytest.mark.parametrize(
    ("folder", "message"),
    [(None, "name a folder"), (f"{__file__}/x", "Not a directory"), ("ftp://x/y", "not supported")],
)
def test_a_stop_with_nowhere_to_write_leaves_the_job_running(ticking, folder, message, drain):
    in_memory = {"execution.checkpointing.interval": 10, "execution.checkpointing.dir": ""}
    client = ticking.start(new_env(in_memory))
    with pytest.raises(CheckpointError, match=message):
        client.stop_with_savepoint(drain, folder).result()
    ticking.wait_for("complete", len(ticking.events("complete")) + 2)
    assert len(ticking.events("open")) == 1


def test_a_stop_that_fails_midway_lets_the_job_go_on(counting, ticking, disk):
    client = with_output_under_way(counting, ticking)
    disk.fail("/savepoint-", errno.ENOSPC)
    with pytest.raises(CheckpointError, match="No space left"):
        client.stop_with_savepoint(False).result()
    counting.order("finish")
    client.get_job_execution_result().result()
    counting.check_complete()


def test_a_cancelled_job_says_so_and_takes_no_more_savepoints(ticking):
    client = ticking.start(ticking.env())
    result = client.get_job_execution_result()
    assert not result.done()
    client.cancel().result()
    assert isinstance(result.exception(), JobCancelledError)
    with pytest.raises(CheckpointError, match="the job has ended"):
        client.trigger_savepoint().result()


def test_a_background_failure_is_logged_though_nobody_waits(ticking, diagnostics):
    client = ticking.start(ticking.env())
    ticking.raise_once()
    wait_until(lambda: client.get_job_status().result() is JobStatus.FAILED)
    assert "ValueError: on purpose" in diagnostics.text
    assert isinstance(client.get_job_execution_result().exception(), JobExecutionError)


def test_collected_results_are_exactly_once_across_a_restart(tmp_path):
    def fail_once(number):
        time.sleep(0.001)
        if number == 200 and not (tmp_path / "failed").exists():
            (tmp_path / "failed").touch()
            raise ValueError
        return number

    env = new_env({"restart-strategy.exponential-delay.initial-backoff": 1})
    env.enable_checkpointing(20)
    assert collect(env.from_collection(range(300)).map(fail_once)) == list(range(300))
    assert (tmp_path / "failed").exists()
