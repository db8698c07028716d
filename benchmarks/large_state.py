"""State beyond memory, on RocksDB: memory, restore time, incremental uploads, and one long list.

`keys` fills a ValueState with incompressible values of 1,000 bytes. It then changes 1% of the keys
between checkpoints, restores at parallelism 2, and reads every value back. It does so with a tenth
of the state too. `list` does the same with one ListState. Memory is the peak resident size of the
job's largest process, and a restore lasts from `execute` until every subtask has read a value.
"""

import argparse
import json
import multiprocessing
import random
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from headrace.common import Configuration, Types, WatermarkStrategy
from headrace.datastream import (
    CheckpointedFunction,
    CheckpointListener,
    KeyedProcessFunction,
    StreamExecutionEnvironment,
)
from headrace.datastream.connectors.base import Source
from headrace.datastream.state import ListStateDescriptor, ValueStateDescriptor

VALUE_BYTES = 1000
ROUNDS = 9
POOL = random.Random(1).randbytes(1 << 24)


def value_of(key: int) -> bytes:
    start = key * 1_000_003 % (len(POOL) - VALUE_BYTES)
    return POOL[start : start + VALUE_BYTES]


def keys_of(stage: str, count: int) -> Any:
    if stage.startswith("change"):
        return random.Random(stage).sample(range(count), count // 100)
    return range(256 if stage == "probe" else count)


class Stages(Source):
    """Emits `(stage, key)` for each stage, once a file of that name exists."""

    def __init__(self, folder: Path, stages: list[str], count: int) -> None:
        self.folder, self.stages, self.count = folder, stages, count

    def list_splits(self, parallelism: int) -> list[str]:
        return ["stages"]

    def is_bounded(self) -> bool:
        return False

    def read(self, split: str, position: Any) -> Iterator[tuple[list[Any], Any]]:
        first, done = position or (0, 0)
        for number in range(first, len(self.stages) + 1):
            stage = self.stages[number] if number < len(self.stages) else "never"
            while not (self.folder / stage).exists():
                yield [], (number, done)
            keys = keys_of(stage, self.count)
            for start in range(done, len(keys), 1000):
                yield [(stage, key) for key in keys[start : start + 1000]], (number, start + 1000)
            done = 0
            yield [], (number + 1, 0)


class Keeper(KeyedProcessFunction, CheckpointedFunction, CheckpointListener):
    """Notes how many records of each stage it has seen, and how many checkpoints hold."""

    def __init__(self, folder: Path, one_list: bool) -> None:
        self.folder, self.one_list = folder, one_list
        self.seen: dict[str, int] = {}
        self.at_barrier: dict[int, dict[str, int]] = {}

    def initialize_state(self, context: Any) -> None:
        store = context.get_keyed_state_store()
        self.value = store.get_state(ValueStateDescriptor("value", Types.PICKLED_BYTE_ARRAY()))
        self.items = store.get_list_state(ListStateDescriptor("items", Types.PICKLED_BYTE_ARRAY()))

    def open(self, runtime_context: Any) -> None:
        self.subtask = runtime_context.get_index_of_this_subtask()

    def process_element(self, record: tuple[str, int], ctx: Any) -> None:
        stage, key = record
        self.seen[stage] = self.seen.get(stage, 0) + 1
        if stage == "probe":
            if self.seen[stage] == 1:
                assert self.items.get() if self.one_list else self.value.value()
                (self.folder / f"restored-{self.subtask}").write_text(str(time.time()))
        elif stage != "check":
            (self.items.add if self.one_list else self.value.update)(value_of(key))
        elif not self.one_list:
            assert self.value.value() == value_of(key)
        elif key == 0:
            matches = sum(item == value_of(n) for n, item in enumerate(self.items.get()))
            (self.folder / "matches").write_text(str(matches))

    def snapshot_state(self, context: Any) -> None:
        self.at_barrier[context.get_checkpoint_id()] = dict(self.seen)

    def notify_checkpoint_complete(self, checkpoint_id: int) -> None:
        draft = self.folder / f"draft-{self.subtask}"
        draft.write_text(json.dumps(self.at_barrier[checkpoint_id]))
        draft.rename(self.folder / f"held-{self.subtask}")


class Run:
    def __init__(self, folder: Path, count: int, one_list: bool, parallelism: int) -> None:
        self.folder, self.count = folder, count
        self.stages = ["fill", *(f"change{n}" for n in range(0 if one_list else ROUNDS))]
        settings = Configuration()
        for key, value in {
            "state.backend.type": "rocksdb",
            "state.backend.rocksdb.localdir": folder / "local",
            "execution.checkpointing.dir": folder / "checkpoints",
            "execution.checkpointing.incremental": True,
            "execution.checkpointing.interval": "2 s",
            "execution.checkpointing.externalized-checkpoint-retention": "retain-on-cancellation",
            "restart-strategy.type": "none",
        }.items():
            settings.set_string(key, str(value))
        env = StreamExecutionEnvironment.get_execution_environment(settings)
        source = Stages(folder, [*self.stages, "probe", "check"], count)
        records = env.from_source(source, WatermarkStrategy.no_watermarks(), "stages")
        keyed = records.key_by((lambda _: 0) if one_list else (lambda record: record[1]))
        keyed.process(Keeper(folder, one_list)).set_parallelism(parallelism).uid("keeper")
        self.started = time.time()
        self.job = env.execute_async("large")
        self.uploads: dict[str, int] = {}

    def wait_until(self, condition: Callable[[], Any]) -> None:
        result = self.job.get_job_execution_result()
        while not condition():
            if result.done():
                result.result()
            time.sleep(0.1)

    def checkpoint(self, stage: str) -> int:
        """Run a stage until a checkpoint holds it, and return the bytes uploaded meanwhile."""
        before = sum(self.uploads.values())
        (self.folder / stage).touch()

        def is_held() -> bool:
            for path in self.folder.glob("checkpoints/large/shared/*"):
                with suppress(FileNotFoundError):
                    self.uploads[path.name] = path.stat().st_size
            held = (json.loads(path.read_text()) for path in self.folder.glob("held-*"))
            return sum(each.get(stage, 0) for each in held) == expected

        expected = len(keys_of(stage, self.count))
        self.wait_until(is_held)
        is_held()
        return sum(self.uploads.values()) - before

    def end(self) -> float:
        """The peak memory, in MB."""
        self.job.cancel().result()
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        bytes_per_unit = 1 if sys.platform == "darwin" else 1024
        return max(usage.ru_maxrss for usage in usages) * bytes_per_unit / 1e6


def fill(folder: Path, count: int, one_list: bool) -> None:
    run = Run(folder, count, one_list, parallelism=1)
    run.checkpoint("fill")
    seconds = time.time() - run.started
    uploads = list(map(run.checkpoint, run.stages[1:]))
    memory = run.end()
    full = sum(path.stat().st_size for path in folder.glob("checkpoints/large/shared/*"))
    print(f"  written in {seconds:.1f} s and {memory:.0f} MB; its files have {full / 1e6:,.0f} MB")
    if uploads:
        median, most = statistics.median(uploads) / full, max(uploads) / full
        print(f"  a change of 1% uploads {median:.1%} of that (median), and at most {most:.1%}")


def restore(folder: Path, count: int, one_list: bool) -> float:
    for path in folder.glob("held-*"):
        path.unlink()
    (folder / "probe").touch()
    run = Run(folder, count, one_list, parallelism=2)
    run.checkpoint("probe")
    seconds = max(float(path.read_text()) for path in folder.glob("restored-*")) - run.started
    began = time.time()
    run.checkpoint("check")
    assert not one_list or int((folder / "matches").read_text()) == count
    reading = f"{time.time() - began:.1f} s and {run.end():.0f} MB"
    print(f"  restored at parallelism 2 in {seconds:.1f} s, and read back in {reading}")
    return seconds


def measure(gigabytes: float, one_list: bool, scratch: str | None) -> float:
    print(f"{gigabytes:g} GB in {'one list' if one_list else 'keys'}:", flush=True)
    count = round(gigabytes * 1e9 / VALUE_BYTES)
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory(dir=scratch) as folder, pool:
        pool.submit(fill, Path(folder), count, one_list).result()
        return pool.submit(restore, Path(folder), count, one_list).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["keys", "list"])
    parser.add_argument("--gigabytes", type=float, help="5 for keys, and 2.5 for the list")
    parser.add_argument("--scratch", help="a folder with room for five times the state")
    arguments = parser.parse_args()
    if arguments.what == "list":
        measure(arguments.gigabytes or 2.5, True, arguments.scratch)
        return
    large = arguments.gigabytes or 5
    times = [measure(size, False, arguments.scratch) for size in (large / 10, large)]
    print(f"ten times the state takes {times[1] / times[0]:.1f} times as long to restore")


if __name__ == "__main__":
    main()
