"""Joins against the interpreter. Both sides come from one source, in an order that is fixed."""

import pytest

from headrace._engine.worker import outlet
from headrace._engine.worker.gate import Gate
from headrace.common import Row, Time
from headrace.datastream import FlatJoinFunction, OutputTag, ProcessJoinFunction
from headrace.datastream.window import (
    EventTimeSessionWindows,
    SlidingEventTimeWindows,
    TumblingEventTimeWindows,
)
from support.native_events import KEYS, events, timed, with_side_exit
from support.tiers import on_both_tiers
from support.typed_tables import save_between_rows

ms = Time.milliseconds
LATE, WIDE = OutputTag("late"), OutputTag("wide")


@pytest.fixture(autouse=True)
def inputs_in_step(monkeypatch):
    """A gate reads each side up to its next watermark, in turns, and no sender waits for it."""
    take = Gate.take

    def take_in_turns(gate, events_only):
        gate.side = getattr(gate, "side", 0)
        gate._turns.clear()
        gate._turns.append(gate.channels[gate.side])
        taken = take(gate, events_only)
        if taken and not hasattr(taken[1], "values"):
            gate.side = (gate.side + 1) % len(gate.channels)
        return taken

    monkeypatch.setattr(Gate, "take", take_in_turns)
    monkeypatch.setattr(outlet, "FIRST_WINDOW", 1 << 20)
    monkeypatch.setattr(Gate, "give_credit", lambda gate, has_backlog: None)


def sides(env, count=900):
    both = timed(env, events(11, count, keys=4, key=KEYS["str"]))
    left = both.filter(lambda e: e[1] % 2 == 1).map(lambda e: Row(key=e[0], amount=e[1]))
    right = both.filter(lambda e: e[1] % 2 == 0).map(lambda e: {"id": e[0], "tags": [str(e[1])]})
    return left, right


def join_stage(run):
    assert run.error is None
    assert run.records
    stage = [each for each in run.stages if each.has_state][-1]
    assert not stage.deoptimised
    assert stage.interpreted < stage.calls / 5
    return stage


class Changes(ProcessJoinFunction):
    """No pair sees what another has done to its records."""

    def process_element(self, left, right, ctx):
        left["amount"] += 100
        right["tags"].append(left.key)
        gap = ctx.get_right_timestamp() - ctx.get_left_timestamp()
        yield left, right, gap, ctx.get_timestamp()
        if abs(gap) > 50:
            yield WIDE, with_side_exit(left.amount - 100)


def interval_join(env, bounds):
    left, right = sides(env)
    joined = left.key_by(lambda row: row.key).interval_join(right.key_by(lambda each: each["id"]))
    return joined.between(*map(ms, bounds)).side_output_right_late_data(LATE).process(Changes())


@pytest.mark.parametrize("bounds", [(-60, 90), (20, 70), (-70, -20)], ids=str)
def test_interval_join(bounds):
    def build(env):
        pairs = interval_join(env, bounds)
        pairs.get_side_output(WIDE).filter(lambda _: False)
        return pairs

    stage = join_stage(on_both_tiers(build))
    assert stage.side_exits
    assert not any(table.copy().count for table in stage.tables)


@pytest.mark.parametrize("tag", [LATE, WIDE], ids=["late", "the function's"])
def test_side_outputs_of_an_interval_join(tag):
    join_stage(on_both_tiers(lambda env: interval_join(env, (-60, 90)).get_side_output(tag)))


def test_a_snapshot_does_not_see_a_record_put_in_later(monkeypatch):
    writing = save_between_rows(monkeypatch, every=10, rows_at_once=10)
    on_both_tiers(lambda env: interval_join(env, (-60, 90)))
    writing.finish()
    assert writing.checked > 10


class Flat(FlatJoinFunction):
    def join(self, first, second):
        second["tags"].append("joined")
        if first.amount % 3:
            yield first.amount, second


def summary(first, second):
    if first:
        yield sum(row.amount for row in first), len(second), [each["tags"] for each in second]


WINDOWED = {
    "join": (TumblingEventTimeWindows.of(ms(200)), "join", lambda a, b: (a.amount, b["tags"])),
    "flat join": (SlidingEventTimeWindows.of(ms(200), ms(100)), "join", Flat()),
    "co_group": (EventTimeSessionWindows.with_gap(ms(60)), "co_group", summary),
}


@pytest.mark.parametrize(("windows", "how", "function"), WINDOWED.values(), ids=WINDOWED)
def test_window_joins(windows, how, function):
    def build(env):
        left, right = sides(env)
        paired = getattr(left, how)(right).where(lambda row: row.key)
        return paired.equal_to(lambda each: each["id"]).window(windows).apply(function)

    stage = join_stage(on_both_tiers(build))
    assert stage.kernels["fire"].finishes
    assert not any(stage.kernels["fire"].side_exits)


class Amounts(ProcessJoinFunction):
    def process_element(self, left, right, ctx):
        yield left[1], right[1]


def test_a_record_from_the_dawn_of_time_takes_no_other_with_it():
    dawn = 50 - 2**63
    records = [("other", amount, dawn + n) for n, amount in enumerate([1, 2, 7] * 3)]
    records += [("k", 1, 1000), ("k", 2, dawn), ("other", 7, 900), ("k", 4, 1010)]

    def build(env):
        both = timed(env, records)
        left, right = (
            both.filter(lambda e, odd=odd: e[1] % 2 == odd).key_by(lambda e: e[0]) for odd in (1, 0)
        )
        return left.interval_join(right).between(ms(0), ms(90)).process(Amounts())

    assert ("tuple(1, 4)", 1010) in on_both_tiers(build).records
