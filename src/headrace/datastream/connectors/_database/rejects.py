"""Finds the rows that a server refuses, so that the others can be committed."""

from collections.abc import Callable, Iterator
from typing import TypeVar

T = TypeVar("T")


def refused_among(rows: list[T], write: Callable[[list[T]], str | None]) -> Iterator[tuple[T, str]]:
    """Halve the rows until each that is refused stands alone, and yield those with the reasons.

    `write` writes all of the rows that it is given, or else none and returns the reason.
    """
    if not rows or (reason := write(rows)) is None:
        return
    if len(rows) == 1:
        yield rows[0], reason
        return
    yield from refused_among(rows[: len(rows) // 2], write)
    yield from refused_among(rows[len(rows) // 2 :], write)
