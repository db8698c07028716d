"""The asynchronous part of one task's snapshot: from frozen state to a file."""

import io
import json
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from zlib import crc32

from headrace._engine.checkpoint.limits import SizeLimits
from headrace._engine.checkpoint.metadata import Block, FileSummary, SubtaskState
from headrace._engine.core.errors import CheckpointError
from headrace._engine.state.class_layouts import pickled_layouts
from headrace._engine.state.serializer import Serializer
from headrace._engine.state.tables import Frozen
from headrace._engine.storage.base import OutputFile
from headrace._engine.storage.uris import storage_for

_CHUNK_BYTES = 1 << 20
_CHUNKS_IN_FLIGHT = 8


@dataclass
class OperatorSnapshot:
    """What the synchronous part leaves: operator state already pickled, keyed state frozen."""

    operator_id: str
    name: str
    state: SubtaskState
    operator_block: bytes | None
    keyed: Frozen | None
    serializer: Serializer


class FrozenFiles(Frozen):
    """Frozen keyed state that, once its `blocks` have run, is a set of files to upload."""

    @abstractmethod
    def upload(self, prefix: str, state: SubtaskState) -> dict[str, FileSummary]:
        """In the background. The files' names are to start with `prefix`."""

    @abstractmethod
    def remove(self) -> None:
        """In the background, once the files have been uploaded or given up."""


class OversizedError(Exception):
    """A snapshot is past one of its limits."""


@dataclass
class TaskPart:
    """One task's share of a checkpoint, as it is acknowledged."""

    subtask: int
    states: dict[str, SubtaskState]
    files: dict[str, FileSummary] = field(default_factory=dict)
    held: dict[str, bytes] = field(default_factory=dict)


class SnapshotWriter:
    """Pickles on the worker's thread, a slice at a time, and leaves the I/O to the background.

    `in_background` runs what it is given in order. `done` is called from there, with the part or
    with the reason why there is none.
    """

    def __init__(
        self,
        snapshots: list[OperatorSnapshot],
        subtask: int,
        folder: str | None,
        file_name: str,
        in_background: Callable[[Callable[[], None]], None],
        done: Callable[[TaskPart | OSError | OversizedError], None],
        limits: SizeLimits | None = None,
        is_incremental: bool = False,
    ) -> None:
        self._snapshots = snapshots
        self._part = TaskPart(subtask, {each.operator_id: each.state for each in snapshots})
        self._file_name = file_name
        self._path = folder and f"{folder}/{file_name}"
        self._in_background = in_background
        self._done = done
        self._limits = limits
        self._databases: list[tuple[str, FrozenFiles, SubtaskState]] = []
        for number, each in enumerate(snapshots):
            if isinstance(each.keyed, FrozenFiles):
                self._databases.append((f"{file_name}-{number}", each.keyed, each.state))
        self._buffer = io.BytesIO()
        self._size = self._checksum = 0
        self._chunks_sent = self._chunks_written = 0
        self._file: OutputFile | None = None
        self._error: OSError | None = None
        self._slices = self._write()

    @property
    def is_waiting(self) -> bool:
        """Whether storage has to catch up first."""
        return self._chunks_sent - self._chunks_written >= _CHUNKS_IN_FLIGHT

    def advance(self) -> bool:
        """Do a slice of the work, and say whether any is left."""
        return next(self._slices, False)

    def abort(self) -> None:
        for snapshot in self._snapshots:
            if snapshot.keyed:
                snapshot.keyed.release()
        self._in_background(self._close_quietly)

    def _write(self) -> Iterator[bool]:
        for snapshot in self._snapshots:
            try:
                yield from self._write_operator(snapshot)
            except CheckpointError as error:
                raise CheckpointError(f"in operator {snapshot.name!r}, {error}") from None
        if self._limits and (breach := self._limits.breach()):
            self._in_background(partial(self._done, OversizedError(breach)))
            return
        if self._size:
            self._part.files[self._file_name] = FileSummary(self._size, self._checksum)
            if self._path:
                self._send_chunk(self._path)
            else:
                self._part.held[self._file_name] = self._buffer.getvalue()
        self._in_background(self._finish)

    def _write_operator(self, snapshot: OperatorSnapshot) -> Iterator[bool]:
        limits, keyed, serializer = self._limits, snapshot.keyed, snapshot.serializer
        index: list[tuple[int | None, int, int, int]] = []
        if snapshot.operator_block:
            index.append((None, *self._append(snapshot.operator_block)))
            if limits:
                limits.count_operator_state(snapshot.name, snapshot.operator_block, serializer)
        for block in keyed.blocks() if keyed else ():
            if block and limits:
                limits.count_keyed_state(snapshot.name, block[1], serializer)
            if block and not (limits and limits.breach()):  # past a limit, the rest is only counted
                index.append((block[0], *self._append(block[1])))
            yield True
        if keyed and not isinstance(keyed, FrozenFiles):
            keyed.release()
        if index:
            snapshot.state.file = self._file_name
            snapshot.state.index = self._append(json.dumps(index).encode())
        if index or keyed:
            snapshot.state.classes = pickled_layouts(serializer)

    def _append(self, data: bytes) -> Block:
        block = Block(self._size, len(data), crc32(data))
        self._size += len(data)
        self._checksum = crc32(data, self._checksum)
        self._buffer.write(data)
        if self._path and self._buffer.tell() >= _CHUNK_BYTES:
            self._send_chunk(self._path)
        return block

    def _send_chunk(self, path: str) -> None:
        self._chunks_sent += 1
        self._in_background(partial(self._store, path, self._buffer.getvalue()))
        self._buffer = io.BytesIO()

    # The rest runs in the background.

    def _store(self, path: str, chunk: bytes) -> None:
        try:
            if self._error is None:
                self._file = self._file or storage_for(path).create(path)
                self._file.write(chunk)
        except OSError as error:
            self._error = error
        self._chunks_written += 1

    def _finish(self) -> None:
        try:
            if self._file and self._error is None:
                self._file.sync()
            for prefix, database, state in () if self._error else self._databases:
                self._part.files |= database.upload(prefix, state)
        except OSError as error:
            self._error = error
        self._close_quietly()
        self._done(self._error or self._part)

    def _close_quietly(self) -> None:
        with suppress(OSError):  # the bytes are either synced or not wanted
            if self._file:
                self._file.close()
        for _, database, _ in self._databases:
            database.remove()
