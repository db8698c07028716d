"""Regular expressions. A match is a struct of its groups, and cannot leave the function.

`regex_matcher` writes the code that matches. Python matches the patterns that it does not know.
"""

import re
from collections.abc import Callable
from functools import partial
from types import FunctionType, MethodType
from typing import Any

from headrace._engine.native import types
from headrace._engine.native.backend.ir import WORD, Word
from headrace._engine.native.compiler import attributes, formatting, lists
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.paths import Edge
from headrace._engine.native.compiler.regex_matcher import Matcher, alphabet_of, is_compiled
from headrace._engine.native.compiler.registry import function, method
from headrace._engine.native.compiler.values import (
    MINUS_ONE,
    NO_TEXT,
    NONE,
    ZERO,
    Choice,
    Invocable,
    Items,
    Known,
    Lazy,
    NotCompilable,
    Scalar,
    Value,
)
from headrace._engine.native.library import characters, text
from headrace._engine.native.types import INT, STR, Kind

_GROUP = types.join(types.NONE, STR)
_SUBJECT = "<string>"
"""The name of a last item of a match, which is the text that its groups lie in."""
_REFERENCE = re.compile(r"\\(?:([1-9])(?![0-9])|g<([A-Za-z_][A-Za-z_0-9]*|[0-9])>)")
_SCANNER = type(re.finditer("", ""))


def _pattern_of(c: Compiler, compiled: Value) -> re.Pattern[str]:
    pattern: re.Pattern[Any] = c.known(compiled, re.Pattern)
    if not isinstance(pattern.pattern, str):
        raise NotCompilable("has a pattern of bytes")
    return pattern


def _names(pattern: re.Pattern[str]) -> tuple[str, ...]:
    names = {number: name for name, number in pattern.groupindex.items()}
    return tuple(names.get(n, str(n)) for n in range(pattern.groups + 1))


class _Subject:
    """A text as the matcher reads it, from `first` on, with one byte for each character."""

    def __init__(self, c: Compiler, pattern: re.Pattern[str], string: Value) -> None:
        self._c, self._pattern, self._string = c, pattern, string
        start, size = c.string(string)
        c.overhead.scan_text(start, size)
        is_ascii = c.b.call(text.is_ascii, start, size)
        words = c.choose(is_ascii, lambda: _words(start, size, 0), self._classified)
        self.first, self._count, self._places = c.flatten(words, types.tuple_of(INT, INT, INT))

    def _classified(self) -> Value:
        c, b, alphabet = self._c, self._c.b, alphabet_of(self._pattern)
        c.kept.append(alphabet)
        start, size = c.string(self._string)
        out, places = c.allocate(size), c.allocate(b.mul(b.add(size, 1), WORD))
        classify = partial(
            b.call, characters.classified, start, size, alphabet.classes.address, out, places
        )

        def learn() -> Value:
            c.ask_python(alphabet.learn, [self._string], types.NONE)
            c.expect(b.test("sge", count := classify(), 0), "matches a very rare character")
            return _words(out, count, places)

        count = classify()
        return c.choose(b.test("sge", count, 0), lambda: _words(out, count, places), learn)

    def find(self, how: str, origin: Word) -> tuple[Value, Word, Edge]:
        """Go on with the match and its end, and put the path aside on which there is none."""
        c, b = self._c, self._c.b
        matcher = Matcher(c, self._pattern, self.first, self._count)
        failed = Edge(b.new_block(), c.env.copy(), NONE)
        matcher.find(how, origin, failed.block)
        groups: list[Value] = []
        for one, other in matcher.marks:
            first, last = (
                b.call(characters.place_of, b.get(each), self.first, self._places)
                for each in (one, other)
            )
            group, is_set = c.a_string(first, b.sub(last, first)), b.widen(b.test("ne", last, 0))
            groups.append(Choice(is_set, (NONE, group)) if groups else group)
        kind = Kind(re.Match, (*_names(self._pattern), _SUBJECT))
        return Items(kind, (*groups, self._string)), b.get(matcher.marks[0][1]), failed


def _words(*words: Word) -> Value:
    return Items(types.TUPLE, tuple(Scalar(INT, (each,)) for each in words))


def _match(how: str, c: Compiler, compiled: Value, string: Value) -> Value:
    pattern = _pattern_of(c, compiled)
    if is_compiled(alphabet_of(pattern).nodes):
        subject = _Subject(c, pattern, string)
        match, _, failed = subject.find(how, subject.first)
        return c.join([c.leave(match), failed])
    find, kind = getattr(pattern, how), Kind(re.Match, _names(pattern))
    type_ = types.join(types.NONE, types.tuple_of(STR, *[_GROUP] * pattern.groups))
    found = c.ask_python(lambda s: (m := find(s)) and (m[0], *m.groups()), [string], type_)
    return c.split(found, lambda v: Items(kind, v.items) if isinstance(v, Items) else NONE)


def _can_scan(pattern: re.Pattern[str]) -> bool:
    """Whether all its matches are found natively. Python has special rules for empty ones."""
    nodes = alphabet_of(pattern).nodes
    return is_compiled(nodes) and nodes.getwidth()[0] > 0


def _each_match(
    c: Compiler, pattern: re.Pattern[str], string: Value, use: Callable[[Value], object]
) -> None:
    subject, ended = _Subject(c, pattern, string), list[Edge]()
    origin = c.temporary(Scalar(INT, (subject.first,)))

    def one_round() -> None:
        match, end, failed = subject.find("search", c.whole(c.env.places[origin]))
        ended.append(failed)
        c.env.places[origin] = Scalar(INT, (end,))
        use(match)

    c.loop(one_round)
    c.join(ended)
    del c.env.places[origin]


@function(re.compile)
def _compile(c: Compiler, pattern: Value, flags: Value = ZERO) -> Value:
    try:
        return Known(re.compile(c.known(pattern), c.known(flags)))
    except (re.error, TypeError, ValueError):
        c.give_up("has a malformed pattern")


def _groups_of(c: Compiler, match: Value) -> dict[str, Value]:
    contents = c.view(match)
    if not isinstance(contents, Items):
        raise NotCompilable("uses a match that outlives the call")
    groups = zip(contents.kind.names or (), contents.items, strict=True)
    return {name: group for name, group in groups if name != _SUBJECT}


@method("group", re.Match)
def _group(c: Compiler, match: Value, /, *keys: Value) -> Value:
    groups = _groups_of(c, match)
    known: dict[Any, Value] = {name: v for name, v in groups.items() if not name.isdigit()}
    known |= dict(enumerate(groups.values()))
    found = [known.get(c.known(key, int, str)) or c.fail(IndexError) for key in keys or [Known(0)]]
    return found[0] if len(found) == 1 else Items(types.TUPLE, tuple(found))


@method("groups", re.Match)
def _groups(c: Compiler, match: Value, /) -> Value:
    return Items(types.TUPLE, tuple(_groups_of(c, match).values())[1:])


@method("groupdict", re.Match)
def _groupdict(c: Compiler, match: Value, /) -> Value:
    named = {name: group for name, group in _groups_of(c, match).items() if not name.isdigit()}
    return c.a_struct(Kind(dict, tuple(named)), named.values())


def _bound(is_end: bool, c: Compiler, match: Value, key: Value = ZERO, /) -> Value:
    contents = c.view(match)
    if not isinstance(contents, Items) or _SUBJECT not in (contents.kind.names or ()):
        raise NotCompilable("asks where a match is that Python has found")
    first = c.string(contents.items[-1])[0]

    def place(group: Value) -> Value:
        if group == NONE:
            return MINUS_ONE
        start, size = c.string(group)
        return c.an_int(c.characters(first, c.b.sub(c.b.add(start, size if is_end else 0), first)))

    return c.split(_group(c, match, key), place)


method("start", re.Match)(partial(_bound, False))
method("end", re.Match)(partial(_bound, True))


@method("span", re.Match)
def _span(c: Compiler, match: Value, key: Value = ZERO, /) -> Value:
    return Items(types.TUPLE, (_bound(False, c, match, key), _bound(True, c, match, key)))


def _or_empty(c: Compiler, group: Value) -> Value:
    return c.split(group, lambda each: NO_TEXT if each == NONE else each)


def _finditer(c: Compiler, compiled: Value, string: Value) -> Value:
    c.string(string)
    if not _can_scan(pattern := _pattern_of(c, compiled)):
        raise NotCompilable("goes through the matches of a pattern that is not compiled")
    return c.new_object(Lazy(_SCANNER, partial(_each_match, c, pattern, string)))


def _findall(c: Compiler, compiled: Value, string: Value) -> Value:
    if not _can_scan(pattern := _pattern_of(c, compiled)):
        item = types.tuple_of(*[STR] * pattern.groups) if pattern.groups > 1 else STR
        return c.ask_python(pattern.findall, [string], types.list_of(item))
    found = c.a_list(())

    def add(match: Value) -> None:
        whole, *rest = _groups_of(c, match).values()
        groups = tuple(_or_empty(c, each) for each in rest) or (whole,)
        lists.append(c, found, Items(types.TUPLE, groups) if len(groups) > 1 else groups[0])

    _each_match(c, pattern, string, add)
    return found


def _pieces(
    c: Compiler, pattern: re.Pattern[str], string: Value, instead: Callable[[Value], list[Value]]
) -> Value:
    """List the texts between the matches, and between those what stands for each match."""
    b, (start, size), pieces = c.b, c.string(string), c.a_list(())
    rest = c.temporary(Scalar(INT, (start,)))

    def add_up_to(end: Word) -> None:
        first = c.whole(c.env.places[rest])
        lists.append(c, pieces, c.a_string(first, b.sub(end, first)))

    def add(match: Value) -> None:
        first, count = c.string(_group(c, match))
        add_up_to(first)
        c.env.places[rest] = Scalar(INT, (b.add(first, count),))
        for each in instead(match):
            lists.append(c, pieces, each)

    _each_match(c, pattern, string, add)
    add_up_to(b.add(start, size))
    del c.env.places[rest]
    return pieces


def _split(c: Compiler, compiled: Value, string: Value) -> Value:
    if not _can_scan(pattern := _pattern_of(c, compiled)):
        return c.ask_python(pattern.split, [string], types.list_of(STR))
    return _pieces(c, pattern, string, lambda match: [*_groups_of(c, match).values()][1:])


def _template(pattern: re.Pattern[str], text: str) -> list[str | int] | None:
    """The texts and the groups' numbers of a replacement, or None if it has other escapes."""
    pieces, parts = _REFERENCE.split(text), list[str | int]()
    for literal, digit, name in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=False):
        key = digit or name
        number = int(key) if key.isdigit() else pattern.groupindex.get(key, -1)
        if not 0 <= number <= pattern.groups:
            return None
        parts += literal, number
    return None if "\\" in "".join(pieces[::3]) else [*parts, pieces[-1]]


def _sub(c: Compiler, compiled: Value, repl: Value, string: Value) -> Value:
    pattern, thing = _pattern_of(c, compiled), getattr(repl, "thing", None)
    is_function = isinstance(repl, Invocable) or type(thing) in (FunctionType, MethodType)
    template = _template(pattern, thing) if type(thing) is str else None
    if not (_can_scan(pattern) and (is_function or template)):
        return c.ask_python(pattern.sub, [repl, string], STR)

    def instead(match: Value) -> list[Value]:
        if not template:
            return [c.split(c.call(repl, match), lambda each: c.a_string(*c.string(each)))]
        parts = [
            Known(each) if isinstance(each, str) else _or_empty(c, _group(c, match, Known(each)))
            for each in template
            if each != ""
        ]
        return [formatting.concatenate(c, parts)] if parts else []

    return c.call(attributes.load(c, NO_TEXT, "join"), _pieces(c, pattern, string, instead))


def _with_pattern(
    write: Any, c: Compiler, pattern: Value, /, *rest: Value, flags: Value = ZERO
) -> Value:
    count = 2 if write is _sub else 1
    if len(rest) == 2 and write not in (_sub, _split) and flags == ZERO:
        rest, flags = rest[:1], rest[-1]
    if len(rest) != count:
        raise NotCompilable("gives a function of `re` more arguments than compile")
    result: Value = write(c, _compile(c, pattern, flags), *rest)
    return result


_WRITERS: dict[str, Any] = {how: partial(_match, how) for how in ("match", "search", "fullmatch")}
_WRITERS |= {"sub": _sub, "findall": _findall, "finditer": _finditer, "split": _split}
for _name, _write in _WRITERS.items():
    method(_name, re.Pattern)(_write)
    function(getattr(re, _name))(partial(_with_pattern, _write))
