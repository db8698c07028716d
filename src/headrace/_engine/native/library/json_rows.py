"""Lines of JSON as rows of a declared type, which `fields` describes.

Keys may come in any order, and the last of two equal ones counts. The value of a key that the type
lacks is checked but not converted. Each reader returns where it stopped, or 0 for text that is not
plain, and `depth` is how many more levels of brackets it may open.
"""

from headrace._engine.native.backend.primitives import (
    as_bits,
    byte,
    copy,
    fill,
    inline,
    load,
    stack,
    store,
)
from headrace._engine.native.library.fields import (
    BLANK,
    BYTES,
    COUNT,
    DATE,
    DECIMAL,
    INNER,
    KEY,
    KEY_SIZE,
    KIND,
    MOMENT,
    NAME,
    NAME_SIZE,
    NULL,
    OFFSET,
    REAL,
    ROW,
    ROW_BYTES,
    TAG,
    TEXT,
    TRUTH,
    field_of,
    read_date,
    read_decimal,
    read_moment,
    read_truth,
    set_number,
)
from headrace._engine.native.library.json_text import (
    is_at,
    read_string,
    scan_number,
    skip_space,
    skip_string,
    skip_value,
)
from headrace._engine.native.library.numbers import OK, parse_float, parse_int
from headrace._engine.native.library.objects import allocate
from headrace._engine.native.library.text import LINE_WORDS, head, same


def _read_spelled(field: int, at: int, end: int, out: int, arena: int) -> int:
    """A date, a timestamp or a decimal, of which only the last may lack its quotes."""
    text, kind = stack(2), load(field, KIND)
    if kind == DECIMAL and not is_at(at, end, ord('"')):
        stop, _ = scan_number(at, end)
        is_minus_zero = stop == at + 2 and head(at, 2) == 0x302D  # which is the integer 0
        return stop if stop and not is_minus_zero and read_decimal(field, at, stop - at, out) else 0
    stop = read_string(at, end, text, arena)
    if not stop:
        return 0
    start, size = load(text, 0), load(text, 1)
    if kind == DECIMAL:
        return stop if read_decimal(field, start, size, out) else 0
    if kind == DATE:
        return stop if read_date(start, size, out) else 0
    return stop if kind == MOMENT and read_moment(start, size, True, out) else 0


def _read_other(field: int, at: int, end: int, out: int, depth: int, arena: int) -> int:
    """Any field but a string that is there."""
    kind = load(field, KIND)
    if end - at >= 4 and head(at, 4) == NULL:
        fill(out, 0, load(field, BYTES))
        store(out, 0, 1 - load(field, TAG))
        return at + 4
    store(out, 0, load(field, TAG))
    if kind <= REAL:
        stop, is_whole = scan_number(at, end)
        if not stop or (kind != REAL and not is_whole):
            return 0
        number, verdict = parse_int(at, stop - at) if is_whole else parse_float(at, stop - at)
        if kind == REAL and is_whole:
            number = as_bits(float(number))
        return stop if verdict == OK and set_number(field, number, out + 8) else 0
    if kind == TRUTH:
        size = read_truth(at, end - at, out + 8)
        return at + size if size else 0
    if kind < ROW:
        return _read_spelled(field, at, end, out + 8, arena)
    if kind == ROW:
        return _read_row(load(field, INNER), at, end, out + 8, depth, arena)
    return _read_list(load(field, INNER), at, end, out + 8, depth, arena)


@inline
def _read_field(field: int, at: int, end: int, out: int, depth: int, arena: int) -> int:
    if load(field, KIND) == TEXT and byte(at) == ord('"'):
        store(out, 0, load(field, TAG))
        return read_string(at, end, out + 8, arena)
    return _read_other(field, at, end, out, depth, arena)


def _read_list(item: int, at: int, end: int, out: int, depth: int, arena: int) -> int:
    if depth < 1 or not is_at(at, end, ord("[")):
        return 0
    at, size = skip_space(at + 1, end), load(item, BYTES)
    items, count, room = allocate(arena, 0), 0, 0
    has_item = not is_at(at, end, ord("]"))
    while has_item:
        if count == room:
            room = 2 * room + 4
            larger = allocate(arena, room * size)
            if not larger:
                return 0
            copy(larger, items, count * size)
            items = larger
        at = _read_field(item, at, end, items + count * size, depth - 1, arena)
        if not at:
            return 0
        at, count = skip_space(at, end), count + 1
        has_item = is_at(at, end, ord(","))
        if has_item:
            at = skip_space(at + 1, end)
    store(out, 0, items)
    store(out, 1, count)
    store(out, 2, 0)
    return at + 1 if is_at(at, end, ord("]")) else 0


@inline
def _number_of(plan: int, key: int) -> int:
    """Return the number of the field with this name, or -1."""
    for number in range(load(plan, COUNT)):
        field = field_of(plan, number)
        size = load(field, NAME_SIZE)
        if size == load(key, 1) and same(load(field, NAME), load(key, 0), size):
            return number
    return -1


def _read_row(plan: int, at: int, end: int, out: int, depth: int, arena: int) -> int:
    if depth < 1 or not is_at(at, end, ord("{")):
        return 0
    copy(out, load(plan, BLANK), load(plan, ROW_BYTES))
    key, expected, at = stack(2), 0, skip_space(at + 1, end)
    has_key = not is_at(at, end, ord("}"))
    while has_key:
        # Keys mostly come in the type's order, and the next one can then be matched in place.
        number, field = expected, field_of(plan, expected)
        size = load(field, KEY_SIZE)
        if size <= end - at and same(at, load(field, KEY), size):
            at += size
        else:
            at = read_string(at, end, key, arena)
            if not at or not is_at(skip_space(at, end), end, ord(":")):
                return 0
            at, number = skip_space(at, end) + 1, _number_of(plan, key)
        at = skip_space(at, end)
        if number >= 0:
            field = field_of(plan, number)
            at = _read_field(field, at, end, out + load(field, OFFSET), depth - 1, arena)
            expected = number + 1 if number + 1 < load(plan, COUNT) else 0
        elif byte(at) == ord('"'):
            at = skip_string(at, end)
        else:
            at = skip_value(at, end, depth - 1)
        if not at:
            return 0
        at = skip_space(at, end)
        has_key = is_at(at, end, ord(","))
        if has_key:
            at = skip_space(at + 1, end)
    return at + 1 if is_at(at, end, ord("}")) else 0


def read_rows(
    lines: int, count: int, out: int, stride: int, plan: int, depth: int, arena: int
) -> int:
    """Returns how many lines it has read, which is up to the first that is not plain."""
    for n in range(count):
        start = load(lines, LINE_WORDS * n)
        end = start + load(lines, LINE_WORDS * n + 1)
        stop = _read_row(plan, skip_space(start, end), end, out + n * stride, depth, arena)
        if not stop or skip_space(stop, end) != end:
            return n
    return count
