"""Text as a JSON string, byte for byte as `json.dumps` writes it.

Most strings need no escape. A vector comparison shows that, and they are then copied whole.
"""

from headrace._engine.native.backend.memory import Words
from headrace._engine.native.backend.primitives import (
    VECTOR,
    byte,
    bytes_below,
    bytes_equal,
    inline,
    load,
    set_byte,
)
from headrace._engine.native.library.text import append, character_size, code_point, within

BYTES_PER_BYTE = 6
"""The most that one byte of text takes once it is escaped."""

_DELETE = 0x7F
_SHORT_ESCAPES = dict(zip(b'\b\t\n\f\r"\\', b'btnfr"\\', strict=True))
_letters = Words([_SHORT_ESCAPES.get(n, 0) for n in range(128)])
_LETTERS = _letters.address


@inline
def _is_plain(start: int, size: int) -> bool:
    """Whether it is all printable ASCII, with no quote and no backslash."""
    while size > 0:
        marks = bytes_equal(start, ord('"')) | bytes_equal(start, ord("\\"))
        if within(marks | bytes_below(start, 32) | bytes_equal(start, _DELETE), size):
            return False
        start, size = start + VECTOR, size - VECTOR
    return True


def _write_unit(unit: int, out: int) -> int:
    """Write the escape for one unit of UTF-16, and return its end."""
    set_byte(out, ord("\\"))
    set_byte(out + 1, ord("u"))
    for n in range(4):
        digit = unit >> 12 - 4 * n & 15
        set_byte(out + 2 + n, digit + (ord("0") if digit < 10 else ord("a") - 10))
    return out + 6


def _write_escaped(start: int, end: int, is_ascii_only: bool, out: int) -> int:
    while start < end:
        point, size = byte(start), 1
        if point < 0x80 and load(_LETTERS, point):
            set_byte(out, ord("\\"))
            set_byte(out + 1, load(_LETTERS, point))
            out += 2
        elif point < 32 or (is_ascii_only and point >= _DELETE):
            point, size = code_point(start), character_size(start)
            if point > 0xFFFF:
                out = _write_unit(0xD800 + (point - 0x10000 >> 10), out)
                point = 0xDC00 + (point & 0x3FF)
            out = _write_unit(point, out)
        else:
            set_byte(out, point)
            out += 1
        start += size
    return out


def write_string(start: int, size: int, is_ascii_only: bool, out: int) -> int:
    """Write it with its quotes, and return the size."""
    set_byte(out, ord('"'))
    if _is_plain(start, size):
        end = append(out + 1, start, size)
    else:
        end = _write_escaped(start, start + size, is_ascii_only, out + 1)
    set_byte(end, ord('"'))
    return end + 1 - out
