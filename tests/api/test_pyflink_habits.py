"""What PyFlink's documents do not promise, but its jobs rely on. PyFlink 2.3 gave these results."""

import pytest

from headrace.common import Time, Types, WatermarkStrategy
from headrace.datastream import KeyedProcessFunction, window
from headrace.datastream.connectors.number_seq import NumberSequenceSource
from headrace.datastream.state import MapStateDescriptor, StateTtlConfig
from headrace.errors import JobExecutionError
from support.jobs import collect, new_env
from support.scripted import Stateful, WithTimestamp, first_field, timed

NO_TIMESTAMP = -(2**63)
MONOTONOUS = WatermarkStrategy.for_monotonous_timestamps()
FIVES = window.TumblingEventTimeWindows.of(Time.milliseconds(5))


def unstamped():
    return new_env().from_source(NumberSequenceSource(1, 9), MONOTONOUS, "in")


def add(first, second):
    return first[0], first[1] + second[1]


def test_a_source_may_have_a_strategy_but_no_timestamps():
    assert collect(unstamped().process(WithTimestamp())) == [
        (n, NO_TIMESTAMP) for n in range(1, 10)
    ]


def test_such_a_stream_may_get_its_timestamps_later():
    strategy = MONOTONOUS.with_timestamp_assigner(lambda record, _: record[1])
    stamped = unstamped().map(lambda n: ("k", n)).assign_timestamps_and_watermarks(strategy)
    assert collect(stamped.key_by(first_field).window(FIVES).reduce(add)) == [("k", 10), ("k", 35)]


@pytest.mark.parametrize("assigner", [FIVES, window.EventTimeSessionWindows(5)])
def test_until_then_an_event_time_window_refuses_it(assigner):
    with pytest.raises(JobExecutionError, match="a record has no timestamp"):
        collect(unstamped().window_all(assigner).reduce(max))


def test_a_missing_timestamp_reads_as_the_lowest_number():
    later = MONOTONOUS.with_timestamp_assigner(lambda _, previous: previous + 1)
    plain = new_env().from_collection(["a"])
    assert collect(plain.process(WithTimestamp())) == [("a", NO_TIMESTAMP)]
    twice = plain.assign_timestamps_and_watermarks(later).assign_timestamps_and_watermarks(later)
    assert collect(twice.process(WithTimestamp())) == [("a", NO_TIMESTAMP + 2)]


class Fractional(KeyedProcessFunction):
    def process_element(self, value, ctx):
        ctx.timer_service().register_event_time_timer(1000.5)
        ctx.timer_service().register_event_time_timer(2000.5)
        ctx.timer_service().delete_event_time_timer(2000.5)

    def on_timer(self, timestamp, ctx):
        yield repr(timestamp)


def test_a_timer_loses_its_fraction():
    assert collect(new_env().from_collection(["a"]).key_by(str).process(Fractional())) == ["1000"]


def test_a_count_window_has_the_time_of_its_last_record_so_a_time_window_can_follow():
    pairs = timed(new_env(), [("k", n) for n in range(1, 7)]).key_by(first_field).count_window(2)
    totals = pairs.reduce(add)
    assert collect(totals.process(WithTimestamp())) == [
        (("k", 3), 2),
        (("k", 7), 4),
        (("k", 11), 6),
    ]
    assert collect(totals.window_all(FIVES).reduce(add)) == [("k", 10), ("k", 11)]


def firsts(held, value, ctx):
    held.put("x", 1)
    keys = held.keys()
    yield next(keys), next(keys, "end"), next(held.values()), next(held.items())


@pytest.mark.parametrize("expiring", [False, True])
def test_the_views_of_a_map_are_iterators(expiring):
    descriptor = MapStateDescriptor("map", Types.STRING(), Types.INT())
    if expiring:
        descriptor.enable_time_to_live(StateTtlConfig.new_builder(Time.days(1)).build())
    keyed = new_env().from_collection(["a"]).key_by(str)
    assert collect(keyed.process(Stateful(descriptor, firsts))) == [("x", "end", 1, ("x", 1))]
