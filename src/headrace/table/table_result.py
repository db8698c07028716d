"""What `execute_sql` and `execute` return."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import wait
from enum import Enum
from typing import Any, Self

from headrace._engine.core.row import Row
from headrace._sql import results
from headrace._sql.session import Session
from headrace.common.job_client import JobClient
from headrace.table.catalog import ResolvedSchema
from headrace.table.table_schema import TableSchema

__all__ = ["CloseableIterator", "ResultKind", "TableResult"]


class ResultKind(Enum):
    """Says whether a statement only succeeded, or also has rows to show."""

    SUCCESS = 0
    SUCCESS_WITH_CONTENT = 1


class CloseableIterator:
    """Iterates over the rows of a result, and raises an error if the job fails.

    Closing it cancels the job, so use it in a `with` statement.
    """

    def __init__(
        self, rows: Iterator[Any], convert: Callable[[Any], Row], close: Callable[[], None]
    ) -> None:
        self._rows, self._convert, self._close = rows, convert, close

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Row:
        return self._convert(next(self._rows))

    def next(self) -> Row:
        """Wait for the next row and return it. Raise `StopIteration` after the last one."""
        return self.__next__()

    def close(self) -> None:
        """Stop reading, and cancel the job if it is still running."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()


class TableResult:
    """Gives access to the rows of a statement, and to the job that it started.

    The job of a query or an INSERT runs in the background until it ends or the script does.
    """

    def __init__(self, session: Session, result: results.Result) -> None:
        self._result = result
        self._is_query = hasattr(result.rows, "close")
        with session.planning():
            self._as_row, self._as_texts = (
                results.row_converter(result),
                results.text_converter(result),
            )

    def get_job_client(self) -> JobClient | None:
        """Return the client of the statement's job, or None if it started no job."""
        client: JobClient | None = self._result.job
        return client

    def get_resolved_schema(self) -> ResolvedSchema:
        """Return the names and the types of the result's columns."""
        return ResolvedSchema(self._result.fields)

    def get_table_schema(self) -> TableSchema:
        """Return the result's columns in the older form of `TableSchema`."""
        schema = self.get_resolved_schema()
        return TableSchema(schema.get_column_names(), schema.get_column_data_types())

    def get_result_kind(self) -> ResultKind:
        """Return whether the statement has rows to show, or only succeeded."""
        return ResultKind(self._result.has_content)

    def wait(self, timeout_ms: int | None = None) -> None:
        """Wait until an INSERT has ended, and raise an error if it failed.

        It raises `TimeoutError` after `timeout_ms`, and the job goes on. For a query it returns at
        once.
        """
        client = self.get_job_client()
        if client is None or self._is_query:
            return
        if timeout_ms is not None and not wait([client._job.outcome], timeout_ms / 1000).done:
            raise TimeoutError(f"the job has not ended within {timeout_ms} ms")
        client.get_job_execution_result().result()

    def collect(self) -> CloseableIterator:
        """Return an iterator over the rows, each of which has its kind of change.

        If checkpoints are on, a row arrives only after the checkpoint that covers it.
        """
        self.wait()
        rows = self._result.rows
        return CloseableIterator(iter(rows), self._as_row, getattr(rows, "close", lambda: None))

    def print(self) -> None:
        """Print the rows as a table, until the job ends."""
        with self.collect():
            results.print_result(self._result, self._as_texts)
