"""How long a checkpoint of the heap holds records up, asynchronous and synchronous.

A job fills a ValueState, and then changes random keys as fast as it can. The figure for a
checkpoint is the longest wait between two records, from its barrier to its completion.
"""

import argparse
import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from typing import Any

from headrace.common import Types, WatermarkStrategy
from headrace.datastream import (
    CheckpointedFunction,
    CheckpointListener,
    FsStateBackend,
    KeyedProcessFunction,
    StreamExecutionEnvironment,
)
from headrace.datastream.connectors.base import Source
from headrace.datastream.state import ValueStateDescriptor


class Keys(Source):
    """Each key once, and then random ones, as negative numbers."""

    def __init__(self, count: int) -> None:
        self.count = count

    def list_splits(self, parallelism: int) -> list[str]:
        return ["keys"]

    def is_bounded(self) -> bool:
        return False

    def read(self, split: str, position: Any) -> Iterator[tuple[list[int], Any]]:
        for start in range(0, self.count, 1000):
            yield list(range(start, min(start + 1000, self.count))), None
        while True:
            yield random.choices(range(-self.count + 1, 0), k=1000), None


class Count(KeyedProcessFunction, CheckpointedFunction, CheckpointListener):
    """Emits the longest wait of each checkpoint that has all the keys."""

    def __init__(self, in_place: bool) -> None:
        self.in_place = in_place
        self.is_full = self.is_measuring = False
        self.last = self.longest = 0.0
        self.is_due = False

    def initialize_state(self, context: Any) -> None:
        descriptor = ValueStateDescriptor("count", Types.PICKLED_BYTE_ARRAY())
        self.count = context.get_keyed_state_store().get_state(descriptor)

    def process_element(self, number: int, ctx: Any) -> list[float] | None:
        if self.in_place:
            counts = self.count.value() or [1000]
            counts[0] += 1
            self.count.update(counts)
        else:
            self.count.update((self.count.value() or 1000) + 1)
        self.is_full = number < 0
        now = time.perf_counter()
        self.longest, self.last = max(self.longest, now - self.last), now
        if self.is_due:
            self.is_due = False
            return [self.longest]
        return None

    def snapshot_state(self, context: Any) -> None:
        self.is_measuring, self.longest = self.is_full, 0

    def notify_checkpoint_complete(self, checkpoint_id: int) -> None:
        self.is_due = self.is_measuring


def pauses(
    keys: int, key_of: Any, in_place: bool, is_asynchronous: bool, checkpoints: int
) -> list[float]:
    env = StreamExecutionEnvironment.get_execution_environment()
    env.enable_checkpointing(1000).get_checkpoint_config().set_min_pause_between_checkpoints(500)
    numbers = env.from_source(Keys(keys), WatermarkStrategy.no_watermarks(), "keys")
    with tempfile.TemporaryDirectory() as folder:
        env.set_state_backend(FsStateBackend(folder, is_asynchronous))
        with numbers.key_by(key_of).process(Count(in_place)).execute_and_collect() as results:
            return [next(results) for _ in range(checkpoints)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=2_000_000)
    parser.add_argument("--checkpoints", type=int, default=10)
    arguments = parser.parse_args()
    kinds = {
        "numbers by whole number": (lambda n: abs(n), False),
        "numbers by text": (lambda n: f"user-{abs(n)}", False),
        "lists changed in place, by text": (lambda n: f"user-{abs(n)}", True),
    }
    for kind, job in kinds.items():
        for mode in ("asynchronous", "synchronous"):
            found = pauses(arguments.keys, *job, mode == "asynchronous", arguments.checkpoints)
            median, most = 1000 * statistics.median(found), 1000 * max(found)
            print(f"{kind}, {mode}: {median:.0f} ms (median), at most {most:.0f} ms")


if __name__ == "__main__":
    main()
