"""Records as text, in the forms that Flink prints and writes.

The functions built here take values that already fit their type. Sinks have them compiled, so the
usual paths keep to the native subset.
"""

import math
from collections.abc import Callable
from datetime import datetime, time, timedelta
from operator import call
from typing import Any

from headrace._engine.core.conversion import nearest_float32, to_float32
from headrace._engine.core.durations import Instant
from headrace._engine.core.row import Row
from headrace._engine.core.typeinfo import (
    BYTES,
    LOCAL_DATE_TIME,
    LOCAL_TIME,
    ExternalTypeInfo,
    MapTypeInfo,
    PickledBytesTypeInfo,
    RowTypeInfo,
    SequenceTypeInfo,
    TupleTypeInfo,
    TypeInformation,
    Types,
)

Format = Callable[[Any], str]


def print_format(type_info: TypeInformation | None) -> Format:
    """What `print()` shows. PyFlink formats a row in Python, and leaves other types to Java."""
    if isinstance(type_info, ExternalTypeInfo):
        return print_format(type_info._type_info)
    if isinstance(type_info, RowTypeInfo):
        return _printed_row
    return java_format(type_info)


def java_format(type_info: TypeInformation | None) -> Format:
    """What Java's `toString` gives. An untyped value has no Java form, so it gets `str`."""
    if type_info is None or isinstance(type_info, PickledBytesTypeInfo):
        return str
    render = _present_format(type_info)
    return lambda value: "null" if value is None else render(value)


def _printed_row(row: Row | None) -> str:
    return "null" if row is None else f"{row._row_kind}[{','.join(map(str, row))}]"


def _present_format(info: TypeInformation) -> Format:
    """The Java form of a value that is not None."""
    if info in _SCALARS:
        return _SCALARS[info]
    if isinstance(info, ExternalTypeInfo):
        return java_format(info._type_info)
    if isinstance(info, SequenceTypeInfo):
        element = java_format(info._element_type)
        return lambda values: f"[{', '.join(map(element, values))}]"
    if isinstance(info, MapTypeInfo):
        key, value = java_format(info._key_type_info), java_format(info._value_type_info)
        return lambda pairs: f"{{{', '.join(f'{key(k)}={value(v)}' for k, v in pairs.items())}}}"
    if isinstance(info, TupleTypeInfo):
        fields = [java_format(field) for field in info.get_field_types()]
        return lambda values: f"({','.join(map(call, fields, values))})"
    if isinstance(info, RowTypeInfo):
        fields = [java_format(field) for field in info.get_field_types()]
        return lambda row: f"{row._row_kind}[{', '.join(map(call, fields, row))}]"
    return str


def _double(number: float) -> str:
    if 1e-3 <= abs(number) < 1e7 or number == 0:
        return repr(number)
    if math.isnan(number):
        return "NaN"
    if math.isinf(number):
        return "Infinity" if number > 0 else "-Infinity"
    mantissa, _, exponent = repr(abs(number)).partition("e")
    whole, _, decimals = mantissa.partition(".")
    digits = (whole + decimals).lstrip("0")
    power = int(exponent or "0") + len(digits) - len(decimals) - 1
    return f"{'-' if number < 0 else ''}{digits[0]}.{digits[1:].rstrip('0') or '0'}E{power}"


def _float(number: float) -> str:
    """With the fewest digits that tell it from every other 32-bit float."""
    # Each product is exact, and so few decimals are never close enough to a tie for two roundings
    # to differ from one.
    if 1e-3 <= abs(number) < 1e7:
        scale = 1.0
        while scale < 1e12:
            if to_float32(short := round(number * scale) / scale) == number:
                return _double(short)
            scale *= 10
    return any_float(number) if number else repr(number)


def any_float(number: float) -> str:
    for decimals in range(1, 8):
        short = float(text := f"{number:.{decimals}e}")
        # Some readers round the text to a double first, and others do not.
        if abs(short) < _FLOAT32_OVERFLOW and to_float32(short) == number == nearest_float32(
            text, short
        ):
            return _double(short)
    return _double(float(f"{number:.8e}"))


_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103


def _sql_timestamp(moment: datetime) -> str:
    fraction = f"{moment.microsecond:06}".rstrip("0") or "0"
    return f"{moment.isoformat(' ', 'seconds')}.{fraction}"


def _iso_fraction(nanos: int) -> str:
    """Three, six or nine digits, or nothing."""
    return f".{nanos:09}".removesuffix("000").removesuffix("000") if nanos else ""


def _instant(instant: Instant) -> str:
    moment = datetime(1970, 1, 1) + timedelta(seconds=instant.seconds)
    return f"{moment.isoformat(timespec='seconds')}{_iso_fraction(instant.nanos)}Z"


def _local_time(moment: time | datetime) -> str:
    clock = moment.replace(tzinfo=None).isoformat(timespec="seconds")
    if not (moment.second or moment.microsecond):
        return clock.removesuffix(":00")
    return clock + _iso_fraction(moment.microsecond * 1000)


_SCALARS: dict[TypeInformation, Format] = {
    Types.BOOLEAN(): lambda truth: "true" if truth else "false",
    Types.DOUBLE(): _double,
    Types.FLOAT(): _float,
    Types.INSTANT(): _instant,
    Types.SQL_TIME(): lambda clock: clock.isoformat("seconds"),
    Types.SQL_TIMESTAMP(): _sql_timestamp,
    LOCAL_TIME: _local_time,
    LOCAL_DATE_TIME: _local_time,
    # Java's bytes are signed.
    BYTES: lambda data: str(memoryview(data).cast("b").tolist()),
}
