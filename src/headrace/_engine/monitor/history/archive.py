"""The files in which histories outlive their jobs.

A job has one file, which each of its runs takes over and rewrites whole. A run holds a lock beside
the file, so a second run at the same time gets a file of its own, and a reader can tell a job that
was killed from one that still runs. The files are JSON, and only their owner can read them.
"""

import fcntl
import itertools
import os
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import IO, Any

import msgspec

from headrace._engine.core import options
from headrace._engine.core.errors import HeadraceError
from headrace._engine.core.settings import Settings
from headrace._engine.monitor.history.series import Series
from headrace._engine.monitor.history.timeline import Timeline
from headrace._engine.process.forks import keep_from_forks
from headrace._engine.process.scripts import script_path, state_home, without_release

_VERSION = 1
_SUFFIX = ".history.json"
_KEPT_FILES = 50


class JobHistory(msgspec.Struct):
    """All that is remembered of a job. `view` is the last one, as the page would have got it."""

    version: int = _VERSION
    hides_records: bool = False
    view: dict[str, Any] = msgspec.field(default_factory=dict)
    series: Series = msgspec.field(default_factory=Series)
    timeline: Timeline = msgspec.field(default_factory=Timeline)

    def close_last_run(self) -> None:
        """Call it once the last run is over. If that run recorded no end, it was killed."""
        if not self.view["job"].get("ending"):
            self.view["state"] = self.view["job"]["ending"] = "killed"
            message = "The job was last heard from. Its process was killed, or its machine stopped."
            self.timeline.mark("killed", message, self.view["now"])

    def for_page(self) -> dict[str, Any]:
        """A copy of what the charts and the timeline show."""
        return {
            "points": [*self.series.points()],
            "events": msgspec.to_builtins(self.timeline.events),
        }


def history_folder(settings: Settings) -> Path | None:
    """None if histories are to stay in memory."""
    if not settings.is_set(options.HISTORY_DIR):
        if not os.path.isabs(home := state_home()):
            raise HeadraceError(f"the user has no home folder: set {options.HISTORY_DIR.key}")
        return Path(home, "history")
    if "://" in (folder := settings[options.HISTORY_DIR]):
        raise HeadraceError(f"{options.HISTORY_DIR.key} must be a local path, not {folder}")
    return Path(folder).absolute() if folder else None


def history_files(folder: Path) -> list[Path]:
    """The newest comes first."""
    written = {}
    for path in folder.glob(f"*{_SUFFIX}"):
        with suppress(FileNotFoundError):  # a job that starts has just deleted it
            written[path] = path.stat().st_mtime_ns
    return sorted(written, key=written.__getitem__, reverse=True)


def read_history(path: Path) -> JobHistory:
    """Raises `OSError` if the file cannot be read, and `HeadraceError` if it is no history."""
    try:
        history = msgspec.json.decode(path.read_bytes(), type=JobHistory)
    except ValueError as error:
        raise HeadraceError(f"the history in {path} is damaged: {error}") from None
    if history.version != _VERSION or "job" not in history.view:
        raise HeadraceError(f"the history in {path} is not from this version of headrace")
    return history


def is_in_use(path: Path) -> bool:
    """Whether the job that writes this file still runs."""
    try:
        with path.with_suffix(".lock").open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


class HistoryFile:
    """The file of one running job. Making it deletes those of the jobs that ran longest ago."""

    def __init__(self, folder: Path, job_name: str, settings: Settings) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Unrelated scripts may give their jobs the same name.
        home = settings[options.CHECKPOINT_DIR] or without_release(script_path() or os.getcwd())
        digest = blake2b(ascii((job_name, home)).encode(), digest_size=8).hexdigest()
        for number in itertools.count(1):
            self.path = folder / f"{digest}-{number}{_SUFFIX}"
            if lock := _lock(self.path):
                self._lock = lock
                break
        others = [each for each in history_files(folder) if each != self.path]
        for old in others[_KEPT_FILES - 1 :]:
            with suppress(OSError):  # in a folder that users share, it may be another's
                _delete_unless_in_use(old)

    def write(self, content: bytes) -> None:
        """A crash leaves either the old content or the new."""
        draft = self.path.with_suffix(".new")
        draft.unlink(missing_ok=True)
        with open(draft, "xb", opener=_open_private) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path)

    def close(self) -> None:
        self._lock.close()


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW, 0o600)


def _lock(path: Path) -> IO[bytes] | None:
    """The open file that holds the lock, or None if a running job has it."""
    lock = open(path.with_suffix(".lock"), "ab", opener=_open_private)  # noqa: SIM115
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        return None
    return keep_from_forks(lock)


def _delete_unless_in_use(path: Path) -> None:
    if lock := _lock(path):
        with lock:
            for each in path, path.with_suffix(".new"), path.with_suffix(".lock"):
                each.unlink(missing_ok=True)
