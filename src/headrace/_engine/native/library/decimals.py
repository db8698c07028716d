"""Finite `Decimal`s of up to 38 digits, by the General Decimal Arithmetic that Python follows.

A decimal is three words. `LOW` and `HIGH` hold 19 digits of its coefficient each, as unsigned
numbers. `TAIL` is twice the sum of its exponent and `BIAS`, plus 1 if it is negative. As in Python,
1.0 and 1.00 are equal and have different words, and zero has a sign.

An operation works out the exact result and rounds it once, to `precision` digits. Coefficients
that fit one word take a short way, and the others go through `wide`. No exponent lies further than
`MAX_EXPONENT` from 0, so nothing here overflows or underflows in a context with wider limits.

An operation returns 0 if it leaves the result to Python, as it does whenever Python would raise.
Otherwise it returns `DONE`, with a bit for each flag that Python would set in the context.
"""

from headrace._engine.native.backend.primitives import (
    as_float,
    byte,
    copy,
    fill,
    inline,
    is_below,
    load,
    set_byte,
    stack,
    store,
)
from headrace._engine.native.library.numbers import (
    OK,
    is_digit,
    parse_any_int,
    parse_float,
    write_digits,
    write_int,
)
from headrace._engine.native.library.wide import (
    ABOVE_HALF,
    EXACT,
    HALF,
    WIDE_WORDS,
    add_to,
    append_zeros,
    classify,
    count_digits,
    digits_in_word,
    divide_long,
    divide_short,
    drop_digits,
    from_halves,
    limb,
    multiply_add,
    order,
    product,
    ten_to,
    to_halves,
)
from headrace._engine.state.word_values import BIAS as BIAS
from headrace._engine.state.word_values import HALF_DIGITS

LOW, HIGH, TAIL = range(3)
MAX_DIGITS, MAX_EXPONENT = 38, 9_999
DONE, ROUNDED, INEXACT, MIXED_WITH_FLOAT = 1, 2, 4, 8
UP, DOWN, CEILING, FLOOR, HALF_UP, HALF_DOWN, HALF_EVEN, UP_05 = range(8)
MAX_ZEROS = 60
"""How far exponents may differ in a sum, and how many zeros a number may need in plain notation."""
DECIMAL_BYTES = 128
"""No decimal that is written here is longer."""

_SHORT, _MIDDLE = 10**18, 5 * 10**18


@inline
def exponent_of(number: int) -> int:
    return (load(number, TAIL) >> 1) - BIAS


@inline
def _sign(number: int) -> int:
    return load(number, TAIL) & 1


@inline
def _is_zero(number: int) -> bool:
    return load(number, LOW) | load(number, HIGH) == 0


@inline
def _has_at_most(digits: int, number: int) -> bool:
    return load(number, HIGH) == 0 and is_below(load(number, LOW), ten_to(digits))


@inline
def _put(low: int, high: int, exponent: int, sign: int, out: int) -> int:
    store(out, LOW, low)
    store(out, HIGH, high)
    store(out, TAIL, 2 * (exponent + BIAS) + sign)
    return DONE if -MAX_EXPONENT <= exponent <= MAX_EXPONENT else 0


@inline
def _widen(number: int, wide: int) -> None:
    from_halves(load(number, LOW), load(number, HIGH), wide)


def _rounds_up(dropped: int, last_digit: int, sign: int, rounding: int) -> bool:
    """Whether the coefficient goes up by one. `dropped` is one of the classes of `wide`."""
    if dropped == EXACT or rounding == DOWN:
        return False
    if rounding == UP_05:
        return last_digit % 5 == 0
    if rounding <= FLOOR:
        return rounding == UP or sign == int(rounding == FLOOR)
    if dropped == HALF:
        return rounding == HALF_UP or (rounding == HALF_EVEN and last_digit & 1 == 1)
    return dropped == ABOVE_HALF


def _round_off(wide: int, digits: int, sign: int, rounding: int) -> int:
    """Drop so many digits, and return the flags."""
    dropped = drop_digits(wide, digits)
    if _rounds_up(dropped, limb(wide, 0) % 10, sign, rounding):
        multiply_add(wide, 1, 1)
    return ROUNDED if dropped == EXACT else ROUNDED | INEXACT


def _finish(wide: int, exponent: int, sign: int, precision: int, rounding: int, out: int) -> int:
    flags, excess = 0, count_digits(wide) - precision
    if excess > 0:
        flags = _round_off(wide, excess, sign, rounding)
        exponent += excess
        if count_digits(wide) > precision:  # it was all nines
            divide_short(wide, 10)
            exponent += 1
    low, high = to_halves(wide)
    return flags | DONE if _put(low, high, exponent, sign, out) else 0


def _align(left: int, right: int, first: int, second: int) -> bool:
    """Give both coefficients the smaller exponent, unless that needs too many zeros."""
    gap = exponent_of(left) - exponent_of(right)
    if not -MAX_ZEROS <= gap <= MAX_ZEROS:
        return False
    _widen(left, first)
    _widen(right, second)
    append_zeros(first if gap > 0 else second, max(gap, -gap))
    return True


@inline
def _short(number: int, exponent: int) -> int:
    """The signed coefficient at this exponent, or `_SHORT` if that has more than 18 digits."""
    zeros = exponent_of(number) - exponent
    if zeros > 18 or not _has_at_most(18 - zeros, number):
        return _SHORT
    return load(number, LOW) * ten_to(zeros) * (1 - 2 * _sign(number))


def add(left: int, right: int, precision: int, rounding: int, out: int) -> int:
    exponent, sign = min(exponent_of(left), exponent_of(right)), _sign(left)
    zero_sign = sign if sign == _sign(right) else int(rounding == FLOOR)
    one, other = _short(left, exponent), _short(right, exponent)
    if precision >= HALF_DIGITS and one != _SHORT and other != _SHORT:
        total = one + other
        return _put(max(total, -total), 0, exponent, int(total < 0) if total else zero_sign, out)
    first, second = stack(WIDE_WORDS), stack(WIDE_WORDS)
    if not _align(left, right, first, second):
        return 0
    if order(first, second) < 0:
        first, second, sign = second, first, _sign(right)
    add_to(first, second, 1 if _sign(left) == _sign(right) else -1)
    sign = sign if load(first, 0) else zero_sign
    return _finish(first, exponent, sign, precision, rounding, out)


def multiply(left: int, right: int, precision: int, rounding: int, out: int) -> int:
    exponent, sign = exponent_of(left) + exponent_of(right), _sign(left) ^ _sign(right)
    if precision >= 18 and _has_at_most(9, left) and _has_at_most(9, right):
        return _put(load(left, LOW) * load(right, LOW), 0, exponent, sign, out)
    first, second, result = stack(WIDE_WORDS), stack(WIDE_WORDS), stack(WIDE_WORDS)
    _widen(left, first)
    _widen(right, second)
    product(first, second, result)
    return _finish(result, exponent, sign, precision, rounding, out)


def divide(left: int, right: int, precision: int, rounding: int, out: int) -> int:
    ideal, sign = exponent_of(left) - exponent_of(right), _sign(left) ^ _sign(right)
    if _is_zero(left) or _is_zero(right):
        return 0 if _is_zero(right) else _put(0, 0, ideal, sign, out)
    first, second, rest = stack(WIDE_WORDS), stack(WIDE_WORDS), stack(WIDE_WORDS)
    _widen(left, first)
    _widen(right, second)
    zeros = count_digits(second) - count_digits(first) + precision + 1
    append_zeros(first if zeros > 0 else second, max(zeros, -zeros))
    divide_long(first, second, rest)
    if load(rest, 0):
        # The last digit will be dropped, and must show that the quotient is not exact.
        multiply_add(first, 1, int(limb(first, 0) % 5 == 0))
    else:
        while zeros >= 9 and limb(first, 0) == 0:
            drop_digits(first, 9)
            zeros -= 9
        while zeros > 0 and limb(first, 0) % 10 == 0:
            divide_short(first, 10)
            zeros -= 1
    return _finish(first, ideal - zeros, sign, precision, rounding, out)


def _divide_whole(left: int, right: int, precision: int, quotient: int, rest: int) -> bool:
    divisor = stack(WIDE_WORDS)
    if _is_zero(right) or not _align(left, right, quotient, divisor):
        return False
    divide_long(quotient, divisor, rest)
    return count_digits(quotient) <= precision


def whole_quotient(left: int, right: int, precision: int, rounding: int, out: int) -> int:
    quotient, rest = stack(WIDE_WORDS), stack(WIDE_WORDS)
    if not _divide_whole(left, right, precision, quotient, rest):
        return 0
    return _finish(quotient, 0, _sign(left) ^ _sign(right), precision, rounding, out)


def remainder(left: int, right: int, precision: int, rounding: int, out: int) -> int:
    quotient, rest = stack(WIDE_WORDS), stack(WIDE_WORDS)
    if not _divide_whole(left, right, precision, quotient, rest):
        return 0
    exponent = min(exponent_of(left), exponent_of(right))
    return _finish(rest, exponent, _sign(left), precision, rounding, out)


def quantize(number: int, exponent: int, precision: int, rounding: int, out: int) -> int:
    sign, excess, flags = _sign(number), exponent - exponent_of(number), 0
    if _is_zero(number):
        return _put(0, 0, exponent, sign, out)
    if precision >= 18 and 0 < excess <= 18 and _has_at_most(18, number):
        kept, unit = load(number, LOW) // ten_to(excess), ten_to(excess)
        dropped = classify(2 * (load(number, LOW) - kept * unit), unit)
        kept += int(_rounds_up(dropped, kept % 10, sign, rounding))
        flags = ROUNDED if dropped == EXACT else ROUNDED | INEXACT
        return flags | DONE if _put(kept, 0, exponent, sign, out) else 0
    wide = stack(WIDE_WORDS)
    _widen(number, wide)
    if excess > 0:
        flags = _round_off(wide, excess, sign, rounding)
    else:
        append_zeros(wide, min(-excess, MAX_DIGITS))
    low, high = to_halves(wide)
    fits = count_digits(wide) <= precision and _put(low, high, exponent, sign, out)
    return flags | DONE if fits else 0


def compare(left: int, right: int) -> int:
    """Below, at or above 0."""
    exponent = min(exponent_of(left), exponent_of(right))
    one, other = _short(left, exponent), _short(right, exponent)
    if one != _SHORT and other != _SHORT:
        return one - other
    one = 0 if _is_zero(left) else 1 - 2 * _sign(left)
    other = 0 if _is_zero(right) else 1 - 2 * _sign(right)
    if one != other or one == 0:
        return one - other
    first, second = stack(WIDE_WORDS), stack(WIDE_WORDS)
    if not _align(left, right, first, second):  # so they differ by more than their digits can
        return one * (exponent_of(left) - exponent_of(right))
    return one * order(first, second)


def without_trailing_zeros(number: int, out: int) -> None:
    """The one spelling that all equal numbers share, but for the sign of zero."""
    wide, exponent = stack(WIDE_WORDS), 0 if _is_zero(number) else exponent_of(number)
    _widen(number, wide)
    while load(wide, 0) and limb(wide, 0) % 10 == 0:
        divide_short(wide, 10)
        exponent += 1
    low, high = to_halves(wide)
    _put(low, high, exponent, _sign(number), out)


def write_rank(low: int, high: int, tail: int, out: int) -> None:
    """Three signed words that sort as the numbers do, and are the same for equal numbers.

    They are the place of the first digit, and the digits moved to the left of 38 places.
    """
    wide, sign = stack(WIDE_WORDS), 1 - 2 * (tail & 1)
    from_halves(low, high, wide)
    digits = count_digits(wide)
    append_zeros(wide, MAX_DIGITS - digits)
    low, high = to_halves(wide)
    store(out, 0, sign * ((tail >> 1) + digits) if digits else 0)
    store(out, 1, sign * (high - _MIDDLE) if digits else 0)
    store(out, 2, sign * (low - _MIDDLE) if digits else 0)


def to_float(number: int) -> float:
    exponent = exponent_of(number)
    if _has_at_most(15, number) and -18 <= exponent <= 0:  # both are exact, so one rounding
        size = float(load(number, LOW)) / float(ten_to(-exponent))
        return -size if _sign(number) else size
    text = stack(DECIMAL_BYTES)
    length = write_decimal(load(number, LOW), load(number, HIGH), load(number, TAIL), text)
    bits, _ = parse_float(text, length)
    return as_float(bits)


def parse_decimal(start: int, size: int, out: int) -> bool:
    """Whether the text is plain enough to be read here. Python may accept other spellings."""
    at, end = start, start + size
    sign = int(size > 0 and byte(at) == ord("-"))
    at += int(size > 0 and (sign == 1 or byte(at) == ord("+")))
    first, point, low, high = at, 0, 0, 0
    while at < end:
        if is_digit(byte(at)):
            if high or not is_below(low, _SHORT):
                if not is_below(high, _SHORT):
                    return False
                high, low = high * 10 + low // _SHORT, low % _SHORT
            low = low * 10 + byte(at) - ord("0")
        elif byte(at) == ord(".") and not point:
            point = at + 1
        else:
            break
        at += 1
    exponent = point - at if point else 0
    if at - first == int(point != 0):
        return False
    if at < end:
        if byte(at) | 32 != ord("e") or not 1 < end - at < 8 or byte(at + 1) == ord(" "):
            return False
        written, verdict = parse_any_int(at + 1, end - at - 1)
        if verdict != OK:
            return False
        exponent += written
    return _put(low, high, exponent, sign, out) != 0


def _write_coefficient(low: int, high: int, out: int) -> int:
    if not high:
        return write_digits(low, 0, False, out)
    size, digits = write_digits(high, 0, False, out), digits_in_word(low)
    fill(out + size, ord("0"), HALF_DIGITS)
    write_digits(low, 0, False, out + size + HALF_DIGITS - digits)
    return size + HALF_DIGITS


def write_plain(low: int, high: int, tail: int, out: int) -> int:
    """Write a decimal in the format `f`. Returns its size, or 0 if it needs too many zeros."""
    exponent, sign = (tail >> 1) - BIAS, tail & 1
    if not -MAX_ZEROS <= exponent <= MAX_ZEROS:
        return 0
    if not high and exponent <= 0:
        return write_digits(low, -exponent, sign == 1, out)
    set_byte(out, ord("-"))
    start = out + sign
    digits = _write_coefficient(low, high, start)
    if exponent >= 0:
        fill(start + digits, ord("0"), exponent)
        return sign + digits + (exponent if low | high else 0)
    zeros = max(1 - exponent - digits, 0)
    copy(start + zeros, start, digits)
    fill(start, ord("0"), zeros)
    point = start + zeros + digits + exponent
    copy(point + 1, point, -exponent)
    set_byte(point, ord("."))
    return sign + zeros + digits + 1


def write_decimal(low: int, high: int, tail: int, out: int) -> int:
    """Write a decimal as `str` does."""
    exponent, sign = (tail >> 1) - BIAS, tail & 1
    if -6 <= exponent <= 0:
        return write_plain(low, high, tail, out)
    digits = digits_in_word(high) + HALF_DIGITS if high else digits_in_word(low)
    if exponent < 0 and exponent + digits > -6:
        return write_plain(low, high, tail, out)
    size = write_plain(low, high, 2 * (BIAS + 1 - digits) + sign, out)
    exponent += digits - 1
    set_byte(out + size, ord("E"))
    set_byte(out + size + 1, ord("+"))
    size += 1 + int(exponent >= 0)
    return size + write_int(exponent, out + size)
