"""`headrace check`, which compares a job's script with its saved state."""

import argparse
import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

from headrace._engine.core import options
from headrace._engine.core.errors import HeadraceError, InvalidJobError
from headrace._engine.core.log import log
from headrace._engine.core.settings import COMMAND_LINE
from headrace.cli._scripts import _path, _run_script, add_script_arguments, add_state_arguments

if TYPE_CHECKING:
    from headrace._engine.harness.check import Check
    from headrace._engine.plan.job_plan import JobPlan

_REFUSED, _NOT_CHECKED = 1, 2


class _Checked(BaseException):
    """Ends the script, whatever it catches."""

    def __init__(self, job_name: str, check: "Check") -> None:
        self.job_name, self.check = job_name, check


def add_commands(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    check = add_parser("check", help="say what a start would do with the job's saved state")
    check.add_argument(
        "--from",
        dest="origin",
        type=_path,
        metavar="PATH",
        help="compare with this savepoint or checkpoint, and not with the job's newest",
    )
    add_state_arguments(check)
    check.add_argument("--json", action="store_true", help="print JSON, for programs")
    add_script_arguments(check)
    check.set_defaults(action=_check)


def _check(asked: argparse.Namespace) -> int:
    from headrace._engine.client.launch import BEFORE_START

    flags = {
        options.RECOVERY_PATH.key: asked.origin,
        options.ALLOW_NON_RESTORED_STATE.key: asked.allow_non_restored_state,
        options.DROP_STATE.key: ";".join(asked.drop_state),
        options.KEEP_STATE.key: ";".join(asked.keep_state),
    }
    COMMAND_LINE.update({key: str(value) for key, value in flags.items() if value})
    BEFORE_START.append(_compare)
    try:
        with redirect_stdout(sys.stderr):  # what the script prints is no part of the report
            if _run_script(asked):
                raise InvalidJobError(f"{asked.script} ended without executing a job")
    except _Checked as checked:
        show = _as_json if asked.json else _as_text
        print(show(checked.job_name, checked.check))
        return _REFUSED if checked.check.is_refused else 0
    except HeadraceError as error:
        log.error("%s", error)
    return _NOT_CHECKED


def _compare(plan: "JobPlan") -> None:
    from headrace._engine.harness.check import check_job
    from headrace._engine.storage import keys

    keys.configure(plan.settings.storage_keys, others_are_running=False)
    raise _Checked(plan.name, check_job(plan))


def _as_json(job_name: str, check: "Check") -> str:
    saved = check.checkpoint
    content = {
        "job_name": job_name,
        "checkpoint": saved
        and {"path": saved.folder, "checkpoint_id": saved.metadata.checkpoint_id},
        "refused": check.is_refused,
        "operators": [report.as_json() for report in check.reports],
        "notes": check.notes,
    }
    return json.dumps(content, indent=2)


def _as_text(job_name: str, check: "Check") -> str:
    from headrace._engine.matching.report import short

    lines = []
    for report in check.reports:
        lines.append(f"{report.verdict:<9} {report.name}")
        for each in report.findings:
            subject = f"{short(each.state)}: {each.verdict}" if each.state else each.verdict
            lines.append(f"{'':<11} {subject}{f', {each.reason}' if each.reason else ''}")
            lines += [f"{'':<13} {each.way_on}"] if each.way_on else []
    lines += [f"Note: {note}." for note in check.notes]
    if check.checkpoint is None:
        lines.append(f"{job_name!r} would start from the beginning.")
    else:
        outcome = "would be refused by" if check.is_refused else "would go on from"
        lines.append(f"{job_name!r} {outcome} {check.checkpoint}.")
    # Names and keys come from the job's data, and must not steer the terminal.
    return "\n".join(
        "".join(c if c.isprintable() else repr(c)[1:-1] for c in each) for each in lines
    )
