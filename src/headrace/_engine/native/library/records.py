"""Rows of a declared type, from the cells of CSV and from Arrow's columns. See `fields`."""

# The dialect has no `in` and no `any`.
# ruff: noqa: SIM109, SIM110

from headrace._engine.native.backend.primitives import (
    VECTOR,
    byte,
    bytes_below,
    copy,
    inline,
    load,
    load_half,
    lowest_bit,
    store,
)
from headrace._engine.native.library.calendar import NAIVE
from headrace._engine.native.library.fields import (
    BITS,
    BLANK,
    COUNT,
    DECIMAL,
    KIND,
    MOMENT,
    OFFSET,
    PLACE,
    REAL,
    ROW_BYTES,
    TAG,
    TEXT,
    TRUTH,
    field_of,
    read_cell,
    read_decimal,
)
from headrace._engine.native.library.text import LINE_WORDS, find_byte, is_utf8, same, split_at_byte


def _split_quoted(start: int, size: int, separator: int, quote: int, out: int) -> int:
    """0 unless each quote opens or closes a whole cell."""
    end, count = start + size, 0
    while start <= end:
        if start < end and byte(start) == quote:
            start += 1
            stop = find_byte(start, end, quote)
            after = stop + 1
            if after > end or (after < end and byte(after) != separator):
                return 0
        else:
            stop = find_byte(start, end, separator)
            after = stop
            if find_byte(start, stop, quote) < stop:
                return 0
        store(out, 2 * count, start)
        store(out, 2 * count + 1, stop - start)
        start, count = after + 1, count + 1
    return count


@inline
def _is_blank(start: int, size: int, separator: int, quote: int) -> bool:
    """Whether the line is blank, or might be."""
    for n in range(size):
        letter = byte(start + n)
        if 32 < letter < 0x80 and letter != separator and letter != quote:
            return False
    return not _has_letter(start, size)


def read_cells(
    lines: int, count: int, out: int, stride: int, plan: int, layout: int, cells: int
) -> int:
    """Returns how many lines it has read, which is up to the first that is not plain.

    `layout` has the separator, the number of cells, the text for None, and the quote. The size of
    that text is -1 if there is none, and so is the quote.
    """
    separator, null, null_size, quote = (
        load(layout, 0),
        load(layout, 2),
        load(layout, 3),
        load(layout, 4),
    )
    for n in range(count):
        start, size = load(lines, LINE_WORDS * n), load(lines, LINE_WORDS * n + 1)
        if quote < 0:
            width = split_at_byte(start, size, separator, cells)
        else:
            width = _split_quoted(start, size, separator, quote, cells)
        if width != load(layout, 1) or _is_blank(start, size, separator, quote):
            return n
        copy(out, load(plan, BLANK), load(plan, ROW_BYTES))
        for number in range(load(plan, COUNT)):
            field = field_of(plan, number)
            cell = cells + 16 * load(field, PLACE)
            start, size = load(cell, 0), load(cell, 1)
            is_null = size == null_size and same(start, null, size)
            if not is_null and not read_cell(field, start, size, out + load(field, OFFSET)):
                return n
        out += stride
    return count


def _has_letter(start: int, size: int) -> bool:
    """Whether it has a character past ASCII from a range that has no white space."""
    for n in range(size):
        if 0xC3 <= byte(start + n) < 0xE1 or byte(start + n) > 0xE3:
            return True
    return False


def is_utf8_block(at: int, size: int) -> int:
    """Quick for long text that is mostly ASCII. Each run of other bytes is whole characters."""
    end = at + size
    while at < end:
        high = bytes_below(at, 0)
        if high:
            first = min(at + lowest_bit(high), end)
            at = first
            while at < end and byte(at) >= 0x80:
                at += 1
            if not is_utf8(first, at - first):
                return 0
        else:
            at += VECTOR
    return 1


def count_up(out: int, stride: int, count: int, first: int) -> None:
    """Write `first` and the numbers after it into one word of each row."""
    number, end = first, first + count
    while number + 4 <= end:  # LLVM is not asked to unroll loops
        store(out, 0, number)
        store(out + stride, 0, number + 1)
        store(out + 2 * stride, 0, number + 2)
        store(out + 3 * stride, 0, number + 3)
        out, number = out + 4 * stride, number + 4
    while number < end:
        store(out, 0, number)
        out, number = out + stride, number + 1


@inline
def _bit(bits: int, index: int) -> int:
    return byte(bits + (index >> 3)) >> (index & 7) & 1


def read_column(
    field: int, valid: int, data: int, text: int, first: int, count: int, out: int, stride: int
) -> int:
    """Into rows that are all 0. Returns 0 if a value does not fit.

    For text and for decimals, which come as text, `data` has the offsets. Floats have 64 bits, and
    timestamps count microseconds.
    """
    kind, size = load(field, KIND), load(field, BITS) >> 3
    out += load(field, OFFSET)
    for n in range(count):
        index, at = first + n, out + n * stride
        if valid and not _bit(valid, index):
            store(at, 0, 1 - load(field, TAG))
            continue
        store(at, 0, load(field, TAG))
        if kind == TEXT or kind == DECIMAL:
            start = text + load_half(data, index)
            length = load_half(data, index + 1) - load_half(data, index)
            store(at, 1, start)
            store(at, 2, length)
            if kind == DECIMAL and not read_decimal(field, start, length, at + 8):
                return 0
        elif kind == TRUTH:
            store(at, 1, _bit(data, index))
        elif size == 8 or kind == REAL:
            store(at, 1, load(data, index))
            if kind == MOMENT:
                store(at, 2, NAIVE)
        else:
            number = 0
            for place in range(size):
                number |= byte(data + index * size + place) << 8 * place
            sign = 1 << 8 * size - 1
            store(at, 1, (number ^ sign) - sign)
    return 1
