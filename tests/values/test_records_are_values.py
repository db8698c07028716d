"""A function may change what it was given or has emitted, and nothing else sees the change."""

from dataclasses import dataclass

import pytest

from headrace.common import Row, Time, Types
from headrace.datastream import (
    AggregateFunction,
    BroadcastProcessFunction,
    CoMapFunction,
    KeyedProcessFunction,
    MapFunction,
    OutputTag,
    ProcessFunction,
    ProcessJoinFunction,
    ProcessWindowFunction,
    window,
)
from headrace.datastream.operators import OneInputStreamOperator
from headrace.datastream.state import ListStateDescriptor, MapStateDescriptor, ValueStateDescriptor
from support.jobs import collect, new_env
from support.scripted import Stateful, first_field, timed

ms = Time.milliseconds
TENS = window.TumblingEventTimeWindows.of(ms(10))
ANYTHING = Types.PICKLED_BYTE_ARRAY()


@pytest.fixture(params=["chained", "unchained"])
def env(request):
    return new_env({"pipeline.operator-chaining.enabled": request.param == "chained"})


def records(env, *times):
    """Each is `("k", time, [time])`, whose list can be changed."""
    return timed(env, [("k", time, [time]) for time in times])


def spoil(record):
    record[2].append("spoiled")
    return record


def lists(stream):
    return [record[2] for record in collect(stream)]


class Spoiler(ProcessFunction, CoMapFunction):
    def process_element(self, value, ctx):
        yield spoil(value)

    def map1(self, value):
        return spoil(value)

    map2 = map1


class KeyedSpoiler(KeyedProcessFunction):
    def process_element(self, value, ctx):
        yield spoil(value)


class SpoilingOperator(OneInputStreamOperator):
    def process_element(self, value, ctx):
        yield spoil(value)


class SpoilingWindow(ProcessWindowFunction):
    def process(self, key, context, elements):
        return [spoil(record) for record in elements]


class SpoilingJoin(ProcessJoinFunction):
    def process_element(self, left, right, ctx):
        yield spoil(left), spoil(right)


class SpoilingBroadcast(BroadcastProcessFunction):
    def process_element(self, value, ctx):
        yield spoil(value)

    process_broadcast_element = process_element


class SpoilingAggregate(AggregateFunction):
    def create_accumulator(self):
        return None

    def add(self, value, accumulator):
        return spoil(value)

    def get_result(self, accumulator):
        return accumulator

    def merge(self, acc_a, acc_b):
        return acc_a


def spoil_both(first, second):
    spoil(second)
    return spoil(first)


def interval_join(stream):
    keyed = stream.key_by(first_field)
    return keyed.interval_join(keyed).between(ms(-5), ms(5)).process(SpoilingJoin())


RULES = MapStateDescriptor("rules", ANYTHING, ANYTHING)
SPOILERS = {
    "map": lambda s: s.map(spoil),
    "lambda": lambda s: s.map(lambda record: record[2].append("spoiled")),
    "map behind a plain one": lambda s: s.map(lambda r: (r[0], r[1], r[2])).map(spoil),
    "flat_map": lambda s: s.flat_map(lambda record: [spoil(record)]),
    "filter": lambda s: s.filter(spoil),
    "process": lambda s: s.process(Spoiler()),
    "co-map": lambda s: s.connect(s).map(Spoiler()),
    "broadcast": lambda s: s.connect(s.broadcast(RULES)).process(SpoilingBroadcast()),
    "key selector": lambda s: s.key_by(lambda record: spoil(record)[0]).map(len),
    "keyed process": lambda s: s.key_by(first_field).process(KeyedSpoiler()),
    "reduce": lambda s: s.key_by(first_field).reduce(spoil_both),
    "window reduce": lambda s: s.key_by(first_field).window(TENS).reduce(spoil_both),
    "window aggregate": lambda s: s.key_by(first_field).window(TENS).aggregate(SpoilingAggregate()),
    "window process": lambda s: s.key_by(first_field).window(TENS).process(SpoilingWindow()),
    "count window": lambda s: s.key_by(first_field).count_window(2).reduce(spoil_both),
    "interval join": interval_join,
    "transform": lambda s: s.transform("spoil", None, SpoilingOperator()),
}


@pytest.mark.parametrize("name", SPOILERS)
def test_a_sibling_branch_does_not_see_a_change(env, name):
    stream = records(env, 1, 2)
    before = stream.map(lambda record: record)
    spoiled = SPOILERS[name](stream).filter(lambda _: False)
    assert sorted(lists(before.union(spoiled, stream))) == [[1], [1], [2], [2]]


@dataclass
class Reading:
    levels: list


class Plain:
    def __init__(self, levels):
        self.levels = levels


@pytest.mark.parametrize("kind", [Reading, Plain, lambda levels: Row(levels=levels)])
def test_each_copy_in_a_union_is_a_record_of_its_own(env, kind):
    def lengthen(record):
        record.levels.append(2)
        return record

    stream = env.from_collection([[1]]).map(kind)
    assert [r.levels for r in collect(stream.union(stream).map(lengthen))] == [[1, 2], [1, 2]]


class Reusing(MapFunction):
    def open(self, runtime_context):
        self.record = ["k", 0, []]

    def map(self, value):
        self.record[2][:] = value[2]
        return self.record


class Contents(ProcessWindowFunction):
    def process(self, key, context, elements):
        yield key, 0, [list(record[2]) for record in elements]


def test_a_function_may_emit_one_object_again_and_again(env):
    assert lists(records(env, 1, 2).map(Reusing())) == [[1], [2]]
    windowed = records(env, 1, 2).map(Reusing()).key_by(first_field).window(TENS)
    assert lists(windowed.process(Contents())) == [[[1], [2]]]


def test_a_generator_may_change_what_it_has_yielded(env):
    def grow(record):
        for _ in range(2):
            yield record
            record[2].append(0)

    assert lists(records(env, 1).flat_map(grow)) == [[1], [1, 0]]


def extend(first, second):
    first[2].extend(second[2])
    return first


def test_a_reduction_in_place_is_changed_neither_downstream_nor_in_its_earlier_results(env):
    totals = records(env, 1, 2, 3).key_by(first_field).reduce(extend)
    assert lists(totals.map(spoil)) == [[1, "spoiled"], [1, 2, "spoiled"], [1, 2, 3, "spoiled"]]
    assert lists(totals) == [[1], [1, 2], [1, 2, 3]]


def emit_first(held, value, ctx):
    if held.value() is None:
        held.update(value)
    yield held.value()


def test_state_that_was_emitted_is_not_changed_downstream(env):
    keyed = records(env, 1, 2).key_by(first_field)
    firsts = keyed.process(Stateful(ValueStateDescriptor("first", ANYTHING), emit_first))
    assert lists(firsts.map(spoil)) == [[1, "spoiled"]] * 2


@pytest.mark.parametrize("trigger", [None, window.EventTimeTrigger()])
def test_overlapping_windows_each_have_their_own_record(env, trigger):
    def sliding():
        keyed = records(env, 6, 7).key_by(first_field)
        windowed = keyed.window(window.SlidingEventTimeWindows.of(ms(10), ms(5)))
        return windowed.trigger(trigger) if trigger else windowed

    assert lists(sliding().reduce(extend)) == [[6, 7], [6, 7]]
    assert lists(sliding().process(SpoilingWindow())) == [[6, "spoiled"], [7, "spoiled"]] * 2


@pytest.mark.parametrize("trigger", [None, window.EventTimeTrigger()])
def test_a_window_that_fires_again_holds_its_records_unchanged(env, trigger):
    def late():
        windowed = records(env, 1, 15, 2).key_by(first_field).window(TENS).allowed_lateness(100)
        return windowed.trigger(trigger) if trigger else windowed

    assert lists(late().process(SpoilingWindow())) == [[n, "spoiled"] for n in (1, 1, 2, 15)]
    totals = lists(late().reduce(extend).map(spoil))
    assert totals == [[1, "spoiled"], [1, 2, "spoiled"], [15, "spoiled"]]


def test_each_pair_of_a_join_has_its_own_records(env):
    stream = records(env, 1, 2)
    joined = stream.join(stream).where(first_field).equal_to(first_field).window(TENS)
    for pairs in (joined.apply(lambda *pair: tuple(map(spoil, pair))), interval_join(stream)):
        lengths = [(len(left[2]), len(right[2])) for left, right in collect(pairs)]
        assert lengths == [(2, 2)] * 4


COPIES = OutputTag("copies")


class AlsoAside(ProcessFunction):
    def process_element(self, value, ctx):
        yield COPIES, value
        yield value
        yield COPIES, value


def test_one_object_in_two_outputs_is_two_records(env):
    main = records(env, 1).process(AlsoAside())
    both = main.map(spoil).union(main.get_side_output(COPIES).map(spoil))
    assert lists(both) == [[1, "spoiled"]] * 3


def test_one_object_yielded_twice_is_two_records(env):
    twice = records(env, 1).flat_map(lambda record: [record, record])
    assert lists(twice.map(spoil)) == [[1, "spoiled"]] * 2


def test_the_scripts_collection_is_not_changed(env):
    given = [("k", 1, [1])] * 2
    assert lists(env.from_collection(given).map(spoil)) == [[1, "spoiled"]] * 2
    assert given == [("k", 1, [1])] * 2


def append_without_update(held, value, ctx):
    if held.value() is None:
        held.update([])
    held.value().append(value[1])
    yield list(held.value())


def test_a_fetched_value_that_is_changed_stays_changed(env):
    function = Stateful(ValueStateDescriptor("times", ANYTHING), append_without_update)
    assert collect(records(env, 1, 2).key_by(first_field).process(function)) == [[1], [1, 2]]


def empty_the_copy(held, value, ctx):
    held.add(value[1])
    held.get().clear()
    yield list(held.get())


def test_the_list_that_list_state_gives_is_a_copy(env):
    function = Stateful(ListStateDescriptor("times", ANYTHING), empty_the_copy)
    assert collect(records(env, 1, 2).key_by(first_field).process(function)) == [[1], [1, 2]]
