"""One output of an operator, as rows on their way to native stages, or to the interpreter."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

from headrace._engine.core.elements import Batch
from headrace._engine.core.places import NO_ORIGIN
from headrace._engine.native.backend.ir import WORD
from headrace._engine.native.backend.memory import Arena, Region, Words
from headrace._engine.native.descriptors import unbox_all
from headrace._engine.native.library import objects
from headrace._engine.native.rows import Columns, Rows
from headrace._engine.native.types import INT, MISSING, NONE
from headrace._engine.operators.probes import Tally
from headrace._engine.state.copying import isolate

Work = Iterator[None]
CURSOR, END = range(2)

_BUFFER_BYTES = 384 << 10
_MIN_ROWS = 256
_ARENA_BYTES = 1 << 20


class Target(Protocol):
    def push(self, rows: Rows) -> Work: ...

    def interpret(self, batch: Batch) -> Work: ...


class Stream:
    """Kernels write rows at its cursor. The interpreter adds to the three lists."""

    def __init__(self, columns: Columns, on_misfit: Callable[[Batch], None]) -> None:
        self.columns = columns
        self.targets: list[Target] = []
        self.values: list[Any] = []
        self.timestamps: list[Any] = []
        self.origins: list[int] = []
        self.header = Words([0, 0])
        self.tally = Tally()
        self._on_misfit = on_misfit

    def open(self) -> None:
        """The columns are final."""
        self._stride = self.columns.stride
        self._buffer = Region(max(self.columns.rows_in(_BUFFER_BYTES), _MIN_ROWS) * self._stride)
        self._arena = Arena(_ARENA_BYTES)
        self.header.values[:2] = self._buffer.address, self._buffer.address + self._buffer.size

    @property
    def has_rows(self) -> bool:
        return bool(self.header.values[CURSOR] != self._buffer.address)

    def drain(self) -> Work:
        """Pass the rows on, all the way. Nothing refers to their memory afterwards."""
        start = self._buffer.address
        if size := self.header.values[CURSOR] - start:
            self.header.values[CURSOR] = start
            yield from self.send(Rows(self.columns, start, size // self._stride))
            self._arena.reset()

    def send(self, rows: Rows) -> Work:
        self.tally.records += rows.size
        for target in self.targets:
            yield from target.push(rows)

    def settle(self) -> Work:
        """Make rows of what the interpreter has added."""
        if self.values:
            batch = Batch(self.values.copy(), self.timestamps.copy() or None)
            batch.origins = self.origins.copy()
            self.origins.clear()
            self.values.clear()
            self.timestamps.clear()
            yield from self.add(batch, 0, len(batch))

    def add(self, batch: Batch, start: int, stop: int) -> Work:
        while start < stop:
            cursor = self.header.values[CURSOR]
            room = (self.header.values[END] - cursor) // self._stride
            reached, outcome = self._unbox(batch, start, min(stop, start + room), cursor)
            self.header.values[CURSOR] = cursor + (reached - start) * self._stride
            start = reached
            if start < stop:
                is_too_large = outcome == objects.NO_ROOM and not self.has_rows
                yield from self.drain()
                self._arena.reset()
                if outcome == objects.MISFIT or is_too_large:
                    yield from self._interpret(batch, start)
                    start += 1

    def _unbox(self, batch: Batch, start: int, stop: int, out: int) -> tuple[int, int]:
        outcome, first = objects.FITS, out
        given = batch.values, batch.timestamps, batch.keys
        for type_, items, absent in zip(self.columns, given, (None, NONE, MISSING), strict=True):
            if items is None and type_ is not absent:
                items = [None if absent is NONE else objects.ABSENT] * stop
            if items is not None:
                reached, why = unbox_all(type_, items, start, stop, out, self._stride, self._arena)
                if reached < stop:
                    stop, outcome = reached, why
            out += type_.width * WORD
        origins = batch.origins or [NO_ORIGIN] * stop
        if isinstance(origins, list):
            unbox_all(INT, origins, start, stop, out, self._stride, self._arena)
        else:
            Rows(self.columns, first, stop - start).set_origins(origins[start:stop])
        return stop, outcome

    def _interpret(self, batch: Batch, index: int) -> Work:
        record = batch.part(index, index + 1)
        self._on_misfit(record)
        self.tally.records += 1
        for target in self.targets:
            yield from target.interpret(record if target is self.targets[-1] else isolate(record))
