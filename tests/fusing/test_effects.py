import copy
import dataclasses
import enum
import functools
import heapq
import itertools
import json
import logging
import operator
import os
import random
import re
import subprocess
import time
import urllib.parse
import urllib.request
from collections import Counter, defaultdict
from datetime import datetime, timezone
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import pytest

from headrace._engine.effects.analysis import analyse, is_self_contained
from headrace._engine.effects.nodes import Holder

SEPARATORS = (",", ";")
NUMBER = re.compile(r"\d+")
SEEN = []


def parse(line):
    return [float(cell) for cell in line.split(SEPARATORS[0]) if NUMBER.match(cell)]


def remember(record):
    SEEN.append(record)


def remember_last(record):
    global LAST
    LAST = record


def keeper():
    last = None

    def keep(record):
        nonlocal last
        last = record

    return keep


class Mapper:
    def alone(self, line):
        return json.loads(line)

    def keeping(self, record):
        self.last = record

    def keeping_inside(self, records):
        return [self.keeping(record) for record in records]


@pytest.mark.parametrize("function", [parse, lambda line: parse(line)[0], Mapper().alone, int])
def test_a_function_with_nothing_mutable_in_reach_is_self_contained(function):
    assert is_self_contained(function)


@pytest.mark.parametrize(
    "function",
    [
        remember,
        remember_last,
        keeper(),
        lambda record: remember(record),
        lambda records: [remember(record) for record in records],
        lambda record, seen=[]: seen.append(record),
        lambda record: globals().update(last=record),
        lambda record: os.environ.update(record),
        Mapper().keeping,
        Mapper().keeping_inside,
        SEEN.append,
    ],
)
def test_a_function_that_could_keep_a_record_is_not(function):
    assert not is_self_contained(function)


# Side effects

LOG = logging.getLogger("effects")
RATES = {"eur": 1.0, "usd": 0.9}
USERS = {n: {"name": str(n), "tags": []} for n in range(500)}
GROUPS = defaultdict(list)
NUMBERS = itertools.count()
RULES = {"even": lambda n: n % 2 == 0, "large": lambda n: n > 9}
ACTIONS = {"keep": lambda n: n, "show": print}
POST = functools.partial(urllib.request.urlopen, timeout=1)
SECOND = operator.itemgetter(1)


class Level(enum.Enum):
    LOW, HIGH = 1, 2

    def describe(self):
        return self.name.lower()


class Span(NamedTuple):
    low: int
    high: int

    def __contains__(self, hour):
        return self.low <= hour <= self.high


@dataclasses.dataclass
class Order:
    cents: int
    lines: list = dataclasses.field(default_factory=list)

    @property
    def euros(self):
        return self.cents / 100

    def total(self):
        return self.euros + len(self.lines)

    def save(self):
        Path("orders").write_text(str(self))


class Noisy:
    def __add__(self, other):
        print(other)


class Lazy:
    @property
    def page(self):
        return urllib.request.urlopen("http://127.0.0.1:1")


class Audited:
    def __set__(self, record, value):
        SEEN.append(value)


class Account:
    balance = Audited()

    def __init__(self, balance):
        self.balance = balance


class Base:
    def check(self, n):
        return os.system("true")


class Derived(Base):
    def check(self, n):
        return super().check(n)


@functools.cache
def square(n):
    return n * n


@functools.cache
def fetched(url):
    return urllib.request.urlopen(url)


def builds_its_own(record):
    rows, counts = [], Counter()
    for word in record.split():
        heapq.heappush(rows, word)
        counts[word] += 1
    copied = dict(USERS[1])
    copied["name"] = copied["name"] + "!"
    return rows, counts.most_common(1), copied


def through_an_alias(n):
    rows = []
    same = rows
    same.append(USERS[n])
    rows[0]["tags"].append(n)


def through_a_loop(n):
    for _, user in sorted(USERS.items()):
        user.clear()


def through_a_helper(n):
    def push(items):
        items += [n]

    push(USERS.get(n)["tags"])


def imports_inside(n):
    import socket

    return socket.gethostname()


def on_a_rare_path(n):
    try:
        return 1 / n
    except ZeroDivisionError:
        LOG.warning("a zero")


PURE = {
    "parsing": parse,
    "local containers": builds_its_own,
    "a table": lambda r: RATES.get(r["currency"], 1.0) * USERS[r["user"]]["name"].count("1"),
    "addresses": lambda url: urllib.parse.urlsplit(url).netloc.lower(),
    "dates": lambda t: datetime.fromtimestamp(t, timezone.utc).strftime("%H"),  # noqa: UP017
    "decimals": lambda text: Decimal(text).quantize(Decimal("0.01")),
    "a table of functions": lambda n: [name for name, rule in RULES.items() if rule(n)],
    "a class with a method that is not called": lambda n: Order(n).total(),
    "a copy": lambda n: copy.deepcopy(Order(n)).total(),
    "enums": lambda n: (Level(n).describe(), Level.LOW.describe(), [e.value for e in Level]),
    "a named tuple": lambda n: n in Span(9, 17)._replace(low=8),
    "getters": lambda rows: sorted(rows, key=SECOND) + sorted(rows, key=operator.itemgetter(0)),
    "a cache": lambda n: square(n),
    "an error": lambda n: ValueError(f"{n} is wrong"),
    "a builtin": str.upper,
}
EFFECTFUL = {
    "a request": lambda url: urllib.request.urlopen(url),
    "a partial": lambda url: POST(url),
    "a cached request": lambda url: fetched(url),
    "a callback": lambda urls: list(map(urllib.request.urlopen, urls)),
    "a keyword's callback": lambda text: json.loads(text, object_hook=print),
    "a table of functions": lambda r: ACTIONS[r[0]](r[1]),
    "a file": lambda r: json.dump(r, open("out", "w")),  # noqa: SIM115
    "a path": lambda name: Path(name).replace("other"),
    "a process": lambda words: subprocess.run(words),
    "the clock": lambda _: time.time(),
    "the date": lambda _: datetime.now(),
    "chance": lambda _: random.random(),
    "the environment": lambda name: os.environ[name],
    "a log": on_a_rare_path,
    "an import": imports_inside,
    "a method of a record": lambda record: record.send(),
    "a function in a record": lambda record: record[0](),
    "a method by its name": lambda n: getattr(Order(n), n)(),
    "a method": lambda n: Order(n).save(),
    "a method of a copy": lambda n: dataclasses.replace(Order(n)).save(),
    "an operator": lambda n: Noisy() + n,
    "a property": lambda _: Lazy().page,
    "a descriptor": Account,
    "a base class": Derived().check,
    "an iterator": lambda _: next(NUMBERS),
    "reading a defaultdict": lambda key: len(GROUPS[key]),
    "a heap": lambda n: heapq.heappush(SEEN, n),
    "an unbound method": lambda n: list.append(SEEN, n),
    "an alias": through_an_alias,
    "a loop": through_a_loop,
    "a helper": through_a_helper,
    "a global": remember_last,
    "an attribute": Mapper().keeping,
    "no source": eval("lambda n: n"),
}


@pytest.mark.parametrize("name", PURE)
def test_code_that_is_known_to_be_pure(name):
    assert analyse([PURE[name]]).first is None


@pytest.mark.parametrize("name", EFFECTFUL)
def test_anything_else_has_an_effect(name):
    assert analyse([EFFECTFUL[name]]).first


class Linked:
    def __init__(self, parent):
        self.parent = parent


def walking(starts):
    def walk(steps):
        node = starts[steps % len(starts)]
        for _ in range(steps):
            node = node.parent
        return node is None

    return walk


def test_a_walk_round_a_cycle_is_pure():
    first = Linked(None)
    first.parent = Linked(first)
    assert analyse([walking([first, first.parent])]).first is None


def test_a_walk_along_fields_that_are_named_like_methods_is_pure():
    def walk(span):
        while span:
            span = span.start or span.end

    assert analyse([walk]).first is None


def test_a_walk_that_is_too_long_to_follow_may_change_anything():
    chain = list(itertools.accumulate(range(1000), lambda parent, _: Linked(parent)))
    effects = analyse([walking(chain[-1:])])
    assert "too long" in effects.first.reason
    assert id(chain[1]) in effects.changed


def test_unknown_functions_that_are_given_one_another():
    functions = [getattr(os, name) for name in dir(os) if name.startswith("get")]
    effects = analyse([lambda _: subprocess.run(*functions), lambda code: RATES[code]])
    assert effects.first.reason == "uses subprocess.run"
    assert id(RATES) not in effects.changed


def test_an_effect_names_its_line():
    file, line, reason = analyse([on_a_rare_path]).first
    assert (file, line) == (__file__, on_a_rare_path.__code__.co_firstlineno + 4)
    assert reason == "uses LOG.warning"


@pytest.mark.parametrize(
    ("function", "cls", "has_effect"),
    [
        (lambda order: order.total(), Order, False),
        (lambda order: order.save(), Order, True),
        (lambda text: text.replace("a", "b"), str, False),
        (lambda path: path.replace("b"), type(Path()), True),
        (lambda record: record + 1, Noisy, True),
    ],
)
def test_a_record_brings_the_code_of_its_class(function, cls, has_effect):
    assert bool(analyse([function], [cls]).first) == has_effect


def test_only_what_may_change_is_said_to():
    changed = analyse([through_an_alias, lambda code: print(RATES[code])]).changed
    assert id(USERS[499]["tags"]) in changed
    assert changed.isdisjoint(map(id, (RATES, USERS, USERS[499])))


@pytest.mark.parametrize(
    ("function", "depths"),
    [
        (lambda r: r.update(n=1), {0}),
        (lambda r: r["items"][0].clear(), {2}),
        (lambda r: [*r["items"]].pop(), set()),
    ],
)
def test_how_deep_a_record_is_changed(function, depths):
    assert analyse([function]).changes[Holder.RECORD] == depths
