"""From a URL to PyMySQL's parameters. No error repeats the URL, which may hold a password."""

from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from headrace._engine.core.errors import InvalidJobError, UnsupportedError

_FORM = (
    "it must look like mysql://user:password@host:3306/database. Percent-encode any '@', '/', '?', "
    "'#' or '&' in the user or password, or pass those apart"
)
_TLS_MODES = "DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY"
_READ = "user", "password", "sslMode", "sslCa", "useSSL", "requireSSL"
_WITHOUT_EFFECT = """
    allowPublicKeyRetrieval autoReconnect cachePrepStmts characterEncoding connectTimeout
    rewriteBatchedStatements serverTimezone socketTimeout useServerPrepStmts useUnicode
"""


def connection_parameters(url: str, user: str | None, password: str | None) -> dict[str, Any]:
    try:
        parts = urlsplit(url.removeprefix("jdbc:"))
        port, database = parts.port or 3306, unquote(parts.path.strip("/"))
    except ValueError:
        raise InvalidJobError(f"the MySQL URL cannot be read: {_FORM}") from None
    if not database or "@" in parts.path or parts.fragment or not parts.hostname:
        raise InvalidJobError(f"the MySQL URL cannot be read: {_FORM}")
    query = dict(parse_qsl(parts.query, keep_blank_values=True))
    for name in query.keys() - {*_READ, *_WITHOUT_EFFECT.split()}:
        shown = "that it has" if "password" in query or "@" in parts.query else repr(name)
        raise UnsupportedError(f"headrace does not support a parameter {shown} in a MySQL URL")
    return {
        "host": parts.hostname,
        "port": port,
        "database": database,
        "user": user or query.get("user") or unquote(parts.username or "") or None,
        "password": password or query.get("password") or unquote(parts.password or ""),
        "tls": _tls_mode(query),
        "authority": query.get("sslCa"),
    }


def _tls_mode(query: dict[str, str]) -> str:
    older = {"true": "REQUIRED", "false": "DISABLED"}.get(query.get("useSSL", "").lower())
    if query.get("requireSSL", "").lower() == "true":
        older = "REQUIRED"
    usual = "VERIFY_IDENTITY" if "sslCa" in query else older or "PREFERRED"
    if (mode := query.get("sslMode", usual).upper()) not in _TLS_MODES:
        raise InvalidJobError(f"the sslMode in the MySQL URL is none of {', '.join(_TLS_MODES)}")
    return mode
