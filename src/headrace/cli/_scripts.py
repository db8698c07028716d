"""`headrace run` and `headrace explain`, which run a job's script."""

import argparse
import os
import runpy
import sys
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING

from headrace._engine.core import options
from headrace._engine.core.errors import HeadraceError, InvalidJobError, JobExecutionError
from headrace._engine.core.log import log
from headrace._engine.core.settings import COMMAND_LINE
from headrace._engine.process.pyflink_alias import alias_pyflink
from headrace.cli._jobs import ray_address

if TYPE_CHECKING:
    from headrace._engine.plan.job_plan import JobPlan


class _Explained(BaseException):
    """Ends the script, whatever it catches."""


def add_commands(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    run = add_parser("run", help="run a script, which may import pyflink or headrace")
    run.add_argument(
        "--from",
        dest="origin",
        type=_path,
        metavar="PATH",
        help="start from this savepoint or checkpoint",
    )
    add_state_arguments(run)
    run.add_argument(
        "--fresh", action="store_true", help="do not resume from the job's checkpoints"
    )
    run.add_argument(
        "--catch-up",
        action="store_true",
        help="read the input that is there now, commit, and exit; the next run goes on from there",
    )
    run.add_argument(
        "--reset-watermarks",
        action="store_true",
        help="resume without the saved watermarks, as after a wrong timestamp",
    )
    run.add_argument(
        "--traceback", action="store_true", help="report a failure with its full traceback"
    )
    run.add_argument("--pdb", action="store_true", help="open pdb where a function fails")
    run.add_argument(
        "--web", action="store_true", help="serve a dashboard, on rest.port or else a free port"
    )
    run.add_argument(
        "--ray", type=ray_address, metavar="ADDRESS", help="run on this Ray cluster, or on `auto`"
    )
    run.add_argument(
        "--detached", action="store_true", help="with Ray: leave the job running, and return"
    )
    run.add_argument(
        "--standby", action="store_true", help="if the job is running, take over when it dies"
    )
    run.set_defaults(action=_run)
    explain = add_parser(
        "explain", help="print a job's plan, guarantees and tiers, without running it"
    )
    explain.add_argument("--json", action="store_true", help="print JSON, for programs")
    explain.set_defaults(action=_explain)
    add_script_arguments(run)
    add_script_arguments(explain)


def add_state_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--allow-non-restored-state",
        action="store_true",
        help="go on although some state fits no operator",
    )
    parser.add_argument(
        "--drop-state",
        action="append",
        default=[],
        metavar="NAME",
        help="start without this saved state: OPERATOR, OPERATOR/STATE or Class.field",
    )
    parser.add_argument(
        "--keep-state",
        action="append",
        default=[],
        metavar="NAME",
        help="use this saved state although its meaning has changed: OPERATOR or OPERATOR/STATE",
    )


def add_setting_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-D",
        dest="settings",
        action="append",
        default=[],
        type=_setting,
        metavar="KEY=VALUE",
        help="a configuration key; the script's own code overrides it",
    )
    parser.add_argument(
        "--conf",
        type=_path,
        metavar="FILE",
        help="a YAML file of keys, in place of $HEADRACE_CONF",
    )


def apply_setting_arguments(asked: argparse.Namespace) -> None:
    """Make `-D` and `--conf` take effect on all settings that are loaded from now on."""
    COMMAND_LINE.update(asked.settings)
    if asked.conf:
        os.environ["HEADRACE_CONF"] = os.path.abspath(asked.conf)


def add_script_arguments(parser: argparse.ArgumentParser) -> None:
    add_setting_arguments(parser)
    parser.add_argument("script", help="the job's Python file")
    rest = parser.add_argument(
        "arguments",
        nargs=argparse.REMAINDER,
        help="the script's arguments: all that follows it, so the options above go first",
    )
    rest.required = False  # or a missing script is reported as missing arguments too


def _path(text: str) -> str:
    if not text:  # as from a shell variable that is not set
        raise argparse.ArgumentTypeError("the path is empty")
    return text


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key.strip() and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form KEY=VALUE")
    return key.strip(), value


def _run(asked: argparse.Namespace) -> int:
    from headrace._engine.client.launch import BEFORE_START, LIVE_JOBS, UNHEARD_FAILURES

    flags = {
        options.RECOVERY_PATH.key: asked.origin,
        options.ALLOW_NON_RESTORED_STATE.key: asked.allow_non_restored_state,
        options.START_FRESH.key: asked.fresh,
        options.DROP_STATE.key: ";".join(asked.drop_state),
        options.KEEP_STATE.key: ";".join(asked.keep_state),
        options.CATCH_UP.key: asked.catch_up,
        options.RESET_WATERMARKS.key: asked.reset_watermarks,
        options.FULL_TRACEBACK.key: asked.traceback,
        options.POST_MORTEM.key: asked.pdb,
        options.TARGET.key: asked.ray and "ray",
        options.RAY_ADDRESS.key: asked.ray,
        options.ATTACHED.key: asked.detached and "false",
        options.STANDBY.key: asked.standby,
    }
    COMMAND_LINE.update({key: str(value) for key, value in flags.items() if value})
    if asked.detached:
        BEFORE_START.append(_require_ray)
    if asked.web:
        BEFORE_START.append(_open_port)
    if not _run_script(asked):
        return 1
    for job in list(LIVE_JOBS):
        if not (job.is_cancelled or job.plan.collects):  # nobody is left to read those
            job.raise_unless_finished()
    return 1 if UNHEARD_FAILURES else 0


def _require_ray(plan: "JobPlan") -> None:
    from headrace._engine.client.launch import runs_on_ray

    if not runs_on_ray(plan):
        raise InvalidJobError("--detached needs a cluster to leave the job on: add --ray ADDRESS")


def _open_port(plan: "JobPlan") -> None:
    plan.settings[options.REST_PORT] = max(plan.settings[options.REST_PORT], 0)


def _explain(asked: argparse.Namespace) -> int:
    from headrace._engine.client.launch import BEFORE_START
    from headrace._engine.explain.plan_text import explain, explain_as_json

    def show(plan: "JobPlan") -> None:
        print(explain_as_json(plan) if asked.json else explain(plan))
        raise _Explained

    BEFORE_START.append(show)
    try:
        if _run_script(asked):
            raise InvalidJobError(f"{asked.script} ended without executing a job")
    except _Explained:
        return 0
    return 1


def _run_script(asked: argparse.Namespace) -> bool:
    """As `python SCRIPT` would, but with the command's own frames left out of a traceback."""
    if not os.path.isfile(asked.script):
        raise InvalidJobError(f"there is no script {asked.script}")
    apply_setting_arguments(asked)
    alias_pyflink()
    script = os.path.abspath(asked.script)
    sys.argv = [asked.script, *asked.arguments]
    sys.path.insert(0, os.path.dirname(os.path.realpath(script)))
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as exit_call:
        if exit_call.code not in (None, 0):
            raise
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != script:
            frames = frames.tb_next
        if isinstance(error, JobExecutionError):
            raise
        if isinstance(error, HeadraceError) and frames:
            line = [
                n for frame, n in traceback.walk_tb(frames) if frame.f_code.co_filename == script
            ][-1]
            log.error("%s\n  (from %s, line %d)", error, asked.script, line)
        else:
            traceback.print_exception(type(error), error, frames)
        return False
    return True
