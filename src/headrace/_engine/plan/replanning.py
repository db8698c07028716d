"""The same job at another default parallelism, from its functions as they were when it began."""

from dataclasses import replace
from typing import Any

from headrace._engine.core import options
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.operators.sink import SinkOperator
from headrace._engine.operators.source import SourceOperator
from headrace._engine.plan.graph import Node, Origin
from headrace._engine.plan.job_plan import JobPlan
from headrace._engine.plan.planner import Planner
from headrace._engine.state.serializer import Serializer


def replanned(plan: JobPlan, serializer: Serializer, parallelism: int) -> JobPlan:
    """Keyed operators keep their key groups. Raises if the job cannot run so."""
    settings = plan.settings.copy()
    settings[options.PARALLELISM] = parallelism
    new = Planner(_graph_of(plan, serializer), settings, serializer).plan(plan.name)
    for key, operator in new.operators.items():
        old = plan.operators[key]
        operator.profile, operator.meaning = old.profile, old.meaning
        operator.first_id = old.first_id
        if operator.keyed:
            operator.key_groups = old.key_groups
        if operator.parallelism > operator.key_groups:
            raise InvalidJobError(
                f"{operator.name!r} cannot have parallelism {operator.parallelism}, above its "
                f"maximum of {operator.key_groups}"
            )
    return replace(
        new, classes=plan.classes, is_counted=plan.is_counted, script_digest=plan.script_digest
    )


def with_connectors(plan: JobPlan, serializer: Serializer) -> JobPlan:
    """For a supervisor in another process than the script's."""
    loaded = {
        key: serializer.loads(each.pickled)[0]
        for key, each in plan.operators.items()
        if each.kind in (SourceOperator.kind, SinkOperator.kind)
    }
    sources = {key: op.source for key, op in loaded.items() if isinstance(op, SourceOperator)}
    sinks = {key: op.sink for key, op in loaded.items() if isinstance(op, SinkOperator)}
    return replace(plan, sources=sources, sinks=sinks)


def _graph_of(plan: JobPlan, serializer: Serializer) -> list[Node]:
    nodes: dict[str | None, Node] = {}
    for key, each in plan.operators.items():
        inputs: dict[int, tuple[Origin, ...]] = {}
        for edge in (edge for edge in plan.edges if edge.target == key):
            partitioning = edge.partitioning if edge.is_partitioning_chosen else None
            routing = serializer.loads(edge.pickled)
            origin = Origin(nodes[edge.source], edge.tag, partitioning, *routing)
            inputs[edge.input_index] = *inputs.get(edge.input_index, ()), origin
        operator, converts_to, _ = serializer.loads(each.pickled)
        asked: dict[str, Any] = vars(each.settings) | {
            "parallelism_of": nodes.get(each.settings.parallelism_of),
            "part_of": nodes.get(each.settings.part_of),
        }
        nodes[key] = Node(operator, each.name, [*inputs.values()], converts_to, each.keyed, **asked)
        nodes[key].description = each.description
    return [*nodes.values()]
