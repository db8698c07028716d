"""The findings about event time: which source and which of its splits hold a watermark still."""

from collections import defaultdict
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from headrace._engine.core import options
from headrace._engine.core.clock import MAX_TIMESTAMP
from headrace._engine.monitor.control import Answer
from headrace._engine.monitor.finding import BLOCKED, finding
from headrace._engine.monitor.job_view import JobView, known_time
from headrace._engine.monitor.tracing import Node, Tracer
from headrace._engine.protocol.statistics import InputTime
from headrace._engine.time.stalls import describe_time

_STILL_SECONDS = 2
_NAMED_SPLITS = 16


class _Cause(Enum):
    NO_WATERMARKS = auto()
    CALLS = auto()
    """An async operator's calls are still under way."""
    SPLITS = auto()
    """Some of the source's splits are behind, and each has a watermark of its own."""
    SILENT = auto()
    STARVED = auto()
    """The source is read, but none of its records reaches one subtask of the assigner."""
    NO_PROGRESS = auto()
    """Records come, and the watermark stays where it is."""


class _Hold(NamedTuple):
    """One reason for which the watermark that begins at `origin` stands still."""

    cause: _Cause
    origin: Node
    source_id: str
    watermark: int
    seconds: float
    splits: list[str]
    has_more_splits: bool = False


def stalls(job_view: JobView) -> Iterator[Answer]:
    """Each source is named once for each place that gives it watermarks."""
    # A subtask that has not been heard from may be the slowest, or the furthest ahead.
    if job_view.plan.batch_mode or sum(map(len, job_view.chains)) < len(job_view.plan.tasks()):
        return
    tracer, named = Tracer(job_view), set()
    keyed = [each for each, operator in job_view.plan.operators.items() if operator.keyed]
    timed = [
        each
        for each in job_view.plan.operators
        if any(part.uses_event_time for part in job_view.parts(each))
    ]
    for operator_id in dict.fromkeys(timed + keyed):
        trace = _Trace(job_view, tracer, operator_id, operator_id in timed)
        for subject, found in trace.findings():
            if subject not in named:
                named.add(subject)
                yield found


class _Trace:
    """All that one operator's watermark depends on."""

    def __init__(self, job_view: JobView, tracer: Tracer, operator_id: str, is_timed: bool) -> None:
        self._job_view = job_view
        self._tracer = tracer
        self._names = job_view.names
        self._name = job_view.names[operator_id]
        self._is_timed = is_timed
        nodes = [Node(operator_id, each.index) for each in job_view.subtasks(operator_id)]
        self._nodes = [each for each in nodes if tracer.part(each).watermark < MAX_TIMESTAMP]
        self._origins = tracer.watermark_origins(self._nodes)
        self._highest = max(map(self._highest_of, self._origins), default=MAX_TIMESTAMP)

    def findings(self) -> Iterator[tuple[tuple[str, str], Answer]]:
        """Each with its source and the operator where that one's watermarks begin."""
        groups = defaultdict(list)
        for hold in sorted(self._holds(), key=lambda each: (each.watermark, each.cause.value)):
            # An operator that sets no timer does not miss the watermarks that nobody makes.
            if self._is_timed or hold.cause is not _Cause.NO_WATERMARKS:
                groups[hold.source_id, hold.origin.operator_id].append(hold)
        for subject, holds in groups.items():
            yield subject, self._describe(holds)
        if self._is_timed:
            yield from self._sources_left_behind()

    # Which inputs hold the watermark

    def _highest_of(self, origin: Node) -> int:
        part = self._tracer.part(origin)
        return max(part.watermark, part.assigner.highest) if part.assigner else part.watermark

    def _is_still(self, node: Node) -> bool:
        return self._tracer.part(node).still_seconds >= _STILL_SECONDS and self._is_free(node)

    def _is_silent(self, node: Node) -> bool:
        seconds = self._tracer.subtask(node).now.silent_seconds
        return seconds >= _STILL_SECONDS and self._is_free(node)

    def _is_free(self, node: Node) -> bool:
        """Input that cannot be read for back-pressure is not silent, and has its own finding."""
        return self._tracer.subtask(node).back_pressured < BLOCKED

    def _holds(self) -> Iterator[_Hold]:
        part = self._tracer.part
        stalled = [each for each in self._nodes if part(each).still_seconds >= _STILL_SECONDS]
        origins = self._tracer.watermark_origins(stalled)
        origins = [each for each in origins if not part(each).is_idle] or origins
        lowest = min((part(each).watermark for each in origins), default=MAX_TIMESTAMP)
        still = [each for each in origins if self._is_still(each)]
        if any(part(each).watermark == lowest for each in still):
            for origin in still:
                yield from self._holds_of(origin, lowest)

    def _holds_of(self, origin: Node, lowest: int) -> Iterator[_Hold]:
        tracer = self._tracer
        part = tracer.part(origin)
        # When every input is idle, the highest watermark has gone out, so none is behind.
        watermark = self._highest if part.is_idle else part.watermark
        hold = _Hold(_Cause.CALLS, origin, origin.operator_id, watermark, part.still_seconds, [])
        if not tracer.begins_watermarks(origin):
            yield hold
            return
        # Watermark alignment pauses the input that is this far ahead, which is no fault of its own.
        drift_ms = part.assigner.alignment_drift_ms if part.assigner else None
        paused_above = MAX_TIMESTAMP if drift_ms is None else lowest + drift_ms
        if part.watermark > paused_above:
            return
        sources = tracer.sources(origin)
        for source in sources:
            hold = hold._replace(source_id=source.operator_id)
            reader = tracer.part(source).reader
            assert reader
            if not part.assigner and known_time(watermark) is None:
                yield hold._replace(cause=_Cause.NO_WATERMARKS)
            elif behind := self._splits_behind(origin, paused_above):
                assert part.assigner
                yield hold._replace(
                    cause=_Cause.SPLITS,
                    watermark=behind[0].watermark,
                    splits=[each.name for each in behind],
                    has_more_splits=len(part.assigner.splits) == len(behind) < reader.split_count,
                )
            elif self._is_silent(source):
                has_more = len(reader.splits) < reader.split_count
                yield hold._replace(
                    cause=_Cause.SILENT, splits=reader.splits, has_more_splits=has_more
                )
            elif self._is_silent(origin):
                yield hold._replace(cause=_Cause.STARVED)
            elif self._has_stood_while_read(origin):
                yield hold._replace(cause=_Cause.NO_PROGRESS)

    def _has_stood_while_read(self, origin: Node) -> bool:
        """Not if the last records may be those that moved it, and silence has only just begun."""
        silent_seconds = self._tracer.subtask(origin).now.silent_seconds
        return self._tracer.part(origin).still_seconds - silent_seconds >= _STILL_SECONDS / 2

    def _splits_behind(self, origin: Node, paused_above: int) -> list[InputTime]:
        """The slowest split, and the others that have not moved since the earlier statistics."""
        subtask, assigner = self._tracer.subtask(origin), self._tracer.part(origin).assigner
        if not (assigner and assigner.is_per_split):
            return []
        behind = [
            each
            for each in assigner.splits
            if not each.is_idle and each.watermark < self._highest
            if each.watermark <= paused_above
        ]
        earlier = subtask.before and subtask.before.operators[origin.operator_id].assigner
        is_long_ago = subtask.gain(lambda task: task.seconds) >= _STILL_SECONDS / 2
        unmoved = set(earlier.splits) if earlier and is_long_ago else set()
        return [
            each
            for each in behind
            if each.watermark == behind[0].watermark or each in unmoved or self._is_silent(origin)
        ]

    def _sources_left_behind(self) -> Iterator[tuple[tuple[str, str], Answer]]:
        """Silent sources that share an assigner with others, whose records keep time going."""
        tracer = self._tracer
        left: dict[tuple[str, str], None] = {}
        for origin in self._origins:
            part = tracer.part(origin)
            is_moving = part.still_seconds < _STILL_SECONDS and not self._is_silent(origin)
            if part.assigner and not part.assigner.has_idle_timeout and is_moving:
                sources = dict.fromkeys(each.operator_id for each in tracer.sources(origin))
                if len(sources) > 1:
                    left |= {(each, origin.operator_id): None for each in sources}
        for source_id, assigner_id in left:
            subtasks = self._job_view.subtasks(source_id)
            seconds = min(each.now.silent_seconds for each in subtasks)
            if seconds < _STILL_SECONDS or any(each.back_pressured >= BLOCKED for each in subtasks):
                continue
            name = self._names[source_id]
            yield (
                (source_id, assigner_id),
                finding(
                    "silent-source",
                    f"The source {name!r} has been silent for {seconds:.0f} s. {self._name!r} does "
                    "not wait for it, because it shares its watermarks with other input. If it is "
                    "only delayed, its records will be late.",
                    f"To wait for it, give {name!r} a watermark strategy of its own, before it "
                    "meets the other input, and limit the wait there with with_idleness(). If it "
                    f"may be silent, add with_idleness() to {self._strategy(assigner_id)}.",
                    operator=self._name,
                    source=name,
                    seconds=round(seconds, 1),
                ),
            )

    # Putting it into words

    def _describe(self, holds: list[_Hold]) -> Answer:
        """The first is the furthest behind. Other subtasks with the same cause add their splits."""
        hold = holds[0]
        behind = [each for each in holds if each.watermark < self._highest]
        alike = [each for each in behind or holds if each.cause is hold.cause]
        splits = list(dict.fromkeys(split for each in alike for split in each.splits))
        listed = _listed(splits, any(each.has_more_splits for each in alike))
        message, fix = self._words(hold, listed)
        return finding(
            "watermark",
            message,
            fix,
            operator=self._name,
            source=None if hold.cause is _Cause.CALLS else self._names[hold.source_id],
            input=splits[0] if splits and hold.watermark < self._highest else None,
            splits=splits,
            watermark=known_time(hold.watermark),
            seconds=round(hold.seconds, 1),
        )

    def _words(self, hold: _Hold, splits: str) -> tuple[str, str]:
        source, lasted = self._names[hold.source_id], f"for {hold.seconds:.0f} s"
        origin = self._names[hold.origin.operator_id]
        is_known = known_time(hold.watermark) is not None
        place = f"at {describe_time(hold.watermark)}" if is_known else "before its first record"
        is_behind = hold.watermark < self._highest
        if is_behind:
            place += f", while other input has reached {describe_time(self._highest)}"
        opening = f"The source {source!r} holds back {self._name!r}."
        match hold.cause:
            case _Cause.CALLS:
                return (
                    f"{origin!r} has passed no watermark on to {self._name!r} {lasted}, because "
                    "calls that came before it are still under way.",
                    "Look at the service that it calls, or give the calls a shorter timeout.",
                )
            case _Cause.NO_WATERMARKS:
                return (
                    f"{self._name!r} works in event time, but has had no watermark from the source "
                    f"{source!r} {lasted}.",
                    self._fix_for_no_watermarks(hold),
                )
            case _Cause.SPLITS:
                return (
                    f"{opening} Its watermark has been held {lasted} by {splits}, {place}.",
                    f"{self._fix_for_silence(hold)} If files are in time order by name, use "
                    "in_time_order().",
                )
            case _Cause.STARVED:
                return (
                    f"{opening} None of its records has reached subtask "
                    f"{hold.origin.subtask_index + 1} of {origin!r} {lasted}, so that one's "
                    f"watermark stands {place}.",
                    self._fix_for_silence(hold),
                )
            case _Cause.NO_PROGRESS:
                return (
                    f"{opening} Its records are being read, but {lasted} its watermark has stood "
                    f"{place}.",
                    self._fix_for_no_progress(hold),
                )
        silent = f"The source {source!r} is silent{f' ({splits})' if splits else ''}"
        if is_behind:
            return (
                f"{silent}, and has held the watermark of {self._name!r} {lasted} {place}.",
                self._fix_for_silence(hold),
            )
        # A source that is ahead of the rest would be the next to hold the watermark.
        active = [each for each in map(self._tracer.part, self._origins) if not each.is_idle]
        if any(each.watermark < hold.watermark for each in active):
            return (
                f"{silent} too. Its watermark has stood {place} {lasted}, and {self._name!r} "
                "cannot get past that.",
                self._fix_for_silence(hold),
            )
        return (
            f"{silent}. The watermark of {self._name!r} has stood {place} {lasted}: the whole "
            "stream is quiet.",
            self._fix_for_quiet(hold),
        )

    def _strategy(self, assigner_id: str) -> str:
        """Where the script gives the assigner its strategy."""
        plan = self._job_view.plan
        if source_id := plan.operators[assigner_id].settings.part_of:
            return f"the watermark strategy that from_source() gets for {self._names[source_id]!r}"
        inputs = [repr(self._names[e.source]) for e in plan.edges if e.target == assigner_id]
        after = inputs[0] if len(inputs) == 1 else f"the union of {' and '.join(inputs)}"
        return f"the strategy in assign_timestamps_and_watermarks() after {after}"

    def _fix_for_silence(self, hold: _Hold) -> str:
        assigner = self._tracer.part(hold.origin).assigner
        if not assigner:
            change = (
                "have its run() call ctx.mark_as_temporarily_idle() when it has nothing to emit"
            )
        elif assigner.has_idle_timeout:
            change = "shorten the timeout of with_idleness() in "
        else:
            change = "add with_idleness() to "
        change += self._strategy(hold.origin.operator_id) if assigner else ""
        return f"Windows and timers wait. If that input may be silent, {change}."

    def _fix_for_quiet(self, hold: _Hold) -> str:
        assigner = self._tracer.part(hold.origin).assigner
        change = f"set {options.WATERMARK_ADVANCE.key} to true"
        if not assigner:
            change = "have run() go on calling ctx.emit_watermark()"
        elif not assigner.has_idle_timeout:
            change = (
                f"add with_idleness() to {self._strategy(hold.origin.operator_id)}, and {change}"
            )
        return (
            "The last windows wait for a later record. To have event time go on with the clock, "
            f"{change}."
        )

    def _fix_for_no_progress(self, hold: _Hold) -> str:
        if not self._tracer.part(hold.origin).assigner:
            return "Have its run() go on calling ctx.emit_watermark(), with later times."
        return (
            f"Check that {self._strategy(hold.origin.operator_id)} gets rising timestamps in "
            "milliseconds, and that no filter before it drops every record. Watermarks are sent "
            f"only as often as {options.WATERMARK_INTERVAL.key} says."
        )

    def _fix_for_no_watermarks(self, hold: _Hold) -> str:
        match self._tracer.kind(hold.origin):
            case "watermarks":
                change = f"Replace no_watermarks() in {self._strategy(hold.origin.operator_id)}"
            case "source-function":
                change = (
                    "Have its run() call ctx.emit_watermark(), or use "
                    "assign_timestamps_and_watermarks() after it"
                )
            case _:
                change = (
                    "Give the source a watermark strategy, or use "
                    "assign_timestamps_and_watermarks() after it"
                )
        return f"{change}. Event time moves only as fast as the slowest input."


def _listed(splits: list[str], has_more: bool) -> str:
    names = splits[:_NAMED_SPLITS]
    if rest := len(splits) - len(names):
        names.append(f"{'at least ' * has_more}{rest} more")
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
