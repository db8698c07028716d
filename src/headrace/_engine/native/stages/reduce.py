"""The rolling reduction."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from headrace._engine.native.backend.ir import Word
from headrace._engine.native.library import tables as routines
from headrace._engine.native.rows import Columns
from headrace._engine.native.stages.kernel import Kernel, Record
from headrace._engine.native.stages.keyed import Held, KeyedStage
from headrace._engine.native.stages.stage import Setting
from headrace._engine.native.stages.table import Entries, TypedTable
from headrace._engine.native.types import Type
from headrace._engine.operators.chain import Link
from headrace._engine.operators.reduce import REDUCED_STATE
from headrace._engine.state.tables import Tables


class ReduceStage(KeyedStage):
    def __init__(self, setting: Setting, link: Link, known: dict[str, Type]) -> None:
        super().__init__(setting, link, known)
        self._table = self.new_table(False)
        self._entries = self.operator.tables.table(REDUCED_STATE).entries

    def lay_out(self) -> None:
        self._table.lay_out(self.type_named("key"), self.type_named("total"))

    def write_input(self, k: Kernel, number: int, columns: Columns) -> None:
        b, c, table = k.b, k.c, self._table
        reduce = self.operator.functions[0].reduce  # type: ignore[attr-defined]

        def add(record: Record, key: list[Word], hashed: Word) -> None:
            entry = table.write_find(b, key, hashed, k.stop(table.status))
            total = c.choose(
                b.call(routines.is_live, entry),
                lambda: k.call(reduce, c.load(table.value, entry, table.first_value), record.value),
                lambda: record.value,
            )
            if not self.operator.context.job.batch_mode:
                k.emit(total, record.timestamp)
            table.write_store(b, entry, self.kept(k, table, "total", total))

        self.each_keyed_row(k, number, columns, table, add)

    def learn(self, held: Held) -> None:
        for keys, values in held.values():
            self.widen_for("key", keys)
            self.widen_for("total", values)

    def collect(self, most: int | None = None) -> Held:
        entries = self._entries
        return {self._table: (list(islice(entries, most)), list(islice(entries.values(), most)))}

    def forget(self) -> None:
        self._entries.clear()

    def put(self, target: Tables, table: TypedTable, entries: Entries) -> None:
        target.table(REDUCED_STATE).entries.update(zip(*entries, strict=True))

    def state_names(self, table: TypedTable) -> Iterable[str]:
        return [REDUCED_STATE]

    def borrowed(self, key: Any, timestamp: int | None) -> Iterable[tuple[TypedTable, Any]]:
        return [(self._table, key)]
