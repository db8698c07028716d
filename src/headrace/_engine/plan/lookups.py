"""Questions about a plan that both the workers and those who watch them ask."""

from collections import Counter

from headrace._engine.plan.job_plan import EdgePlan, JobPlan


def distinct_names(plan: JobPlan) -> dict[str, str]:
    """Each operator's name, by its id. Those that share one are numbered in the script's order."""
    totals, seen = Counter(each.name for each in plan.operators.values()), Counter[str]()
    names = {}
    for operator_id, operator in plan.operators.items():
        seen[name := operator.name] += 1
        names[operator_id] = f"{name} #{seen[name]}" if totals[name] > 1 else name
    return names


def senders(plan: JobPlan, operator_id: str, subtask: int) -> list[tuple[EdgePlan, int]]:
    """The edge and the sending subtask of each of a subtask's inputs, in the channels' order."""
    receivers, found = plan.operators[operator_id].parallelism, []
    for edge in plan.edges:
        if edge.target == operator_id:
            count = plan.operators[edge.source].parallelism
            found += [
                (edge, sender)
                for sender in range(count)
                if subtask in edge.receivers(sender, count, receivers)
            ]
    return found
