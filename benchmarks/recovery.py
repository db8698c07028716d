"""How long output pauses when a worker dies.

A job counts 100,000 keys at full speed, with checkpoints to disk every second and no restart delay.
The time runs from the SIGKILL of one worker until every new worker has a record at its sink. The
counts in those records show that the state was restored.
"""

import argparse
import os
import signal
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from headrace.common import RestartStrategies, Types, WatermarkStrategy
from headrace.datastream import KeyedProcessFunction, RuntimeContext, StreamExecutionEnvironment
from headrace.datastream.connectors.base import Sink, SinkContext, SinkWriter
from headrace.datastream.connectors.number_seq import NumberSequenceSource
from headrace.datastream.state import ValueStateDescriptor

PATIENCE_SECONDS = 120


class Count(KeyedProcessFunction):
    def open(self, runtime_context: RuntimeContext) -> None:
        self.count = runtime_context.get_state(ValueStateDescriptor("count", Types.LONG()))

    def process_element(self, number: int, ctx: KeyedProcessFunction.Context) -> Iterator[int]:
        count = (self.count.value() or 0) + 1
        self.count.update(count)
        yield count


class Witness(Sink):
    """Each writer notes its first record, and each checkpoint that holds every key."""

    def __init__(self, report: Path, parallelism: int) -> None:
        self.report = report
        self.parallelism = parallelism

    def create_writer(self, context: SinkContext) -> SinkWriter:
        return _WitnessWriter(self)

    def commit(self, committable: int) -> None:
        self.note("checkpoint", committable)

    def note(self, kind: str, count: int) -> None:
        with self.report.open("a") as report:
            report.write(f"{kind} {os.getpid()} {time.time()} {count}\n")


class _WitnessWriter(SinkWriter):
    def __init__(self, sink: Witness) -> None:
        self.sink = sink
        self.last = 0

    def write(self, count: int, timestamp: int | None) -> None:
        if not self.last:
            self.sink.note("first", count)
        self.last = count

    def prepare_commit(self, checkpoint_id: int, is_last: bool) -> list[Any]:
        # Each source subtask goes round all the keys, so one of them has been round by now.
        return [self.last] if self.last > self.sink.parallelism else []


def wait_for(report: Path, kind: str, workers: int, since: float) -> dict[int, tuple[float, int]]:
    """The time and the count that each worker noted, by process id."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        rows = [line.split() for line in report.read_text().split("\n")[:-1]]
        found = {
            int(pid): (float(at), int(count))
            for noted, pid, at, count in rows
            if noted == kind and float(at) > since
        }
        if len(found) >= workers:
            return found
        time.sleep(0.05)
    raise SystemExit("the job has ended or stalled")


def measure(folder: Path, keys: int, parallelism: int, kills: int) -> list[float]:
    report = folder / "report.txt"
    report.touch()
    env = StreamExecutionEnvironment.get_execution_environment().set_parallelism(parallelism)
    env.enable_checkpointing(1000).get_checkpoint_config().set_checkpoint_storage_dir(folder)
    env.set_restart_strategy(RestartStrategies.fixed_delay_restart(kills, 0))
    endless = NumberSequenceSource(0, 10**15)
    numbers = env.from_source(endless, WatermarkStrategy.no_watermarks(), "numbers")
    keyed = numbers.key_by(lambda number: f"user-{number % keys}")
    keyed.process(Count()).sink_to(Witness(report, parallelism))
    client = env.execute_async()
    pauses, resumed = [], 0.0
    for kill in range(kills):
        workers = sorted(wait_for(report, "checkpoint", parallelism, resumed))
        killed = time.time()
        os.kill(workers[kill % parallelism], signal.SIGKILL)
        firsts = wait_for(report, "first", parallelism, killed).values()
        if any(count == 1 for _, count in firsts):
            raise SystemExit("a key has lost its count")
        resumed = max(at for at, _ in firsts)
        pauses.append(resumed - killed)
    client.cancel().result()
    return pauses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=100_000)
    parser.add_argument("--kills", type=int, default=10)
    # A single worker would be this very process.
    parser.add_argument("--parallelism", type=int, choices=range(2, 17), default=2, metavar="N")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        pauses = measure(Path(folder), asked.keys, asked.parallelism, asked.kills)
    print(
        f"{asked.keys:,} keys, parallelism {asked.parallelism}, {len(pauses)} kills: output "
        f"resumed after a median of {statistics.median(pauses):.2f} s, at most {max(pauses):.2f} s"
    )


if __name__ == "__main__":
    main()
