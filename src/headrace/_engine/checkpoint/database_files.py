"""RocksDB's files on their way into a checkpoint, and back.

RocksDB never changes a table file, and never brings back one that it has replaced. So an
incremental checkpoint uploads each only once in an attempt, to the job's shared folder, and later
ones name that upload whether or not its own checkpoint completed. shared_files.py relies on this.
"""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from headrace._engine.checkpoint.metadata import SHARED_PREFIX, FileSummary, SubtaskState, path_of
from headrace._engine.checkpoint.reading import Checkpoint
from headrace._engine.checkpoint.restoring import Restore
from headrace._engine.checkpoint.shared_files import shared_name
from headrace._engine.checkpoint.writing import FrozenFiles
from headrace._engine.core import options
from headrace._engine.core.elements import Barrier
from headrace._engine.core.settings import Settings
from headrace._engine.state.disk.tables import DiskTables
from headrace._engine.state.evolution import Evolution
from headrace._engine.state.tables import Frozen, Tables
from headrace._engine.storage.local import LocalStorage
from headrace._engine.storage.uris import storage_for

_CHUNK_BYTES = 8 << 20  # after each call, this thread waits for a busy worker to let it run
_TABLE_FILE = ".sst"
_MANIFEST = "MANIFEST-"


class _Upload(NamedTuple):
    job_folder: str
    name: str
    summary: FileSummary


def _job_folder(checkpoint_folder: str) -> str:
    return checkpoint_folder.rpartition("/")[0]


def freeze_database(
    tables: Tables, is_empty: bool, barrier: Barrier, settings: Settings
) -> Frozen | None:
    assert isinstance(tables, DiskTables)
    if is_empty:
        tables.uploads = {}  # this checkpoint names none of them, so they will be deleted
        tables.shed()
        return None
    is_incremental = settings[options.INCREMENTAL]
    must_trim = not is_incremental and tables.trims_snapshots()
    if barrier.is_portable or barrier.folder is None or must_trim:
        return tables.freeze()
    return _DatabaseFiles(tables, barrier.folder, is_incremental)


class _DatabaseFiles(FrozenFiles):
    def __init__(self, tables: DiskTables, folder: str, is_incremental: bool) -> None:
        self._snapshot = tables.freeze(as_files=True)
        self._uploads = tables.uploads if is_incremental else {}
        self._inherited_layouts = tables.inherited_layouts
        self._folder = folder
        self._is_incremental = is_incremental
        self._is_wanted = True

    def blocks(self) -> Iterator[tuple[int, bytes] | None]:
        return self._snapshot.blocks()

    def release(self) -> None:
        self._is_wanted = False
        self._snapshot.release()

    def upload(self, prefix: str, state: SubtaskState) -> dict[str, FileSummary]:
        try:
            self._snapshot.cut()
        except Exception as error:  # rocksdict raises nothing more specific
            raise OSError(f"RocksDB cannot take a snapshot: {error}") from None
        assert self._snapshot.folder
        files: dict[str, FileSummary] = {}
        for path in sorted(self._snapshot.folder.iterdir()):
            if path.suffix == _TABLE_FILE or path.name.startswith(_MANIFEST):
                upload = self._uploads.get(path.name)
                place = _job_folder(self._folder), path.stat().st_size  # a manifest grows
                if upload is None or (upload.job_folder, upload.summary.size) != place:
                    upload = self._upload(path, f"{prefix}-{path.name}")
                state.database[path.name], files[upload.name] = upload.name, upload.summary
        for replaced in self._uploads.keys() - state.database.keys():
            del self._uploads[replaced]
        state.classes = self._inherited_layouts | state.classes
        return files

    def _upload(self, path: Path, name: str) -> _Upload:
        name = shared_name(self._folder, name) if self._is_incremental else name
        target = path_of(self._folder, name)
        size = checksum = 0
        with path.open("rb") as source, closing(storage_for(target).create(target)) as file:
            while chunk := source.read(_CHUNK_BYTES):
                if not self._is_wanted:
                    raise OSError("the checkpoint was given up")
                file.write(chunk)
                size, checksum = size + len(chunk), crc32(chunk, checksum)
            file.sync()
        upload = _Upload(_job_folder(self._folder), name, FileSummary(size, checksum))
        self._uploads[path.name] = upload
        return upload

    def remove(self) -> None:
        self.release()
        self._snapshot.remove_files()


def restore_databases(
    restore: Restore,
    tables: Tables,
    disk_tables: Callable[[], DiskTables],
    ours: range,
    owners: list[tuple[SubtaskState, range]],
) -> None:
    """Take the key groups `ours` from those former owners that wrote RocksDB's files."""
    shares = [
        (subtask, theirs, range(max(theirs.start, ours.start), min(theirs.stop, ours.stop)))
        for subtask, theirs in owners
        if subtask.database
    ]
    evolutions = [Evolution(restore.serializer, subtask.classes) for subtask, _, _ in shares]
    if isinstance(tables, DiskTables) and not any(each.has_changes() for each in evolutions):
        for subtask, theirs, shared in sorted(shares, key=lambda share: -len(share[2])):
            if not tables.store.is_open:
                tables.uploads = _uploads_of(restore.checkpoint, subtask)
            tables.adopt(partial(_download, restore.checkpoint, subtask), shared, shared == theirs)
            tables.inherited_layouts |= subtask.classes
        return
    for (subtask, _, shared), evolution in zip(shares, evolutions, strict=True):
        with former_database(restore.checkpoint, subtask, disk_tables) as former:
            for piece in former.pieces_in(shared, evolution.loads):
                restore.restore_piece(tables, piece, evolution)


@contextmanager
def former_database(
    checkpoint: Checkpoint, subtask: SubtaskState, disk_tables: Callable[[], DiskTables]
) -> Iterator[DiskTables]:
    """A scratch copy of a former subtask's database, for reading."""
    with closing(disk_tables()) as former:
        former.declarations.update(subtask.keyed_states)
        _download(checkpoint, subtask, former.store.folder)
        yield former


def _uploads_of(checkpoint: Checkpoint, subtask: SubtaskState) -> dict[str, _Upload]:
    assert checkpoint.folder
    return {
        local: _Upload(_job_folder(checkpoint.folder), name, checkpoint.metadata.files[name])
        for local, name in subtask.database.items()
        if name.startswith(SHARED_PREFIX) and local.endswith(_TABLE_FILE)
    }


def _link(checkpoint: Checkpoint, name: str, target: Path) -> bool:
    """A table file never changes, so one on the same disk need not be copied."""
    assert checkpoint.folder
    if not isinstance(storage_for(checkpoint.folder), LocalStorage):
        return False
    try:
        target.hardlink_to(path_of(checkpoint.folder, name))
    except OSError:
        return False
    return True


def _download(checkpoint: Checkpoint, subtask: SubtaskState, folder: Path) -> None:
    folder.mkdir()
    for local, name in subtask.database.items():
        if local.endswith(_TABLE_FILE) and _link(checkpoint, name, folder / local):
            checkpoint.verify(name)
            continue
        with (folder / local).open("wb") as file:
            checkpoint.download(name, file)
        if local.startswith(_MANIFEST):
            (folder / "CURRENT").write_text(f"{local}\n")
