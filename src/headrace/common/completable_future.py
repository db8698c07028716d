"""An answer that may still be on its way."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

__all__ = ["CompletableFuture"]

T = TypeVar("T")


class CompletableFuture(Generic[T]):
    """`resolve` waits for `awaited`, and gives the answer or raises."""

    def __init__(self, awaited: Future[Any], resolve: Callable[[], T]) -> None:
        self._awaited = awaited
        self._resolve = resolve

    @staticmethod
    def _of(value: T) -> "CompletableFuture[T]":
        done: Future[T] = Future()
        done.set_result(value)
        return CompletableFuture(done, done.result)

    def cancel(self) -> bool:
        """What was asked is already under way, so this returns False."""
        return False

    def cancelled(self) -> bool:
        return False

    def done(self) -> bool:
        return self._awaited.done()

    def result(self) -> T:
        """Wait for the answer."""
        return self._resolve()

    def exception(self) -> Exception | None:
        """What `result` would raise now. Does not wait."""
        try:
            if self.done():
                self.result()
        except Exception as error:
            return error
        return None

    def __str__(self) -> str:
        return f"CompletableFuture({'done' if self.done() else 'not done'})"
