"""The traits by which a later version of a job recognises an operator that has no `uid`.

A trait is a word of the form `KIND:VALUE`. `matching.pairing` weighs those that two share.

| Kind | Value |
|---|---|
| `name`, `label` | The name that the script gave it, and its name in any case |
| `class` | The name of its function, or of the function's class |
| `at`, `to` | Its own location, and the location or the uid of each sink downstream |
| `code`, `values` | Digests of its function, without and with the plain values that it uses |
| `value` | A digest of each of the nearest such values |
| `key` | A digest of its key selectors |
| `before`, `after` | Digests of the stateless steps between it and the nearest stateful ones |

Each side of a join has traits too: `before`, and `input` with the id of each nearest stateful one.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from headrace._engine.checkpoint.metadata import Profile
from headrace._engine.effects.analysis import user_code_in
from headrace._engine.effects.classes import is_engine
from headrace._engine.operators.assigner import WatermarkAssigner
from headrace._engine.operators.base import Operator
from headrace._engine.operators.client_sinks import PrintSink
from headrace._engine.operators.interval_join import IntervalJoinOperator
from headrace._engine.operators.window_join import SideKey
from headrace._engine.plan.graph import Node, Origin
from headrace._engine.plan.identity import is_stateful, nearest_stateful
from headrace._engine.plan.reach import digest, digests_of
from headrace._engine.steps.temporal_join import TemporalJoin

SINK_KINDS = "sink", "sink-function"
_HOLDERS = "assigner", "trigger", "evictor", "strategy", "_operator", "partner_bounds"


def code_of(operator: Operator) -> list[Any]:
    """The objects that hold the operator's functions and the values that they are given."""
    holders = [*operator.functions, *(getattr(operator, name, None) for name in _HOLDERS)]
    if connector := getattr(operator, "source", None) or getattr(operator, "sink", None):
        # A bundled connector is known by its location, and its other settings may be secret.
        is_closed = is_engine(connector) and not isinstance(connector, PrintSink)
        holders += [type(connector), *user_code_in(connector)] if is_closed else [connector]
    return [each for each in holders if each is not None]


def profiles_of(nodes: list[Node], ids: dict[Node, str]) -> dict[Node, Profile]:
    inputs = nearest_stateful(nodes, ids)
    own = {node: digests_of(code_of(node.operator)) for node in nodes}
    keys = {
        node: digests_of([o.key_selector for o in node.origins if o.key_selector]) for node in nodes
    }
    steps = {node: {*own[node][:2], *own[node].values, *_given_name(node)} for node in nodes}

    profiles: dict[Node, Profile] = {}
    before: dict[Node, set[str]] = {}
    makers: dict[Node, list[str]] = {}
    """Digests of all that makes a node's records. A filter passes on only what others have made."""

    def steps_before(origins: Sequence[Origin]) -> set[str]:
        stateless = [o.node for o in origins if not is_stateful(o.node)]
        tags = {origin.tag.tag_id for origin in origins if origin.tag}
        return tags | {step for each in stateless for step in steps[each] | before[each]}

    for node in nodes:
        before[node] = steps_before(node.origins)
        made_by = [each for origin in node.origins for each in makers[origin.node]]
        feed = digest([keys[node].whole, *made_by])
        is_filter = node.operator.kind == "filter"
        makers[node] = made_by if is_filter else [digest([feed, own[node].whole])]
        upstream = digest([keys[node].whole, *(profiles[o.node].code for o in node.origins)])
        labels = [each.label for each in node.migrations]
        code = digest([upstream, own[node].whole])
        logic = digest([own[node].code, keys[node].code])
        profiles[node] = Profile([], inputs[node], code, feed, node.place, labels, logic)
        for taker, index in _sides_of(node):
            side = [f"input:{each}" for each in inputs[taker][index]]
            side += [f"before:{each}" for each in steps_before(taker.inputs[index])]
            profiles[node].sides.append(sorted(side))

    after: defaultdict[Node, set[str]] = defaultdict(set)
    sinks: defaultdict[Node, set[str]] = defaultdict(set)
    for node in reversed(nodes):
        is_sink, location = node.operator.kind in SINK_KINDS, node.operator.get_location()
        marks = {location, node.uid and f"uid {node.uid}"} if is_sink else set()
        for origin in node.origins:
            sinks[origin.node] |= sinks[node] | set(filter(None, marks))
            after[origin.node] |= set() if is_stateful(node) else steps[node] | after[node]
        if is_stateful(node) or is_sink or isinstance(node.operator, WatermarkAssigner):
            traits = {
                "name": _given_name(node),
                "label": [node.name],
                "class": _function_names(node.operator),
                "at": filter(None, [location]),
                "to": sinks[node],
                "code": [own[node].code],
                "values": [own[node].whole],
                "value": own[node].values,
                "key": [keys[node].whole],
                "before": before[node],
                "after": after[node],
            }
            profiles[node].traits = sorted({f"{k}:{v}" for k, vs in traits.items() for v in vs})
    return profiles


def _sides_of(node: Node) -> list[tuple[Node, int]]:
    """For a bundled join, the node and the number of the input at which each side comes in."""
    if any(isinstance(origin.key_selector, SideKey) for origin in node.origins):
        return [(origin.node, 0) for origin in node.origins]  # the steps that mark the sides
    is_temporal = any(isinstance(each, TemporalJoin) for each in node.operator.functions)
    is_join = is_temporal or isinstance(node.operator, IntervalJoinOperator)
    return [(node, 0), (node, 1)] if is_join else []


def _given_name(node: Node) -> list[str]:
    return [node.name] if node.is_named or not node.inputs else []


def _function_names(operator: Operator) -> list[str]:
    if connector := getattr(operator, "source", None) or getattr(operator, "sink", None):
        return [type(connector).__name__]
    things = [*user_code_in([*operator.functions, getattr(operator, "_operator", None)])]
    if operator.kind == "process":  # a bundled step is known by its own class
        things = [*operator.functions]
    names = (getattr(each, "__name__", None) or type(each).__name__ for each in things)
    return [name for name in names if name != "<lambda>"]
