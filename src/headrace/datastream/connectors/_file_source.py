"""A source in which each file is a split."""

import os
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from typing import Any, BinaryIO, Self

from headrace._engine.core.arguments import describe, require_instance, require_path
from headrace._engine.core.durations import Duration, to_millis
from headrace._engine.core.errors import (
    BadRecordError,
)
from headrace._engine.core.extras import import_extra
from headrace._engine.core.formats import ZSTD_MODULE, FileFormat, is_storage_failure
from headrace._engine.core.log import count_of, log
from headrace._engine.core.parsing import Parsers
from headrace._engine.core.sources import Reading, Source
from headrace._engine.core.typeinfo import TypeInformation
from headrace._engine.storage.uris import absolute
from headrace.datastream.connectors._input_files import (
    extension,
    files_at,
    identify,
    open_input,
    require_readable,
)

_DECOMPRESSORS = {
    ".gz": "gzip",
    ".gzip": "gzip",
    ".bz2": "bz2",
    ".xz": "lzma",
    ".zst": ZSTD_MODULE,
    ".zstd": ZSTD_MODULE,
}


class BulkFormat(FileFormat):
    """A format that reads a file in batches of columns, such as Parquet."""


@dataclass
class FileSource(Source):
    """Files, and the files in folders at any depth. Names that start with `.` or `_` are skipped.

    A position is the format's own, with the size that the file had and a checksum of its start.
    """

    _format: FileFormat
    _paths: tuple[str, ...]
    _discovery_ms: int | None = None
    splits_in_time_order: bool = False
    _emits_fresh_records = True
    _may_be_sampled = True

    @staticmethod
    def for_record_stream_format(
        stream_format: FileFormat, *paths: str | os.PathLike[str]
    ) -> "FileSourceBuilder":
        return _builder("for_record_stream_format", stream_format, paths)

    @staticmethod
    def for_bulk_file_format(
        bulk_format: FileFormat, *paths: str | os.PathLike[str]
    ) -> "FileSourceBuilder":
        return _builder("for_bulk_file_format", bulk_format, paths)

    def _use_parsers(self, parsers: Parsers | None) -> None:
        self._format._parsers = parsers

    def is_bounded(self) -> bool:
        return self._discovery_ms is None

    def has_finite_splits(self) -> bool:
        return True

    def get_discovery_interval(self) -> int | None:
        return self._discovery_ms

    def get_produced_type(self) -> TypeInformation:
        return self._format.get_produced_type()

    def get_location(self) -> str:
        return f"the input {', '.join(sorted(self._paths))}"

    def list_splits(self, parallelism: int) -> dict[str, int]:
        sizes: dict[str, int] = {}
        for path in self._paths:
            sizes.update(files_at(path, is_watched=not self.is_bounded()))
        for path, size in sizes.items():
            require_readable(path, size)
            self._decompressor(path)
        if not sizes and self.is_bounded():
            log.warning("%s has no files, other than hidden ones", self.get_location())
        return sizes

    def check_resume(self, positions: Mapping[str, Any], finished: frozenset[str]) -> None:
        for path, position in positions.items():
            with open_input(path, position) as file:
                identify(file, path, position)
        if not (self.is_bounded() and positions):
            return
        if new := sorted(self.list_splits(1).keys() - positions.keys() - finished):
            log.warning(
                "%s came after the job first started and will not be read, such as %s. "
                "monitor_continuously() reads new files",
                count_of(len(new), "file"),
                new[0],
            )

    def _share_read(self, split: str, position: Any) -> float:
        return self._shares.get(split, 0)

    @cached_property
    def _shares(self) -> dict[str, float]:
        """How far each open file has been read."""
        return {}

    def read(self, split: str, position: Any) -> Iterator[Reading]:
        with open_input(split, position) as file:
            identity = identify(file, split, position)
            for reading in self._decode(file, split, position and position[0]):
                records, after = reading[0], (reading[1], *identity)
                if not file.closed:
                    self._shares[split] = min(file.tell() / max(identity[0], 1), 1)
                yield (records, after, reading[2]) if len(reading) == 3 else (records, after)
            self._shares.pop(split, None)
            # A file that was cut or overwritten meanwhile would seem to have simply ended.
            identify(file, split, (None, *identity))

    def _place_of(self, split: str, number: int | None) -> str:
        return split if number is None else f"{split}, line {number}"

    def _decode(self, file: BinaryIO, path: str, position: Any) -> Iterator[Reading]:
        file.seek(0)
        if (library := self._decompressor(path)) is None:
            yield from self._format.read(file, path, position)
            return
        own_errors = (getattr(library, name, OSError) for name in ("LZMAError", "ZstdError"))
        damage: tuple[type[Exception], ...] = (OSError, EOFError, zlib.error, *own_errors)
        try:
            with library.open(file) as unpacked:
                yield from self._format.read(unpacked, path, position)
        except damage as error:
            if is_storage_failure(error):
                raise
            raise BadRecordError(f"{path} cannot be unpacked: {error}") from None

    def _decompressor(self, path: str) -> Any:
        if self._format._unpacks_itself or not (name := _DECOMPRESSORS.get(extension(path))):
            return None
        return import_extra(name, "zstd", path) if name == ZSTD_MODULE else import_module(name)


def _builder(
    call: str, file_format: FileFormat, paths: tuple[str | os.PathLike[str], ...]
) -> "FileSourceBuilder":
    if not isinstance(file_format, FileFormat):
        raise TypeError(
            f"{call}() needs a format, such as StreamFormat.text_line_format() or a "
            f"CsvReaderFormat, not {describe(file_format)}"
        )
    if not paths or not all(require_path(call, each) for each in paths):
        raise ValueError(f"{call}() needs the path of a file or a folder")
    return FileSourceBuilder(FileSource(file_format, tuple(map(absolute, paths))))


class FileEnumeratorProvider:
    """No effect: a file always has one reader."""

    @staticmethod
    def default_splittable_file_enumerator() -> "FileEnumeratorProvider":
        return FileEnumeratorProvider()

    @staticmethod
    def default_non_splittable_file_enumerator() -> "FileEnumeratorProvider":
        return FileEnumeratorProvider()


class FileSplitAssignerProvider:
    """No effect: files are shared out by size."""

    @staticmethod
    def locality_aware_split_assigner() -> "FileSplitAssignerProvider":
        return FileSplitAssignerProvider()


class FileSourceBuilder:
    def __init__(self, source: FileSource) -> None:
        self._source = source

    def monitor_continuously(self, discovery_interval: Duration) -> Self:
        """Keep looking for new files, this often. Each is read once, so it must appear whole."""
        interval_ms = to_millis("monitor_continuously", discovery_interval)
        if interval_ms <= 0:
            raise ValueError(
                f"monitor_continuously() needs a positive interval, not {interval_ms} ms"
            )
        self._source._discovery_ms = interval_ms
        return self

    def process_static_file_set(self) -> Self:
        """Read the files that are there at the first start, and end. This is the default."""
        self._source._discovery_ms = None
        return self

    def in_time_order(self) -> Self:
        """Promise that, by name, each file's records come after those before it. Not in PyFlink.

        Files that wait to be read then do not hold the watermark back.
        """
        self._source.splits_in_time_order = True
        return self

    def set_file_enumerator(self, file_enumerator: FileEnumeratorProvider) -> Self:
        require_instance("set_file_enumerator", file_enumerator, FileEnumeratorProvider)
        return self

    def set_split_assigner(self, split_assigner: FileSplitAssignerProvider) -> Self:
        require_instance("set_split_assigner", split_assigner, FileSplitAssignerProvider)
        return self

    def build(self) -> FileSource:
        return replace(self._source)
