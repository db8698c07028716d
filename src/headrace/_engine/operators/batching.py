"""The base of operators that hand their records to a function in batches.

A batch goes when it is full, when its first record has waited long enough, and before each barrier.
So no record is ever part of a checkpoint, and the operator has no state. Watermarks and other
events do not end a batch. They wait in it, and go on in their places between the results.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress
from typing import Any

from headrace._engine.core.elements import Batch, EndOfData, OperatorEvent, Pulse, Watermark
from headrace._engine.core.functions import Function
from headrace._engine.core.log import count_of
from headrace._engine.operators.base import BATCH, Operator, Output
from headrace._engine.operators.loop import Emitter, Loop, Record

DROPPED: Any = object()
"""The result of a record for which nothing is emitted."""


class BatchingOperator(Operator):
    may_drop = False

    def __init__(self, max_size: int, max_delay_ms: int, *functions: Function) -> None:
        super().__init__(*functions)
        self._max_size = max_size
        self._max_delay = max_delay_ms / 1000

    def results_of(self, values: list[Any]) -> Sequence[Any]:
        """One result for each value, in order."""
        raise NotImplementedError

    def open(self) -> None:
        # The fused loop holds on to these lists, so they are emptied and never replaced.
        self._values: list[Any] = []
        self._timestamps: list[int | None] = []
        self._origins: list[int] = []
        self._events: list[tuple[int, OperatorEvent]] = []
        """Each comes after so many of the values."""
        self._due_at = math.inf
        super().open()

    def write(self, loop: Loop, record: Record, input_index: int, emit: Emitter) -> None:
        if columns := loop.columns_of(record):
            with loop.site(self, None):  # an error is not the first record's
                emit.outputs(f"{loop.bind(self._add_all, 'add_all')}({columns})")
            loop.line("break")
            return
        values = loop.bind(self._values, "values")
        loop.line(
            f"{values}.append({loop.owned(record).value})",
            f"{loop.bind(self._timestamps, 'timestamps')}.append({record.timestamp})",
            f"{loop.bind(self._origins, 'origins')}.append({loop.frequent_origin()})",
        )
        with loop.block(f"if len({values}) >= {self._max_size}"):
            emit.outputs(f"{loop.bind(self._flush, 'flush')}()")

    def end_batch(self) -> None:
        super().end_batch()
        if self._values and self._due_at == math.inf:
            self._due_at = self.clock.monotonic() + self._max_delay

    def before_barrier(self) -> bool:
        self._due_at = -math.inf if self._values else math.inf
        return bool(self._values)

    def due_at(self) -> float:
        return self._due_at

    def on_due(self) -> Iterable[Output]:
        return self._flush()

    def on_event(self, event: OperatorEvent) -> Iterator[Output]:
        if not self._values:
            yield from super().on_event(event)
        elif not isinstance(event, Pulse):  # records that wait here are not silence
            place = len(self._values)
            if self._events and self._events[-1][0] == place and _supersedes(event, self._events):
                self._events.pop()
            self._events.append((place, event))
            if isinstance(event, EndOfData):
                yield from self._flush()

    def _add_all(
        self, values: Sequence[Any], timestamps: Sequence[int | None], origins: Sequence[int]
    ) -> Iterator[Output]:
        start = 0
        while start < len(values):
            part = slice(start, start := start + self._max_size - len(self._values))
            self._values += values[part]
            self._timestamps += timestamps[part]
            self._origins += origins[part]
            if len(self._values) >= self._max_size:
                yield from self._flush()

    def _flush(self) -> Iterator[Output]:
        values, timestamps, origins = self._values[:], self._timestamps[:], self._origins[:]
        events, self._events, self._due_at = self._events, [], math.inf
        del self._values[:], self._timestamps[:], self._origins[:]
        if not values:
            return iter(())
        results: Any = self._call(values, values[-1], origins[-1])
        batch = Batch(results, timestamps, origins=origins)
        parts: list[Iterable[Output]] = []
        done = 0
        for place, event in events:
            parts += self._output(batch.part(done, place)), super().on_event(event)
            done = place
        return chain(*parts, self._output(batch.part(done) if done else batch))

    def _output(self, batch: Batch) -> list[Output]:
        if self.may_drop:
            are_kept = [each is not DROPPED for each in batch.values]
            columns: Any = batch.values, batch.timestamps, batch.origins
            values, timestamps, origins = ([*compress(each, are_kept)] for each in columns)
            batch = Batch(values, timestamps, origins=origins)
        return [(BATCH, batch)]

    def _call(self, values: list[Any], value: Any, origin: int) -> Sequence[Any]:
        """Error reports look for the record in variables named `value` and `origin`."""
        size = len(values)
        try:
            return self.results_of(values)
        except Exception as error:
            error.add_note(f"in a batch of {count_of(size, 'record')}, of which this is the last")
            raise


def _supersedes(event: OperatorEvent, earlier: list[tuple[int, OperatorEvent]]) -> bool:
    return isinstance(event, Watermark) and isinstance(earlier[-1][1], Watermark)
