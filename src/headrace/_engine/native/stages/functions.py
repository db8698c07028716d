"""The stage for map, flat_map, filter, project and process, with or without state and timers.

Each input has a kernel that inlines the user's function, and each time domain with timers has one
that inlines `on_timer`. One typed table holds all of a key's states in one entry, so a call needs
one look-up. Each domain's timers are in a timed table, under their key and their time.

- A keyed call has three steps: it opens the key's entry as `cells`, runs the function, and commits.
  The commit first does all that could still stop the kernel, and only then stores anything.
- A timer is spent as a part of that commit, so a call that stops leaves it due. It is spent before
  the call's own timers are stored, so the call may set the same timer again.
- If a timer's call takes a side exit, the interpreter fires that one timer, and the kernel goes on.
- A domain gets its table only once it is seen to be used. If the interpreter sets a timer in a
  domain that has none, the stage is deoptimised.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from headrace._engine.core.clock import MIN_TIMESTAMP
from headrace._engine.core.process_functions import TimeDomain
from headrace._engine.core.stored_names import EVENT_TIMERS, PROCESSING_TIMERS
from headrace._engine.effects.analysis import analyse
from headrace._engine.native import types
from headrace._engine.native.backend.ir import Word
from headrace._engine.native.backend.memory import Words
from headrace._engine.native.compiler import comparison, subscripts
from headrace._engine.native.compiler.values import NONE, Items, Known, NotCompilable, Scalar, Value
from headrace._engine.native.library import due_soon
from headrace._engine.native.library import tables as routines
from headrace._engine.native.rows import Columns
from headrace._engine.native.stages import cells
from headrace._engine.native.stages.cells import Cells, TimerChanges
from headrace._engine.native.stages.kernel import DONE, NOW, STATUS, WATERMARK, Kernel, Record
from headrace._engine.native.stages.keyed import KeyedStage
from headrace._engine.native.stages.results import expect_decision
from headrace._engine.native.stages.stage import Setting
from headrace._engine.native.stages.stream import Work
from headrace._engine.native.stages.table import TypedTable
from headrace._engine.native.store.fields import KEY, value_name
from headrace._engine.native.types import INT, Type
from headrace._engine.operators import mapping
from headrace._engine.operators.base import Output
from headrace._engine.operators.chain import Link
from headrace._engine.operators.process import ProcessOperator
from headrace._engine.state.layouts import TableLayout
from headrace._engine.time.timers import TimerQueue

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


_FROM_RECORD, _FROM_TIMER = range(2)


def _int_word(value: Value) -> Word | None:
    return value.words[0] if isinstance(value, Scalar) and value.type_ is INT else None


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
        hooks = (getattr(f, name, None) for f in self.operator.functions for name in _KEYLESS_HOOKS)
        if handles and analyse(filter(None, hooks)).reached & {*map(id, handles.values())}:
            raise NotCompilable("uses keyed state in close() or in a checkpoint's hook")
        self._states = {cells.field_for(name, each): each for name, each in handles.items()}
        self._table = self.new_table(TableLayout("key", tuple(self._states))) if handles else None
        for field in self._states:
            if field.form == "value":
                self.widen(value_name(field.state), types.MISSING)
        self._timers: dict[TimeDomain, TypedTable] = {}
        self._queues: dict[TimeDomain, TimerQueue] = {}
        self._delays = Words([0, 0])
        """How far ahead the last event-time timer was set, which mostly foretells the next."""
        if store and isinstance(self.operator, ProcessOperator):
            for domain, (name, state) in _DOMAINS.items():
                self._queues[domain] = getattr(self.operator, f"{name}_timers")
                if state in known or self._queues[domain].earliest() is not None:
                    self._add_timers(domain)

    def _add_timers(self, domain: TimeDomain) -> None:
        state = _DOMAINS[domain][1]
        self._timers[domain] = self.new_table(TableLayout("timer", timers=state))
        self.types[state] = types.NONE  # so that each later plan has the table from the start

    # Compiling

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
        c.engine[id(context)]["count_late_record"] = lambda: self.write_late(k, record, None)
        if domain:
            c.engine[id(context)]["time_domain"] = lambda: Known(domain)
        c.engine[id(service)] = {
            "current_processing_time": lambda: Scalar(INT, (k.frame_word(NOW),)),
            "current_watermark": lambda: Scalar(INT, (k.frame_word(WATERMARK),)),
        }
        for each in self._queues:
            for verb in ("register", "delete"):
                change = partial(self._change_timer, k, record, each, verb == "register")
                c.engine[id(service)][f"{verb}_{_DOMAINS[each][0]}_time_timer"] = change

    def _change_timer(
        self, k: Kernel, record: Record, domain: TimeDomain, registers: bool, timestamp: Value
    ) -> None:
        if domain in self._changes:
            self._changes[domain].add(registers, timestamp)
            now, then = _int_word(record.timestamp), _int_word(timestamp)
            if registers and domain is TimeDomain.EVENT_TIME and now and then:
                caller = _FROM_RECORD if k.columns else _FROM_TIMER
                k.b.store(self._delays.address, caller, k.b.op("sub", then, now))
        elif domain not in self._timers:
            self._add_timers(domain)
            self.has_widened = True

    def prefetch_for_row(self, k: Kernel, record: Record, hashed: Word) -> None:
        table, now = self._timers.get(TimeDomain.EVENT_TIME), _int_word(record.timestamp)
        if table and now:
            time = k.b.op("add", now, k.b.load(self._delays.address, _FROM_RECORD))
            k.b.call(due_soon.prefetch_timer, table.address, hashed, time)

    def _open_state(
        self, k: Kernel, key: list[Word], hashed: Word, record: Record
    ) -> Callable[[Callable[[], object]], None]:
        """Open the key's states and timers for one call, and return what writes the commit.

        The commit takes a function, whose code comes first once nothing can stop the call any more.
        """
        laid_out = [each for each in self._timers.items() if hasattr(each[1], "key")]
        self._changes = {domain: TimerChanges(k, table, key) for domain, table in laid_out}
        parts: list[Cells | TimerChanges] = list(self._changes.values())
        if self._table:
            parts.append(Cells(self, k, self._table, self._states, key, hashed))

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
                NONE, Scalar(INT, (time,)), k.c.unflatten(self.type_named(KEY), iter(key), [])
            )
            commit = self._open_state(
                k, key, self._table.write_hash(b, key) if self._table else 0, record
            )
            self._describe_context(k, operator.contexts[0], record, domain)
            on_timer = operator.functions[0].on_timer  # type: ignore[attr-defined]
            k.emit_all(on_timer, [record.timestamp, Known(operator.contexts[0])], record.timestamp)
            commit(lambda: b.call(routines.spend, entry))

        def prefetch(noted: Word, count: Word) -> None:
            if domain is TimeDomain.EVENT_TIME:
                delay = b.load(self._delays.address, _FROM_TIMER)
                b.call(due_soon.prefetch_next_timers, table.address, noted, count, delay)
            if self._table:
                self.prefetch_for_timers(k, table, self._table, noted, count)

        k.each_due(table.address, fire, prefetch)

    # Timers

    def write_back(self) -> None:
        super().write_back()
        # A domain that only the interpreter has used has no table, and its timers need the state.
        if any(
            queue.earliest() is not None
            for domain, queue in self._queues.items()
            if domain not in self._timers
        ):
            self.deoptimise("has set a timer in an interpreted call")

    def fire_event_time(self, watermark: int) -> Work:
        if TimeDomain.EVENT_TIME in self._timers:
            yield from self._fire(TimeDomain.EVENT_TIME, watermark)

    def due_at(self) -> float:
        table = self._timers.get(TimeDomain.PROCESSING_TIME)
        return self.due_at_for(table) if table else math.inf

    def on_due(self) -> Work:
        if self.due_at() <= self.operator.clock.monotonic() and self.check():
            yield from self._fire(TimeDomain.PROCESSING_TIME, self.operator.clock.now_ms() - 1)
            yield from self.drain()

    def _fire(self, domain: TimeDomain, time: int) -> Work:
        table = self._timers[domain]
        while not self.deoptimised and table.first_due(limit := self.fire_limit(table, time)):
            yield from self.run(self.kernels[domain], 0, limit)
            if self.frame.values[STATUS] != DONE and (entry := table.first_due(limit)):
                [(key, timestamp)], _ = table.read(entry)
                table.remove(entry)
                yield from self.in_interpreter(self._fire_one(key, timestamp, domain))
            yield from self.drain()

    def _fire_one(self, key: Any, timestamp: int, domain: TimeDomain) -> Work:
        assert isinstance(self.operator, ProcessOperator)
        yield from self._emit(self.operator.fire([(key, timestamp, None)], domain))
