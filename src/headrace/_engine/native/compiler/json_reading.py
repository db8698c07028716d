"""A JSON reader that is written for one type, and expects the text that programs write.

Documents from one producer have their keys in one order and are spaced in one way. So all that lies
between two values is known ahead, as in `, "price": `, and is matched a word at a time. Only the
values are scanned. Lists and rare mixes of types go to the library's general reader. Of a projected
document, the values that are not kept are only checked.

This reader accepts a document only if it has matched every byte of it, and it then writes the words
that the general reader would. It rejects much that is valid, such as other spacing, so a rejected
document is read again by the general one. It looks for a separator at the end of the text at
the latest, so the padding of every buffer covers what it reads past that end.
"""

import json
from collections.abc import Callable

from headrace._engine.native import types
from headrace._engine.native.backend.ir import TRUE, WORD, Block, Builder, Flag, Word
from headrace._engine.native.backend.primitives import PADDING
from headrace._engine.native.descriptors import descriptor
from headrace._engine.native.library import json_text
from headrace._engine.native.types import (
    FLOAT,
    INT,
    MISSING,
    NONE,
    STR,
    Document,
    Struct,
    Type,
    Union,
)

_MAX_FIELDS = 64
"""The code for more would take long to compile, and would not stay in the processor's cache."""
_SKIPS: dict[Type, Callable[[int, int], int]] = {
    STR: json_text.skip_string,
    INT: json_text.skip_number,
    FLOAT: json_text.skip_number,
}
_SPACINGS = (", ", ": "), (",", ":")
_LONGEST_KEY = PADDING - WORD - len(", : ")


def write_reading(b: Builder, type_: Type, text: tuple[Word, Word], out: Word, arena: Word) -> Flag:
    """Read the text, a start and a size, into `out`, and say whether either reader could.

    Each mismatch in the reader for this type jumps to `rejected`, which calls the general reader.
    Both ways meet at `done`.
    """
    rejected, done, was_read = b.new_block(), b.new_block(), b.variable("i1")
    b.set(was_read, TRUE, "i1")
    reader = _Reader(b, text[0], b.add(*text), arena, rejected)
    sampled, general = type_, json_text.read_json
    if isinstance(type_, Document):
        b.store_all(out, text)
        sampled, general = type_.sampled, json_text.read_document
        type_, out = type_.kept, b.add(out, 2 * WORD)
    reader.value(sampled, type_, out)
    b.unless(b.test("eq", b.get(reader.at), reader.end), rejected)
    b.jump(done)
    b.block = rejected
    b.set(was_read, b.call(general, descriptor(type_), *text, out, arena), "i1")
    b.jump(done)
    b.block = done
    return b.get(was_read, "i1")


def _spellings(name: str) -> list[str]:
    return sorted({json.dumps(name), json.dumps(name, ensure_ascii=False)})


class _Reader:
    """Each method writes code that moves `at` past something, or else goes to `rejected`."""

    def __init__(self, b: Builder, start: Word, end: Word, arena: Word, rejected: Block) -> None:
        self._b, self._arena, self._rejected = b, arena, rejected
        self._fields_left = _MAX_FIELDS
        self.at, self.end = b.variable(), end
        b.set(self.at, start)

    def value(self, sampled: Type, kept: Type | None, out: Word) -> None:
        """The text is expected to be as `sampled`. What is `kept` of it goes to `out`."""
        b, at = self._b, self._b.get(self.at)
        if isinstance(sampled, Struct) and self._is_worth_writing(sampled):
            assert kept is None or isinstance(kept, Struct)
            self._object(sampled, kept, out)
            return
        if isinstance(sampled, Union) and len(set(sampled.alternatives) - {NONE, MISSING}) == 1:
            self._optional(sampled, kept, out)
            return
        if kept is None:
            skip = _SKIPS.get(sampled)
            depth = () if skip else (json_text.SKIPPED_DEPTH,)
            stop = b.call(skip or json_text.skip_value, at, self.end, *depth)
        elif kept is STR:
            stop = b.call(json_text.read_string, at, self.end, out, self._arena)
        elif kept is INT:
            stop = b.call(json_text.read_digits, at, self.end, out)
        else:
            read = json_text.read_value if kept is sampled else json_text.read_kept
            stop = b.call(read, descriptor(kept), at, self.end, out, self._arena)
        b.unless(b.test("ne", stop, 0), self._rejected)
        b.set(self.at, stop)

    def _is_worth_writing(self, type_: Struct) -> bool:
        names = type_.kind.names or ()
        are_short = all(len(json.dumps(name)) <= _LONGEST_KEY for name in names)
        return type_.cls is dict and are_short and len(names) <= self._fields_left

    def _object(self, type_: Struct, kept: Struct | None, out: Word) -> None:
        """Match each key in order with its separators, and read its value.

        An optional key that is not there branches around its value. If all keys before one are
        optional, a branch on the position decides whether a comma must come first.
        """
        b, places = self._b, dict[str, tuple[Type | None, Word]]()
        for name, field in zip(kept.kind.names or (), kept.items, strict=True) if kept else ():
            places[name], out = (field, out), b.add(out, field.width * WORD)
        self._fields_left -= len(type_.items)
        self._skip_one_of(["{"], self._rejected)
        first_key = b.get(self.at)
        may_be_first, may_be_later = True, False
        for name, field in zip(type_.kind.names or (), type_.items, strict=True):
            is_optional = MISSING in types.alternatives(field)
            lacking = b.new_block() if is_optional else self._rejected
            firsts = [key + colon for key in _spellings(name) for _, colon in _SPACINGS]
            laters = [comma + key + colon for key in _spellings(name) for comma, colon in _SPACINGS]
            if may_be_first and may_be_later:
                first, later, found = b.new_block(), b.new_block(), b.new_block()
                b.branch(b.test("eq", b.get(self.at), first_key), first, later)
                for b.block, separators in (first, firsts), (later, laters):
                    self._skip_one_of(separators, lacking)
                    b.jump(found)
                b.block = found
            else:
                self._skip_one_of(firsts if may_be_first else laters, lacking)
            self.value(field, *(place := places.get(name, (None, 0))))
            if is_optional:
                self._or_else(lacking, MISSING, *place)
            may_be_first, may_be_later = may_be_first and is_optional, True
        self._skip_one_of(["}"], self._rejected)

    def _optional(self, union: Union, kept: Type | None, out: Word) -> None:
        """Read a value of one type that may be optional. A `null` branches around the reading."""
        b, null = self._b, self._b.new_block()
        [usual] = set(union.alternatives) - {NONE, MISSING}
        if NONE in union.alternatives:
            self._skip_one_of(["null"], other := b.new_block())
            b.jump(null)
            b.block = other
        [present] = set(types.alternatives(kept)) - {NONE, MISSING} if kept else [None]
        self._choose(present, kept, out)
        self.value(usual, present, b.add(out, WORD))  # the others have no words
        self._or_else(null, NONE, kept, out)

    def _or_else(self, block: Block, single: Type, kept: Type | None, out: Word) -> None:
        """Join the present path with one from `block`, on which the value is this single object."""
        b, end = self._b, self._b.new_block()
        b.jump(end)
        b.block = block
        self._choose(single, kept, out)
        b.jump(end)
        b.block = end

    def _choose(self, chosen: Type | None, kept: Type | None, out: Word) -> None:
        if isinstance(kept, Union) and chosen and chosen in kept.alternatives:
            tag = kept.alternatives.index(chosen)
            self._b.store_all(out, [tag, *[0] * (kept.width - 1 - chosen.width)])

    def _skip_one_of(self, texts: list[str], otherwise: Block) -> None:
        """Try the texts in turn and step over the first that stands here, or go to `otherwise`.

        The document is rejected if that text reaches past its end, which is checked last.
        """
        b, found = self._b, self._b.new_block()
        at = b.get(self.at)
        for text in map(str.encode, texts):
            b.unless(self._stands_at(at, text), other := b.new_block())
            b.set(self.at, b.add(at, len(text)))
            b.jump(found)
            b.block = other
        b.jump(otherwise)
        b.block = found
        b.unless(b.test("sle", b.get(self.at), self.end), self._rejected)

    def _stands_at(self, at: Word, text: bytes) -> Flag:
        b = self._b
        if len(text) < WORD:
            word = b.op("and", b.load(at), (1 << 8 * len(text)) - 1)
            return b.test("eq", b.op("xor", word, int.from_bytes(text, "little")), 0)
        difference: Word = 0
        for offset in *range(0, len(text) - WORD, WORD), len(text) - WORD:  # the last two overlap
            wanted = int.from_bytes(text[offset : offset + WORD], "little", signed=True)
            difference = b.op("or", difference, b.op("xor", b.load(b.add(at, offset)), wanted))
        return b.test("eq", difference, 0)
