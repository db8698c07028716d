"""Kill a job again and again with SIGKILL, and check its committed output against plain Python.

The job reads files, and has keyed counts, event-time windows and two file sinks. A kill takes one
worker, the supervising process or all of them, at a seeded moment. Each new start draws another
parallelism. After every 25 kills the job runs to its end, and a new one begins.

Exits with status 1 if any output is lost, doubled or taken back.
"""

import argparse
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from headrace.common import Encoder, RestartStrategies, Time, Types, WatermarkStrategy
from headrace.common.watermark_strategy import TimestampAssigner
from headrace.datastream import (
    KeyedProcessFunction,
    MapFunction,
    RuntimeContext,
    StreamExecutionEnvironment,
)
from headrace.datastream.connectors.file_system import (
    FileSink,
    FileSource,
    RollingPolicy,
    StreamFormat,
)
from headrace.datastream.state import ValueStateDescriptor
from headrace.datastream.window import TumblingEventTimeWindows

KILLS_PER_JOB = 25
RECORDS = 200_000
FILES = 8
KEYS = 101
WINDOW_MS = 1000
MAX_PARALLELISM = 4
PATIENCE_SECONDS = 120


class Parse(MapFunction):
    """Slow until the file `hurry` exists, so that every kill finds the job unfinished."""

    def open(self, runtime_context: RuntimeContext) -> None:
        Path(f"workers/{os.getpgrp()}-{os.getpid()}").touch()
        self.is_slow = not Path("hurry").exists()

    def map(self, line: str) -> int:
        if self.is_slow:
            time.sleep(0.001)
        return int(line)


class OwnValue(TimestampAssigner):
    def extract_timestamp(self, number: int, record_timestamp: int) -> int:
        return number


class Count(KeyedProcessFunction):
    def open(self, runtime_context: RuntimeContext) -> None:
        self.count = runtime_context.get_state(ValueStateDescriptor("count", Types.LONG()))

    def process_element(self, number: int, ctx: KeyedProcessFunction.Context) -> Iterator[str]:
        self.count.update((self.count.value() or 0) + 1)
        yield f"record {number}"
        yield f"count {number % KEYS} {self.count.value()}"


def run_job(parallelism: int) -> None:
    env = StreamExecutionEnvironment.get_execution_environment().set_parallelism(parallelism)
    env.enable_checkpointing(50).get_checkpoint_config().set_checkpoint_storage_dir("checkpoints")
    env.set_restart_strategy(RestartStrategies.fixed_delay_restart(KILLS_PER_JOB, 0))
    files = FileSource.for_record_stream_format(StreamFormat.text_line_format(), "in").build()
    watermarks = WatermarkStrategy.for_monotonous_timestamps().with_timestamp_assigner(OwnValue())
    keyed = (
        env.from_source(files, WatermarkStrategy.no_watermarks(), "numbers")
        .map(Parse())
        .assign_timestamps_and_watermarks(watermarks)
        .key_by(lambda number: number % KEYS)
    )
    keyed.process(Count()).sink_to(
        FileSink.for_row_format("out/counts", Encoder.simple_string_encoder())
        .with_rolling_policy(RollingPolicy.on_checkpoint_rolling_policy())
        .build()
    )
    # This sink keeps its files open across checkpoints.
    keyed.window(TumblingEventTimeWindows.of(Time.milliseconds(WINDOW_MS))).reduce(
        lambda a, b: a + b
    ).map(lambda total: f"sum {total}").sink_to(
        FileSink.for_row_format("out/sums", Encoder.simple_string_encoder()).build()
    )
    env.execute()


def unbroken_output() -> Counter[str]:
    lines: Counter[str] = Counter()
    sums: Counter[tuple[int, int]] = Counter()
    for number in range(RECORDS):
        lines.update([f"record {number}", f"count {number % KEYS} {number // KEYS + 1}"])
        sums[number % KEYS, number // WINDOW_MS] += number
    return lines + Counter(f"sum {total}" for total in sums.values())


class WrongError(Exception):
    pass


class Victim:
    """One job in `folder`, from its first start to the end of its input."""

    def __init__(self, folder: Path, rng: random.Random) -> None:
        self.folder = folder
        self._rng = rng
        self._process: subprocess.Popen[bytes] | None = None
        self._parallelism = 0
        self._published: dict[Path, bytes] = {}
        (folder / "in").mkdir()
        (folder / "workers").mkdir()
        for first in range(FILES):
            lines = "".join(f"{number}\n" for number in range(first, RECORDS, FILES))
            (folder / "in" / f"{first}.txt").write_text(lines)

    def kill(self) -> str:
        """Return what was killed."""
        files_before = len(self._files())
        process = self._process or self._start()
        target = self._rng.choice(["all", "supervisor", "worker", "worker"])
        if target == "worker" and self._parallelism == 1:
            target = "all"
        if target == "worker":
            self._wait_until(lambda: len(self._workers()) >= self._parallelism)
        if self._rng.random() < 0.7:  # the rest strike during start-up or restore
            self._wait_until(lambda: len(self._files()) > files_before)
        time.sleep(self._rng.uniform(0, 0.4))

        if target == "worker":
            workers = self._workers()
            pid = self._rng.choice(workers)
            if len(workers) > self._parallelism:
                raise WrongError("the job restarted without being killed")
            self._forget_workers()
            os.kill(pid, signal.SIGKILL)
        else:
            (os.killpg if target == "all" else os.kill)(process.pid, signal.SIGKILL)
            self._expect_status(-signal.SIGKILL)
        self._read_output()
        return target

    def finish(self, expected: Counter[str]) -> None:
        if self._process:
            self._process.terminate()
            self._process.wait(PATIENCE_SECONDS)
        (self.folder / "hurry").touch()
        self._start()
        self._expect_status(0)
        self._read_output()
        lines = Counter(b"".join(self._published.values()).decode().splitlines())
        lost, extra = expected - lines, lines - expected
        if lost or extra:
            raise WrongError(
                f"{lost.total()} lines lost {list(lost)[:3]}, "
                f"{extra.total()} doubled or wrong {list(extra)[:3]}"
            )
        if unfinished := list(self.folder.glob("out/*/*/.part-*")):
            raise WrongError(f"{unfinished[0]} was left behind")

    def close(self) -> None:
        if self._process and self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def _start(self) -> subprocess.Popen[bytes]:
        others = [n for n in range(1, MAX_PARALLELISM + 1) if n != self._parallelism]
        self._parallelism = self._rng.choice(others)
        self._forget_workers()
        with open(self.folder / "stderr.txt", "ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, os.path.abspath(__file__), "--job", str(self._parallelism)],
                cwd=self.folder,
                stderr=log,
                start_new_session=True,
            )
        return self._process

    def _expect_status(self, expected: int) -> None:
        assert self._process
        status, self._process = self._process.wait(PATIENCE_SECONDS), None
        if status != expected:
            raise WrongError(f"the job ended with status {status}, not {expected}")

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            assert self._process
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise WrongError("the job has ended or stalled by itself")
            time.sleep(0.02)

    def _workers(self) -> list[int]:
        """Those of the present process group that have opened since the last kill."""
        assert self._process
        paths = self.folder.glob(f"workers/{self._process.pid}-*")
        return sorted(int(path.name.partition("-")[2]) for path in paths)

    def _forget_workers(self) -> None:
        for path in (self.folder / "workers").iterdir():
            path.unlink()

    def _files(self) -> list[Path]:
        return list(self.folder.glob("out/*/*/part-*"))

    def _read_output(self) -> None:
        published = {path: path.read_bytes() for path in self._files()}
        for path, data in self._published.items():
            if published.get(path) != data:
                raise WrongError(f"{path} was changed or removed")
        self._published = published


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--job", type=int, help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if asked.job:
        run_job(asked.job)
        return 0

    rng, expected, began = random.Random(asked.seed), unbroken_output(), time.monotonic()
    kills: Counter[str] = Counter()
    while kills.total() < asked.kills:
        victim = Victim(Path(tempfile.mkdtemp(prefix="headrace-kills-")), rng)
        try:
            for _ in range(min(KILLS_PER_JOB, asked.kills - kills.total())):
                kills[victim.kill()] += 1
            victim.finish(expected)
        except WrongError as error:
            print(f"FAILED after {kills.total()} kills: {error}. See {victim.folder}")
            return 1
        finally:
            victim.close()
        shutil.rmtree(victim.folder)
        print(f"{kills.total()} kills: {expected.total():,} lines as expected", flush=True)
    print(
        f"{kills.total()} kills in {time.monotonic() - began:.0f} s with seed {asked.seed} "
        f"({kills['worker']} of a worker, {kills['supervisor']} of the supervising process, "
        f"{kills['all']} of all processes): nothing lost, doubled or taken back"
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
