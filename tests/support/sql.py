"""Running queries, and reading what they give."""

from collections import Counter

from headrace.common import RowKind
from headrace.table import EnvironmentSettings, TableEnvironment


def new_tables(settings=None, batch=False, **views):
    """Each view is a text of column names and then rows."""
    mode = EnvironmentSettings.in_batch_mode() if batch else EnvironmentSettings.in_streaming_mode()
    tables = TableEnvironment.create(mode)
    usual = {"parallelism.default": "1", "table.local-time-zone": "UTC"}
    for key, value in (usual | (settings or {})).items():
        tables.get_config().set(key, value)
    for name, (columns, *rows) in views.items():
        tables.create_temporary_view(name, tables.from_elements(rows, columns.split()))
    return tables


def final_rows(changes):
    """The rows that remain, sorted. It fails if a row is taken back that is not there."""
    counts, rows = Counter(), {}
    for change in changes:
        key = repr(row := tuple(change))
        rows[key] = row
        counts[key] += 1 if change.get_row_kind() in (RowKind.INSERT, RowKind.UPDATE_AFTER) else -1
        assert counts[key] >= 0, f"{row} was taken back before it was added"
    return [rows[key] for key in sorted(counts.elements())]


def rows_of(tables, query):
    return final_rows(tables.execute_sql(query).collect())


def in_order(rows):
    return sorted(map(tuple, rows), key=repr)


def add_timed_table(tables, folder, name, columns, rows, delay=5):
    """A CSV table. Each row starts with a number of seconds, which becomes the column `ts`."""
    lines = (",".join("" if cell is None else str(cell) for cell in row) for row in rows)
    (folder / name).write_text("".join(f"{line}\n" for line in lines))
    tables.execute_sql(f"""
        CREATE TABLE {name} (s INT, {columns},
            ts AS CAST(TO_TIMESTAMP_LTZ(1700000000 + s, 0) AS TIMESTAMP(3)),
            WATERMARK FOR ts AS ts - INTERVAL '{delay}' SECOND
        ) WITH ('connector' = 'filesystem', 'path' = '{folder / name}', 'format' = 'csv')""")
