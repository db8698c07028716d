"""Value, reducing and aggregating state, as a compiled call sees it.

The value is a place that the call reads and changes like a variable, and NOTHING if there is none.
With a time to live, its stamp is a second place.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from headrace._engine.core.state import ReducingState, ValueState
from headrace._engine.native import types
from headrace._engine.native.backend.ir import Flag, Word
from headrace._engine.native.compiler import comparison, dicts
from headrace._engine.native.compiler.values import NONE, NOTHING, Choice, Value
from headrace._engine.native.stages.kernel import Kernel
from headrace._engine.native.stages.lifetimes import Lifetime
from headrace._engine.native.stages.table import TypedTable
from headrace._engine.native.store.fields import value_name

if TYPE_CHECKING:
    from headrace._engine.native.stages.keyed import KeyedStage

Methods = dict[str, Callable[..., Value | None]]


class ValueCell:
    def __init__(
        self,
        stage: "KeyedStage",
        k: Kernel,
        table: TypedTable,
        name: str,
        words: Sequence[Word],
        lifetime: Lifetime | None,
    ) -> None:
        self._stage, self._k, self._table, self._lifetime = stage, k, table, lifetime
        self._name, self._stamp = value_name(name), (self, "stamp")
        c, type_, words = k.c, stage.type_named(self._name), list(words)
        if lifetime:
            c.env.places[self._stamp] = c.an_int(words[-1])
        if lifetime and not lifetime.shows_expired and isinstance(type_, types.Union):
            # No read may see an expired value, so it is gone from the start, without a branch.
            absent = type_.alternatives.index(types.MISSING)
            words[0] = k.b.select(lifetime.has_expired(words[-1]), absent, words[0])
        c.env.places[self, "value"] = c.unflatten(type_, iter(words), [])

    @property
    def value(self) -> Value:
        return self._k.c.env.places[self, "value"]

    def _read(self) -> Value:
        c, value, lifetime = self._k.c, self.value, self._lifetime
        if lifetime and lifetime.shows_expired:  # it is returned this once
            has_expired = lifetime.has_expired(c.whole(c.env.places[self._stamp]))
            c.env.places[self, "value"] = Choice(c.b.widen(has_expired), (value, NOTHING))
        if lifetime and lifetime.renews_on_read:
            c.env.places[self._stamp] = c.an_int(lifetime.now)
        return value

    def _write(self, value: Value) -> None:
        c = self._k.c
        c.env.places[self, "value"] = value
        if self._lifetime:
            c.env.places[self._stamp] = c.an_int(self._lifetime.now)

    def methods(self, handle: Any) -> Methods:
        c, call, read, write = self._k.c, self._k.call, self._read, self._write
        methods: Methods = {"clear": lambda: write(NOTHING)}
        if isinstance(handle, ValueState):
            methods["value"] = lambda: _swapped(read(), NOTHING, NONE)
            methods["update"] = lambda value: write(_swapped(value, NONE, NOTHING))
        elif isinstance(handle, ReducingState):
            reduce = handle._reduce  # type: ignore[attr-defined]
            methods["get"] = lambda: _swapped(read(), NOTHING, NONE)
            methods["add"] = lambda value: write(
                c.split(read(), lambda old: value if old == NOTHING else call(reduce, old, value))
            )
        else:
            function = handle._function

            def add(value: Value) -> None:
                before = dicts.present_or(c, read(), lambda: call(function.create_accumulator))
                write(call(function.add, value, before))

            methods["add"] = add
            methods["get"] = lambda: c.split(
                read(), lambda v: NONE if v == NOTHING else call(function.get_result, v)
            )
        return methods

    def final_words(self) -> tuple[list[Word], Flag]:
        """The field's words at the end of the call, and whether it then holds anything."""
        c, value = self._k.c, self.value
        words = self._stage.kept(self._k, self._table, self._name, value)
        is_absent = comparison.flag_of(c, comparison.identical(c, value, NOTHING))
        if self._lifetime:
            words.append(c.whole(c.env.places[self._stamp]))
        return words, c.b.negate(is_absent)


def _swapped(value: Value, old: Value, new: Value) -> Value:
    if isinstance(value, Choice):
        return Choice(value.tag, tuple(_swapped(each, old, new) for each in value.options))
    return new if value == old else value
