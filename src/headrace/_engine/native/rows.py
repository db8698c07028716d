"""Records in native memory: a row of words for each, with its timestamp, key and origin.

All rows of a batch have the same `Columns`, and so the same size. A row holds the value, the
timestamp, the key and the origin, in that order. A timestamp or a key that no row has takes no
words. Strings and lists lie elsewhere, and the row holds their addresses.

- `Rows` is only a view. Without owners, it is valid only during the call that gets it, because the
  buffer is then used again. Whatever must last longer is copied, as `unpacked` does.
- A kernel is compiled for one layout, but a parser or another worker may have chosen another.
  `recast` converts such rows in machine code, and gives up on the batch if one row does not fit.
- Rows travel to another worker as their bytes, with the sender's addresses still in them. The
  receiver corrects those in place, so a `SentRows` must be decoded only once.
"""

from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

from headrace._engine.core.elements import Batch
from headrace._engine.core.parsing import Encoded, Packed
from headrace._engine.native import types
from headrace._engine.native.backend.ir import WORD, Builder, Word
from headrace._engine.native.backend.machine import Program, compiled
from headrace._engine.native.backend.memory import Arena, Region, address_of, words_at
from headrace._engine.native.backend.primitives import PADDING
from headrace._engine.native.compiler.assumptions import Assumptions
from headrace._engine.native.compiler.layout import Layout
from headrace._engine.native.descriptors import box_all, descriptor, unbox_all
from headrace._engine.native.library import objects, records
from headrace._engine.native.types import MISSING, NONE, Struct, Type, Union


class Columns(NamedTuple):
    """The types of a row's parts. One more word follows them, the record's origin."""

    value: Type
    timestamp: Type = NONE
    key: Type = MISSING

    @property
    def type_(self) -> Type:
        return _type_of(self)

    @property
    def origin_index(self) -> int:
        return self.stride // WORD - 1

    @property
    def stride(self) -> int:
        value, timestamp, key = self
        return (value.width + timestamp.width + key.width + 1) * WORD

    def rows_in(self, size: int) -> int:
        """How many rows a buffer takes that has so many bytes beside their origins."""
        return -(-size // max(self.stride - WORD, WORD))

    def joined(self, other: "Columns") -> "Columns":
        return Columns(*map(types.join, self, other))


@cache
def _type_of(columns: Columns) -> Type:
    return types.tuple_of(*columns)


class Rows(Packed):
    """`owners` keep the memory alive, if the rows are to outlast the call that gets them."""

    def __init__(self, columns: Columns, address: int, count: int, *owners: object) -> None:
        self.columns = columns
        self.address = address
        self.size = count
        self.stride = columns.stride
        self._owners = owners

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            start, stop, step = index.indices(self.size)
            return self.unpacked(start, max(start, stop)).values[::step]
        return self[(start := range(self.size)[index]) : start + 1][0]

    def part(self, start: int, stop: int) -> "Rows":
        return Rows(self.columns, self.address + start * self.stride, stop - start, self)

    def unpacked(self, start: int, stop: int) -> Batch:
        value, timestamp, key = self.columns
        at, stride, count = self.address + start * self.stride, self.stride, stop - start
        batch = Batch(box_all(value, at, stride, count), origins=self._origins(at, count))
        if timestamp is not NONE:
            batch.timestamps = box_all(timestamp, at + value.width * WORD, stride, count)
        if key is not MISSING:
            batch.keys = box_all(key, at + (value.width + timestamp.width) * WORD, stride, count)
        return batch

    def _origins(self, at: int, count: int) -> Sequence[int]:
        """Copy the origins, since the rows' memory may be used again before a report is made."""
        words, step = memoryview(words_at(at)).cast("B").cast("q"), self.stride // WORD
        return array("q", words[step - 1 : count * step : step].tobytes())

    def set_origins(self, origins: Sequence[int]) -> None:
        out = self.address + self.stride - WORD
        if isinstance(origins, range):
            compiled(records.count_up)(out, self.stride, self.size, origins.start)
        else:
            self._set_words(out, array("q", origins))

    def _set_words(self, first: int, numbers: "array[int]") -> None:
        words, step = memoryview(words_at(first)).cast("B").cast("q"), self.stride // WORD
        words[: self.size * step : step] = numbers

    def recast(self, columns: Columns, timestamps: Sequence[Any] | None) -> "Rows | None":
        """Copy the rows into another layout, or return None. `timestamps` replace their own."""
        own = self.columns._replace(timestamp=columns.timestamp) if timestamps else self.columns
        if not all(map(_may_fit, own, columns)):
            return None
        target, arena = Region(self.size * columns.stride), Arena(4 * self.size * self.stride)
        convert = _converter(self.columns, columns, bool(timestamps))
        if not convert(self.address, self.size, target.address, arena.address):
            return None
        rows = Rows(columns, target.address, self.size, self, target, arena)
        out = target.address + columns.value.width * WORD
        if isinstance(timestamps, array) and columns.timestamp is types.INT:
            rows._set_words(out, timestamps)
        elif timestamps:
            place = out, columns.stride, arena
            if unbox_all(columns.timestamp, [*timestamps], 0, self.size, *place)[0] < self.size:
                return None
        return rows


def _fields(own: Type, wanted: Type) -> list[tuple[Type, Type]]:
    """Pair up the fields of two structs of the same form. Any other two types give no pairs."""
    if isinstance(own, Struct) and isinstance(wanted, Struct):
        is_same_form = (own.kind, len(own.items)) == (wanted.kind, len(wanted.items))
        return list(zip(own.items, wanted.items, strict=True)) if is_same_form else []
    return []


@cache
def _may_fit(own: Type, wanted: Type) -> bool:
    """Whether some values of the type `own` fit the type `wanted`.

    A parser's fields may all be None, for example, but in most rows none of them is.
    """
    if types.fits(own, wanted):
        return True
    if isinstance(own, Union):
        return any(_may_fit(each, wanted) for each in own.alternatives)
    if isinstance(wanted, Union):
        return any(_may_fit(own, each) for each in wanted.alternatives)
    fields = _fields(own, wanted)
    return bool(fields) and all(_may_fit(*pair) for pair in fields)


def _recast(c: Layout, words: Sequence[Word], own: Type, wanted: Type) -> Sequence[Word]:
    """Convert one value's words to another type. A value that does not fit jumps to `no_room`.

    For a union it builds a chain of tests on the tag, one for each alternative that may fit. Each
    of those stores its converted words on the stack, and jumps to a common end that loads them.
    """
    b = c.b
    if own is wanted:
        return words
    if types.fits(own, wanted):
        return c.flatten(c.unflatten(own, iter(words), []), wanted)
    result: list[Word] = []
    if isinstance(own, Union):
        out, end, first = b.stack(wanted.width), b.new_block(), 1
        for tag, each in enumerate(own.alternatives):
            if _may_fit(each, wanted):
                b.unless(b.test("eq", words[0], tag), other := b.new_block())
                b.store_all(out, _recast(c, words[first : first + each.width], each, wanted))
                b.jump(end)
                b.block = other
            first += each.width
        b.jump(c.no_room)
        b.block = end
        return b.load_all(out, wanted.width)
    if isinstance(wanted, Union):
        chosen = next(each for each in wanted.alternatives if _may_fit(own, each))
        for each in wanted.alternatives:
            result += _recast(c, words, own, each) if each is chosen else [0] * each.width
        return [wanted.alternatives.index(chosen), *result]
    for field, target in _fields(own, wanted):
        result += _recast(c, words[: field.width], field, target)
        words = words[field.width :]
    return result


@cache
def _converter(old: Columns, new: Columns, skips_timestamp: bool) -> Callable[..., int]:
    """Compile a loop over the rows, which returns 1, or 0 at the first row that does not fit."""
    b = Builder("convert", ["i64"] * 4)
    source, count, target, arena = b.parameters
    c = Layout(b, Assumptions(), arena)

    def convert(index: Any) -> None:
        at, out = b.add(source, b.mul(index, old.stride)), b.add(target, b.mul(index, new.stride))
        for number, (own, wanted) in enumerate(zip(old, new, strict=True)):
            if not (skips_timestamp and number == 1):
                b.store_all(out, _recast(c, b.load_all(at, own.width), own, wanted))
            at, out = b.add(at, own.width * WORD), b.add(out, wanted.width * WORD)
        b.store(out, 0, b.load(at))  # the origin

    c.repeat(count, convert)
    b.close("ret i64 1")
    b.block = c.no_room
    b.close("ret i64 0")
    return Program({b: b.text()}).function(b)


@dataclass(slots=True)
class SentRows(Encoded):
    """Rows as they lay in the sender's memory, where what they refer to began at `base`.

    Both buffers end with padding.
    """

    columns: bytes
    rows: Any
    referred: Any
    base: int

    def decoded(self, loads: Callable[[bytes], Any]) -> Batch:
        columns, address = _columns(self.columns, loads), address_of(self.rows)
        count = (len(self.rows) - PADDING) // columns.stride
        if self.referred:
            place = descriptor(columns.type_), address, columns.stride, count
            compiled(objects.rebase_all)(*place, address_of(self.referred) - self.base)
        return Batch(Rows(columns, address, count, self))  # type: ignore[arg-type]


@lru_cache(maxsize=256)
def _columns(pickled: bytes, loads: Callable[[bytes], Any]) -> Columns:
    return Columns(*loads(pickled))
