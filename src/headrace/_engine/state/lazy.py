"""What a function gets in place of a list, when the items are too many to hold in memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from typing import Any

_END: Any = object()


class LazyItems(Sequence[Any]):
    """Each loop reads the items anew, as they were when this was made. It pickles as a list."""

    def __init__(self, read: Callable[[], Iterable[Any]], length: int | None = None) -> None:
        self._read = read
        self._length = length
        self._position: Iterator[Any] | None = None

    def mapped(self, change: Callable[[Any], Any]) -> "LazyItems":
        return LazyItems(lambda: map(change, self), self._length)

    def filtered(self, keep: Callable[[Any], bool]) -> "LazyItems":
        return LazyItems(lambda: filter(keep, self))

    def __iter__(self) -> Iterator[Any]:
        return iter(self._read() if self._position is None else self._position)

    def __next__(self) -> Any:
        """PyFlink gives iterators. Once `next` is used, this is one too."""
        self._position = iter(self)
        return next(self._position)

    def __len__(self) -> int:
        if self._length is None:
            self._length = sum(1 for _ in self._read())
        return self._length

    def __bool__(self) -> bool:
        return any(True for _ in self._read()) if self._length is None else self._length > 0

    def __getitem__(self, index: Any) -> Any:
        places: Any = range(len(self))[index]
        if isinstance(places, int):
            return next(islice(self._read(), places, None))
        if places.step < 0:
            return list(self._read())[index]
        return list(islice(self._read(), places.start, places.stop, places.step))

    def __reversed__(self) -> Iterator[Any]:
        return iter(list(self._read())[::-1])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, (list, LazyItems)):
            return NotImplemented
        return all(a == b for a, b in zip_longest(self, other, fillvalue=_END))

    def __add__(self, other: Iterable[Any]) -> list[Any]:
        return [*self, *other]

    def __radd__(self, other: Iterable[Any]) -> list[Any]:
        return [*other, *self]

    def __repr__(self) -> str:
        return repr(list(self._read()))

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self._read())
