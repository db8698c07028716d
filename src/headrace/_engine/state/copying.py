"""Defensive copies. A record is a value, so whoever keeps one must not share it."""

import copy
import dataclasses
import datetime
from collections.abc import Callable
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any, TypeVar

from headrace._engine.core.row import Row, make_row

T = TypeVar("T")

ATOMS: frozenset[type] = frozenset(
    {int, float, str, bytes, bool, complex, type(None), range, Decimal}
    | {datetime.date, datetime.datetime, datetime.time, datetime.timedelta}
)
"""Classes whose instances never change."""


def isolate(value: T) -> T:
    """A copy that shares nothing mutable with `value`, or `value` if it is deeply immutable."""
    try:
        result: T = _copy(value)
    except RecursionError:  # it contains itself
        return copy.deepcopy(value)
    return result


def _copy(value: Any) -> Any:
    kind: Any = type(value)
    if kind is tuple:
        return _copy_tuple(value)
    if kind is dict:
        result = value.copy()
        for key, item in value.items():
            if type(item) not in ATOMS:
                result[key] = _copy(item)
        return result
    if kind is list:
        return [item if type(item) in ATOMS else _copy(item) for item in value]
    return value if kind in ATOMS else _copier(kind)(value)


def _copy_tuple(value: tuple[Any, ...]) -> tuple[Any, ...]:
    for item in value:
        if type(item) not in ATOMS and (first := _copy(item)) is not item:
            parts = [first if part is item else _copy(part) for part in value]
            return tuple.__new__(type(value), parts)
    return value


def _copy_row(row: Row) -> Row:
    return make_row(_copy(row._values), row._fields, row._row_kind)


def _copy_attributes(value: Any) -> Any:
    result = object.__new__(type(value))
    result.__dict__.update(_copy(value.__dict__))
    return result


@lru_cache(maxsize=1024)
def _copier(kind: type) -> Callable[[Any], Any]:
    """`deepcopy` is right for anything, but several times slower than these for common records."""
    if kind is Row:
        return _copy_row
    if issubclass(kind, Enum):
        return lambda member: member
    has_dict = bool(kind.__dictoffset__)
    if issubclass(kind, tuple) and hasattr(kind, "_fields") and not has_dict:
        return _copy_tuple
    customised = {"__slots__", "__deepcopy__", "__reduce__", "__reduce_ex__", "__getstate__"}
    if (
        all(
            dataclasses.is_dataclass(base) and customised.isdisjoint(vars(base))
            for base in kind.__mro__[:-1]
        )
        and has_dict
    ):
        return _copy_attributes
    return copy.deepcopy
