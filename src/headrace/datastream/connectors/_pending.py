"""Output that waits for its checkpoint, for servers whose transactions end with their client.

A writer cuts its output into chunks, numbered from 0. The transaction that publishes chunks also
sets the writer's marker on the server to the number published so far, so a repeated commit knows
what is left. Writer ids are never reused, so a marker never suppresses another writer's output.

Full chunks go to staged files, which bounds memory. A checkpoint holds only the remainder itself.
"""

import io
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypedDict
from zlib import crc32

from headrace._engine.core.errors import RestoreError
from headrace._engine.core.sinks import SinkContext
from headrace._engine.storage.uris import storage_for

CHUNK_BYTES = 4 << 20

WAY_ON = "To go on without that output, run once with --drop-state and the sink's uid or name"

Chunk = bytes | tuple[str, int]
"""The data, or the path and checksum of a staged file."""


class Prepared(TypedDict):
    """A committable. It is plain data, since it is part of the checkpoint format."""

    writer: str
    first: int
    chunks: list[Chunk]
    target: Any


class PendingOutput:
    def __init__(self, context: SinkContext) -> None:
        self.writer_id = context.get_writer_id()
        self._context = context
        self._parts: list[bytes] = []
        self._size = 0
        self._chunks: list[Chunk] = []
        self._first = 0

    def add(self, data: bytes) -> None:
        """`data` is whole records, and may be joined to what came before."""
        self._parts.append(data)
        self._size += len(data)
        if self._size >= CHUNK_BYTES:
            self._chunks.append(self._stage(self._take()))

    def prepare(self, target: Any) -> list[Prepared]:
        if self._size:
            self._chunks.append(self._take())
        chunks, self._chunks = self._chunks, []
        prepared = Prepared(writer=self.writer_id, first=self._first, chunks=chunks, target=target)
        self._first += len(chunks)
        return [prepared] if chunks else []

    def close(self) -> None:
        _delete(self._chunks)

    def _take(self) -> bytes:
        parts, self._parts, self._size = self._parts, [], 0
        return b"".join(parts)

    def _stage(self, data: bytes) -> Chunk:
        if path := staged_file(self._context, self._first + len(self._chunks)):
            storage_for(path).write_durably(path, io.BytesIO(data), len(data))
        else:  # the checkpoints are in memory, so nothing has to survive a power cut
            descriptor, path = tempfile.mkstemp(prefix="headrace-staged-")
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
        return path, crc32(data)


def staged_file(context: SinkContext, number: int) -> str | None:
    """Where a writer may keep its file of this number, if the job has a checkpoint directory."""
    subtask = context.get_runtime_context().get_index_of_this_subtask()
    folder, (owner, attempt) = context.get_staging_folder(), context.get_attempt()
    return folder and f"{folder}/{owner}-{attempt}-{subtask}-{number}"


def unpublished(prepared: Prepared, marker: int | None, where: str) -> Iterator[tuple[int, bytes]]:
    """Each chunk that `marker` does not cover, with the marker that then covers it."""
    if marker is None:
        raise RestoreError(
            f"{where} has no marker for the writer {prepared['writer']}, so it is not known if "
            f"its last output was published. The marker was deleted, or this is another server. "
            f"{WAY_ON}"
        )
    if marker < prepared["first"]:
        raise RestoreError(
            f"{where} has lost output that the writer {prepared['writer']} committed, as after a "
            f"return to a backup. {WAY_ON}"
        )
    for number, chunk in enumerate(prepared["chunks"], prepared["first"] + 1):
        if number > marker:
            yield number, chunk if isinstance(chunk, bytes) else _read_staged(*chunk)


def _read_staged(path: str, checksum: int) -> bytes:
    try:
        data = storage_for(path).read_bytes(path)
    except FileNotFoundError:
        raise RestoreError(f"{path}, which holds unpublished output, is gone. {WAY_ON}") from None
    if crc32(data) != checksum:
        raise RestoreError(f"{path}, which holds unpublished output, is damaged. {WAY_ON}")
    return data


def release(prepared: Prepared) -> None:
    """Delete the files of output that is published."""
    _delete(prepared["chunks"])


def _delete(chunks: list[Chunk]) -> None:
    for chunk in chunks:
        if not isinstance(chunk, bytes):
            with suppress(OSError):  # then it stays, which loses nothing
                storage_for(chunk[0]).delete(chunk[0])


def delete_abandoned(context: SinkContext) -> None:
    """Delete what earlier attempts staged for checkpoints that never completed."""
    if folder := context.get_staging_folder():
        storage = storage_for(folder)
        for entry in storage.list(folder):
            attempt = re.fullmatch(r"(\d+)-(\d+)-\d+-\d+", entry.name)
            if attempt and (int(attempt[1]), int(attempt[2])) < context.get_attempt():
                storage.delete(f"{folder}/{entry.name}")
