"""Where a key belongs, as compiled code."""

from array import array
from collections.abc import Iterable
from datetime import date

from headrace._engine.native import types
from headrace._engine.native.backend.ir import Word
from headrace._engine.native.backend.memory import Region
from headrace._engine.native.compiler import arithmetic
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.values import NONE, Items, Scalar, Value
from headrace._engine.native.library import text
from headrace._engine.state.keys import SLOTS


class BySlot:
    """A small number for each slot."""

    def __init__(self, numbers: Iterable[int]) -> None:
        packed = array("H", numbers).tobytes()
        self._numbers = Region.copy_of(packed, len(packed))

    def write_find(self, c: Compiler, key: Value) -> Word:
        place = c.b.add(c.b.mul(c.whole(_slot(c, key)), 2), self._numbers.address)
        return c.b.op("and", c.b.load(place), 0xFFFF)


def _slot(c: Compiler, key: Value) -> Value:
    """Compile what `keys.slot_of` computes."""
    b = c.b

    def of(each: Value) -> Value:
        cls, contents = c.class_of(each), c.view(each)
        if each == NONE:
            return c.an_int(0)
        word: Word
        if isinstance(contents, Items):
            word = 1
            for item in contents.items:
                word = b.op("urem", b.add(b.mul(word, 1009), c.whole(_slot(c, item))), SLOTS)
            return c.an_int(word)
        if cls in (str, bytes):
            word = b.call(text.crc32, *c.string(each, cls))
        else:
            word = b.add(c.words(each, cls)[0], date(1970, 1, 1).toordinal() if cls is date else 0)
        return Scalar(types.INT, (arithmetic.floor_divmod(c, word, SLOTS)[1],))

    return c.split(key, of)
