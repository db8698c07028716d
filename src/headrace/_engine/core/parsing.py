"""What the native tier offers to sources: parsers whose records never become Python objects.

A parser returns None for input that is not wholly plain, and the source then reads it in its own
way. So errors, limits and unusual spellings have one home. What a parser does return may be
yielded from `Source.read` in place of a list.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any


class Packed(Sequence[Any]):
    """Records in native memory. Indexing and slicing make objects of them."""


class Parsers(ABC):
    @abstractmethod
    def lines(self, data: bytes) -> Packed | None:
        """UTF-8 text in which each line ends with LF or CRLF, as a `str` for each line."""
