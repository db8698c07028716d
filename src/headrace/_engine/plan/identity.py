"""The ids by which a checkpoint's state finds its operators. They are part of the format.

Without a `uid`, an id follows from the operator's kind and the stateful operators nearest upstream.
So chaining, parallelism, names and stateless steps can all change between runs.
"""

from collections import Counter
from zlib import crc32

from headrace._engine.core.errors import InvalidJobError
from headrace._engine.operators.sink import SinkOperator
from headrace._engine.plan.graph import Node


def is_stateful(node: Node) -> bool:
    return node.keyed or node.operator.has_operator_state()


def _stem(kind: str, has_state: bool, upstream: list[list[str]]) -> str:
    place = " ".join([str(has_state), *map(",".join, upstream)])
    return f"{kind}:{crc32(place.encode()):08x}"


def operator_ids(nodes: list[Node]) -> dict[Node, str]:
    ids: dict[Node, str] = {}
    named: dict[str, Node] = {}
    lineages: dict[Node, list[str]] = {}
    alike: Counter[str] = Counter()
    for node in nodes:
        upstream = [sorted({i for o in each for i in lineages[o.node]}) for each in node.inputs]
        if node.uid is None:
            stem = _stem(node.operator.kind, is_stateful(node), upstream)
            if isinstance(node.operator, SinkOperator) and (
                family := node.operator.sink._id_family
            ):
                # Older checkpoints count this sink among the stateless ones. If it moved to the
                # stateful ones, a sink beside it would get another number and lose its state.
                alike[_stem(node.operator.kind, False, upstream)] += 1
                stem = _stem(family, True, upstream)
            alike[stem] += 1
            ids[node] = f"{stem}:{alike[stem]}"
        elif (first := named.setdefault(node.uid, node)) is not node:
            raise InvalidJobError(
                f"the operators {first.name!r} and {node.name!r} both have uid({node.uid!r}); "
                "each needs its own"
            )
        else:
            ids[node] = f"uid:{node.uid}"
        lineages[node] = [ids[node]] if is_stateful(node) else [i for e in upstream for i in e]
    return ids
