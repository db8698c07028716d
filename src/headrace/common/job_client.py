"""A handle on a job that runs in the background."""

import os
from typing import TYPE_CHECKING, Any

from headrace._engine.core.arguments import require_instance, require_path
from headrace.common.completable_future import CompletableFuture
from headrace.common.job_execution_result import JobExecutionResult
from headrace.common.job_id import JobID
from headrace.common.job_status import JobStatus

if TYPE_CHECKING:
    from headrace._engine.client.launch import Job

__all__ = ["JobClient"]

_Folder = str | os.PathLike[str] | None


class JobClient:
    """Watches and controls a job that `env.execute_async()` has started.

    Unless the job is detached, it ends when the script does.
    """

    def __init__(self, job: "Job") -> None:
        self._job = job

    def get_job_id(self) -> JobID:
        """Return the job's id, which `headrace list` also shows."""
        return JobID(self._job.job_id)

    def get_job_status(self) -> CompletableFuture[JobStatus]:
        """Return a future of the job's present status, which is ready at once."""
        return CompletableFuture._of(JobStatus[self._job.controls.describe()["status"]])

    def get_accumulators(self) -> CompletableFuture[dict[str, Any]]:
        """Return a future of the job's accumulators. The only one is the count of `bad records`."""
        return CompletableFuture._of(dict(self._job.accumulators))

    def get_job_execution_result(self) -> CompletableFuture[JobExecutionResult]:
        """Return a future of the job's end. Its `result()` raises if it fails or is cancelled."""
        return CompletableFuture(self._job.outcome, self._result)

    def cancel(self) -> CompletableFuture[None]:
        """End the job at once. Output that no checkpoint has committed is not published."""
        self._job.cancel()

        def wait() -> None:
            self._job.wait()

        return CompletableFuture(self._job.outcome, wait)

    def trigger_savepoint(self, savepoint_directory: _Folder = None) -> CompletableFuture[str]:
        """Start a savepoint, and return a future of its path. The job goes on."""
        return self._savepoint("trigger_savepoint", savepoint_directory, False, False)

    def stop_with_savepoint(
        self, advance_to_end_of_event_time: bool, savepoint_directory: _Folder = None
    ) -> CompletableFuture[str]:
        """Write a savepoint, commit the output up to it, and end the job.

        With `advance_to_end_of_event_time`, every open window and event-time timer fires first.
        """
        call = "stop_with_savepoint"
        drain = require_instance(call, advance_to_end_of_event_time, bool)
        return self._savepoint(call, savepoint_directory, True, drain)

    def _savepoint(
        self, call: str, directory: _Folder, stop: bool, drain: bool
    ) -> CompletableFuture[str]:
        if directory is not None:
            directory = require_path(call, directory)
        path = self._job.controls.savepoint(directory, stop, drain)
        return CompletableFuture(path, path.result)

    def _result(self) -> JobExecutionResult:
        self._job.raise_unless_finished()
        return JobExecutionResult(self.get_job_id(), self._job.runtime_ms, self._job.accumulators)
