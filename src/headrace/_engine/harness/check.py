"""What a start of the job would do with its saved state, found without changing anything."""

from dataclasses import dataclass, replace
from typing import Any

from headrace._engine.checkpoint.metadata import METADATA_FILE, path_of
from headrace._engine.checkpoint.reading import Checkpoint
from headrace._engine.checkpoint.sealed import DamagedFileError
from headrace._engine.checkpoint.store import FolderStore, job_folder, load_origin
from headrace._engine.core import options
from headrace._engine.core.errors import HeadraceError, RestoreError
from headrace._engine.harness.first_records import Positions, first_records
from headrace._engine.matching.edits import watch_for
from headrace._engine.matching.match import Match, compare
from headrace._engine.matching.report import REFUSED, Finding, OperatorReport
from headrace._engine.plan.job_plan import JobPlan
from headrace._engine.state.serializer import Serializer
from headrace._engine.storage.uris import absolute, storage_for
from headrace._engine.supervisor.split_assignment import SplitAssigner

_TRIES = 5
_HELD_BYTES = 64 << 20


@dataclass
class Check:
    """`checkpoint` is None if the job would start from the beginning."""

    checkpoint: Checkpoint | None
    reports: list[OperatorReport]
    notes: list[str]

    @property
    def is_refused(self) -> bool:
        return any(each.verdict == REFUSED for each in self.reports)


def check_job(plan: JobPlan) -> Check:
    """Raises if the check cannot be made."""
    settings = plan.settings
    if path := settings[options.RECOVERY_PATH]:
        return check_against(plan, load_origin(absolute(path).removesuffix(f"/{METADATA_FILE}")))
    if settings[options.START_FRESH] or not (directory := settings[options.CHECKPOINT_DIR]):
        return _without_checkpoint(plan, "the job starts afresh, or has no checkpoint directory")
    store = FolderStore(job_folder(absolute(directory), plan.name), 1)
    # A running job deletes a checkpoint when it has the next one, perhaps while we read.
    for _ in range(_TRIES):
        try:
            if (checkpoint := store.resume_point()) is None:
                return _without_checkpoint(plan, f"{store.folder} holds no run to resume")
            return check_against(plan, _held(checkpoint))
        except (DamagedFileError, FileNotFoundError) as error:
            problem = error
    raise RestoreError(
        f"the job's newest checkpoint cannot be read: {problem}. If the running job replaces it "
        "too soon, take a savepoint with `headrace savepoint`, and check with --from"
    )


def _without_checkpoint(plan: JobPlan, reason: str) -> Check:
    stateful = {key: each for key, each in plan.operators.items() if each.profile.traits}
    return Check(None, [OperatorReport(e.name, key, None) for key, e in stateful.items()], [reason])


def _held(checkpoint: Checkpoint) -> Checkpoint:
    """A small checkpoint is read at once, before it can be deleted."""
    files, held = checkpoint.metadata.files, {}
    assert checkpoint.folder
    if sum(each.size for each in files.values()) <= _HELD_BYTES:
        parts = (part for each in checkpoint.metadata.operators.values() for part in each.subtasks)
        for name in filter(None, {part.file for part in parts}):
            path = path_of(checkpoint.folder, name)
            held[name] = storage_for(path).read_bytes(path)
    return replace(checkpoint, held=held)


def check_against(plan: JobPlan, checkpoint: Checkpoint) -> Check:
    serializer = Serializer.from_table(plan.classes)
    match = compare(plan, serializer, checkpoint)
    reports = {each.operator_id: each for each in match.reports}
    positions: Positions = {}
    for key in plan.sources:
        if reports[key].verdict != REFUSED:
            try:
                positions[key] = _positions(plan, serializer, match, key)
            except DamagedFileError:
                raise
            except HeadraceError as error:
                reports[key].findings.append(Finding(REFUSED, None, str(error)))
    if match.refusal() is None:
        _check_first_records(plan, serializer, match, positions)
    return Check(checkpoint, match.reports, match.notes)


def _positions(plan: JobPlan, serializer: Serializer, match: Match, key: str) -> list[Any]:
    """As at a start, the source is asked whether it can still go on from them."""
    assigner = SplitAssigner(plan.sources[key], plan.operators[key], serializer, False)
    assignment = assigner.start(match.checkpoint if key in match.restored else None)
    splits = sorted((split for each in assignment for split in each), key=lambda split: split[3])
    return [(name, None if has_ended else position) for name, position, _, has_ended, *_ in splits]


def _check_first_records(
    plan: JobPlan, serializer: Serializer, match: Match, positions: Positions
) -> None:
    saved = match.checkpoint.metadata.operators
    waiting = {str(r.operator_id): r for r in match.reports if r.operator_id in saved}
    waiting = {key: report for key, report in waiting.items() if saved[key].expected}
    found = first_records(plan, serializer, [*waiting], positions) if waiting else {}
    for key, report in waiting.items():
        if key not in found:
            match.notes.append(
                f"no sample reached {report.name!r}, so its keys are compared with the saved ones "
                "only when its first record comes"
            )
            continue
        watch = watch_for(plan.operators[key], saved[key])
        if problem := watch.misfit(*found[key]):
            report.findings.append(Finding(REFUSED, None, problem, watch.way_on))
