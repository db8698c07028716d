"""The open windows of one key under a merging assigner, and what a new one does to them."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

from headrace._engine.state.paged_list import paged_if_long
from headrace._engine.windows.assigners import MergingWindowAssigner, is_bundled

Merge = tuple[list[Any], Any]
"""The windows that go, and the one that replaces them."""

_START, _END = attrgetter("start"), attrgetter("end")


class WindowMerger(MergingWindowAssigner.MergeCallback[Any]):
    """Asks the assigner, about all of the key's windows each time."""

    def __init__(self, assigner: MergingWindowAssigner[Any, Any]) -> None:
        self._assigner = assigner
        self._merges: list[Merge] = []

    def merge(self, to_be_merged: Iterable[Any], merge_result: Any) -> None:
        self._merges.append((list(to_be_merged), merge_result))

    def prepared(self, windows: Any) -> Any:
        """A key's windows in the form in which they are best kept."""
        return windows

    def plan(self, windows: list[Any], new: Any) -> tuple[Any, list[Merge]]:
        """The window that `new` ends up in, and the merges among `windows` that this takes."""
        if new in windows:
            return new, []
        self._merges = []
        self._assigner.merge_windows([*windows, new], self)
        home = new
        for sources, result in self._merges:
            if new in sources:
                home = result
                sources.remove(new)
        return home, [each for each in self._merges if each[0] and each[0] != [each[1]]]

    def has(self, windows: list[Any], window: Any) -> bool:
        return window in windows

    def add(self, windows: list[Any], window: Any) -> None:
        if window not in windows:
            windows.append(window)

    def remove(self, windows: list[Any], window: Any) -> None:
        windows.remove(window)


class SessionMerger(WindowMerger):
    """Sessions never touch one another, so a sorted list finds a new one's neighbours at once.

    Where a key has many, the list is a `PagedList`.
    """

    def prepared(self, windows: Any) -> Any:
        return paged_if_long(windows, _START)

    def plan(self, windows: Any, new: Any) -> tuple[Any, list[Merge]]:
        if type(windows) is not list:
            windows = windows.between(new.start, new.end, earlier=1)
        first = bisect_left(windows, new.start, key=_END)
        touched = windows[first : bisect_right(windows, new.end, first, key=_START)]
        if not touched:
            return new, []
        home = touched[0].cover(touched[-1]).cover(new)
        return home, [] if touched == [home] else [(touched, home)]

    def has(self, windows: Any, window: Any) -> bool:
        if type(windows) is not list:
            return window in windows.between(window.start, window.start)
        index = bisect_left(windows, window.start, key=_START)
        return windows[index : index + 1] == [window]

    def add(self, windows: Any, window: Any) -> None:
        if self.has(windows, window):
            return
        if type(windows) is list:
            insort(windows, window, key=_START)
        else:
            windows.insert(window)

    def remove(self, windows: Any, window: Any) -> None:
        if type(windows) is list:
            del windows[bisect_left(windows, window.start, key=_START)]
        else:
            windows.remove_last_at(window.start)


def merger_for(assigner: MergingWindowAssigner[Any, Any]) -> WindowMerger:
    return SessionMerger(assigner) if is_bundled(assigner) else WindowMerger(assigner)
