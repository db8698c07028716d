"""A job whose list, map and join outgrow a row of RocksDB. Do not change what it does.

`python large.py write`, in an empty folder, wrote `format_3_large`: a savepoint and an incremental
checkpoint, both halfway through the input. Without the argument it prints what its state holds.
"""

import sys
import time
from pathlib import Path

from headrace.common import Time, Types, WatermarkStrategy
from headrace.datastream import (
    CheckpointListener,
    ExternalizedCheckpointRetention,
    KeyedProcessFunction,
    ProcessJoinFunction,
    RocksDBStateBackend,
    StreamExecutionEnvironment,
    state,
)
from headrace.datastream.connectors.base import Source

IS_WRITING = sys.argv[1:] == ["write"]
COUNT = 300
ANY = Types.PICKLED_BYTE_ARRAY()


def text(number):
    return f"{number:01000}"


class Halves(Source):
    """The numbers below COUNT, and then that."""

    def list_splits(self, parallelism):
        return ["only"]

    def read(self, split, position):
        if not position:
            yield list(range(COUNT)), 1
        while IS_WRITING:
            yield [], 1
        yield [COUNT], 2


class Hoard(KeyedProcessFunction, CheckpointListener):
    def open(self, runtime_context):
        self.list = runtime_context.get_list_state(state.ListStateDescriptor("list", ANY))
        self.map = runtime_context.get_map_state(state.MapStateDescriptor("map", ANY, ANY))

    def process_element(self, number, ctx):
        if number < COUNT:
            self.list.add(text(number))
            self.map.put((number, "key"), text(number))
        else:
            yield f"list {sum(item == text(n) for n, item in enumerate(self.list.get()))}"
            yield f"map {sum(self.map.get((n, 'key')) == text(n) for n in range(COUNT))}"

    def notify_checkpoint_complete(self, checkpoint_id):
        Path("completed").touch()


class Partners(ProcessJoinFunction):
    def process_element(self, left, right, ctx):
        yield f"joined {int(left)}"


env = StreamExecutionEnvironment.get_execution_environment()
if IS_WRITING:
    env.enable_checkpointing(2000).set_state_backend(RocksDBStateBackend("checkpoints", True))
    retain = ExternalizedCheckpointRetention.RETAIN_ON_CANCELLATION
    env.get_checkpoint_config().set_externalized_checkpoint_retention(retain)
timestamps = WatermarkStrategy.no_watermarks().with_timestamp_assigner(lambda number, _: number)
numbers = env.from_source(Halves(), timestamps, "halves")
numbers.key_by(lambda _: "weir").process(Hoard()).uid("hoard").print()
left = numbers.filter(lambda number: number < COUNT).map(text).key_by(lambda _: 7)
right = numbers.filter(lambda number: number == COUNT).key_by(lambda _: 7)
joined = left.interval_join(right).between(Time.milliseconds(0), Time.seconds(1))
joined.process(Partners()).uid("join").print()
if not IS_WRITING:
    env.execute("large")
else:
    job = env.execute_async("large")
    while not Path("completed").exists():
        time.sleep(0.05)
    Path(job.trigger_savepoint(".").result()).rename("savepoint")
    job.cancel().result()
    Path("completed").unlink()
