"""Where compiled code could part from Python, or from its memory."""

import json
import math
from collections import Counter
from dataclasses import dataclass
from datetime import datetime

import pytest

from headrace._engine.effects.analysis import analyse
from headrace.common import Types
from headrace.datastream import KeyedProcessFunction, MapFunction
from headrace.datastream.state import ValueStateDescriptor
from support.tiers import after_sampling

RECORDS = [
    (n % 7 - 2, [n, n + 1, 5][: n % 4], f"w{n % 3}", n / 2 if n % 5 else math.nan)
    for n in range(27)
]


@dataclass
class Point:
    x: float


def counts_nan(n, numbers, word, x):
    return [x, 1.0].count(x)


def compares_lists_with_nan(n, numbers, word, x):
    floats = [x for _ in range(n + 3)]
    return floats == floats, floats <= floats


def compares_objects_with_nan(n, numbers, word, x):
    return Point(x) == Point(x)


def sorts_tuples_with_nan(n, numbers, word, x):
    return sorted([(x, 2), (x, 1)])


def looks_up_an_unhashable_tuple(n, numbers, word, x):
    return (n, numbers) in {"a": 1}


def never_starts_a_generator(n, numbers, word, x):
    _ = (each for each in (numbers if n else None))
    return n


def zips_a_generator_that_reads_a_total(n, numbers, word, x):
    total = 0
    for a, b in zip((total + each for each in numbers), numbers, strict=False):
        total += a * b
    return total


def zips_a_generator_that_pops(n, numbers, word, x):
    pairs = list(zip([0], (numbers.pop() for _ in range(len(numbers) or 1)), strict=False))
    return pairs, numbers


def unpacks_too_many(n, numbers, word, x):
    pulled = []
    try:
        _, _ = (pulled.append(each) for each in range(4))
    except ValueError:
        return pulled


def adds_a_key_while_iterating(n, numbers, word, x):
    fields = {"a": 1}
    if n > 0:
        fields["b"] = 2
    for _ in fields:
        fields["b"] = 3
    return fields


def swaps_a_key_while_iterating(n, numbers, word, x):
    counts = {each: each for each in numbers}
    for key in counts:
        if key < 9:
            del counts[key]
            counts[key + 100] = 2
    return counts


def drops_a_generator_that_catches_all(n, numbers, word, x):
    notes = []

    def watchful():
        try:
            yield 1
        except BaseException:
            notes.append("closed")

    for _ in watchful():
        break
    return notes


def drops_a_generator_with_finally(n, numbers, word, x):
    notes = []

    def tidy():
        try:
            yield 1
        finally:
            notes.append("closed")

    return next(tidy()), notes


def calls_a_method_through_its_class(n, numbers, word, x):
    list.append(numbers, n)
    return numbers, dict.get({"a": n}, "a")


def formats_a_huge_constant(n, numbers, word, x):
    return f"{10**400:f}" if n > 99 else n


def keeps_the_first_of_equal_keys(n, numbers, word, x):
    table = {n: "int", float(n): "float", n == 1: "bool"}
    return list(table.items())


def outgrows_the_scratch_memory(n, numbers, word, x):
    for _ in range(23 if n == 4 else 2):
        word += word
    return len(word), len(word.split("w")) if n < 4 else 0


def outgrows_a_list(n, numbers, word, x):
    return len([n] * (700_000 if n == 4 else 3))


def outgrows_a_dict(n, numbers, word, x):
    return len(dict.fromkeys(range(300 if n == 4 else 3), n))


def repeats_beyond_any_memory(n, numbers, word, x):
    return len(word * (2**62 if n == 4 else 2)), [] * (2**62 if n == 3 else 2)


def loops_for_long(n, numbers, word, x):
    total, limit = 0, 2**22 + 5 if numbers == [21] else 9
    while total < limit:
        total += 1
    return total


def indexes_at_the_edges(n, numbers, word, x):
    far = n * 2**61 - (n > 0)
    parts = word[far:], word[:far], numbers[far:], numbers[-far - 1 :], word.split("w", far)
    return parts, word[far] if n == 2 else ""


def nests_json_deeply(n, numbers, word, x):
    depth = 100_000 if n == 4 else 1
    return len(json.loads("[" * depth + "]" * depth))


@pytest.mark.parametrize(
    "function",
    [
        each
        for each in list(globals().values())
        if getattr(each, "__code__", None) and each.__code__.co_varnames[:2] == ("n", "numbers")
    ],
    ids=lambda each: each.__name__,
)
def test_results_and_errors_are_pythons(function):
    def guarded(record):
        try:
            return function(*record)
        except Exception as error:
            return repr(error)

    run = after_sampling(RECORDS, lambda stream: stream.map(guarded), count=3)
    assert run.error is None
    assert len(run.records) == 27


def test_a_dataclass_is_no_side_effect():
    origin = Point(0.0)
    assert analyse([lambda x: Point(x)]).first is None
    assert analyse([lambda x: x == origin]).first is None


def test_a_method_is_called_on_whatever_its_owner_is():
    records = [{"a": 1, "b": 2}, {"b": 3, "a": 4}, "a"] * 9
    run = after_sampling(
        records, lambda s: s.map(lambda r: r.upper() if r == "a" else r.get("a")), count=3
    )
    assert run.native_calls == 24


def test_a_moment_is_interpolated():
    moments = [datetime(2025, 1, day) for day in range(1, 10)]
    run = after_sampling(moments, lambda s: s.map(lambda moment: "at %s" % moment), count=1)  # noqa: UP031
    assert run.native_calls == 8


@pytest.mark.parametrize("keys", [40, 700])
@pytest.mark.parametrize("new_counts", [dict, Counter])
def test_a_dict_in_state_may_gain_any_number_of_keys(new_counts, keys):
    class Counts(KeyedProcessFunction):
        def open(self, context):
            self.state = context.get_state(ValueStateDescriptor("n", Types.PICKLED_BYTE_ARRAY()))

        def process_element(self, number, ctx):
            counts = self.state.value() or new_counts()
            word = f"é{number * 7 % keys}"
            counts[word] = counts.get(word, 0) + number
            self.state.update(counts)
            yield counts if number % 100 == 0 else len(counts)

    run = after_sampling(list(range(1500)), lambda s: s.key_by(lambda n: n % 2).process(Counts()))
    assert run.error is None
    assert run.native_calls > 400


class Settings(MapFunction):
    def __init__(self, change):
        self.change, self.seen, self.limit, self.factors = change, [0], 0, [1]

    def map(self, number):
        if number == 19:
            self.change(self)
        return len(self.seen), self.limit, number * self.factors[0]


@pytest.mark.parametrize(
    "change",
    [
        lambda settings: settings.seen.append(1),
        lambda settings: setattr(settings, "limit", 1),
        lambda settings: settings.factors.__setitem__(0, 1.0),
    ],
)
def test_a_constant_that_an_interpreted_call_changes_is_noticed_at_once(change):
    run = after_sampling(list(range(60)), lambda stream: stream.map(Settings(change)), count=3)
    assert run.native_calls


def test_a_change_through_a_variable_is_a_side_effect():
    shared = set()

    def note(word):
        seen = shared
        seen.add(word)

    assert analyse([note]).first


class ZipsTimers(KeyedProcessFunction):
    def process_element(self, n, ctx):
        timers = (ctx.timer_service().register_event_time_timer(n * 10 + k) for k in range(5))
        yield len(list(zip(range(2), timers, strict=False)))

    def on_timer(self, timestamp, ctx):
        yield timestamp


def test_zip_sets_no_timers_ahead():
    after_sampling(list(range(70)), lambda s: s.key_by(lambda n: 0).process(ZipsTimers()))
