"""The tables, views and functions that an environment knows."""

from collections import ChainMap
from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass, field
from typing import NamedTuple

from headrace._sql.errors import SqlError, suggestion
from headrace._sql.functions.python import PythonFunction
from headrace._sql.syntax import tree


class View(NamedTuple):
    query: tree.Source
    database: tuple[str, str]
    """The one in which its names are looked up."""


Entry = tree.TableDefinition | View


@dataclass
class Database:
    permanent: MutableMapping[str, Entry] = field(default_factory=dict)
    temporary: dict[str, Entry] = field(default_factory=dict)

    @property
    def entries(self) -> Mapping[str, Entry]:
        """A temporary entry hides a permanent one of its name."""
        return ChainMap(self.temporary, self.permanent)


def kind_of(entry: Entry) -> str:
    return "VIEW" if isinstance(entry, View) else "TABLE"


class Catalog:
    def __init__(self, catalog: str, database: str) -> None:
        self.catalogs: dict[str, MutableMapping[str, Database]] = {catalog: {database: Database()}}
        self.current = catalog, database
        self.functions: dict[str, PythonFunction] = {}
        """By name in capitals, since the case of a function's name does not count."""

    def databases(self, catalog: str) -> MutableMapping[str, Database]:
        if catalog not in self.catalogs:
            raise SqlError(f"There is no catalog '{catalog}'.{suggestion(catalog, self.catalogs)}")
        return self.catalogs[catalog]

    def full_name(self, path: tree.Path, within: tuple[str, str] | None = None) -> tuple[str, str]:
        """The catalog and the name of the database at a path of no, one or two parts."""
        if len(path) > 2:
            raise SqlError(f"The name {'.'.join(path)} has too many parts.")
        catalog, name = (*(within or self.current)[: 2 - len(path)], *path)
        return catalog, name

    def database(self, path: tree.Path = (), within: tuple[str, str] | None = None) -> Database:
        catalog, name = self.full_name(path, within)
        if name not in (known := self.databases(catalog)):
            raise SqlError(f"There is no database '{name}'.{suggestion(name, known)}")
        return known[name]

    def find(self, path: tree.Path, within: tuple[str, str] | None = None) -> Entry:
        entries = self.database(path[:-1], within).entries
        if path[-1] not in entries:
            raise SqlError(f"There is no table '{path[-1]}'.{suggestion(path[-1], entries)}")
        return entries[path[-1]]

    def _shelf(self, path: tree.Path, is_temporary: bool) -> MutableMapping[str, Entry]:
        database = self.database(path[:-1])
        return database.temporary if is_temporary else database.permanent

    def has(self, path: tree.Path, is_temporary: bool) -> bool:
        return path[-1] in self._shelf(path, is_temporary)

    def add(self, path: tree.Path, entry: Entry, is_temporary: bool) -> None:
        if self.has(path, is_temporary):
            kind = kind_of(self._shelf(path, is_temporary)[path[-1]]).lower()
            raise SqlError(
                f"There is a {kind} '{path[-1]}' already. Drop it, or use IF NOT EXISTS."
            )
        self._shelf(path, is_temporary)[path[-1]] = entry

    def remove(self, path: tree.Path, kind: str, is_temporary: bool) -> bool:
        """Returns whether it was there."""
        name, shelf = path[-1], self._shelf(path, is_temporary)
        if not is_temporary and self.has(path, is_temporary=True):
            raise SqlError(f"'{name}' is temporary. Use DROP TEMPORARY {kind}.")
        if name not in shelf or kind_of(shelf[name]) != kind:
            return False
        del shelf[name]
        return True
