"""Rounding, signs and remainders of each kind of number."""

from pyflink.table import EnvironmentSettings, TableEnvironment

INPUT = (
    "(SELECT id, CAST(d AS DECIMAL(7, 3)) AS d, CAST(d AS FLOAT) AS f, CAST(d AS DOUBLE) "
    "AS x, n FROM (VALUES (1, 12.345, 7), (2, -0.5, -3)) AS v(id, d, n))"
)
EXPRESSIONS = [
    "ROUND(d, 2)",
    "ROUND(d)",
    "ROUND(d, -1)",
    "ROUND(d, 5)",
    "TRUNCATE(d, 1)",
    "TRUNCATE(x, 1)",
    "FLOOR(d)",
    "CEIL(d)",
    "FLOOR(n)",
    "ABS(d)",
    "SIGN(d)",
    "SIGN(x)",
    "-d",
    "MOD(d, 2)",
    "d % 0.7",
    "MOD(CAST(n AS BIGINT), 2)",
    "d / n",
    "n / d",
    "d + n",
    "d * d",
    "f + 1",
    "f * f",
    "f + d",
    "f / n",
    "CAST(f AS STRING)",
    "CAST(d AS INT)",
    "CAST(d AS STRING)",
    "CAST(x AS DECIMAL(4, 1))",
    "CAST(n AS DECIMAL(4, 1))",
    "POWER(d, 2)",
    "SQRT(n)",
    "LN(n)",
    "x / 0",
    "GREATEST(d, n)",
    "LEAST(x, n)",
    "COALESCE(n, d)",
    "IF(n > 0, n, d)",
    "NULLIF(n, 7)",
    "CASE WHEN n > 0 THEN f ELSE n END",
    "0.908 * n",
    "100.0 * n / 3",
    "1 / 3.0",
    "0.5",
    ".5",
    "1e2",
    "CAST(n AS BOOLEAN)",
    "d = 12.345",
    "d > x",
    "n IN (7, 8.0)",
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
