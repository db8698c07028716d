"""Compiles the operations on dicts, and look-ups in constant dicts and sets.

A dict has one of three forms, and the functions here choose the code for each:

- If its keys are text that the compiler knows, it is a struct with an item for each key, so a
  look-up of a constant key needs no search. A key that some records lack has NOTHING as its value
  there, which the user's code must never get to see.
- If its keys vary, it is a list of pairs in memory, which `mappings` handles. A struct turns into
  one when it is given a key that is not known.
- A constant outlives the call, so compiled code only reads it. A small one becomes a chain of
  comparisons, and its contents become an assumption. A large one is looked up by Python each time.

A dict shows the order of its keys, so that order is part of a struct's type. A store that would
give another order takes a side exit, and so does adding or removing a key during a loop over it.
"""

from collections import OrderedDict, defaultdict
from collections.abc import Callable
from enum import Enum
from functools import partial
from itertools import islice
from typing import Any, NoReturn

from headrace._engine.native import types
from headrace._engine.native.compiler import comparison, constants, iteration, mappings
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
    NotCompilable,
    Ref,
    Value,
    is_immutable,
)
from headrace._engine.native.library.objects import ABSENT
from headrace._engine.native.types import Kind

_MAX_COMPARED_KEYS = 24
_SAMPLED_VALUES = 1000
_EMPTY = Items(Kind(dict, ()), ())
_HASHABLE = (*types.ATOMS, type(None))


def empty(c: Compiler) -> Value:
    return c.new_object(_EMPTY)


def entries_of(c: Compiler, mapping: Value) -> dict[str, Value]:
    """The values of a dict with fixed keys. One may be NOTHING, for a key that records may lack."""
    contents = c.view(mapping)
    if not isinstance(contents, Items) or contents.kind.cls is not dict:
        raise NotCompilable(
            f"uses a {c.name_of(mapping)} that is large, or whose keys are not text"
        )
    return dict(zip(contents.kind.names or (), contents.items, strict=True))


def _put_entries(c: Compiler, mapping: Value, entries: dict[str, Value]) -> None:
    c.mutate(mapping, Items(Kind(dict, tuple(entries)), tuple(entries.values())))


def may_lack(c: Compiler, value: Value) -> bool:
    value = c.narrowed(value)
    if isinstance(value, Choice):
        return any(may_lack(c, option) for _, option in c.options(value))
    return value == NOTHING


def present_or(c: Compiler, value: Value, otherwise: Callable[[], Value | None]) -> Value:
    if not may_lack(c, value):
        return value
    return c.split(value, lambda each: otherwise() if each == NOTHING else each)


def lack(c: Compiler, key: Value) -> NoReturn:
    is_text = isinstance(key, Known) and type(key.thing) is str
    c.fail(KeyError, Known(repr(c.known(key))) if is_text else None)


def presence(c: Compiler, value: Value) -> tuple[list[Edge], list[Edge]]:
    """Return the paths on which the value is there, and those on which it is NOTHING."""
    if not may_lack(c, value):
        return [c.leave()], []
    lacking, present = comparison.truth(c, comparison.identical(c, value, NOTHING))
    return [e._replace(value=NONE) for e in present], [e._replace(value=NONE) for e in lacking]


def each_entry(c: Compiler, mapping: Value, consumer: Callable[[Value, Value], object]) -> None:
    if mappings.is_listed(c, mapping):
        mappings.each_entry(c, mapping, consumer)
        return
    if isinstance(constant := c.view(mapping), Known) and type(constant.thing) is dict:
        unpack = partial(iteration.unpack, c, targets=2, star=None)
        if is_short := len(constant.thing) <= _MAX_COMPARED_KEYS:
            c.assumptions.contents(constant.thing)
        pairs = (
            Known(tuple(constant.thing.items()))
            if is_short
            else constants.in_memory(c, constant.thing)
        )
        iteration.iterate(c, pairs, lambda pair: consumer(*unpack(pair)))
        return

    def visit(name: str) -> None:
        before, size, removals = entries_of(c, mapping), c.whole(length(c, mapping)), c.removals
        consumer(Known(name), before[name])
        if (now := entries_of(c, mapping)) != before:
            if list(now) != list(before) or c.removals != removals:
                raise NotCompilable("changes a dict's keys while it goes through it")
            is_kept = c.b.test("eq", c.whole(length(c, mapping)), size)
            c.expect(is_kept, "adds a key to a dict while it goes through it")

    for name in entries_of(c, mapping):
        present, lacking = presence(c, entries_of(c, mapping)[name])
        c.join(lacking + c.together(present, partial(visit, name)))


def find(c: Compiler, mapping: Value, key: Value) -> Value:
    """Look the key up, and return its value or NOTHING."""
    if mappings.is_listed(c, mapping):
        return mappings.find(c, mapping, key)
    return c.split(key, lambda each: _find(c, mapping, each))


def member(c: Compiler, members: dict[Any, Any], key: Value) -> Value:
    """Look up the member of an enum that has this value. If none has, take a side exit."""
    return present_or(c, find(c, Known(members), key), lambda: c.give_up("names no member"))


def is_plain_key(thing: Any) -> bool:
    """Whether a search with `==` finds this constant just where a look-up by its hash does."""
    cls: Any = type(thing)
    if cls is tuple or types.is_named_tuple(cls):
        return types.hashes_plainly(cls) and all(map(is_plain_key, tuple.__iter__(thing)))
    is_member = issubclass(cls, Enum) and types.hashes_plainly(cls)
    return is_member or cls is type or is_immutable(thing)


def _find(c: Compiler, mapping: Value, key: Value) -> Value:
    table: dict[Any, Value]
    if isinstance(mapping, Known):
        constant: Any = mapping.thing
        if type(constant) not in (dict, set, frozenset):
            raise NotCompilable(f"uses a {c.name_of(mapping)} that outlives the call")
        is_simple = (
            is_plain_key(key.thing) if isinstance(key, Known) else c.class_of(key) in _HASHABLE
        )
        if len(constant) > _MAX_COMPARED_KEYS or not (
            is_simple and all(map(is_plain_key, constant))
        ):
            return _find_live(c, constant, key)
        if type(constant) is not frozenset:
            c.assumptions.contents(constant)
        # A set's order differs from run to run, and the code would then never be in the cache.
        keys = constant if type(constant) is dict else sorted(constant, key=repr)
        table = {k: Known(constant[k] if type(constant) is dict else True) for k in keys}
    else:
        table = entries_of(c, mapping)
    if isinstance(key, Known) and type(key.thing) in _HASHABLE:
        return table.get(c.known(key), NOTHING)
    mappings.check_key(c, key)
    found: list[Edge] = []

    def search() -> Value:
        for name, value in table.items():
            yes, no = comparison.truth(c, comparison.equal(c, Known(name), key, as_items=True))
            found.extend(edge._replace(value=value) for edge in yes)
            c.join(no)
        return NOTHING

    return c.join(c.attempt(search) + found)


def _find_live(c: Compiler, constant: Any, key: Value) -> Value:
    """Have Python look the key up in a constant, as that is at the time of the call.

    The result's type is learnt from the first values. A value of another type takes a side exit.
    """
    c.assumptions.private(constant)
    if type(constant) is not dict:
        type_ = types.join(types.MISSING, types.BOOL)
        return c.ask_python(lambda each: each in constant or ABSENT, [key], type_)
    values = map(types.type_of, islice(constant.values(), _SAMPLED_VALUES))
    type_ = types.join_all([types.MISSING, *dict.fromkeys(values)])
    with c.overhead.copying_constant(c.arena, type_):
        return read_only(c, c.ask_python(lambda each: constant.get(each, ABSENT), [key], type_))


def read_only(c: Compiler, value: Value) -> Value:
    """Freeze a copy of something that outlives the call, since a change would not reach that."""
    c.flatten_into_memory(value, c.type_of(value))
    return value


def contains(c: Compiler, mapping: Value, key: Value) -> Value:
    if mappings.is_listed(c, mapping):
        return c.a_bool(c.b.negate(c.b.test("eq", mappings.place_of(c, mapping, key), -1)))
    return comparison.negated(c, comparison.identical(c, find(c, mapping, key), NOTHING))


def length(c: Compiler, mapping: Value) -> Value:
    if mappings.is_listed(c, mapping):
        return mappings.length(c, mapping)
    total: Any = 0
    for value in entries_of(c, mapping).values():
        lacks = comparison.flag_of(c, comparison.identical(c, value, NOTHING))
        total = c.b.add(total, c.b.select(lacks, 0, 1))
    return c.an_int(total)


def _name(c: Compiler, mapping: Value, key: Value) -> str | None:
    """The key, if it and all the others are text that the compiler knows."""
    key = c.narrowed(key)
    if isinstance(key, Known) and type(key.thing) is str and key.thing.isprintable():
        return None if mappings.is_listed(c, mapping) else key.thing
    return None


def store(c: Compiler, mapping: Value, key: Value, value: Value, is_there: bool = False) -> None:
    """Compile `mapping[key] = value`.

    `is_there` says that the key has just been read, so a dict with fixed keys can keep them.
    """
    if isinstance(mapping, Known):
        raise NotCompilable("changes a dict that outlives the call")
    if (name := _name(c, mapping, key)) is None:
        if is_there and not mappings.is_listed(c, mapping) and c.class_of(key) is str:
            _store_under_any(c, mapping, key, value)
        else:
            mappings.store(c, mapping, key, value)
        return
    entries = entries_of(c, mapping)
    later = list(entries.values())[[*entries, name].index(name) + 1 :]
    if later and c.narrowed(entries[name]) == NOTHING:
        del entries[name]
    elif later and may_lack(c, entries[name]):
        # A key that was missing would come last, which is another type.
        lacks = [
            comparison.flag_of(c, comparison.identical(c, v, NOTHING))
            for v in (entries[name], *later)
        ]
        c.expect(c.b.either(c.b.negate(lacks[0]), c.b.both(*lacks[1:])), "adds a key out of order")
    _put_entries(c, mapping, entries | {name: value})


def _store_under_any(c: Compiler, mapping: Value, key: Value, value: Value) -> None:
    """Compare the key with each fixed key in turn, and store the value under the one that it is."""
    ended: list[Edge] = []
    for name in entries_of(c, mapping):
        yes, no = c.fork(comparison.same_string(c, key, Known(name)))
        ended += c.run_all(yes, partial(_store_as, c, mapping, name, value))
        c.join(no)
    c.attempt(lambda: c.give_up("gives a dict a key that is not constant text"))
    c.join(ended)


def _store_as(c: Compiler, mapping: Value, name: str, value: Value, _: Value) -> None:
    store(c, mapping, Known(name), value)


@method("pop", *types.DICTS, takes_choices=True)
def pop(c: Compiler, mapping: Value, key: Value, default: Value | None = None, /) -> Value:
    if mappings.is_listed(c, mapping):
        at = mappings.place_of(c, mapping, key)
        return c.choose(
            c.b.test("eq", at, -1),
            lambda: default or c.fail(KeyError),
            lambda: mappings.take(c, mapping, at),
        )
    value = present_or(c, find(c, mapping, key), lambda: default or c.fail(KeyError))
    if (name := _name(c, mapping, key)) is None:
        mappings.discard(c, mapping, key)
    else:
        c.removals += 1
        _put_entries(c, mapping, {k: v for k, v in entries_of(c, mapping).items() if k != name})
    return value


@method("get", *types.DICTS, takes_choices=True)
def _get(c: Compiler, mapping: Value, key: Value, default: Value = NONE, /) -> Value:
    return present_or(c, find(c, mapping, key), lambda: default)


@method("setdefault", dict, defaultdict, OrderedDict, takes_choices=True)
def _setdefault(c: Compiler, mapping: Value, key: Value, default: Value = NONE, /) -> Value:
    if isinstance(mapping, Ref) and _name(c, mapping, key) is None:
        return mappings.value_or_new(c, mapping, key, lambda: default)
    store(c, mapping, key, value := _get(c, mapping, key, default))
    return value


@method("clear", *types.DICTS)
def _clear(c: Compiler, mapping: Value, /) -> None:
    mappings.clear(c, mapping)


def merge(c: Compiler, mapping: Value, other: Value) -> None:
    def write(source: Value) -> None:
        if c.class_of(source) not in types.DICTS:
            raise NotCompilable(f"takes a {c.name_of(source)} for a dict")
        if c.view(mapping) == _EMPTY and not mappings.is_listed(c, source):
            _put_entries(c, mapping, entries_of(c, source))
        else:
            each_entry(c, source, partial(store, c, mapping))

    c.split(other, write)


def refuse_mapping(c: Compiler, items: Value) -> None:
    """Python takes anything that has `keys` for a mapping, and does not go through it."""
    contents = c.view(items)
    fields = contents.kind.names or () if isinstance(contents, Items) else ()
    is_constant = isinstance(contents, Known) and not is_immutable(contents.thing)
    if hasattr(c.class_of(items), "keys") or "keys" in fields or is_constant:
        raise NotCompilable(f"takes a {c.name_of(items)} for a dict")


@method("update", dict, defaultdict, OrderedDict, takes_choices=True)
def _update(c: Compiler, mapping: Value, other: Value | None = None, /, **named: Value) -> None:
    def write(source: Value) -> None:
        if c.class_of(source) in types.DICTS:
            merge(c, mapping, source)
        else:
            refuse_mapping(c, source)
            iteration.iterate(c, source, store_pair)

    def store_pair(pair: Value) -> None:
        key, value = iteration.unpack(c, pair, 2, None)
        store(c, mapping, key, value)

    if other:
        c.split(other, write)
    for name, value in named.items():
        store(c, mapping, Known(name), value)


@function(dict, takes_choices=True)
@method("copy", dict)
def _dict(c: Compiler, other: Value | None = None, /, **named: Value) -> Value:
    _update(c, result := empty(c), other, **named)
    return result


@function(OrderedDict, takes_choices=True)
def _ordered_dict(c: Compiler, other: Value | None = None, /, **named: Value) -> Value:
    _update(c, result := mappings.empty(c, OrderedDict), other, **named)
    return result


@function(vars)
def _vars(c: Compiler, owner: Value, /) -> Value:
    """A copy of the object's dict. Both are frozen, since a change would reach only one."""
    cls, contents = c.class_of(owner), c.view(owner)
    if not (isinstance(contents, Items) and types.is_plain_class(cls) and cls.__dictoffset__):
        raise NotCompilable(f"takes the attributes of a {cls.__name__}")
    result = c.new_object(Items(Kind(dict, contents.kind.names), contents.items))
    c.freeze([each.number for each in (owner, result) if isinstance(each, Ref)])
    return result


@function(dict.fromkeys, takes_choices=True)
def _fromkeys(c: Compiler, keys: Value, value: Value = NONE, /) -> Value:
    if not types.is_unchanging(c.type_of(value)):
        raise NotCompilable("puts one mutable object in many places")
    result = empty(c)
    iteration.iterate(c, keys, lambda key: store(c, result, key, value))
    return result


def _view(
    name: str, part: Callable[[Value, Value], Value], c: Compiler, mapping: Value, /
) -> Value:
    if isinstance(mapping, Known):  # which must be refused now, if Python is to make the view
        c.assumptions.private(c.known(mapping, dict))

    def run(use: Callable[[Value], object]) -> None:
        each_entry(c, mapping, lambda key, value: use(part(key, value)))

    return Lazy(type(getattr({}, name)()), run, mapping)


method("keys", *types.DICTS)(partial(_view, "keys", lambda key, _: key))
method("values", *types.DICTS)(partial(_view, "values", lambda _, value: value))
method("items", *types.DICTS)(partial(_view, "items", lambda *pair: Items(types.TUPLE, pair)))
