"""A watermark assigner's records that lie far ahead of the clock. `time.future` has the rules."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from headrace._engine.core import options
from headrace._engine.core.arguments import describe
from headrace._engine.core.log import log
from headrace._engine.operators.context import OperatorContext
from headrace._engine.state.copying import isolate
from headrace._engine.time.future import FUTURE_RECORDS, FutureGuard, Suspect
from headrace._engine.time.splits import SplitTime, SplitWatermarks
from headrace._engine.time.stalls import describe_time

_NAMED_RECORDS = 3

Saved = tuple[int, int, dict[str | None, list[int]], list[int]]
"""A subtask, the time that it believed, the suspects of each split, and those of ended splits."""


class FutureRecords:
    def __init__(
        self,
        context: OperatorContext,
        counters: Counter[str],
        times: SplitWatermarks,
        limit_ms: float,
    ) -> None:
        self._context = context
        self._counters = counters
        self._times = times
        self._guard = FutureGuard(limit_ms, context.job.clock)
        self._restored: dict[str | None, list[int]] = {}
        self._suspected: dict[str | None, SplitTime] = {}
        self._orphans: list[Suspect] = []
        """Those of a split that has ended. The next new split speaks on them, so that a series of
        very short files can agree too."""
        self._named = 0

    def restore(self, saved: list[Saved]) -> None:
        self._guard.has_past = True
        for subtask, believed, suspects, orphans in saved:
            self._guard.believed = max(self._guard.believed, believed)
            is_ours = subtask % self._context.parallelism == self._context.subtask
            self._restored |= {k: v for k, v in suspects.items() if is_ours or k is not None}
            if is_ours:
                self._orphans += map(Suspect, orphans)

    def saved(self) -> list[Saved]:
        """Nothing, unless the subtask has met a time in the future."""
        suspects = {name: _times_of(time.suspects) for name, time in self._suspected.items()}
        believed = max(self._guard.believed, self._times.watermark)
        if not (suspects or self._orphans or self._guard.is_future(believed)):
            return []
        return [(self._context.subtask, believed, suspects, _times_of(self._orphans))]

    def on_added(self, splits: Iterable[str | None]) -> None:
        """The first call names all splits that this subtask inherits."""
        for name in self._restored.keys() & splits:
            self._set_suspects(
                name, self._times.splits[name], [*map(Suspect, self._restored[name])]
            )
        self._restored = {}

    def on_finished(self, split: str | None) -> None:
        if time := self._suspected.get(split):
            self._count(self._orphans)
            self._orphans = time.suspects
            self._set_suspects(split, time, [])

    def on_end(self) -> None:
        """No record is left to agree with a suspect."""
        for split in list(self._suspected):
            self.on_finished(split)
        self._count(self._orphans)
        self._orphans = []

    def renew_horizon(self, time: SplitTime) -> float:
        if not self._orphans:  # or a new split's first record would pass without speaking on them
            time.set_horizon(self._guard.horizon(self._believed(time)))
        return time.horizon

    def examine(self, split: str | None, time: SplitTime, value: Any, timestamp: int) -> None:
        before, self._orphans = self._orphans + time.suspects, []
        latest = Suspect(timestamp, (isolate(value),) if time.generator else ())
        verdict = self._guard.judge([*before, latest], self._believed(time))
        for each in verdict.believed:
            time.believe(each.timestamp)
            for event in each.events if each is not latest else ():  # the loop gives it that one
                assert time.generator
                time.generator.on_event(event, each.timestamp, time)
        self._count(verdict.wild)
        self._set_suspects(split, time, verdict.undecided)
        self.renew_horizon(time)
        if verdict.undecided and not before:
            self._name(split, value, timestamp)
        elif verdict.is_agreed and self._named <= _NAMED_RECORDS:
            log.info(
                "the next records of %r agree, so its event time goes on from %s",
                self._context.name,
                describe_time(time.highest),
            )

    def _believed(self, time: SplitTime) -> int:
        return max(time.highest, time.watermark, self._times.watermark)

    def _set_suspects(self, split: str | None, time: SplitTime, suspects: list[Suspect]) -> None:
        time.suspects = suspects
        if suspects:
            self._suspected[split] = time
        else:
            self._suspected.pop(split, None)

    def _count(self, wild: list[Suspect]) -> None:
        if wild:
            self._counters[FUTURE_RECORDS] += len(wild)

    def _name(self, split: str | None, value: Any, timestamp: int) -> None:
        self._named += 1
        if self._named > _NAMED_RECORDS:
            return
        is_hidden = self._context.job.settings[options.HIDE_RECORDS]
        log.warning(
            "%r has a record dated %s, far ahead of the clock%s%s. It is kept, but moves the "
            "watermark only if the records after it agree%s",
            self._context.name,
            describe_time(timestamp),
            "" if split in (None, "0") else f", in split {split}",
            "" if is_hidden else f": {describe(value)}",
            ". Further ones are only counted" * (self._named == _NAMED_RECORDS),
        )


def _times_of(suspects: list[Suspect]) -> list[int]:
    return [each.timestamp for each in suspects]
