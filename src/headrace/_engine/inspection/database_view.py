"""A checkpoint's RocksDB files, opened for reading without copying them.

Local files are linked to. A remote one starts as an empty sparse file: RocksDB checks each block
that it reads, so it names the one that it lacks, which is then fetched and the read tried again.
"""

import os
import re
import tempfile
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from headrace._engine.checkpoint.metadata import SubtaskState, path_of
from headrace._engine.checkpoint.reading import Checkpoint
from headrace._engine.checkpoint.sealed import DamagedFileError
from headrace._engine.state.disk.database import Reader, Row, import_rocksdb
from headrace._engine.storage.uris import storage_for

T = TypeVar("T")

_FETCH_BYTES = 64 << 10
_MAX_FETCH_BYTES = 8 << 20
_TAIL_BYTES = 512 << 10
"""As a rule enough for a file's footer, properties and index."""
_COMPLAINT = re.compile(r"(?P<file>\d+\.sst)(?: offset (?P<offset>\d+) size (?P<size>\d+))?")
_BLOCK_TRAILER_BYTES = 5


class DatabaseView(Reader):
    def __init__(self, checkpoint: Checkpoint, subtask: SubtaskState) -> None:
        assert checkpoint.folder
        self._checkpoint = checkpoint
        self._names = subtask.database
        self._paths = {n: path_of(checkpoint.folder, name) for n, name in self._names.items()}
        self._fetched: dict[str, list[range]] = {}
        self._faults: Counter[str] = Counter()
        with ExitStack() as stack:
            self._folder = Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix="headrace-"))
            )
            for local in self._names:
                self._lay_out(local)
            self._db = self._retrying(self._open)
            stack.callback(self._db.close)
            self.close = stack.pop_all().close

    def _lay_out(self, local: str) -> None:
        name, target = self._names[local], self._folder / local
        if not local.endswith(".sst"):
            with target.open("wb") as file:
                self._checkpoint.download(name, file)
            (self._folder / "CURRENT").write_text(f"{local}\n")
        elif os.path.isabs(self._paths[local]):
            if not os.path.exists(self._paths[local]):
                raise DamagedFileError(self._paths[local], "is missing")
            target.symlink_to(self._paths[local])
        else:
            self._fetched[local] = []
            target.touch()
            os.truncate(target, self._checkpoint.metadata.files[name].size)

    def _open(self) -> Any:
        rocks = import_rocksdb()
        options = rocks.Options(raw_mode=True)
        # Or opening would read from every file.
        options.set_max_open_files(64)
        options.set_skip_stats_update_on_db_open(True)
        options.set_paranoid_checks(False)
        return rocks.Rdict(str(self._folder), options, access_type=rocks.AccessType.read_only())

    def page(self, prefix: bytes, start: bytes, limit: int) -> list[Row]:
        """Here a prefix may have any length."""
        return self._retrying(lambda: self._page(prefix, start, limit))

    def _page(self, prefix: bytes, start: bytes, limit: int) -> list[Row]:
        iterator, room = self._db.iter(), 1 << 20
        rows: list[Row] = []
        iterator.seek(prefix + start)
        while iterator.valid() and (key := iterator.key()).startswith(prefix):
            rows.append((key, data := iterator.value()))
            room -= len(data)
            if len(rows) == limit or room < 0:
                break
            iterator.next()
        iterator.status()
        return rows

    def _retrying(self, read: Callable[[], T]) -> T:
        while True:
            try:
                return read()
            except Exception as error:  # rocksdict raises nothing more specific
                complaint = _COMPLAINT.search(str(error))
                if not (complaint and self._fetch_for(complaint)):
                    path = self._paths.get(complaint["file"]) if complaint else None
                    place = path or str(self._checkpoint.folder)
                    raise DamagedFileError(place, f"cannot be read: {error}") from None

    def _fetch_for(self, complaint: re.Match[str]) -> bool:
        """False if there is nothing more to fetch, so that the damage is real."""
        local = complaint["file"]
        if local not in self._fetched:
            return False
        size = self._checkpoint.metadata.files[self._names[local]].size
        choices = [range(max(size - _TAIL_BYTES, 0), size), range(size)]
        if complaint["offset"]:
            start = int(complaint["offset"])
            choices = [range(start, start + int(complaint["size"]) + _BLOCK_TRAILER_BYTES)]
        for lacking in choices:
            fetched = self._fetched[local]
            if not any(had.start <= lacking.start and lacking.stop <= had.stop for had in fetched):
                # Fetches grow, since many in one file mean a scan.
                length = min(_FETCH_BYTES << self._faults[local], _MAX_FETCH_BYTES)
                self._faults[local] += 1
                stop = min(max(lacking.stop, lacking.start + length), size)
                self._fetch(local, lacking.start, stop)
                fetched.append(range(lacking.start, max(stop, lacking.stop)))
                return True
        return False

    def _fetch(self, local: str, start: int, stop: int) -> None:
        path = self._paths[local]
        with storage_for(path).open(path) as source, (self._folder / local).open("r+b") as target:
            source.seek(start)
            target.seek(start)
            target.write(source.read(stop - start))
