"""Floats of 16 or more digits, such as any quotient has, to and from text without big numbers.

`power` is a power of ten that a float holds exactly. A fused multiply-add gives the rounding error
of a product with it, so the distance between a float and a decimal is known almost exactly. The
decimal stands for the float if that distance is under half the gap to the next float. Where that
is too close to call, or the float is a power of two, whose two gaps differ, CPython decides.
"""

from headrace._engine.native.backend.primitives import as_bits, as_float, fma, inline, rint

UNKNOWN, TOO_SHORT = -1, -2
_FRACTION_BITS = (1 << 52) - 1
_SURELY_LESS, _SURELY_MORE = 0.499999, 0.500001


@inline
def _gap_at(size: float) -> float:
    """0 for a power of two."""
    return as_float(as_bits(size) + 1) - size if as_bits(size) & _FRACTION_BITS else 0.0


def nearest_digits(size: float, power: float) -> int:
    """The whole number nearest to `size * power`, if it reads back as `size` over `power`."""
    product, gap = size * power, _gap_at(size) * power
    rest = product - rint(product) + fma(size, power, -product)
    distance = abs(rest - rint(rest))
    if gap == 0.0 or distance > _SURELY_LESS:
        return UNKNOWN
    if distance < _SURELY_LESS * gap:
        return int(rint(product)) + int(rint(rest))
    return TOO_SHORT if distance > _SURELY_MORE * gap else UNKNOWN


def nearest_quotient(digits: int, power: float) -> float:
    """`digits / power`, correctly rounded, or 0 if that is not sure. `digits` is below 2**62."""
    high = float(digits)
    low, size = float(digits - int(high)), high / power
    size += (fma(-size, power, high) + low) / power
    distance = abs(fma(-size, power, high) + low)
    return size if distance < _SURELY_LESS * _gap_at(size) * power else 0.0
