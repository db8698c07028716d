"""Session windows with a fixed gap.

A key's sessions form a chain from its latest back, each naming the last millisecond of the one
before. Sessions fire from the earliest on, so a link that leads nowhere is the end of the chain.

A record is found its place by a walk along the chain. If records keep coming far behind their key's
latest session, the operator goes back to the interpreter, which has an index of the sessions.
"""

from bisect import insort
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any

from headrace._engine.native import types
from headrace._engine.native.backend.ir import WORD, Word
from headrace._engine.native.backend.machine import compiled
from headrace._engine.native.backend.memory import words_at
from headrace._engine.native.compiler.values import NO, NotCompilable, Scalar, Value
from headrace._engine.native.library import tables as routines
from headrace._engine.native.rows import Columns
from headrace._engine.native.stages.kernel import WATERMARK, Kernel, Record
from headrace._engine.native.stages.keyed import Held
from headrace._engine.native.stages.stage import Setting
from headrace._engine.native.stages.table import Entries, TypedTable, write_keep
from headrace._engine.native.stages.windows import WindowStage
from headrace._engine.native.types import INT, MIN_INT, Type
from headrace._engine.operators.chain import Link
from headrace._engine.operators.window import OPEN_WINDOWS_STATE
from headrace._engine.operators.window_contents import AllRecords, Reduced
from headrace._engine.state.tables import Tables
from headrace._engine.windows.window import TimeWindow

_LAST, _START, _PREVIOUS, _CONTENTS = range(-1, 3)
"""An entry's words, counted from the first of its value. `_LAST` ends its key."""
_NO_LINK = MIN_INT
_FREE_STEPS, _BYTES_PER_STEP = 64, 256
"""A walk this long takes less than the interpreter's call. Each further step counts as overhead."""


class SessionStage(WindowStage):
    snapshots_in_parts = False  # the list of a key's sessions must be whole

    def __init__(self, setting: Setting, link: Link, known: dict[str, Type]) -> None:
        super().__init__(setting, link, known)
        self._latest = self.new_table(False)
        self._unlent: dict[Any, int] = {}
        """During an interpreted call: for its key, the link to the sessions that stay here."""
        self._gap: int = self.assigner._gap_ms
        if self.windows.lateness_ms or self._gap > 2**60:
            raise NotCompilable("has sessions that allow lateness")

    def lay_out(self) -> None:
        self.table.lay_out(self.type_named("key"), types.tuple_of(INT, INT, self.contents_type))
        self._latest.lay_out(self.type_named("key"), INT)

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
        b.store(head, 0, b.select(b.call(routines.is_live, latest), b.load(head), _NO_LINK))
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
        """The latest session that does not start after the record's, and the word that names it."""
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

    def make_room(self, status: int, retries: int) -> bool:
        if status == self._latest.status and (earliest := self.table.earliest()) != MIN_INT:
            fired = types.MAX_INT if earliest is None else earliest - 1
            compiled(routines.expire)(self._latest.address, self._latest.first_value, fired)
        return super().make_room(status, retries)

    # The interpreter's view of the state

    def learn(self, held: Held) -> None:
        keys, values = held.get(self.table, ([], []))
        self.widen_for("key", (key for key, _ in keys))
        types.type_of(
            [
                time
                for (_, last), value in zip(keys, values, strict=True)
                for time in (last, value[0])
            ]
        )
        self.learn_contents(value[_CONTENTS] for value in values)

    def write(self) -> None:
        if any(window.end - window.start < self._gap for _, window, _ in self.open_windows(None)):
            raise NotCompilable("has restored sessions with a shorter gap")
        super().write()

    def collect(self, most: int | None = None) -> Held:
        windows = list(self.open_windows(most))
        latest: dict[Any, int] = defaultdict(lambda: _NO_LINK, self._unlent)
        previous = {}
        for key, window, _ in sorted(windows, key=lambda each: each[1].end):
            previous[key, window.end], latest[key] = latest[key], window.end - 1
        keys = [(key, window.end - 1) for key, window, _ in windows]
        values = [
            (window.start, previous[key, window.end], stored) for key, window, stored in windows
        ]
        return {self.table: (keys, values), self._latest: (list(latest), list(latest.values()))}

    def put(self, target: Tables, table: TypedTable, entries: Entries) -> None:
        if table is self.table:
            pairs = zip(*entries, strict=True)
            windows = [
                (key, TimeWindow(start, last + 1), stored)
                for (key, last), (start, _, stored) in pairs
            ]
            self.put_windows(target, windows)
            lists = target.table(OPEN_WINDOWS_STATE).entries
            for key, window, _ in windows:
                insort(lists.setdefault(key, []), window, key=attrgetter("start"))

    def state_names(self, table: TypedTable) -> Iterable[str]:
        return [*super().state_names(table), OPEN_WINDOWS_STATE] if table is self.table else []

    def borrowed(self, key: Any, timestamp: int | None) -> Iterator[tuple[TypedTable, Any]]:
        """The sessions that end before the record's time cannot change, so they stay."""
        yield self._latest, key
        entry = self._latest.find(key)
        last = self._latest.read(entry)[1][0] if entry else _NO_LINK
        later = []
        while entry := self.table.find((key, last)):
            if timestamp is not None and last + 1 < timestamp:
                self._unlent = {key: last}
                break
            later.append((self.table, (key, last)))
            last = words_at(entry)[self.table.first_value + _PREVIOUS]
        yield from reversed(later)

    def reclaim(self) -> None:
        super().reclaim()
        self._unlent = {}

    def has_moved(self, table: TypedTable, entry: int, value: Any) -> bool:
        return table is self.table and words_at(entry)[table.first_value + _START] != value[_START]


def _spend(k: Kernel, entry: Word) -> None:
    k.b.call(routines.spend, entry)


def _int(word: Word) -> Value:
    return Scalar(INT, (word,))
