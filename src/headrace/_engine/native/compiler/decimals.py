"""`Decimal`: its constructor, operators, comparisons and methods. `library.decimals` does the sums.

The precision and the rounding mode are constants of the compiled code. They come from the thread's
context or from a constant `Context`, and the code is compiled again if they change. Under a context
that traps rounding, or that has more than 38 digits or narrow limits, the interpreter does the
arithmetic.

The routines note in a word which flags Python would have set, and the kernel sets those in the
context when it returns. A flag is never cleared, so it does no harm that a call which is taken back
has set one: the interpreter sets it too.
"""

import decimal
from collections.abc import Callable
from decimal import Context, Decimal
from functools import partial
from typing import Any, NamedTuple

from headrace._engine.native import types
from headrace._engine.native.backend.ir import Flag, Word
from headrace._engine.native.backend.memory import Words
from headrace._engine.native.compiler import comparison
from headrace._engine.native.compiler.context import Compiler, Pending
from headrace._engine.native.compiler.registry import function, method
from headrace._engine.native.compiler.text_writer import written
from headrace._engine.native.compiler.values import (
    NONE,
    ZERO,
    Known,
    Mismatch,
    NotCompilable,
    Scalar,
    Value,
)
from headrace._engine.native.library import decimals
from headrace._engine.native.library.decimals import BIAS, DECIMAL_BYTES, MAX_DIGITS
from headrace._engine.native.types import BOOL, DECIMAL, INT

_UNUSUAL = "has a Decimal of more than 38 digits, or one that raises"
_ROUNDINGS = [
    f"ROUND_{name}"
    for name in ("UP", "DOWN", "CEILING", "FLOOR", "HALF_UP", "HALF_DOWN", "HALF_EVEN", "05UP")
]
_SIGNALS = {
    decimals.ROUNDED: decimal.Rounded,
    decimals.INEXACT: decimal.Inexact,
    decimals.MIXED_WITH_FLOAT: decimal.FloatOperation,
}
_ROUTINES = {
    "+": decimals.add,
    "-": decimals.add,
    "*": decimals.multiply,
    "/": decimals.divide,
    "//": decimals.whole_quotient,
    "%": decimals.remainder,
}
_CONTEXT_METHODS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
_CONTEXT_METHODS |= {"divide_int": "//", "remainder": "%"}


class _Flags(Pending):
    """The flags that compiled code has raised in one context, and Python has yet to set."""

    def __init__(self, context: Callable[[], Context]) -> None:
        self._context = context
        self.words = Words([0])

    def flush(self) -> None:
        raised, self.words.values[0] = self.words.values[0], 0
        for bit, signal in _SIGNALS.items() if raised > decimals.DONE else ():
            if raised & bit:
                self._context().flags[signal] = True


class _Rules(NamedTuple):
    precision: int
    rounding: int
    flags: int
    """The address of the word for them."""


def _settings(context: Context) -> tuple[int, str] | None:
    """The precision and the rounding mode, if nothing else about the context could matter."""
    is_wide = min(context.Emax, -context.Emin) > 2 * decimals.MAX_EXPONENT
    is_quiet = not any(map(context.traps.__getitem__, _SIGNALS.values()))
    is_plain = is_wide and is_quiet and context.capitals and not context.clamp
    return (context.prec, context.rounding) if is_plain else None


def _rules(c: Compiler, given: Value = NONE) -> _Rules:
    own = c.known(given, Context, type(None))
    context = decimal.getcontext if own is None else lambda: own
    if own is not None:
        c.assumptions.private(own)
    settings = c.assumptions.unchanged(lambda: _settings(context()), (Context, id(own)))
    if settings is None:
        raise NotCompilable("uses a Decimal under an unusual context")
    flags = c.pending.setdefault((Context, id(own)), _Flags(context))
    assert isinstance(flags, _Flags)
    return _Rules(settings[0], _ROUNDINGS.index(settings[1]), flags.words.address)


def _raise_flags(c: Compiler, rules: _Rules, flags: Word) -> None:
    c.b.store(rules.flags, 0, c.b.op("or", c.b.load(rules.flags), flags))


def _result(c: Compiler, rules: _Rules | None, routine: Callable[..., int], *given: Word) -> Value:
    """Without `rules`, the operation sets no flags."""
    if rules and rules.precision > MAX_DIGITS:
        raise NotCompilable("uses a Decimal under a context of more than 38 digits")
    out = c.b.stack(DECIMAL.width)
    outcome = c.b.call(routine, *given, out)
    c.expect(c.b.test("ne", outcome, 0), _UNUSUAL)
    if rules:
        _raise_flags(c, rules, outcome)
    return c.load(DECIMAL, out)


def _words(c: Compiler, number: Value) -> tuple[Word, ...]:
    """Return the words of a decimal, or of the decimal that an integer stands for."""
    if c.class_of(number) is Decimal:
        return c.words(number, Decimal)
    b, whole = c.b, c.whole(number)
    is_negative = b.test("slt", whole, 0)
    return b.select(is_negative, b.sub(0, whole), whole), 0, b.add(b.widen(is_negative), 2 * BIAS)


def _negated(c: Compiler, words: tuple[Word, ...]) -> tuple[Word, ...]:
    return *words[:2], c.b.op("xor", words[2], 1)


def _exponent(c: Compiler, number: Value) -> Word:
    return c.b.sub(c.b.op("lshr", _words(c, number)[2], 1), BIAS)


@function(Decimal)
def _decimal(c: Compiler, value: Value = ZERO) -> Value:
    cls = c.class_of(value)
    if cls is type(None):
        c.fail(TypeError)
    if cls in (Decimal, int, bool):
        return Scalar(DECIMAL, _words(c, value))
    in_python = partial(c.ask_python, Decimal, [value], DECIMAL)
    if cls is not str:
        return in_python()
    if isinstance(value, Known) and (constant := _constant(c.known(value))):
        return constant
    out = c.b.stack(DECIMAL.width)
    is_read = c.b.call(decimals.parse_decimal, *c.string(value), out)
    return c.choose(is_read, lambda: c.load(DECIMAL, out), in_python)


def _constant(spelling: str | float) -> Value | None:
    """The decimal if it has a native type. No context of the job's has a part in making it."""
    number = Decimal(spelling, Context(traps=[]))
    try:
        types.type_of(number)
    except types.NoNativeType:
        return None
    return Known(number)


def binary(c: Compiler, symbol: str, left: Value, right: Value, context: Value = NONE) -> Value:
    if not {c.class_of(left), c.class_of(right)} <= {Decimal, int, bool}:
        raise Mismatch(f"has {c.name_of(left)} {symbol} {c.name_of(right)}")
    if symbol == "**":
        return c.ask_python(pow, [left, right], DECIMAL)
    if symbol not in _ROUTINES:
        c.fail(TypeError)
    rules, second = _rules(c, context), _words(c, right)
    operands = _words(c, left), _negated(c, second) if symbol == "-" else second
    return _result(c, rules, _ROUTINES[symbol], *map(c.on_stack, operands), *rules[:2])


def _with_sign(c: Compiler, words: tuple[Word, ...], context: Value = NONE) -> Value:
    """A sign before a number adds it to a zero with the same exponent, which rounds it."""
    zero = Scalar(DECIMAL, (0, 0, c.b.op("and", words[2], -2)))
    return binary(c, "+", zero, Scalar(DECIMAL, words), context)


def signed(c: Compiler, is_minus: bool, number: Value) -> Value:
    words = _words(c, number)
    return _with_sign(c, _negated(c, words) if is_minus else words)


def absolute(c: Compiler, number: Value) -> Value:
    return _with_sign(c, _words(c, _copy_abs(c, number)))


def is_true(c: Compiler, number: Value) -> Flag:
    return c.b.test("ne", c.b.op("or", *_words(c, number)[:2]), 0)


def compared(c: Compiler, relation: str, real: Callable[..., Any], *pair: Value) -> Value:
    """Compare two numbers, of which at least one is a decimal."""
    operands = []
    for each in pair:
        if c.class_of(each) is float:
            if not (exact := isinstance(each, Known) and _constant(c.known(each))):
                return c.ask_python(real, pair, BOOL)
            _raise_flags(c, _rules(c), decimals.MIXED_WITH_FLOAT)
            each = exact
        operands.append(_words(c, each))
    return c.a_bool(c.b.test(relation, c.b.call(decimals.compare, *map(c.on_stack, operands)), 0))


def _quantized(
    c: Compiler, number: Value, exponent: Word, rounding: Value = NONE, context: Value = NONE
) -> Value:
    rules = _rules(c, context)
    given = c.on_stack(_words(c, number)), exponent, rules.precision
    return _result(c, rules, decimals.quantize, *given, _rounding(c, rounding, rules))


def _rounding(c: Compiler, name: Value, rules: _Rules) -> int:
    if name == NONE:
        return rules.rounding
    if c.known(name, str) not in _ROUNDINGS:
        c.fail(TypeError)
    return _ROUNDINGS.index(c.known(name))


@method("quantize", Decimal)
def _quantize(
    c: Compiler, number: Value, /, exp: Value, rounding: Value = NONE, context: Value = NONE
) -> Value:
    return _quantized(c, number, _exponent(c, exp), rounding, context)


def _rescaled(c: Compiler, number: Value, exponent: Word, rounding: int) -> Value:
    """As `quantize`, where Python minds no precision and sets no flag."""
    at = c.on_stack(_words(c, number))
    return _result(c, None, decimals.quantize, at, exponent, MAX_DIGITS, rounding)


def to_int(c: Compiler, number: Value, rounding: int = decimals.DOWN) -> Value:
    b, (low, high, tail) = c.b, _words(c, _rescaled(c, number, 0, rounding))
    c.expect(b.both(b.test("eq", high, 0), b.test("sge", low, 0)), "has too large a Decimal")
    return c.an_int(b.select(b.test("eq", b.op("and", tail, 1), 0), low, b.sub(0, low)))


def to_float(c: Compiler, number: Value) -> Value:
    return c.a_float(c.b.call(decimals.to_float, c.on_stack(_words(c, number))))


def rounded(c: Compiler, number: Value, digits: Value) -> Value:
    if digits == NONE:
        return to_int(c, number, decimals.HALF_EVEN)
    is_near = c.b.test("ult", c.b.op("add", c.whole(digits), BIAS), 2 * BIAS)
    c.expect(is_near, _UNUSUAL)
    return _quantized(c, number, c.b.sub(0, c.whole(digits)))


@method("to_integral_value", Decimal)
@method("to_integral", Decimal)
def _to_integral(c: Compiler, number: Value, /, rounding: Value = NONE) -> Value:
    exponent = c.b.intrinsic("i64", "smax.i64", ("i64", _exponent(c, number)), ("i64", 0))
    return _rescaled(c, number, exponent, _rounding(c, rounding, _rules(c)))


def canonical_words(c: Compiler, number: Value) -> tuple[Word, ...]:
    """The words of the number without its trailing zeros."""
    out = c.b.stack(DECIMAL.width)
    c.b.call(decimals.without_trailing_zeros, c.on_stack(_words(c, number)), out)
    return c.b.load_all(out, DECIMAL.width)


@method("normalize", Decimal)
def _normalize(c: Compiler, number: Value, /) -> Value:
    # A product with 1 is rounded, and unlike a sum with 0 it keeps the sign of a zero.
    result = Scalar(DECIMAL, canonical_words(c, binary(c, "*", number, Known(1))))
    c.expect(c.b.test("sle", _exponent(c, result), decimals.MAX_EXPONENT), _UNUSUAL)
    return result


@method("copy_abs", Decimal)
def _copy_abs(c: Compiler, number: Value, /) -> Value:
    low, high, tail = _words(c, number)
    return Scalar(DECIMAL, (low, high, c.b.op("and", tail, -2)))


@method("copy_negate", Decimal)
def _copy_negate(c: Compiler, number: Value, /) -> Value:
    return Scalar(DECIMAL, _negated(c, _words(c, number)))


@method("is_zero", Decimal)
def _is_zero(c: Compiler, number: Value, /) -> Value:
    return comparison.negated(c, c.a_bool(is_true(c, number)))


@method("is_signed", Decimal)
def _is_signed(c: Compiler, number: Value, /) -> Value:
    return Scalar(BOOL, (c.b.op("and", _words(c, number)[2], 1),))


def shown(c: Compiler, number: Value) -> Value:
    require_capitals(c)
    return written(c, decimals.write_decimal, DECIMAL_BYTES, *_words(c, number))


def require_capitals(c: Compiler) -> None:
    """A context may ask for a small `e` before the exponent."""
    if not c.assumptions.unchanged(lambda: decimal.getcontext().capitals, (Context, "capitals")):
        raise NotCompilable("uses a Decimal under an unusual context")


def fixed(c: Compiler, number: Value, places: int | None, is_percent: bool) -> Value:
    """The digits for the formats `f` and `%`."""
    low, high, tail = _words(c, number)
    number = Scalar(DECIMAL, (low, high, c.b.add(tail, 4 * is_percent)))
    if places is not None:
        number = _rescaled(c, number, -places, _rules(c).rounding)
    return written(c, decimals.write_plain, DECIMAL_BYTES, *_words(c, number))


def _of_context(symbol: str, c: Compiler, context: Value, left: Value, right: Value, /) -> Value:
    return binary(c, symbol, left, right, context)


@method("quantize", Context)
def _quantize_in(c: Compiler, context: Value, number: Value, like: Value, /) -> Value:
    return _quantized(c, number, _exponent(c, like), NONE, context)


@method("create_decimal", Context)
def _create(c: Compiler, context: Value, value: Value, /) -> Value:
    if c.class_of(value) is str:  # for which it accepts fewer spellings than `Decimal` does
        out = c.b.stack(DECIMAL.width)
        c.expect(c.b.call(decimals.parse_decimal, *c.string(value), out), _UNUSUAL)
        value = c.load(DECIMAL, out)
    return binary(c, "*", value, Known(1), context)


def _in_python(name: str, result: types.Type, c: Compiler, /, *given: Value) -> Value:
    return c.ask_python(getattr(Decimal, name), given, result)


for _name, _symbol in _CONTEXT_METHODS.items():
    method(_name, Context)(partial(_of_context, _symbol))
for _name in ("is_finite", "is_infinite", "is_nan"):
    method(_name, Decimal)(lambda c, number, /, _name=_name: Known(_name == "is_finite"))
for _name in ("sqrt", "ln", "log10", "exp", "scaleb", "copy_sign", "max", "min", "compare", "fma"):
    method(_name, Decimal)(partial(_in_python, _name, DECIMAL))
method("adjusted", Decimal)(partial(_in_python, "adjusted", INT))
