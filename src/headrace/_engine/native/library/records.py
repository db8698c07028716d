"""Rows of a declared type, from CSV cells, JSON objects and Arrow's columns.

Each field is a tag and then its value, so words of 0 are None. A plan has `FIELD_WORDS` for each.
The readers of lines return how many they have read, which is up to the first that is not plain.
"""

# The dialect has no `in` and no `any`.
# ruff: noqa: SIM110

from headrace._engine.native.backend.primitives import (
    VECTOR,
    as_bits,
    as_float,
    byte,
    bytes_below,
    fill,
    inline,
    is_below,
    load,
    load_half,
    lowest_bit,
    single,
    stack,
    store,
)
from headrace._engine.native.library.json_text import (
    is_at,
    read_number,
    read_string,
    skip_space,
    skip_value,
)
from headrace._engine.native.library.numbers import OK, parse_float, parse_int
from headrace._engine.native.library.objects import A_FLOAT, AN_INT
from headrace._engine.native.library.text import (
    LINE_WORDS,
    find_byte,
    head,
    is_utf8,
    same,
    split_at_byte,
)

KIND, BITS, OFFSET, PLACE, NAME, NAME_SIZE, FIELD_WORDS = range(7)
WHOLE, REAL, TRUTH, TEXT = range(4)

_TRUE, _FALSE, _NULL = (int.from_bytes(word, "little") for word in (b"true", b"false", b"null"))


@inline
def _set_number(field: int, number: int, out: int) -> bool:
    bits = load(field, BITS)
    if load(field, KIND) == WHOLE:
        if bits < 64 and not is_below(number + (1 << bits - 1), 1 << bits):
            return False
    elif bits == 32:
        rounded = as_bits(single(as_float(number)))
        # Halfway between two 32-bit floats, only the text can tell which of them is nearer.
        if rounded != number and number & (1 << 28) - 1 == 0:
            return False
        number = rounded
    store(out, 0, 1)
    store(out, 1, number)
    return load(field, KIND) == WHOLE or as_float(number) - as_float(number) == 0.0


@inline
def _read_truth(start: int, size: int, out: int) -> int:
    """How many bytes it took, or 0."""
    store(out, 0, 1)
    store(out, 1, int(head(start, 4) == _TRUE))
    if size >= 4 and head(start, 4) == _TRUE:
        return 4
    return 5 * int(size >= 5 and head(start, 5) == _FALSE)


@inline
def _read_cell(field: int, start: int, size: int, out: int) -> bool:
    kind = load(field, KIND)
    if kind == TEXT:
        store(out, 0, 1)
        store(out, 1, start)
        store(out, 2, size)
        return True
    if size == 0:
        return True
    if kind == TRUTH:
        return _read_truth(start, size, out) == size
    number, verdict = parse_int(start, size) if kind == WHOLE else parse_float(start, size)
    return verdict == OK and _set_number(field, number, out)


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
    """Or might be."""
    for n in range(size):
        letter = byte(start + n)
        if 32 < letter < 0x80 and letter != separator and letter != quote:
            return False
    return not _has_letter(start, size)


def read_cells(
    lines: int, count: int, plan: int, fields: int, out: int, stride: int, layout: int, cells: int
) -> int:
    """`layout` has the separator, the number of cells, the text for None, and the quote.

    The size of that text is -1 if there is none, and so is the quote.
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
        fill(out, 0, stride)
        for number in range(fields):
            field = plan + 8 * FIELD_WORDS * number
            cell = cells + 16 * load(field, PLACE)
            start, size = load(cell, 0), load(cell, 1)
            is_null = size == null_size and same(start, null, size)
            if not is_null and not _read_cell(field, start, size, out + load(field, OFFSET)):
                return n
        out += stride
    return count


def _has_letter(start: int, size: int) -> bool:
    """Whether it has a character past ASCII from a range that has no white space."""
    for n in range(size):
        if 0xC3 <= byte(start + n) < 0xE1 or byte(start + n) > 0xE3:
            return True
    return False


def _read_field(field: int, at: int, end: int, out: int, arena: int) -> int:
    kind = load(field, KIND)
    if end - at >= 4 and head(at, 4) == _NULL:
        fill(out, 0, 24 if kind == TEXT else 16)
        return at + 4
    if kind == TRUTH:
        size = _read_truth(at, end - at, out)
        return at + size if size else 0
    if kind == TEXT:
        store(out, 0, 1)
        return read_string(at, end, out + 8, arena)
    number = stack(1)
    stop = read_number(A_FLOAT, at, end, number) if kind == REAL else 0
    if not stop:
        stop = read_number(AN_INT, at, end, number)
        if kind == REAL:
            store(number, 0, as_bits(float(load(number, 0))))
    return stop if stop and _set_number(field, load(number, 0), out) else 0


def _read_object(
    at: int, end: int, plan: int, fields: int, out: int, depth: int, arena: int
) -> int:
    key, expected = stack(2), 0
    if not is_at(at, end, ord("{")):
        return 0
    at = skip_space(at + 1, end)
    has_key = not is_at(at, end, ord("}"))
    while has_key:
        at = read_string(at, end, key, arena)
        if not at or not is_at(skip_space(at, end), end, ord(":")):
            return 0
        at, found = skip_space(skip_space(at, end) + 1, end), 0
        for _ in range(fields):
            field, expected = plan + 8 * FIELD_WORDS * expected, expected + 1
            if expected == fields:
                expected = 0
            if load(field, NAME_SIZE) == load(key, 1) and same(
                load(field, NAME), load(key, 0), load(key, 1)
            ):
                found = field
                break
        if found:
            at = _read_field(found, at, end, out + load(found, OFFSET), arena)
        else:
            at = skip_value(at, end, depth - 1, arena)
        if not at:
            return 0
        at = skip_space(at, end)
        has_key = is_at(at, end, ord(","))
        if has_key:
            at = skip_space(at + 1, end)
    return at + 1 if is_at(at, end, ord("}")) else 0


def read_objects(
    lines: int, count: int, plan: int, fields: int, out: int, stride: int, depth: int, arena: int
) -> int:
    for n in range(count):
        fill(out + n * stride, 0, stride)
        start = load(lines, LINE_WORDS * n)
        end = start + load(lines, LINE_WORDS * n + 1)
        stop = _read_object(
            skip_space(start, end), end, plan, fields, out + n * stride, depth, arena
        )
        if not stop or skip_space(stop, end) != end:
            return n
    return count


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
) -> None:
    """Into rows that are all 0. For text, `data` has the offsets. Floats have 64 bits."""
    kind, size = load(field, KIND), load(field, BITS) >> 3
    out += load(field, OFFSET)
    for n in range(count):
        index, at = first + n, out + n * stride
        if valid and not _bit(valid, index):
            continue
        store(at, 0, 1)
        if kind == TEXT:
            store(at, 1, text + load_half(data, index))
            store(at, 2, load_half(data, index + 1) - load_half(data, index))
        elif kind == TRUTH:
            store(at, 1, _bit(data, index))
        elif size == 8 or kind == REAL:
            store(at, 1, load(data, index))
        else:
            number = 0
            for place in range(size):
                number |= byte(data + index * size + place) << 8 * place
            sign = 1 << 8 * size - 1
            store(at, 1, (number ^ sign) - sign)
