"""Where PyFlink departs from Flink's Java API, headrace gives Java's result."""

import time

import pytest

from headrace.common import Time, Types
from headrace.datastream import (
    CheckpointListener,
    KeyedProcessFunction,
    MapFunction,
    RuntimeExecutionMode,
    state,
    window,
)
from support.controls import note, noted, set_clock
from support.jobs import collect, new_env
from support.scripted import QUICK_CHECKPOINTS, Listed, Stateful, WithTimestamp, first_field, timed
from support.stateful_cases import Numbers, add_up

TENS = window.TumblingEventTimeWindows.of(Time.milliseconds(10))


@pytest.mark.parametrize(
    ("finish", "expected"),
    [(lambda w: w.reduce(add_up), ("k", 18, 7)), (lambda w: w.aggregate(Numbers()), [1, 2, 4])],
)
def test_bridging_two_sessions_keeps_the_data_of_both(finish, expected):
    keyed = timed(new_env(), [("k", 0, 1), ("k", 18, 2), ("k", 9, 4)], 100).key_by(first_field)
    assert collect(finish(keyed.window(window.EventTimeSessionWindows(10)))) == [expected]


def test_batch_windows_keep_the_records_of_every_key():
    env = new_env().set_runtime_mode(RuntimeExecutionMode.BATCH)
    keyed = timed(env, [(key, at) for at in (12, 1, 2) for key in "abc"]).key_by(first_field)
    assert sorted(collect(keyed.window(TENS).process(Listed()))) == [
        result for key in "abc" for result in [(key, 0, 10, [1, 2]), (key, 10, 20, [12])]
    ]


class FailsAfterACheckpoint(MapFunction, CheckpointListener):
    """Slow until a checkpoint that holds some records has completed, and then it fails once."""

    records = 0

    def map(self, value):
        note(value)
        self.records += 1
        if not noted("failed"):
            time.sleep(0.01)
        return value

    def notify_checkpoint_complete(self, checkpoint_id):
        if self.records > 10 and not noted("failed"):
            note("failed")
            raise RuntimeError("a planned failure")


def test_a_rolling_sum_and_a_collection_resume_from_the_checkpoint(journal):
    numbers = new_env(QUICK_CHECKPOINTS).from_collection(range(1, 3001))
    totals = collect(numbers.map(FailsAfterACheckpoint()).key_by(lambda _: "all").sum())
    assert totals == [n * (n + 1) // 2 for n in range(1, 3001)]
    assert journal[journal.index("failed") + 1] > 1


def test_expired_state_is_unreadable_whatever_the_cache_size(manual_clock):
    def on_record(held, now, ctx):
        set_clock(now)
        yield held.value()
        if now == 0:
            held.update("written")

    descriptor = state.ValueStateDescriptor("s", Types.STRING())
    descriptor.enable_time_to_live(state.StateTtlConfig.new_builder(Time.seconds(1)).build())
    keyed = new_env({"python.state.cache-size": 1000}).from_collection([0, 999, 1000])
    keyed = keyed.key_by(lambda _: "k")
    assert collect(keyed.process(Stateful(descriptor, on_record))) == [None, "written", None]


def test_a_map_is_empty_once_its_last_entry_is_removed():
    def on_record(held, step, ctx):
        held.put("entry", 1) if step == "put" else held.remove("entry")
        yield held.is_empty()

    descriptor = state.MapStateDescriptor("s", Types.STRING(), Types.INT())
    keyed = new_env().from_collection(["put", "remove"]).key_by(lambda _: "k")
    assert collect(keyed.process(Stateful(descriptor, on_record))) == [False, True]


@pytest.mark.parametrize("assigner", [TENS, window.EventTimeSessionWindows(9)])
def test_a_late_firing_has_the_windows_timestamp(assigner):
    keyed = timed(new_env(), [("k", 1), ("other", 30), ("k", 1)]).key_by(first_field)
    results = keyed.window(assigner).allowed_lateness(100).process(Listed())
    stamps = [stamp for result, stamp in collect(results.process(WithTimestamp())) if "k" in result]
    assert stamps == [9, 9]


class Countdown(KeyedProcessFunction):
    def process_element(self, value, ctx):
        yield value[1]
        if value[1] == 0:
            ctx.timer_service().register_event_time_timer(3)

    def on_timer(self, timestamp, ctx):
        yield f"timer {timestamp}"
        if timestamp > 1:
            ctx.timer_service().register_event_time_timer(timestamp - 1)


def test_due_timers_that_timers_set_fire_under_the_same_watermark():
    env = new_env({"python.fn-execution.bundle.size": 1})
    keyed = timed(env, [("k", 0), ("k", 10), ("k", 20)]).key_by(first_field)
    assert collect(keyed.process(Countdown())) == [0, 10, "timer 3", "timer 2", "timer 1", 20]


class Subtask(MapFunction):
    def map(self, value):
        return value, self.get_runtime_context().get_index_of_this_subtask()


def test_partition_custom_works_under_execute_and_collect():
    numbers = new_env(parallelism=2).from_collection(range(4))
    dealt = numbers.partition_custom(lambda key, count: key % count, lambda number: number + 1)
    assert sorted(collect(dealt.map(Subtask()))) == [(0, 1), (1, 0), (2, 1), (3, 0)]
