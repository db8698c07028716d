"""What `headrace state` prints."""

import argparse
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any, NamedTuple

from headrace._engine.core.errors import HeadraceError, RestoreError
from headrace._engine.core.log import count_of, log
from headrace._engine.core.settings import COMMAND_LINE
from headrace._engine.inspection.exporting import entry_as_json
from headrace._engine.inspection.keys import parse_key
from headrace._engine.storage.uris import storage_for
from headrace.cli import _jobs
from headrace.savepoint import Savepoint, list_savepoints
from headrace.savepoint._reading import located

_TRIES = 5


class _Report(NamedTuple):
    content: dict[str, Any]
    lines: list[str]
    status: int = 0


def report(asked: argparse.Namespace) -> int:
    COMMAND_LINE.update(asked.settings)
    try:
        made = _listing(asked) if asked.report == "list" else _on_newest(asked)
    except OSError as error:
        raise HeadraceError(str(error)) from None
    print(json.dumps(made.content, indent=2) if asked.json else "\n".join(made.lines))
    return made.status


def _folder_of(source: str) -> tuple[str, bool]:
    """And whether it is that of a running job's latest checkpoint."""
    folder = located("headrace state", source)
    if "/" in source or storage_for(folder).stat(folder):
        return folder, False
    try:
        job = _jobs.ask_job(source, {"command": "status"})
    except HeadraceError as error:
        raise HeadraceError(f"there is no folder {source}, and {error}") from None
    if job["checkpoint"] is None:
        raise HeadraceError(
            f"the job {source!r} has completed no checkpoint. Wait for one, or take a savepoint"
        )
    if not job.get("checkpoint_folder"):
        raise HeadraceError(
            f"the job {source!r} keeps its checkpoints in memory. Take a savepoint with "
            "`headrace savepoint` and name that, or set execution.checkpointing.dir"
        )
    return job["checkpoint_folder"], True


def _on_newest(asked: argparse.Namespace) -> _Report:
    """A running job deletes a checkpoint when it has the next, perhaps while we read."""
    for _ in range(_TRIES):
        folder, is_running = _folder_of(asked.source)
        saved = None
        try:
            saved = Savepoint(folder)
            made = _REPORTS[asked.report](saved, asked)
        except (RestoreError, FileNotFoundError):
            if _is_replaced(
                asked.source, saved.path if saved else folder, is_running or bool(saved)
            ):
                continue
            raise
        if made.status and _is_replaced(asked.source, saved.path, True):
            continue
        if is_running:
            log.info(
                "the job is running, so this is its latest completed checkpoint, %d of %s",
                saved.checkpoint_id,
                _time(saved.timestamp),
            )
        content = {"checkpoint": _described(saved), "running": is_running, **made.content}
        return made._replace(content=content)
    raise HeadraceError(
        "the job replaces its checkpoints faster than they can be read. Take a savepoint with "
        "`headrace savepoint`, and name that"
    )


def _is_replaced(source: str, path: str | None, is_known: bool) -> bool:
    if not is_known:
        return False
    folder, is_running = _folder_of(source)
    return (folder if is_running else Savepoint(folder).path) != path


def _described(saved: Savepoint) -> dict[str, Any]:
    names = "path", "job_name", "checkpoint_id", "timestamp", "size"
    return {name: getattr(saved, name) for name in names}


def _listing(asked: argparse.Namespace) -> _Report:
    folder, is_running = _folder_of(asked.source)
    found = list_savepoints(folder.rpartition("/")[0] if is_running else folder)
    rows = [(s.job_name, s.checkpoint_id, _time(s.timestamp), _size(s.size), s.path) for s in found]
    lines = _table(("JOB", "ID", "TAKEN", "SIZE", "PATH"), rows)
    content = {"checkpoints": [*map(_described, found)]}
    return _Report(content, lines if rows else [f"{folder} holds no checkpoint or savepoint."])


def _show(saved: Savepoint, asked: argparse.Namespace) -> _Report:
    rows: list[Sequence[Any]]
    if asked.operator is not None:
        states = saved.states(asked.operator)
        rows = [
            (s.name, s.kind, f"{s.entries:,}", _size(s.size), s.key_type, s.value_type)
            for s in states
        ]
        lines = _table(("STATE", "KIND", "ENTRIES", "SIZE", "KEYS", "VALUES"), rows)
        return _Report({"states": [*map(asdict, states)]}, lines)
    operators = saved.operators()
    rows = [
        (each.name, each.id, each.parallelism, _size(each.size), ", ".join(each.states))
        for each in operators
        if each.states
    ]
    lines = _table(("OPERATOR", "ID", "PARALLELISM", "SIZE", "STATES"), rows)
    return _Report({"operators": [*map(asdict, operators)]}, lines)


def _key(saved: Savepoint, asked: argparse.Namespace) -> _Report:
    key = parse_key(asked.key) if asked.literal else asked.key
    entries = saved.lookup(asked.operator, key)
    rows = [(each.state, each.window and repr(each.window), repr(each.value)) for each in entries]
    lines = _table(("STATE", "WINDOW", "VALUE"), rows)
    if not entries:
        hint = "" if asked.literal else " If the key is not text, add --literal."
        lines = [f"The key {key!r} has no state.{hint}"]
    return _Report({"entries": [*map(entry_as_json, entries)]}, lines)


def _export(saved: Savepoint, asked: argparse.Namespace) -> _Report:
    count = saved.export(asked.file, asked.operator, asked.state)
    lines = [f"Wrote {count_of(count, 'row')} to {asked.file}."]
    return _Report({"file": asked.file, "rows": count}, lines)


def _verify(saved: Savepoint, asked: argparse.Namespace) -> _Report:
    problems = saved.verify()
    lines = problems or [f"{saved.path} is intact: {_size(saved.size)} match their checksums."]
    return _Report({"problems": problems}, lines, 1 if problems else 0)


_REPORTS: dict[str, Callable[[Savepoint, argparse.Namespace], _Report]] = {
    "show": _show,
    "key": _key,
    "export": _export,
    "verify": _verify,
}


def _table(heads: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[str]:
    cells = [[_cell(value) for value in row] for row in (heads, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def _cell(value: Any) -> str:
    text = "-" if value is None or value == "" else str(value)
    return text if text.isprintable() else repr(text)


def _time(timestamp: int) -> str:
    return f"{datetime.fromtimestamp(timestamp / 1000):%Y-%m-%d %H:%M:%S}"


def _size(size: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} B"
