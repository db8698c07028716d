"""Writes records as JSON documents, on one line each."""

import json
import math
from collections.abc import Callable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from json.encoder import encode_basestring
from operator import call
from typing import Any

from headrace._engine.core.arguments import describe
from headrace._engine.core.durations import Instant
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.rendering import java_format
from headrace._engine.core.row import Row
from headrace._engine.core.typeinfo import (
    BYTES,
    LOCAL_DATE,
    LOCAL_DATE_TIME,
    LOCAL_TIME,
    MapTypeInfo,
    RowTypeInfo,
    SequenceTypeInfo,
    TupleTypeInfo,
    TypeInformation,
    Types,
)
from headrace.datastream.formats._exact import INTEGER_BOUNDS, instant_at, nanos_of
from headrace.datastream.formats._fitting import RowFitter
from headrace.datastream.formats._plain import plain_row
from headrace.datastream.formats._rows import parts_of, spelled
from headrace.datastream.formats._scalars import base64_text, fraction, with_decimals

Spell = Callable[[Any], str]

_INSTANT_TEXT = java_format(Types.INSTANT())


class JsonWriter:
    """Without a row type, each value is written by its Python class."""

    def __init__(self, row_type: RowTypeInfo | None, for_files: bool) -> None:
        self._type, self._for_files = row_type, for_files
        if row_type is not None:
            self.fitter = RowFitter(row_type)
            self._template = _template(row_type.get_field_names())
            self._scalars = _SCALARS | _IN_FILES if for_files else _SCALARS
            self._spells = [_present(part, self._scalars) for part in parts_of(row_type)]

    def __reduce__(self) -> tuple[Any, ...]:
        return JsonWriter, (self._type, self._for_files)

    def plain_text(self) -> Spell:
        """For the native tier: the text of one record. It raises for an unusual one."""
        if self._type is None:
            return _plain_untyped
        fit, spell = plain_row(self._type), _present(self._type, self._scalars)
        return lambda record: spell(fit(record))

    def texts(self, records: Sequence[Any]) -> list[str]:
        """Encode them with `backslashreplace`, which is JSON's own escape for half a surrogate."""
        if self._type is None:
            return list(map(_untyped, records))
        names, types = self._type.get_field_names(), self._type.get_field_types()
        columns = zip(names, types, self._spells, self.fitter.columns(records), strict=True)
        cells = [spelled("field", *column, "null") for column in columns]
        return list(map(self._template.__mod__, zip(*cells, strict=True)))


def _template(names: list[str]) -> str:
    keys = (encode_basestring(name).replace("%", "%%") for name in names)
    return "{" + ",".join(f"{key}:%s" for key in keys) + "}"


def _present(info: TypeInformation, scalars: dict[TypeInformation, Spell]) -> Spell:
    if info in scalars:
        return scalars[info]
    parts = [_or_null(_present(part, scalars)) for part in parts_of(info)]
    if isinstance(info, RowTypeInfo | TupleTypeInfo):
        row_type = info if isinstance(info, RowTypeInfo) else Types.ROW(parts_of(info))
        template = _template(row_type.get_field_names())
        return lambda fields: template % tuple(map(call, parts, fields))
    if isinstance(info, MapTypeInfo):
        key, item = parts
        return lambda pairs: (
            "{" + ",".join(f"{_quoted(key(k))}:{item(v)}" for k, v in pairs.items()) + "}"
        )
    if isinstance(info, SequenceTypeInfo):
        return lambda values: f"[{','.join(map(parts[0], values))}]"
    return _untyped


def _or_null(spell: Spell) -> Spell:
    return lambda value: "null" if value is None else spell(value)


def _quoted(text: str) -> str:
    return text if text.startswith('"') else encode_basestring(text)


def _real(info: TypeInformation) -> Spell:
    text = java_format(info)
    return lambda number: text(number) if math.isfinite(number) else f'"{text(number)}"'


def _clock(moment: time | datetime) -> str:
    return f"{moment.isoformat(timespec='seconds')}{fraction(moment.microsecond * 1000)}Z"


_SCALARS: dict[TypeInformation, Spell] = {
    **dict.fromkeys((Types.STRING(), Types.CHAR()), encode_basestring),
    **dict.fromkeys((*INTEGER_BOUNDS, Types.BIG_INT()), repr),
    Types.BOOLEAN(): java_format(Types.BOOLEAN()),
    Types.DOUBLE(): _real(Types.DOUBLE()),
    Types.FLOAT(): _real(Types.FLOAT()),
    Types.BIG_DEC(): lambda number: str(number) if number.is_finite() else f'"{number}"',
    **dict.fromkeys((Types.SQL_DATE(), LOCAL_DATE), lambda day: f'"{day}"'),
    **dict.fromkeys(
        (Types.SQL_TIME(), Types.SQL_TIMESTAMP(), LOCAL_TIME, LOCAL_DATE_TIME),
        lambda moment: f'"{_clock(moment)}"',
    ),
    Types.INSTANT(): lambda instant: f'"{_INSTANT_TEXT(instant)}"',
    BYTES: lambda data: f'"{base64_text(data)}"',
}


# The Z that Flink adds would make DuckDB and pandas give these values a zone.
_IN_FILES: dict[TypeInformation, Spell] = {
    **dict.fromkeys(
        (Types.SQL_TIME(), Types.SQL_TIMESTAMP()), lambda at: f'"{with_decimals(at, 3)}"'
    ),
    **dict.fromkeys((LOCAL_TIME, LOCAL_DATE_TIME), lambda at: f'"{with_decimals(at, 6)}"'),
    Types.INSTANT(): lambda instant: f'"{with_decimals(instant, 6)}"',
}


def _stand_in(value: Any) -> Any:
    """What to write for a value that the json module does not know."""
    if isinstance(value, Row):
        return list(value) if value._fields is None else value.as_dict()
    if isinstance(value, datetime):
        # pandas' Timestamp has nanoseconds, and then spells them by itself.
        return value.isoformat(" ", "auto" if getattr(value, "nanosecond", 0) else "microseconds")
    if isinstance(value, time):
        return value.isoformat(timespec="microseconds")
    if isinstance(value, date | Decimal):
        return str(value)
    if isinstance(value, Instant):
        return with_decimals(instant_at(nanos_of(value)), 6)
    if isinstance(value, bytes):
        return base64_text(value)
    if hasattr(value, "tolist"):  # NumPy, which would make bare numbers of times in nanoseconds
        is_time = getattr(getattr(value, "dtype", None), "str", "").endswith("M8[ns]")
        return (value.astype(str) if is_time else value).tolist()
    if hasattr(value, "__dataclass_fields__"):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    raise TypeError(f"JSON has no form for {describe(value)}")


_ENCODE = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_stand_in
).encode


def _plain_untyped(value: Any) -> str:
    if type(value) is Row and value._fields is not None:
        value = {name: value[name] for name in value._fields}
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def _untyped(value: Any) -> str:
    try:
        return _ENCODE(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise BadRecordError(f"{describe(value)} cannot be written as JSON: {error}") from None
