"""Runs a `SourceFunction`, as a source with one split in each subtask.

The function's own state is its position. A snapshot also saves what it has emitted that has not
yet gone on, so neither has to wait for the other.
"""

import threading
from collections.abc import Iterator
from contextvars import copy_context
from functools import partial
from typing import Any

from headrace._engine.core.elements import (
    Barrier,
    Batch,
    Idleness,
    Listing,
    OperatorEvent,
    Watermark,
)
from headrace._engine.core.functions import CheckpointedFunction
from headrace._engine.core.io_functions import SourceFunction
from headrace._engine.core.log import log
from headrace._engine.core.sources import Reading, Source
from headrace._engine.core.stored_names import UNEMITTED
from headrace._engine.operators.base import EVENT, Operator, Output, TransientBarrier
from headrace._engine.operators.source import SourceOperator, Split
from headrace._engine.operators.source_thread import Context, SourceCancelled
from headrace._engine.state.operator_store import SPLIT

_CANCEL_SECONDS = 1


class _OneSplitEach(Source):
    provides_timestamps = True
    emits_fresh_records = True

    def __init__(self, has_state: bool) -> None:
        self._has_state = has_state

    def can_replay(self) -> bool:
        return self._has_state

    def list_splits(self, parallelism: int) -> list[str]:
        return [str(subtask) for subtask in range(parallelism)]

    def is_bounded(self) -> bool:
        return False

    def ends_with_its_splits(self) -> bool:
        return True

    def get_poll_interval(self) -> int:
        return 1000

    def read(self, split: str, position: Any) -> Iterator[Reading]:
        raise AssertionError("the operator reads from the function's buffer")


class SourceFunctionOperator(SourceOperator):
    kind = "source-function"
    has_thread = True

    def __init__(self, function: SourceFunction) -> None:
        super().__init__(_OneSplitEach(isinstance(function, CheckpointedFunction)))
        self.functions = (function,)
        self._function = function
        self._thread: threading.Thread | None = None
        self._has_returned = self.is_idle = False
        self._dropped_by = 0
        self._error: BaseException | None = None

    def initialize_state(self) -> None:
        super().initialize_state()
        job = self.context.job
        self._emitter = Context(partial(self.wake, None), job.wake, job.attempt.run_id)
        place = self.context.subtask, self.context.parallelism
        for saved_at, records, watermark in self.operator_store.raw(UNEMITTED, SPLIT):
            self._emitter.buffer.extend(records)
            if watermark and saved_at == place:  # it promised nothing about other subtasks' input
                self._emitter.buffer.append((EVENT, Watermark(watermark[0])))
        Operator.initialize_state(self)

    def open(self) -> None:
        super().open()
        Operator.open(self)

    def try_lock(self) -> bool:
        lock = self._emitter.lock
        return lock.worker_has_it or (self._error is None and lock.try_to_take())

    def unlock(self) -> None:
        self._emitter.lock.give_back()

    def _run(self) -> None:
        try:
            self._function.run(self._emitter)
        except SourceCancelled:
            pass
        except BaseException as error:
            self._error = error
        else:
            self._emitter.lock.forgive_error()
        self._has_returned = True
        if not self._emitter.lock.is_cancelled:
            self.wake(None)

    def fill(self, split: Split) -> bool:
        if split.has_records:
            return True
        if not (self._thread or self.closed):
            run = partial(copy_context().run, self._run)  # with the worker's view of the script
            self._thread = threading.Thread(target=run, name="headrace-source", daemon=True)
            self._thread.start()
        is_over = self._has_returned or self.closed  # before the buffer, which it may yet fill
        buffer = self._emitter.buffer
        if not buffer:
            if is_over and self._error:
                raise self._error
            split.finished = is_over
            return False
        while buffer and buffer[0][0] is EVENT:
            split.outputs += self._pass_on(buffer.popleft()[1])
        values, timestamps = [], []
        for _ in range(len(buffer)):
            if buffer[0][0] is EVENT:
                break
            value, timestamp = buffer.popleft()
            values.append(value)
            timestamps.append(timestamp)
        split.batch, split.emitted = Batch(values, timestamps), 0
        self._emitter.lock.notify()
        return True

    def _pass_on(self, event: OperatorEvent) -> Iterator[Output]:
        if isinstance(event, Idleness):
            self.is_idle = event.idle
        return self.on_event(event)

    def on_event(self, event: OperatorEvent) -> Iterator[Output]:
        yield from super().on_event(event)
        if isinstance(event, Listing) and self.is_idle:
            yield EVENT, Idleness(True)

    def snapshot_state(self, barrier: Barrier) -> None:
        Operator.snapshot_state(self, barrier)
        records = [each for split in self.splits.values() for each in self._unemitted(split)]
        buffer = self._emitter.buffer
        records += [each for each in buffer if each[0] is not EVENT]
        marks = [e.timestamp for value, e in buffer if value is EVENT and isinstance(e, Watermark)]
        place = self.context.subtask, self.context.parallelism
        saved = [(place, records, marks[-1:])] if records or marks else []
        self.operator_store.raw(UNEMITTED, SPLIT)[:] = saved
        if records and isinstance(barrier, TransientBarrier):
            self._dropped_by = barrier.checkpoint_id

    def notify_complete(self, checkpoint_id: int) -> None:
        # The function must not acknowledge queued records that neither a sink nor a disk has.
        if checkpoint_id > self._dropped_by:
            Operator.notify_complete(self, checkpoint_id)

    def notify_aborted(self, checkpoint_id: int) -> None:
        Operator.notify_aborted(self, checkpoint_id)

    def close(self) -> tuple[()]:
        return ()  # after a drain, `run` is still using what `open` acquired

    def dispose(self) -> None:
        try:
            if self._thread:
                self._stop(self._thread)
        finally:
            super().dispose()

    def _stop(self, thread: threading.Thread) -> None:
        self._emitter.lock.is_cancelled = True
        self.unlock()
        if self._has_returned:
            return
        self._function.cancel()
        thread.join(_CANCEL_SECONDS)
        if thread.is_alive():
            log.warning("run() of %r goes on after cancel(), and is left behind", self.context.name)
