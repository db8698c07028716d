"""The asynchronous part of one task's snapshot: from frozen state to a file."""

import json
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple
from zlib import crc32

from headrace._engine.checkpoint.limits import SizeLimits
from headrace._engine.checkpoint.metadata import Block, FileSummary, SubtaskState, path_of
from headrace._engine.checkpoint.shared_files import shared_name
from headrace._engine.core.errors import CheckpointError
from headrace._engine.state.class_layouts import pickled_layouts
from headrace._engine.state.increments import FrozenIncrements, Increment
from headrace._engine.state.serializer import Serializer
from headrace._engine.state.tables import Frozen
from headrace._engine.storage.base import OutputFile
from headrace._engine.storage.uris import storage_for

# After each call that it makes, the background waits for a busy worker to let it run. So the chunks
# of a large file are large.
_MIN_CHUNK, _MAX_CHUNK = 1 << 20, 8 << 20

InBackground = Callable[[Callable[[], None]], None]
_Index = list[tuple[int | None, int, int, int]]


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


class SharedFile(NamedTuple):
    name: str
    blocks: Block
    """Where its index is."""
    summary: FileSummary


class OversizedError(Exception):
    """A snapshot is past one of its limits."""


@dataclass
class TaskPart:
    """One task's share of a checkpoint, as it is acknowledged."""

    subtask: int
    states: dict[str, SubtaskState]
    files: dict[str, FileSummary] = field(default_factory=dict)
    held: dict[str, bytes] = field(default_factory=dict)


class _StateFile:
    """One file of blocks. Without a path it stays in memory."""

    def __init__(self, path: str | None, in_background: InBackground) -> None:
        self.size = self._checksum = 0
        self.error: OSError | None = None
        self._path, self._in_background = path, in_background
        self._chunk: list[bytes] = []
        self._bytes_sent = self._bytes_stored = 0
        self._file: OutputFile | None = None

    @property
    def bytes_in_flight(self) -> int:
        return self._bytes_sent - self._bytes_stored

    def append(self, data: bytes) -> Block:
        block = Block(self.size, len(data), crc32(data))
        self.size += len(data)
        self._chunk.append(data)
        if self.size - self._bytes_sent >= min(max(self.size // 4, _MIN_CHUNK), _MAX_CHUNK):
            self.send()
        return block

    def send(self) -> None:
        if self._path and self._chunk:
            self._bytes_sent = self.size
            self._in_background(partial(self._store, self._path, self._chunk))
            self._chunk = []

    def held(self) -> bytes:
        """All of a file that has no path."""
        self._checksum = crc32(data := b"".join(self._chunk))
        return data

    # The rest runs in the background.

    def _store(self, path: str, blocks: list[bytes]) -> None:
        chunk = b"".join(blocks)
        blocks.clear()
        try:
            if self.error is None:
                self._checksum = crc32(chunk, self._checksum)
                self._file = self._file or storage_for(path).create(path)
                self._file.write(chunk)
        except OSError as error:
            self.error = error
        self._bytes_stored += len(chunk)

    def finish(self) -> FileSummary:
        if self.error:
            raise self.error
        if self._file:
            self._file.sync()
        return FileSummary(self.size, self._checksum)

    def close_quietly(self) -> None:
        with suppress(OSError):  # the bytes are either synced or not wanted
            if self._file:
                self._file.close()


class SnapshotWriter:
    """Makes blocks on the worker's thread, a slice at a time, and leaves the I/O to the background.

    `in_background` runs what it is given in order. `done` is called from there, with the part or
    with the reason why there is none. A writer must be made before records flow again.
    """

    def __init__(
        self,
        snapshots: list[OperatorSnapshot],
        subtask: int,
        folder: str | None,
        file_name: str,
        in_background: InBackground,
        done: Callable[[TaskPart | OSError | OversizedError], None],
        limits: SizeLimits | None = None,
        is_incremental: bool = False,
    ) -> None:
        self._snapshots = snapshots
        self._part = TaskPart(subtask, {each.operator_id: each.state for each in snapshots})
        self._file_name, self._folder = file_name, folder
        self._in_background = in_background
        self._done = done
        self._limits = limits
        self._own = _StateFile(folder and f"{folder}/{file_name}", in_background)
        self._databases: list[tuple[str, FrozenFiles, SubtaskState]] = []
        self._shares: list[_Share] = []
        for number, each in enumerate(snapshots):
            if isinstance(each.keyed, FrozenFiles):
                self._databases.append((f"{file_name}-{number}", each.keyed, each.state))
            elif is_incremental and folder and isinstance(each.keyed, FrozenIncrements):
                for place, increment in enumerate(each.keyed.increments()):
                    name = shared_name(folder, f"{file_name}-{number}-{place}")
                    file = _StateFile(path_of(folder, name), in_background)
                    self._shares.append(_Share(each.state, increment, name, file))
        self._files = [self._own, *(share.file for share in self._shares)]
        self._slices = self._write()

    @property
    def is_waiting(self) -> bool:
        """Whether storage has to catch up first."""
        return any(file.bytes_in_flight >= _bytes_allowed(file.size) for file in self._files)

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
        if self._own.size and not self._folder:
            self._part.held[self._file_name] = self._own.held()
        self._own.send()
        self._in_background(self._finish)

    def _write_operator(self, snapshot: OperatorSnapshot) -> Iterator[bool]:
        limits, keyed, serializer = self._limits, snapshot.keyed, snapshot.serializer
        index: _Index = []
        if snapshot.operator_block:
            index.append((None, *self._own.append(snapshot.operator_block)))
            if limits:
                limits.count_operator_state(snapshot.name, snapshot.operator_block, serializer)
        for block in keyed.blocks() if keyed else ():
            if block and limits:
                limits.count_keyed_state(snapshot.name, block[1], serializer)
            if block and not (limits and limits.breach()):  # past a limit, the rest is only counted
                index.append((block[0], *self._own.append(block[1])))
            yield True
        for share in self._shares:
            if share.state is snapshot.state:
                yield from share.write()
        if keyed and not isinstance(keyed, FrozenFiles):
            keyed.release()
        if index:
            snapshot.state.file = self._file_name
            snapshot.state.index = self._own.append(json.dumps(index).encode())
        if index or keyed:
            snapshot.state.classes = pickled_layouts(serializer)

    # The rest runs in the background.

    def _finish(self) -> None:
        outcome: TaskPart | OSError = self._part
        try:
            if self._own.size:
                self._part.files[self._file_name] = self._own.finish()
            for share in self._shares:
                self._part.files |= share.finish()
            for prefix, database, state in self._databases:
                self._part.files |= database.upload(prefix, state)
        except OSError as error:
            outcome = error
        self._close_quietly()
        self._done(outcome)

    def _close_quietly(self) -> None:
        for file in self._files:
            file.close_quietly()
        for _, database, _ in self._databases:
            database.remove()


def _bytes_allowed(size: int) -> int:
    """In flight, for a file of this size so far."""
    return min(max(size, 8 * _MIN_CHUNK), 4 * _MAX_CHUNK)


@dataclass
class _Share:
    """An increment on its way to the job's shared folder."""

    state: SubtaskState
    increment: Increment
    name: str
    file: _StateFile
    index: Block | None = None

    def write(self) -> Iterator[bool]:
        index: _Index = []
        for block in self.increment.blocks:
            if block:
                index.append((block[0], *self.file.append(block[1])))
            yield True
        if index:
            self.index = self.file.append(json.dumps(index).encode())
            self.file.send()

    def finish(self) -> dict[str, FileSummary]:
        """In the background. Returns all the files of the chain."""
        own = [SharedFile(self.name, self.index, self.file.finish())] if self.index else []
        files: list[SharedFile] = self.increment.earlier + own
        self.increment.files = files
        self.state.increments += [(each.name, each.blocks) for each in files]
        return {each.name: each.summary for each in files}
