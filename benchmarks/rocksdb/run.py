"""A counter for each key on RocksDB, with an incremental checkpoint each second, beside Flink.

The job is the yardstick's `keyed_state`, at parallelism 1. There are two cases:

- `fits`: 100,000 keys, with a memory budget of 512 MB.
- `beyond`: so many keys that the state is five times the budget, which is 12 MB. A key and its
  counter count as 16 bytes, which is less than either engine stores.

An untimed first part of the input warms the JVM up, and in `beyond` gives every key its state. The
timed part draws its keys evenly from all. Each part ends with bids that make the job print a line,
and the time between those lines counts. All other lines are checked against a plain calculation.

Memory is the peak resident size of headrace's process. Its overhead is what goes beyond the budget.
The same job with a thousand keys on the heap shows how much of that is Python's and the compiler's.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

HERE = Path(__file__).resolve().parent
MEGABYTE = 1 << 20
STATE_BYTES_PER_KEY = 16
MARKER = -1000
"""The bidder whose ten bids end a part of the input."""
SCRAMBLER = 2**31 - 1
"""A prime, so that its multiples go through all keys in a scattered order."""
BLOCK = 1_000_000
TAIL = 200_000
"""Untimed bids at the end, so that the process is still there to be measured."""
# Flink listens on every interface.
LOOPBACK_ONLY = "unshare", "-rn", "sh", "-c", 'ip link set lo up; exec "$@"', "sh"


@dataclass(frozen=True)
class Case:
    keys: int
    budget: int
    untimed: int
    timed: int
    backend: str = "rocksdb"


@dataclass(frozen=True)
class Outcome:
    rate: float
    processor_seconds: float
    """For each timed record, in all threads."""
    peak_bytes: int

    def __str__(self) -> str:
        return f"{self.rate:,.0f} records/s, at {self.processor_seconds * 1e6:.2f} µs of CPU each"


def lines_of(bidders: Iterable[int]) -> str:
    return "".join(
        f"{n % 9973},{bidder},{n % 7919},{1_700_000_000_000 + n // 20}\n"
        for n, bidder in enumerate(bidders)
    )


def write_input(case: Case, path: Path) -> list[str]:
    """Returns the lines that the job must print. A long timed part repeats one block of bids."""
    counts = Counter({MARKER: 20})
    with path.open("w") as file:

        def write(bidders: list[int], times: int = 1) -> None:
            text, printing = lines_of(bidders), [each for each in bidders if each % 1000 == 0]
            for _ in range(times):
                file.write(text)
                counts.update(printing)

        scattered = (n * SCRAMBLER % case.keys for n in range(case.untimed))
        while block := list(islice(scattered, BLOCK)):
            write(block)
        file.write(lines_of([MARKER] * 10))
        size = min(case.timed, 2 * BLOCK)
        assert case.timed % size == 0
        write(random.Random(7).choices(range(case.keys), k=size), case.timed // size)
        file.write(lines_of([MARKER] * 10))
        write([1] * TAIL)
    return sorted(f"= {key} {n}" for key, total in counts.items() for n in range(10, total + 1, 10))


def measure(program: list[object], case: Case, more: dict[str, object]) -> Outcome:
    with tempfile.TemporaryDirectory() as scratch:
        expected = write_input(case, bids := Path(scratch, "bids.csv"))
        settings = {
            "parallelism.default": 1,
            "state.backend.type": case.backend,
            "state.backend.rocksdb.memory.fixed-per-slot": f"{case.budget // 1024} kb",
            "execution.checkpointing.interval": "1 s",
            "execution.checkpointing.incremental": "true",
            "execution.checkpointing.dir": Path(scratch, "checkpoints").as_uri(),
            **more,
        }
        command = [*map(str, [*program, bids]), *(f"{k}={v}" for k, v in settings.items())]
        variables = {"TMPDIR": scratch, "JAVA_TOOL_OPTIONS": f"-Djava.io.tmpdir={scratch}"}
        errors = Path(scratch, "errors")
        with errors.open("w") as log:
            job = subprocess.Popen(
                command, env=os.environ | variables, stdout=subprocess.PIPE, stderr=log, text=True
            )
        assert job.stdout
        printed, marks = [], []
        for line in job.stdout:
            printed += [line.strip()] * line.startswith("= ")
            if line.startswith(f"= {MARKER} "):
                marks.append((time.perf_counter(), *usage_of(job.pid)))
        if job.wait():
            sys.exit(f"{' '.join(command)} failed:\n{errors.read_text()[-2000:]}")
    if sorted(printed) != expected:
        sys.exit(f"{' '.join(command)} gave a wrong answer")
    (began, used_before, _), (ended, used, peak) = marks
    return Outcome(case.timed / (ended - began), (used - used_before) / case.timed, peak)


def usage_of(pid: int) -> tuple[float, int]:
    """A running process's seconds of CPU and its peak resident bytes so far."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    peak = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), 1024 * int(peak)


def on_headrace(case: Case) -> Outcome:
    return measure([sys.executable, HERE / "counter.py"], case, {})


def on_flink(case: Case, venv: Path) -> Outcome:
    jars = next(venv.glob("lib/*/site-packages/pyflink/lib"))
    tuning = {
        "pipeline.object-reuse": "true",
        # headrace sets RocksDB up in these ways too. Without them Flink crawls in a small budget.
        "state.backend.rocksdb.use-bloom-filter": "true",
        "state.backend.rocksdb.memory.partitioned-index-filters": "true",
        "state.backend.rocksdb.writebuffer.size": f"{min(case.budget // 4, 64 * MEGABYTE)} b",
    }
    with tempfile.TemporaryDirectory() as classes:
        path = f"{jars}/*:{classes}"
        subprocess.run(["javac", "-cp", path, "-d", classes, HERE / "Counter.java"], check=True)
        return measure([*LOOPBACK_ONLY, "java", "-cp", path, "Counter"], case, tuning)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["fits", "beyond"])
    parser.add_argument("--flink", type=Path, help="a venv with apache-flink; else headrace alone")
    parser.add_argument("--budget", type=float, default=12, help="for `beyond`, in MB")
    asked = parser.parse_args()
    budget = int(asked.budget * MEGABYTE)
    many = 5 * budget // STATE_BYTES_PER_KEY
    cases = {
        "fits": Case(100_000, 512 * MEGABYTE, 500_000, 2 * BLOCK),
        "beyond": Case(many, budget, many, BLOCK // 2),
    }
    floor = on_headrace(Case(1000, budget, 1000, 10 * BLOCK, "hashmap")).peak_bytes
    print(f"headrace with next to no state: {floor / MEGABYTE:.0f} MB", flush=True)
    for name in asked.cases:
        case = cases[name]
        # headrace needs more records than Flink to get through several checkpoints.
        ours = on_headrace(replace(case, timed=40 * BLOCK) if name == "fits" else case)
        print(
            f"{name}: headrace {ours}, with {case.keys:,} keys in {ours.peak_bytes / MEGABYTE:.0f} "
            f"MB, for a budget of {case.budget / MEGABYTE:g} MB",
            flush=True,
        )
        if asked.flink:
            theirs = on_flink(case, asked.flink)
            print(
                f"{name}: Flink {theirs}. headrace is {ours.rate / theirs.rate:.1f} times as fast"
            )


if __name__ == "__main__":
    main()
