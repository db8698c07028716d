"""Whether a worker's memory follows the size of the input, or the pace of the sink.

A job reads two files, shuffles the lines by 100,000 keys, and sends each key's running count to a
sink, with checkpoints to disk every second. The figure is the peak resident size of the job's
largest process.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from headrace.common import WatermarkStrategy
from headrace.datastream import StreamExecutionEnvironment
from headrace.datastream.connectors.base import Sink, SinkContext, SinkWriter
from headrace.datastream.connectors.file_system import FileSource, StreamFormat

KEYS = 100_000
SLOW_RECORDS_PER_SECOND = 50_000


class Discard(Sink, SinkWriter):
    def __init__(self, is_slow: bool) -> None:
        self.is_slow = is_slow
        self.records = 0

    def create_writer(self, context: SinkContext) -> SinkWriter:
        return self

    def write(self, record: tuple[str, int], timestamp: int | None) -> None:
        self.records += 1
        if self.is_slow and self.records % 100 == 0:
            time.sleep(100 / SLOW_RECORDS_PER_SECOND)


def write_input(folder: Path, records: int) -> None:
    folder.mkdir()
    for part in range(2):
        with (folder / f"{part}.txt").open("w") as file:
            file.writelines(f"user-{n % KEYS},{n}\n" for n in range(part, records, 2))


def peak_megabytes(folder: Path, parallelism: int, is_slow: bool) -> float:
    env = StreamExecutionEnvironment.get_execution_environment().set_parallelism(parallelism)
    env.enable_checkpointing(1000)
    source = FileSource.for_record_stream_format(StreamFormat.text_line_format(), folder).build()
    lines = env.from_source(source, WatermarkStrategy.no_watermarks(), "lines")
    keyed = lines.map(lambda line: (line.partition(",")[0], 1)).key_by(lambda pair: pair[0])
    keyed.reduce(lambda a, b: (a[0], a[1] + b[1])).sink_to(Discard(is_slow))
    with tempfile.TemporaryDirectory() as checkpoints:
        env.get_checkpoint_config().set_checkpoint_storage_dir(checkpoints)
        env.execute()
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return max(usage.ru_maxrss for usage in usages) * bytes_per_unit / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=2_000_000, help="and ten times as many")
    few = parser.parse_args().records
    spawn = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(1, spawn, max_tasks_per_child=1)
    with pool, tempfile.TemporaryDirectory() as scratch:
        for records in (few, 10 * few):
            write_input(Path(scratch, str(records)), records)
        for records, is_slow in (few, False), (10 * few, False), (few, True):
            for parallelism in (1, 2):
                run = pool.submit(peak_megabytes, Path(scratch, str(records)), parallelism, is_slow)
                sink = "slow" if is_slow else "fast"
                case = f"{records:,} records, {sink} sink, parallelism {parallelism}"
                print(f"{case}: {run.result():.0f} MB", flush=True)


if __name__ == "__main__":
    main()
