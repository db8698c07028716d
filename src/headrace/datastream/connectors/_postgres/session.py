"""A connection that is made again when it breaks."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

import psycopg
from psycopg.adapt import Dumper
from psycopg.conninfo import make_conninfo

from headrace._engine.core.durations import Instant
from headrace._engine.core.errors import BadRecordError, InvalidJobError
from headrace._engine.core.log import log

T = TypeVar("T")
Connection = psycopg.Connection[tuple[Any, ...]]

ROW_ERRORS = psycopg.DataError, psycopg.IntegrityError, psycopg.errors.RaiseException
"""The server refuses a row, and not the statement."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class _InstantDumper(Dumper):
    oid = psycopg.postgres.types["timestamptz"].oid

    def dump(self, obj: Instant) -> bytes:
        since_epoch = timedelta(seconds=obj.seconds, microseconds=obj.nanos // 1000)
        return str(_EPOCH + since_epoch).encode()


class Session:
    def __init__(self, parameters: dict[str, str], retries: int) -> None:
        self._parameters = parameters
        self._retries = retries
        self._connection: Connection | None = None

    def run(self, purpose: str, work: Callable[[Connection], T]) -> T:
        """Do `work` in one transaction. It is repeated if the outcome is not known."""
        tries = 0
        while True:
            try:
                connection = self._connect()
                with connection.transaction():
                    return work(connection)
            except ROW_ERRORS as error:
                raise BadRecordError(f"Postgres refused to {purpose}: {explain(error)}") from None
            except psycopg.Error as error:
                is_lost = self._connection is None or self._connection.closed
                self.close()
                if not (is_lost or isinstance(error, _PASSING_ERRORS)):
                    message = f"Postgres refused to {purpose}: {explain(error)}"
                    raise InvalidJobError(message) from None
                if tries == self._retries:
                    raise ConnectionError(f"could not {purpose}: {explain(error)}") from None
                log.warning("trying again to %s, after: %s", purpose, explain(error))
            time.sleep(0.5 * tries)
            tries += 1

    def _connect(self) -> Connection:
        if self._connection is None:
            # A raw cursor gives `%` no meaning, and a pooler may not keep prepared statements.
            self._connection = psycopg.connect(
                make_conninfo("", **self._parameters),
                autocommit=True,
                cursor_factory=psycopg.RawCursor,
                prepare_threshold=None,
            )
            self._connection.adapters.register_dumper(Instant, _InstantDumper)
        return self._connection

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()


# After a failover, the old primary may answer as a read-only standby.
_PASSING_ERRORS = psycopg.OperationalError, psycopg.errors.ReadOnlySqlTransaction


def explain(error: psycopg.Error) -> str:
    """The server's words, on one line."""
    report = error.diag
    parts = report.message_primary or str(error), report.message_detail, report.context
    return " ".join("; ".join(part.rstrip(".") for part in parts if part).split())[:2000]
