"""The messages of `pgoutput`, in version 1 of its protocol: bytes in, values out, with no I/O."""

from struct import Struct
from typing import Any, NamedTuple

POSTGRES_EPOCH_MS = 946_684_800_000
UNCHANGED: Any = object()
"""Stands for a large (TOAST) value that an update did not touch, and so did not log."""

Cells = list[bytes | None]
"""A row's values as text."""

_BEGIN, _COMMIT = Struct("!QqI"), Struct("!xQQ")
_SHORT, _LONG, _COLUMN = Struct("!H"), Struct("!I"), Struct("!Ii")


class Begin(NamedTuple):
    commit_lsn: int
    commit_time_ms: int
    xid: int


class Commit(NamedTuple):
    end_lsn: int


class RelationColumn(NamedTuple):
    name: str
    type_oid: int
    is_identity: bool


class Relation(NamedTuple):
    """It comes before a table's first change, and again when the table has been altered."""

    oid: int
    columns: list[RelationColumn]


class Change(NamedTuple):
    """An insert has no `old` row, and a delete no `new` one. An update need not have an old one.

    In `old`, each column outside the replica identity is None.
    """

    oid: int
    old: Cells | None
    new: Cells | None
    is_insert: bool = False


class Truncate(NamedTuple):
    oids: list[int]


Message = Begin | Commit | Relation | Change | Truncate


def decode(data: bytes, at: int = 0) -> Message | None:
    """The message that starts at `at`, or None for a kind that says nothing about rows."""
    kind, at = chr(data[at]), at + 1
    if kind in "IUD":
        return _change(kind, data, at)
    if kind == "B":
        lsn, micros, xid = _BEGIN.unpack_from(data, at)
        return Begin(lsn, micros // 1000 + POSTGRES_EPOCH_MS, xid)
    if kind == "C":
        return Commit(_COMMIT.unpack_from(data, at)[1])
    if kind == "R":
        return _relation(data, at)
    if kind == "T":
        return Truncate([oid for (oid,) in _LONG.iter_unpack(data[at + 5 :])])
    return None


def _change(kind: str, data: bytes, at: int) -> Change:
    [oid], at = _LONG.unpack_from(data, at), at + 4
    old = new = None
    if chr(data[at]) != "N":
        old, at = _cells(data, at + 1)
    if kind != "D":
        new, at = _cells(data, at + 1)
    return Change(oid, old, new, kind == "I")


def _cells(data: bytes, at: int) -> tuple[Cells, int]:
    cells: Cells = []
    [count], at = _SHORT.unpack_from(data, at), at + 2
    for _ in range(count):
        form, at = chr(data[at]), at + 1
        if form == "t":
            start = at + 4
            at = start + _LONG.unpack_from(data, at)[0]
            cells.append(data[start:at])
        else:
            cells.append(None if form == "n" else UNCHANGED)
    return cells, at


def _relation(data: bytes, at: int) -> Relation:
    [oid] = _LONG.unpack_from(data, at)
    at = data.index(0, data.index(0, at + 4) + 1) + 2  # past its schema, name and identity setting
    [count], at = _SHORT.unpack_from(data, at), at + 2
    columns = []
    for _ in range(count):
        end = data.index(0, at + 1)
        type_oid, _ = _COLUMN.unpack_from(data, end + 1)
        columns.append(RelationColumn(data[at + 1 : end].decode(), type_oid, bool(data[at] & 1)))
        at = end + 1 + _COLUMN.size
    return Relation(oid, columns)
