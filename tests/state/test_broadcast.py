"""Broadcast state. BATCH mode puts the rules first; otherwise the test orders the inputs."""

import pytest

from headrace.common import Types, WatermarkStrategy
from headrace.datastream import (
    BroadcastProcessFunction,
    KeyedBroadcastProcessFunction,
    RuntimeExecutionMode,
)
from headrace.datastream.state import MapStateDescriptor, ValueStateDescriptor
from headrace.errors import JobExecutionError
from support.backends import on
from support.jobs import collect, new_env
from support.scripted import QUICK_CHECKPOINTS, Feed, Ledger

RULES = MapStateDescriptor("rules", Types.STRING(), Types.INT())
COUNT = ValueStateDescriptor("count", Types.INT())


class Sides(BroadcastProcessFunction):
    def __init__(self, on_rule, on_event):
        self.on_rule, self.on_event = on_rule, on_event

    def process_broadcast_element(self, value, ctx):
        self.on_rule(ctx.get_broadcast_state(RULES))

    def process_element(self, value, ctx):
        yield self.on_event(ctx.get_broadcast_state(RULES))


def rule_then_event(function, descriptor=RULES):
    env = new_env().set_runtime_mode(RuntimeExecutionMode.BATCH)
    rules = env.from_collection(["rule"]).broadcast(descriptor)
    return collect(env.from_collection(["event"]).connect(rules).process(function))


def write(rules):
    rules.put("gone", 0)
    rules.clear()
    rules.put_all({"a": 1, "b": 2})
    rules["c"] = 3
    rules.remove("b")


def read(rules):
    return dict(rules.items()), rules.keys(), rules.values(), "b" in rules, rules.is_empty()


@on("filesystem", thorough=["memory", "rocksdb-cramped"])
def test_events_read_what_the_broadcast_side_wrote():
    expected = {"a": 1, "c": 3}, ["a", "c"], [1, 3], False, False
    assert rule_then_event(Sides(write, read)) == [expected]


@pytest.mark.parametrize("change", [lambda rules: rules.put("a", 1), lambda rules: rules.clear()])
@on("filesystem", thorough=["memory", "rocksdb-cramped"])
def test_events_cannot_change_it(change):
    with pytest.raises(JobExecutionError, match="only in process_broadcast_element"):
        rule_then_event(Sides(write, change))


@on("filesystem", thorough=["memory", "rocksdb-cramped"])
def test_a_state_that_was_not_broadcast_is_named():
    other = MapStateDescriptor("other", Types.STRING(), Types.INT())
    with pytest.raises(JobExecutionError, match="no broadcast state 'rules'"):
        rule_then_event(Sides(write, read), other)


class Resettable(KeyedBroadcastProcessFunction):
    def open(self, runtime_context):
        self.count = runtime_context.get_state(COUNT)

    def process_element(self, value, ctx):
        self.count.update((self.count.value() or 0) + 1)
        yield value, self.count.value()

    def process_broadcast_element(self, value, ctx):
        if value == "peek":
            self.count.value()
        counts = {}

        def reset(key, count):
            counts[key] = count.value()
            count.clear()

        ctx.apply_to_keyed_state(COUNT, reset)
        yield counts


@on("filesystem", thorough=["memory", "rocksdb-cramped"])
def test_the_broadcast_side_reaches_the_state_of_every_key(tmp_path, start):
    env, ledger = new_env(QUICK_CHECKPOINTS), Ledger(tmp_path / "out")
    events, resets = Feed(tmp_path / "events", [*"abaa"]), Feed(tmp_path / "resets", ["reset"])
    keyed = env.from_source(events, WatermarkStrategy.no_watermarks(), "events").key_by(str)
    orders = env.from_source(resets, WatermarkStrategy.no_watermarks(), "resets")
    keyed.connect(orders.broadcast(RULES)).process(Resettable()).sink_to(ledger)
    job = start(env)
    for feed, released, results in [(events, 3, 3), (resets, 1, 4), (events, 4, 5)]:
        feed.release(released)
        ledger.wait_for(lambda records, results=results: len(records) == results, job)
    assert ledger.records() == [("a", 1), ("b", 1), ("a", 2), {"a": 2, "b": 1}, ("a", 1)]


@on("filesystem", thorough=["memory", "rocksdb-cramped"])
def test_the_broadcast_side_has_no_current_key():
    env = new_env()
    keyed, orders = env.from_collection(["a"]).key_by(str), env.from_collection(["peek"])
    with pytest.raises(JobExecutionError, match="keyed state and timers can be used only"):
        collect(keyed.connect(orders.broadcast(RULES)).process(Resettable()))
