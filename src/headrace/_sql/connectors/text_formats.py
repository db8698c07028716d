"""The formats `json`, `csv` and `raw`."""

import codecs
from collections.abc import Sequence
from decimal import Context, Decimal
from typing import Any, BinaryIO

from headrace._engine.core.arguments import shorten
from headrace._engine.core.bulk import BulkWriter, BulkWriterFactory
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.formats import FileFormat
from headrace._engine.core.option_values import choice
from headrace._engine.core.typeinfo import TypeInformation
from headrace._sql.connectors.base import item
from headrace._sql.connectors.formats import Format, with_scalars
from headrace._sql.connectors.options import Options
from headrace._sql.data_types import data_type, type_information
from headrace._sql.errors import unsupported
from headrace._sql.expressions import Expr, constant
from headrace._sql.external import from_python, required, scalar_to_python
from headrace._sql.functions import texts
from headrace._sql.functions.calls import strict
from headrace._sql.functions.casts import cast, map_fields, retyped, try_cast
from headrace._sql.types import MAX_DIGITS, RAW, STRING, SqlType, decimal, row_of
from headrace.common.serialization import (
    ByteArraySchema,
    DeserializationSchema,
    SerializationSchema,
    SimpleStringSchema,
)
from headrace.datastream.connectors.file_system import StreamFormat
from headrace.datastream.formats import csv, json

_EXACT = Context(prec=99)


def _shortest(number: int, scale: int) -> Decimal:
    return texts.as_decimal(number, scale).normalize(_EXACT)


class _Textual(Format):
    """Times are written as Flink's formats spell them, and decimals without trailing zeros."""

    separator = " "
    is_plain_number = False

    @property
    def written(self) -> SqlType:
        return with_scalars(self.row, lambda t: STRING if t.is_timestamp or t.name == "TIME" else t)

    def encoded_scalar(self, value: Expr) -> Expr:
        type_, shortest = value.type, constant(-1)
        if type_.name == "DECIMAL" and not self.is_plain_number:
            return strict("ENCODE", _shortest, RAW.not_null, value, constant(type_.scale))
        if type_.name == "TIME":
            return strict("ENCODE", texts.time_text, RAW.not_null, value, shortest)
        if not type_.is_timestamp:
            return scalar_to_python(value)
        text = strict(
            "ENCODE", texts.timestamp_text, RAW.not_null, value, shortest, constant(self.separator)
        )
        return (
            text if type_.name == "TIMESTAMP" else strict("ENCODE", "{0} + 'Z'", RAW.not_null, text)
        )


class Json(_Textual):
    def __init__(self, row: SqlType, labels: Sequence[str], options: Options) -> None:
        super().__init__(row, labels, options)
        self.skips_bad_records = options.flag("ignore-parse-errors")
        self.needs_all_fields = options.flag("fail-on-missing-field")
        standard = options.get("timestamp-format.standard", choice("sql", "iso-8601"))
        self.separator = "T" if standard == "iso-8601" else " "
        self.is_plain_number = options.flag("encode.decimal-as-plain-number")
        options.only("map-null-key.mode", "fail")
        options.only("encode.ignore-null-fields", "false")
        options.without_effect("map-null-key.literal", "decode.json-parser.enabled")

    @property
    def read(self) -> SqlType:
        return self.row

    def file_reader(self) -> FileFormat:
        reader = json.JsonLinesFormat(
            data_type(self.read), fail_on_missing_field=self.needs_all_fields
        )
        if self.skips_bad_records:  # a field that does not fit becomes NULL, as in a message
            schema: Any = self.message_reader()
            reader._reader = schema._reader
        return reader

    def file_writer(self) -> BulkWriterFactory:
        return json.JsonBulkWriters.for_row_type(data_type(self.written))

    def message_reader(self) -> DeserializationSchema:
        builder = json.JsonRowDeserializationSchema.builder().type_info(type_information(self.read))
        builder = builder.ignore_parse_errors() if self.skips_bad_records else builder
        return (builder.fail_on_missing_field() if self.needs_all_fields else builder).build()

    def message_writer(self, subject: str) -> SerializationSchema:
        builder = json.JsonRowSerializationSchema.builder()
        return builder.with_type_info(type_information(self.written)).build()


def _character(value: str) -> str:
    """Flink also takes an escape such as `\\t`."""
    character = codecs.decode(value, "unicode_escape") if value[:1] == "\\" and value[1:] else value
    if len(character) != 1:
        raise ValueError("one character")
    return character


def _is_flat_row(type_: SqlType) -> bool:
    return type_.name == "ROW" and not any(each.parts or each.is_binary for each in type_.parts)


def _fields_in(cell: str, separator: str, null: str, types: Sequence[SqlType]) -> tuple[Any, ...]:
    fields = cell.split(separator)
    if len(fields) != len(types):
        raise BadRecordError(
            f"{shorten(cell)} must have {len(types)} fields, split by {separator!r}"
        )
    pairs = zip(fields, types, strict=True)
    return tuple(None if f == null and (null or not t.is_text) else f for f, t in pairs)


def _cell_of(fields: Sequence[str | None], separator: str, null: str) -> str:
    if any(separator in each for each in fields if each):
        raise BadRecordError(f"a field of {shorten(fields)} holds the separator {separator!r}")
    return separator.join([null if each is None else each for each in fields])


class Csv(_Textual):
    def __init__(self, row: SqlType, labels: Sequence[str], options: Options) -> None:
        super().__init__(row, labels, options)
        self.skips_bad_records = options.flag("ignore-parse-errors")
        self._delimiter = options.get("field-delimiter", _character, ",")
        self._quote = options.get("quote-character", _character, '"')
        self._has_quotes = not options.flag("disable-quote-character")
        self._escape = options.get("escape-character", _character)
        self._between_items = options.text("array-element-delimiter") or ";"
        self._null = options.text("null-literal")
        self._allows_comments = options.flag("allow-comments")
        self.is_plain_number = not options.flag("write-bigdecimal-in-scientific-notation", True)
        self._is_file = False

    def _read_as(self, type_: SqlType) -> SqlType:
        """Decimals are read with more places and then rounded. A lenient reader casts text."""
        if self._casts_text(type_) or _is_flat_row(type_):
            return STRING
        if type_.name == "DECIMAL":
            return decimal(MAX_DIGITS, MAX_DIGITS - type_.precision + type_.scale)
        return with_scalars(type_.or_null, lambda each: STRING if each.is_text else each.or_null)

    def _casts_text(self, type_: SqlType) -> bool:
        is_cast = not (
            type_.parts or type_.is_binary or type_.is_text or type_.name == "TIMESTAMP_LTZ"
        )
        return self._is_file and self.skips_bad_records and is_cast

    def decoded(self, record: Expr) -> list[Expr]:
        values = super().decoded(record)
        for index, (type_, label) in enumerate(zip(self.row.parts, self.labels, strict=True)):
            if self._casts_text(type_):
                value = try_cast(retyped(item(record, index), STRING), type_)
                values[index] = value if type_.nullable else required(value, label)
            elif self._is_file and _is_flat_row(type_):
                value = self._row_in(retyped(item(record, index), STRING), type_)
                values[index] = value if type_.nullable else required(value, label)
        return values

    def _row_in(self, cell: Expr, row: SqlType) -> Expr:
        """In a file, a row's fields share one cell, as an array's items do."""
        settings = map(constant, (self._between_items, self._null or "", row.parts))
        split = strict(
            "SPLIT_ROW", _fields_in, row_of(row.names, [STRING] * len(row.parts)), cell, *settings
        )
        convert = try_cast if self.skips_bad_records else cast
        return map_fields(split, lambda index, field: convert(field, row.parts[index]))

    def encoded(self, columns: Sequence[Expr], kind: Expr) -> list[Expr]:
        values = super().encoded(columns, kind)
        for index, column in enumerate(columns):
            if self._is_file and _is_flat_row(column.type):
                fields = map_fields(column, lambda _, field: cast(field, STRING))
                settings = map(constant, (self._between_items, self._null or ""))
                values[index] = strict("JOIN_ROW", _cell_of, STRING, fields, *settings)
        return values

    def _schema(self, types: Sequence[SqlType]) -> csv.CsvSchema:
        builder = (
            csv.CsvSchema.builder().set_column_separator(self._delimiter).set_decimal_separator(".")
        )
        for name, type_ in zip(self.row.names, types, strict=True):
            if type_.name == "ARRAY" and not type_.parts[0].parts:
                builder.add_array_column(name, self._between_items, data_type(type_.parts[0]))
            elif type_.parts:
                raise unsupported(f"{type_.or_null} in a CSV file", advice="Use the format 'json'.")
            else:
                builder.add_number_column(name, data_type(type_))
        builder = (
            builder.set_quote_char(self._quote)
            if self._has_quotes
            else builder.disable_quote_char()
        )
        if self._escape:
            builder.set_escape_char(self._escape)
        if self._null is not None:
            builder.set_null_value(self._null)
        return builder.set_allow_comments(self._allows_comments).build()

    def file_reader(self) -> FileFormat:
        self._is_file = True
        return csv.CsvReaderFormat.for_schema(self._schema([*map(self._read_as, self.row.parts)]))

    def file_writer(self) -> BulkWriterFactory:
        self._is_file = True
        types = [STRING if _is_flat_row(each) else each for each in self.written.parts]
        return csv.CsvBulkWriters.for_schema(self._schema(types))

    def _configured(self, builder: Any) -> Any:
        builder.set_field_delimiter(self._delimiter).set_quote_character(self._quote)
        builder.set_array_element_delimiter(self._between_items)
        if self._escape:
            builder.set_escape_character(self._escape)
        return builder if self._null is None else builder.set_null_literal(self._null)

    def message_reader(self) -> DeserializationSchema:
        if not self._has_quotes:
            raise unsupported("'csv.disable-quote-character' for reading messages")
        builder = self._configured(
            csv.CsvRowDeserializationSchema.Builder(type_information(self.row))
        )
        builder.set_allow_comments(self._allows_comments).set_ignore_parse_errors(
            self.skips_bad_records
        )
        schema: DeserializationSchema = builder.build()
        return schema

    def message_writer(self, subject: str) -> SerializationSchema:
        builder = self._configured(
            csv.CsvRowSerializationSchema.Builder(type_information(self.written))
        )
        builder = builder.set_line_delimiter("")
        schema: SerializationSchema = (
            builder if self._has_quotes else builder.disable_quote_character()
        ).build()
        return schema


class Raw(Format):
    """One column, which is a whole message or a line of a file."""

    def __init__(self, row: SqlType, labels: Sequence[str], options: Options) -> None:
        super().__init__(row, labels, options)
        self._charset = options.text("charset") or "UTF-8"
        options.without_effect("endianness")
        if len(row.parts) != 1 or not (row.parts[0].is_text or row.parts[0].is_binary):
            raise unsupported("the format 'raw' for anything but one column of STRING or BYTES")
        self._wire = row.parts[0].or_null

    def decoded(self, record: Expr) -> list[Expr]:
        value = cast(retyped(record, self._wire), self.row.parts[0].or_null)
        return [from_python(value, self.row.parts[0], self.labels[0], True)]

    def file_reader(self) -> FileFormat:
        self._wire = STRING if self._wire.is_binary else self._wire
        return StreamFormat.text_line_format(self._charset)

    def file_writer(self) -> BulkWriterFactory:
        return _RawLines(self._charset)

    def message_reader(self) -> DeserializationSchema:
        return SimpleStringSchema(self._charset) if self._wire.is_text else ByteArraySchema()

    def message_writer(self, subject: str) -> SerializationSchema:
        return _RawMessages(self._charset)


class _RawMessages(SerializationSchema):
    def __init__(self, charset: str) -> None:
        self._charset = charset

    def serialize(self, element: Any) -> bytes | None:
        value: str | bytes | None = element[0]
        return value.encode(self._charset) if isinstance(value, str) else value


class _RawLines(BulkWriterFactory):
    def __init__(self, charset: str) -> None:
        self._schema = _RawMessages(charset)

    def _create(self, stream: BinaryIO, record_type: TypeInformation) -> BulkWriter:
        return _RawLineWriter(stream, self._schema)


class _RawLineWriter(BulkWriter):
    def __init__(self, stream: BinaryIO, schema: _RawMessages) -> None:
        self._stream, self._schema = stream, schema

    def write(self, records: list[Any]) -> None:
        self._stream.write(
            b"".join([(self._schema.serialize(each) or b"") + b"\n" for each in records])
        )
