import json
import subprocess

import pytest

from servers.ray import RayCluster
from servers.running import running
from servers.s3 import S3Server
from support.counting import Counting
from support.processes import Shell

NODES = 2


class S3OnTheSwitch(S3Server):
    def __init__(self, folder, switch):
        super().__init__(folder)
        self._switch = switch
        self._address = f"{switch.address}:9000"
        self.endpoint = f"http://{self._address}"

    def _command(self):
        return [*self._switch.entering("--user", "--net"), *super()._command()]

    def _is_ready(self):
        probe = "curl", "-sf", "--noproxy", "*", f"{self.endpoint}/minio/health/cluster"
        return subprocess.call([*self._switch.entering(), *probe]) == 0


class HeadShell(Shell):
    """Runs commands on the cluster's head."""

    def __init__(self, folder, cluster, environment):
        super().__init__(folder)
        self.cluster = cluster
        # The counting job's input must outlast the time that Ray takes to notice a loss.
        self._environment = cluster.environment | environment | {"SECONDS_PER_BLOCK": "0.2"}

    def start(self, *command, **environment):
        entering = *self.cluster.head.entering(), "env", "-C", self.folder
        return super().start(*entering, *command, **self._environment | environment)

    def on_ray(self, command, *arguments, **environment):
        return self.headrace(command, "--ray", self.cluster.address, *arguments, **environment)

    def jobs(self):
        return json.loads(self.on_ray("list", "--json").ends().out)


class CountingOnRay(Counting):
    """Its checkpoints go to a folder that all nodes have."""

    def __init__(self, shell):
        super().__init__(shell)
        self.settings |= {
            "execution.target": "ray",
            "execution.ray.address": shell.cluster.address,
            "execution.ray.coordinator-resources": "head:1",
            "execution.checkpointing.interval": "300 ms",
            "execution.checkpointing.lease-duration": "2 s",
        }

    def run(self, *options, parallelism=1):
        self._parallelism = parallelism
        return super().run(*options, parallelism=parallelism)

    def advances(self):
        """The test itself cannot reach the S3 server, but output shows checkpoints too."""
        files = self._count_files()
        return lambda: self._count_files() > files + 2 * self._parallelism


@pytest.fixture(scope="session")
def ray_cluster():
    with running(RayCluster) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def storage(ray_cluster):
    with running(S3OnTheSwitch, ray_cluster.switch) as server:
        yield server


@pytest.fixture
def cluster(ray_cluster, request):
    """Two nodes with two CPUs each."""
    while len(ray_cluster.nodes) > NODES:
        ray_cluster.remove_node(ray_cluster.nodes[-1])
    while len(ray_cluster.nodes) < NODES:
        ray_cluster.add_node()
    failures = request.session.testsfailed
    yield ray_cluster
    if request.session.testsfailed > failures:  # a job or a fault left behind would fail the rest
        ray_cluster.start_over()


@pytest.fixture
def shell(tmp_path, cluster, storage):
    shell = HeadShell(tmp_path, cluster, storage.client_environment() | {"no_proxy": "*"})
    yield shell
    shell.close()


@pytest.fixture
def counting(shell):
    return CountingOnRay(shell)


@pytest.fixture
def on_s3(counting, storage):
    counting.keep_checkpoints_in(storage.new_folder())
