"""Runs a pattern over each key's events.

A key's state is its list of partial matches, in the order of their first events. Each event gives a
new list: a partial match may stay as it is, end, or take the event in one or more of the steps that
it expects. `automaton` explains expectations, and `shared_events` where the events are kept. A
match that is complete stays in the list until the skip strategy lets it go.

A key with no partial match has no state at all.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from headrace._engine.core.clock import MAX_TIMESTAMP, MIN_TIMESTAMP
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.functions import Function, RuntimeContext
from headrace._engine.core.process_functions import OutputTag
from headrace._engine.core.state import ValueStateDescriptor
from headrace._engine.core.stored_names import PARTIAL_MATCHES
from headrace._engine.steps import in_order
from headrace._engine.steps.patterns.automaton import (
    ANY,
    AWAITS_ABSENCE,
    COMPLETE,
    RELAXED,
    Step,
    linked,
    passes_over_misfits,
)
from headrace._engine.steps.patterns.conditions import NEVER
from headrace._engine.steps.patterns.results import MatchTime, Results
from headrace._engine.steps.patterns.shared_events import NO_NODE, SharedEvents, TakenSoFar
from headrace._engine.steps.patterns.skipping import NO_SKIP, AfterMatchSkipStrategy, Skipping

Partial = tuple[int, int, int, int, int, int, bool]
"""The fields below. It is a plain tuple, since checkpoints hold it."""
NODE, START, STARTED_AT, EXPECTS, STEP, COUNT, IS_FRESH = range(7)
"""`START` is the number of its first event, and `STARTED_AT` that event's time. `STEP` has taken
its last `COUNT` events. It is fresh until it has seen an event after those."""

Found = list[tuple[int, int, bool]]
"""The node and the time of each match to report, and whether it has timed out."""

_FIRST_SWEEP = 64


class Rules(NamedTuple):
    """A whole pattern. `within_ms` is 0 if matches have no time limit."""

    steps: list[Step]
    skip: AfterMatchSkipStrategy
    within_ms: int
    functions: list[Function]
    """The user's functions that need to be opened and closed."""
    has_pure_conditions: bool
    """Whether nothing can tell when a condition is asked, or how often."""


class Matcher(in_order.InEventTimeOrder):
    """Matches in event time."""

    def __init__(self, rules: Rules, limit: int, results: Results, late: OutputTag | None) -> None:
        super().__init__("CEP.pattern", late)
        self._steps, self._at_start = linked(rules.steps)
        self._names = tuple(step.name for step in self._steps)
        self._skipping = Skipping.of(rules.skip, self._names)
        self._within_ms, self._functions = rules.within_ms, rules.functions
        self._completes_at_timeout = self._steps[-1].not_followed_by is not NEVER
        self._limit, self._results = limit, results
        self._reports_timeouts = results.reports_timeouts and self._within_ms > 0
        self._drops_misfits = rules.has_pure_conditions and passes_over_misfits(rules.steps)

    def _state_settings(self) -> dict[str, str]:
        """A changed condition applies from the next event on, so it is not among them."""
        return {
            "pattern": ", ".join(map(str, self._steps)),
            "time limit": f"{self._within_ms} ms" if self._within_ms else "none",
            "time": "processing time" if isinstance(self, ProcessingTimeMatcher) else "event time",
            "skipping": "off" if self._skipping.how == NO_SKIP else "on",
        }

    def open(self, runtime_context: RuntimeContext) -> None:
        super().open(runtime_context)
        self._shared = SharedEvents(runtime_context, self._names)
        self._state = runtime_context.get_state(ValueStateDescriptor(PARTIAL_MATCHES, in_order.ANY))
        """The partial matches, the next free number, and the number at which to sweep."""
        for function in self._functions:
            function._runtime_context = runtime_context
            function.open(runtime_context)

    def close(self) -> None:
        for function in self._functions:
            function.close()

    def _matters(self, value: Any) -> bool:
        if not self._drops_misfits:
            return True
        try:
            for step in self._steps:
                if step.condition.may_hold(value) or step.until.may_hold(value):
                    return True
                if step.not_followed_by.may_hold(value):
                    return True
        except Exception:  # it is raised again if a partial match does ask that condition
            return True
        return False

    def on_timer(self, timestamp: int, ctx: Any) -> Iterator[Any]:
        yield from self._run(timestamp, self._waiting.take(timestamp), ctx)

    def _wake_at(self, time: int, ctx: Any) -> None:
        ctx.timer_service().register_event_time_timer(time)

    def _run(self, time: int, events: list[Any], ctx: Any) -> Iterator[Any]:
        """Let time pass, and then look at the events that have this time."""
        partials, number, sweep_at = self._state.value() or ([], 0, _FIRST_SWEEP)
        timer, now = self._timer_for(partials), ctx.timer_service().current_processing_time()
        found: Found = []
        if partials and self._has_expired(partials[0], time):
            partials = self._without_expired(partials, time, found)
        for event in events:
            partials, number = self._after(partials, event, time, number)
        # Discarding only now changes no result, since what a partial match leads to has its start.
        partials = self._release(partials, time, found)
        for node, at, has_timed_out in found:
            match, context = self._shared.match(node), MatchTime(at, now)
            if has_timed_out:
                yield from self._results.of_timeout(match, context)
            else:
                yield from self._results.of_match(match, context)

        if not partials:
            self._state.clear()
            self._shared.clear()
            return
        if number >= sweep_at:
            sweep_at = number + 2 * self._shared.sweep([each[NODE] for each in partials])
            sweep_at += _FIRST_SWEEP
        self._state.update((partials, number, sweep_at))
        if self._timer_for(partials) not in (timer, MIN_TIMESTAMP):
            self._wake_at(self._timer_for(partials), ctx)

    # Time

    def _end_of(self, partial: Partial) -> int:
        return partial[STARTED_AT] + self._within_ms if self._within_ms else MAX_TIMESTAMP

    def _timer_for(self, partials: list[Partial]) -> int:
        """When the first partial match ends, or MIN_TIMESTAMP if nothing waits for that.

        Without a time limit it ends with the input, which frees the matches that it holds back.
        """
        if partials and (self._within_ms or self._skipping.how != NO_SKIP):
            return self._end_of(partials[0])
        return MIN_TIMESTAMP

    def _has_expired(self, partial: Partial, time: int) -> bool:
        return self._end_of(partial) <= time

    def _outlasts(self, partial: Partial) -> bool:
        """Whether it is a match once its time is up."""
        is_absent = self._completes_at_timeout and partial[EXPECTS] & AWAITS_ABSENCE != 0
        return is_absent or partial[EXPECTS] == COMPLETE

    def _without_expired(self, partials: list[Partial], time: int, found: Found) -> list[Partial]:
        kept = []
        for each in partials:
            if not self._has_expired(each, time):
                kept.append(each)
            elif self._outlasts(each):
                kept.append(_expecting(each, COMPLETE))
            elif self._reports_timeouts:
                found.append((each[NODE], self._end_of(each), True))
        return kept

    # Events

    def _after(
        self, partials: list[Partial], event: Any, time: int, number: int
    ) -> tuple[list[Partial], int]:
        """The partial matches after one more event, and the next free number."""
        event_number = number
        after: list[Partial] = []
        for each in [*partials, (NO_NODE, event_number, time, self._at_start, -1, 0, True)]:
            node, start, started_at, _, last_step, count, _ = each
            takers, expects = self._judge(each, event, TakenSoFar(self._shared, node, time))
            for step in self._steps:
                index = step.number
                if takers >> index & 1:
                    taken = count + 1 if index == last_step else 1
                    then = step.onward if taken >= step.least else 0
                    then |= 1 << index if taken < step.most else 0
                    self._shared.add_node(number, node, index, event_number)
                    if then & COMPLETE:
                        after.append((number, start, started_at, COMPLETE, index, taken, True))
                    if then != COMPLETE:
                        then &= ~COMPLETE
                        after.append((number, start, started_at, then, index, taken, True))
                    number += 1
            if expects & AWAITS_ABSENCE and not self._completes_at_timeout:
                after.append(_expecting(each, COMPLETE))
                expects &= ~AWAITS_ABSENCE
            if expects and node != NO_NODE:
                after.append(_expecting(each, expects))
            if len(after) > self._limit:
                raise BadRecordError(
                    f"one key has more than {self._limit:,} partial matches of the pattern. Give "
                    "the pattern a shorter within(), a skip strategy or stricter conditions, or "
                    "raise max_partial_matches()"
                )
        if number > event_number:
            self._shared.add_event(event_number, event)
        return after, number

    def _judge(self, partial: Partial, event: Any, taken: TakenSoFar) -> tuple[int, int]:
        """The steps that take the event, and what is still expected if it is passed over."""
        _, _, _, expects, last_step, count, is_fresh = partial
        if expects == COMPLETE:
            return 0, COMPLETE
        takers, kept, is_outbid = 0, expects & AWAITS_ABSENCE, False
        for step in self._steps:
            index = step.number
            if index == last_step:
                if step.not_followed_by.holds(event, taken):
                    return 0, 0
                if is_fresh and count >= step.least and step.not_next.holds(event, taken):
                    return 0, 0
            is_expected = expects >> index & 1 == 1 and (index == last_step or not is_outbid)
            is_outbid = False
            if is_expected or (step.is_greedy and expects >> index + 1 & 1):
                fits, is_over = step.condition.holds(event, taken), step.until.holds(event, taken)
                is_open = is_expected or not step.has_until
                is_outbid = step.is_greedy and is_open and fits and not is_over
                contiguity = step.inner if index == last_step else step.entry
                may_pass = contiguity == ANY or (contiguity == RELAXED and not fits)
                if is_expected and fits and not is_over:
                    takers |= 1 << index
                if is_expected and may_pass and not (is_over and index == last_step):
                    kept |= 1 << index
        return takers, kept

    # Complete matches

    def _release(self, partials: list[Partial], time: int, found: Found) -> list[Partial]:
        """Note the matches that may be emitted now, and return what is left."""
        if self._skipping.how == NO_SKIP:
            kept = []
            for each in partials:
                if each[EXPECTS] == COMPLETE:
                    found.append((each[NODE], time, False))
                else:
                    kept.append(each)
            return kept
        while partials:
            start, node = partials[0][START], NO_NODE
            for each in partials:
                if each[START] != start:
                    break
                if each[EXPECTS] == COMPLETE and (node == NO_NODE or each[NODE] < node):
                    node = each[NODE]
            if node == NO_NODE:
                break
            found.append((node, time, False))
            first = self._skipping.first_allowed(self._shared, node, start)
            partials = [
                each
                for each in partials
                if each[START] >= first and not (each[NODE] == node and each[EXPECTS] == COMPLETE)
            ]
        return partials


class ProcessingTimeMatcher(Matcher):
    """Matches events as they arrive, and measures `within` on the clock."""

    def process_element(self, value: Any, ctx: Any) -> Iterator[Any]:
        yield from self._run(ctx.timer_service().current_processing_time(), [value], ctx)

    def _wake_at(self, time: int, ctx: Any) -> None:
        if time == MAX_TIMESTAMP:
            super()._wake_at(time, ctx)
        else:
            ctx.timer_service().register_processing_time_timer(time)


def _expecting(partial: Partial, expects: int) -> Partial:
    node, start, started_at, _, step, count, _ = partial
    return node, start, started_at, expects, step, count, False
