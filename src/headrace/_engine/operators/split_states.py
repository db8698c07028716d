"""A subtask's splits as a checkpoint holds them.

A source may have many thousands of files, of which few change between two checkpoints. Their
states are then pickled a page at a time, and a page again only if one of its splits has changed.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from headrace._engine.state.serializer import Serializer

SplitState = tuple[str, Any, list[Any], bool, *tuple[Any, ...]]
"""The split, its position, the records read up to there but not yet emitted, and if it ended.

A fifth item has those records' lines or offsets, if there are such records and the source gave any.
"""

_PAGE_SPLITS = 1024


@dataclass(eq=False)
class _Page:
    names: dict[str, None] = field(default_factory=dict)
    pickled: bytes | None = None


class SplitStates:
    def __init__(self, state_of: Callable[[str], SplitState], serializer: Serializer) -> None:
        self._state_of, self._serializer = state_of, serializer
        self._pages: dict[_Page, None] = {}
        self._page_of: dict[str, _Page] = {}

    def note_change(self, name: str) -> None:
        """Of a known split, or a new one."""
        if (page := self._page_of.get(name)) is None:
            page = next(reversed(self._pages), None)
            if page is None or len(page.names) >= _PAGE_SPLITS:
                self._pages[page := _Page()] = None
            self._page_of[name], page.names[name] = page, None
        page.pickled = None

    def forget(self, name: str) -> None:
        page = self._page_of.pop(name)
        del page.names[name]
        page.pickled = None
        if not page.names:
            del self._pages[page]

    def saved(self) -> list[SplitState | bytes]:
        if len(self._page_of) <= _PAGE_SPLITS:
            return [*map(self._state_of, self._page_of)]
        return [*map(self._pickled, self._pages)]

    def _pickled(self, page: _Page) -> bytes:
        page.pickled = page.pickled or self._serializer.dumps([*map(self._state_of, page.names)])
        return page.pickled


def restored_states(
    saved: Iterable[SplitState | bytes], serializer: Serializer
) -> list[SplitState]:
    return [
        state
        for each in saved
        for state in (serializer.loads(each) if isinstance(each, bytes) else [each])
    ]
