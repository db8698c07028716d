"""The state objects that functions hold. Each reads the entry that its cursor points at.

Those named `Heap` work on RocksDB's tables too, whose entries act as a dict does.
"""

from collections.abc import Callable, Iterable, Mapping
from operator import itemgetter
from typing import Any, NoReturn

from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.functions import AggregateFunction
from headrace._engine.core.state import (
    AggregatingState,
    ListState,
    MapState,
    ReducingState,
    ValueState,
)
from headrace._engine.state.lazy import LazyItems
from headrace._engine.state.long_values import NO_ITEM
from headrace._engine.state.tables import MISSING, StateTable


class _NoKey:
    """Fails at the dict look-up, which spares every access a check."""

    def __hash__(self) -> NoReturn:
        raise InvalidJobError(
            "keyed state and timers can be used only while a record or a timer is processed"
        )


NO_KEY = _NoKey()


class Cursor:
    """The key and the timestamp of the record or timer being processed."""

    __slots__ = ("key", "timestamp")

    def __init__(self) -> None:
        self.key: Any = NO_KEY
        self.timestamp: int | None = None


class Handle:
    def __init__(self, table: StateTable, cursor: Cursor) -> None:
        self._table = table
        self._entries = table.entries
        self._cursor = cursor

    def clear(self) -> None:
        self._table.delete(self._cursor.key)

    def _load(self) -> Any:
        return self._table.get(self._cursor.key)

    def _store(self, value: Any) -> None:
        if self._table.watchers:
            self._table.hold(self._cursor.key)
        self._entries[self._cursor.key] = value

    def merge_from(self, entry_key: Any) -> None:
        """Move another window's entry into the present one."""
        theirs = self._table.pop(entry_key)
        if theirs is not MISSING:
            ours = self._table.get(self._cursor.key)
            self._entries[self._cursor.key] = (
                theirs if ours is MISSING else self._merge(ours, theirs)
            )

    def _merge(self, ours: Any, theirs: Any) -> Any:
        raise InvalidJobError("only list, reducing and aggregating state can be merged")


class HeapValueState(Handle, ValueState[Any]):
    def value(self) -> Any:
        if self._table.watchers:
            self._table.protect(self._cursor.key)
        return self._entries.get(self._cursor.key)

    def update(self, value: Any) -> None:
        if value is None:
            self.clear()
            return
        if self._table.watchers:
            self._table.hold(self._cursor.key)
        self._entries[self._cursor.key] = value


class HeapReducingState(Handle, ReducingState[Any]):
    def __init__(
        self, table: StateTable, cursor: Cursor, reduce: Callable[[Any, Any], Any]
    ) -> None:
        super().__init__(table, cursor)
        self._reduce = reduce

    def get(self) -> Any:
        value = self._load()
        return None if value is MISSING else value

    def add(self, value: Any) -> None:
        before = self._load()
        self._store(value if before is MISSING else self._reduce(before, value))

    def _merge(self, ours: Any, theirs: Any) -> Any:
        return self._reduce(ours, theirs)


class HeapAggregatingState(Handle, AggregatingState[Any, Any]):
    def __init__(self, table: StateTable, cursor: Cursor, function: AggregateFunction) -> None:
        super().__init__(table, cursor)
        self._function = function

    def get(self) -> Any:
        accumulator = self._load()
        return None if accumulator is MISSING else self._function.get_result(accumulator)

    def add(self, value: Any) -> None:
        accumulator = self._load()
        if accumulator is MISSING:
            accumulator = self._function.create_accumulator()
        self._store(self._function.add(value, accumulator))

    def _merge(self, ours: Any, theirs: Any) -> Any:
        return self._function.merge(ours, theirs)


class HeapListState(Handle, ListState[Any]):
    def get(self) -> list[Any]:
        items = self._load()
        return [] if items is MISSING else items.copy()  # so adding while looping is safe

    def add(self, value: Any) -> None:
        items = self._table.get_for_item(self._cursor.key)
        if items is MISSING:
            self._store([value])
        else:
            items.append(value)

    def add_all(self, values: Iterable[Any]) -> None:
        for value in values:
            self.add(value)

    def update(self, values: Iterable[Any] | None) -> None:
        if replacement := self._table.list_of(self._cursor.key, values or ()):
            self._store(replacement)
        else:
            self.clear()

    def _merge(self, ours: Any, theirs: Any) -> Any:
        ours.extend(theirs)
        return ours


class MapView(list[Any]):
    """A copy, so removing while looping is safe. PyFlink gives iterators, so `next` works too."""

    __slots__ = ()

    def __next__(self) -> Any:
        if not self:
            raise StopIteration
        return self.pop(0)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class HeapMapState(Handle, MapState[Any, Any]):
    def _map(self) -> dict[Any, Any]:
        entries: dict[Any, Any] = self._load()
        return {} if entries is MISSING else entries

    def _map_for(self, key: Any) -> dict[Any, Any]:
        """The map, of which only this entry may be used."""
        entries: dict[Any, Any] = self._table.get_for_item(self._cursor.key, key)
        return {} if entries is MISSING else entries

    def get(self, key: Any) -> Any:
        return self._map_for(key).get(key)

    def contains(self, key: Any) -> bool:
        return key in self._map_for(key)

    def is_empty(self) -> bool:
        return not self._map_for(NO_ITEM)

    def put(self, key: Any, value: Any) -> None:
        entries = self._map_for(key)
        entries[key] = value
        self._store(entries)

    def put_all(self, dict_value: Mapping[Any, Any] | Iterable[tuple[Any, Any]]) -> None:
        for key, value in dict(dict_value).items():
            self.put(key, value)

    def remove(self, key: Any) -> None:
        entries = self._map_for(key)
        entries.pop(key, None)
        if not entries:
            self.clear()

    def items(self) -> Iterable[tuple[Any, Any]]:
        items: Any = self._map().items()
        return items if type(items) is LazyItems else MapView(items)

    def keys(self) -> Iterable[Any]:
        return self._column(0)

    def values(self) -> Iterable[Any]:
        return self._column(1)

    def _column(self, index: int) -> Iterable[Any]:
        items = self.items()
        if type(items) is LazyItems:
            return items.mapped(itemgetter(index))
        return MapView(map(itemgetter(index), items))
