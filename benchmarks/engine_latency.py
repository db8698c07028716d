"""Record-to-output latency of a lightly loaded job.

A thread outside the job's workers writes the time to a pipe, for each record. The job reads it,
counts by key behind a shuffle, and notes in a sink that is not transactional how old the record
is. Checkpoints go to disk every second.
"""

import argparse
import os
import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from headrace.common import WatermarkStrategy
from headrace.datastream import (
    RuntimeContext,
    SinkFunction,
    SourceFunction,
    StreamExecutionEnvironment,
)
from headrace.datastream.connectors.base import Source

KEYS = 1000
STAMP_BYTES = 20


def records_in(data: bytes) -> list[tuple[int, int, int]]:
    return [(int(stamp) % KEYS, 1, int(stamp)) for stamp in data.split()]


class Polled(Source):
    def __init__(self, pipe: Path) -> None:
        self.pipe = pipe

    def read(self, split: str, position: Any) -> Iterator[tuple[list[Any], None]]:
        with self.pipe.open("rb", buffering=0) as pipe:
            os.set_blocking(pipe.fileno(), False)
            while (data := pipe.read(1000 * STAMP_BYTES)) != b"":
                yield records_in(data or b""), None


class Blocking(SourceFunction):
    def __init__(self, pipe: Path) -> None:
        self.pipe = pipe

    def run(self, ctx: SourceFunction.SourceContext) -> None:
        with self.pipe.open("rb", buffering=0) as pipe:
            while data := pipe.read(1000 * STAMP_BYTES):
                for record in records_in(data):
                    ctx.collect(record)


class Ages(SinkFunction):
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.ages: list[int] = []

    def open(self, runtime_context: RuntimeContext) -> None:
        self.report = self.folder / f"ages-{runtime_context.get_index_of_this_subtask()}"

    def invoke(self, value: Any, context: SinkFunction.Context) -> None:
        self.ages.append(time.monotonic_ns() - value[2])

    def finish(self) -> None:
        self.report.write_text(" ".join(map(str, self.ages)))


def measure(folder: Path, kind: str, parallelism: int, rate: int, seconds: float) -> str:
    os.mkfifo(pipe := folder / "pipe")
    env = StreamExecutionEnvironment.get_execution_environment().set_parallelism(parallelism)
    env.enable_checkpointing(1000).get_checkpoint_config().set_checkpoint_storage_dir(folder)
    if kind == "Source":
        records = env.from_source(Polled(pipe), WatermarkStrategy.no_watermarks(), "pipe")
    else:
        records = env.add_source(Blocking(pipe))
    counts = records.key_by(lambda record: record[0]).reduce(lambda a, b: (a[0], a[1] + 1, b[2]))
    counts.add_sink(Ages(folder))
    client = env.execute_async()
    with pipe.open("wb", buffering=0) as writing:
        time.sleep(1)  # for the other workers to start
        ends = time.monotonic() + seconds
        while time.monotonic() < ends:
            time.sleep(random.expovariate(rate))
            writing.write(b"%*d\n" % (STAMP_BYTES - 1, time.monotonic_ns()))
    client.get_job_execution_result().result()
    ages = [int(age) / 1e6 for file in folder.glob("ages-*") for age in file.read_text().split()]
    return (
        f"{kind}, parallelism {parallelism}: {len(ages):,} records, "
        f"median {statistics.median(ages):.1f} ms, "
        f"99th percentile {statistics.quantiles(ages, n=100)[-1]:.1f} ms, worst {max(ages):.1f} ms"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--rate", type=int, default=1000, help="records a second, roughly")
    parser.add_argument("--parallelism", type=int, default=2)
    asked = parser.parse_args()
    for kind in ("Source", "SourceFunction"):
        with tempfile.TemporaryDirectory() as folder:
            result = measure(Path(folder), kind, asked.parallelism, asked.rate, asked.seconds)
            print(result, flush=True)


if __name__ == "__main__":
    main()
