"""JSON, read straight into the words that a descriptor lays out.

Each reader returns where it stopped, or 0 if the text is not JSON of that type. The interpreter
then has the last word, so nothing here needs to say why.
"""

# The dialect has no `in` and no `any`.
# ruff: noqa: SIM109

from headrace._engine.native.backend.primitives import (
    SHORT_VECTOR,
    byte,
    copy,
    fill,
    inline,
    load,
    lowest_bit,
    set_byte,
    short_bytes_equal,
    short_bytes_under,
    stack,
    store,
)
from headrace._engine.native.library.numbers import OK, is_digit, parse_float, parse_int
from headrace._engine.native.library.objects import (
    A_BOOL,
    A_DICT,
    A_FIXED_LIST,
    A_FLOAT,
    A_LIST,
    A_STR,
    A_TUPLE,
    A_UNION,
    ABSENT,
    AN_INT,
    BYTES,
    CLASS,
    CODE,
    CONVERTED,
    COUNT,
    MAKER,
    MAX_PAIRS,
    NAME_SIZE,
    NAME_TEXT,
    ONLY,
    PART,
    allocate,
    part,
)
from headrace._engine.native.library.text import head, same, write_character

_ABSENT, _NONE, _DICT = id(ABSENT), id(None), id(dict)
_TRUE, _FALSE, _NULL = (int.from_bytes(word, "little") for word in (b"true", b"false", b"null"))
_EXPONENT_BITS = 0x7FF << 52
_LONGEST_NUMBER = 400
"""Python may be set to refuse an integer of 640 digits."""
SKIPPED_DEPTH = 32
_QUOTE, _BACKSLASH = ord('"'), ord("\\")


@inline
def skip_space(at: int, end: int) -> int:
    while at < end and byte(at) <= 32 and 0x100002600 >> byte(at) & 1:  # blank, tab, LF or CR
        at += 1
    return at


@inline
def is_at(at: int, end: int, letter: int) -> bool:
    return at < end and byte(at) == letter


@inline
def _stops(at: int) -> int:
    marks = short_bytes_equal(at, _QUOTE) | short_bytes_equal(at, _BACKSLASH)
    return marks | short_bytes_under(at, 32)


@inline
def _plain_end(at: int, end: int) -> int:
    """The first quote, backslash or control character."""
    while at < end:
        mask = _stops(at)
        if mask:
            return min(at + lowest_bit(mask), end)
        at += SHORT_VECTOR
    return end


def _hex(at: int, end: int) -> int:
    if end - at < 6 or byte(at) != _BACKSLASH or byte(at + 1) != ord("u"):
        return -1
    number = 0
    for n in range(4):
        letter = byte(at + 2 + n)
        if is_digit(letter):
            number = number * 16 + letter - ord("0")
        elif ord("a") <= letter | 32 <= ord("f"):
            number = number * 16 + (letter | 32) - ord("a") + 10
        else:
            return -1
    return number


def _unescaped(letter: int) -> int:
    if letter == _QUOTE or letter == _BACKSLASH or letter == ord("/"):
        return letter
    if letter == ord("n") or letter == ord("r"):
        return 10 if letter == ord("n") else 13
    if letter == ord("b") or letter == ord("f"):
        return 8 if letter == ord("b") else 12
    return 9 if letter == ord("t") else 0


def _read_escaped(at: int, end: int, out: int, arena: int) -> int:
    stop = _plain_end(at, end)
    while is_at(stop, end, _BACKSLASH):
        stop = _plain_end(stop + 2, end)
    start = allocate(arena, stop - at) if is_at(stop, end, _QUOTE) else 0
    if not start:
        return 0
    target = start
    while at < stop:
        if byte(at) != _BACKSLASH:
            set_byte(target, byte(at))
            at, target = at + 1, target + 1
        elif _unescaped(byte(at + 1)):
            set_byte(target, _unescaped(byte(at + 1)))
            at, target = at + 2, target + 1
        else:
            point, at = _hex(at, stop), at + 6
            if 0xD800 <= point < 0xDC00 and 0xDC00 <= _hex(at, stop) < 0xE000:
                point, at = 0x10000 + (point - 0xD800 << 10) + _hex(at, stop) - 0xDC00, at + 6
            if point < 0 or 0xD800 <= point < 0xE000:
                return 0
            target += write_character(point, target)
    store(out, 0, start)
    store(out, 1, target - start)
    return stop + 1


def _read_any_string(at: int, end: int, out: int, arena: int) -> int:
    if not is_at(at, end, _QUOTE):
        return 0
    stop = _plain_end(at + 1, end)
    if not is_at(stop, end, _QUOTE):
        return _read_escaped(at + 1, end, out, arena)
    store(out, 0, at + 1)
    store(out, 1, stop - at - 1)
    return stop + 1


@inline
def read_string(at: int, end: int, out: int, arena: int) -> int:
    """`at` is not past the end. Most strings are short, and have no escape."""
    size = lowest_bit(_stops(at + 1) | 1 << SHORT_VECTOR)
    if at + 1 + size < end and byte(at) == _QUOTE and byte(at + 1 + size) == _QUOTE:
        store(out, 0, at + 1)
        store(out, 1, size)
        return at + 2 + size
    return _read_any_string(at, end, out, arena)


@inline
def _count_digits(at: int) -> int:
    """Count the digits that start here, up to `SHORT_VECTOR` of them."""
    return lowest_bit(short_bytes_under(at, ord("9") + 1) ^ short_bytes_under(at, ord("0")) ^ -1)


@inline
def _after_digits(at: int, end: int) -> int:
    """0 if there is none."""
    stop = min(at + _count_digits(at), end)
    while stop < end and is_digit(byte(stop)):
        stop += 1
    return stop if stop > at else 0


@inline
def read_digits(at: int, end: int, out: int) -> int:
    """An integer, for a caller that accepts no point or exponent behind it."""
    count = _count_digits(at)
    if 0 < count <= 16 and at + count <= end and (byte(at) != ord("0") or count == 1):
        number, _ = parse_int(at, count)
        store(out, 0, number)
        return at + count
    return read_number(AN_INT, at, end, out)


def scan_number(at: int, end: int) -> tuple[int, int]:
    """Where a number ends, or 0, and whether it is written as an integer."""
    first = at + int(is_at(at, end, ord("-")))
    whole_end = _after_digits(first, end)
    if not whole_end or (byte(first) == ord("0") and whole_end > first + 1):
        return 0, 0
    stop = whole_end
    if is_at(stop, end, ord(".")):
        stop = _after_digits(stop + 1, end)
    if stop and stop < end and byte(stop) | 32 == ord("e"):
        has_sign = is_at(stop + 1, end, ord("-")) or is_at(stop + 1, end, ord("+"))
        stop = _after_digits(stop + 1 + int(has_sign), end)
    return stop if stop - at <= _LONGEST_NUMBER else 0, int(stop == whole_end)


def read_number(code: int, at: int, end: int, out: int) -> int:
    stop, is_whole = scan_number(at, end)
    if not stop or is_whole != int(code == AN_INT):
        return 0
    number, verdict = parse_int(at, stop - at) if is_whole else parse_float(at, stop - at)
    store(out, 0, number)
    # `json.loads` makes too large a float infinite, and a file's format refuses it.
    is_infinite = not is_whole and number & _EXPONENT_BITS == _EXPONENT_BITS
    return stop if verdict == OK and not is_infinite else 0


def read_value(descriptor: int, at: int, end: int, out: int, arena: int) -> int:
    code = load(descriptor, CODE)
    if code == A_STR:
        return read_string(at, end, out, arena)
    if code == AN_INT or code == A_FLOAT:
        return read_number(code, at, end, out)
    if code == A_UNION:
        target = out + 8
        for n in range(load(descriptor, COUNT)):
            if load(part(descriptor, n, PART), MAKER) != _ABSENT:
                _choose(descriptor, n, out)
                stop = read_value(part(descriptor, n, PART), at, end, target, arena)
                if stop:
                    return stop
            target += load(part(descriptor, n, PART), BYTES)
    elif code == A_DICT and is_at(at, end, ord("{")):
        return _read_object(descriptor, skip_space(at + 1, end), end, out, arena)
    elif (code == A_LIST or code == A_FIXED_LIST) and is_at(at, end, ord("[")):
        return _read_array(descriptor, skip_space(at + 1, end), end, out, arena)
    elif code == CONVERTED and load(descriptor, CLASS) == _DICT and is_at(at, end, ord("{")):
        pair = part(part(descriptor, 0, PART), 0, PART)
        return _read_pairs(pair, skip_space(at + 1, end), end, out, arena)
    elif code == A_BOOL and end - at >= 4:
        store(out, 0, int(head(at, 4) == _TRUE))
        if head(at, 4) == _TRUE or (end - at >= 5 and head(at, 5) == _FALSE):
            return at + 5 - load(out, 0)
    elif code == ONLY and load(descriptor, MAKER) == _NONE:
        return at + 4 if end - at >= 4 and head(at, 4) == _NULL else 0
    return 0


@inline
def _choose(union: int, tag: int, out: int) -> None:
    fill(out, 0, load(union, BYTES))
    store(out, 0, tag)


def _leave_out(descriptor: int, out: int) -> bool:
    if load(descriptor, CODE) == A_UNION:
        for n in range(load(descriptor, COUNT)):
            if load(part(descriptor, n, PART), MAKER) == _ABSENT:
                _choose(descriptor, n, out)
                return True
    return False


def _read_object(descriptor: int, at: int, end: int, out: int, arena: int) -> int:
    key, has_key = stack(2), not is_at(at, end, ord("}"))
    needs_key = has_key
    for n in range(load(descriptor, COUNT)):
        if needs_key:
            at, needs_key = read_string(at, end, key, arena), False
            if not at:
                return 0
        field, size = part(descriptor, n, PART), part(descriptor, n, NAME_SIZE)
        if (
            has_key
            and load(key, 1) == size
            and same(load(key, 0), part(descriptor, n, NAME_TEXT), size)
        ):
            at = skip_space(at, end)
            if not is_at(at, end, ord(":")):
                return 0
            at = read_value(field, skip_space(at + 1, end), end, out, arena)
            if not at:
                return 0
            at = skip_space(at, end)
            has_key = is_at(at, end, ord(","))
            if has_key:
                at, needs_key = skip_space(at + 1, end), True
        elif not _leave_out(field, out):
            return 0
        out += load(field, BYTES)
    return at + 1 if not has_key and is_at(at, end, ord("}")) else 0


def _read_pairs(pair: int, at: int, end: int, out: int, arena: int) -> int:
    """An object whose keys vary. One that repeats a key is left to Python."""
    size, items, count, room = load(pair, BYTES), allocate(arena, 0), 0, 0
    has_item = not is_at(at, end, ord("}"))
    while has_item:
        if count == MAX_PAIRS or load(pair, CODE) != A_TUPLE:
            return 0
        if count == room:
            room = 2 * room + 4
            larger = allocate(arena, room * size)
            if not larger:
                return 0
            copy(larger, items, count * size)
            items = larger
        new = items + count * size
        at = read_string(at, end, new, arena) if load(part(pair, 0, PART), CODE) == A_STR else 0
        if not at or not is_at(skip_space(at, end), end, ord(":")):
            return 0
        for n in range(count):
            old = items + n * size
            if load(old, 1) == load(new, 1) and same(load(old, 0), load(new, 0), load(new, 1)):
                return 0
        at = skip_space(skip_space(at, end) + 1, end)
        at = read_value(part(pair, 1, PART), at, end, new + 16, arena)
        if not at:
            return 0
        at, count = skip_space(at, end), count + 1
        has_item = is_at(at, end, ord(","))
        if has_item:
            at = skip_space(at + 1, end)
    store(out, 0, items)
    store(out, 1, count)
    store(out, 2, 0)
    return at + 1 if is_at(at, end, ord("}")) else 0


def _read_array(descriptor: int, at: int, end: int, out: int, arena: int) -> int:
    is_fixed = load(descriptor, CODE) == A_FIXED_LIST
    room = load(descriptor, COUNT) if is_fixed else 0
    items, size, count = out if is_fixed else allocate(arena, 0), 0, 0
    has_item = not is_at(at, end, ord("]"))
    while has_item:
        if count == room:
            room = 2 * room + 4
            item_bytes = load(part(descriptor, 0, PART), BYTES) if not is_fixed else 0
            larger = 0 if is_fixed else allocate(arena, room * item_bytes)
            if not larger:
                return 0
            copy(larger, items, size)
            items = larger
        item = part(descriptor, count if is_fixed else 0, PART)
        at = read_value(item, at, end, items + size, arena)
        if not at:
            return 0
        at, size, count = skip_space(at, end), size + load(item, BYTES), count + 1
        has_item = is_at(at, end, ord(","))
        if has_item:
            at = skip_space(at + 1, end)
    if not is_fixed:
        store(out, 0, items)
        store(out, 1, count)
        store(out, 2, 0)
    return at + 1 if is_at(at, end, ord("]")) and (count == room or not is_fixed) else 0


def read_json(descriptor: int, start: int, size: int, out: int, arena: int) -> bool:
    end = start + size
    stop = read_value(descriptor, skip_space(start, end), end, out, arena)
    return stop != 0 and skip_space(stop, end) == end


def is_cut_short(start: int, size: int) -> bool:
    """Whether the text is empty, or opens an object that it cannot close. Python refuses those."""
    at, end = skip_space(start, start + size), start + size
    while end > at and byte(end - 1) <= 32:
        end -= 1
    return at == start + size or (byte(at) == ord("{") and byte(end - 1) != ord("}") and size < 400)


def _skip_any_string(at: int, end: int) -> int:
    at = _plain_end(at + 1, end)
    while is_at(at, end, _BACKSLASH):
        if at + 1 < end and _unescaped(byte(at + 1)):
            at += 2
        elif _hex(at, end) >= 0:
            at += 6
        else:
            return 0
        at = _plain_end(at, end)
    return at + 1 if is_at(at, end, _QUOTE) else 0


@inline
def skip_string(at: int, end: int) -> int:
    if not is_at(at, end, _QUOTE):
        return 0
    stop = at + 1 + lowest_bit(_stops(at + 1) | 1 << SHORT_VECTOR)
    return stop + 1 if is_at(stop, end, _QUOTE) else _skip_any_string(at, end)


def _skip_any_number(at: int, end: int) -> int:
    """One that may be too large for a float, by its length or its exponent, is left to Python."""
    stop, _ = scan_number(at, end)
    if not stop or stop - at > 200:
        return 0
    last = stop - 1
    while last > at and is_digit(byte(last)):
        last -= 1
    is_large = stop - last > 3 and (byte(last) | 32 == ord("e") or byte(last) == ord("+"))
    return 0 if is_large else stop


@inline
def skip_number(at: int, end: int) -> int:
    """One look finds the digits on both sides of a point."""
    others = short_bytes_under(at, ord("9") + 1) ^ short_bytes_under(at, ord("0")) ^ -1
    whole = lowest_bit(others)
    size = lowest_bit(others & others - 1) if byte(at + whole) == ord(".") else whole
    is_plain = whole > 0 and size != whole + 1 and size < SHORT_VECTOR and at + size <= end
    if is_plain and byte(at + size) | 32 != ord("e") and (byte(at) != ord("0") or whole == 1):
        return at + size
    return _skip_any_number(at, end)


def skip_value(at: int, end: int, depth: int) -> int:
    """Check any value with at most `depth` levels of brackets, without converting it."""
    if is_at(at, end, _QUOTE):
        return skip_string(at, end)
    if not (is_at(at, end, ord("{")) or is_at(at, end, ord("["))):
        if end - at >= 4 and (head(at, 4) == _TRUE or head(at, 4) == _NULL):
            return at + 4
        if end - at >= 5 and head(at, 5) == _FALSE:
            return at + 5
        return skip_number(at, end)
    closer, at = byte(at) + 2, skip_space(at + 1, end)
    has_item = not is_at(at, end, closer)
    while has_item and depth > 0:
        if closer == ord("}"):
            at = skip_string(at, end)
            if not at or not is_at(skip_space(at, end), end, ord(":")):
                return 0
            at = skip_space(skip_space(at, end) + 1, end)
        at = skip_value(at, end, depth - 1)
        if not at:
            return 0
        at = skip_space(at, end)
        has_item = is_at(at, end, ord(","))
        if has_item:
            at = skip_space(at + 1, end)
    return at + 1 if depth > 0 and is_at(at, end, closer) else 0


def read_kept(descriptor: int, at: int, end: int, out: int, arena: int) -> int:
    """As `read_value`, but an object's keys may come in any order, and others are skipped."""
    if not is_at(at, end, ord("{")):
        return read_value(descriptor, at, end, out, arena)
    if load(descriptor, CODE) == A_UNION:
        target = out + 8
        for n in range(load(descriptor, COUNT)):
            if load(part(descriptor, n, PART), CODE) == A_DICT:
                _choose(descriptor, n, out)
                return read_kept(part(descriptor, n, PART), at, end, target, arena)
            target += load(part(descriptor, n, PART), BYTES)
    if load(descriptor, CODE) != A_DICT:
        return read_value(descriptor, at, end, out, arena)
    key, seen, at = stack(2), 0, skip_space(at + 1, end)
    has_key = not is_at(at, end, ord("}"))
    while has_key:
        at = read_string(at, end, key, arena)
        if not at or not is_at(skip_space(at, end), end, ord(":")):
            return 0
        at, target, found = skip_space(skip_space(at, end) + 1, end), out, 0
        for n in range(load(descriptor, COUNT)):
            size = part(descriptor, n, NAME_SIZE)
            if size == load(key, 1) and same(load(key, 0), part(descriptor, n, NAME_TEXT), size):
                found, seen = part(descriptor, n, PART), seen | 1 << n
                break
            target += load(part(descriptor, n, PART), BYTES)
        at = (
            read_kept(found, at, end, target, arena)
            if found
            else skip_value(at, end, SKIPPED_DEPTH)
        )
        if not at:
            return 0
        at = skip_space(at, end)
        has_key = is_at(at, end, ord(","))
        if has_key:
            at = skip_space(at + 1, end)
    for n in range(load(descriptor, COUNT)):
        field = part(descriptor, n, PART)
        if not (seen >> n & 1 or load(field, MAKER) == _ABSENT or _leave_out(field, out)):
            return 0
        out += load(field, BYTES)
    return at + 1 if is_at(at, end, ord("}")) else 0


def read_document(descriptor: int, start: int, size: int, out: int, arena: int) -> bool:
    """As `read_json`, for the fields that are kept of an object."""
    end = start + size
    stop = read_kept(descriptor, skip_space(start, end), end, out, arena)
    return stop != 0 and skip_space(stop, end) == end
