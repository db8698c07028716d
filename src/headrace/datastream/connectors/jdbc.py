"""PyFlink's JDBC sink, for Postgres, MySQL and MariaDB. It needs no driver."""

import sys
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any, Self, cast

from headrace._engine.core.arguments import require_instance, require_int
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.reruns import OutputPlace
from headrace._engine.core.sinks import DeliveryGuarantee, Sink, SinkContext, SinkWriter
from headrace._engine.core.typeinfo import RowTypeInfo, TupleTypeInfo
from headrace.datastream.connectors._database.committing import waits_for_checkpoints
from headrace.datastream.connectors._database.servers import is_mysql, parameters_for
from headrace.datastream.connectors._database.statement_batches import Statement
from headrace.datastream.connectors._pending import Prepared, delete_abandoned

__all__ = ["JdbcConnectionOptions", "JdbcExecutionOptions", "JdbcSink"]


@dataclass(frozen=True)
class JdbcConnectionOptions:
    """Says where the database is, and who signs in to it."""

    _url: str = field(default="", repr=False)
    _driver_name: str | None = None
    _user_name: str | None = None
    _password: str | None = field(default=None, repr=False)

    def get_db_url(self) -> str:
        """Return the database's JDBC URL."""
        return self._url

    def get_driver_name(self) -> str | None:
        """Return the driver's name, which has no effect, or None if none was given."""
        return self._driver_name

    def get_user_name(self) -> str | None:
        """Return the name of the user who signs in, or None if none was given."""
        return self._user_name

    def get_password(self) -> str | None:
        """Return the password, or None if none was given."""
        return self._password

    class JdbcConnectionOptionsBuilder:
        """Collects the options of a connection. Only the URL is required."""

        def __init__(self) -> None:
            self._options = JdbcConnectionOptions()

        def with_url(self, url: str) -> Self:
            """Set the URL of a Postgres or MySQL database, as in `jdbc:postgresql://host/db`."""
            return self._set("with_url", _url=url)

        def with_driver_name(self, driver_name: str) -> Self:
            """Store a Java driver's name. It has no effect, as the URL chooses the database."""
            return self._set("with_driver_name", _driver_name=driver_name)

        def with_user_name(self, user_name: str) -> Self:
            """Sign in to the database as this user."""
            return self._set("with_user_name", _user_name=user_name)

        def with_password(self, password: str) -> Self:
            """Sign in to the database with this password."""
            return self._set("with_password", _password=password)

        def _set(self, call: str, **change: str) -> Self:
            for value in change.values():
                if not isinstance(value, str):  # the value may be a secret, so it is not shown
                    raise TypeError(f"{call}() needs a str, not a {type(value).__name__}")
            self._options = replace(self._options, **change)
            return self

        def build(self) -> "JdbcConnectionOptions":
            """Return the options, to pass to `JdbcSink.sink`."""
            if not self._options.get_db_url():
                raise InvalidJobError("JdbcConnectionOptions need a URL: call with_url()")
            return self._options


@dataclass(frozen=True)
class JdbcExecutionOptions:
    """Says when a batch is sent, and how often it is tried again after a lost connection."""

    _batch_size: int = 5000
    _batch_interval_ms: int = 0
    _max_retries: int = 3

    def get_batch_interval_ms(self) -> int:
        """Return the milliseconds after which a batch is sent. With 0, time sends no batch."""
        return self._batch_interval_ms

    def get_batch_size(self) -> int:
        """Return the number of records at which a batch is sent."""
        return self._batch_size

    def get_max_retries(self) -> int:
        """Return how often a batch is tried again after a lost connection."""
        return self._max_retries

    @staticmethod
    def defaults() -> "JdbcExecutionOptions":
        """Return the options of batches of 5,000 records, no interval and three retries."""
        return JdbcExecutionOptions()

    @staticmethod
    def builder() -> "JdbcExecutionOptions.Builder":
        """Return a builder that starts from the defaults."""
        return JdbcExecutionOptions.Builder()

    class Builder:
        """Collects the options that say when batches are sent."""

        def __init__(self) -> None:
            self._options = JdbcExecutionOptions()

        def with_batch_size(self, size: int) -> Self:
            """Send a batch when it has this many records. With 0, its size never sends it."""
            return self._set(_batch_size=require_int("with_batch_size", size, 0))

        def with_batch_interval_ms(self, interval_ms: int) -> Self:
            """Send a batch after this many milliseconds. With 0, its age never sends it."""
            return self._set(
                _batch_interval_ms=require_int("with_batch_interval_ms", interval_ms, 0)
            )

        def with_max_retries(self, max_retries: int) -> Self:
            """Try a batch again this often after a lost connection, before the job fails."""
            return self._set(_max_retries=require_int("with_max_retries", max_retries, 0))

        def _set(self, **change: int) -> Self:
            self._options = replace(self._options, **change)
            return self

        def build(self) -> "JdbcExecutionOptions":
            """Return the options, to pass to `JdbcSink.sink`."""
            return self._options


class JdbcSink(Sink):
    """Runs one statement for each record. Make one with `JdbcSink.sink`.

    It writes exactly once if the job takes exactly-once checkpoints, and otherwise at least once.
    """

    _id_family = "jdbc-sink"

    def __init__(
        self, statement: Statement, execution: JdbcExecutionOptions | None, for_mysql: bool
    ) -> None:
        self._for_mysql = for_mysql
        self._statement = statement
        self._execution = execution
        self._chosen: DeliveryGuarantee | None = None

    @staticmethod
    def sink(
        sql: str,
        type_info: RowTypeInfo,
        jdbc_connection_options: JdbcConnectionOptions,
        jdbc_execution_options: JdbcExecutionOptions | None = None,
    ) -> "JdbcSink":
        """Return a sink that runs `sql` for each record.

        `sql` has a `?` for each field of `type_info`, to which the field's value is bound.
        """
        require_instance("sink", type_info, RowTypeInfo, TupleTypeInfo)
        if not isinstance(login := jdbc_connection_options, JdbcConnectionOptions):
            raise TypeError(f"sink() needs JdbcConnectionOptions, not a {type(login).__name__}")
        execution = jdbc_execution_options or JdbcExecutionOptions()
        require_instance("sink", execution, JdbcExecutionOptions)
        url = login.get_db_url()
        parameters = parameters_for("JdbcSink", url, login.get_user_name(), login.get_password())
        count = _writers(is_mysql(url)).count_placeholders(require_instance("sink", sql, str))
        if count != len(type_info.get_field_types()):
            raise InvalidJobError(
                f"the statement has {count} '?' placeholders, but its type is {type_info}"
            )
        statement = Statement(parameters, sql, type_info, execution.get_max_retries(), None)
        return JdbcSink(statement, jdbc_execution_options, is_mysql(url))

    def set_delivery_guarantee(self, delivery_guarantee: DeliveryGuarantee) -> Self:
        """Choose a guarantee, where the default follows the job's checkpoints.

        `NONE` writes as `AT_LEAST_ONCE` does, which costs no more. PyFlink does not have this.
        """
        call = "set_delivery_guarantee"
        self._chosen = require_instance(call, delivery_guarantee, DeliveryGuarantee)
        return self

    def set_rejects_table(self, rejects_table: str) -> Self:
        """Keep the rows that do not fit in this table, and go on.

        PyFlink does not have this.
        """
        if not require_instance("set_rejects_table", rejects_table, str):
            raise ValueError("set_rejects_table() needs the name of a table")
        self._statement = self._statement._replace(rejects=rejects_table)
        return self

    def _commits(self) -> bool:
        return (self._chosen or self.get_job_guarantee()) is DeliveryGuarantee.EXACTLY_ONCE

    def get_delivery_guarantee(self) -> DeliveryGuarantee:
        is_exact = self._commits() and waits_for_checkpoints(self)
        return DeliveryGuarantee.EXACTLY_ONCE if is_exact else DeliveryGuarantee.AT_LEAST_ONCE

    def check(self) -> None:
        _writers(self._for_mysql).check(self._statement, needs_markers=self._commits())

    def _output_place(self) -> OutputPlace:
        place: OutputPlace = _writers(self._for_mysql).output_place(self._statement)
        return place

    def create_writer(self, context: SinkContext) -> SinkWriter:
        writers = _writers(self._for_mysql)
        self._writer: Any
        if self._commits():
            self._writer = writers.CommittingStatementWriter(self, self._statement, context)
        else:
            self._writer = writers.BatchWriter(self._statement, *self._batch_limits())
        return cast(SinkWriter, self._writer)

    def _batch_limits(self) -> tuple[int, int]:
        """The most rows in a batch, and the most milliseconds that one waits."""
        if execution := self._execution:
            return execution.get_batch_size() or sys.maxsize, execution.get_batch_interval_ms()
        # Without checkpoints, nothing else would send the rows of a quiet stream.
        has_checkpoints = self.get_job_guarantee() is not DeliveryGuarantee.NONE
        return JdbcExecutionOptions().get_batch_size(), 0 if has_checkpoints else 1000

    def commit(self, committable: Prepared) -> None:
        self._writer.commit(committable)

    def abort_unfinished(self, context: SinkContext) -> None:
        delete_abandoned(context)


def _writers(for_mysql: bool) -> Any:
    """The module for one kind of server, which imports that server's library."""
    module = "_mysql.writers" if for_mysql else "_postgres.statement_writers"
    return import_module(f"headrace.datastream.connectors.{module}")
