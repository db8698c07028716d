"""Fits parsed JSON to a declared type.

A number with a fraction or an exponent comes as the `bytes` of its text, which no other JSON value
does. So it has all its digits until its type is known.
"""

import json
from collections.abc import Callable
from decimal import Context, Decimal, Inexact
from itertools import repeat
from json.encoder import encode_basestring
from typing import Any, NamedTuple

from headrace._engine.core.durations import Instant
from headrace._engine.core.errors import BadRecordError, UnsupportedError
from headrace._engine.core.row import make_row
from headrace._engine.core.typeinfo import (
    MapTypeInfo,
    RowTypeInfo,
    SequenceTypeInfo,
    TupleTypeInfo,
    TypeInformation,
    Types,
)
from headrace.datastream.formats._exact import (
    INTEGER_BOUNDS,
    instant_at,
    nearest_double,
    nearest_single,
    same_keys,
    whole,
)
from headrace.datastream.formats._rows import bad_value, parts_of
from headrace.datastream.formats._scalars import TEXT_PARSERS, doubles

Fit = Callable[[Any], Any]

_NUMBERS = {bytes, int}
_MOST_SECONDS = 10**11
_IN_NANOS = Context(prec=30, traps=[Inexact])


class Rules(NamedTuple):
    fail_on_missing_field: bool = False
    ignore_parse_errors: bool = False
    refuses_bare_nan: bool = False
    """Python writes NaN and Infinity without quotes, which is not JSON."""
    max_depth: int = 128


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
            raise bad_value("field", path, info, _with_numbers(value, _shown), error) from None

    return fit_or_report


def _present_fitter(info: TypeInformation, path: str, rules: Rules) -> Fit:
    if info in TEXT_PARSERS:
        return _scalar_fitter(info)
    if info == Types.PICKLED_BYTE_ARRAY():
        return lambda value: _with_numbers(value, nearest_double)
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
        return lambda value: same_keys(
            {key(k): item(v) for k, v in _require(value, dict).items()}, len(value)
        )
    if isinstance(info, SequenceTypeInfo):
        has_doubles = parts_of(info) == [Types.DOUBLE()]

        def fit_elements(value: Any) -> list[Any]:
            if has_doubles and type(value) is list:
                try:
                    return all_doubles(value)
                except (ValueError, OverflowError):
                    pass
            return list(map(parts[0], _require(value, list)))

        return fit_elements
    raise UnsupportedError(f"JSON cannot be read as {info}, the type of field {path!r}")


def all_doubles(values: list[Any]) -> list[Any]:
    """Many values without a Python call each. Raises if one is neither a finite number nor null."""
    if (kinds := set(map(type, values))) <= _NUMBERS:
        return doubles(values)
    if not kinds <= {*_NUMBERS, type(None)}:
        raise ValueError
    numbers = iter(doubles([value for value in values if value is not None]))
    return [None if value is None else next(numbers) for value in values]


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


def _scalar_fitter(info: TypeInformation) -> Fit:
    parse = TEXT_PARSERS[info]

    def from_text(value: Any) -> Any:
        return parse(value if type(value) is str else _as_text(value))

    def text_only(value: Any) -> Any:
        if type(value) is not str:
            raise ValueError("it is not a JSON string")
        return parse(value)

    if info in INTEGER_BOUNDS or info == Types.BIG_INT():
        return lambda value: whole(value, info) if type(value) is int else from_text(value)
    if info in (Types.DOUBLE(), Types.FLOAT()):
        nearest = nearest_double if info == Types.DOUBLE() else nearest_single
        return lambda value: nearest(value.decode()) if type(value) is bytes else from_text(value)
    if info == Types.INSTANT():
        return lambda value: _since_1970(value) if type(value) in (int, bytes) else from_text(value)
    if info in (Types.STRING(), Types.CHAR(), Types.BOOLEAN(), Types.BIG_DEC()):
        return from_text
    return text_only


def _since_1970(value: int | bytes) -> Instant:
    seconds = TEXT_PARSERS[Types.BIG_DEC()](_as_text(value))
    if not -_MOST_SECONDS < seconds < _MOST_SECONDS:
        raise ValueError("a number counts seconds since 1970, and this is too many")
    try:
        return instant_at(int(_IN_NANOS.to_integral_exact(_IN_NANOS.scaleb(seconds, 9))))
    except Inexact:
        raise ValueError("it has digits past the nanosecond") from None


def _as_text(value: Any) -> str:
    """Compact JSON, with each number as it was spelled."""
    if type(value) is bytes:
        return value.decode()
    if type(value) is int:
        return str(value)
    if type(value) is list:
        return f"[{','.join(map(_as_text, value))}]"
    if type(value) is dict:
        pairs = zip(map(encode_basestring, value), map(_as_text, value.values()), strict=True)
        return "{" + ",".join(map(":".join, pairs)) + "}"
    return encode_basestring(value) if type(value) is str else json.dumps(value)


def _with_numbers(value: Any, parse: Callable[[str], Any]) -> Any:
    """The value, with `parse` applied to the text of each number that has a fraction."""
    if type(value) is list:
        return list(map(_with_numbers, value, repeat(parse)))
    if type(value) is dict:
        return dict(zip(value, map(_with_numbers, value.values(), repeat(parse)), strict=True))
    return parse(value.decode()) if type(value) is bytes else value


def _shown(text: str) -> Any:
    """A number for an error and a dead letter, which must not lose digits either."""
    try:
        exact = Decimal(text)
    except ArithmeticError:
        return text
    return float(text) if Decimal(repr(float(text))) == exact else exact
