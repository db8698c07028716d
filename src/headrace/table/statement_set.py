"""Several INSERTs that run as one job, and read each table once."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from headrace._sql import jobs
from headrace._sql.binder.inserts import BoundInsert
from headrace._sql.errors import SqlError
from headrace._sql.session import Session
from headrace._sql.syntax import tree
from headrace.table.explain_detail import ExplainDetail
from headrace.table.table_descriptor import TableDescriptor
from headrace.table.table_result import TableResult

if TYPE_CHECKING:
    from headrace.table.table import Table

__all__ = ["StatementSet", "TablePipeline"]


class TablePipeline:
    """Holds INSERT statements that have been checked and have not been run yet."""

    def __init__(self, session: Session, inserts: list[BoundInsert]) -> None:
        self._session, self._inserts = session, inserts

    def _taken(self) -> list[BoundInsert]:
        return self._inserts

    def execute(self) -> TableResult:
        """Start the INSERTs as one job in the background. Call `wait()` on the result."""
        if not self._inserts:
            raise SqlError("The statement set has no INSERT.")
        return TableResult(self._session, self._session.run(self._taken()))

    def explain(self, *extra_details: ExplainDetail) -> str:
        """Return the steps of the job's plan as text, without running it."""
        return self._session.explain(self._inserts)

    def print_explain(self, *extra_details: ExplainDetail) -> None:
        """Print the steps of the job's plan, without running it."""
        print(self.explain())


class StatementSet(TablePipeline):
    """Collects several INSERTs to run as one job, which reads each table only once.

    Get one from `TableEnvironment.create_statement_set`. It is empty again once it has been run.
    """

    def _taken(self) -> list[BoundInsert]:
        inserts, self._inserts = self._inserts, []
        return inserts

    def add(self, table_pipeline: TablePipeline) -> Self:
        """Add the INSERT that `Table.insert_into` returned."""
        self._inserts += table_pipeline._inserts
        return self

    def add_insert_sql(self, stmt: str) -> Self:
        """Add an INSERT statement that is written in SQL. It is checked at once."""
        from headrace._sql.syntax.statements import parse_statement

        node = parse_statement(stmt)
        work = self._session.work_of(node) if isinstance(node, tree.Insert) else None
        if not isinstance(work, list):
            raise SqlError("add_insert_sql() takes only an INSERT.", node.place)
        self._inserts += work
        return self

    def add_insert(
        self,
        target_path_or_descriptor: str | TableDescriptor,
        table: Table,
        overwrite: bool = False,
    ) -> Self:
        """Add an INSERT of `table`'s rows into the target. `overwrite=True` is not supported."""
        return self.add(table.insert_into(target_path_or_descriptor, overwrite))

    def attach_as_datastream(self) -> None:
        """Add the INSERTs to the job that the stream environment's `execute` will run."""
        session = self._session
        with session.planning():
            jobs.add_inserts(session.configured_env(), session.settings, self._taken())
