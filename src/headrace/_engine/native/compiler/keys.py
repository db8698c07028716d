"""The keys of dicts and sets, as words that can be hashed and compared without a branch.

A key's type is *exact* if two keys of that type are equal in Python just when their canonical words
are. The canonical words are the key's own, except where one value has several spellings: the zeros
of a float, the trailing zeros of a decimal, and the offset of a moment. A type is not exact if two
of its alternatives could be equal, as 1 and 1.0 are.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import islice

from headrace._engine.native import types
from headrace._engine.native.backend.ir import TRUE, Builder, Flag, Word
from headrace._engine.native.library import decimals, text
from headrace._engine.native.library.calendar import NAIVE, SECOND
from headrace._engine.native.types import DATETIME, DECIMAL, FLOAT, Struct, Type, Union

Part = tuple[Word, ...]
"""One word, or the address and the size of a string."""

_GOLDEN = text.GOLDEN - 2**64


def _family(type_: Type) -> object:
    """Values of different families are never equal."""
    cls: type = type_.cls  # type: ignore[attr-defined]
    if isinstance(type_, Struct):
        return len(type_.items)
    if issubclass(cls, (int, float, Decimal)):
        return int
    return next((base for base in (str, bytes, datetime) if issubclass(cls, base)), type_)


def is_exact(type_: Type) -> bool:
    found = types.alternatives(type_)
    if len({*map(_family, found)}) < len(found) and not _are_distinct_members(found):
        return False
    return all(
        all(map(is_exact, each.items))
        if isinstance(each, Struct)
        else type(each) is not types.Zoned
        for each in found
    )


def _are_distinct_members(found: Sequence[Type]) -> bool:
    """The members of an enum of numbers or texts differ, although they are of one family."""
    values = {each.value for each in found if isinstance(each, types.Only)}
    return len(values) == len(found)


def _leaves(type_: Type, words: Iterator[Word]) -> Iterator[tuple[Type, list[Word]]]:
    if isinstance(type_, Union):
        yield types.INT, [next(words)]
    if isinstance(type_, (Union, Struct)):
        for each in type_.items if isinstance(type_, Struct) else type_.alternatives:
            yield from _leaves(each, words)
    elif type_.width:
        yield type_, list(islice(words, type_.width))


def has_no_nan(b: Builder, type_: Type, words: Sequence[Word]) -> Flag:
    floats = (own[0] for leaf, own in _leaves(type_, iter(words)) if leaf is FLOAT)
    return b.both(*(b.value(f"fcmp ord double {b.real(word)}, 0.0") for word in floats))


def canonical(b: Builder, type_: Type, words: Sequence[Word]) -> list[Part]:
    parts: list[Part] = []
    for leaf, own in _leaves(type_, iter(words)):
        if leaf.has_pointers:
            parts.append(tuple(own))
        elif leaf is FLOAT:
            parts.append((b.bits(b.value(f"fadd double {b.real(own[0])}, 0.0")),))
        elif leaf is DECIMAL:
            b.call(decimals.write_rank, *own, out := b.stack(DECIMAL.width))
            parts += zip(b.load_all(out, DECIMAL.width))
        elif leaf is DATETIME:
            is_naive = b.test("eq", own[1], NAIVE)
            utc = b.sub(own[0], b.mul(b.select(is_naive, 0, own[1]), SECOND))
            parts += (utc,), (b.widen(is_naive),)
        else:
            parts += zip(own)
    return parts


def hashed(b: Builder, parts: Sequence[Part]) -> Word:
    """Hash a key's parts. The highest bits of the result are the best mixed."""
    result: Word = 0
    for number, part in enumerate(parts):
        word = b.call(text.hash_of, *part) if len(part) == 2 else part[0]
        if number:
            word = b.op("xor", b.op("xor", result, b.op("lshr", result, 32)), word)
        result = b.mul(word, _GOLDEN)
        if len(part) == 1:  # floats and times may differ only in their high bits, or in steps
            result = b.mul(b.op("xor", result, b.op("lshr", result, 32)), _GOLDEN)
    return result


def are_equal(b: Builder, ours: Sequence[Part], theirs: Sequence[Part]) -> Flag:
    result = TRUE
    for one, other in zip(ours, theirs, strict=True):
        result = b.both(result, b.test("eq", one[-1], other[-1]))
        if len(one) == 2:
            result = b.both(
                result, b.call(text.same, one[0], other[0], b.select(result, one[1], 0))
            )
    return result
