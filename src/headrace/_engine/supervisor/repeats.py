"""Says what output a start will publish again, when the user has asked it to go back."""

import time

from headrace._engine.checkpoint.store import CheckpointStore
from headrace._engine.core.log import log
from headrace._engine.plan.job_plan import JobPlan


def warn_of_repeats(plan: JobPlan, store: CheckpointStore) -> None:
    """Call this once the store is open, and before a record is read."""
    last, origin = store.previous, store.latest
    if not (last and plan.publishes) or store.entry.checkpoints:
        return
    if origin is None:
        # A finished run may have had other input, and `FinishedRuns` has compared the two.
        goes_back = bool(last.checkpoints or last.origin) and last.ending != "finished"
    elif last.committed_at is None:  # the first release logged no time
        goes_back = last.last_checkpoint_id > origin.metadata.checkpoint_id
    else:
        goes_back = last.committed_at > origin.metadata.timestamp
    if not goes_back:
        return
    sinks = (plan.operators[key] for key in plan.sink_ids)
    log.warning(
        "output will be repeated: the job goes back to %s, but has committed output %s. What the "
        "input of that time gives is published again to %s",
        describe_moment(origin.metadata.timestamp) if origin else "its beginning",
        f"until {describe_moment(last.committed_at)}" if last.committed_at else "since then",
        " and ".join(dict.fromkeys(each.location or repr(each.name) for each in sinks)),
    )


def describe_moment(time_ms: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(time_ms / 1000))
