"""Runs a JDBC statement once for each record, in batches."""

import re
import time
from collections.abc import Callable
from typing import Any

from psycopg.types.numeric import Int4, Int8

from headrace._engine.core.arguments import describe
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.row import Row
from headrace._engine.core.sinks import SinkWriter
from headrace._engine.core.typeinfo import RowTypeInfo, TupleTypeInfo, Types
from headrace.datastream.connectors._postgres.session import Connection, Session

_TOKEN = re.compile(
    r"""
    [eE]'(?:[^'\\]|\\.|'')*' | '[^']*' | "[^"]*" | --[^\n]* | /\*.*?\*/
    | \$(?P<tag>(?:[^\W\d]\w*)?)\$.*?\$(?P=tag)\$ | \w[\w$]* | \?\??
    """,
    re.VERBOSE | re.DOTALL,
)


def number_placeholders(sql: str) -> tuple[str, int]:
    """The statement with `$1` and so on for each `?`, and their count. `??` is a plain `?`."""
    count = 0

    def replace(token: re.Match[str]) -> str:
        nonlocal count
        count += token[0] == "?"
        return {"?": f" ${count} ", "??": "?"}.get(token[0], token[0])

    return _TOKEN.sub(replace, sql), count


class StatementWriter(SinkWriter):
    def __init__(
        self,
        session: Session,
        sql: str,
        row_type: RowTypeInfo | TupleTypeInfo,
        batch_size: int,
        interval_ms: int,
    ) -> None:
        self._session = session
        self._sql = sql
        self._batch_size = batch_size
        self._interval_ms = interval_ms
        self._names = row_type.get_field_names() if isinstance(row_type, RowTypeInfo) else []
        self._width = len(row_type.get_field_types())
        # psycopg would send a small number as a smallint, and `? * 1000` would overflow.
        widths: dict[Any, Callable[[int], int]] = {Types.INT(): Int4, Types.LONG(): Int8}
        types = enumerate(row_type.get_field_types())
        self._integers = [(index, widths[kind]) for index, kind in types if kind in widths]
        self._batch: list[list[Any]] = []
        self._began = 0.0

    def write(self, record: Any, timestamp: int | None) -> None:
        if not (isinstance(record, (Row, tuple, list)) and len(record) == self._width):
            raise BadRecordError(
                f"JdbcSink needs a row of {self._width} fields, not {describe(record)}"
            )
        if isinstance(record, Row) and set(record._fields or ()) == set(self._names):
            record = record.get_fields_by_names(self._names)
        values = list(record)
        for index, widen in self._integers:
            if type(values[index]) is int:
                values[index] = widen(values[index])
        if not self._batch:
            self._began = time.monotonic()
        self._batch.append(values)

    def get_flush_interval(self) -> int | None:
        return self._interval_ms and max(self._interval_ms // 2, 1)

    def flush(self) -> None:
        while len(self._batch) >= self._batch_size:
            self._send()
        if self._batch and 0 < self._interval_ms / 2000 <= time.monotonic() - self._began:
            self._send()

    def prepare_commit(self, checkpoint_id: int, is_last: bool) -> tuple[()]:
        while self._batch:
            self._send()
        return ()

    def _send(self) -> None:
        def execute(connection: Connection) -> None:
            connection.cursor().executemany(self._sql, self._batch[: self._batch_size])

        self._session.run("run the sink's statement", execute)
        del self._batch[: self._batch_size]

    def close(self) -> None:
        self._session.close()
