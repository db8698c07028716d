"""An answer that may still be on its way."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

__all__ = ["CompletableFuture"]

T = TypeVar("T")


class CompletableFuture(Generic[T]):
    """Stands for the answer to a request of a `JobClient`, which may not be ready yet."""

    def __init__(self, awaited: Future[Any], resolve: Callable[[], T]) -> None:
        self._awaited = awaited
        self._resolve = resolve

    @staticmethod
    def _of(value: T) -> "CompletableFuture[T]":
        done: Future[T] = Future()
        done.set_result(value)
        return CompletableFuture(done, done.result)

    def cancel(self) -> bool:
        """Return False, because the request is already under way and cannot be withdrawn."""
        return False

    def cancelled(self) -> bool:
        """Return False, because a request can never be cancelled."""
        return False

    def done(self) -> bool:
        """Return whether the answer is ready, without waiting for it."""
        return self._awaited.done()

    def result(self) -> T:
        """Wait for the answer and return it, or raise the error with which the request failed."""
        return self._resolve()

    def exception(self) -> Exception | None:
        """Return the error that `result` would raise now, or None. This does not wait."""
        try:
            if self.done():
                self.result()
        except Exception as error:
            return error
        return None

    def __str__(self) -> str:
        return f"CompletableFuture({'done' if self.done() else 'not done'})"
