"""Works on text character by character, in the dialect of `backend.lowering`.

What Unicode says of a character comes from a table with an entry for each code point. Python fills
an entry in when the character is first met, so the tables always agree with Python's own. An entry
of 0 is not known yet, and a routine that meets one returns -1.
"""

from headrace._engine.native.backend.primitives import byte, copy, inline, load, set_byte, store
from headrace._engine.native.library.text import character_size, code_point

POINTS = 0x20000
"""The entries of a table. They cover the first two planes, and so the emoji too."""
MOST_BYTES = 7
"""An entry of `mapped` has up to so many bytes of UTF-8. Its last byte is their number plus one."""


def mapped(start: int, size: int, table: int, out: int) -> int:
    """Replace each character by its entry, and return the size of the result."""
    end, at = start + size, out
    while start < end:
        point = byte(start)
        if point < 0x80:
            start += 1
        else:
            point = code_point(start)
            start += character_size(start)
        entry = load(table, point) if point < POINTS else 0
        if entry == 0:
            return -1
        store(at, 0, entry)
        at += (entry >> 56) - 1
    return at - out


def classified(start: int, size: int, table: int, out: int, places: int) -> int:
    """Write one byte for each character, and return their number.

    ASCII stands for itself, and any other character for its byte in the table. `places` gets the
    address of each character, and then that of the text's end.
    """
    end, count = start + size, 0
    while start < end:
        store(places, count, start)
        letter = byte(start)
        if letter >= 0x80:
            point = code_point(start)
            letter = byte(table + point) if point < POINTS else 0
            if letter == 0:
                return -1
        set_byte(out + count, letter)
        start, count = start + character_size(start), count + 1
    store(places, count, end)
    return count


@inline
def place_of(at: int, first: int, places: int) -> int:
    """The address in the real text for one in its classes. ASCII text has no `places`."""
    return load(places, at - first) if places and at else at


def title(start: int, size: int, out: int) -> None:
    """Do `str.title` on ASCII text."""
    was_letter = False
    for n in range(size):
        letter = byte(start + n)
        is_letter = ord("a") <= letter | 32 <= ord("z")
        if is_letter:
            letter = letter | 32 if was_letter else letter & 95
        set_byte(out + n, letter)
        was_letter = is_letter


def repeat(start: int, size: int, times: int, out: int) -> None:
    for n in range(times):
        if size == 1:
            set_byte(out + n, byte(start))
        else:
            copy(out + n * size, start, size)


def reverse(start: int, size: int, out: int) -> None:
    end = start + size
    while start < end:
        step = character_size(start)
        for n in range(step):
            set_byte(out + end - start - step + n, byte(start + n))
        start += step


def read_in_base(start: int, size: int, base: int) -> int:
    """Read plain digits in a base from 2 to 36. Any other text gives -1, as a huge number does."""
    number = 0
    for n in range(size):
        letter, digit = byte(start + n), 36
        if ord("0") <= letter <= ord("9"):
            digit = letter - ord("0")
        elif ord("a") <= letter | 32 <= ord("z"):
            digit = (letter | 32) - ord("a") + 10
        if digit >= base or number >> 57:
            return -1
        number = number * base + digit
    return number if size else -1


def read_base64(start: int, size: int, out: int) -> int:
    """Decode Base64 that has its padding and no other characters. Return the size, or -1."""
    count, bits = size - int(size > 0 and byte(start + size - 1) == ord("=")), 0
    count -= int(0 < count < size and byte(start + count - 1) == ord("="))
    for n in range(count):
        letter = byte(start + n)
        if ord("A") <= letter <= ord("Z"):
            bits = bits << 6 | letter - ord("A")
        elif ord("a") <= letter <= ord("z"):
            bits = bits << 6 | letter - ord("a") + 26
        elif ord("0") <= letter <= ord("9"):
            bits = bits << 6 | letter - ord("0") + 52
        elif letter == ord("+") or letter == ord("/"):
            bits = bits << 6 | 62 + int(letter == ord("/"))
        else:
            return -1
        if n & 3:
            set_byte(out + ((n * 3 - 1) >> 2), bits >> 6 - 2 * (n & 3))
    return -1 if size & 3 else count * 3 >> 2


def read_ipv4(start: int, size: int) -> int:
    """Read an address in the one spelling that Python takes. Any other text gives -1."""
    address, octet, digits, dots = 0, 0, 0, 0
    for n in range(size):
        letter = byte(start + n)
        if letter == ord(".") and digits:
            address, octet, digits, dots = address << 8 | octet, 0, 0, dots + 1
        elif ord("0") <= letter <= ord("9") and (octet or not digits):
            octet, digits = octet * 10 + letter - ord("0"), digits + 1
            if octet > 255:
                return -1
        else:
            return -1
    return address << 8 | octet if dots == 3 and digits else -1


def write_hex(start: int, size: int, out: int) -> None:
    for n in range(2 * size):
        digit = byte(start + (n >> 1)) >> 4 - 4 * (n & 1) & 15
        set_byte(out + n, digit + (ord("0") if digit < 10 else ord("a") - 10))


def unquote(start: int, size: int, out: int) -> int:
    """Replace each `%` and two hexadecimal digits by their byte, and return the size."""
    end, at = start + size, out
    while start < end:
        is_escape = byte(start) == ord("%") and start + 2 < end
        escaped = read_in_base(start + 1, 2, 16) if is_escape else -1
        set_byte(at, byte(start) if escaped < 0 else escaped)
        start, at = start + (1 if escaped < 0 else 3), at + 1
    return at - out
