"""Reads the changes that Debezium writes to Kafka as JSON."""

from collections.abc import Sequence
from typing import Any

from headrace._engine.core.arguments import shorten
from headrace._engine.core.bad_records import BadRecord
from headrace._engine.core.errors import BadRecordError, UnsupportedError
from headrace._engine.core.formats import Decoded, bad_record_of
from headrace._engine.core.parsing import Parsers
from headrace._engine.core.row import Row, RowKind
from headrace._engine.core.typeinfo import RowTypeInfo, TypeInformation, Types
from headrace.common.serialization import DeserializationSchema
from headrace.datastream.formats._json_reading import JsonReader
from headrace.datastream.formats._json_values import Rules
from headrace.datastream.formats._rows import require_row_type
from headrace.table.types import DataType

__all__ = ["DebeziumJsonDeserializationSchema"]

_KINDS = {
    "c": (None, RowKind.INSERT),
    "r": (None, RowKind.INSERT),
    "u": (RowKind.UPDATE_BEFORE, RowKind.UPDATE_AFTER),
    "d": (RowKind.DELETE, None),
}
"""For each of Debezium's operations, the kinds of its `before` and its `after`."""
_LEFT_OUT = "__debezium_unavailable_value"
_LEFT_OUT_FORMS = _LEFT_OUT, _LEFT_OUT.encode(), [_LEFT_OUT], [*_LEFT_OUT.encode()]
"""What stands for a long value in a column of text, of bytes, and of arrays of text or numbers."""


class DebeziumJsonDeserializationSchema(DeserializationSchema):
    """Reads each of Debezium's messages as rows with their kinds, for a `KafkaSource`.

    An update gives an UPDATE_BEFORE and an UPDATE_AFTER row, or only the second if Debezium does
    not know the old row. Messages may come with or without their schema. PyFlink does not have
    this.
    """

    _is_typed = True

    def __init__(self, row_type: TypeInformation | DataType) -> None:
        self._type = require_row_type("DebeziumJsonDeserializationSchema", row_type)
        names, types = ["op", "before", "after"], [Types.STRING(), self._type, self._type]
        envelope = RowTypeInfo([*types, RowTypeInfo(types, names)], [*names, "payload"])
        self._reader = JsonReader(envelope, Rules(refuses_bare_nan=True))

    def get_produced_type(self) -> TypeInformation:
        return self._type

    def deserialize(self, message: bytes) -> Any:
        raise UnsupportedError(
            "a message of Debezium's may hold two rows: call changes_in(), or give this schema to "
            "set_value_only_deserializer()"
        )

    def changes_in(self, message: bytes) -> list[Row]:
        """Return the rows of one message. Raise `ValueError` if it is a bad record."""
        if (envelope := self._reader.one(message)) is None:
            return []
        operation, *rows = list(envelope)[:3] if envelope.payload is None else envelope.payload
        if operation == "m":  # a message that someone wrote to the log, which changes no row
            return []
        if operation not in _KINDS:
            raise BadRecordError(
                "the table was truncated, and the message does not say which rows that removed"
                if operation == "t"
                else f"its 'op' is {shorten(operation)}, so it is not one of Debezium's changes"
            )
        kinds, needed = _KINDS[operation], "before" if operation == "d" else "after"
        if rows[needed == "after"] is None:
            raise BadRecordError(f"the operation {operation!r} has no {needed!r}")
        changes = [
            (row, kind)
            for row, kind in zip(rows, kinds, strict=True)
            if row is not None and kind is not None
        ]
        for row, kind in changes:
            row.set_row_kind(kind)
        if rows[1] is not None and any(map(_is_left_out, rows[1])):
            raise BadRecordError(
                "Debezium has left out a long value that the update did not change. Give the table "
                "REPLICA IDENTITY FULL"
            )
        return [row for row, _ in changes]

    def _decode_batch(self, messages: Sequence[Any], parsers: Parsers | None = None) -> Decoded:
        records: list[Row] = []
        kept: list[int] = []
        bad: list[tuple[int, BadRecord]] = []
        for index, message in enumerate(messages):
            try:
                rows = self.changes_in(message) if message else []  # a tombstone follows a delete
            except ValueError as error:
                bad.append((index, bad_record_of(error, raw=message)))
            else:
                records += rows
                kept += [index] * len(rows)
        return Decoded(records, kept, bad)


def _is_left_out(value: Any) -> bool:
    return _LEFT_OUT in value if isinstance(value, dict) else value in _LEFT_OUT_FORMS
