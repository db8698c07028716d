"""How a file's bytes become records."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, BinaryIO

from headrace._engine.core.parsing import Parsers
from headrace._engine.core.typeinfo import TypeInformation


class FileFormat(ABC):
    """Reads the records of one file, from its start or from a checkpointed position."""

    _parsers: Parsers | None = None
    """May change between two batches."""

    @abstractmethod
    def get_produced_type(self) -> TypeInformation:
        """The type that every record already has."""

    @abstractmethod
    def read(self, file: BinaryIO, path: str, position: Any) -> Iterator[tuple[list[Any], Any]]:
        """Yield `(records, position after them)` until the seekable `file` ends.

        `position` is None at the start. Positions go into checkpoints, so they are built of plain
        Python values. `path` is for messages.
        """
