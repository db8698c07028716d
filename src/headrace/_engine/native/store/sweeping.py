"""The sweep of a state with a time to live, over the typed table that holds it."""

from headrace._engine.native import types
from headrace._engine.native.backend.ir import WORD
from headrace._engine.native.backend.machine import compiled
from headrace._engine.native.backend.memory import Words
from headrace._engine.native.library import expiry
from headrace._engine.native.stages.table import TypedTable
from headrace._engine.native.stages.table_memory import MIN_ENTRIES
from headrace._engine.native.store import fields
from headrace._engine.native.store.views import map_layout
from headrace._engine.state.layouts import TableLayout

_FORMS = {"value": expiry.A_VALUE, "list": expiry.A_LIST, "map": expiry.A_MAP}


class Sweep:
    """It goes over the entries again and again, a slice at a time."""

    def __init__(self, table: TypedTable, layout: TableLayout, state: str) -> None:
        [(field, (first, type_))] = (
            each
            for each in zip(layout.fields, fields.placed_fields(table), strict=True)
            if each[0].state == state
        )
        unit = type_ if field.form == "value" else fields.item_type(field, type_)
        values = types.alternatives(unit.items[0])
        self._is_always_empty = field.form == "value" and values == (types.MISSING,)
        absent_tag = values.index(types.MISSING) if field.form == "value" else 0
        keys = map_layout(unit)[1:] if field.form == "map" else (0, 0)
        marks = fields.marks_of_vacancy(table, layout)
        head = _FORMS[field.form], first * WORD, unit.width * WORD, absent_tag, *keys, 0, len(marks)
        self._words = Words([*head, *(word for pair in marks for word in pair)])
        self._table = table
        self._next: int | None = None
        """The number of the next entry to look at, while a pass is under way."""
        self._retries = 0

    def advance(self, cutoff: int) -> bool:
        """Do a slice of the work, and say whether that has ended a pass."""
        table = self._table
        if self._next is None:
            self._next = 0 if self._is_always_empty else table.used
            self._words.values[expiry.SURVIVORS] = 0
        if self._next:
            given = min(self._next, table.used), self._words.address, max(cutoff, types.MIN_INT)
            reached = compiled(expiry.sweep_slice)(table.address, *given)
            self._next, self._retries = abs(reached), self._retries + 1 if reached < 0 else 0
            if reached < 0:
                table.rebuild(0, 4096 << min(self._retries, 20))
            elif not reached and self._is_sparse():
                table.rebuild(0)
        table.tidy()
        if self._next or table.is_moving:
            return False
        self._next = None
        return True

    def _is_sparse(self) -> bool:
        """Otherwise the dead would keep their memory until the table is full, if it ever is."""
        table, live = self._table, self._words.values[expiry.SURVIVORS]
        is_oversized = table.capacity_for(live, 0) < table.entries.capacity
        return is_oversized or table.used > 2 * live + MIN_ENTRIES
