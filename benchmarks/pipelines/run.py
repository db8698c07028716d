"""Runs whole jobs on headrace and on Flink's Java API, and compares their output and speed.

Each job reads JSON lines and writes to an exactly-once `FileSink`. Both engines have parallelism 1
and a checkpoint every 5 s. A rate is the records over a whole process's time, less that of a run
with 1,000 records. The JVM may use both cores.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path
from typing import NamedTuple

from payments import input_file

HERE = Path(__file__).resolve().parent
JOBS = ["reshape", "dedup", "balance", "velocity", "on_disk", "sliding", "top_n"]
STEPS = ["patterns", "repeats", "temporal"]
TINY = 1_000
# Flink listens on every interface.
LOOPBACK_ONLY = "unshare", "-rn", "sh", "-c", 'ip link set lo up; exec "$@"', "sh"


class Run(NamedTuple):
    seconds: float
    megabytes: int
    digest: tuple[int, int]


def digest(folder: Path) -> tuple[int, int]:
    """The count and a checksum of the published lines, in any order. JSON's spaces do not count."""
    count = total = 0
    for path in folder.rglob("part-*"):
        with path.open("rb") as lines:
            for line in lines:
                count, total = count + 1, total + zlib.crc32(line.replace(b" ", b""))
    return count, total


def run(command: list[str | Path], job: str, path: Path) -> Run:
    with tempfile.TemporaryDirectory() as litter, tempfile.TemporaryFile("w+") as said:
        env = {**os.environ, "TMPDIR": litter, "JAVA_TOOL_OPTIONS": f"-Djava.io.tmpdir={litter}"}
        words = [*command, job, path, f"{litter}/out", f"{litter}/checkpoints"]
        began = time.perf_counter()
        process = subprocess.Popen(words, env=env, stdout=said, stderr=said)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if status:
            said.seek(0)
            sys.exit(f"{job} failed on {command[0]}:\n{said.read()[-2000:]}")
        return Run(seconds, usage.ru_maxrss >> 10, digest(Path(litter, "out")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=JOBS, help=", ".join(JOBS + STEPS))
    parser.add_argument(
        "--peers", type=Path, help="a venv with apache-flink; else headrace runs alone"
    )
    parser.add_argument("--scratch", type=Path, default=Path(tempfile.gettempdir()) / "pipelines")
    parser.add_argument("--records", type=int, default=5_000_000)
    parser.add_argument("--repeat", type=int, default=3, help="runs of each; the median counts")
    parser.add_argument("--json", type=Path, help="also write {job: {engine: rate}} here")
    args = parser.parse_args()

    args.scratch.mkdir(parents=True, exist_ok=True)
    tiny, full = (input_file(args.scratch, count) for count in (TINY, args.records))
    engines: dict[str, list[str | Path]] = {"headrace": []}
    if args.peers:
        classes = f"{next(args.peers.glob('lib/*/site-packages/pyflink/lib'))}/*:{args.scratch}"
        javac = ["javac", "-proc:none", "-cp", classes, "-d", args.scratch]
        subprocess.run([*javac, *HERE.glob("*.java")], check=True)
        engines["flink"] = [
            *LOOPBACK_ONLY,
            "java",
            "-Xmx8g",
            "-XX:+UseParallelGC",
            "-cp",
            classes,
            "FlinkPipelines",
        ]

    rates: dict[str, dict[str, float]] = {}
    for job in args.jobs:
        digests = set()
        engines["headrace"] = [sys.executable, HERE / ("steps.py" if job in STEPS else "jobs.py")]
        for name, command in engines.items():
            start_up = statistics.median(
                run(command, job, tiny).seconds for _ in range(args.repeat)
            )
            runs = [run(command, job, full) for _ in range(args.repeat)]
            digests |= {each.digest for each in runs}
            seconds = statistics.median(each.seconds for each in runs) - start_up
            rate = rates.setdefault(job, {})[name] = (args.records - TINY) / seconds
            print(f"{job:9} {name:9} {rate:11,.0f} records/s {runs[0].megabytes:6,} MB", flush=True)
        if len(digests) > 1:
            sys.exit(f"the outputs of {job} differ: {digests}")
    if args.json:
        args.json.write_text(json.dumps(rates))
    if args.peers:
        ratios = {job: rate["headrace"] / rate["flink"] for job, rate in rates.items()}
        listed = ", ".join(f"{job} {ratio:.2f}" for job, ratio in ratios.items())
        print(f"{listed}; geometric mean {statistics.geometric_mean(ratios.values()):.2f}")


if __name__ == "__main__":
    main()
