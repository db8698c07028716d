"""Python's builtin functions, and those of `operator` and `dataclasses` that act like them."""

import ast
import copy
import dataclasses
import functools
import operator
import sys
from collections.abc import Collection
from datetime import timedelta
from decimal import Decimal
from functools import partial
from ipaddress import IPv4Address
from types import UnionType
from typing import Any

from headrace._engine.effects.classes import UNSET, is_generated, member_of
from headrace._engine.native import types
from headrace._engine.native.backend.ir import float_bits
from headrace._engine.native.compiler import (
    aliasing,
    arithmetic,
    attributes,
    calls,
    decimals,
    dicts,
    iteration,
    lists,
    mappings,
    sets,
    special,
)
from headrace._engine.native.compiler.comparison import compare, flag_of, negated
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.paths import Handler
from headrace._engine.native.compiler.registry import function
from headrace._engine.native.compiler.values import (
    NONE,
    NOTHING,
    ZERO,
    Consumer,
    Items,
    Known,
    Lazy,
    Local,
    NotCompilable,
    Scalar,
    Value,
)
from headrace._engine.native.library import characters, numbers, text
from headrace._engine.native.types import FLOAT, INT, STR, Type
from headrace._engine.state.copying import isolate

_SUMS_WITH_COMPENSATION = sys.version_info >= (3, 12)
_ORDERED = INT, FLOAT, STR, types.BYTES, types.DATE, types.DECIMAL


def _parsed(c: Compiler, cls: type, string: Value) -> Value:
    b, type_ = c.b, types.ATOMS[cls]
    routine = numbers.parse_int if cls is int else numbers.parse_float
    word, verdict = b.call_for_pair(routine, *c.string(string, c.class_of(string)))
    if c.handler_for(ValueError):
        c.require(b.test("ne", verdict, numbers.INVALID), ValueError)
    c.expect(b.test("eq", verdict, numbers.OK), f"has text that is no plain {cls.__name__}")
    return Scalar(type_, (word,))


@function(int)
def _int(c: Compiler, value: Value = ZERO, /, base: Value | None = None) -> Value:
    if base:
        in_python = partial(c.ask_python, int, [value, base], INT)
        if base not in [*map(Known, range(2, 37))] or c.class_of(value) is not str:
            return in_python()
        word = c.b.call(characters.read_in_base, *c.string(value), c.whole(base))
        return c.choose(c.b.test("sge", word, 0), lambda: c.an_int(word), in_python)
    if isinstance(value, Local) and value.cls is IPv4Address:
        return value.contents
    if number := special.call_for(int, c, value, "__int__"):
        return number
    cls = c.class_of(value := special.plain(c, value, "__int__"))
    if cls in (str, bytes):
        return _parsed(c, int, value)
    if cls is type(None):
        c.fail(TypeError)
    if cls is Decimal:
        return decimals.to_int(c, value)
    return arithmetic.truncated(c, c.real(value)) if cls is float else c.an_int(c.whole(value))


@function(float)
def _float(c: Compiler, value: Value = ZERO, /) -> Value:
    if number := special.call_for(float, c, value, "__float__"):
        return number
    if c.class_of(value) is type(None):
        c.fail(TypeError)
    if c.class_of(value) is Decimal:
        return decimals.to_float(c, value)
    return (
        _parsed(c, float, value) if c.class_of(value) in (str, bytes) else c.a_float(c.real(value))
    )


@function(bool, operator.truth)
def _bool(c: Compiler, value: Value = NONE, /) -> Value:
    return c.a_bool(flag_of(c, value))


@function(len)
def _len(c: Compiler, value: Value, /) -> Value:
    if length := special.call_for(int, c, value, "__len__"):
        c.require(c.b.test("sge", c.whole(length), 0), ValueError)
        return length
    cls = c.class_of(value := special.plain(c, value, "__len__"))
    if cls in (str, bytes):
        start, size = c.string(value, cls)
        return c.an_int(c.characters(start, size) if cls is str else size)
    if cls in (list, tuple, dict, set) and isinstance(c.view(value), Known):
        c.assumptions.private(c.known(value))
        return c.ask_python(c.known(value).__len__, [], INT)
    if isinstance(value, Lazy) and value.mapping:
        return _len(c, value.mapping)
    if cls in (*types.DICTS, set):
        return dicts.length(c, value)
    if not iteration.is_sequence(cls):
        raise NotCompilable(f"takes the length of a {c.name_of(value)}")
    return c.an_int(lists.length(c, value))


@function(abs)
def _abs(c: Compiler, value: Value, /) -> Value:
    if size := special.call(c, value, "__abs__"):
        return size
    if c.class_of(value) is float:
        return c.a_float(c.b.intrinsic("double", "fabs.f64", ("double", c.real(value))))
    if c.class_of(value) is Decimal:
        return decimals.absolute(c, value)
    if c.class_of(value) not in (int, bool):
        return c.ask_python(abs, [value], c.type_of(value))
    word = c.whole(value)
    return c.an_int(c.b.select(c.b.test("slt", word, 0), arithmetic.checked(c, "-", 0, word), word))


@function(round)
def _round(c: Compiler, number: Value, ndigits: Value = NONE) -> Value:
    b = c.b
    if c.class_of(number) is Decimal:
        return decimals.rounded(c, number, ndigits)
    if c.class_of(number) is not float:
        whole = c.an_int(c.whole(number))
        is_kept = ndigits == NONE or (isinstance(ndigits, Known) and c.known(ndigits, int) >= 0)
        return whole if is_kept else c.ask_python(round, [number, ndigits], INT)
    real = c.real(number)
    if ndigits == NONE:
        return arithmetic.truncated(c, b.intrinsic("double", "rint.f64", ("double", real)))
    in_python = partial(c.ask_python, round, [number, ndigits], FLOAT)
    if not isinstance(ndigits, Known) or not 0 <= c.known(ndigits, int) <= numbers.MAX_EXACT_POWER:
        return in_python()
    digits = b.call(numbers.scaled, real, c.known(ndigits))

    def divided() -> Value:
        power = b.real(float_bits(float(10 ** c.known(ndigits))))
        size = b.value(f"fdiv double {c.real(Scalar(INT, (digits,)))}, {power}")
        return c.a_float(b.call(numbers.with_sign, size, real))

    return c.choose(b.test("sge", digits, 0), divided, in_python)


@function(divmod)
def _divmod(c: Compiler, left: Value, right: Value, /) -> Value:
    if Decimal not in map(c.class_of, (left, right)):
        c.real(left)
        c.real(right)
    parts = (arithmetic.binary(c, node, left, right) for node in (ast.FloorDiv(), ast.Mod()))
    return Items(types.TUPLE, tuple(parts))


@function(ord)
def _ord(c: Compiler, letter: Value, /) -> Value:
    start, size = c.string(letter)
    c.require(c.b.test("eq", c.b.call(text.count_characters, start, size), 1), TypeError)
    return c.an_int(c.b.call(text.code_point, start))


@function(chr)
def _chr(c: Compiler, number: Value, /) -> Value:
    b, point = c.b, c.whole(number)
    is_surrogate = b.test("eq", b.op("lshr", point, 11), 0xD800 >> 11)
    is_usual = b.both(b.test("ule", point, sys.maxunicode), b.negate(is_surrogate))
    c.expect(is_usual, "has a number that is no character")
    out = c.allocate(4)
    return c.a_string(out, b.call(text.write_character, point, out))


for _real in (hex, bin, oct):
    function(_real)(lambda c, number, /, _real=_real: c.ask_python(_real, [number], STR))


def _is_set_of(c: Compiler, items: Value, members: Collection[Type]) -> bool:
    is_set = c.class_of(items) is set and not isinstance(items, Known)
    return is_set and mappings.pairs_in(c, items).key in (types.NEVER, *members)


def _go_through(c: Compiler, items: Value, use: Consumer, orderless: Collection[Type]) -> None:
    """`orderless` has the types of members for which a set's order cannot change the result."""
    if _is_set_of(c, items, orderless):
        sets.each_member(c, items, use)
    else:
        iteration.iterate(c, items, use)


def _extreme(
    beats: ast.cmpop,
    c: Compiler,
    /,
    *values: Value,
    key: Value = NONE,
    default: Value | None = None,
) -> Value:
    if not values or (default and len(values) > 1):
        c.fail(TypeError)
    best, best_rank = c.temporary(NOTHING), c.temporary(NOTHING)

    def consider(item: Value) -> None:
        rank = item if key == NONE else c.call(key, item)

        def take() -> None:
            c.env.places.update({best: item, best_rank: rank})

        def rival(old: Value) -> None:
            if old == NOTHING:
                take()
            else:
                c.choose(flag_of(c, compare(c, beats, rank, old)), take, lambda: None)

        c.split(c.env.places[best_rank], rival)

    items = values[0] if len(values) == 1 else Items(types.TUPLE, values)
    c.split(items, lambda each: _go_through(c, each, consider, _ORDERED if key == NONE else ()))
    del c.env.places[best_rank]
    return dicts.present_or(c, c.env.places.pop(best), lambda: default or c.fail(ValueError))


function(min, takes_choices=True)(partial(_extreme, ast.Lt()))
function(max, takes_choices=True)(partial(_extreme, ast.Gt()))


@function(sum)
def _sum(c: Compiler, items: Value, /, start: Value = ZERO) -> Value:
    if c.class_of(start) not in (Decimal, timedelta):
        c.real(start)
    is_whole = c.class_of(start) is int and _is_set_of(c, items, [INT])
    if _SUMS_WITH_COMPENSATION and c.class_of(start) in arithmetic.NUMBERS and not is_whole:
        items = lists.copied(c, items)
        type_ = types.item_type(c.type_of(items))
        if FLOAT in (*types.alternatives(type_), c.type_of(start)):
            return _compensated_sum(c, items, type_, start)
    total = c.temporary(start)

    def add(item: Value) -> None:
        c.env.places[total] = arithmetic.binary(c, ast.Add(), c.env.places[total], item)

    _go_through(c, items, add, [INT] if c.class_of(start) is int else [])
    return c.env.places.pop(total)


def _compensated_sum(c: Compiler, items: Value, type_: types.Type, start: Value) -> Value:
    if type_ is not FLOAT or (c.class_of(start) is not float and start != Known(0)):
        return c.ask_python(sum, [items, start], types.join(INT, FLOAT))
    address, count, _ = lists.in_memory(c, items)
    return c.choose(
        c.b.test("eq", count, 0),
        lambda: start,
        lambda: c.a_float(c.b.call(numbers.compensated_sum, c.real(start), address, count)),
    )


@function(functools.reduce)
def _reduce(c: Compiler, combine: Value, items: Value, initial: Value = NOTHING, /) -> Value:
    total = c.temporary(initial)

    def add(item: Value) -> None:
        c.env.places[total] = c.split(
            c.env.places[total], lambda old: item if old == NOTHING else c.call(combine, old, item)
        )

    iteration.iterate(c, items, add)
    return dicts.present_or(c, c.env.places.pop(total), lambda: c.fail(TypeError))


@function(any)
def _any(c: Compiler, items: Value, /) -> Value:
    return iteration.any_item(c, items, lambda item: item)


@function(all)
def _all(c: Compiler, items: Value, /) -> Value:
    return negated(c, iteration.any_item(c, items, lambda item: negated(c, _bool(c, item))))


# Classes and attributes


def _getter(make: Any, c: Compiler, /, *keys: Value) -> Value:
    return Known(
        make(
            *(
                c.known(each, *((str,) if make is operator.attrgetter else (int, str)))
                for each in keys
            )
        )
    )


for _make in (operator.itemgetter, operator.attrgetter):
    function(_make)(lambda c, first, /, *more, _make=_make: _getter(_make, c, first, *more))


@function(copy.copy)
def _copy(c: Compiler, value: Value, /) -> Value:
    if (cls := c.class_of(value)) in (list, dict):
        return c.call(Known(cls), value)
    if not types.is_unchanging(c.type_of(value)) or not _copies_plainly(c, value):
        raise NotCompilable(f"copies a {cls.__name__}")
    return value


@function(copy.deepcopy)
def _deepcopy(c: Compiler, value: Value, /) -> Value:
    if not _copies_plainly(c, value):
        raise NotCompilable(f"copies a {c.name_of(value)}")
    aliasing.require_apart(c, value, lambda depth: True)
    return c.call(Known(isolate), value)


def _copies_plainly(c: Compiler, value: Value) -> bool:
    """A class with a native type has no hook for pickling, but it may have one for `copy`."""
    classes = types.classes_in(c.type_of(value))
    hooks = (
        member_of(cls, name) for cls in classes - {Decimal} for name in ("__copy__", "__deepcopy__")
    )
    return set not in classes and all(each is UNSET for each in hooks)


def _classes(c: Compiler, value: Value) -> tuple[Any, ...]:
    if isinstance(contents := c.view(value), Items) and contents.kind.cls is tuple:
        return tuple(cls for item in contents.items for cls in _classes(c, item))
    thing = c.known(value)
    return thing.__args__ if type(thing) is UnionType else (thing,)


@function(isinstance, takes_choices=True)
def _isinstance(c: Compiler, value: Value, classes: Value, /) -> Value:
    wanted = _classes(c, classes)
    return c.decide(value, lambda each: any(special.is_instance(c, each, cls) for cls in wanted))


@function(type, takes_choices=True)
def _type(c: Compiler, value: Value, /) -> Value:
    return c.decide(value, c.class_of)


@function(getattr, takes_choices=True)
def _getattr(c: Compiler, owner: Value, name: Value, default: Value | None = None, /) -> Value:
    load = partial(attributes.load, c, owner, c.known(name, str))
    if default is None:
        return load()
    handler = Handler(AttributeError, [])
    with c.inside(c.frame, (handler, *c.handlers)):
        found = c.attempt(load)
    return c.join(found + [edge._replace(value=default) for edge in handler.edges])


@function(hasattr)
def _hasattr(c: Compiler, owner: Value, name: Value, /) -> Value:
    return c.decide(_getattr(c, owner, name, NOTHING), lambda each: each != NOTHING)


@function(setattr, takes_choices=True)
def _setattr(c: Compiler, owner: Value, name: Value, value: Value, /) -> None:
    attributes.store(c, owner, c.known(name, str), value)


@function(dataclasses.replace, takes_choices=True)
def _replace(c: Compiler, record: Value, /, **changes: Value) -> Value:
    if not dataclasses.is_dataclass(cls := c.class_of(record)):
        c.fail(TypeError)
    if not is_generated(member_of(cls, "__init__")):
        raise NotCompilable(
            f"replaces fields of a {cls.__name__}, which has an __init__ of its own"
        )
    kept = [each.name for each in dataclasses.fields(cls) if each.name not in changes]
    return calls.call(c, Known(cls), [], {n: attributes.load(c, record, n) for n in kept} | changes)


@function(dataclasses.asdict)
def _asdict(c: Compiler, record: Value, /) -> Value:
    if not dataclasses.is_dataclass(c.class_of(record)):
        c.fail(TypeError)
    return _as_plain(c, record)


def _as_plain(c: Compiler, value: Value) -> Value:
    def write(each: Value) -> Value:
        if dataclasses.is_dataclass(cls := c.class_of(each)):
            names = tuple(field.name for field in dataclasses.fields(cls))
            c.type_of(each)  # which refuses one that holds itself
            fields = [_as_plain(c, attributes.load(c, each, name)) for name in names]
            return c.a_struct(types.Kind(dict, names), fields)
        if cls in (list, tuple):
            items = c.a_list(())
            iteration.iterate(c, each, lambda item: lists.append(c, items, _as_plain(c, item)))
            return items if cls is list else c.call(Known(tuple), items)
        if not isinstance(c.type_of(each), (types.Atom, types.Only)):
            raise NotCompilable(f"calls asdict on a dataclass that holds a {cls.__name__}")
        return each

    return c.split(value, write)


for _node, (_, _operate) in arithmetic.OPERATORS.items():
    function(_operate)(lambda c, x, y, /, _node=_node: arithmetic.binary(c, _node(), x, y))
for _name in ("Lt", "Gt", "Eq", "LtE", "GtE", "NotEq"):
    function(
        getattr(operator, {"LtE": "le", "GtE": "ge", "NotEq": "ne"}.get(_name, _name.lower()))
    )(lambda c, x, y, /, _name=_name: compare(c, getattr(ast, _name)(), x, y))
function(pow)(lambda c, x, y, /: arithmetic.binary(c, ast.Pow(), x, y))
