"""The script's side of `execute_and_collect`."""

from collections import deque
from types import TracebackType
from typing import TYPE_CHECKING, Self

from headrace._engine.core.generics import Generic, T_co

if TYPE_CHECKING:
    from headrace._engine.client.launch import Job


class CloseableIterator(Generic[T_co]):
    """Iterates over a running job's results, and raises an error if the job fails.

    Closing it cancels the job, so use it in a `with` statement unless you read it to its end.
    """

    def __init__(self, job: "Job") -> None:
        self._job = job
        self._records: deque[T_co] = deque()
        self._is_closed = False

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T_co:
        while not self._records:
            if self._is_closed:
                raise StopIteration
            with self._job.signals.handled():
                chunk = self._job.collected.take()
            if chunk is None:
                self._is_closed = True
                self._job.raise_unless_finished()
            else:
                self._records.extend(self._job.serializer.loads(chunk))
        return self._records.popleft()

    def next(self) -> T_co:
        """Wait for the next record and return it. Raise `StopIteration` after the last one."""
        return self.__next__()

    def close(self) -> None:
        """Cancel the job if it is still running, and wait until it has ended."""
        self._is_closed = True
        self._records.clear()
        self._job.cancel(quietly=True)
        self._job.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        exc_type: type[BaseException] | None,
        exc_val: BaseException | None,
        exc_tb: TracebackType | None,
    ) -> None:
        if exc_type not in (None, GeneratorExit):  # a failure keeps what a cancel would delete
            self._job.abandon()
        self.close()
