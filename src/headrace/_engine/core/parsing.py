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
    """Holds records in native memory. Indexing and slicing it makes Python objects of them."""

    timestamps: list[int | None] | None = None
    numbers: Sequence[int] | None = None
    """The line or the offset of each record, if the source has said."""

    def unpacked(self, start: int, stop: int) -> Batch:
        """Return some records as a batch, with any timestamps, keys and origins that they have."""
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
    """Parses input straight into native memory, for a source that feeds compiled code.

    A source gets one through `Source.use_parsers`.
    """

    JSON_VALUES: TypeInformation = PickledBytesTypeInfo()
    """The produced type of a source that uses `json_values`. It is that of any untyped stream."""

    @abstractmethod
    def lines(self, data: bytes) -> Packed | None:
        """Parse UTF-8 text in which each line ends with LF or CRLF into a `str` for each line."""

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
        """Parse lines of separated cells into rows.

        Each line has `width` cells, and field `i` is in cell `places[i]`. The text has no escape,
        and a point is its decimal mark. A cell that equals `null` is None, and so is an empty one
        except in a string. A line of blank cells is not plain, nor is one with a `quote` anywhere
        but around a whole cell. Dates and timestamps are in ISO 8601, without a zone. `decimals`
        may give each field a precision and a scale, which a decimal then has.
        """

    @abstractmethod
    def json_rows(
        self, data: bytes, row_type: RowTypeInfo, max_depth: int, read_odd: ReadOdd | None = None
    ) -> Packed | None:
        """Parse lines that each hold one JSON object into rows. A missing key gives None."""

    @abstractmethod
    def json_values(
        self, data: bytes, max_depth: int, read_odd: ReadOdd | None = None
    ) -> Packed | None:
        """Parse lines into what `json.loads` gives.

        A line is plain if it is like earlier ones.
        """

    @abstractmethod
    def columns(self, batch: Any, row_type: RowTypeInfo) -> Packed | None:
        """Turn a `pyarrow.RecordBatch` into rows. It must have the fields' types, in order."""
