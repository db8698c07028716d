"""The first phase of the file sink: one subtask's files, under their hidden names."""

import codecs
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from headrace._engine.core.arguments import shorten
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.rendering import java_format
from headrace._engine.core.sinks import SinkContext, SinkWriter
from headrace._engine.storage.uris import storage_for
from headrace.datastream.connectors._file_sink_options import (
    BucketAssigner,
    OutputFileConfig,
    RollingPolicy,
)

STAGED_SUFFIX = ".inprogress"

Committable = tuple[str, str, int, bool]
"""The staged path, the final one, the length, and whether the file ends there. In checkpoints."""


@dataclass(frozen=True)
class Layout:
    folder: str
    charset: str
    buckets: BucketAssigner
    rolling: RollingPolicy
    names: OutputFileConfig


class _Part:
    def __init__(self, folder: str, name: str, charset: str, now_ms: int) -> None:
        self.folder = folder
        self.staged = f"{folder}/.{name}{STAGED_SUFFIX}"
        self.target = f"{folder}/{name}"
        self.file = storage_for(folder).create(self.staged)
        self.encode = codecs.getincrementalencoder(charset)().encode
        self.opened_ms = self.written_ms = now_ms
        self.size = 0
        self.size_in_checkpoint = 0


class PartWriter(SinkWriter):
    """Buckets follow the clock, so one file is open at a time."""

    def __init__(self, layout: Layout, context: SinkContext) -> None:
        self._layout = layout
        self._context = context
        self._format = java_format(context.get_record_type())
        self._lines: list[str] = []
        self._open: _Part | None = None
        self._ended: list[_Part] = []
        self._parts_made = 0

    def write(self, record: Any, timestamp: int | None) -> None:
        self._lines.append(self._format(record))

    def flush(self) -> None:
        lines, self._lines = self._lines, []
        if not lines:
            return
        now_ms = self._context.current_processing_time()
        folder = f"{self._layout.folder}/{self._layout.buckets._folder(now_ms)}".rstrip("/")
        if self._open and (self._open.folder != folder or self._is_stale(self._open, now_ms)):
            self._roll()
        text = "\n".join(lines)
        room = self._layout.rolling._max_bytes - (self._open.size if self._open else 0)
        # Near the limit each line is weighed. No character takes more than four bytes.
        for piece in [text] if 4 * len(text) < room else lines:
            part = self._open = self._open or self._new_part(folder, now_ms)
            try:
                data = part.encode(piece + "\n")
            except UnicodeEncodeError as error:
                raise self._unwritable(lines, error.object[error.start]) from None
            part.file.write(data)
            part.size, part.written_ms = part.size + len(data), now_ms
            if part.size > self._layout.rolling._max_bytes:
                self._roll()

    def prepare_commit(self, checkpoint_id: int, is_last: bool) -> list[Committable]:
        now_ms, at_checkpoints = (
            self._context.current_processing_time(),
            self._layout.rolling._at_checkpoints,
        )
        if self._open and (is_last or at_checkpoints or self._is_stale(self._open, now_ms)):
            self._roll()
        ended, self._ended = self._ended, []
        return [(part.staged, part.target, part.size, True) for part in ended]

    def snapshot_unfinished(self) -> list[Committable]:
        if (part := self._open) is None:
            return []
        if part.size > part.size_in_checkpoint:
            part.file.sync()
            part.size_in_checkpoint = part.size
        return [(part.staged, part.target, part.size, False)]

    def close(self) -> None:
        for part in filter(None, [*self._ended, self._open]):
            with suppress(OSError):  # the next attempt clears up what is left
                part.file.close()
                if not part.size_in_checkpoint:
                    storage_for(part.staged).delete(part.staged)

    def _unwritable(self, lines: list[str], character: str) -> BadRecordError:
        line = next(line for line in lines if character in line)
        return BadRecordError(
            f"the record {shorten(line)} holds {character!r}, which cannot be written as "
            f"{self._layout.charset.upper()}"
        )

    def _is_stale(self, part: _Part, now_ms: int) -> bool:
        policy = self._layout.rolling
        return (
            now_ms - part.opened_ms >= policy._max_age_ms
            or now_ms - part.written_ms >= policy._max_quiet_ms
        )

    def _new_part(self, folder: str, now_ms: int) -> _Part:
        names, writer = self._layout.names, self._context.get_writer_id()
        name = f"{names.get_part_prefix()}-{writer}-{self._parts_made:06}{names.get_part_suffix()}"
        self._parts_made += 1
        return _Part(folder, name, self._layout.charset, now_ms)

    def _roll(self) -> None:
        assert self._open
        self._open.file.sync()
        self._open.file.close()
        self._ended.append(self._open)
        self._open = None
