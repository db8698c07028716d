"""Writes rows as lines of CSV, quoted where Flink would quote them."""

import codecs
import re
from collections.abc import Callable, Sequence
from datetime import datetime
from decimal import Decimal
from operator import call
from typing import Any, BinaryIO

from headrace._engine.core.arguments import shorten
from headrace._engine.core.bulk import BulkWriter
from headrace._engine.core.columns import Column as EncodedColumn
from headrace._engine.core.durations import Instant
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.rendering import java_format
from headrace._engine.core.text import unwritable
from headrace._engine.core.typeinfo import (
    BYTES,
    LOCAL_DATE_TIME,
    LOCAL_TIME,
    RowTypeInfo,
    TypeInformation,
    Types,
)
from headrace.datastream.formats._csv_options import Column, Options, element_type
from headrace.datastream.formats._exact import INTEGER_BOUNDS
from headrace.datastream.formats._fitting import RowFitter
from headrace.datastream.formats._plain import plain_row
from headrace.datastream.formats._rows import bad_value, map_present, parts_of, spelled
from headrace.datastream.formats._scalars import base64_text, fraction, whole_seconds, with_decimals

Spell = Callable[[Any], str]

_LONGEST_UNQUOTED = 24
_WHOLE = {*INTEGER_BOUNDS, Types.BIG_INT()}
_FRACTIONAL = {Types.DOUBLE(), Types.FLOAT(), Types.BIG_DEC()}
_READ_AS_NONE = "it is spelled as None is, so it would be read as None. Set another null value"
_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]")


class CsvWriter:
    def __init__(self, row_type: RowTypeInfo, options: Options) -> None:
        self._type, self._options = row_type, options
        self.fitter = RowFitter(row_type)
        self._separator = options.separator or ","
        quote, escape = options.quote or "", options.escape or ""
        marks = self._separator + quote + escape + options.line_separator
        comment = "|^ *#" if options.allow_comments else ""
        self._special = re.compile(f"[\r\n{re.escape(marks)}]|^\ufeff{comment}")
        highest = re.escape(max(self._separator, quote, "#"))
        self._wants_quotes = re.compile(rf"[\0-{highest}\\\ufeff{re.escape(marks)}]").search
        self._cell = _cell_speller(options, self._wants_quotes, self._special)
        self._bare_numbers = not re.search(rf"[\w+\-{options.decimal_mark or '.'}]", marks)
        self._null_text = null = options.null_value or ""
        is_bare = not self._special.search(null) or options.has_escape_as_null()
        self._null = null if is_bare else self._cell(null)
        columns = {column.name: column for column in options.columns}
        self._spells = [
            self._speller(info, columns.get(name))
            for info, name in zip(parts_of(row_type), row_type.get_field_names(), strict=True)
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return CsvWriter, (self._type, self._options)

    def header(self) -> str:
        return self._separator.join(map(self._text_cell, self._type.get_field_names()))

    def lines(self, records: Sequence[Any]) -> list[str]:
        """Without their ends."""
        names, types = self._type.get_field_names(), parts_of(self._type)
        columns = zip(names, types, self._spells, self.fitter.columns(records), strict=True)
        cells = [self._cells(*column) for column in columns]
        lines = list(map(self._separator.join, zip(*cells, strict=True)))
        if not all(map(str.strip, cells[0])):
            return list(map(self._visible, lines))
        return lines

    def plain_line(self) -> Spell:
        """For the native tier: one record's line. It raises for an unusual one."""
        fit, separator = plain_row(self._type), self._separator
        cells = tuple(map(self._plain_cell, parts_of(self._type), self._spells))

        def line(record: Any) -> str:
            texts = tuple(map(call, cells, fit(record)))
            if not texts[0].strip() and not any(text.strip() for text in texts):
                raise ValueError  # see `_visible`
            return separator.join(texts)

        return line

    def _plain_cell(self, info: TypeInformation, spell: Spell) -> Spell:
        is_number = info in _WHOLE or info in _FRACTIONAL or info == Types.BOOLEAN()
        is_bare, may_be_formula = is_number and self._bare_numbers, not is_number
        may_be_formula &= self._options.escape_formulas
        null, null_text, as_cell = self._null, self._null_text, self._cell

        def cell(value: Any) -> str:
            if value is None:
                return null
            text = spell(value)
            if (null_text and text == null_text) or (may_be_formula and _FORMULA.match(text)):
                raise ValueError
            return text if is_bare else as_cell(text)

        return cell

    def _visible(self, line: str) -> str:
        """Readers skip a line of bare separators, so its first cell gets quotes."""
        quote, (first, separator, rest) = self._options.quote, line.partition(self._separator)
        # A message is a row whatever it holds, unless it is empty.
        is_message = not self._options.columns
        if (is_message and line) or (first + rest.replace(self._separator, "")).strip():
            return line
        if not quote:
            raise BadRecordError(
                "a row whose cells are all empty cannot be written as CSV without a quote "
                "character, since readers skip it. Set a null value"
            )
        return quote + first + quote + separator + rest

    def _cells(
        self, name: str, info: TypeInformation, spell: Spell, values: Sequence[Any]
    ) -> Sequence[str]:
        texts = (
            values if info == Types.STRING() else spelled("column", name, info, spell, values, None)
        )
        if self._null_text and self._null_text in texts:
            value = values[texts.index(self._null_text)]
            raise bad_value("column", name, info, value, _READ_AS_NONE)
        if info in _WHOLE or info in _FRACTIONAL or info == Types.BOOLEAN():
            if not self._bare_numbers:
                return map_present(self._cell, texts, self._null)
            return map_present(str, texts, self._null) if None in texts else texts
        if (
            self._options.escape_formulas
            or not all(texts)
            or max(map(len, texts), default=0) > _LONGEST_UNQUOTED
            or self._wants_quotes("".join(texts))
        ):
            return map_present(self._text_cell, texts, self._null)
        return texts

    def _text_cell(self, text: str) -> str:
        is_formula = self._options.escape_formulas and _FORMULA.match(text)
        return self._cell(f"'{text}" if is_formula else text)

    def _speller(self, info: TypeInformation, column: Column | None) -> Spell:
        """Only a file has a `column`."""
        separator = (column and column.element_separator) or self._options.element_separator
        if column and info in (LOCAL_TIME, LOCAL_DATE_TIME, Types.INSTANT()):
            [digits] = element_type(column.data_type)._sizes
            return lambda moment: with_decimals(moment, digits)
        if not parts_of(info):
            spell = _SCALARS.get(info) or java_format(info)
            if info in _FRACTIONAL and self._options.decimal_mark == ",":
                return lambda number: spell(number).replace(".", ",")
            return spell

        parts = [self._element(part, column) for part in parts_of(info)]

        def spell_all(values: Any) -> str:
            is_row = isinstance(info, RowTypeInfo)
            texts = list(map(call, parts, values) if is_row else map(parts[0], values))
            if texts and (cell := separator.join(texts)).split(separator) != texts:
                raise ValueError(
                    f"an element holds the element separator {separator!r}. Choose another"
                )
            if texts == [""]:
                raise ValueError("its only element is empty, so it would be read as having none")
            return cell if texts else ""

        return spell_all

    def _element(self, info: TypeInformation, column: Column | None) -> Spell:
        """Elements have no quotes of their own, so only the null value tells None from text."""
        spell, null = self._speller(info, column), self._options.null_value

        def spell_element(value: Any) -> str:
            if value is not None:
                if (text := spell(value)) == null:
                    raise ValueError(f"{shorten(value)} is among its elements: {_READ_AS_NONE}")
                return text
            if null is None and info == Types.STRING():
                raise ValueError("None among its elements would be read as ''. Set a null value")
            return null or ""

        return spell_element


def _cell_speller(
    options: Options, wants_quotes: Callable[[str], Any], special: re.Pattern[str]
) -> Spell:
    quote, escape = options.quote, options.escape

    def cell(text: str) -> str:
        # Empty text gets quotes, which is how databases tell it from None.
        if 0 < len(text) <= _LONGEST_UNQUOTED and not wants_quotes(text):
            return text
        if quote:
            if escape and escape != quote:
                text = text.replace(escape, escape + escape)
            return f"{quote}{text.replace(quote, quote + quote)}{quote}"
        if not (found := special.search(text)):
            return text
        if escape:
            return special.sub(lambda found: escape + found[0], text)
        raise BadRecordError(
            f"{shorten(text)} cannot be written as CSV without a quote or an escape character, "
            f"since it holds {found[0]!r}"
        )

    return cell


class CsvFileWriter(BulkWriter):
    def __init__(self, stream: BinaryIO, writer: CsvWriter, options: Options) -> None:
        self._stream, self._writer, self._options = stream, writer, options
        self._encode = codecs.getincrementalencoder(options.charset)().encode
        if options.use_header:
            self._write_lines([writer.header()])

    def write(self, records: list[Any]) -> None:
        self._write_lines(self._writer.lines(records))

    def write_columns(self, columns: Sequence[EncodedColumn]) -> None:
        self._stream.write(columns[0].data)

    def _write_lines(self, lines: list[str]) -> None:
        end = self._options.line_separator
        try:
            self._stream.write(self._encode(end.join(lines) + end))
        except UnicodeEncodeError as error:
            raise unwritable(error, self._options.charset) from None


def _timestamp(moment: datetime) -> str:
    return moment.isoformat(" ", "seconds") + fraction(moment.microsecond * 1000)


def _instant(instant: Instant) -> str:
    return f"{whole_seconds(instant)}{fraction(instant.nanos)}Z"


def _decimal(number: Decimal) -> str:
    """Without an exponent, unless it would need very many zeros."""
    text = str(number)
    if "E" not in text and "e" not in text:
        return text
    return f"{number:f}" if abs(number.adjusted()) < 99 else text


def _bytes(data: bytes) -> str:
    if not data:
        raise ValueError("an empty cell would be read as None. Write None in its place")
    return base64_text(data)


_SCALARS: dict[TypeInformation, Spell] = {
    **dict.fromkeys(_WHOLE, repr),
    Types.BOOLEAN(): java_format(Types.BOOLEAN()),
    Types.BIG_DEC(): _decimal,
    Types.SQL_TIME(): lambda clock: clock.isoformat("seconds") + fraction(clock.microsecond * 1000),
    LOCAL_TIME: lambda clock: clock.isoformat(),
    LOCAL_DATE_TIME: _timestamp,
    Types.INSTANT(): _instant,
    BYTES: _bytes,
}
