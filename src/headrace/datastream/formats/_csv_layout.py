"""Finds out from the top of a CSV file how its table is laid out.

The layout is found again on every resume, so a checkpoint needs nothing but a position.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from heapq import merge
from itertools import islice
from typing import BinaryIO, NamedTuple

from headrace._engine.core.arguments import shorten
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.log import count_of
from headrace.datastream.formats._csv_options import Options
from headrace.datastream.formats._csv_records import START, bad_record, is_blank, read_blocks
from headrace.datastream.formats._fitting import comparable

_SEPARATORS = ",;\t|"
_HEADER_SEARCH_RECORDS = 50
_SAMPLE_RECORDS = 500
_SAMPLE_BYTES = 2**18
_SAMPLE_BYTES_OF_LONG_RECORDS = 2**22

_Record = tuple[int, list[str]]
"""A line number and cells. A damaged record has none."""


class Layout(NamedTuple):
    options: Options
    """With the file's separator filled in."""
    indexes: list[int]
    """For each column of the schema, its place in a record."""
    width: int
    """The cells in a record."""
    last_skipped_line: int
    """Records that start on or before this line are titles, the header, or skipped on request."""
    first_data_line: int | None
    sample: list[list[str]]
    """The first records of data."""


def fits(cells: list[str], width: int, options: Options) -> bool:
    """Whether a record belongs in a table of `width` columns. Trailing separators do no harm."""
    return len(cells) >= width and (options.ignore_extra_cells or is_blank(cells[width:]))


def find_layout(file: BinaryIO, path: str, options: Options) -> Layout:
    count = len(options.columns)
    options, first = _find_table(file, path, options)
    indexes, width, skipped = list(range(count)), count, 0
    if options.use_header and first:
        skipped, header = first
        indexes, width = _map_header(header, path, skipped, options)
    sample = [
        record for record in _top(file, path, options, _SAMPLE_RECORDS, True) if record[0] > skipped
    ]
    if options.skip_first_data_row and sample:
        skipped = sample.pop(0)[0]
    whole = [cells for _, cells in sample if len(cells) >= width]
    return Layout(options, indexes, width, skipped, sample[0][0] if sample else None, whole)


def _records(file: BinaryIO, path: str, options: Options, past_damage: bool) -> Iterator[_Record]:
    """The records near the top of the file that are not blank."""
    found = 0
    for block in read_blocks(file, path, options, START):
        damaged = {record.line or 0: record for record in block.damaged}
        whole = zip(block.lines, block.records, strict=True)
        for line, cells in merge(whole, [(line, list[str]()) for line in damaged]):
            if line in damaged and not past_damage:
                raise BadRecordError(str(replace(damaged[line], file=path)))
            if line in damaged or not is_blank(cells):
                found += 1
                yield line, cells
        if found > _HEADER_SEARCH_RECORDS and block.end[0] > _SAMPLE_BYTES:
            return
        if found > 2 and block.end[0] > _SAMPLE_BYTES_OF_LONG_RECORDS:
            return


def _top(
    file: BinaryIO, path: str, options: Options, n: int, past_damage: bool = False
) -> list[_Record]:
    """Up to `n` records. An error ends the list: reading reports it later, if it is real."""
    records: list[_Record] = []
    with suppress(BadRecordError):
        records.extend(islice(_records(file, path, options, past_damage), n))
    return records


def _find_table(file: BinaryIO, path: str, options: Options) -> tuple[Options, _Record | None]:
    """The options with the file's separator, and the first record of its table."""
    names = {comparable(column.name) for column in options.columns}
    count = len(options.columns)
    # With one column, a title cannot be told from a header, nor a header from a value.
    titles = options.use_header and not options.strict_headers and count > 1
    separators = options.separator or [
        separator for separator in _SEPARATORS if separator not in (options.quote, options.escape)
    ]
    # A damaged header must not be stepped over, or a row of data would be taken for it.
    past_damage = not options.use_header
    tried, fitting = [], []
    for separator in separators:
        guess = replace(options, separator=separator)
        top = _top(file, path, guess, _HEADER_SEARCH_RECORDS, past_damage)
        for line, cells in top if titles else top[: int(options.use_header)]:
            if names <= {comparable(cell.strip(f" {options.quote or ''}")) for cell in cells}:
                return _with_spacing(file, path, guess, (line, cells))
        table = [record for record in top if not (titles and is_title(record[1], count))]
        if options.skip_first_data_row and not options.use_header:
            del table[:1]  # it may be a title, which shows no separator
        table = [record for record in table if record[1]]
        tried.append((guess, table[0] if table else None))
        if count > 1 and table and fits(table[0][1], count, guess):
            # The wrong separator can take a whole table for titles, or fit only some rows.
            rank = table[0][0], sum(not fits(cells, count, guess) for _, cells in top)
            fitting.append((rank, guess, table[0]))
    if fitting:
        return min(fitting, key=lambda candidate: candidate[0])[1:]

    # Go on with the separator that splits best, so that errors make sense.
    guess, first = max(tried, key=lambda pair: len(pair[1][1]) if pair[1] and count > 1 else 0)
    if first is None:
        # Unlike _top, this reports the damage that may have hidden the table.
        top = list(islice(_records(file, path, guess, past_damage), _HEADER_SEARCH_RECORDS))
        first = top[0] if top else None
    return guess, first


def is_title(cells: list[str], count: int) -> bool:
    # A spreadsheet pads a title with separators. In two columns that could be a header too.
    return is_blank(cells[1:]) and (len(cells) == 1 or count > 2)


def _with_spacing(
    file: BinaryIO, path: str, options: Options, header: _Record
) -> tuple[Options, _Record]:
    """A header written as `a, b, c` shows that the space belongs to the separator."""
    line, cells = header
    if len(cells) < 2 or cells[0][:1] == " " or any(cell[:1] != " " for cell in cells[1:]):
        return options, header
    options = replace(options, space_after_separator=True)
    return options, (line, dict(_top(file, path, options, _HEADER_SEARCH_RECORDS)).get(line, cells))


def _map_header(header: list[str], path: str, line: int, options: Options) -> tuple[list[int], int]:
    """The place of each of the schema's columns, and the width of the table."""
    names = [column.name for column in options.columns]
    titles = [cell.strip() for cell in header]
    while not titles[-1]:
        titles.pop()

    def mismatch(problem: str) -> BadRecordError:
        return bad_record(path, line, f"the header {shorten(titles)} {problem}")

    if options.strict_headers and titles != names:
        raise mismatch(f"is not exactly {shorten(names)}, which set_strict_headers() asks for")
    loose = [comparable(title) for title in titles]
    places: dict[str, int] = {}
    for name in names:
        among, wanted = (titles, name) if name in titles else (loose, comparable(name))
        if among.count(wanted) > 1:
            raise mismatch(f"has the column {name!r} more than once. Rename one")
        if wanted in among:
            places[name] = among.index(wanted)
    if len(set(places.values())) == len(names):
        return list(places.values()), len(titles)

    missing = [name for name in names if name not in places] or names
    too_wide = len(titles) > len(names) and not options.ignore_extra_cells
    if len(header) < len(names) or too_wide:
        raise mismatch(
            f"lacks {shorten(missing)}, and has {count_of(len(titles), 'column')} for the "
            f"schema's {len(names)}. Give the schema the file's names, or call "
            "set_column_separator()"
        )
    if any(names[place : place + 1] != [name] for name, place in places.items()):
        raise mismatch(
            f"lacks {shorten(missing)}, and has the schema's other names in another order. Give "
            "the schema the file's names, or to read by position call set_skip_first_data_row() "
            "in place of set_use_header()"
        )
    return list(range(len(names))), len(names)
