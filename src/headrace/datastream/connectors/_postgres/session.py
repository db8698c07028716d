"""A connection that is made again when it breaks."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import make_conninfo

from headrace._engine.core.errors import BadRecordError, InvalidJobError
from headrace._engine.core.log import log
from headrace._engine.process.forks import keep_from_forks

T = TypeVar("T")
Connection = psycopg.Connection[tuple[Any, ...]]

# The classes of SQLSTATE for bad data, constraints, limits of size, and the errors of triggers.
_ABOUT_A_ROW = "22", "23", "44", "54", "P0"
# Those for connections, conflicts, resources, locks and shutdowns, and for damage on the disk.
# After a failover, the old primary may answer as a read-only standby.
_PASSING = "08", "40", "53", "55006", "55P03", "57", "58", "25006", "25P03", "XX001", "XX002"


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
            except psycopg.Error as error:
                is_lost = self._connection is None or self._connection.closed
                self.close()
                if not (is_lost or is_passing(error)):
                    is_row = (error.sqlstate or "").startswith(_ABOUT_A_ROW)
                    message = f"Postgres refused to {purpose}: {explain(error)}"
                    raise (BadRecordError if is_row else InvalidJobError)(message) from None
                if tries == self._retries:
                    raise ConnectionError(f"could not {purpose}: {explain(error)}") from None
                log.warning("trying again to %s, after: %s", purpose, explain(error))
            time.sleep(0.5 * tries)
            tries += 1

    def run_once(self, purpose: str, work: Callable[[Connection], T]) -> T:
        """For a check before the start, which a server that cannot be reached fails."""
        try:
            return self.run(purpose, work)
        except ConnectionError as error:
            raise InvalidJobError(str(error)) from None
        finally:
            self.close()

    def _connect(self) -> Connection:
        if self._connection is None:
            # A raw cursor gives `%` no meaning, and a pooler may not keep prepared statements.
            self._connection = psycopg.connect(
                make_conninfo("", **self._parameters),
                autocommit=True,
                cursor_factory=psycopg.RawCursor,
                prepare_threshold=None,
            )
            keep_from_forks(self._connection)
        return self._connection

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()


def is_passing(error: psycopg.Error) -> bool:
    """Whether the trouble is the server's or the network's, and not that of what was sent."""
    if error.sqlstate is None:
        return isinstance(error, psycopg.OperationalError)
    return error.sqlstate.startswith(_PASSING)


def explain(error: psycopg.Error) -> str:
    """The server's words, on one line."""
    report = error.diag
    parts = report.message_primary or str(error), report.message_detail, report.context
    return " ".join("; ".join(part.rstrip(".") for part in parts if part).split())[:2000]
