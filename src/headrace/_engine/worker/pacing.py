"""A reader's side of watermark alignment, whose rules are in `time.alignment`.

A reader reports as soon as its floor matters to others, so a backfill runs at the pace of its
slowest split and not at one drift for each update interval.
"""

from collections.abc import Iterable

from headrace._engine.core.clock import MAX_TIMESTAMP, MIN_TIMESTAMP
from headrace._engine.core.watermarks import Alignment
from headrace._engine.operators.assigner import WatermarkAssigner
from headrace._engine.operators.source import SourceOperator, Split
from headrace._engine.time.alignment import Floor, LowestFloors
from headrace._engine.time.splits import SplitTime

# A split that has never had a record would otherwise keep the whole group from starting.
_FIRST_WATERMARK_SECONDS = 2
_REPORTS_PER_DRIFT = 4
_MANY_SPLITS = 256
"""With more than these, the floor is found without visiting each."""


class Pacer:
    def __init__(
        self, reader: SourceOperator, assigner: WatermarkAssigner, alignment: Alignment
    ) -> None:
        self.held: dict[Split, float] = {}
        """Splits that are ahead, and since when."""
        self.is_lenient = False
        """While set, nothing is held."""
        self.next_report = 0.0
        self._reader = reader
        self._assigner = assigner
        self._alignment = alignment
        self._interval = alignment.interval_ms / 1000
        self._now = reader.clock.monotonic
        self._member = reader.context.operator_id, reader.context.subtask
        self._paused: set[Split] = set()
        self._first_read: dict[str | None, float] = {}
        self._ours = self._others = MIN_TIMESTAMP
        self._holder: str | None = None
        self._is_floor_fresh = False
        self._report()

    def hear(self, news: LowestFloors) -> None:
        if news.group == self._alignment.group:
            self._others = news.of_others(self._member)

    def is_ahead(self, split: Split) -> bool:
        times, key = self._assigner.times, split.name if self._assigner.per_split else None
        time = times.splits[key]
        if (watermark := times.reach(time)) == MIN_TIMESTAMP:
            self._first_read.setdefault(key, self._now())
            return False
        self._first_read.pop(key, None)
        # An idle split must be read, or time could pass records that come to it.
        if time.idle or self.is_lenient:
            return False
        if (needed := watermark - self._alignment.drift_ms) > self._others:
            return True
        if needed > self._ours and not self._is_floor_fresh:
            self._find_floor()
        return needed > self._ours

    def hold(self, split: Split) -> None:
        self.held[split] = self._now()

    def on_read(self) -> None:
        self._is_floor_fresh = False

    def update(self) -> None:
        """Let go of splits that the group has caught up with, and tell it of our floor."""
        self._find_floor()
        source, now = self._reader.source, self._now()
        for split, since in list(self.held.items()):
            if not self.is_ahead(split):
                del self.held[split]
                self._reader.enqueue(split)
                if split in self._paused:
                    self._paused.remove(split)
                    source.resume(split.name)
            # A pause may cost a client what it has fetched, so short waits go without.
            elif split not in self._paused and now >= since + self._interval:
                self._paused.add(split)
                source.pause(split.name)
        rise = self._ours - self._reported
        is_small = not self.held and 0 < rise < self._alignment.drift_ms / _REPORTS_PER_DRIFT
        if (rise and not is_small) or now >= self.next_report:
            self._report()

    def leave(self) -> None:
        self._ours = MAX_TIMESTAMP
        self._report()

    def _find_floor(self) -> None:
        times, overdue = self._assigner.times, self._now() - _FIRST_WATERMARK_SECONDS
        self._ours, self._is_floor_fresh = MAX_TIMESTAMP, True
        if not self._reader.splits:
            return
        splits: Iterable[tuple[str | None, SplitTime]] = times.splits.items()
        if caught_up := self._reader.caught_up:  # they will not move, so nothing may wait for them
            splits = [each for each in splits if each[0] not in caught_up]
        elif len(times.splits) > _MANY_SPLITS:
            times.refresh()
            slowest = times.slowest()
            has_started = slowest and slowest[1].watermark > MIN_TIMESTAMP
            splits = [slowest] if slowest and has_started else reversed(times.splits.items())
        for key, time in splits:
            if not time.idle and (watermark := times.reach(time)) < self._ours:
                since = self._first_read.get(key) if watermark == MIN_TIMESTAMP else None
                if since is None or since > overdue:
                    self._ours, self._holder = watermark, key
                    if watermark == MIN_TIMESTAMP:
                        return

    def _report(self) -> None:
        self._reported, self.next_report = self._ours, self._now() + self._interval
        context = self._reader.context
        part = f"subtask {context.subtask}" if self._holder is None else f"split {self._holder}"
        holder = f"{part} of {context.name!r}"
        context.job.report(
            Floor(self._alignment.group, self._member, self._ours, holder, bool(self.held))
        )
