"""SQL and the Table API. Each name is imported at its first use, since formats need only types."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from headrace._engine.core.row import Row, RowKind
from headrace.table import _absent
from headrace.table.types import DataTypes

if TYPE_CHECKING:
    from headrace._sql.errors import SqlError, UnsupportedSqlError
    from headrace.table.changelog_mode import ChangelogMode
    from headrace.table.data_view import DataView, ListView, MapView
    from headrace.table.environment_settings import EnvironmentSettings
    from headrace.table.explain_detail import ExplainDetail
    from headrace.table.expression import Expression
    from headrace.table.schema import Schema
    from headrace.table.statement_set import StatementSet, TablePipeline
    from headrace.table.table import (
        GroupedTable,
        GroupWindowedTable,
        OverWindowedTable,
        Table,
        WindowGroupedTable,
    )
    from headrace.table.table_config import SqlDialect, TableConfig
    from headrace.table.table_descriptor import FormatDescriptor, TableDescriptor
    from headrace.table.table_environment import StreamTableEnvironment, TableEnvironment
    from headrace.table.table_result import ResultKind, TableResult
    from headrace.table.table_schema import TableSchema
    from headrace.table.udf import (
        AggregateFunction,
        AsyncScalarFunction,
        FunctionContext,
        ScalarFunction,
        TableAggregateFunction,
        TableFunction,
    )

_HOMES = {
    "_sql.errors": "SqlError UnsupportedSqlError",
    "table.changelog_mode": "ChangelogMode",
    "table.data_view": "DataView ListView MapView",
    "table.environment_settings": "EnvironmentSettings",
    "table.explain_detail": "ExplainDetail",
    "table.expression": "Expression",
    "table.schema": "Schema",
    "table.statement_set": "StatementSet TablePipeline",
    "table.table": "GroupedTable GroupWindowedTable OverWindowedTable Table WindowGroupedTable",
    "table.table_config": "SqlDialect TableConfig",
    "table.table_descriptor": "FormatDescriptor TableDescriptor",
    "table.table_environment": "StreamTableEnvironment TableEnvironment",
    "table.table_result": "ResultKind TableResult",
    "table.table_schema": "TableSchema",
    "table.udf": """AggregateFunction AsyncScalarFunction FunctionContext ScalarFunction
        TableAggregateFunction TableFunction""",
}

__all__ = [
    "AggregateFunction",
    "AsyncScalarFunction",
    "ChangelogMode",
    "DataTypes",
    "DataView",
    "EnvironmentSettings",
    "ExplainDetail",
    "Expression",
    "FormatDescriptor",
    "FunctionContext",
    "GroupWindowedTable",
    "GroupedTable",
    "ListView",
    "MapView",
    "OverWindowedTable",
    "ResultKind",
    "Row",
    "RowKind",
    "ScalarFunction",
    "Schema",
    "SqlDialect",
    "SqlError",
    "StatementSet",
    "StreamTableEnvironment",
    "Table",
    "TableAggregateFunction",
    "TableConfig",
    "TableDescriptor",
    "TableEnvironment",
    "TableFunction",
    "TablePipeline",
    "TableResult",
    "TableSchema",
    "UnsupportedSqlError",
    "WindowGroupedTable",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(f"headrace.{module}"), name)
    return _absent.stand_in(name)


_absent.register_modules(__getattr__)
