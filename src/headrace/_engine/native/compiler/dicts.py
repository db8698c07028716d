"""Dicts whose keys are text that the compiler knows, and look-ups in constant dicts and sets."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

from headrace._engine.native import shapes
from headrace._engine.native.compiler import comparison, iteration
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.paths import Edge
from headrace._engine.native.compiler.registry import function, method
from headrace._engine.native.compiler.values import (
    NONE,
    NOTHING,
    Choice,
    Items,
    Known,
    Lazy,
    Outside,
    Value,
)
from headrace._engine.native.library.objects import ABSENT
from headrace._engine.native.shapes import Kind

_MAX_COMPARED_KEYS = 24
_SAMPLED_VALUES = 1000
_HASHABLE = (*shapes.ATOMS, type(None))


def empty(c: Compiler) -> Value:
    return c.a_struct(Kind(dict, ()), ())


def _entries(c: Compiler, mapping: Value) -> dict[str, Value]:
    """An entry's value may be NOTHING, for a key that some records lack."""
    contents = c.view(mapping)
    if not isinstance(contents, Items) or contents.kind.cls is not dict:
        raise Outside(f"uses a {c.name_of(mapping)} that is large, or whose keys are not text")
    return dict(zip(contents.kind.names or (), contents.items, strict=True))


def _put_entries(c: Compiler, mapping: Value, entries: dict[str, Value]) -> None:
    c.mutate(mapping, Items(Kind(dict, tuple(entries)), tuple(entries.values())))


def _may_lack(c: Compiler, value: Value) -> bool:
    value = c.narrowed(value)
    if isinstance(value, Choice):
        return any(_may_lack(c, option) for _, option in c.options(value))
    return value == NOTHING


def present_or(c: Compiler, value: Value, otherwise: Callable[[], Value | None]) -> Value:
    if not _may_lack(c, value):
        return value
    return c.split(value, lambda each: otherwise() if each == NOTHING else each)


def fixed_entries(c: Compiler, mapping: Value) -> dict[str, Value]:
    entries = {k: v for k, v in _entries(c, mapping).items() if c.narrowed(v) != NOTHING}
    if any(_may_lack(c, value) for value in entries.values()):
        raise Outside("spreads out a dict whose keys vary")
    return entries


def each_entry(c: Compiler, mapping: Value, consumer: Callable[[Value, Value], object]) -> None:
    names = list(_entries(c, mapping))
    for name in names:
        value = _entries(c, mapping)[name]
        lacking, present = comparison.truth(c, comparison.identical(c, value, NOTHING))
        ended = [edge._replace(value=NONE) for edge in lacking]
        if present:
            c.join(present)
            ended += c.attempt(partial(_visit, consumer, Known(name), value))
        c.join(ended)
        if list(_entries(c, mapping)) != names:
            raise Outside("changes a dict's keys while it goes through it")


def _visit(consumer: Callable[[Value, Value], object], key: Value, value: Value) -> None:
    consumer(key, value)


def find(c: Compiler, mapping: Value, key: Value) -> Value:
    """The value, or NOTHING."""
    return c.split(key, lambda each: _find(c, mapping, each))


def _find(c: Compiler, mapping: Value, key: Value) -> Value:
    table: dict[Any, Value]
    if isinstance(mapping, Known):
        constant: Any = mapping.thing
        is_hashable = isinstance(key, Known) or c.class_of(key) in _HASHABLE
        if len(constant) > _MAX_COMPARED_KEYS or not is_hashable:
            return _find_live(c, constant, key)
        if type(constant) is not frozenset:
            c.assumptions.contents(constant)
        table = {k: Known(constant[k] if type(constant) is dict else True) for k in constant}
    else:
        table = _entries(c, mapping)
    if isinstance(key, Known) and type(key.thing) in _HASHABLE:
        return table.get(c.known(key), NOTHING)
    if c.class_of(key).__hash__ is None:
        raise Outside(f"has a {c.name_of(key)} as a key")
    found: list[Edge] = []

    def search() -> Value:
        for name, value in table.items():
            yes, no = comparison.truth(c, comparison.equal(c, Known(name), key, as_items=True))
            found.extend(edge._replace(value=value) for edge in yes)
            c.join(no)
        return NOTHING

    return c.join(c.attempt(search) + found)


def _find_live(c: Compiler, constant: Any, key: Value) -> Value:
    """Python's own look-up. Values of a shape that the first thousand do not have will bail."""
    c.assumptions.private(constant)
    if type(constant) is not dict:
        shape = shapes.join(shapes.MISSING, shapes.BOOL)
        return c.ask_python(lambda each: each in constant or ABSENT, [key], shape)
    values = map(shapes.shape_of, islice(constant.values(), _SAMPLED_VALUES))
    shape = shapes.join_all([shapes.MISSING, *dict.fromkeys(values)])
    return read_only(c, c.ask_python(lambda each: constant.get(each, ABSENT), [key], shape))


def read_only(c: Compiler, value: Value) -> Value:
    """For a copy of something that outlives the call."""
    c.flatten_into_memory(value, c.shape_of(value))
    return value


def contains(c: Compiler, mapping: Value, key: Value) -> Value:
    return comparison.negated(c, comparison.identical(c, find(c, mapping, key), NOTHING))


def length(c: Compiler, mapping: Value) -> Value:
    total: Any = 0
    for value in _entries(c, mapping).values():
        lacks = comparison.flag_of(c, comparison.identical(c, value, NOTHING))
        total = c.b.add(total, c.b.select(lacks, 0, 1))
    return c.an_int(total)


def _name(c: Compiler, key: Value) -> str:
    key = c.narrowed(key)
    if not (isinstance(key, Known) and type(key.thing) is str and key.thing.isprintable()):
        raise Outside("gives a dict a key that is not constant text")
    return key.thing


def store(c: Compiler, mapping: Value, key: Value, value: Value) -> None:
    if isinstance(mapping, Known):
        raise Outside("changes a dict that outlives the call")
    entries = _entries(c, mapping)
    if not isinstance(c.narrowed(key), Known) and c.class_of(key) is str and entries:
        _store_under_any(c, mapping, key, value)
        return
    name = _name(c, key)
    later = list(entries.values())[[*entries, name].index(name) + 1 :]
    if later and c.narrowed(entries[name]) == NOTHING:
        del entries[name]
    elif later and _may_lack(c, entries[name]):
        # A key that was missing would come last, which is another shape.
        lacks = [
            comparison.flag_of(c, comparison.identical(c, v, NOTHING))
            for v in (entries[name], *later)
        ]
        c.expect(c.b.either(c.b.negate(lacks[0]), c.b.both(*lacks[1:])), "adds a key out of order")
    _put_entries(c, mapping, entries | {name: value})


def _store_under_any(c: Compiler, mapping: Value, key: Value, value: Value) -> None:
    ended: list[Edge] = []
    for name in _entries(c, mapping):
        yes, no = c.fork(comparison.same_string(c, key, Known(name)))
        ended += c.run_all(yes, partial(_store_as, c, mapping, name, value))
        c.join(no)
    c.attempt(lambda: c.give_up("gives a dict a key that is not constant text"))
    c.join(ended)


def _store_as(c: Compiler, mapping: Value, name: str, value: Value, _: Value) -> None:
    store(c, mapping, Known(name), value)


@method("pop", dict, takes_choices=True)
def pop(c: Compiler, mapping: Value, key: Value, default: Value | None = None, /) -> Value:
    value = present_or(c, find(c, mapping, key), lambda: default or c.fail(KeyError))
    entries = _entries(c, mapping)
    entries.pop(_name(c, key), None)
    _put_entries(c, mapping, entries)
    return value


@method("get", dict, takes_choices=True)
def _get(c: Compiler, mapping: Value, key: Value, default: Value = NONE, /) -> Value:
    return present_or(c, find(c, mapping, key), lambda: default)


@method("setdefault", dict, takes_choices=True)
def _setdefault(c: Compiler, mapping: Value, key: Value, default: Value = NONE, /) -> Value:
    store(c, mapping, key, value := _get(c, mapping, key, default))
    return value


def merge(c: Compiler, mapping: Value, other: Value) -> None:
    def write(source: Value) -> None:
        if not _entries(c, mapping):
            _put_entries(c, mapping, _entries(c, source))
        else:
            each_entry(c, source, partial(store, c, mapping))

    c.split(other, write)


@method("update", dict, takes_choices=True)
def _update(c: Compiler, mapping: Value, other: Value | None = None, /, **named: Value) -> None:
    def write(source: Value) -> None:
        if c.class_of(source) is dict:
            merge(c, mapping, source)
        else:
            iteration.iterate(
                c, source, lambda pair: store(c, mapping, *iteration.unpack(c, pair, 2, None))
            )

    if other:
        c.split(other, write)
    for name, value in named.items():
        store(c, mapping, Known(name), value)


@function(dict, takes_choices=True)
@method("copy", dict)
def _dict(c: Compiler, other: Value | None = None, /, **named: Value) -> Value:
    _update(c, result := empty(c), other, **named)
    return result


@method("keys", dict)
def _keys(c: Compiler, mapping: Value, /) -> Value:
    return Lazy(type({}.keys()), lambda use: each_entry(c, mapping, lambda key, _: use(key)))


@method("values", dict)
def _values(c: Compiler, mapping: Value, /) -> Value:
    return Lazy(type({}.values()), lambda use: each_entry(c, mapping, lambda _, value: use(value)))


@method("items", dict)
def _items(c: Compiler, mapping: Value, /) -> Value:
    def run(use: Callable[[Value], object]) -> None:
        each_entry(c, mapping, lambda *pair: use(Items(shapes.TUPLE, pair)))

    return Lazy(type({}.items()), run)
