"""The bytes in which checkpoints hold typed values. docs/checkpoint-format.md has their layout.

Reading follows a descriptor, and checks every byte. Writing is generated for each type
(`saving.row_writing`), since it happens at every checkpoint.
"""

# The dialect has no `in`.
# ruff: noqa: SIM109

from headrace._engine.native.backend.primitives import (
    byte,
    fill,
    inline,
    is_below,
    load,
    set_byte,
    store,
)
from headrace._engine.native.library.objects import (
    A_BOOL,
    A_BYTES,
    A_FLOAT,
    A_LIST,
    A_STR,
    A_UNION,
    AN_INT,
    BYTES,
    CODE,
    COUNT,
    PART,
    allocate,
    part,
)
from headrace._engine.native.library.text import is_utf8

DAMAGED, NO_ROOM = range(2)
"""What a reading routine may return in place of an address."""
_MAX_ITEMS = 1 << 40


@inline
def write_count(out: int, number: int) -> int:
    """As `typed_rows.varint`. Returns the end."""
    while not is_below(number, 0x80):
        set_byte(out, number | 0x80)
        out, number = out + 1, number >> 7
    set_byte(out, number)
    return out + 1


@inline
def write_int(out: int, number: int) -> int:
    """The sign becomes the lowest bit, so that small negative numbers are short too."""
    return write_count(out, number << 1 ^ -(number >> 63))


@inline
def _read_count(at: int, end: int) -> tuple[int, int]:
    number, shift = 0, 0
    while at < end and shift < 64:
        number |= (byte(at) & 0x7F) << shift
        if byte(at) < 0x80:
            return number, at + 1
        at, shift = at + 1, shift + 7
    return 0, DAMAGED


def _read_list(item: int, count: int, at: int, end: int, out: int, arena: int) -> int:
    size = load(item, BYTES)
    if not is_below(count, end - at + 1 if size else _MAX_ITEMS):  # a word takes a byte at least
        return DAMAGED
    items = allocate(arena, count * size)
    if not items:
        return NO_ROOM
    store(out, 0, items)
    store(out, 1, count)
    store(out, 2, 0)
    return read_rows(item, at, end, items, size, count if size else 0, arena)


def read_value(descriptor: int, at: int, end: int, out: int, arena: int) -> int:
    """Returns where its bytes end. Strings stay where they are, and lists go to the arena."""
    code = load(descriptor, CODE)
    if code == A_FLOAT:
        store(out, 0, load(at, 0))
        return at + 8 if end - at >= 8 else DAMAGED
    if code == A_BOOL or code == A_UNION:
        tag = byte(at)
        if at >= end or tag >= (2 if code == A_BOOL else load(descriptor, COUNT)):
            return DAMAGED
        fill(out, 0, load(descriptor, BYTES))
        store(out, 0, tag)
        if code == A_BOOL:
            return at + 1
        for n in range(tag):
            out += load(part(descriptor, n, PART), BYTES)
        return read_value(part(descriptor, tag, PART), at + 1, end, out + 8, arena)
    if code == AN_INT or code == A_STR or code == A_BYTES or code == A_LIST:
        number, at = _read_count(at, end)
        if at == DAMAGED:
            return DAMAGED
        if code == AN_INT:
            store(out, 0, number >> 1 ^ -(number & 1))
            return at
        if code == A_LIST:
            return _read_list(part(descriptor, 0, PART), number, at, end, out, arena)
        if not is_below(number, end - at + 1) or (code == A_STR and not is_utf8(at, number)):
            return DAMAGED
        store(out, 0, at)
        store(out, 1, number)
        return at + number
    for n in range(load(descriptor, COUNT)):
        if at > NO_ROOM:
            at = read_value(part(descriptor, n, PART), at, end, out, arena)
            out += load(part(descriptor, n, PART), BYTES)
    return at


def read_rows(
    descriptor: int, at: int, end: int, out: int, stride: int, count: int, arena: int
) -> int:
    while count and at > NO_ROOM:
        at = read_value(descriptor, at, end, out, arena)
        out, count = out + stride, count - 1
    return at
