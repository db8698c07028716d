"""Damaged checkpoints, and a disk that is full or read-only."""

import errno
import os
import re
import shutil

import pytest

from headrace._engine.checkpoint import sealed
from headrace.errors import InvalidJobError, JobExecutionError, RestoreError
from support.counting import last_log_entry, unbroken_sums
from support.counting_job import RECORDS
from support.jobs import wait_until

RETAIN = {"execution.checkpointing.externalized-checkpoint-retention": "retain-on-cancellation"}


def run_a_while(counting, settings=None, parallelism=1):
    """Leave two checkpoints, and return their folders."""
    settings = {**RETAIN, "execution.checkpointing.num-retained": 2, **(settings or {})}
    advances = counting.advances()
    client = counting.env(settings, parallelism).execute_async("counting")
    try:
        wait_until(advances)
    finally:
        client.cancel().result()
    names = last_log_entry(counting.checkpoints)["checkpoints"]
    return [counting.checkpoints / name for name in names]


def finish(counting, settings=None):
    counting.order("finish")
    counting.env(settings).execute("counting")


def damaged_forms(data):
    for place in {0, 1, len(data) // 3, len(data) // 2, len(data) - 2, len(data) - 1}:
        for bit in (1, 32, 128):
            yield data[:place] + bytes([data[place] ^ bit]) + data[place + 1 :]
    yield from (b"", data[: len(data) // 2], data[:-1], data + b"\n", None)


@pytest.mark.thorough
def test_any_flipped_cut_or_missing_file_stops_the_start_and_is_named(counting):
    older, newest = run_a_while(counting, parallelism=2)
    [entry] = counting.checkpoints.glob("log/*.json")
    paths = [entry, *newest.iterdir()]
    assert {"_metadata", "task-0-0", "task-1-1"} < {path.name for path in paths}
    for path in paths:
        intact = path.read_bytes()
        for data in damaged_forms(intact):
            path.unlink() if data is None else path.write_bytes(data)
            with pytest.raises(RestoreError) as caught:
                finish(counting)
            message = str(caught.value)
            assert f"{path.parent if path == entry and data is None else path} is " in message
            assert ("--from FOLDER" if path == entry else f"--from {older}") in message
            assert "is written again" in message
        path.write_bytes(intact)
    finish(counting)
    counting.check_complete()


@pytest.mark.thorough
@pytest.mark.parametrize("victim", ["checkpoint", "log", "whole log"])
def test_the_older_checkpoint_that_the_message_offers_loses_nothing(counting, victim):
    older, newest = run_a_while(counting)
    [entry] = counting.checkpoints.glob("log/*.json")
    if victim == "whole log":
        entry.unlink()
    else:
        (newest / "task-0-0" if victim == "checkpoint" else entry).write_text("oops")
    finish(counting, {"execution.state-recovery.path": older})
    assert {number for number, _ in counting.counts()} == set(range(RECORDS))
    assert set(counting.sums()) == set(unbroken_sums())


def test_the_command_reports_damage_without_a_traceback_and_fresh_starts_over(counting):
    _, newest = run_a_while(counting)
    (newest / "_metadata").write_text("{}")
    job = counting.run().ends(1)
    assert job.err.startswith(f"headrace: cannot resume: {newest}/_metadata is damaged")
    assert "Traceback" not in job.err
    shutil.rmtree(counting.folder / "out")
    assert "afresh as asked" in counting.finish("--fresh").err


def test_a_checkpoint_from_a_later_format_asks_for_an_upgrade(counting, monkeypatch):
    with monkeypatch.context() as later_release:
        later_release.setattr(sealed, "FORMAT_VERSION", 99)
        run_a_while(counting)
    with pytest.raises(RestoreError, match=r"has format 99, .* upgrade headrace"):
        finish(counting)


def test_damage_during_a_run_ends_it_at_the_next_restart(counting):
    _, newest = run_a_while(counting)
    client = counting.env({"execution.checkpointing.interval": "1 h"}).execute_async("counting")
    path = newest / "task-0-0"
    path.write_bytes(bytes(path.stat().st_size))
    counting.order("raise")
    with pytest.raises(JobExecutionError, match=f"{path} is damaged") as caught:
        client.get_job_execution_result().result()
    assert "last good checkpoint" not in str(caught.value)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("part", "code"),
    [
        ("/task-", errno.ENOSPC),
        ("/_metadata", errno.ENOSPC),
        ("/log/", errno.ENOSPC),
        ("/checkpoints/", errno.EROFS),
        ("/out/", errno.ENOSPC),
    ],
)
def test_a_failing_disk_names_the_folder_and_the_last_good_checkpoint(counting, disk, part, code):
    client = counting.env({"restart-strategy": "none"}).execute_async("counting")
    wait_until(counting.advances())
    disk.fail(part, code)
    with pytest.raises(JobExecutionError, match=os.strerror(code)) as caught:
        client.get_job_execution_result().result()
    [good] = last_log_entry(counting.checkpoints)["checkpoints"]
    folder = counting.folder / "out" if part == "/out/" else counting.checkpoints
    assert str(folder) in str(caught.value).splitlines()[0]
    assert re.search(rf"last good checkpoint is .*/{good}\)", str(caught.value))
    disk.mend()
    finish(counting)
    counting.check_complete()


def test_a_job_outlasts_a_disk_that_is_full_for_a_while(counting, disk, diagnostics):
    client = counting.env().execute_async("counting")
    wait_until(counting.advances())
    disk.fail("/checkpoints/", errno.ENOSPC)
    wait_until(lambda: diagnostics.text.count("restarting in") > 4)
    disk.mend()
    counting.order("finish")
    client.get_job_execution_result().result()
    counting.check_complete()


def test_a_read_only_disk_stops_the_start(counting, disk):
    _, newest = run_a_while(counting)
    disk.fail("/checkpoints/", errno.EROFS)
    with pytest.raises(InvalidJobError, match="Read-only file system") as caught:
        finish(counting)
    assert f"the checkpoint folder {counting.checkpoints} cannot be used" in str(caught.value)
    assert f"({newest})" in str(caught.value)
