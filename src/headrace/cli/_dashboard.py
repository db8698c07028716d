"""`headrace dashboard`, which serves the dashboard of a job that has ended."""

import argparse
import signal
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from headrace._engine.core import options
from headrace._engine.core.errors import HeadraceError
from headrace._engine.core.log import log
from headrace._engine.core.security_keys import check_security
from headrace._engine.core.settings import Settings
from headrace._engine.monitor.control import Answer
from headrace.cli._jobs import jobs_called, print_jobs
from headrace.cli._scripts import add_setting_arguments, apply_setting_arguments

if TYPE_CHECKING:
    from headrace._engine.monitor.history.archive import JobHistory


def add_commands(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    parser = add_parser("dashboard", help="serve the dashboard of a job that has ended")
    parser.add_argument(
        "job", nargs="?", help="the job's name, or the start of its id; without it, list the jobs"
    )
    add_setting_arguments(parser)
    parser.set_defaults(action=_dashboard)


def _dashboard(asked: argparse.Namespace) -> None:
    from headrace._engine.monitor.history.archive import history_folder

    apply_setting_arguments(asked)
    settings = Settings.load()
    if not (folder := history_folder(settings)):
        raise HeadraceError(f"{options.HISTORY_DIR.key} is empty, so no history is kept on disk")
    jobs = _remembered_jobs(folder)
    nothing = f"has a history in {folder}. A job keeps one if it runs with --web or rest.port"
    if asked.job is None:
        if jobs:
            print_jobs(jobs, ["id", "status", "started", "last_seen", "name"])
        else:
            print(f"No job {nothing}.")
        return
    if not (found := jobs_called(asked.job, jobs)):
        raise HeadraceError(f"no job with the name or id {asked.job!r} {nothing}")
    if not (ended := [job for job in found if job.get("ending")]):
        raise HeadraceError(
            f"the job {asked.job!r} is still running: `headrace list` has its dashboard's address"
        )
    if len(found) > 1:
        log.info("%r fits several jobs, and this is the one that ended last", asked.job)
    _serve(ended[0]["history"], settings)


def _remembered_jobs(folder: Path) -> list[Answer]:
    """The one that was heard from last comes first."""
    from headrace._engine.monitor.history.archive import history_files, is_in_use, read_history

    jobs = []
    for path in history_files(folder):
        try:
            # In this order, a job that ends meanwhile is not taken for killed.
            is_running, history = is_in_use(path), read_history(path)
        except (OSError, HeadraceError) as error:
            log.warning("%s", error)
            continue
        if not is_running:
            history.close_last_run()
        view = history.view
        status = view["state"].upper()
        jobs.append(view["job"] | {"status": status, "last_seen": view["now"], "history": history})
    return jobs


def _serve(history: "JobHistory", settings: Settings) -> None:
    """Until a signal ends the command."""
    from headrace._engine.monitor.history.ended_job import EndedJobRoutes
    from headrace._engine.monitor.history.hiding import hide_records
    from headrace._engine.monitor.web import WebServer
    from headrace._engine.process.signals import deaf_threads

    settings[options.REST_PORT] = max(settings[options.REST_PORT], 0)
    check_security(settings)
    if settings[options.HIDE_RECORDS]:
        hide_records(history)
    with deaf_threads():
        server = WebServer(settings, partial(EndedJobRoutes, history))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background command ignores it
    log.info("the dashboard is at %s", server.url)
    log.info("press Ctrl-C to stop serving it")
    while True:
        time.sleep(1)  # Python's handler also runs if a library's thread got the signal
