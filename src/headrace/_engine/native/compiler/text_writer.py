"""Text that is written piece by piece at the top of the scratch arena, with no copy in between.

The text is claimed from the arena only when it is finished. So nothing else may allocate while a
writer is open: work out every value first, and then write. The cursor is a variable of the machine
code, which lets a writer be used across branches and loops.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from headrace._engine.native.backend.ir import FALSE, TRUE, WORD, Flag, Word
from headrace._engine.native.backend.memory import LIMIT, TOP
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.values import Known, Value
from headrace._engine.native.library import text

_MAX_INLINE_BYTES = 64


class TextWriter:
    def __init__(self, c: Compiler) -> None:
        self.c, self.b = c, c.b
        self._start, self._limit = c.b.load(c.arena, TOP), c.b.load(c.arena, LIMIT)
        self._cursor = c.b.variable()
        c.b.set(self._cursor, self._start)
        self._waiting = ""
        """Constant text, which is joined with what follows it if that is constant too."""

    def _room_for(self, size: Word) -> Word:
        """The cursor, once so many bytes are sure to fit behind it."""
        b, at = self.b, self.b.get(self._cursor)
        b.unless(b.test("sle", b.add(at, size), self._limit), self.c.no_room)
        return at

    def constant(self, string: str) -> None:
        self._waiting += string

    def _settle(self) -> None:
        string, self._waiting = self._waiting, ""
        start, size = self.c.string(Known(string))
        if int(size) > _MAX_INLINE_BYTES:
            self.text(start, size)
        elif data := string.encode():
            # Whole words are stored, which the arena's padding allows.
            at, parts = self._room_for(size), range(0, len(data), WORD)
            words = (data[n : n + WORD].ljust(WORD, b"\0") for n in parts)
            self.b.store_all(at, [int.from_bytes(each, "little", signed=True) for each in words])
            self.b.set(self._cursor, self.b.add(at, size))

    def text(self, start: Word, size: Word) -> None:
        self._settle()
        self.b.set(self._cursor, self.b.call(text.append, self._room_for(size), start, size))

    def written(self, routine: Callable[..., int], most_bytes: Word, *arguments: Word) -> Word:
        """Call a routine that takes the place to write to last, and returns the size."""
        self._settle()
        at = self._room_for(most_bytes)
        size = self.b.call(routine, *arguments, at)
        self.b.set(self._cursor, self.b.add(at, size))
        return size

    @contextmanager
    def only_if(self, flag: Flag) -> Iterator[None]:
        """Branch around the pieces of the `with` block, unless the flag is set."""
        if flag == TRUE:
            yield
            return
        b, waiting = self.b, self._waiting
        if flag == FALSE:  # its code is never reached, so the constant text can go on waiting
            self._waiting = ""
        self._settle()
        then, end = b.new_block(), b.new_block()
        b.branch(flag, then, end)
        b.block = then
        yield
        self._settle()
        b.jump(end)
        b.block, self._waiting = end, waiting if flag == FALSE else ""

    def repeat(self, count: Word, body: Callable[[Word], None]) -> None:
        def one_round(index: Word) -> None:
            body(index)
            self._settle()

        self._settle()
        self.c.repeat(count, one_round)

    def finish(self) -> Value:
        self._settle()
        self.c.shrink(end := self.b.get(self._cursor))
        return self.c.a_string(self._start, self.b.sub(end, self._start))


def written(c: Compiler, routine: Callable[..., int], most_bytes: Word, *arguments: Word) -> Value:
    """The text of one routine, which returns 0 for what it leaves to the interpreter."""
    writer = TextWriter(c)
    size = writer.written(routine, most_bytes, *arguments)
    c.expect(c.b.test("ne", size, 0), "has a number that is too long to write")
    return writer.finish()
