"""The store between compiled code and the interpreter: what a side exit touches, and the sweep."""

import random

import pytest

from headrace._engine.native import tier
from headrace._engine.native.backend.memory import words_at
from headrace._engine.native.library import expiry
from headrace._engine.native.saving import snapshots
from headrace._engine.native.stages import table_memory
from headrace._engine.native.stages.keyed import KeyedStage
from headrace._engine.native.stages.table_log import LONG_ITEMS
from headrace._engine.native.store import views
from headrace._engine.worker import task
from headrace.common import Duration, Time, WatermarkStrategy
from headrace.datastream import KeyedProcessFunction, ProcessJoinFunction, ProcessWindowFunction
from headrace.datastream import state as states
from headrace.datastream.connectors.base import Source
from headrace.datastream.window import EventTimeSessionWindows, TumblingProcessingTimeWindows
from support.controls import set_clock
from support.jobs import new_env, wait_until
from support.native_events import ANY
from support.scripted import Stateful
from support.tiers import (
    after_sampling,
    compiling_once,
    native_chains,
    on_both_tiers,
    run_on,
    sampled,
    uncompiled,
)
from support.typed_tables import save_between_rows

TIERS = "off", "always"
MAP = states.MapStateDescriptor("s", ANY, ANY)
LIST = states.ListStateDescriptor("s", ANY)
VALUE = states.ValueStateDescriptor("s", ANY)


@pytest.fixture
def boxed(monkeypatch):
    """How many items each read of a view has made into objects."""
    counts, box_all = [], views.box_all
    monkeypatch.setattr(views, "box_all", lambda *a: (counts.append(a[3]), box_all(*a))[1])
    return counts


def one_key(descriptor, use):
    return lambda stream: stream.key_by(lambda _: 0).process(Stateful(descriptor, use))


def hot_key(stream):
    strategy = WatermarkStrategy.for_bounded_out_of_orderness(Duration.of_days(1))
    strategy = strategy.with_timestamp_assigner(lambda n, _: n)
    return stream.assign_timestamps_and_watermarks(strategy).key_by(sometimes_uncompiled_zero)


def sometimes_uncompiled_zero(n):
    return uncompiled(0) if n % 50 == 49 else 0


def stage_of(run):
    [stage] = [each for each in run.stages if each.has_state][-1:]
    assert stage.interpreted > 10
    return stage


# What a side exit touches


def test_a_side_exit_touches_only_the_items_of_a_map_that_it_uses(boxed):
    def count(held, n, ctx):
        held.put(n, [n])
        held.remove(n - 7 if n % 2 else -1)
        if n % 50 == 49:
            (held.get(n // 2) or []).append(n)
            yield uncompiled(held.get(n // 2 - 25)), held.contains(None), held.is_empty()

    stage = stage_of(after_sampling(list(range(3000)), one_key(MAP, count), count=120))
    assert not stage.deoptimised
    assert 0 < sum(boxed) < 8 * stage.interpreted
    assert stage.store.converted_bytes < 1000 * stage.interpreted


def test_a_side_exit_adds_to_a_list_without_reading_it(boxed):
    def gather(held, n, ctx):
        held.add(uncompiled(str(n)) if n % 50 == 49 else str(n))
        if n == 2990:
            yield ",".join(held.get())

    stage = stage_of(after_sampling(list(range(3000)), one_key(LIST, gather)))
    assert (stage.deoptimised, boxed) == (None, [])


class Count(ProcessWindowFunction):
    def process(self, key, context, elements):
        yield len(elements), sum(elements)


def test_a_side_exit_extends_a_long_session_without_reading_it(boxed):
    sessions = EventTimeSessionWindows.with_gap(Time.milliseconds(5))
    run = after_sampling(list(range(3000)), lambda s: hot_key(s).window(sessions).process(Count()))
    assert (len(run.records), stage_of(run).deoptimised, boxed) == (1, None, [])


def test_a_side_exit_reads_only_the_sessions_that_it_can_touch(monkeypatch):
    chance, counts, read_back = random.Random(3), [], views.SessionsView._read_back
    monkeypatch.setattr(
        views.SessionsView,
        "_read_back",
        lambda view, start: (read_back(view, start), counts.append(len(view.latest))),
    )
    times = [4 * n + chance.randrange(40) for n in range(1500)]
    sessions = EventTimeSessionWindows.with_gap(Time.milliseconds(4))
    run = after_sampling(times, lambda s: hot_key(s).window(sessions).reduce(lambda a, b: a + b))
    assert (len(run.records) > 300, stage_of(run).deoptimised) == (True, None)
    assert 0 < max(counts) < 12


class Pairs(ProcessJoinFunction):
    def process_element(self, left, right, ctx):
        yield uncompiled(left) if left % 50 == 49 else left, right


def test_a_side_exit_reads_only_its_partners_in_a_join(boxed):
    def build(stream):
        keyed, bounds = hot_key(stream), (Duration.of_millis(0), Duration.of_millis(2))
        return keyed.interval_join(keyed).between(*bounds).process(Pairs())

    results = [run_on(each, lambda e: build(e.from_collection(range(2000)))) for each in TIERS]
    assert sorted(results[0].records) == sorted(results[1].records)
    assert not stage_of(results[1]).deoptimised
    assert 0 < max(boxed) <= 3


def test_side_exits_that_convert_a_long_value_end_native_code(monkeypatch):
    def gather(held, n, ctx):
        items = held.value() or list(range(20_000))
        items.append(uncompiled(n) if n % 50 == 49 else n)
        held.update(items)
        yield len(items)

    monkeypatch.setattr(tier, "_TOLERATED_SIDE_EXITS", 100)
    batches = [(0, list(range(first, first + 100))) for first in range(0, 3000, 100)]
    run = on_both_tiers(lambda env: one_key(VALUE, gather)(clocked(env, batches)))
    assert "KeyedProcess is native" not in " ".join(run.verdicts)
    assert 0 < sum(stage.interpreted for stage in run.stages if stage.has_state) < 20


# State that stops fitting in the middle of a call


class Several(KeyedProcessFunction):
    """At `odd`, a call changes each state and timer, and leaves something of a new type."""

    def __init__(self, odd):
        self.odd = odd

    def open(self, context):
        self.value = context.get_state(states.ValueStateDescriptor("value", ANY))
        self.list = context.get_list_state(states.ListStateDescriptor("list", ANY))
        self.map = context.get_map_state(states.MapStateDescriptor("map", ANY, ANY))

    def process_element(self, n, ctx):
        timers, is_odd = ctx.timer_service(), n == 150
        timers.delete_event_time_timer(n - 3)
        timers.register_event_time_timer(
            uncompiled(2) ** 70 if is_odd and self.odd == "timer" else n
        )
        timers.register_event_time_timer(n + 1000)
        self.map.remove(n - 30)
        self.map.put(uncompiled(1.5) if is_odd and self.odd == "name" else n, n)
        self.list.add(uncompiled(1.5) if is_odd and self.odd == "item" else n)
        self.value.update(uncompiled(1.5) if is_odd and self.odd == "value" else n)
        yield n

    def on_timer(self, timestamp, ctx):
        if timestamp % 40 == 0 or timestamp < 1000:
            yield timestamp, self.value.value(), self.list.get(), list(self.map.items())


@pytest.mark.parametrize("odd", ["timer", "name", "item", "value", "key"])
def test_nothing_is_lost_when_a_call_leaves_what_the_tables_cannot_hold(odd):
    def key_of(n):
        return uncompiled(0.0) if n == 150 and odd == "key" else n % 3

    run = after_sampling(list(range(200)), lambda s: s.key_by(key_of).process(Several(odd)))
    assert run.native_calls
    assert any(stage.deoptimised for stage in run.stages if stage.has_state)


# The clock


IDLE = set()


class Clocked(Source):
    """Sets the clock for each batch. An endless one then stays idle."""

    def __init__(self, batches, is_endless):
        self.batches, self.is_endless = batches, is_endless

    def is_bounded(self):
        return not self.is_endless

    def read(self, split, position):
        for clock, records in self.batches:
            set_clock(clock)
            yield records, None
            yield [], None
        while self.is_endless:
            IDLE.add(True)
            yield [], None


def clocked(env, batches, is_endless=False):
    return env.from_source(Clocked(batches, is_endless), WatermarkStrategy.no_watermarks(), "in")


class Totals(ProcessWindowFunction):
    def process(self, key, context, elements):
        total = sum(elements)
        yield key, context.window().start, uncompiled(total) if key == 3 else total


@pytest.mark.usefixtures("manual_clock")
def test_side_exits_in_windows_of_processing_time_see_the_operators_own_clock():
    batches = [(30 * n, list(range(60 * n, 60 * n + 60))) for n in range(10)] + [(999, [0])] * 3
    windows = TumblingProcessingTimeWindows.of(Time.milliseconds(100))

    def build(env):
        keyed = clocked(env, batches).key_by(lambda n: uncompiled(n % 5) if n % 7 == 0 else n % 5)
        return keyed.window(windows).process(Totals())

    run = on_both_tiers(build)
    assert (len(run.records), stage_of(run).deoptimised) == (15, None)


def expiring(descriptor, renews=False, shows=False):
    builder = states.StateTtlConfig.new_builder(Time.milliseconds(100))
    builder = builder.update_ttl_on_read_and_write() if renews else builder
    if shows:
        builder.return_expired_if_not_cleaned_up().disable_cleanup_in_background()
    descriptor.enable_time_to_live(builder.build())
    return descriptor


@pytest.mark.usefixtures("manual_clock")
@pytest.mark.parametrize("shows", [False, True])
def test_a_value_that_expires_is_changed_in_place_in_native_code(shows):
    def gather(held, n, ctx):
        if (seen := held.value()) is None:
            held.update({"count": 0})
        else:
            seen["count"] += 1  # which does not renew it
            yield seen["count"]

    descriptor = expiring(states.ValueStateDescriptor("s", ANY), shows=shows)
    batches = [
        (clock, list(range(clock, clock + 30))) for clock in (0, 60, 100, 160, 261, 300, 402)
    ]
    run = on_both_tiers(lambda env: one_key(descriptor, gather)(clocked(env, batches)))
    assert (run.side_exits, run.native_calls > 100) == ([], True)


@pytest.mark.usefixtures("manual_clock")
@pytest.mark.parametrize("shows", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_a_maps_value_that_is_changed_in_place_is_renewed_only_by_put(shows):
    def count(held, n, ctx):
        if (seen := held.get(n % 5)) is None:
            held.put(n % 5, {"count": 0})
        else:
            seen["count"] += 1
            yield seen["count"]
            if n % 5 < 2:
                held.put(n % 5, seen)

    descriptor = expiring(states.MapStateDescriptor("s", ANY, ANY), shows=shows)
    batches = [(clock, list(range(30))) for clock in (0, 60, 100, 160, 261, 300, 402)]
    run = on_both_tiers(lambda env: one_key(descriptor, count)(clocked(env, batches)))
    assert run.native_calls > 100


@pytest.mark.usefixtures("manual_clock")
@pytest.mark.parametrize("renews", [False, True])
def test_the_items_of_a_list_expire_one_by_one_when_the_clock_has_gone_back(renews):
    def gather(held, n, ctx):
        held.add(n)
        if n % 100 == 1:
            yield held.get()

    descriptor = expiring(states.ListStateDescriptor("s", ANY), renews, shows=True)
    clocks = [500, 400, 520, 410, 590, 600, 700, 701]
    batches = [(clock, [clock + 2, clock + 3, 1 if clock > 550 else 0]) for clock in clocks]
    assert on_both_tiers(lambda e: one_key(descriptor, gather)(clocked(e, batches))).native_calls


class Renewing(KeyedProcessFunction):
    """Key 0 has a long map and the others short ones. Some calls take a side exit."""

    def open(self, context):
        self.map = context.get_map_state(expiring(states.MapStateDescriptor("map", ANY, ANY), True))
        self.list = context.get_list_state(expiring(states.ListStateDescriptor("list", ANY), True))

    def process_element(self, n, ctx):
        size = 2 * LONG_ITEMS if ctx.get_current_key() == 0 else 8
        self.map.put(n * 7 % size, str(n))
        self.map.remove(n * 11 % size if n % 9 == 0 else -1)
        if n % 20 < 2:
            self.list.add(n)
        read = self.map.get(n * 13 % size), len(self.list.get()) if n % 40 < 2 else 0
        yield uncompiled(read) if n % 63 == 0 else read


@pytest.mark.thorough
@pytest.mark.usefixtures("manual_clock")
def test_a_snapshot_does_not_see_later_renewals_sweeps_or_side_exits(monkeypatch):
    push, longest = KeyedStage.push, []

    def tick_sweep_and_push(stage, rows, number=0):
        if stage.store and not stage.deoptimised:
            set_clock(now := stage.calls // 100)
            for name in "map", "list":
                stage.store.sweep(name, now - 100)
            if entry := (table := stage.tables[0]).find(0):
                longest.append(words_at(entry)[table.first_value + 3])
        return push(stage, rows, number)

    monkeypatch.setattr(KeyedStage, "push", tick_sweep_and_push)
    monkeypatch.setattr(
        task, "_MINI_BATCH_SECONDS", 60
    )  # or a slow machine would take many more snapshots
    monkeypatch.setattr(snapshots, "BLOCK_BYTES", 4000)
    writing = save_between_rows(monkeypatch, every=25, rows_at_once=100)
    numbers = list(range(20_000))
    with compiling_once(100):
        run = run_on(
            "always",
            lambda env: sampled(env, numbers, 100).key_by(lambda n: n % 5 // 4).process(Renewing()),
        )
    writing.finish()
    assert (run.error, stage_of(run).deoptimised) == (None, None)
    assert writing.checked > 5
    assert max(longest) > LONG_ITEMS


class Remembering(KeyedProcessFunction):
    """Keeps something in three states that expire, and for some keys in one that does not."""

    def open(self, context):
        self.value = context.get_state(expiring(states.ValueStateDescriptor("value", ANY)))
        self.list = context.get_list_state(expiring(states.ListStateDescriptor("list", ANY)))
        self.map = context.get_map_state(expiring(states.MapStateDescriptor("map", ANY, ANY)))
        self.lasting = context.get_state(states.ValueStateDescriptor("lasting", ANY))

    def process_element(self, record, ctx):
        key, text = record
        self.value.update(text)
        self.list.add(text)
        self.map.put(text, key)
        if key == 7:
            self.lasting.update(text)


@pytest.mark.usefixtures("manual_clock")
def test_the_sweep_frees_a_typed_table_while_no_records_come(monkeypatch, start):
    monkeypatch.setattr(table_memory, "SLICE_ENTRIES", 512)
    many = 2 * expiry._UNITS_PER_SLICE // 3  # so that a pass over the lists takes two slices
    batches = [(0, [(key, "old") for key in range(many)]), (50, [(5, "new")])]
    env = new_env({"execution.native-tier": "always"})
    clocked(env, batches, True).key_by(lambda record: record[0]).process(Remembering()).print()
    with native_chains() as chains:
        IDLE.clear()
        start(env)
        wait_until(lambda: IDLE)
        [stage] = [each for each in chains[-1].stages.values() if each.has_state]
        [table] = stage.tables
        assert table.used == many
        full = table.size_in_bytes
        set_clock(100)
        wait_until(lambda: table.used == 2 and table.size_in_bytes < full // 2)
        job_state = [stage.store.look_up(key, 0)[0] for key in (5, 6, 7)]
    assert job_state == [
        {
            ("value", None): {5: ("new", 50)},
            ("list", None): {5: [("new", 50)]},
            ("map", None): {5: {"new": (5, 50)}},
        },
        {},
        {("lasting", None): {7: "old"}},
    ]
