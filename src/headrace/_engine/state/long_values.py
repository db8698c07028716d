"""One key's long list or map as of a barrier, which a snapshot writes in parts while it changes.

A snapshot takes its own deep copy of any other value that is used before it is written. For a long
one that would hold records up. So it only lists the items, and copies each when it is handed out.
"""

from collections.abc import Iterator
from typing import Any

from headrace._engine.state.copying import isolate
from headrace._engine.state.paged_list import PagedList, TwoEndedList

LONG_ITEMS = 4096
NO_ITEM: Any = object()
"""In place of a map's key, for a use that adds or removes items of a list and hands none out."""


def is_long(value: Any) -> bool:
    """Of what a list state or a map state holds."""
    kind = type(value)
    return len(value) > LONG_ITEMS if kind in (list, dict) else kind in (PagedList, TwoEndedList)


class LongValue:
    def __init__(self, value: Any) -> None:
        self._map = value if type(value) is dict else None
        self._left = list(value)
        """The items or the map's keys. Those before `_written` have been written."""
        self._written = 0
        self._copies: dict[Any, Any] = {}
        self._is_shared = True

    def protect_item(self, name: Any) -> None:
        """A map's entry is about to be taken, replaced or removed."""
        entries = self._map
        if entries and self._is_shared and name in entries and name not in self._copies:
            self._copies[name] = isolate(entries[name])

    def protect(self) -> None:
        """Any item may be about to change."""
        if self._is_shared:
            rest = slice(self._written, None)
            if self._map is None:
                self._left[rest] = isolate(self._left[rest])
            else:
                self._copies = isolate(self._part(rest))
            self._is_shared = False

    def _part(self, places: slice) -> Any:
        items, entries, copies = self._left[places], self._map, self._copies
        if entries is None:
            return items
        return {name: copies[name] if name in copies else entries[name] for name in items}

    def take(self, count: int) -> Any:
        """The next items, as a list or a dict. They must be pickled before records flow again."""
        places = slice(self._written, min(self._written + count, len(self._left)))
        part, self._written = self._part(places), places.stop
        self._left[places] = [None] * len(part)  # so as to free them bit by bit
        return part

    def free(self) -> Iterator[None]:
        """Once all is written. Freeing it at once would hold records up."""
        self._is_shared = False
        while self._left:
            del self._left[-16 * LONG_ITEMS :]
            for _ in range(min(len(self._copies), 16 * LONG_ITEMS)):
                self._copies.popitem()
            yield None
