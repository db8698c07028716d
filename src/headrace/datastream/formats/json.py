"""JSON messages, and files of JSON lines. `docs/formats.md` has the rules."""

from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from typing import Any, BinaryIO, Self

from headrace._engine.core.arguments import require_instance, require_int
from headrace._engine.core.bulk import BulkWriter, BulkWriterFactory
from headrace._engine.core.columns import Encoding, line_encoding
from headrace._engine.core.formats import MAX_RECORD_SIZE, FileFormat
from headrace._engine.core.parsing import Parsers
from headrace._engine.core.sources import Reading
from headrace._engine.core.text import as_lines
from headrace._engine.core.typeinfo import RowTypeInfo, TypeInformation
from headrace.common.serialization import DeserializationSchema, _RowSerializationSchema
from headrace.datastream.formats._json_lines import JsonLinesWriter, read_lines
from headrace.datastream.formats._json_reading import JsonReader
from headrace.datastream.formats._json_schema import type_of_schema
from headrace.datastream.formats._json_values import Rules
from headrace.datastream.formats._json_writing import JsonWriter
from headrace.datastream.formats._rows import require_row_type
from headrace.table.types import DataType

__all__ = [
    "JsonBulkWriters",
    "JsonLinesFormat",
    "JsonRowDeserializationSchema",
    "JsonRowSerializationSchema",
]

# Deeper values would exhaust Python's stack when they are copied or pickled.
_DEEPEST = 400


class JsonRowDeserializationSchema(DeserializationSchema):
    """Reads each message, which is a JSON object, as a row. Start with `builder()`.

    Examples:
        >>> row_type = Types.ROW_NAMED(["site", "level"], [Types.STRING(), Types.INT()])
        >>> schema = JsonRowDeserializationSchema.builder().type_info(row_type).build()
        >>> schema.deserialize(b'{"site": "weir", "level": 3}').level
        3
    """

    _is_typed = True

    def __init__(self, reader: JsonReader) -> None:
        self._reader = reader

    @staticmethod
    def builder() -> "JsonRowDeserializationSchema.Builder":
        """Return a builder, which needs either `type_info` or `json_schema`."""
        return JsonRowDeserializationSchema.Builder()

    def get_produced_type(self) -> TypeInformation | None:
        return self._reader.row_type

    def deserialize(self, message: bytes) -> Any:
        try:
            return self._reader.one(message)
        except ValueError:
            if self._reader.rules.ignore_parse_errors:
                return None
            raise

    def _decode_plain(self, messages: Sequence[bytes], parsers: Parsers | None) -> Sequence[Any]:
        if parsers and (lines := as_lines(messages)):
            return self._reader.packed(lines, parsers) or self._reader.all(messages)
        return self._reader.all(messages)

    class Builder:
        """Collects the row type, and what to do with messages that do not fit it."""

        def __init__(self) -> None:
            self._type: RowTypeInfo | None = None
            self._rules = Rules(refuses_bare_nan=True)

        def type_info(self, type_info: TypeInformation) -> Self:
            """Set the type of the rows. Its field names are the keys that are read."""
            self._type = require_row_type("type_info", type_info)
            return self

        def json_schema(self, json_schema: str) -> Self:
            """Take the row type from a JSON Schema."""
            described = type_of_schema(require_instance("json_schema", json_schema, str))
            self._type = require_row_type("json_schema", described)
            return self

        def fail_on_missing_field(self) -> Self:
            """Make a message that lacks a key a bad record. By default the field is None."""
            self._rules = self._rules._replace(fail_on_missing_field=True)
            return self

        def ignore_parse_errors(self) -> Self:
            """Drop messages that are not JSON objects, and read unfit values as None."""
            self._rules = self._rules._replace(ignore_parse_errors=True)
            return self

        def set_max_nesting_depth(self, levels: int) -> Self:
            """Refuse a message that is nested deeper, 128 levels by default.

            PyFlink does not have this.
            """
            levels = require_int("set_max_nesting_depth", levels, 1, _DEEPEST)
            self._rules = self._rules._replace(max_depth=levels)
            return self

        def build(self) -> "JsonRowDeserializationSchema":
            """Return the schema, to pass to a source such as `KafkaSource`."""
            if self._type is None:
                raise TypeError("build() needs type_info() or json_schema() to be called first")
            if self._rules.fail_on_missing_field and self._rules.ignore_parse_errors:
                raise ValueError(
                    "build() found both fail_on_missing_field() and ignore_parse_errors()"
                )
            return JsonRowDeserializationSchema(JsonReader(self._type, self._rules))


class JsonRowSerializationSchema(_RowSerializationSchema):
    """Writes each row as a JSON object. Start with `builder()`."""

    def __init__(self, writer: JsonWriter) -> None:
        self._writer, self._fitter = writer, writer.fitter

    @staticmethod
    def builder() -> "JsonRowSerializationSchema.Builder":
        """Return a builder, which needs `with_type_info`."""
        return JsonRowSerializationSchema.Builder()

    def _own_encoder(self) -> Callable[[Any], str]:
        return self._writer.plain_text()

    def _encode_all(self, elements: Sequence[Any]) -> Sequence[bytes | None]:
        texts = self._writer.texts(elements)
        return list(map(str.encode, texts, repeat("utf-8"), repeat("backslashreplace")))

    class Builder:
        """Collects the type of the rows that are written."""

        def __init__(self) -> None:
            self._type: RowTypeInfo | None = None

        def with_type_info(self, type_info: TypeInformation) -> Self:
            """Set the type of the rows. Its field names are the keys that are written."""
            self._type = require_row_type("with_type_info", type_info)
            return self

        def build(self) -> "JsonRowSerializationSchema":
            """Return the schema, to pass to a sink such as `KafkaSink`."""
            if self._type is None:
                raise TypeError("build() needs with_type_info() to be called first")
            return JsonRowSerializationSchema(JsonWriter(self._type, for_files=False))


class JsonLinesFormat(FileFormat):
    """Reads files with a JSON value on each line, for `FileSource`.

    A record is a row of `row_type`, or without one, what `json.loads` gives. PyFlink does not have
    this.
    """

    def __init__(
        self,
        row_type: TypeInformation | DataType | None = None,
        *,
        fail_on_missing_field: bool = False,
        max_record_size: int = MAX_RECORD_SIZE,
        max_nesting_depth: int = Rules().max_depth,
    ) -> None:
        call = "JsonLinesFormat"
        rules = Rules(
            fail_on_missing_field=require_instance(call, fail_on_missing_field, bool),
            max_depth=require_int(call, max_nesting_depth, 1, _DEEPEST),
        )
        info = None if row_type is None else require_row_type(call, row_type)
        self._reader = JsonReader(info, rules)
        self._limit = require_int(call, max_record_size, 1)

    def get_produced_type(self) -> TypeInformation:
        return self._reader.row_type or Parsers.JSON_VALUES

    def read(self, file: BinaryIO, path: str, position: Any) -> Iterator[Reading]:
        return read_lines(file, path, position, self._reader, self._limit, lambda: self._parsers)


class JsonBulkWriters:
    """Writes a JSON value on each line, for `FileSink.for_bulk_format`.

    PyFlink does not have this.
    """

    @staticmethod
    def for_row_type(row_type: TypeInformation | DataType) -> BulkWriterFactory:
        """Return a format that writes each row as an object with the type's field names."""
        return _JsonWriterFactory(
            JsonWriter(require_row_type("for_row_type", row_type), for_files=True)
        )

    @staticmethod
    def for_values() -> BulkWriterFactory:
        """Return a format that writes each dict, list, row, dataclass or scalar as it is."""
        return _JsonWriterFactory(JsonWriter(None, for_files=True))


class _JsonWriterFactory(BulkWriterFactory):
    _suffix = ".json"

    def __init__(self, writer: JsonWriter) -> None:
        self._writer = writer

    def _encoding(self) -> Encoding:
        return line_encoding(self._writer.plain_text())

    def _create(self, stream: BinaryIO, record_type: TypeInformation) -> BulkWriter:
        return JsonLinesWriter(stream, self._writer)
