"""Writes rows as lines of CSV, quoted where Flink would quote them."""

import codecs
import re
from collections.abc import Callable, Sequence
from datetime import datetime
from operator import call
from typing import Any, BinaryIO

from headrace._engine.core.arguments import shorten
from headrace._engine.core.bulk import BulkWriter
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
from headrace.datastream.formats._rows import RowFitter, map_present, parts_of
from headrace.datastream.formats._scalars import (
    INTEGER_BOUNDS,
    base64_text,
    datetime_of,
    fraction,
    with_decimals,
)

Spell = Callable[[Any], str]

_LONGEST_UNQUOTED = 24
_WHOLE = {*INTEGER_BOUNDS, Types.BIG_INT()}
_FRACTIONAL = {Types.DOUBLE(), Types.FLOAT(), Types.BIG_DEC()}
_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]")


class CsvWriter:
    def __init__(self, row_type: RowTypeInfo, options: Options) -> None:
        self._type, self._options = row_type, options
        self._fitter = RowFitter(row_type)
        self._separator = options.separator or ","
        self._null = options.null_value or ""
        quote, escape = options.quote or "", options.escape or ""
        marks = self._separator + quote + escape + options.line_separator
        self._special = re.compile(f"[\r\n{re.escape(marks)}]")
        highest = re.escape(max(self._separator, quote, "#"))
        self._wants_quotes = re.compile(rf"[\0-{highest}\\{re.escape(marks)}]").search
        self._bare_numbers = not re.search(rf"[\w+\-{options.decimal_mark or '.'}]", marks)
        columns = {column.name: column for column in options.columns}
        self._spells = [
            self._speller(info, name, columns.get(name))
            for info, name in zip(parts_of(row_type), row_type.get_field_names(), strict=True)
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return CsvWriter, (self._type, self._options)

    def header(self) -> str:
        return self._separator.join(map(self._text_cell, self._type.get_field_names()))

    def lines(self, records: Sequence[Any]) -> list[str]:
        """Without their ends."""
        columns = zip(
            parts_of(self._type), self._spells, self._fitter.columns(records), strict=True
        )
        cells = [self._cells(*column) for column in columns]
        if len(cells) == 1 and "" in cells[0]:  # readers skip an empty line
            return [cell or 2 * (self._options.quote or "") for cell in cells[0]]
        return list(map(self._separator.join, zip(*cells, strict=True)))

    def _cells(self, info: TypeInformation, spell: Spell, values: Sequence[Any]) -> Sequence[str]:
        if info in _WHOLE or info in _FRACTIONAL or info == Types.BOOLEAN():
            if self._bare_numbers:
                return map_present(spell, values, self._null)
            return map_present(lambda value: self._cell(spell(value)), values, self._null)
        if info != Types.STRING():
            values = map_present(spell, values, None)
        if (
            self._options.escape_formulas
            or None in values
            or max(map(len, values), default=0) > _LONGEST_UNQUOTED
            or self._wants_quotes("".join(values))
        ):
            return map_present(self._text_cell, values, self._null)
        return values

    def _text_cell(self, text: str) -> str:
        is_formula = self._options.escape_formulas and _FORMULA.match(text)
        return self._cell(f"'{text}" if is_formula else text)

    def _cell(self, text: str) -> str:
        if len(text) <= _LONGEST_UNQUOTED and not self._wants_quotes(text):
            return text
        quote, escape = self._options.quote, self._options.escape
        if quote:
            if escape and escape != quote:
                text = text.replace(escape, 2 * escape)
            return quote + text.replace(quote, 2 * quote) + quote
        if escape:
            return self._special.sub(lambda found: escape + found[0], text)
        if found := self._special.search(text):
            raise BadRecordError(
                f"{shorten(text)} cannot be written as CSV without a quote or an escape character, "
                f"since it holds {found[0]!r}"
            )
        return text

    def _speller(self, info: TypeInformation, name: str, column: Column | None) -> Spell:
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

        def element(spell: Spell) -> Spell:
            def spell_element(value: Any) -> str:
                if separator in (text := self._null if value is None else spell(value)):
                    raise BadRecordError(
                        f"column {name!r} cannot be written as CSV: its element {shorten(text)} "
                        f"holds the element separator {separator!r}. Choose another"
                    )
                return text

            return spell_element

        parts = [element(self._speller(part, name, column)) for part in parts_of(info)]
        if isinstance(info, RowTypeInfo):
            return lambda row: separator.join(map(call, parts, row))
        return lambda values: separator.join(map(parts[0], values))


class CsvFileWriter(BulkWriter):
    def __init__(self, stream: BinaryIO, writer: CsvWriter, options: Options) -> None:
        self._stream, self._writer, self._options = stream, writer, options
        self._encode = codecs.getincrementalencoder(options.charset)().encode
        if options.use_header:
            self._write_lines([writer.header()])

    def write(self, records: list[Any]) -> None:
        self._write_lines(self._writer.lines(records))

    def _write_lines(self, lines: list[str]) -> None:
        end = self._options.line_separator
        try:
            self._stream.write(self._encode(end.join(lines) + end))
        except UnicodeEncodeError as error:
            raise unwritable(error, self._options.charset) from None


def _timestamp(moment: datetime) -> str:
    text = moment.isoformat(" ", "seconds")
    return text[:19] + fraction(moment.microsecond * 1000) + text[19:]


def _instant(instant: Instant) -> str:
    return f"{datetime_of(instant).isoformat(' ', 'seconds')}{fraction(instant.nanos)}Z"


_SCALARS: dict[TypeInformation, Spell] = {
    **dict.fromkeys(_WHOLE, repr),
    Types.BOOLEAN(): ("false", "true").__getitem__,
    Types.BIG_DEC(): lambda number: f"{number:f}" if abs(number.adjusted()) < 99 else str(number),
    Types.SQL_TIME(): lambda clock: clock.isoformat("seconds") + fraction(clock.microsecond * 1000),
    LOCAL_TIME: lambda clock: clock.isoformat(),
    LOCAL_DATE_TIME: _timestamp,
    Types.INSTANT(): _instant,
    BYTES: base64_text,
}
