"""Carries out the scheduler's decisions for one attempt, with workers and storage."""

import math
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from headrace._engine.checkpoint.reading import Checkpoint
from headrace._engine.checkpoint.scheduler import Aborted, CheckpointScheduler, Pending, Schedule
from headrace._engine.checkpoint.sealed import DamagedFileError
from headrace._engine.checkpoint.store import CheckpointStore
from headrace._engine.checkpoint.writing import TaskPart
from headrace._engine.core import options
from headrace._engine.core.clock import Clock
from headrace._engine.core.elements import Barrier, Purpose
from headrace._engine.core.errors import CheckpointError
from headrace._engine.core.log import log
from headrace._engine.operators.base import TransientBarrier
from headrace._engine.operators.context import Attempt
from headrace._engine.plan.job_plan import JobPlan
from headrace._engine.protocol.messages import (
    Abort,
    Acknowledge,
    Commit,
    Committed,
    Complete,
    Decline,
    Drain,
    Executor,
    Failure,
    Oversized,
    TaskId,
)
from headrace._engine.protocol.requests import SavepointRequest
from headrace._engine.state.backends import sends_snapshots
from headrace._engine.supervisor.background import Lane, Lanes, in_background
from headrace._engine.supervisor.history import History
from headrace._engine.supervisor.savepoints import export

_RETRY_SECONDS = 0.5
_STUCK_WARNING_SECONDS = 5


def _schedule(plan: JobPlan) -> Schedule:
    settings = plan.settings
    interval = settings[options.CHECKPOINT_INTERVAL]
    return Schedule(
        (interval if plan.is_checkpointing else plan.commit_interval_ms or math.inf) / 1000,
        settings[options.CHECKPOINT_TIMEOUT] / 1000,
        settings[options.CHECKPOINT_MIN_PAUSE] / 1000,
        settings[options.CHECKPOINT_MAX_CONCURRENT],
        settings[options.CHECKPOINT_TOLERABLE_FAILURES],
    )


class Checkpointing:
    """Starts once every worker is ready. `fail` ends the attempt."""

    def __init__(
        self,
        plan: JobPlan,
        attempt: Attempt,
        next_id: int,
        store: CheckpointStore,
        executor: Executor,
        lanes: Lanes,
        clock: Clock,
        fail: Callable[[Failure], None],
        history: History,
    ) -> None:
        self.scheduler = CheckpointScheduler(
            _schedule(plan), plan.tasks(), next_id, clock.monotonic()
        )
        self.last: tuple[Purpose, Checkpoint] | None = None
        """The checkpoint that ends the job, once it is complete."""
        self.stop: SavepointRequest | None = None
        self.stop_savepoint: str | None = None
        self.is_interrupted = self.has_caught_up = False
        self._plan = plan
        self._attempt = attempt
        self._store = store
        self._executor = executor
        self._lanes = lanes
        self._clock = clock
        self._fail = fail
        self._history = history
        self._savepoints: dict[int, SavepointRequest] = {}
        self._copies: dict[int, threading.Event] = {}
        """The checkpoints that are being copied to savepoints, each with a flag to abandon that."""
        self._timestamps: dict[int, int] = {}
        self._transient: set[int] = set()
        self._uncommitted: dict[Commit, set[int]] = {}
        """The workers whose sinks are still committing."""
        self._commits_awaited_until = 0.0
        self._is_draining = False
        self._retry_at = self._next_stuck_check = 0.0
        self._warned_of: set[int] = set()

    @property
    def is_copying(self) -> bool:
        return bool(self._copies)

    def tick(self, requests: deque[SavepointRequest], running: set[TaskId], leave: bool) -> float:
        """Start and expire checkpoints, and return when to be called again at the latest."""
        now, scheduler = self._clock.monotonic(), self.scheduler
        for pending in scheduler.overdue(now):
            timeout = self._plan.settings[options.CHECKPOINT_TIMEOUT]
            self._give_up(
                pending.checkpoint_id, f"it took over {timeout} ms{self._holdup(pending)}"
            )
        self._watch_for_stuck_calls(now)
        if self._uncommitted and now < self._commits_awaited_until:
            # Listeners hear of one checkpoint before the next begins. A commit that hangs is
            # waited for only a while, so that the next checkpoint's warning and timeout name it.
            return min(self._commits_awaited_until, scheduler.next_timeout())
        while requests and not scheduler.is_ending and not self.stop:
            self._begin(requests.popleft())

        wants_end = not running if self._is_draining else leave or not running
        if wants_end and not scheduler.is_ending:
            if now < self._retry_at:
                return self._retry_at
            self._start(Purpose.STOP if running or self._is_draining else Purpose.FINISH)
        periodic = math.inf if self._is_draining else scheduler.periodic_due()
        if now >= periodic:
            self._start(Purpose.PERIODIC)
            return now
        watch = self._next_stuck_check if scheduler.pending or self._is_draining else math.inf
        return min(periodic, scheduler.next_timeout(), watch)

    def _begin(self, request: SavepointRequest) -> None:
        if not request.stop:
            self._savepoints[self._start(Purpose.SAVEPOINT)] = request
            return
        self.stop = request
        if request.drain:
            self._is_draining = True
            self._broadcast(Drain())
        else:
            self._start(Purpose.STOP)

    def _start(self, purpose: Purpose) -> int:
        pending, replaced = self.scheduler.start(purpose, self._clock.monotonic())
        checkpoint_id = pending.checkpoint_id
        self._drop(replaced)
        self._timestamps[checkpoint_id] = timestamp = self._clock.now_ms()
        is_savepoint = purpose is Purpose.SAVEPOINT or (purpose is Purpose.STOP and bool(self.stop))
        if self._is_transient(purpose):
            self._transient.add(checkpoint_id)
            self._broadcast(TransientBarrier(checkpoint_id, purpose, None, timestamp))
            return checkpoint_id
        is_sent = sends_snapshots(self._plan.settings) and not is_savepoint
        folder = None if is_sent else self._folder(checkpoint_id)
        self._history.on_start(checkpoint_id, is_savepoint, timestamp)
        self._broadcast(Barrier(checkpoint_id, purpose, folder, timestamp, is_savepoint))
        return checkpoint_id

    def _is_transient(self, purpose: Purpose) -> bool:
        """Whether nothing could restore the checkpoint, so that it is taken only to commit."""
        if purpose is Purpose.STOP:
            return self.is_interrupted and not self.stop and not self._store.folder
        return purpose is Purpose.PERIODIC and not self._plan.is_checkpointing

    def on_acknowledge(self, message: Acknowledge) -> None:
        self._history.on_acknowledge(message)
        pending = self.scheduler.acknowledge(message.checkpoint_id, message.task, message.part)
        if pending is None:
            return
        checkpoint_id, checkpoint = pending.checkpoint_id, self._assemble(pending)
        pending.started = math.inf  # the timeout is for the workers' part
        if pending.purpose is Purpose.SAVEPOINT:
            # Checkpoints go on during the copy.
            self.scheduler.complete(checkpoint_id, self._clock.monotonic())
            self._export(pending, checkpoint, self._savepoints[checkpoint_id])
        elif pending.purpose is Purpose.STOP and self.stop:
            self._export(pending, checkpoint, self.stop)
        else:
            self._save(pending, checkpoint, None)

    def _export(self, pending: Pending, checkpoint: Checkpoint, request: SavepointRequest) -> None:
        checkpoint_id, attempt = pending.checkpoint_id, self._attempt
        folder = f"{request.directory}/savepoint-{attempt.run_id}-{attempt.owner}-{checkpoint_id}"
        is_abandoned = self._copies[checkpoint_id] = threading.Event()
        copy = partial(export, checkpoint, folder, is_abandoned)
        then = partial(self._on_exported, pending, checkpoint, folder)
        in_background(self._lanes, Lane.SAVEPOINTS, copy, then)

    def _on_exported(
        self, pending: Pending, checkpoint: Checkpoint, savepoint: str, copy: Future[None]
    ) -> None:
        checkpoint_id = pending.checkpoint_id
        if not self._copies.pop(checkpoint_id, None):
            return
        try:
            copy.result()
        except (OSError, DamagedFileError) as error:  # a new owner may have swept its files
            self.scheduler.pending.pop(checkpoint_id, None)
            self._drop([Aborted(pending, str(error))])
            return
        if pending.purpose is Purpose.STOP:
            self._save(pending, checkpoint, savepoint)
            return
        self._store.discard(checkpoint.folder)
        self._history.on_complete(checkpoint_id, savepoint)
        self._savepoints.pop(checkpoint_id).result.set_result(savepoint)

    def _abandon_copy(self, checkpoint_id: int) -> None:
        if is_abandoned := self._copies.pop(checkpoint_id, None):
            is_abandoned.set()

    def _in_progress(self) -> list[int]:
        return sorted({*self.scheduler.pending, *self._copies})

    def _save(self, pending: Pending, checkpoint: Checkpoint, savepoint: str | None) -> None:
        """Workers have written their own files, unless they sent their snapshots here."""
        write = partial(self._store.write, checkpoint)
        complete = partial(self._complete, pending, checkpoint, savepoint)
        if checkpoint.held and checkpoint.folder and pending.checkpoint_id not in self._transient:
            in_background(self._lanes, Lane.CHECKPOINTS, write, lambda done: complete(done.result))
        else:
            complete(write)

    def _complete(
        self,
        pending: Pending,
        checkpoint: Checkpoint,
        savepoint: str | None,
        write: Callable[[], None],
    ) -> None:
        checkpoint_id, purpose = pending.checkpoint_id, pending.purpose
        if checkpoint_id not in self.scheduler.pending:  # it was given up while it was written
            self._store.discard(checkpoint.folder)
            return
        is_written = False
        try:
            if checkpoint_id in self._transient:
                self._transient.remove(checkpoint_id)
            else:
                write()
                is_written = True
                self._store.add(checkpoint, [*map(self._folder, self._in_progress())])
        except OSError as error:
            # Once they are written, the log may name the files all the same, so they stay.
            self._give_up(checkpoint_id, str(error), keep_files=is_written)
            return
        self._history.on_complete(checkpoint_id, savepoint or checkpoint.folder)
        self._drop(self.scheduler.complete(checkpoint_id, self._clock.monotonic()))
        if purpose.is_last:
            self.last, self.stop_savepoint = (purpose, checkpoint), savepoint
        commit = Commit(checkpoint_id, purpose.is_last)
        self._uncommitted[commit] = set(range(self._plan.workers))
        self._commits_awaited_until = self._clock.monotonic() + _STUCK_WARNING_SECONDS
        self._broadcast(commit)

    def on_committed(self, message: Committed) -> None:
        commit = message.commit
        self._uncommitted[commit].remove(message.worker)
        if not self._uncommitted[commit]:
            del self._uncommitted[commit]
            self._broadcast(Complete(commit.checkpoint_id, commit.is_last))

    def on_decline(self, message: Decline) -> None:
        signature = "oversized" if isinstance(message, Oversized) else None
        now = self._clock.monotonic()
        self._drop(
            self.scheduler.fail(message.checkpoint_id, message.reason, now), False, signature
        )

    def abandon(self, reason: str) -> None:
        """The attempt is over: remove what is unfinished, and tell those who wait."""
        for checkpoint_id in self._in_progress():
            self._history.on_abort(checkpoint_id, reason, is_cut_short=True)
            self._abandon_copy(checkpoint_id)
            self._store.discard(self._folder(checkpoint_id))
        self.scheduler.pending.clear()
        for request in filter(None, [*self._savepoints.values(), self.stop]):
            if not request.result.done():
                request.result.set_exception(CheckpointError(f"no savepoint was taken: {reason}"))

    def _assemble(self, pending: Pending) -> Checkpoint:
        parts: list[TaskPart] = sorted(pending.parts, key=lambda part: part.subtask)
        timestamp = self._timestamps.pop(pending.checkpoint_id)
        is_drained = self._is_draining and pending.purpose is Purpose.STOP
        metadata = self._plan.metadata(pending.checkpoint_id, timestamp, is_drained, parts)
        held = {name: data for part in parts for name, data in part.held.items()}
        return Checkpoint(metadata, self._folder(pending.checkpoint_id), held)

    def _give_up(self, checkpoint_id: int, reason: str | None, keep_files: bool = False) -> None:
        self._drop(self.scheduler.fail(checkpoint_id, reason, self._clock.monotonic()), keep_files)

    def _drop(
        self, decisions: list[Aborted], keep_files: bool = False, signature: str | None = None
    ) -> None:
        for aborted in decisions:
            checkpoint_id, purpose = aborted.pending.checkpoint_id, aborted.pending.purpose
            self._timestamps.pop(checkpoint_id, None)
            self._transient.discard(checkpoint_id)
            self._abandon_copy(checkpoint_id)
            self._history.on_abort(checkpoint_id, aborted.reason)
            self._broadcast(Abort(checkpoint_id))
            if not keep_files:
                self._store.discard(self._folder(checkpoint_id))
            request = self._savepoints.pop(checkpoint_id, None)
            if purpose is Purpose.STOP:
                request, self.stop = self.stop, None
            if purpose.is_last:
                self._retry_at = self._clock.monotonic() + _RETRY_SECONDS
            if request:
                why = aborted.reason or "a newer checkpoint overtook it"
                request.result.set_exception(CheckpointError(f"no savepoint was taken: {why}"))
            if aborted.reason:
                is_needed = self._is_draining or (self.has_caught_up and not request)
                self._report(aborted, is_needed and purpose is Purpose.STOP, signature)

    def _report(self, aborted: Aborted, is_fatal: bool, signature: str | None) -> None:
        noun = "savepoint" if aborted.pending.purpose is Purpose.SAVEPOINT else "checkpoint"
        where = f" in {self._store.folder}" if self._store.folder else ""
        text = f"{noun} {aborted.pending.checkpoint_id}{where} failed: {aborted.reason}"
        if aborted.fails_job or is_fatal:  # a job that has drained or caught up cannot go on
            self._fail(Failure(text, signature=signature))
        else:
            log.warning("%s. The last good one is %s", text, self._store.latest or "yet to come")

    def _holdup(self, pending: Pending) -> str:
        if stuck := self._executor.stuck():
            return f", since {stuck[0].description}"
        if not pending.waiting_for:
            return ""
        chain, subtask = min(pending.waiting_for)
        name = self._plan.chain_name(self._plan.chains[chain])
        return f", waiting for subtask {subtask + 1} of {name!r}"

    def _watch_for_stuck_calls(self, now: float) -> None:
        if now < self._next_stuck_check:
            return
        self._next_stuck_check = now + 1
        if not self.scheduler.pending and not self._is_draining:
            return
        stuck = max(self._executor.stuck(), key=lambda each: each.seconds, default=None)
        patience = self._plan.settings[options.STOP_TIMEOUT] / 1000
        if stuck and stuck.seconds >= patience and self.stop and self._is_draining:
            self._fail(Failure(f"the job cannot be drained, since {stuck.description}"))
        awaited = [each for each in self.scheduler.pending.values() if each.waiting_for]
        for pending in awaited if stuck else ():
            assert stuck
            if pending.purpose is Purpose.STOP and self.stop and stuck.seconds >= patience:
                self._give_up(pending.checkpoint_id, stuck.description)
            elif stuck.seconds >= _STUCK_WARNING_SECONDS:
                if pending.checkpoint_id not in self._warned_of:
                    log.warning("checkpoint %d waits: %s", pending.checkpoint_id, stuck.description)
                self._warned_of.add(pending.checkpoint_id)

    def _folder(self, checkpoint_id: int) -> str | None:
        return self._store.folder_for(checkpoint_id, self._attempt.number)

    def _broadcast(self, message: Any) -> None:
        for worker in range(self._plan.workers):
            self._executor.send(worker, message)
