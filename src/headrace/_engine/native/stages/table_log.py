"""The log of a typed table, and the marks of its changed entries.

While a table is *watched*, the first use of an entry copies it to the log. *Settling* hands the log
to all who need it, and empties it. It happens only between the runs of a kernel. There are three
kinds of reader:

- A snapshot saves the logged entries that it has not yet come to, as they were. So it begins
  without copying anything.
- The marks note each entry that differs from its logged self. Incremental checkpoints and
  RocksDB's cache write only those.
- A move to new memory copies again what it had copied already.

What entries refer to lies in an arena. A snapshot *seals* the part that is in use, and a kernel
copies a sealed collection before it changes it. A long one is changed in place instead, and the
snapshot keeps the overwritten words in its *shadow* of the arena.
"""

import ctypes
from typing import Any, Protocol

from headrace._engine.native.backend.ir import WORD
from headrace._engine.native.backend.memory import Arena, Region, Words
from headrace._engine.native.library import table_log

LONG_ITEMS = 4096
"""A collection with more items than this is too long to copy, or to save in one go."""


def bitmap(size: int) -> Region:
    """An empty one, for the numbers below `size`."""
    return Region((size // 64 + 1) * WORD, zeroed=True)


def full_bitmap(size: int) -> Region:
    """Make a bitmap that holds all the numbers below `size`."""
    members = bitmap(size)
    ctypes.memset(members.address, 0xFF, size // 8)
    members.view()[size // 8] = (1 << size % 8) - 1
    return members


class Seal:
    """A snapshot's hold on the part of an arena that is in use, and its shadow of that part."""

    def __init__(self, arena: Arena, older: list[Region]) -> None:
        self.region, self.end = arena.region, arena.region.address + arena.used
        self._older = list(older)
        size = arena.used if arena.used > LONG_ITEMS * WORD else 0  # or else nothing is long
        self._bits, self._places = bitmap(size // WORD), Region(size + WORD)
        self.shadow = Words(
            [arena.region.address, size, self._bits.address, self._places.address, 0]
        )

    @staticmethod
    def of_nothing() -> "Seal":
        return Seal(Arena(0), [])

    def link_to(self, shadow: int) -> int:
        """Put this shadow before another in a table's list, and return its address."""
        self.shadow.values[table_log.NEXT] = shadow
        return self.shadow.address


class LogReader(Protocol):
    """A snapshot, as its table sees it."""

    table: Any
    seal: Seal
    entries: Region
    """Those of the barrier. Once the table has moved, they no longer change."""

    def read_log(self, log: int, log_end: int) -> None: ...
