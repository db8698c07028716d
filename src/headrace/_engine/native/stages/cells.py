"""A function's keyed states and timers, as its compiled call sees them.

Each state is a place that the call reads and changes like a variable, and `commit` stores them all.
Timers wait in a short list until then.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from headrace._engine.core.state import ListState, MapState, ValueState
from headrace._engine.effects.nodes import DEEPEST
from headrace._engine.native import types
from headrace._engine.native.backend.ir import WORD, Flag, Word
from headrace._engine.native.compiler import aliasing, comparison, dicts, iteration
from headrace._engine.native.compiler.values import (
    NONE,
    NOTHING,
    Choice,
    Items,
    Known,
    NotCompilable,
    Scalar,
    Value,
)
from headrace._engine.native.library import objects, tables
from headrace._engine.native.stages import map_state
from headrace._engine.native.stages.kernel import Kernel
from headrace._engine.native.stages.results import timer_time
from headrace._engine.native.stages.table import TypedTable, write_keep
from headrace._engine.native.store.fields import field_type
from headrace._engine.native.types import INT
from headrace._engine.state.handles import Handle, HeapReducingState
from headrace._engine.state.layouts import Field

if TYPE_CHECKING:
    from headrace._engine.native.stages.keyed import KeyedStage

_THREE_INTS = types.tuple_of(INT, INT, INT)
_MAX_TIMER_CHANGES = 16
_LONG_LIST = 256


def field_for(name: str, handle: Handle) -> Field:
    if isinstance(handle, MapState):
        return Field(name, "map")
    return Field(name, "list" if isinstance(handle, ListState) else "value")


def appended(
    stage: "KeyedStage",
    k: Kernel,
    table: TypedTable,
    name: str,
    items: Sequence[Word],
    value: Value,
) -> list[Word]:
    """The words of a list in the table's arena, with one more item. The old ones stay."""
    b, c, (start, count, room) = k.b, k.c, items
    k.freeze_item(value)
    words = stage.kept(k, table, name, value)
    size = len(words) * WORD

    def grown() -> Value:
        # A long list that doubled would fill a rebuilt arena at once, and have it rebuilt again.
        extra = b.select(b.test("slt", count, _LONG_LIST), count, b.op("lshr", count, 1))
        more = b.add(b.add(count, extra), 1)
        address = b.call(objects.allocate, table.arena.address, b.mul(more, size))
        b.unless(b.test("ne", address, 0), k.stop(table.status))
        b.call_c("i64", "memmove", ("i64", address), ("i64", start), ("i64", b.mul(count, size)))
        return _ints(address, count, more)

    place = c.choose(b.test("slt", count, room), lambda: _ints(*items), grown)
    start, _, room = c.flatten(place, _THREE_INTS)
    b.store_all(b.add(start, b.mul(count, size)), words)
    return [start, b.op("add", count, 1), room]


def _ints(*words: Word) -> Value:
    return Items(types.TUPLE, tuple(Scalar(INT, (word,)) for word in words))


def _swapped(value: Value, old: Value, new: Value) -> Value:
    if isinstance(value, Choice):
        return Choice(value.tag, tuple(_swapped(each, old, new) for each in value.options))
    return new if value == old else value


class Cells:
    def __init__(
        self,
        stage: "KeyedStage",
        k: Kernel,
        table: TypedTable,
        fields: Sequence[Field],
        states: dict[str, Any],
        entry: Word,
    ) -> None:
        self._stage, self._k, self._c = stage, k, k.c
        self._table, self._states, self._entry = table, states, entry
        self._types = {each.state: field_type(each, stage.type_named) for each in fields}
        self._maps: dict[str, map_state.MapCell] = {}
        b, c, first = k.b, k.c, table.first_value
        c.overhead.watch([table.arena.address])
        fresh, ready = b.new_block(), b.new_block()
        b.branch(b.call(tables.is_live, entry), ready, fresh)
        b.block = fresh
        for name, type_ in self._types.items():
            is_collection = isinstance(states[name], (ListState, MapState))
            empty: Sequence[Word] = (
                [0] * type_.width if is_collection else c.flatten(NOTHING, type_)
            )
            b.store_all(entry, empty, first)
            first += type_.width
        b.jump(ready)
        b.block, first = ready, table.first_value
        for name, type_ in self._types.items():
            if isinstance(states[name], MapState):
                words = b.load_all(entry, type_.width, first)
                self._maps[name] = map_state.MapCell(stage, k, table, name, words)
                c.engine[id(states[name])] = self._maps[name].methods()
            else:
                c.env.places[self, name] = c.unflatten(
                    _THREE_INTS if isinstance(type_, types.ListOf) else type_,
                    iter(b.load_all(entry, type_.width, first)),
                    [],
                )
                c.engine[id(states[name])] = self._methods(name, states[name])
            first += type_.width

    def _methods(self, name: str, handle: Any) -> dict[str, Callable[..., Value | None]]:
        c, place = self._c, (self, name)

        def get() -> Value:
            return c.env.places[place]

        def put(value: Value) -> None:
            c.env.places[place] = value

        def fold(first: Callable[[], Value], add: Callable[[Value], Value]) -> None:
            put(c.split(get(), lambda old: first() if old == NOTHING else add(old)))

        methods: dict[str, Callable[..., Value | None]] = {"clear": lambda: put(NOTHING)}
        if isinstance(handle, ListState):
            return self._list_methods(f"state {name}", get, put)
        if isinstance(handle, ValueState):
            methods["value"] = lambda: _swapped(get(), NOTHING, NONE)
            methods["update"] = lambda value: put(_swapped(value, NONE, NOTHING))
        elif isinstance(handle, HeapReducingState):
            reduce = partial(self._k.call, handle._reduce)
            methods["get"] = lambda: _swapped(get(), NOTHING, NONE)
            methods["add"] = lambda value: fold(lambda: value, lambda old: reduce(old, value))
        else:
            call, function = self._k.call, handle._function
            methods["get"] = lambda: c.split(
                get(), lambda v: NONE if v == NOTHING else call(function.get_result, v)
            )
            methods["add"] = lambda value: put(
                call(
                    function.add,
                    value,
                    dicts.present_or(c, get(), lambda: call(function.create_accumulator)),
                )
            )
        return methods

    def _list_methods(
        self, name: str, get: Callable[[], Value], put: Callable[[Value], None]
    ) -> dict[str, Callable[..., Value | None]]:
        c, type_ = self._c, types.list_of(self._stage.type_named(name))

        def add(value: Value) -> None:
            items = c.flatten(get(), _THREE_INTS)
            put(_ints(*appended(self._stage, self._k, self._table, name, items, value)))

        def listed(values: Value) -> Value:
            if c.class_of(values) in (int, float, bool):  # a zero clears, and others raise
                c.give_up("updates a list state with a number")
            return c.a_list(()) if values == NONE else c.call(Known(list), values)

        def update(values: Value) -> None:
            items = c.split(values, listed)
            put(_ints(0, 0, 0))
            iteration.iterate(c, items, add)

        def copy() -> Value:
            return c.new_object(Scalar(type_, (*c.flatten(get(), _THREE_INTS)[:2], 0)))

        return {
            "get": copy,
            "__iter__": copy,
            "add": add,
            "add_all": lambda values: iteration.iterate(c, values, add),
            "update": update,
            "clear": lambda: put(_ints(0, 0, 0)),
        }

    def prepare(self) -> Callable[[], None]:
        """Do all that could stop the kernel, and return what stores the states."""
        b, c, stage = self._k.b, self._c, self._stage
        words: list[Word] = []
        are_set: list[Flag] = []
        values = [c.env.places.get((self, name), NONE) for name in self._types]
        self._require_apart(values)
        for (name, type_), value in zip(self._types.items(), values, strict=True):
            if name in self._maps:
                words += self._maps[name].final_words()
                are_set.append(b.test("ne", words[-1], 0))
            elif isinstance(type_, types.ListOf):
                words += c.flatten(value, _THREE_INTS)
                are_set.append(b.negate(b.test("eq", words[-2], 0)))
            else:
                words += stage.kept(self._k, self._table, f"state {name}", value)
                are_set.append(
                    b.negate(comparison.flag_of(c, comparison.identical(c, value, NOTHING)))
                )

        def store() -> None:
            b.store_all(self._entry, words, self._table.first_value)
            b.store(self._entry, tables.MARK, b.widen(b.either(*are_set)))

        return store

    def _require_apart(self, values: list[Value]) -> None:
        """Each state keeps a copy of its own, which a later change through another would miss."""
        c, (_, in_values, in_items) = self._c, self._c.assumptions.observers
        whole = Items(types.TUPLE, tuple(values))
        aliasing.require_apart(
            c, whole, lambda depth: depth - 1 in in_values or DEEPEST in in_values
        )
        names = [
            name for name, each in self._states.items() if isinstance(each, (ListState, MapState))
        ]
        items = [
            part
            for n in names
            for part in aliasing.mutables_in(self._stage.type_named(f"state {n}"))
        ]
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
