"""One owner at a time."""

import signal
import threading

import pytest

from headrace._engine.storage.local import LocalStorage
from headrace.errors import OwnershipError
from support.counting import last_log_entry
from support.jobs import wait_until


def files_under(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("options", [[], ["--fresh"]])
def test_a_second_copy_exits_and_names_the_holder(counting, options):
    first = counting.run()
    first.until(counting.advances())
    second = counting.run(*options).ends(1)
    assert f"the job is already running: process {first.pid} on " in second.err
    counting.order("finish")
    assert first.ends().err == ""
    counting.check_complete()


def test_a_paused_owner_that_wakes_completes_and_deletes_nothing(counting):
    old = counting.run(parallelism=2)
    old.until(counting.advances())
    old.signal_all(signal.SIGSTOP)
    assert f"process {old.pid} on " in counting.run().ends(1).err

    (counting.checkpoints / "lock").unlink()  # as on a file system whose locks do not reach it
    new = counting.run()
    new.says("resuming")
    new.until(counting.advances())
    new.kill()
    entry = last_log_entry(counting.checkpoints)
    checkpoint = files_under(counting.checkpoints / entry["checkpoints"][-1])

    old.signal_all(signal.SIGCONT)
    old.ends(1)
    assert f"process {new.pid} on " in old.err
    assert "has taken over the job" in old.err
    assert last_log_entry(counting.checkpoints) == entry
    assert files_under(counting.checkpoints / entry["checkpoints"][-1]) == checkpoint
    counting.finish()


def test_an_owner_paused_just_after_logging_a_checkpoint_leaves_it_to_the_next(
    ticking, monkeypatch
):
    publish = LocalStorage.publish_if_absent
    is_paused, may_wake = threading.Event(), threading.Event()

    def publish_then_pause(storage, path, data):
        is_ours = publish(storage, path, data)
        if b"chk-1-" in data and not is_paused.is_set():
            is_paused.set()
            may_wake.wait(60)
        return is_ours

    monkeypatch.setattr(LocalStorage, "publish_if_absent", publish_then_pause)
    old = ticking.start(ticking.env({"execution.checkpointing.interval": 10}))
    wait_until(is_paused.is_set)
    (ticking.checkpoints / "lock").unlink()
    ticking.start(ticking.env())
    ticking.wait_for("open", 2)
    may_wake.set()
    with pytest.raises(OwnershipError):
        old.get_job_execution_result().result()
    [name] = last_log_entry(ticking.checkpoints)["checkpoints"]
    assert (ticking.checkpoints / name / "_metadata").exists()
