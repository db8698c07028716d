"""Turns a parsed regular expression into code that backtracks, as Python's own matcher does.

The code reads one byte for each character. ASCII text is read as it is. Any other is first copied
with a *class* in place of each character past ASCII: two characters are of one class if no part of
the pattern tells them apart. Python's matcher says which characters each part accepts.
"""

import ctypes
import itertools
import re
from functools import lru_cache
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any

from headrace._engine.native.backend.ir import WORD, Block, Flag, Word
from headrace._engine.native.backend.memory import Region
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.library.characters import POINTS

_CHARACTERS = "LITERAL", "NOT_LITERAL", "IN", "ANY"
_REPEATS = "MAX_REPEAT", "MIN_REPEAT"
_ANCHORS = "AT_BEGINNING", "AT_BEGINNING_STRING", "AT_END", "AT_END_STRING", "AT_BOUNDARY"
_MAX_UNROLLED = 4
_STACK_WORDS = 2048
_WORD_CHARACTER = _parser.parse(r"\w")[0]


def _is_character(nodes: Any) -> bool:
    return len(nodes) == 1 and nodes[0][0].name in _CHARACTERS


def _is_unrolled(least: int, most: int) -> bool:
    return (least, most) == (0, 1) or 0 < least == most <= _MAX_UNROLLED


def is_compiled(nodes: Any, may_capture: bool = True, is_repeated: bool = False) -> bool:
    """Python has its own ways with a group that a repetition or a look-around may leave out."""
    in_option = may_capture and not is_repeated
    for code, argument in nodes:
        if code.name in _REPEATS:
            least, most, inner = argument
            is_loop = not _is_unrolled(least, most)
            is_usual = _is_character(inner) or (
                inner.getwidth()[0]
                and (code.name == "MAX_REPEAT" or not is_loop)
                and is_compiled(inner, in_option, is_repeated or most > 1)
            )
        elif code.name == "SUBPATTERN":
            group, added_flags, removed_flags, inner = argument
            is_usual = not (added_flags or removed_flags) and (may_capture or group is None)
            is_usual = is_usual and is_compiled(inner, may_capture, is_repeated)
        elif code.name == "BRANCH":
            is_usual = all(is_compiled(each, in_option, is_repeated) for each in argument[1])
        elif code.name in ("ASSERT", "ASSERT_NOT"):
            is_usual = is_compiled(argument[1], may_capture=False)
        else:
            is_usual = code.name in _CHARACTERS or (code.name == "AT" and argument.name in _ANCHORS)
        if not is_usual:
            return False
    return True


def _characters_in(thing: Any) -> Any:
    """Each part of a parsed pattern that matches one character."""
    if type(thing) is tuple and getattr(thing[0], "name", None) in _CHARACTERS:
        yield thing
    elif isinstance(thing, (tuple, list, _parser.SubPattern)):
        for each in thing:
            yield from _characters_in(each)


class Alphabet:
    """The classes of one pattern, and for each of its parts a byte for each class that it takes."""

    def __init__(self, pattern: re.Pattern[str]) -> None:
        self.nodes = _parser.parse(pattern.pattern, pattern.flags)
        state = _parser.State()
        state.flags = pattern.flags
        parts = {repr(each): each for each in (_WORD_CHARACTER, *_characters_in(self.nodes))}
        self._places = {name: 256 * number for number, name in enumerate(parts)}
        self._tests = [
            _compiler.compile(_parser.SubPattern(state, [each])) for each in parts.values()
        ]
        self._accepted = Region(256 * len(parts), zeroed=True)
        self.classes = Region(POINTS, zeroed=True)
        self._numbers: dict[bytes, int] = {}
        self._unused = itertools.count(128)
        for number in range(128):
            self._enter(number, self._answers(chr(number)))

    def _answers(self, letter: str) -> bytes:
        return bytes(bool(each.match(letter)) for each in self._tests)

    def _enter(self, number: int, answers: bytes) -> None:
        for place, answer in zip(self._places.values(), answers, strict=True):
            _set_byte(self._accepted.address + place + number, answer)

    def table_for(self, node: Any) -> int:
        return self._accepted.address + self._places[repr(node)]

    def learn(self, text: str) -> None:
        """Give a class to each character of the text, as far as there is room."""
        for letter in set(text):
            if 128 <= ord(letter) < POINTS:
                answers = self._answers(letter)
                if answers not in self._numbers:
                    self._numbers.setdefault(answers, next(self._unused))
                if (number := self._numbers[answers]) < 256:
                    self._enter(number, answers)
                    _set_byte(self.classes.address + ord(letter), number)


def _set_byte(address: int, number: int) -> None:
    ctypes.c_uint8.from_address(address).value = number


alphabet_of = lru_cache(128)(Alphabet)


class Matcher:
    """Writes a backtracking matcher, in which each way back is a jump to a block.

    The method for a part of the pattern gets `back`, the block to go to if that part fails. It
    returns the block to go to if a later part fails, which tries this part's next possibility. Only
    a loop over more than one character needs a stack, for the variables of its earlier rounds.
    """

    def __init__(self, c: Compiler, pattern: re.Pattern[str], start: Word, size: Word) -> None:
        self._c, self._b, self._pattern = c, c.b, pattern
        self._alphabet = alphabet_of(pattern)
        c.kept.append(self._alphabet)
        self._start, self._end = start, c.b.add(start, size)
        self._at, self._depth = c.b.variable(), c.b.variable()
        self._stack: Word | None = None
        self._variables: list[str] = []
        self.marks = [(c.b.variable(), c.b.variable()) for _ in range(pattern.groups + 1)]

    def _variable(self) -> str:
        """A variable that one part of the pattern needs for its way back."""
        self._variables.append(self._b.variable())
        return self._variables[-1]

    def find(self, how: str, origin: Word, failed: Block) -> None:
        """Go on if the pattern matches from `origin`, and otherwise go to `failed`. It builds:

        attempt:  match the pattern from `first` on; if nothing is left to try, go to retry
        retry:    a search moves `first` on and goes to attempt, until the text ends
        """
        b, first = self._b, self.marks[0][0]
        for mark in self.marks:
            b.set(mark[0], origin)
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
        b.set(self._depth, 0)
        back = self._sequence(self._alphabet.nodes, retry)
        if how == "fullmatch":
            b.unless(b.test("eq", b.get(self._at), self._end), back)
        b.set(self.marks[0][1], b.get(self._at))

    def _sequence(self, nodes: Any, back: Block) -> Block:
        for node in nodes:
            code, argument = node
            if code.name in _CHARACTERS:
                self._step(self._alphabet.table_for(node), back)
            elif code.name == "AT":
                self._anchor(argument.name, back)
            elif code.name == "SUBPATTERN":
                back = self._group(argument[0], argument[3], back)
            elif code.name == "BRANCH":
                back = self._either(argument[1], back)
            elif code.name in ("ASSERT", "ASSERT_NOT"):
                self._look_around(code.name == "ASSERT", argument[0], argument[1], back)
            else:
                least, most, inner = argument
                back = self._repeat(code.name == "MAX_REPEAT", least, most, inner, back)
        return back

    def _step(self, table: int, back: Block, end: Word | None = None) -> None:
        b, at = self._b, self._b.get(self._at)
        b.unless(b.test("slt", at, end or self._end), back)
        b.unless(b.test("ne", b.load_byte(b.add(b.load_byte(at), table)), 0), back)
        b.set(self._at, b.add(at, 1))

    def _neighbour(self, is_before: bool) -> tuple[Flag, Word]:
        """Whether there is a character on this side, and its byte if there is."""
        b, at = self._b, self._b.get(self._at)
        is_there = b.test("ne", at, self._start if is_before else self._end)
        place = b.select(is_there, b.sub(at, int(is_before)), self._alphabet.classes.address)
        return is_there, b.load_byte(place)

    def _is_word(self, is_before: bool) -> Word:
        table = self._alphabet.table_for(_WORD_CHARACTER)  # which does not have the byte 0
        return self._b.load_byte(self._b.add(self._neighbour(is_before)[1], table))

    def _anchor(self, name: str, back: Block) -> None:
        b = self._b
        if name == "AT_BOUNDARY":
            b.unless(b.test("ne", self._is_word(True), self._is_word(False)), back)
            return
        has_neighbour, neighbour = self._neighbour("BEGINNING" in name)
        is_there, is_line = b.negate(has_neighbour), b.test("eq", neighbour, ord("\n"))
        if self._pattern.flags & re.MULTILINE and not name.endswith("STRING"):
            is_there = b.either(is_there, is_line)
        elif name == "AT_END":
            is_last = b.test("eq", b.add(b.get(self._at), 1), self._end)
            is_there = b.either(is_there, b.both(is_last, is_line))
        b.unless(is_there, back)

    def _look_around(self, is_wanted: bool, direction: int, nodes: Any, back: Block) -> None:
        """Match the nodes ahead or behind, and go on from here. Nothing backtracks into them."""
        b, origin, depth = self._b, self._b.get(self._at), self._b.get(self._depth)
        failed = back if is_wanted else b.new_block()
        if direction < 0:
            b.set(self._at, earlier := b.sub(origin, nodes.getwidth()[0]))
            b.unless(b.test("sge", earlier, self._start), failed)
        self._sequence(nodes, failed)
        b.set(self._depth, depth)
        if not is_wanted:
            b.jump(back)
            b.block = failed
        b.set(self._at, origin)

    def _loop(self, least: int, most: int, nodes: Any, back: Block) -> Block:
        """Match a greedy repetition of more than one character. It builds:

        head:     if there may be another round, push the last one's variables and match the nodes
        failed:   pop those variables
        matched:  go on if there have been enough rounds
        again:    backtrack into the last round, or go back if there is none
        """
        b, count = self._b, self._variable()
        self._stack = self._stack or b.stack(_STACK_WORDS)
        head, push, body, failed, matched, again = (b.new_block() for _ in range(6))
        b.set(count, 0)
        b.jump(head)
        b.block, first = body, len(self._variables)
        into_round = self._sequence(nodes, failed)
        saved = [self._at, *self._variables[first:]]
        b.set(count, b.add(b.get(count), 1))
        b.jump(head)
        b.block = head
        b.branch(b.test("slt", b.get(count), int(most)), push, matched)
        b.block = push
        depth: Word = b.get(self._depth)
        has_room = b.test("sle", depth, (_STACK_WORDS - len(saved)) * WORD)
        self._c.expect(has_room, "repeats a part of a pattern very often")
        b.store_all(b.add(self._stack, depth), map(b.get, saved))
        b.set(self._depth, b.add(depth, len(saved) * WORD))
        b.jump(body)
        b.block = failed
        b.set(self._depth, depth := b.sub(b.get(self._depth), len(saved) * WORD))
        for variable, word in zip(
            saved, b.load_all(b.add(self._stack, depth), len(saved)), strict=True
        ):
            b.set(variable, word)
        b.jump(matched)
        b.block = again
        b.unless(b.test("ne", b.get(count), 0), back)
        self._c.burn_fuel()
        b.set(count, b.sub(b.get(count), 1))
        b.jump(into_round)
        b.block = matched
        b.unless(b.test("sge", b.get(count), least), again)
        return again

    def _remember(self, variable: str, back: Block) -> Block:
        """Set the variable to here, and undo that on the way back."""
        b, old, undo = self._b, self._variable(), self._b.new_block()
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
        origin, taken, matched, returns = self._variable(), self._variable(), b.new_block(), []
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
            if not _is_unrolled(least, most):
                return self._loop(least, most, nodes, back)
            if least == 0:
                return self._either([nodes, []] if is_greedy else [[], nodes], back)
            return self._sequence(list(nodes) * least, back)
        b, table = self._b, self._alphabet.table_for(nodes[0])
        shortest, longest, stop = self._variable(), self._variable(), self._variable()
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
