"""Whole numbers of up to 126 decimal digits, for the coefficients of decimals that outgrow a word.

A wide number takes `WIDE_WORDS` words: a count, and then that many limbs of nine digits each, the
lowest first. The highest limb is never 0, so zero has no limbs. The product of two limbs fits a
word, and a power of ten is a shift by whole limbs and one short multiplication.

No routine checks for room. Its caller must know that the result has at most `MAX_DIGITS` digits.
"""

from headrace._engine.native.backend.memory import Words
from headrace._engine.native.backend.primitives import copy, inline, is_below, load, stack, store

WIDE_WORDS, MAX_DIGITS = 16, 126
EXACT, BELOW_HALF, HALF, ABOVE_HALF = range(4)
"""How the digits that were dropped compare with half a unit of the last one that was kept."""

_BASE = 10**9
_powers = Words([(10**n + 2**63) % 2**64 - 2**63 for n in range(20)])
_POWERS = _powers.address


@inline
def ten_to(exponent: int) -> int:
    """Return a power of ten as an unsigned word, for an exponent of up to 19."""
    return load(_POWERS, exponent)


def digits_in_word(number: int) -> int:
    """Zero has one digit. The number is unsigned, and below 10 to the 19th."""
    count = 1
    while count < 19 and not is_below(number, ten_to(count)):
        count += 1
    return count


@inline
def limb(wide: int, index: int) -> int:
    return load(wide, index + 1) if index < load(wide, 0) else 0


def _trim(wide: int, count: int) -> None:
    while count and not load(wide, count):
        count -= 1
    store(wide, 0, count)


def from_halves(low: int, high: int, wide: int) -> None:
    """Each half has 19 digits."""
    store(wide, 1, low % _BASE)
    store(wide, 2, low // _BASE % _BASE)
    store(wide, 3, low // _BASE // _BASE + high % 100_000_000 * 10)
    store(wide, 4, high // 100_000_000 % _BASE)
    store(wide, 5, high // 100_000_000 // _BASE)
    _trim(wide, 5)


def to_halves(wide: int) -> tuple[int, int]:
    low = limb(wide, 0) + (limb(wide, 1) + limb(wide, 2) % 10 * _BASE) * _BASE
    return low, limb(wide, 2) // 10 + (limb(wide, 3) + limb(wide, 4) * _BASE) * 100_000_000


def count_digits(wide: int) -> int:
    """Zero has none."""
    count = load(wide, 0)
    return 9 * (count - 1) + digits_in_word(load(wide, count)) if count else 0


def multiply_add(wide: int, factor: int, carry: int) -> None:
    """Multiply by a number of up to the base, and add a limb."""
    count = load(wide, 0)
    for n in range(count):
        carry += load(wide, n + 1) * factor
        store(wide, n + 1, carry % _BASE)
        carry //= _BASE
    store(wide, count + 1, carry)
    _trim(wide, count + 1)


def divide_short(wide: int, divisor: int) -> int:
    """Divide by a limb, and return the remainder."""
    count, rest = load(wide, 0), 0
    for n in range(count):
        rest = rest * _BASE + load(wide, count - n)
        store(wide, count - n, rest // divisor)
        rest %= divisor
    _trim(wide, count)
    return rest


def append_zeros(wide: int, zeros: int) -> None:
    count, limbs = load(wide, 0), zeros // 9
    if count and limbs:
        copy(wide + 8 + 8 * limbs, wide + 8, 8 * count)
        for n in range(limbs):
            store(wide, n + 1, 0)
        store(wide, 0, count + limbs)
    multiply_add(wide, ten_to(zeros % 9), 0)


def drop_digits(wide: int, digits: int) -> int:
    """Drop one or more of the lowest digits, and say how they compare with a half."""
    count, limbs, below = load(wide, 0), (digits - 1) // 9, 0
    if limbs >= count:
        store(wide, 0, 0)
        return BELOW_HALF if count else EXACT
    for n in range(limbs):
        below |= load(wide, n + 1)
    for n in range(count - limbs):
        store(wide, n + 1, load(wide, n + 1 + limbs))
    store(wide, 0, count - limbs)
    unit = ten_to(digits - 9 * limbs)
    return classify(2 * divide_short(wide, unit) + int(below != 0), unit)


@inline
def classify(twice_rest: int, unit: int) -> int:
    if twice_rest < unit:
        return BELOW_HALF if twice_rest else EXACT
    return HALF if twice_rest == unit else ABOVE_HALF


def order(left: int, right: int) -> int:
    """Below, at or above 0."""
    count = load(left, 0)
    if count != load(right, 0):
        return count - load(right, 0)
    while count and load(left, count) == load(right, count):
        count -= 1
    return load(left, count) - load(right, count)


def add_to(wide: int, other: int, sign: int) -> None:
    """Add the other number times 1 or -1. The result must not be negative."""
    count, carry = max(load(wide, 0), load(other, 0)), 0
    for n in range(count):
        total = limb(wide, n) + sign * limb(other, n) + carry
        carry = int(total >= _BASE) - int(total < 0)
        store(wide, n + 1, total - carry * _BASE)
    store(wide, count + 1, carry)
    _trim(wide, count + 1)


def product(left: int, right: int, out: int) -> None:
    count = load(left, 0) + load(right, 0)
    for n in range(count):
        store(out, n + 1, 0)
    for n in range(load(left, 0)):
        carry = 0
        for m in range(load(right, 0)):
            carry += load(out, n + m + 1) + load(left, n + 1) * load(right, m + 1)
            store(out, n + m + 1, carry % _BASE)
            carry //= _BASE
        store(out, n + load(right, 0) + 1, carry)
    _trim(out, count)


def roughly(wide: int) -> float:
    size = 0.0
    for n in range(load(wide, 0)):
        size = size * 1e9 + float(load(wide, load(wide, 0) - n))
    return size


def divide_long(wide: int, divisor: int, rest: int) -> None:
    """Make `wide` the quotient and `rest` the remainder. The divisor is not 0."""
    count, part, size = load(wide, 0), stack(WIDE_WORDS), roughly(divisor)
    store(rest, 0, 0)
    if load(divisor, 0) == 1:
        multiply_add(rest, 0, divide_short(wide, load(divisor, 1)))
        return
    for n in range(count):
        multiply_add(rest, _BASE, load(wide, count - n))
        # Floats give each limb to within a thousandth, so this is the limb or one less.
        digit = max(int(roughly(rest) / size - 0.001), 0)
        copy(part, divisor, 8 + 8 * load(divisor, 0))
        multiply_add(part, digit, 0)
        add_to(rest, part, -1)
        if order(rest, divisor) >= 0:
            add_to(rest, divisor, -1)
            digit += 1
        store(wide, count - n, digit)
    _trim(wide, count)
