"""Builds one worker's tasks from a deployment, and joins them by channels."""

from collections.abc import Callable
from functools import partial
from typing import Any

from headrace._engine.checkpoint.writing import OperatorSnapshot
from headrace._engine.core.elements import Barrier
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.matching.edits import watch_and_restore
from headrace._engine.operators.base import Operator
from headrace._engine.operators.broadcast import BroadcastOperator
from headrace._engine.operators.chain import Link, Route
from headrace._engine.operators.context import JobContext, OperatorContext
from headrace._engine.plan.job_plan import ChainPlan, EdgePlan
from headrace._engine.plan.lookups import distinct_names, senders
from headrace._engine.protocol.messages import Deployment, Host, TaskId
from headrace._engine.state.script_view import show_in_script
from headrace._engine.state.serializer import Serializer
from headrace._engine.worker.gate import Gate, InputChannel
from headrace._engine.worker.gate_task import GateTask
from headrace._engine.worker.held_input import HeldInput
from headrace._engine.worker.outlet import EdgeOutlet, OutputChannel
from headrace._engine.worker.source_task import SourceTask
from headrace._engine.worker.task import Task, TaskParts
from headrace._engine.worker.task_statistics import start_counting
from headrace._engine.worker.typed_restore import typed_loader_for

Address = tuple[int, int, int, bool]
"""One end of a channel: the edge, the sender, the receiver, and whether it is the sender's end."""


class Wiring:
    def __init__(
        self,
        deployment: Deployment,
        host: Host,
        write_snapshot: Callable[[TaskId, Barrier, list[OperatorSnapshot]], None],
    ) -> None:
        self.endpoints: dict[Address, Callable[[Any], None]] = {}
        self.operators: list[Operator] = []
        """Those that have been set up, and so must be disposed of."""
        self._deployment = deployment
        self._plan = deployment.plan
        self._worker = deployment.worker
        self._host = host
        self._write_snapshot = write_snapshot

    def build_tasks(self) -> list[Task]:
        plan, host = self._plan, self._host
        serializer = Serializer.from_table(plan.classes)
        show_in_script(serializer.script_names())
        self._job = JobContext(
            self._deployment.attempt,
            plan.settings,
            plan.batch_mode,
            host.clock,
            serializer,
            host.report,
            host.wake,
        )
        return [
            self._build_task(number, chain)
            for number, chain in enumerate(plan.chains)
            if self._worker < plan.operators[chain.head].parallelism
        ]

    def _build_task(self, number: int, chain: ChainPlan) -> Task:
        links = {each: self._build_link(each, chain) for each in chain.operators}
        outlets = []
        for edge in self._plan.edges:
            if link := links.get(edge.source):
                if not edge.chained:
                    outlets.append(self._build_outlet(edge, link.operator))
                link.routes.append(
                    Route(edge.tag, links[edge.target] if edge.chained else outlets[-1])
                )
        if self._plan.is_counted:
            start_counting([*links.values()])
        task_id = number, self._worker
        parts = TaskParts(task_id, list(links.values()), outlets, self._job, self._write_snapshot)
        inputs = [edge for edge in self._plan.edges if edge.target == chain.head]
        if not inputs:
            return SourceTask(parts, self._deployment.splits, self._plan.uses_idleness)
        head = links[chain.head].operator
        held = HeldInput(1 if isinstance(head, BroadcastOperator) else None, head.context.keyed)
        return GateTask(parts, self._build_gate(chain), held if chain.sorts_input else None)

    def _build_link(self, operator_id: str, chain: ChainPlan) -> Link:
        plan = self._plan.operators[operator_id]
        try:
            link = Link(*self._job.serializer.loads(plan.pickled))
        except Exception as error:
            raise InvalidJobError(
                f"the function of {plan.name!r} cannot be loaded in a worker: "
                f"{type(error).__name__}: {error}"
            ) from error
        self.operators.append(link.operator)
        link.operator.setup(
            OperatorContext(
                self._job,
                operator_id,
                plan.name,
                self._plan.chain_name(chain),
                self._worker,
                plan.parallelism,
                plan.key_groups,
                plan.keyed,
                chain.exactly_once,
                plan.first_id,
            )
        )
        checkpoint, restored = self._deployment.checkpoint, self._deployment.restored
        states = checkpoint.metadata.operators if checkpoint else {}
        is_rescaled = any(
            len(states[each].subtasks) != self._plan.operators[each].parallelism
            for each in restored
        )
        own = checkpoint if operator_id in restored else None
        loader = typed_loader_for(plan, own, self._job.settings) if own else None
        watch_and_restore(link, plan, own, is_rescaled, loader)
        return link

    def _receivers(self, edge: EdgePlan, sender: int) -> range:
        operators = self._plan.operators
        sizes = operators[edge.source].parallelism, operators[edge.target].parallelism
        return edge.receivers(sender, *sizes)

    def _build_outlet(self, edge: EdgePlan, sender: Operator) -> EdgeOutlet:
        channels = []
        for receiver in self._receivers(edge, self._worker):
            deliver = partial(self._deliver, receiver, (edge.number, self._worker, receiver, False))
            channels.append(OutputChannel(deliver, is_local=receiver == self._worker))
            self.endpoints[edge.number, self._worker, receiver, True] = channels[-1].on_credit
        target = self._plan.operators[edge.target]
        return EdgeOutlet(edge, sender, target, channels, self._job.serializer)

    def _build_gate(self, chain: ChainPlan) -> Gate:
        channels: list[InputChannel] = []
        names = distinct_names(self._plan)
        for edge, sender in senders(self._plan, chain.head, self._worker):
            give = partial(self._deliver, sender, (edge.number, sender, self._worker, True))
            channels.append(channel := InputChannel(len(channels), edge.input_index, give))
            channel.sender = f"{names[edge.source]}, subtask {sender + 1}"
            self.endpoints[edge.number, sender, self._worker, False] = channel.queue.append
        return Gate(channels, chain.exactly_once, self._job.serializer, self._job.clock)

    def _deliver(self, worker: int, address: Address, element: Any) -> None:
        if worker == self._worker:
            self.endpoints[address](element)
        else:
            self._host.send(worker, (address, element))
