"""Building JSON text, and the clauses of the functions that read it."""

from pyflink.table import EnvironmentSettings, TableEnvironment

INPUT = (
    '(VALUES (1, \'a"b\', 1.50, \'{"l": [1, {"x": 2.50}], "o": {}}\'), (2, CAST(NULL AS '
    "STRING), 2.00, '[]')) AS v(id, s, d, j)"
)
EXPRESSIONS = [
    "JSON_OBJECT('b' VALUE s, 'a' VALUE id)",
    "JSON_OBJECT(KEY 'b' VALUE s ABSENT ON NULL)",
    "JSON_OBJECT('d' VALUE d, 'n' VALUE JSON_ARRAY(id, s))",
    "JSON_ARRAY(s, id NULL ON NULL)",
    "JSON_ARRAY()",
    "JSON_STRING(s)",
    "JSON_STRING(ARRAY[id, 2])",
    "JSON_STRING(id > 1)",
    "JSON_OBJECT('t' VALUE TIMESTAMP '2024-01-31 10:00:00')",
    "JSON_QUERY(j, '$.o')",
    "JSON_QUERY(j, '$.l[0]' WITH CONDITIONAL ARRAY WRAPPER)",
    "JSON_QUERY(j, '$.o' WITH UNCONDITIONAL ARRAY WRAPPER)",
    "JSON_QUERY(j, 'lax $.zz' EMPTY ARRAY ON EMPTY)",
    "JSON_VALUE(j, '$.l[1].x')",
    "JSON_VALUE(j, '$.l[1].x' RETURNING DOUBLE)",
    "JSON_VALUE(j, 'strict $.zz' DEFAULT 'no' ON ERROR)",
    "JSON_EXISTS(j, '$.l[5]')",
    "JSON_EXISTS(j, 'strict $.zz' TRUE ON ERROR)",
    "j IS JSON ARRAY",
    "j IS NOT JSON OBJECT",
    "JSON_QUOTE(s)",
    "JSON_UNQUOTE(JSON_QUOTE(s))",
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
