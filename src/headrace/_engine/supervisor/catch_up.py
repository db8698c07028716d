"""Whether a job can make a catch-up run, which reads what is there now and keeps its state.

Such a run never ends the input of a source that can grow. Each reader sends `CaughtUp` behind its
last record instead, and the event passes through the job as the end of the input would, but fires
and closes nothing. Once every task has seen it, the supervisor stops the job with a checkpoint.
"""

from headrace._engine.core import options
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.log import log
from headrace._engine.core.sources import last_phase
from headrace._engine.plan.job_plan import JobPlan

_FLAG = f"--catch-up ({options.CATCH_UP.key})"


def check_catch_up(plan: JobPlan) -> None:
    """Raise, with the cause and the way on, if the next run could not go on from this one."""
    if not plan.settings[options.CHECKPOINT_DIR]:
        raise InvalidJobError(
            f"{_FLAG} needs {options.CHECKPOINT_DIR.key}, where the next run finds this one's "
            "checkpoint. On Ray, that must be a place that all nodes share"
        )
    for key, operator in plan.operators.items():
        source = plan.sources.get(key)
        if operator.kind == "source-function":
            raise InvalidJobError(
                f"{_FLAG} cannot tell when {operator.name!r} has caught up, since it is a "
                "SourceFunction. Write it as a Source, or run the job without --catch-up"
            )
        if source and not (source.is_bounded() or last_phase(source).can_grow()):
            raise InvalidJobError(
                f"{_FLAG} cannot tell when {operator.name!r} has caught up, since its records do "
                "not wait anywhere to be read. Give it an end, or run the job without --catch-up"
            )
    if not can_grow(plan):
        log.info("no input of %r can grow, so this catch-up run goes to the job's end", plan.name)


def can_grow(plan: JobPlan) -> bool:
    return any(last_phase(source).can_grow() for source in plan.sources.values())
