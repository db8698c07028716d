"""Functions that wait on something outside the job, and when to try them again."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from headrace._engine.core.arguments import describe, require_instance, require_int, shorten
from headrace._engine.core.functions import Function
from headrace._engine.core.generics import IN, Generic, R

_ResultTest = Callable[[list[R]], bool] | None
_ErrorTest = Callable[[Exception], bool] | None


class AsyncFunction(Function, Generic[IN, R]):
    """Turns each record into results with a coroutine, so that calls can overlap.

    Apply it with `AsyncDataStream`. It has no keyed state. Its type arguments are those of the
    input and the output.
    """

    @abstractmethod
    async def async_invoke(self, value: IN) -> list[R]:
        """Return a list of the results for `value`, which may be empty."""

    def timeout(self, value: IN) -> list[R]:
        """Return the results for a call that took too long. By default the job fails."""
        raise TimeoutError(f"async_invoke timed out on {shorten(value)}")


class AsyncRetryPredicate(ABC, Generic[R]):
    """Says which results and exceptions of a call make it worth another try."""

    @abstractmethod
    def result_predicate(self) -> _ResultTest[R]:
        """Return a test that is true for results to retry, or None to accept them all."""

    @abstractmethod
    def exception_predicate(self) -> _ErrorTest:
        """Return a test that is true for exceptions to retry, or None to retry none."""


class AsyncRetryStrategy(ABC, Generic[R]):
    """Says how often and how soon a call is tried again. Start from a static method."""

    @abstractmethod
    def can_retry(self, current_attempts: int) -> bool:
        """Return whether another try may follow after this many."""

    @abstractmethod
    def get_backoff_time_millis(self, current_attempts: int) -> int:
        """Return how many milliseconds to wait after this many tries."""

    @abstractmethod
    def get_retry_predicate(self) -> AsyncRetryPredicate[R]:
        """Return the tests that say which outcomes are retried."""

    @staticmethod
    def no_restart() -> AsyncRetryStrategy[Any]:
        """Return a strategy that never retries."""
        return NO_RETRY_STRATEGY

    @staticmethod
    def fixed_delay(
        max_attempts: int,
        backoff_time_millis: int,
        result_predicate: _ResultTest[R],
        exception_predicate: _ErrorTest,
    ) -> AsyncRetryStrategy[R]:
        """Retry up to `max_attempts` times, after the same wait each time."""
        return FixedDelayRetryStrategy(
            max_attempts, backoff_time_millis, result_predicate, exception_predicate
        )

    @staticmethod
    def exponential_backoff(
        max_attempts: int,
        initial_delay: int,
        max_retry_delay: int,
        multiplier: float,
        result_predicate: _ResultTest[R],
        exception_predicate: _ErrorTest,
    ) -> AsyncRetryStrategy[R]:
        """Retry up to `max_attempts` times, after a wait that grows by `multiplier`."""
        return ExponentialBackoffDelayRetryStrategy(
            max_attempts,
            initial_delay,
            max_retry_delay,
            multiplier,
            result_predicate,
            exception_predicate,
        )


class RetryPredicate(AsyncRetryPredicate[R]):
    """Makes a retry predicate from two functions, either of which may be None."""

    def __init__(self, result_predicate: _ResultTest[R], exception_predicate: _ErrorTest) -> None:
        for test in (result_predicate, exception_predicate):
            if test is not None and not callable(test):
                raise TypeError(f"RetryPredicate() needs a callable or None, not {describe(test)}")
        self._on_result = result_predicate
        self._on_error = exception_predicate

    def result_predicate(self) -> _ResultTest[R]:
        return self._on_result

    def exception_predicate(self) -> _ErrorTest:
        return self._on_error


class NoRetryStrategy(AsyncRetryStrategy[R]):
    """Accepts the first outcome of every call, and never retries."""

    def can_retry(self, current_attempts: int) -> bool:
        return False

    def get_backoff_time_millis(self, current_attempts: int) -> int:
        return -1

    def get_retry_predicate(self) -> AsyncRetryPredicate[R]:
        return RetryPredicate(None, None)


class _LimitedRetries(AsyncRetryStrategy[R]):
    def __init__(self, call: str, max_attempts: int, predicate: RetryPredicate[R]) -> None:
        self._max_attempts = require_int(call, max_attempts, 1)
        self._predicate = predicate

    def can_retry(self, current_attempts: int) -> bool:
        return current_attempts <= self._max_attempts

    def get_retry_predicate(self) -> AsyncRetryPredicate[R]:
        return self._predicate


class FixedDelayRetryStrategy(_LimitedRetries[R]):
    """Waits the same time before each retry."""

    def __init__(
        self,
        max_attempts: int,
        backoff_time_millis: int,
        result_predicate: _ResultTest[R],
        exception_predicate: _ErrorTest,
    ) -> None:
        call = "AsyncRetryStrategy.fixed_delay"
        super().__init__(call, max_attempts, RetryPredicate(result_predicate, exception_predicate))
        self._delay_ms = require_int(call, backoff_time_millis, 1)

    def get_backoff_time_millis(self, current_attempts: int) -> int:
        return self._delay_ms


class ExponentialBackoffDelayRetryStrategy(_LimitedRetries[R]):
    """Waits longer before each retry, up to a limit."""

    def __init__(
        self,
        max_attempts: int,
        initial_delay: int,
        max_retry_delay: int,
        multiplier: float,
        result_predicate: _ResultTest[R],
        exception_predicate: _ErrorTest,
    ) -> None:
        call = "AsyncRetryStrategy.exponential_backoff"
        super().__init__(call, max_attempts, RetryPredicate(result_predicate, exception_predicate))
        self._initial_ms = require_int(call, initial_delay, 1)
        self._max_ms = require_int(call, max_retry_delay, 1)
        if not require_instance(call, multiplier, float, int) > 0:
            raise ValueError(f"{call}() needs a multiplier above 0, not {multiplier}")
        self._multiplier = multiplier

    def get_backoff_time_millis(self, current_attempts: int) -> int:
        # Nothing is remembered between calls: all the records in flight share one strategy.
        delay_ms = self._initial_ms
        for _ in range(current_attempts - 1):
            delay_ms = int(min(delay_ms * self._multiplier, self._max_ms))
        return delay_ms


NO_RETRY_STRATEGY: AsyncRetryStrategy[Any] = NoRetryStrategy()


def empty_result_predicate(result: list[Any] | None) -> bool:
    """Retry a call that returned nothing."""
    return not result


def has_exception_predicate(error: BaseException | None) -> bool:
    """Retry a call that raised anything."""
    return error is not None


def exception_type_predicate(
    error: BaseException | None, expected_error_type: type[BaseException]
) -> bool:
    """Retry a call that raised this type. Bind the type with `functools.partial`."""
    return isinstance(error, expected_error_type)
