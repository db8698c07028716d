"""Records for a sink, as columns of bytes and numbers that compiled code has made of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from headrace._engine.core.naming import public

_PUBLIC = "headrace.datastream.connectors.base"
ITEM_FORMATS: dict[type, str] = {bytes: "B", int: "q", float: "d", bool: "?"}


@public(_PUBLIC)
@dataclass(frozen=True)
class Encoding:
    """Says how a sink's records become columns, without an object for any record or value.

    `encode` takes a record and its timestamp, and returns a tuple with an item for each of the
    `classes`, which may be `bytes`, `int`, `float` and `bool`. An item may be None, and a `str`
    stands for its UTF-8. The function is only ever run as machine code, and it can have no side
    effect. Where it raises or does not compile, `SinkWriter.write` gets the record instead.
    """

    encode: Callable[[Any, int | None], tuple[Any, ...]]
    classes: tuple[type, ...]

    def __post_init__(self) -> None:
        if not self.classes or not all(each in ITEM_FORMATS for each in self.classes):
            raise TypeError(
                f"Encoding() needs classes among bytes, int, float and bool, not {self.classes!r}"
            )


@public(_PUBLIC)
@dataclass(frozen=True)
class Column:
    """Holds one item of each of several records, laid out much as in Arrow.

    `data` holds the items one after another: numbers in 64 bits each, and booleans in a byte each.
    Item `i` of a column of `bytes` is `data[offsets[i] : offsets[i + 1]]`, and other columns have
    no `offsets`. If any item is None, `present` has a byte for each item, which is 0 for those.
    Such an item is empty or zero in `data`.
    """

    item_class: type
    data: bytes
    offsets: Sequence[int] | None = None
    present: bytes | None = None

    def __len__(self) -> int:
        return len(self._numbers()) if self.offsets is None else len(self.offsets) - 1

    def to_list(self) -> list[Any]:
        """Return the items as Python objects."""
        data = self.data
        items: list[Any]
        if self.offsets is None:
            items = self._numbers().tolist()
        else:
            items = [data[start:stop] for start, stop in pairwise(self.offsets)]
        if self.present is None:
            return items
        return [item if there else None for item, there in zip(items, self.present, strict=True)]

    def _numbers(self) -> Any:
        return memoryview(self.data).cast(ITEM_FORMATS[self.item_class])  # type: ignore[call-overload]


def line_encoding(spell: Callable[[Any], str], end: str = "\n", start: str = "") -> Encoding:
    """One column, whose `data` is the text of a line for each record."""
    return Encoding(lambda record, _: (f"{start}{spell(record)}{end}",), (bytes,))
