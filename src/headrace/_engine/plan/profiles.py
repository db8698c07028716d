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
"""

from collections import defaultdict
from typing import Any

from headrace._engine.checkpoint.metadata import Profile
from headrace._engine.effects.analysis import user_code_in
from headrace._engine.effects.classes import is_engine
from headrace._engine.operators.assigner import WatermarkAssigner
from headrace._engine.operators.base import Operator
from headrace._engine.operators.client_sinks import PrintSink
from headrace._engine.plan.graph import Node
from headrace._engine.plan.identity import is_stateful, nearest_stateful
from headrace._engine.plan.reach import digest, digests_of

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
    for node in nodes:
        stateless = [o.node for o in node.origins if not is_stateful(o.node)]
        before[node] = {step for each in stateless for step in steps[each] | before[each]}
        before[node] |= {origin.tag.tag_id for origin in node.origins if origin.tag}
        feed = digest([keys[node].whole, *(profiles[origin.node].code for origin in node.origins)])
        labels = [each.label for each in node.migrations]
        code = digest([feed, own[node].whole])
        logic = digest([own[node].code, keys[node].code])
        profiles[node] = Profile([], inputs[node], code, feed, node.place, labels, logic)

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
