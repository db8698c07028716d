"""What decides whether an event fits a step of a pattern."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Protocol

from headrace._engine.core.functions import Function
from headrace._engine.core.naming import public


@public("headrace.cep")
class IterativeCondition(Function, ABC):
    """Decides whether an event fits a step, and can see what the match has taken so far."""

    class Context(Protocol):
        """Tells a condition about the partial match that the event would extend."""

        def get_events_for_pattern(self, name: str) -> list[Any]:
            """Return the events that the step of this name has taken, with the oldest first."""

        def timestamp(self) -> int:
            """Return the time of the event that is being tested, in milliseconds."""

    @abstractmethod
    def filter(self, value: Any, ctx: "IterativeCondition.Context") -> bool:
        """Return whether the event fits."""


IterativeCondition.Context.__module__ = IterativeCondition.__module__


@public("headrace.cep")
class SimpleCondition(Function, ABC):
    """Decides whether an event fits a step, from the event alone."""

    @abstractmethod
    def filter(self, value: Any) -> bool:
        """Return whether the event fits."""

    @staticmethod
    def of(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """Return the function, since `where` takes a plain function too."""
        return function


class Test(Protocol):
    """The one form in which the matcher calls every condition."""

    def holds(self, event: Any, context: Any) -> bool: ...

    def may_hold(self, event: Any) -> bool:
        """False only if it holds for no partial match."""


class Constant:
    def __init__(self, answer: bool) -> None:
        self._answer = answer

    def holds(self, event: Any, context: Any) -> bool:
        return self._answer

    def may_hold(self, event: Any) -> bool:
        return self._answer


ALWAYS, NEVER = Constant(True), Constant(False)


class OfEvent:
    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._of_event = function

    def holds(self, event: Any, context: Any) -> bool:
        return bool(self._of_event(event))

    def may_hold(self, event: Any) -> bool:
        return bool(self._of_event(event))


class OfMatch:
    def __init__(self, function: Callable[[Any, Any], Any]) -> None:
        self._of_match = function

    def holds(self, event: Any, context: Any) -> bool:
        return bool(self._of_match(event, context))

    def may_hold(self, event: Any) -> bool:
        return True


class Both:
    def __init__(self, first: Test, second: Test) -> None:
        self._first, self._second = first, second

    def holds(self, event: Any, context: Any) -> bool:
        return self._first.holds(event, context) and self._second.holds(event, context)

    def may_hold(self, event: Any) -> bool:
        return self._first.may_hold(event) and self._second.may_hold(event)


class Either:
    def __init__(self, first: Test, second: Test) -> None:
        self._first, self._second = first, second

    def holds(self, event: Any, context: Any) -> bool:
        return self._first.holds(event, context) or self._second.holds(event, context)

    def may_hold(self, event: Any) -> bool:
        return self._first.may_hold(event) or self._second.may_hold(event)
