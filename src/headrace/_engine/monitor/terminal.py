"""What a job shows on a terminal: a live line while it runs, and its totals at the end."""

import os
import sys
import threading
from contextlib import suppress
from datetime import timedelta
from typing import Any

from headrace._engine.core.errors import HeadraceError
from headrace._engine.core.log import count_of, is_terminal
from headrace._engine.monitor.job_view import JobView
from headrace._engine.monitor.observer import Observer
from headrace._engine.operators.base import LATE_RECORDS
from headrace._engine.operators.client_sinks import PrintSink
from headrace._engine.operators.source import BAD_RECORDS
from headrace._engine.plan.job_plan import JobPlan

_REFRESH_SECONDS = 0.5
"""Also the wait for the first line, so that a small job never loads the library."""


def _has_the_screen(plan: JobPlan) -> bool:
    """Not if a pager, a prompt or the job's own records would run into the line."""
    if is_terminal(sys.stdout) and any(isinstance(s, PrintSink) for s in plan.sinks.values()):
        return False
    if plan.is_tied_to_script and is_terminal(sys.stdin):
        return False
    with suppress(OSError, ValueError):
        if os.tcgetpgrp(sys.stderr.fileno()) != os.getpgrp():
            return False
    return "pdb" not in sys.modules


def _read(job_view: JobView) -> int:
    return sum(map(job_view.records_in, job_view.plan.sources))


def _written(job_view: JobView) -> int:
    operators = job_view.plan.operators.items()
    return sum(job_view.records_in(key) for key, each in operators if each.kind.startswith("sink"))


def closing_lines(job_view: JobView, ending: str, seconds: float) -> str:
    restarts = job_view.job["restarts"]
    history = [count_of(job_view.past.outcomes.completed, "checkpoint")]
    history += [count_of(restarts, "restart")] * bool(restarts)
    return (
        f"job {job_view.plan.name!r} {ending} after {seconds:.1f} s, with {' and '.join(history)}\n"
        f"  records: {_read(job_view):,} in, {_written(job_view):,} out"
        f"{' since the last restart' * bool(restarts)}, "
        f"{job_view.counter(LATE_RECORDS):,} late, {job_view.counter(BAD_RECORDS):,} skipped"
    )


class LiveLine:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._show, name="headrace-terminal", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._is_over.set()
        self._thread.join()

    def _show(self) -> None:
        plan = self._observer.plan
        if self._is_over.wait(_REFRESH_SECONDS) or not _has_the_screen(plan):
            return
        from rich.console import Console
        from rich.live import Live

        console = Console(file=sys.stderr, soft_wrap=True, markup=False, highlight=False)
        # Output that goes to the same screen is printed above the line.
        shares_screen = is_terminal(sys.stdout)
        live = Live(
            console=console, auto_refresh=False, transient=True, redirect_stdout=shares_screen
        )
        with suppress(OSError), live:
            console.show_cursor()  # a job that is killed could not bring it back
            while _has_the_screen(plan):
                with suppress(HeadraceError):
                    live.update(_line(self._observer.job_view()), refresh=True)
                if self._is_over.wait(_REFRESH_SECONDS):
                    return


def _line(job_view: JobView) -> Any:
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    subtasks = [each for source in job_view.plan.sources for each in job_view.subtasks(source)]
    rate = sum(each.records_per_second for each in subtasks)
    age = timedelta(seconds=int(max((each.now.seconds for each in subtasks), default=0)))
    facts = [f"{_read(job_view):,} in", f"{rate:,.0f}/s", f"{_written(job_view):,} out", str(age)]
    if late := job_view.counter(LATE_RECORDS):
        facts.append(f"{late:,} late")
    if checkpoint := job_view.job["checkpoint"]:
        facts.append(f"checkpoint {checkpoint}")
    name = job_view.plan.name
    cells: list[Any] = [Text(name if name.isprintable() else repr(name), "bold")]
    if (share := job_view.progress()) is not None and job_view.job["status"] == "RUNNING":
        cells += [ProgressBar(1, share, width=20), Text(f"{share:.0%}")]
    else:
        cells.append(Text(job_view.job["status"].lower(), "cyan"))
    grid = Table.grid(padding=(0, 1))
    grid.add_row(*cells, Text(", ".join(facts), overflow="ellipsis", no_wrap=True))
    return grid
