"""Which kind of server a URL is for."""

import re
from typing import Any

from headrace._engine.core.extras import import_extra


def is_mysql(url: str) -> bool:
    return bool(re.match(r"(jdbc:)?(mysql|mariadb):", url))


def parameters_for(call: str, url: str, user: str | None, password: str | None) -> dict[str, Any]:
    """What its `Session` takes. This raises if the server's extra is not installed."""
    if is_mysql(url):
        import_extra("pymysql", "mysql", f"{call} with a MySQL URL")
        from headrace.datastream.connectors._mysql.addresses import connection_parameters
    else:
        import_extra("psycopg", "postgres", call)
        from headrace.datastream.connectors._postgres.addresses import connection_parameters
    return connection_parameters(url, user, password)
