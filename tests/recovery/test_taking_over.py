"""A standby takes over from an owner that dies, and a running job is rescaled."""

import json
import signal

import pytest

from headrace._engine.storage.uris import storage_for


@pytest.fixture(params=["local", pytest.param("s3", marks=pytest.mark.s3)])
def anywhere(request, counting):
    if request.param == "s3":
        counting.keep_checkpoints_in(request.getfixturevalue("s3"))
    return counting


def owner_and_standby(counting, *options):
    owner = counting.run("--standby", *options)
    owner.until(counting.advances())
    standby = counting.run("--standby", *options)
    standby.says(rf"standing by while process {owner.pid} on \S+ owns")
    return owner, standby


def test_a_standby_goes_on_where_the_owner_died_although_it_says_fresh(shell, anywhere):
    owner, standby = owner_and_standby(anywhere, "--fresh")
    shell.headrace("rescale", "counting", 2).ends()
    owner.kill()
    (anywhere.folder / "pid-1").unlink(missing_ok=True)
    standby.says("resuming 'counting' from checkpoint")
    anywhere.order("finish")
    standby.ends()
    anywhere.check_complete()
    assert anywhere.worker_pid(1)


def test_a_standby_starts_as_asked_if_the_holder_never_ran(shell, counting):
    job = counting.run()
    job.until(counting.advances())
    savepoint = shell.headrace("stop", "counting", "saved").ends().out.strip()
    job.ends()
    lock = str(counting.checkpoints / "lock")
    unlock = storage_for(lock).try_lock(lock, "a start that is refused")
    standby = counting.run("--standby", "--from", savepoint)
    standby.says("standing by while a start that is refused owns")
    counting.order("finish")
    unlock()
    assert f"from {savepoint}" in standby.ends().err
    counting.check_complete()


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("how", "status", "word"),
    [("finish", 0, "finished"), ("stop", 0, "was stopped"), ("cancel", 1, "was cancelled")],
)
def test_a_standby_leaves_with_an_owner_that_ends_on_purpose(shell, counting, how, status, word):
    owner, standby = owner_and_standby(counting)
    counting.order(how) if how == "finish" else shell.headrace(how, "counting").ends()
    owner.ends(status)
    assert f"{word}, so there is nothing to take over" in standby.ends(status).err
    counting.check_complete() if how == "finish" else counting.finish()


def test_a_signal_ends_a_standby(counting):
    _, standby = owner_and_standby(counting)
    standby.signal_all(signal.SIGTERM)
    standby.ends(-signal.SIGTERM)


def test_a_standby_needs_a_checkpoint_folder(counting):
    del counting.settings["execution.checkpointing.dir"]
    assert "needs execution.checkpointing.dir" in counting.run("--standby").ends(1).err


@pytest.mark.thorough
def test_rescaling_a_running_job(shell, counting):
    job = counting.run()
    for parallelism in (3, 1, 2):
        job.until(counting.advances())
        answer = shell.headrace("rescale", "--json", "counting", parallelism).ends().out
        assert json.loads(answer) == {"parallelism": parallelism, "waiting_for": None}
    assert "above its maximum of 128" in shell.headrace("rescale", "counting", 129).ends(1).err
    assert json.loads(shell.headrace("list", "--json").ends().out)[0]["restarts"] == 0
    counting.order("finish")
    job.ends()
    counting.check_complete()
