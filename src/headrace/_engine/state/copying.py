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


Copies = dict[int, Any]
"""The copy of each object that has been met, by its id. `deepcopy` calls this its memo."""


def isolate(value: T) -> T:
    """A copy that shares nothing mutable with `value`, or `value` if it is deeply immutable.

    An object that is in two places of the value is one object in the copy too.
    """
    kind: Any = type(value)
    if kind in ATOMS:
        return value
    try:
        result: T = _copier(kind)(value, {})
    except RecursionError:
        return copy.deepcopy(value)
    return result


def _copy(value: Any, copies: Copies) -> Any:
    """The copy of something that is no atom."""
    if (known := copies.get(id(value))) is not None:
        return known
    kind: Any = type(value)
    return _copier(kind)(value, copies)


def _copy_dict(value: dict[Any, Any], copies: Copies) -> dict[Any, Any]:
    result = copies[id(value)] = value.copy()
    for key, item in value.items():
        if type(item) not in ATOMS:
            result[key] = _copy(item, copies)
    return result


def _copy_list(value: list[Any], copies: Copies) -> list[Any]:
    result = copies[id(value)] = value.copy()
    for index, item in enumerate(value):
        if type(item) not in ATOMS:
            result[index] = _copy(item, copies)
    return result


def _copy_tuple(value: tuple[Any, ...], copies: Copies) -> tuple[Any, ...]:
    for item in _items(value):
        if type(item) not in ATOMS and (first := _copy(item, copies)) is not item:
            parts = [
                first if part is item else part if type(part) in ATOMS else _copy(part, copies)
                for part in _items(value)
            ]
            return tuple.__new__(type(value), parts)
    return value


def _copy_row(row: Row, copies: Copies) -> Row:
    result = copies[id(row)] = make_row(row._values, row._fields, row._row_kind)
    result._values = _copy_list(row._values, copies)
    return result


def _copy_attributes(value: Any, copies: Copies) -> Any:
    result = copies[id(value)] = object.__new__(type(value))
    result.__dict__.update(_copy_dict(value.__dict__, copies))
    return result


_items = tuple.__iter__  # which a named tuple may override
_COPIERS: dict[type, Callable[[Any, Copies], Any]] = {
    dict: _copy_dict,
    list: _copy_list,
    tuple: _copy_tuple,
    Row: _copy_row,
}


@lru_cache(maxsize=1024)
def _copier(kind: type) -> Callable[[Any, Copies], Any]:
    """`deepcopy` is right for anything, but several times slower than these for common records."""
    if kind in _COPIERS:
        return _COPIERS[kind]
    if issubclass(kind, Enum):
        return lambda member, _: member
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
