"""Interval joins, window joins and co-groups."""

import random

import pytest

from headrace.common import Time
from headrace.datastream import (
    FlatJoinFunction,
    OutputTag,
    ProcessJoinFunction,
    RuntimeExecutionMode,
    window,
)
from headrace.errors import JobExecutionError
from support.jobs import collect, new_env
from support.scripted import WithTimestamp, first_field, timed

ms = Time.milliseconds
TENS = window.TumblingEventTimeWindows.of(ms(10))


def sides(records, bound=0, env=None):
    """Records are `(key, time, side)`. One source feeds both sides, and so fixes their order."""
    stream = timed(env or new_env(), records, bound)
    return [stream.filter(lambda record, side=side: record[2] == side) for side in "LR"]


def interval(left, right, lower, upper):
    join = left.key_by(first_field).interval_join(right.key_by(first_field))
    return join.between(ms(lower), ms(upper))


class Times(ProcessJoinFunction):
    def process_element(self, left, right, ctx):
        assert (ctx.get_left_timestamp(), ctx.get_right_timestamp()) == (left[1], right[1])
        yield left[0], left[1], right[1]


@pytest.mark.parametrize("seed", range(12))
def test_an_interval_join_gives_the_pairs_of_a_nested_loop(seed):
    draw = random.Random(seed)
    lower, upper = sorted(draw.randint(-8, 8) for _ in range(2))
    records = [
        (draw.choice("ab"), n // 2 + draw.randrange(5), draw.choice("LR")) for n in range(99)
    ]
    env = new_env({"python.fn-execution.bundle.size": 1})
    if seed % 4 == 3:
        env.set_runtime_mode(RuntimeExecutionMode.BATCH)
    join = interval(*sides(records, 5, env), lower, upper)
    if seed & 1:
        join, lower = join.lower_bound_exclusive(), lower + 1
    if seed % 3 == 0:
        join, upper = join.upper_bound_exclusive(), upper - 1
    assert sorted(collect(join.process(Times()).process(WithTimestamp()))) == sorted(
        ((left[0], left[1], right[1]), max(left[1], right[1]))
        for left in records
        for right in records
        if (left[0], left[2], right[2]) == (right[0], "L", "R")
        and lower <= right[1] - left[1] <= upper
    )


STRAGGLERS = [("k", 100, "L"), ("k", 101, "R"), ("k", 50, "L"), ("k", 60, "R")]


def stragglers():
    stream = timed(new_env(), STRAGGLERS)
    return interval(stream, stream, 1, 1000)


def test_an_interval_join_sends_each_sides_late_records_to_its_tag():
    left, right = OutputTag("left"), OutputTag("right")
    join = stragglers().side_output_left_late_data(left).side_output_right_late_data(right)
    pairs = join.process(Times())
    late = [pairs.get_side_output(t).map(lambda r, t=t: (t.tag_id, r[1])) for t in (left, right)]
    results = collect(pairs.union(*late))
    assert set(results) == {
        ("k", 100, 101),
        ("left", 50),
        ("left", 60),
        ("right", 50),
        ("right", 60),
    }


def test_an_interval_join_counts_the_late_records_that_it_drops(diagnostics):
    assert collect(stragglers().process(Times())) == [("k", 100, 101)]
    assert "4 late records" in diagnostics.text


def test_an_interval_join_needs_timestamps():
    stream = new_env().from_collection([("k", 1)])
    with pytest.raises(JobExecutionError, match="interval join needs timestamps"):
        collect(interval(stream, stream, 0, 1).process(Times()))


RECORDS = [
    ("a", 1, "L"),
    ("a", 2, "R"),
    ("b", 3, "L"),
    ("a", 4, "L"),
    ("a", 9, "R"),
    ("a", 10, "R"),
]


def paired(pairing, assigner=TENS):
    left, right = sides(RECORDS)
    return getattr(left, pairing)(right).where(first_field).equal_to(first_field).window(assigner)


def test_a_window_join_pairs_within_a_key_and_a_window_at_the_windows_time():
    pairs = paired("join").apply(lambda left, right: (left[1], right[1]))
    assert sorted(collect(pairs.process(WithTimestamp()))) == [
        ((left, right), 9) for left in (1, 4) for right in (2, 9)
    ]


class Rising(FlatJoinFunction):
    def open(self, runtime_context):
        self.times = 2

    def join(self, first, second):
        return [(first[1], second[1])] * self.times if first[1] < second[1] else None


def test_a_flat_join_is_opened_and_gives_any_number_of_results():
    assert sorted(collect(paired("join").apply(Rising()))) == sorted([(1, 2), (1, 9), (4, 9)] * 2)


def both_times(left, right):
    yield sorted(record[1] for record in left), sorted(record[1] for record in right)


def test_a_co_group_also_sees_a_side_without_partners():
    assert sorted(collect(paired("co_group").apply(both_times))) == [
        ([], [10]),
        ([1, 4], [2, 9]),
        ([3], []),
    ]


def test_records_of_either_side_hold_a_session_together():
    sessions = paired("co_group", window.EventTimeSessionWindows.with_gap(ms(2)))
    assert sorted(collect(sessions.apply(both_times))) == [([], [9, 10]), ([1, 4], [2]), ([3], [])]


def test_each_side_of_a_join_has_its_own_key_selector():
    env = new_env()
    left, right = timed(env, [("a", 1), ("b", 2)]), timed(env, [("x", 3, "b")])
    joined = left.join(right).where(first_field).equal_to(lambda record: record[2]).window(TENS)
    assert collect(joined.apply(lambda *pair: pair)) == [(("b", 2), ("x", 3, "b"))]
