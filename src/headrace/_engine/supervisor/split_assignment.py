"""Which subtask reads which split.

The supervisor keeps no state of its own about splits. The readers' snapshots name every split they
were given, finished ones too, so one that a checkpoint lacks is simply found again. Only a watcher
(see `core.following`) lets splits be forgotten.
"""

import math
from collections.abc import Mapping
from typing import Any

from headrace._engine.checkpoint.reading import Checkpoint
from headrace._engine.core.arguments import describe
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.following import SplitWatcher
from headrace._engine.core.log import log
from headrace._engine.core.sources import Source, SourceReaderContext
from headrace._engine.operators.saved_splits import saved_splits
from headrace._engine.operators.split_states import SplitState
from headrace._engine.plan.job_plan import OperatorPlan
from headrace._engine.state.serializer import Serializer
from headrace._engine.supervisor.resuming import has_ended

Assignment = list[list[SplitState]]
"""By subtask."""

_PHASE_CHECK_SECONDS = 0.02


class SplitAssigner:
    def __init__(
        self, source: Source, operator: OperatorPlan, serializer: Serializer, is_catch_up_run: bool
    ) -> None:
        self._whole = source
        self._has_phases = bool(source.get_phases())
        self._phases = source.get_phases() or [source]
        self._phase = 0
        self._is_catch_up_run = is_catch_up_run
        last = self._phases[-1]
        last.reader_context = SourceReaderContext(
            is_catching_up=is_catch_up_run and last.can_grow()
        )
        self.is_listed_anew = False
        """Whether the last `start` has looked for more in a bounded source that it resumed."""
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
        is_listed_once = self._source.is_bounded() or self._is_catch_up_run
        interval_ms = None if is_listed_once else self._source.get_discovery_interval()
        return interval_ms / 1000 if interval_ms else math.inf

    @property
    def has_next_phase(self) -> bool:
        return self._phase + 1 < len(self._phases)

    def start(self, checkpoint: Checkpoint | None, follows_catch_up: bool = False) -> Assignment:
        """Each subtask's splits for a new attempt."""
        parallelism = self.operator.parallelism
        self._known, self._loads = set(), [0] * parallelism
        self._phase, self.busy = 0, set()
        self.is_listed_anew = False
        if checkpoint is None:
            return self._start_afresh()
        state = checkpoint.metadata.operators[self.operator.operator_id]
        old = saved_splits(checkpoint, state, self._serializer)
        is_over = has_ended(checkpoint)
        if has_moved := state.location != self.operator.location:
            reads = self._whole.reads_split
            old = [[split for split in each if reads(*split[:2]) is not False] for each in old]
            if not (any(old) or is_over):
                self.is_listed_anew = True
                return self._start_afresh()
        splits = [split for each in old for split in each]
        self._known = {split[0] for split in splits}
        self._phase = max(map(self._phase_of, self._known), default=0)
        self._phases_ever_listed = max(self._phases_ever_listed, self._phase + 1)
        if has_moved and self._phase:
            log.warning(
                "%r has read the first of its sources, so input that was added there is not read",
                self.operator.name,
            )
        current = [split for split in splits if self._phase_of(split[0]) == self._phase]
        positions = {name: position for name, position, _, finished, *_ in splits if not finished}
        watcher = self._start_watcher(current)
        is_followed = watcher and not any(each.closed for each in state.subtasks)
        is_catching_up = self._source.reader_context.is_catching_up or follows_catch_up
        may_have_more = has_moved or is_followed or (is_catching_up and self._source.can_grow())
        self.is_listed_anew = bool(may_have_more) and self._source.is_bounded() and not is_over
        if watcher:
            old = [self._as_watched(each, watcher) for each in old]
            self._known = set()
        else:
            old = self._resumed(old, positions, _finished_of(current), has_moved and not is_over)
        splits = [split for each in old for split in each]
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
        new = self._deal_new() if self.is_listed_anew or not self._source.is_bounded() else None
        if not new or not any(new):
            new = self._skip_spent_phases([[] for _ in old])
        return [ours + more for ours, more in zip(old, new, strict=True)]

    def _start_afresh(self) -> Assignment:
        self._start_watcher([])
        return self._skip_spent_phases(self._deal_new())

    def _resumed(
        self, old: Assignment, positions: dict[str, Any], ended: frozenset[str], has_moved: bool
    ) -> Assignment:
        self._source.check_resume(positions, ended)
        added = [name for name in self._list() if name not in self._known] if has_moved else []
        given = self._source.get_resume_positions(positions, ended, added)
        self._start_positions = {n: given[n] for n in added if n in given} | self._start_positions
        return [
            [(split[0], given.get(split[0], split[1]), *split[2:]) for split in each]
            for each in old
        ]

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
