r"""Records as lines of the text that COPY reads.

Two marks are added to that format, at the start of a line, where COPY's own text never has them.
After `\D` comes a row to delete. After `\R` comes a record that did not fit, with the reason, as
JSON. This text is part of the checkpoint format.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any

from headrace._engine.core.columns import Encoding, line_encoding
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.row import Row, RowKind
from headrace.datastream.connectors._database import rows
from headrace.datastream.connectors._database.changes import RETRACTIONS, Changes
from headrace.datastream.connectors._postgres.column_types import ColumnType
from headrace.datastream.connectors._postgres.plain import plain_line, plain_values
from headrace.datastream.connectors._postgres.scalars import INTEGER_BOUNDS, most_characters
from headrace.datastream.connectors._postgres.tables import DELETE, REJECT, PostgresTable
from headrace.datastream.connectors._postgres.values import column_speller

# No value holds a NUL, so it stands for each backslash of our own until the values are escaped.
_NULL, _DELETE = "\0N", DELETE.decode().replace("\\", "\0")
_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r", "\0t": "\t", "\0n": "\n"}
_INSERT = RowKind.INSERT


class CopyText(Changes):
    """The first record chooses the columns, unless the sink has."""

    def __init__(
        self,
        table: PostgresTable,
        types: dict[str, ColumnType],
        columns: list[str] | None,
        key: list[str],
    ) -> None:
        super().__init__()
        self.columns: list[str] = []
        self._table, self._types, self._key = table, types, key
        self._are_columns_chosen = bool(columns)
        self._record_class: type | None = None
        self._values_of: rows.Values | None = None
        self._has_kinds = False
        self._waiting: list[Any] = []
        self._rejects: list[bytes] = []
        self._lines: list[bytes] = []
        """Rows that are text already. They come before those that wait."""
        if columns:
            self._choose(columns)

    def _choose(self, columns: list[str]) -> None:
        self._table.check_columns(columns, self._key)
        self.columns = columns
        self._key_places = [columns.index(name) for name in self._key]
        self._spell = _row_speller({name: self._types[name] for name in columns})

    def add(self, record: Any) -> None:
        if type(record) is not self._record_class:
            self._adapt_to(record)
        values = self._values_of(record) if self._values_of else record
        if len(values) != len(self.columns):
            raise BadRecordError(
                f"the record has {len(values)} values, but the sink writes {self.columns}"
            )
        kind = record._row_kind if self._has_kinds else _INSERT
        if kind is _INSERT and not self._before:
            self._waiting += self._spell(values)
        else:
            self._add_change(kind, self._spell(self._needed(kind, values)))

    def encoding(self) -> Encoding | None:
        """For records of the class of the latest one."""
        if self._record_class is None:
            return None
        columns, is_chosen = self.columns, self._are_columns_chosen
        values_of = plain_values(self._record_class, self._values_of, columns, is_chosen)
        return line_encoding(plain_line([self._types[name] for name in columns], values_of))

    def add_lines(self, lines: bytes) -> None:
        """Rows to insert, in that encoding."""
        if self._before:
            first = lines[: lines.index(b"\n")].decode().split("\t")
            if self._key_of(self._before) == super()._key_of(first):
                self._before = None
            self.end_update()
        self._lines += self._take_rows(), lines

    def _key_of(self, values: Sequence[Any]) -> list[Any]:
        """As text, so that it can be compared with an encoded row's."""
        return [_escaped(str(each)).replace("\0", "\\") for each in super()._key_of(values)]

    def _adapt_to(self, record: Any) -> None:
        if not self.columns:
            self._choose(rows.columns_for(record, self._table))
        self._values_of = rows.values_getter(record, self.columns, self._are_columns_chosen)
        self._record_class, self._has_kinds = type(record), isinstance(record, Row)

    def _needed(self, kind: RowKind, values: Sequence[Any]) -> Sequence[Any]:
        if kind not in RETRACTIONS:
            return values
        if not self._key:
            raise BadRecordError(
                f"a Row of the kind {kind.name} deletes by key, so give the sink an upsert_key. "
                "To append such a row instead, set its kind to INSERT"
            )
        return [value if n in self._key_places else None for n, value in enumerate(values)]

    def _append(self, values: Sequence[Any], is_delete: bool) -> None:
        self._waiting += (f"{_DELETE}{values[0]}", *values[1:]) if is_delete else values

    def add_reject(self, data: str, reason: str) -> None:
        self._rejects.append(REJECT + json.dumps([data, reason]).encode() + b"\n")

    def take(self) -> bytes:
        rejects, self._rejects = self._rejects, []
        lines, self._lines = self._lines, []
        return b"".join([*rejects, *lines, self._take_rows()])

    def _take_rows(self) -> bytes:
        """Spelling many rows at once is far quicker than spelling each."""
        if not self._waiting:
            return b""
        values, self._waiting, width = tuple(self._waiting), [], len(self.columns)
        count = len(values) // width
        text = ("\t".join(["%s"] * width) + "\n") * count % values
        has_others = text.count("\t") > count * (width - 1) or text.count("\n") > count
        if has_others or "\\" in text or "\r" in text:
            text = _escaped(("\0t".join(["%s"] * width) + "\0n") * count % values)
        return text.replace("\0", "\\").encode()


def _escaped(text: str) -> str:
    for plain, escaped in _ESCAPES.items():
        text = text.replace(plain, escaped)
    return text


def _row_speller(types: dict[str, ColumnType]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """It runs for every row, so the commonest values are tested inline and cost no call."""
    spells, parts = {}, []
    for number, (name, kind) in enumerate(types.items()):
        spells[f"spell{number}"] = column_speller(name, kind, _NULL)
        value = f"v{number}"
        parts.append(f"{value} if {_is_plain(kind, value)} else spell{number}({value})")
    names = "".join(f"v{number}, " for number in range(len(types)))
    exec(f"def spell(row):\n  {names} = row\n  return ({', '.join(parts)},)", spells)
    return spells["spell"]


def _is_plain(kind: ColumnType, value: str) -> str:
    """A test of whether `str` spells the value as the column needs it."""
    if bound := INTEGER_BOUNDS.get(kind.kind):
        return f"type({value}) is int and {-bound} <= {value} < {bound}"
    if kind.kind in ("text", "varchar", "bpchar"):
        fits = f" and len({value}) <= {limit}" if (limit := most_characters(kind)) else ""
        return f"type({value}) is str and {value}.isascii() and '\\0' not in {value}{fits}"
    if kind.kind == "float8" or kind.sql == "numeric":
        return f"type({value}) is float"
    return f"type({value}) is bool" if kind.kind == "bool" else "False"
