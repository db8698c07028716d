"""How long `headrace state key` takes, start-up included, in a checkpoint of each backend.

A job fills a ValueState with incompressible values. Its checkpoint is then dropped from the page
cache, where the system allows that, and each look-up is a new process. The heap backend needs
memory for all the state.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from headrace.common import Configuration, Types
from headrace.datastream import KeyedProcessFunction, StreamExecutionEnvironment
from headrace.datastream.connectors.base import Source
from headrace.datastream.state import ValueStateDescriptor
from headrace.savepoint import Savepoint

LOOKUPS = 5


class Keys(Source):
    """Stays open after its last key, and says when a checkpoint holds that."""

    def __init__(self, count: int, covered: Path) -> None:
        self.count, self.covered = count, covered

    def is_bounded(self) -> bool:
        return False

    def read(self, split: str, position: int | None) -> Iterator[tuple[list[str], int]]:
        done = position or 0
        while True:
            first, done = done, min(done + 1000, self.count)
            yield [f"key-{n}" for n in range(first, done)], done

    def notify_checkpoint_complete(self, checkpoint_id: int, positions: Mapping[str, Any]) -> None:
        if self.count in positions.values():
            self.covered.touch()


class Fill(KeyedProcessFunction):
    def __init__(self, value_bytes: int) -> None:
        self.value_bytes = value_bytes

    def open(self, runtime_context: Any) -> None:
        descriptor = ValueStateDescriptor("value", Types.PICKLED_BYTE_ARRAY())
        self.value = runtime_context.get_state(descriptor)

    def process_element(self, value: str, ctx: Any) -> Any:
        self.value.update(os.urandom(self.value_bytes))


def write_checkpoint(folder: Path, backend: str, keys: int, value_bytes: int) -> None:
    configuration = Configuration()
    for key, value in {
        "state.backend.type": backend,
        "state.backend.rocksdb.localdir": str(folder),
        "execution.checkpointing.dir": str(folder),
        "execution.checkpointing.interval": "2 s",
        "execution.checkpointing.min-pause": "2 s",
        "execution.checkpointing.incremental": str(backend == "rocksdb"),
        "execution.checkpointing.externalized-checkpoint-retention": "RETAIN_ON_CANCELLATION",
    }.items():
        configuration.set_string(key, value)
    env = StreamExecutionEnvironment.get_execution_environment(configuration)
    env.add_source(Keys(keys, folder / "covered")).key_by(str).process(Fill(value_bytes)).uid(
        "fill"
    )
    job = env.execute_async("lookup")
    while not (folder / "covered").exists():
        if job.get_job_execution_result().done():
            job.get_job_execution_result().result()
        time.sleep(0.1)
    job.cancel().result()


def drop_from_cache(folder: Path) -> None:
    for path in folder.rglob("*"):
        if path.is_file() and hasattr(os, "posix_fadvise"):
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def time_lookup(job_folder: Path, key: str) -> float:
    drop_from_cache(job_folder)
    command = [sys.executable, "-m", "headrace", "state", "key", job_folder, "fill", key, "--json"]
    began = time.perf_counter()
    printed = subprocess.check_output(command)
    seconds = time.perf_counter() - began
    assert [entry["key"] for entry in json.loads(printed)["entries"]] == [key]
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=5000)
    parser.add_argument("--value-bytes", type=int, default=1000)
    parser.add_argument("--backend", choices=["rocksdb", "hashmap"], action="append")
    asked = parser.parse_args()
    keys = asked.megabytes * 10**6 // asked.value_bytes
    for backend in asked.backend or ["rocksdb", "hashmap"]:
        with tempfile.TemporaryDirectory() as temporary:
            write_checkpoint(Path(temporary), backend, keys, asked.value_bytes)
            job_folder = Path(temporary, "lookup")
            chosen = random.Random(0).sample(range(keys), LOOKUPS)
            seconds = [time_lookup(job_folder, f"key-{n}") for n in chosen]
            print(
                f"{backend}: {Savepoint(job_folder).size / 1e6:,.0f} MB, {keys:,} keys, "
                f"median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s"
            )


if __name__ == "__main__":
    main()
