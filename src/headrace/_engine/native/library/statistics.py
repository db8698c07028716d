"""Sums, means and variances that are exact until one last rounding, as Python's `statistics` are.

The numbers are scaled by one power of two so that all are whole, and are added up as wide numbers.
The result is then worked out to a few more bits than a float has. Its lowest bit is set if anything
was dropped on the way, which makes the conversion to a float round as the exact result would.
"""

from headrace._engine.native.backend.primitives import (
    as_bits,
    as_float,
    c_float,
    load,
    stack,
    store,
)
from headrace._engine.native.library.wide import (
    WIDE_WORDS,
    add_to,
    divide_short,
    from_halves,
    multiply_add,
    order,
    product,
    roughly,
)

UNUSUAL, ROUNDED, EXACT = range(3)
_BIAS = 1075
"""A float is its mantissa, as a whole number, times two to its exponent's field less this."""
_MAX_SPREAD, _MAX_EXPONENT = 100, 300
"""These keep the sum of squares within a wide number, and each result a normal float."""
_MAX_COUNT = 10**9
_STEP = 29
"""A limb holds two to this power."""


def _shift(wide: int, bits: int) -> int:
    """Multiply by a power of two, rounding down. The result is 0 if that dropped nothing."""
    dropped = 0
    while bits > 0:
        multiply_add(wide, 1 << min(bits, _STEP), 0)
        bits -= min(bits, _STEP)
    while bits < 0:
        dropped |= divide_short(wide, 1 << min(-bits, _STEP))
        bits += min(-bits, _STEP)
    return dropped


def _lowest_exponent(floats: int, count: int) -> int:
    """The least exponent's field of those that are not zero, or 0 if the floats are unusual."""
    low, high = _BIAS + _MAX_EXPONENT, 0
    for n in range(count):
        if load(floats, n) << 1:
            field = load(floats, n) >> 52 & 0x7FF
            low, high = min(low, field), max(high, field)
    is_usual = low > _BIAS - _MAX_EXPONENT and high < _BIAS + _MAX_EXPONENT
    return low if is_usual and high - low <= _MAX_SPREAD else 0


def _add_up(items: int, count: int, lowest: int, total: int, squares: int) -> int:
    """Find the size of the sum and return its sign. `lowest` is 0 for integers.

    The squares are added up too, unless `squares` is 0.
    """
    one, square, negatives = stack(WIDE_WORDS), stack(WIDE_WORDS), stack(WIDE_WORDS)
    store(total, 0, 0)
    store(negatives, 0, 0)
    for n in range(count):
        word = load(items, n)
        if not lowest:
            from_halves(-word if word < 0 else word, 0, one)
        elif word << 1:
            from_halves(word & (1 << 52) - 1 | 1 << 52, 0, one)
            _shift(one, (word >> 52 & 0x7FF) - lowest)
        else:
            continue
        add_to(negatives if word < 0 else total, one, 1)
        if squares:
            product(one, one, square)
            add_to(squares, square, 1)
    if order(total, negatives) >= 0:
        add_to(total, negatives, -1)
        return 1
    add_to(negatives, total, -1)
    store(total, 0, 0)
    add_to(total, negatives, 1)
    return -1


def _low_word(wide: int) -> int:
    word = 0
    for n in range(load(wide, 0)):
        word = word * 1_000_000_000 + load(wide, load(wide, 0) - n)
    return word


def _rounded(wide: int, first: int, second: int, exponent: int, is_root: bool) -> tuple[int, int]:
    """The bits of `wide / first / second`, or of its square root, times two to the exponent."""
    if not load(wide, 0):
        return 0, EXACT
    size = (as_bits(roughly(wide) / float(first) / float(second)) >> 52) - 1023
    bits = 110 - size & -2 if is_root else 58 - size
    dropped = _shift(wide, bits)
    dropped |= divide_short(wide, first)
    dropped |= divide_short(wide, second)
    result = _low_word(wide)
    if is_root:
        root = int(c_float("sqrt", roughly(wide)))
        rest = result - root * root  # which is small, so the words may wrap around
        while rest < 0:
            root, rest = root - 1, rest + 2 * root - 1
        while rest > 2 * root:
            root, rest = root + 1, rest - 2 * root - 1
        result, dropped, bits = root, dropped | rest, (bits + 4096 >> 1) - 2048
    number = float(result | int(dropped != 0))
    outcome = EXACT if dropped == 0 and int(number) == result else ROUNDED
    return as_bits(number * as_float(1023 + exponent - bits << 52)), outcome


def mean(items: int, count: int, are_floats: bool, divisor: int) -> tuple[int, int]:
    """The bits of the sum over the divisor, and whether they are exact."""
    lowest = _lowest_exponent(items, count) if are_floats else 0
    if (are_floats and not lowest) or not 0 < divisor < _MAX_COUNT:
        return 0, UNUSUAL
    total = stack(WIDE_WORDS)
    sign = _add_up(items, count, lowest, total, 0)
    bits, outcome = _rounded(total, divisor, 1, lowest - _BIAS if are_floats else 0, False)
    return bits | int(sign < 0) << 63, outcome


def variance(
    items: int, count: int, are_floats: bool, divisor: int, is_root: bool
) -> tuple[int, int]:
    """Likewise for the sum of the squared deviations over the divisor, or for its root."""
    lowest = _lowest_exponent(items, count) if are_floats else 0
    if (are_floats and not lowest) or not 0 < divisor < _MAX_COUNT - 1:
        return 0, UNUSUAL
    total, squares, square = stack(WIDE_WORDS), stack(WIDE_WORDS), stack(WIDE_WORDS)
    store(squares, 0, 0)
    _add_up(items, count, lowest, total, squares)
    multiply_add(squares, count, 0)
    product(total, total, square)
    add_to(squares, square, -1)
    exponent = lowest - _BIAS if are_floats else 0
    return _rounded(squares, count, divisor, exponent if is_root else 2 * exponent, is_root)
