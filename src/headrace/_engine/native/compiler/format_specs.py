"""Format specifications, such as `>10,.2f`, for text, integers, floats and decimals.

The specification must be a constant. Python first tries it on a sample of the value's class, so
one that Python refuses is never compiled, and the code here need not know which those are.
"""

import re
from decimal import Decimal
from typing import NamedTuple

from headrace._engine.native.compiler import decimals, formatting, subscripts
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.text_writer import written
from headrace._engine.native.compiler.values import NONE, Known, Value
from headrace._engine.native.library import formatting as routines
from headrace._engine.native.library import numbers

_SPECIFICATION = re.compile(
    r"(?:(?P<fill>[^\0\ud800-\udfff])?(?P<align>[<>=^]))?(?P<sign>[-+ ])?(?P<zero>0)?"
    r"(?P<width>[0-9]{1,4})?(?P<grouping>[,_])?(?:\.(?P<precision>[0-9]{1,2}))?"
    r"(?P<letter>[bdeEfFgGosxX%])?"
)
_BITS_PER_DIGIT = {"b": 1, "o": 3, "x": 4, "X": 4}
_MAX_QUICK_PLACES = 15
_ADD_DOT_0 = 2


class _Specification(NamedTuple):
    fill: str
    align: str
    plus: str
    width: int
    grouping: str
    precision: int | None
    letter: str


def _parsed(cls: type, text: str) -> _Specification | None:
    if cls not in (str, int, bool, float, Decimal) or not (found := _SPECIFICATION.fullmatch(text)):
        return None
    try:
        format(cls(1), text)
    except ValueError:
        return None
    parts = found.groupdict("")
    usual = "<" if cls is str else "=" if parts["zero"] else ">"
    spec = _Specification(
        parts["fill"] or parts["zero"] or " ",
        parts["align"] or usual,
        parts["sign"].strip("-"),
        int(parts["width"] or 0),
        parts["grouping"],
        int(parts["precision"]) if parts["precision"] else None,
        parts["letter"],
    )
    groups_more = spec.letter in _BITS_PER_DIGIT or (spec.fill, spec.align) == ("0", "=")
    return None if spec.grouping and groups_more else spec


def formatted(c: Compiler, value: Value, text: str) -> Value | None:
    """None for a specification that is left to Python."""
    spec = _parsed(c.class_of(value), text)
    if spec is None or (result := _unpadded(c, value, spec)) is None:
        return None
    b = c.b
    with c.harmless():
        if spec.plus or spec.grouping:
            start, size = c.string(result)
            marks = ord(spec.plus or "\0"), ord(spec.grouping or "\0")
            room = b.add(b.mul(size, 2), 1)
            result = written(c, routines.sign_and_group, room, start, size, *marks)
        if spec.width:
            (start, size), filler = c.string(result), c.string(Known(spec.fill))
            room, how = b.add(size, spec.width * int(filler[1])), (spec.width, ord(spec.align))
            result = written(c, routines.pad, room, start, size, *how, *filler)
    return result


def _unpadded(c: Compiler, value: Value, spec: _Specification) -> Value | None:
    cls, letter, precision = c.class_of(value), spec.letter, spec.precision
    if cls is str:
        return value if precision is None else _first_characters(c, value, precision)
    if cls in (int, bool) and letter in ("", "d"):
        return formatting.shown(c, c.an_int(c.whole(value)))
    if not letter and precision is None:
        return formatting.shown(c, value)
    suffix = Known("%" * (letter == "%"))
    if cls is Decimal:
        if letter not in ("f", "F", "%"):
            return None
        digits = decimals.fixed(c, value, precision, letter == "%")
        return formatting.concatenate(c, [digits, suffix])
    with c.harmless():
        if letter in _BITS_PER_DIGIT:
            how = _BITS_PER_DIGIT[letter], ord("A" if letter == "X" else "a")
            return written(c, routines.write_in_radix, routines.RADIX_BYTES, c.whole(value), *how)
        digits = _float_digits(c, c.real(value), letter, 6 if precision is None else precision)
    return formatting.concatenate(c, [digits, suffix])


def _first_characters(c: Compiler, string: Value, count: int) -> Value:
    return subscripts.load_slice(c, string, NONE, Known(count), NONE)


def _float_digits(c: Compiler, real: str, letter: str, precision: int) -> Value:
    b = c.b
    if letter == "%":
        real, letter = b.value(f"fmul double {real}, 100.0"), "f"

    def in_c() -> Value:
        how = ord(letter or "g"), precision, 0 if letter else _ADD_DOT_0
        return written(c, routines.write_float_as, routines.FLOAT_BYTES, real, *how)

    if letter not in ("f", "F") or precision > _MAX_QUICK_PLACES:
        return in_c()
    digits, is_negative = b.call(numbers.scaled, real, precision), b.test("slt", b.bits(real), 0)
    quick = numbers.write_digits, numbers.NUMBER_BYTES, digits, precision, is_negative
    return c.choose(b.test("sge", digits, 0), lambda: written(c, *quick), in_c)
