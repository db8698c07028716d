"""Reads the rows that a table has, in the order of its key. `position` says how that resumes."""

from collections.abc import Iterator

from psycopg.sql import Identifier, Literal

from headrace._engine.core.bad_records import BadRecord
from headrace._engine.core.row import Row, RowKind
from headrace.datastream.connectors._postgres.session import Connection
from headrace.datastream.connectors._postgres_cdc.catalog import Capture, CapturedTable
from headrace.datastream.connectors._postgres_cdc.position import Position, Segment, lsn_of
from headrace.datastream.connectors._postgres_cdc.rows import RowReader

_FIRST_ROWS, _MOST_ROWS, _BYTES_PER_FETCH = 16, 2048, 1 << 20


def copy_table(
    connection: Connection,
    capture: Capture,
    table: CapturedTable,
    position: Position,
    exported: str | None,
) -> Iterator[tuple[list[Row | BadRecord], Position]]:
    """Read the rest of the table in one transaction. `exported` names the view to read it in."""
    earlier = position.segments
    with connection.transaction():
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        if exported:
            connection.execute(f"SET TRANSACTION SNAPSHOT {Literal(exported).as_string()}")
        segment = _new_segment(connection)
        _declare(connection, capture, table, earlier[-1] if earlier else None)
        reader, count = None, _FIRST_ROWS
        while True:
            result = connection.execute(f"FETCH {count} FROM rows").pgresult
            assert result is not None
            columns = range(result.nfields)
            cells = [[result.get_value(n, at) for at in columns] for n in range(result.ntuples)]
            if not cells:
                break
            if reader is None:
                described = [((result.fname(n) or b"").decode(), result.ftype(n)) for n in columns]
                reader = RowReader(connection, capture, table, described)
            so_far = segment._replace(last_key=reader.key_of(cells[-1]))
            rows = [reader.row_of(each, RowKind.INSERT) for each in cells]
            yield rows, position._replace(segments=(*earlier, so_far))
            size = sum(len(cell) for cell in cells[-1] if cell) + 1
            count = max(1, min(2 * count, _MOST_ROWS, _BYTES_PER_FETCH // size))
    yield [], position._replace(is_copied=True, segments=(*earlier, segment))


def _new_segment(connection: Connection) -> Segment:
    ask = "SELECT pg_current_snapshot()::text, pg_current_wal_insert_lsn()::text"
    [(view, lsn)] = connection.execute(ask).fetchall()
    _, xmax, running = view.split(":")
    return Segment(
        None, int(xmax), tuple(int(xid) for xid in running.split(",") if xid), lsn_of(lsn)
    )


def _declare(
    connection: Connection, capture: Capture, table: CapturedTable, last: Segment | None
) -> None:
    names = dict.fromkeys([*(capture.columns or table.all_columns), *table.key])
    columns = ", ".join(Identifier(name).as_string() for name in names)
    key = [part.decode() for part in last.last_key or ()] if last else []
    after = f"WHERE ({table.key_sql()}) > ({table.key_parameters()})" if key else ""
    connection.execute(
        f"DECLARE rows NO SCROLL CURSOR FOR SELECT {columns} FROM {table.own_rows} {after} "
        f"ORDER BY {table.key_sql()}",
        key,
    )
