"""What checkpoints cost a compiled job with many keys on the heap.

The job counts the records of each text key, and goes through all its keys, first in order and then
scattered. It runs with a checkpoint each second and with one an hour, each time in a process
of its own. Memory is the peak resident size. A pause is the time between two records at the sink,
which gets one in 1,024. Pauses count from when the job has had time to compile, and so include
the growth of its state.

A third job fills the state, and then changes a random 1% of the keys between incremental
checkpoints. Its figure is the size of the files that each checkpoint writes.
"""

import argparse
import multiprocessing
import random
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from headrace.common import Configuration, Types, WatermarkStrategy
from headrace.datastream import (
    CheckpointListener,
    KeyedProcessFunction,
    SinkFunction,
    StreamExecutionEnvironment,
)
from headrace.datastream.connectors.base import Source
from headrace.datastream.connectors.number_seq import NumberSequenceSource
from headrace.datastream.state import ValueStateDescriptor

SCATTER = 2_147_483_647  # a prime, so that each round has every key once
WARM_UP_SECONDS = 1.0


class Count(KeyedProcessFunction):
    def open(self, runtime_context: Any) -> None:
        self.count = runtime_context.get_state(ValueStateDescriptor("count", Types.LONG()))

    def process_element(self, number: int, ctx: Any) -> Iterator[int]:
        self.count.update(count := (self.count.value() or 0) + 1)
        if number % 1024 == 0:
            yield count


class Stopwatch(SinkFunction, CheckpointListener):
    """Leaves its findings in a file, since the job has its own copy of it."""

    def __init__(self, path: Path, clock: str) -> None:
        self.path, self.clock = path, clock
        self.first = self.last = self.longest = 0.0
        self.highest = self.checkpoints = 0

    def invoke(self, count: int, context: Any = None) -> None:
        now = getattr(time, self.clock)()
        self.first = self.first or now
        if self.last > self.first + WARM_UP_SECONDS:
            self.longest = max(self.longest, now - self.last)
        self.last, self.highest = now, count

    def notify_checkpoint_complete(self, checkpoint_id: int) -> None:
        self.checkpoints += 1

    def close(self) -> None:
        seconds = self.last - self.first
        self.path.write_text(f"{seconds} {self.longest} {self.highest} {self.checkpoints}")


class Run(NamedTuple):
    seconds: float
    megabytes: float
    pause: float
    checkpoints: int


def environment(folder: Path, **given: object) -> StreamExecutionEnvironment:
    settings = Configuration().set_string("restart-strategy.type", "none")
    for name, value in {"dir": folder / "checkpoints", **given}.items():
        settings.set_string(f"execution.checkpointing.{name.replace('_', '-')}", str(value))
    return StreamExecutionEnvironment.get_execution_environment(settings)


def counted(env: StreamExecutionEnvironment, source: Any, keys: int) -> Any:
    numbers = env.from_source(source, WatermarkStrategy.no_watermarks(), "numbers")
    return numbers.key_by(lambda n: f"user-{n if n < keys else n * SCATTER % keys}").process(
        Count()
    )


def count_all(folder: Path, keys: int, rounds: int, interval: str, clock: str) -> Run:
    env = environment(folder, interval=interval)
    counts = counted(env, NumberSequenceSource(0, keys * rounds - 1), keys)
    counts.add_sink(Stopwatch(folder / "findings", clock))
    began = time.perf_counter()
    env.execute("count")
    whole = time.perf_counter() - began
    seconds, pause, highest, checkpoints = map(float, (folder / "findings").read_text().split())
    assert highest == rounds
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Run(whole if clock == "perf_counter" else seconds, megabytes, pause, int(checkpoints))


class FewChanges(Source):
    """Each key once, and then a random 1% of them for each checkpoint that has completed."""

    def __init__(self, folder: Path, keys: int) -> None:
        self.folder, self.keys = folder, keys

    def is_bounded(self) -> bool:
        return False

    def read(self, split: str, position: Any) -> Iterator[tuple[list[int], Any]]:
        for start in range(0, self.keys, 10_000):
            yield list(range(start, min(start + 10_000, self.keys))), None
        for number in range(sys.maxsize):
            (self.folder / f"emitted-{number}").touch()
            while not (self.folder / f"measured-{number}").exists():
                yield [], None
            yield random.sample(range(self.keys), self.keys // 100), None


def change_few(folder: Path, keys: int, changes: int) -> list[float]:
    """For each change, the bytes written as a share of those in a checkpoint of all the state."""
    env = environment(folder, interval="250 ms", incremental=True, num_retained=1000)
    counted(env, FewChanges(folder, keys), keys).add_sink(Stopwatch(folder / "findings", "time"))
    job, checkpoints = env.execute_async("few"), folder / "checkpoints" / "few"

    def wait_until(condition: Callable[[], bool]) -> None:
        while not condition():
            if (result := job.get_job_execution_result()).done():
                result.result()
            time.sleep(0.05)

    def completed() -> int:
        return len(list(checkpoints.glob("chk-*/_metadata")))

    def size_of(where: Path) -> int:
        return sum(path.stat().st_size for path in where.rglob("*") if path.is_file())

    totals = []
    for number in range(changes + 1):
        wait_until((folder / f"emitted-{number}").exists)
        enough = completed() + 2  # the first may have begun before the change
        wait_until(lambda enough=enough: completed() >= enough)  # type: ignore[misc]
        totals.append(sum(map(size_of, [checkpoints / "shared", *checkpoints.glob("chk-*")])))
        (folder / f"measured-{number}").touch()
    whole = size_of(Path(job.trigger_savepoint(str(folder / "savepoints")).result()))
    job.cancel().result()
    return [(after - before) / whole for before, after in pairwise(totals)]


def in_own_process(scratch: str | None, function: Callable[..., Any], *arguments: Any) -> Any:
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with tempfile.TemporaryDirectory(dir=scratch) as folder, pool:
        return pool.submit(function, Path(folder), *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=20, help="records for each key")
    parser.add_argument("--runs", type=int, default=3, help="of each job; medians are compared")
    parser.add_argument("--changes", type=int, default=50, help="of 1%% of the keys")
    parser.add_argument("--cpu", action="store_true", help="use the worker thread's CPU time")
    parser.add_argument("--scratch", help="a folder for the checkpoints")
    given = parser.parse_args()
    clock = "thread_time" if given.cpu else "perf_counter"
    runs: dict[str, list[Run]] = {"1 h": [], "1 s": []}
    for _ in range(given.runs):
        for interval, found in runs.items():
            job = given.keys, given.rounds, interval, clock
            found.append(run := in_own_process(given.scratch, count_all, *job))
            print(
                f"interval {interval}: {run.seconds:.1f} s, {run.megabytes:,.0f} MB, "
                f"{run.checkpoints} checkpoints, longest pause {1000 * run.pause:.0f} ms",
                flush=True,
            )
    if given.runs:
        rare, often = (
            Run(*map(statistics.median, zip(*each, strict=True))) for each in runs.values()
        )
        pause = max(run.pause for found in runs.values() for run in found)
        print(
            f"a checkpoint each second: {often.seconds / rare.seconds:.2f} times the time, and "
            f"{often.megabytes / rare.megabytes:.2f} times the memory (at most 1.4)\n"
            f"longest pause: {1000 * pause:.0f} ms (at most 50)"
        )
    if given.changes:
        shares = in_own_process(given.scratch, change_few, given.keys, given.changes)
        print(
            f"a change of 1% writes {statistics.median(shares):.1%} of the state (median), "
            f"and at most {max(shares):.1%} (under 5%)"
        )


if __name__ == "__main__":
    main()
