"""`SourceFunction` and `SinkFunction`."""

import threading
import time

import pytest

from headrace.common import Duration, Types, WatermarkStrategy
from headrace.datastream import (
    CheckpointedFunction,
    CheckpointListener,
    ParallelSourceFunction,
    SinkFunction,
    SourceFunction,
)
from headrace.datastream.state import ListStateDescriptor, ValueStateDescriptor
from headrace.datastream.window import Time, TumblingEventTimeWindows
from headrace.errors import InvalidJobError, JobExecutionError
from support.controls import note, noted
from support.jobs import collect, new_env, wait_until
from support.scripted import QUICK_CHECKPOINTS, Ledger, Listed, WithTimestamp, first_field


class Running(SourceFunction):
    def __init__(self, run):
        self._run = run

    def run(self, ctx):
        self._run(ctx)

    def cancel(self):
        note("cancel")

    def close(self):
        note("close")


class Counting(ParallelSourceFunction, CheckpointedFunction):
    """Counts up in each of three lanes, `burst` numbers for each time that it takes the lock."""

    def __init__(self, end, burst=1, fail_at=()):
        self.end, self.burst, self.fail_at = end, burst, fail_at

    def initialize_state(self, context):
        descriptor = ListStateDescriptor("next", Types.PICKLED_BYTE_ARRAY())
        self.state = context.get_operator_state_store().get_list_state(descriptor)
        task = self.get_runtime_context()
        ours = range(task.get_index_of_this_subtask(), 3, task.get_number_of_parallel_subtasks())
        self.next = dict(self.state.get()) if context.is_restored() else dict.fromkeys(ours, 0)

    def snapshot_state(self, context):
        self.state.update(self.next.items())

    def run(self, ctx):
        while lanes := [lane for lane, number in self.next.items() if number < self.end]:
            for lane in lanes:
                try:
                    with ctx.get_checkpoint_lock():
                        self.emit(ctx, lane)
                except OSError:
                    time.sleep(0.05)  # checkpoints come due, and must not save the half-done step
                    raise

    def emit(self, ctx, lane):
        for number in range(self.next[lane], self.next[lane] + self.burst):
            ctx.collect((lane, number))
            if number in self.fail_at and not noted(number):
                note(number)
                raise OSError("the connection is gone")
        self.next[lane] += self.burst


def all_counts(end):
    return [(lane, number) for lane in range(3) for number in range(end)]


def dawdle(record):
    if record[1] % 100 == 0:
        time.sleep(0.001)
    return record


def test_records_keep_their_order_and_are_copied_and_converted(journal):
    def run(ctx):
        reused = [0]
        for reused[0] in range(3):
            ctx.collect(reused)

    stream = new_env().add_source(Running(run), type_info=Types.TUPLE([Types.INT()]))
    assert collect(stream) == [(0,), (1,), (2,)]
    assert journal == ["close"]


def test_only_a_parallel_function_runs_in_parallel():
    with pytest.raises(ValueError, match="cannot run in parallel"):
        new_env().add_source(Running(print)).set_parallelism(2)


def test_batch_mode_refuses_a_function():
    env = new_env({"execution.runtime-mode": "batch"})
    with pytest.raises(InvalidJobError, match="needs bounded input"):
        collect(env.add_source(Running(print)))


@pytest.mark.parametrize(("end", "burst"), [(3000, 1), (12_000, 6000)])
def test_state_is_exact_through_failures_under_the_lock(tmp_path, journal, end, burst):
    env, ledger = new_env(QUICK_CHECKPOINTS), Ledger(tmp_path)
    fail_at = end // 3, end - 7
    env.add_source(Counting(end, burst, fail_at)).map(dawdle).start_new_chain().sink_to(ledger)
    env.execute()
    assert journal == list(fail_at)
    assert sorted(ledger.records()) == all_counts(end)


@pytest.mark.parametrize("drain", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_state_is_exact_through_a_stop_and_a_rescale(tmp_path, drain):
    ledger = Ledger(tmp_path / "out")

    def build(source, parallelism, settings):
        env = new_env({**QUICK_CHECKPOINTS, **settings}, parallelism)
        env.add_source(source).map(dawdle).sink_to(ledger)
        return env

    job = build(Counting(10**9, burst=5000), 1, {}).execute_async()
    ledger.wait_for(bool, job)
    savepoint = job.stop_with_savepoint(drain, str(tmp_path / "saved")).result()
    end = (max(number for _, number in ledger.records()) // 5000 + 3) * 5000
    build(
        Counting(end, burst=5000), 1 + drain, {"execution.state-recovery.path": savepoint}
    ).execute()
    assert sorted(ledger.records()) == all_counts(end)


def test_back_pressure_holds_the_thread_but_not_checkpoints(tmp_path, journal, start):
    def run(ctx):
        while True:
            ctx.collect(0)
            note("emitted")

    env, ledger = new_env(QUICK_CHECKPOINTS), Ledger(tmp_path)
    env.add_source(Running(run)).map(lambda _: time.sleep(0.01)).sink_to(ledger)
    ledger.wait_for(lambda records: len(records) > 10, start(env))
    assert len(journal) < 2100


def test_records_flow_while_the_function_keeps_the_lock(journal, start):
    def run(ctx):
        with ctx.get_checkpoint_lock():
            time.sleep(0.05)
            ctx.collect("through")
            wait_until(lambda: noted("cancel"))

    env = new_env(QUICK_CHECKPOINTS)
    env.add_source(Running(run)).map(note)
    start(env)
    assert wait_until(lambda: noted("through"))


def test_cancel_ends_a_run_that_ignores_it_and_then_closes(journal):
    def run(ctx):
        try:
            while True:
                ctx.collect(0)
        finally:
            wait_until(lambda: noted("cancel"))
            note("left")

    assert new_env().add_source(Running(run)).execute_and_collect(limit=1) == [0]
    wait_until(lambda: noted("close"))
    assert journal == ["cancel", "left", "close"]
    assert "headrace-source" not in [thread.name for thread in threading.enumerate()]


def test_an_error_in_run_fails_the_job_with_its_line():
    with pytest.raises(JobExecutionError, match=r"(?s)'ticks'.*ZeroDivisionError.*1 // 0"):
        collect(new_env().add_source(Running(lambda ctx: 1 // 0), "ticks"))


def test_timestamps_watermarks_and_idleness_fire_windows(journal):
    def timed(ctx):
        for timestamp in (1, 2, 11):
            ctx.collect_with_timestamp(("key", timestamp), timestamp)
        ctx.emit_watermark(9)
        wait_until(lambda: noted("cancel"))

    def silent(ctx):
        ctx.mark_as_temporarily_idle()
        wait_until(lambda: noted("cancel"))

    env = new_env()
    both = env.add_source(Running(timed)).union(env.add_source(Running(silent)))
    windows = both.key_by(first_field).window(TumblingEventTimeWindows.of(Time.milliseconds(10)))
    results = windows.process(Listed()).process(WithTimestamp()).execute_and_collect(limit=1)
    assert results == [(("key", 0, 10, [1, 2]), 9)]


def test_a_function_that_alignment_holds_does_not_block_checkpoints(tmp_path, journal, start):
    def behind(ctx):
        ctx.collect(("behind", 0))
        wait_until(lambda: noted("cancel"))

    strategy = (
        WatermarkStrategy.for_monotonous_timestamps()
        .with_timestamp_assigner(lambda record, _: record[1])
        .with_watermark_alignment("all", Duration.of_millis(5))
    )
    env, ledger = new_env(QUICK_CHECKPOINTS), Ledger(tmp_path)
    for function in (Running(behind), Counting(10**9, burst=6000)):
        env.add_source(function).assign_timestamps_and_watermarks(strategy).sink_to(ledger)
    job = start(env)
    ledger.wait_for(bool, job)
    assert job.trigger_savepoint(str(tmp_path / ".saved")).result()


class Noting(SinkFunction):
    def open(self, runtime_context):
        note("open")

    def invoke(self, value, context):
        note(value, context.timestamp(), context.current_watermark())

    def write_watermark(self, watermark):
        note(watermark.get_timestamp())

    def finish(self):
        note("finish")

    def close(self):
        note("sink closed")


def test_a_sink_function_sees_time_and_its_lifecycle(journal):
    def run(ctx):
        ctx.emit_watermark(3)
        ctx.collect_with_timestamp("a", 5)
        ctx.collect("b")

    env = new_env()
    env.add_source(Running(run)).add_sink(Noting())
    env.execute()
    assert journal[:-1] == [
        "open",
        3,
        ("a", 5, 3),
        ("b", None, 3),
        2**63 - 1,
        "finish",
        "sink closed",
    ]


class Totalling(SinkFunction, CheckpointedFunction, CheckpointListener):
    def initialize_state(self, context):
        self.total = context.get_operator_state_store().get_list_state(
            ListStateDescriptor("total", Types.LONG())
        )
        self.count = context.get_keyed_state_store().get_state(
            ValueStateDescriptor("count", Types.LONG())
        )
        self.sum, self.counts = sum(self.total.get()), {}

    def invoke(self, value):
        self.sum += value[1]
        self.count.update((self.count.value() or 0) + 1)
        self.counts[value[0]] = self.count.value()

    def snapshot_state(self, context):
        self.total.update([self.sum])

    def notify_checkpoint_complete(self, checkpoint_id):
        note("total", self.sum, dict(self.counts))


def test_a_sink_function_has_operator_and_keyed_state_through_a_failure(journal):
    env = new_env(QUICK_CHECKPOINTS)
    stream = env.add_source(Counting(3000, fail_at=[2500])).map(dawdle)
    stream.key_by(first_field).add_sink(Totalling())
    env.execute()
    assert journal[-1] == ("total", 3 * sum(range(3000)), dict.fromkeys(range(3), 3000))
