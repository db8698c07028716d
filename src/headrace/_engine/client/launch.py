"""A job as its script has it: starting it, waiting for it, and what comes back from it."""

import atexit
import os
import signal
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from headrace._engine.checkpoint.store import Submission
from headrace._engine.client.collecting import CollectedChunks
from headrace._engine.client.refusals import starting
from headrace._engine.client.state_folder import (
    default_directory,
    needs_directory,
    prepare_directory,
    require_no_output,
)
from headrace._engine.core import options
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.log import log
from headrace._engine.hosts.controls import Controls
from headrace._engine.hosts.in_process import OwnThread, WorkerThread
from headrace._engine.hosts.local import LocalExecutor
from headrace._engine.hosts.supervision import Finale, Output, Running, Supervision
from headrace._engine.operators.client_sinks import Collected
from headrace._engine.plan.job_plan import JobPlan
from headrace._engine.process.signals import CallingThread, Signals
from headrace._engine.protocol.messages import Failure
from headrace._engine.protocol.requests import Abandon, Cancel, Ending, Interrupt, Outcome
from headrace._engine.state.serializer import Serializer
from headrace._engine.storage import keys

LIVE_JOBS: list["Job"] = []
"""Those that end with the script."""
UNHEARD_FAILURES: set[str] = set()
"""The ids of background jobs that failed, and whose script has not asked how they ended."""
BEFORE_START: list[Callable[[JobPlan], None]] = []
"""Each sees a plan before it runs, and may raise so that it does not."""


def runs_on_ray(plan: JobPlan) -> bool:
    is_submitted = "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ  # by `ray job submit`
    target = plan.settings[options.TARGET].strip().lower()
    return target == "ray" or (is_submitted and not target)


class Job:
    def __init__(self, plan: JobPlan, serializer: Serializer) -> None:
        self.plan = plan
        self.serializer = serializer
        self.job_id = os.urandom(16).hex()
        self.runtime_ms = 0
        self.accumulators: dict[str, int] = {}
        self.is_cancelled = False
        self.is_detached = runs_on_ray(plan) and not plan.settings[options.ATTACHED]
        self.outcome: Future[Outcome] = Future()
        self.collected = CollectedChunks()
        self.signals = Signals(lambda: self.running.request(Interrupt()))
        self._is_awaited = plan.collects
        self._lacks_directory = needs_directory(plan)
        if self._lacks_directory and not runs_on_ray(plan):
            plan.settings[options.CHECKPOINT_DIR] = default_directory(plan)

    def run(self) -> None:
        """Run the job to its end, with a single worker on this thread."""
        self._is_awaited = True
        thread = CallingThread(self.signals)
        self.outcome.add_done_callback(lambda _: thread.run(None))
        self._prepare(thread)
        # Opening may then take any time, so a signal must end the script as it ends any other.
        if may_wait := runs_on_ray(self.plan) or self.plan.settings[options.STANDBY]:
            self._open(is_foreground=True)
        with self.signals.handled():
            if not may_wait:
                self._open(is_foreground=True)
            self._begin(is_foreground=True)
            try:
                thread.serve()
            except BaseException:
                self.abandon()
                raise
            self.wait()

    def start(self) -> None:
        """Raises if the job cannot start."""
        self._prepare(OwnThread())
        self._open(is_foreground=False)
        self._begin(is_foreground=False)

    def _prepare(self, thread: WorkerThread) -> None:
        for hook in BEFORE_START:
            hook(self.plan)
        with starting():
            if self._lacks_directory and runs_on_ray(self.plan):
                require_no_output(self.plan)
            self.running = self._choose_supervisor(thread)
        self.controls = Controls(self.job_id, self.plan, self.running, self.cancel)

    def _choose_supervisor(self, thread: WorkerThread) -> Running:
        if runs_on_ray(self.plan):
            from headrace._engine.cluster.client import RemoteSupervision

            return RemoteSupervision(self.plan, self.job_id, self._deliver, self.is_detached)
        if self.plan.workers > 1 and self.plan.settings[options.POST_MORTEM]:
            raise InvalidJobError(
                f"--pdb ({options.POST_MORTEM.key}) needs parallelism 1, since other workers have "
                f"no terminal, but the job has {self.plan.workers}"
            )
        return Supervision(
            self.plan,
            self.serializer,
            Submission(self.job_id, script=self.plan.script),
            self._deliver,
            partial(LocalExecutor, thread),
        )

    def _open(self, is_foreground: bool) -> None:
        self.plan.is_counted = self.controls.watching.needs_counts(is_foreground)
        with starting():
            is_shared = any(not job.outcome.done() for job in LIVE_JOBS)
            keys.configure(self.plan.settings.storage_keys, others_are_running=is_shared)
            if self._lacks_directory and runs_on_ray(self.plan):
                log.warning(
                    "checkpoints stay in memory, so the next run cannot resume. On Ray, set %s to "
                    "a place that all nodes share",
                    options.CHECKPOINT_DIR.key,
                )
            elif self._lacks_directory:
                prepare_directory(self.plan)
            self.running.open()

    def _begin(self, is_foreground: bool) -> None:
        if not self.is_detached:
            # Last, so as to run before Ray's own, which leaves the cluster.
            atexit.unregister(_abandon_live_jobs)
            atexit.register(_abandon_live_jobs)
            self.controls.serve(is_foreground)
            LIVE_JOBS.append(self)
        self.running.start(self._finish)

    def wait(self) -> Outcome:
        with self.signals.handled():
            self.running.join()
        return self.outcome.result()

    def raise_unless_finished(self) -> None:
        """Wait for the end. After a signal the script ends too, as if the signal had ended it."""
        self._is_awaited = True
        outcome = self.wait()
        UNHEARD_FAILURES.discard(self.job_id)
        if outcome.error:
            raise outcome.error.with_traceback(None)
        if outcome.ending is Ending.INTERRUPTED:
            raise SystemExit(128 + (self.signals.received or signal.SIGTERM))

    def cancel(self, quietly: bool = False) -> None:
        self.is_cancelled = True
        self.collected.close()
        self.running.request(Cancel(quietly))

    def abandon(self) -> None:
        self.collected.close()
        self.running.request(Abandon())
        self.running.join()

    def _deliver(self, output: Output) -> Failure | None:
        if isinstance(output, Collected):
            self.collected.put(output)
            return None
        return output.deliver()

    def _finish(self, finale: Finale) -> None:
        self.runtime_ms = round((time.time() - self.controls.started) * 1000)
        self.accumulators = finale.accumulators
        self.controls.end(finale)
        if finale.outcome.ending is Ending.FAILED and not self._is_awaited:
            UNHEARD_FAILURES.add(self.job_id)
            log.error("%s", finale.outcome.error)
        self.outcome.set_result(finale.outcome)
        self.collected.close()
        self.controls.close()
        if not self.is_detached:
            LIVE_JOBS.remove(self)


def _abandon_live_jobs() -> None:
    for job in list(LIVE_JOBS):
        if not (job.outcome.done() or job.is_cancelled):
            log.warning("the script has ended, so the job %r ends too, unfinished", job.plan.name)
        job.abandon()
