"""One compiled loop. It makes an operator's calls until its input ends or a call cannot finish.

It returns the address of the row that it stopped at, and leaves the reason in the stage's `STATUS`:
it is done, a buffer or a table has no room, or it has reached the side exit with that number.

A call is atomic, which is what lets the kernel or the interpreter make it again from the start:

- Each output has two cursors. Emitting moves the first, and the end of a call commits it to the
  second. Only the second is published, so the rows of an unfinished call are dropped.
- State that changes in place notes each old word in the journal first. The end of a call empties
  the journal, and the kernel's one exit undoes whatever is still in it.
- Any other change to state must not become visible until nothing can stop the call any more.

A call's scratch memory is used again by the next call, unless an emitted row may point into it.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from headrace._engine.core.places import NO_ORIGIN
from headrace._engine.core.process_functions import OutputTag
from headrace._engine.native import types
from headrace._engine.native.backend.ir import WORD, Block, Builder, Word
from headrace._engine.native.backend.memory import TOP, Region
from headrace._engine.native.compiler import aliasing, calls, declared, iteration, pairs
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.flow import FUEL
from headrace._engine.native.compiler.paths import Edge, Env, Site
from headrace._engine.native.compiler.values import NONE, Items, Known, NotCompilable, Value
from headrace._engine.native.descriptors import descriptor
from headrace._engine.native.library import due_soon, journal, tables
from headrace._engine.native.rows import Columns
from headrace._engine.native.stages.results import expect_records
from headrace._engine.native.stages.stream import CURSOR, END, Stream
from headrace._engine.native.stages.table import TypedTable, write_keep
from headrace._engine.native.types import Type

if TYPE_CHECKING:
    from headrace._engine.native.stages.stage import Stage

STATUS, WATERMARK, NOW, COUNT = range(4)
"""The words of a stage's frame. Each kind of stage has its own use for `COUNT`."""
DONE, NO_ROOM, FIRST_TABLE = range(3)
FIRST_SITE = 16

_MAX_DUE = 1 << 14
_GROWTH_WITH_INDEXES = 8
"""A mapping with its spare room and its index takes several times as much as its pairs."""


class Record(NamedTuple):
    value: Value
    timestamp: Value
    key: Value


class _StateMemory:
    def __init__(self, kernel: "Kernel", table: TypedTable) -> None:
        self._kernel, self._table, self.arena = kernel, table, table.arena.address

    def sealed(self, count: Word) -> Word:
        return self._table.write_sealed(self._kernel.b, count)

    def no_room(self) -> Block:
        return self._kernel.stop(self._table.status)

    def kept(self, type_: Type, words: Sequence[Word]) -> list[Word]:
        return write_keep(self._kernel.b, type_, words, self.arena, self.no_room())

    def note(self, address: Word, count: int) -> None:
        b, notes = self._kernel.b, self._kernel.journal_for(count)
        for index in range(count):
            b.call(journal.note, notes, b.add(address, index * WORD))


class Kernel:
    """`columns` are those of its rows. A kernel for timers has none."""

    def __init__(self, stage: "Stage", name: str, columns: Columns | None = None) -> None:
        self.stage = stage
        self.columns = columns
        if not stage.has_widened:  # so this pass over the stage's kernels may be the last
            stage.assumptions.start_over()
        self.b = b = Builder(f"{name}_{id(stage)}", ["i64", "i64"])
        self.c = Compiler(b, stage.assumptions, stage.arena.address, stage.json_types)
        for each in filter(None, [columns, *(stream.columns for stream in stage.streams.values())]):
            _refuse_sets(each.type_)
        if columns:  # a window's result may be worked out from state that must stay as it is
            self.c.state_that_holds = self._state_that_holds
            self.c.may_call_python = stage.assumptions.limits.adds_in_order
        self.sites: list[Site] = []
        self.side_exits: list[int] = []
        """How many calls have stopped at each site."""
        self.finishes = False
        """Whether any path through a call reaches its end."""
        self.passes_origins = True
        self.shares_items = False
        """Whether an object that goes into a list or a map state may be held elsewhere too."""
        self._run: Callable[[int, int], int]
        self._journal: Region | None = None
        self.at = b.variable()
        self.done = b.new_block()
        self._stops = {DONE: self.done, NO_ROOM: self.c.no_room}
        self._cursors = {stream: (b.variable(), b.variable()) for stream in stage.streams.values()}
        """Where the next row goes, and where it would if this call were taken back."""
        b.set(self.at, b.parameters[0])
        for stream, variables in self._cursors.items():
            for variable in variables:
                b.set(variable, b.load(stream.header.address, CURSOR))

    @property
    def run(self) -> Callable[[int, int], int]:
        """The kernel as a function. The stage sets it to the machine code, once that exists."""
        return self._run_and_flush if self.c.pending else self._run

    @run.setter
    def run(self, machine_code: Callable[[int, int], int]) -> None:
        self._run = machine_code

    def _run_and_flush(self, start: int, end: int) -> int:
        try:
            return self._run(start, end)
        finally:
            for each in self.c.pending.values():
                each.flush()

    def stop(self, status: int) -> Block:
        """Return the block that ends the kernel with this status. `text` fills it in."""
        if status not in self._stops or self._stops[status].is_discarded:
            self._stops[status] = self.b.new_block()
        return self._stops[status]

    def frame_word(self, index: int) -> Word:
        return self.b.load(self.stage.frame.address, index)

    def origin(self) -> Word:
        """The origin of the row that the call is for, which all that it emits takes over."""
        if self.columns is None or not self.passes_origins:
            return NO_ORIGIN
        return self.b.load(self.b.get(self.at), self.columns.origin_index)

    def journal_for(self, notes: int) -> int:
        """Return the journal's address, after a check that it has room for so many more notes."""
        self._journal = self._journal or Region((1 + 2 * journal.MAX_NOTES) * WORD, zeroed=True)
        has_room = self.b.test("sle", self.b.load(self._journal.address), journal.MAX_NOTES - notes)
        self.c.expect(has_room, "changes very many entries of a map")
        return self._journal.address

    def _state_that_holds(self, mapping: Type) -> _StateMemory | None:
        for table in getattr(self.stage, "tables", ()):
            if hasattr(table, "value") and mapping in _changeable_mappings(table.value):
                table.growth = max(table.growth, _GROWTH_WITH_INDEXES)
                return _StateMemory(self, table)
        return None

    def record_at(self, row: Word, columns: Columns) -> Record:
        whole = self.c.load(columns.type_, row)
        assert isinstance(whole, Items)
        return Record(*whole.items)

    def one_call(self, body: Callable[[], object], then: Block, step: int = 0) -> None:
        """Write one call. If it finishes, commit it, move `at` on by `step`, and go to `then`.

        A path that cannot finish jumps to a stop or a side exit, and so commits nothing.
        """
        b, c = self.b, self.c
        c.env = Env()
        b.set(c.fuel, FUEL)
        c.note_shared(is_listed=False, has_shared=False)
        # The list that a window's function gets holds the window's own records.
        c.note_shared(is_listed=True, has_shared=self.columns is None)
        top = b.load(c.arena, TOP)
        c.is_in_call = True
        edges = c.attempt(body)
        c.is_in_call = False
        if c.assumptions.is_outdated:
            self.stage.has_widened = True
        for edge in edges:
            self.finishes = True
            c.enter(edge)
            for each in c.pending.values():
                each.write_commit(b)
            c.overhead.repay(b.sub(FUEL, b.get(c.fuel)))
            if self._journal:
                for table in getattr(self.stage, "tables", ()):
                    table.write_overwritten(b, self._journal.address)
                b.store(self._journal.address, 0, 0)
            is_unused = []
            for stream, (cursor, committed) in self._cursors.items():
                if stream.columns.type_.has_pointers:
                    is_unused.append(b.test("eq", b.get(cursor), b.get(committed)))
                b.set(committed, b.get(cursor))
            b.store(c.arena, TOP, b.select(b.both(*is_unused), top, b.load(c.arena, TOP)))
            b.set(self.at, b.add(b.get(self.at), step))
            b.jump(then)

    def each_row(self, columns: Columns, body: Callable[[Record], object]) -> None:
        """Write the main loop: while a row is left, make its call and go on to the next row."""
        b, head = self.b, self.b.new_block()
        b.jump(head)
        b.block = head
        row = b.get(self.at)
        b.unless(b.test("slt", row, b.parameters[1]), self.done)
        self.one_call(lambda: body(self.record_at(row, columns)), head, columns.stride)

    def each_due(
        self,
        table: int,
        body: Callable[[Word], object],
        prefetch: Callable[[Word, Word], object] = lambda noted, count: None,
    ) -> None:
        """Write the main loop for timers or windows: while an entry is due, make its call.

        The kernel's second argument is the time up to which entries are due. There are no rows, so
        `at` only counts the calls. `body` must spend its entry, or that would be due again. Every
        few calls, `prefetch` gets the address and the length of a list of entries that come soon.
        """
        b, head = self.b, self.b.new_block()
        b.jump(head)
        b.block = head
        entry = b.call(tables.first_due, table, b.parameters[1])
        b.unless(b.test("ne", entry, 0), self.done)
        # Timers may set timers without end, and the task must still get its turn.
        calls = b.sub(b.get(self.at), b.parameters[0])
        b.unless(b.test("slt", calls, _MAX_DUE), self.c.no_room)
        ahead, ready = b.new_block(), b.new_block()
        b.branch(b.test("eq", b.op("urem", calls, due_soon.CALLS), 1), ahead, ready)
        b.block = ahead
        noted = b.stack(due_soon.SCRATCH_WORDS)
        prefetch(noted, b.call(due_soon.prefetch_due, table, b.parameters[1], noted))
        b.jump(ready)
        b.block = ready
        self.one_call(lambda: body(entry), head, 1)

    def call(self, function: object, *arguments: Value) -> Value:
        return self.c.call(Known(function), *arguments)

    def emit_all(self, function: object, arguments: list[Value], timestamp: Value) -> None:
        """Emit what the function returns or yields, if anything."""
        c = self.c

        def emit(results: Value) -> None:
            if results != NONE:
                expect_records(c, function, results)
                iteration.iterate(c, results, lambda value: self.emit(value, timestamp))

        returns: list[Edge] = calls.call_paths(c, Known(function), arguments, {})
        c.join(c.run_all(returns, lambda results: c.split(results, emit)))

    def emit(self, value: Value, timestamp: Value) -> None:
        c = self.c
        if not (self.stage.has_tags and _may_be_tagged(c.type_of(value))):
            self.write(None, value, timestamp)
            return

        def by_tag(each: Value) -> None:
            pair = c.view(each)
            if not (c.class_of(each) is tuple and isinstance(pair, Items) and len(pair.items) == 2):
                self.write(None, each, timestamp)
                return

            def write(first: Value) -> None:
                if c.class_of(first) is OutputTag:
                    self.write(c.known(first), pair.items[1], timestamp)
                else:
                    self.write(None, each, timestamp)

            c.split(pair.items[0], write)

        c.split(value, by_tag)

    def write(self, tag: OutputTag | None, value: Value, timestamp: Value) -> None:
        b, c, stage = self.b, self.c, self.stage
        if tag not in stage.declared:
            return
        row = Items(types.TUPLE, (declared.fitted(c, value, stage.declared[tag]), timestamp))
        stream: Stream = stage.streams[tag]
        columns = stream.columns.joined(Columns(*map(c.type_of, row.items)))
        descriptor(types.boxable(columns.type_))
        _refuse_sets(columns.type_)
        if columns != stream.columns:
            stream.columns, stage.has_widened = columns, True
            return
        aliasing.require_apart(c, value, lambda _: c.assumptions.observers.output)
        type_ = types.tuple_of(*columns[:2])
        words = pairs.unshared(c, type_, c.flatten(row, type_))
        cursor = self._cursors[stream][0]
        out = b.get(cursor)
        b.unless(b.test("slt", out, b.load(stream.header.address, END)), c.no_room)
        b.store_all(out, [*words, self.origin()])
        b.set(cursor, b.add(out, columns.stride))

    def freeze_item(self, value: Value) -> None:
        """Freeze a value that goes into a list or a map state, where a change would miss it."""
        self.shares_items |= any(aliasing.held_elsewhere(self.c, value))
        self.c.flatten_into_mapping(value, self.c.type_of(value))

    def flatten_for_state(self, value: Value, type_: Type) -> list[Word]:
        depths = self.c.assumptions.observers.values
        aliasing.require_apart(self.c, value, depths.__contains__)
        return self.c.flatten(value, type_)

    def text(self) -> str:
        """Write the kernel's ways out, and return its IR. It builds:

            each stop and side exit:  store its status, and go to end
            end:                      publish the committed cursors, undo the journal, return `at`

        Any block that is still open leads to one last side exit.
        """
        b, end = self.b, self.b.new_block()
        sites = {site: block for site, block in self.c.sites.items() if not block.is_discarded}
        self.sites = [*sites, Site("", 0, "is not compiled", True)]
        self.side_exits = [0] * len(self.sites)
        stops = self._stops | dict(enumerate([*sites.values(), b.new_block()], start=FIRST_SITE))
        for status, b.block in stops.items():
            if not b.block.is_discarded:
                b.store(self.stage.frame.address, STATUS, status)
                b.jump(end)
        loose_ends, b.block = b.block, end
        for stream, (_, committed) in self._cursors.items():
            b.store(stream.header.address, CURSOR, b.get(committed))
        if self._journal:
            b.call(journal.undo, self._journal.address)
        b.close(f"ret i64 {b.get(self.at)}")
        return b.text(loose_ends)


def _changeable_mappings(type_: Type) -> Iterator[Type]:
    """Find the mappings in a type that may change in place.

    Those inside a list may not, since a function gets a list's items frozen, or gets copies.
    """
    for _, part in types.pointers(type_):
        if isinstance(part, types.ListOf) and part.cls is not list:
            yield part
            yield from _changeable_mappings(part.item)


def _refuse_sets(type_: Type) -> None:
    if set in types.classes_in(type_):
        raise NotCompilable("has a set in a record, whose order only the interpreter knows")


def _may_be_tagged(type_: Type) -> bool:
    couples = [
        s for s in types.alternatives(type_) if isinstance(s, types.Struct) and len(s.items) == 2
    ]
    firsts = [first for pair in couples for first in types.alternatives(pair.items[0])]
    return any(getattr(first, "cls", None) is OutputTag for first in firsts)
