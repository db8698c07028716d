"""Which other matches a match rules out."""

from __future__ import annotations

from typing import NamedTuple

from headrace._engine.core.arguments import require_instance
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.naming import public
from headrace._engine.steps.patterns.shared_events import SharedEvents

NO_SKIP, TO_NEXT, PAST_LAST_EVENT, TO_FIRST, TO_LAST = range(5)


@public("headrace.cep")
class AfterMatchSkipStrategy:
    """Says which of the matches that overlap with an emitted one are discarded.

    With any strategy but `no_skip`, matches are emitted in the order of their first events. So a
    complete match waits while a partial match that began earlier may still complete.
    """

    def __init__(self, how: int, name: str | None = None, fails_on_miss: bool = False) -> None:
        self._how, self._name, self._fails_on_miss = how, name, fails_on_miss

    @staticmethod
    def no_skip() -> AfterMatchSkipStrategy:
        """Emit every match. This is the default."""
        return AfterMatchSkipStrategy(NO_SKIP)

    @staticmethod
    def skip_to_next() -> AfterMatchSkipStrategy:
        """Discard the other matches that begin with the same event."""
        return AfterMatchSkipStrategy(TO_NEXT)

    @staticmethod
    def skip_past_last_event() -> AfterMatchSkipStrategy:
        """Discard every match that begins before the emitted one has ended."""
        return AfterMatchSkipStrategy(PAST_LAST_EVENT)

    @staticmethod
    def skip_to_first(pattern_name: str) -> AfterMatchSkipStrategy:
        """Discard every match that begins before the first event of the named step."""
        return AfterMatchSkipStrategy(
            TO_FIRST, require_instance("skip_to_first", pattern_name, str)
        )

    @staticmethod
    def skip_to_last(pattern_name: str) -> AfterMatchSkipStrategy:
        """Discard every match that begins before the last event of the named step."""
        return AfterMatchSkipStrategy(TO_LAST, require_instance("skip_to_last", pattern_name, str))

    def throw_exception_on_miss(self) -> AfterMatchSkipStrategy:
        """Fail if the named step has taken no event. Without this, nothing is discarded then."""
        if self._name is None:
            raise ValueError("throw_exception_on_miss() belongs to skip_to_first or skip_to_last")
        return AfterMatchSkipStrategy(self._how, self._name, True)


class Skipping(NamedTuple):
    """A strategy, with the name of its step looked up."""

    how: int
    step: int
    fails_on_miss: bool

    @staticmethod
    def of(strategy: AfterMatchSkipStrategy, names: tuple[str, ...]) -> Skipping:
        if strategy._name is not None and strategy._name not in names:
            raise ValueError(
                f"the skip strategy names {strategy._name!r}, but the pattern's steps that take "
                f"events are {', '.join(map(repr, names))}"
            )
        step = 0 if strategy._name is None else names.index(strategy._name)
        return Skipping(strategy._how, step, strategy._fails_on_miss)

    def first_allowed(self, shared: SharedEvents, node: int, start: int) -> int:
        """The number of the earliest event with which a match may begin after this one."""
        if self.how == TO_NEXT:
            return start + 1
        if self.how == PAST_LAST_EVENT:
            return shared.last_number(node) + 1
        numbers = shared.numbers(node, self.step)
        if numbers:
            return numbers[-1] if self.how == TO_FIRST else numbers[0]
        if self.fails_on_miss:
            raise BadRecordError("the step to which the skip strategy skips has taken no event")
        return start
