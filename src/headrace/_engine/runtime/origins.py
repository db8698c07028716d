"""The supervisor's ids for splits, by which it puts a failed record's origin into words."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from headrace._engine.core.places import NO_ORIGIN, split_and_number
from headrace._engine.core.sources import Source
from headrace._engine.operators.source import SplitState


class SplitIds:
    """A split keeps its id through restarts. No id goes into a checkpoint."""

    def __init__(self, sources: Mapping[str, Source]) -> None:
        self._sources = sources
        self._ids: dict[tuple[str, str], int] = {}

    def of(self, source_id: str, splits: Iterable[SplitState]) -> dict[str, int]:
        """The ids of the splits that have not ended, by their names."""
        return {
            name: self._ids.setdefault((source_id, name), len(self._ids) + 1)
            for name, _, _, is_finished, *_ in splits
            if not is_finished
        }

    def place_of(self, origin: int) -> str | None:
        """Such as `flows.csv, line 7`."""
        if origin == NO_ORIGIN:
            return None
        split_id, number = split_and_number(origin)
        source_id, split = list(self._ids)[split_id - 1]
        with suppress(TypeError):
            return self._sources[source_id]._place_of(split, number)
        return None


class Search:
    def __init__(self, *parts: Any) -> None:
        self.origin_of = parts[-1].__self__.split_ids.place_of
