"""Windows, lateness and session merging, against a model that keeps every record in a list."""

import random
from dataclasses import dataclass

import pytest

from headrace.common import Time
from headrace.datastream import (
    AggregateFunction,
    OutputTag,
    ProcessWindowFunction,
    RuntimeExecutionMode,
    window,
)
from support.jobs import collect, new_env
from support.scripted import WithTimestamp, first_field, timed

SEEDS = range(40)
LATE = OutputTag("late")
END_OF_TIME = 2**63 - 1
ms = Time.milliseconds


@dataclass
class Shape:
    """Sessions have no `slide`. A record's gap is then `size` plus its own `extra`."""

    size: int
    slide: int | None
    offset: int

    def windows_of(self, record):
        _, time, _, extra = record
        if self.slide is None:
            return [(time, time + self.size + extra)]
        starts = range(time - self.size + 1, time + 1)
        return [(s, s + self.size) for s in starts if (s - self.offset) % self.slide == 0]


def model(records, shape, bound, lateness):
    """The firings, as `((key, start, end, numbers), timestamp)`, and the late records."""
    held, firings, late, watermark = {}, [], [], -END_OF_TIME

    def fire(place):
        firings.append(((*place, sorted(held[place])), place[2] - 1))

    def advance(time):
        for place in list(held):
            if watermark < place[2] - 1 <= time:
                fire(place)
            if place[2] - 1 + lateness <= time:
                del held[place]
        return max(watermark, time)

    for record in records:
        key, time, number, _ = record
        is_taken = False
        for start, end in shape.windows_of(record):
            parts = [
                (k, s, e)
                for k, s, e in held
                if k == key and ((s, e) == (start, end) if shape.slide else s <= end and start <= e)
            ]
            start, end = min([start, *(p[1] for p in parts)]), max([end, *(p[2] for p in parts)])
            if end - 1 + lateness > watermark:
                is_taken = True
                held[key, start, end] = [number, *(n for part in parts for n in held.pop(part))]
                if end - 1 <= watermark:
                    fire((key, start, end))
        if not is_taken and time + lateness <= watermark:
            late.append((record, time))
        watermark = advance(time - bound - 1)
    advance(END_OF_TIME)
    return firings, late


class Numbers(AggregateFunction):
    def create_accumulator(self):
        return []

    def add(self, value, accumulator):
        accumulator.append(value[2])
        return accumulator

    def get_result(self, accumulator):
        return accumulator

    def merge(self, acc_a, acc_b):
        acc_a.extend(acc_b)
        return acc_a


class Firing(ProcessWindowFunction):
    def __init__(self, numbers_in):
        self.numbers_in = numbers_in

    def process(self, key, context, elements):
        yield key, context.window().start, context.window().end, sorted(self.numbers_in(elements))


def _nested(first, second):
    return first[0], first[1], (first[2], second[2]), first[3]


def _flat(nest):
    return [nest] if isinstance(nest, int) else [n for part in nest for n in _flat(part)]


FUNCTIONS = [
    lambda windowed: windowed.process(Firing(lambda records: [r[2] for r in records])),
    lambda windowed: windowed.aggregate(Numbers(), Firing(lambda results: results[0])),
    lambda windowed: windowed.reduce(_nested, Firing(lambda results: _flat(results[0][2]))),
]


class OwnSessions(window.EventTimeSessionWindows):
    """A subclass merges through `merge_windows`, as a user's assigner does."""


def draw(kind, rng):
    """The shape, the assigner and the records."""
    size = rng.randint(1, 12)
    if "sessions" in kind:
        shape = Shape(size, None, 0)
        assigner = {
            "sessions": window.EventTimeSessionWindows(size),
            "own sessions": OwnSessions(size),
            "dynamic sessions": window.EventTimeSessionWindows.with_dynamic_gap(
                lambda record: size + record[3]
            ),
        }[kind]
    else:
        slide = size if kind == "tumbling" else rng.randint(1, 14)
        shape = Shape(size, slide, rng.randint(1 - slide, slide - 1))
        assigner = window.SlidingEventTimeWindows.of(ms(size), ms(slide), ms(shape.offset))
        if kind == "tumbling":
            assigner = window.TumblingEventTimeWindows.of(ms(size), ms(shape.offset))
    now, disorder, records = rng.randint(-60, 0), rng.choice([3, 15, 40]), []
    for number in range(80):
        now += rng.choice([0, 1, 1, 2, 9])
        extra = rng.randrange(15) if kind == "dynamic sessions" else 0
        records.append((rng.choice("abc"), now - rng.randrange(disorder), number, extra))
    return shape, assigner, records


def run(env, records, assigner, bound, lateness, function, trigger):
    windowed = timed(env, records, bound).key_by(first_field).window(assigner)
    windowed = windowed.allowed_lateness(lateness).side_output_late_data(LATE)
    results = function(windowed.trigger(trigger) if trigger else windowed)
    late = results.get_side_output(LATE).process(WithTimestamp()).map(lambda r: ("late", r))
    output = collect(results.process(WithTimestamp()).union(late))
    return [r for r in output if r[0] != "late"], [r[1] for r in output if r[0] == "late"]


# Naming the default trigger takes tumbling and sliding windows off their fast path.
@pytest.mark.parametrize(
    ("kind", "trigger"),
    [
        ("tumbling", None),
        ("tumbling", window.EventTimeTrigger()),
        ("sliding", None),
        ("sliding", window.EventTimeTrigger()),
        ("sessions", None),
        ("dynamic sessions", None),
        ("own sessions", None),
    ],
)
def test_firings_and_late_records_match_the_model(kind, trigger):
    late_records = 0
    for seed in SEEDS:
        rng = random.Random(seed)
        shape, assigner, records = draw(kind, rng)
        bound, lateness = rng.choice([0, 2, 10]), rng.choice([0, 0, 1, 7, 30])
        function = FUNCTIONS[seed % len(FUNCTIONS)]
        firings, late = run(new_env(), records, assigner, bound, lateness, function, trigger)
        expected_firings, expected_late = model(records, shape, bound, lateness)
        assert sorted(firings) == sorted(expected_firings), f"seed {seed}"
        assert late == expected_late, f"seed {seed}"
        late_records += len(late)
    assert late_records > 100


@pytest.mark.parametrize("kind", ["tumbling", "sliding", "sessions", "dynamic sessions"])
def test_in_batch_mode_nothing_is_late_and_each_window_fires_once(kind):
    for seed, function in enumerate(FUNCTIONS):
        shape, assigner, records = draw(kind, random.Random(seed))
        env = new_env().set_runtime_mode(RuntimeExecutionMode.BATCH)
        firings, late = run(env, records, assigner, 0, 5, function, None)
        assert (sorted(firings), late) == (sorted(model(records, shape, 10**6, 0)[0]), [])
