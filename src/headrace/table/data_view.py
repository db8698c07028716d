"""Lists and maps for the accumulator of an aggregate function. They are saved with it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

__all__ = ["DataView", "ListView", "MapView"]


class DataView:
    """The base of `ListView` and `MapView`."""


class ListView(DataView, list[Any]):
    def get(self) -> Iterator[Any]:
        return iter(self)

    def add(self, value: Any) -> None:
        self.append(value)

    def add_all(self, values: Iterable[Any]) -> None:
        self.extend(values)


class MapView(DataView, dict[Any, Any]):
    def put(self, key: Any, value: Any) -> None:
        self[key] = value

    def put_all(self, dict_value: Mapping[Any, Any]) -> None:
        self.update(dict_value)

    def remove(self, key: Any) -> None:
        self.pop(key, None)

    def contains(self, key: Any) -> bool:
        return key in self

    def is_empty(self) -> bool:
        return not self
