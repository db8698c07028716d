"""A Ray cluster with a host for each node. The head runs clients and no workers."""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

from servers.hosts import Host

RAY = str(Path(sys.executable).with_name("ray"))
WORKER = "_engine.cluster.node"
COORDINATOR = "ray::Coordinator"
_NUMBERS = itertools.count(3)


class RayCluster:
    def __init__(self, folder):
        self.folder = folder
        self.nodes = []
        self._hosts = []
        home = folder / "home"
        home.mkdir()
        (home / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray looks for a cloud
        self.environment = {
            "HOME": str(home),
            "TMPDIR": str(folder / "local"),
            "HEADRACE_RUN_DIR": str(folder / "local/run"),
            "RAY_AUTH_TOKEN": os.urandom(16).hex(),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
            "RAY_health_check_period_ms": "1000",
            "RAY_health_check_timeout_ms": "4000",
            "RAY_health_check_failure_threshold": "2",
            "RAY_enable_worker_prestart": "false",
            "RAY_prestart_worker_first_driver": "false",
            "RAY_worker_niceness": "0",  # by default any other test's process would starve them
            "no_proxy": "*",
        }

    def start(self):
        self.switch = self._new_host(1, None)
        self._start_head()

    def start_over(self):
        """Only the switch stays."""
        self.nodes.clear()
        while self._hosts[-1] is not self.switch:
            self._hosts.pop().power_off()
        self._start_head()

    def _start_head(self):
        self.head = self._new_host(2, self.switch)
        self.address = f"{self.head.address}:6379"
        self._start_ray(self.head, "--head", "--num-cpus=0", resources={"head": 100})

    def add_node(self, cpus=2, gpus=0, **resources):
        node = self._new_host(next(_NUMBERS), self.switch)
        options = f"--address={self.address}", f"--num-cpus={cpus}", f"--num-gpus={gpus}"
        self._start_ray(node, *options, resources={"node": 100, **resources})
        self.nodes.append(node)
        return node

    def remove_node(self, node):
        self.nodes.remove(node)
        self._hosts.remove(node)
        node.power_off()

    def nodes_with(self, pattern):
        return [node for node in self.nodes if node.processes(pattern)]

    def _new_host(self, number, switch):
        self._hosts.append(Host(self.folder, number, switch))
        return self._hosts[-1]

    def _start_ray(self, host, *options, resources):
        fixed = "--disable-usage-stats", "--object-store-memory=100000000"
        given = f"--node-ip-address={host.address}", f"--resources={json.dumps(resources)}"
        kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        log = self.folder / f"{host.address}.log"
        with log.open("w") as output:
            status = subprocess.call(
                [*host.entering(), RAY, "start", *fixed, *given, *options],
                env=kept | self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        assert status == 0, log.read_text()

    def stop(self):
        while self._hosts:
            self._hosts.pop().power_off()
