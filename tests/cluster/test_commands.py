"""Starting, steering and moving a job on Ray."""

import shutil
import signal
import sys

import pytest

from servers.certificates import make_certificates
from servers.ray import COORDINATOR, RAY, WORKER
from support import counting_job
from support.jobs import wait_until

pytestmark = pytest.mark.ray


def test_a_detached_job_outlives_its_client_and_its_coordinator(cluster, shell, counting):
    assert "runs detached" in counting.run("--detached", parallelism=2).ends().err
    wait_until(counting.advances())
    assert "runs at parallelism 3" in shell.on_ray("rescale", "counting", 3).ends().out
    cluster.head.signal("KILL", COORDINATOR)
    wait_until(lambda: not cluster.nodes_with(WORKER))
    wait_until(counting.advances())
    (listed,) = shell.jobs()
    assert (listed["name"], listed["status"], listed["parallelism"]) == ("counting", "RUNNING", 3)

    refusal = shell.on_ray("rescale", "counting", 129).ends(1).err
    assert "above its maximum of 128" in refusal and len(refusal.splitlines()) == 1
    assert "already running" in counting.run().ends(1).err
    savepoint = shell.on_ray("savepoint", listed["id"][:6], "saved").ends().out.strip()
    assert savepoint.startswith(f"{shell.folder}/saved/savepoint-")
    counting.order("finish")
    wait_until(lambda: not cluster.head.processes(COORDINATOR))
    counting.check_complete()
    assert shell.jobs() == []


def test_a_savepoint_moves_from_one_machine_to_ray_and_back(shell, counting, monkeypatch):
    monkeypatch.setenv("VERBOSE", "1")

    def local(name, *options):
        keys = "-Dexecution.target=local", f"-Dexecution.checkpointing.dir={shell.folder / name}"
        return *keys, *options

    job = counting.run(*local("first"))
    job.until(counting.advances())
    there = shell.headrace("stop", "counting", "saved").ends().out.strip()
    job.ends()

    job = counting.run("--from", there, "-Dexecution.native-tier=always", parallelism=2)
    job.says("count is native")
    job.until(counting.advances())
    back = shell.on_ray("stop", "counting", "saved").ends().out.strip()
    assert f"stopped with the savepoint {back}" in job.ends().err
    counting.finish(*local("second", "--from", back), parallelism=3)


def test_a_signal_takes_a_last_checkpoint_and_a_dead_client_takes_its_job(cluster, counting):
    job = counting.run(parallelism=2)
    job.until(counting.advances())
    cluster.head.signal("TERM", "headrace run")
    assert "stopped, with output committed" in job.ends(128 + signal.SIGTERM).err

    job = counting.run(parallelism=2)
    job.until(counting.advances())
    job.kill()
    wait_until(lambda: not (cluster.nodes_with(WORKER) or cluster.head.processes(COORDINATOR)))
    assert "resuming" in counting.finish().err


def test_a_replacement_waits_for_its_storage_and_the_job_is_cancelled(cluster, shell, counting):
    job = counting.run()
    job.until(counting.advances())
    cluster.head.signal("STOP", COORDINATOR)
    away = (counting.checkpoints / "log").rename(shell.folder / "away")
    cluster.head.signal("KILL", COORDINATOR)
    job.says(r"finds no log.*\n  another coordinator tries")
    away.rename(counting.checkpoints / "log")
    job.says("resuming 'counting'")
    job.until(counting.advances())
    shell.on_ray("cancel", "counting").ends()
    assert "was cancelled" in job.ends(1).err


def test_ray_job_submit_runs_an_unchanged_script(cluster, shell, counting):
    counting.order("finish")
    (upload := shell.folder / "upload").mkdir()
    shutil.copy(counting_job.__file__, upload / "job.py")
    submit = RAY, "job", "submit", "--address=http://127.0.0.1:8265", "--working-dir=upload", "--"
    refusal = shell.start(*submit, sys.executable, "job.py").ends(1).out
    assert "That is Ray's copy of the working folder" in refusal

    script = (upload / "job.py").read_text().replace("Path.cwd()", f"Path('{shell.folder}')")
    (upload / "job.py").write_text(script)
    shell.start(*submit, sys.executable, "job.py").ends()
    counting.check_complete()
    assert (shell.folder / "host-0").read_text() != "host-2"


def test_sixteen_workers_over_tls(shell, counting):
    files = make_certificates(shell.folder)
    counting.settings |= {
        "execution.checkpointing.interval": "2 s",
        "execution.ray.worker.cpus": 0.25,
        "security.ssl.internal.enabled": "true",
        "security.ssl.internal.certificate-file": files.key_and_certificate,
    }
    counting.order("finish")
    counting.run(parallelism=16).ends()
    counting.check_complete()
    assert len(list(shell.folder.glob("pid-*"))) == 16


def test_what_a_node_does_not_reach_is_refused(cluster, counting):
    tls = "-Dsecurity.ssl.internal.enabled=true", "-Dsecurity.ssl.internal.certificate-file=/no.pem"
    assert "cannot use /no.pem for TLS" in counting.run(*tls).ends(1).err
    counting.keep_checkpoints_in(cluster.head.local / "checkpoints")
    refusal = counting.run().ends(1).err
    assert "does not see what the coordinator writes in the checkpoint folder" in refusal
    assert "the node 10.77.0." in refusal and not (counting.folder / "out").exists()


def test_a_cluster_that_is_not_there(cluster, shell):
    refusal = shell.headrace("list", "--ray", f"{cluster.head.address}:1").ends(1).err
    assert "cannot join the Ray cluster" in refusal and len(refusal.splitlines()) == 1
