"""How the bytes of files and messages become records."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

from headrace._engine.core.parsing import Parsers
from headrace._engine.core.typeinfo import TypeInformation


class Decoded(NamedTuple):
    """What a batch of messages holds."""

    records: Sequence[Any]
    kept: list[int] | None
    """The index of each record's message, or None if every message gave a record."""
    bad: list[tuple[int, str]]
    """The index of each message that could not be read, and the reason."""


def decode_each(decode: Callable[[Any], Any], messages: Sequence[Any]) -> Decoded:
    """None, as a message or from `decode`, gives no record. A ValueError marks a bad message."""
    records, kept, bad = [], [], []
    for index, message in enumerate(messages):
        try:
            if message is not None and (record := decode(message)) is not None:
                records.append(record)
                kept.append(index)
        except ValueError as error:
            bad.append((index, str(error) or type(error).__name__))
    return Decoded(records, None if len(records) == len(messages) else kept, bad)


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
