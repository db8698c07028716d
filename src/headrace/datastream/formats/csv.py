"""CSV files and messages as streams of named, typed rows. `docs/csv.md` has the rules."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, BinaryIO, Self

from headrace._engine.core.arguments import require_instance, require_int
from headrace._engine.core.bulk import BulkWriter
from headrace._engine.core.columns import Encoding, line_encoding
from headrace._engine.core.errors import UnsupportedError
from headrace._engine.core.formats import FileFormat
from headrace._engine.core.sources import Reading
from headrace._engine.core.text import require_charset
from headrace._engine.core.typeinfo import TypeInformation, Types
from headrace.common.serialization import BulkWriterFactory, RowDataBulkWriterFactory
from headrace.datastream.formats._csv_messages import (
    CsvRowDeserializationSchema,
    CsvRowSerializationSchema,
)
from headrace.datastream.formats._csv_options import Column, Options, require_character
from headrace.datastream.formats._csv_writing import CsvFileWriter, CsvWriter
from headrace.datastream.formats._rows import require_row_type
from headrace.table.types import DataType, DataTypes

__all__ = [
    "CsvBulkWriters",
    "CsvReaderFormat",
    "CsvRowDeserializationSchema",
    "CsvRowSerializationSchema",
    "CsvSchema",
    "CsvSchemaBuilder",
]


class CsvSchema:
    """Describes the columns of a CSV file and its dialect. Start with `CsvSchema.builder()`."""

    def __init__(self, options: Options) -> None:
        self._options = options

    @staticmethod
    def builder() -> "CsvSchemaBuilder":
        """Return a builder that has no columns yet."""
        return CsvSchemaBuilder()

    def size(self) -> int:
        """Return the number of columns."""
        return len(self._options.columns)

    __len__ = size

    def __repr__(self) -> str:
        columns = (f"{column.name} {column.data_type}" for column in self._options.columns)
        return f"CsvSchema({', '.join(columns)})"


def _cell_type(call: str, data_type: DataType) -> DataType:
    if require_instance(call, data_type, DataType)._name in ("ARRAY", "MAP", "ROW"):
        raise UnsupportedError(
            f"{call}() cannot read {data_type}: add a string column, and parse it in map()"
        )
    return data_type


class CsvSchemaBuilder:
    """Builds a `CsvSchema`. What is set here wins over what a file appears to use."""

    def __init__(self) -> None:
        self._options = Options()

    def _set(self, **changes: Any) -> Self:
        self._options = replace(self._options, **changes)
        return self

    def _add(self, call: str, column: Column) -> Self:
        require_instance(call, column.name, str)
        if any(column.name == other.name for other in self._options.columns):
            raise ValueError(f"{call}() cannot add a second column named {column.name!r}")
        return self._set(columns=(*self._options.columns, column))

    def build(self) -> CsvSchema:
        """Check the settings, and return the schema."""
        return CsvSchema(self._options.checked())

    def size(self) -> int:
        """Return the number of columns that have been added so far."""
        return len(self._options.columns)

    __len__ = size

    def add_string_column(self, name: str) -> Self:
        """Add a column whose cells are read as text."""
        return self._add("add_string_column", Column(name, DataTypes.STRING()))

    def add_boolean_column(self, name: str) -> Self:
        """Add a column whose cells are read as True or False."""
        return self._add("add_boolean_column", Column(name, DataTypes.BOOLEAN()))

    def add_number_column(self, name: str, number_type: DataType | None = None) -> Self:
        """Add a BIGINT column, or one of any other scalar type, dates and times included."""
        data_type = DataTypes.BIGINT() if number_type is None else number_type
        call = "add_number_column"
        return self._add(call, Column(name, _cell_type(call, data_type)))

    def add_array_column(
        self, name: str, separator: str = ";", element_type: DataType | None = None
    ) -> Self:
        """Add a column whose cells split into lists, of strings by default."""
        call = "add_array_column"
        element = DataTypes.STRING() if element_type is None else _cell_type(call, element_type)
        require_instance(call, separator, str)
        return self._add(call, Column(name, DataTypes.ARRAY(element), separator))

    def add_columns_from(self, schema: CsvSchema) -> Self:
        """Add the columns of `schema`, but none of its settings."""
        for column in require_instance("add_columns_from", schema, CsvSchema)._options.columns:
            self._add("add_columns_from", column)
        return self

    def clear_columns(self) -> Self:
        """Remove all the columns, and keep the other settings."""
        return self._set(columns=())

    def remove_array_element_separator(self, index: int) -> Self:
        """Make the column at `index` use the schema's element separator in place of its own."""
        columns = list(self._options.columns)
        require_int("remove_array_element_separator", index, 0, len(columns) - 1)
        columns[index] = replace(columns[index], element_separator="")
        return self._set(columns=tuple(columns))

    def set_array_element_separator(self, separator: str) -> Self:
        """Set the separator for array columns whose own is empty or removed."""
        require_instance("set_array_element_separator", separator, str)
        return self._set(element_separator=separator)

    def disable_array_element_separator(self) -> Self:
        """Require every array column to have a separator of its own."""
        return self._set(element_separator="")

    def set_column_separator(self, char: str) -> Self:
        """Set the character between cells.

        Unless this is set, each file that is read may use a comma, a semicolon, a tab or a bar.
        """
        return self._set(separator=require_character("set_column_separator", char))

    def set_quote_char(self, char: str) -> Self:
        """Set the character that encloses a cell which holds a separator. The default is `"`."""
        return self._set(quote=require_character("set_quote_char", char))

    def disable_quote_char(self) -> Self:
        """Treat quotes as ordinary characters, and write none around cells."""
        return self._set(quote=None)

    def set_escape_char(self, char: str) -> Self:
        """Make `char` keep the next character as it is, or turn n, r, t or 0 into a control."""
        return self._set(escape=require_character("set_escape_char", char))

    def disable_escape_char(self) -> Self:
        """Use no escape character, as is the default."""
        return self._set(escape=None)

    def set_line_separator(self, separator: str) -> Self:
        """End written lines with this. Reading accepts LF, CRLF and CR whatever is set."""
        return self._set(line_separator=require_instance("set_line_separator", separator, str))

    def set_null_value(self, null_value: str) -> Self:
        """Read cells that hold exactly this text as None, and write None as it."""
        return self._set(null_value=require_instance("set_null_value", null_value, str))

    def set_any_property_name(self, name: str) -> Self:
        """Ignore cells past the last column. As in Flink, no field of the row gets `name`."""
        require_instance("set_any_property_name", name, str)
        return self._set(ignore_extra_cells=True)

    def set_allow_comments(self, allow: bool = True) -> Self:
        """Skip lines that start with `#`."""
        return self._set(allow_comments=require_instance("set_allow_comments", allow, bool))

    def set_use_header(self, use: bool = True) -> Self:
        """Expect a header. Columns match by name if it has the schema's names, else by position."""
        return self._set(use_header=require_instance("set_use_header", use, bool))

    def set_strict_headers(self, strict: bool = True) -> Self:
        """Require the first row to be exactly the schema's names, in order."""
        return self._set(strict_headers=require_instance("set_strict_headers", strict, bool))

    def set_skip_first_data_row(self, skip: bool = True) -> Self:
        """Skip the first row after the header, or the first row if there is no header."""
        return self._set(
            skip_first_data_row=require_instance("set_skip_first_data_row", skip, bool)
        )

    def set_day_first(self, day_first: bool = True) -> Self:
        """Read `01/02/2024` as 1 February, or with False as 2 January.

        PyFlink does not have this.
        """
        return self._set(day_first=require_instance("set_day_first", day_first, bool))

    def set_decimal_separator(self, char: str) -> Self:
        """Set the decimal separator, `.` or `,`. The other groups thousands.

        PyFlink does not have this.
        """
        if char not in (".", ","):
            raise ValueError(f"set_decimal_separator() needs '.' or ',', not {char!r}")
        return self._set(decimal_mark=char)

    def set_max_record_size(self, size_bytes: int) -> Self:
        """Refuse a record that is longer than this, 16 MiB by default.

        PyFlink does not have this.
        """
        return self._set(max_record_bytes=require_int("set_max_record_size", size_bytes, 1))

    def set_charset(self, charset_name: str) -> Self:
        """Read and write text in this charset, UTF-8 by default.

        PyFlink does not have this.
        """
        return self._set(charset=require_charset("set_charset", charset_name))

    def set_escape_formulas(self, escape: bool = True) -> Self:
        """Write `'` before text that a spreadsheet would take for a formula.

        PyFlink does not have this.
        """
        return self._set(escape_formulas=require_instance("set_escape_formulas", escape, bool))


def _usable_options(call: str, schema: CsvSchema) -> Options:
    options = require_instance(call, schema, CsvSchema)._options
    if not options.columns:
        raise ValueError(f"{call}() needs a schema with at least one column")
    for column in options.columns:
        if column.data_type._parts and not (column.element_separator or options.element_separator):
            raise ValueError(f"{call}() needs a separator for the array {column.name!r}")
    return options


class CsvReaderFormat(FileFormat):
    """Reads CSV files as named rows: pass it to `FileSource.for_record_stream_format`."""

    def __init__(self, schema: CsvSchema) -> None:
        self._options = _usable_options("CsvReaderFormat.for_schema", schema)

    @staticmethod
    def for_schema(schema: CsvSchema) -> "CsvReaderFormat":
        """Return a format that reads each line as a `Row` with the schema's columns."""
        return CsvReaderFormat(schema)

    def get_produced_type(self) -> TypeInformation:
        columns = self._options.columns
        return Types.ROW_NAMED([c.name for c in columns], [c.data_type._type_info for c in columns])

    def read(self, file: BinaryIO, path: str, position: Any) -> Iterator[Reading]:
        # Imported here because the parsers compile their patterns on import.
        from headrace.datastream.formats._csv_rows import read_rows

        return read_rows(file, path, self._options, position, lambda: self._parsers)


class CsvBulkWriters:
    """Makes the format with which a `FileSink` writes CSV files."""

    @staticmethod
    def for_schema(schema: CsvSchema) -> BulkWriterFactory:
        """Return a format that writes rows, to pass to `FileSink.for_bulk_format`."""
        return _CsvWriterFactory(_usable_options("CsvBulkWriters.for_schema", schema))


class _CsvWriterFactory(RowDataBulkWriterFactory):
    _suffix = ".csv"

    def __init__(self, options: Options) -> None:
        fields = [DataTypes.FIELD(column.name, column.data_type) for column in options.columns]
        super().__init__(DataTypes.ROW(fields))
        self._writer = CsvWriter(require_row_type("for_schema", self._row_type), options)
        self._options = options

    def _encoding(self) -> Encoding | None:
        if self._options.charset != "utf-8":
            return None
        return line_encoding(self._writer.plain_line(), self._options.line_separator)

    def _create(self, stream: BinaryIO, record_type: TypeInformation) -> BulkWriter:
        return CsvFileWriter(stream, self._writer, self._options)
