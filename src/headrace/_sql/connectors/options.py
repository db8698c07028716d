"""The options in a table's WITH. A connector asks for those it knows, and the rest are refused."""

from collections.abc import Callable
from typing import Any, TypeVar, overload

from headrace._engine.core.option_values import boolean
from headrace._sql.errors import Place, SqlError, located, suggestion, unsupported
from headrace._sql.settings import parsed
from headrace._sql.syntax.tree import TableDefinition

T = TypeVar("T")


class Options:
    def __init__(self, table: str, definition: TableDefinition) -> None:
        self._table, self._prefix = table, ""
        self._values, self._places = dict(definition.options), dict(definition.option_places)
        self._known: set[str] = set()

    def within(self, prefix: str) -> "Options":
        """A view of the options whose keys start so."""
        view = Options(self._table, TableDefinition())
        vars(view).update(vars(self), _prefix=self._prefix + prefix)
        return view

    def place(self, key: str) -> Place | None:
        return self._places.get(self._prefix + key)

    def text(self, key: str) -> str | None:
        self._known.add(self._prefix + key)
        return self._values.get(self._prefix + key)

    def required(self, key: str) -> str:
        if (value := self.text(key)) is None:
            given = suggestion(self._prefix + key, self._values.keys() - self._known)
            hint = given.replace("Did you mean", "Is it misspelled as")
            raise SqlError(f"The table {self._table} needs the option '{self._prefix}{key}'.{hint}")
        return value

    @overload
    def get(self, key: str, parse: Callable[[Any], T], default: T) -> T: ...
    @overload
    def get(self, key: str, parse: Callable[[Any], T]) -> T | None: ...
    def get(self, key: str, parse: Callable[[Any], T], default: T | None = None) -> T | None:
        with located(self.place(key)):
            value = self.text(key)
            return default if value is None else parsed(self._prefix + key, value, parse)

    def flag(self, key: str, default: bool = False) -> bool:
        return self.get(key, boolean, default)

    def starting_with(self, prefix: str) -> dict[str, str]:
        keys = [each for each in self._values if each.startswith(self._prefix + prefix)]
        self._known.update(keys)
        return {each.removeprefix(self._prefix + prefix): self._values[each] for each in keys}

    def without_effect(self, *keys: str) -> None:
        """For options that tune Flink, and cannot change a result."""
        self._known.update(self._prefix + each for each in keys)

    def only(self, key: str, *values: str) -> None:
        """For an option of Flink's of which headrace has only these values."""
        value = self.text(key)
        if value is not None and value.lower() not in values:
            raise unsupported(f"'{self._prefix}{key}' = '{value}'", self.place(key))

    def refuse_unknown(self) -> None:
        for key in self._values:
            if key not in self._known:
                hint = suggestion(key, self._known)
                raise SqlError(
                    f"The table {self._table} takes no option '{key}'.{hint}", self._places.get(key)
                )
