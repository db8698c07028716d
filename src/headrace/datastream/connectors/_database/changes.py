"""Rows that stand for changes: which of them delete."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from headrace._engine.core.row import RowKind

RETRACTIONS = RowKind.DELETE, RowKind.UPDATE_BEFORE


class Changes(ABC):
    """Rows on their way to a table, in order.

    An `UPDATE_BEFORE` deletes, since its update may change the key. But if the next row has the
    same key, the two are one update. That keeps the row's other columns, and what refers to it.
    """

    def __init__(self) -> None:
        self._key_places: list[int] = []
        self._before: Sequence[Any] | None = None

    def _add_change(self, kind: RowKind, values: Sequence[Any]) -> None:
        if (before := self._before) and kind not in RETRACTIONS:
            self._before = None if self._key_of(before) == self._key_of(values) else before
        self.end_update()
        if kind is RowKind.UPDATE_BEFORE:
            self._before = values
        else:
            self._append(values, kind is RowKind.DELETE)

    def _key_of(self, values: Sequence[Any]) -> list[Any]:
        return [values[place] for place in self._key_places]

    def end_update(self) -> None:
        """Wait no longer for the row that follows an `UPDATE_BEFORE`."""
        if self._before:
            before, self._before = self._before, None
            self._append(before, True)

    @abstractmethod
    def _append(self, values: Sequence[Any], is_delete: bool) -> None: ...

    @abstractmethod
    def add(self, record: Any) -> None:
        """Raises `BadRecordError`, and then adds nothing."""

    @abstractmethod
    def add_reject(self, data: str, reason: str) -> None:
        """For the table of rejects."""

    @abstractmethod
    def take(self) -> bytes:
        """What has been added since the last call. Such pieces can be joined."""
