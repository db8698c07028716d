"""The `math` module, through the same C functions that Python calls, and a few checksums."""

import ast
import bisect
import math
import zlib
from decimal import Decimal
from functools import partial
from typing import Any

from headrace._engine.native.compiler import (
    arithmetic,
    comparison,
    decimals,
    iteration,
    recipes,
)
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.registry import function, method
from headrace._engine.native.compiler.values import Known, NotCompilable, Scalar, Value
from headrace._engine.native.library import text
from headrace._engine.native.library.decimals import CEILING, DOWN, FLOOR
from headrace._engine.native.types import BOOL, FLOAT, INT, Type


def _in_c(name: str, count: int, c: Compiler, /, *values: Value) -> Value:
    """Python has cases of its own for what is not finite, so those take a side exit."""
    if len(values) != count:
        c.fail(TypeError)
    b, reals = c.b, [c.real(value) for value in values]
    if name == "sqrt":
        result = b.intrinsic("double", "sqrt.f64", ("double", reals[0]))
    else:
        result = b.call_c("double", name, *(("double", real) for real in reals))
    are_finite = [arithmetic.is_finite(c, real) for real in (*reals, result)]
    c.expect(b.both(*are_finite), f"has a math.{name} that is not finite")
    return c.a_float(result)


@function(math.log)
def _log(c: Compiler, number: Value, base: Value | None = None, /) -> Value:
    result = _in_c("log", 1, c, number)
    return arithmetic.divided(c, result, _in_c("log", 1, c, base)) if base else result


def _to_whole(name: str, c: Compiler, number: Value, /) -> Value:
    if c.class_of(number) is Decimal:
        return decimals.to_int(c, number, {"floor": FLOOR, "ceil": CEILING, "trunc": DOWN}[name])
    if c.class_of(number) is not float:
        return c.an_int(c.words(number, int)[0])
    return arithmetic.truncated(
        c, c.b.intrinsic("double", f"{name}.f64", ("double", c.real(number)))
    )


def _scaled(factor: float, c: Compiler, number: Value, /) -> Value:
    return c.a_float(c.b.value(f"fmul double {c.real(number)}, {c.real(Known(factor))}"))


@function(math.isnan)
def _isnan(c: Compiler, number: Value, /) -> Value:
    return c.a_bool(c.b.value(f"fcmp uno double {c.real(number)}, 0.0"))


@function(math.isfinite)
def _isfinite(c: Compiler, number: Value, /) -> Value:
    return c.a_bool(arithmetic.is_finite(c, c.real(number)))


@function(math.isinf)
def _isinf(c: Compiler, number: Value, /) -> Value:
    size = c.b.intrinsic("double", "fabs.f64", ("double", c.real(number)))
    return c.a_bool(c.b.value(f"fcmp oeq double {size}, 0x7FF0000000000000"))


@method("is_integer", float)
def _is_integer(c: Compiler, number: Value, /) -> Value:
    real = c.real(number)
    whole = c.b.intrinsic("double", "floor.f64", ("double", real))
    is_whole = c.b.value(f"fcmp oeq double {whole}, {real}")
    return c.a_bool(c.b.both(is_whole, arithmetic.is_finite(c, real)))


def _bisect(is_left: bool, c: Compiler, items: Value, item: Value, /) -> Value:
    """Step for step as Python does it, which shows if the items are not in order."""

    def search(low: int, high: int) -> Value:
        if low == high:
            return Known(low)
        middle = (low + high) // 2
        pair = (fixed[middle], item) if is_left else (item, fixed[middle])
        halves = [partial(search, low, middle), partial(search, middle + 1, high)]
        is_less = comparison.flag_of(c, comparison.compare(c, ast.Lt(), *pair))
        return c.choose(is_less, *(halves[::-1] if is_left else halves))

    if c.class_of(items) not in (list, tuple):
        raise NotCompilable(f"bisects a {c.name_of(items)}")
    if isinstance(c.view(items), Scalar):
        return c.call(Known(recipes.bisected), items, item, Known(is_left))
    fixed = iteration.fixed_items(c, items)
    return search(0, len(fixed))


function(bisect.bisect_left)(partial(_bisect, True))
function(bisect.bisect_right)(partial(_bisect, False))


@function(zlib.crc32)
def _crc32(c: Compiler, data: Value, /) -> Value:
    return c.an_int(c.b.call(text.crc32, *c.string(data, bytes)))


def asking(real: Any, result: Type, c: Compiler, /, *given: Value, **named: Value) -> Value:
    """Have Python call a function that has no side effect."""

    def call(*values: Any) -> Any:
        return real(*values[: len(given)], **dict(zip(named, values[len(given) :], strict=True)))

    return c.ask_python(call if named else real, [*given, *named.values()], result)


def in_python(real: Any, result: Type) -> None:
    """Register a function that is called as Python has it."""
    function(real)(partial(asking, real, result))


for _name in [
    "sqrt",
    "exp",
    "log2",
    "log10",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "sinh",
    "cosh",
    "tanh",
    "fabs",
]:
    function(getattr(math, _name))(partial(_in_c, _name, 1))
for _name in ("pow", "atan2", "fmod", "copysign"):
    function(getattr(math, _name))(partial(_in_c, _name, 2))
for _name in ("floor", "ceil", "trunc"):
    function(getattr(math, _name))(partial(_to_whole, _name))
function(math.radians)(partial(_scaled, math.pi / 180))
function(math.degrees)(partial(_scaled, 180 / math.pi))
for _name in [
    "hypot",
    "dist",
    "log1p",
    "expm1",
    "erf",
    "erfc",
    "cbrt",
    "exp2",
    "asinh",
    "acosh",
    "atanh",
    "remainder",
]:
    in_python(getattr(math, _name), FLOAT)
for _name in ("gcd", "lcm", "isqrt"):
    in_python(getattr(math, _name), INT)
in_python(math.isclose, BOOL)
