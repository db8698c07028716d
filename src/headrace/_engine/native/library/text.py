"""Searches, compares, hashes and splits strings, in the dialect of `backend.lowering`.

A string is an address and a size in bytes, with no terminator. So a slice or a part of a split is
just another address and size, and nothing is copied.

- Text is valid UTF-8, and the routines rely on that. Bytes from outside must be checked first, as
  `is_utf8` does. UTF-8 can be compared and searched byte by byte, so most routines serve `bytes`
  too. Offsets and sizes count bytes, not characters.
- Routines read a whole word or vector at a time, and so read past a string's end. Every buffer has
  padding for that. The excess must not reach a result, so `head` and `within` mask it off.
- No routine allocates or checks for room. The caller gives `out` enough, and some routines write a
  little past their result, as `append` and `cut_lines` do.
- Two strings of the same size up to `SHORT` never share a hash. Tables rely on that to skip
  comparing their bytes.
"""

from array import array
from zlib import crc32 as _crc32

from headrace._engine.native.backend.primitives import (
    VECTOR,
    byte,
    bytes_below,
    bytes_equal,
    c_int,
    copy,
    count_bits,
    inline,
    load,
    load_half,
    lowest_bit,
    set_byte,
    store,
)

_ALL_ONES = 0xFFFFFFFF
_crc_tables = array(
    "I", (_crc32(bytes([n, *[0] * k]), _ALL_ONES) ^ _ALL_ONES for k in range(8) for n in range(256))
)
"""What a byte adds to the checksum if `k` more follow it."""
_CRC_TABLES = _crc_tables.buffer_info()[0]
GOLDEN = 0x9E3779B97F4A7C15
SHORT = 7
"""Strings up to this size never share a hash."""


@inline
def within(mask: int, size: int) -> int:
    """Keep the bits of a vector's mask that belong to the next `size` bytes, at least one."""
    return mask & -1 >> VECTOR - min(size, VECTOR)


@inline
def head(start: int, size: int) -> int:
    """Read up to seven bytes as a word."""
    return load(start, 0) & ((1 << size * 8) - 1)


@inline
def is_ascii(start: int, size: int) -> bool:
    while size > 0:
        if within(bytes_below(start, 0), size):
            return False
        start, size = start + VECTOR, size - VECTOR
    return True


@inline
def count_characters(start: int, size: int) -> int:
    count = size
    while size > 0:
        count -= count_bits(within(bytes_below(start, -64), size))
        start, size = start + VECTOR, size - VECTOR
    return count


@inline
def character_size(start: int) -> int:
    first = byte(start)
    return 1 + int(first >= 0xC0) + int(first >= 0xE0) + int(first >= 0xF0)


def offset_of(start: int, index: int) -> int:
    """Where a character starts. There must be at least `index` of them."""
    offset = 0
    for _ in range(index):
        offset += character_size(start + offset)
    return offset


def code_point(start: int) -> int:
    size = character_size(start)
    if size == 1:
        return byte(start)
    point = byte(start) & (0x7F >> size)
    for n in range(size - 1):
        point = point << 6 | byte(start + n + 1) & 0x3F
    return point


def write_character(point: int, out: int) -> int:
    if point < 0x80:
        set_byte(out, point)
        return 1
    size = 2 + int(point >= 0x800) + int(point >= 0x10000)
    for n in range(size - 1):
        set_byte(out + size - 1 - n, 0x80 | point & 0x3F)
        point >>= 6
    set_byte(out, 0xFF00 >> size | point)
    return size


def is_utf8(start: int, size: int) -> bool:
    if is_ascii(start, size):
        return True
    end = start + size
    while start < end:
        first, size = byte(start), character_size(start)
        if first >= 0x80:
            if first < 0xC2 or first > 0xF4 or start + size > end:
                return False
            for n in range(size - 1):
                if byte(start + n + 1) & 0xC0 != 0x80:
                    return False
            point = code_point(start)
            if size == 3 and (point < 0x800 or 0xD800 <= point < 0xE000):
                return False
            if size == 4 and not 0x10000 <= point <= 0x10FFFF:
                return False
        start += size
    return True


@inline
def same(left: int, right: int, size: int) -> bool:
    while size >= 8:
        if load(left, 0) != load(right, 0):
            return False
        left, right, size = left + 8, right + 8, size - 8
    return size == 0 or head(left, size) == head(right, size)


def order(left: int, left_size: int, right: int, right_size: int) -> int:
    """Compare two strings, giving a number below, at or above 0. UTF-8 sorts as its text does."""
    common = min(left_size, right_size)
    first = lowest_bit(load(left, 0) ^ load(right, 0)) >> 3 if common else 8  # 8 if none differs
    if first < min(common, 8):
        return byte(left + first) - byte(right + first)
    difference = c_int("memcmp", left, right, common) if common > 8 else 0
    return difference if difference else left_size - right_size


@inline
def hash_of(start: int, size: int) -> int:
    mixed = size << 56
    while size > SHORT:
        mixed = (mixed ^ load(start, 0)) * GOLDEN
        mixed ^= mixed >> 32
        start, size = start + 8, size - 8
    if size:
        mixed ^= head(start, size)
    mixed *= GOLDEN
    return mixed ^ mixed >> 32


@inline
def _crc_of_half(half: int, following: int) -> int:
    tables = _CRC_TABLES + 1024 * following
    first = load_half(tables, 768 + (half & 255)) ^ load_half(tables, 512 + (half >> 8 & 255))
    return first ^ load_half(tables, 256 + (half >> 16 & 255)) ^ load_half(tables, half >> 24 & 255)


@inline
def crc32(start: int, size: int) -> int:
    """Compute zlib's CRC-32, eight bytes at a time.

    Fewer bytes are shifted to the end of the word, since zeros before them add nothing.
    """
    checksum = _ALL_ONES
    while size > 0:
        bits = 8 * min(size, 8)
        word = (load(start, 0) ^ checksum) << 64 - bits
        checksum = checksum >> min(bits, 32) ^ _crc_of_half(word, 4) ^ _crc_of_half(word >> 32, 0)
        start, size = start + 8, size - 8
    return checksum ^ _ALL_ONES


@inline
def find_byte(start: int, end: int, wanted: int) -> int:
    """Return the address of the first such byte, or `end` if there is none."""
    while start < end:
        mask = bytes_equal(start, wanted)
        if mask:
            return min(start + lowest_bit(mask), end)
        start += VECTOR
    return end


def find(start: int, size: int, part: int, part_size: int) -> int:
    """Return the offset at which `part` first occurs, or -1."""
    if part_size == 0:
        return 0
    at, end = start, start + size - part_size + 1
    while at < end:
        at = find_byte(at, end, byte(part))
        if at < end and same(at, part, part_size):
            return at - start
        at += 1
    return -1


def find_last(start: int, size: int, part: int, part_size: int) -> int:
    offset = size - part_size
    while offset >= 0 and not same(start + offset, part, part_size):
        offset -= 1
    return max(offset, -1)


def count_parts(start: int, size: int, part: int, part_size: int) -> int:
    """Count the occurrences of `part` that do not overlap. It must not be empty."""
    count = 0
    while True:
        offset = find(start, size, part, part_size)
        if offset < 0:
            return count
        count += 1
        start, size = start + offset + part_size, size - offset - part_size


# Splitting writes strings to `out`, which has room for one more than there are bytes.


@inline
def _put(out: int, index: int, start: int, end: int) -> None:
    store(out, 2 * index, start)
    store(out, 2 * index + 1, end - start)


@inline
def split_at_byte(start: int, size: int, separator: int, out: int) -> int:
    at, end, count = start, start + size, 0
    while at < end:
        mask = within(bytes_equal(at, separator), end - at)
        while mask:
            found = at + lowest_bit(mask)
            _put(out, count, start, found)
            start, count, mask = found + 1, count + 1, mask & (mask - 1)
        at += VECTOR
    _put(out, count, start, end)
    return count + 1


def split_at(start: int, size: int, part: int, part_size: int, cuts: int, out: int) -> int:
    end, count = start + size, 0
    while count != cuts:
        offset = find(start, end - start, part, part_size)
        if offset < 0:
            break
        _put(out, count, start, start + offset)
        start, count = start + offset + part_size, count + 1
    _put(out, count, start, end)
    return count + 1


def space_size(start: int) -> int:
    """The size of the character there if Python counts it as white space, else 0."""
    point = code_point(start)
    if point < 0x80:
        return int(9 <= point <= 13 or 28 <= point <= 32)
    if point == 0x85 or point == 0xA0:
        return 2
    if 0x2000 <= point <= 0x200A or 0x2028 <= point <= 0x2029:
        return 3
    return 3 * int(point == 0x1680 or point == 0x202F or point == 0x205F or point == 0x3000)


@inline
def skip_space(start: int, end: int) -> int:
    while start < end and not 32 < byte(start) < 0x80:
        size = space_size(start)
        if size == 0:
            break
        start += size
    return start


@inline
def trim_space(start: int, end: int) -> int:
    while start < end and not 32 < byte(end - 1) < 0x80:
        last = end - 1
        while byte(last) & 0xC0 == 0x80:
            last -= 1
        if space_size(last) == 0:
            break
        end = last
    return end


def split_at_any_space(start: int, size: int, cuts: int, out: int) -> int:
    end, count = start + size, 0
    start = skip_space(start, end)
    while start < end:
        stop = end if count == cuts else start
        while stop < end and space_size(stop) == 0:
            stop += character_size(stop)
        _put(out, count, start, stop)
        start, count = skip_space(stop, end), count + 1
    return count


@inline
def split_at_space(start: int, size: int, out: int) -> int:
    """Split at white space, quickly if the text has only ASCII words and blanks."""
    at, word, end, count = start, start, start + size, 0
    while at < end:
        mask = within(bytes_below(at, 33), end - at)
        if mask != within(bytes_equal(at, 32), end - at):
            return split_at_any_space(start, size, -1, out)
        while mask:
            found = at + lowest_bit(mask)
            _put(out, count, word, found)
            word, count, mask = found + 1, count + int(found > word), mask & (mask - 1)
        at += VECTOR
    _put(out, count, word, end)
    return count + int(end > word)


def skip_any(start: int, end: int, chosen: int, chosen_size: int) -> int:
    """Skip the leading characters that are in `chosen`, which is ASCII here and in `trim_any`."""
    while start < end and find(chosen, chosen_size, start, 1) >= 0:
        start += 1
    return start


def trim_any(start: int, end: int, chosen: int, chosen_size: int) -> int:
    while start < end and find(chosen, chosen_size, end - 1, 1) >= 0:
        end -= 1
    return end


def flip_case(start: int, size: int, first_letter: int, out: int) -> None:
    """Change the case of the 26 letters from `first_letter` on."""
    for n in range(size):
        letter = byte(start + n)
        set_byte(out + n, letter ^ int(first_letter <= letter < first_letter + 26) << 5)


def all_among(start: int, size: int, low: int, high: int) -> bool:
    """Whether each byte of ASCII text is in the set whose 128 bits are `low` and `high`."""
    for n in range(size):
        letter = byte(start + n)
        if (low if letter < 64 else high) >> (letter & 63) & 1 == 0:
            return False
    return True


def joined_size(strings: int, count: int, separator_size: int) -> int:
    size = separator_size * max(count - 1, 0)
    for n in range(count):
        size += load(strings, 2 * n + 1)
    return size


def join(strings: int, count: int, separator: int, separator_size: int, out: int) -> None:
    for n in range(count):
        if n:
            out = append(out, separator, separator_size)
        out = append(out, load(strings, 2 * n), load(strings, 2 * n + 1))


@inline
def append(out: int, start: int, size: int) -> int:
    """Copy to free memory, perhaps with some bytes too many, and return the end."""
    if 0 < size <= 16:
        first, second = load(start, 0), load(start, 1)
        store(out, 0, first)
        store(out, 1, second)
    else:
        copy(out, start, size)
    return out + size


LINE_WORDS = 3
"""A line is a row: its start, its size, and a word that is left for its origin."""


def count_lines(start: int, size: int) -> int:
    """Return the number of lines times 4, plus 2 if there is a CR, plus 1 if not all is ASCII."""
    count, returns, high = 0, 0, 0
    while size >= VECTOR:
        count += count_bits(bytes_equal(start, 10))
        returns |= bytes_equal(start, 13)
        high |= bytes_below(start, 0)
        start, size = start + VECTOR, size - VECTOR
    if size:
        count += count_bits(within(bytes_equal(start, 10), size))
        returns |= within(bytes_equal(start, 13), size)
        high |= within(bytes_below(start, 0), size)
    return 4 * count + 2 * int(returns != 0) + int(high != 0)


@inline
def _cut_line(out: int, start: int, at: int, mask: int) -> int:
    _put(out, 0, start, at + lowest_bit(mask))
    return at + lowest_bit(mask) + 1 if mask else start


def cut_lines(start: int, size: int, out: int) -> None:
    """Write a row for each line of the text. Every line must end with LF, also the last.

    Rows are written three at a time whether or not the vector has so many lines, which saves
    branches that the processor would mispredict.
    """
    at, end = start, start + size
    while at < end:
        mask = within(bytes_equal(at, 10), end - at)
        following = out + 8 * LINE_WORDS * count_bits(mask)
        while mask:
            second = mask & (mask - 1)
            third = second & (second - 1)
            start = _cut_line(out + 8 * LINE_WORDS, _cut_line(out, start, at, mask), at, second)
            start = _cut_line(out + 16 * LINE_WORDS, start, at, third)
            out, mask = out + 24 * LINE_WORDS, third & (third - 1)
        at, out = at + VECTOR, following


def drop_returns(lines: int, count: int) -> int:
    """Take the CR off each line that ends with one. Returns 0 if one stands anywhere else."""
    for n in range(count):
        line = lines + 8 * LINE_WORDS * n
        start = load(line, 0)
        end = start + load(line, 1)
        found = find_byte(start, end, 13)
        if found < end - 1:
            return 0
        _put(line, 0, start, found)
    return 1
