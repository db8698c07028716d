"""An account of the work that native code does and CPython would not.

A native list is copied before it is changed, and the characters of native text are counted one by
one. So some operations take time in proportion to a value's size, where CPython's take constant
time. That costs nothing on short values, but makes a job quadratic if the values keep growing.

Each such operation adds its cost, in bytes copied, to a debt. Each call and each round of a loop
pays off about what the interpreter would have spent on it. The debt never falls below zero, so a
calm start buys no time for a burst. Past a limit the call goes to the interpreter, and
`KeyedStage` then sends the whole operator there. Native code therefore never needs more than a
constant times the interpreter's time.

A call's first few passes over a record, or over a value that it has made, are free: making that
value took time in proportion to its size on either tier. Passes over state or constants are not.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from headrace._engine.native import types
from headrace._engine.native.backend.ir import WORD, Block, Builder, Word
from headrace._engine.native.backend.memory import TOP, Words
from headrace._engine.native.library import overhead
from headrace._engine.native.library.overhead import DEBT, FIRST_ARENA, PASSES

COPIES = "copies a long list or text where Python would not"
SCANS = "counts the characters of a long text again and again"
SEARCHES = "searches a large dict or set from its start again and again"

_FREE_BYTES = 1024
"""Copying this many takes no longer than any one operation of the interpreter."""
_REPAID_PER_CALL, _REPAID_PER_ROUND = 2048, 128
_BYTES_PER_OBJECT = 64
"""Making an object, or following a pointer, takes about as long as copying this many."""
_MAX_ARENAS = 4


class Overhead:
    """One kernel's account. `side_exit` gives the block that ends a call for a reason."""

    def __init__(self, builder: Builder, side_exit: Callable[[str], Block]) -> None:
        self._b, self._side_exit = builder, side_exit
        self._account = Words([0] * (FIRST_ARENA + _MAX_ARENAS + 1))
        self.reasons: set[str] = set()
        """Those for which the kernel may stop when the account is overdrawn."""

    @property
    def is_overdrawn(self) -> bool:
        return bool(self._account.values[DEBT] > overhead.MAX_DEBT)

    def watch(self, arenas: Iterable[int]) -> None:
        """Say which arenas hold the operator's state."""
        addresses = list(arenas)
        assert len(addresses) <= _MAX_ARENAS
        self._account.values[FIRST_ARENA : FIRST_ARENA + len(addresses)] = addresses

    def charge(self, address: Word, cost: Word, reason: str) -> None:
        """Charge for a pass over the value at this address. An address known now is a constant's.

        A small cost branches around the charge. A larger one calls the library, and takes a side
        exit if that refuses it.
        """
        b = self._b
        if isinstance(cost, int) and cost <= _FREE_BYTES:
            return
        self.reasons.add(reason)
        is_long, end = b.new_block(), b.new_block()
        b.unless(b.test("sle", cost, _FREE_BYTES), is_long)
        b.jump(end)
        b.block = is_long
        own = 0 if isinstance(address, int) else address
        b.branch(
            b.call(overhead.charge, self._account.address, own, cost), end, self._side_exit(reason)
        )
        b.block = end

    def copy_list(self, start: Word, count: Word, item: types.Type) -> None:
        size = item.width * WORD + _BYTES_PER_OBJECT * item.has_pointers
        self.charge(start, self._b.mul(count, size), COPIES)

    def copy_text(self, start: Word, size: Word) -> None:
        self.charge(start, self._b.op("lshr", size, 2), COPIES)

    def scan_text(self, start: Word, size: Word) -> None:
        """Charge for a routine that reads a whole vector of bytes at a time."""
        self.charge(start, self._b.op("lshr", size, 4), SCANS)

    def walk_text(self, start: Word, characters: Word) -> None:
        """Charge for a routine that reads a character at a time."""
        self.charge(start, self._b.mul(characters, 4), SCANS)

    def make_objects(self, type_: types.Type, words: list[Word]) -> None:
        """Charge for the copies that a function gets when it is called through Python."""
        for first, part in types.pointers(type_):
            start, count = words[first : first + 2]
            if isinstance(part, types.ListOf):
                self.charge(start, self._b.mul(count, _BYTES_PER_OBJECT), COPIES)
            elif not isinstance(count, int):
                self.copy_text(start, count)

    @contextmanager
    def copying_constant(self, arena: Word, type_: types.Type) -> Iterator[None]:
        """Charge for code that copies a part of a constant, of this type, to scratch memory."""
        b = self._b
        before = b.load(arena, TOP)
        yield
        if type_.has_pointers:
            self.charge(0, b.sub(b.load(arena, TOP), before), COPIES)

    def repay(self, rounds: Word) -> None:
        """Pay some debt off at the end of a call whose loops have made so many rounds."""
        if self.reasons:
            b, account = self._b, self._account.address
            earned = b.add(b.mul(rounds, _REPAID_PER_ROUND), _REPAID_PER_CALL)
            left = b.intrinsic(
                "i64", "usub.sat.i64", ("i64", b.load(account, DEBT)), ("i64", earned)
            )
            b.store(account, DEBT, left)
            b.store(account, PASSES, 0)
