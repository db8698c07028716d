"""Where the checkpoints of a job go that has turned them on and named no directory."""

import os
import shutil
from contextlib import suppress
from hashlib import blake2b

from headrace._engine.checkpoint.store import job_folder
from headrace._engine.core import options
from headrace._engine.core.errors import InvalidJobError, RestoreError
from headrace._engine.core.log import log
from headrace._engine.core.sources import Source
from headrace._engine.inspection.finding import open_checkpoint
from headrace._engine.plan.job_plan import JobPlan
from headrace._engine.process.scripts import script_path, state_home, without_release


def needs_directory(plan: JobPlan) -> bool:
    """An empty directory is the choice of memory, and a standby must name a shared one."""
    settings = plan.settings
    if settings.is_set(options.CHECKPOINT_DIR) or settings[options.STANDBY]:
        return False
    # Results that were only collected end with their script, so its next run needs them all.
    only_collects = plan.collects and not plan.publishes
    goes_on = _acknowledges(plan) or settings[options.CATCH_UP] or not only_collects
    return settings[options.CHECKPOINT_INTERVAL] > 0 and goes_on


def _acknowledges(plan: JobPlan) -> bool:
    return any(
        type(source).notify_checkpoint_complete is not Source.notify_checkpoint_complete
        for source in plan.sources.values()
    )


def require_no_output(plan: JobPlan) -> None:
    """For a job on Ray that needs a directory and has none, since nodes share no home folder."""
    if plan.publishes or _acknowledges(plan):
        raise InvalidJobError(
            "the job has no checkpoint directory, so its next run could not resume, and would "
            f"repeat or lose output. On Ray, set {options.CHECKPOINT_DIR.key} to a place that all "
            "nodes share. To keep checkpoints in memory all the same, set it to an empty value"
        )


def script_directory() -> str:
    """Each script has its own, since unrelated scripts may give their jobs the same name."""
    script = without_release(script_path() or os.getcwd())
    label = os.path.splitext(os.path.basename(script))[0][:40]
    return f"{state_home()}/checkpoints/{label}-{_digest(script)}"


def default_directory(plan: JobPlan) -> str:
    """The script's, unless that has the checkpoints of a run which writes somewhere else."""
    shared = script_directory()
    locations = {plan.operators[key].location for key in plan.sink_ids} - {None}
    own = [f"{shared}-{_digest(each)}" for each in sorted(map(str, locations))]
    for directory in own:
        if os.path.isdir(job_folder(directory, plan.name)):
            return directory
    with suppress(RestoreError, OSError):  # there is no checkpoint, or the start says what is wrong
        saved = open_checkpoint(job_folder(shared, plan.name)).metadata
        others = {each.location for each in saved.operators.values() if each.kind == "sink"}
        if own and others - {None} and locations.isdisjoint(others):
            return own[0]
    return shared


def _digest(text: str) -> str:
    return blake2b(os.fsencode(text), digest_size=6).hexdigest()


def prepare_directory(plan: JobPlan) -> None:
    """Only the user may enter it, since checkpoints hold the job's data and are pickles."""
    directory = plan.settings[options.CHECKPOINT_DIR]
    folder = job_folder(directory, plan.name)
    try:
        if not os.path.isabs(directory):
            raise OSError("the user has no home folder")
        os.makedirs(directory, mode=0o700, exist_ok=True)
        records = f"{job_folder(script_directory(), plan.name)}/runs"
        if os.path.isdir(records) and not os.path.exists(folder):
            shutil.copytree(records, f"{folder}/runs")  # an earlier run may have had this output
    except OSError as error:
        raise InvalidJobError(
            f"checkpoints are on, but their default directory {directory} cannot be made: "
            f"{error.strerror or error}. Set {options.CHECKPOINT_DIR.key} to another"
        ) from None
    log.info("checkpoints go to %s, since %s is not set", folder, options.CHECKPOINT_DIR.key)
