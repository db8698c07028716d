"""How far a table's capture has got, and which logged changes its snapshot already holds.

The replication slot is made first, and keeps every later change. Then the table is read in the
order of its key. A restart cannot go back to the same view of the database, so it reads the rest of
the table in a new one. Each such stretch of keys is a *segment*, which notes the transactions that
it could see. When the changes are streamed, one is left out exactly if the segment of its key has
seen its transaction. So the snapshot and the changes together have no gap and no repeat.
"""

from typing import NamedTuple

Key = tuple[bytes, ...]
"""The values of the primary key, as text."""


class Segment(NamedTuple):
    last_key: Key | None
    """None once it has reached the table's end."""
    xmax: int
    """The first transaction that had not begun."""
    running: tuple[int, ...]
    lsn: int
    """Every transaction that it could see had committed before this point of the log."""

    def has_seen(self, xid: int) -> bool:
        """The log has only the lower 32 bits of an id, which are near those of `xmax`."""
        age = (self.xmax - xid) % 2**32
        return 0 < age < 2**31 and self.xmax - age not in self.running


class Position(NamedTuple):
    table: tuple[int, int]
    """The server's system identifier, and the table's oid."""
    lsn: int
    """Every transaction that committed before this point of the log has been read."""
    is_copied: bool
    segments: tuple[Segment, ...] = ()
    begun: tuple[int, int] = (0, 0)
    """The point at which a half-read transaction commits, and how many of its changes are read."""

    @property
    def saved(self) -> tuple[object, ...]:
        """Plain values, for a checkpoint."""
        return self.table, self.lsn, self.is_copied, tuple(map(tuple, self.segments)), self.begun

    @staticmethod
    def of(saved: tuple[object, ...]) -> "Position":
        position = Position._make(saved)
        return position._replace(segments=tuple(map(Segment._make, position.segments)))


def lsn_of(text: str) -> int:
    high, low = text.split("/")
    return int(high, 16) << 32 | int(low, 16)


def lsn_text(lsn: int) -> str:
    return f"{lsn >> 32:X}/{lsn & 0xFFFFFFFF:X}"
