"""Follows an operator's watermark upstream, to the subtasks that it comes from.

A watermark begins at an assigner or at a source, and every other operator passes on the lowest of
its inputs. So the trace goes up each channel that counts, and ends where a watermark begins, or at
an operator that has received a later one than it has passed on. From an assigner it goes on along
the records' way, to the sources that feed it.
"""

from collections.abc import Iterable
from typing import NamedTuple

from headrace._engine.core.clock import MAX_TIMESTAMP
from headrace._engine.monitor.job_view import JobView, Subtask
from headrace._engine.plan.lookups import senders
from headrace._engine.protocol.statistics import InputTime, OperatorStatistics


class Node(NamedTuple):
    """One subtask of one operator."""

    operator_id: str
    subtask_index: int


class Tracer:
    """It needs a view that has every subtask."""

    def __init__(self, job_view: JobView) -> None:
        self._plan = job_view.plan
        self._heads = {chain.head for chain in job_view.plan.chains}
        self._subtasks = {
            Node(operator_id, subtask.index): subtask
            for operator_id in job_view.plan.operators
            for subtask in job_view.subtasks(operator_id)
        }
        self._inputs: dict[Node, list[tuple[Node, InputTime]]] = {}

    def subtask(self, node: Node) -> Subtask:
        return self._subtasks[node]

    def part(self, node: Node) -> OperatorStatistics:
        return self._subtasks[node].now.operators[node.operator_id]

    def kind(self, node: Node) -> str:
        return self._plan.operators[node.operator_id].kind

    def is_source(self, node: Node) -> bool:
        return self.part(node).reader is not None

    def begins_watermarks(self, node: Node) -> bool:
        return self.is_source(node) or self.kind(node) == "watermarks"

    def inputs(self, node: Node) -> list[tuple[Node, InputTime]]:
        """Those that have not ended, each with the watermark that has come from it."""
        if node not in self._inputs:
            nodes = [Node(edge.source, sender) for edge, sender in senders(self._plan, *node)]
            if node.operator_id in self._heads:
                times = self.subtask(node).now.inputs
            else:
                times = [InputTime("", self.part(each).watermark, False) for each in nodes]
            self._inputs[node] = [
                (each, time)
                for each, time in zip(nodes, times, strict=True)
                if time.watermark < MAX_TIMESTAMP
            ]
        return self._inputs[node]

    def watermark_origins(self, start: Iterable[Node]) -> list[Node]:
        """Where these subtasks' watermarks come from. Idle inputs count only if all are idle."""
        waiting, origins = list(start), []
        seen = set(waiting)
        while waiting:
            node = waiting.pop()
            inputs = self.inputs(node)
            inputs = [each for each in inputs if not each[1].is_idle] or inputs
            if self.begins_watermarks(node) or self._keeps_back(node, inputs):
                origins.append(node)
                continue
            waiting += (unseen := {each for each, _ in inputs} - seen)
            seen |= unseen
        return sorted(origins)

    def _keeps_back(self, node: Node, inputs: list[tuple[Node, InputTime]]) -> bool:
        """Only an async operator lets a watermark wait, behind the calls that came before it."""
        received = min((time.watermark for _, time in inputs), default=MAX_TIMESTAMP)
        return self.kind(node) == "async" and self.part(node).watermark < received

    def sources(self, start: Node) -> list[Node]:
        """The source subtasks that feed this one. Those without splits count if none has any."""
        waiting, seen = [start], {start}
        while waiting:
            unseen = {each for each, _ in self.inputs(waiting.pop())} - seen
            waiting += unseen
            seen |= unseen
        readers = {each: reader for each in sorted(seen) if (reader := self.part(each).reader)}
        return [each for each, reader in readers.items() if reader.split_count] or [*readers]
