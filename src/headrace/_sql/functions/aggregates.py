"""Aggregate functions. Each is a few slots of an accumulator, and the source that updates them.

In that source `{0}` and `{1}` are the arguments, `{a}`, `{b}` and `{c}` the slots, `{A}`, `{B}` and
`{C}` those of another accumulator, and `{f}` the helper. A bag is a map from values to their
counts, which is keyed state where there may be many values.
"""

import inspect
import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, TypeVar

from headrace._sql.codegen import evaluate
from headrace._sql.errors import SqlError
from headrace._sql.expressions import (
    TRUE,
    Column,
    Expr,
    Literal,
    columns_in,
    constant,
    constants_among,
)
from headrace._sql.functions import json_functions
from headrace._sql.functions.calls import checked, lenient, literal_value, strict
from headrace._sql.functions.casts import cast, row_from, unified
from headrace._sql.functions.registry import (
    INTEGER,
    NUMBER,
    REAL,
    TEXT,
    apply,
    require_arguments,
)
from headrace._sql.runtime import frozen
from headrace._sql.types import (
    BIGINT,
    DOUBLE,
    INT,
    MAX_DIGITS,
    NULL,
    RAW,
    STRING,
    SqlType,
    array_of,
    decimal,
)

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Fold:
    """One way of working out an aggregate."""

    initial: tuple[str, ...]
    add: tuple[str, ...]
    result: Expr
    """Its columns are the slots."""
    retract: tuple[str, ...] | None = None
    merge: tuple[str, ...] | None = None
    helper: Any = None


@dataclass(frozen=True)
class AggregateCall:
    name: str
    args: tuple[Expr, ...]
    fold: Fold
    retracting_fold: Fold | None = None
    """What to use for input that takes rows back, if `fold` cannot."""
    skips_nulls: bool = True
    """Whether a row with a NULL argument is left out."""
    distinct: bool = False
    condition: Expr = TRUE
    constants: str = ""

    @property
    def type(self) -> SqlType:
        return self.fold.result.type

    @property
    def inputs(self) -> tuple[Expr, ...]:
        return (*self.args, self.condition)


AGGREGATES: dict[str, Callable[..., AggregateCall]] = {}
_COUNT = BIGINT.not_null
_JSON = SqlType("VARCHAR", False, 2000)  # as in Flink, which does not cut it either


def aggregate(name: str, *args: Expr) -> AggregateCall:
    require_arguments(name, inspect.signature(AGGREGATES[name]), args)
    return replace(AGGREGATES[name](*args), constants=constants_among(args))


def _aggregate(names: str) -> Callable[[F], F]:
    def register(build: F) -> F:
        AGGREGATES.update(dict.fromkeys(names.split(), build))
        return build

    return register


def _sums(result: Expr, *terms: str, zero: str = "0") -> Fold:
    """A count in `{a}`, and the sums of these terms in the slots after it."""
    slots = list(zip("abc", ("1", *terms), strict=False))
    return Fold(
        ("0", *[zero] * len(terms)),
        tuple(f"{{{slot}}} += {term}" for slot, term in slots),
        result,
        tuple(f"{{{slot}}} -= {term}" for slot, term in slots),
        tuple(f"{{{slot}}} += {{{slot.upper()}}}" for slot, _ in slots),
    )


def _unless_empty(value: Expr) -> Expr:
    is_empty = apply("=", Column(0, _COUNT), constant(0, INT))
    return apply("CASE", is_empty, Literal(None, NULL), value)


@_aggregate("COUNT")
def count(*values: Expr) -> AggregateCall:
    """The number of rows in which no argument is NULL. `COUNT(*)` counts all rows."""
    return AggregateCall("COUNT", values, _sums(Column(0, _COUNT)))


@_aggregate("APPROX_COUNT_DISTINCT")
def approximate_count(value: Expr) -> AggregateCall:
    """The number of different values. It is exact, as `COUNT(DISTINCT value)` is."""
    return replace(count(value), distinct=True)


def _total(value: Expr) -> Expr:
    type_ = value.type.not_null
    if type_.is_approximate:
        return cast(Column(1, DOUBLE.not_null), type_)
    type_ = type_ if type_.is_integer else decimal(MAX_DIGITS, type_.scale).not_null
    return strict("SUM", checked("{0}", type_), type_, Column(1, type_))


def _summing(name: str, value: Expr, result: Expr) -> AggregateCall:
    zero = "0.0" if value.type.is_approximate else "0"
    return AggregateCall(name, (value,), _sums(result, "{0}", zero=zero))


@_aggregate("SUM")
def total(number: Expr) -> AggregateCall:
    """The sum. It has the type of its argument, but a DECIMAL gets 38 digits."""
    return _summing("SUM", number, _unless_empty(_total(NUMBER(number))))


@_aggregate("SUM0 $SUM0")
def total_or_zero(number: Expr) -> AggregateCall:
    """The sum, or 0 if there are no values."""
    return _summing("SUM0", number, _total(NUMBER(number)))


@_aggregate("AVG")
def average(number: Expr) -> AggregateCall:
    """The mean. That of whole numbers is a whole number, cut towards zero."""
    type_ = NUMBER(number).type.not_null
    slots = Column(1, type_), Column(0, _COUNT)
    if type_.name == "DECIMAL":
        wide = decimal(MAX_DIGITS, max(type_.scale, 6)).not_null
        code = f"divide_rounding({{0}} * {10 ** (wide.scale - type_.scale)}, {{1}})"
        mean = strict("AVG", checked(code, wide), wide, *slots)
    elif type_.is_integer:
        mean = strict("AVG", "divide({0}, {1})", type_, *slots)
    else:
        mean = cast(strict("AVG", "{0} / {1}", DOUBLE.not_null, *slots), type_)
    return _summing("AVG", number, _unless_empty(mean))


def _spread(name: str, number: Expr, is_sample: bool, is_root: bool) -> AggregateCall:
    slots = Column(0, _COUNT), Column(1, DOUBLE.not_null), Column(2, DOUBLE.not_null)
    spread = strict(name, _variance, DOUBLE, *slots, constant(is_sample), constant(is_root))
    type_ = NUMBER(number).type
    type_ = decimal(MAX_DIGITS, max(type_.scale, 6)) if type_.name == "DECIMAL" else type_
    fold = _sums(cast(spread, type_), "{0}", "{0} * {0}", zero="0.0")
    return AggregateCall(name, (REAL(number),), fold)


def _variance(n: int, total: float, squares: float, is_sample: bool, is_root: bool) -> float | None:
    if n <= is_sample:
        return None
    variance = max(squares - total * total / n, 0.0) / (n - is_sample)
    return math.sqrt(variance) if is_root else variance


@_aggregate("VAR_POP")
def population_variance(number: Expr) -> AggregateCall:
    """The variance of a population."""
    return _spread("VAR_POP", number, False, False)


@_aggregate("VAR_SAMP VARIANCE")
def sample_variance(number: Expr) -> AggregateCall:
    """The variance of a sample."""
    return _spread("VAR_SAMP", number, True, False)


@_aggregate("STDDEV_POP")
def population_deviation(number: Expr) -> AggregateCall:
    """The standard deviation of a population."""
    return _spread("STDDEV_POP", number, False, True)


@_aggregate("STDDEV_SAMP STDDEV")
def sample_deviation(number: Expr) -> AggregateCall:
    """The standard deviation of a sample."""
    return _spread("STDDEV_SAMP", number, True, True)


def _extreme(name: str, value: Expr, better: str) -> AggregateCall:
    if value.type.parts:
        raise SqlError(f"{name} needs values that have an order, not {value.type.or_null}.")
    add = f"if {{a}} is None or {{0}} {better} {{a}}:", "    {a} = {0}"
    merge = f"if {{A}} is not None and ({{a}} is None or {{A}} {better} {{a}}):", "    {a} = {A}"
    result = Column(0, value.type.or_null)
    search = f"    {{a}} = {name.lower()}({{bag}}.keys(), default=None)"
    retracting = Fold(
        ("None",),
        ("{bag_add}", *add),
        result,
        ("{bag_remove}", "if {count} == 1 and {0} == {a}:", search),
    )
    return AggregateCall(name, (value,), Fold(("None",), add, result, None, merge), retracting)


@_aggregate("MIN")
def minimum(value: Expr) -> AggregateCall:
    """The smallest value."""
    return _extreme("MIN", value, "<")


@_aggregate("MAX")
def maximum(value: Expr) -> AggregateCall:
    """The largest value."""
    return _extreme("MAX", value, ">")


def listing(code: Any, type_: SqlType, *constants: Expr, name: str = "LIST") -> Fold:
    """Keeps the values in their order of arrival, for `code` to work on."""
    result = lenient(name, code, type_, Column(0, RAW.not_null), *constants)
    retract = "if {0} in {a}:", "    {a}.remove({0})"
    return Fold(("[]",), ("{a}.append({0})",), result, retract, ("{a} = {a} + {A}",))


def _first(values: list[Any]) -> Any:
    return values[0] if values else None


def _last(values: list[Any]) -> Any:
    return values[-1] if values else None


@_aggregate("FIRST_VALUE ANY_VALUE")
def first_value(value: Expr) -> AggregateCall:
    """The first value to arrive that is not NULL."""
    type_ = value.type.or_null
    fold = Fold(("None",), ("if {a} is None:", "    {a} = {0}"), Column(0, type_))
    return AggregateCall("FIRST_VALUE", (value,), fold, listing(_first, type_))


@_aggregate("LAST_VALUE")
def last_value(value: Expr) -> AggregateCall:
    """The last value to arrive that is not NULL."""
    type_ = value.type.or_null
    fold = Fold(("None",), ("{a} = {0}",), Column(0, type_))
    return AggregateCall("LAST_VALUE", (value,), fold, listing(_last, type_))


@_aggregate("SINGLE_VALUE")
def single_value(value: Expr) -> AggregateCall:
    fold = listing(_only, value.type.or_null)
    return AggregateCall("SINGLE_VALUE", (value,), fold, skips_nulls=False)


def _only(values: list[Any]) -> Any:
    if len(values) > 1:
        raise ValueError("a subquery that is used as one value gives several rows")
    return _first(values)


@_aggregate("LISTAGG")
def list_aggregate(text: Expr, separator: Expr | None = None) -> AggregateCall:
    """The strings in order of arrival, with a separator that is a comma by default."""
    between = literal_value(TEXT(separator), "The separator") if separator else ","
    fold = listing(_joined, STRING, constant(between, STRING))
    return AggregateCall("LISTAGG", (TEXT(text),), fold)


def _joined(texts: list[str], separator: str) -> str | None:
    return separator.join(texts) if texts else None


@_aggregate("ARRAY_AGG")
def array_aggregate(value: Expr) -> AggregateCall:
    """The values as an array, in order of arrival. It keeps NULLs, unless `IGNORE NULLS`."""
    fold = listing("list({0}) or None", array_of(value.type))
    return AggregateCall("ARRAY_AGG", (value,), fold, skips_nulls=False)


@_aggregate("COLLECT")
def collect(value: Expr) -> AggregateCall:
    """A multiset, which maps each value to its count."""
    fold = listing(_counted, SqlType("MULTISET", False, parts=(value.type,)))
    return AggregateCall("COLLECT", (value,), fold)


def _counted(values: list[Any]) -> dict[Any, int]:
    counts: dict[Any, int] = {}
    for value in values:
        counts[frozen(value)] = counts.get(frozen(value), 0) + 1
    return counts


@_aggregate("PERCENTILE")
def percentile(number: Expr, fraction: Expr, frequency: Expr | None = None) -> AggregateCall:
    """The value below which this fraction of the numbers lies, by linear interpolation.

    An array of fractions gives an array. Each number counts as often as its frequency says.
    """
    is_array = fraction.type.name == "ARRAY"
    type_ = array_of(DOUBLE) if is_array else DOUBLE
    given = cast(fraction, type_) if is_array else REAL(fraction)
    value = None if columns_in([given]) else evaluate(given)
    shares = tuple(value or ()) if is_array else (value,)
    if value is None or not all(each is not None and 0 <= each <= 1 for each in shares):
        raise SqlError("Each fraction must be a constant from 0 to 1.")
    pair = row_from([REAL(number), INTEGER(frequency or constant(1, INT))])
    fold = listing(_quantiles, type_, constant(shares), constant(is_array))
    return AggregateCall("PERCENTILE", (pair, constant(repr(shares), STRING)), fold)


def _quantiles(pairs: list[tuple[float, int]], shares: tuple[float, ...], is_array: bool) -> Any:
    ordered = sorted([each for each in pairs if None not in each and each[1] > 0])
    if not ordered:
        return None
    ends, results = list(accumulate([count for _, count in ordered])), []
    for share in shares:
        position = (ends[-1] - 1) * share
        low = ordered[bisect_right(ends, math.floor(position))][0]
        high = ordered[bisect_right(ends, math.ceil(position))][0]
        results.append(low + (high - low) * (position - math.floor(position)))
    return results if is_array else results[0]


@_aggregate("JSON_ARRAYAGG")
def json_array_aggregate(on_null: Expr, value: Expr) -> AggregateCall:
    """The values as a JSON array. It is written `JSON_ARRAYAGG(value)`."""
    fold = listing(json_functions.spell_array, _JSON, on_null)
    return AggregateCall("JSON_ARRAYAGG", (json_functions.as_json(value),), fold, skips_nulls=False)


@_aggregate("JSON_OBJECTAGG")
def json_object_aggregate(on_null: Expr, key: Expr, value: Expr) -> AggregateCall:
    """The pairs as a JSON object. It is written `JSON_OBJECTAGG(key VALUE value)`."""
    pair = row_from([TEXT(key), json_functions.as_json(value)])
    fold = listing(json_functions.spell_object, _JSON, on_null)
    return AggregateCall("JSON_OBJECTAGG", (pair,), fold)


@_aggregate("LAG")
def lag(value: Expr, offset: Expr | None = None, default: Expr | None = None) -> AggregateCall:
    """With `OVER`, the value of an earlier row, by default of the one just before."""
    rows = literal_value(INTEGER(offset), "The offset") if offset else 1
    if rows < 0:
        raise SqlError(f"The offset must not be negative, but is {rows}.")
    value, default = unified([value, default or Literal(None, NULL)])
    type_ = value.type.or_null
    code = f"{{0}}[0] if len({{0}}) > {rows} else {{1}}"
    result = lenient("LAG", code, type_, Column(0, RAW), Column(1, type_))
    add = f"{{a}} = [*{{a}}, {{0}}][{-rows - 1}:]", "{b} = {1}"
    return AggregateCall("LAG", (value, default), Fold(("[]", "None"), add, result), None, False)


@_aggregate("LEAD")
def lead(value: Expr, offset: Expr | None = None, default: Expr | None = None) -> AggregateCall:
    """With `OVER` in batch mode, the value of a later row, by default of the next."""
    behind = lag(value, offset, default)
    return AggregateCall("LEAD", behind.args, behind.fold, None, False)


RANKINGS = {
    "ROW_NUMBER": "With `OVER`, the row's number in the order, from 1.",
    "RANK": "With `OVER`, one more than the number of rows before this one and its equals.",
    "DENSE_RANK": "With `OVER`, a rank that leaves no gaps after equal rows.",
}


def ranking(name: str, order: list[Expr]) -> AggregateCall:
    """`{a}` counts rows, `{b}` is the rank, and `{c}` is the last row's place in the order."""
    if name == "ROW_NUMBER":
        return AggregateCall(name, (), _sums(Column(0, _COUNT)))
    step = "{a}" if name == "RANK" else "{b} + 1"
    add = "{a} += 1", "if {0} != {c}:", f"    {{b}} = {step}", "    {c} = {0}"
    return AggregateCall(name, (row_from(order),), Fold(("0", "0", "None"), add, Column(1, _COUNT)))
