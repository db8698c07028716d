"""Converts between the values of a running query and the Python objects that users see."""

from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NoReturn

from headrace._engine.core.arguments import describe
from headrace._engine.core.durations import Instant
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.row import Row
from headrace._sql.codegen import value_function
from headrace._sql.expressions import Column, Expr, ForEach, Literal, constant
from headrace._sql.functions import texts
from headrace._sql.functions.calls import Code, checked, lenient, strict
from headrace._sql.functions.casts import map_entries, map_fields, map_items, retyped, row_from
from headrace._sql.runtime import HOUR, MINUTE, SECOND, as_datetime, micros_of
from headrace._sql.types import BIGINT, RAW, SqlType, row_of
from headrace._sql.zones import SESSION_ZONE, in_zone, to_instant

Convert = Callable[[Expr], Expr]
_MICROSECOND = timedelta(microseconds=1)


def to_python(expr: Expr, uses_instants: bool = False) -> Expr:
    """A TIMESTAMP_LTZ becomes a `datetime` in the session's zone, or else an `Instant`."""
    return to_objects(expr, lambda scalar: scalar_to_python(scalar, uses_instants))


def to_objects(expr: Expr, convert_scalar: Convert) -> Expr:
    """Rows become `Row`s. Lists and dicts are new ones, since their receiver may change them."""
    type_ = expr.type
    if not type_.parts:
        return convert_scalar(expr)
    if type_.name == "ROW":
        fields = map_fields(expr, lambda _, each: to_objects(each, convert_scalar))
        return _call("make_row(list({0}), list({1}))", fields, type_.names)
    if type_.name == "ARRAY":
        return _call("list({0})", map_items(expr, lambda each: to_objects(each, convert_scalar)))
    return _call("dict({0})", map_entries(expr, lambda _, each: to_objects(each, convert_scalar)))


def _call(code: Code, expr: Expr, *constants: Any) -> Expr:
    """Only `expr` can make the result NULL. A constant that is None is just passed on."""
    args = (Literal(each, RAW.not_null) for each in constants)
    return strict("CONVERT", code, RAW.not_null, expr, *args)


def scalar_to_python(expr: Expr, uses_instants: bool = True) -> Expr:
    name = expr.type.name
    if name == "DECIMAL":
        return _call(texts.as_decimal, expr, expr.type.scale)
    if name == "TIMESTAMP_LTZ" and not uses_instants:
        return _call(in_zone, expr, SESSION_ZONE.get())
    codes: dict[str, Code] = {
        "DATE": "as_date({0})",
        "TIME": _as_time,
        "TIMESTAMP": "as_datetime({0})",
        "TIMESTAMP_LTZ": _as_instant,
        "INTERVAL SECOND(3)": _as_timedelta,
    }
    return _call(codes[name], expr) if name in codes else expr


def _as_time(micros: int) -> time:
    return as_datetime(micros).time()


def _as_instant(micros: int) -> Instant:
    return Instant(micros // SECOND, micros % SECOND * 1000)


def _as_timedelta(micros: int) -> timedelta:
    return timedelta(microseconds=micros)


def from_python(expr: Expr, type_: SqlType, what: str, is_trusted: bool = False) -> Expr:
    """Read an object as a value of the type. `what` names it in errors.

    A trusted object comes from one of headrace's formats, which has checked its class and range.
    """
    value = _present(retyped(expr, RAW), type_, what, is_trusted)
    return (
        retyped(value, type_) if type_.nullable else required(retyped(value, type_.or_null), what)
    )


def required(expr: Expr, what: str) -> Expr:
    """The value, which fails the job if it is NULL."""
    if not expr.type.nullable:
        return expr
    code = "{t} if ({t} := {0}) is not None else refuse_null({1})"
    return lenient("NOT_NULL", code, expr.type.not_null, expr, constant(what))


def _present(expr: Expr, type_: SqlType, what: str, is_trusted: bool) -> Expr:
    name = type_.name
    if type_.parts:
        return _nested(expr, type_, what, is_trusted)
    if name == "DECIMAL":
        digits = _call(_unscaled, expr, type_.scale, what)
        return _call(checked("{0}", type_), digits)
    if name in ("TIME", "TIMESTAMP", "TIMESTAMP_LTZ"):
        zone = SESSION_ZONE.get() if name == "TIMESTAMP_LTZ" and not is_trusted else None
        if is_trusted and name == "TIMESTAMP":
            micros = _call("micros_of({0})", expr)
        else:
            micros = (
                _call(_time_of_day, expr, what)
                if name == "TIME"
                else _call(_micros, expr, zone, what)
            )
        unit = 10 ** max(6 - type_.precision, 0)
        return _call(f"{{0}} // {unit} * {unit}", micros) if unit > 1 else micros
    if name == "DATE":
        return _call(_days, expr, what)
    if name == "INTERVAL SECOND(3)":
        return _call(_duration, expr, what)
    if is_trusted or name not in _PLAIN:
        return expr
    class_name, convert = _PLAIN[name]
    code = f"{{0}} if type({{0}}) is {class_name} else {{1}}({{0}}, {{2}})"
    value = _call(code, expr, convert, what)
    if name == "FLOAT":
        return _call("to_single({0})", value)
    return _call(checked("{0}", type_), value) if type_.is_integer else value


def _nested(expr: Expr, type_: SqlType, what: str, is_trusted: bool) -> Expr:
    def part(index: int, part_type: SqlType, label: str) -> Expr:
        return from_python(Column(index, RAW), part_type, f"{label} of {what}", is_trusted)

    if type_.name == "ARRAY":
        return ForEach(_call(_items, expr, what), part(0, type_.parts[0], "an item"), type_.or_null)
    if type_.name == "ROW":
        labels = [f"the field {name!r}" for name in type_.names]
        fields = [part(i, *each) for i, each in enumerate(zip(type_.parts, labels, strict=True))]
        convert = value_function("convert", row_from(fields), len(fields))
        return _call(convert, _call(fields_of, expr, type_.names, what))
    pair = row_of(("key", "value"), (*type_.parts, BIGINT)[:2])
    pairs = ForEach(_call(_pairs, expr, what), part(0, pair, "an entry"), RAW)
    return _call("dict({0})", pairs)


def _refuse(value: Any, expected: str, what: str) -> NoReturn:
    raise BadRecordError(f"{what} must be {expected}, not {describe(value)}")


def fields_of(value: Any, names: tuple[str, ...], what: str) -> Any:
    """A row's values by position. They are matched by name if it has just these names."""
    if isinstance(value, Mapping):
        return [value.get(name) for name in names]
    if isinstance(value, Row):
        is_named = value._fields is not None and set(value._fields) == set(names)
        value = value.get_fields_by_names(list(names)) if is_named else value._values
    if not isinstance(value, (tuple, list)) or len(value) != len(names):
        _refuse(value, f"a row of {len(names)} fields", what)
    return value


def _items(value: Any, what: str) -> Any:
    is_array = hasattr(value, "__iter__") and not isinstance(value, (str, bytes, Mapping))
    return value if is_array else _refuse(value, "a list", what)


def _pairs(value: Any, what: str) -> Any:
    return value.items() if isinstance(value, Mapping) else _refuse(value, "a dict", what)


def _integer(value: Any, what: str) -> int:
    is_whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    return int(value) if is_whole else _refuse(value, "an int", what)


def _float(value: Any, what: str) -> float:
    return float(value) if isinstance(value, (Real, Decimal)) else _refuse(value, "a float", what)


def _string(value: Any, what: str) -> str:
    return str(value) if isinstance(value, str) else _refuse(value, "a str", what)


def _boolean(value: Any, what: str) -> bool:
    return bool(value) if value in (0, 1) else _refuse(value, "a bool", what)


def _bytes(value: Any, what: str) -> bytes:
    is_binary = isinstance(value, (bytes, bytearray, memoryview))
    return bytes(value) if is_binary else _refuse(value, "bytes", what)


_PLAIN: dict[str, tuple[str, Callable[[Any, str], Any]]] = {
    **dict.fromkeys(("TINYINT", "SMALLINT", "INT", "BIGINT"), ("int", _integer)),
    **dict.fromkeys(("FLOAT", "DOUBLE"), ("float", _float)),
    **dict.fromkeys(("CHAR", "VARCHAR"), ("str", _string)),
    **dict.fromkeys(("BINARY", "VARBINARY"), ("bytes", _bytes)),
    "BOOLEAN": ("bool", _boolean),
}


def _unscaled(value: Any, scale: int, what: str) -> int:
    if isinstance(value, (int, float)):
        value = Decimal(str(value))
    if not (isinstance(value, Decimal) and value.is_finite()):
        _refuse(value, "a finite Decimal", what)
    return texts.unscaled(value, scale)


def _micros(value: Any, zone: tzinfo | None, what: str) -> int:
    """With a `zone`, a datetime that has none is read as a time there."""
    if isinstance(value, Instant):
        return value.seconds * SECOND + value.nanos // 1000
    if not isinstance(value, datetime):
        _refuse(value, "a datetime", what)
    if value.tzinfo is not None:
        return micros_of(value.astimezone(UTC).replace(tzinfo=None))
    return micros_of(value) if zone is None else to_instant(micros_of(value), zone)


def _time_of_day(value: Any, what: str) -> int:
    if not isinstance(value, time):
        _refuse(value, "a time", what)
    return value.hour * HOUR + value.minute * MINUTE + value.second * SECOND + value.microsecond


def _days(value: Any, what: str) -> int:
    return value.toordinal() - 719163 if isinstance(value, date) else _refuse(value, "a date", what)


def _duration(value: Any, what: str) -> int:
    is_duration = isinstance(value, timedelta)
    return int(value // _MICROSECOND) if is_duration else _refuse(value, "a timedelta", what)
