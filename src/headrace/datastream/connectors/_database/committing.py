"""The two phases of an exactly-once sink: rows wait for their checkpoint, and are published."""

import time
from abc import abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from itertools import chain
from typing import Any, Protocol

from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.sinks import DeliveryGuarantee, Sink, SinkContext, SinkWriter
from headrace._engine.storage.remote import start_daemon
from headrace.datastream.connectors._database.changes import Changes
from headrace.datastream.connectors._database.rows import shown
from headrace.datastream.connectors._database.session import DatabaseSession
from headrace.datastream.connectors._pending import PendingOutput, Prepared, release, unpublished

MARKERS = "headrace_commits"
Connection = Any
Session = DatabaseSession[Any]
WriteChunks = Callable[[Connection, Any, Iterable[bytes]], None]
"""Takes a committable's target, whose first item is the schema of the markers, and its chunks."""

_LOOK_MS = 200
"""How soon a quiet job hears that a commit has failed."""
_UNCHECKPOINTED_SECONDS = 1


class Markers(Protocol):
    """A server's table of markers. `_pending` says what a marker is."""

    def add_marker(self, connection: Connection, schema: str, writer: str) -> None: ...

    def lock_marker(self, connection: Connection, schema: str, writer: str) -> int | None: ...

    def set_marker(self, connection: Connection, schema: str, writer: str, chunks: int) -> None: ...


def waits_for_checkpoints(sink: Sink) -> bool:
    """An endless job without checkpoints would otherwise publish nothing until it is stopped."""
    return sink.get_job_guarantee() is not DeliveryGuarantee.NONE or sink.is_job_bounded()


def publish(
    session: Session, markers: Markers, purpose: str, prepared: Prepared, write: WriteChunks
) -> None:
    """Write the chunks that the marker does not cover, and move it, in one transaction."""
    schema, writer = prepared["target"][0], prepared["writer"]

    def work(connection: Connection) -> None:
        marker = markers.lock_marker(connection, schema, writer)
        left = unpublished(prepared, marker, f"the table {schema}.{MARKERS}")
        chunks = (data for _, data in left)
        if first := next(chunks, None):
            write(connection, prepared["target"], chain([first], chunks))
            end = prepared["first"] + len(prepared["chunks"])
            markers.set_marker(connection, schema, writer, end)

    try:
        session.run(purpose, work)
    except BadRecordError as error:
        raise BadRecordError(
            f"{error}\nNone of these rows was written, and the checkpoint keeps them. Change "
            "the table so that it takes them, or give the sink a rejects_table."
        ) from None
    release(prepared)


class RowWriter(SinkWriter):
    """With a table for rejects, a record that does not fit goes there and stops nothing."""

    _rows: Changes

    def __init__(self, session: Session, rejects: str | None) -> None:
        self._session = session
        self._rejects = rejects

    def write(self, record: Any, timestamp: int | None) -> None:
        try:
            self._rows.add(record)
        except BadRecordError as error:
            if self._rejects is None:
                raise
            self._rows.add_reject(shown(record, whole=True), str(error))

    def close(self) -> None:
        self._session.close()


class CommittingWriter(RowWriter):
    """Records flow while the server takes a commit, since that lasts as long as making them.

    The next snapshot no longer holds those rows, so it waits for the commit.
    """

    _markers: Markers

    def __init__(
        self, sink: Sink, context: SinkContext, session: Session, purpose: str, rejects: str | None
    ) -> None:
        super().__init__(session, rejects)
        self._purpose = purpose
        self._pending = PendingOutput(context)
        self._commit: Future[None] | None = None
        self._has_next_snapshot = False
        self._uncommitted = 0
        self._next_publishing = None if waits_for_checkpoints(sink) else time.monotonic()
        # Sources commit their offsets once `commit` returns. That may be before the rows are in
        # only if a checkpoint on a disk has them.
        has_checkpoints = sink.get_job_guarantee() is not DeliveryGuarantee.NONE
        self._commits_in_background = has_checkpoints and bool(context.get_staging_folder())
        try:
            session.run(purpose, self._add_marker)
        except BaseException:
            session.close()
            raise

    def _add_marker(self, connection: Connection) -> None:
        self._markers.add_marker(connection, self._open(connection), self._pending.writer_id)

    @abstractmethod
    def _open(self, connection: Connection) -> str:
        """Set `_rows`, and return the schema of the markers."""

    @abstractmethod
    def _target(self) -> tuple[Any, ...]: ...

    @abstractmethod
    def _write_chunks(
        self, connection: Connection, target: Any, chunks: Iterable[bytes]
    ) -> None: ...

    def _stage(self, data: bytes) -> None:
        self._pending.add(data)

    def _run_now(self, work: Callable[[Connection], None]) -> None:
        self._finish_commit()  # it has the connection
        self._session.run(self._purpose, work)

    def get_flush_interval(self) -> int:
        return _LOOK_MS

    def flush(self) -> None:
        if self._commit and self._commit.done():
            self._finish_commit()
        if data := self._rows.take():
            self._stage(data)
        is_due = self._next_publishing is not None and time.monotonic() >= self._next_publishing
        # Rows that a barrier has prepared go first.
        if is_due and not self._uncommitted:
            for prepared in self._prepare():
                self._publish(prepared)
            self._next_publishing = time.monotonic() + _UNCHECKPOINTED_SECONDS

    def _prepare(self) -> list[Prepared]:
        self._rows.end_update()
        if data := self._rows.take():
            self._stage(data)
        return self._pending.prepare(self._target())

    def prepare_commit(self, checkpoint_id: int, is_last: bool) -> list[Prepared]:
        self._finish_commit()
        self._has_next_snapshot = not is_last
        prepared = self._prepare()
        self._uncommitted += len(prepared)
        return prepared

    def commit(self, prepared: Prepared) -> None:
        self._finish_commit()
        self._uncommitted -= prepared["writer"] == self._pending.writer_id
        # Restored rows go in before any other subtask's new ones.
        if not (self._has_next_snapshot and self._commits_in_background):
            self._publish(prepared)
            return
        outcome = self._commit = Future[None]()

        def publish_and_report() -> None:
            try:
                self._publish(prepared)
                outcome.set_result(None)
            except Exception as error:
                outcome.set_exception(error)

        start_daemon("headrace-commit", publish_and_report)

    def _finish_commit(self) -> None:
        if self._commit:
            self._commit.result()
            self._commit = None

    def _publish(self, prepared: Prepared) -> None:
        publish(self._session, self._markers, self._purpose, prepared, self._write_chunks)

    def close(self) -> None:
        if self._commit:
            wait([self._commit])  # if it fails, a restore repeats it
        self._pending.close()
        super().close()
