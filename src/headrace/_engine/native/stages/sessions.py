"""Session windows with a fixed gap.

A key's sessions form a chain from its latest back, each naming the last millisecond of the one
before. Sessions fire from the earliest on, so a link that leads nowhere is the end of the chain.

A record is found its place by a walk along the chain. If records keep coming far behind their key's
latest session, the operator goes back to the interpreter, which has an index of the sessions.
"""

from functools import partial
from typing import Any

from headrace._engine.core.stored_names import OPEN_WINDOWS
from headrace._engine.native import types
from headrace._engine.native.backend.ir import WORD, Word
from headrace._engine.native.backend.machine import compiled
from headrace._engine.native.compiler.values import NO, NotCompilable, Scalar, Value
from headrace._engine.native.library import tables as routines
from headrace._engine.native.rows import Columns
from headrace._engine.native.stages.kernel import WATERMARK, Kernel, Record
from headrace._engine.native.stages.stage import Setting
from headrace._engine.native.stages.table import write_keep
from headrace._engine.native.stages.windows import WindowStage
from headrace._engine.native.types import INT, MIN_INT, Type
from headrace._engine.operators.chain import Link
from headrace._engine.operators.window_contents import AllRecords, Reduced
from headrace._engine.state.layouts import NO_LINK, Field, TableLayout

_LAST, _START, _PREVIOUS, _CONTENTS = range(-1, 3)
"""An entry's words, counted from the first of its value. `_LAST` ends its key."""
_FREE_STEPS, _BYTES_PER_STEP = 64, 256
"""A walk this long takes less than the interpreter's call. Each further step counts as overhead."""


class SessionStage(WindowStage):
    def __init__(self, setting: Setting, link: Link, known: dict[str, Type]) -> None:
        super().__init__(setting, link, known)
        latest = TableLayout("key", (Field(OPEN_WINDOWS, "link"),), is_index=True)
        self._latest = self.new_table(latest)
        self._latest.sweep = self._drop_spent_links
        self._gap: int = self.assigner._gap_ms
        assert self.store
        self.store.shortest_session = self._gap
        if self.windows.lateness_ms or self._gap > 2**60:
            raise NotCompilable("has sessions that allow lateness")
        if min(self.restored_lengths(), default=self._gap) < self._gap:
            raise NotCompilable("has restored sessions with a shorter gap")

    def layout(self, contents: Field, timers: str) -> TableLayout:
        chain = Field(OPEN_WINDOWS, "start"), Field(OPEN_WINDOWS, "link")
        return TableLayout("session", (*chain, contents), timers)

    def window_words(self, k: Kernel, entry: Word, last: Word) -> tuple[Word, int]:
        return k.b.load(entry, self.table.first_value + _START), self.table.first_value + _CONTENTS

    def write_input(self, k: Kernel, number: int, columns: Columns) -> None:
        self.each_keyed_row(
            k, number, columns, self._latest, lambda *given: self._write_add(k, *given)
        )

    def _find(self, k: Kernel, key: list[Word], last: Word) -> Word:
        own = [*key, last]
        return self.table.write_find(k.b, own, self.table.write_hash(k.b, own), None)

    def _field(self, k: Kernel, entry: Word, field: int) -> Word:
        return k.b.load(entry, self.table.first_value + field)

    def _write_add(self, k: Kernel, record: Record, key: list[Word], hashed: Word) -> None:
        b, c, table = k.b, k.c, self.table
        time = self.time_of(k, record)
        last = b.add(time, self._gap - 1)
        latest = self._latest.write_find(b, key, hashed, k.stop(self._latest.status))
        head = b.add(latest, self._latest.first_value * WORD)
        b.store(head, 0, b.select(b.call(routines.is_live, latest), b.load(head), NO_LINK))
        link, session = self._write_walk(k, key, head, last)

        def touches(entry: Word) -> Value:
            return c.choose(
                b.test("ne", entry, 0),
                lambda: c.a_bool(b.test("sge", b.add(self._field(k, entry, _LAST), 1), time)),
                lambda: NO,
            )

        def finish(start: Word, end: Word, previous: Word, contents: Value, *old: Word) -> None:
            words = [start, previous, *self.contents_words(k, contents)]
            no_room = k.stop(table.status)
            table.write_reserve(b, 1, no_room)
            own = [*key, end]
            if old:
                own[:-1] = b.load_all(old[0], len(key), routines.KEY)
            else:
                own = write_keep(b, table.key, own, table.arena.address, no_room)
            for entry in old:
                # One that is unchanged keeps its place among those that end with it.
                is_same = b.both(
                    b.test("eq", self._field(k, entry, _START), start),
                    b.test("eq", self._field(k, entry, _LAST), end),
                )
                c.choose(is_same, lambda: None, partial(_spend, k, entry))
            table.write_store(b, table.write_find(b, own, table.write_hash(b, own), no_room), words)
            b.store(link, 0, end)
            b.store(latest, routines.MARK, routines.LIVE)

        def alone() -> None:
            is_late = (
                b.test("sle", last, k.frame_word(WATERMARK)) if self.in_event_time else "false"
            )
            c.choose(
                is_late,
                lambda: self.write_late(k, record, self.windows.late_tag),
                lambda: finish(time, last, b.load(link), self.added(k, None, record.value)),
            )

        def joined(earliest: Word, stored: Any, *old: Word) -> None:
            start = b.intrinsic(
                "i64", "smin.i64", ("i64", self._field(k, earliest, _START)), ("i64", time)
            )
            end = b.intrinsic(
                "i64", "smax.i64", ("i64", self._field(k, session, _LAST)), ("i64", last)
            )
            finish(
                start,
                end,
                self._field(k, earliest, _PREVIOUS),
                self.added(k, stored, record.value),
                *old,
            )

        def touching() -> None:
            is_earlier = b.test("slt", time, self._field(k, session, _START))
            previous = self._field(k, session, _PREVIOUS)
            older = c.whole(
                c.choose(is_earlier, lambda: _int(self._find(k, key, previous)), lambda: _int(0))
            )
            c.choose(
                b.test("ne", c.whole(touches(older)), 0),
                lambda: joined(older, self._merged(k, older, session), session, older),
                lambda: joined(session, self._stored(k, session), session),
            )

        c.choose(b.test("ne", c.whole(touches(session)), 0), touching, alone)

    def _write_walk(self, k: Kernel, key: list[Word], head: Word, last: Word) -> tuple[Word, Word]:
        """Find the latest session that does not start after the record's ends.

        Returns the address of the link to it, and its entry or 0. It builds:

            walk:   look up the session that the link names; go to end unless it starts too late
            later:  take that session's link to the one before, and go to walk
            end:    charge for the steps of a long walk
        """
        b, link, found = k.b, k.b.variable(), k.b.variable()
        walk, end = b.new_block(), b.new_block()
        b.set(link, head)
        b.set(steps := b.variable(), -_FREE_STEPS)
        b.jump(walk)
        b.block = walk
        k.c.burn_fuel()
        b.set(found, session := self._find(k, key, b.load(b.get(link))))
        b.unless(b.test("ne", session, 0), end)
        b.branch(
            b.test("sle", self._field(k, session, _START), b.add(last, 1)),
            end,
            later := b.new_block(),
        )
        b.block = later
        b.set(steps, b.add(b.get(steps), 1))
        b.set(link, b.add(session, (self.table.first_value + _PREVIOUS) * WORD))
        b.jump(walk)
        b.block = end
        cost = b.mul(b.get(steps), _BYTES_PER_STEP)
        k.c.overhead.charge(0, cost, "gets records far behind the latest session of their key")
        return b.get(link), b.get(found)

    def _stored(self, k: Kernel, entry: Word) -> list[Word]:
        return list(
            k.b.load_all(entry, self.contents_type.width, self.table.first_value + _CONTENTS)
        )

    def _merged(self, k: Kernel, first: Word, second: Word) -> Value:
        contents = self.windows.contents
        if isinstance(contents, AllRecords):
            k.c.give_up("merges two sessions")
        parts = (
            k.c.unflatten(self.contents_type, iter(self._stored(k, e)), []) for e in (first, second)
        )
        function = contents.functions[0]
        return k.call(function.reduce if isinstance(contents, Reduced) else function.merge, *parts)

    def _drop_spent_links(self, first: int, stop: int) -> None:
        """Before the index moves, empty those of its entries whose sessions have all fired."""
        if (earliest := self.table.earliest()) != MIN_INT:
            fired, latest = types.MAX_INT if earliest is None else earliest - 1, self._latest
            compiled(routines.expire)(latest.address, first, stop, latest.first_value, fired)


def _spend(k: Kernel, entry: Word) -> None:
    k.b.call(routines.spend, entry)


def _int(word: Word) -> Value:
    return Scalar(INT, (word,))
