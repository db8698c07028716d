"""How long checkpoints take under full back-pressure.

An endless source feeds a shuffle, behind which a function takes 5 ms a record. A checkpoint is
timed from its trigger until the slow operator hears that it is complete and on disk.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from headrace.common import WatermarkStrategy
from headrace.datastream import (
    CheckpointedFunction,
    CheckpointListener,
    MapFunction,
    RuntimeContext,
    StreamExecutionEnvironment,
)
from headrace.datastream.connectors.number_seq import NumberSequenceSource
from headrace.datastream.functions import FunctionInitializationContext, FunctionSnapshotContext

SECONDS_PER_RECORD = 0.005


class Slow(MapFunction, CheckpointedFunction, CheckpointListener):
    def __init__(self, report: Path) -> None:
        self.report = report
        self.triggered_ms: dict[int, int] = {}
        self.records = 0

    def initialize_state(self, context: FunctionInitializationContext) -> None:
        pass

    def open(self, runtime_context: RuntimeContext) -> None:
        self.opened = time.monotonic()

    def map(self, number: int) -> int:
        time.sleep(SECONDS_PER_RECORD)
        self.records += 1
        return number

    def snapshot_state(self, context: FunctionSnapshotContext) -> None:
        self.triggered_ms[context.get_checkpoint_id()] = context.get_checkpoint_timestamp()

    def notify_checkpoint_complete(self, checkpoint_id: int) -> None:
        duration_ms = time.time() * 1000 - self.triggered_ms.pop(checkpoint_id)
        busy = self.records * SECONDS_PER_RECORD / (time.monotonic() - self.opened)
        with self.report.open("a") as report:
            report.write(f"{checkpoint_id} {duration_ms} {busy}\n")


def measure(folder: Path, parallelism: int, checkpoints: int) -> str:
    report = folder / "report.txt"
    report.touch()
    env = StreamExecutionEnvironment.get_execution_environment().set_parallelism(parallelism)
    env.enable_checkpointing(1000).get_checkpoint_config().set_checkpoint_storage_dir(folder)
    endless = NumberSequenceSource(0, 10**15)
    numbers = env.from_source(endless, WatermarkStrategy.no_watermarks(), "numbers")
    # At parallelism 1 the shuffle would otherwise be chained away.
    numbers.key_by(lambda number: number).map(Slow(report)).start_new_chain()
    client = env.execute_async()
    result = client.get_job_execution_result()
    while report.read_text().count("\n") < checkpoints * parallelism:
        if result.done():
            result.result()
        time.sleep(0.1)
    client.cancel().result()

    rows = [line.split() for line in report.read_text().splitlines()][: checkpoints * parallelism]
    # The last subtask to hear of a checkpoint gives its duration.
    by_time = sorted(rows, key=lambda row: float(row[1]))
    durations = {number: float(ms) for number, ms, _ in by_time}.values()
    busy = statistics.mean(float(row[2]) for row in rows[-parallelism:])
    return (
        f"parallelism {parallelism}: {len(durations)} checkpoints, "
        f"median {statistics.median(durations):.0f} ms, longest {max(durations):.0f} ms; "
        f"the slow function was busy {busy:.0%} of the time"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoints", type=int, default=20)
    parser.add_argument("--parallelism", type=int, nargs="+", default=[1, 2, 4])
    asked = parser.parse_args()
    for parallelism in asked.parallelism:
        with tempfile.TemporaryDirectory() as folder:
            print(measure(Path(folder), parallelism, asked.checkpoints), flush=True)


if __name__ == "__main__":
    main()
