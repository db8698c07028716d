"""What a stage asks of its operator's keyed store, whichever backend holds the state.

A stage only declares its typed tables, each with a `TableLayout`, and writes kernels for them. The
store owns the tables. From `take_over` until `give_back` it is the operator's `tables.typed`, and
the interpreter's handles, timers and snapshots all reach the typed entries through it.

Kernels and the interpreter take turns. After each turn of the interpreter, `write_back` brings
the tables up to date, so a kernel never sees an entry that is outdated.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from headrace._engine.core.windows import TimeWindow
from headrace._engine.native.backend.ir import Flag, Word
from headrace._engine.native.stages.table import TypedTable
from headrace._engine.native.store import fields
from headrace._engine.native.store.sweeping import Sweep
from headrace._engine.native.types import Type
from headrace._engine.state.layouts import TableLayout
from headrace._engine.state.tables import Tables, TypedState

if TYPE_CHECKING:
    from headrace._engine.native.stages.kernel import Kernel

MAX_RETRIES = 16


class TypedStore(TypedState, ABC):
    def __init__(self, tables: Tables, layouts: dict[TypedTable, TableLayout] | None = None):
        self.tables = tables
        self.layouts = layouts or {}
        self.misfits: list[tuple[str, Iterable[Any]]] | None = None
        """If it has had to give the state back, samples of what the tables could not hold."""
        self._sweeps: dict[str, Sweep] = {}
        self.exchanged_rows = 0
        """How many entries a cache has fetched or written back."""
        self.shortest_session = 0
        """In milliseconds. The kernels for sessions cannot use a shorter one."""
        self.converted_bytes = 0
        """Roughly how much state the interpreter has had made into objects, and back."""

    # While a stage is written, which changes nothing of the operator

    def new_table(self, layout: TableLayout, status: int) -> TypedTable:
        """`status` is what a kernel stops with when the table has no room."""
        table = self._make_table(layout, status)
        if any(field.form == "map" for field in layout.fields):
            table.growth *= 2  # each map also needs its index
        elif any(field.form == "list" and field.expiring for field in layout.fields):
            table.growth += 2  # stamps may double what growing lists leave behind
        self.layouts[table] = layout
        return table

    def _make_table(self, layout: TableLayout, status: int) -> TypedTable:
        return TypedTable(status, layout.is_timed)

    def write_scouting(
        self,
        k: "Kernel",
        table: TypedTable,
        each_key: Callable[[Callable[[list[Word]], None]], None],
    ) -> Flag | None:
        """Show a cache the keys of the next rows. If the flag is set, their calls are skipped."""
        return None

    def lay_out(self, type_named: Callable[[str], Type]) -> None:
        for table, layout in self.layouts.items():
            fields.lay_out(table, layout, type_named)

    @abstractmethod
    def samples(self, watermark: int) -> fields.Samples:
        """Some of the state that the tables will take over, for learning its types."""

    @abstractmethod
    def windows(self, table: TypedTable, watermark: int) -> Iterable[TimeWindow]:
        """The windows whose contents the table would take over."""

    # While it runs

    @abstractmethod
    def take_over(self, watermark: int) -> None:
        """Become the home of the states, or set `misfits`. The tables must have been started.

        Panes that end by the watermark have fired, and stay with the interpreter.
        """

    @abstractmethod
    def write_back(self) -> None:
        """End a turn of the interpreter. What does not fit leads to `give_back` and `misfits`."""

    @abstractmethod
    def give_back(self) -> None:
        """Leave all the state to the interpreter, for good. It does nothing the second time."""

    @abstractmethod
    def hand_over(self, table: TypedTable, time: int) -> None:
        """Leave the windows that end by this time to the operator, which is about to fire them."""

    def fire_limit(self, table: TypedTable, time: int) -> int:
        """The time up to which a kernel may fire the table's entries, when this one has come.

        The stage asks again until nothing is due. Its streams must be drained each time.
        """
        return time

    def make_room(self, table: TypedTable, retries: int, kernel: "Kernel", rows: range) -> bool:
        """The kernel has stopped for the table's sake, with the rows at these addresses left.

        False leaves the call to the interpreter. One call may need any number of entries, so each
        retry asks for twice as much.
        """
        return retries < MAX_RETRIES and table.rebuild(64 << retries, 4096 << retries)

    def tidy(self) -> None:
        """Tidy the tables. This is called between batches, when no row refers to them."""
        for table in self.layouts:
            table.tidy()

    def holds(self, name: str) -> bool:
        return any(name in layout.states for layout in self.layouts.values())

    def sweep(self, name: str, cutoff: int) -> bool:
        if name not in self._sweeps:
            [table] = (each for each, layout in self.layouts.items() if name in layout.states)
            self._sweeps[name] = Sweep(table, self.layouts[table], name)
        return self._sweeps[name].advance(cutoff)
