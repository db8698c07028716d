"""Fits the records that a format is to write to its row type, by the rule in `_exact`.

That is stricter than the conversion of a stream's records, which cuts times as PyFlink does.
"""

import re
import unicodedata
from collections.abc import Sequence
from datetime import date, datetime, time
from functools import lru_cache
from operator import attrgetter, index
from typing import Any

from headrace._engine.core.conversion import (
    STREAM_RULES,
    Rules,
    Scalar,
    converter,
    fields_by_position,
    fields_of_row,
    instance,
    number,
)
from headrace._engine.core.durations import Instant
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.row import Row
from headrace._engine.core.typeinfo import (
    LOCAL_DATE,
    LOCAL_DATE_TIME,
    LOCAL_TIME,
    RowTypeInfo,
    Types,
)
from headrace.datastream.formats._exact import (
    date_of,
    datetime_at,
    instant_at,
    nanos_of,
    nearest_double,
    nearest_single,
    same_keys,
    time_of,
)

_VALUES, _FIELDS = attrgetter("_values"), attrgetter("_fields")


def comparable(name: str) -> str:
    """A name without what people vary: `Order ID` is `order_id`."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def _real(value: Any) -> Any:
    # NumPy compares its integers with floats as floats.
    return index(value) if hasattr(value, "__index__") else number(value)


def _date(value: Any) -> date:
    day = date_of(value) if isinstance(value, datetime) else instance(value, date)
    return date.fromordinal(day.toordinal())


def _timestamp(value: Any) -> datetime:
    return datetime_at(nanos_of(instance(value, datetime, Instant)))


def _instant(value: Any) -> Instant:
    if isinstance(instance(value, datetime, Instant), datetime) and value.utcoffset() is None:
        raise ValueError("it has no time zone. Give it one, as in replace(tzinfo=UTC)")
    return instant_at(nanos_of(value))


def _names_of(record: Any) -> Sequence[str] | None:
    """The field names of a Row or a named tuple, if it has any."""
    return getattr(record, "_fields", None) if isinstance(record, Row | tuple) else None


@lru_cache(maxsize=256)
def places_of(own: tuple[str, ...], names: tuple[str, ...]) -> list[int] | None:
    """Where a record with the fields `own` has each of `names`, or None to go by position."""
    if not (missing := [name for name in names if name not in own]):
        return list(map(own.index, names))
    # If any name is shared, the others were meant to match too.
    loose, wanted = list(map(comparable, own)), list(map(comparable, names))
    is_moved = any(name in loose and loose.index(name) != n for n, name in enumerate(wanted))
    if len(missing) < len(names) or is_moved:
        raise ValueError(f"it has no field {missing[0]!r}")
    return None


@lru_cache(maxsize=256)
def _share_names(own: tuple[str, ...], names: tuple[str, ...]) -> bool:
    return not set(map(comparable, own)).isdisjoint(map(comparable, names))


def _fields(value: Any, names: list[str], declared: bool) -> list[Any]:
    if (own := _names_of(value)) is None:
        return fields_of_row(value, names, declared)
    if not declared and len(own) != len(names):  # f0 and f1 are places, which select nothing
        return fields_by_position(value, len(names))
    if (places := places_of(tuple(own), tuple(names))) is None:
        return fields_by_position(value, len(names))
    return [value[place] for place in places]


def _entries(value: Any, converted: dict[Any, Any]) -> dict[Any, Any]:
    if None in converted:
        raise ValueError("None cannot be the key of a map")
    return same_keys(converted, len(value))


_NO_ZONE = "{0}.tzinfo is None"
WRITING_RULES = Rules(
    {
        **STREAM_RULES.scalars,
        Types.DOUBLE(): Scalar(float, lambda value: nearest_double(number(value))),
        Types.FLOAT(): Scalar(
            float,
            lambda value: nearest_single(value if type(value) is float else _real(value)),
            "False",
        ),
        **dict.fromkeys((Types.SQL_DATE(), LOCAL_DATE), Scalar(date, _date)),
        **dict.fromkeys(
            (Types.SQL_TIME(), LOCAL_TIME),
            Scalar(time, lambda value: time_of(instance(value, time)), _NO_ZONE),
        ),
        **dict.fromkeys(
            (Types.SQL_TIMESTAMP(), LOCAL_DATE_TIME), Scalar(datetime, _timestamp, _NO_ZONE)
        ),
        Types.INSTANT(): Scalar(Instant, _instant, "0 <= {0}.nanos < 1_000_000_000"),
    },
    _fields,
    _entries,
)


class RowFitter:
    """Checks the records that a format is to write. Rows, tuples, dicts and objects all fit."""

    def __init__(self, row_type: RowTypeInfo) -> None:
        self.row_type = row_type
        self._names = row_type.get_field_names()
        self._convert: Any = converter(row_type, WRITING_RULES)

    def __reduce__(self) -> tuple[Any, ...]:
        return RowFitter, (self.row_type,)

    def rows(self, records: Sequence[Any]) -> list[Row]:
        kinds = set(map(type, records))
        if type(None) in kinds:
            raise BadRecordError(f"the record is declared as {self.row_type}, but is None")
        if (
            kinds == {Row}
            and (fields := records[0]._fields)
            and set(fields).isdisjoint(self._names)
            and list(map(_FIELDS, records)).count(fields) == len(records)
        ):
            # The converter is much faster with tuples. The first row shows that they may stand in.
            self._convert(records[0])
            records = list(map(tuple, map(_VALUES, records)))
        return list(map(self._convert, records))

    def columns(self, records: Sequence[Any]) -> list[Sequence[Any]]:
        return list(zip(*map(_VALUES, self.rows(records)), strict=True)) or [()] * len(self._names)

    def key_of(self, record: Any) -> Any:
        """The leading fields of a record that is longer than the type and lacks its names."""
        if not isinstance(record, Row | tuple | list) or len(record) <= len(self._names):
            return record
        if (own := _names_of(record)) and _share_names(tuple(own), tuple(self._names)):
            return dict(zip(own, record, strict=False))
        return record[: len(self._names)]
