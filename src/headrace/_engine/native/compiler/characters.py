"""Methods of `str` that treat each character on its own, such as `lower` and `translate`.

`library.characters` explains their tables. Text with a character that is not in the table yet goes
to Python, which also enters its characters.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from headrace._engine.native.backend.ir import WORD
from headrace._engine.native.backend.memory import Region, words_at
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.registry import function, method
from headrace._engine.native.compiler.values import Known, NotCompilable, Value, is_immutable
from headrace._engine.native.library import characters
from headrace._engine.native.library.characters import MOST_BYTES, POINTS
from headrace._engine.native.types import BOOL, STR

_SIGMA = "Σ"
"""The one letter whose lower case depends on its neighbours."""
_MAX_TRANSLATED = 1024


class _Table:
    """What `convert` makes of each character. It gives None for one that it cannot tell alone."""

    def __init__(self, convert: Callable[[str], str | None]) -> None:
        self._convert, self.region = convert, Region(POINTS * WORD, zeroed=True)
        self.learn("".join(map(chr, range(128))))

    def learn(self, text: str) -> None:
        entries = words_at(self.region.address)
        for letter in set(text):
            is_new = ord(letter) < POINTS and not entries[ord(letter)]
            result = self._convert(letter) if is_new else None
            if result is not None and len(data := result.encode()) <= MOST_BYTES:
                entries[ord(letter)] = int.from_bytes(data, "little") | len(data) + 1 << 56


def _through(
    c: Compiler, table: _Table, string: Value, real: Callable[[str], Any], is_test: bool
) -> Value:
    """A test holds if its table maps every character to nothing."""
    b, (start, size) = c.b, c.string(string)
    c.kept.append(table)
    out = c.allocate(b.mul(b.add(size, 1), WORD))
    count = b.call(characters.mapped, start, size, table.region.address, out)
    is_known = b.test("sge", count, 0)
    c.shrink(b.add(out, b.select(is_known, count, 0)))

    def in_python(text: str) -> Any:
        table.learn(text)
        return real(text)

    def found() -> Value:
        is_met = b.both(b.test("eq", count, 0), b.test("ne", size, 0))
        return c.a_bool(is_met) if is_test else c.a_string(out, count)

    result = BOOL if is_test else STR
    return c.choose(is_known, found, lambda: c.ask_python(in_python, [string], result))


@cache
def _table_of(name: str) -> _Table:
    real = getattr(str, name)
    if name.startswith("is"):
        return _Table(lambda letter: "" if real(letter) else "x")
    return _Table(lambda letter: None if (letter, name) == (_SIGMA, "lower") else real(letter))


def by_character(c: Compiler, name: str, string: Value) -> Value:
    """Compile a change of case, or a test that all characters are of some class."""
    return _through(c, _table_of(name), string, getattr(str, name), name.startswith("is"))


method("casefold", str)(lambda c, string, /: by_character(c, "casefold", string))


@function(str.maketrans)
def _maketrans(c: Compiler, /, *given: Value) -> Value:
    texts: list[Any] = [c.known(each, str) for each in given]
    try:
        table = str.maketrans(*texts)
    except (TypeError, ValueError):
        c.give_up("makes a malformed table")
    return Known(table)


@method("translate", str)
def _translate(c: Compiler, string: Value, table: Value, /) -> Value:
    own = c.known(table, dict)
    if len(own) > _MAX_TRANSLATED or not is_immutable(tuple(own.items())):
        raise NotCompilable("translates by a table that is large or unusual")
    c.assumptions.contents(own)

    def translate(text: str) -> str:
        return text.translate(own)

    try:
        return _through(c, _Table(translate), string, translate, False)
    except (TypeError, ValueError):
        c.give_up("translates by a malformed table")
