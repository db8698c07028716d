"""Padding, searching and cutting strings."""

from pyflink.table import EnvironmentSettings, TableEnvironment

INPUT = "(VALUES (1, 'tide mill', 3), (2, 'Ab', -1), (3, '', 0)) AS v(id, s, n)"
EXPRESSIONS = [
    "LPAD(s, 5, '*-')",
    "RPAD(s, 5, '*-')",
    "INITCAP(s)",
    "REVERSE(s)",
    "ASCII(s)",
    "CHR(n + 65)",
    "REPEAT(s, 2)",
    "INSTR(s, 'l')",
    "LOCATE('l', s, 2)",
    "POSITION('' IN s)",
    "OVERLAY(s PLACING 'xy' FROM 2 FOR 3)",
    "SPLIT_INDEX(s, ' ', 1)",
    "SUBSTRING(s, n)",
    "SUBSTRING(s, n, 2)",
    "SUBSTR(s, -3, 2)",
    "LEFT(s, n)",
    "RIGHT(s, n)",
    "TRIM(LEADING 't' FROM s)",
    "BTRIM(s, 'tl')",
    "TRANSLATE(s, 'il', 'y')",
]


def run():
    t = TableEnvironment.create(EnvironmentSettings.in_streaming_mode())
    t.get_config().set("parallelism.default", "1").set("table.local-time-zone", "UTC")
    table = t.sql_query(f"SELECT id, {', '.join(EXPRESSIONS)} FROM {INPUT}")
    rows = table.execute().collect()
    values = [
        (row[0], *pair) for row in rows for pair in zip(EXPRESSIONS, list(row)[1:], strict=False)
    ]
    return values + list(
        zip(EXPRESSIONS, str(table.get_resolved_schema()).splitlines()[2:], strict=False)
    )
