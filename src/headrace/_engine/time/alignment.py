"""Watermark alignment between readers: reports in, floors out, with no I/O and no clock.

A reader's floor is the lowest watermark among its splits that count. A split is held while it is
more than the drift above the lowest floor of its group. The split at that floor is never held, and
one that ends or goes idle stops counting, so some split of the group can always be read.
"""

from dataclasses import dataclass

from headrace._engine.core.clock import MAX_TIMESTAMP
from headrace._engine.time.stalls import describe_time

Member = tuple[str, int]
"""A source's id and the subtask."""


@dataclass(frozen=True)
class Floor:
    """From a reader. The watermark is MAX_TIMESTAMP if none of its splits counts."""

    group: str
    member: Member
    watermark: int
    holder: str = ""
    holds_splits: bool = False


@dataclass(frozen=True)
class LowestFloors:
    """To all readers. There are two, since each knows its own floor better."""

    group: str
    floors: tuple[tuple[Member, int], ...]

    def of_others(self, member: Member) -> int:
        return min((floor for each, floor in self.floors if each != member), default=MAX_TIMESTAMP)


class AlignmentGroups:
    def __init__(self, patience_seconds: float) -> None:
        self._patience = patience_seconds
        self._groups: dict[str, dict[Member, Floor]] = {}
        self._announced: dict[str, LowestFloors] = {}
        self._changed: dict[str, None] = {}
        self._standing: dict[str, tuple[int, float | None]] = {}
        """A group's floor, and since when it has been there unless a warning has said so."""

    def observe(self, report: Floor, now: float) -> str | None:
        """Returns a warning, once, if a source that stands still keeps another one waiting."""
        group = self._groups.setdefault(report.group, {})
        group[report.member] = report
        self._changed[report.group] = None
        lowest = min(group.values(), key=lambda each: each.watermark)
        watermark, since = self._standing.get(report.group, (None, None))
        if watermark != lowest.watermark:
            self._standing[report.group] = lowest.watermark, now
            return None
        # Within one source, the warning about its watermark names the split.
        waits = report.holds_splits and report.member[0] != lowest.member[0]
        if not (waits and self._patience and since is not None and now - since >= self._patience):
            return None
        self._standing[report.group] = lowest.watermark, None
        return (
            f"the watermark group {report.group!r} has waited {now - since:.0f} s for "
            f"{lowest.holder}, at {describe_time(lowest.watermark)}, so other input is not read. "
            "If that input may be silent, use with_idleness()."
        )

    def news(self) -> list[LowestFloors]:
        """What readers have not heard yet. Ask only once each has reported."""
        news = []
        for name in self._changed:
            floors = [(member, each.watermark) for member, each in self._groups[name].items()]
            lowest = LowestFloors(name, tuple(sorted(floors, key=lambda each: each[1])[:2]))
            if lowest != self._announced.get(name):
                self._announced[name] = lowest
                news.append(lowest)
        self._changed.clear()
        return news
