"""BATCH mode, and AUTOMATIC's choice."""

import pytest

from headrace.common import Types, WatermarkStrategy
from headrace.datastream import (
    BroadcastProcessFunction,
    KeyedCoProcessFunction,
    KeyedProcessFunction,
    RuntimeExecutionMode,
)
from headrace.datastream.state import MapStateDescriptor
from headrace.errors import InvalidJobError
from support.jobs import collect, new_env
from support.scripted import QUICK_CHECKPOINTS, Feed, Ledger, first_field, timed

PAIRS = [("a", 3), ("b", 1), ("a", 2)]


def batch_env(parallelism=1):
    return new_env(parallelism=parallelism).set_runtime_mode(RuntimeExecutionMode.BATCH)


@pytest.mark.parametrize(
    ("mode", "totals"),
    [
        ("STREAMING", [("a", 3), ("a", 5), ("b", 1)]),
        ("BATCH", [("a", 5), ("b", 1)]),
        ("AUTOMATIC", [("a", 5), ("b", 1)]),
    ],
)
def test_with_bounded_input_only_streaming_emits_running_totals(mode, totals):
    env = new_env().set_runtime_mode(RuntimeExecutionMode[mode])
    assert sorted(collect(env.from_collection(PAIRS).key_by(first_field).sum(1))) == totals


def endless_totals(tmp_path, mode):
    feed, ledger = Feed(tmp_path / "in", PAIRS, bounded=False), Ledger(tmp_path / "out")
    feed.release(len(PAIRS))
    env = new_env({**QUICK_CHECKPOINTS, "execution.runtime-mode": mode})
    pairs = env.from_source(feed, WatermarkStrategy.no_watermarks(), "topic")
    pairs.union(env.from_collection([("c", 9)])).key_by(first_field).sum(1).sink_to(ledger)
    return env, ledger


def test_automatic_streams_if_one_source_is_unbounded(tmp_path, start):
    env, ledger = endless_totals(tmp_path, "AUTOMATIC")
    ledger.wait_for(lambda results: len(results) == 4, start(env))
    assert sorted(ledger.records()) == [("a", 3), ("a", 5), ("b", 1), ("c", 9)]


def test_batch_refuses_an_unbounded_source_by_name(tmp_path):
    with pytest.raises(InvalidJobError, match="BATCH mode needs bounded input, but 'topic'"):
        endless_totals(tmp_path, "BATCH")[0].execute()


def test_one_reduction_feeds_its_final_values_to_the_next():
    words = batch_env(2).from_collection([*"abacabd"]).map(lambda word: (word, 1))
    frequencies = words.key_by(first_field).sum(1).map(lambda count: (count[1], 1))
    assert sorted(collect(frequencies.key_by(first_field).sum(1))) == [(1, 2), (2, 1), (3, 1)]


class Arrivals(KeyedCoProcessFunction):
    def process_element1(self, value, ctx):
        yield "first", ctx.timestamp(), ctx.timer_service().current_watermark()

    def process_element2(self, value, ctx):
        yield "second", ctx.timestamp(), ctx.timer_service().current_watermark()


def test_keyed_inputs_are_merged_by_timestamp_with_no_watermark_between():
    env = batch_env()
    both = timed(env, [("k", 4), ("k", 1)]).connect(timed(env, [("k", 3), ("k", 5), ("k", 2)]))
    arrivals = collect(both.key_by(first_field, first_field).process(Arrivals()))
    sides = ["first", "second", "second", "first", "second"]
    assert arrivals == [(side, time, -(2**63)) for time, side in enumerate(sides, start=1)]


NAMES = MapStateDescriptor("names", Types.INT(), Types.STRING())


class Named(BroadcastProcessFunction):
    def process_broadcast_element(self, value, ctx):
        ctx.get_broadcast_state(NAMES).put(*value)

    def process_element(self, value, ctx):
        yield ctx.get_broadcast_state(NAMES).get(value)


def test_broadcast_input_comes_first_however_long_it_is():
    env = batch_env()
    numbers = env.from_collection([4999, 0])
    names = env.from_collection([(number, str(number)) for number in range(5000)])
    assert collect(numbers.connect(names.broadcast(NAMES)).process(Named())) == ["4999", "0"]


class Repeating(KeyedProcessFunction):
    def process_element(self, value, ctx):
        ctx.timer_service().register_processing_time_timer(2**62)
        ctx.timer_service().register_event_time_timer(value[1])

    def on_timer(self, timestamp, ctx):
        yield ctx.time_domain().name, timestamp
        ctx.timer_service().register_processing_time_timer(timestamp + 1)


def test_timers_of_both_kinds_fire_at_the_end_and_a_repeating_one_lets_the_job_end():
    fired = collect(timed(batch_env(), [("k", 7)]).key_by(first_field).process(Repeating()))
    assert fired == [("PROCESSING_TIME", 2**62), ("EVENT_TIME", 7)]
