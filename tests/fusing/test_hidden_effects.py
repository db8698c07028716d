"""Code that is run without its name being written is part of a function's effects.

`explain` calls whatever the analysis takes for pure. Each function here is also run, to show that
it does reach `hit` or change `HITS`.
"""

import abc
import bisect
import copy
import dataclasses
import functools
import itertools
import json
import operator
import statistics
import sys
import types
from collections import Counter, OrderedDict, defaultdict
from typing import Generic, NamedTuple, TypeVar

import pytest

from headrace._engine.effects.analysis import analyse
from headrace._engine.effects.nodes import classes_within

HITS = []


def hit(*_):
    HITS.append(1)
    return 1


def with_members(*bases, metaclass=type, **members):
    return metaclass("Made", bases, {"__module__": __name__, **members})


def with_metaclass(**members):
    return with_members(metaclass=with_members(type, **members))


@dataclasses.dataclass
class Checked:
    value: object = 0

    def __post_init__(self):
        hit()


class Box(Generic[TypeVar("T")]):
    def __init__(self):
        hit()


class WithDefault(NamedTuple):
    log: list = HITS


class Keyed:
    def keys(self):
        return range(hit() - 1)

    def __getitem__(self, key):
        return HITS


class Plain:
    log = HITS

    def read(self):
        return 0


class Loud(Exception):
    def __init__(self):
        hit()


def fresh(cls):
    return hit() and object.__new__(cls)


def append_to(_, items):
    items.append(1)


SIZED, INDEXED = with_metaclass(__len__=hit), with_metaclass(__getitem__=hit)
CHOOSY = with_metaclass(__instancecheck__=hit)
SUBSCRIPTED = with_members(__class_getitem__=classmethod(hit))
HOOKED = with_members(metaclass=abc.ABCMeta, __subclasshook__=classmethod(lambda *_: not hit()))
STATIC = with_members(__len__=staticmethod(hit))
PARTIAL = with_members(__len__=functools.partialmethod(hit))
CACHING = with_members(total=functools.cached_property(hit))
SETTING = with_members(total=property(None, hit))
APPENDING = with_members(__add__=append_to, __contains__=append_to)
GROWING = with_members(__iadd__=append_to)
ORDERED, COUNTING = with_members(OrderedDict, __setitem__=hit), with_members(Counter, update=hit)
RATIO = with_members(float, as_integer_ratio=lambda _: (hit(), 1))
NEW, REDUCED = with_members(__new__=fresh)(), with_members(__reduce__=lambda _: (hit, ()))()
CHECKED, CALLABLE, FUNCTIONS = Checked(), with_members(__call__=hit)(), [hit]
DEFAULTS, OWN_DEFAULTS = defaultdict(hit), with_members(defaultdict)(hit)
VIEW, LOGS = types.MappingProxyType(DEFAULTS), types.MappingProxyType({"log": HITS})


def hides_a_method(_):
    plain = Plain()
    plain.read = hit
    plain.read()


def extends_with_text(_):
    log = HITS
    log += "a"


def adds_in_place(_):
    total = GROWING()
    total += HITS


def matches_a_class_attribute(_):
    match Plain():
        case Plain(log=log):
            log.append(1)


def has_a_cause(_):
    try:
        raise ValueError from Loud
    except ValueError:
        pass


def takes_a_generators_result(_):
    def finished():
        yield from ()
        return HITS

    try:
        next(finished())
    except StopIteration as end:
        end.value.append(1)


def reaches_past_a_local(_):
    hit = None

    def inner():
        global hit
        return hit()

    return inner(), hit


HIDDEN = {
    "a metaclass's length": lambda _: len(SIZED),
    "a metaclass's items": lambda _: INDEXED[0],
    "a metaclass's instances": lambda n: isinstance(n, CHOOSY),
    "a class's items": lambda _: SUBSCRIPTED[0],
    "a subclass hook": lambda n: isinstance(n, HOOKED),
    "a generic class": lambda _: Box[int](),
    "a static special method": lambda _: len(STATIC()),
    "a partial special method": lambda _: len(PARTIAL()),
    "a cached property in a format": lambda _: "{0.total}".format(CACHING()),  # noqa: UP030, UP032
    "a setter by its name": lambda _: setattr(SETTING(), "total", 1),
    "an operand": lambda _: APPENDING() + HITS,
    "an operand of in": lambda _: HITS in APPENDING(),
    "an operand in place": adds_in_place,
    "the keys of a mapping": lambda _: {**Keyed()},
    "a slice": lambda _: Keyed()[:].append(1),
    "a number's ratio": lambda _: statistics.mean([RATIO()]),
    "items that a base class sets": lambda _: ORDERED(a=1),
    "a method that a base class calls": lambda _: COUNTING(),
    "a dataclass that is replaced": lambda _: dataclasses.replace(CHECKED),
    "a copy's __new__": lambda _: copy.copy(NEW),
    "a copy's __reduce__": lambda _: copy.deepcopy([REDUCED]),
    "a function in a deep copy": lambda _: copy.deepcopy(FUNCTIONS)[0](),
    "a defaultdict in a getter": lambda _: operator.getitem(DEFAULTS, object()),
    "a defaultdict in a format": lambda _: "{a}".format_map(DEFAULTS),
    "a defaultdict in a template": lambda _: "%(b)s" % DEFAULTS,  # noqa: UP031
    "a subclass of defaultdict": lambda _: OWN_DEFAULTS[object()],
    "a view of a defaultdict": lambda _: VIEW[object()],
    "a value in a view": lambda _: LOGS["log"].append(1),
    "a function's __call__": lambda _: hit.__call__(),
    "a function's globals": lambda _: hit.__globals__["HITS"].append(1),
    "a class's namespace": lambda _: vars(Plain)["log"].append(1),
    "a module's namespace": lambda _: vars(sys.modules[__name__])["hit"](),
    "a getter of a class attribute": lambda _: operator.attrgetter("log")(Plain()).append(1),
    "a getter of a method": lambda _: operator.attrgetter("append")(HITS)(1),
    "a list's method by its name": lambda n: getattr(HITS, "append"[: n + 9])(1),
    "a method of a value's class": lambda _: type(HITS).append(HITS, 1),
    "arguments that are spread": lambda _: list(itertools.starmap(append_to, [(0, HITS)])),
    "a result that is passed on": lambda _: functools.reduce(
        lambda log, _: log.append(1) if type(log) is list else HITS, [0, 1, 2]
    ),
    "a hook's result": lambda _: json.loads("{}", object_hook=lambda _: HITS).append(1),
    "a keyword that is changed": lambda _: bisect.insort(a=HITS, x=1),
    "a field's default": lambda _: WithDefault().log.append(1),
    "an attribute that hides a method": hides_a_method,
    "a list that gets text": extends_with_text,
    "a pattern": matches_a_class_attribute,
    "an error's cause": has_a_cause,
    "a generator's result": takes_a_generators_result,
    "a global behind a local": reaches_past_a_local,
}


@pytest.mark.parametrize(
    ("function", "record"),
    [
        *(pytest.param(function, 0, id=name) for name, function in HIDDEN.items()),
        pytest.param(lambda record: dataclasses.replace(record), CHECKED, id="a record's class"),
        pytest.param(lambda record: max([1], key=record), CALLABLE, id="a callable record"),
    ],
)
def test_an_effect_that_is_not_named(function, record):
    assert analyse([function], classes_within([record])).first
    HITS.clear()
    function(record)
    assert HITS
