"""Buckets that follow from values beside each record, which lets compiled code write to them."""

from array import array
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

from headrace._engine.core.columns import Column, Encoding
from headrace.datastream.connectors._buckets import BucketAssigner


class Partitions(BucketAssigner):
    """For a sink that is given pairs: a record, and a tuple of `count` strings or Nones."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self._count = count

    def folder_of(self, values: Sequence[str | None]) -> str:
        raise NotImplementedError

    def get_bucket_id(self, element: Any, context: BucketAssigner.Context) -> str:
        return self.folder_of(element[1])

    def encoding(self, lines: Encoding | None) -> Encoding | None:
        """A column of lines, and then one for each value."""
        if lines is None or lines.classes != (bytes,):
            return None
        encode = lines.encode
        return Encoding(
            lambda pair, timestamp: (*encode(pair[0], timestamp), *pair[1]),
            (bytes,) * (1 + self._count),
        )

    def split(self, columns: Sequence[Column]) -> Iterator[tuple[str, Column]]:
        """Each bucket's id, with its lines."""
        lines, *values = columns
        groups: dict[tuple[Any, ...], list[bytes]] = {}
        if all(map(_is_uniform, values)):
            yield (
                self.folder_of([each.data[: _first_size(each)].decode() for each in values]),
                lines,
            )
            return
        keys = zip(*(each.to_list() for each in values), strict=True)
        for key, line in zip(keys, lines.to_list(), strict=True):
            groups.setdefault(key, []).append(line)
        for key, group in groups.items():
            ends = array("q", accumulate(map(len, group), initial=0))
            texts = [None if each is None else each.decode() for each in key]
            yield self.folder_of(texts), Column(bytes, b"".join(group), ends)


def _first_size(column: Column) -> int:
    assert column.offsets is not None
    return column.offsets[1]


def _is_uniform(column: Column) -> bool:
    size, count = _first_size(column), len(column)
    if column.present is not None or not size or column.data != column.data[:size] * count:
        return False
    return column.offsets == _multiples(size, 1 << count.bit_length())[: count + 1]


@lru_cache(16)
def _multiples(size: int, count: int) -> "array[int]":
    return array("q", range(0, size * count, size))
