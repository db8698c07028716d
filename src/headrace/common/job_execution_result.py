"""What `execute` returns."""

from typing import Any

from headrace.common.job_id import JobID

__all__ = ["JobExecutionResult"]


class JobExecutionResult:
    """A function cannot register accumulators. The only one is the count of `bad records`."""

    def __init__(
        self, job_id: JobID, runtime_ms: int, _accumulators: dict[str, Any] | None = None
    ) -> None:
        self._job_id = job_id
        self._runtime_ms = runtime_ms
        self._accumulators = _accumulators or {}

    def get_job_id(self) -> JobID:
        return self._job_id

    def get_net_runtime(self) -> int:
        """In milliseconds."""
        return self._runtime_ms

    def get_accumulator_result(self, accumulator_name: str) -> Any:
        return self.get_all_accumulator_results().get(accumulator_name)

    def get_all_accumulator_results(self) -> dict[str, Any]:
        return dict(self._accumulators)

    def __str__(self) -> str:
        return f"Job {self._job_id} finished in {self._runtime_ms} ms"
