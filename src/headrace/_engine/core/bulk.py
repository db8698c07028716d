"""How records become a file that is only valid once it is whole."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, BinaryIO

from headrace._engine.core.columns import Column, Encoding
from headrace._engine.core.typeinfo import TypeInformation


class BulkWriter(ABC):
    """Writes one file. If the job fails, it is dropped without a call to `finish`."""

    @abstractmethod
    def write(self, records: list[Any]) -> None:
        """The list is never empty. It and its records are the writer's to keep."""

    def write_columns(self, columns: Sequence[Column]) -> None:
        """Records in the encoding of the writer's factory, if that has one."""
        raise NotImplementedError

    def finish(self) -> None:
        """Write what is held back, and any footer."""


class BulkWriterFactory(ABC):
    """Describes a file format, such as Parquet, for `FileSink.for_bulk_format`."""

    # A format that compresses inside the file has a setting of its own for that.
    _compresses_itself = False

    _suffix = ""
    """What the names of its files end with, unless the sink is given other names."""

    def _encoding(self) -> Encoding | None:
        """See `SinkWriter.get_encoding`."""
        return None

    @abstractmethod
    def _create(self, stream: BinaryIO, record_type: TypeInformation) -> BulkWriter:
        """Begin a file. `stream` has `write` and `tell`, cannot seek, and is closed by the sink."""
