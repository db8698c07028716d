"""Regular expressions, splitting, and casts to strings of a length."""

from pyflink.table import EnvironmentSettings, TableEnvironment

INPUT = "(VALUES (1, 'tide mill', 3), (2, 'Ab', -1), (3, '', 0)) AS v(id, s, n)"
EXPRESSIONS = [
    "IS_ALPHA(s)",
    "REGEXP_REPLACE(s, '(l+)', '[$1]')",
    "REGEXP_EXTRACT(s, '(\\w+) (\\w+)', 2)",
    "REGEXP_COUNT(s, 'l')",
    "REGEXP_SUBSTR(s, 'l+')",
    "REGEXP_INSTR(s, 'l')",
    "REGEXP(s, 'l')",
    "SPLIT(s, ' ')",
    "CAST(s AS CHAR(4))",
    "CAST(s AS VARCHAR(4))",
    "PARSE_URL('http://a.example:80/p?q=1#r', 'HOST')",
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
