"""Regular expressions. A match is a struct of its groups, and cannot leave the function.

On ASCII text, a pattern whose loops each repeat one character becomes code that backtracks. Python
matches all else.
"""

import re
from functools import partial
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any

from headrace._engine.native import types
from headrace._engine.native.backend.ir import Block, Word
from headrace._engine.native.backend.memory import Region
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.registry import function, method
from headrace._engine.native.compiler.values import (
    NONE,
    ZERO,
    Choice,
    Items,
    Known,
    NotCompilable,
    Value,
)
from headrace._engine.native.library import text
from headrace._engine.native.types import STR, Kind

_CHARACTERS = "LITERAL", "NOT_LITERAL", "IN", "ANY"
_REPEATS = "MAX_REPEAT", "MIN_REPEAT"
_ANCHORS = "AT_BEGINNING", "AT_BEGINNING_STRING", "AT_END", "AT_END_STRING"
_MAX_UNROLLED = 4
_GROUP = types.join(types.NONE, STR)


def _is_character(nodes: Any) -> bool:
    return len(nodes) == 1 and nodes[0][0].name in _CHARACTERS


def _is_simple(nodes: Any) -> bool:
    for code, argument in nodes:
        if code.name in _REPEATS:
            least, most, inner = argument
            is_unrolled = (least, most) == (0, 1) or 0 < least == most <= _MAX_UNROLLED
            is_simple = _is_character(inner) or (
                is_unrolled and inner.getwidth()[0] and _is_simple(inner)
            )
        elif code.name == "SUBPATTERN":
            is_simple = not (argument[1] or argument[2]) and _is_simple(argument[3])
        elif code.name == "BRANCH":
            is_simple = all(map(_is_simple, argument[1]))
        else:
            is_simple = code.name in _CHARACTERS or (
                code.name == "AT" and argument.name in _ANCHORS
            )
        if not is_simple:
            return False
    return True


class _Matcher:
    """Writes a backtracking matcher, in which each way back is a jump to a block.

    The method for a part of the pattern gets `back`, the block to go to if that part fails. It
    returns the block to go to if a later part fails, which tries this part's next possibility. No
    stack is needed, since only single characters are repeated in a loop.
    """

    def __init__(self, c: Compiler, pattern: re.Pattern[str], start: Word, size: Word) -> None:
        self._c, self._b, self._pattern = c, c.b, pattern
        self._start, self._end = start, c.b.add(start, size)
        self._at = c.b.variable()
        self.marks = [(c.b.variable(), c.b.variable()) for _ in range(pattern.groups + 1)]

    def find(self, nodes: Any, how: str, failed: Block) -> None:
        """Go on if the pattern matches, and otherwise go to `failed`. It builds:

        attempt:  match the pattern from `first` on; if nothing is left to try, go to retry
        retry:    a search moves `first` on and goes to attempt, until the text ends
        """
        b, first = self._b, self.marks[0][0]
        for mark in self.marks:
            b.set(mark[0], self._start)
            b.set(mark[1], 0)
        attempt, retry = b.new_block(), b.new_block()
        b.jump(attempt)
        b.block = retry
        b.set(first, b.add(b.get(first), 1))
        if how == "search":
            b.branch(b.test("sle", b.get(first), self._end), attempt, failed)
        else:
            b.jump(failed)
        b.block = attempt
        b.set(self._at, b.get(first))
        back = self._sequence(nodes, retry)
        if how == "fullmatch":
            b.unless(b.test("eq", b.get(self._at), self._end), back)
        b.set(self.marks[0][1], b.get(self._at))

    def _sequence(self, nodes: Any, back: Block) -> Block:
        for node in nodes:
            code, argument = node
            if code.name in _CHARACTERS:
                self._step(self._set_of(node), back)
            elif code.name == "AT":
                self._anchor(argument.name, back)
            elif code.name == "SUBPATTERN":
                back = self._group(argument[0], argument[3], back)
            elif code.name == "BRANCH":
                back = self._either(argument[1], back)
            else:
                least, most, inner = argument
                back = self._repeat(code.name == "MAX_REPEAT", least, most, inner, back)
        return back

    def _set_of(self, node: Any) -> int:
        """The address of a byte for each ASCII character, which Python's own matcher filled in."""
        state = _parser.State()
        state.flags = self._pattern.flags
        single = _compiler.compile(_parser.SubPattern(state, [node]))
        table = bytes(bool(single.match(chr(n))) for n in range(128))
        self._c.kept.append(region := Region.copy_of(table, len(table)))
        return region.address

    def _step(self, table: int, back: Block, end: Word | None = None) -> None:
        b, at = self._b, self._b.get(self._at)
        b.unless(b.test("slt", at, end or self._end), back)
        b.unless(b.test("ne", b.load_byte(b.add(b.load_byte(at), table)), 0), back)
        b.set(self._at, b.add(at, 1))

    def _anchor(self, name: str, back: Block) -> None:
        b, at = self._b, self._b.get(self._at)
        is_there = b.test("eq", at, self._start if "BEGINNING" in name else self._end)
        if name == "AT_END":
            is_last = b.test("eq", b.add(at, 1), self._end)
            is_there = b.either(is_there, b.both(is_last, b.test("eq", b.load_byte(at), 10)))
        b.unless(is_there, back)

    def _remember(self, variable: str, back: Block) -> Block:
        """Set the variable to here, and undo that on the way back."""
        b, old, undo = self._b, self._b.variable(), self._b.new_block()
        b.set(old, b.get(variable))
        b.set(variable, b.get(self._at))
        here, b.block = b.block, undo
        b.set(variable, b.get(old))
        b.jump(back)
        b.block = here
        return undo

    def _group(self, number: int | None, nodes: Any, back: Block) -> Block:
        if number is None:
            return self._sequence(nodes, back)
        back = self._sequence(nodes, self._remember(self.marks[number][0], back))
        return self._remember(self.marks[number][1], back)

    def _either(self, alternatives: Any, back: Block) -> Block:
        """Try the alternatives in order, each of which fails into the next, and the last to `back`.

        The block that is returned switches on the one that matched, and backtracks into it.
        """
        b = self._b
        origin, taken, matched, returns = b.variable(), b.variable(), b.new_block(), []
        b.set(origin, b.get(self._at))
        for number, nodes in enumerate(alternatives):
            following = b.new_block()
            b.set(self._at, b.get(origin))
            returns.append(f"i64 {number}, label %{self._sequence(nodes, following).label}")
            b.set(taken, number)
            b.jump(matched)
            b.block = following
        b.jump(back)
        b.block = again = b.new_block()
        self._c.burn_fuel()
        b.close(f"switch i64 {b.get(taken)}, label %{back.label} [{' '.join(returns)}]")
        b.block = matched
        return again

    def _repeat(self, is_greedy: bool, least: int, most: int, nodes: Any, back: Block) -> Block:
        """Match a repetition. For a single character it builds:

        scan:     step over as many characters as may match
        scanned:  go back if they are too few; stop after all if greedy, else after the fewest
        again:    if a later part fails, move the stop by one, or go back if none is left
        matched:  go on from the stop
        """
        if not _is_character(nodes):
            if least == 0:
                return self._either([nodes, []] if is_greedy else [[], nodes], back)
            return self._sequence(list(nodes) * least, back)
        b, table = self._b, self._set_of(nodes[0])
        shortest, longest, stop = b.variable(), b.variable(), b.variable()
        origin = b.get(self._at)
        end = b.intrinsic("i64", "smin.i64", ("i64", b.add(origin, int(most))), ("i64", self._end))
        scan, scanned, matched, again = (b.new_block() for _ in range(4))
        b.jump(scan)
        b.block = scan
        self._step(table, scanned, end)
        b.jump(scan)
        b.block = scanned
        b.set(shortest, b.add(origin, least))
        b.set(longest, b.get(self._at))
        b.set(stop, b.get(longest if is_greedy else shortest))
        b.branch(b.test("sle", b.get(shortest), b.get(longest)), matched, back)
        b.block = again
        b.unless(b.test("ne", b.get(stop), b.get(shortest if is_greedy else longest)), back)
        self._c.burn_fuel()
        b.set(stop, b.add(b.get(stop), -1 if is_greedy else 1))
        b.jump(matched)
        b.block = matched
        b.set(self._at, b.get(stop))
        return again


def _match(how: str, c: Compiler, compiled: Value, string: Value) -> Value:
    b, pattern, (start, size) = c.b, c.known(compiled, re.Pattern), c.string(string)
    if not isinstance(pattern.pattern, str):
        c.fail(TypeError)
    names = {number: name for name, number in pattern.groupindex.items()}
    kind = Kind(re.Match, tuple(names.get(n, str(n)) for n in range(pattern.groups + 1)))

    def in_python() -> Value:
        find = getattr(pattern, how)
        type_ = types.join(types.NONE, types.tuple_of(STR, *[_GROUP] * pattern.groups))
        found = c.ask_python(lambda s: (m := find(s)) and (m[0], *m.groups()), [string], type_)
        return c.split(found, lambda v: Items(kind, v.items) if isinstance(v, Items) else NONE)

    def in_code() -> Value:
        """Write the matcher, and join its two ends: one with the groups, and one with None."""
        matcher, failed, env = _Matcher(c, pattern, start, size), b.new_block(), c.env.copy()
        matcher.find(nodes, how, failed)
        groups: list[Value] = []
        for first, last in ((b.get(one), b.get(other)) for one, other in matcher.marks):
            group, is_set = c.a_string(first, b.sub(last, first)), b.widen(b.test("ne", last, 0))
            groups.append(Choice(is_set, (NONE, group)) if groups else group)
        matched = c.leave(Items(kind, tuple(groups)))
        b.block, c.env = failed, env
        return c.join([matched, c.leave(NONE)])

    nodes = _parser.parse(pattern.pattern, pattern.flags)
    if pattern.flags & re.MULTILINE or not _is_simple(nodes):
        return in_python()
    c.overhead.scan_text(start, size)
    return c.choose(b.call(text.is_ascii, start, size), in_code, in_python)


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
    return dict(zip(contents.kind.names or (), contents.items, strict=True))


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


@method("sub", re.Pattern)
def _sub(c: Compiler, pattern: Value, repl: Value, string: Value) -> Value:
    return c.ask_python(c.known(pattern).sub, [repl, string], STR)


def _strings(name: str, c: Compiler, pattern: Value, string: Value) -> Value:
    groups = c.known(pattern).groups
    item = types.tuple_of(*[STR] * groups) if name == "findall" and groups > 1 else STR
    return c.ask_python(getattr(c.known(pattern), name), [string], types.list_of(item))


def _with_pattern(
    write: Any, c: Compiler, pattern: Value, /, *rest: Value, flags: Value = ZERO
) -> Value:
    if len(rest) != (2 if write is _sub else 1):
        raise NotCompilable("gives a function of `re` more arguments than compile")
    result: Value = write(c, _compile(c, pattern, flags), *rest)
    return result


_WRITERS: dict[str, Any] = {how: partial(_match, how) for how in ("match", "search", "fullmatch")}
_WRITERS |= {"sub": _sub, **{name: partial(_strings, name) for name in ("findall", "split")}}
for _name, _write in _WRITERS.items():
    method(_name, re.Pattern)(_write)
    function(getattr(re, _name))(partial(_with_pattern, _write))
