"""A snapshot of a heap store: its typed tables as bytes, and the rest as the interpreter's."""

from collections import defaultdict
from collections.abc import Iterator

from headrace._engine.native.saving.descriptions import NoDescription, describe
from headrace._engine.native.saving.increments import Chain
from headrace._engine.native.saving.row_reading import rows_of
from headrace._engine.native.saving.snapshots import Blocks, FrozenTypedTable
from headrace._engine.native.stages.table import TypedTable
from headrace._engine.state.blocks import Piece
from headrace._engine.state.increments import FrozenIncrements, Increment
from headrace._engine.state.layouts import TableLayout, pieces_from
from headrace._engine.state.tables import MISSING, Frozen, Tables
from headrace._engine.state.typed_blocks import Heading, TypedBlock


class FrozenStore(FrozenIncrements):
    """`chains` last from one snapshot to the next.

    If any of the tables has a type with no description, all go through objects and pickles. So
    they do if a state is to leave its expired values out, unless the checkpoint is incremental.
    """

    def __init__(
        self,
        layouts: dict[TypedTable, TableLayout],
        tables: Tables,
        interpreted: Frozen,
        chains: dict[TypedTable, Chain],
    ) -> None:
        self._layouts, self._tables, self._interpreted = layouts, tables, interpreted
        self._chains = chains
        filled = [table for table in layouts if table.has_entries()]
        if not any(layouts[table].states for table in filled):
            filled = []
        try:
            headings = {table: self._heading(table) for table in filled}
        except NoDescription:
            headings = dict.fromkeys((table for table in filled if layouts[table].states), b"")
        self._is_described = all(headings.values())
        self._frozen = {
            table: FrozenTypedTable(table, heading, tables.key_groups)
            for table, heading in headings.items()
        }
        self._unshared = dict(self._frozen)

    def _heading(self, table: TypedTable) -> bytes:
        key, value = (describe(each, self._tables.serializer) for each in (table.key, table.value))
        return Heading(self._layouts[table], key, value).encode()

    def increments(self) -> list[Increment]:
        for table in self._chains.keys() - (self._frozen.keys() if self._is_described else ()):
            del self._chains[table]  # this checkpoint names none of its files, so they will go
        rest = self._interpreted
        increments = rest.increments() if isinstance(rest, FrozenIncrements) else []
        if not self._is_described:
            return increments
        for table, frozen in self._frozen.items():
            chain = self._chains[table] = self._chains.get(table) or Chain(table)
            increments.append(chain.next_increment(frozen))
            increments[-1].blocks = _encoded(frozen.blocks())
        self._unshared = {}
        return increments

    def blocks(self) -> Iterator[tuple[int, bytes] | None]:
        yield from self._interpreted.blocks()
        names = (name for layout in self._layouts.values() for name in layout.states)
        trims = any(each.trim for name in names if (each := self._tables.find(name, None)))
        for table, frozen in self._unshared.items():
            if self._is_described and not trims:
                yield from _encoded(frozen.blocks())
            else:
                yield from self._pickled(table, frozen.blocks())

    def release(self) -> None:
        for frozen in self._frozen.values():
            frozen.release()
        self._interpreted.release()

    def _pickled(self, table: TypedTable, blocks: Blocks) -> Iterator[tuple[int, bytes] | None]:
        waiting: dict[int, list[TypedBlock]] = defaultdict(list)
        for each in blocks:
            if each:
                group, block = each
                waiting[group].append(block)
                if block.size and not self._layouts[table].needs_whole_keys:
                    yield from self._pickled_group(table, group, waiting.pop(group))
            yield None
        for group, own in waiting.items():
            yield from self._pickled_group(table, group, own)

    def _pickled_group(
        self, table: TypedTable, group: int, blocks: list[TypedBlock]
    ) -> Iterator[tuple[int, bytes]]:
        count, rows = sum(each.size for each in blocks), b"".join(each.rows for each in blocks)
        layout = self._layouts[table]
        entries, _owners = rows_of(table, layout, TypedBlock(b"", False, count, rows))
        for piece in pieces_from(layout, table.read(entries.address, count)):
            if (piece := self._trimmed(piece)).keys:
                yield group, piece.as_block(self._tables.serializer.dumps)

    def _trimmed(self, piece: Piece) -> Piece:
        own = self._tables.find(piece.name, None)
        if not (own and own.trim):
            return piece
        pairs = zip(piece.keys, map(own.trim, piece.values), strict=True)
        kept = {key: value for key, value in pairs if value is not MISSING}
        return piece._replace(keys=list(kept), values=list(kept.values()))


def _encoded(blocks: Blocks) -> Iterator[tuple[int, bytes] | None]:
    return (each and (each[0], each[1].encode()) for each in blocks)
