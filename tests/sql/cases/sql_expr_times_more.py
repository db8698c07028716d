"""Fields of times, rounding them, and moving them by intervals."""

from pyflink.table import EnvironmentSettings, TableEnvironment

INPUT = (
    "(SELECT id, ts, CAST(ts AS DATE) AS d, CAST(ts AS TIME) AS t FROM (VALUES (1, "
    "TIMESTAMP '2024-01-31 13:45:56.789'), (2, TIMESTAMP '2021-01-03 00:00:00.000')) AS "
    "v(id, ts))"
)
EXPRESSIONS = [
    "YEAR(ts)",
    "QUARTER(d)",
    "WEEK(d)",
    "DAYOFYEAR(d)",
    "DAYOFWEEK(d)",
    "DAYOFMONTH(ts)",
    "MINUTE(t)",
    "SECOND(ts)",
    "EXTRACT(DOW FROM ts)",
    "EXTRACT(ISODOW FROM ts)",
    "EXTRACT(EPOCH FROM ts)",
    "EXTRACT(MILLISECOND FROM ts)",
    "EXTRACT(DECADE FROM d)",
    "FLOOR(ts TO HOUR)",
    "CEIL(ts TO MINUTE)",
    "FLOOR(ts TO DAY)",
    "FLOOR(ts TO MONTH)",
    "FLOOR(d TO WEEK)",
    "CEIL(d TO YEAR)",
    "CEIL(d TO MONTH)",
    "ts + INTERVAL '1' MONTH",
    "d + INTERVAL '1' MONTH",
    "d - INTERVAL '2' DAY",
    "ts - INTERVAL '1 02:30' DAY TO MINUTE",
    "ts + INTERVAL '0.5' SECOND",
    "ts + id * INTERVAL '1' HOUR",
    "t + INTERVAL '12' HOUR",
    "TIMESTAMPADD(WEEK, id, d)",
    "TIMESTAMPADD(MINUTE, 5, ts)",
    "TIMESTAMPDIFF(DAY, ts, TIMESTAMP '2024-03-01 00:00:00')",
    "TIMESTAMPDIFF(MONTH, d, DATE '2024-03-30')",
    "TIMESTAMPDIFF(YEAR, d, DATE '2024-01-02')",
    "DATE_FORMAT(ts, 'EEE MMM d, yyyy hh:mm a')",
    "DATE_FORMAT(CAST(ts AS STRING), 'yyyy/MM')",
    "TO_DATE('31/01/2024', 'dd/MM/yyyy')",
    "TO_TIMESTAMP('2024-01-31T10:00:01.5', 'yyyy-MM-dd''T''HH:mm:ss.S')",
    "TO_TIMESTAMP(CAST(d AS STRING))",
    "CAST(t AS STRING)",
    "CAST(d AS STRING)",
    "ts > '2023-01-01 00:00:00'",
    "d = '2024-01-31'",
    "UNIX_TIMESTAMP(CAST(d AS STRING), 'yyyy-MM-dd')",
    "FROM_UNIXTIME(id)",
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
