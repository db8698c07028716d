"""The commands that talk to running jobs: `list`, `why`, `savepoint`, `stop` and the like."""

import argparse
import json
import textwrap
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Protocol

from headrace._engine.core.errors import HeadraceError
from headrace._engine.monitor import control
from headrace._engine.monitor.control import NOT_ANSWERING, Answer
from headrace._engine.storage.uris import absolute

_COLUMNS = "id", "status", "pid", "parallelism", "restarts", "checkpoint", "started", "name"


class _Place(Protocol):
    """This machine, or a cluster."""

    def running_jobs(self) -> list[Answer]: ...

    def ask(self, job_id: str, request: Answer) -> Answer: ...


def ray_address(text: str) -> str:
    if not text:  # as from a shell variable that is not set
        raise argparse.ArgumentTypeError("the address is empty")
    return text


def _parallelism(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def add_commands(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    listing = add_parser("list", help="list the jobs that run on this machine, or on Ray")
    listing.set_defaults(action=_list)
    why = add_parser("why", help="say what holds a running job back, and how to mend it")
    why.set_defaults(action=_why)
    savepoint = add_parser(
        "savepoint", help="write a savepoint and print its path; the job goes on"
    )
    savepoint.set_defaults(action=_savepoint, stop=False, drain=False)
    stop = add_parser("stop", help="write a savepoint, commit output and end the job")
    stop.add_argument(
        "--drain", action="store_true", help="fire every open window and event-time timer first"
    )
    stop.set_defaults(action=_savepoint, stop=True)
    cancel = add_parser("cancel", help="end a job at once, without a last checkpoint")
    cancel.set_defaults(action=_cancel)
    rescale = add_parser("rescale", help="go on from a checkpoint at another parallelism")
    rescale.set_defaults(action=_rescale)
    for parser in (listing, why, savepoint, stop, cancel, rescale):
        parser.add_argument(
            "--ray", type=ray_address, metavar="ADDRESS", help="ask this Ray cluster, or `auto`"
        )
    for parser in (listing, why, savepoint, stop, rescale):
        parser.add_argument("--json", action="store_true", help="print JSON, for programs")
    for parser in (why, savepoint, stop, cancel, rescale):
        parser.add_argument("job", help="the job's name, or the start of its id")
    for parser in (savepoint, stop):
        parser.add_argument("directory", nargs="?", help="where the savepoint's folder goes")
    rescale.add_argument(
        "parallelism", type=_parallelism, help="for the operators that have not set their own"
    )


def _list(asked: argparse.Namespace) -> None:
    jobs = _jobs(_place(asked))
    if asked.json:
        fields = *_COLUMNS, "dashboard", "waiting_for"
        print(json.dumps([{name: job.get(name) for name in fields} for job in jobs], indent=2))
        return
    if not jobs:
        print("No job is running.")
        return
    columns = [*_COLUMNS, "dashboard"] if any(job.get("dashboard") for job in jobs) else _COLUMNS
    print_jobs(jobs, columns)


def print_jobs(jobs: list[Answer], columns: Sequence[str]) -> None:
    rows = [
        [name.upper().replace("_", " ") for name in columns],
        *([_cell(job, name) for name in columns] for job in jobs),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def _cell(job: Answer, column: str) -> str:
    value = job.get(column)
    if value is None:
        return "-"
    if column in ("started", "last_seen"):
        return f"{datetime.fromtimestamp(value / 1000):%Y-%m-%d %H:%M:%S}"
    text = str(value)[:12] if column == "id" else str(value)
    return text if text.isprintable() else repr(text)


def _savepoint(asked: argparse.Namespace) -> None:
    directory = asked.directory and absolute(asked.directory)
    request = {
        "command": "savepoint",
        "directory": directory,
        "stop": asked.stop,
        "drain": asked.drain,
    }
    path = _ask(asked, request)["path"]
    print(json.dumps({"path": path}) if asked.json else path)


def _why(asked: argparse.Namespace) -> None:
    answer = _ask(asked, {"command": "why"})
    if "findings" not in answer:
        raise HeadraceError(f"the job {asked.job!r} runs on a headrace too old to say why")
    if asked.json:
        print(json.dumps(answer, indent=2))
    elif answer["findings"]:
        print("\n\n".join(map(_paragraph, answer["findings"])))
    else:
        print(f"Nothing holds {answer['name']!r} back.")


def _paragraph(finding: Answer) -> str:
    """Names and keys come from the job's data, and must not steer the terminal."""
    message = "".join(c if c.isprintable() else repr(c)[1:-1] for c in finding["message"])
    fix = textwrap.fill(
        finding["fix"], 100, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False
    )
    return f"{finding['kind']}: {message}\n{fix}"


def _cancel(asked: argparse.Namespace) -> None:
    _ask(asked, {"command": "cancel"})


def _rescale(asked: argparse.Namespace) -> None:
    answer = _ask(asked, {"command": "rescale", "parallelism": asked.parallelism})
    if "waiting_for" not in answer:
        raise HeadraceError(f"the job {asked.job!r} runs on a headrace too old to be rescaled")
    if asked.json:
        print(json.dumps({name: answer[name] for name in ("parallelism", "waiting_for")}))
    elif answer["waiting_for"]:
        print(f"{answer['name']!r} will be rescaled, but waits for {answer['waiting_for']}.")
    else:
        print(f"{answer['name']!r} runs at parallelism {answer['parallelism']}.")


def _place(asked: argparse.Namespace) -> _Place:
    if not asked.ray:
        return control
    from headrace._engine.cluster.connection import Cluster

    return Cluster(asked.ray)


def _jobs(place: _Place) -> list[Answer]:
    try:
        return place.running_jobs()
    except OSError as error:
        raise HeadraceError(f"cannot look for running jobs: {error}") from None


def _ask(asked: argparse.Namespace, request: Answer) -> Answer:
    return ask_job(asked.job, request, _place(asked))


def jobs_called(wanted: str, jobs: list[Answer]) -> list[Answer]:
    """The jobs with this name, or else those whose id starts with it."""
    named = [job for job in jobs if job.get("name") == wanted]
    return named or [job for job in jobs if wanted and job["id"].startswith(wanted)]


def ask_job(wanted: str, request: Answer, place: _Place = control) -> Answer:
    jobs = _jobs(place)
    found = jobs_called(wanted, jobs)
    # A request left with a silent job would be carried out whenever that wakes.
    if silent := [job for job in found or jobs if job["status"] == NOT_ANSWERING]:
        unknown = "" if found else f"no job that answers has the name or id {wanted!r}, and "
        raise HeadraceError(
            f"{unknown}the job {silent[0]['id']} is not answering. It may be suspended or busy: "
            "try again, or send its process a signal"
        )
    if not found:
        raise HeadraceError(f"no running job has the name or id {wanted!r}: see `headrace list`")
    if len(found) > 1:
        ids = ", ".join(_cell(job, "id") for job in found)
        raise HeadraceError(f"{wanted!r} fits several jobs: name one of {ids}")
    try:
        return place.ask(found[0]["id"], request)
    except OSError as error:
        raise HeadraceError(f"the job {wanted!r} did not answer: {error}") from None
