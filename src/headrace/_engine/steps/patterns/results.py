"""The functions that turn matches into records.

A match is a dict from the name of each step to the list of its events. Matches share their events,
so a function must not change them.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from headrace._engine.core.functions import Function
from headrace._engine.core.generics import OUT, Emitted, Generic, T
from headrace._engine.core.naming import public
from headrace._engine.core.process_functions import OutputTag

_PUBLIC = "headrace.cep"
Match = dict[str, list[Any]]


@public(_PUBLIC)
class PatternSelectFunction(Function, Generic[T, OUT]):
    """Makes one record of each match."""

    _callable_as = "select"

    @abstractmethod
    def select(self, pattern: dict[str, list[T]]) -> OUT:
        """Return the record for a match, which has each step's events under the step's name."""


@public(_PUBLIC)
class PatternFlatSelectFunction(Function, Generic[T, OUT]):
    """Makes any number of records of each match."""

    _callable_as = "flat_select"

    @abstractmethod
    def flat_select(self, pattern: dict[str, list[T]]) -> Emitted[OUT]:
        """Yield the records for a match."""


@public(_PUBLIC)
class PatternTimeoutFunction(Function):
    """Makes one record of each partial match whose time has run out."""

    _callable_as = "timeout"

    @abstractmethod
    def timeout(self, pattern: Match, timeout_timestamp: int) -> Any:
        """Return the record for the side output."""


@public(_PUBLIC)
class PatternFlatTimeoutFunction(Function):
    """Makes any number of records of each partial match whose time has run out."""

    _callable_as = "timeout"

    @abstractmethod
    def timeout(self, pattern: Match, timeout_timestamp: int) -> Iterable[Any] | None:
        """Yield the records for the side output."""


@public(_PUBLIC)
class PatternProcessFunction(Function, Generic[T, OUT]):
    """Makes records of each match, and can see the time and use side outputs."""

    class Context(Protocol):
        """Tells the function when a match was found."""

        def timestamp(self) -> int:
            """Return the time of the match's last event, or the time at which it timed out."""

        def current_processing_time(self) -> int:
            """Return the time on the wall clock, in milliseconds since 1970."""

    @abstractmethod
    def process_match(self, match: dict[str, list[T]], ctx: Context) -> Emitted[OUT]:
        """Yield records, or `(output_tag, record)` for a side output."""


PatternProcessFunction.Context.__module__ = _PUBLIC


@public(_PUBLIC)
class TimedOutPartialMatchHandler(ABC):
    """Inherit from this as well, to have a `PatternProcessFunction` see matches that time out."""

    @abstractmethod
    def process_timed_out_match(
        self, match: Match, ctx: PatternProcessFunction.Context
    ) -> Iterable[Any] | None:
        """Yield records, or `(output_tag, record)` for a side output."""


class MatchTime:
    def __init__(self, timestamp: int, now: int) -> None:
        self._timestamp = timestamp
        self._now = now

    def timestamp(self) -> int:
        return self._timestamp

    def current_processing_time(self) -> int:
        return self._now


class Results(Protocol):
    """The one form in which the matcher calls these functions."""

    reports_timeouts: bool

    def of_match(self, match: Match, time: MatchTime) -> Iterator[Any]: ...

    def of_timeout(self, match: Match, time: MatchTime) -> Iterator[Any]: ...


class Processed:
    def __init__(self, function: Any) -> None:
        self._function = function
        self._on_timeout: Any = getattr(function, "process_timed_out_match", _nothing)
        self.reports_timeouts = self._on_timeout is not _nothing

    def of_match(self, match: Match, time: MatchTime) -> Iterator[Any]:
        yield from self._function.process_match(match, time) or ()

    def of_timeout(self, match: Match, time: MatchTime) -> Iterator[Any]:
        yield from self._on_timeout(match, time) or ()


class Selected:
    def __init__(self, select: Any, timeout_tag: OutputTag | None, on_timeout: Any) -> None:
        self._select, self._timeout_tag = select, timeout_tag
        self._on_timeout = on_timeout.timeout if on_timeout else _nothing
        self.reports_timeouts = timeout_tag is not None

    def of_match(self, match: Match, time: MatchTime) -> Iterator[Any]:
        yield self._select(match)

    def of_timeout(self, match: Match, time: MatchTime) -> Iterator[Any]:
        yield self._timeout_tag, self._on_timeout(match, time.timestamp())


class FlatSelected(Selected):
    def of_match(self, match: Match, time: MatchTime) -> Iterator[Any]:
        yield from self._select(match) or ()

    def of_timeout(self, match: Match, time: MatchTime) -> Iterator[Any]:
        for record in self._on_timeout(match, time.timestamp()) or ():
            yield self._timeout_tag, record


def _nothing(match: Match, detail: Any) -> None:
    """Stands for a missing handler of time-outs, so that the effect analysis can read the call."""
