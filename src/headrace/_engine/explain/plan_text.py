"""A plan in words, with the guarantee that reaches each sink, and as Flink's JSON."""

import json
from typing import Any

from headrace._engine.core import options
from headrace._engine.core.sinks import DeliveryGuarantee
from headrace._engine.explain.tier_report import tiers, tiers_by_operator
from headrace._engine.plan.job_plan import JobPlan


def explain(plan: JobPlan) -> str:
    mode = "batch" if plan.batch_mode else "streaming"
    lines = [f"Job {plan.name!r}: {mode}, {plan.workers} worker(s)", _checkpoints(plan)]
    for number, chain in enumerate(plan.chains, start=1):
        head = plan.operators[chain.head]
        inputs = [edge for edge in plan.edges if edge.target == chain.head]
        barriers = f", barriers {'aligned' if chain.exactly_once else 'counted'}" if inputs else ""
        lines += ["", f"Chain {number}: parallelism {head.parallelism}{barriers}"]
        previous = None
        for operator in (plan.operators[each] for each in chain.operators):
            notes = ["keyed"] if operator.keyed else []
            if operator.operator_id.startswith("uid:"):
                notes.append(f"uid {operator.operator_id.removeprefix('uid:')}")
            for edge in (each for each in plan.edges if each.target == operator.operator_id):
                if edge.source != previous or edge.tag:
                    side = f" (side output {edge.tag.tag_id})" if edge.tag else ""
                    how = "" if edge.chained else f"{edge.partitioning.value} "
                    notes.append(f"{how}from {plan.operators[edge.source].name}{side}")
            lines.append(f"  {operator.name}" + (f"  [{'; '.join(notes)}]" if notes else ""))
            previous = operator.operator_id
    lines += ["", "Guarantees"]
    lines += [f"  {plan.operators[each].name}: {_guarantee(plan, each)}" for each in plan.sinks]
    lines += ["", "Tiers", *(f"  {line}" for line in tiers(plan))]
    return "\n".join(lines)


def explain_as_json(plan: JobPlan) -> str:
    chain_of = {each: n for n, chain in enumerate(plan.chains) for each in chain.operators}
    verdicts = tiers_by_operator(plan)
    operators = [
        {
            "id": key,
            "name": operator.name,
            "chain": chain_of[key],
            "parallelism": operator.parallelism,
            "keyed": operator.keyed,
            "inputs": [
                {"id": edge.source, "partitioning": edge.partitioning.value}
                for edge in plan.edges
                if edge.target == key
            ],
            "tier": verdicts[key],
            "guarantee": _guarantee(plan, key) if key in plan.sinks else None,
        }
        for key, operator in plan.operators.items()
    ]
    mode = "batch" if plan.batch_mode else "streaming"
    return json.dumps({"name": plan.name, "mode": mode, "operators": operators}, indent=2)


def _checkpoints(plan: JobPlan) -> str:
    folder = plan.settings[options.CHECKPOINT_DIR]
    interval = plan.settings[options.CHECKPOINT_INTERVAL]
    when = f"every {interval} ms" if plan.is_checkpointing else "only at the end"
    where = f"to {folder}" if folder else "in memory, so they do not outlive the process"
    return f"Checkpoints: {when}, {where}"


def _guarantee(plan: JobPlan, sink_id: str) -> str:
    own = plan.sinks[sink_id].get_delivery_guarantee()
    if own is DeliveryGuarantee.NONE:
        return "none (the sink promises nothing)"
    upstream = plan.upstream_of(sink_id)
    for source_id, source in plan.sources.items():
        if source_id in upstream and not source.can_replay():
            return f"none ({plan.operators[source_id].name} cannot go back to a checkpoint)"
    if plan.is_checkpointing and (cause := _first_counting(plan, upstream)):
        return f"at least once ({cause} only counts barriers)"
    if own is DeliveryGuarantee.AT_LEAST_ONCE:
        return "at least once (the sink has no commit, so a restore repeats output)"
    if not plan.is_checkpointing:
        return "exactly once (committed only when the job ends)"
    if not plan.settings[options.CHECKPOINT_DIR]:
        return "exactly once (while the process lives: a rerun repeats output)"
    return "exactly once"


def _first_counting(plan: JobPlan, upstream: set[str]) -> str | None:
    """The name of the first of these operators that does not align barriers."""
    heads = [chain.head for chain in plan.chains if not chain.exactly_once]
    # A source has no barriers to align.
    counting = [head for head in heads if head in upstream and head not in plan.sources]
    return plan.operators[counting[0]].name if counting else None


def plan_as_json(plan: JobPlan) -> str:
    numbers = {each: number for number, each in enumerate(plan.operators, start=1)}
    nodes = []
    for key, operator in plan.operators.items():
        pact = "Data Source" if key in plan.sources else "Data Sink" if key in plan.sinks else None
        node: dict[str, Any] = {
            "id": numbers[key],
            "type": operator.name,
            "pact": pact or "Operator",
            "contents": operator.description or operator.name,
            "parallelism": operator.parallelism,
        }
        if predecessors := [
            {"id": numbers[edge.source], "ship_strategy": edge.partitioning.name, "side": "second"}
            for edge in plan.edges
            if edge.target == key
        ]:
            node["predecessors"] = predecessors
        nodes.append(node)
    return json.dumps({"nodes": nodes}, indent=2)
