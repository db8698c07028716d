"""Which subtask reads which split.

The supervisor keeps no state of its own about splits. The readers' snapshots name every split they
were given, finished ones too, so one that a checkpoint lacks is simply found again.
"""

import math
from collections.abc import Mapping
from typing import Any

from headrace._engine.checkpoint.reading import Checkpoint
from headrace._engine.checkpoint.restoring import operator_contents
from headrace._engine.core.arguments import describe
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.sources import Source
from headrace._engine.operators.source import SPLITS_STATE, SplitState
from headrace._engine.plan.job_plan import OperatorPlan
from headrace._engine.state.serializer import Serializer

Assignment = list[list[SplitState]]
"""By subtask."""


class SplitAssigner:
    def __init__(self, source: Source, operator: OperatorPlan, serializer: Serializer) -> None:
        self._source = source
        self._operator = operator
        self._serializer = serializer
        interval_ms = None if source.is_bounded() else source.get_discovery_interval()
        self.discovery_seconds = interval_ms / 1000 if interval_ms else math.inf
        self._known: set[str] = set()
        self._loads: list[int] = []
        self._is_first_listing = True
        # Kept for a restart before the split is in a checkpoint: "the latest" would have moved on.
        self._start_positions: dict[str, Any] = {}

    def start(self, checkpoint: Checkpoint | None) -> Assignment:
        """Each subtask's splits for a new attempt."""
        parallelism = self._operator.parallelism
        self._known, self._loads = set(), [0] * parallelism
        if checkpoint is None:
            return self.discover()
        self._is_first_listing = False
        state = checkpoint.metadata.operators[self._operator.operator_id]
        old: Assignment = [
            contents[SPLITS_STATE][1] if SPLITS_STATE in contents else []
            for contents in operator_contents(checkpoint, state, self._serializer)
        ]
        splits = [split for each in old for split in each]
        self._known = {split[0] for split in splits}
        positions = {name: position for name, position, _, finished in splits if not finished}
        self._source.check_resume(positions, frozenset(self._known - positions.keys()))
        if len(old) != parallelism:
            finished = [split for split in splits if split[3]]
            sizes = self._list() if positions else {}
            order = {name: index for index, name in enumerate(sizes)}
            unfinished = [split for split in splits if not split[3]]
            old = self._deal(sorted(unfinished, key=lambda split: order.get(split[0], -1)), sizes)
            old = [each + finished[index::parallelism] for index, each in enumerate(old)]
        if self._source.is_bounded():  # its input is what was there at the first start
            return old
        return [ours + new for ours, new in zip(old, self.discover(), strict=True)]

    def discover(self) -> Assignment:
        """The splits that have not been assigned yet."""
        sizes = self._list()
        names = [name for name in sizes if name not in self._known]
        if unplaced := [name for name in names if name not in self._start_positions]:
            given = self._source.get_start_positions(unplaced, self._is_first_listing)
            self._start_positions.update({name: given.get(name) for name in unplaced})
        self._is_first_listing = False
        new: list[SplitState] = [(name, self._start_positions[name], [], False) for name in names]
        self._known.update(sizes)
        return self._deal(new, sizes)

    def _list(self) -> dict[str, int]:
        listed = self._source.list_splits(self._operator.parallelism)
        names = [listed] if isinstance(listed, str) else list(listed)
        for name in names:
            if not isinstance(name, str):
                raise InvalidJobError(
                    f"list_splits() of {self._operator.name!r} must name splits by strings, "
                    f"not by {describe(name)}"
                )
        return dict(listed) if isinstance(listed, Mapping) else dict.fromkeys(names, 1)

    def _deal(self, splits: list[SplitState], sizes: dict[str, int]) -> Assignment:
        """Largest first, to whoever has least. Each subtask keeps them in the order of listing."""
        in_turn = self._source.splits_in_time_order
        weights = {name: 1 if in_turn else max(sizes.get(name, 1), 1) for name, *_ in splits}
        owners = {}
        for name in sorted(weights, key=lambda name: -weights[name]):
            owners[name] = self._loads.index(min(self._loads))
            self._loads[owners[name]] += weights[name]
        assignment: Assignment = [[] for _ in self._loads]
        for split in splits:
            assignment[owners[split[0]]].append(split)
        return assignment
