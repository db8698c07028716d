"""map, flat_map, filter, project and process, with or without keys, state and timers."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from typing import Any

from headrace._engine.core.clock import MIN_TIMESTAMP
from headrace._engine.core.process_functions import TimeDomain
from headrace._engine.effects.analysis import analyse
from headrace._engine.native import types
from headrace._engine.native.backend.ir import Word
from headrace._engine.native.compiler import comparison, subscripts
from headrace._engine.native.compiler.values import NONE, Items, Known, NotCompilable, Scalar, Value
from headrace._engine.native.library import tables as routines
from headrace._engine.native.rows import Columns
from headrace._engine.native.stages import cells
from headrace._engine.native.stages.cells import COLLECTIONS, SUPPORTED, Cells, TimerChanges
from headrace._engine.native.stages.kernel import DONE, NOW, STATUS, WATERMARK, Kernel, Record
from headrace._engine.native.stages.keyed import Held, KeyedStage
from headrace._engine.native.stages.results import expect_decision
from headrace._engine.native.stages.stage import Setting
from headrace._engine.native.stages.stream import Work
from headrace._engine.native.stages.table import Entries, TypedTable
from headrace._engine.native.types import INT, Type
from headrace._engine.operators import mapping
from headrace._engine.operators.base import Output
from headrace._engine.operators.chain import Link
from headrace._engine.operators.process import ProcessOperator
from headrace._engine.operators.timed import EVENT_TIMERS, PROCESSING_TIMERS
from headrace._engine.state.handles import HeapMapState
from headrace._engine.state.tables import HeapTables, Tables
from headrace._engine.time.timers import whole_time

OPERATORS = (
    mapping.MapOperator,
    mapping.CoMapOperator,
    mapping.FlatMapOperator,
    mapping.FilterOperator,
    mapping.ProjectOperator,
    ProcessOperator,
)
# These would see the state of whichever key came last.
_KEYLESS_HOOKS = (
    "close",
    "snapshot_state",
    "notify_checkpoint_complete",
    "notify_checkpoint_aborted",
)
_DOMAINS = {
    TimeDomain.EVENT_TIME: ("event", EVENT_TIMERS),
    TimeDomain.PROCESSING_TIME: ("processing", PROCESSING_TIMERS),
}


class _TimerNotes:
    """Stands in for a timer queue during an interpreted call, which can only write to one."""

    def __init__(self) -> None:
        self.notes: list[tuple[bool, Any, Any]] = []

    def register(self, key: Any, timestamp: Any) -> None:
        self.notes.append((True, key, whole_time(timestamp)))

    def delete(self, key: Any, timestamp: Any) -> None:
        hash(timestamp)
        self.notes.append((False, key, timestamp))

    def earliest(self) -> None:
        return None


class FunctionStage(KeyedStage):
    def __init__(
        self,
        setting: Setting,
        link: Link,
        known: dict[str, Type],
        emit: Callable[[Iterable[Output]], Work],
    ) -> None:
        super().__init__(setting, link, known)
        self._emit = emit
        store = self.operator.keyed_store
        handles = store.handles() if store else {}
        if handles and not isinstance(self.operator.tables, HeapTables):
            self.new_table(False)
        self._states = {name: each for name, each in handles.items() if type(each) in SUPPORTED}
        hooks = (getattr(f, name, None) for f in self.operator.functions for name in _KEYLESS_HOOKS)
        if self._states and analyse(filter(None, hooks)).reached & {*map(id, handles.values())}:
            raise NotCompilable("uses keyed state in close() or in a checkpoint's hook")
        for name, handle in self._states.items():
            if type(handle) not in COLLECTIONS:
                self.widen(f"state {name}", types.MISSING)
        self._table = self.new_table(False) if self._states else None
        if self._table and HeapMapState in map(type, self._states.values()):
            self._table.growth *= 2  # each map also needs its index
        self._timers: dict[TimeDomain, TypedTable] = {}
        self._queues: dict[TimeDomain, Any] = {}
        if (
            store
            and isinstance(self.operator, ProcessOperator)
            and isinstance(self.operator.tables, HeapTables)
        ):
            for domain, (name, _) in _DOMAINS.items():
                self._queues[domain] = getattr(self.operator, f"{name}_timers")
                if f"{name} timers" in known or self._queues[domain].earliest() is not None:
                    self._timers[domain] = self.new_table(True)

    # Compiling

    def lay_out(self) -> None:
        if self._table:
            parts = (cells.cell_type(self, name, each) for name, each in self._states.items())
            self._table.lay_out(self.type_named("key"), types.tuple_of(*parts))
        for table in self._timers.values():
            table.lay_out(self.type_named("key"), types.NONE)

    def write_kernels(self) -> dict[Any, Kernel]:
        kernels = super().write_kernels()
        for domain, table in list(self._timers.items()):
            kernels[domain] = k = Kernel(self, domain.name.lower())
            if not self.has_widened:
                self._write_timers(k, domain, table)
        return kernels

    def write_input(self, k: Kernel, number: int, columns: Columns) -> None:
        if not self.operator.context.keyed:
            k.each_row(columns, lambda record: self._write_call(k, number, record))
            return

        def call(record: Record, key: list[Word], hashed: Word) -> None:
            commit = self._open_state(k, key, hashed, record)
            self._write_call(k, number, record)
            commit(lambda: None)

        self.each_keyed_row(k, number, columns, self._table, call)

    def _write_call(self, k: Kernel, number: int, record: Record) -> None:
        c, operator, (value, timestamp, _) = k.c, self.operator, record
        if isinstance(operator, mapping.ProjectOperator):
            fields = (subscripts.load(c, value, Known(index)) for index in operator.indexes)
            k.emit(Items(types.TUPLE, tuple(fields)), timestamp)
            return
        function = getattr(operator.functions[0], operator.methods[number])  # type: ignore[attr-defined]
        if isinstance(operator, ProcessOperator):
            context = operator.contexts[number]
            self._describe_context(k, context, record)
            k.emit_all(function, [value, Known(context)], timestamp)
        elif isinstance(operator, mapping.FlatMapOperator):
            k.emit_all(function, [value], timestamp)
        elif isinstance(operator, mapping.MapOperator):
            k.emit(k.call(function, value), timestamp)
        else:
            result = k.call(function, value)
            if isinstance(operator, mapping.FilterOperator):
                expect_decision(c, result)
                kept, dropped = comparison.truth(c, result)
            else:
                value, (dropped, kept) = (
                    result,
                    comparison.truth(c, comparison.identical(c, result, NONE)),
                )
            if kept:
                c.join([edge._replace(value=NONE) for edge in kept])
                kept = c.attempt(lambda: k.emit(value, timestamp))
            c.join([edge._replace(value=NONE) for edge in kept + dropped])

    def _describe_context(
        self, k: Kernel, context: Any, record: Record, domain: Any = None
    ) -> None:
        c, service = k.c, context.timer_service()
        c.engine[id(context)] = {
            "timestamp": lambda: c.split(
                record.timestamp, lambda t: Known(MIN_TIMESTAMP) if t == NONE else t
            ),
            "timer_service": lambda: Known(service),
        }
        if self.operator.context.keyed:
            c.engine[id(context)]["get_current_key"] = lambda: record.key
        if domain:
            c.engine[id(context)]["time_domain"] = lambda: Known(domain)
        c.engine[id(service)] = {
            "current_processing_time": lambda: Scalar(INT, (k.frame_word(NOW),)),
            "current_watermark": lambda: Scalar(INT, (k.frame_word(WATERMARK),)),
        }
        for each in self._queues:
            for verb in ("register", "delete"):
                change = partial(self._change_timer, each, verb == "register")
                c.engine[id(service)][f"{verb}_{_DOMAINS[each][0]}_time_timer"] = change

    def _change_timer(self, domain: TimeDomain, registers: bool, timestamp: Value) -> None:
        if domain in self._changes:
            self._changes[domain].add(registers, timestamp)
        elif domain not in self._timers:
            self.types[f"{_DOMAINS[domain][0]} timers"] = types.NONE
            self._timers[domain], self.has_widened = self.new_table(True), True

    def _open_state(
        self, k: Kernel, key: list[Word], hashed: Word, record: Record
    ) -> Callable[[Callable[[], object]], None]:
        """Returns the commit. What that is given happens once nothing can stop the call."""
        laid_out = [each for each in self._timers.items() if hasattr(each[1], "key")]
        self._changes = {domain: TimerChanges(k, table, key) for domain, table in laid_out}
        parts: list[Cells | TimerChanges] = list(self._changes.values())
        if self._table:
            entry = self._table.write_find(k.b, key, hashed, k.stop(self._table.status))
            parts.append(Cells(self, k, self._table, self._states, entry))

        def commit(first: Callable[[], object]) -> None:
            for step in [first, *[part.prepare() for part in parts]]:
                step()

        return commit

    def _write_timers(self, k: Kernel, domain: TimeDomain, table: TypedTable) -> None:
        b, operator = k.b, self.operator
        assert isinstance(operator, ProcessOperator)

        def fire(entry: Word) -> None:
            *key, time = b.load_all(entry, table.key.width, routines.KEY)
            record = Record(
                NONE, Scalar(INT, (time,)), k.c.unflatten(self.type_named("key"), iter(key), [])
            )
            commit = self._open_state(
                k, key, self._table.write_hash(b, key) if self._table else 0, record
            )
            self._describe_context(k, operator.contexts[0], record, domain)
            on_timer = operator.functions[0].on_timer  # type: ignore[attr-defined]
            k.emit_all(on_timer, [record.timestamp, Known(operator.contexts[0])], record.timestamp)
            commit(lambda: b.call(routines.spend, entry))

        k.each_due(table.address, fire)

    # The interpreter's view of the state

    def learn(self, held: Held) -> None:
        for table, (keys, values) in held.items():
            self.widen_for("key", (key[0] for key in keys) if table.is_timed else keys)
            if table.is_timed:
                types.type_of([time for _, time in keys])
            for index, (name, handle) in enumerate(self._states.items()):
                if table is self._table:
                    cells.learn(self, name, handle, [value[index] for value in values])

    def _dicts(self, tables: Tables) -> list[dict[Any, Any]]:
        return [tables.table(name).entries for name in self._states]

    def collect(self, most: int | None = None) -> Held:
        held: Held = {}
        if self._table:
            dicts = self._dicts(self.operator.tables)
            keys = list(dict.fromkeys(key for each in dicts for key in islice(each, most)))
            columns = [
                cells.as_cells(handle, entries, keys)
                for handle, entries in zip(self._states.values(), dicts, strict=True)
            ]
            held[self._table] = keys, list(zip(*columns, strict=True))
        for domain, table in self._timers.items():
            timers = islice(self.operator.tables.table(_DOMAINS[domain][1]).entries, most)
            keys = [timer[:2] for timer in timers]
            held[table] = keys, [None] * len(keys)
        return held

    def forget(self) -> None:
        for each in self._dicts(self.operator.tables):
            each.clear()
        for domain in self._timers:
            if timers := self.operator.tables.table(_DOMAINS[domain][1]).entries:
                timers.clear()
                self._queues[domain].rebuild()

    def put(self, target: Tables, table: TypedTable, entries: Entries) -> None:
        keys, values = entries
        if table is not self._table:
            [name] = self.state_names(table)
            target.table(name).entries.update(dict.fromkeys((*key, None) for key in keys))
            return
        for each, handle, column in zip(
            self._dicts(target), self._states.values(), zip(*values, strict=True), strict=False
        ):
            each.update(cells.as_entries(handle, zip(keys, column, strict=True)))

    def reindex(self) -> None:
        for domain in self._timers if self.deoptimised else ():
            self._queues[domain].rebuild()

    def state_names(self, table: TypedTable) -> Iterable[str]:
        timers = [_DOMAINS[domain][1] for domain, each in self._timers.items() if each is table]
        return timers or self._states

    def borrowed(self, key: Any, timestamp: int | None) -> Iterable[tuple[TypedTable, Any]]:
        return [(self._table, key)] if self._table else []

    def lend(self, key: Any, timestamp: int | None) -> None:
        super().lend(key, timestamp)
        for domain in () if self.deoptimised else self._timers:
            setattr(self.operator, f"{_DOMAINS[domain][0]}_timers", _TimerNotes())

    def reclaim(self) -> None:
        notes = {}
        for domain, queue in self._queues.items():
            notes[domain] = getattr(
                getattr(self.operator, name := f"{_DOMAINS[domain][0]}_timers"), "notes", ()
            )
            setattr(self.operator, name, queue)
        super().reclaim()
        for domain, changes in notes.items():
            for registers, key, time in changes:
                if self.deoptimised or not self._change(self._timers[domain], registers, key, time):
                    self.deoptimise_for({}, key)
                    (self._queues[domain].register if registers else self._queues[domain].delete)(
                        key, time
                    )
        # A domain that only the interpreter has used has no table, and its timers need the state.
        if any(q.earliest() is not None for d, q in self._queues.items() if d not in self._timers):
            self.deoptimise("has set a timer in an interpreted call")

    def _change(self, table: TypedTable, registers: bool, key: Any, time: Any) -> bool:
        if registers:
            return table.store([(key, time)], [None])
        if entry := table.find((key, time)):
            table.remove(entry)
        return entry is not None

    # Timers

    def on_watermark(self, watermark: int) -> Work:
        if TimeDomain.EVENT_TIME in self._timers:
            before, self.operator.watermark = self.operator.watermark, watermark
            yield from self._fire(TimeDomain.EVENT_TIME, watermark)
            self.operator.watermark = before

    def due_at(self) -> float:
        table = self._timers.get(TimeDomain.PROCESSING_TIME)
        return self.due_at_for(table) if table else math.inf

    def on_due(self) -> Work:
        if self.due_at() <= self.operator.clock.monotonic() and self.check():
            yield from self._fire(TimeDomain.PROCESSING_TIME, self.operator.clock.now_ms() - 1)
            yield from self.drain()

    def _fire(self, domain: TimeDomain, time: int) -> Work:
        table = self._timers[domain]
        while not self.deoptimised and table.first_due(time):
            yield from self.run(self.kernels[domain], 0, time)
            if self.frame.values[STATUS] != DONE:
                entry = table.first_due(time)
                [(key, timestamp)], _ = table.read(entry)
                table.remove(entry)
                yield from self.in_interpreter(self._fire_one(key, timestamp, domain))

    def _fire_one(self, key: Any, timestamp: int, domain: TimeDomain) -> Work:
        assert isinstance(self.operator, ProcessOperator)
        self.lend(key, timestamp)
        yield from self._emit(self.operator.fire([(key, timestamp, None)], domain))
