"""Changing and combining arrays, maps and rows."""

from pyflink.table import EnvironmentSettings, TableEnvironment

INPUT = (
    "(SELECT id, CAST(ARRAY[3, id, 3] AS ARRAY<INT>) AS a, MAP['p', id] AS m FROM (VALUES"
    " (1), (3)) AS v(id))"
)
EXPRESSIONS = [
    "ARRAY_APPEND(a, 9)",
    "ARRAY_PREPEND(a, id)",
    "ARRAY_REMOVE(a, 3)",
    "ARRAY_REVERSE(a)",
    "ARRAY_UNION(a, ARRAY[7, 3])",
    "ARRAY_EXCEPT(a, ARRAY[3])",
    "ARRAY_INTERSECT(a, ARRAY[3])",
    "ARRAY_MIN(a)",
    "ARRAY_SORT(a, FALSE)",
    "ARRAY_SLICE(a, -2)",
    "ARRAY_SLICE(a, 0, -2)",
    "ARRAY_CONTAINS(a, 1)",
    "ARRAY_POSITION(a, 8)",
    "MAP_VALUES(m)",
    "MAP_ENTRIES(m)",
    "MAP_UNION(m, MAP['q', 2])",
    "MAP_FROM_ARRAYS(ARRAY['k'], ARRAY[id])",
    "CARDINALITY(m)",
    "CAST(m AS STRING)",
    "CAST(ROW(id, 'x') AS STRING)",
    "ROW(id, 'x')",
    "a = ARRAY[3, 1, 3]",
    "ARRAY['a', 'bc']",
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
