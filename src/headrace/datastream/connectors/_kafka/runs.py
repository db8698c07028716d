"""Messages that compiled code has read, with the methods that the source uses of the library's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from headrace._engine.core.text import Joined


class _Message:
    def __init__(self, topic: str | None, partition: int, offset: int) -> None:
        self._topic, self._partition, self._offset = topic, partition, offset

    def topic(self) -> str | None:
        return self._topic

    def partition(self) -> int:
        return self._partition

    def offset(self) -> int:
        return self._offset


class ErrorEvent(_Message):
    def __init__(self, topic: str | None, partition: int, offset: int, error: Any) -> None:
        super().__init__(topic, partition, offset)
        self._error = error

    def error(self) -> Any:
        return self._error


class _CopiedMessage(_Message):
    def __init__(self, run: "CopiedRun", index: int) -> None:
        super().__init__(run.topic, run.partition, run.offsets[index])
        self._values, self._index = run.values, index

    def error(self) -> None:
        return None

    def value(self) -> Any:
        return self._values[self._index]

    def __len__(self) -> int:
        return max(self._values.sizes[self._index], 0)


@dataclass
class CopiedRun:
    """Messages that follow each other in one partition, without their keys and headers."""

    topic: str
    partition: int
    values: Joined
    offsets: Sequence[int]
    event_times: Sequence[int | None]

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, index: int) -> Any:
        return _CopiedMessage(self, index)

    def __delitem__(self, last: slice) -> None:
        """Drop the messages from `last.start` on."""
        count = last.start
        self.values = self.values.first(count)
        self.offsets, self.event_times = self.offsets[:count], self.event_times[:count]
