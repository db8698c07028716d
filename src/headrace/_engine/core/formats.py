"""How the bytes of files and messages become records."""

import sys
from abc import ABC, abstractmethod
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

from headrace._engine.core.bad_records import BadRecord
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.generics import Generic, T_co
from headrace._engine.core.parsing import Parsers
from headrace._engine.core.sources import Reading
from headrace._engine.core.typeinfo import TypeInformation

MAX_RECORD_SIZE = 2**24
"""The default limit of every file format."""
SKIPPING_BYTES = 2**20
"""How much of a refused line is read at a time, in search of its end."""
# Blocks are small at first, so that a reader with many files soon learns which one is furthest
# behind, and slow functions downstream still meet checkpoints early.
FIRST_BLOCK_BYTES = 2**10
FULL_BLOCK_BYTES = 2**16
FULL_PACKED_BYTES = 2**18

SHOWN_OF_LONG_LINE = 1000
ZSTD_MODULE = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
UTF_16_MARKS = BOM_UTF16_LE, BOM_UTF16_BE


class BadValueError(BadRecordError):
    """One column of a record does not fit its type."""

    column: str | None = None
    value: Any = None


def bad_record_of(error: Exception, **details: Any) -> BadRecord:
    if isinstance(error, BadValueError):
        details.update(column=error.column, value=error.value)
    return BadRecord(str(error) or type(error).__name__, **details)


def is_storage_failure(error: Exception) -> bool:
    """Libraries also raise OSError for damaged data, but with neither of these details."""
    return isinstance(error, OSError) and bool(error.errno or error.filename)


def holds_back_record(file: Any) -> bool:
    """For a format whose file ends inside a record: whether to stop before that record.

    That is so while a file in a watched folder may still grow. The format is then called again,
    with the last position that it yielded.
    """
    return hasattr(file, "holds_back_record") and bool(file.holds_back_record())


def waits_for_rest(file: Any) -> bool:
    """For a format whose file is plainly cut short: whether to stop without an error.

    That is so in a watched folder, where the format is called again once the file has grown.
    """
    return hasattr(file, "waits_for_rest") and bool(file.waits_for_rest())


class Decoded(NamedTuple):
    """What a batch of messages holds."""

    records: Sequence[Any]
    kept: list[int] | None
    """The index of each record's message, or None if every message gave a record."""
    bad: list[tuple[int, BadRecord]]
    """The index of each message that could not be read, and what is wrong with it."""


def decode_each(decode: Callable[[Any], Any], messages: Sequence[Any]) -> Decoded:
    """None, as a message or from `decode`, gives no record. A ValueError marks a bad message."""
    records, kept, bad = [], [], []
    for index, message in enumerate(messages):
        try:
            if message is not None and (record := decode(message)) is not None:
                records.append(record)
                kept.append(index)
        except ValueError as error:
            bad.append((index, bad_record_of(error, raw=message)))
    return Decoded(records, None if len(records) == len(messages) else kept, bad)


class FileFormat(ABC, Generic[T_co]):
    """Reads the records of one file, from its start or from a checkpointed position."""

    _parsers: Parsers | None = None
    """May change between two batches."""

    _unpacks_itself = False
    """Whether compression lies inside the file, whatever its name ends with."""

    @abstractmethod
    def get_produced_type(self) -> TypeInformation:
        """Return the type that every record already has."""

    @abstractmethod
    def read(self, file: BinaryIO, path: str, position: Any) -> Iterator[Reading]:
        """Yield what `Source.read` yields, until the seekable `file` ends.

        `position` is None at the start. Positions go into checkpoints, so they are built of plain
        Python values. `path` is for messages. Raise only for damage that cannot be stepped over.
        """
