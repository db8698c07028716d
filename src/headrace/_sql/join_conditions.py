"""Finds the keys and the bounds in time within a join's condition."""

from dataclasses import dataclass
from typing import NamedTuple

from headrace._sql.expressions import (
    Call,
    Column,
    Expr,
    Literal,
    all_of,
    columns_in,
    conjuncts,
    is_deterministic,
    shifted,
)
from headrace._sql.functions.python import python_functions_in
from headrace._sql.plan import EVENT_TIMES, Join, Role
from headrace._sql.types import DURATION

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "="}


class Interval(NamedTuple):
    """`lower <= right - left <= upper`, in microseconds, for a time column of each side."""

    left: int
    right: int
    lower: int
    upper: int


@dataclass(frozen=True)
class JoinParts:
    left_keys: tuple[Expr, ...]
    right_keys: tuple[Expr, ...]
    """Their columns count from the right input's first."""
    matches_nulls: tuple[bool, ...]
    rest: Expr
    """What remains to be tested for two rows with equal keys."""
    interval: Interval | None
    window_ends: tuple[int, int] | None
    """The column of each side that is the end of its window, if the windows must be equal."""


def split_condition(join: Join) -> JoinParts:
    width = join.left.width
    left_keys, right_keys, matches_nulls, rest = [], [], [], []
    for each in conjuncts(join.condition):
        if isinstance(each, Call) and (sides := _equated(each, width)):
            left_keys.append(sides[0])
            right_keys.append(shifted(sides[1], -width))
            matches_nulls.append(each.name != "=")
        else:
            rest.append(each)
    keys = zip(left_keys, right_keys, strict=True)
    pairs = [(a.index, b.index) for a, b in keys if isinstance(a, Column) and isinstance(b, Column)]
    alike = [(a, b) for a, b in pairs if join.left.fields[a].role == join.right.fields[b].role]
    left_end = join.left.window_end_among([a for a, _ in alike])
    ends = next((pair for pair in alike if pair[0] == left_end), None)
    if join.as_of is not None:
        ends = None
    is_plain = join.as_of is None and join.kind not in ("SEMI", "ANTI")
    interval = _interval(join) if is_plain else None
    return JoinParts((*left_keys,), (*right_keys,), (*matches_nulls,), all_of(rest), interval, ends)


def _equated(test: Call, width: int) -> tuple[Expr, Expr] | None:
    """An expression of the left row and one of the right row, if the test says they are equal."""
    if test.name not in ("=", "IS_NOT_DISTINCT_FROM") or not is_deterministic(test):
        return None
    if python_functions_in([test]):  # a key is worked out where they have not been opened
        return None
    for a, b in test.args, test.args[::-1]:
        if max(columns_in([a]), default=width) < width <= min(columns_in([b]), default=-1):
            return a, b
    return None


def _interval(join: Join) -> Interval | None:
    width = join.left.width
    lowers: dict[tuple[int, int], list[int]] = {}
    uppers: dict[tuple[int, int], list[int]] = {}
    for test in conjuncts(join.condition):
        if not (isinstance(test, Call) and test.name in _MIRRORED):
            continue
        first, second = map(moved_column, test.args)
        if not (first and second) or (first[0] < width) == (second[0] < width):
            continue
        (left, left_offset), (right, right_offset) = sorted([first, second])
        roles = {join.left.fields[left].role, join.right.fields[right - width].role}
        if not (roles <= set(EVENT_TIMES) or roles == {Role.PROCTIME}):
            continue
        name = test.name if first[0] == right else _MIRRORED[test.name]
        bound, pair = left_offset - right_offset, (left, right - width)
        if name[0] != "<":
            lowers.setdefault(pair, []).append(bound)
        if name[0] != ">":
            uppers.setdefault(pair, []).append(bound)
    found = (Interval(*p, max(lowers[p]), min(uppers[p])) for p in lowers if p in uppers)
    return next((each for each in found if each.lower <= each.upper), None)


def moved_column(expr: Expr) -> tuple[int, int] | None:
    """The column and the offset in an expression such as `ts + INTERVAL '5' SECOND`."""
    if isinstance(expr, Column):
        return expr.index, 0
    if not (isinstance(expr, Call) and expr.name in ("+", "-")):
        return None
    inner, step = moved_column(expr.args[0]), expr.args[1]
    if inner and isinstance(step, Literal) and step.type == DURATION.not_null:
        return inner[0], inner[1] + (step.value if expr.name == "+" else -step.value)
    return None
