"""Where a job's completed checkpoints are kept, and which one a start resumes from."""

import math
import re
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from typing import Any
from urllib.parse import quote, unquote_plus
from zlib import crc32

from headrace._engine.checkpoint.metadata import METADATA_FILE, SHARED_FOLDER, path_of
from headrace._engine.checkpoint.ownership import LogEntry, OwnershipLog, describe_this_process
from headrace._engine.checkpoint.reading import Checkpoint, read_metadata
from headrace._engine.checkpoint.rollback import Version, checksum_of, resumes_run
from headrace._engine.checkpoint.sealed import DamagedFileError
from headrace._engine.checkpoint.shared_files import SharedFiles
from headrace._engine.core.errors import OwnershipError, RestoreError
from headrace._engine.core.log import log
from headrace._engine.process.scripts import ScriptIdentity
from headrace._engine.storage.remote import start_daemon
from headrace._engine.storage.uris import storage_for

_CHECKPOINT_FOLDER = re.compile(r"chk-(?P<id>\d+)-(?P<owner>\d+)-\d+")
_LOCK_PATIENCE_SECONDS = 0.3
_STANDBY_POLL_SECONDS = 0.2
FRESH_ADVICE = "run with --fresh (execution.state-recovery.fresh: true)"


@dataclass(frozen=True)
class Submission:
    """One `execute` call. On a cluster it outlives its coordinator, which is then replaced."""

    job_id: str = ""
    is_replacement: bool = False
    script: ScriptIdentity | None = None
    """That of an unnamed job."""


class RunIsOver(Exception):
    """There is nothing to take over. The message is the log's word for how the run ended."""


@dataclass(frozen=True)
class StartRequest:
    """`accept` raises if the job cannot start from a checkpoint, or from none."""

    new_run_id: str
    origin: str | None
    fresh: bool
    accept: Callable[[Checkpoint | None], None]
    version: Version
    submission: Submission = Submission()
    stands_by: bool = False


def load_origin(folder: str) -> Checkpoint:
    try:
        problem = _wrong_place(folder)
        if problem is None:
            return Checkpoint.load(folder)
    except (DamagedFileError, OSError) as error:
        problem = str(error)
    raise RestoreError(f"cannot start from {folder}: {problem}")


def _wrong_place(folder: str) -> str | None:
    """What to say if this is no checkpoint's folder at all, as opposed to a damaged one."""
    storage = storage_for(folder)
    if storage.stat(f"{folder}/{METADATA_FILE}"):
        return None
    if not (entry := storage.stat(folder)):
        return "it does not exist"
    if not entry.is_folder:
        return "it is a file. Name the folder of a savepoint or a checkpoint"
    paths = (f"{folder}/{each.name}" for each in storage.list(folder) if each.is_folder)
    if inside := [path for path in paths if storage.stat(f"{path}/{METADATA_FILE}")]:
        return f"it holds savepoints or checkpoints. Name one of them, such as {inside[-1]}"
    return None


def _with_checked_sizes(folder: str) -> Checkpoint:
    """Raises if a file is missing or cut. It reads none of them, so it is quick."""
    metadata = read_metadata(folder)
    for name, summary in metadata.files.items():
        path = path_of(folder, name)
        if not (found := storage_for(path).stat(path)) or found.size != summary.size:
            raise DamagedFileError(path, "has another size" if found else "is missing")
    return Checkpoint(metadata, folder, {})


def _is_whole(folder: str) -> bool:
    with suppress(DamagedFileError, OSError):
        return bool(_with_checked_sizes(folder))
    return False


class CheckpointStore:
    """For a job with no checkpoint directory: the latest, in memory, across restarts only."""

    def __init__(self) -> None:
        self.latest: Checkpoint | None = None
        self.entry = LogEntry()
        self.previous: LogEntry | None = None
        self.folder: str | None = None
        self.takes_over = False
        self.about_start: dict[str, Any] = {}
        """Fields of the entry that are logged with each checkpoint, since they describe it."""

    @property
    def continues_run(self) -> bool:
        return self.previous is not None and self.previous.run_id == self.entry.run_id

    def entry_naming(self, checkpoint: Checkpoint) -> LogEntry | None:
        """The entry that the start found in the log, if this is its newest checkpoint."""
        newest = self.previous.checkpoints[-1:] if self.previous else []
        return (
            self.previous if checkpoint.folder in [f"{self.folder}/{n}" for n in newest] else None
        )

    def open(self, request: StartRequest) -> None:
        self.latest = load_origin(request.origin) if request.origin else None
        request.accept(self.latest)
        self.entry = LogEntry(run_id=request.new_run_id, origin=request.origin)

    def folder_for(self, checkpoint_id: int, attempt: int) -> str | None:
        return None

    def write(self, checkpoint: Checkpoint) -> None:
        """Write the metadata, and the files that workers have sent. Any thread may call this."""

    def add(self, checkpoint: Checkpoint, in_progress: Collection[str | None]) -> None:
        """Log a written checkpoint as complete. After an OSError it may yet be in the log."""
        self.latest = checkpoint

    def discard(self, folder: str | None) -> None:
        """Remove a checkpoint that was never given to `add`."""

    def confirm(self) -> None:
        """Before a restart: make sure that the job is still ours, and that `latest` is the last."""

    def note(self, **fields: Any) -> None:
        """Log new values for some of the entry's fields."""

    def end_run(self, ending: str) -> None:
        """Log that no later start is to resume this run, then delete its checkpoints."""

    def resume_point(self) -> Checkpoint | None:
        """Where a plain start would resume, by the disk. Raises if a file is missing or cut."""
        return None

    def close(self) -> None:
        pass


def job_folder(directory: str, job_name: str) -> str:
    name = quote(job_name, safe="").replace("%20", "+")
    if len(name) > 120 or name.startswith("."):
        name = f"{name[:100].lstrip('.')}-{crc32(name.encode()):08x}"
    return f"{directory}/{name}"


class FolderStore(CheckpointStore):
    """The job's folder is all its memory.

    Deletions go to `later`, which may run them on another thread. What they delete was settled
    when an entry was logged, so it does not matter how long they wait.
    """

    def __init__(
        self, folder: str, retained: int, later: Callable[[Callable[[], None]], None] = call
    ) -> None:
        super().__init__()
        self._later = later
        self._sweeps_asked = 0
        self.folder = self._folder = folder
        self._retained = retained
        self._storage = storage_for(folder)
        self._log = OwnershipLog(self._storage, folder)
        self._shared = SharedFiles(self._storage, folder)
        self._unlock: Callable[[], None] | None = None
        self._is_fenced = self._is_closed = False

    def open(self, request: StartRequest) -> None:
        if request.submission.is_replacement:
            self.takes_over = True
            # The old coordinator may live on behind a cut link, and log faster than a start is
            # checked. So it is fenced first, and its lock is not waited for.
            self._log.claim(lambda: self._own(self._log.read_last(), request.submission))
            start_daemon("headrace-lock", self._lock_once_free)
        else:
            self._lock(request.stands_by)
        if self.takes_over:
            request = replace(request, origin=None, fresh=False)
        self.entry = self._log.claim(lambda: self._choose_start(request))

    def _try_lock(self) -> bool:
        self._unlock = self._storage.try_lock(f"{self._folder}/lock", describe_this_process())
        return bool(self._unlock)

    def _lock(self, stands_by: bool) -> None:
        # A process that was killed a moment ago may not have let go yet.
        deadline = time.monotonic() + _LOCK_PATIENCE_SECONDS
        while not self._try_lock():
            if time.monotonic() > deadline:
                # The log names a new owner only once that has checked its checkpoint.
                holder = self._storage.lock_holder(f"{self._folder}/lock") or self._log.holder()
                if not stands_by:
                    raise OwnershipError(
                        f"the job is already running: {holder} owns {self._folder}. "
                        "Stop that one, or give this job another name or checkpoint directory"
                    )
                self._stand_by(holder)
                return
            time.sleep(0.02)

    def _stand_by(self, holder: str) -> None:
        before = self._read_log(may_ignore=True)
        log.info("standing by while %s owns %s", holder, self._folder)
        self._lock_once_free()
        # A holder whose start was refused leaves no run to take over, only an earlier one's log.
        if last := self._read_log(may_ignore=True):
            self.takes_over = last.holder == holder or not before or last.owner != before.owner

    def _lock_once_free(self) -> None:
        while not self._is_closed:
            with suppress(OSError):  # the server may come back
                if self._try_lock():
                    break
            time.sleep(_STANDBY_POLL_SECONDS)
        if self._is_closed:
            self.close()

    def _own(self, last: LogEntry | None, submission: Submission) -> LogEntry:
        if last is None:
            raise FileNotFoundError(f"{describe_this_process()} finds no log there to go on from")
        if last.submission != submission.job_id:
            raise OwnershipError(
                f"the coordinator was lost, and {last.holder} has had the job in {self._folder} "
                "since, so it is not replaced"
            )
        return replace(last, holder=describe_this_process())

    def _choose_start(self, request: StartRequest) -> LogEntry:
        """Everything that can refuse the start does so here, before the log changes."""
        while True:
            last = self.previous = self._read_log(may_ignore=request.fresh or bool(request.origin))
            if request.submission.is_replacement:
                self._own(last, request.submission)
            if self.takes_over and last and (ending := last.ending or last.halt):
                raise RunIsOver(ending)
            if last and not last.ending and (last.checkpoints or last.origin):
                self._require_same_script(last, request.submission.script)
            if last and self._resumes(last, request):
                entry = replace(last, origin=request.origin or last.origin)
            else:
                entry = LogEntry(run_id=request.new_run_id, origin=request.origin)
                entry.last_checkpoint_id = last.last_checkpoint_id if last else 0
                entry.committed_at = last.committed_at if last else None
            try:
                self.latest = self._load_newest(entry, request)
            except DamagedFileError as error:
                if self._log.read_last() != last:  # a live owner has replaced it meanwhile
                    continue
                raise RestoreError(f"cannot resume: {error}.\n{self._ways_on(entry)}") from None
            request.accept(self.latest)
            if self.latest and entry.origin and not entry.checkpoints:
                entry.origin_taken_at = self.latest.metadata.timestamp
                entry.origin_checksum = checksum_of(entry.origin)
            entry.submission = request.submission.job_id
            entry.script = [*script] if (script := request.submission.script) else None
            entry.parallelism = entry.parallelism if self.takes_over else None
            return replace(entry, holder=describe_this_process(), halt=None)

    def _resumes(self, last: LogEntry, request: StartRequest) -> bool:
        if last.ending or request.fresh:
            return False
        return not request.origin or resumes_run(
            last, self._folder, request.origin, request.version
        )

    def _require_same_script(self, last: LogEntry, script: ScriptIdentity | None) -> None:
        """Not even `--fresh` gets past this, since it would delete the other job's checkpoints."""
        if script and last.script and not script.succeeds(other := ScriptIdentity(*last.script)):
            name = unquote_plus(self._folder.rpartition("/")[2])
            raise RestoreError(
                f"the checkpoints in {self._folder} belong to another script with the same file "
                f"name, {other.path} on {other.host}.\n{script.ways_on(name)}."
            )

    def resume_point(self) -> Checkpoint | None:
        last = self._last_entry(OwnershipLog(self._storage, self._folder))
        if last is None or last.ending:
            return None
        folder = f"{self._folder}/{last.checkpoints[-1]}" if last.checkpoints else last.origin
        if folder is None:
            return None
        return _with_checked_sizes(folder)

    def _last_entry(self, ownership_log: OwnershipLog) -> LogEntry | None:
        orphans = self._checkpoint_folders()
        last = ownership_log.read_last()
        if last is None and orphans:
            raise DamagedFileError(f"{self._folder}/log", "is missing its entry")
        return last

    def _read_log(self, may_ignore: bool) -> LogEntry | None:
        try:
            return self._last_entry(self._log)
        except DamagedFileError as error:
            if may_ignore:
                return None
            raise RestoreError(
                f"cannot resume: {error}, so it is not known which checkpoint is the last complete "
                f"one. To use one of the chk- folders in {self._folder}, run with --from FOLDER; "
                f"output committed since then is written again. To start over, {FRESH_ADVICE}."
            ) from None

    def _load_newest(self, entry: LogEntry, request: StartRequest) -> Checkpoint | None:
        if entry.checkpoints:
            return Checkpoint.load(f"{self._folder}/{entry.checkpoints[-1]}")
        try:
            return load_origin(entry.origin) if entry.origin else None
        except RestoreError as error:
            if request.origin:
                raise
            raise RestoreError(
                f"{error}.\nThe last run began there, and left no checkpoint of its own. If it has "
                f"moved, run with --from PATH. To start from the beginning, {FRESH_ADVICE}."
            ) from None

    def _ways_on(self, entry: LogEntry) -> str:
        retained = (f"{self._folder}/{name}" for name in reversed(entry.checkpoints[:-1]))
        if path := next(filter(_is_whole, retained), None):
            older = f"To use an older checkpoint, run with --from {path}"
        elif entry.origin and _is_whole(entry.origin):
            older = f"To go back to where this run began, run with --fresh --from {entry.origin}"
        else:
            older = (
                "No older checkpoint is retained (see execution.checkpointing.num-retained). "
                "To use a savepoint or a copy of one, run with --from PATH"
            )
        return (
            f"{older} (execution.state-recovery.path). Output committed since then is written "
            f"again, so it will be duplicated.\nTo start from the beginning, {FRESH_ADVICE}, "
            "which repeats all output."
        )

    def folder_for(self, checkpoint_id: int, attempt: int) -> str:
        return f"{self._folder}/chk-{checkpoint_id}-{self.entry.owner}-{attempt}"

    def write(self, checkpoint: Checkpoint) -> None:
        assert checkpoint.folder
        checkpoint.copy_to(checkpoint.folder)

    def add(self, checkpoint: Checkpoint, in_progress: Collection[str | None]) -> None:
        assert checkpoint.folder
        names = [*self.entry.checkpoints, checkpoint.folder.rpartition("/")[2]]
        self._append(
            replace(
                self.entry,
                checkpoints=names[-self._retained :],
                last_checkpoint_id=checkpoint.metadata.checkpoint_id,
                committed_at=checkpoint.metadata.timestamp,
                **self.about_start,
            )
        )
        self.latest = checkpoint
        self._later(partial(self._shared.note, checkpoint.folder, checkpoint.metadata))
        self._sweep_later(spared=in_progress)

    def discard(self, folder: str | None) -> None:
        if folder:
            self._later(partial(self._delete, folder))

    def _delete(self, folder: str) -> None:
        with suppress(OSError):  # a later sweep tries again
            # The new owner may have resumed from the very entry that was ours to confirm.
            if not self._is_fenced:
                self._storage.delete(folder)

    def confirm(self) -> None:
        self._append(self.entry)

    def note(self, **fields: Any) -> None:
        self._append(replace(self.entry, **fields))

    def end_run(self, ending: str) -> None:
        self._append(replace(self.entry, checkpoints=[], ending=ending))
        self.latest = None
        self._sweep_later(spared=())

    def close(self) -> None:
        self._is_closed = True
        unlock, self._unlock = self._unlock, None
        if unlock:
            unlock()

    def _append(self, entry: LogEntry) -> None:
        try:
            self._log.append(entry)
        except OwnershipError:
            self._is_fenced = True
            raise
        self.entry = entry

    def _checkpoint_folders(self) -> list[re.Match[str]]:
        names = (entry.name for entry in self._storage.list(self._folder))
        return [match for name in names if (match := _CHECKPOINT_FOLDER.fullmatch(name))]

    def _sweep_later(self, spared: Collection[str | None]) -> None:
        self._sweeps_asked += 1
        self._later(partial(self._sweep, self._sweeps_asked, self.entry, spared))

    def _sweep(self, number: int, entry: LogEntry, spared: Collection[str | None]) -> None:
        """Delete what the entry has made needless. Newer checkpoints may have begun since."""
        if number < self._sweeps_asked:  # a later sweep is waiting, and does this one's work too
            return
        last_id = math.inf if entry.ending else entry.last_checkpoint_id
        kept = [f"{self._folder}/{name}" for name in entry.checkpoints]
        if entry.origin and entry.origin.rpartition("/")[0] == self._folder:
            kept.append(entry.origin)
        with suppress(OSError):
            names = [each.name for each in self._storage.list(self._folder)]
            for match in filter(None, map(_CHECKPOINT_FOLDER.fullmatch, names)):
                folder = f"{self._folder}/{match[0]}"
                is_settled = (int(match["owner"]), int(match["id"])) <= (entry.owner, last_id)
                if is_settled and folder not in (*kept, *spared):
                    self._delete(folder)
            if SHARED_FOLDER in names:
                self._shared.sweep(kept, entry.owner, last_id)
