"""Restoring typed blocks straight into typed tables."""

from collections.abc import Callable

from headrace._engine.native.backend.ir import Builder, Word
from headrace._engine.native.backend.machine import Program
from headrace._engine.native.compiler.assumptions import Assumptions
from headrace._engine.native.compiler.layout import Layout
from headrace._engine.native.library import tables as routines
from headrace._engine.native.library.tables import KEY
from headrace._engine.native.saving.descriptions import type_from
from headrace._engine.native.saving.restored_store import RestoredStore
from headrace._engine.native.saving.row_reading import rows_of
from headrace._engine.native.stages.table import TypedTable
from headrace._engine.state.layouts import TableLayout
from headrace._engine.state.tables import Tables
from headrace._engine.state.typed_blocks import Heading, TypedBlock


class TableLoader:
    """Fills a store's tables from typed blocks, which come oldest file first.

    It `has_failed` if they do not all belong to one set of tables that the job's classes can have.
    That takes subtasks which had learnt different types. Nothing of the operator has changed then.
    """

    def __init__(self, tables: Tables) -> None:
        self.has_failed = False
        self._store = RestoredStore(tables)
        self._tables: dict[bytes, tuple[TypedTable, Callable[..., int]]] = {}
        """By heading, each with the function that removes keys from it."""

    def add(self, block: TypedBlock) -> None:
        if block.heading not in self._tables and not self.has_failed:
            self.has_failed = not self._add_table(block.heading)
        if self.has_failed:
            return
        table, remove = self._tables[block.heading]
        entries, referred = rows_of(table, self._store.layouts[table], block)
        if block.removes:
            remove(entries.address, block.size)
        else:
            table.store_rows(entries, sum(each.size for each in referred))
            table.outgrown.clear()

    def finish(self, watermark: int) -> None:
        """Make the tables the home of their states. The interpreter has the rest by now."""
        self._store.take_over(watermark)

    def _add_table(self, heading: bytes) -> bool:
        layout, *described = Heading.decode(heading)
        key, value = (type_from(each, self._store.tables.serializer) for each in described)
        others = self._store.layouts.values()
        if not (key and value) or any(_overlap(layout, other) for other in others):
            return False
        table = self._store.new_table(layout, 0)
        table.lay_out(key.items[0] if layout.is_timed else key, value)  # type: ignore[attr-defined]
        loader, remover = table.write_loader(), _write_remover(table)
        program = Program({b: b.text() for b in (loader, remover)})
        table.moves_at_once = True
        table.start(program)
        self._tables[heading] = table, program.function(remover)
        return True


def _overlap(first: TableLayout, second: TableLayout) -> bool:
    return first.is_index == second.is_index and not {*first.sources}.isdisjoint(second.sources)


def _write_remover(table: TypedTable) -> Builder:
    """Write a function that takes some entries, and removes those with their keys from the table.

    It is one loop, which looks each key up and branches around the removal if it is not there.
    """
    b = Builder("remove", ["i64", "i64"])
    c = Layout(b, Assumptions(), 0)

    def remove(index: Word) -> None:
        row = b.add(b.parameters[0], b.mul(index, table.stride))
        key = b.load_all(row, table.key.width, KEY)
        entry = table.write_find(b, key, table.write_hash(b, key), None)
        b.unless(b.test("ne", entry, 0), end := b.new_block())
        if table.is_timed:
            b.call(routines.spend, entry)
        else:
            b.store(entry, routines.MARK, routines.EMPTY)
        b.jump(end)
        b.block = end

    c.repeat(b.parameters[1], remove)
    b.close("ret i64 0")
    return b
