"""Output stays exact when a cluster loses workers, nodes, links and the coordinator."""

import pytest

from servers.ray import COORDINATOR, WORKER

pytestmark = pytest.mark.ray

ROCKSDB = {"state.backend.type": "rocksdb", "execution.checkpointing.incremental": "true"}
QUICK_HEARTBEAT = {"heartbeat.timeout": "4 s"}


def recovers(job, counting, pattern):
    job.says(pattern)
    job.until(counting.advances())
    counting.check_so_far()


def finishes(job, counting):
    counting.order("finish")
    assert job.ends().out == ""
    counting.check_complete()


@pytest.mark.parametrize("settings", [{}, ROCKSDB], ids=["heap", "rocksdb"])
def test_the_loss_of_a_worker_the_coordinator_and_a_node(cluster, counting, on_s3, settings):
    counting.settings |= settings
    job = counting.run("--fresh", parallelism=2)
    job.until(counting.advances())
    assert cluster.nodes_with(WORKER) == cluster.nodes

    cluster.nodes[0].signal("KILL", WORKER)
    recovers(job, counting, rf"\(process \d+ on {cluster.nodes[0].address}\) was killed by SIGKILL")
    cluster.head.signal("KILL", COORDINATOR)
    recovers(job, counting, r"another takes its place\n.*resuming 'counting' from checkpoint")
    cluster.remove_node(lost := cluster.nodes[1])
    recovers(job, counting, rf"(?s)its place.*on {lost.address}\)")
    finishes(job, counting)


def test_a_frozen_node_is_left_out(cluster, counting):
    counting.settings |= QUICK_HEARTBEAT
    job = counting.run(parallelism=2)
    job.until(counting.advances())
    (frozen := cluster.nodes[0]).signal_all("STOP")
    recovers(job, counting, rf"on {frozen.address}\) has not answered for 4 s")
    frozen.signal_all("CONT")
    job.until(lambda: not frozen.processes(WORKER))
    finishes(job, counting)
    cluster.remove_node(frozen)


def test_a_cut_between_two_workers_is_noticed(cluster, counting):
    counting.settings |= QUICK_HEARTBEAT
    job = counting.run(parallelism=2)
    job.until(counting.advances())
    first, second = cluster.nodes
    first.cut_off(second)
    job.says(r"worker \d .* has lost its link to worker \d .*timed out")
    first.mend(second)
    recovers(job, counting, "restarting")
    finishes(job, counting)


def test_a_coordinator_that_is_cut_off_with_its_workers_is_fenced(cluster, counting, on_s3):
    """Its side still reaches the storage, and goes on committing until another takes over."""
    island = cluster.add_node(island=100)
    counting.settings |= {
        "execution.ray.coordinator-resources": "island:1",
        "execution.ray.worker.resources": "island:1",
    }
    job = counting.run(parallelism=2)
    job.until(counting.advances())
    heir = cluster.add_node(island=100)
    island.cut_off(cluster.head, *(node for node in cluster.nodes if node is not island))
    job.until(counting.advances())

    job.says("another takes its place")
    job.until(lambda: len(heir.processes(WORKER)) == 2 and not island.processes(WORKER))
    assert island.processes(COORDINATOR)
    recovers(job, counting, "resuming 'counting'")
    finishes(job, counting)


def test_a_job_shrinks_to_what_fits_and_grows_again(cluster, shell, counting):
    counting.settings |= {"parallelism.min": 2} | QUICK_HEARTBEAT
    job = counting.run(parallelism=4)
    job.until(counting.advances())
    cluster.remove_node(cluster.nodes[0])
    recovers(job, counting, "running at parallelism 2 until there is room for more")
    assert [each["parallelism"] for each in shell.jobs()] == [2]
    node = cluster.add_node()
    job.until(lambda: len(node.processes(WORKER)) == 2)
    recovers(job, counting, "rescaling from checkpoint")
    finishes(job, counting)


def test_a_job_says_what_it_waits_for(cluster, shell, counting):
    counting.settings |= {"execution.ray.worker.gpus": 1, "execution.ray.worker.memory": "1 mb"}
    job = counting.run()
    needs = "room on the cluster for 1 worker, each with 1 CPU, 1 GPU, 1048576 memory"
    job.says(f"waiting for {needs}")
    assert needs in shell.on_ray("why", "counting").ends().out
    assert f"the job waits for {needs}" in shell.on_ray("stop", "counting").ends(1).err
    node = cluster.add_node(gpus=1)
    job.until(counting.advances())
    assert cluster.nodes_with(WORKER) == [node]
    variables = node.run("cat", f"/proc/{counting.worker_pid(0)}/environ").split("\0")
    assert "CUDA_VISIBLE_DEVICES=0" in variables
    finishes(job, counting)
