"""A source that makes records up, at a chosen rate."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from headrace._engine.core.arguments import (
    describe,
    require_instance,
    require_int,
    require_parameters,
)
from headrace._engine.core.reruns import InputPart
from headrace._engine.core.sources import Reading, Source
from headrace._engine.state.copying import isolate
from headrace.datastream.connectors._rerun_collections import generated_parts

__all__ = ["DataGeneratorSource"]

_BLOCK_RECORDS = 256
_CATCH_UP_SECONDS = 0.1


class DataGeneratorSource(Source):
    """Emits `generator_function(index)` for each index from 0, `count` times or without end.

    A split takes every n-th index, where n is the parallelism of the first start. The rate is that
    of all splits together. Results are exactly once if an index always gives the same record.
    """

    emits_fresh_records = True

    def __init__(
        self,
        generator_function: Callable[[int], Any],
        count: int | None = None,
        records_per_second: float | None = None,
    ) -> None:
        call = "DataGeneratorSource"
        if not callable(generator_function):
            raise TypeError(f"{call}() needs a function, not {describe(generator_function)}")
        require_parameters(call, generator_function, "index")
        self._generate = generator_function
        self._count = None if count is None else require_int(call, count, 0)
        self._rate = math.inf
        if records_per_second is not None:
            self._rate = require_instance(call, records_per_second, int, float)
        if not self._rate > 0:
            raise ValueError(f"{call}() needs a positive rate, not {records_per_second}")
        self._restored_splits = 0

    def is_bounded(self) -> bool:
        return self._count is not None

    def can_grow(self) -> bool:
        return False

    def has_finite_splits(self) -> bool:
        return False  # they take turns, since each has its share of the rate

    def get_poll_interval(self) -> int:
        return 1 if self._rate > 100 else 5

    def check_resume(self, positions: Mapping[str, Any], finished: frozenset[str]) -> None:
        self._restored_splits = len(positions) + len(finished)

    def get_input_parts(self, positions: Mapping[str, Any] | None) -> list[InputPart] | None:
        return generated_parts(self._generate, self._count) if self._count else []

    def list_splits(self, parallelism: int) -> list[str]:
        splits = self._restored_splits or parallelism
        return [f"{first} of {splits}" for first in range(splits)]

    def read(self, split: str, position: int | None) -> Iterator[Reading]:
        first, step = map(int, split.split(" of "))
        index = first if position is None else position
        end = math.inf if self._count is None else self._count
        seconds_each = step / self._rate
        due = time.monotonic() + first / self._rate
        while index < end:
            now = time.monotonic()
            due = max(due, now - _CATCH_UP_SECONDS)  # a stall is not made up for by a burst
            wanted = (now - due) // seconds_each + 1 if seconds_each else _BLOCK_RECORDS
            stop = int(min(index + int(min(wanted, _BLOCK_RECORDS)) * step, end))
            records = [isolate(self._generate(each)) for each in range(index, stop, step)]
            index += len(records) * step
            due += len(records) * seconds_each
            yield records, index
