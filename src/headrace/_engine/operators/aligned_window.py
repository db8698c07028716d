"""Tumbling and sliding event-time windows with the default trigger: the common case, made fast.

All keys share such a window and fire together. So each window is one table from key to contents,
a pane, and the watermark alone says which have fired: there are no timers and no trigger calls.
"""

from collections.abc import Iterator
from heapq import heappop, heappush
from typing import Any

from headrace._engine.checkpoint.restoring import Restore
from headrace._engine.core.functions import Function
from headrace._engine.core.process_functions import OutputTag
from headrace._engine.core.stored_names import (
    WINDOW_CONTENTS,
)
from headrace._engine.core.windows import TimeWindow
from headrace._engine.operators.base import LATE_RECORDS, Operator, Output
from headrace._engine.operators.loop import Emitter, Loop, Record
from headrace._engine.operators.process import stamped
from headrace._engine.operators.window_contents import Contents, WindowCaller
from headrace._engine.state.copying import isolate
from headrace._engine.state.tables import Declaration, StateTable
from headrace._engine.windows.assigners import AlignedWindows


class AlignedWindowOperator(Operator):
    kind = "aligned window"
    makes_timestamps = True
    has_side_outputs = True

    def __init__(
        self,
        assigner: AlignedWindows[Any],
        contents: Contents,
        function: Function | None,
        lateness_ms: int,
        late_tag: OutputTag | None,
    ) -> None:
        super().__init__(*contents.functions, *filter(None, [function]))
        self.assigner = assigner
        self.contents = contents
        self.function = function
        self.lateness_ms = lateness_ms
        self.late_tag = late_tag

    def uses_event_time(self) -> bool:
        return True

    def restore(self, restore: Restore) -> None:
        super().restore(restore)
        self._former_watermark = restore.watermark_of

    def initialize_state(self) -> None:
        super().initialize_state()
        self.tables.declare(WINDOW_CONTENTS, Declaration(self.contents.kind))
        self.caller = WindowCaller(self, self.function)
        self._filling: dict[int, StateTable] = {}
        """The panes that have not fired, by the window's number since the epoch."""
        self._unfired: list[tuple[int, int]] = []
        self._fired: list[tuple[int, int]] = []
        """Heaps of `(end, start)`."""
        self._fired_until = self.watermark
        for window in self.tables.panes(WINDOW_CONTENTS):
            self._track(window, self.tables.table(WINDOW_CONTENTS, window))
        self.tables.on_new_pane = self._track

    def _number(self, start: int) -> int:
        return (start - self.assigner.offset) // self.assigner.slide

    def _track(self, window: TimeWindow, pane: StateTable) -> None:
        if window.end - 1 <= self._fired_until:
            heappush(self._fired, (window.end, window.start))
        else:
            heappush(self._unfired, (window.end, window.start))
            # A restored window of another size only waits for its time.
            if window in self.assigner.assign_windows(None, window.start, None):  # type: ignore[arg-type]
                self._filling[self._number(window.start)] = pane

    def write(self, loop: Loop, record: Record, input_index: int, emit: Emitter) -> None:
        size, offset, key = self.assigner.size, self.assigner.offset, record.key
        if size != self.assigner.slide:
            self.write_call(loop, record, self._add, emit)
            return
        pane = loop.variable("pane")
        since = f"({record.timestamp} - {offset})" if offset else record.timestamp
        loop.line(
            "try:",
            f"    {pane} = {loop.bind(self._filling)}[{since} // {size}]",
            "except (KeyError, TypeError):",
            f"    {pane} = None",
        )
        with loop.block(f"if {pane} is None"):
            self.write_call(loop, record, self._add, emit)
        with loop.block("else"):
            protect = "protect_item" if self.contents.kind == "list" else "protect"
            loop.line(f"if {pane}.watchers:", f"    {pane}.{protect}({key})")
            self.write_cursor(loop, record)
            stored = loop.assign(f"{pane}.entries.get({key}, MISSING)", "stored")
            self.contents.write_add(loop, stored, record)
            loop.line(f"{pane}.entries[{key}] = {stored}")

    def _add(self, value: Any, timestamp: int) -> Iterator[Output] | list[Output] | None:
        key, size, add = self.cursor.key, self.assigner.size, self.contents.add
        starts = self.assigner.starts(timestamp)
        is_mutable = len(starts) > 1 and isolate(value) is not value
        refiring: list[tuple[TimeWindow, StateTable]] = []
        accepted = False
        for start in starts:
            pane = self._filling.get(self._number(start))
            if pane is None:
                if start + size - 1 + self.lateness_ms <= self.watermark:
                    break
                window = TimeWindow(start, start + size)
                pane = self.tables.table(WINDOW_CONTENTS, window)
                if window.end - 1 <= self.watermark:
                    refiring.append((window, pane))
            stored = pane.get_for_item(key) if self.contents.kind == "list" else pane.get(key)
            pane.entries[key] = add(stored, isolate(value) if is_mutable else value)
            accepted = True
        if refiring:
            return (each for window, pane in refiring for each in self._fire(key, window, pane))
        if not accepted and timestamp + self.lateness_ms <= self.watermark:
            if self.late_tag:
                return [((self.late_tag, value), timestamp)]
            self.counters[LATE_RECORDS] += 1
        return None

    def _fire(self, key: Any, window: TimeWindow, pane: StateTable) -> Iterator[Output]:
        self.cursor.key = key
        elements = self.contents.elements(pane.get(key))
        return stamped(self.caller.results(key, window, elements), window.end - 1)

    def _fire_all(self, window: TimeWindow, pane: StateTable) -> Iterator[Output]:
        if self.function is not None:
            for key in pane.entries:
                yield from self._fire(key, window, pane)
            return
        cursor, elements, timestamp = self.cursor, self.contents.elements, window.end - 1
        for key in pane.entries:
            cursor.key = key
            for value in elements(pane.get(key)):
                yield value, timestamp

    def catch_up(self) -> Iterator[Output]:
        for end, start in sorted(self._fired):
            window = TimeWindow(start, end)
            pane = self.tables.table(WINDOW_CONTENTS, window)
            for key in pane.entries:
                if self._former_watermark(key) < end - 1:
                    yield from self._fire(key, window, pane)
        self._drop_expired()

    def on_watermark(self) -> Iterator[Output]:
        self._fired_until = self.watermark
        self._drop_expired()
        while self._unfired and self._unfired[0][0] - 1 <= self.watermark:
            end, start = heappop(self._unfired)
            window = TimeWindow(start, end)
            pane = self.tables.table(WINDOW_CONTENTS, window)
            if self._filling.get(self._number(start)) is pane:
                del self._filling[self._number(start)]
            yield from self._fire_all(window, pane)
            heappush(self._fired, (end, start))
            self._drop_expired()

    def _drop_expired(self) -> None:
        while self._fired and self._fired[0][0] - 1 + self.lateness_ms <= self.watermark:
            end, start = heappop(self._fired)
            window = TimeWindow(start, end)
            if self.caller.clears:
                for key in self.tables.table(WINDOW_CONTENTS, window).entries:
                    self.caller.clear(key, window)
            self.tables.drop(WINDOW_CONTENTS, window)
