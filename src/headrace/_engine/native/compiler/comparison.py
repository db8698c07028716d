"""Truth, equality, order, identity and `in`."""

import ast
import dataclasses
import operator
import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from enum import Enum
from types import GeneratorType
from typing import Any

from headrace._engine.core.row import Row
from headrace._engine.native import shapes
from headrace._engine.native.backend.ir import FALSE, TRUE, Flag, Word
from headrace._engine.native.compiler import arithmetic, dates, dicts, iteration
from headrace._engine.native.compiler.context import Compiler, Pair
from headrace._engine.native.compiler.paths import Edge
from headrace._engine.native.compiler.source import is_generated
from headrace._engine.native.compiler.values import (
    NONE,
    Dead,
    Items,
    Known,
    Outside,
    Ref,
    Scalar,
    Value,
    is_immutable,
)
from headrace._engine.native.library import text
from headrace._engine.native.shapes import BOOL

_NUMBERS = int, float, bool
_DATA = (*shapes.ATOMS, type(None), tuple, list, dict, Row)
_ORDERS: dict[type, tuple[str, Callable[[Any, Any], Any]]] = {
    ast.Lt: ("lt", operator.lt),
    ast.LtE: ("le", operator.le),
    ast.Gt: ("gt", operator.gt),
    ast.GtE: ("ge", operator.ge),
}
_MAX_INLINE_BYTES = 32


def truth(c: Compiler, value: Value) -> tuple[list[Edge], list[Edge]]:
    """The paths on which it is true and those on which it is false, each with the value."""
    yes, no = list[Edge](), list[Edge]()

    def decide(each: Value) -> None:
        true, false = c.fork(_is_true(c, each), each)
        yes.extend(true)
        no.extend(false)
        raise Dead

    c.run_all(c.cases(value), decide)
    return yes, no


def flag_of(c: Compiler, value: Value) -> Flag:
    """Whether it is true, without leaving the path."""
    return _is_true(c, c.split(value, lambda each: c.a_bool(_is_true(c, each))))


def _is_true(c: Compiler, value: Value) -> Flag:
    b, cls = c.b, c.class_of(value)
    if cls in (*shapes.DICTS, set) and not isinstance(value, Known):
        return _is_true(c, dicts.length(c, value))
    if isinstance(value, Known) and cls in (list, dict, set):
        return _is_true(c, c.call(Known(len), value))
    contents = c.view(value)
    if isinstance(contents, Scalar):
        if cls is float:
            return b.value(f"fcmp une double {c.real(value)}, 0.0")
        word = contents.words[1 if cls in (str, bytes, list) else 0]
        return TRUE if cls in (date, datetime) else b.negate(b.test("eq", word, 0))
    if cls is GeneratorType:
        return TRUE
    tests = [getattr(cls, name, None) for name in ("__bool__", "__len__")]
    if isinstance(contents, Items) and (cls is Row or all(map(is_generated, tests))):
        return TRUE if contents.items or not any(tests) else FALSE
    if isinstance(value, Known) and issubclass(cls, Enum):  # whose class has a length too
        tests = [vars(base).get(name) for base in cls.__mro__ for name in ("__bool__", "__len__")]
        tests = [each for each in tests if not is_generated(each)]
    if isinstance(value, Known) and (is_immutable(value.thing) or not any(tests)):
        return TRUE if value.thing else FALSE
    raise Outside(f"asks whether a {cls.__name__} is true")


def negated(c: Compiler, value: Value) -> Value:
    """Of a bool. One that a tag decides stays so, to narrow what the tag belongs to."""
    if isinstance(c.narrowed(value), Scalar):
        return c.a_bool(c.b.negate(flag_of(c, value)))
    return c.decide(value, lambda each: not c.known(each))


def compare(c: Compiler, node: ast.cmpop, left: Value, right: Value) -> Value:
    match node:
        case ast.Eq():
            return equal(c, left, right)
        case ast.NotEq():
            return negated(c, equal(c, left, right))
        case ast.Is():
            return identical(c, left, right)
        case ast.IsNot():
            return negated(c, identical(c, left, right))
        case ast.In():
            return contains(c, right, left)
        case ast.NotIn():
            return negated(c, contains(c, right, left))
    return c.split_all([left, right], lambda one, other: _ordered(c, type(node), one, other))


def _is_one_object(value: Value) -> bool:
    """Whether nothing that is made or read at run time could be, or could stand for, this one."""
    has_copies = (*shapes.ATOMS.keys() - {bool}, tuple)
    return isinstance(value, Known) and type(value.thing) not in has_copies


def identical(c: Compiler, left: Value, right: Value) -> Value:
    left, right = c.narrowed(left), c.narrowed(right)
    if not _is_one_object(right):
        left, right = right, left
    if not (isinstance(right, Known) and _is_one_object(right)):
        if isinstance(right, Ref) and c.narrowed(left) == right:
            return Known(True)
        raise Outside("has `is` between values that need not be one object")
    thing = right.thing
    if type(thing) is bool:
        return c.split(
            left, lambda v: equal(c, v, right) if c.class_of(v) is bool else Known(False)
        )

    def is_thing(value: Value) -> bool:
        if not isinstance(value, Known) and c.class_of(value) is type(thing):
            raise Outside("has `is` between values that need not be one object")
        return isinstance(value, Known) and value.thing is thing

    return c.decide(left, is_thing)


def equal(c: Compiler, left: Value, right: Value, as_items: bool = False) -> Value:
    """A container takes an item for equal to itself, which matters for NaN."""
    return c.split_all([left, right], lambda one, other: _equal(c, one, other, as_items))


def _plain(value: Value) -> Value:
    """A member of an enum of strings or numbers compares as one."""
    if isinstance(value, Known) and isinstance(value.thing, Enum):
        for cls in (str, int):
            if isinstance(value.thing, cls) and type(value.thing).__eq__ is cls.__eq__:
                return Known(value.thing.value)
    return value


def _equal(c: Compiler, left: Value, right: Value, as_items: bool) -> Value:
    b, left, right = c.b, _plain(left), _plain(right)
    first, second = c.class_of(left), c.class_of(right)
    if as_items and first is second is float:
        c.expect(b.value(f"fcmp ord double {c.real(left)}, 0.0"), "compares a NaN in a container")
    if isinstance(left, Known) and isinstance(right, Known):
        things = left.thing, right.thing
        if is_immutable(things) or _by_identity(first, second):
            return Known(left.thing == right.thing)
    if first in _NUMBERS and second in _NUMBERS:
        return c.a_bool(_compare_numbers(c, "eq", left, right))
    if first is second and first in (str, bytes):
        return c.a_bool(same_string(c, left, right))
    if first is second and first in (date, timedelta, datetime):
        return c.a_bool(b.test("eq", *dates.comparable(c, left, right)))
    ours, theirs = c.view(left), c.view(right)
    are_tuples = all(
        issubclass(cls, tuple) and cls.__eq__ is tuple.__eq__ for cls in (first, second)
    )
    are_alike = are_tuples or first is second is list
    if are_alike and isinstance(ours, Items) and isinstance(theirs, Items):
        return _all_equal(c, ours.items, theirs.items)
    if first is second or are_tuples:
        if first.__eq__ is object.__eq__:  # type: ignore[comparison-overlap]
            return identical(c, left, right)
        return c.compare_in_python(operator.eq, [left, right], BOOL)
    if all(_is_choosy(cls) for cls in (first, second)):
        return Known(False)
    raise Outside(f"compares a {c.name_of(left)} with a {c.name_of(right)}")


def _by_identity(*classes: type) -> bool:
    return all(cls.__eq__ is object.__eq__ for cls in classes)  # type: ignore[comparison-overlap]


def _is_choosy(cls: type) -> bool:
    """Whether it equals nothing of another class, numbers and tuples aside."""
    is_record = dataclasses.is_dataclass(cls) or shapes.is_named_tuple(cls)
    return (
        cls in (*_DATA, re.Match) or _by_identity(cls) or (is_record and is_generated(cls.__eq__))
    )


def _all_equal(c: Compiler, ours: tuple[Value, ...], theirs: tuple[Value, ...]) -> Value:
    if len(ours) != len(theirs):
        return Known(False)
    flags = [flag_of(c, equal(c, *pair, as_items=True)) for pair in zip(ours, theirs, strict=True)]
    return c.a_bool(c.b.both(*flags))


def same_string(c: Compiler, left: Value, right: Value) -> Flag:
    if isinstance(left, Known):
        left, right = right, left
    cls = c.class_of(left)
    (start, size), (other, other_size) = c.string(left, cls), c.string(right, cls)
    has_size = c.b.test("eq", size, other_size)
    if isinstance(right, Known) and int(other_size) <= _MAX_INLINE_BYTES:
        return c.b.both(has_size, starts_with(c, start, right))
    return c.b.both(has_size, c.b.call(text.same, start, other, c.b.select(has_size, size, 0)))


def starts_with(c: Compiler, start: Word, constant: Known) -> Flag:
    """It reads whole words, which the padding allows even if the string there is shorter."""
    thing: Any = constant.thing
    data, flags = thing.encode() if isinstance(thing, str) else thing, []
    for index in range(-(-len(data) // 8)):
        part = data[8 * index : 8 * index + 8]
        word = c.b.load(start, index)
        if len(part) < 8:
            word = c.b.op("and", word, 256 ** len(part) - 1)
        flags.append(c.b.test("eq", word, int.from_bytes(part, "little", signed=len(part) == 8)))
    return c.b.both(*flags)


def _compare_numbers(c: Compiler, relation: str, left: Value, right: Value) -> Flag:
    if float in (c.class_of(left), c.class_of(right)):
        one, other = arithmetic.exact_real(c, left), arithmetic.exact_real(c, right)
        return c.b.value(f"fcmp o{relation} double {one}, {other}")
    return c.b.test(relation if relation == "eq" else f"s{relation}", c.whole(left), c.whole(right))


def _ordered(c: Compiler, kind: type, left: Value, right: Value) -> Value:
    relation, real = _ORDERS[kind]
    left, right = _plain(left), _plain(right)
    first, second = c.class_of(left), c.class_of(right)
    if first in _NUMBERS and second in _NUMBERS:
        if isinstance(left, Known) and isinstance(right, Known):
            return Known(real(left.thing, right.thing))
        return c.a_bool(_compare_numbers(c, relation, left, right))
    if first is second and first in (str, bytes):
        order = c.b.call(text.order, *c.string(left, first), *c.string(right, first))
        return c.a_bool(c.b.test(f"s{relation}", order, 0))
    if first is second and first in (date, timedelta, datetime):
        return c.a_bool(c.b.test(f"s{relation}", *dates.comparable(c, left, right)))
    ours, theirs = c.view(left), c.view(right)
    if first is second is tuple and isinstance(ours, Items) and isinstance(theirs, Items):
        if not (ours.items and theirs.items):
            return Known(real(len(ours.items), len(theirs.items)))
        rests = [Items(shapes.TUPLE, each.items[1:]) for each in (ours, theirs)]
        return c.choose(
            flag_of(c, equal(c, ours.items[0], theirs.items[0], as_items=True)),
            lambda: _ordered(c, kind, *rests),
            lambda: compare(c, kind(), ours.items[0], theirs.items[0]),
        )
    if first is not second and {first, second} <= {*_NUMBERS, str, type(None)}:
        c.fail(TypeError)
    return c.compare_in_python(real, [left, right], BOOL)


def contains(c: Compiler, container: Value, item: Value) -> Value:
    return c.split(container, lambda each: _contains(c, each, item))


def _contains(c: Compiler, container: Value, item: Value) -> Value:
    cls = c.class_of(container)
    if has := c.engine_method(container, "__contains__"):
        return has(item) or NONE
    if cls in (str, bytes):
        return c.split(
            item, lambda part: _has_part(c, c.string(container, cls), c.string(part, cls))
        )
    if cls in (*shapes.DICTS, set, frozenset):
        return dicts.contains(c, container, item)
    contents = c.view(container)
    if cls is range and not isinstance(contents, Known):
        return iteration.any_item(c, container, lambda each: equal(c, each, item))
    if isinstance(contents, Known) and cls in (list, tuple, range):
        c.assumptions.private(contents.thing)
        return c.ask_python(c.known(contents).__contains__, [item], BOOL)
    if isinstance(contents, Items) and cls is Row and contents.kind.names is not None:
        container = Known(contents.kind.names)
    elif cls not in (list, tuple, Row) and not shapes.is_named_tuple(cls):
        raise Outside(f"looks into a {cls.__name__} with `in`")
    return iteration.any_item(c, container, lambda each: equal(c, each, item, as_items=True))


def _has_part(c: Compiler, whole: Pair, part: Pair) -> Value:
    return c.a_bool(c.b.test("sge", c.b.call(text.find, *whole, *part), 0))
