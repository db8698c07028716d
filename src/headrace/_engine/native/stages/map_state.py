"""Map state, as a compiled call sees it. `library.maps` has its layout.

Its cell is the words of a list, and the number of items that are not removed. Items change in
place, so the kernel's journal notes what was there, and a short map that a snapshot may read moves.
With a time to live, each item ends with its stamp.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from headrace._engine.native import types
from headrace._engine.native.backend.ir import WORD, Flag, Word
from headrace._engine.native.compiler import borrowing, dicts, iteration, lists
from headrace._engine.native.compiler.paths import Home
from headrace._engine.native.compiler.values import (
    NONE,
    Items,
    Known,
    Lazy,
    NotCompilable,
    Scalar,
    Value,
)
from headrace._engine.native.library import expiry, journal, maps
from headrace._engine.native.stages.kernel import Kernel
from headrace._engine.native.stages.lifetimes import Lifetime
from headrace._engine.native.stages.table import TypedTable
from headrace._engine.native.stages.value_state import Methods
from headrace._engine.native.store.fields import key_name, value_name
from headrace._engine.native.types import INT, NEVER
from headrace._engine.state.handles import MapView

if TYPE_CHECKING:
    from headrace._engine.native.stages.keyed import KeyedStage

_WORDS = types.tuple_of(INT, INT, INT, INT)
_MAX_KEY_WORDS = 62


class MapCell:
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
        self._key_name, self._value_name = key_name(name), value_name(name)
        self._key, self._value = map(stage.type_named, (self._key_name, self._value_name))
        if self._key.width > _MAX_KEY_WORDS:
            raise NotCompilable("has a map state with very long keys")
        self._stamp_word = 1 + self._key.width + self._value.width
        self._size = (self._stamp_word + bool(lifetime)) * WORD
        strings = sum(1 << first for first, _ in types.pointers(self._key))
        self._layout = self._size, self._key.width, strings
        self._set(*words)
        self._owner = k.c.new_object(Items(types.LIST, ()))
        """Stands for the map, as what its values are borrowed from."""
        b, (start, count, room, live) = k.b, words
        must_move = b.either(
            b.test("eq", room, 0),
            b.test("slt", start, table.write_sealed(b, count)),
            b.test("slt", b.add(b.mul(live, 4), 8), count),
        )
        k.c.choose(b.both(b.test("ne", count, 0), must_move), self._move, lambda: None)

    def methods(self, handle: Any) -> Methods:
        c = self._k.c
        methods: Methods = {
            "get": self._get,
            "contains": lambda key: c.a_bool(c.b.test("ne", self._read(self._find(key)), 0)),
            "is_empty": self._is_empty,
            "put": self._put,
            "put_all": lambda dict_value: dicts.each_entry(
                c, c.call(Known(dict), dict_value), self._put
            ),
            "remove": self._remove,
            "clear": self._clear,
            "items": partial(self._view, lambda *pair: Items(types.TUPLE, pair)),
            "keys": partial(self._view, lambda key, _: key),
            "values": partial(self._view, lambda _, value: value),
        }
        special = {"getitem": "get", "contains": "contains", "iter": "keys"}
        special |= {"setitem": "put", "delitem": "remove"}
        return methods | {f"__{name}__": methods[plain] for name, plain in special.items()}

    def final_words(self) -> tuple[list[Word], Flag]:
        b, words = self._k.b, self._words()
        is_set = b.test("ne", words[3], 0)
        return [b.select(is_set, word, 0) for word in words], is_set

    def _words(self) -> list[Word]:
        return self._k.c.flatten(self._k.c.env.places[self, "words"], _WORDS)

    def _set(self, *words: Word) -> None:
        scalars = tuple(Scalar(INT, (word,)) for word in words)
        self._k.c.env.places[self, "words"] = Items(types.TUPLE, scalars)

    def _move(self) -> None:
        b, table, (start, count, _, live) = self._k.b, self._table, self._words()
        target = b.call(maps.moved, start, count, *self._layout, live, table.arena.address)
        b.unless(b.test("ne", target, 0), self._k.stop(table.status))
        self._set(target, live, b.call(maps.room_for, live), live)

    def _find(self, key: Value) -> Word:
        c, (start, _, room, _) = self._k.c, self._words()
        if self._stage.widen(self._key_name, c.type_of(key)) or self._value is NEVER:
            return 0
        return c.b.call(
            maps.find, start, room, *self._layout, c.on_stack(c.flatten(key, self._key))
        )

    def _read(self, item: Word) -> Word:
        """The item if a reader sees it, or else 0. Reading drops an expired one, or renews it."""
        b, c, lifetime = self._k.b, self._k.c, self._lifetime
        if lifetime is None:
            return item

        def expired() -> Value:
            self._drop(item)
            return c.an_int(item if lifetime.shows_expired else 0)

        def unexpired() -> Value:
            if lifetime.renews_on_read:
                self._renew(item, lifetime)
            return c.an_int(item)

        def found() -> Value:
            stamp = b.load(item, self._stamp_word)
            return c.choose(lifetime.has_expired(stamp), expired, unexpired)

        return c.whole(c.choose(b.test("eq", item, 0), lambda: c.an_int(0), found))

    def _renew(self, item: Word, lifetime: Lifetime) -> None:
        b = self._k.b
        is_renewed = b.test("eq", b.load(item, self._stamp_word), lifetime.now)
        stamp = partial(self._overwrite, item, [lifetime.now], self._stamp_word)
        self._k.c.choose(is_renewed, lambda: None, stamp)

    def _is_empty(self) -> Value:
        b, lifetime, (start, count, _, live) = self._k.b, self._lifetime, self._words()
        if lifetime is None or lifetime.shows_expired:
            return self._k.c.a_bool(b.test("eq", live, 0))
        has_any = b.call(expiry.has_unexpired, start, count, self._size, lifetime.cutoff)
        return self._k.c.a_bool(b.negate(has_any))

    def _get(self, key: Value) -> Value:
        c, item = self._k.c, self._read(self._find(key))
        value = c.b.add(item, (1 + self._key.width) * WORD)
        borrow = partial(borrowing.borrowed, c, self._owner, item, value, self._value)
        return c.choose(c.b.test("eq", item, 0), lambda: NONE, lambda: borrow(self._write_back))

    def _write_back(self, home: Home) -> None:
        """Write back a value that was changed in place. That does not renew its time to live."""
        c = self._k.c
        c.flatten(home.value, c.type_of(home.value), sources := list[int]())
        self._k.shares_items |= c.are_in_memory(c.env, [n for n in sources if n not in c.homes])
        borrowing.take_in(c, home, sources)
        words = self._stage.kept(self._k, self._table, self._value_name, home.value)
        self._overwrite(home.at, words, 1 + self._key.width)

    def _put(self, key: Value, value: Value) -> None:
        b, c, item = self._k.b, self._k.c, self._find(key)
        is_new = b.test("eq", item, 0)
        borrowing.put(
            c, self._owner, b.select(is_new, -1, item), value, partial(self._put_at, item, key)
        )
        if self._lifetime:
            c.choose(is_new, lambda: None, partial(self._renew, item, self._lifetime))

    def _put_at(self, item: Word, key: Value, value: Value) -> None:
        k, b, c, table = self._k, self._k.b, self._k.c, self._table
        borrowing.disown(c, self._owner)
        k.freeze_item(value)
        words = self._stage.kept(k, table, self._value_name, value)
        stamp = [self._lifetime.now] if self._lifetime else []

        def add() -> None:
            own = self._stage.kept(k, table, self._key_name, key)
            c.choose(b.test("slt", *self._words()[1:3]), lambda: None, self._move)
            start, count, room, live = self._words()
            b.store_all(b.add(start, b.mul(count, self._size)), [1, *own, *words, *stamp])
            b.call(maps.enter, start, room, *self._layout, b.add(count, 1), k.journal_for(1))
            self._set(start, b.add(count, 1), room, b.add(live, 1))

        c.choose(
            b.test("eq", item, 0), add, lambda: self._overwrite(item, words, 1 + self._key.width)
        )

    def _remove(self, key: Value) -> None:
        item = self._find(key)
        borrowing.disown(self._k.c, self._owner)
        self._k.c.choose(self._k.b.test("eq", item, 0), lambda: None, partial(self._drop, item))

    def _clear(self) -> None:
        borrowing.disown(self._k.c, self._owner)
        self._set(0, 0, 0, 0)

    def _drop(self, item: Word) -> None:
        self._overwrite(item, [0], 0)
        *words, live = self._words()
        self._set(*words, self._k.b.sub(live, 1))

    def _overwrite(self, item: Word, words: Sequence[Word], first: int) -> None:
        b, notes = self._k.b, self._k.journal_for(len(words))
        for index in range(first, first + len(words)):
            b.call(journal.note, notes, b.add(item, index * WORD))
        b.store_all(item, words, first)
        start, *rest = self._words()
        self._set(b.op("add", start, 0), *rest)  # a new word, so that `zip` sees a change

    def _view(self, part: Callable[[Value, Value], Value]) -> Value:
        """Make a view of a copy, as the interpreter does, so a loop over it may change the map."""
        b, c, (start, count, _, _) = self._k.b, self._k.c, self._words()
        items, pair = c.a_list(()), types.tuple_of(self._key, self._value)

        def copy(index: Word) -> None:
            item = b.add(start, b.mul(index, self._size))
            seen = self._read(b.select(b.test("eq", b.load(item), 0), 0, item))
            halves = c.item_at(b.add(item, WORD), 0, pair)
            assert isinstance(halves, Items)
            c.choose(
                b.test("eq", seen, 0),
                lambda: None,
                lambda: lists.append(c, items, part(*halves.items)),
            )

        if self._value is not NEVER and self._key is not NEVER:
            iteration.count(c, 0, count, 1, copy)
        return c.new_object(Lazy(MapView, partial(iteration.iterate, c, items)))
