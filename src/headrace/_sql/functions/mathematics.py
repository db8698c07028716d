"""Mathematical functions."""

import math
import random
from collections.abc import Callable
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal
from functools import partial

from headrace._sql.expressions import Call, Expr, Literal, constant
from headrace._sql.functions.calls import checked, literal_value, strict
from headrace._sql.functions.casts import cast
from headrace._sql.functions.registry import INTEGER, NUMBER, REAL, function, inline, rule
from headrace._sql.types import DOUBLE, INT, MAX_DIGITS, STRING, decimal

_REAL = DOUBLE.not_null
_WIDE = Context(prec=999)
_inline = partial(inline, "mathematics")


def _total(compute: Callable[[float], float], number: float) -> float:
    """Where Python raises, Java gives NaN or an infinity."""
    try:
        return compute(number)
    except ValueError:
        return -math.inf if number == 0 else math.nan
    except OverflowError:
        return -math.inf if compute is math.sinh and number < 0 else math.inf


def _register_total(name: str, compute: Callable[[float], float], description: str) -> None:
    def build(number: Expr) -> Expr:
        return strict(name, _total, _REAL, constant(compute), REAL(number))

    build.__doc__ = description
    rule(name)(build)


for _name, _compute, _description in [
    ("SQRT", math.sqrt, "The square root."),
    ("EXP", math.exp, "e to the power of the number."),
    ("LN", math.log, "The natural logarithm."),
    ("LOG10", math.log10, "The logarithm to base 10."),
    ("LOG2", math.log2, "The logarithm to base 2."),
    ("SIN", math.sin, "The sine."),
    ("COS", math.cos, "The cosine."),
    ("TAN", math.tan, "The tangent."),
    ("ASIN", math.asin, "The arc sine."),
    ("ACOS", math.acos, "The arc cosine."),
    ("ATAN", math.atan, "The arc tangent."),
    ("SINH", math.sinh, "The hyperbolic sine."),
    ("COSH", math.cosh, "The hyperbolic cosine."),
    ("TANH", math.tanh, "The hyperbolic tangent."),
    ("DEGREES", math.degrees, "An angle in radians, in degrees."),
    ("RADIANS", math.radians, "An angle in degrees, in radians."),
]:
    _register_total(_name, _compute, _description)

_inline("ATAN2", math.atan2, _REAL, "The angle of the point (x, y).", y=REAL, x=REAL)
_inline("PI", repr(math.pi), _REAL, "The number pi.")
_inline("E", repr(math.e), _REAL, "The number e.")


@function("COT", REAL, returns=_REAL)
def cotangent(number: float) -> float:
    """The cotangent."""
    return 1 / _total(math.tan, number) if number else math.inf


@function("LOG", REAL, returns=_REAL)
def logarithm(base: float, number: float | None = None) -> float:
    """The logarithm of a number to a base. With one argument, its natural logarithm."""
    if number is None:
        return _total(math.log, base)
    return _total(math.log, number) / _total(math.log, base) if base != 1 else math.inf


@function("POWER POW", REAL, returns=_REAL)
def power(base: float, exponent: float) -> float:
    """The base to the power of the exponent."""
    try:
        return math.pow(base, exponent)
    except ValueError:
        return math.inf if base == 0 else math.nan
    except OverflowError:
        return -math.inf if base < 0 and exponent % 2 == 1 else math.inf


@rule("ABS")
def absolute(number: Expr) -> Expr:
    """The number without its sign."""
    type_ = (number if number.type.is_interval else NUMBER(number)).type.not_null
    code = checked("abs({0})", type_) if type_.is_integer else "abs({0})"
    return strict("ABS", code, type_, number)


@rule("SIGN")
def sign(number: Expr) -> Expr:
    """-1, 0 or 1, by the sign of the number."""
    type_ = NUMBER(number).type.not_null
    one = 1.0 if type_.is_approximate else 10**type_.scale
    return strict("SIGN", f"{one} if {{0}} > 0 else {-one} if {{0}} < 0 else {{0}}", type_, number)


def to_whole(name: str, number: Expr) -> Expr:
    """FLOOR or CEIL of a number."""
    type_ = NUMBER(number).type.not_null
    if type_.is_approximate:
        return strict(name, _floor if name == "FLOOR" else _ceiling, type_, number)
    if not type_.scale:
        return number
    unit = 10**type_.scale
    code = f"{{0}} // {unit}" if name == "FLOOR" else f"-(-{{0}} // {unit})"
    return strict(name, code, decimal(type_.precision, 0).not_null, number)


def _floor(number: float) -> float:
    return float(math.floor(number)) if math.isfinite(number) else number


def _ceiling(number: float) -> float:
    return -_floor(-number)


@rule("ROUND")
def round_(number: Expr, digits: Expr | None = None) -> Expr:
    """Rounds to a number of decimal places, 0 by default. A half goes away from zero."""
    return _rounded("ROUND", NUMBER(number), digits, "divide_rounding", ROUND_HALF_UP)


@rule("TRUNCATE")
def truncate(number: Expr, digits: Expr | None = None) -> Expr:
    """Cuts off the digits past a number of decimal places, 0 by default."""
    return _rounded("TRUNCATE", NUMBER(number), digits, "divide", ROUND_DOWN)


def _rounded(name: str, number: Expr, digits: Expr | None, divide: str, mode: str) -> Expr:
    type_, digits = number.type.not_null, INTEGER(digits or constant(0, INT))
    if type_.is_approximate:
        return cast(strict(name, _round_float, _REAL, number, digits, constant(mode)), type_)
    if not isinstance(digits, Literal) and type_.is_integer:
        unit = "10 ** min(max(-{1}, 0), 20)"
        return strict(
            name, checked(f"{divide}({{0}}, {unit}) * {unit}", type_), type_, number, digits
        )
    places = max(literal_value(digits, f"The number of digits for {name} of a DECIMAL"), -99)
    if places >= type_.scale:
        return number
    scale = max(places, 0)
    code = f"{divide}({{0}}, {10 ** (type_.scale - places)}) * {10 ** (scale - places)}"
    if not type_.is_integer:
        type_ = decimal(min(type_.precision - type_.scale + scale + 1, MAX_DIGITS), scale).not_null
    return strict(name, checked(code, type_), type_, number)


def _round_float(number: float, digits: int, mode: str) -> float:
    if not math.isfinite(number) or digits > 400:
        return number
    return float(Decimal(repr(number)).quantize(Decimal(1).scaleb(-digits), mode, _WIDE)) + 0.0


@rule("RAND")
def rand() -> Expr:
    """A random number from 0 up to 1."""
    return Call("RAND", (), _REAL, _random, deterministic=False)


@rule("RAND_INTEGER")
def rand_integer(bound: Expr) -> Expr:
    """A random whole number from 0 up to the bound, which is left out."""
    type_ = INT.with_nullable(bound.type.nullable)
    return Call("RAND_INTEGER", (INTEGER(bound),), type_, _random_below, deterministic=False)


# A bound method of `random` would take a copy of its state to each worker.
def _random() -> float:
    return random.random()


def _random_below(bound: int) -> int:
    return random.randrange(bound)


@function("BIN", INTEGER, returns=STRING.not_null)
def binary_digits(number: int) -> str:
    """The number in base 2."""
    return f"{number % 2**64:b}"
