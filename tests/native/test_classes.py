"""Compiled code calls the methods and descriptors that a user's class defines."""

import functools
from dataclasses import dataclass
from enum import Enum, IntEnum
from typing import NamedTuple

import pytest

from support.tiers import after_sampling, described

RANK = {"debug": 0, "info": 1, "warning": 2, "error": 3}
NUMBERS = list(range(200))


class Level(str, Enum):  # noqa: UP042
    DEBUG, INFO, WARNING, ERROR = RANK

    def __ge__(self, other):
        return RANK[self.value] >= RANK[other.value]

    def __str__(self):
        return self.value.upper()


class Size(IntEnum):
    SMALL, LARGE = 1, 10


class Span(NamedTuple):
    low: int
    high: int

    def __contains__(self, hour):
        return self.low <= hour <= self.high

    def __len__(self):
        return self.high - self.low


class Host(NamedTuple):
    name: str

    def __eq__(self, other):
        return self.name.lower() == other.name.lower()

    def __hash__(self):
        return hash(self.name.lower())


@functools.total_ordering
@dataclass
class Money:
    cents: int

    def __add__(self, other):
        return Money(self.cents + other.cents) if isinstance(other, Money) else NotImplemented

    def __radd__(self, other):
        return Money(self.cents + other)

    def __lt__(self, other):
        return self.cents < other.cents

    def __format__(self, spec):
        return f"{self.cents / 100:.2f} €"

    def __bool__(self):
        return self.cents > 0


class Euros:
    def __set_name__(self, owner, name):
        self.name = name

    def __get__(self, record, owner=None):
        return record.__dict__[self.name] / 100

    def __set__(self, record, euros):
        record.__dict__[self.name] = round(euros * 100)


class Order:
    price = Euros()

    def __init__(self, price):
        self.price = price


class Basket:
    def __init__(self, first, second):
        self.first, self.second = first, second

    def __iter__(self):
        yield self.second
        yield self.first

    def __getitem__(self, index):
        return index * self.first


LEVELS, OFFICE = list(RANK), Span(9, 17)
COMPILED = {
    "an enum's order": lambda n: Level(LEVELS[n % 4]) >= Level.WARNING,
    "its reflection": lambda n: Level.WARNING <= Level(LEVELS[n % 4]),  # noqa: SIM300
    "an enum as text": lambda n: f"{Level(LEVELS[n % 4])} {Level.INFO.title()}",
    "an enum as a number": lambda n: n * Size.LARGE + int(Size.SMALL),
    "a named tuple's `in`": lambda n: n % 24 in OFFICE,
    "a named tuple's length": lambda n: (len(Span(0, n)), bool(Span(n % 2, 1))),
    "equality but not its opposite": lambda n: (Host("a") == Host("A"), Host("a") != Host("A")),
    "operators": lambda n: sum([Money(n), Money(2)]),
    "a derived order": lambda n: (Money(n) >= Money(50), max(Money(n), Money(70))),
    "a format and truth": lambda n: f"{Money(n % 3) or Money(5)}",
    "iteration and indexing": lambda n: ([*Basket(n, 1)], Basket(n, 1)[3]),
}


@pytest.mark.parametrize("name", COMPILED)
def test_a_special_method_is_compiled(name):
    run = after_sampling(NUMBERS, lambda numbers: numbers.map(COMPILED[name]))
    assert [text for text, _ in run.records] == [described(COMPILED[name](n)) for n in NUMBERS]
    assert run.native_calls == 140, run.verdicts


@pytest.mark.parametrize(
    "function",
    [
        lambda n: "%s" % Level(LEVELS[n % 4]),  # noqa: UP031
        lambda n: "%r" % Size(n % 2 * 9 + 1),  # noqa: UP031
        lambda n: Level(LEVELS[n % 4]) % (),
        lambda n: Level(LEVELS[n % 4]).partition(":"),
        lambda n: Level(LEVELS[n % 4]).format(),
    ],
)
def test_a_member_of_an_enum_is_not_taken_for_its_value(function):
    run = after_sampling(NUMBERS, lambda numbers: numbers.map(function))
    assert [text for text, _ in run.records] == [described(function(n)) for n in NUMBERS]


def test_a_descriptor_comes_before_the_attribute_that_it_stores():
    run = after_sampling(NUMBERS, lambda s: s.map(lambda _: Order(8.5)).map(lambda o: o.price * 2))
    assert {text for text, _ in run.records} == {"17.0"}


def test_keys_that_their_class_calls_equal_are_one_key():
    def build(pairs):
        keyed = pairs.key_by(lambda pair: Host(pair[0]))
        return keyed.reduce(lambda a, b: (a[0], a[1] + b[1]))

    assert after_sampling([("a", 1), ("A", 1)] * 100, build).records[-1][0] == "tuple('a', 200)"
