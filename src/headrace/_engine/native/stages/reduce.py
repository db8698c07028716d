"""The rolling reduction."""

from headrace._engine.core.stored_names import REDUCED
from headrace._engine.native.backend.ir import Word
from headrace._engine.native.library import tables as routines
from headrace._engine.native.rows import Columns
from headrace._engine.native.stages.kernel import Kernel, Record
from headrace._engine.native.stages.keyed import KeyedStage
from headrace._engine.native.stages.stage import Setting
from headrace._engine.native.store.fields import value_name
from headrace._engine.native.types import Type
from headrace._engine.operators.chain import Link
from headrace._engine.state.layouts import Field, TableLayout

_TOTAL = value_name(REDUCED)


class ReduceStage(KeyedStage):
    def __init__(self, setting: Setting, link: Link, known: dict[str, Type]) -> None:
        super().__init__(setting, link, known)
        self._table = self.new_table(TableLayout("key", (Field(REDUCED, "value"),)))

    def write_input(self, k: Kernel, number: int, columns: Columns) -> None:
        b, c, table = k.b, k.c, self._table
        reduce = self.operator.functions[0].reduce  # type: ignore[attr-defined]

        def add(record: Record, key: list[Word], hashed: Word) -> None:
            entry = table.write_find(b, key, hashed, k.stop(table.status))
            total = c.choose(
                b.call(routines.is_live, entry),
                lambda: k.call(
                    reduce, c.load(self.type_named(_TOTAL), entry, table.first_value), record.value
                ),
                lambda: record.value,
            )
            if not self.operator.context.job.batch_mode:
                k.emit(total, record.timestamp)
            table.write_store(b, entry, self.kept(k, table, _TOTAL, total))

        self.each_keyed_row(k, number, columns, table, add)
