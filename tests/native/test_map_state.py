"""Map state against the interpreter, with side exits after a call has changed it."""

import random

import pytest

from headrace.datastream import KeyedProcessFunction
from headrace.datastream.state import MapStateDescriptor, ValueStateDescriptor
from support.native_events import ANY, KEYS, assert_mostly_native, events, timed, with_side_exit
from support.scripted import Stateful
from support.tiers import after_sampling, on_both_tiers, wholly_native


class EveryMethod(KeyedProcessFunction):
    def __init__(self, name):
        self.name = name

    def open(self, context):
        self.calls = context.get_state(ValueStateDescriptor("calls", ANY))
        self.map = context.get_map_state(MapStateDescriptor("map", ANY, ANY))
        self.seen = context.get_map_state(MapStateDescriptor("seen", ANY, ANY))

    def process_element(self, event, ctx):
        amount, name = event[1], self.name(event[2] % 23)
        self.calls.update((self.calls.value() or 0) + 1)
        count, text = self.map.get(name) or (0, "")
        self.map.put(name, (count + 1, text[-9:] + str(amount)))
        self.map.remove(self.name(amount % 23))
        if amount in self.seen:
            del self.seen[amount]
        else:
            self.seen[amount] = None if amount % 2 else [amount, count]
        if amount == 59:
            self.map.clear()
            self.map.put_all([(name, (7, "é"))])
        ctx.timer_service().register_event_time_timer(event[2] // 500 * 500)
        yield with_side_exit(amount), self.map[name], self.map.contains(name), self.map.is_empty()

    def on_timer(self, timestamp, ctx):
        for name, (count, _) in self.map.items():
            if count % 3 == 0:
                self.map.remove(name)
                self.map.put(name, (count + 1, "again"))
        yield list(self.map), list(self.map.values()), list(self.seen.items()), self.calls.value()
        yield next(self.seen.keys(), None), with_side_exit(timestamp // 500 % 16)


NAMES = {
    "int": lambda n: n << 40,
    "str": lambda n: "ключ" * (n % 4) + str(n),
    "mixed": lambda n: None if n == 3 else (str(n % 3), n // 3) if n % 2 else n,
}


@pytest.mark.parametrize("name", NAMES.values(), ids=NAMES)
def test_every_method(name):
    def build(env):
        keyed = timed(env, events(3, keys=4, key=KEYS["str"])).key_by(lambda e: e[0])
        return keyed.process(EveryMethod(name))

    run = on_both_tiers(build)
    assert_mostly_native(run, "KeyedProcess")
    assert "KeyedProcess is native" in run.verdicts


def with_map(use):
    return lambda s: s.key_by(lambda n: n % 2).process(
        Stateful(MapStateDescriptor("m", ANY, ANY), use)
    )


def toggle(held, n, ctx):
    name = f"name {n * n % 9001}"
    if name in held:
        yield n, held[name]
        held.remove(name)
    else:
        held.put(name, str(n))


def test_a_large_map_grows_and_shrinks():
    numbers = random.Random(1).choices(range(100_000), k=30_000)
    assert not wholly_native(lambda env: with_map(toggle)(env.from_collection(numbers))).side_exits


def test_a_call_that_runs_out_of_room_counts_once():
    def count(held, n, ctx):
        held.put(n % 3, (held.get(n % 3) or 0) + 1)
        for _ in range(400):
            yield (held.get(n % 3),) * 40  # three calls fill a buffer

    def build(env):
        return with_map(count)(env.from_collection(range(40))).map(lambda wide: wide[0])

    assert not wholly_native(build).side_exits


@pytest.mark.parametrize("twin", [1.0, True])
def test_a_name_of_another_type_finds_its_equal(twin):
    def count(held, n, ctx):
        held.put(n, (held.get(n) or 0) + 1)
        yield list(held.items())

    numbers = [twin if n == 151 else n % 4 for n in range(200)]
    assert after_sampling(numbers, with_map(count)).native_calls


def test_a_fetched_value_that_is_changed_stays_changed_as_on_the_heap():
    def gather(held, n, ctx):
        if n % 3 not in held:
            held.put(n % 3, [])
        if n % 50 == 49:
            held.get(n % 3).append(n)
        yield list(held.values())

    assert after_sampling(list(range(200)), with_map(gather), count=120).native_calls


@pytest.mark.parametrize(
    "begin",
    [
        iter,
        lambda held: (name for name in held),
        enumerate,
        lambda held: zip(held, held.values(), strict=False),
        lambda held: map(str, held),
        lambda held: filter(None, held),
    ],
    ids=["iter", "generator", "enumerate", "zip", "map", "filter"],
)
def test_an_iterator_has_the_names_of_when_it_was_made(begin):
    def change(held, n, ctx):
        names = begin(held)
        held.put(n % 7, n)
        held.remove(n % 5)
        yield list(names)

    assert after_sampling(list(range(100)), with_map(change)).native_calls


@pytest.mark.parametrize("names", [3, 1000], ids=["replaced", "added"])
def test_zip_does_not_read_ahead_of_changes(names):
    def change(held, n, ctx):
        for step, value in zip(range(3), (held.get(n % names) for _ in range(3)), strict=True):
            if n % 3 and n % names in held:
                held.put(n % names, n + step)
            elif names > 3 or n < 6:
                held.put(n % names, step)
            yield value

    after_sampling(list(range(100)), with_map(change))
