"""The supervisor's side of a source with phases, such as files and then a topic.

Before the last phase, a subtask with no split is not idle: it may get one, and an operator behind
it must not have followed another input's watermark meanwhile. So that it does not hold time still
either, it takes the lowest watermark of the subtasks that are reading.
"""

from headrace._engine.core.clock import MIN_TIMESTAMP
from headrace._engine.protocol.messages import Follow, LastPhase, RanOut, Reached
from headrace._engine.supervisor.split_assignment import SplitAssigner


class SourcePhases:
    def __init__(self, source_id: str, assigner: SplitAssigner) -> None:
        self._source_id = source_id
        self._assigner = assigner
        self._watermarks: dict[int, int] = {}
        self._followed = MIN_TIMESTAMP
        self._is_last_announced = False

    def observe(self, report: RanOut | Reached) -> None:
        if isinstance(report, RanOut):
            self._assigner.busy.discard(report.subtask)
        else:
            self._watermarks[report.subtask] = report.watermark

    def news(self) -> list[Follow | LastPhase]:
        """For all workers, behind any splits that were just found."""
        if self._is_last_announced:
            return []
        if not self._assigner.has_next_phase:
            self._is_last_announced = True
            return [LastPhase(self._source_id)]
        reached = [self._watermarks.get(each, MIN_TIMESTAMP) for each in self._assigner.busy]
        if (lowest := min(reached, default=MIN_TIMESTAMP)) <= self._followed:
            return []
        self._followed = lowest
        return [Follow(self._source_id, lowest)]
