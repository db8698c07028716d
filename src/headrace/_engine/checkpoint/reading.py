"""A completed checkpoint, and reading it back with every byte checked."""

import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO
from zlib import crc32

from headrace._engine.checkpoint.metadata import (
    METADATA_FILE,
    Block,
    FileSummary,
    Metadata,
    SubtaskState,
    path_of,
)
from headrace._engine.checkpoint.sealed import DamagedFileError
from headrace._engine.state.saved_pieces import Blocks
from headrace._engine.storage.uris import storage_for


@dataclass
class Checkpoint:
    """Its files are in `folder`, if it has one, and in `held` if workers sent them here."""

    metadata: Metadata
    folder: str | None
    held: dict[str, bytes]

    @staticmethod
    def load(folder: str) -> "Checkpoint":
        """Read the metadata, and check every file against it."""
        checkpoint = Checkpoint(read_metadata(folder), folder, {})
        for name, summary in checkpoint.metadata.files.items():
            _verify(path_of(folder, name), summary)
        return checkpoint

    def __str__(self) -> str:
        place = f" ({self.folder})" if self.folder else ""
        return f"checkpoint {self.metadata.checkpoint_id}{place}"

    def write_metadata(self, folder: str) -> None:
        data = self.metadata.encode()
        storage_for(folder).write_durably(f"{folder}/{METADATA_FILE}", io.BytesIO(data), len(data))

    def copy_to(self, folder: str) -> None:
        """The metadata goes last, so a copy that has it is whole."""
        for name, summary in self.metadata.files.items():
            if folder != self.folder or name in self.held:
                with self._open(name) as file:
                    storage_for(folder).write_durably(f"{folder}/{name}", file, summary.size)
        self.write_metadata(folder)

    def download(self, name: str, target: BinaryIO) -> None:
        assert self.folder
        _verify(path_of(self.folder, name), self.metadata.files[name], target)

    def operator_block(self, subtask: SubtaskState) -> bytes | None:
        blocks = (block for _, block in self.grouped_blocks(subtask, None))
        return next(blocks, None) if subtask.operator_states else None

    def keyed_blocks(self, subtask: SubtaskState, groups: range) -> Iterator[bytes]:
        return (block for _, block in self.grouped_blocks(subtask, groups))

    def grouped_blocks(
        self, subtask: SubtaskState, groups: range | None
    ) -> Iterator[tuple[int, bytes]]:
        """Those in the subtask's own file. With no `groups`, that of its operator state."""
        if subtask.file is not None and subtask.index is not None:
            yield from self._blocks(subtask.file, subtask.index, groups)

    def keyed_files(
        self, subtask: SubtaskState, groups: range
    ) -> tuple[list[Blocks], list[Blocks]]:
        """Its blocks of these key groups: those of its increments, and those of its own file.

        Each of the two lists is what `read_pieces` takes.
        """
        increments = [self._blocks(name, index, groups) for name, index in subtask.increments]
        return [*increments], [self.grouped_blocks(subtask, groups)]

    def block_bytes(self, subtask: SubtaskState) -> int:
        size, own = 0, [(subtask.file, subtask.index)] if subtask.file and subtask.index else []
        for name, index in subtask.increments + own:
            with self._open(name) as file:
                listed = json.loads(_read_block(file, index, self._path(name)))
            size += sum(length for _, _, length, _ in listed)
        return size

    def verify(self, name: str) -> None:
        if self.folder and name not in self.held:
            _verify(path_of(self.folder, name), self.metadata.files[name])

    def _blocks(self, name: str, index: Block, groups: range | None) -> Iterator[tuple[int, bytes]]:
        path = self._path(name)
        with self._open(name) as file:
            for group, *block in json.loads(_read_block(file, index, path)):
                if group is None if groups is None else group is not None and group in groups:
                    yield group, _read_block(file, Block(*block), path)

    def _path(self, name: str) -> str:
        return path_of(self.folder, name) if self.folder else name

    def _open(self, name: str) -> BinaryIO:
        return io.BytesIO(self.held[name]) if name in self.held else _open(self._path(name))


def read_metadata(folder: str) -> Metadata:
    path = f"{folder}/{METADATA_FILE}"
    with _open(path) as file:
        return Metadata.decode(file.read(), path)


def _open(path: str) -> BinaryIO:
    try:
        return storage_for(path).open(path)
    except (FileNotFoundError, NotADirectoryError):
        raise DamagedFileError(path, "is missing") from None


def _verify(path: str, expected: FileSummary, copy: BinaryIO | None = None) -> None:
    size = checksum = 0
    with _open(path) as file:
        while chunk := file.read(1 << 20):
            size += len(chunk)
            checksum = crc32(chunk, checksum)
            if copy:
                copy.write(chunk)
    if size != expected.size:
        raise DamagedFileError(path, f"is damaged: it has {size:,} bytes, not {expected.size:,}")
    if checksum != expected.crc32:
        raise DamagedFileError(path, "is damaged: it does not match its checksum")


def _read_block(file: BinaryIO, block: Block, path: str) -> bytes:
    file.seek(block.offset)
    data = file.read(block.length)
    if crc32(data) != block.crc32:
        raise DamagedFileError(path, "is damaged: it does not match its checksum")
    return data
