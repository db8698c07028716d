"""Compiles the arithmetic and bitwise operators, with exactly Python's results.

Python's search for an operator's method is done at compile time. A method of the user's is inlined,
numbers are handled here, and other built-in classes go to their own modules.

- An int is one 64-bit word, where Python's has no limit. So each operation that could overflow is
  checked, and takes a side exit if it does.
- The processor's division rounds towards zero and Python's rounds down, so `//` and `%` correct it.
- Python divides two ints, and compares an int with a float, without rounding them first. Compiled
  code converts them to floats, and so takes a side exit for an int beyond 2**53.
- A division by zero raises `ZeroDivisionError`, which an `except` clause may catch. `//`, `%` and
  `**` take a side exit for a float that is not finite.
- Constants are folded, unless that raises or might make a huge result, since no record may ever
  take this path.
"""

import ast
import operator
from collections import Counter
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from types import FunctionType, UnionType
from typing import Any, NoReturn

from headrace._engine.effects.classes import OPERATOR_NAMES
from headrace._engine.native import types
from headrace._engine.native.backend.ir import Flag, Word
from headrace._engine.native.compiler import (
    counters,
    dates,
    decimals,
    dicts,
    formatting,
    lists,
    sets,
    special,
)
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.paths import Edge
from headrace._engine.native.compiler.values import (
    Items,
    Known,
    NotCompilable,
    Scalar,
    Value,
    is_immutable,
)
from headrace._engine.native.library import numbers
from headrace._engine.native.types import BOOL, FLOAT, MIN_INT

NUMBERS = int, float, bool
TOO_LARGE = "has an integer of more than 64 bits"
_EXACT_IN_FLOAT = 2**53

OPERATORS: dict[type, tuple[str, Callable[[Any, Any], Any]]] = {
    ast.Add: ("+", operator.add),
    ast.Sub: ("-", operator.sub),
    ast.Mult: ("*", operator.mul),
    ast.Div: ("/", operator.truediv),
    ast.FloorDiv: ("//", operator.floordiv),
    ast.Mod: ("%", operator.mod),
    ast.Pow: ("**", operator.pow),
    ast.LShift: ("<<", operator.lshift),
    ast.RShift: (">>", operator.rshift),
    ast.BitAnd: ("&", operator.and_),
    ast.BitOr: ("|", operator.or_),
    ast.BitXor: ("^", operator.xor),
    ast.MatMult: ("@", operator.matmul),
}
_CHECKED = {"+": "sadd", "-": "ssub", "*": "smul"}
_BITWISE = {"&": "and", "|": "or", "^": "xor"}
_ON_FLOATS = {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv"}


def checked(c: Compiler, symbol: str, left: Word, right: Word) -> Word:
    name, kind = f"{_CHECKED[symbol]}.with.overflow.i64", "{i64, i1}"
    result, overflow = c.b.halves(c.b.intrinsic(kind, name, ("i64", left), ("i64", right)), kind)
    c.expect(c.b.negate(overflow), TOO_LARGE)
    return result


def floor_divmod(c: Compiler, left: Word, right: Word) -> tuple[Word, Word]:
    """Python's `divmod` for two ints. It corrects the processor's result without a branch."""
    b = c.b
    if not isinstance(right, int) or right <= 0:
        c.require(b.negate(b.test("eq", right, 0)), ZeroDivisionError)
        c.expect(b.either(b.test("ne", left, MIN_INT), b.test("ne", right, -1)), TOO_LARGE)
    quotient, rest = b.op("sdiv", left, right), b.op("srem", left, right)
    is_off = b.both(b.test("ne", rest, 0), b.test("slt", b.op("xor", rest, right), 0))
    return b.sub(quotient, b.widen(is_off)), b.add(rest, b.select(is_off, right, 0))


def exact_real(c: Compiler, value: Value) -> str:
    """Convert a number to a float. An int that this might round takes a side exit."""
    if c.class_of(value) is int:
        shifted = c.b.op("add", c.whole(value), _EXACT_IN_FLOAT)
        c.expect(c.b.test("ule", shifted, 2 * _EXACT_IN_FLOAT), "has a huge integer beside a float")
    return c.real(value)


def is_finite(c: Compiler, real: str) -> Flag:
    size = c.b.intrinsic("double", "fabs.f64", ("double", real))
    return c.b.value(f"fcmp olt double {size}, 0x7FF0000000000000")


def truncated(c: Compiler, real: str) -> Value:
    size = c.b.intrinsic("double", "fabs.f64", ("double", real))
    c.expect(c.b.value(f"fcmp olt double {size}, 9.0e18"), "has a float that is no 64-bit integer")
    return c.an_int(c.b.value(f"fptosi double {real} to i64"))


def binary(c: Compiler, node: ast.operator, left: Value, right: Value) -> Value:
    return c.split_all([left, right], lambda one, other: _dispatch(c, type(node), one, other))


def _dispatch(c: Compiler, kind: type, left: Value, right: Value) -> Value:
    """Python asks the left operand, and then the right one if that is of another class."""
    name, reflected = f"__{OPERATOR_NAMES[kind]}__", f"__r{OPERATOR_NAMES[kind]}__"
    first, second = c.class_of(left), c.class_of(right)
    ours = special.provider(c, left, name)
    theirs = None if first is second else special.provider(c, right, reflected)
    if not any(isinstance(each, FunctionType) for each in (ours, theirs)):
        if not (kind is ast.Mod and issubclass(first, (str, bytes))):  # which shows its operand
            left, right = special.plain(c, left, name), special.plain(c, right, name)
        return _binary(c, *OPERATORS[kind], left, right)
    # A number declines any object that has no built-in base, but other classes may not.
    declines = ours in NUMBERS and types.is_plain_class(second)
    attempts: list[Callable[[], list[Edge]]] = []
    for base, operands in ((None if declines else ours, (left, right)), (theirs, (right, left))):
        if isinstance(base, FunctionType):
            attempts.append(partial(special.call_paths, c, base, *operands))
        elif base:
            attempts.append(partial(_refuse, c, OPERATORS[kind][0], left, right))
    if theirs and first in second.__mro__:
        _refuse(c, OPERATORS[kind][0], left, right)  # a subclass may come first
    return special.first_implemented(c, attempts, lambda: c.give_up("has no such operator"))


def _refuse(c: Compiler, symbol: str, left: Value, right: Value) -> NoReturn:
    raise NotCompilable(f"has {c.name_of(left)} {symbol} {c.name_of(right)}")


def in_place(c: Compiler, node: ast.operator, left: Value, right: Value) -> Value:
    def write(target: Value) -> Value:
        cls, stem = c.class_of(target), OPERATOR_NAMES[type(node)]
        if isinstance(own := special.provider(c, target, f"__i{stem}__"), FunctionType):
            attempts = [partial(special.call_paths, c, own, target, right)]
            return special.first_implemented(c, attempts, lambda: binary(c, node, target, right))
        if own and cls not in (list, set, *types.DICTS):
            raise NotCompilable(f"changes a {cls.__name__} with {OPERATORS[type(node)][0]}=")
        if own:
            c.split(right, lambda each: special.refuse(c, each, f"__r{stem}__"))
        if cls is list and isinstance(node, ast.Add):
            lists.extend(c, target, right)
        elif cls is dict and isinstance(node, ast.BitOr):
            dicts.merge(c, target, right)
        elif cls is set and own and c.class_of(right) in (set, frozenset):
            sets.change_by(c, OPERATORS[type(node)][0], target, c.narrowed(right))
        elif cls in (list, set, *types.DICTS):
            raise NotCompilable(f"changes a {cls.__name__} with {OPERATORS[type(node)][0]}=")
        else:
            if cls is str:  # which CPython mostly extends in place
                c.overhead.copy_text(*c.string(target))
            return binary(c, node, target, right)
        return target

    return c.split(left, write)


def _binary(c: Compiler, symbol: str, real: Callable[..., Any], left: Value, right: Value) -> Value:
    if folded := _fold(symbol, real, left, right):
        return folded
    first, second = c.class_of(left), c.class_of(right)
    if first in NUMBERS and second in NUMBERS:
        if float in (first, second):
            return _on_floats(c, symbol, left, right)
        if first is second is bool and symbol in _BITWISE:
            return Scalar(BOOL, (c.b.op(_BITWISE[symbol], c.whole(left), c.whole(right)),))
        return _on_ints(c, symbol, left, right)
    if first is str and symbol == "%":
        return formatting.interpolated(c, left, right)
    if Decimal in (first, second):
        return decimals.binary(c, symbol, left, right)
    if {first, second} & {datetime, date, timedelta}:
        return dates.binary(c, symbol, real, left, right)
    if symbol in sets.SYMBOLS and first is set and second in (set, frozenset):
        return sets.combined(sets.SYMBOLS[symbol], c, left, right)
    if symbol == "+" and first is second is Counter:
        return counters.added(c, left, right)
    if symbol == "+" and first is second and first in (str, bytes):
        return formatting.concatenate(c, [left, right], first)
    if symbol == "+" and first is second is list:
        result = c.call(Known(list), left)
        lists.extend(c, result, right)
        return result
    if symbol == "|" and first is second is dict:
        result = c.call(Known(dict), left)
        dicts.merge(c, result, right)
        return result
    ours, theirs = c.view(left), c.view(right)
    if symbol == "+" and first is second is tuple:
        if isinstance(ours, Items) and isinstance(theirs, Items):
            return Items(types.TUPLE, ours.items + theirs.items)
    elif symbol == "*" and int in (first, second):
        if {first, second} & {str, bytes}:
            return formatting.repeated(c, *((right, left) if first is int else (left, right)))
        if {first, second} & {list, tuple}:
            return lists.repeated(c, *((right, left) if first is int else (left, right)))
    elif type(None) in (first, second) and {first, second} <= {type(None), *types.ATOMS} - {bytes}:
        c.fail(TypeError)
    _refuse(c, symbol, left, right)


def _fold(symbol: str, real: Callable[..., Any], left: Value, right: Value) -> Value | None:
    if not (isinstance(left, Known) and isinstance(right, Known)):
        return None
    things: tuple[Any, Any] = left.thing, right.thing
    sizes = [abs(each) for each in things if isinstance(each, int)]
    is_numeric = all(type(each) in NUMBERS for each in things)
    could_explode = symbol in ("**", "<<") or (symbol == "*" and not is_numeric)
    if symbol == "|" and all(each is None or type(each) in (type, UnionType) for each in things):
        return None if things == (None, None) else Known(real(*things))
    if not is_immutable(things) or (could_explode and max(sizes, default=0) > 4096):
        return None
    try:
        return Known(real(*things))
    except Exception:
        return None


def _on_ints(c: Compiler, symbol: str, first: Value, second: Value) -> Value:
    b, left, right = c.b, c.whole(first), c.whole(second)
    if symbol in _CHECKED:
        return c.an_int(checked(c, symbol, left, right))
    if symbol in _BITWISE:
        return c.an_int(b.op(_BITWISE[symbol], left, right))
    if symbol in ("//", "%"):
        return c.an_int(floor_divmod(c, left, right)[symbol == "%"])
    if symbol == "/":
        c.require(b.negate(b.test("eq", right, 0)), ZeroDivisionError)
        return c.a_float(b.value(f"fdiv double {exact_real(c, first)}, {exact_real(c, second)}"))
    if symbol == "**":
        if isinstance(right, int) and right < 0:
            return _on_floats(c, symbol, first, second)
        power, verdict = b.call_for_pair(numbers.int_power, left, right)
        c.expect(b.test("eq", verdict, numbers.OK), "has a power that is no 64-bit integer")
        return c.an_int(power)
    if symbol in ("<<", ">>"):
        c.expect(b.test("ult", right, 64), "shifts by more than 63 bits")
        shifted = b.op("shl" if symbol == "<<" else "ashr", left, right)
        if symbol == "<<":
            c.expect(b.test("eq", b.op("ashr", shifted, right), left), TOO_LARGE)
        return c.an_int(shifted)
    raise NotCompilable(f"has int {symbol} int")


def _on_floats(c: Compiler, symbol: str, first: Value, second: Value) -> Value:
    b, left, right = c.b, c.real(first), c.real(second)
    if symbol in ("/", "//", "%"):
        c.require(b.value(f"fcmp une double {right}, 0.0"), ZeroDivisionError)
    if symbol in _ON_FLOATS:
        return c.a_float(b.value(f"{_ON_FLOATS[symbol]} double {left}, {right}"))
    if symbol not in ("//", "%", "**"):
        raise NotCompilable(f"has a float beside {symbol}")
    c.expect(b.both(is_finite(c, left), is_finite(c, right)), "has a float that is not finite")
    if symbol == "**":
        power = b.call_c("double", "pow", ("double", left), ("double", right))
        c.expect(is_finite(c, power), "has a power that is not a finite float")
        return c.a_float(power)
    return Scalar(FLOAT, (b.call_for_pair(numbers.float_divmod, left, right)[symbol == "%"],))


def unary(c: Compiler, node: ast.unaryop, operand: Value) -> Value:
    name = {ast.USub: "__neg__", ast.UAdd: "__pos__", ast.Invert: "__invert__"}[type(node)]

    def write(value: Value) -> Value:
        if result := special.call(c, value, name):
            return result
        cls = c.class_of(value := special.plain(c, value, name))
        if isinstance(node, ast.Invert):
            return binary(c, ast.Sub(), Known(-1), c.an_int(c.words(value, int)[0]))
        if cls is Decimal:
            return decimals.signed(c, isinstance(node, ast.USub), value)
        if cls is float:
            if isinstance(node, ast.UAdd):
                return value
            if isinstance(value, Known):
                return Known(-c.known(value))
            return c.a_float(c.b.value(f"fneg double {c.real(value)}"))
        zero = Known(timedelta() if cls is timedelta else 0)
        if cls not in (int, bool, timedelta):
            raise NotCompilable(f"has a sign before a {c.name_of(value)}")
        return binary(c, ast.Sub() if isinstance(node, ast.USub) else ast.Add(), zero, value)

    return c.split(operand, write)


def divided(c: Compiler, left: Value, right: Value) -> Value:
    return binary(c, ast.Div(), left, right)
