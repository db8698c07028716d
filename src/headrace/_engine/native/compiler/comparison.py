"""Compiles truth, equality, order, identity and `in`.

The classes of the operands are known at compile time, so Python's search for a special method is
done here, and only its outcome becomes code. The result must be the one that Python would give.
Where the words of a value cannot show that result, the call takes a side exit:

- Words have no identity. `is` compiles only against a constant of which there are no copies, such
  as None, or between two names of one object that the compiler tracks.
- A container takes an item for equal to itself without asking it. That shows for a NaN and for a
  class with its own `__eq__`, so `as_items` refuses to compare two copies of those.
- Python compares an int with a float exactly, so the int must be one that a float can hold.

Items are compared without branches only where nobody could notice that Python stops at the first
difference. A test that depends only on a value's type shares that value's tag (`Flow.decide`), so
after `if x is not None` the compiler knows what `x` is.
"""

import ast
import dataclasses
import enum
import operator
import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from types import FunctionType
from typing import Any

from headrace._engine.core.row import Row
from headrace._engine.effects.classes import is_generated, member_of
from headrace._engine.native import types
from headrace._engine.native.backend.ir import FALSE, TRUE, Flag, Word
from headrace._engine.native.compiler import (
    arithmetic,
    attributes,
    dates,
    decimals,
    dicts,
    iteration,
    registry,
    special,
    zones,
)
from headrace._engine.native.compiler.context import Compiler, Pair, is_document
from headrace._engine.native.compiler.paths import Edge
from headrace._engine.native.compiler.values import (
    NONE,
    Choice,
    Dead,
    Items,
    Known,
    Lazy,
    Local,
    NotCompilable,
    Ref,
    Scalar,
    Value,
    is_immutable,
)
from headrace._engine.native.library import text
from headrace._engine.native.types import BOOL

_NUMBERS = int, float, bool
_WITH_DECIMALS = {*_NUMBERS, Decimal}
_DATA = (*types.ATOMS, type(None), tuple, list, dict, Row)
_ORDERS: dict[type, tuple[str, Callable[[Any, Any], Any]]] = {
    ast.Lt: ("lt", operator.lt),
    ast.LtE: ("le", operator.le),
    ast.Gt: ("gt", operator.gt),
    ast.GtE: ("ge", operator.ge),
}
FUNCTIONS: dict[type, Callable[[Any, Any], Any]] = {ast.Eq: operator.eq, ast.NotEq: operator.ne}
FUNCTIONS |= {kind: real for kind, (_, real) in _ORDERS.items()}
_METHODS: dict[type, tuple[str, str]] = {
    ast.Eq: ("__eq__", "__eq__"),
    ast.NotEq: ("__ne__", "__ne__"),
    ast.Lt: ("__lt__", "__gt__"),
    ast.LtE: ("__le__", "__ge__"),
    ast.Gt: ("__gt__", "__lt__"),
    ast.GtE: ("__ge__", "__le__"),
}
"""Each comparison's special method, and the one that the right operand is asked by."""
_PEERS: dict[Any, tuple[type, ...]] = {cls: (cls,) for cls in (int, str, tuple, list, dict)}
_PEERS |= {float: (int, float), bytes: (bytes, bytearray, memoryview), bool: (int,)}
"""What these built-in classes compare with. They leave anything else to the other operand."""
_MAX_INLINE_BYTES = 32


def truth(
    c: Compiler, value: Value, first: Callable[[Value], Flag | None] = lambda value: None
) -> tuple[list[Edge], list[Edge]]:
    """Return the paths on which the value is true and those on which it is false.

    Each path carries the value. `first` may give the flag for some of the things that it can be.
    """
    yes, no = list[Edge](), list[Edge]()

    def decide(each: Value) -> None:
        true, false = c.fork(first(each) or _is_true(c, each), each)
        yes.extend(true)
        no.extend(false)
        raise Dead

    c.run_all(c.cases(value), decide)
    return yes, no


def flag_of(c: Compiler, value: Value) -> Flag:
    """Return a flag that says whether the value is true, and stay on one path."""
    return _is_true(c, c.split(value, lambda each: c.a_bool(_is_true(c, each))))


def _is_true(c: Compiler, value: Value) -> Flag:
    if is_document(value) and (truth_of := c.engine_method(value, "__bool__")):
        value = truth_of() or NONE
    name = "__bool__" if special.provider(c, value, "__bool__") else "__len__"
    base = special.provider(c, value, name)
    if base is None:
        return TRUE
    if isinstance(base, FunctionType):
        answer = c.call(Known(len), value) if name == "__len__" else None
        return _is_true(c, answer or special.call_for(bool, c, value, name) or NONE)
    value = special.plain(c, value, name)
    b, cls = c.b, c.class_of(value)
    if cls is Decimal:
        return decimals.is_true(c, value)
    if cls in (*types.DICTS, set) and not isinstance(value, Known):
        return _is_true(c, dicts.length(c, value))
    if isinstance(value, Known) and cls in (list, dict, set):
        return _is_true(c, c.call(Known(len), value))
    contents = c.view(value)
    if isinstance(contents, Local) and cls is tuple:
        return _is_true(c, contents.contents)
    if isinstance(contents, Scalar):
        if cls is float:
            return b.value(f"fcmp une double {c.real(value)}, 0.0")
        return b.negate(b.test("eq", contents.words[1 if cls in (str, bytes, list) else 0], 0))
    if isinstance(contents, Items) and base in (tuple, list, Row):
        return TRUE if contents.items else FALSE
    is_fixed = base in (tuple, frozenset, enum.Flag)
    if isinstance(value, Known) and (is_fixed or is_immutable(value.thing)):
        return TRUE if value.thing else FALSE
    raise NotCompilable(f"asks whether a {cls.__name__} is true")


def negated(c: Compiler, value: Value) -> Value:
    """Negate a bool. If a tag decides it, the result keeps that tag, so a test still narrows."""
    if isinstance(c.narrowed(value), Scalar):
        return c.a_bool(c.b.negate(flag_of(c, value)))
    return c.decide(value, lambda each: not c.known(each))


def compare(c: Compiler, node: ast.cmpop, left: Value, right: Value) -> Value:
    match node:
        case ast.Is():
            return identical(c, left, right)
        case ast.IsNot():
            return negated(c, identical(c, left, right))
        case ast.In():
            return contains(c, right, left)
        case ast.NotIn():
            return negated(c, contains(c, right, left))
    return c.split_all([left, right], lambda one, other: _compare(c, type(node), one, other))


def _method_for(c: Compiler, value: Value, name: str) -> str:
    """Without a `__ne__` of its own, a class negates its `__eq__`."""
    return "__eq__" if name == "__ne__" and special.provider(c, value, name) is object else name


def _has_method(c: Compiler, kind: type, left: Value, right: Value) -> bool:
    sides = zip((left, right), _METHODS[kind], strict=True)
    return any(special.method(c, each, _method_for(c, each, name)) for each, name in sides)


def _compare(c: Compiler, kind: type, left: Value, right: Value) -> Value:
    """Python asks the left operand and then the right one, or a subclass on the right first."""
    if not _has_method(c, kind, left, right):
        return _compare_builtins(c, kind, left, right)
    name, reflected = _METHODS[kind]
    attempts = [partial(_ask, c, left, name, right), partial(_ask, c, right, reflected, left)]
    first, second = c.class_of(left), c.class_of(right)

    def unanswered() -> Value:
        if kind not in (ast.Eq, ast.NotEq):
            c.fail(TypeError)
        is_same = identical(c, left, right) if first is second else Known(False)
        return is_same if kind is ast.Eq else negated(c, is_same)

    is_subclass = second is not first and first in second.__mro__
    return special.first_implemented(c, attempts[::-1] if is_subclass else attempts, unanswered)


def _ask(c: Compiler, value: Value, name: str, other: Value) -> list[Edge]:
    """Call one operand's method, and return the paths of its answer: a bool or NotImplemented."""
    own = _method_for(c, value, name)
    base, cls = special.provider(c, value, own), c.class_of(other)

    def checked(answer: Value) -> Value:
        if answer == special.NOT_IMPLEMENTED:
            return answer
        if c.type_of(answer) is not BOOL:
            raise NotCompilable(f"has a {own} that returns something other than True or False")
        return answer if own == name else negated(c, answer)

    if isinstance(base, FunctionType):
        return c.run_all(special.call_paths(c, base, value, other), checked)
    if base is object and (own != "__eq__" or cls is not c.class_of(value)):
        return [c.leave(special.NOT_IMPLEMENTED)]
    if base in special.EXACT and issubclass(cls, base) and own == name:  # type: ignore[arg-type]
        kind = next(kind for kind, names in _METHODS.items() if names[0] == name)
        operands = (special.exactly(each, base) for each in (value, other))
        return [c.leave(_compare_builtins(c, kind, *operands))]
    if base is type(None) or (base in _PEERS and not issubclass(cls, _PEERS[base])):
        return [c.leave(special.NOT_IMPLEMENTED)]
    raise NotCompilable(f"compares a {c.name_of(value)} with a {c.name_of(other)}")


def _compare_builtins(c: Compiler, kind: type, left: Value, right: Value) -> Value:
    if kind in _ORDERS:
        return _ordered(c, kind, left, right)
    is_equal = _equal(c, left, right, _METHODS[kind][0], as_items=False)
    return is_equal if kind is ast.Eq else negated(c, is_equal)


def _is_one_object(value: Value) -> bool:
    """Whether nothing that is made or read at run time could be, or could stand for, this one."""
    has_copies = (*types.ATOMS.keys() - {bool}, tuple)
    return isinstance(value, Known) and type(value.thing) not in has_copies


def _is_opaque(value: Value) -> bool:
    return isinstance(value, Scalar) and value.type_ is types.OPAQUE


def identical(c: Compiler, left: Value, right: Value) -> Value:
    left, right = c.narrowed(left), c.narrowed(right)
    if not _is_one_object(right):
        left, right = right, left
    if not (isinstance(right, Known) and _is_one_object(right)):
        if isinstance(right, Ref) and c.narrowed(left) == right:
            return Known(True)
        raise NotCompilable("has `is` between values that need not be one object")
    thing = right.thing
    if type(thing) is bool:
        return c.split(
            left, lambda v: equal(c, v, right) if c.class_of(v) is bool else Known(False)
        )

    def is_thing(value: Value) -> bool:
        if _is_opaque(value) and types.is_single(thing):  # which would have been given its type
            return False
        if not isinstance(value, Known) and c.nominal_class(value) is type(thing):
            raise NotCompilable("has `is` between values that need not be one object")
        return isinstance(value, Known) and value.thing is thing

    return c.decide(left, is_thing)


def equal(c: Compiler, left: Value, right: Value, as_items: bool = False) -> Value:
    """Compile `==`, or with `as_items` a container's test, which tries identity first."""

    def write(one: Value, other: Value) -> Value:
        if not _has_method(c, ast.Eq, one, other):
            return _equal(c, one, other, "__eq__", as_items)
        if as_items and c.class_of(one) is c.class_of(other):
            if not (isinstance(one, Known) and isinstance(other, Known)):
                raise NotCompilable(f"looks for a {c.name_of(one)}, which has an __eq__ of its own")
            if one.thing is other.thing:
                return Known(True)
        return _compare(c, ast.Eq, one, other)

    return c.split_all([left, right], write)


def _equal(c: Compiler, left: Value, right: Value, name: str, as_items: bool) -> Value:
    """Compile `==` for two values whose method of this name is not the user's."""
    b, left, right = c.b, special.plain(c, left, name), special.plain(c, right, name)
    bases = [special.provider(c, each, _method_for(c, each, name)) for each in (left, right)]
    first, second = c.class_of(left), c.class_of(right)
    if as_items and first is second is float:
        c.expect(b.value(f"fcmp ord double {c.real(left)}, 0.0"), "compares a NaN in a container")
    if isinstance(left, Known) and isinstance(right, Known):
        things = left.thing, right.thing
        if is_immutable(things):
            return Known(left.thing == right.thing)
        if bases == [object, object]:
            return Known(left.thing is right.thing)
    if first in _NUMBERS and second in _NUMBERS:
        return c.a_bool(_compare_numbers(c, "eq", left, right))
    if {first, second} <= _WITH_DECIMALS:
        return decimals.compared(c, "eq", operator.eq, left, right)
    if first is second and first in (str, bytes):
        return c.a_bool(same_string(c, left, right))
    if first is second is datetime and zones.zone_of(c, left) is not zones.zone_of(c, right):
        return c.ask_python(operator.eq, [left, right], BOOL)  # a time that comes twice equals none
    if first is second and first in (date, timedelta, datetime):
        return c.a_bool(b.test("eq", *dates.comparable(c, left, right)))
    ours, theirs = c.view(left), c.view(right)
    are_tuples = bases == [tuple, tuple]
    are_alike = are_tuples or first is second is list
    if are_alike and isinstance(ours, Items) and isinstance(theirs, Items):
        return _all_equal(c, ours.items, theirs.items)
    if first is second or are_tuples:
        if bases[0] is object:
            return identical(c, left, right)
        if is_generated(member_of(first, "__eq__")) and "__dataclass_fields__" in vars(bases[0]):
            names = [each.name for each in dataclasses.fields(bases[0]) if each.compare]  # type: ignore[arg-type]
            sides = [tuple(attributes.load(c, side, n) for n in names) for side in (left, right)]
            return _all_equal(c, *sides)
        return c.compare_in_python(operator.eq, [left, right], BOOL)
    if all(map(_is_choosy, (first, second), bases)):
        return Known(False)
    raise NotCompilable(f"compares a {c.name_of(left)} with a {c.name_of(right)}")


def _is_choosy(cls: type, base: special.Provider) -> bool:
    """Whether an object of this class equals none of another class, numbers and tuples aside."""
    is_record = is_generated(member_of(cls, "__eq__")) and types.is_plain_class(cls)
    is_tuple = base is tuple and types.is_named_tuple(cls)
    return cls in (*_DATA, re.Match) or base is object or is_record or is_tuple


def _is_atom(value: Value) -> bool:
    if isinstance(value, Choice):
        return all(map(_is_atom, value.options))
    return is_immutable(value.thing) if isinstance(value, Known) else isinstance(value, Scalar)


def _all_equal(c: Compiler, ours: tuple[Value, ...], theirs: tuple[Value, ...]) -> Value:
    if len(ours) != len(theirs):
        return Known(False)
    pairs = list(zip(ours, theirs, strict=True))
    if len(pairs) > 1 and not all(map(_is_atom, (*ours[1:], *theirs[1:]))):
        # Python stops at the first difference, which shows if a later item has code of its own.
        is_equal = flag_of(c, equal(c, *pairs[0], as_items=True))
        return c.choose(is_equal, lambda: _all_equal(c, ours[1:], theirs[1:]), lambda: Known(False))
    return c.a_bool(c.b.both(*(flag_of(c, equal(c, *pair, as_items=True)) for pair in pairs)))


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
    """Whether the bytes at `start` begin with the constant. The caller must check their size.

    It reads whole words, which the buffer's padding allows even if the string there is shorter.
    """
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
    name, reflected = _METHODS[kind]
    left, right = special.plain(c, left, name), special.plain(c, right, reflected)
    first, second = c.class_of(left), c.class_of(right)
    if first in _NUMBERS and second in _NUMBERS:
        if isinstance(left, Known) and isinstance(right, Known):
            return Known(real(left.thing, right.thing))
        return c.a_bool(_compare_numbers(c, relation, left, right))
    if {first, second} <= _WITH_DECIMALS:
        return decimals.compared(c, f"s{relation}", real, left, right)
    if first is second and first in (str, bytes):
        order = c.b.call(text.order, *c.string(left, first), *c.string(right, first))
        return c.a_bool(c.b.test(f"s{relation}", order, 0))
    if first is second and first in (date, timedelta, datetime):
        return c.a_bool(c.b.test(f"s{relation}", *dates.comparable(c, left, right)))
    ours, theirs = c.view(left), c.view(right)
    if first is second is tuple and isinstance(ours, Items) and isinstance(theirs, Items):
        if not (ours.items and theirs.items):
            return Known(real(len(ours.items), len(theirs.items)))
        rests = [Items(types.TUPLE, each.items[1:]) for each in (ours, theirs)]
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
    if has := c.engine_method(container, "__contains__"):
        return has(item) or NONE
    if own := registry.METHODS.get((c.class_of(container), "__contains__")):
        return c.split(item, partial(own.write, c, container))
    if answer := special.call(c, container, "__contains__", item):
        return c.a_bool(flag_of(c, answer))
    container = special.plain(c, container, "__contains__")
    cls = c.class_of(container)
    if cls in (str, bytes):
        return c.split(
            item, lambda part: _has_part(c, c.string(container, cls), c.string(part, cls))
        )
    if cls in (*types.DICTS, set, frozenset):
        return dicts.contains(c, container, item)
    contents = c.view(container)
    if isinstance(contents, Lazy) and contents.mapping and cls is type({}.keys()):
        return dicts.contains(c, contents.mapping, item)
    if cls is type({}.values()):
        return iteration.any_item(c, container, lambda each: equal(c, each, item, as_items=True))
    if cls is range and not isinstance(contents, Known):
        return iteration.any_item(c, container, lambda each: equal(c, each, item))
    if cls is range and c.known(contents).step == 1 and c.type_of(item) is types.INT:
        word, numbers = c.whole(item), c.known(contents)
        start, stop = (c.whole(Known(each)) for each in (numbers.start, numbers.stop))
        return c.a_bool(c.b.both(c.b.test("sge", word, start), c.b.test("slt", word, stop)))
    if isinstance(contents, Known) and cls in (list, tuple, range):
        c.assumptions.private(contents.thing)
        return c.ask_python(c.known(contents).__contains__, [item], BOOL)
    if isinstance(contents, Items) and cls is Row and contents.kind.names is not None:
        container = Known(contents.kind.names)
    elif not iteration.is_sequence(cls):
        raise NotCompilable(f"looks into a {cls.__name__} with `in`")
    return iteration.any_item(c, container, lambda each: equal(c, each, item, as_items=True))


def _has_part(c: Compiler, whole: Pair, part: Pair) -> Value:
    return c.a_bool(c.b.test("sge", c.b.call(text.find, *whole, *part), 0))
