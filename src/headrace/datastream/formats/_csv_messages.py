"""Messages that each hold one row of CSV."""

import csv
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from operator import call
from typing import Any, Self

from headrace._engine.core.arguments import require_instance, shorten
from headrace._engine.core.errors import BadRecordError, UnsupportedError
from headrace._engine.core.parsing import Parsers
from headrace._engine.core.row import make_row
from headrace._engine.core.text import as_lines, as_text, encode_texts, with_line_ends
from headrace._engine.core.typeinfo import RowTypeInfo, SequenceTypeInfo, TypeInformation, Types
from headrace.common.serialization import DeserializationSchema, _RowSerializationSchema
from headrace.datastream.formats._csv_options import Options, require_character
from headrace.datastream.formats._csv_records import allow_cells_of, cell_reader, has_markup
from headrace.datastream.formats._csv_writing import CsvWriter
from headrace.datastream.formats._exact import INTEGER_BOUNDS
from headrace.datastream.formats._rows import bad_value, parts_of, require_row_type, rows_of
from headrace.datastream.formats._scalars import TEXT_PARSERS, doubles


class _Builder:
    def __init__(self, type_info: TypeInformation) -> None:
        self._type = require_row_type("Builder", type_info)
        self._options = Options(separator=",")
        for name, info in zip(self._type.get_field_names(), parts_of(self._type), strict=True):
            inner = parts_of(info) if isinstance(info, RowTypeInfo | SequenceTypeInfo) else []
            if not all(part in TEXT_PARSERS for part in inner or [info]):
                raise UnsupportedError(
                    f"CSV cannot hold {info}, the type of field {name!r}: it takes scalars, and "
                    "arrays and rows of scalars"
                )

    def _set(self, **changes: Any) -> Self:
        self._options = replace(self._options, **changes)
        return self

    def set_array_element_delimiter(self, delimiter: str) -> Self:
        """Set what separates the elements of an array or a nested row, which by default is `;`."""
        if not require_instance("set_array_element_delimiter", delimiter, str):
            raise ValueError("set_array_element_delimiter() needs at least one character")
        return self._set(element_separator=delimiter)

    def set_quote_character(self, c: str) -> Self:
        """Set the character that encloses a cell which holds a delimiter. The default is `"`."""
        return self._set(quote=require_character("set_quote_character", c))

    def set_escape_character(self, c: str) -> Self:
        """Set a character that takes away the special meaning of the character after it."""
        return self._set(escape=require_character("set_escape_character", c))


class CsvRowDeserializationSchema(DeserializationSchema):
    """Reads each message as a row. Start with `CsvRowDeserializationSchema.Builder(type_info)`."""

    _is_typed = True

    def __init__(self, row_type: RowTypeInfo, options: Options, lenient: bool) -> None:
        self._type, self._options, self._lenient = row_type, options, lenient
        self._names, self._types = row_type.get_field_names(), parts_of(row_type)
        self._parsers = list(map(self._parser, self._types, self._names))

    def get_produced_type(self) -> TypeInformation:
        return self._type

    def deserialize(self, message: bytes) -> Any:
        try:
            if (cells := self._cells(message)) is None:
                return None
            return make_row(self._fields(self._parsers, cells), self._names)
        except ValueError:
            if self._lenient:
                return None
            raise

    def _cells(self, message: bytes) -> list[str] | None:
        text = as_text(message).removeprefix("\ufeff")
        lines = text.encode().splitlines(keepends=True)
        while self._options.allow_comments and lines and lines[0].lstrip().startswith(b"#"):
            del lines[0]
            if not lines:
                return None
        allow_cells_of(len(message))
        try:
            records = list(filter(None, cell_reader(map(bytes.decode, lines), self._options)))
        except csv.Error as error:
            raise BadRecordError(f"{shorten(text)} is not CSV: {error}") from None
        if len(records) != 1:
            raise BadRecordError(f"{shorten(text)} holds {len(records)} rows of CSV, not one")
        return records[0]

    def _fields(self, parsers: list[Callable[[str], Any]], cells: list[str]) -> list[Any]:
        missing = len(parsers) - len(cells)
        if missing < 0 or (missing and not self._lenient):
            raise ValueError(
                f"expected {len(parsers)} cells, but found {len(cells)}: {shorten(cells)}"
            )
        return [*map(call, parsers, cells), *[None] * missing]

    def _parser(self, info: TypeInformation, name: str) -> Callable[[str], Any]:
        null, separator = self._options.null_value, self._options.element_separator
        parts = [self._parser(part, name) for part in parts_of(info)]
        names = info.get_field_names() if isinstance(info, RowTypeInfo) else None

        def container(text: str) -> Any:
            if names:
                return make_row(self._fields(parts, text.split(separator)), names)
            return list(map(parts[0], text.split(separator))) if text else []

        parse = container if parts else TEXT_PARSERS[info]
        reads_empty = info == Types.STRING() or (bool(parts) and not names)
        reads_spaces = info == Types.CHAR() or bool(parts)

        def parse_or_report(text: str) -> Any:
            try:
                is_present = reads_empty or (text if reads_spaces else text.strip())
                return parse(text) if text != null and is_present else None
            except ValueError as error:
                if self._lenient:
                    return None
                if isinstance(error, BadRecordError):
                    raise
                raise bad_value("column", name, info, text, error) from None

        return parse_or_report

    def _decode_plain(self, messages: Sequence[bytes], parsers: Parsers | None) -> Sequence[Any]:
        joined = with_line_ends(messages)
        if b"\xef\xbb\xbf" in joined or (self._options.allow_comments and b"#" in joined):
            raise ValueError
        if parsers and not has_markup(joined, self._options) and (lines := as_lines(messages)):
            width, separator = len(self._names), self._options.separator or ","
            null = self._options.null_value
            if rows := parsers.cells(lines, self._type, separator, range(width), width, null):
                return rows
        try:
            records = list(cell_reader(map(bytes.decode, messages), self._options))
        except csv.Error:
            raise ValueError from None
        if len(records) != len(messages) or set(map(len, records)) != {len(self._names)}:
            raise ValueError
        cells = zip(*records, strict=True)
        return rows_of(map(self._column, self._types, self._parsers, cells), self._names)

    def _column(
        self, info: TypeInformation, parse: Callable[[str], Any], texts: Sequence[str]
    ) -> Sequence[Any]:
        if self._options.null_value not in texts:
            if info == Types.STRING():
                return texts
            with suppress(ValueError):
                if info == Types.DOUBLE() and "_" not in "".join(texts):
                    return doubles(texts)
                if (bound := INTEGER_BOUNDS.get(info)) and "_" not in "".join(texts):
                    wholes = list(map(int, texts))
                    if -bound <= min(wholes) and max(wholes) < bound:
                        return wholes
        return list(map(parse, texts))

    class Builder(_Builder):
        """Collects the settings for reading CSV messages as rows of `type_info`."""

        _lenient = False

        def set_field_delimiter(self, delimiter: str) -> Self:
            """Set the character between cells, which by default is a comma."""
            return self._set(separator=require_character("set_field_delimiter", delimiter))

        def set_allow_comments(self, allow_comments: bool) -> Self:
            """Skip lines that start with `#`."""
            allow = require_instance("set_allow_comments", allow_comments, bool)
            return self._set(allow_comments=allow)

        def set_null_literal(self, null_literal: str) -> Self:
            """Read cells that hold exactly this text as None."""
            return self._set(null_value=require_instance("set_null_literal", null_literal, str))

        def set_ignore_parse_errors(self, ignore_parse_errors: bool) -> Self:
            """Read unfit and missing cells as None, and drop messages that are not one row."""
            self._lenient = require_instance("set_ignore_parse_errors", ignore_parse_errors, bool)
            return self

        def build(self) -> "CsvRowDeserializationSchema":
            """Return the schema, to pass to a source such as `KafkaSource`."""
            return CsvRowDeserializationSchema(self._type, self._options.checked(), self._lenient)


class CsvRowSerializationSchema(_RowSerializationSchema):
    """Writes each row as a line. Start with `CsvRowSerializationSchema.Builder(type_info)`."""

    def __init__(self, row_type: RowTypeInfo, options: Options) -> None:
        self._writer = CsvWriter(row_type, options)
        self._fitter = self._writer.fitter
        self._end = options.line_separator

    def _own_encoder(self) -> Callable[[Any], str]:
        line, end = self._writer.plain_line(), self._end
        return lambda element: line(element) + end

    def _encode_all(self, elements: Sequence[Any]) -> Sequence[bytes | None]:
        return encode_texts([line + self._end for line in self._writer.lines(elements)])

    class Builder(_Builder):
        """Collects the settings for writing rows of `type_info` as CSV messages."""

        def set_field_delimiter(self, c: str) -> Self:
            """Set the character between cells, which by default is a comma."""
            return self._set(separator=require_character("set_field_delimiter", c))

        def set_line_delimiter(self, delimiter: str) -> Self:
            """Set what ends each message. It is LF by default, and may be CR, CRLF or nothing."""
            if delimiter not in ("\n", "\r", "\r\n", ""):
                raise ValueError(
                    f"set_line_delimiter() needs LF, CR, CRLF or nothing, not {delimiter!r}"
                )
            return self._set(line_separator=delimiter)

        def disable_quote_character(self) -> Self:
            """Write cells without putting quotes around them."""
            return self._set(quote=None)

        def set_null_literal(self, s: str) -> Self:
            """Write None as this text, in place of an empty cell."""
            return self._set(null_value=require_instance("set_null_literal", s, str))

        def set_escape_formulas(self, escape: bool = True) -> Self:
            """Put `'` before text that a spreadsheet would take for a formula.

            PyFlink does not have this.
            """
            return self._set(escape_formulas=require_instance("set_escape_formulas", escape, bool))

        def build(self) -> "CsvRowSerializationSchema":
            """Return the schema, to pass to a sink such as `KafkaSink`."""
            return CsvRowSerializationSchema(self._type, self._options.checked())
