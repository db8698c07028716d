"""Async functions. Calls run on an event loop's thread; their results come back to the task's.

Calls wait in segments, divided by the events between them, so no result crosses a watermark. Every
call whose results have not gone on is part of a snapshot, and is made again after a restore.
"""

import asyncio
import math
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from headrace._engine.core.arguments import describe
from headrace._engine.core.async_functions import AsyncFunction, AsyncRetryStrategy
from headrace._engine.core.elements import Barrier, OperatorEvent, Pulse
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.places import NO_ORIGIN
from headrace._engine.core.results import is_one_record
from headrace._engine.core.stored_names import CALLS_IN_FLIGHT
from headrace._engine.operators.base import Operator, Output
from headrace._engine.operators.loop import Emitter, Loop, Record
from headrace._engine.state.copying import isolate
from headrace._engine.state.operator_store import SPLIT

_SHUTDOWN_SECONDS = 2


@dataclass(eq=False)
class _Call:
    value: Any
    timestamp: int | None
    origin: int
    segment: "_Segment"
    results: list[Any] | None = None
    error: BaseException | None = None


@dataclass
class _Segment:
    calls: dict[_Call, None] = field(default_factory=dict)
    finished: deque[_Call] = field(default_factory=deque)
    events: list[OperatorEvent] = field(default_factory=list)


class AsyncOperator(Operator):
    kind = "async"
    starts_chain = True

    def __init__(
        self,
        function: AsyncFunction[Any, Any],
        timeout_ms: int,
        capacity: int,
        retries: AsyncRetryStrategy[Any],
        ordered: bool,
    ) -> None:
        super().__init__(function)
        self._function = function
        self._timeout = timeout_ms / 1000 if timeout_ms > 0 else None
        self._capacity = capacity
        self._retries = retries
        self._ordered = ordered
        self._thread: threading.Thread | None = None

    def has_operator_state(self) -> bool:
        return True

    def open(self) -> None:
        self._segments = deque([_Segment()])
        self._unstarted: deque[_Call] = deque()
        self._started = 0
        self._failed: _Call | None = None
        self.origin_of_results = NO_ORIGIN
        """The origin of the record whose results are going on now."""
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._serve, name="headrace-async", daemon=True)
        self._thread.start()
        super().open()
        for value, timestamp in self.operator_store.raw(CALLS_IN_FLIGHT, SPLIT):
            self._add(value, timestamp, NO_ORIGIN)

    def write(self, loop: Loop, record: Record, input_index: int, emit: Emitter) -> None:
        self.write_cursor(loop, record)
        arguments = f"{loop.owned(record).value}, {record.timestamp}, {loop.frequent_origin()}"
        loop.line(f"{loop.bind(self._add, 'add')}({arguments})")

    @property
    def has_calls(self) -> bool:
        return self._started > 0

    def is_full(self) -> bool:
        return self._started >= self._capacity

    def _add(self, value: Any, timestamp: int | None, origin: int) -> None:
        if self._segments[-1].events:
            self._segments.append(_Segment())
        call = _Call(value, timestamp, origin, self._segments[-1])
        call.segment.calls[call] = None
        self._unstarted.append(call)
        self._start_calls()

    def _start_calls(self) -> None:
        while self._unstarted and not self.is_full():
            call = self._unstarted.popleft()
            self._started += 1
            asyncio.run_coroutine_threadsafe(self._run(call), self._loop)

    def on_event(self, event: OperatorEvent) -> Iterator[Output]:
        if not (isinstance(event, Pulse) and self._started):  # slow calls are not silence
            self._segments[-1].events.append(event)
        return self.on_due()

    def _next_finished(self) -> _Call | None:
        head = self._segments[0]
        if not self._ordered:
            return head.finished[0] if head.finished else None
        first = next(iter(head.calls), None)
        return first if first and first.results is not None else None

    def due_at(self) -> float:
        return -math.inf if self._failed or self._next_finished() else math.inf

    def on_due(self) -> Iterator[Output]:
        if self._failed:
            self._raise(self._failed.value, self._failed.origin, self._failed.error)
        while True:
            head = self._segments[0]
            if call := self._next_finished():
                del head.calls[call]
                if not self._ordered:
                    head.finished.popleft()
                self._started -= 1
                self._start_calls()
                self.origin_of_results = call.origin
                yield from ((result, call.timestamp) for result in call.results or ())
                self.origin_of_results = NO_ORIGIN
            elif head.events and not head.calls:
                self._segments.popleft()
                self._segments = self._segments or deque([_Segment()])
                for event in head.events:
                    yield from super().on_event(event)
            else:
                return

    def _raise(self, value: Any, origin: int, error: Any) -> None:
        """Error reports look for the record in variables named `value` and `origin`."""
        raise error

    def snapshot_state(self, barrier: Barrier) -> None:
        super().snapshot_state(barrier)
        calls = (call for segment in self._segments for call in segment.calls)
        self.operator_store.raw(CALLS_IN_FLIGHT, SPLIT)[:] = [
            (call.value, call.timestamp) for call in calls
        ]

    def dispose(self) -> None:
        try:
            super().dispose()
        finally:
            if self._thread:
                self._loop.call_soon_threadsafe(self._loop.stop)
                self._thread.join(_SHUTDOWN_SECONDS)

    # The rest runs on the event loop's thread.

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:  # cancels what is left
            runner.get_loop().run_forever()

    async def _run(self, call: _Call) -> None:
        try:
            results = await self._within_timeout(call.value)
            item_kinds = map(type, results) if type(results) is tuple else ()
            is_record = type(results) is not list and is_one_record(type(results), item_kinds)
            if is_record or not isinstance(results, Iterable):
                raise BadRecordError(
                    f"an async function must return a list of results, not {describe(results)}"
                )
            call.results = isolate(list(results))
            if not self._ordered:
                call.segment.finished.append(call)
        except BaseException as error:
            call.error = error
            self._failed = self._failed or call
        self.context.job.wake()

    async def _within_timeout(self, value: Any) -> Any:
        try:
            async with asyncio.timeout(self._timeout) as limit:
                return await self._with_retries(value)
        except TimeoutError:
            if not limit.expired():
                raise
        return self._function.timeout(isolate(value))

    async def _with_retries(self, value: Any) -> Any:
        predicate = self._retries.get_retry_predicate()
        retry_result, retry_error = predicate.result_predicate(), predicate.exception_predicate()
        attempts = 0
        while True:
            attempts += 1
            may_retry = self._retries.can_retry(attempts)
            try:
                results = await self._function.async_invoke(isolate(value))
                if not (may_retry and retry_result and retry_result(results)):
                    return results
            except Exception as error:
                if not (may_retry and retry_error and retry_error(error)):
                    raise
            await asyncio.sleep(self._retries.get_backoff_time_millis(attempts) / 1000)
