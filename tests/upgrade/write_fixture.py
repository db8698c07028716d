"""Writes `format_N`, for the format of the installed release. A fixture is never written again.

It holds the job's input, `expected.txt` from an unbroken run of the first release, and what a run
at parallelism 2 left: a savepoint, then a checkpoint, and output that it was killed just before
committing. The run is on RocksDB.
Where those fall depends on timing, so run test_fixtures.py before keeping the result.
"""

import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from headrace._engine.checkpoint.sealed import FORMAT_VERSION

HERE = Path(__file__).resolve().parent
HEADRACE = sys.executable, "-m", "headrace"
JOB = HERE / "job" / "job.py"


def write_input(folder):
    rng = random.Random(1)
    with open(folder / "readings.txt", "w", encoding="utf-8") as readings:
        for number in range(120):
            delay = rng.randrange(100, 500) if number % 6 == 1 else rng.randrange(20)
            site = rng.choice(["weir", "mühle", "水門", "lock", "sluice"])
            readings.write(f"{site} {1000 + 10 * number - delay} {number}\n")
    (folder / "csv").mkdir()
    for first in range(3):
        rows = "".join(f"{n},2024-01-{n % 28 + 1:02}\n" for n in range(first, 120, 3))
        (folder / "csv" / f"{first}.csv").write_text(f"number,day\n{rows}")


def run_until_killed(folder):
    settings = "-Dparallelism.default=2", "-Dexecution.checkpointing.interval=3500ms"
    settings += "-Dstate.backend.type=rocksdb", "-Dexecution.checkpointing.incremental=true"
    job = subprocess.Popen(
        [*HEADRACE, "run", *settings, JOB],
        cwd=folder,
        env={**os.environ, "WRITING_FIXTURE": "1"},
        start_new_session=True,
    )
    while job.poll() is None and not any(folder.glob("out/.part-*")):
        time.sleep(0.05)
    time.sleep(1.5)
    path = subprocess.check_output([*HEADRACE, "savepoint", "upgrade", folder], text=True)
    Path(path.strip()).rename(folder / "savepoint")
    if job.wait() != -signal.SIGKILL:
        sys.exit("the job was not killed at its first commit")


def main():
    target = HERE / f"format_{FORMAT_VERSION}"
    if target.exists():
        sys.exit(f"{target.name} exists, and must stay as its release wrote it")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_input(folder)
        shutil.copy(HERE / "format_3" / "expected.txt", folder)
        run_until_killed(folder)
        shutil.copytree(folder, target)


if __name__ == "__main__":
    main()
