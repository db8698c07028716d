"""`math.fsum` and the `statistics` module. Python does the sums of what is not all of one type."""

import math
import statistics
from collections.abc import Iterable
from functools import partial
from typing import Any

from headrace._engine.native.backend.ir import FALSE, TRUE, float_bits
from headrace._engine.native.compiler import arithmetic, lists
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.recipes import in_place_of
from headrace._engine.native.compiler.registry import function
from headrace._engine.native.compiler.values import Scalar, Value
from headrace._engine.native.library import statistics as routines
from headrace._engine.native.types import DECIMAL, FLOAT, INT, join

_SPREADS = {
    statistics.pvariance: (0, FALSE),
    statistics.variance: (1, FALSE),
    statistics.pstdev: (0, TRUE),
    statistics.stdev: (1, TRUE),
}
"""What each takes from the count for its divisor, and whether it is a square root."""


def _summary(real: Any, c: Compiler, items: Value, /) -> Value:
    b, values = c.b, lists.copied(c, items)
    start, count, type_ = lists.in_memory(c, values)
    lost, is_root = _SPREADS.get(real, (0, FALSE))
    is_float = type_ is FLOAT or real is math.fsum or is_root == TRUE
    result = FLOAT if is_float else join(INT, FLOAT)
    if type_ is DECIMAL and real is not math.fsum:
        result = DECIMAL
    in_python = partial(c.ask_python, real, [values], result)
    if type_ is not FLOAT and (type_ is not INT or real is math.fsum):
        return in_python()
    given = start, count, TRUE if type_ is FLOAT else FALSE
    if real in _SPREADS:
        bits, outcome = b.call_for_pair(routines.variance, *given, b.sub(count, lost), is_root)
    else:
        bits, outcome = b.call_for_pair(routines.mean, *given, 1 if real is math.fsum else count)
    number, is_usual = Scalar(FLOAT, (bits,)), b.test("ne", outcome, routines.UNUSUAL)
    if real is math.fsum:  # the sign of whose zero depends on Python's version
        is_usual = b.both(is_usual, b.test("ne", bits, 0))
    if is_float:
        return c.choose(is_usual, lambda: number, in_python)

    def whole_if_exact() -> Value:
        whole = arithmetic.truncated(c, c.real(number))
        is_whole = b.value(f"fcmp oeq double {c.real(whole)}, {c.real(number)}")
        is_exact = b.both(is_whole, b.test("eq", outcome, routines.EXACT))
        return c.choose(is_exact, lambda: whole, lambda: number)

    is_small = b.test("ult", b.op("and", bits, 2**63 - 1), float_bits(2.0**53))
    return c.choose(b.both(is_usual, is_small), whole_if_exact, in_python)


for _real in (math.fsum, statistics.mean, *_SPREADS):
    function(_real)(partial(_summary, _real))


# No numbers at all are a side exit, so that the error is Python's own.


@in_place_of(statistics.fmean)
def _fmean(data: Iterable[Any]) -> float:
    numbers = list(data)
    if not numbers:
        raise NotImplementedError from None
    return math.fsum(numbers) / len(numbers)


@in_place_of(statistics.median)
def _median(data: Iterable[Any]) -> Any:
    ordered = sorted(data)
    if not ordered:
        raise NotImplementedError from None
    middle = len(ordered) // 2
    return ordered[middle] if len(ordered) % 2 else (ordered[middle - 1] + ordered[middle]) / 2
