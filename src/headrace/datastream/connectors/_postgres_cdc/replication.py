"""A replication connection. psycopg has no class for one, so this speaks through libpq's calls."""

import time
from collections.abc import Iterator
from struct import Struct

import psycopg
from psycopg import pq
from psycopg.conninfo import make_conninfo
from psycopg.sql import Identifier

from headrace._engine.core.errors import InvalidJobError
from headrace._engine.process.forks import keep_from_forks
from headrace.datastream.connectors._postgres.session import explain
from headrace.datastream.connectors._postgres_cdc import pgoutput
from headrace.datastream.connectors._postgres_cdc.catalog import Capture
from headrace.datastream.connectors._postgres_cdc.position import lsn_text

_KEEPALIVE, _STATUS = Struct("!xQq?"), Struct("!cQQQq?")
_DATA_HEADER_BYTES = 25
_REPORT_SECONDS = 1
# After a kill, the server needs a moment to notice that the slot's last user is gone.
_SLOT_PATIENCE_SECONDS = 10


class Replication:
    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self._is_streaming = False
        self._received = self._confirmed = 0
        self._reported_at = 0.0
        address = make_conninfo("", **capture.parameters, replication="database")
        try:
            self._connection = keep_from_forks(psycopg.connect(address, autocommit=True))
        except psycopg.OperationalError as error:
            if "walsender" not in (
                why := explain(error).lower().replace("wal sender", "walsender")
            ):
                raise
            role = Identifier(capture.parameters.get("user", "name")).as_string()
            raise InvalidJobError(
                f"Postgres refused a replication connection: {why}. Run: ALTER ROLE {role} "
                "REPLICATION;"
            ) from None
        self._libpq = self._connection.pgconn

    def _command(self, command: str) -> Iterator[pq.abc.PGresult | None]:
        """Yields None while the server works on it, and then its result."""
        self._libpq.send_query(command.encode())
        while self._libpq.flush() or (self._libpq.consume_input() or self._libpq.is_busy()):  # type: ignore[func-returns-value]
            yield None
        result = self._libpq.get_result()
        assert result is not None
        if result.status != pq.ExecStatus.COPY_BOTH:
            while self._libpq.get_result():
                pass
        if result.status == pq.ExecStatus.FATAL_ERROR:
            raise psycopg.errors.error_from_result(result)
        yield result

    def create_slot(self) -> Iterator[str | None]:
        """Yields None until older transactions have ended, and then the name of a snapshot.

        That snapshot holds exactly what the slot lacks. It lasts until the next command here.
        """
        command = f"CREATE_REPLICATION_SLOT {self._capture.slot} LOGICAL pgoutput EXPORT_SNAPSHOT"
        try:
            for result in self._command(command):
                yield None if result is None else (result.get_value(0, 2) or b"").decode()
        except psycopg.errors.ConfigurationLimitExceeded as error:
            raise InvalidJobError(
                f"{explain(error)}. Drop a slot, or raise max_replication_slots and restart"
            ) from None

    def start(self, lsn: int) -> Iterator[None]:
        """Yields until the server has begun to send the transactions that commit from here on."""
        # Replication commands do not know the E'' that psycopg writes for text with a backslash.
        names = Identifier(self._capture.publication).as_string().replace("'", "''")
        command = (
            f"START_REPLICATION SLOT {self._capture.slot} LOGICAL {lsn_text(lsn)} "
            f"(proto_version '1', publication_names '{names}')"
        )
        deadline = time.monotonic() + _SLOT_PATIENCE_SECONDS
        while not self._is_streaming:
            try:
                for result in self._command(command):
                    self._is_streaming = result is not None
                    yield None
            except psycopg.errors.ObjectInUse as error:
                if time.monotonic() > deadline:
                    raise ConnectionError(
                        f"{explain(error)}. Each job needs its own slot"
                    ) from None
                pause_ends = time.monotonic() + 0.2
                while time.monotonic() < pause_ends:
                    yield None

    def receive(self) -> Iterator[pgoutput.Message | int]:
        """What has arrived. A number is the point of the log that the server has reached."""
        self._libpq.consume_input()
        while True:
            size, view = self._libpq.get_copy_data(1)
            if size < 0:
                result = self._libpq.get_result()
                if result and result.status == pq.ExecStatus.FATAL_ERROR:
                    raise psycopg.errors.error_from_result(result)
                raise ConnectionError("Postgres has ended the stream of changes")
            if not size:
                self._report_if_due()
                return
            data = bytes(view)
            if data.startswith(b"k"):
                sent, _, wants_answer = _KEEPALIVE.unpack(data)
                self._received = max(self._received, sent)
                if wants_answer:
                    self._report()
                yield sent
            elif message := pgoutput.decode(data, _DATA_HEADER_BYTES):
                yield message

    def confirm(self, lsn: int) -> None:
        """Let the server forget the transactions that committed before this point."""
        if self._is_streaming:
            self._confirmed = max(self._confirmed, lsn)
            self._report()

    def _report_if_due(self) -> None:
        if time.monotonic() > self._reported_at + _REPORT_SECONDS:
            self._report()

    def _report(self) -> None:
        """The server answers with how far it has got, which is news while the table is quiet."""
        self._reported_at = time.monotonic()
        now = int(time.time() * 1000 - pgoutput.POSTGRES_EPOCH_MS) * 1000
        received = max(self._received, self._confirmed)
        self._libpq.put_copy_data(_STATUS.pack(b"r", received, self._confirmed, 0, now, False))
        self._libpq.flush()

    def close(self) -> None:
        self._connection.close()
