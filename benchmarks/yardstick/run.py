"""Runs three small jobs on headrace and its peers, checks the answers, and prints records a second.

A rate is the records over a whole process's time, less that of a run with 1,000 records. Each
streaming engine takes a checkpoint every second. `loop` and `c` are hand-written Python and C with
no engine. Flink listens on every interface, so run this in a network namespace, as `make bench`
does.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

from data import input_folder

HERE = Path(__file__).resolve().parent
INPUTS = {"wordcount": "text", "keyed_state": "bids", "window": "bids"}
TINY = 1_000


@dataclass(frozen=True)
class Engine:
    """A command line, with JOB and INPUT to fill in, and enough records for a steady rate."""

    command: list[str | Path]
    records: int
    workers: int = 1
    jobs: tuple[str, ...] = tuple(INPUTS)


def classpath(peers: Path, scratch: Path) -> str:
    return f"{next(peers.glob('lib/*/site-packages/pyflink/lib'), 'missing')}/*:{scratch}"


def engines(peers: Path, scratch: Path) -> dict[str, Engine]:
    python = peers / "bin/python"
    headrace = [sys.executable, HERE / "datastream_jobs.py", "headrace"]
    pyflink = [python, HERE / "datastream_jobs.py", "pyflink"]
    java = ["java", "-cp", classpath(peers, scratch), "FlinkJobs"]
    duckdb = [python, HERE / "duckdb_jobs.py"]
    table = {
        "loop": Engine([sys.executable, HERE / "loop_jobs.py", "JOB", "INPUT"], 10_000_000),
        "c": Engine([scratch / "c_jobs", "JOB", "INPUT"], 20_000_000),
        "bytewax": Engine([python, HERE / "bytewax_jobs.py", "JOB", "INPUT"], 500_000),
    }
    for n in (1, 2):
        args = ["JOB", "INPUT", str(n)]
        table[f"headrace-{n}"] = Engine([*headrace, *args], 20_000_000, n)
        table[f"pyflink-{n}"] = Engine([*pyflink, *args], 50_000, n)
        table[f"pyflink-thread-{n}"] = Engine([*pyflink, *args, "thread"], 200_000, n)
        table[f"flink-java-{n}"] = Engine([*java, *args], 20_000_000, n)
        table[f"duckdb-{n}"] = Engine([*duckdb, *args], 20_000_000, n, ("window",))
    return table


def run(engine: Engine, job: str, folder: Path) -> tuple[float, list[str]]:
    """Wall seconds and the sorted result lines of one whole process."""
    command = [
        {"JOB": job, "INPUT": str(folder)}.get(word, word) for word in map(str, engine.command)
    ]
    with tempfile.TemporaryDirectory() as litter:
        env = {**os.environ, "TMPDIR": litter, "JAVA_TOOL_OPTIONS": f"-Djava.io.tmpdir={litter}"}
        start = time.perf_counter()
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
    return seconds, sorted(re.findall(r"= \S+ \d+$", done.stdout, re.MULTILINE))


def answer(loop: Engine, job: str, records: int, scratch: Path) -> list[str]:
    """The bare loop's result lines, kept between runs."""
    kept = scratch / f"{job}-{records}.json"
    if not kept.exists():
        _, lines = run(loop, job, input_folder(scratch, INPUTS[job], records, 1))
        kept.write_text(json.dumps(lines))
    return json.loads(kept.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engines", nargs="*", default=["headrace-1", "headrace-2", "loop"])
    parser.add_argument("--jobs", nargs="+", choices=list(INPUTS), default=list(INPUTS))
    parser.add_argument("--peers", type=Path, default=Path(sys.prefix), help="the peers' venv")
    parser.add_argument("--scratch", type=Path, default=Path(tempfile.gettempdir()) / "yardstick")
    parser.add_argument("--repeat", type=int, default=3, help="runs of each; the median counts")
    parser.add_argument("--records", type=int, help="in place of each engine's own count")
    parser.add_argument("--json", type=Path, help="also write {job: {engine: rate}} here")
    args = parser.parse_args()

    table = engines(args.peers, args.scratch)
    if unknown := set(args.engines) - set(table):
        parser.error(f"no engine {', '.join(unknown)}; choose from {', '.join(table)}")
    args.scratch.mkdir(parents=True, exist_ok=True)
    os.environ["PATH"] = f"{args.peers / 'bin'}:{os.environ['PATH']}"  # PyFlink starts `python`
    if any(name.startswith("flink-java") for name in args.engines):
        javac = ["javac", "-cp", classpath(args.peers, args.scratch), "-d", args.scratch]
        subprocess.run([*javac, HERE / "FlinkJobs.java"], check=True)
    if "c" in args.engines:
        cc = ["cc", "-O2", "-o", args.scratch / "c_jobs"]
        subprocess.run([*cc, HERE / "c_jobs.c"], check=True)

    rates: dict[str, dict[str, float]] = {}
    for job in args.jobs:
        for name in args.engines:
            engine = replace(table[name], records=args.records or table[name].records)
            if job not in engine.jobs:
                continue
            tiny = input_folder(args.scratch, INPUTS[job], TINY, engine.workers)
            full = input_folder(args.scratch, INPUTS[job], engine.records, engine.workers)
            right = answer(table["loop"], job, engine.records, args.scratch)
            start_up = statistics.median(run(engine, job, tiny)[0] for _ in range(args.repeat))
            runs = [run(engine, job, full) for _ in range(args.repeat)]
            if any(lines != right for _, lines in runs):
                sys.exit(f"{name} gave a wrong answer on {job}")
            seconds = statistics.median(wall for wall, _ in runs) - start_up
            rate = rates.setdefault(job, {})[name] = (engine.records - TINY) / seconds
            print(
                f"{job:12} {name:17} {rate:12,.0f} records/s  start-up {start_up:5.2f} s",
                flush=True,
            )
    if args.json:
        args.json.write_text(json.dumps(rates))


if __name__ == "__main__":
    main()
