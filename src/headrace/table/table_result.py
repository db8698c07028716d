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
    SUCCESS = 0
    SUCCESS_WITH_CONTENT = 1


class CloseableIterator:
    """A result's rows. It raises if the job fails, and closing it cancels the job."""

    def __init__(
        self, rows: Iterator[Any], convert: Callable[[Any], Row], close: Callable[[], None]
    ) -> None:
        self._rows, self._convert, self._close = rows, convert, close

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Row:
        return self._convert(next(self._rows))

    def next(self) -> Row:
        return self.__next__()

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()


class TableResult:
    """A query's or an INSERT's job runs in the background until it ends or the script does."""

    def __init__(self, session: Session, result: results.Result) -> None:
        self._result = result
        self._is_query = hasattr(result.rows, "close")
        with session.planning():
            self._as_row, self._as_texts = (
                results.row_converter(result),
                results.text_converter(result),
            )

    def get_job_client(self) -> JobClient | None:
        client: JobClient | None = self._result.job
        return client

    def get_resolved_schema(self) -> ResolvedSchema:
        return ResolvedSchema(self._result.fields)

    def get_table_schema(self) -> TableSchema:
        schema = self.get_resolved_schema()
        return TableSchema(schema.get_column_names(), schema.get_column_data_types())

    def get_result_kind(self) -> ResultKind:
        return ResultKind(self._result.has_content)

    def wait(self, timeout_ms: int | None = None) -> None:
        """Wait until an INSERT has ended, and raise if it failed. A query is not waited for."""
        client = self.get_job_client()
        if client is None or self._is_query:
            return
        if timeout_ms is not None and not wait([client._job.outcome], timeout_ms / 1000).done:
            raise TimeoutError(f"the job has not ended within {timeout_ms} ms")
        client.get_job_execution_result().result()

    def collect(self) -> CloseableIterator:
        """The rows, each with its kind. With checkpoints on, each waits for a checkpoint."""
        self.wait()
        rows = self._result.rows
        return CloseableIterator(iter(rows), self._as_row, getattr(rows, "close", lambda: None))

    def print(self) -> None:
        """Print the rows as a table, until the job ends."""
        with self.collect():
            results.print_result(self._result, self._as_texts)
