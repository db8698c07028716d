"""Flink's formats by name, on the readers and writers of the DataStream API.

A format's records are rows of Python objects. `decoded` and `encoded` convert their fields.
"""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

from headrace._engine.core.bulk import BulkWriterFactory
from headrace._engine.core.formats import FileFormat
from headrace._sql.connectors.base import item
from headrace._sql.connectors.options import Options
from headrace._sql.errors import SqlError, suggestion, unsupported
from headrace._sql.expressions import Expr
from headrace._sql.external import from_python, scalar_to_python, to_objects
from headrace._sql.operators.base import Generated
from headrace._sql.tables import Table
from headrace._sql.types import SqlType
from headrace.common.serialization import DeserializationSchema, SerializationSchema

_FORMATS = {
    "avro": ("binary_formats", "Avro"),
    "avro-confluent": ("binary_formats", "ConfluentAvro"),
    "canal-json": ("change_formats", "Canal"),
    "csv": ("text_formats", "Csv"),
    "debezium-json": ("change_formats", "Debezium"),
    "json": ("text_formats", "Json"),
    "parquet": ("binary_formats", "Parquet"),
    "raw": ("text_formats", "Raw"),
}


class Format:
    """A subclass reads all of its options in `__init__`."""

    name: str
    skips_bad_records = False
    changes_of: Generated | None = None
    """For a format of changes: from a record to pairs of a row and its kind."""

    def __init__(self, row: SqlType, labels: Sequence[str], options: Options) -> None:
        self.row, self.labels = row, labels

    def decoded(self, record: Expr) -> list[Expr]:
        fields = enumerate(zip(self.row.parts, self.labels, strict=True))
        return [from_python(item(record, i), type_, label, True) for i, (type_, label) in fields]

    def encoded(self, columns: Sequence[Expr], kind: Expr) -> list[Expr]:
        """The fields of the record that the writers take."""
        return [to_objects(each, self.encoded_scalar) for each in columns]

    def encoded_scalar(self, value: Expr) -> Expr:
        return scalar_to_python(value)

    def file_reader(self) -> FileFormat:
        raise self._lacks("read files")

    def file_writer(self) -> BulkWriterFactory:
        raise self._lacks("write files")

    def message_reader(self) -> DeserializationSchema:
        raise self._lacks("read messages")

    def message_writer(self, subject: str) -> SerializationSchema:
        raise self._lacks("write messages")

    def _lacks(self, ability: str) -> SqlError:
        return SqlError(f"The format '{self.name}' cannot {ability}.")


def format_of(
    options: Options, key: str, table: Table, columns: Sequence[int], drop: str = ""
) -> Format:
    """The format that the option `key` names. `drop` is a prefix that the fields do not have."""
    name = options.required(key)
    if name not in _FORMATS:
        advice = suggestion(name, _FORMATS).strip() or f"The formats are {', '.join(_FORMATS)}."
        raise unsupported(f"the format '{name}'", options.place(key), advice)
    if not columns:
        raise SqlError(f"The format of {table.name} needs at least one column.")
    module, class_name = _FORMATS[name]
    row = table.row_type(columns)
    row = replace(row, names=tuple(each.removeprefix(drop) for each in row.names))
    own = options.within(f"{key.removesuffix('format')}{name}.")
    make: Any = getattr(import_module(f"headrace._sql.connectors.{module}"), class_name)
    result: Format = make(row, [table.label(each) for each in columns], own)
    result.name = name
    return result


def with_scalars(type_: SqlType, change: Any) -> SqlType:
    """The type with `change` applied to each type inside it that has no parts."""
    if not type_.parts:
        changed: SqlType = change(type_)
        return changed
    return replace(type_, parts=tuple(with_scalars(each, change) for each in type_.parts))
