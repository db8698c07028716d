"""A counter for each of 100,000 keys, on the heap and on RocksDB, in the interpreter.

It runs the yardstick, which is kept outside the repository, once with each backend as the default.
Other arguments go to the yardstick's run.py.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

BACKENDS = {
    "heap": "state.backend.type: hashmap",
    "RocksDB, incremental": "state.backend.type: rocksdb\nstate.backend.incremental: true",
    "RocksDB, full": "state.backend.type: rocksdb",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("yardstick", type=Path, help="the folder that has run.py")
    arguments, others = parser.parse_known_args()
    rates = {}
    with tempfile.TemporaryDirectory() as scratch:
        settings, results = Path(scratch, "config.yaml"), Path(scratch, "rates.json")
        for name, keys in BACKENDS.items():
            settings.write_text(f"execution.native-tier: 'off'\n{keys}\n")
            job = "headrace-1", "--jobs", "keyed_state", "--json", results
            subprocess.run(
                [sys.executable, arguments.yardstick / "run.py", *job, *others],
                env={**os.environ, "HEADRACE_CONF": str(settings)},
                stdout=subprocess.DEVNULL,
                check=True,
            )
            rate = rates[name] = json.loads(results.read_text())["keyed_state"]["headrace-1"]
            print(f"{name}: {rate:,.0f} records/s, {rate / rates['heap']:.2f} of the heap's")


if __name__ == "__main__":
    main()
