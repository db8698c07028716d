"""A script with keyed state, windows and two file sinks, which a test steers by making files.

Its input trickles in, and cannot end until the file `finish` exists. A file named after one of
FAULTS makes one worker suffer that, once. Each worker leaves `pid-SUBTASK` and `host-SUBTASK`.
"""

import logging
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from headrace.common import Encoder, Time, Types, WatermarkStrategy
from headrace.datastream import KeyedProcessFunction, MapFunction, StreamExecutionEnvironment
from headrace.datastream.connectors.base import Source
from headrace.datastream.connectors.file_system import FileSink, RollingPolicy
from headrace.datastream.state import ValueStateDescriptor
from headrace.datastream.window import TumblingEventTimeWindows

RECORDS = 24_000
SPLITS = 4
KEYS = 13
WINDOW = 200
FAULTS = {
    "raise": lambda: 1 / 0,
    "exit": lambda: sys.exit(0),
    "hang": lambda: time.sleep(3600),
}


class Numbers(Source):
    """Each number is its own timestamp."""

    provides_timestamps = True

    def __init__(self, folder, seconds_per_block):
        self.finish = folder / "finish"
        self.seconds_per_block = seconds_per_block

    def list_splits(self, parallelism):
        return [str(split) for split in range(SPLITS)]

    def has_finite_splits(self):
        return False

    def read(self, split, position):
        numbers, position, due = range(int(split), RECORDS, SPLITS), position or 0, 0
        while position < len(numbers):
            is_held = time.monotonic() < due or position + 5 == len(numbers)
            if is_held and not self.finish.exists():
                yield [], position
            else:
                due = time.monotonic() + self.seconds_per_block
                position += 5
                yield [(n, n) for n in numbers[position - 5 : position]], position


class Trap(MapFunction):
    def __init__(self, folder, seconds_per_record):
        self.folder = folder
        self.seconds_per_record = seconds_per_record

    def open(self, runtime_context):
        subtask = runtime_context.get_index_of_this_subtask()
        (self.folder / f"host-{subtask}").write_text(os.uname().nodename)
        (self.folder / f".pid-{subtask}").write_text(str(os.getpid()))
        (self.folder / f".pid-{subtask}").rename(self.folder / f"pid-{subtask}")
        self.is_slow = self.seconds_per_record and not (self.folder / "finish").exists()

    def map(self, record):
        if self.is_slow:
            time.sleep(self.seconds_per_record)
        if record[0] % 20 == 0:
            for name, fault in FAULTS.items():
                with suppress(FileNotFoundError):
                    (self.folder / name).unlink()
                    fault()
        return record


class Count(KeyedProcessFunction):
    def open(self, runtime_context):
        self.count = runtime_context.get_state(ValueStateDescriptor("count", Types.LONG()))

    def process_element(self, number, ctx):
        self.count.update((self.count.value() or 0) + 1)
        yield number, self.count.value()


def build(env, folder, backpressure=False):
    seconds_per_block = float(os.environ.get("SECONDS_PER_BLOCK", 0.01))
    numbers = Numbers(folder, 0 if backpressure else seconds_per_block)
    watermarks = WatermarkStrategy.for_monotonous_timestamps()
    keyed = env.from_source(numbers, watermarks, "numbers").key_by(lambda n: n % KEYS)
    counts = keyed.process(Count()).name("count").map(Trap(folder, 0.005 * backpressure))
    counts.name("trap").map(lambda each: f"{each[0]} {each[1]}").sink_to(
        FileSink.for_row_format(folder / "out/counts", Encoder.simple_string_encoder())
        .with_rolling_policy(RollingPolicy.on_checkpoint_rolling_policy())
        .build()
    )
    # This sink keeps its files open across checkpoints.
    keyed.window(TumblingEventTimeWindows.of(Time.milliseconds(WINDOW))).reduce(
        lambda a, b: a + b
    ).sink_to(FileSink.for_row_format(folder / "out/sums", Encoder.simple_string_encoder()).build())
    return env


if __name__ == "__main__":
    if os.environ.get("VERBOSE"):
        logging.getLogger("headrace").setLevel(logging.DEBUG)
    env = StreamExecutionEnvironment.get_execution_environment()
    build(env, Path.cwd(), "--backpressure" in sys.argv).execute("counting")
