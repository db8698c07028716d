"""The database of one subtask of one operator, and the order of writes around a barrier."""

import shutil
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path

from headrace._engine.state.disk.database import Database
from headrace._engine.state.disk.encoding import Codec, group_prefix
from headrace._engine.state.disk.home import Home
from headrace._engine.state.key_groups import groups_by_slot
from headrace._engine.state.serializer import Serializer


@cache
def _prefixes_by_slot(key_groups: int) -> list[bytes]:
    prefixes = list(map(group_prefix, range(key_groups)))
    return [prefixes[group] for group in groups_by_slot(key_groups)]


class Store:
    """The database opens when it is first needed, which for a short job is never."""

    def __init__(self, home: Home, key_groups: int, serializer: Serializer) -> None:
        self.home = home
        self.codec = Codec(serializer)
        self.groups_by_slot = _prefixes_by_slot(key_groups)
        self.folder: Path = home.new_path()
        self.garbage: list[Callable[[], None]] = []
        """Deletions. Like any write, they wait for a snapshot that began before them."""
        self.finish_snapshot: Callable[[], None] | None = None
        """Set while a snapshot has yet to get its copy of the database."""
        self._database: Database | None = None

    @property
    def is_open(self) -> bool:
        return self._database is not None

    def database(self) -> Database:
        if self._database is None:
            self._database = self.home.open(self.folder)
        return self._database

    def discard(self, parts: Iterable[bytes]) -> None:
        self.garbage += [partial(self.database().delete_prefix, part) for part in parts]

    def settle(self) -> None:
        """Call this before writing anything newer than the last barrier."""
        if self.finish_snapshot:
            self.finish_snapshot()
        garbage, self.garbage = self.garbage, []
        for delete in garbage:
            delete()

    def close(self) -> None:
        if self._database:
            self._database.close()
        shutil.rmtree(self.folder, ignore_errors=True)
