"""List state, as a compiled call sees it: a place with the three words of a list in the arena."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from headrace._engine.native import types
from headrace._engine.native.backend.ir import FALSE, WORD, Flag, Word
from headrace._engine.native.compiler import iteration
from headrace._engine.native.compiler.values import NONE, Items, Known, Scalar, Value
from headrace._engine.native.library import expiry, objects
from headrace._engine.native.stages.kernel import Kernel
from headrace._engine.native.stages.lifetimes import Lifetime
from headrace._engine.native.stages.table import TypedTable
from headrace._engine.native.stages.value_state import Methods
from headrace._engine.native.store.fields import value_name
from headrace._engine.native.types import INT

if TYPE_CHECKING:
    from headrace._engine.native.stages.keyed import KeyedStage

_THREE_INTS = types.tuple_of(INT, INT, INT)
_LONG_LIST = 256


def appended(
    stage: "KeyedStage",
    k: Kernel,
    table: TypedTable,
    name: str,
    items: Sequence[Word],
    value: Value,
    *stamp: Word,
) -> list[Word]:
    """The words of a list in the table's arena, with one more item. The old ones stay."""
    b, c, (start, count, room) = k.b, k.c, items
    k.freeze_item(value)
    words = [*stage.kept(k, table, name, value), *stamp]
    size = len(words) * WORD

    def grown() -> Value:
        # A long list that doubled would fill a rebuilt arena at once, and have it rebuilt again.
        extra = b.select(b.test("slt", count, _LONG_LIST), count, b.op("lshr", count, 1))
        # Many lists never get a second item. One that does mostly gets a few more.
        more = b.select(b.test("eq", count, 1), 4, b.add(b.add(count, extra), 1))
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


class ListCell:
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
        self._name = value_name(name)
        self._item = stage.type_named(self._name)
        self._set(*words)

    def _words(self) -> list[Word]:
        return self._k.c.flatten(self._k.c.env.places[self, "words"], _THREE_INTS)

    def _set(self, *words: Word) -> None:
        self._k.c.env.places[self, "words"] = _ints(*words)

    def methods(self, handle: Any) -> Methods:
        return {
            "get": self._get,
            "__iter__": self._get,
            "add": self._add,
            "add_all": lambda values: iteration.iterate(self._k.c, values, self._add),
            "update": self._update,
            "clear": lambda: self._set(0, 0, 0),
        }

    def final_words(self) -> tuple[list[Word], Flag]:
        words = self._words()
        return words, self._k.b.test("ne", words[1], 0)

    def _add(self, value: Value) -> None:
        stamp = [self._lifetime.now] if self._lifetime else []
        place = self._stage, self._k, self._table, self._name
        self._set(*appended(*place, self._words(), value, *stamp))

    def _update(self, values: Value) -> None:
        c = self._k.c

        def listed(values: Value) -> Value:
            if c.class_of(values) in (int, float, bool):  # a zero clears, and others raise
                c.give_up("updates a list state with a number")
            return c.a_list(()) if values == NONE else c.call(Known(list), values)

        items = c.split(values, listed)
        self._set(0, 0, 0)
        iteration.iterate(c, items, self._add)

    def _get(self) -> Value:
        """A list of its own. It shares the items, unless it has to leave their stamps out."""
        start, count = self._unstamped(self._lifetime) if self._lifetime else self._words()[:2]
        return self._k.c.new_object(Scalar(types.list_of(self._item), (start, count, 0)))

    def _unstamped(self, lifetime: Lifetime) -> tuple[Word, Word]:
        """Copy what a reader sees to the scratch memory, and drop or renew what it has read."""
        k, b, c, table, width = self._k, self._k.b, self._k.c, self._table, self._item.width
        (start, count, _), size = self._words(), (width + 1) * WORD
        out, unexpired = c.allocate(b.mul(count, width * WORD)), b.variable()
        b.set(unexpired, 0)
        # What a snapshot may still read is renewed only once `prune_list` has moved it.
        renews = lifetime.renews_on_read
        is_sealed = b.test("slt", start, table.write_sealed(b)) if renews else FALSE

        def read(index: Word) -> None:
            """Each item is copied, and one that is not to be seen is covered by the next."""
            *words, stamp = b.load_all(item := b.add(start, b.mul(index, size)), width + 1)
            place = index if lifetime.shows_expired else b.get(unexpired)
            b.store_all(b.add(out, b.mul(place, width * WORD)), words)
            has_expired = lifetime.has_expired(stamp)
            b.set(unexpired, b.add(b.get(unexpired), b.widen(b.negate(has_expired))))
            if renews:  # a call that is taken back is made again, and renews the same items
                b.store(
                    item, width, b.select(b.either(has_expired, is_sealed), stamp, lifetime.now)
                )

        def prune() -> None:
            field, times = c.on_stack(self._words()), (lifetime.cutoff, lifetime.now)
            has_room = b.call(expiry.prune_list, field, size, *times, int(renews), table.address)
            b.unless(b.test("ne", has_room, 0), k.stop(table.status))
            self._set(*b.load_all(field, 3))

        c.repeat(count, read)
        left = b.get(unexpired)
        c.choose(b.either(b.test("ne", left, count), is_sealed), prune, lambda: None)
        return out, count if lifetime.shows_expired else left
