"""Each checkpoint setting, by its effect on a running job."""

import errno
import re
import time
from itertools import pairwise

import pytest

from headrace.common import Configuration, JobStatus
from headrace.datastream import ExternalizedCheckpointCleanup, ExternalizedCheckpointRetention
from headrace.datastream.checkpoint_storage import FileSystemCheckpointStorage
from headrace.datastream.state_backend import FsStateBackend
from headrace.errors import JobExecutionError
from support.counting import last_log_entry
from support.jobs import new_env, wait_until

PREFIX = "execution.checkpointing."


@pytest.fixture(params=["setter", "key"])
def configured(request, ticking):
    """An environment that checkpoints often, with one more setting made in either way."""

    def configure(setter, key, value, **more):
        settings = {"restart-strategy": "none", f"{PREFIX}interval": 10, **more}
        if request.param == "key":
            return ticking.env({**settings, f"{PREFIX}{key}": value})
        env = ticking.env(settings)
        getattr(env.get_checkpoint_config(), setter)(value)
        return env

    return configure


def failure_of(client):
    with pytest.raises(JobExecutionError) as caught:
        client.get_job_execution_result().result()
    return str(caught.value)


def test_the_interval_spaces_checkpoints(ticking, configured):
    ticking.start(configured("set_checkpoint_interval", "interval", 150))
    [opened] = ticking.wait_for("open")
    assert ticking.wait_for("snapshot", 3)[2].time - opened.time >= 0.45


def test_the_minimum_pause_runs_from_completion(ticking, disk, configured):
    disk.hold("/task-")
    ticking.start(configured("set_min_pause_between_checkpoints", "min-pause", 200))
    [first] = ticking.wait_for("snapshot")
    wait_until(lambda: time.monotonic() > first.time + 0.25)
    released = time.monotonic()
    disk.mend()
    assert ticking.wait_for("snapshot", 2)[1].time - released >= 0.2


def test_a_checkpoint_that_takes_too_long_fails(ticking, disk, configured):
    disk.hold("/task-")
    client = ticking.start(configured("set_checkpoint_timeout", "timeout", 50))
    wait_until(lambda: client.get_job_status().result() is JobStatus.FAILED)
    assert "failed: it took over 50 ms, waiting for subtask 1 of 'ticks" in failure_of(client)


def test_checkpoints_overlap_up_to_the_limit(ticking, disk, configured):
    disk.hold("/task-")
    ticking.start(configured("set_max_concurrent_checkpoints", "max-concurrent-checkpoints", 3))
    third = ticking.wait_for("snapshot", 3)[2]
    wait_until(lambda: time.monotonic() > third.time + 0.1)
    assert [event[:2] for event in ticking.events("snapshot", "complete", "abort")] == [
        ("snapshot", n) for n in (1, 2, 3)
    ]
    disk.mend()
    assert [event.checkpoint_id for event in ticking.wait_for("complete", 4)[:4]] == [1, 2, 3, 4]


def test_only_so_many_failures_in_a_row_are_tolerated(ticking, disk, configured, diagnostics):
    disk.fail("/chk-1-", errno.EIO)
    setter = "set_tolerable_checkpoint_failure_number"
    client = ticking.start(configured(setter, "tolerable-failed-checkpoints", 2))
    ticking.wait_for("complete")
    disk.fail("/task-", errno.EIO)
    assert "Input/output error" in failure_of(client)
    assert diagnostics.text.count("The last good one is") == 1 + 2


def test_a_job_that_does_not_fail_on_checkpoint_errors_outlasts_them(ticking, disk):
    env = ticking.env({"restart-strategy": "none"}).enable_checkpointing(10)
    env.get_checkpoint_config().set_fail_on_checkpointing_errors(False)
    disk.fail("/task-", errno.EIO)
    ticking.start(env)
    ticking.wait_for("abort", 5)
    disk.mend()
    assert ticking.wait_for("complete")[0].checkpoint_id > 5


@pytest.mark.parametrize(
    "choose",
    [
        lambda env, to: env.get_checkpoint_config().set_checkpoint_storage_dir(to),
        lambda env, to: env.get_checkpoint_config().set_checkpoint_storage(
            FileSystemCheckpointStorage(to.as_uri())
        ),
        lambda env, to: env.set_state_backend(FsStateBackend(to.as_uri())),
        lambda env, to: env.configure(Configuration().set_string(f"{PREFIX}dir", str(to))),
    ],
)
def test_checkpoints_go_to_the_chosen_folder(ticking, tmp_path, choose):
    env = ticking.env().enable_checkpointing(10)
    choose(env, tmp_path / "chosen")
    ticking.start(env)
    ticking.wait_for("complete")
    assert last_log_entry(tmp_path / "chosen/ticking")["checkpoints"]
    assert not ticking.checkpoints.exists()


@pytest.mark.parametrize(
    ("key", "kept"),
    [(None, 1), (f"{PREFIX}num-retained", 3), ("state.checkpoints.num-retained", 2), (None, 4)],
)
def test_the_newest_checkpoints_are_retained(ticking, key, kept):
    env = ticking.env({key: kept} if key else {}).enable_checkpointing(10)
    if kept > 1 and not key:
        env.get_checkpoint_config().set_num_retained_checkpoints(kept)
    client = ticking.start(env)
    ticking.wait_for("complete", 5)
    client.stop_with_savepoint(False).result()
    ids = sorted(int(each.name.split("-")[1]) for each in ticking.checkpoints.glob("chk-*"))
    assert len(ids) == kept
    assert ids[-1] == ticking.events("complete")[-1].checkpoint_id
    assert all(0 < later - earlier <= 2 for earlier, later in pairwise(ids))


def test_unaligned_checkpoints_are_accepted_with_a_line(ticking, configured, diagnostics):
    ticking.start(configured("enable_unaligned_checkpoints", "unaligned.enabled", True))
    ticking.wait_for("complete")
    assert diagnostics.messages == [
        "unaligned checkpoints are not needed here, so barriers are still aligned"
    ]


@pytest.mark.parametrize("ending", ["stop", "failure", "cancel"])
@pytest.mark.parametrize(
    ("retention", "kept_after"),
    [
        (None, {"stop", "failure", "cancel"}),
        (ExternalizedCheckpointRetention.RETAIN_ON_CANCELLATION, {"stop", "failure", "cancel"}),
        (ExternalizedCheckpointCleanup.RETAIN_ON_CANCELLATION, {"stop", "failure", "cancel"}),
        (ExternalizedCheckpointRetention.DELETE_ON_CANCELLATION, {"stop", "failure"}),
        (ExternalizedCheckpointCleanup.DELETE_ON_CANCELLATION, {"stop", "failure"}),
        (ExternalizedCheckpointRetention.NO_EXTERNALIZED_CHECKPOINTS, {"stop"}),
        ("RETAIN_ON_CANCELLATION", {"stop", "failure", "cancel"}),
    ],
)
def test_retention_decides_what_the_next_run_finds(
    ticking, diagnostics, retention, kept_after, ending
):
    settings = {f"{PREFIX}interval": 10, "restart-strategy": "none"}
    if isinstance(retention, str):
        settings[f"{PREFIX}externalized-checkpoint-retention"] = retention
    env = ticking.env(settings)
    if isinstance(retention, ExternalizedCheckpointCleanup):
        env.get_checkpoint_config().enable_externalized_checkpoints(retention)
    elif isinstance(retention, ExternalizedCheckpointRetention):
        env.get_checkpoint_config().set_externalized_checkpoint_retention(retention)
    client = ticking.start(env)
    ticking.wait_for("complete")
    if ending == "stop":
        client.stop_with_savepoint(False).result()
    elif ending == "cancel":
        client.cancel().result()
    else:
        ticking.raise_once()
        failure_of(client)

    is_kept = ending in kept_after
    folders = [each.name for each in ticking.checkpoints.glob("chk-*/_metadata")]
    assert len(folders) == len(last_log_entry(ticking.checkpoints)["checkpoints"]) == is_kept
    ticking.start(env)
    assert ("resuming 'ticking'" if is_kept else "starts afresh") in diagnostics.messages[-1]


def test_checkpoints_in_memory_serve_restarts_only(ticking, diagnostics):
    settings = {f"{PREFIX}interval": 10, "restart-strategy.exponential-delay.initial-backoff": 1}
    settings[f"{PREFIX}dir"] = ""
    ticking.start(new_env(settings))
    ticking.wait_for("complete")
    ticking.raise_once()
    ticking.wait_for("open", 2)
    assert re.search(r"restarting in 0.0 s from checkpoint \d+$", diagnostics.messages[0])
