"""State of every kind finds its new owner when the parallelism changes."""

import json
from collections import Counter

from headrace.common import Types, WatermarkStrategy
from headrace.datastream import (
    CheckpointedFunction,
    KeyedBroadcastProcessFunction,
    ProcessFunction,
)
from headrace.datastream.connectors.base import Source
from headrace.datastream.state import ListStateDescriptor, MapStateDescriptor, ValueStateDescriptor
from support.backends import on
from support.jobs import committed_lines, file_sink, new_env, wait_until

KEYS = 1000
STAGES = 4
RULES = MapStateDescriptor("rules", Types.STRING(), Types.STRING())


class Stages(Source):
    """Each stage is one number for each key. After the last one that is allowed, it waits."""

    def __init__(self, allowed):
        self.allowed = allowed

    def list_splits(self, parallelism):
        return list("0123456")

    def has_finite_splits(self):
        return False

    def read(self, split, position):
        for stage in range(position or 0, self.allowed):
            yield list(range(stage * KEYS + int(split), (stage + 1) * KEYS, 7)), stage + 1
        while self.allowed < STAGES:
            yield [], self.allowed


class Hoard(ProcessFunction, CheckpointedFunction):
    """Says after each start what its two lists held."""

    def __init__(self, report):
        self.report = report

    def initialize_state(self, context):
        store = context.get_operator_state_store()
        self.split = store.get_list_state(ListStateDescriptor("split", Types.LONG()))
        self.union = store.get_union_list_state(ListStateDescriptor("union", Types.LONG()))

    def open(self, runtime_context):
        self.subtask = runtime_context.get_index_of_this_subtask()
        held = sorted(self.split.get()), sorted(self.union.get())
        (self.report / str(self.subtask)).write_text(json.dumps(held))

    def process_element(self, number, ctx):
        self.split.add(number)
        yield number

    def snapshot_state(self, context):
        self.union.update([self.subtask])


class Tally(KeyedBroadcastProcessFunction):
    def open(self, runtime_context):
        self.count = runtime_context.get_state(ValueStateDescriptor("count", Types.LONG()))

    def process_element(self, number, ctx):
        self.count.update((self.count.value() or 0) + 1)
        ctx.timer_service().register_event_time_timer(number)
        yield f"seen {number}"

    def process_broadcast_element(self, rule, ctx):
        ctx.get_broadcast_state(RULES).put("rule", rule)

    def on_timer(self, timestamp, ctx):
        rule = ctx.get_broadcast_state(RULES).get("rule")
        yield f"timer {timestamp} {ctx.get_current_key()} {self.count.value()} {rule}"


@on("filesystem", thorough=["memory", "rocksdb", "rocksdb-cramped", "filesystem-synchronous"])
def test_counts_timers_lists_and_broadcast_state_survive_rescaling(tmp_path):
    out, before = tmp_path / "out", 0
    for stage, parallelism in enumerate([3, 2, 5, 1]):
        report = tmp_path / f"report-{stage}"
        report.mkdir()
        env = new_env({"state.checkpoints.dir": tmp_path / "checkpoints"}, parallelism)
        env.enable_checkpointing(50)
        numbers = env.from_source(Stages(stage + 1), WatermarkStrategy.no_watermarks(), "stages")
        rules = env.from_collection(["once"]).broadcast(RULES)
        keyed = numbers.process(Hoard(report)).key_by(lambda number: f"key{number % KEYS}")
        keyed.connect(rules).process(Tally()).sink_to(file_sink(out))
        client = env.execute_async("rescaled")
        if stage + 1 < STAGES:
            wait_until(lambda stage=stage: len(committed_lines(out)) >= (stage + 1) * KEYS)
            client.stop_with_savepoint(False).result()
        client.get_job_execution_result().result()

        held = [json.loads(path.read_text()) for path in report.iterdir()]
        assert sorted(item for split, _ in held for item in split) == list(range(stage * KEYS))
        assert max(len(split) for split, _ in held) <= stage * KEYS // parallelism + 1
        assert [union for _, union in held] == [list(range(before))] * parallelism
        before = parallelism

    assert Counter(committed_lines(out)) == Counter(
        line
        for n in range(STAGES * KEYS)
        for line in (f"seen {n}", f"timer {n} key{n % KEYS} {STAGES} once")
    )
