"""The arithmetic operators, for numbers, times and intervals."""

import math
from calendar import monthrange
from dataclasses import replace

from headrace._sql.errors import SqlError
from headrace._sql.expressions import Expr
from headrace._sql.functions.calls import Code, checked, strict
from headrace._sql.functions.casts import cast, coerce, wall_clock
from headrace._sql.functions.registry import NUMBER, REAL, apply, rule
from headrace._sql.runtime import DAY, as_datetime, divide_floats, micros_of
from headrace._sql.types import (
    DURATION,
    MAX_DIGITS,
    MONTHS,
    SqlType,
    common_type,
    decimal,
    timestamp,
)


@rule("+")
def add(left: Expr, right: Expr) -> Expr:
    if left.type.is_interval and right.type.is_time_point:
        return add(right, left)
    return _sum("+", left, right)


@rule("PLUS")
def plus(left: Expr, right: Expr) -> Expr:
    # The Table API's +, which also joins strings.
    return (
        apply("CONCAT", left, right)
        if left.type.is_text or right.type.is_text
        else add(left, right)
    )


@rule("-")
def subtract(left: Expr, right: Expr) -> Expr:
    return _sum("-", left, right)


def _sum(symbol: str, left: Expr, right: Expr) -> Expr:
    if left.type.is_time_point and right.type.is_interval:
        return _move(symbol, left, right)
    if left.type.is_interval and left.type.name == right.type.name:
        return strict(symbol, f"{{0}} {symbol} {{1}}", left.type.not_null, left, right)
    return _arithmetic(symbol, left, right)


@rule("*")
def multiply(left: Expr, right: Expr) -> Expr:
    if right.type.is_interval and left.type.is_number:
        return multiply(right, left)
    if left.type.is_interval:
        factor = right if right.type.is_integer else REAL(right)
        return strict("*", "int({0} * {1})", left.type.not_null, left, factor)
    return _arithmetic("*", left, right)


@rule("/")
def divide(left: Expr, right: Expr) -> Expr:
    if left.type.is_interval:
        return strict("/", "int({0} / {1})", left.type.not_null, left, REAL(right))
    return _arithmetic("/", left, right)


@rule("MOD %")
def modulo(dividend: Expr, divisor: Expr) -> Expr:
    """The remainder of a division. It has the sign of the dividend."""
    return _arithmetic("%", dividend, divisor)


@rule("NEGATE")
def negate(value: Expr) -> Expr:
    type_ = (value if value.type.is_interval else NUMBER(value)).type.not_null
    return strict("NEGATE", checked("-{0}", type_) if type_.is_integer else "-{0}", type_, value)


def _arithmetic(symbol: str, left: Expr, right: Expr) -> Expr:
    if not all(each.type.is_number or each.type.name == "NULL" for each in (left, right)):
        advice = "Add a CAST."
        if left.type.is_time_point and right.type.is_time_point:
            advice = "Use TIMESTAMPDIFF for the time between two others."
        elif left.type.is_text and right.type.is_text:
            advice = "Use || to join strings."
        raise SqlError(f"There is no {left.type.or_null} {symbol} {right.type.or_null}. {advice}")
    left, right = NUMBER(left), NUMBER(right)
    type_ = common_type([left.type, right.type]).not_null
    if type_.name == "DECIMAL":
        return _on_decimals(symbol, left, right)
    code: Code = f"{{0}} {symbol} {{1}}"
    if type_.is_approximate:
        special: dict[str, Code] = {"/": divide_floats, "%": _float_remainder}
        args = coerce(left, type_), coerce(right, type_)
        result = strict(symbol, special.get(symbol, code), replace(type_, name="DOUBLE"), *args)
        return cast(result, type_)
    if symbol == "%":
        return strict("%", "remainder({0}, {1})", right.type.not_null, left, right)
    exact = "divide({0}, {1})" if symbol == "/" else f"{{0}} {symbol} {{1}}"
    return strict(symbol, checked(exact, type_), type_, left, right)


def _float_remainder(a: float, b: float) -> float:
    return math.nan if b == 0 or math.isinf(a) else math.fmod(a, b)


def _on_decimals(symbol: str, left: Expr, right: Expr) -> Expr:
    a, b = left.type, right.type
    scale = exact_scale = max(a.scale, b.scale)
    x, y = _times_ten_to("{0}", scale - a.scale), _times_ten_to("{1}", scale - b.scale)
    if symbol == "*":
        precision, code = a.digits + b.digits + 1, "{0} * {1}"
        scale = exact_scale = a.scale + b.scale
    elif symbol == "/":
        scale = max(6, a.scale + b.digits + 1)
        precision = a.digits - a.scale + b.scale + scale
        scale = exact_scale = _limited(precision, scale).scale
        shift = scale + b.scale - a.scale
        code = f"divide_rounding({_times_ten_to('{0}', shift)}, {_times_ten_to('{1}', -shift)})"
    elif symbol == "%":
        precision = min(a.digits - a.scale, b.digits - b.scale) + scale
        code = f"remainder({x}, {y})"
    else:
        precision = max(a.digits - a.scale, b.digits - b.scale) + scale + 1
        code = f"{x} {symbol} {y}"
    type_ = decimal(min(precision, MAX_DIGITS), scale)
    if symbol != "/":
        type_ = _limited(precision, scale)
    if type_.scale < exact_scale:
        code = f"divide_rounding({code}, {10 ** (exact_scale - type_.scale)})"
    code = checked(code, type_) if precision > MAX_DIGITS else code
    return strict(symbol, code, type_.not_null, left, right)


def _times_ten_to(code: str, power: int) -> str:
    return f"{code} * {10**power}" if power > 0 else code


def _limited(precision: int, scale: int) -> SqlType:
    """Past 38 digits the fraction gives way to the whole part, but keeps six digits."""
    if precision <= MAX_DIGITS:
        return decimal(precision, scale)
    return decimal(MAX_DIGITS, max(MAX_DIGITS - precision + scale, min(scale, 6)))


def _move(symbol: str, point: Expr, interval: Expr) -> Expr:
    type_ = point.type.not_null
    if interval.type.name == MONTHS.name:
        if type_.name == "TIME":
            raise SqlError("A TIME cannot be moved by months or years.")
        months = interval if symbol == "+" else negate(interval)
        local = wall_clock(point) if type_.is_timestamp else cast(point, timestamp(0))
        return cast(strict(symbol, add_months, local.type.not_null, local, months), type_)
    codes = {
        "DATE": f"{{0}} {symbol} divide({{1}}, {DAY})",
        "TIME": f"({{0}} {symbol} {{1}}) % {DAY}",
    }
    interval = coerce(interval, DURATION)
    return strict(symbol, codes.get(type_.name, f"{{0}} {symbol} {{1}}"), type_, point, interval)


def add_months(micros: int, months: int) -> int:
    """A day that the new month lacks becomes its last."""
    moment = as_datetime(micros)
    year, month = divmod(moment.year * 12 + moment.month - 1 + months, 12)
    day = min(moment.day, monthrange(year, month + 1)[1])
    return micros_of(moment.replace(year=year, month=month + 1, day=day))
