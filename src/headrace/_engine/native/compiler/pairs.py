"""The memory of a dict whose keys vary, a counter or a set: pairs, and an index to them.

`library.pairs` has the layout. Whoever only reads or copies a mapping needs to know no more than
that it is a list of pairs, and gives a copy a room of 0.

Pairs are changed in place, which is what makes a large mapping as quick as Python's. That is right
as long as nobody else can still see the old contents, and these rules make sure of it:

- Within a call, the compiler knows every other name for the mapping (see `Paths.mutate`).
- A mapping is *owned* if it has room, and lies in the scratch arena or in the unsealed part of the
  state's arena. Any other one, such as a record's or one that a snapshot may read, moves first.
- What is emitted or isolated gets its own copy of each mapping (`unshared`).
- In state, each overwritten word goes into the kernel's journal, and a new pair is kept in the
  state's arena at once.
"""

from collections.abc import Callable, Sequence
from functools import partial

from headrace._engine.native import types
from headrace._engine.native.backend.ir import FALSE, WORD, Builder, Flag, Word
from headrace._engine.native.compiler import keys
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.values import Scalar
from headrace._engine.native.library import objects, pairs
from headrace._engine.native.overhead import COPIES, SEARCHES
from headrace._engine.native.types import NEVER, ListOf, Struct, Type

Words = Sequence[Word]


def either_way(
    b: Builder, flag: Flag, then: Callable[[], Words], otherwise: Callable[[], Words]
) -> list[Word]:
    """Branch on the flag, and merge the words of the two sides with phi nodes.

    Neither side may fork or change a variable of the user's function.
    """
    if flag == FALSE:
        return list(otherwise())
    blocks, end, arrivals = (b.new_block(), b.new_block()), b.new_block(), []
    b.branch(flag, *blocks)
    for b.block, write in zip(blocks, (then, otherwise), strict=True):
        arrivals.append((write(), b.block))
        b.jump(end)
    b.block, names = end, [b.new_name() for _ in arrivals[0][0]]
    for index, name in enumerate(names):
        b.phi(end, name, [(words[index], block) for words, block in arrivals])
    return list(names)


class Pairs:
    """One mapping while code is written for it. Each change gives it new `contents`."""

    def __init__(self, c: Compiler, contents: Scalar) -> None:
        assert isinstance(contents.type_, ListOf)
        self._c, self._b, self.type_ = c, c.b, contents.type_
        self.start, self.count, self._room = contents.words
        item = self.type_.item
        self.key, self.value = item.items if isinstance(item, Struct) else (NEVER, NEVER)
        self._size = item.width * WORD
        self.is_hashed = self.key is not NEVER and self.key.width > 0 and keys.is_exact(self.key)
        self._state = c.state_that_holds(self.type_)

    @property
    def contents(self) -> Scalar:
        return Scalar(self.type_, (self.start, self.count, self._room))

    def address_of(self, index: Word) -> Word:
        return self._b.add(self.start, self._b.mul(index, self._size))

    def _key_at(self, pair: Word) -> list[keys.Part]:
        return keys.canonical(self._b, self.key, self._b.load_all(pair, self.key.width))

    # Searching

    def find(self, key: Words) -> Word:
        """Write a loop that probes for the key, and return its pair's index or -1.

        The type of the keys must be exact, as `keys.is_exact` defines it.
        """
        b, wanted, room = self._b, keys.canonical(self._b, self.key, key), self._room
        end, header = self.address_of(self.count), self.address_of(room)
        self.charge_search(b.select(b.test("sle", room, pairs.SMALL), self.count, 0))
        probe, result = b.variable(), b.variable()
        b.set(probe, b.call(pairs.first_probe, header, room, keys.hashed(b, wanted)))
        b.set(result, -1)
        head, done = b.new_block(), b.new_block()
        b.jump(head)

        b.block = head  # one probe: leave if there is no candidate, and go round if it is wrong
        pair = b.call(pairs.candidate, self.start, end, header, room, self._size, b.get(probe))
        b.set(probe, b.add(b.get(probe), 1))
        b.branch(b.test("eq", pair, 0), done, has_candidate := b.new_block())
        b.block = has_candidate
        b.unless(b.test("ne", pair, pairs.STALE), head)
        b.unless(keys.are_equal(b, wanted, self._key_at(pair)), head)
        b.set(result, b.op("udiv exact", b.sub(pair, self.start), self._size))
        b.jump(done)

        b.block = done
        return b.get(result)

    def charge_search(self, count: Word) -> None:
        self._c.overhead.charge(0, self._b.mul(count, 4 * WORD), SEARCHES)

    def index_if_longer_than(self, count: int) -> None:
        b = self._b
        is_long = b.both(b.test("eq", self._room, 0), b.test("sgt", self.count, count))
        self._move_if(is_long, self.count)

    # Owning

    def _is_in_state(self) -> Flag:
        if not self._state:
            return FALSE
        is_held = self._b.call(objects.holds, self._state.arena, self.start)
        return self._b.both(
            is_held, self._b.test("ne", self._b.op("or", self.count, self._room), 0)
        )

    def _own(self, more: int = 0, needs_slot: bool = False) -> None:
        """Make sure that it is owned, and has room for so many more pairs."""
        b, is_ours = self._b, self._b.call(objects.holds, self._c.arena, self.start)
        if self._state:
            is_unsealed = b.test("sge", self.start, self._state.sealed(self.count))
            is_ours = b.either(is_ours, b.both(self._is_in_state(), is_unsealed))
        is_fit = b.both(is_ours, b.test("sge", self._room, b.add(self.count, more)))
        if needs_slot and self.is_hashed:
            is_fit = b.both(
                is_fit, b.call(pairs.has_free_slot, self.address_of(self._room), self._room)
            )
        self._move_if(b.negate(is_fit), self.count)

    def _move_if(self, flag: Flag, skipped: Word) -> None:
        words = self.contents.words
        moved = either_way(self._b, flag, partial(self._moved, skipped), lambda: words)
        self.start, self.count, self._room = moved

    def _moved(self, skipped: Word) -> Words:
        """A copy that is owned, in the same kind of memory, and without the pair at `skipped`."""
        c, b, is_in_state = self._c, self._b, self._is_in_state()
        count = b.sub(self.count, b.widen(b.test("slt", skipped, self.count)))
        # Python too copies a mapping that has filled its room.
        is_full = b.both(b.test("eq", count, self._room), b.test("eq", count, self.count))
        c.overhead.charge(self.start, b.select(is_full, 0, b.mul(count, self._size)), COPIES)
        room = b.call(pairs.room_for, count)
        arena = b.select(is_in_state, self._state.arena, c.arena) if self._state else c.arena
        start = b.call(pairs.moved, self.start, self.count, self._size, skipped, room, arena)
        if self._state:
            has_fitted = b.either(b.test("ne", start, 0), b.negate(is_in_state))
            b.unless(has_fitted, self._state.no_room())
        b.unless(b.test("ne", start, 0), c.no_room)
        if self.is_hashed:
            header = b.add(start, b.mul(room, self._size))

            def enter(index: Word) -> None:
                key = self._key_at(b.add(start, b.mul(index, self._size)))
                b.call(pairs.enter, header, room, index, keys.hashed(b, key))

            c.repeat(b.select(b.test("sgt", room, pairs.SMALL), count, 0), enter)
        return start, count, room

    def _kept(self, type_: Type, words: Words, overwritten: Word | None = None) -> Words:
        """The words as they are to be stored, at the address `overwritten` if that is in use."""

        def in_state() -> Words:
            assert self._state
            if overwritten is not None:
                self._state.note(overwritten, len(words))
            return self._state.kept(type_, words)

        return either_way(self._b, self._is_in_state(), in_state, lambda: words)

    def _enter(self, index: Word, pair: Words) -> None:
        if self.is_hashed:
            b, header = self._b, self.address_of(self._room)
            hashed = keys.hashed(b, keys.canonical(b, self.key, pair[: self.key.width]))
            b.call(pairs.enter, header, self._room, index, hashed)

    # Changing

    def append(self, pair: Words) -> None:
        self._own(1, needs_slot=True)
        self._b.store_all(self.address_of(self.count), self._kept(self.type_.item, pair))
        self._enter(self.count, pair)
        self.count = self._b.add(self.count, 1)

    def set_value(self, index: Word, value: Words) -> Words:
        """Returns the words as they were stored."""
        self._own()
        address = self._b.add(self.address_of(index), self.key.width * WORD)
        self._b.store_all(address, kept := self._kept(self.value, value, address))
        return kept

    def remove(self, index: Word) -> None:
        """A set fills the gap with its last member. A dict keeps its order, and so is copied
        unless the pair is its first or its last."""
        b, words = self._b, self.contents.words

        def drop_first() -> Words:
            room = b.intrinsic("i64", "usub.sat.i64", ("i64", self._room), ("i64", 1))
            return self.address_of(1), b.sub(self.count, 1), room

        def drop_other() -> Words:
            if self.type_.cls is set:
                return self._swap_out(index)
            is_last = b.test("eq", b.add(index, 1), self.count)
            return either_way(b, is_last, lambda: self._swap_out(index), partial(moved, index))

        def moved(skipped: Word) -> Words:
            self.start, self.count, self._room = words
            return self._moved(skipped)

        changed = either_way(b, b.test("eq", index, 0), drop_first, drop_other)
        self.start, self.count, self._room = changed

    def _swap_out(self, index: Word) -> Words:
        b, width = self._b, self.type_.item.width
        self._own(needs_slot=True)
        last = self.address_of(count := b.sub(self.count, 1))
        pair = b.load_all(last, width)
        for address in (last, self.address_of(index)):  # a new pair may come to cover the last
            self._kept(types.tuple_of(*[types.INT] * width), pair, address)
        b.store_all(self.address_of(index), pair)
        self._enter(index, pair)
        return self.start, count, self._room


def has_mappings(type_: Type) -> bool:
    return any(isinstance(each, ListOf) and each.cls is not list for each in types.types_in(type_))


def unshared(c: Compiler, type_: Type, words: Words) -> list[Word]:
    """The words of a value that no later change of a mapping reaches."""
    b, result = c.b, list(words)
    for first, part in types.pointers(type_):
        if isinstance(part, ListOf):
            start, count, room = words[first : first + 3]
            copy = partial(_copied_items, c, part.item, start, count)
            if has_mappings(part.item):
                [start] = copy()
            elif part.cls is not list:
                [start] = either_way(
                    b, b.negate(b.test("eq", room, 0)), copy, partial(list, [start])
                )
            result[first : first + 3] = start, count, 0
    return result


def _copied_items(c: Compiler, item: Type, start: Word, count: Word) -> Words:
    b, size = c.b, item.width * WORD
    target = c.allocate(b.mul(count, size))

    def copy(index: Word) -> None:
        words = b.load_all(b.add(start, offset := b.mul(index, size)), item.width)
        b.store_all(b.add(target, offset), unshared(c, item, words))

    c.repeat(count, copy)
    return [target]
