"""The ids of a job's operators. They are part of the format.

Without a `uid`, an id follows from the operator's kind and the stateful operators nearest upstream.
Operators that are alike in both are numbered in order, so such an id is only a name within one
version of the job. `matching.pairing` decides which saved operator each one is.
"""

from collections import Counter

from headrace._engine.checkpoint.operator_ids import UID_PREFIX, stem_of
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.operators.sink import SinkOperator
from headrace._engine.plan.graph import Node


def is_stateful(node: Node) -> bool:
    return node.keyed or node.operator.has_operator_state()


def _upstream(node: Node, lineages: dict[Node, list[str]]) -> list[list[str]]:
    return [sorted({i for origin in each for i in lineages[origin.node]}) for each in node.inputs]


def nearest_stateful(nodes: list[Node], ids: dict[Node, str]) -> dict[Node, list[list[str]]]:
    """For each input of each node, the ids of the stateful operators nearest upstream."""
    inputs: dict[Node, list[list[str]]] = {}
    lineages: dict[Node, list[str]] = {}
    for node in nodes:
        upstream = inputs[node] = _upstream(node, lineages)
        lineages[node] = [ids[node]] if is_stateful(node) else [i for e in upstream for i in e]
    return inputs


def operator_ids(nodes: list[Node]) -> dict[Node, str]:
    ids: dict[Node, str] = {}
    named: dict[str, Node] = {}
    lineages: dict[Node, list[str]] = {}
    alike: Counter[str] = Counter()
    for node in nodes:
        upstream = _upstream(node, lineages)
        if node.uid is None:
            stem = stem_of(node.operator.kind, is_stateful(node), upstream)
            if isinstance(node.operator, SinkOperator) and (
                family := node.operator.sink._id_family
            ):
                # Older checkpoints count this sink among the stateless ones. If it moved to the
                # stateful ones, a sink beside it would get another number and lose its state.
                alike[stem_of(node.operator.kind, False, upstream)] += 1
                stem = stem_of(family, True, upstream)
            alike[stem] += 1
            ids[node] = f"{stem}:{alike[stem]}"
        elif (first := named.setdefault(node.uid, node)) is not node:
            raise InvalidJobError(
                f"the operators {first.name!r} and {node.name!r} both have uid({node.uid!r}); "
                "each needs its own"
            )
        else:
            ids[node] = UID_PREFIX + node.uid
        lineages[node] = [ids[node]] if is_stateful(node) else [i for e in upstream for i in e]
    return ids
