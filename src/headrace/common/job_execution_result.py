"""What `execute` returns."""

from typing import Any

from headrace.common.job_id import JobID

__all__ = ["JobExecutionResult"]


class JobExecutionResult:
    """Describes a job that has ended, as `env.execute()` returns it.

    A function cannot register accumulators. The only one is the count of `bad records`.
    """

    def __init__(
        self, job_id: JobID, runtime_ms: int, _accumulators: dict[str, Any] | None = None
    ) -> None:
        self._job_id = job_id
        self._runtime_ms = runtime_ms
        self._accumulators = _accumulators or {}

    def get_job_id(self) -> JobID:
        """Return the id of the job that ran."""
        return self._job_id

    def get_net_runtime(self) -> int:
        """Return how long the job ran, in milliseconds."""
        return self._runtime_ms

    def get_accumulator_result(self, accumulator_name: str) -> Any:
        """Return the value of the accumulator of this name, or None if there is none."""
        return self.get_all_accumulator_results().get(accumulator_name)

    def get_all_accumulator_results(self) -> dict[str, Any]:
        """Return the values of all accumulators, by name."""
        return dict(self._accumulators)

    def __str__(self) -> str:
        return f"Job {self._job_id} finished in {self._runtime_ms} ms"
