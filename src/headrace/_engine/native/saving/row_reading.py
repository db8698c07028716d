"""From a typed block's bytes to words, with no Python object for an entry."""

from headrace._engine.native.backend.ir import WORD
from headrace._engine.native.backend.machine import compiled
from headrace._engine.native.backend.memory import Arena, Region
from headrace._engine.native.descriptors import descriptor
from headrace._engine.native.library import saved_rows
from headrace._engine.native.library.tables import KEY
from headrace._engine.native.stages.table import TypedTable
from headrace._engine.state.layouts import TableLayout
from headrace._engine.state.typed_blocks import TypedBlock, damaged


def rows_of(
    table: TypedTable, layout: TableLayout, block: TypedBlock
) -> tuple[Region, list[Region]]:
    """A block's rows, laid out as the table's entries, and the memory that they refer to."""
    if block.size > len(block.rows) + 1:  # only one key can have no bytes
        raise damaged(layout, "its bytes do not fit their type")
    data, entries = Region.copy_of(block.rows, len(block.rows)), Region(block.size * table.stride)
    type_, end = descriptor(table.key if block.removes else table.pair), data.address + data.size
    out, arena = (entries.address + KEY * WORD, table.stride, block.size), Arena(8 * data.size)
    while (
        reached := compiled(saved_rows.read_rows)(type_, data.address, end, *out, arena.address)
    ) == saved_rows.NO_ROOM:
        arena.renew(4 * arena.region.size + 256)
    if reached != end:
        raise damaged(layout, "its bytes do not fit their type")
    return entries, [data, arena.region]
