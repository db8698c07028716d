"""BATCH mode's order: broadcast input first, and keyed input by timestamp."""

from collections.abc import Iterator
from itertools import groupby, repeat
from operator import itemgetter
from typing import Any

from headrace._engine.core.clock import MIN_TIMESTAMP
from headrace._engine.core.elements import Batch
from headrace._engine.core.parsing import Packed
from headrace._engine.core.places import NO_ORIGIN


class HeldInput:
    """Keeps a task's whole input in memory until it has ended."""

    def __init__(self, broadcast_input: int | None, by_time: bool) -> None:
        self._broadcast_input = broadcast_input
        self._by_time = by_time
        self._first: list[tuple[int, Batch]] = []
        self._rest: list[tuple[int, Batch]] = []

    def add(self, input_index: int, batch: Batch) -> None:
        if isinstance(batch.values, Packed):
            batch = batch.values.unpacked(0, len(batch))
        is_broadcast = input_index == self._broadcast_input
        (self._first if is_broadcast else self._rest).append((input_index, batch))

    def in_order(self) -> Iterator[tuple[int, Batch]]:
        first, rest, self._first, self._rest = self._first, self._rest, [], []
        yield from first
        if not self._by_time:
            yield from rest
            return
        records: list[tuple[tuple[int, bool], Any, Any, Any, int]] = []
        for input_index, batch in rest:
            shape = repeat((input_index, batch.keys is not None))
            columns = batch.values, batch.timestamps or repeat(None), batch.keys or repeat(None)
            records += zip(shape, *columns, batch.origins or repeat(NO_ORIGIN), strict=False)
        rest.clear()
        records.sort(key=lambda record: MIN_TIMESTAMP if record[2] is None else record[2])
        for (input_index, has_keys), run in groupby(records, itemgetter(0)):
            _, values, timestamps, keys, origins = map(list, zip(*run, strict=True))
            yield input_index, Batch(values, timestamps, keys if has_keys else None, None, origins)
