"""`headrace list`, `savepoint`, `stop` and `cancel`, and starting from what they leave."""

import os
import re
import signal
from pathlib import Path

import pytest

from support.counting_job import RECORDS


def started(counting, *options, parallelism=1):
    advances = counting.advances()
    job = counting.run(*options, parallelism=parallelism)
    job.until(advances)
    return job


def listed(shell):
    header, *rows = shell.headrace("list").ends().out.splitlines()
    return [dict(zip(header.split(), re.split(" {2,}", row), strict=True)) for row in rows]


@pytest.mark.thorough
def test_list_shows_live_jobs_and_forgets_killed_ones(shell, counting):
    job = started(counting, parallelism=2)
    counting.order("raise")
    job.says("restarting")
    job.until(counting.advances())
    [row] = listed(shell)
    expected = {"NAME": "counting", "STATUS": "RUNNING", "PARALLELISM": "2", "RESTARTS": "1"}
    assert row.items() >= {**expected, "PID": str(job.pid)}.items()
    assert 0 < int(row["CHECKPOINT"]) <= counting.checkpoint_id()

    job.signal_all(signal.SIGSTOP)
    assert [(each["ID"], each["STATUS"]) for each in listed(shell)] == [
        (row["ID"], "NOT ANSWERING")
    ]
    assert (
        f"the job {row['ID']} is not answering" in shell.headrace("cancel", row["ID"]).ends(1).err
    )
    job.kill()
    assert shell.headrace("list").ends().out == "No job is running.\n"
    assert os.listdir(os.environ["HEADRACE_RUN_DIR"]) == []


def test_stop_prints_a_savepoint_and_the_same_command_resumes(shell, counting, tmp_path):
    job = started(counting, parallelism=2)
    path = shell.headrace("stop", listed(shell)[0]["ID"][:6], "saved").ends().out.strip()
    assert Path(path).parent == tmp_path / "saved"
    assert job.ends().err == f"headrace: stopped with the savepoint {path}\n"
    assert "resuming 'counting'" in counting.finish().err


def test_rerunning_with_from_goes_on_from_the_newer_checkpoint(shell, counting):
    job = started(counting)
    path = shell.headrace("stop", "counting").ends().out.strip()
    job.ends()
    job = started(counting, "--from", path)
    assert job.kill().err == f"headrace: starting 'counting' from {path}\n"
    assert "which is newer than --from; add --fresh" in counting.finish("--from", path).err


def test_a_savepoint_lets_the_job_go_on_and_fresh_goes_back_to_it(shell, counting):
    job = started(counting)
    path = shell.headrace("savepoint", "counting", "saved").ends().out.strip()
    job.until(counting.advances())
    job.kill()
    started(counting, "--from", path).kill()
    counting.order("finish")
    job = counting.run("--fresh", "--from", path).ends()
    assert job.err.startswith(f"headrace: starting 'counting' from {path}\n")
    assert "output will be repeated" in job.err
    numbers = [number for number, _ in counting.counts()]
    assert len(numbers) > len(set(numbers)) == RECORDS


def test_drain_fires_open_windows_and_a_resume_warns(shell, counting):
    job = started(counting)
    shell.headrace("stop", "--drain", "counting").ends()
    job.ends()
    assert sum(counting.sums()) == sum(number for number, _ in counting.counts())
    counting.order("finish")
    assert "the job was drained" in counting.run().ends().err
    assert sum(counting.sums()) == sum(range(RECORDS))


def test_cancel_ends_the_job_and_keeps_its_checkpoint(shell, counting):
    job = started(counting, parallelism=2)
    shell.headrace("cancel", "counting").ends()
    assert job.ends(1).err.endswith("headrace: job 'counting' was cancelled\n")
    assert "resuming 'counting'" in counting.finish().err


def test_allow_non_restored_state_lets_a_changed_job_start(shell, counting, tmp_path):
    started(counting).kill()
    (tmp_path / "job.py").write_text(
        "from headrace.datastream import StreamExecutionEnvironment as Env\n"
        "env = Env.get_execution_environment()\n"
        "env.from_collection([1]).uid('new').print()\n"
        "env.execute('counting')\n"
    )
    folder = "-Dstate.checkpoints.dir=checkpoints"
    refused = shell.headrace("run", folder, "job.py").ends(1)
    assert "the state of 'count' [count] fits no operator" in refused.err
    assert shell.headrace("run", folder, "--allow-non-restored-state", "job.py").ends().out == "1\n"


def test_a_name_must_fit_exactly_one_job(shell, counting):
    missing = shell.headrace("stop", "counting").ends(1)
    assert missing.err.startswith("headrace: no running job has the name or id 'counting'")
    counting.settings.clear()
    jobs = [counting.run(), counting.run()]
    jobs[0].until(lambda: len(listed(shell)) == 2)
    assert "fits several jobs" in shell.headrace("cancel", "counting").ends(1).err
    refused = shell.headrace("savepoint", listed(shell)[0]["ID"]).ends(1)
    assert "name a folder for the savepoint" in refused.err


def test_a_run_folder_that_others_can_write_to_is_not_used(shell, counting):
    os.chmod(os.environ["HEADRACE_RUN_DIR"], 0o777)
    assert "only you can write to" in shell.headrace("list").ends(1).err
    assert "the headrace command will not find this job" in counting.finish().err
