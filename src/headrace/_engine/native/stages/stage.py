"""An operator in native code, with the interpreter for each call that a kernel cannot finish.

A stage has a kernel for each input, and runs it over a batch of rows. The kernel returns the row at
which it stopped, and a status. If it lacked room, the stage makes some and runs it again from that
row. After a side exit, the interpreter makes that one call, and the kernel goes on with the next.

- Each row's call takes effect once and in order, whichever tier makes it. The interpreter's output
  goes into the same streams as the kernel's, before the kernel runs again.
- Output rows may point into the scratch arena, so it is reset only after the streams are drained.
- The assumptions are checked before each batch and after each interpreted call. If one has broken,
  the stage is *deoptimised*, and the interpreter makes all its further calls.
- Writing a kernel may widen the type of an output or a state, which outdates the code written so
  far. So the kernels are written again until a pass widens nothing.
- Methods that return `Work` are generators, so that the task can pause them when a channel is full.
"""

import math
import time
from collections import Counter
from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import cache
from typing import Any

from headrace._engine.core.elements import Batch
from headrace._engine.core.process_functions import OutputTag
from headrace._engine.core.typeinfo import TypeInformation
from headrace._engine.native.backend.ir import Builder
from headrace._engine.native.backend.machine import Program
from headrace._engine.native.backend.memory import Arena, Words
from headrace._engine.native.compiler.assumptions import Assumptions
from headrace._engine.native.compiler.context import JsonSite
from headrace._engine.native.compiler.paths import Site
from headrace._engine.native.compiler.values import NotCompilable
from headrace._engine.native.rows import Columns, Rows
from headrace._engine.native.stages.kernel import DONE, FIRST_SITE, NO_ROOM, STATUS, Kernel
from headrace._engine.native.stages.stream import Stream, Work
from headrace._engine.native.types import Type

_ARENA_BYTES = 4 << 20
_MAX_PASSES = 8


class Uncompiled(Exception):
    """No call of the operator could finish natively. The argument is a `Site`."""


@dataclass
class Setting:
    """What a stage is told of its surroundings. `interpret` runs part of a batch of one input."""

    inputs: dict[int, Columns]
    streams: dict[OutputTag | None, Stream]
    declared: dict[OutputTag | None, TypeInformation | None]
    assumptions: Assumptions
    json_types: dict[JsonSite, Type]
    interpret: Callable[[Batch, int, int, int], Work]
    row_caller: Callable[[Columns, int], Callable[[int], Work]]
    """For one input, makes a function that interprets the row at a given address."""


class Stage:
    has_tags = False
    uses_frame = True
    has_state = False

    def __init__(self, setting: Setting) -> None:
        self.inputs, self.streams, self.declared = setting.inputs, setting.streams, setting.declared
        self.assumptions, self.json_types = setting.assumptions, setting.json_types
        self._interpret = setting.interpret
        self._row_caller = cache(lambda number: setting.row_caller(self.inputs[number], number))
        self.arena = Arena(_ARENA_BYTES)
        self.frame = Words([0] * 4)
        self.kernels: dict[Any, Kernel] = {}
        self.has_widened = False
        self.keeps_order = False
        """Whether its effects must stay in order with those of an operator that follows."""
        self.deoptimised: str | None = None
        """Why the interpreter has taken it back."""
        self.calls = self.interpreted = 0
        self.side_exit_seconds = self.storage_seconds = 0.0

    @property
    def side_exits(self) -> Counter[Site]:
        counts = Counter[Site]()
        for kernel in self.kernels.values():
            for site, count in zip(kernel.sites, kernel.side_exits, strict=True):
                counts[site] += count
        return +counts

    @property
    def conversion_cost(self) -> int:
        """What converting state for its interpreted calls has cost so far, in side exits."""
        return 0

    # Compiling

    def write(self) -> None:
        """Write the kernels, again and again until all that they store fits where it goes."""
        for _ in range(_MAX_PASSES):
            self.has_widened = False
            self.kernels = self.write_kernels()
            if not self.has_widened:
                break
        else:
            raise NotCompilable("has values whose types keep changing")
        self._texts = {kernel.b: kernel.text() for kernel in self.kernels.values()}
        entries = [self.kernels[each] for each in self.inputs]
        if not any(kernel.finishes for kernel in entries):
            raise Uncompiled(min(entries[0].sites, key=lambda site: site.is_foreseen))

    def write_kernels(self) -> dict[Any, Kernel]:
        """Write a kernel for each input, under the input's number. A subclass may add others."""
        kernels = {}
        for number, columns in self.inputs.items():
            kernels[number] = Kernel(self, f"input_{number}", columns)
            self.write_input(kernels[number], number, columns)
        return kernels

    def write_input(self, kernel: Kernel, number: int, columns: Columns) -> None:
        raise NotImplementedError

    def functions(self) -> dict[Builder, str]:
        return self._texts

    def routines(self) -> list[Callable[..., Any]]:
        """The library's routines that Python will call for this stage, and so must be compiled."""
        return []

    def start(self, program: Program) -> None:
        for kernel in self.kernels.values():
            kernel.run = program.function(kernel.b)

    # Running

    def check(self) -> bool:
        """Whether native code may run now."""
        if not self.deoptimised and not self.assumptions.hold():
            self.deoptimise("reads a global, an attribute or a constant that has changed")
        return not self.deoptimised

    def push(self, rows: Rows, number: int = 0) -> Work:
        kernel, stride = self.kernels[number], rows.stride
        at, end = rows.address, rows.address + rows.size * stride
        self.calls += rows.size
        self.check()
        while at < end and not self.deoptimised:
            at = yield from self.run(kernel, at, end)
            if at < end:
                yield from self.in_interpreter(self._row_caller(number)(at))
                at += stride
        if at < end:
            yield from self.interpret(
                rows.unpacked((at - rows.address) // stride, rows.size), number
            )
        yield from self.drain()

    def run(self, kernel: Kernel, at: int, end: int) -> Generator[None, None, int]:
        """Run the kernel, making room as needed, until it is done or needs the interpreter.

        Returns the address of the row at which it stopped.
        """
        retries = 0
        while True:
            if self.uses_frame:
                self.prepare()
            at, before = kernel.run(at, end), at
            status = self.frame.values[STATUS]
            self.conclude()
            if status == DONE:
                return at
            if status >= FIRST_SITE:
                kernel.side_exits[status - FIRST_SITE] += 1
                return at
            retries = retries + 1 if at == before else 0
            if status == NO_ROOM and retries > 1:
                return at
            yield from self.drain()
            if status != NO_ROOM and not self.make_room(status, retries, kernel, range(at, end)):
                return at
            yield

    def prepare(self) -> None:
        """Fill in the frame."""

    def conclude(self) -> None:
        """Take from the frame what the kernel has left there."""

    def make_room(self, status: int, retries: int, kernel: Kernel, rows: range) -> bool:
        raise NotImplementedError

    def drain(self) -> Work:
        for stream in self.streams.values():
            yield from stream.drain()
        self.arena.reset()

    def interpret(self, batch: Batch, number: int = 0) -> Work:
        start = 0
        while start < len(batch):
            stop = len(batch) if self.deoptimised and not self.keeps_order else start + 1
            yield from self.in_interpreter(self._interpret(batch, number, start, stop))
            start = stop
        yield from self.drain()

    def in_interpreter(self, call: Work) -> Work:
        """Let the interpreter make a call, in its place among the native ones."""
        if self.keeps_order:
            yield from self.drain()
        began = time.perf_counter()
        yield from call
        self.write_back()
        self.check()  # the effect analysis does not see every way in which a constant can change
        self.interpreted += 1
        self.side_exit_seconds += time.perf_counter() - began
        for stream in self.streams.values():
            if stream.values:
                yield from stream.settle()

    # For stages with state

    def write_back(self) -> None:
        """Bring the typed tables up to date, after the interpreter has run the operator."""

    def deoptimise(self, reason: str) -> None:
        self.deoptimised = self.deoptimised or reason

    def on_watermark(self) -> Work:
        """Fire what the operator's new watermark makes due. The operator then fires the rest."""
        return iter(())

    def due_at(self) -> float:
        return math.inf

    def on_due(self) -> Work:
        return iter(())
