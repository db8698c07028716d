"""Long lists in state that change elsewhere than at their end.

A plain list then moves all later items, which is quadratic for a key with many sessions or many
records waiting in a join. These are pickled as plain lists, so no checkpoint ever holds one.
"""

from bisect import bisect_left, bisect_right, insort
from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

from headrace._engine.state.copying import isolate

PAGE_ITEMS = 1024
"""A list with more than this many items is worth paging, and a page that has more is split."""


class _SavedAsList:
    __slots__ = ()

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError

    def copy(self) -> list[Any]:
        return list(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    def __deepcopy__(self, memo: Any) -> list[Any]:
        return isolate(list(self))

    def __repr__(self) -> str:
        return repr(list(self))


class TwoEndedList(_SavedAsList):
    """The records of a session that earlier sessions keep merging with."""

    __slots__ = ("_items", "append", "extend")

    def __init__(self, items: list[Any]) -> None:
        self._items = deque(items)
        self.append, self.extend = self._items.append, self._items.extend

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def prepend(self, items: Any) -> None:
        self._items.extendleft(reversed(list(items)))


def concatenated(first: Any, second: Any) -> Any:
    """The items of both, in one of the two. It takes time in proportion to the shorter."""
    if type(second) in (list, TwoEndedList) and len(second) > max(len(first), PAGE_ITEMS):
        longer = TwoEndedList(second) if type(second) is list else second
        longer.prepend(first)
        return longer
    first.extend(second)
    return first


class PagedList(_SavedAsList):
    """A list in order of time, in which an insertion or a removal moves only one page.

    Items with the same time keep their order of arrival. No page is empty.
    """

    __slots__ = ("_pages", "_starts", "_time_of")

    def __init__(self, items: list[Any], time_of: Callable[[Any], int]) -> None:
        size = PAGE_ITEMS // 2
        self._time_of = time_of
        self._pages = [items[first : first + size] for first in range(0, len(items), size)]
        self._starts = [time_of(page[0]) for page in self._pages]

    def __bool__(self) -> bool:
        return bool(self._pages)

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(self._pages)

    def insert(self, item: Any) -> None:
        time = self._time_of(item)
        if not self._pages:
            self._pages, self._starts = [[item]], [time]
            return
        number = max(bisect_right(self._starts, time) - 1, 0)
        insort(page := self._pages[number], item, key=self._time_of)
        self._starts[number] = self._time_of(page[0])
        if len(page) > PAGE_ITEMS:
            self._pages.insert(number + 1, half := page[PAGE_ITEMS // 2 :])
            self._starts.insert(number + 1, self._time_of(half[0]))
            del page[PAGE_ITEMS // 2 :]

    def between(self, lower: int, upper: int, earlier: int = 0) -> list[Any]:
        """The items from `lower` to `upper`. With `earlier=1` the one before them comes too."""
        found: list[Any] = []
        first = max(bisect_left(self._starts, lower) - 1, 0)
        for page in self._pages[first : bisect_right(self._starts, upper)]:
            start = max(bisect_left(page, lower, key=self._time_of) - earlier, 0)
            found += page[start : bisect_right(page, upper, key=self._time_of)]
        return found

    def remove_last_at(self, time: int) -> None:
        """There must be an item with this time."""
        number = bisect_right(self._starts, time) - 1
        page = self._pages[number]
        del page[bisect_right(page, time, key=self._time_of) - 1]
        self._settle(number)

    def drop_until(self, time: int) -> None:
        """Remove the items that are not later than this."""
        if count := bisect_right(self._starts, time):
            del self._pages[: count - 1], self._starts[: count - 1]
            del self._pages[0][: bisect_right(self._pages[0], time, key=self._time_of)]
            self._settle(0)

    def _settle(self, number: int) -> None:
        """After a page has lost items."""
        if page := self._pages[number]:
            self._starts[number] = self._time_of(page[0])
        else:
            del self._pages[number], self._starts[number]


def paged_if_long(items: Any, time_of: Callable[[Any], int]) -> Any:
    """A `PagedList` for a plain list that is long. Anything else is returned as it is."""
    return PagedList(items, time_of) if type(items) is list and len(items) > PAGE_ITEMS else items
