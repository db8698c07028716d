"""Rows that wait to be bound to a statement, and the writer that sends them without a commit.

Rows wait as pickled lists of `(action, values)`, which is part of the checkpoint format.
"""

import io
import pickle
import time
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.row import Row, RowKind
from headrace._engine.core.typeinfo import RowTypeInfo, TupleTypeInfo
from headrace.datastream.connectors._database import rows
from headrace.datastream.connectors._database.changes import Changes
from headrace.datastream.connectors._database.committing import RowWriter
from headrace.datastream.connectors._database.session import DatabaseSession

Action = tuple[str, Sequence[Any]]
RUN, DELETE, REJECT = "run", "delete", "reject"
PURPOSE = "run the sink's statement"


class Statement(NamedTuple):
    """What a `JdbcSink` was given."""

    parameters: dict[str, Any]
    sql: str
    row_type: RowTypeInfo | TupleTypeInfo
    retries: int
    rejects: str | None


def statement_values(record: Any, row_type: RowTypeInfo | TupleTypeInfo) -> tuple[Any, RowKind]:
    """A value for each placeholder, and the record's kind."""
    values, kind, count = record, RowKind.INSERT, len(row_type.get_field_types())
    if isinstance(record, Row):
        kind = record._row_kind
        if isinstance(row_type, RowTypeInfo):
            values = rows.values_of_row(record, row_type.get_field_names(), True)
    if not (isinstance(values, Row | tuple | list) and len(values) == count):
        raise BadRecordError(f"JdbcSink needs a row of {count} fields, not {rows.shown(record)}")
    return values, kind


class Actions(Changes):
    def __init__(self) -> None:
        super().__init__()
        self.waiting: list[Action] = []

    def _append(self, values: Sequence[Any], is_delete: bool) -> None:
        self.waiting.append((DELETE, self._key_of(values)) if is_delete else (RUN, values))

    def add_reject(self, data: str, reason: str) -> None:
        self.waiting.append((REJECT, (data, reason)))

    def take(self) -> bytes:
        actions, self.waiting = self.waiting, []
        return pickle.dumps(actions, protocol=5) if actions else b""


def actions_in(chunk: bytes) -> Iterator[Action]:
    pieces = io.BytesIO(chunk)
    while pieces.tell() < len(chunk):
        yield from pickle.load(pieces)


class BatchingWriter(RowWriter):
    """Writes at least once: a restore sends the rows since the checkpoint again."""

    _rows: Actions

    def __init__(
        self, session: DatabaseSession[Any], rejects: str | None, batch_size: int, interval_ms: int
    ) -> None:
        super().__init__(session, rejects)
        self._batch_size = batch_size
        self._interval_ms = interval_ms
        self._emptied_at = time.monotonic()

    @abstractmethod
    def _run_batch(self, connection: Any, actions: list[Action]) -> None: ...

    def get_flush_interval(self) -> int | None:
        return self._interval_ms and max(self._interval_ms // 2, 1)

    def flush(self) -> None:
        while len(self._rows.waiting) >= self._batch_size:
            self._send_batch()
        if 0 < self._interval_ms / 2000 <= time.monotonic() - self._emptied_at:
            self._send_all()

    def prepare_commit(self, checkpoint_id: int, is_last: bool) -> tuple[()]:
        self._send_all()
        return ()

    def _send_all(self) -> None:
        self._rows.end_update()
        while self._rows.waiting:
            self._send_batch()
        self._emptied_at = time.monotonic()

    def _send_batch(self) -> None:
        batch = self._rows.waiting[: self._batch_size]
        self._session.run(PURPOSE, lambda connection: self._run_batch(connection, batch))
        del self._rows.waiting[: self._batch_size]
