"""Numbers to and from text, and the arithmetic that needs more than an instruction.

A parser returns the number and `OK`, `INVALID` if Python surely refuses the text, or `UNSURE`.
"""

from headrace._engine.native.backend.ir import float_bits
from headrace._engine.native.backend.memory import Words
from headrace._engine.native.backend.primitives import (
    as_bits,
    as_float,
    byte,
    c_float,
    c_word,
    copy,
    floor,
    fma,
    inline,
    is_below,
    load,
    rint,
    set_byte,
    stack,
)
from headrace._engine.native.library.long_floats import TOO_SHORT, nearest_digits, nearest_quotient

OK, INVALID, UNSURE = range(3)
MAX_EXACT_POWER = 22
NUMBER_BYTES = 48
"""No number that is written here is longer."""

_powers = Words([float_bits(float(10**n)) for n in range(MAX_EXACT_POWER + 1)])
_POWERS = _powers.address
_ZEROS = 0x3030303030303030
_SIGN = 1 << 63
_ADD_DOT_0 = 2


def _bits_of(characters: bytes) -> tuple[int, int]:
    bits = sum(1 << each for each in set(characters))
    return bits % 2**64, bits >> 64


_INT_LOW, _INT_HIGH = _bits_of(bytes(range(33)) + b"0123456789+-_")
_FLOAT_LOW, _FLOAT_HIGH = _bits_of(bytes(range(33)) + b"0123456789+-_.eEinfatyINFATY")


@inline
def _power(exponent: int) -> float:
    return as_float(load(_POWERS, exponent))


@inline
def is_digit(letter: int) -> bool:
    return is_below(letter - ord("0"), 10)


@inline
def _digits(start: int, count: int) -> int:
    """One to eight digits at once, or a negative number if they are not all digits."""
    word = (load(start, 0) ^ _ZEROS) << (64 - 8 * count)
    wrong = (word | word + 0x0606060606060606) & 0xF0F0F0F0F0F0F0F0
    word = (word * 2561 >> 8) & 0x00FF00FF00FF00FF
    word = (word * 6553601 >> 16) & 0x0000FFFF0000FFFF
    return -1 if wrong else word * 42949672960001 >> 32


@inline
def parse_int(start: int, size: int) -> tuple[int, int]:
    if is_below(size - 1, 8):
        low = _digits(start, size)
        if low >= 0:
            return low, OK
    elif is_below(size - 1, 16):
        high, low = _digits(start, size - 8), _digits(start + size - 8, 8)
        if high | low >= 0:
            return high * 100_000_000 + low, OK
    return parse_any_int(start, size)


def _verdict(start: int, size: int, low: int, high: int) -> int:
    """Judge text that is no plain number. The two words hold the ASCII that might be valid."""
    hope = 0  # a number has a digit, or the f of "inf", or both ends of "nan"
    for n in range(size):
        letter = byte(start + n)
        if letter < 0x80 and (low if letter < 64 else high) >> (letter & 63) & 1 == 0:
            return INVALID
        if letter >= 0x80 or is_digit(letter) or letter | 32 == ord("f"):
            hope = 2
        hope += int(letter | 32 == ord("n"))
    return UNSURE if hope >= 2 else INVALID


def _without_blanks(start: int, end: int) -> tuple[int, int]:
    while start < end and byte(start) == 32:
        start += 1
    while start < end and byte(end - 1) == 32:
        end -= 1
    return start, end


def parse_any_int(start: int, size: int) -> tuple[int, int]:
    at, end = _without_blanks(start, start + size)
    is_negative = at < end and byte(at) == ord("-")
    at += int(is_negative or (at < end and byte(at) == ord("+")))
    number, count = 0, end - at
    while at < end and is_digit(byte(at)):
        number, at = number * 10 + byte(at) - ord("0"), at + 1
    if at == end and 0 < count <= 19 and number >= 0:
        return -number if is_negative else number, OK
    return 0, _verdict(start, size, _INT_LOW, _INT_HIGH)


def parse_float(start: int, size: int) -> tuple[int, int]:
    first, end = _without_blanks(start, start + size)
    is_negative = first < end and byte(first) == ord("-")
    at = first + int(is_negative or (first < end and byte(first) == ord("+")))
    mantissa, digits, point = 0, 0, 0
    while at < end:
        if is_digit(byte(at)):
            mantissa, digits = mantissa * 10 + byte(at) - ord("0"), digits + 1
        elif byte(at) == ord(".") and not point:
            point = at + 1
        else:
            break
        at += 1
    exponent = point - at if point else 0
    if 1 < end - at < 7 and byte(at) | 32 == ord("e") and byte(at + 1) != 32:
        written, verdict = parse_any_int(at + 1, end - at - 1)
        if verdict == OK:
            exponent, at = exponent + written, end
    if at < end or digits == 0 or end - first > 62:
        return 0, _verdict(start, size, _FLOAT_LOW, _FLOAT_HIGH)
    # Both operands are exact, so the one rounding is the right one.
    if digits <= 19 and is_below(mantissa, 1 << 53) and -MAX_EXACT_POWER <= exponent <= 22:
        number = float(mantissa)
        number = number / _power(-exponent) if exponent < 0 else number * _power(exponent)
        return as_bits(-number if is_negative else number), OK
    if digits <= 19 and 0 < mantissa < 1 << 62 and -MAX_EXACT_POWER <= exponent < 0:
        number = nearest_quotient(mantissa, _power(-exponent))
        if number != 0.0:
            return as_bits(-number if is_negative else number), OK
    text = stack(8)
    copy(text, first, end - first)
    set_byte(text + end - first, 0)
    return as_bits(c_float("PyOS_string_to_double", text, 0, 0)), OK


def write_digits(number: int, decimals: int, is_negative: bool, out: int) -> int:
    """Write an unsigned number with a point before its last digits, and return the size."""
    count, rest = 1, number // 10
    while rest:
        count, rest = count + 1, rest // 10
    count = max(count, decimals + 1)
    size = int(is_negative) + count + int(decimals > 0)
    set_byte(out, ord("-"))
    at = out + size
    for n in range(count):
        if n == decimals and n:
            at -= 1
            set_byte(at, ord("."))
        at -= 1
        set_byte(at, ord("0") + number % 10)
        number //= 10
    return size


@inline
def write_int(number: int, out: int) -> int:
    return write_digits(-number if number < 0 else number, 0, number < 0, out)


def write_float(number: float, out: int) -> int:
    """As `repr` does. No two decimals of up to 15 digits read as one float, so any is the one."""
    size, decimals = abs(number), 1
    while (size >= 1e-4 or size == 0.0) and size * _power(decimals) < 1e15:
        digits = rint(size * _power(decimals))
        if digits / _power(decimals) == size:
            whole = int(digits)
            while decimals > 1 and whole % 10 == 0:
                whole, decimals = whole // 10, decimals - 1
            return write_digits(whole, decimals, as_bits(number) < 0, out)
        decimals += 1
    if 1e-4 <= size < 1e14 and size * _power(decimals) > 1.000001e15:
        whole = nearest_digits(size, _power(decimals))
        if whole == TOO_SHORT:
            whole, decimals = nearest_digits(size, _power(decimals + 1)), decimals + 1
        if whole > 0:
            return write_digits(whole, decimals, as_bits(number) < 0, out)
    text = c_word("PyOS_double_to_string", number, ord("r"), 0, _ADD_DOT_0, 0)
    if not text:
        return 0
    length = c_word("strlen", text)
    copy(out, text, length)
    c_word("PyMem_Free", text)
    return length


def scaled(number: float, decimals: int) -> int:
    """The exact size of the number times a power of ten, rounded as Python does. -1 if large."""
    product = abs(number) * _power(decimals)
    if not product < 1e15:
        return -1
    if product - floor(product) == 0.5:  # perhaps only because the product was rounded
        error = fma(abs(number), _power(decimals), -product)
        if error != 0.0:
            return int(floor(product)) + int(error > 0.0)
    return int(rint(product))


@inline
def with_sign(size: float, sign: float) -> float:
    return as_float(as_bits(abs(size)) | as_bits(sign) & _SIGN)


def float_divmod(left: float, right: float) -> tuple[int, int]:
    """Python's `divmod`, with its results as bits. Both must be finite, and `right` not 0."""
    rest = c_float("fmod", left, right)
    quotient = (left - rest) / right
    if rest == 0.0:
        rest = with_sign(0.0, right)
    elif (right < 0.0) != (rest < 0.0):
        rest, quotient = rest + right, quotient - 1.0
    if quotient == 0.0:
        return as_bits(with_sign(0.0, left / right)), as_bits(rest)
    whole = floor(quotient)
    return as_bits(whole + 1.0 if quotient - whole > 0.5 else whole), as_bits(rest)


def int_power(base: int, exponent: int) -> tuple[int, int]:
    if not is_below(exponent, 64):
        return 0, UNSURE
    result, estimate = 1, 1.0
    for _ in range(exponent):
        result, estimate = result * base, estimate * float(base)
    return result, OK if abs(estimate) < 9e18 else UNSURE


def compensated_sum(total: float, items: int, count: int) -> float:
    """Neumaier's sum, which `sum` has used for floats since Python 3.12."""
    lost = 0.0
    for n in range(count):
        item = as_float(load(items, n))
        new = total + item
        lost += (total - new) + item if abs(total) >= abs(item) else (item - new) + total
        total = new
    return total + lost if lost != 0.0 and lost - lost == 0.0 else total
