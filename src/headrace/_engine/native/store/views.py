"""A list, a map, a timeline or a key's sessions in a typed table, as an interpreted call uses it.

A view makes objects only of the items that the call asks for, and notes what the call changes. It
writes nothing to the table: the end of the call does that. A call that asks for all the items gets
them as a plain list or dict, which is then the view's `whole` and is written back as one.

A view reads through the words that its field had when it was made. They stay valid even if the
table moves, since the arenas that it leaves are kept until the call's results have been sent on.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter, itemgetter
from typing import Any

from headrace._engine.core.windows import TimeWindow
from headrace._engine.native import types
from headrace._engine.native.backend.ir import WORD
from headrace._engine.native.backend.machine import compiled
from headrace._engine.native.backend.memory import Words
from headrace._engine.native.descriptors import box_all, packed
from headrace._engine.native.library import maps, timelines
from headrace._engine.native.types import Struct, Type
from headrace._engine.state.copying import ATOMS
from headrace._engine.state.tables import MISSING

_START = attrgetter("start")
_SLICE = 64


class View:
    whole: Any = None
    """The plain list or dict that has taken the view's place, if one has."""

    def plain(self) -> Any:
        """All of it, as the interpreter would keep it."""
        if self.whole is None:
            self.whole = self._read_all()
        return self.whole

    def _read_all(self) -> Any:
        raise NotImplementedError

    def __iter__(self) -> Iterator[Any]:
        yield from self.plain()

    def __repr__(self) -> str:
        return repr(self._read_all() if self.whole is None else self.whole)


def as_plain(stored: Any) -> Any:
    return stored.plain() if isinstance(stored, View) else stored


class ListView(View):
    """`key` is that of the entry which it came from. A session's list may end up in another."""

    def __init__(self, key: Any, words: Sequence[int], item: Type) -> None:
        self.key, self.words, self._item = key, words, item
        self.added: list[Any] = []

    def _read(self, start: int, stop: int) -> list[Any]:
        size = self._item.width * WORD
        return box_all(self._item, self.words[0] + start * size, size, stop - start)

    def _read_all(self) -> list[Any]:
        return self._read(0, self.words[1]) + self.added

    def __len__(self) -> int:
        return self.words[1] + len(self.added) if self.whole is None else len(self.whole)

    def append(self, item: Any) -> None:
        self.extend([item])

    def extend(self, items: Iterable[Any]) -> None:
        (self.added if self.whole is None else self.whole).extend(items)

    def copy(self) -> list[Any]:
        return list(self.plain())


class TimelineView(ListView):
    """One side of an interval join."""

    def _read_all(self) -> list[Any]:
        return sorted(super()._read_all(), key=itemgetter(0))

    def insert(self, item: Any) -> None:
        self.added.append(item)

    def between(self, lower: int, upper: int) -> list[Any]:
        line, size = Words(self.words), self._item.width * WORD

        def count_until(time: int) -> int:
            time = max(min(time, types.MAX_INT), types.MIN_INT)
            count: int = compiled(timelines.count_until)(line.address, size, time)
            return count

        first = count_until(lower - 1)
        found = self._read(first, max(count_until(upper), first))
        added = [item for item in self.added if lower <= item[0] <= upper]
        return sorted(found + added, key=itemgetter(0)) if added else found


class MapView(View):
    """Its changes are to remove the keys in `removed`, and then to put the items in `changed`."""

    def __init__(self, words: Sequence[int], item: Struct) -> None:
        self._start, self._count, self._room, self._length = words
        self._item, (_, self._key, self._value) = item, item.items
        self.removed: set[Any] = set()
        self.changed: dict[Any, Any] = {}

    def _stored(self, key: Any) -> Any:
        """The value that the call began with, or MISSING."""
        if key in self.removed:
            return MISSING
        if not (words := packed(self._key, [key])):
            has_no_equal = type(key) in (str, bytes, type(None)) or (
                type(key) is int and types.BOOL not in types.alternatives(self._key)
            )
            return MISSING if has_no_equal else self.plain().get(key, MISSING)
        layout = map_layout(self._item)
        item = compiled(maps.find)(self._start, self._room, *layout, words[0].address)
        first = item + (1 + self._key.width) * WORD
        return box_all(self._value, first, 0, 1)[0] if item else MISSING

    def _find(self, key: Any) -> Any:
        if self.whole is not None:
            return self.whole.get(key, MISSING)
        return self.changed[key] if key in self.changed else self._stored(key)

    def _items(self) -> Iterator[tuple[Any, Any]]:
        size, left = self._item.width * WORD, self.changed.copy()
        for first in range(0, self._count, _SLICE):
            count = min(_SLICE, self._count - first)
            for is_there, key, value in box_all(
                self._item, self._start + first * size, size, count
            ):
                if is_there and key not in self.removed:
                    yield key, left.pop(key, value)
        yield from left.items()

    def _read_all(self) -> dict[Any, Any]:
        return dict(self._items())

    def __len__(self) -> int:
        return self._length if self.whole is None else len(self.whole)

    def __contains__(self, key: Any) -> bool:
        return self._find(key) is not MISSING

    def get(self, key: Any, default: Any = None) -> Any:
        if (value := self._find(key)) is MISSING:
            return default
        if self.whole is None and type(value) not in ATOMS:
            self.changed[key] = value  # the caller may change it in place
        return value

    __getitem__ = get

    def __setitem__(self, key: Any, value: Any) -> None:
        self._length += self._find(key) is MISSING
        (self.changed if self.whole is None else self.whole)[key] = value

    def pop(self, key: Any, default: Any) -> Any:
        if (value := self._find(key)) is MISSING:
            return default
        if self.whole is not None:
            return self.whole.pop(key)
        if self._stored(key) is not MISSING:
            if self.whole is not None:
                return self.whole.pop(key)
            self.removed.add(key)
        self._length -= 1
        self.changed.pop(key, None)
        return value

    def items(self) -> Any:
        return self.plain().items()

    def values(self) -> Iterator[Any]:
        """Yield the values, which the caller must not change."""
        return (value for _, value in (self._items() if self.whole is None else self.items()))


def map_layout(item: Struct) -> tuple[int, int, int]:
    """What the routines of `library.maps` are told of a map with items of this type."""
    key = item.items[1]
    return item.width * WORD, key.width, sum(1 << first for first, _ in types.pointers(key))


class SessionsView(View):
    """A key's sessions in order of time, with the methods of a `PagedList`.

    `read` gives the session that ends at a millisecond and its link to the one before, or None.
    Sessions are read from the latest back, as far as the call needs. `link` leads on from there.
    """

    def __init__(self, link: int, read: Callable[[int], tuple[TimeWindow, int] | None]) -> None:
        self.latest: list[TimeWindow] = []
        self.link = link
        self._read = read

    def _read_back(self, start: float) -> None:
        """Until a session that starts before this is known, or there are no more."""
        earlier: list[TimeWindow] = []
        earliest = self.latest[:1]
        while not (earliest and earliest[0].start < start) and (found := self._read(self.link)):
            earliest, self.link = [found[0]], found[1]
            earlier += earliest
        self.latest[:0] = reversed(earlier)

    def _read_all(self) -> list[TimeWindow]:
        self._read_back(float("-inf"))
        return self.latest

    def between(self, lower: int, upper: int, earlier: int = 0) -> list[TimeWindow]:
        self._read_back(lower)
        first = max(bisect_left(self.latest, lower, key=_START) - earlier, 0)
        return self.latest[first : bisect_right(self.latest, upper, key=_START)]

    def insert(self, session: TimeWindow) -> None:
        self._read_back(session.start)
        insort(self.latest, session, key=_START)

    def remove_last_at(self, start: int) -> None:
        self._read_back(start)
        del self.latest[bisect_left(self.latest, start, key=_START)]
