"""SQL's types, and how values of each are held while a query runs.

| Type | Value |
|---|---|
| `DECIMAL(p, s)` | An `int`: the number times 10 to the power of `s` |
| `DATE` | An `int` of days since 1970 |
| `TIME`, `TIMESTAMP`, `TIMESTAMP_LTZ`, an interval of days to seconds | An `int` of microseconds |
| An interval of years and months | An `int` of months |
| `ROW`, `ARRAY`, `MAP` and `MULTISET` | A tuple, a list and a dict, which are never changed |

Whole numbers are exact, compile to machine code and serve as keys. Rows in checkpoints hold these
values, so the table is part of the checkpoint format.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from headrace._sql.errors import SqlError

MAX_LENGTH = 2**31 - 1
MAX_DIGITS = 38
INTEGER_BITS = {"TINYINT": 8, "SMALLINT": 16, "INT": 32, "BIGINT": 64}
_INTEGER_DIGITS = {"TINYINT": 3, "SMALLINT": 5, "INT": 10, "BIGINT": 19}
_UNLIMITED = {"VARCHAR": "STRING", "VARBINARY": "BYTES"}


@dataclass(frozen=True, repr=False)
class SqlType:
    name: str
    nullable: bool = True
    precision: int = 0
    """The number of digits, of characters or of bytes. For a time, the digits after the second."""
    scale: int = 0
    parts: tuple[SqlType, ...] = ()
    names: tuple[str, ...] = ()
    """The names of a row's fields."""

    def with_nullable(self, nullable: bool) -> SqlType:
        return self if nullable == self.nullable else replace(self, nullable=nullable)

    @property
    def not_null(self) -> SqlType:
        return self.with_nullable(False)

    @property
    def or_null(self) -> SqlType:
        return self.with_nullable(True)

    @property
    def is_integer(self) -> bool:
        return self.name in INTEGER_BITS

    @property
    def is_approximate(self) -> bool:
        return self.name in ("FLOAT", "DOUBLE")

    @property
    def is_number(self) -> bool:
        return self.is_integer or self.is_approximate or self.name == "DECIMAL"

    @property
    def is_text(self) -> bool:
        return self.name in ("CHAR", "VARCHAR")

    @property
    def is_binary(self) -> bool:
        return self.name in ("BINARY", "VARBINARY")

    @property
    def is_timestamp(self) -> bool:
        return self.name in ("TIMESTAMP", "TIMESTAMP_LTZ")

    @property
    def is_time_point(self) -> bool:
        return self.is_timestamp or self.name in ("DATE", "TIME")

    @property
    def is_interval(self) -> bool:
        return self.name.startswith("INTERVAL")

    @property
    def digits(self) -> int:
        """The precision of an exact number."""
        return _INTEGER_DIGITS.get(self.name, self.precision)

    def __repr__(self) -> str:
        text = self.name
        if self.name == "ROW":
            fields = zip(map(quoted, self.names), self.parts, strict=True)
            text += f"<{', '.join(f'{name} {part}' for name, part in fields)}>"
        elif self.parts:
            text += f"<{', '.join(map(str, self.parts))}>"
        elif self.name == "DECIMAL":
            text += f"({self.precision}, {self.scale})"
        elif self.precision == MAX_LENGTH and self.name in _UNLIMITED:
            text = _UNLIMITED[self.name]
        elif self.is_text or self.is_binary or self.is_timestamp or self.name == "TIME":
            text += f"({self.precision})"
        return text if self.nullable else f"{text} NOT NULL"


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


NULL = SqlType("NULL")
BOOLEAN = SqlType("BOOLEAN")
TINYINT, SMALLINT, INT, BIGINT = map(SqlType, INTEGER_BITS)
FLOAT = SqlType("FLOAT")
DOUBLE = SqlType("DOUBLE")
STRING = SqlType("VARCHAR", precision=MAX_LENGTH)
BYTES = SqlType("VARBINARY", precision=MAX_LENGTH)
DATE = SqlType("DATE")
TIME = SqlType("TIME")
TIMESTAMP = SqlType("TIMESTAMP", precision=3)
TIMESTAMP_LTZ = SqlType("TIMESTAMP_LTZ", precision=3)
MONTHS = SqlType("INTERVAL MONTH")
DURATION = SqlType("INTERVAL SECOND(3)")
RAW = SqlType("RAW")
"""A Python object that SQL only passes on, such as a time zone or a connector's record."""


def decimal(precision: int, scale: int) -> SqlType:
    return SqlType("DECIMAL", True, precision, scale)


def timestamp(precision: int) -> SqlType:
    return SqlType("TIMESTAMP", precision=precision)


def array_of(element: SqlType) -> SqlType:
    return SqlType("ARRAY", parts=(element,))


def map_of(key: SqlType, value: SqlType) -> SqlType:
    return SqlType("MAP", parts=(key, value))


def row_of(names: Iterable[str], parts: Iterable[SqlType]) -> SqlType:
    return SqlType("ROW", parts=tuple(parts), names=tuple(names))


def common_type(types: Sequence[SqlType]) -> SqlType:
    """The narrowest type that holds the values of all of these, as a `CASE` or a `UNION` needs."""
    return reduce(_common, types)


def _common(a: SqlType, b: SqlType) -> SqlType:
    found = _common_ignoring_null(a, b)
    if found is None:
        raise SqlError(f"{a.or_null} and {b.or_null} have no common type. Add a CAST.")
    return found.with_nullable(a.nullable or b.nullable)


def _common_ignoring_null(a: SqlType, b: SqlType) -> SqlType | None:
    names, precision = {a.name, b.name}, max(a.precision, b.precision)
    if a.or_null == b.or_null or b.name == "NULL":
        return a
    if a.name == "NULL":
        return b
    if a.is_number and b.is_number:
        return _common_number(a, b)
    if a.is_text and b.is_text:
        return SqlType("VARCHAR", precision=precision)
    if a.is_binary and b.is_binary:
        return SqlType("VARBINARY", precision=precision)
    if names <= {"DATE", "TIMESTAMP", "TIMESTAMP_LTZ"} or names == {"TIME"}:
        return SqlType(max(names, key=len), precision=precision)
    if a.name == b.name and a.parts and len(a.parts) == len(b.parts):
        return replace(a, parts=tuple(map(_common, a.parts, b.parts)))
    return None


def _common_number(a: SqlType, b: SqlType) -> SqlType:
    if a.is_integer and b.is_integer:
        return max(a, b, key=lambda each: each.digits)
    if a.is_approximate or b.is_approximate:
        return DOUBLE if {a.name, b.name} & {"DOUBLE", "DECIMAL"} else FLOAT
    whole = max(a.digits - a.scale, b.digits - b.scale)
    scale = min(max(a.scale, b.scale), max(MAX_DIGITS - whole, 0))
    return decimal(whole + scale, scale)
