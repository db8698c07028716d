"""One key's live state, as text. It is read on the worker's thread, between two steps."""

import reprlib
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from headrace._engine.operators.chain import Link
from headrace._engine.protocol.statistics import KeyState, StateEntry
from headrace._engine.state.tables import MISSING, HeapTables, StateTable, Tables

MAX_SEARCHED = 250_000
"""Timers and windows have no index by key, and records wait while they are searched."""
_MAX_ENTRIES = 200
_MAX_ITEMS = 50

_TEXT = reprlib.Repr()
_TEXT.maxstring = _TEXT.maxother = 500
_TEXT.maxlist = _TEXT.maxtuple = _TEXT.maxdict = _TEXT.maxset = _MAX_ITEMS


def look_up(link: Link, key: Any) -> KeyState:
    found, operator = KeyState(), link.operator
    typed = HeapTables(operator.context.key_groups, operator.context.job.serializer)
    typed.declarations = dict(operator.tables.declarations)
    if operator.tables.typed:
        states, unsearched = operator.tables.typed.look_up(key, MAX_SEARCHED)
        found.unsearched += unsearched
        for place, own in states.items():
            typed.table(*place).entries.update(own)
    # The interpreter's copy is the newer one, in the middle of a call that native code gave up.
    entries = {
        (each.state, each.window, each.time): each
        for tables in (typed, operator.tables)
        for each in _entries(tables, key, found.unsearched)
    }
    found.entries = [*entries.values()][:_MAX_ENTRIES]
    return found


def _entries(tables: Tables, key: Any, unsearched: list[str]) -> Iterator[StateEntry]:
    for name, declaration in tables.declarations.items():
        kind, scoped = declaration.kind, declaration.scoped
        for pane in tables.panes(name):
            table = tables.table(name, pane)
            places = [key]
            if scoped:
                rest = iter(_keys(table))
                places = [each for each in islice(rest, MAX_SEARCHED) if each[0] == key]
                if next(rest, None):
                    unsearched.append(name)
            for place in places[:_MAX_ENTRIES]:
                if kind == "timers":
                    yield StateEntry(name, kind, _window(place[2]), None, place[1])
                elif (value := table.look(place)) is not MISSING:
                    window = _window(place[1] if scoped else pane)
                    yield StateEntry(name, kind, window, _text(value), None)


def _keys(table: StateTable) -> Iterable[Any]:
    if in_order := getattr(table, "in_order", None):  # timers in RocksDB
        return (timer for _, timer in in_order(b""))
    return table.entries


def _window(window: Any) -> str | None:
    return None if window is None else _TEXT.repr(window)


def _text(value: Any) -> str:
    if type(value).__module__.startswith("headrace._engine.state.disk."):  # read it only in part
        is_map = hasattr(value, "items")
        items = islice(value.items() if is_map else value, _MAX_ITEMS + 1)
        value = dict(items) if is_map else list(items)
    return _TEXT.repr(value)
