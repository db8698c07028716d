"""What the native tier offers to sources: parsers whose records never become Python objects.

A parser returns None for input that is not wholly plain, and the source then reads it in its own
way. So errors, limits and unusual spellings have one home. What a parser does return may be
yielded from `Source.read` in place of a list.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from headrace._engine.core.elements import Batch
from headrace._engine.core.typeinfo import PickledBytesTypeInfo, RowTypeInfo, TypeInformation


class Packed(Sequence[Any]):
    """Records in native memory. Indexing and slicing make objects of them."""

    timestamps: list[int | None] | None = None
    numbers: Sequence[int] | None = None
    """The line or the offset of each record, if the source has said."""

    def unpacked(self, start: int, stop: int) -> Batch:
        """With the timestamps, keys and origins that may be packed beside the records."""
        return Batch(list(self[start:stop]))


class Encoded(ABC):
    """A batch on its way to another process. It is decoded only when its turn comes."""

    __slots__ = ()

    @abstractmethod
    def decoded(self, loads: Callable[[bytes], Any]) -> Batch: ...


class NotPlainError(Exception):
    """The parser is to leave all of its input to the source."""


ReadOdd = Callable[[int, bytes], Any]
"""Gets the index and the bytes of a line that is not plain, and returns its row, or None.

What it has noted is void if the parser then returns None, as it does when such lines are many.
"""


class Parsers(ABC):
    JSON_VALUES: TypeInformation = PickledBytesTypeInfo()
    """The produced type of a source that uses `json_values`. It is that of any untyped stream."""

    @abstractmethod
    def lines(self, data: bytes) -> Packed | None:
        """UTF-8 text in which each line ends with LF or CRLF, as a `str` for each line."""

    @abstractmethod
    def cells(
        self,
        data: bytes,
        row_type: RowTypeInfo,
        separator: str,
        places: Sequence[int],
        width: int,
        null: str | None = None,
        quote: str | None = None,
        read_odd: ReadOdd | None = None,
        decimals: Sequence[tuple[int, ...]] = (),
    ) -> Packed | None:
        """Such lines as rows. Each has `width` cells, and field `i` is in cell `places[i]`.

        The text has no escape, and a point is its decimal mark. A cell that equals `null` is None,
        and so is an empty one but in a string. A line of blank cells is not plain, nor is one with
        a `quote` anywhere but around a whole cell. Dates and timestamps are in ISO 8601, without a
        zone. `decimals` may give each field a precision and a scale, which a decimal then has.
        """

    @abstractmethod
    def json_rows(
        self, data: bytes, row_type: RowTypeInfo, max_depth: int, read_odd: ReadOdd | None = None
    ) -> Packed | None:
        """Such lines, each one JSON object, as rows. A missing key is None."""

    @abstractmethod
    def json_values(
        self, data: bytes, max_depth: int, read_odd: ReadOdd | None = None
    ) -> Packed | None:
        """Such lines, as what `json.loads` gives. A line is plain if it is like earlier records."""

    @abstractmethod
    def columns(self, batch: Any, row_type: RowTypeInfo) -> Packed | None:
        """A `pyarrow.RecordBatch` as rows. It has exactly the fields' types, in their order."""
