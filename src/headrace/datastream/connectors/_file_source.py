"""A source in which each file is a split."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, BinaryIO, Self

from headrace._engine.core.arguments import describe, require_instance, require_path
from headrace._engine.core.durations import Duration, to_millis
from headrace._engine.core.following import Followed, SplitWatcher
from headrace._engine.core.formats import FileFormat
from headrace._engine.core.generics import Generic, R, T_co
from headrace._engine.core.log import count_of, log
from headrace._engine.core.parsing import Parsers
from headrace._engine.core.reruns import InputPart
from headrace._engine.core.sources import Reading, Source
from headrace._engine.core.typeinfo import TypeInformation
from headrace._engine.storage.uris import absolute
from headrace.datastream.connectors._compression import compression_by_name, opener, unpacked
from headrace.datastream.connectors._input_files import (
    files_at,
    identify,
    is_within,
    open_input,
    require_readable,
)
from headrace.datastream.connectors._rerun_files import input_files
from headrace.datastream.connectors._watch_files import Sighting
from headrace.datastream.connectors._watch_folder import FolderWatcher, first_path_of
from headrace.datastream.connectors._watch_once import CatchUpWatcher, LastWatcher
from headrace.datastream.connectors._watch_reading import WatchedFileReader

_QUIET_PERIOD = Duration.of_seconds(5)


class BulkFormat(FileFormat):
    """This is the base of the formats that read a file in batches of columns, such as Parquet."""


@dataclass
class FileSource(Source[T_co]):
    """Reads files, and the files in folders at any depth. Start with `for_record_stream_format`.

    Names that start with `.` or `_` are skipped. In a static set of files, each path is a split.
    Its position is the format's own, with the size that the file had and checksums of its ends.
    """

    _format: FileFormat
    _paths: tuple[str, ...]
    _discovery_ms: int | None = None
    splits_in_time_order: bool = False
    _quiet_ms: int = 0
    _has_watcher = False
    emits_fresh_records = True
    can_be_sampled = True

    @staticmethod
    def for_record_stream_format(
        stream_format: FileFormat[R], *paths: str | os.PathLike[str]
    ) -> "FileSourceBuilder[R]":
        """Return a builder that reads these paths in a format such as text lines or CSV."""
        return _builder("for_record_stream_format", stream_format, paths)

    @staticmethod
    def for_bulk_file_format(
        bulk_format: FileFormat, *paths: str | os.PathLike[str]
    ) -> "FileSourceBuilder":
        """Return a builder that reads these paths in a columnar format, such as Parquet."""
        return _builder("for_bulk_file_format", bulk_format, paths)

    def use_parsers(self, parsers: Parsers | None) -> None:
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
            files = files_at(path, is_watched=not self.is_bounded())
            sizes.update((name, entry.size) for name, entry in files.items())
        for path, size in sizes.items():
            require_readable(path, size)
            if compression := self._compression(path):
                opener(compression, path)  # a missing extra shows now
        if not sizes and self.is_bounded():
            log.warning("%s has no files, other than hidden ones", self.get_location())
        return sizes

    def watch_splits(
        self, prefix: str, positions: Mapping[str, Any], finished: frozenset[str]
    ) -> SplitWatcher | None:
        kind: type[FolderWatcher] | None = FolderWatcher
        if self.reader_context.is_catching_up:
            kind = CatchUpWatcher
        elif self.is_bounded():
            kind = LastWatcher if any(map(Followed.of, positions.values())) else None
        self._has_watcher = kind is not None
        if kind is None:
            return None
        may_unpack = not self._format._unpacks_itself
        quiet_ms = self._quiet_ms or _QUIET_PERIOD.to_milliseconds()
        watcher = kind(self._paths, may_unpack, quiet_ms / 1000, prefix)
        watcher.restore(positions, finished)
        return watcher

    def get_poll_interval(self) -> int:
        return 200  # a split that has nothing waits for news, which wakes it

    def check_resume(self, positions: Mapping[str, Any], finished: frozenset[str]) -> None:
        for path, position in positions.items():
            with open_input(path, position) as file:
                identify(file, path, position)

    def get_resume_positions(
        self, positions: Mapping[str, Any], finished: frozenset[str], added: list[str]
    ) -> dict[str, Any]:
        """Each file keeps its position. This only warns of files that came too late."""
        if positions and (
            new := sorted(self.list_splits(1).keys() - {*positions, *finished, *added})
        ):
            log.warning(
                "%s came after the job first started and will not be read, such as %s. "
                "monitor_continuously() and --catch-up read new files",
                count_of(len(new), "file"),
                new[0],
            )
        return {}

    def reads_split(self, split: str, position: Any) -> bool:
        followed = Followed.of(position)
        path = Sighting(*followed.news).path if followed else split
        return any(is_within(path, each) for each in self._paths)

    def get_input_parts(self, positions: Mapping[str, Any] | None) -> list[InputPart]:
        is_watched = positions and any(map(Followed.of, positions.values()))
        return input_files(self._paths, None if is_watched else positions)

    def get_share_read(self, split: str, position: Any) -> float:
        return self._shares.get(split, 0)

    @cached_property
    def _shares(self) -> dict[str, float]:
        """How far each open file has been read."""
        return {}

    def read(self, split: str, position: Any) -> Iterator[Reading]:
        if followed := Followed.of(position):
            reader = WatchedFileReader(self._format, followed, partial(self.wake, split))
            if self.is_bounded() and not self.reader_context.is_catching_up:
                return reader.read_to_end()
            return reader.read(self.splits_in_time_order)
        return self._read_static(split, position)

    def _read_static(self, split: str, position: Any) -> Iterator[Reading]:
        with open_input(split, position) as file:
            identity = identify(file, split, position)
            if not identity[0]:  # it holds nothing, whatever its name promises
                return
            for reading in self._decode(file, split, position and position[0]):
                records, after = reading[0], (reading[1], *identity)
                if not file.closed:
                    self._shares[split] = min(file.tell() / max(identity[0], 1), 1)
                yield (records, after, reading[2]) if len(reading) == 3 else (records, after)
            self._shares.pop(split, None)
            # A file that was cut or overwritten meanwhile would seem to have simply ended.
            identify(file, split, (None, *identity))

    def describe_origin(self, split: str, number: int | None) -> str:
        path = first_path_of(split) if self._has_watcher or not self.is_bounded() else split
        return path if number is None else f"{path}, line {number}"

    def _decode(self, file: BinaryIO, path: str, position: Any) -> Iterator[Reading]:
        with unpacked(file, path, self._compression(path)) as contents:
            yield from self._format.read(contents, path, position)

    def _compression(self, path: str) -> str | None:
        return None if self._format._unpacks_itself else compression_by_name(path)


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
    """Stands for Flink's way of splitting files. It has no effect, as a file has one reader."""

    @staticmethod
    def default_splittable_file_enumerator() -> "FileEnumeratorProvider":
        """Return a provider that has no effect. Files are still read whole."""
        return FileEnumeratorProvider()

    @staticmethod
    def default_non_splittable_file_enumerator() -> "FileEnumeratorProvider":
        """Return a provider that has no effect. Files are read whole anyway."""
        return FileEnumeratorProvider()


class FileSplitAssignerProvider:
    """Stands for Flink's way of sharing out files. It has no effect, as they go by their size."""

    @staticmethod
    def locality_aware_split_assigner() -> "FileSplitAssignerProvider":
        """Return a provider that has no effect. Files are still shared out by size."""
        return FileSplitAssignerProvider()


class FileSourceBuilder(Generic[T_co]):
    """Collects the settings of a `FileSource`."""

    def __init__(self, source: FileSource) -> None:
        self._source = source

    def monitor_continuously(
        self, discovery_interval: Duration, *, quiet_period: Duration = _QUIET_PERIOD
    ) -> Self:
        """Keep looking for new files, and for what is added to known ones, this often.

        A last line without a line end is held back until its file has not changed for
        `quiet_period`, which is not in PyFlink.
        """
        interval_ms = to_millis("monitor_continuously", discovery_interval)
        quiet_ms = to_millis("monitor_continuously", quiet_period)
        for name, ms in ("interval", interval_ms), ("quiet_period", quiet_ms):
            if ms <= 0:
                raise ValueError(f"monitor_continuously() needs a positive {name}, not {ms} ms")
        self._source._discovery_ms, self._source._quiet_ms = interval_ms, quiet_ms
        return self

    def process_static_file_set(self) -> Self:
        """Read the files that are there at the first start, and end. This is the default."""
        self._source._discovery_ms = None
        return self

    def in_time_order(self) -> Self:
        """Promise that, by name, each file's records come after those before it.

        Files that wait to be read then do not hold the watermark back. PyFlink does not have this.
        """
        self._source.splits_in_time_order = True
        return self

    def set_file_enumerator(self, file_enumerator: FileEnumeratorProvider) -> Self:
        """Do nothing, because each file is always read by one subtask."""
        require_instance("set_file_enumerator", file_enumerator, FileEnumeratorProvider)
        return self

    def set_split_assigner(self, split_assigner: FileSplitAssignerProvider) -> Self:
        """Do nothing, because files are always shared out by their size."""
        require_instance("set_split_assigner", split_assigner, FileSplitAssignerProvider)
        return self

    def build(self) -> FileSource[T_co]:
        """Return the source, to pass to `env.from_source`."""
        return replace(self._source)
