"""Records and state on their way between the interpreter and native code."""

import ctypes
from dataclasses import dataclass

import pytest

from headrace._engine.native import tier, types
from headrace._engine.native.backend.memory import Region
from headrace._engine.native.descriptors import packed
from headrace._engine.native.rows import Columns, Rows
from headrace._engine.native.stages.exchange import ExchangeStage
from headrace._engine.worker import task
from headrace.common import Time, Types, WatermarkStrategy
from headrace.common.watermark_strategy import WatermarkGenerator
from headrace.datastream import KeyedProcessFunction
from headrace.datastream.connectors.base import Source
from headrace.datastream.state import ListStateDescriptor, ValueStateDescriptor
from headrace.datastream.window import (
    EventTimeSessionWindows,
    SlidingEventTimeWindows,
    TumblingEventTimeWindows,
)
from support.tiers import after_sampling, compiling_once, on_both_tiers, run_on, uncompiled


@pytest.fixture
def spoiling_freed_memory(monkeypatch):
    free = Region.__del__

    def spoil(region):
        ctypes.memset(region.address, ord("?"), region.size)
        free(region)

    monkeypatch.setattr(Region, "__del__", spoil)


def test_rows_do_not_overtake_what_the_interpreter_left_in_a_lane(monkeypatch):
    monkeypatch.setattr(task, "STEP_SECONDS", 60)
    run = after_sampling(
        list(range(50)), lambda s: s.map(lambda n: n + 1).map(str).start_new_chain(), count=2
    )
    assert any(isinstance(stage, ExchangeStage) and stage.calls for stage in run.stages)


def test_no_record_is_left_between_two_operators_when_the_chain_is_planned_anew():
    def interpreted(value):
        return uncompiled(value)

    def compiled(value):
        pair = value, 1
        return pair

    def build(env):
        values = env.from_collection([*range(700), *"ab" * 350, *[None] * 700]).map(interpreted)
        first = values.map(interpreted).map(compiled)
        values.map(compiled).filter(lambda _: False).print()
        return first

    run = on_both_tiers(build)
    assert len(run.chains) > 1
    assert len(run.records) == 2100


class Previous(KeyedProcessFunction):
    def open(self, runtime_context):
        self.last = runtime_context.get_state(ValueStateDescriptor("last", Types.STRING()))

    def process_element(self, n, ctx):
        yield (self.last.value() or "")[:8]
        self.last.update(str(uncompiled(n)) * 200_000 if n == 150 else f"after {n}")


@pytest.mark.usefixtures("spoiling_freed_memory")
def test_rows_outlive_a_table_that_an_interpreted_call_makes_grow():
    run = after_sampling(list(range(200)), lambda s: s.key_by(lambda n: n % 3).process(Previous()))
    assert run.native_calls
    assert run.side_exits


class Punctual(WatermarkGenerator):
    def on_event(self, event, event_timestamp, output):
        if event[2] % 7 == 0:
            output.emit_watermark(event_timestamp - 25)


class Timeouts(KeyedProcessFunction):
    def open(self, runtime_context):
        self.seen = runtime_context.get_list_state(ListStateDescriptor("seen", Types.LONG()))

    def process_element(self, event, ctx):
        self.seen.add(odd_out(event[2]))
        ctx.timer_service().register_event_time_timer(ctx.timestamp() // 20 * 20)
        if event[2] % 5 == 0:
            ctx.timer_service().delete_event_time_timer(ctx.timestamp() // 20 * 20 - 20)

    def on_timer(self, timestamp, ctx):
        yield ctx.get_current_key(), odd_out(timestamp), list(self.seen.get())
        self.seen.clear()


def odd_out(n):
    return uncompiled(n) if n % 11 == 0 else n


def added(a, b):
    return a[0], a[1], a[2] + odd_out(b[2])


def ms(count):
    return Time.milliseconds(count)


KEEPERS = {
    "timers": lambda s: s.process(Timeouts()),
    "sliding": lambda s: s.window(SlidingEventTimeWindows.of(ms(40), ms(20))).reduce(added),
    "lateness": lambda s: (
        s.window(TumblingEventTimeWindows.of(ms(30))).allowed_lateness(15).reduce(added)
    ),
    "sessions": lambda s: s.window(EventTimeSessionWindows.with_gap(ms(12))).reduce(added),
}


class InBatches(Source):
    def read(self, split, position):
        for first in range(0, 600, 100):
            numbers = range(first, first + 100)
            yield [(f"k{n * n % 5}", 2 * n + n * 37 % 61, n) for n in numbers], None


@pytest.mark.parametrize("keeper", KEEPERS)
def test_state_lasts_through_a_new_plan_and_the_way_back(monkeypatch, keeper):
    def build(env):
        strategy = WatermarkStrategy.for_generator(Punctual)
        strategy = strategy.with_timestamp_assigner(lambda event, _: event[1])
        return KEEPERS[keeper](env.from_source(InBatches(), strategy, "in").key_by(lambda e: e[0]))

    monkeypatch.setattr(tier, "_MAX_PLANS", 2)
    monkeypatch.setattr(tier.Tier, "_needs_new_plan", lambda self, chain: chain.records >= 150)
    with compiling_once(100):
        run = on_both_tiers(build)
    assert run.error is None
    assert [stage.has_state and bool(stage.deoptimised) for stage in run.stages].count(True) == 2
    assert run.native_calls


def test_rows_fit_a_narrower_plan_until_a_field_is_empty():
    optional = [types.join(types.NONE, each) for each in (types.INT, types.STR)]
    own = types.tuple_of(*optional)
    narrow = Columns(types.join(types.tuple_of(types.INT, optional[1]), types.STR))
    values = [(1, "é"), (2, None), (None, "b")]
    words, strings = packed(types.tuple_of(own, types.INT), [*zip(values, [7, 8, 9], strict=True)])
    rows = Rows(Columns(own), words.address, len(values), words, strings)
    recast = rows.part(0, 2).recast(narrow, None).unpacked(0, 2)
    assert (recast.values, [*recast.origins]) == (values[:2], [7, 8])
    assert rows.recast(narrow, None) is None
    assert rows.recast(Columns(types.FLOAT), None) is None


def test_a_class_with_slots_that_travels_by_value_compiles():
    @dataclass(slots=True)
    class Point:
        x: int

    run = run_on("always", lambda env: env.from_collection(range(50)).map(Point).map(lambda p: p.x))
    assert [int(x) for x, _ in run.records] == list(range(50))
    assert run.verdicts[1:3] == ["Map is native"] * 2
