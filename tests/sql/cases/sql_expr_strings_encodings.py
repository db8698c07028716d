"""Encoding, hashing and joining strings."""

from pyflink.table import EnvironmentSettings, TableEnvironment

INPUT = "(VALUES (1, 'tide mill', 3), (2, 'Ab', -1), (3, '', 0)) AS v(id, s, n)"
EXPRESSIONS = [
    "TO_BASE64(s)",
    "FROM_BASE64(TO_BASE64(s))",
    "MD5(s)",
    "SHA256(s)",
    "HEX(s)",
    "HEX(n)",
    "BIN(n)",
    "STARTSWITH(s, 'ti')",
    "URL_ENCODE(s)",
    "ELT(id, s, 'b', 'c')",
    "CONCAT(s, 'x')",
    "CONCAT_WS('-', s, s)",
    "s || 'x'",
    "UPPER(s)",
    "TRIM(s)",
    "LTRIM(s)",
    "REPLACE(s, 'l', '')",
    "CHAR_LENGTH(s)",
    "IS_DIGIT(s)",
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
