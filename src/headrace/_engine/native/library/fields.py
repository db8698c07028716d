"""One field of a declared type, from its text.

A field is a union with None: a tag and then the value's words. It is described by `FIELD_WORDS`
words. A row is described by a *plan*, which is `BLANK`, `ROW_BYTES`, `COUNT` and then its fields.
`BLANK` is the address of a row whose fields are all None, from which each row starts as a copy.

Only the spellings that programs write are read here. For any other a routine says no, whether the
text is wrong or merely unusual, and Python then reads that line. So where a routine says yes, its
words must be exactly the value that Python would give.
"""

from headrace._engine.native.backend.primitives import (
    as_bits,
    as_float,
    byte,
    inline,
    is_below,
    load,
    single,
    stack,
    store,
)
from headrace._engine.native.library.calendar import DAY, NAIVE, SECOND, read_iso
from headrace._engine.native.library.decimals import HALF_EVEN, INEXACT, parse_decimal, quantize
from headrace._engine.native.library.numbers import OK, is_digit, parse_float, parse_int
from headrace._engine.native.library.text import head

BLANK, ROW_BYTES, COUNT, PLAN_WORDS = range(4)
KIND, TAG, BYTES, BITS, SCALE, INNER, OFFSET, PLACE, NAME, NAME_SIZE, KEY, KEY_SIZE = range(12)
FIELD_WORDS = 12
"""`TAG` is that of a value, and the other of 0 and 1 is that of None. `BITS` is a number's size, or
a decimal's precision if it has one. `INNER` is a row's plan, or the field of a list's items.
`PLACE` is the number of its cell in CSV, and `KEY` is its name as JSON has it, with the colon."""
WHOLE, REAL, TRUTH, TEXT, DATE, MOMENT, DECIMAL, ROW, LIST = range(9)

TRUE, FALSE, NULL = (int.from_bytes(word, "little") for word in (b"true", b"false", b"null"))
_DAYS_BEFORE_1970 = 719_162
_YEAR_1, _YEAR_10000 = -_DAYS_BEFORE_1970 * DAY, 2_932_897 * DAY


@inline
def field_of(plan: int, number: int) -> int:
    return plan + 8 * (PLAN_WORDS + FIELD_WORDS * number)


@inline
def set_number(field: int, number: int, out: int) -> bool:
    """`out` is behind the tag, here and below. A float comes as its bits."""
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
    store(out, 0, number)
    return load(field, KIND) == WHOLE or as_float(number) - as_float(number) == 0.0


@inline
def read_truth(start: int, size: int, out: int) -> int:
    """How many bytes it took, or 0."""
    store(out, 0, int(head(start, 4) == TRUE))
    if size >= 4 and head(start, 4) == TRUE:
        return 4
    return 5 * int(size >= 5 and head(start, 5) == FALSE)


def read_date(start: int, size: int, out: int) -> bool:
    moment = stack(2)
    if size != 10 or not read_iso(start, size, moment):
        return False
    store(out, 0, (load(moment, 0) - _YEAR_1) // DAY - _DAYS_BEFORE_1970)
    return True


def read_moment(start: int, size: int, may_have_zone: bool, out: int) -> bool:
    """Read a time that has seconds and no digit past the microsecond, moving an offset to UTC."""
    if size < 19 or (size > 26 and is_digit(byte(start + 26))) or not read_iso(start, size, out):
        return False
    if load(out, 1) == NAIVE:
        return True
    store(out, 0, load(out, 0) - load(out, 1) * SECOND)
    store(out, 1, NAIVE)
    return may_have_zone and _YEAR_1 <= load(out, 0) < _YEAR_10000


def read_decimal(field: int, start: int, size: int, out: int) -> bool:
    """If the field has a precision, the number gets its scale, and must not need rounding."""
    if not load(field, BITS):
        return parse_decimal(start, size, out)
    written = stack(3)
    if not parse_decimal(start, size, written):
        return False
    flags = quantize(written, -load(field, SCALE), load(field, BITS), HALF_EVEN, out)
    return flags != 0 and flags & INEXACT == 0


def _read_rare_cell(field: int, start: int, size: int, out: int) -> bool:
    if load(field, KIND) == DATE:
        return read_date(start, size, out)
    if load(field, KIND) == MOMENT:
        return read_moment(start, size, False, out)
    if load(field, KIND) == TRUTH:
        return read_truth(start, size, out) == size
    return load(field, KIND) == DECIMAL and read_decimal(field, start, size, out)


@inline
def read_cell(field: int, start: int, size: int, out: int) -> bool:
    """Into a field that is None so far, with its tag. An empty cell is None, except as text."""
    kind = load(field, KIND)
    if kind != TEXT and size == 0:
        return True
    store(out, 0, load(field, TAG))
    if kind == TEXT:
        store(out, 1, start)
        store(out, 2, size)
        return True
    if kind > REAL:
        return _read_rare_cell(field, start, size, out + 8)
    number, verdict = parse_int(start, size) if kind == WHOLE else parse_float(start, size)
    return verdict == OK and set_number(field, number, out + 8)
