"""A source function and an aligned hybrid source with bad records, through kills and rescales."""

import random

import pytest

from support.jobs import committed_lines
from support.processes import Shell

JOB = """
import random, sys, time
from headrace.common import Duration, Encoder, Time, Types, WatermarkStrategy
from headrace.datastream import CheckpointedFunction, ParallelSourceFunction
from headrace.datastream import StreamExecutionEnvironment
from headrace.datastream.connectors.base import BadRecord, Source
from headrace.datastream.connectors.file_system import FileSink, RollingPolicy
from headrace.datastream.connectors.hybrid_source import HybridSource
from headrace.datastream.state import ListStateDescriptor
from headrace.datastream.window import TumblingEventTimeWindows

class Lanes(ParallelSourceFunction, CheckpointedFunction):
    def initialize_state(self, context):
        descriptor = ListStateDescriptor("next", Types.PICKLED_BYTE_ARRAY())
        self.state = context.get_operator_state_store().get_list_state(descriptor)
        task = self.get_runtime_context()
        ours = range(task.get_index_of_this_subtask(), 4, task.get_number_of_parallel_subtasks())
        self.next = dict(self.state.get()) if context.is_restored() else dict.fromkeys(ours, 0)

    def snapshot_state(self, context):
        self.state.update(self.next.items())

    def run(self, ctx):
        while lanes := [lane for lane, number in self.next.items() if number < 3000]:
            for lane in lanes:
                with ctx.get_checkpoint_lock():
                    ctx.collect(f"lane {lane} {self.next[lane]}")
                    self.next[lane] += 1
        while "last" not in sys.argv:
            time.sleep(1)

class Times(Source):
    def __init__(self, start):
        self.start = start

    def list_splits(self, parallelism):
        return ["1", "2", "5"]

    def read(self, split, position):
        for at in range(position or self.start, self.start + 1000, 10):
            bad = [BadRecord("torn", offset=at)] * (at % 100 == 0)
            yield list(range(at, at + 10, int(split))), at + 10, bad

def slowly(record):
    if random.random() < 0.02:
        time.sleep(0.005)
    return record

env = StreamExecutionEnvironment.get_execution_environment().set_parallelism(int(sys.argv[1]))
env.enable_checkpointing(30).get_checkpoint_config().set_checkpoint_storage_dir("checkpoints")
strategy = WatermarkStrategy.for_monotonous_timestamps().with_timestamp_assigner(lambda at, _: at)
builder = HybridSource.builder(Times(0))
for start in (1000, 2000, 3000):
    builder.add_source(Times(start))
times = env.from_source(
    builder.build(), strategy.with_watermark_alignment("all", Duration.of_millis(30)), "times"
)
windows = (
    times.map(slowly).map(lambda at: (at // 100, 1)).key_by(lambda pair: pair[0])
    .window(TumblingEventTimeWindows.of(Time.milliseconds(100)))
    .reduce(lambda a, b: (a[0], a[1] + b[1])).map(lambda pair: "window %d %d" % pair)
)
sink = FileSink.for_row_format("out", Encoder.simple_string_encoder())
lines = env.add_source(Lanes()).map(slowly).union(windows, times.get_bad_records().map(str))
lines.sink_to(sink.with_rolling_policy(RollingPolicy.on_checkpoint_rolling_policy()).build())
env.execute("job")
"""


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(2))
def test_every_record_counts_once(tmp_path, seed):
    expected = [f"lane {lane} {number}" for lane in range(4) for number in range(3000)]
    expected += [f"window {number} 170" for number in range(40)]
    expected += [
        f"split '{at // 1000}/{split}', offset {at}: torn"
        for at in range(0, 4000, 100)
        for split in "125"
    ]
    rng, shell, out = random.Random(seed), Shell(tmp_path), tmp_path / "out"
    try:
        for goal in sorted(rng.sample(range(9000), 8)):
            job = shell.python("-c", JOB, rng.randint(1, 3))
            job.until(lambda goal=goal: len(committed_lines(out)) > goal)
            job.kill()
        assert "left out 120 bad records" in shell.python("-c", JOB, 2, "last").ends().err
    finally:
        shell.close()
    assert sorted(committed_lines(out)) == sorted(expected)
