"""The yardstick at parallelism 2 on two Ray nodes, against two workers with no Ray.

Each node is a set of namespaces on this machine, so records between the workers cross a virtual
switch. The two take turns, and the median of the rounds counts. Other arguments go to the
yardstick's run.py.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from servers.ray import RayCluster
from servers.running import running

ENGINE = "headrace-2"
YARDSTICK = Path(__file__).resolve().parent / "yardstick"


def measure(cluster: RayCluster, command: list, settings: dict) -> dict[str, float]:
    configuration, results = cluster.folder / "config.yaml", cluster.folder / "rates.json"
    configuration.write_text(json.dumps(settings))
    # The yardstick keeps its checkpoints in TMPDIR, which both nodes must reach.
    shared = {"HEADRACE_CONF": str(configuration), "TMPDIR": tempfile.gettempdir()}
    subprocess.run(
        [*cluster.head.entering(), *command, "--json", results],
        env=os.environ | cluster.environment | shared,
        check=True,
    )
    return {job: rates[ENGINE] for job, rates in json.loads(results.read_text()).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--native-tier", default="auto")
    arguments, options = parser.parse_known_args()
    command = [sys.executable, YARDSTICK / "run.py", ENGINE, "--repeat=1"]
    local = {"execution.native-tier": arguments.native_tier}
    rates = defaultdict(lambda: ([], []))
    with running(RayCluster) as cluster:
        for _ in range(2):
            cluster.add_node(cpus=1)
        on_ray = local | {"execution.target": "ray", "execution.ray.address": cluster.address}
        for _ in range(arguments.rounds):
            for side, settings in enumerate([local, on_ray]):
                print("On Ray" if side else "Local", flush=True)
                for job, rate in measure(cluster, command + options, settings).items():
                    rates[job][side].append(rate)
    for job, both in rates.items():
        here, there = map(statistics.median, both)
        print(f"{job:12} local {here:12,.0f}  on Ray {there:12,.0f}  {there / here:.0%}")


if __name__ == "__main__":
    main()
