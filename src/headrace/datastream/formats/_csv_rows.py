"""Reads a CSV file as rows. Blocks are converted a column at a time, which keeps the loops in C."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from operator import attrgetter, itemgetter
from typing import Any, BinaryIO, NamedTuple

from headrace._engine.core.arguments import shorten
from headrace._engine.core.bad_records import BadRecord
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.formats import bad_record_of
from headrace._engine.core.log import log
from headrace._engine.core.parsing import NotPlainError, Parsers
from headrace._engine.core.places import numbered, numbers_from, numbers_of
from headrace._engine.core.row import Row, make_row
from headrace._engine.core.sources import Reading
from headrace._engine.core.typeinfo import Types
from headrace.datastream.formats._csv_cells import (
    DATE_TYPES,
    NUMBER_TYPES,
    CellParser,
    Notation,
)
from headrace.datastream.formats._csv_dates import shown_day_first
from headrace.datastream.formats._csv_layout import (
    Layout,
    find_layout,
    fits,
    is_title,
)
from headrace.datastream.formats._csv_numbers import shown_decimal_mark
from headrace.datastream.formats._csv_options import AmbiguousError, Options, element_type
from headrace.datastream.formats._csv_records import (
    START,
    Block,
    Position,
    bad_record,
    has_escapes_or_comments,
    is_blank,
    leading_records,
    read_blocks,
)
from headrace.datastream.formats._csv_totals import ends_with_sums, has_total_label
from headrace.datastream.formats._fitting import comparable
from headrace.datastream.formats._rows import bad_value, raw_line, rows_of
from headrace.datastream.formats._transcoding import in_utf8


class _Part(NamedTuple):
    """What one block of a file holds."""

    rows: Sequence[Row]
    end: Position
    bad: list[BadRecord]
    last_cells: list[str]
    """Those of the last row."""


def read_rows(
    file: BinaryIO,
    path: str,
    options: Options,
    position: Position | None,
    native: Callable[[], Parsers | None],
) -> Iterator[Reading]:
    file = in_utf8(file, path, options.charset)
    layout = find_layout(file, path, options)
    parsers = list(_parsers(layout, options))
    if position is None and _starts_with_title(layout):
        log.warning(
            "%s starts with what looks like a title, which was read as data: %s. "
            "Delete it, or skip one row with set_skip_first_data_row()",
            path,
            shorten(layout.sample[0]),
        )
    is_plain = not layout.options.space_after_separator and all(p.is_plain() for _, p in parsers)
    pack = _packer(layout, native, path, parsers) if is_plain else None
    read = partial(_parts, file, path, layout, parsers)
    parts, last_cells = read(position or START, pack), list[str]()
    totals_line: int | None = None
    while part := next(parts, None):
        rows, end, bad, cells = part
        last_cells = cells if rows else last_cells
        if rows and has_total_label(cells):
            if totals_line is None:  # this takes a pass over the file, so it is done only once
                totals_line = _line_of_totals(read(START, None), len(parsers))
                parts = read(end, pack)
            if (lines := numbers_of(rows) or ())[-1] == totals_line:
                raw = (layout.options.separator or ",").join(cells)
                bad = [*bad, BadRecord(_TOTALS, raw=raw, file=path, line=totals_line)]
                rows, last_cells = numbered(list(rows)[:-1], lines[:-1]), []
        if bad:
            yield rows, end, sorted(bad, key=attrgetter("line"))
        elif rows:
            yield rows, end
    if has_total_label(last_cells):
        log.warning(
            "%s ends with what looks like a row of totals, which was read as data: %s",
            path,
            shorten(last_cells),
        )


_TOTALS = "the row holds the totals of the rows above it, so it is not data. Delete it"


def _line_of_totals(parts: Iterator[_Part], width: int) -> int:
    """The line of the last row if it holds sums, or else 0."""
    line = 0

    def batches() -> Iterator[Sequence[Row]]:
        nonlocal line
        for part in parts:
            line = (numbers_of(part.rows) or [line])[-1]
            yield part.rows

    with suppress(BadRecordError):  # the reader reports it when it gets there
        if ends_with_sums(batches(), width):
            return line
    return 0


def _parts(
    file: BinaryIO,
    path: str,
    layout: Layout,
    parsers: Sequence[tuple[int, CellParser]],
    start: Position,
    pack: Callable[[bytes, Position], Block | None] | None,
) -> Iterator[_Part]:
    names = [column.name for column in layout.options.columns]
    for block in read_blocks(file, path, layout.options, start, pack):
        if block.packed:
            yield _Part(block.packed, block.end, block.damaged, block.records[0])
            continue
        skipped = bisect_right(block.lines, layout.last_skipped_line)
        bad = [
            replace(record, file=path)
            for record in block.damaged
            if (record.line or 0) > layout.last_skipped_line
        ]
        try:
            rows = []
            if records := _table_records(block, skipped, layout):
                cells = list(zip(*records, strict=False))
                rows = rows_of([parser.all(cells[index]) for index, parser in parsers], names)
        except ValueError:
            rows = _sort_out(block, path, layout, parsers, bad)
        lines = _lines_of_rows(block, skipped, len(rows), bad, layout)
        last_cells = block.records[bisect_right(block.lines, lines[-1]) - 1] if rows else []
        yield _Part(numbered(rows, lines), block.end, bad, last_cells)


def _lines_of_rows(
    block: Block, skipped: int, count: int, bad: list[BadRecord], layout: Layout
) -> Sequence[int]:
    """The line on which each of the block's `count` good rows starts."""
    if len(lines := block.lines[skipped:]) == count:
        return lines
    refused = {each.line for each in bad}
    records = zip(lines, block.records[skipped:], block.sources[skipped:], strict=True)
    return [
        line
        for line, record, source in records
        if line not in refused and _is_data(record, source, layout)
    ]


def _line_from_end(data: bytes, number: int) -> bytes:
    """The last line has the number 1. Splitting would copy all the lines before it."""
    end = start = len(data)
    for _ in range(number):
        end = start - 1
        start = data.rfind(b"\n", 0, end) + 1
    return data[start:end]


def _packer(
    layout: Layout,
    native: Callable[[], Parsers | None],
    path: str,
    cell_parsers: Sequence[tuple[int, CellParser]],
) -> Callable[[bytes, Position], Block | None]:
    options, columns = layout.options, layout.options.columns
    row_type = Types.ROW_NAMED([c.name for c in columns], [c.data_type._type_info for c in columns])
    cut = options.separator or ",", layout.indexes, layout.width, options.null_value, options.quote
    sizes = [column.data_type._sizes for column in columns]

    def pack(data: bytes, start: Position) -> Block | None:
        parsers, (offset, line) = native(), start
        if (
            not parsers
            or line <= layout.last_skipped_line
            or has_escapes_or_comments(data, options)
        ):
            return None
        bad: list[BadRecord] = []
        dropped: list[int] = []

        def read_odd(index: int, text: bytes) -> Any:
            block, is_whole = leading_records([text + b"\n"], line + index, options, is_last=False)
            if not is_whole:
                raise NotPlainError
            bad.extend(replace(record, file=path) for record in block.damaged)
            rows = _sort_out(block, path, layout, cell_parsers, bad)
            return rows[0] if rows else dropped.append(line + index)

        if not (rows := parsers.cells(data, row_type, *cut, read_odd, sizes)):
            return None
        rows.numbers = numbers_from(line, len(rows), dropped)
        count = len(rows) + len(dropped)
        last = _line_from_end(data, line + count - rows.numbers[-1])
        records = leading_records([last], line, options, is_last=True)[0].records
        return Block(records, [], [], bad, (offset + len(data), line + count), rows)

    return pack


def _starts_with_title(layout: Layout) -> bool:
    """Without a header, a title that a spreadsheet padded with separators fits most schemas."""
    if layout.options.use_header or layout.width == 1:
        return False
    titles = [is_title(record, layout.width) for record in layout.sample]
    return 0 < sum(titles) < len(titles) and all(titles[: sum(titles)])


def _how_to_skip(line: int, record: list[str], layout: Layout) -> str:
    """More advice for a bad record that may not be data at all."""
    options = layout.options
    if record[0].lstrip(" ").startswith("#") and not options.allow_comments:
        return ". If it is a comment, call set_allow_comments()"
    has_number = any(cell.lstrip(" +-")[:1].isdigit() for cell in record)
    if line == layout.first_data_line and not (has_number or options.skip_first_data_row):
        return ". If the row is not data, such as a title or units, call set_skip_first_data_row()"
    return ""


def _parsers(layout: Layout, options: Options) -> Iterator[tuple[int, CellParser]]:
    """Each column's place and parser. Its spelling comes from the schema, itself or its like."""
    marks, orders = {}, {}
    for column, index in zip(options.columns, layout.indexes, strict=True):
        texts = {record[index] for record in layout.sample} - {options.null_value or ""}
        if column.data_type._parts:
            separator = column.element_separator or options.element_separator
            texts = {element for text in texts for element in text.split(separator)}
        name = element_type(column.data_type)._name
        if name in NUMBER_TYPES and (mark := options.decimal_mark or shown_decimal_mark(texts)):
            marks[index] = mark
        if name in DATE_TYPES and (order := shown_day_first(texts)) is not None:
            orders[index] = order
    common_mark = next(iter(marks.values())) if len(set(marks.values())) == 1 else None
    common_order = next(iter(orders.values())) if len(set(orders.values())) == 1 else None
    # Spreadsheets choose semicolons where the comma is the decimal mark and 1.234 is a thousand.
    trust_point = options.separator is not None or layout.options.separator != ";"
    for column, index in zip(options.columns, layout.indexes, strict=True):
        notation = Notation(
            options.null_value,
            column.element_separator or options.element_separator,
            marks.get(index, common_mark),
            trust_point,
            orders.get(index, common_order) if options.day_first is None else options.day_first,
        )
        yield index, CellParser(column.data_type, notation)


def _is_data(record: list[str], source: bytes, layout: Layout) -> bool:
    """A row of bare separators is only a gap. Writers quote a cell of an empty row that is data."""
    quote = layout.options.quote
    return not is_blank(record) or bool(
        quote and len(record) == layout.width and quote.encode() in source
    )


def _table_records(block: Block, skipped: int, layout: Layout) -> list[list[str]]:
    """The records that are data. Raises ValueError if one has the wrong width."""
    records = block.records[skipped:]
    if set(map(len, records)) == {layout.width} and all(
        map(str.strip, map(itemgetter(0), records))
    ):
        return records
    records = [
        record
        for record, source in zip(records, block.sources[skipped:], strict=True)
        if _is_data(record, source, layout)
    ]
    if not all(fits(record, layout.width, layout.options) for record in records):
        raise ValueError
    return records


def _sort_out(
    block: Block,
    path: str,
    layout: Layout,
    parsers: Sequence[tuple[int, CellParser]],
    bad: list[BadRecord],
) -> list[Row]:
    """The good rows of a block. The others are added to `bad`."""
    names = [column.name for column in layout.options.columns]
    rows = []
    for line, record, source in zip(block.lines, block.records, block.sources, strict=True):
        if line <= layout.last_skipped_line or not _is_data(record, source, layout):
            continue
        try:
            rows.append(make_row(_values(record, layout, parsers), names))
        except ValueError as error:
            found = bad_record_of(error, raw=raw_line(source), file=path, line=line)
            reason = found.reason + _how_to_skip(line, record, layout)
            if isinstance(error.__cause__, AmbiguousError):
                raise bad_record(path, line, reason) from None
            bad.append(found if reason == found.reason else replace(found, reason=reason))
    return rows


def _values(
    record: list[str], layout: Layout, parsers: Sequence[tuple[int, CellParser]]
) -> list[Any]:
    options = layout.options
    if not fits(record, layout.width, options):
        raise ValueError(
            f"expected {layout.width} cells separated by {options.separator!r}, but found "
            f"{len(record)}. Give every row all of its cells, and quote values that hold the "
            "separator, or call set_column_separator()"
        )
    values = []
    for column, (index, parser) in zip(options.columns, parsers, strict=True):
        try:
            values.append(parser.one(text := record[index]))
        except ValueError as error:
            cause = str(error)
            if not options.use_header and comparable(text) == comparable(column.name):
                cause = "it looks like a header. Call set_use_header()"
            raise bad_value("column", column.name, column.data_type, text, cause) from error
    return values
