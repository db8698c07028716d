"""Copies of native tables, written as the interpreter would write the same state."""

import io
from array import array
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

from headrace._engine.native import types
from headrace._engine.native.backend.ir import WORD, Builder, Word
from headrace._engine.native.backend.machine import Program
from headrace._engine.native.backend.memory import Region, scattered
from headrace._engine.native.compiler.assumptions import Assumptions
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.library.tables import KEY, MARK
from headrace._engine.native.stages.slots import BySlot
from headrace._engine.native.stages.table import Copy, Entries, TypedTable
from headrace._engine.native.types import Type
from headrace._engine.state.key_groups import groups_by_slot
from headrace._engine.state.layouts import TableLayout, states_from
from headrace._engine.state.tables import Frozen, Tables

_SORT_SLICE = 1 << 17


class FrozenNative:
    """The copies, and then what the interpreter holds."""

    def __init__(
        self, layouts: dict[TypedTable, TableLayout], tables: Tables, interpreted: Frozen
    ) -> None:
        self._layouts, self._tables, self._interpreted = layouts, tables, interpreted
        self._copies = {table: table.copy() for table in layouts}

    def blocks(self) -> Iterator[tuple[int, bytes] | None]:
        for table in list(self._copies):
            if not (copy := self._copies.pop(table)).count:
                continue
            starts = array("q", bytes(WORD * self._tables.key_groups))
            by_group = copy._replace(entries=scattered(copy.count * table.stride))
            yield from _sort(copy, starts, by_group.entries)
            for group, (start, stop) in enumerate(pairwise([0, *starts])):
                slices = by_group.slices(start, stop)
                if not self._layouts[table].needs_whole_keys:
                    yield from ((group, self._block(table, [each])) for each in slices)
                elif start < stop:
                    yield group, self._block(table, slices)
        yield from self._interpreted.blocks()

    def _block(self, table: TypedTable, slices: Iterable[Entries]) -> bytes:
        serializer, layout, parts = self._tables.serializer, self._layouts[table], list(slices)
        entries = [key for keys, _ in parts for key in keys], [v for _, own in parts for v in own]
        has_windows, pieces = layout.namespace in ("window", "session"), []
        for (name, pane), entries_by_key in states_from(layout, entries).items():
            pickler = serializer.pickler(buffer := io.BytesIO())
            # These objects share nothing, so only a class would be worth remembering.
            pickler.fast = not has_windows and _is_plain(table.key, table.value)
            pickler.dump((list(entries_by_key), list(entries_by_key.values())))
            pieces.append((name, pane, buffer.getvalue()))
        return serializer.dumps(pieces)

    def release(self) -> None:
        self._copies = {}
        self._interpreted.release()


@cache
def _is_plain(*parts: Type) -> bool:
    def is_plain(type_: Any) -> bool:
        inner = [type_.item] if isinstance(type_, types.ListOf) else getattr(type_, "items", ())
        return (type_ is types.MISSING or type_.cls.__module__ == "builtins") and _is_plain(*inner)

    return all(is_plain(each) for part in parts for each in types.alternatives(part))


def _sort(copy: Copy, ends: "array[int]", out: Region) -> Iterator[None]:
    """By key group, keeping their order. `ends` has a 0 for each, and gets where each ends."""
    table = copy.table
    count, place = _sorters(table.record_key, table.stride, len(ends))
    for run in (count, place):
        for first in range(0, copy.count, _SORT_SLICE):
            at, size = copy.entries.address + first * table.stride, copy.count - first
            run(at, min(size, _SORT_SLICE), ends.buffer_info()[0], out.address)
            yield None
        if run is count:
            ends[:] = array("q", accumulate(ends[:-1], initial=0))


@cache
def _sorters(key: Type, stride: int, key_groups: int) -> tuple[Callable[..., int], ...]:
    """One counts the entries of each group, and notes the group in the entry. One moves them."""
    groups = BySlot(groups_by_slot(key_groups))

    def function(is_counting: bool) -> Builder:
        b = Builder("count" if is_counting else "place", ["i64"] * 4)
        entries, count, counts, out = b.parameters
        c = Compiler(b, Assumptions(), 0, {})

        def one(index: Word) -> None:
            entry = b.add(entries, b.mul(index, stride))
            if is_counting:
                b.store(entry, MARK, groups.write_find(c, c.load(key, entry, KEY)))
            counter = b.add(counts, b.mul(b.load(entry, MARK), WORD))
            b.store(counter, 0, b.add(number := b.load(counter), 1))
            if not is_counting:
                words = b.load_all(entry, stride // WORD - KEY, KEY)
                b.store_all(b.add(out, b.mul(number, stride)), words, KEY)

        c.repeat(count, one)
        b.close("ret i64 0")
        return b

    builders = function(True), function(False)
    program = Program({b: b.text() for b in builders})
    program.owners.append(groups)
    return tuple(map(program.function, builders))
