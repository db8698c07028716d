"""CAST, and the conversions that SQL makes without being asked."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from headrace._sql.codegen import value_function
from headrace._sql.errors import SqlError
from headrace._sql.expressions import Call, Column, Expr, ForEach, Literal, constant
from headrace._sql.functions import texts
from headrace._sql.functions.calls import Code, checked, lenient, strict
from headrace._sql.runtime import DAY
from headrace._sql.types import (
    BIGINT,
    DOUBLE,
    MAX_LENGTH,
    STRING,
    SqlType,
    array_of,
    common_type,
    decimal,
    row_of,
    timestamp,
)
from headrace._sql.zones import SESSION_ZONE, fixed_offset, to_instant, to_local

_WIDEST = 99
"""More digits than any column has, for a decimal that is yet to be checked."""


def cast(expr: Expr, target: SqlType) -> Expr:
    """The result is nullable if `expr` is, whatever `target` says."""
    source, target = expr.type, target.with_nullable(expr.type.nullable)
    if source == target:
        return expr
    if source.name == "NULL":
        return Literal(None, target)
    for kind_of_cast in _to_text, _from_text, _between_numbers, _between_times, _between_nested:
        if (result := kind_of_cast(expr, target)) is not None:
            return retyped(result, target)
    advice = ""
    if source.is_timestamp and target.is_number:
        advice = " Use UNIX_TIMESTAMP(CAST(value AS STRING))."
    elif source.is_number and target.is_timestamp:
        advice = " Use TO_TIMESTAMP_LTZ(value, 3) for milliseconds since 1970."
    raise SqlError(f"There is no CAST from {source.or_null} to {target.or_null}.{advice}")


def try_cast(expr: Expr, target: SqlType) -> Expr:
    convert = value_function("convert", cast(Column(0, expr.type.not_null), target), 1)
    return strict("TRY_CAST", _or_null, target.or_null, expr, constant(convert))


def _or_null(value: Any, convert: Callable[[Any], Any]) -> Any:
    try:
        return convert((value,))
    except (ValueError, ArithmeticError):
        return None


def coerce(expr: Expr, target: SqlType) -> Expr:
    """A cast between related types, which never cuts or pads a string."""
    if expr.type.is_text and target.is_text:
        return retyped(expr, target.with_nullable(expr.type.nullable))
    return cast(expr, target)


def unified(exprs: Sequence[Expr]) -> list[Expr]:
    """The expressions, in their common type."""
    target = common_type([each.type for each in exprs])
    return [coerce(each, target) for each in exprs]


def retyped(expr: Expr, type_: SqlType) -> Expr:
    """The same value under another type, with no code run."""
    return expr if expr.type == type_ else replace(expr, type=type_)


def _converted(code: Code, target: SqlType, expr: Expr, *constants: Any) -> Expr:
    return strict("CAST", code, target.not_null, expr, *map(constant, constants))


def _to_text(expr: Expr, target: SqlType) -> Expr | None:
    source = expr.type
    if not (target.is_text or (target.is_binary and (source.is_text or source.is_binary))):
        return None
    if target.is_text and not source.is_text:
        expr = _as_string(expr)
    elif target.is_binary and source.is_text:
        expr = _converted("{0}.encode()", replace(target, precision=MAX_LENGTH), expr)
    if expr.type.precision > target.precision:
        expr = _converted(f"{{0}}[:{target.precision}]", target, expr)
    if target.name in ("CHAR", "BINARY"):
        expr = _converted(f"{{0}}.ljust({target.precision}, {{1}})", target, expr, _pad(target))
    return expr


def _pad(target: SqlType) -> str | bytes:
    return " " if target.is_text else b"\0"


def _as_string(expr: Expr) -> Expr:
    source = expr.type
    if source.parts:
        return _nested_as_string(expr)
    if source.name == "TIMESTAMP_LTZ":
        expr = wall_clock(expr)
    if source.is_timestamp or source.name == "TIME":
        spell = texts.time_text if source.name == "TIME" else texts.timestamp_text
        return _converted(spell, STRING, expr, source.precision)
    if source.name == "DECIMAL":
        return _converted(texts.decimal_text, STRING, expr, source.scale)
    spellings: dict[str, Code] = {
        "BOOLEAN": "'TRUE' if {0} else 'FALSE'",
        "FLOAT": texts.float_text,
        "DOUBLE": texts.double_text,
        "DATE": texts.date_text,
        "INTERVAL MONTH": texts.months_text,
        "INTERVAL SECOND(3)": texts.duration_text,
        **dict.fromkeys(("BINARY", "VARBINARY"), "{0}.decode('utf-8', 'replace')"),
    }
    return _converted(spellings.get(source.name, "str({0})"), STRING, expr)


def _nested_as_string(expr: Expr) -> Expr:
    def spelled(part: Expr) -> Expr:
        text = cast(part, STRING)
        return lenient("COALESCE", "", STRING.not_null, text, constant("NULL", STRING))

    source = expr.type
    if source.name == "ROW":
        fields = map_fields(expr, lambda _, field: spelled(field))
        return _converted("'(' + ', '.join({0}) + ')'", STRING, fields)
    if source.name == "ARRAY":
        return _converted("'[' + ', '.join({0}) + ']'", STRING, map_items(expr, spelled))

    def entry(pair: Expr) -> Expr:
        both = map_fields(pair, lambda _, field: spelled(field))
        return _converted("'='.join({0})", STRING, both)

    return _converted("'{{' + ', '.join({0}) + '}}'", STRING, map_items(entries(expr), entry))


def _from_text(expr: Expr, target: SqlType) -> Expr | None:
    if not expr.type.is_text:
        return None
    if target.name == "BOOLEAN":
        return _converted(texts.parse_boolean, target, expr)
    if target.name == "DATE":
        return _converted(texts.parse_date, target, expr)
    if target.name == "TIME":
        parsed = _converted(texts.parse_time, SqlType("TIME", precision=6), expr)
    elif target.is_timestamp:
        parsed = _converted(texts.parse_timestamp, timestamp(6), expr)
    elif target.is_integer:
        parsed = _converted(texts.parse_integer, decimal(_WIDEST, 0), expr)
    elif target.is_approximate:
        parsed = _converted(texts.parse_double, DOUBLE, expr)
    elif target.name == "DECIMAL":
        parsed = _converted(texts.parse_decimal, decimal(_WIDEST, target.scale), expr, target.scale)
    else:
        return None
    return cast(parsed, target)


def _between_numbers(expr: Expr, target: SqlType) -> Expr | None:
    source = expr.type
    if source.name == "BOOLEAN" and target.is_number:
        return cast(_converted("1 if {0} else 0", decimal(1, 0), expr), target)
    if source.is_number and target.name == "BOOLEAN":
        return _converted("{0} != 0", target, expr)
    if not (source.is_number and target.is_number):
        return None
    if target.is_approximate:
        if not source.is_approximate:
            expr = _converted(
                f"{{0}} / {10**source.scale}" if source.scale else "float({0})", DOUBLE, expr
            )
        return expr if target.name == "DOUBLE" else _converted("to_single({0})", target, expr)
    if source.is_approximate and target.is_integer:
        return _converted(checked("int({0})", target), target, expr)
    if source.is_approximate:
        wide = decimal(_WIDEST, target.scale)
        return cast(_converted(texts.double_to_unscaled, wide, expr, target.scale), target)
    return _between_exact_numbers(expr, target)


def _between_exact_numbers(expr: Expr, target: SqlType) -> Expr:
    source, code = expr.type, "{0}"
    spare_digits = (target.digits - target.scale) - (source.digits - source.scale)
    if target.scale > source.scale:
        code = f"{{0}} * {10 ** (target.scale - source.scale)}"
    elif target.scale < source.scale:
        rounding = "divide" if target.is_integer else "divide_rounding"
        code = f"{rounding}({{0}}, {10 ** (source.scale - target.scale)})"
        spare_digits -= 1  # rounding up may add a digit
    if spare_digits < (target.is_integer and not source.is_integer):
        code = checked(code, target)
    return expr if code == "{0}" else _converted(code, target, expr)


def wall_clock(expr: Expr) -> Expr:
    """A TIMESTAMP_LTZ as what the clocks of the session's zone show. Other types are unchanged."""
    if expr.type.name != "TIMESTAMP_LTZ":
        return expr
    return _shifted(expr, "TIMESTAMP", to_local, 1)


def _shifted(expr: Expr, name: str, convert: Code, sign: int) -> Expr:
    zone, target = SESSION_ZONE.get(), replace(expr.type, name=name)
    if (offset := fixed_offset(zone)) is None:
        return _converted(convert, target, expr, zone)
    return _converted("{0} + {1}", target, expr, sign * offset)


def _between_times(expr: Expr, target: SqlType) -> Expr | None:
    source = expr.type
    if source.is_interval and target.is_integer:
        unit = 1 if source.name == "INTERVAL MONTH" else 1000
        return cast(_converted(f"divide({{0}}, {unit})", BIGINT, expr), target)
    if not (source.is_time_point and target.is_time_point):
        return None
    if {source.name, target.name} == {"DATE", "TIME"}:
        return None
    if source.name != target.name:
        expr = wall_clock(expr)
        if source.name == "DATE":
            expr = _converted(f"{{0}} * {DAY}", timestamp(0), expr)
        if target.name == "DATE":
            return _converted(f"{{0}} // {DAY}", target, expr)
        if target.name == "TIME":
            expr = _converted(f"{{0}} % {DAY}", target, expr)
        elif target.name == "TIMESTAMP_LTZ":
            expr = _shifted(expr, target.name, to_instant, -1)
    if target.precision < min(source.precision, 6):
        unit = 10 ** (6 - target.precision)
        return _converted(f"{{0}} // {unit} * {unit}", target, expr)
    return expr


def _between_nested(expr: Expr, target: SqlType) -> Expr | None:
    source = expr.type
    if source.name != target.name or len(source.parts) != len(target.parts):
        return None
    if source.name == "ARRAY":
        return map_items(expr, lambda item: cast(item, target.parts[0]))
    if source.name == "ROW":
        return map_fields(expr, lambda index, field: cast(field, target.parts[index]))
    return map_entries(expr, lambda index, part: cast(part, target.parts[index]))


def map_items(array: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """An array with `change` applied to each item."""
    body = change(Column(0, array.type.parts[0]))
    type_ = array_of(body.type).with_nullable(array.type.nullable)
    return retyped(array, type_) if isinstance(body, Column) else ForEach(array, body, type_)


def field_of(row: Expr, index: int) -> Expr:
    if isinstance(row, Call) and row.name == "ROW":
        return row.args[index]
    return strict("FIELD", "{0}[{1}]", row.type.parts[index], row, constant(index, BIGINT))


def row_from(fields: Sequence[Expr], names: Sequence[str] = ()) -> Expr:
    names = names or [f"EXPR${index}" for index in range(len(fields))]
    code = "".join(f"{{{index}}}, " for index in range(len(fields))) or "()"
    return lenient("ROW", code, row_of(names, [each.type for each in fields]).not_null, *fields)


def map_fields(row: Expr, change: Callable[[int, Expr], Expr]) -> Expr:
    """A row with `change` applied to each field and its position."""
    source = row.type
    fields = [change(index, Column(index, part)) for index, part in enumerate(source.parts)]
    type_ = row_of(source.names, [each.type for each in fields]).with_nullable(source.nullable)
    if all(isinstance(each, Column) for each in fields) and source.name == "ROW":
        return retyped(row, type_)
    convert = value_function("convert", row_from(fields), len(fields))
    return strict("CAST", convert, type_, row)


def entries(mapping: Expr) -> Expr:
    """A map's entries, as an array of rows. A multiset maps each value to its count."""
    parts = (*mapping.type.parts, BIGINT.not_null)[:2]
    type_ = array_of(row_of(("key", "value"), parts).not_null).not_null
    return strict("MAP_ENTRIES", "list({0}.items())", type_, mapping)


def map_entries(mapping: Expr, change: Callable[[int, Expr], Expr]) -> Expr:
    """A map with `change` applied to 0 and each key, and to 1 and each value."""
    width = len(mapping.type.parts)

    def change_pair(pair: Expr) -> Expr:
        return map_fields(pair, lambda index, part: change(index, part) if index < width else part)

    pairs = map_items(entries(mapping), change_pair)
    type_ = replace(mapping.type, parts=pairs.type.parts[0].parts[:width])
    if isinstance(pairs, ForEach):
        return strict("CAST", "dict({0})", type_, pairs)
    return retyped(mapping, type_)
