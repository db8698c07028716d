"""The first phase of the file sink: one subtask's files, before anyone can see them."""

import codecs
import resource
from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO, cast

from headrace._engine.core.arguments import shorten
from headrace._engine.core.bulk import BulkWriter, BulkWriterFactory
from headrace._engine.core.columns import Column, Encoding, line_encoding
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.rendering import java_format
from headrace._engine.core.sinks import SinkContext, SinkWriter
from headrace._engine.storage.base import ObjectStorage, OutputFile, Upload
from headrace._engine.storage.local import LocalStorage
from headrace._engine.storage.uris import storage_for
from headrace.datastream.connectors._buckets import BucketAssigner, bucket_folder
from headrace.datastream.connectors._file_sink_options import (
    OutputFileConfig,
    RollingPolicy,
)
from headrace.datastream.connectors._part_commits import Committable, publish, staged_path
from headrace.datastream.connectors._part_stream import Compression, PartStream
from headrace.datastream.connectors._partitions import Partitions
from headrace.datastream.connectors._pending import staged_file

_ROLLING_CHECK_MS = 200


@dataclass(frozen=True)
class Layout:
    """`format` is the charset of lines, or a bulk format."""

    folder: str
    format: str | BulkWriterFactory
    buckets: BucketAssigner
    rolling: RollingPolicy
    names: OutputFileConfig
    compression: Compression | None = None
    publishes_at_once: bool = False
    """Whether a file is published when it ends, because no checkpoint would come to do it."""


class _Part:
    content: Any = None
    """Its encoder or its bulk writer."""

    def __init__(
        self, target: str, spare: str | None, compression: Compression | None, now_ms: int
    ) -> None:
        self._target = target
        self._storage = storage_for(target)
        self._file: OutputFile
        if isinstance(self._storage, ObjectStorage):
            self._path, self._file = target, self._storage.create_held(target, spare)
        else:
            self._path = staged_path(target)
            self._file = self._storage.create(self._path)
        self._stored_in_checkpoint = 0
        self.stream = PartStream(self._file, compression, isinstance(self._storage, LocalStorage))
        self.opened_ms = self.written_ms = now_ms

    def so_far(self) -> Committable:
        self.stream.end_frame()
        if self.stream.stored > self._stored_in_checkpoint:
            self._file.sync_so_far()
            self._stored_in_checkpoint = self.stream.stored
        return self._path, self._target, self.stream.stored, False

    def end(self) -> Committable:
        if isinstance(self.content, BulkWriter):
            self.content.finish()
        self.stream.end_frame()
        if isinstance(self._file, Upload):
            staged = self._file.prepare()
        else:
            staged = self._path
            self._file.sync()
        self._file.close()
        self.content = None
        return staged, self._target, self.stream.stored, True

    def abandon(self) -> None:
        self.stream.discard()
        with suppress(OSError):  # the next attempt clears up what is left
            self._file.close()
            if self._path != self._target and not self._stored_in_checkpoint:
                self._storage.delete(self._path)


class PartWriter(SinkWriter):
    """Each bucket has at most one open file. Records are written to it a batch at a time."""

    def __init__(self, layout: Layout, context: SinkContext) -> None:
        self._layout = layout
        self._context = context
        self._batch: list[Any] = []
        self._batches: dict[str, list[Any]] = {}
        self._folders: dict[str, str] = {}
        self._bucket_context = BucketAssigner.Context(context.current_processing_time)
        self._open: dict[str, _Part] = {}  # by bucket, the longest unused first
        self._ended: list[tuple[_Part, Committable]] = []
        self._parts_made = self._next_check_ms = 0
        self._tick: int | None = None
        self._bucket = ""
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._max_open = descriptors // 2 if descriptors > 1 else 1 << 20
        self._is_uploaded = isinstance(storage_for(layout.folder), ObjectStorage)
        self._rolls_at_checkpoints = (
            layout.rolling._at_checkpoints or layout.publishes_at_once or self._is_uploaded
        )
        if not layout.buckets._follows_clock:
            self.write = self._write_to_its_bucket  # type: ignore[method-assign]

    @abstractmethod
    def _held_form(self, record: Any) -> Any:
        """What is kept of a record until the batch ends."""

    @abstractmethod
    def _new_content(self, stream: PartStream) -> Any: ...

    @abstractmethod
    def _append(self, bucket: str, batch: list[Any], now_ms: int) -> None: ...

    @abstractmethod
    def _encoding(self) -> Encoding | None: ...

    @abstractmethod
    def _append_columns(self, bucket: str, columns: Sequence[Column], now_ms: int) -> None: ...

    def get_encoding(self) -> Encoding | None:
        if isinstance(buckets := self._layout.buckets, Partitions):
            return buckets.encoding(self._encoding())
        return self._encoding() if buckets._follows_clock else None

    def write_columns(self, columns: Sequence[Column]) -> None:
        if self._batch or self._batches:
            self._append_batches()
        now_ms = self._context.current_processing_time()
        if isinstance(self._layout.buckets, Partitions):
            for bucket_id, lines in self._layout.buckets.split(columns):
                self._roll_if_stale(bucket := bucket_folder(bucket_id), now_ms)
                self._append_columns(bucket, [lines], now_ms)
            return
        self._roll_if_stale(bucket := self._bucket_at(now_ms), now_ms)
        self._append_columns(bucket, columns, now_ms)

    def _write_to_its_bucket(self, record: Any, timestamp: int | None) -> None:
        self._bucket_context._timestamp = timestamp
        bucket_id = self._layout.buckets.get_bucket_id(record, self._bucket_context)
        if not isinstance(bucket_id, str) or (bucket := self._folders.get(bucket_id)) is None:
            bucket = self._folders[bucket_id] = bucket_folder(bucket_id)
        if isinstance(self._layout.buckets, Partitions):
            record = record[0]
        self._batches.setdefault(bucket, []).append(self._held_form(record))

    def get_flush_interval(self) -> int | None:
        return _ROLLING_CHECK_MS if self._layout.publishes_at_once else None

    def flush(self) -> None:
        if self._batch or self._batches:
            self._append_batches()
        if self._layout.publishes_at_once:
            self._publish_ended()

    def _publish_ended(self) -> None:
        now_ms = self._context.current_processing_time()
        if now_ms >= self._next_check_ms:  # there may be many buckets
            self._next_check_ms = now_ms + _ROLLING_CHECK_MS // 2
            self._roll_stale(now_ms)
        if self._ended:
            publish([committable for _, committable in self._ended])
            self._ended = []

    def _roll_stale(self, now_ms: int, every_file: bool = False) -> None:
        for bucket, part in list(self._open.items()):
            if every_file or self._is_stale(part, now_ms):
                self._roll(bucket)

    def _append_batches(self) -> None:
        now_ms = self._context.current_processing_time()
        batches, self._batches, self._folders = self._batches, {}, {}
        if self._batch:
            batches[self._bucket_at(now_ms)], self._batch = self._batch, []
        for bucket, batch in batches.items():
            self._roll_if_stale(bucket, now_ms)
            self._append(bucket, batch, now_ms)

    def _bucket_at(self, now_ms: int) -> str:
        """The bucket that the clock chooses. The files of earlier ones end."""
        buckets = self._layout.buckets
        if (tick := now_ms // buckets._tick_ms) != self._tick:
            self._tick, self._bucket = tick, buckets._folder(now_ms)
            for past in self._open.keys() - {self._bucket}:
                self._roll(past)
        return self._bucket

    def _roll_if_stale(self, bucket: str, now_ms: int) -> None:
        if bucket in self._open and self._is_stale(self._open[bucket], now_ms):
            self._roll(bucket)

    def prepare_commit(self, checkpoint_id: int, is_last: bool) -> list[Committable]:
        now_ms = self._context.current_processing_time()
        self._roll_stale(now_ms, every_file=is_last or self._rolls_at_checkpoints)
        ended, self._ended = self._ended, []
        return [committable for _, committable in ended]

    def snapshot_unfinished(self) -> list[Committable | list[Committable]]:
        unfinished = [part.so_far() for part in self._open.values()]
        # As one, since recovering them takes a while, and can go on side by side.
        return [unfinished] if len(unfinished) > 1 else [*unfinished]

    def close(self) -> None:
        for part in [*(part for part, _ in self._ended), *self._open.values()]:
            part.abandon()

    def _is_stale(self, part: _Part, now_ms: int) -> bool:
        policy = self._layout.rolling
        return (
            now_ms - part.opened_ms >= policy._max_age_ms
            or now_ms - part.written_ms >= policy._max_quiet_ms
        )

    def _part_to_write(self, bucket: str, now_ms: int) -> _Part:
        if part := self._open.pop(bucket, None):
            self._open[bucket], part.written_ms = part, now_ms
            return part
        if len(self._open) >= self._max_open:
            self._roll(next(iter(self._open)))
        spare = staged_file(self._context, self._parts_made) if self._is_uploaded else None
        target = "/".join(filter(None, [self._layout.folder, bucket, self._next_name()]))
        part = self._open[bucket] = _Part(target, spare, self._layout.compression, now_ms)
        part.content = self._new_content(part.stream)
        return part

    def _next_name(self) -> str:
        names, writer = self._layout.names, self._context.get_writer_id()
        name = f"{names.get_part_prefix()}-{writer}-{self._parts_made:06}{names.get_part_suffix()}"
        self._parts_made += 1
        suffix = self._layout.compression.suffix if self._layout.compression else ""
        return name.removesuffix(suffix) + suffix

    def _roll(self, bucket: str) -> None:
        part = self._open[bucket]
        self._ended.append((part, part.end()))
        del self._open[bucket]


class LinePartWriter(PartWriter):
    def __init__(self, layout: Layout, context: SinkContext, charset: str) -> None:
        super().__init__(layout, context)
        self._charset = charset
        self._format = java_format(context.get_record_type())

    def write(self, record: Any, timestamp: int | None) -> None:
        self._batch.append(self._format(record))

    def _held_form(self, record: Any) -> str:
        return self._format(record)

    def _new_content(self, stream: PartStream) -> codecs.IncrementalEncoder:
        return codecs.getincrementalencoder(self._charset)()

    def _append(self, bucket: str, batch: list[str], now_ms: int) -> None:
        text, limit = "\n".join(batch), self._layout.rolling._max_bytes
        room = limit - (self._open[bucket].stream.size if bucket in self._open else 0)
        # Near the limit each line is weighed. No character takes more than four bytes.
        for piece in [text] if 4 * len(text) < room else batch:
            part = self._part_to_write(bucket, now_ms)
            try:
                data = part.content.encode(piece + "\n")
            except UnicodeEncodeError as error:
                raise self._unwritable(batch, error.object[error.start]) from None
            part.stream.write(data)
            if part.stream.size > limit:
                self._roll(bucket)

    def _encoding(self) -> Encoding | None:
        return line_encoding(self._format) if self._charset == "utf-8" else None

    def _append_columns(self, bucket: str, columns: Sequence[Column], now_ms: int) -> None:
        data, ends, limit = columns[0].data, columns[0].offsets, self._layout.rolling._max_bytes
        assert ends
        start = 0
        while start < len(data):
            part = self._part_to_write(bucket, now_ms)
            # The file ends with the first line that takes it past the limit.
            stop = ends[bisect_right(ends, start + limit - part.stream.size, hi=len(ends) - 1)]
            part.stream.write(data[start:stop])
            if part.stream.size > limit:
                self._roll(bucket)
            start = stop

    def _unwritable(self, lines: list[str], character: str) -> BadRecordError:
        line = next(line for line in lines if character in line)
        return BadRecordError(
            f"the record {shorten(line)} holds {character!r}, which cannot be written as "
            f"{self._charset.upper()}"
        )


class BulkPartWriter(PartWriter):
    def __init__(self, layout: Layout, context: SinkContext, factory: BulkWriterFactory) -> None:
        super().__init__(layout, context)
        self._factory = factory

    def write(self, record: Any, timestamp: int | None) -> None:
        self._batch.append(record)

    def _held_form(self, record: Any) -> Any:
        return record

    def _new_content(self, stream: PartStream) -> BulkWriter:
        return self._factory._create(cast(BinaryIO, stream), self._context.get_record_type())

    def _append(self, bucket: str, batch: list[Any], now_ms: int) -> None:
        part = self._part_to_write(bucket, now_ms)
        part.content.write(batch)
        self._roll_if_full(bucket, part)

    def _encoding(self) -> Encoding | None:
        return self._factory._encoding()

    def _append_columns(self, bucket: str, columns: Sequence[Column], now_ms: int) -> None:
        part = self._part_to_write(bucket, now_ms)
        part.content.write_columns(columns)
        self._roll_if_full(bucket, part)

    def _roll_if_full(self, bucket: str, part: _Part) -> None:
        if part.stream.size > self._layout.rolling._max_bytes:
            self._roll(bucket)
