"""Fits parsed JSON to a declared type."""

import json
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

from headrace._engine.core.durations import Instant
from headrace._engine.core.errors import BadRecordError, UnsupportedError
from headrace._engine.core.rendering import java_format
from headrace._engine.core.row import make_row
from headrace._engine.core.typeinfo import (
    MapTypeInfo,
    RowTypeInfo,
    SequenceTypeInfo,
    TupleTypeInfo,
    TypeInformation,
    Types,
)
from headrace.datastream.formats._rows import bad_value, parts_of
from headrace.datastream.formats._scalars import (
    INTEGER_BOUNDS,
    OUT_OF_RANGE,
    TEXT_PARSERS,
    in_range,
)

Fit = Callable[[Any], Any]

_DOUBLE_TEXT = java_format(Types.DOUBLE())
_LARGEST_DOUBLE = 1.797e308


class Rules(NamedTuple):
    fail_on_missing_field: bool = False
    ignore_parse_errors: bool = False
    as_in_flink: bool = False
    """Whether 1.9 fits a whole number as 1, and a bare NaN, which Python writes, is refused."""
    max_depth: int = 128


def has_decimals(info: TypeInformation) -> bool:
    return info == Types.BIG_DEC() or any(map(has_decimals, parts_of(info)))


def fitter(info: TypeInformation, path: str, rules: Rules) -> Fit:
    """A function that raises BadRecordError with the field's path and value."""
    fit = _present_fitter(info, path, rules)

    def fit_or_report(value: Any) -> Any:
        try:
            return None if value is None else fit(value)
        except ValueError as error:
            if rules.ignore_parse_errors:
                return None
            if isinstance(error, BadRecordError):
                raise
            raise bad_value("field", path, info, _with_floats(value), error) from None

    return fit_or_report


def _present_fitter(info: TypeInformation, path: str, rules: Rules) -> Fit:
    if info in TEXT_PARSERS:
        return _scalar_fitter(info, rules)
    if info == Types.PICKLED_BYTE_ARRAY():
        return _with_floats
    if isinstance(info, RowTypeInfo):
        names = info.get_field_names()
        fields = _fields_fitter(names, parts_of(info), path, rules)
        return lambda value: make_row(fields(value), names)
    if isinstance(info, TupleTypeInfo):
        names = [f"f{i}" for i in range(len(parts_of(info)))]
        fields = _fields_fitter(names, parts_of(info), path, rules)
        return lambda value: tuple(fields(value))
    parts = [fitter(part, f"{path}[*]", rules) for part in parts_of(info)]
    if isinstance(info, MapTypeInfo):
        key, item = parts
        return lambda value: {key(k): item(v) for k, v in _require(value, dict).items()}
    if isinstance(info, SequenceTypeInfo):
        return lambda value: list(map(parts[0], _require(value, list)))
    raise UnsupportedError(f"JSON cannot be read as {info}, the type of field {path!r}")


def _require(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise ValueError(f"it is not a JSON {'object' if kind is dict else 'array'}")
    return value


def _fields_fitter(names: list[str], types: list[TypeInformation], path: str, rules: Rules) -> Fit:
    paths = [f"{path}.{name}" if path else name for name in names]
    fits = [(n, fitter(t, p, rules)) for n, t, p in zip(names, types, paths, strict=True)]

    def fit_fields(value: Any) -> list[Any]:
        if type(value) is list and len(value) == len(names) and names[:1] == ["f0"] and path:
            value = dict(zip(names, value, strict=True))
        get = _require(value, dict).get
        if rules.fail_on_missing_field:
            for name, field_path in zip(names, paths, strict=True):
                if name not in value:
                    raise BadRecordError(f"field {field_path!r} is missing")
        return [fit(get(name)) for name, fit in fits]

    return fit_fields


def _scalar_fitter(info: TypeInformation, rules: Rules) -> Fit:
    parse = TEXT_PARSERS[info]

    def from_text(value: Any) -> Any:
        return parse(value if type(value) is str else _as_text(value))

    def whole(value: Any) -> Any:
        if type(value) not in (float, Decimal):
            return from_text(value)
        if not -_LARGEST_DOUBLE < value < _LARGEST_DOUBLE:
            raise ValueError(OUT_OF_RANGE)
        if value != int(value) and not rules.as_in_flink:
            raise ValueError("it is not a whole number")
        return in_range(info, int(value))

    def instant(value: Any) -> Any:
        if type(value) not in (int, float, Decimal):
            return from_text(value)
        if not -1e11 < value < 1e11:
            raise ValueError("a number counts seconds since 1970, and this is too many")
        return Instant(*divmod(int(Decimal(str(value)) * 10**9), 10**9))

    def text_only(value: Any) -> Any:
        if type(value) is not str:
            raise ValueError("it is not a JSON string")
        return parse(value)

    if info in INTEGER_BOUNDS or info == Types.BIG_INT():
        return whole
    if info == Types.BIG_DEC():
        return lambda value: value if type(value) is Decimal else from_text(value)
    if info == Types.DOUBLE():
        return lambda value: value if type(value) is float else from_text(value)
    if info == Types.INSTANT():
        return instant
    if info in (Types.STRING(), Types.CHAR(), Types.BOOLEAN(), Types.FLOAT()):
        return from_text
    return text_only


def _as_text(value: Any) -> str:
    if type(value) in (float, Decimal):
        return _DOUBLE_TEXT(float(value))
    if type(value) is int:
        return str(value)
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=float)


def _with_floats(value: Any) -> Any:
    """If one field is a decimal, every fraction is parsed as one. Untyped values want floats."""
    if type(value) is list:
        return list(map(_with_floats, value))
    if type(value) is dict:
        return dict(zip(value, map(_with_floats, value.values()), strict=True))
    return float(value) if type(value) is Decimal else value
