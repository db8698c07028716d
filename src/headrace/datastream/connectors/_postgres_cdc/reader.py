"""Reads one table: first its rows, and then its changes for ever."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

import psycopg

from headrace._engine.core.bad_records import BadRecord
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.row import Row
from headrace._engine.core.sources import Reading, SourceReaderContext, Stamped
from headrace.datastream.connectors._postgres.session import Session, explain, is_passing
from headrace.datastream.connectors._postgres_cdc import catalog
from headrace.datastream.connectors._postgres_cdc.catalog import Capture, CapturedTable
from headrace.datastream.connectors._postgres_cdc.changes import ChangeReader, Truncated
from headrace.datastream.connectors._postgres_cdc.position import Position
from headrace.datastream.connectors._postgres_cdc.replication import Replication
from headrace.datastream.connectors._postgres_cdc.snapshot import copy_table

_MESSAGES_PER_READING = 1024
_QUIET_SECONDS = 0.2
_TABLE_CHECK_SECONDS = 2
SNAPSHOT_TIME = 0
"""The timestamp of the rows that the table had at the start, which lies before every change."""


class TableReader:
    """It does not connect again after a failure. The job's restart does, from its checkpoint."""

    _holds_no_user_code = True

    def __init__(self, capture: Capture, context: SourceReaderContext) -> None:
        self._capture, self._context = capture, context
        self._session = Session(capture.parameters, retries=0)
        self._replication: Replication | None = None
        self._checkpointed: Position | None = None
        self._backlog_lsn: float = float("inf")
        """The point that the log had reached when the stream began."""
        self._lsn, self._busy_at = 0, 0.0

    def has_backlog(self) -> bool:
        return self._lsn < self._backlog_lsn or time.monotonic() < self._busy_at + _QUIET_SECONDS

    def read(self, saved: Any) -> Iterator[Reading]:
        try:
            yield from self._read(saved and Position.of(saved))
        except psycopg.Error as error:
            kind = ConnectionError if is_passing(error) else InvalidJobError
            raise kind(f"could not {self._capture.purpose}: {explain(error)}") from None

    def _read(self, position: Position | None) -> Iterator[Reading]:
        capture, connection = self._capture, self._session.connect()
        table, exported = catalog.check_setup(connection, capture), None
        if self._context.is_sampling:  # the slot may be in use, and a new one would stay behind
            start = Position(table.identity, 0, False)
            for rows, _ in copy_table(connection, capture, table, start, None):
                yield _reading(rows, [SNAPSHOT_TIME] * len(rows), start)
            return
        if position:
            catalog.check_position(connection, capture, table, position)
        else:
            catalog.set_up_publication(connection, capture, table)
            if catalog.slot_position(connection, capture) is None:
                self._replication = Replication(capture)
                for exported in self._replication.create_slot():  # noqa: B007
                    yield [], None
            lsn = catalog.slot_position(connection, capture) or 0
            position = Position(table.identity, lsn, not capture.copies_table)
        if not position.is_copied:
            for rows, position in copy_table(connection, capture, table, position, exported):  # noqa: B020
                yield _reading(rows, [SNAPSHOT_TIME] * len(rows), position)
        yield from self._stream(table, position)

    def _stream(self, table: CapturedTable, position: Position) -> Iterator[Reading]:
        capture, connection = self._capture, self._session.connect()
        if self._replication:  # it may have been silent for too long
            self._replication.close()
        replication = self._replication = Replication(capture)
        for _ in replication.start(position.lsn):
            yield [], position.saved
        catalog.check_position(connection, capture, table, position)  # now nobody else can move it
        self._backlog_lsn = catalog.end_of_log(connection)
        changes = ChangeReader(connection, capture, table, position)
        checked_at = time.monotonic()
        while not (self._context.is_catching_up and self._lsn >= self._backlog_lsn):
            rows: list[Row | BadRecord] = []
            times: list[int] = []
            try:
                for message in islice(replication.receive(), _MESSAGES_PER_READING):
                    rows += changes.rows_of(message)
                    times += [changes.time_ms] * (len(rows) - len(times))
            except Truncated:
                yield _reading(rows, times, changes.position)
                yield from self._stop_at_truncation(table, changes.position)
            self._lsn = changes.position.lsn
            self._busy_at = time.monotonic() if rows else self._busy_at
            if time.monotonic() > max(self._busy_at, checked_at) + _TABLE_CHECK_SECONDS:
                catalog.check_same_table(connection, table, position)
                checked_at = time.monotonic()
            yield _reading(rows, times, changes.position)
        while True:  # a catch-up run ends once the source has nothing more
            yield [], changes.position.saved

    def _stop_at_truncation(self, table: CapturedTable, position: Position) -> Iterator[Reading]:
        """The job fails only once all earlier changes are committed, so none comes again."""
        while self._context.is_checkpointing and self._checkpointed != position:
            yield [], position.saved
        raise InvalidJobError(
            f"{table.spelling} was truncated, and the log does not say which rows that removed. "
            "All earlier changes are committed. Empty the table's copies, and run the job again "
            "with skip_truncations=True"
        )

    def confirm(self, saved: Any) -> None:
        self._checkpointed = Position.of(saved)
        if self._replication:
            try:
                self._replication.confirm(self._checkpointed.lsn)
            except psycopg.OperationalError:
                return  # the slot then stays where it is, and the next read reports the failure

    def close(self) -> None:
        self._session.close()
        if self._replication:
            self._replication.close()


def _reading(rows: list[Row | BadRecord], times: list[int], position: Position) -> Reading:
    bad = [each for each in rows if type(each) is BadRecord]
    if bad:
        times = [time for row, time in zip(rows, times, strict=True) if type(row) is Row]
        rows = [each for each in rows if type(each) is Row]
    return Stamped(rows, times), position.saved, bad
