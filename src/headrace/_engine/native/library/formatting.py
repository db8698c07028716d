"""The steps of a format specification: digits, then sign and grouping, then padding.

Each routine writes to `out`, which does not overlap its input, and returns the size.
"""

from headrace._engine.native.backend.primitives import byte, c_word, copy, set_byte
from headrace._engine.native.library.numbers import is_digit
from headrace._engine.native.library.text import append, count_characters

MAX_PRECISION = 100
FLOAT_BYTES = 320 + MAX_PRECISION
RADIX_BYTES = 65


def write_in_radix(number: int, bits: int, ten: int, out: int) -> int:
    """Each digit stands for so many bits, and `ten` is the letter that follows 9."""
    sign, size, count = int(number < 0), -number if number < 0 else number, 1
    while count * bits < 64 and size >> count * bits:
        count += 1
    set_byte(out, ord("-"))
    for n in range(count):
        digit = size >> (count - 1 - n) * bits & (1 << bits) - 1
        set_byte(out + sign + n, digit + (ord("0") if digit < 10 else ten - 10))
    return sign + count


def write_float_as(number: float, letter: int, precision: int, flags: int, out: int) -> int:
    """With the C function that Python's own formats use. The size is 0 if memory has run out."""
    text = c_word("PyOS_double_to_string", number, letter, precision, flags, 0)
    if not text:
        return 0
    size = c_word("strlen", text)
    copy(out, text, size)
    c_word("PyMem_Free", text)
    return size


def sign_and_group(start: int, size: int, plus: int, separator: int, out: int) -> int:
    """`plus` goes before a number without a minus, and `separator` between thousands, if not 0."""
    at, end, is_negative = out, start + size, byte(start) == ord("-")
    set_byte(out, ord("-") if is_negative else plus)
    start, at = start + int(is_negative), at + int(is_negative or plus != 0)
    digits = 0
    while separator and start + digits < end and is_digit(byte(start + digits)):
        digits += 1
    for n in range(digits):
        if n and (digits - n) % 3 == 0:
            set_byte(at, separator)
            at += 1
        set_byte(at, byte(start + n))
        at += 1
    return append(at, start + digits, end - start - digits) - out


def _repeat(filler: int, filler_size: int, times: int, out: int) -> int:
    for _ in range(times):
        out = append(out, filler, filler_size)
    return out


def pad(
    start: int, size: int, width: int, align: int, filler: int, filler_size: int, out: int
) -> int:
    """`align` is one of `<`, `>`, `^` and `=`. The last puts the padding behind a number's sign."""
    at, lacking = out, max(width - count_characters(start, size), 0)
    before = 0 if align == ord("<") else lacking >> 1 if align == ord("^") else lacking
    if align == ord("=") and byte(start) < ord("."):  # a blank, a plus or a minus
        at, start, size = append(at, start, 1), start + 1, size - 1
    at = append(_repeat(filler, filler_size, before, at), start, size)
    return _repeat(filler, filler_size, lacking - before, at) - out
