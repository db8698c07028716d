"""What all operators share: the lifecycle, the state, and the passing on of events.

The order is `setup`, `restore` (if there is a checkpoint), `initialize_state`, `open`, then
records, events and snapshots, `close` (at the end of data only; it may emit), `dispose` (always).

Records run through generated code, to which `write` adds this operator's lines. All else returns
outputs: `(value, timestamp)` pairs, with `(EVENT, event)` for an event in between.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any, ClassVar

from headrace._engine.checkpoint.metadata import SubtaskState
from headrace._engine.checkpoint.restoring import Restore
from headrace._engine.checkpoint.writing import OperatorSnapshot
from headrace._engine.core.clock import MIN_TIMESTAMP
from headrace._engine.core.elements import Barrier, EndOfData, OperatorEvent, Purpose, Watermark
from headrace._engine.core.functions import CheckpointedFunction, CheckpointListener, Function
from headrace._engine.core.state import StateDescriptor
from headrace._engine.operators.context import (
    FunctionContext,
    InitializationContext,
    OperatorContext,
    SnapshotContext,
)
from headrace._engine.operators.loop import Emitter, Loop, Record
from headrace._engine.state.backends import is_on_disk
from headrace._engine.state.expiry import Expiry
from headrace._engine.state.handles import Cursor
from headrace._engine.state.keyed_store import KeyedStore
from headrace._engine.state.operator_store import OperatorStore
from headrace._engine.state.tables import Frozen, HeapTables, Tables

EVENT: Any = object()
BATCH: Any = object()
"""An operator that emits no single records may output `(BATCH, batch)` for many at once."""
LATE_RECORDS = "late records"

Output = tuple[Any, Any]


class TransientBarrier(Barrier):
    """The barrier of a checkpoint that nothing will restore. It only makes sinks commit."""


class Operator:
    kind: ClassVar[str]
    """Names the operator's state layout in checkpoints, so it never changes."""

    is_stateless_forward: ClassVar[bool] = False
    """Whether, without keys, each record's results follow from it at once and in order."""

    checks_keys: ClassVar[bool] = False
    """Whether its lines call `Loop.check_key` themselves, for the keys that they keep."""

    makes_timestamps: bool = False
    has_side_outputs: ClassVar[bool] = False
    starts_chain: ClassVar[bool] = False
    emits_on_close: ClassVar[bool] = False

    def __init__(self, *functions: Function) -> None:
        self.functions = functions

    def get_location(self) -> str | None:
        """What outside the job this operator's state refers to."""
        return None

    def has_operator_state(self) -> bool:
        return any(isinstance(function, CheckpointedFunction) for function in self.functions)

    # Starting

    def setup(self, context: OperatorContext) -> None:
        self.context = context
        self.clock = context.job.clock
        self.watermark = MIN_TIMESTAMP
        self.closed = self.is_restored = self.has_keys_behind = False
        self.counters: Counter[str] = Counter()
        self.cursor = Cursor()
        self.operator_store = OperatorStore()
        self.tables: Tables = HeapTables(context.key_groups, context.job.serializer)
        self._keyed_stores: list[KeyedStore] = []
        self._open_functions: list[Function] = []
        if context.keyed and is_on_disk(context.job.settings):
            self.tables = context.disk_tables()
        self.keyed_store = self.new_keyed_store(self.cursor) if context.keyed else None
        self.runtime_context = FunctionContext(context, self.keyed_store)
        for function in self.functions:
            function._runtime_context = self.runtime_context

    def new_keyed_store(self, cursor: Cursor, scope: str = "") -> KeyedStore:
        kind = KeyedStore
        if not isinstance(self.tables, HeapTables):
            from headrace._engine.state.disk.keyed_store import DiskKeyedStore as kind
        store = kind(self.tables, cursor, self.clock, self.open_function, scope)
        self._keyed_stores.append(store)
        return store

    def descriptors(self) -> dict[str, StateDescriptor]:
        """The keyed states that its functions have asked for so far, by their stored names."""
        return {n: each for store in self._keyed_stores for n, each in store.descriptors.items()}

    def restore(self, restore: Restore) -> None:
        self.is_restored = True
        self.closed = restore.is_closed()
        heard = restore.watermarks(self.context.keyed and self.context.aligned)
        self.watermark = max(heard)
        self.has_keys_behind = min(heard) < self.watermark
        self.counters = restore.counters()
        self.operator_store = OperatorStore(restore.operator_state(self.emits_on_close))
        restore.load_keyed_state(self.tables, self.context.disk_tables)

    def initialization_context(self) -> InitializationContext:
        return InitializationContext(self.is_restored, self.operator_store, self.keyed_store)

    def initialize_state(self) -> None:
        for function in self.functions:
            if isinstance(function, CheckpointedFunction):
                function.initialize_state(self.initialization_context())

    def open(self) -> None:
        for function in self.functions:
            self.open_function(function)

    def open_function(self, function: Function) -> None:
        """Open it once, and see to its closing."""
        if not any(function is each for each in self._open_functions):
            self._open_functions.append(function)
            function.open(self.runtime_context)

    # Running

    def write(self, loop: Loop, record: Record, input_index: int, emit: Emitter) -> None:
        """Add the lines that process one record."""
        raise NotImplementedError

    def write_cursor(self, loop: Loop, record: Record) -> None:
        """Point keyed state at the record."""
        if record.key is not None:
            loop.line(f"{loop.bind(self.cursor, 'cursor')}.key = {record.key}")

    def write_call(self, loop: Loop, record: Record, method: Any, emit: Emitter) -> None:
        """Hand the record to `method(value, timestamp)`, which keeps it and returns outputs."""
        self.write_cursor(loop, record)
        arguments = f"{loop.owned(record).value}, {record.timestamp}"
        outputs = loop.assign(f"{loop.bind(method, 'method')}({arguments})", "outputs")
        with loop.block(f"if {outputs}"):
            emit.outputs(outputs)

    def on_event(self, event: OperatorEvent) -> Iterator[Output]:
        if isinstance(event, Watermark) and self.advance_to(event.timestamp):
            yield from self.on_watermark()
        elif isinstance(event, EndOfData) and not self.closed:
            yield from self.close()
            self.closed = True
        yield EVENT, event

    def advance_to(self, watermark: int) -> bool:
        """Whether the watermark is a new one. If so, `on_watermark` must be called next."""
        if watermark <= self.watermark:
            return False
        self.watermark = watermark
        return True

    @property
    def output_watermark(self) -> int:
        """The last one that it has passed on."""
        return self.watermark

    def uses_event_time(self) -> bool:
        """Whether its results wait for watermarks."""
        return False

    def on_watermark(self) -> Iterable[Output]:
        """`self.watermark` has risen. It goes on behind these outputs."""
        return ()

    def catch_up(self) -> Iterable[Output]:
        """Called before all else if some restored keys have yet to hear `self.watermark`."""
        return self.on_watermark()

    def due_at(self) -> float:
        """When `on_due` next has work, on the monotonic clock."""
        return min((expiry.next_sweep for expiry in self._expiries()), default=math.inf)

    def on_due(self) -> Iterable[Output]:
        now = self.clock.monotonic()
        for expiry in self._expiries():
            if expiry.next_sweep <= now:
                expiry.sweep()
        return ()

    def _expiries(self) -> Iterator[Expiry]:
        return (expiry for store in self._keyed_stores for expiry in store.expiries)

    @property
    def has_calls(self) -> bool:
        """Whether records that it has taken are still being worked on by another thread."""
        return False

    def is_full(self) -> bool:
        """Whether the task should hold records back. Only asked of the head of a chain."""
        return False

    def enter_split(self, split: str | None) -> None:
        """The records that follow are from this split."""

    def end_batch(self) -> None:
        """The task is about to turn to other work."""
        self.tables.check_memory()

    # Checkpoints

    def before_barrier(self) -> bool:
        """Whether `on_due` has outputs that must go on ahead of the barrier."""
        return False

    def snapshot_state(self, barrier: Barrier) -> None:
        """Bring the operator store up to date."""
        for function in self.functions:
            if isinstance(function, CheckpointedFunction):
                function.snapshot_state(SnapshotContext(barrier))

    def snapshot(self, barrier: Barrier) -> OperatorSnapshot:
        self.snapshot_state(barrier)
        contents = {name: each for name, each in self.operator_store.contents.items() if each[1]}
        # Once the input has ended, nothing will read keyed state again.
        is_unread = barrier.purpose is Purpose.FINISH or isinstance(barrier, TransientBarrier)
        with_keys = self.context.keyed and not is_unread
        declarations = self.tables.filled_declarations() if with_keys else {}
        return OperatorSnapshot(
            self.context.operator_id,
            self.context.name,
            SubtaskState(self.watermark, self.closed, {**self.counters}, declarations, [*contents]),
            self.context.job.serializer.dumps(contents) if contents else None,
            self._freeze(barrier, not declarations) if with_keys else None,
            self.context.job.serializer,
        )

    def _freeze(self, barrier: Barrier, is_empty: bool) -> Frozen | None:
        if isinstance(self.tables, HeapTables):
            return self.tables.freeze()
        from headrace._engine.checkpoint.database_files import freeze_database

        return freeze_database(self.tables, is_empty, barrier, self.context.job.settings)

    def commit(self, checkpoint_id: int, is_last: bool) -> None:
        """Publish output. Every operator of the job has done so before any `notify_complete`."""

    def notify_complete(self, checkpoint_id: int) -> None:
        for function in self.functions:
            if isinstance(function, CheckpointListener):
                function.notify_checkpoint_complete(checkpoint_id)

    def notify_aborted(self, checkpoint_id: int) -> None:
        for function in self.functions:
            if isinstance(function, CheckpointListener):
                function.notify_checkpoint_aborted(checkpoint_id)

    # Ending

    def close(self) -> Iterable[Output]:
        # A function that takes part in checkpoints stays open for the last one.
        self._close_functions(keep=(CheckpointedFunction, CheckpointListener))
        return ()

    def dispose(self) -> None:
        self._close_functions(keep=())

    def _close_functions(self, keep: tuple[type, ...]) -> None:
        closing = [each for each in self._open_functions if not isinstance(each, keep)]
        self._open_functions = [each for each in self._open_functions if isinstance(each, keep)]
        with ExitStack() as stack:  # one that raises does not keep the others open
            for function in reversed(closing):
                stack.callback(function.close)
