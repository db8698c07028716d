"""The supervisor's ids for splits, by which it puts a failed record's origin into words."""

import itertools
from collections import deque
from collections.abc import Iterable, Mapping

from headrace._engine.core.following import Followed
from headrace._engine.core.places import split_and_number
from headrace._engine.core.sources import Source
from headrace._engine.operators.source import SplitState

_REMEMBERED_SPLITS = 10_000
"""Of those that their source has forgotten. Their last records may still be on their way."""


class SplitIds:
    """A split keeps its id through restarts. No id goes into a checkpoint."""

    def __init__(self, sources: Mapping[str, Source]) -> None:
        self._sources = sources
        self._ids: dict[tuple[str, str], int] = {}
        self._unused = itertools.count(1)
        self._forgotten: deque[tuple[str, str]] = deque()

    def of(self, source_id: str, splits: Iterable[SplitState]) -> dict[str, int]:
        """The ids of the splits that have not ended, by their names."""
        ids = {}
        for name, position, _, is_finished, *_ in splits:
            if is_finished:
                continue
            if (key := (source_id, name)) not in self._ids:
                self._ids[key] = next(self._unused)
            ids[name] = self._ids[key]
            if (followed := Followed.of(position)) and followed.is_last:
                self._forgotten.append(key)
        while len(self._forgotten) > _REMEMBERED_SPLITS:
            self._ids.pop(self._forgotten.popleft(), None)
        return ids

    def place_of(self, origin: int) -> str | None:
        """Such as `flows.csv, line 7`."""
        wanted, number = split_and_number(origin)
        for (source_id, split), split_id in self._ids.items():
            if split_id == wanted:
                return self._sources[source_id].describe_origin(split, number)
        return None
