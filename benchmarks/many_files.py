"""CPU time to read many files with event time, when they overlap and when many of them wait."""

import argparse
import gzip
import tempfile
import time
from pathlib import Path

from headrace.common import Time, WatermarkStrategy
from headrace.datastream import DataStream, StreamExecutionEnvironment
from headrace.datastream.window import TumblingEventTimeWindows

LINES_IN_SMALL_FILE = 10
TIMED_FILES = 2000


def timestamps_in(folder: Path) -> DataStream:
    env = StreamExecutionEnvironment.get_execution_environment()
    env.enable_checkpointing(1000)
    strategy = WatermarkStrategy.for_monotonous_timestamps()
    times = env.read_text_file(folder).map(lambda line: int(line.partition(",")[0]))
    return times.assign_timestamps_and_watermarks(strategy.with_timestamp_assigner(lambda t, _: t))


def overlapping(folder: Path, files: int, lines: int) -> float:
    """The whole job, on gzip files that all cover the same period."""
    text = "".join(f"{second * 1000},{'log text ' * 8}\n" for second in range(lines // files))
    data = gzip.compress(text.encode(), compresslevel=1)
    for number in range(files):
        (folder / f"{number}.gz").write_bytes(data)
    ones = timestamps_in(folder).map(lambda _: 1).key_by(lambda _: 0)
    counts = ones.window(TumblingEventTimeWindows.of(Time.hours(1))).reduce(lambda a, b: a + b)
    began = time.process_time()
    assert sum(counts.execute_and_collect()) == lines // files * files
    return time.process_time() - began


def waiting(folder: Path, files: int) -> float:
    """The first files of a folder, each of which follows the one before it in time."""
    for number in range(files):
        times = range(number * LINES_IN_SMALL_FILE, (number + 1) * LINES_IN_SMALL_FILE)
        (folder / f"{number:07}").write_text("".join(f"{each}\n" for each in times))
    last = TIMED_FILES * LINES_IN_SMALL_FILE
    marks = timestamps_in(folder).filter(lambda t: t in (0, last))
    with marks.map(lambda _: time.process_time()).execute_and_collect() as results:
        began, ended = next(results), next(results)
    return float(ended - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=2_800_000, help="in the overlapping files")
    parser.add_argument("--overlapping", type=int, nargs="*", default=[60, 70, 700])
    parser.add_argument("--waiting", type=int, nargs="*", default=[4000, 250_000])
    arguments = parser.parse_args()
    for files in arguments.overlapping:
        with tempfile.TemporaryDirectory() as folder:
            seconds = overlapping(Path(folder), files, arguments.lines)
        print(f"{arguments.lines:,} lines in {files:,} overlapping gzip files: {seconds:.2f} s")
    for files in arguments.waiting:
        with tempfile.TemporaryDirectory() as folder:
            seconds = waiting(Path(folder), max(files, TIMED_FILES + 1))
        print(f"the first {TIMED_FILES:,} of {files:,} files: {seconds:.2f} s")


if __name__ == "__main__":
    main()
