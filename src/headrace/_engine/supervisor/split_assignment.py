"""Which subtask reads which split.

The supervisor keeps no state of its own about splits. The readers' snapshots name every split they
were given, finished ones too, so one that a checkpoint lacks is simply found again. Only a watcher
(see `core.following`) lets splits be forgotten.
"""

import math
from collections.abc import Mapping
from typing import Any

from headrace._engine.checkpoint.reading import Checkpoint
from headrace._engine.checkpoint.restoring import operator_contents
from headrace._engine.core.arguments import describe
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.following import SplitWatcher
from headrace._engine.core.sources import Source
from headrace._engine.operators.source import SPLITS_STATE
from headrace._engine.operators.split_states import SplitState, restored_states
from headrace._engine.plan.job_plan import OperatorPlan
from headrace._engine.state.serializer import Serializer

Assignment = list[list[SplitState]]
"""By subtask."""

_PHASE_CHECK_SECONDS = 0.02


class SplitAssigner:
    def __init__(self, source: Source, operator: OperatorPlan, serializer: Serializer) -> None:
        self._has_phases = bool(source.get_phases())
        self._phases = source.get_phases() or [source]
        self._phase = 0
        self.operator = operator
        self._serializer = serializer
        self._known: set[str] = set()
        self._loads: list[int] = []
        self.busy: set[int] = set()
        """Subtasks that were given splits, and have not said that they ran out."""
        self._phases_ever_listed = 0
        # Kept for a restart before the split is in a checkpoint: "the latest" would have moved on.
        self._start_positions: dict[str, Any] = {}
        self._watcher: SplitWatcher | None = None
        self._owners: dict[str, int] = {}
        """The subtask that gets the news of each of the watcher's splits."""

    @property
    def _source(self) -> Source:
        return self._phases[self._phase]

    @property
    def discovery_seconds(self) -> float:
        if self.has_next_phase:
            return _PHASE_CHECK_SECONDS
        interval_ms = None if self._source.is_bounded() else self._source.get_discovery_interval()
        return interval_ms / 1000 if interval_ms else math.inf

    @property
    def has_next_phase(self) -> bool:
        return self._phase + 1 < len(self._phases)

    def start(self, checkpoint: Checkpoint | None) -> Assignment:
        """Each subtask's splits for a new attempt."""
        parallelism = self.operator.parallelism
        self._known, self._loads = set(), [0] * parallelism
        self._phase, self.busy = 0, set()
        self._start_watcher([])
        if checkpoint is None:
            return self._skip_spent_phases(self._deal_new())
        state = checkpoint.metadata.operators[self.operator.operator_id]
        old: Assignment = [
            restored_states(contents.get(SPLITS_STATE, ("", ()))[1], self._serializer)
            for contents in operator_contents(checkpoint, state, self._serializer)
        ]
        splits = [split for each in old for split in each]
        self._known = {split[0] for split in splits}
        self._phase = max(map(self._phase_of, self._known), default=0)
        self._phases_ever_listed = max(self._phases_ever_listed, self._phase + 1)
        current = [split for split in splits if self._phase_of(split[0]) == self._phase]
        positions = {name: position for name, position, _, finished, *_ in splits if not finished}
        if watcher := self._start_watcher(current):
            old = [self._as_watched(each, watcher) for each in old]
            splits = [split for each in old for split in each]
            self._known = set()
        else:
            self._source.check_resume(positions, _finished_of(current))
        if len(old) != parallelism:
            finished = [split for split in splits if split[3]]
            if watcher:
                sizes = {name: watcher.size_of(name) for name in watcher.positions}
            else:
                sizes = self._list() if positions else {}
            order = {name: index for index, name in enumerate(sizes)}
            unfinished = [split for split in splits if not split[3]]
            old = self._deal(sorted(unfinished, key=lambda split: order.get(split[0], -1)), sizes)
            old = [each + finished[index::parallelism] for index, each in enumerate(old)]
        self.busy = {n for n, ours in enumerate(old) if not all(split[3] for split in ours)}
        if watcher:
            self._note_owners(old)
        return [ours + new for ours, new in zip(old, self.discover(), strict=True)]

    def _start_watcher(self, splits: list[SplitState]) -> SplitWatcher | None:
        positions = {name: position for name, position, *_ in splits}
        self._watcher, self._owners = (
            self._source.watch_splits("", positions, _finished_of(splits)),
            {},
        )
        return self._watcher

    def _as_watched(self, splits: list[SplitState], watcher: SplitWatcher) -> list[SplitState]:
        return [
            (split[0], watcher.positions.get(split[0], split[1]), *split[2:])
            for split in splits
            if split[0] in watcher.positions or self._phase_of(split[0]) != self._phase
        ]

    def _note_owners(self, assignment: Assignment) -> None:
        self._owners |= {split[0]: n for n, ours in enumerate(assignment) for split in ours}

    def discover(self) -> Assignment:
        """The splits that have not been assigned yet."""
        if self._source.is_bounded():  # its input is what was there at the first listing
            return self._skip_spent_phases([[] for _ in self._loads])
        return self._deal_new()

    def _phase_of(self, split: str) -> int:
        return int(split.partition("/")[0]) if self._has_phases else 0

    def _skip_spent_phases(self, assignment: Assignment) -> Assignment:
        while self.has_next_phase and not self.busy:
            self._phase += 1
            self._loads = [0] * len(self._loads)
            self._start_watcher([])
            assignment = self._deal_new()
        return assignment

    def _deal_news(self, watcher: SplitWatcher) -> Assignment:
        news = watcher.poll()
        states: list[SplitState] = [(name, each.position, [], False) for name, each in news.items()]
        new = [state for state in states if state[0] not in self._owners]
        self._note_owners(self._deal(new, {name: watcher.size_of(name) for name, *_ in new}))
        assignment: Assignment = [[] for _ in self._loads]
        for state in states:
            name = state[0]
            assignment[self._owners[name]].append(state)
            if news[name].is_last:
                del self._owners[name]
        return assignment

    def _deal_new(self) -> Assignment:
        if self._watcher:
            return self._deal_news(self._watcher)
        sizes = self._list()
        names = [name for name in sizes if name not in self._known]
        if unplaced := [name for name in names if name not in self._start_positions]:
            given = self._source.get_start_positions(
                unplaced, self._phase >= self._phases_ever_listed
            )
            self._start_positions.update({name: given.get(name) for name in unplaced})
        self._phases_ever_listed = max(self._phases_ever_listed, self._phase + 1)
        new: list[SplitState] = [(name, self._start_positions[name], [], False) for name in names]
        self._known.update(sizes)
        return self._deal(new, sizes)

    def _list(self) -> dict[str, int]:
        listed = self._source.list_splits(self.operator.parallelism)
        names = [listed] if isinstance(listed, str) else list(listed)
        for name in names:
            if not isinstance(name, str):
                raise InvalidJobError(
                    f"list_splits() of {self.operator.name!r} must name splits by strings, "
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
        self.busy.update(owners.values())
        assignment: Assignment = [[] for _ in self._loads]
        for split in splits:
            assignment[owners[split[0]]].append(split)
        return assignment


def _finished_of(splits: list[SplitState]) -> frozenset[str]:
    return frozenset(name for name, _, _, finished, *_ in splits if finished)
