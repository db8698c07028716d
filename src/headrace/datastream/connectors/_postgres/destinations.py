"""Which table a sink writes to, and whether what earlier runs wrote there is gone."""

import re

from headrace._engine.core.reruns import OutputPlace
from headrace.datastream.connectors._postgres.session import Connection, Session

_NAME = r'(?:"(?:[^"]|"")+"|[^\W\d][\w$]*)'
_INSERT = re.compile(rf"\s*insert\s+into\s+({_NAME}(?:\.{_NAME})?)[\s(]", re.IGNORECASE)
_REPLACEMENT = rf"{_NAME}\s*=\s*(?:excluded\.{_NAME}|\?)\s*"
_UPSERT = re.compile(
    rf"\bon\s+conflict\b.*\bdo\s+(?:nothing\s*|update\s+set\s+{_REPLACEMENT}(?:,\s*{_REPLACEMENT})*)"
    r";?\s*$",
    re.IGNORECASE | re.DOTALL,
)
# A view or a row security policy could hide rows that are there.
_TABLE = """
    SELECT format('%I.%I', nspname, relname),
        relkind IN ('r', 'p') AND has_table_privilege(c.oid, 'SELECT')
        AND NOT row_security_active(c.oid)
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass($1)
"""


def of_table(
    parameters: dict[str, str], spelling: str | None, overwrites: bool, otherwise: str = ""
) -> OutputPlace:
    """`otherwise` names the destination if there is no table with this spelling."""

    def look(connection: Connection) -> OutputPlace:
        info = connection.info
        host, port = parameters.get("host", info.host), parameters.get("port", info.port)
        database = f"the Postgres database {info.dbname} at {host}:{port}"
        if not (found := connection.execute(_TABLE, [spelling]).fetchone()):
            return OutputPlace(f"{otherwise} in {database}")
        table, is_readable = found
        is_empty = is_readable and not connection.execute(f"SELECT FROM {table} LIMIT 1").rowcount
        return OutputPlace(f"the table {table} in {database}", is_empty, overwrites)

    return Session(parameters, retries=0).run_once("look up the sink's table", look)


def of_statement(parameters: dict[str, str], sql: str) -> OutputPlace:
    """An upsert overwrites only if it does not add to the old values."""
    insert = _INSERT.match(sql)
    statement = f"the statement {' '.join(sql.split())!r}"
    return of_table(parameters, insert[1] if insert else None, bool(_UPSERT.search(sql)), statement)
