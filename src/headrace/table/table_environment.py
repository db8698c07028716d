"""Where tables are defined, and from where statements are run."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from headrace._engine.core.arguments import describe, require_instance
from headrace._engine.core.configuration import Configuration
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.row import Row, RowKind
from headrace._engine.core.typeinfo import TypeInformation, Types
from headrace._sql import commands, jobs
from headrace._sql.binder.definitions import bind_table
from headrace._sql.catalog import Catalog, View
from headrace._sql.codegen import value_function
from headrace._sql.connectors.streams import FromStream, has_stored_columns, with_stream_columns
from headrace._sql.data_types import sql_type, type_of_information, type_of_values
from headrace._sql.errors import SqlError, unsupported
from headrace._sql.expressions import Column
from headrace._sql.external import from_python
from headrace._sql.plan import Field, Scan, Values
from headrace._sql.session import Session
from headrace._sql.syntax import tree
from headrace._sql.types import RAW, TIMESTAMP, SqlType
from headrace.datastream import DataStream, StreamExecutionEnvironment
from headrace.table import _pandas
from headrace.table.changelog_mode import ChangelogMode
from headrace.table.environment_settings import EnvironmentSettings
from headrace.table.explain_detail import ExplainDetail
from headrace.table.expression import Expression
from headrace.table.schema import Schema
from headrace.table.statement_set import StatementSet
from headrace.table.table import Table, path_of
from headrace.table.table_config import TableConfig
from headrace.table.table_descriptor import TableDescriptor
from headrace.table.table_result import TableResult
from headrace.table.types import DataType
from headrace.table.udf import UserDefinedFunctionWrapper, udaf

__all__ = ["StreamTableEnvironment", "TableEnvironment"]


def _parsed(call: str, text: str) -> tree.Statement:
    from headrace._sql.syntax.statements import parse_statement

    return parse_statement(require_instance(call, text, str))


class TableEnvironment:
    """Defines tables and runs SQL statements. Get one from `create`.

    Its tables, views and functions are kept in memory, and last as long as it does.

    Examples:
        >>> t_env = TableEnvironment.create(EnvironmentSettings.in_batch_mode())
        >>> result = t_env.execute_sql("SELECT SUM(n) FROM (VALUES (1), (2)) AS t (n)")
        >>> [tuple(row) for row in result.collect()]
        [(3,)]
    """

    def __init__(self, env: StreamExecutionEnvironment, settings: EnvironmentSettings) -> None:
        self._config = TableConfig()
        self._config.add_configuration(settings.get_configuration())
        self._catalog = Catalog(
            settings.get_built_in_catalog_name(), settings.get_built_in_database_name()
        )
        self._session = Session(env, self._config.get_configuration(), self._catalog)

    @staticmethod
    def create(environment_settings: EnvironmentSettings | Configuration) -> TableEnvironment:
        """Return a new table environment, which has no tables yet."""
        settings = require_instance(
            "create", environment_settings, EnvironmentSettings, Configuration
        )
        if isinstance(settings, Configuration):
            settings = EnvironmentSettings(settings)
        return TableEnvironment(StreamExecutionEnvironment.get_execution_environment(), settings)

    def get_config(self) -> TableConfig:
        """Return the environment's options. A change applies to later statements."""
        return self._config

    def add_python_file(self, file_path: str | os.PathLike[str]) -> None:
        """Let functions import this module, package folder's contents, zip file or wheel."""
        self._session.env.add_python_file(file_path)

    # SQL

    def execute_sql(self, stmt: str) -> TableResult:
        """Run one statement. The job of a query or an INSERT goes on in the background."""
        return TableResult(self._session, self._session.execute(_parsed("execute_sql", stmt)))

    def sql_query(self, query: str) -> Table:
        """Return the table of a query. The query is checked now, and is not run yet."""
        node = _parsed("sql_query", query)
        if not isinstance(node, tree.Query):
            raise SqlError("sql_query() takes only a query. Use execute_sql().", node.place)
        return Table(self._session, self._session.bind(node))

    def explain_sql(self, stmt: str, *extra_details: ExplainDetail) -> str:
        """Return the plan of a query, an INSERT or a statement set, without running it."""
        node = _parsed("explain_sql", stmt)
        if not isinstance(node, tree.Query | tree.Insert | tree.StatementSet):
            raise SqlError("explain_sql() takes a query, an INSERT or a statement set.", node.place)
        return self._session.explain(self._session.work_of(node))

    def create_statement_set(self) -> StatementSet:
        """Return an empty set, in which several INSERTs can be run as one job."""
        return StatementSet(self._session, [])

    # Making tables

    def from_path(self, path: str) -> Table:
        """Return the table or view of this name, which may start with its database."""
        table = Table(self._session, self._session.bind(tree.TableName(path_of(path))))
        if isinstance(entry := self._catalog.find(path_of(path)), tree.TableDefinition):
            table._definition = entry
        return table

    def from_descriptor(self, descriptor: TableDescriptor) -> Table:
        """Return the table that `descriptor` describes, without giving it a name."""
        return self._scan("anonymous", descriptor._definition)

    def _scan(
        self, name: str, definition: tree.TableDefinition, new_connector: Any = None
    ) -> Table:
        with self._session.planning():
            bound = replace(
                bind_table(name, definition, self._catalog.functions), new_connector=new_connector
            )
        if new_connector:
            new_connector(bound)  # which checks the schema against the stream
        table = Table(self._session, Scan(bound, tuple(range(len(bound.fields)))))
        table._definition = definition
        return table

    def from_elements(
        self,
        elements: Iterable[Any],
        schema: DataType | Sequence[str] | None = None,
        verify_schema: bool = True,
    ) -> Table:
        """Return a table of these tuples, rows or dicts.

        `schema` is a ROW type or the names of the columns. Unless it is a ROW type, the columns'
        types follow from the values. `verify_schema` has no effect.
        """
        rows = list(elements)
        if isinstance(schema, DataType):
            return self._values(rows, sql_type(schema))
        if not rows:
            raise SqlError("from_elements() needs a row type as its schema if there are no rows.")
        rows = [Row(**dict(sorted(e.items()))) if isinstance(e, dict) else e for e in rows]
        if not all(isinstance(each, (tuple, list, Row)) for each in rows):
            raise TypeError(f"from_elements() needs tuples, rows or dicts, not {describe(rows[0])}")
        row_type = type_of_values(
            [tuple(each) if isinstance(each, list) else each for each in rows]
        )
        return (
            self._values(rows, row_type).alias(*schema) if schema else self._values(rows, row_type)
        )

    def _values(self, rows: Sequence[Any], row_type: SqlType) -> Table:
        if row_type.name != "ROW":
            raise SqlError(f"The schema of a table must be a ROW, not {row_type}.")
        with self._session.planning():
            convert = value_function(
                "convert", from_python(Column(0, RAW), row_type.not_null, "a row"), 1
            )
        try:
            converted = [convert((each,)) for each in rows]
        except OverflowError as error:
            raise BadRecordError(f"a value does not fit its column: {error}") from None
        return Table(
            self._session, Values(tuple(map(Field, row_type.names, row_type.parts)), converted)
        )

    def from_pandas(
        self,
        pdf: Any,
        schema: DataType | Sequence[str] | Sequence[DataType] | None = None,
        splits_num: int = 1,
    ) -> Table:
        """Return a table of a data frame's rows.

        `schema` is a ROW type, or the columns' names, or their types. `splits_num` has no effect.
        """
        rows, row_type = _pandas.rows_of(pdf)
        if isinstance(schema, DataType):
            row_type = sql_type(schema)
        elif schema and isinstance(schema[0], str):
            row_type = replace(row_type, names=tuple(map(str, schema)))
        elif schema:
            row_type = replace(row_type, parts=tuple(map(sql_type, schema)))
        return self._values(rows, row_type)

    # The catalog

    def _create(
        self, kind: str, path: str, is_temporary: bool, if_absent: bool, **what: Any
    ) -> None:
        self._session.execute(tree.Create(kind, path_of(path), is_temporary, if_absent, **what))

    def create_table(
        self, path: str, descriptor: TableDescriptor, ignoreIfExists: bool = False
    ) -> None:
        """Define a table under this name, as CREATE TABLE does."""
        self._create("TABLE", path, False, ignoreIfExists, definition=descriptor._definition)

    def create_temporary_table(
        self, path: str, descriptor: TableDescriptor, ignoreIfExists: bool = False
    ) -> None:
        """Define a temporary table, which hides any permanent one of the same name."""
        self._create("TABLE", path, True, ignoreIfExists, definition=descriptor._definition)

    def create_view(self, view_path: str, table: Table, ignore_if_exists: bool = False) -> None:
        """Give a query a name by which SQL can read it, as CREATE VIEW does."""
        self._create("VIEW", view_path, False, ignore_if_exists, query=table._source)

    def create_temporary_view(
        self,
        view_path: str,
        table_or_data_stream: Table | DataStream,
        *fields_or_schema: Expression | Schema,
    ) -> None:
        """Give a table or a data stream a temporary name by which SQL can read it.

        The further arguments describe a stream's columns, as they do for `from_data_stream`.
        """
        table = table_or_data_stream
        if isinstance(table, DataStream):
            table = self._from_stream(table, fields_or_schema, "inserts")
        self._create(
            "VIEW",
            view_path,
            True,
            False,
            query=require_instance("create_temporary_view", table, Table)._source,
        )

    def create_temporary_function(self, path: str, function: Any) -> None:
        """Let SQL call a function made by `udf`, `udtf`, `udaf` or `udtaf`."""
        if hasattr(function, "get_value"):
            function = udaf(function)
        wrapper = require_instance(
            "create_temporary_function", function, UserDefinedFunctionWrapper
        )
        commands.add_function(self._catalog, path_of(path)[-1], wrapper._function)

    def create_temporary_system_function(self, name: str, function: Any) -> None:
        """Do as `create_temporary_function` does, since functions belong to no database here."""
        self.create_temporary_function(name, function)

    def create_java_temporary_function(self, path: str, function_class_name: str) -> None:
        """Raise an error, because there is no JVM. Write the function in Python, with `udf`."""
        raise unsupported("functions in Java", advice="Write it in Python, with udf().")

    create_java_function = create_java_temporary_system_function = create_java_temporary_function

    def _drop(self, kind: str, path: str, is_temporary: bool, if_present: bool = True) -> bool:
        return commands.drop(
            self._catalog, tree.Drop(kind, path_of(path), is_temporary, if_present)
        )

    def drop_table(self, table_path: str, ignore_if_not_exists: bool = True) -> bool:
        """Remove a table's definition but not its data, and return whether it existed."""
        return self._drop("TABLE", table_path, False, ignore_if_not_exists)

    def drop_temporary_table(self, table_path: str) -> bool:
        """Remove a temporary table's definition, and return whether it existed."""
        return self._drop("TABLE", table_path, True)

    def drop_view(self, view_path: str, ignore_if_not_exists: bool = True) -> bool:
        """Remove a permanent view, and return whether it existed."""
        return self._drop("VIEW", view_path, False, ignore_if_not_exists)

    def drop_temporary_view(self, view_path: str) -> bool:
        """Remove a temporary view, and return whether it existed."""
        return self._drop("VIEW", view_path, True)

    def drop_temporary_function(self, path: str) -> bool:
        """Remove a registered function, and return whether it existed."""
        return self._drop("FUNCTION", path, True)

    drop_function = drop_temporary_system_function = drop_temporary_function

    def get_current_catalog(self) -> str:
        """Return the name of the catalog in which names are looked up."""
        return self._catalog.current[0]

    def get_current_database(self) -> str:
        """Return the name of the database in which names are looked up."""
        return self._catalog.current[1]

    def use_catalog(self, catalog_name: str) -> None:
        """Look names up in this catalog from now on, as USE CATALOG does."""
        commands.use(self._catalog, tree.Use(True, (catalog_name,)))

    def use_database(self, database_name: str) -> None:
        """Look names up in this database from now on, as USE does."""
        commands.use(self._catalog, tree.Use(False, (database_name,)))

    def list_catalogs(self) -> list[str]:
        """Return the names that SHOW CATALOGS gives."""
        return commands.names_of(self._catalog, "CATALOGS")

    def list_databases(self) -> list[str]:
        """Return the names of the current catalog's databases."""
        return commands.names_of(self._catalog, "DATABASES")

    def list_tables(self) -> list[str]:
        """Return the names of the current database's tables and views, temporary or not."""
        return commands.names_of(self._catalog, "TABLES")

    def list_views(self) -> list[str]:
        """Return the names of the current database's views, temporary or not."""
        return commands.names_of(self._catalog, "VIEWS")

    def list_temporary_tables(self) -> list[str]:
        """Return the sorted names of the current database's temporary tables and views."""
        return sorted(self._catalog.database().temporary)

    def list_temporary_views(self) -> list[str]:
        """Return the sorted names of the current database's temporary views."""
        return sorted(
            n for n, each in self._catalog.database().temporary.items() if isinstance(each, View)
        )

    def list_functions(self) -> list[str]:
        """Return the names of the built-in functions and of the registered ones."""
        return commands.names_of(self._catalog, "FUNCTIONS")

    def list_user_defined_functions(self) -> list[str]:
        """Return the names of the functions that have been registered."""
        return commands.names_of(self._catalog, "USER FUNCTIONS")

    def _from_stream(
        self, stream: DataStream, given: Sequence[Expression | Schema], changes: str
    ) -> Table:
        record = type_of_information(
            require_instance("from_data_stream", stream, DataStream).get_type()
        )
        schema = (
            given[0]._definition
            if given and isinstance(given[0], Schema)
            else tree.TableDefinition()
        )
        definition = with_stream_columns(schema, record)
        fields = [each for each in given if isinstance(each, Expression)]
        definition, chosen = _with_fields(definition, fields)
        table = self._scan("stream", definition, partial(FromStream, stream, record, changes))
        if has_stored_columns(schema) and len(schema.columns) < len(definition.columns):
            chosen = [Expression(tree.Name((each.name,))) for each in schema.columns]
        return table.select(*chosen) if chosen else table


def _with_fields(
    definition: tree.TableDefinition, fields: Sequence[Expression]
) -> tuple[tree.TableDefinition, list[Expression]]:
    """The older way to name a stream's columns: by their own names if all are, else by position."""
    names = [each.name for each in definition.columns]
    plain = [str(each) for each in fields if isinstance(each._node, tree.Name)]
    is_by_name, chosen = set(plain) <= set(names), []
    for position, field in enumerate(fields):
        node, source = field._node, f"${position}"
        if isinstance(node, tree.Apply) and node.name in ("WINDOW_ROWTIME", "WINDOW_PROCTIME"):
            name, column = (
                str(Expression(node.args[0])),
                tree.ColumnDefinition(source, computed=tree.Apply("PROCTIME")),
            )
            if node.name == "WINDOW_ROWTIME":
                column = tree.ColumnDefinition(source, TIMESTAMP, metadata_key="rowtime")
                watermark = tree.WatermarkDefinition(source, tree.Apply("SOURCE_WATERMARK"), "")
                definition = replace(definition, watermark=watermark)
            definition = replace(definition, columns=(*definition.columns, column))
        elif is_by_name or position < len(names):
            name = str(field)
            source = name if is_by_name else names[position]
        else:
            raise SqlError(f"The stream has {len(names)} field(s), but more are named.")
        chosen.append(Expression(tree.Name((source,)), field._names or (name,)))
    return definition, chosen


class StreamTableEnvironment(TableEnvironment):
    """Adds to a table environment the conversions between tables and data streams."""

    @staticmethod
    def create(  # type: ignore[override]
        stream_execution_environment: StreamExecutionEnvironment | None = None,
        environment_settings: EnvironmentSettings | None = None,
    ) -> StreamTableEnvironment:
        """Return a table environment on top of this stream environment, or of a new one."""
        env = stream_execution_environment or StreamExecutionEnvironment.get_execution_environment()
        require_instance("create", env, StreamExecutionEnvironment)
        return StreamTableEnvironment(
            env, environment_settings or EnvironmentSettings(Configuration())
        )

    def from_data_stream(
        self, data_stream: DataStream, *fields_or_schema: Expression | Schema
    ) -> Table:
        """Return a table that has a row for each record of the stream.

        The columns come from the stream's type, or from a `Schema`.
        """
        return self._from_stream(data_stream, fields_or_schema, "inserts")

    def from_changelog_stream(
        self,
        data_stream: DataStream,
        schema: Schema | None = None,
        changelog_mode: ChangelogMode | None = None,
    ) -> Table:
        """Return a table that each `Row` of the stream changes, according to its `RowKind`."""
        return self._from_stream(
            data_stream,
            [schema] if schema else [],
            (changelog_mode or ChangelogMode.all())._changes,
        )

    def _to_stream(self, table: Table, changes: str, key: Sequence[int] = ()) -> DataStream:
        session = self._session
        with session.planning():
            return jobs.to_stream(
                session.configured_env(), session.settings, table._plan, changes, key
            )

    def to_data_stream(self, table: Table) -> DataStream:
        """Return the rows of a table that only grows. Its event time becomes their timestamp.

        Use `to_changelog_stream` for a table whose rows are updated.
        """
        return self._to_stream(table, "inserts")

    def to_changelog_stream(
        self,
        table: Table,
        target_schema: Schema | None = None,
        changelog_mode: ChangelogMode | None = None,
    ) -> DataStream:
        """Return each change of the table as a `Row`, whose `RowKind` says what changed."""
        target = target_schema._definition if target_schema else tree.TableDefinition()
        if target.columns:
            if any(each.computed or each.metadata_key for each in target.columns):
                raise unsupported(
                    "computed or metadata columns in the schema of to_changelog_stream()"
                )
            pairs = zip(table._plan.names, target.columns, strict=True)
            table = table.select(
                *(
                    Expression(tree.Cast(tree.Name((n,)), c.type or RAW), (c.name,))
                    for n, c in pairs
                )
            )
        key = [table._plan.names.index(each) for each in target.primary_key]
        return self._to_stream(table, (changelog_mode or ChangelogMode.all())._changes, key)

    def to_append_stream(self, table: Table, type_info: TypeInformation) -> DataStream:
        """Return the rows as `to_data_stream` does, converted to `type_info`."""
        return self.to_data_stream(table).map(_values_of, type_info)

    def to_retract_stream(self, table: Table, type_info: TypeInformation) -> DataStream:
        """Return each change as a pair: True if the row is added or else False, and the row."""
        return self.to_changelog_stream(table).map(
            _flagged, Types.TUPLE([Types.BOOLEAN(), type_info])
        )


def _values_of(row: Row) -> tuple[Any, ...]:
    return tuple(row)


def _flagged(row: Row) -> tuple[bool, tuple[Any, ...]]:
    return row.get_row_kind() in (RowKind.INSERT, RowKind.UPDATE_AFTER), tuple(row)
