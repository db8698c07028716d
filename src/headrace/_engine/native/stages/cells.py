"""A function's keyed states and timers, as its compiled call sees them.

A call reads its key's entry into *cells*, one for each state, and works on those. Timers wait in a
short list. Only once nothing can stop the call any more are they all stored.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from headrace._engine.core.state import ListState, MapState
from headrace._engine.effects.nodes import DEEPEST
from headrace._engine.native import types
from headrace._engine.native.backend.ir import WORD, Word
from headrace._engine.native.compiler import aliasing
from headrace._engine.native.compiler.values import (
    NOTHING,
    Items,
    NotCompilable,
    Value,
)
from headrace._engine.native.library import tables
from headrace._engine.native.stages.kernel import Kernel
from headrace._engine.native.stages.lifetimes import Lifetime
from headrace._engine.native.stages.list_state import ListCell
from headrace._engine.native.stages.map_state import MapCell
from headrace._engine.native.stages.results import timer_time
from headrace._engine.native.stages.table import TypedTable, write_keep
from headrace._engine.native.stages.value_state import ValueCell
from headrace._engine.native.store.fields import placed_fields, value_name
from headrace._engine.state.expiry import Expiring
from headrace._engine.state.handles import Handle
from headrace._engine.state.layouts import Field, Form

if TYPE_CHECKING:
    from headrace._engine.native.stages.keyed import KeyedStage

_MAX_TIMER_CHANGES = 16
_CELLS: dict[str, type[ValueCell | ListCell | MapCell]] = {
    "value": ValueCell,
    "list": ListCell,
    "map": MapCell,
}


def field_for(name: str, handle: Handle) -> Field:
    is_list, is_map = isinstance(handle, ListState), isinstance(handle, MapState)
    form: Form = "map" if is_map else "list" if is_list else "value"
    return Field(name, form, isinstance(handle, Expiring))


class Cells:
    def __init__(
        self,
        stage: "KeyedStage",
        k: Kernel,
        table: TypedTable,
        states: dict[Field, Any],
        key: list[Word],
        hashed: Word,
    ) -> None:
        self._stage, self._k, self._c, self._table = stage, k, k.c, table
        self._used_before = k.b.load(table.address, tables.USED)
        self._entry = entry = table.write_find(k.b, key, hashed, k.stop(table.status))
        b, c, places = k.b, k.c, dict(zip(states, placed_fields(table), strict=True))
        c.overhead.watch([table.arena.address])
        # An entry that is not live may hold anything, so each of its fields is made empty first.
        fresh, ready = b.new_block(), b.new_block()
        b.branch(b.call(tables.is_live, entry), ready, fresh)
        b.block = fresh
        for field, (first, type_) in places.items():
            empty: list[Word] = []
            if field.form == "value":
                empty = c.flatten(NOTHING, stage.type_named(value_name(field.state)))
            b.store_all(entry, empty + [0] * (type_.width - len(empty)), first)
        b.jump(ready)
        b.block = ready
        self._cells: dict[Field, ValueCell | ListCell | MapCell] = {}
        for field, (first, type_) in places.items():
            handle, words = states[field], b.load_all(entry, type_.width, first)
            lifetime = Lifetime(k, handle.expiry) if field.expiring else None
            self._cells[field] = _CELLS[field.form](stage, k, table, field.state, words, lifetime)
            c.engine[id(handle)] = self._cells[field].methods(handle)

    def prepare(self) -> Callable[[], None]:
        """Do all that could stop the kernel, and return what stores the states."""
        b, cells = self._k.b, self._cells.values()
        self._require_apart([each.value for each in cells if isinstance(each, ValueCell)])
        finals = [each.final_words() for each in cells]

        def store() -> None:
            words = [word for own, _ in finals for word in own]
            b.store_all(self._entry, words, self._table.first_value)
            b.store(self._entry, tables.MARK, b.widen(b.either(*(flag for _, flag in finals))))
            self._table.write_drop_if_unused(b, self._entry, self._used_before)

        return store

    def _require_apart(self, values: list[Value]) -> None:
        """Each state keeps a copy of its own, which a later change through another would miss."""
        c, (_, in_values, in_items) = self._c, self._c.assumptions.observers
        whole = Items(types.TUPLE, tuple(values))
        aliasing.require_apart(
            c, whole, lambda depth: depth - 1 in in_values or DEEPEST in in_values
        )
        names = [value_name(each.state) for each in self._cells if each.form != "value"]
        items = [part for n in names for part in aliasing.mutables_in(self._stage.type_named(n))]
        are_changed = any(aliasing.is_noticed(*each, in_items.__contains__) for each in items)
        shared = [
            each
            for value in values
            for each in aliasing.held_elsewhere(c, value)
            if any(aliasing.are_alike(each.type_, item) for item, _ in items)
        ]
        is_changed = any(min(each.depth, DEEPEST) in in_values for each in shared)
        if is_changed or (are_changed and (shared or self._k.shares_items)):
            raise NotCompilable("may keep one object in two states, and changes it in place")


class TimerChanges:
    def __init__(self, k: Kernel, table: TypedTable, key: Sequence[Word]) -> None:
        self._k, self._table, self._key = k, table, key
        self._changes, self._count = k.b.stack(2 * _MAX_TIMER_CHANGES), k.b.variable()
        self._is_used = False
        k.b.set(self._count, 0)

    def add(self, registers: bool, timestamp: Value) -> None:
        b, c = self._k.b, self._k.c

        operator = getattr(self._k.stage, "operator", None)
        time = c.whole(c.split(timestamp, lambda time: timer_time(c, operator, time)))
        count = b.get(self._count)
        c.expect(b.test("slt", count, _MAX_TIMER_CHANGES), "changes many timers")
        b.store_all(b.add(self._changes, b.mul(count, 2 * WORD)), [int(registers), time])
        b.set(self._count, b.add(count, 1))
        self._is_used = True
        c.timer_changes += 1

    def prepare(self) -> Callable[[], None]:
        """Reserve room for the call's timers, and return what stores them.

        That writes a loop over the changes, in which each branches to register or to delete.
        """
        b, c, table = self._k.b, self._k.c, self._table
        if not self._is_used:
            return lambda: None
        count, no_room = b.get(self._count), self._k.stop(table.status)
        table.write_reserve(b, count, no_room)
        key = list(self._key)
        for first, _ in types.pointers(table.key):  # nothing is kept unless a timer may need it
            key[first + 1] = b.select(b.test("eq", count, 0), 0, key[first + 1])
        key = write_keep(b, table.key, [*key, 0], table.arena.address, no_room)[:-1]

        def change(index: Word) -> None:
            registers, time = b.load_all(b.add(self._changes, b.mul(index, 2 * WORD)), 2)
            entry = table.write_find(b, [*key, time], table.write_hash(b, [*key, time]), no_room)
            register, delete, end = (b.new_block() for _ in range(3))
            b.branch(b.test("ne", registers, 0), register, delete)
            b.block = register
            table.write_store(b, entry, [])
            b.jump(end)
            b.block = delete
            b.call(tables.spend, entry)
            b.jump(end)
            b.block = end

        return lambda: c.repeat(count, change)
