"""Evictors in running windows."""

import pytest

from headrace.common import Time
from headrace.datastream import ProcessWindowFunction, window
from support.jobs import collect, new_env
from support.scripted import first_field, timed

RECORDS = [("k", time) for time in (1, 2, 3, 10, 11, 12)]


class Seen(ProcessWindowFunction):
    def process(self, key, context, elements):
        yield [record[1] for record in elements]


class OddOnesOut(window.Evictor):
    def evict_before(self, elements, size, window, ctx):
        assert size == len(elements)
        elements[:] = [each for each in elements if each.get_timestamp() % 2 == 0]

    def evict_after(self, elements, size, window, ctx):
        del elements[:-1]


def every_second_record(evictor):
    windowed = timed(new_env(), RECORDS).key_by(first_field).window(window.GlobalWindows.create())
    return windowed.trigger(window.CountTrigger.of(2)).evictor(evictor)


@pytest.mark.parametrize(
    ("evictor", "firings"),
    [
        (window.CountEvictor.of(3), [[1, 2], [2, 3, 10], [10, 11, 12]]),
        (window.CountEvictor.of(1, True), [[1, 2], [2, 3, 10], [10, 11, 12]]),
        (window.CountEvictor.of(0), [[], [], []]),
        (window.TimeEvictor.of(Time.milliseconds(8)), [[1, 2], [3, 10], [10, 11, 12]]),
        (window.DeltaEvictor.of(2, lambda a, b: b[1] - a[1]), [[1, 2], [10], [11, 12]]),
        (OddOnesOut(), [[2], [2, 10], [10, 12]]),
    ],
)
def test_what_is_evicted_is_gone_from_later_firings_too(evictor, firings):
    assert collect(every_second_record(evictor).process(Seen())) == firings


def add_times(first, second):
    return first[0], first[1] + second[1]


@pytest.mark.parametrize(("kept", "totals"), [(3, [3, 15, 33]), (0, [])])
def test_a_reduction_covers_only_the_records_that_are_kept(kept, totals):
    reduced = every_second_record(window.CountEvictor.of(kept)).reduce(add_times)
    assert [total for _, total in collect(reduced)] == totals


@pytest.mark.parametrize(
    "assigner",
    [
        window.TumblingEventTimeWindows.of(Time.milliseconds(10)),
        window.EventTimeSessionWindows.with_gap(Time.milliseconds(2)),
    ],
)
def test_an_evictor_works_with_the_assigners_own_trigger(assigner):
    windowed = timed(new_env(), RECORDS).key_by(first_field).window(assigner)
    assert collect(windowed.evictor(window.CountEvictor.of(2)).process(Seen())) == [
        [2, 3],
        [11, 12],
    ]
