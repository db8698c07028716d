"""From the blocks of one subtask, pickled or typed, to each of its entries exactly once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from headrace._engine.core.errors import RestoreError
from headrace._engine.state.blocks import Piece
from headrace._engine.state.layouts import Entries, TableLayout, pieces_from
from headrace._engine.state.typed_blocks import (
    Heading,
    TableReader,
    TypedBlock,
    is_typed,
    whole_blocks,
)

Blocks = Iterable[tuple[int, bytes]]
"""The blocks of one file, each behind its key group."""


class Found(NamedTuple):
    """`size` is that of the saved bytes, before any compression."""

    group: int
    piece: Piece
    size: int


def read_pieces(
    files: Sequence[Blocks],
    loads: Callable[[bytes], Any],
    wants: Callable[[str], bool] = lambda name: True,
    may_match: Callable[[bytes], bool] = lambda pickled: True,
) -> Iterator[Found]:
    """The entries of the states that it `wants`, from one file or from increments, oldest first.

    A piece that `continues` comes right behind the one that it continues. A pickle that cannot
    match is not loaded.
    """
    readers: dict[bytes, TableReader] = {}
    gathered: dict[tuple[TableReader, int], list[tuple[Entries, int]]] = defaultdict(list)
    newer: dict[str, set[Any]] = defaultdict(set)
    for age, file in reversed(list(enumerate(files))):
        own: dict[str, list[Any]] = defaultdict(list)
        for group, block in whole_blocks(file):
            if isinstance(block, bytes):
                for name, pane, pickled, *continues in loads(block):
                    if wants(name) and may_match(pickled):
                        keys, values = _columns(name, pickled, loads)
                        if age:
                            own[name] += keys
                        if values is not None:  # or else the keys were removed
                            piece = Piece(name, pane, keys, values, *continues)
                            yield from _unless_replaced(Found(group, piece, len(pickled)), newer)
                continue
            if block.heading not in readers:
                readers[block.heading] = TableReader(block.heading, loads)
            reader = readers[block.heading]
            if any(map(wants, reader.layout.states)):
                entries = reader.read(block, is_oldest=not age)
                part = entries, len(block.rows) * len(entries[0]) // block.size
                if reader.layout.needs_whole_keys:
                    gathered[reader, group].append(part)
                else:
                    yield from _found(group, reader.layout, [part], wants)
        for reader in readers.values():
            reader.end_file()
        for name, keys in own.items():
            newer[name].update(keys)
    while gathered:
        (reader, group), parts = gathered.popitem()
        yield from _found(group, reader.layout, parts, wants)


def _unless_replaced(found: Found, newer: dict[str, set[Any]]) -> Iterator[Found]:
    group, piece, size = found
    if replaced := newer.get(piece.name):
        kept = [place for place, key in enumerate(piece.keys) if key not in replaced]
        size = size * len(kept) // max(len(piece.keys), 1)
        keys, values = [piece.keys[n] for n in kept], [piece.values[n] for n in kept]
        piece = piece._replace(keys=keys, values=values)
    if piece.keys:
        yield Found(group, piece, size)


def _columns(name: str, pickled: bytes, loads: Callable[[bytes], Any]) -> tuple[list[Any], Any]:
    try:
        columns: Entries = loads(pickled)
    except Exception as error:
        raise RestoreError(f"the state {name!r} cannot be restored: {error}") from error
    return columns


def _found(
    group: int, layout: TableLayout, parts: list[tuple[Entries, int]], wants: Callable[[str], bool]
) -> Iterator[Found]:
    """The states of one table share its bytes evenly."""
    keys = [key for (keys, _), _ in parts for key in keys]
    values = [value for (_, values), _ in parts for value in values]
    pieces = list(pieces_from(layout, (keys, values)))
    for piece in pieces:
        if wants(piece.name):
            yield Found(group, piece, sum(size for _, size in parts) // len(pieces))


def sizes_in(block: bytes, loads: Callable[[bytes], Any]) -> Iterator[tuple[str, int]]:
    """How many of a block's bytes each state has."""
    if not is_typed(block):
        yield from ((name, len(pickled)) for name, _, pickled, *_ in loads(block))
        return
    typed = TypedBlock.decode(block)
    names = Heading.decode(typed.heading).layout.states
    yield from ((name, len(typed.rows) // len(names)) for name in names)
