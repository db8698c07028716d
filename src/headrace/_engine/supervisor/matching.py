"""Whether a checkpoint fits the job as it is now."""

from headrace._engine.checkpoint.metadata import OperatorState
from headrace._engine.checkpoint.reading import Checkpoint
from headrace._engine.checkpoint.store import FRESH_ADVICE
from headrace._engine.core import options
from headrace._engine.core.errors import RestoreError
from headrace._engine.core.log import log
from headrace._engine.operators.assigner import WatermarkAssigner
from headrace._engine.plan.job_plan import JobPlan, OperatorPlan

_ALLOW = "--allow-non-restored-state (execution.state-recovery.ignore-unclaimed-state: true)"


def match_operators(plan: JobPlan, checkpoint: Checkpoint) -> frozenset[str]:
    """The operators that take state from the checkpoint. Raises if some state has no taker."""
    restored: set[str] = set()
    misfits: list[str] = []
    for operator_id, state in checkpoint.metadata.operators.items():
        operator = plan.operators.get(operator_id)
        # Watermarks can be made again, so their assigner may go.
        matters = bool(state.state_names) and state.kind != WatermarkAssigner.kind
        if operator is None or operator.kind != state.kind:
            if matters:
                misfits.append(_no_taker(operator_id, state, operator))
            continue
        if operator.location != state.location:
            misfits.append(
                f"{operator.name!r} had {state.location}, and now has {operator.location}"
            )
            if operator_id in plan.sources:
                continue  # a sink keeps its state, which is output still to be committed
        elif not operator.keyed and any(subtask.keyed_states for subtask in state.subtasks):
            misfits.append(f"{operator.name!r} has keyed state, but its stream is no longer keyed")
            continue
        if operator.keyed:
            _adopt_key_groups(operator, state, checkpoint)
        restored.add(operator_id)

    if misfits and not plan.settings[options.ALLOW_NON_RESTORED_STATE]:
        listed = "".join(f"  {misfit}\n" for misfit in misfits)
        raise RestoreError(
            f"{checkpoint} does not fit this job:\n{listed}Undo the change, or give each operator "
            f"the uid() that it had. To go on without that state, run with {_ALLOW}. To start from "
            f"the beginning, {FRESH_ADVICE}."
        )
    for misfit in misfits:
        log.warning("going on as allowed, although %s", misfit)
    return frozenset(restored)


def _no_taker(operator_id: str, state: OperatorState, operator: OperatorPlan | None) -> str:
    uid = f" (uid {operator_id.removeprefix('uid:')!r})" if operator_id.startswith("uid:") else ""
    names = ", ".join(name.removeprefix("headrace.") for name in state.state_names)
    problem = (
        f"was written by an operator of the kind {state.kind!r}, and this one is {operator.kind!r}"
        if operator
        else "fits no operator"
    )
    return f"the state of {state.name!r}{uid} [{names}] {problem}"


def _adopt_key_groups(operator: OperatorPlan, state: OperatorState, checkpoint: Checkpoint) -> None:
    differs = operator.key_groups_are_chosen and operator.key_groups != state.key_groups
    if differs or operator.parallelism > state.key_groups:
        raise RestoreError(
            f"{checkpoint} has {operator.name!r} at a maximum parallelism of {state.key_groups}, "
            f"which cannot change, but the job asks for parallelism {operator.parallelism} and a "
            f"maximum of {operator.key_groups}. Keep to {state.key_groups}, or {FRESH_ADVICE}."
        )
    operator.key_groups = state.key_groups
