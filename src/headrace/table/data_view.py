"""Lists and maps for the accumulator of an aggregate function. They are saved with it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

__all__ = ["DataView", "ListView", "MapView"]


class DataView:
    """This is the base of the collections that an aggregate function's accumulator may hold."""


class ListView(DataView, list[Any]):
    """Holds a list in an accumulator. It is a Python list with PyFlink's method names added."""

    def get(self) -> Iterator[Any]:
        """Return an iterator over the values, in the order in which they were added."""
        return iter(self)

    def add(self, value: Any) -> None:
        """Append one value to the end of the list."""
        self.append(value)

    def add_all(self, values: Iterable[Any]) -> None:
        """Append each of the values to the end of the list."""
        self.extend(values)


class MapView(DataView, dict[Any, Any]):
    """Holds a map in an accumulator. It is a Python dict with PyFlink's method names added."""

    def put(self, key: Any, value: Any) -> None:
        """Store `value` under `key`, replacing any value that was there."""
        self[key] = value

    def put_all(self, dict_value: Mapping[Any, Any]) -> None:
        """Store every entry of `dict_value`, replacing the values of keys that were there."""
        self.update(dict_value)

    def remove(self, key: Any) -> None:
        """Delete the key's entry. A key that is absent is no error."""
        self.pop(key, None)

    def contains(self, key: Any) -> bool:
        """Return whether the map has an entry for `key`."""
        return key in self

    def is_empty(self) -> bool:
        """Return whether the map has no entries."""
        return not self
