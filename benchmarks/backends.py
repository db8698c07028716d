"""A counter for each of 100,000 keys, on the heap and on RocksDB, in the interpreter.

It runs the yardstick once with each backend as the default.
With --peers it runs Flink's Java API too. Other arguments go to the yardstick's run.py.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

BACKENDS = {
    "heap": {"state.backend.type": "hashmap"},
    "RocksDB, incremental": {
        "state.backend.type": "rocksdb",
        "execution.checkpointing.incremental": "true",
    },
    "RocksDB, full": {"state.backend.type": "rocksdb"},
}
# Flink listens on every interface.
LOOPBACK_ONLY = "unshare", "-n", "sh", "-c", 'ip link set lo up; exec "$@"', "sh"
JAVA_CONFIGURATION = "Configuration config = new Configuration();"
YARDSTICK = Path(__file__).resolve().parent / "yardstick"


def rate_of(engine: str, command: Sequence[object], scratch: Path, **variables: str) -> float:
    results = scratch / "rates.json"
    subprocess.run(
        list(map(str, [*command, "--jobs", "keyed_state", "--json", results, engine])),
        env=os.environ | variables,
        stdout=subprocess.DEVNULL,
        check=True,
    )
    return json.loads(results.read_text())["keyed_state"][engine]


def on_headrace(yardstick: Path, keys: dict[str, str], scratch: Path, options: list[str]) -> float:
    settings = scratch / "config.yaml"
    settings.write_text(json.dumps({"execution.native-tier": "off", **keys}))
    command = sys.executable, yardstick / "run.py", *options
    return rate_of("headrace-1", command, scratch, HEADRACE_CONF=str(settings))


def on_flink(yardstick: Path, keys: dict[str, str], scratch: Path, options: list[str]) -> float:
    """The Java job has no setting for its backend, so a copy of it is given the keys."""
    copy = shutil.copytree(yardstick, scratch / "yardstick", copy_function=shutil.copyfile)
    java = (copy / "FlinkJobs.java").read_text()
    assert java.count(JAVA_CONFIGURATION) == 1
    setters = "".join(f'config.setString("{key}", "{value}");' for key, value in keys.items())
    (copy / "FlinkJobs.java").write_text(
        java.replace(JAVA_CONFIGURATION, JAVA_CONFIGURATION + setters)
    )
    command = *LOOPBACK_ONLY, sys.executable, copy / "run.py", *options
    return rate_of("flink-java-1", command, scratch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, help="a venv that has apache-flink")
    arguments, options = parser.parse_known_args()
    engines = {"headrace": on_headrace}
    if arguments.peers:
        engines["Flink's Java API"] = on_flink
        options += ["--peers", str(arguments.peers.resolve())]
    for engine, measure in engines.items():
        rates = {}
        for name, keys in BACKENDS.items():
            with tempfile.TemporaryDirectory() as scratch:
                rate = rates[name] = measure(YARDSTICK, keys, Path(scratch), options)
            share = f"{rate / rates['heap']:.2f} of its heap's"
            print(f"{engine}, {name}: {rate:,.0f} records/s, {share}", flush=True)


if __name__ == "__main__":
    main()
