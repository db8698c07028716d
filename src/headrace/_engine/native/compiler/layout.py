"""Turns the compiler's values into the words that their type lays out, and back.

Inside a call, a tuple or an object is only a description in the compiler (see `values`), and costs
nothing at run time. It is *flattened* to words when it must go into a row, a list or state, or
through a phi node. `unflatten` makes a description of such words again.

- The value must fit the type, which may be wider than its own. The words of a union's other
  alternatives are 0, as `types` requires.
- Words are a copy, so `flatten` reports which mutable objects it has copied. If the call may read
  the copy again, those objects are frozen, since a change would reach only one of the two. An item
  that `item_at` reads from memory is frozen for the same reason.
- Strings and the items of lists stay where they are if they can, and only their addresses are
  copied. A copy of a list gets no spare room, or two lists could grow into the same memory.
- New memory comes from the scratch arena. If that is full, the code jumps to `no_room`.
- Whatever the code refers to by its address must be in `kept`, which keeps it alive.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from headrace._engine.core.row import Row
from headrace._engine.native import types
from headrace._engine.native.backend.ir import WORD, Builder, Word, float_bits
from headrace._engine.native.backend.memory import TOP, Region
from headrace._engine.native.compiler.assumptions import Assumptions
from headrace._engine.native.compiler.paths import Paths
from headrace._engine.native.compiler.values import (
    NOTHING,
    Choice,
    Items,
    Known,
    Local,
    NotCompilable,
    Ref,
    Scalar,
    Value,
)
from headrace._engine.native.descriptors import CONVERSIONS, conversion_of
from headrace._engine.native.library import objects
from headrace._engine.native.types import Atom, ListOf, Only, Struct, Type, Union

MAX_CONSTANT_ITEMS = 64
CONSTANT = 0
"""In a list of objects' numbers, this stands for any object that outlives the call."""


class Layout(Paths):
    """`arena` is the address of the scratch memory's header."""

    def __init__(self, builder: Builder, assumptions: Assumptions, arena: Word) -> None:
        super().__init__(builder)
        self.assumptions = assumptions
        self.arena = arena
        self.no_room = builder.new_block()
        self.kept: list[object] = []
        """Keeps alive the objects whose addresses are in the code."""
        self._strings: dict[bytes, Region] = {}
        self.kept.append(self._strings)

    def allocate(self, size: Word) -> Word:
        address = self.b.call(objects.allocate, self.arena, size)
        self.b.unless(self.b.test("ne", address, 0), self.no_room)
        return address

    def shrink(self, end: Word) -> None:
        """Give back the rest of the last allocation."""
        self.b.store(self.arena, TOP, end)

    def repeat(self, count: Word, body: Callable[[Word], None]) -> None:
        """Write `for index in range(count): body(index)` as a plain counted loop.

        The body is compiled once and no paths are joined, so it must not fork or change a variable
        of the user's function. `iteration.count` has no such limit.
        """
        b = self.b
        counter, head, end = b.variable(), b.new_block(), b.new_block()
        b.set(counter, 0)
        b.jump(head)
        b.block = head
        index = b.get(counter)
        b.unless(b.test("slt", index, count), end)
        body(index)
        b.set(counter, b.add(index, 1))
        b.jump(head)
        b.block = end

    def view(self, value: Value) -> Value:
        """The contents of a mutable object or a small constant. Anything else stays as it is."""
        value = self.narrowed(value)
        if isinstance(value, Ref):
            return self.contents(value)
        if not isinstance(value, Known):
            return value
        thing: Any = value.thing
        cls: Any = type(thing)
        is_sized = cls in (tuple, list, dict, Row) and len(thing) <= MAX_CONSTANT_ITEMS
        if (is_sized or types.is_named_tuple(cls)) and (parts := types.parts_of(thing)):
            if types.is_mutable(cls):
                self.assumptions.contents(thing._values if cls is Row else thing, thing)
            return Items(parts[0], tuple(map(Known, parts[1])))
        return value

    def type_of(self, value: Value) -> Type:
        match self.view(value):
            case Scalar(type_, _):
                return type_
            case Items(kind, items):
                return types.struct(kind, map(self.type_of, items))
            case Choice() as choice:
                return types.join_all(self.type_of(each) for _, each in self.options(choice))
            case Known(thing=thing):
                if isinstance(type_ := types.type_of(thing), (Atom, Only)):
                    return type_
                raise NotCompilable(f"passes on a {type(thing).__name__} that outlives the call")
            case Local(cls, _):
                raise NotCompilable(f"passes on a {cls.__name__} that has no native type")
        raise NotCompilable("passes on a function or an iterator")

    def constant_words(self, thing: Any) -> tuple[Word, ...]:
        cls, type_ = type(thing), types.type_of(thing)
        if cls is str or cls is bytes:
            try:
                data = thing.encode() if cls is str else thing
            except UnicodeEncodeError:
                raise NotCompilable("has text with a lone surrogate") from None
            if data not in self._strings:
                self._strings[data] = Region.copy_of(data, len(data))
            return self._strings[data].address, len(data)
        if isinstance(type_, Atom) and cls in CONVERSIONS:
            words = conversion_of(type_)[2](thing)
            types.type_of(words)
            return words if isinstance(words, tuple) else (words,)
        return (float_bits(thing) if cls is float else int(thing),)

    def flatten(self, value: Value, type_: Type, sources: list[int] | None = None) -> list[Word]:
        """Lay the value out as a type that it fits, and list its mutable objects in `sources`."""
        sources = [] if sources is None else sources
        value = self.narrowed(value)
        if isinstance(value, Choice):
            return self._flatten_choice(value, type_, sources)
        if isinstance(type_, Union):
            own, words = self.type_of(value), list[Word]()
            chosen = next(each for each in type_.alternatives if types.fits(own, each))
            for each in type_.alternatives:
                words += self.flatten(value, each, sources) if each is chosen else [0] * each.width
            return [type_.alternatives.index(chosen), *words]
        if isinstance(type_, Only):
            return []
        contents = self.view(value)
        if isinstance(contents, Known):
            return list(self.constant_words(contents.thing))
        if isinstance(value, Ref):
            sources.append(value.number)
        elif isinstance(value, Known) and types.is_mutable(type(value.thing)):
            sources.append(CONSTANT)
        if isinstance(type_, ListOf):
            words = self._flatten_list(contents, type_)
            # Only the list itself may grow into its spare room, and no copy of it. A mapping has
            # rules of its own, which `pairs` gives.
            return words if contents is value or type_.cls is not list else [*words[:2], 0]
        if isinstance(contents, Scalar):
            return list(contents.words)
        assert isinstance(contents, Items) and isinstance(type_, Struct)
        items: Sequence[Value] = contents.items
        if contents.kind != type_.kind:
            named = dict(zip(contents.kind.names or (), items, strict=True))
            items = [named.get(name, Known(objects.ABSENT)) for name in type_.kind.names or ()]
        parts = zip(items, type_.items, strict=True)
        return [word for item, each in parts for word in self.flatten(item, each, sources)]

    def _flatten_choice(self, choice: Choice, type_: Type, sources: list[int]) -> list[Word]:
        """Flatten every option, and then select the right one's words by the tag."""
        words: list[Word] = [0] * type_.width
        found: set[int] = set()
        for place, (number, option) in enumerate(self.options(choice)):
            own: list[int] = []
            theirs = self.flatten(option, type_, own)
            sources += [each for each in own if each not in found]
            found.update(own)
            if place:
                flag = self.b.test("eq", choice.tag, number)
                theirs = [self.b.select(flag, *pair) for pair in zip(theirs, words, strict=True)]
            words = theirs
        return words

    def _flatten_list(self, contents: Value, type_: ListOf) -> list[Word]:
        b, size = self.b, type_.item.width * WORD
        if isinstance(contents, Items) and type_.cls is dict:
            return self._flatten_entries(contents, type_)
        if isinstance(contents, Items):
            rows = [self.flatten_into_memory(item, type_.item) for item in contents.items]
            start = self.allocate(len(rows) * size)
            b.store_all(start, [word for row in rows for word in row])
            return [start, len(rows), 0]
        assert isinstance(contents, Scalar) and isinstance(contents.type_, ListOf)
        old = contents.type_
        if old is type_ or old.item is types.NEVER:
            return list(contents.words)
        source, count, _ = contents.words
        self.overhead.copy_list(source, count, type_.item)
        start = self.allocate(b.mul(count, size))

        def convert(index: Word) -> None:
            words = self.flatten(self.item_at(source, index, old.item), type_.item)
            b.store_all(b.add(start, b.mul(index, size)), words)

        self.repeat(count, convert)
        return [start, count, 0]

    def _flatten_entries(self, entries: Items, type_: ListOf) -> list[Word]:
        """Write a dict with fixed keys as a list of pairs.

        To avoid a branch, a pair that is missing is written too, and the next one overwrites it.
        """
        b, size = self.b, type_.item.width * WORD
        start = self.allocate(len(entries.items) * size)
        count: Word = 0
        for name, entry in zip(entries.kind.names or (), entries.items, strict=True):
            value, is_there = self._if_there(entry)
            if value:
                pair = Items(types.TUPLE, (Known(name), value))
                words = self.flatten_into_mapping(pair, type_.item)
                b.store_all(b.add(start, b.mul(count, size)), words)
                count = b.add(count, is_there)
        return [start, count, 0]

    def _if_there(self, value: Value) -> tuple[Value | None, Word]:
        """Return the value with a filler in place of NOTHING, and a word that is 0 for NOTHING."""
        if not isinstance(value := self.narrowed(value), Choice):
            return (None, 0) if value == NOTHING else (value, 1)
        found = {number: self._if_there(each) for number, each in self.options(value)}
        is_there: Word = 0
        for number, (_, word) in found.items():
            is_there = self.b.select(self.b.test("eq", value.tag, number), word, is_there)
        present = {number: each for number, (each, _) in found.items() if each}
        if not present:
            return None, 0
        filler = next(iter(present.values()))
        options = (present.get(number, filler) for number in range(len(value.options)))
        return Choice(value.tag, tuple(options)), is_there

    def flatten_into_memory(self, value: Value, type_: Type) -> list[Word]:
        """Flatten a copy that this call may read again, and so freeze the original."""
        words = self.flatten(value, type_, sources := list[int]())
        self.put_in_memory(sources)
        return words

    def flatten_into_mapping(self, value: Value, type_: Type) -> list[Word]:
        words = self.flatten(value, type_, sources := list[int]())
        self.put_in_mapping(sources)
        return words

    def put_in_memory(self, sources: list[int]) -> bool:
        """Freeze these objects, and say whether one of them may now be in two places."""
        is_repeated = len(set(sources)) < len(sources) or CONSTANT in sources
        has_twins = any(self.twins(number).intersection(sources) for number in sources)
        is_shared = is_repeated or has_twins or self.are_in_memory(self.env, sources)
        if is_shared:
            self.copies_items = True
            self.note_shared(is_listed=True)
            self.lose_track_of(sources)
        else:
            self.group(sources)
        self.freeze(sources)
        return is_shared

    def put_in_mapping(self, sources: list[int]) -> None:
        if self.put_in_memory(sources):
            self.note_shared(is_listed=False)
        self.in_mappings.update(sources)

    def item_at(self, start: Word, index: Word, type_: Type) -> Value:
        made: list[int] = []
        address = self.b.add(start, self.b.mul(index, type_.width * WORD))
        item = self.unflatten(type_, iter(self.b.load_all(address, type_.width)), made)
        self.group(made)
        self.freeze(made)
        return item

    def load(self, type_: Type, address: Word, first: int = 0) -> Value:
        return self.unflatten(type_, iter(self.b.load_all(address, type_.width, first)), [])

    def unflatten(self, type_: Type, words: Iterator[Word], made: list[int]) -> Value:
        """The numbers of the new mutable objects are added to `made`."""
        if isinstance(type_, Only):
            return Known(type_.value)
        if isinstance(type_, Union):
            tag = next(words)
            return Choice(tag, tuple(self.unflatten(s, words, made) for s in type_.alternatives))
        contents = self.unflatten_contents(type_, words, made)
        if isinstance(type_, Atom) or not types.is_mutable(type_.cls):  # type: ignore[attr-defined]
            return contents
        made.append((ref := self.new_object(contents)).number)
        return ref

    def unflatten_contents(self, type_: Type, words: Iterator[Word], made: list[int]) -> Value:
        if isinstance(type_, Struct):
            return Items(type_.kind, tuple(self.unflatten(s, words, made) for s in type_.items))
        return Scalar(type_, tuple(islice(words, type_.width)))
