"""A source of whole numbers."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

from headrace._engine.core.arguments import require_int
from headrace._engine.core.reruns import InputPart, InputRange
from headrace._engine.core.sources import Source
from headrace._engine.core.typeinfo import TypeInformation, Types
from headrace.common.constants import MAX_LONG_VALUE, MIN_LONG_VALUE

__all__ = ["NumberSequenceSource"]

_BLOCK_RECORDS = 4096


class NumberSequenceSource(Source):
    """Emits the numbers from `start` to `end`, including both. Each subtask has one range."""

    emits_fresh_records = True
    can_be_sampled = True

    def __init__(self, start: int, end: int) -> None:
        self._start = require_int("NumberSequenceSource", start, MIN_LONG_VALUE, MAX_LONG_VALUE)
        self._end = require_int("NumberSequenceSource", end, MIN_LONG_VALUE, MAX_LONG_VALUE)
        if end < start:
            raise ValueError(f"NumberSequenceSource() counts up, so not from {start} to {end}")

    def get_produced_type(self) -> TypeInformation:
        return Types.LONG()

    def can_grow(self) -> bool:
        return False

    def get_location(self) -> str:
        return f"the numbers from {self._start} to {self._end}"

    def get_input_parts(self, positions: Mapping[str, Any] | None) -> list[InputPart]:
        return [InputRange("numbers", f"some of {self.get_location()}", self._start, self._end + 1)]

    def list_splits(self, parallelism: int) -> list[str]:
        each, extra = divmod(self._end + 1 - self._start, parallelism)
        edges = [self._start + n * each + min(n, extra) for n in range(parallelism + 1)]
        return [f"{first}..{end - 1}" for first, end in pairwise(edges) if first < end]

    def get_share_read(self, split: str, position: int | None) -> float:
        first, last = map(int, split.split(".."))
        return 0 if position is None else (position - first) / (last + 1 - first)

    def read(self, split: str, position: int | None) -> Iterator[tuple[list[Any], int]]:
        first, last = map(int, split.split(".."))
        for start in range(first if position is None else position, last + 1, _BLOCK_RECORDS):
            stop = min(start + _BLOCK_RECORDS, last + 1)
            yield list(range(start, stop)), stop
