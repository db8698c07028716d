"""From a URL to libpq's parameters. No error repeats the URL, which may hold a password."""

import re
from urllib.parse import parse_qsl

from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict

from headrace._engine.core.errors import InvalidJobError, UnsupportedError
from headrace._engine.core.secrets import without_secrets

_DEFAULTS = {
    "connect_timeout": "10",
    "fallback_application_name": "headrace",
    # A server that has vanished is noticed within a minute.
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
}
_FROM_JDBC = {
    "ApplicationName": "application_name",
    "channelBinding": "channel_binding",
    "connectTimeout": "connect_timeout",
    "gssEncMode": "gssencmode",
    "kerberosServerName": "krbsrvname",
    "loginTimeout": "connect_timeout",
}
_SAME_IN_JDBC = "options password sslcert sslkey sslmode sslpassword sslrootcert user"
_JDBC_WITHOUT_EFFECT = """
    assumeMinServerVersion binaryTransfer characterEncoding charSet defaultRowFetchSize loggerLevel
    preparedStatementCacheQueries preparedStatementCacheSizeMiB prepareThreshold
    reWriteBatchedInserts socketTimeout stringtype tcpKeepAlive useUnicode
"""
# Safe to name in an error, unlike other words, which may be pieces of a password.
_OTHERS_IN_JDBC = """
    adaptiveFetch allowEncodingChanges authenticationPluginClassName autosave cancelSignalTimeout
    escapeSyntaxCallMode gsslib hostRecheckSeconds jaasApplicationName jaasLogin loadBalanceHosts
    preferQueryMode protocolVersion readOnly readOnlyMode replication socketFactory sslfactory
    sslfactoryarg sslhostnameverifier sslpasswordcallback targetServerType useSSL
"""
_SECRETS = "password", "sslpassword", "oauth_client_secret"
_ENCODE = "Percent-encode any '@', '/', '?' or '&' in the user or password, or pass those apart"
_SERVER_TYPES = {
    "any": "any",
    "master": "primary",
    "preferPrimary": "primary",
    "primary": "primary",
}


def connection_parameters(url: str, user: str | None, password: str | None) -> dict[str, str]:
    given = _parse_jdbc(url) if url.startswith("jdbc:") else _parse(url)
    for key, value in given.items():
        # The server and libpq repeat these values in their errors.
        if key not in _SECRETS and without_secrets(value) != value:
            raise InvalidJobError(
                f"the {key} in the Postgres URL seems to hold a password. A URL has '?' before its "
                "parameters and '&' between them, and a connection string has spaces"
            )
    if not re.fullmatch(r"[\d,\s]*", given.get("port", "")):
        raise InvalidJobError(f"the port in the Postgres URL is not a number. {_ENCODE}")
    login = {key: value for key, value in [("user", user), ("password", password)] if value}
    return {**_DEFAULTS, **given, **login, "client_encoding": "UTF8"}


def _parse(url: str) -> dict[str, str]:
    # libpq would take the rest of such a password for a host or a port, and then print it.
    if re.match(r"postgres(ql)?://[^@/]*[@/][^?]*@", url):
        raise InvalidJobError(f"the Postgres URL has a stray '@'. {_ENCODE}")
    try:
        return {key: str(value) for key, value in conninfo_to_dict(url).items()}
    except ProgrammingError as error:
        unknown = re.search(r'invalid URI query parameter: "(\w+)"', str(error))
        why = "it must look like postgresql://user:password@host:5432/db"
        if unknown and _can_be_named(unknown[1], url):
            why = unknown[0]
        raise InvalidJobError(f"the Postgres URL cannot be read: {why}") from None


def _can_be_named(parameter: str, url: str) -> bool:
    """Whether it cannot be the rest of a password that has an unescaped '&' or '?'."""
    query = url.partition("?")[2]
    is_clear = "@" not in query and f"&{parameter}=" in without_secrets(f"&{query}")
    return is_clear or parameter in _OTHERS_IN_JDBC.split()


def _parse_jdbc(url: str) -> dict[str, str]:
    address, _, query = url.partition("?")
    driver, _, rest = address.removeprefix("jdbc:").partition(":")
    if driver != "postgresql":
        name = re.split(r"\W", driver)[0]
        raise UnsupportedError(
            f"headrace supports URLs of Postgres, MySQL and MariaDB, not jdbc:{name}:. For another "
            "database, subclass Sink in headrace.datastream.connectors.base."
        )
    location = rest if rest.startswith("//") else f"///{rest.lstrip('/')}"
    parameters = {"host": "localhost", **_parse(f"postgresql:{location}")}
    search_path = ""
    for key, value in parse_qsl(query, keep_blank_values=True):
        if key in _FROM_JDBC or key in _SAME_IN_JDBC.split():
            parameters[_FROM_JDBC.get(key, key)] = value
        elif key == "ssl":
            if value.lower() != "false":
                parameters.setdefault("sslmode", "verify-full")
        elif key == "currentSchema":
            search_path = " -c search_path=" + re.sub(r"([\\\s])", r"\\\1", value)
        elif key == "targetServerType" and value in _SERVER_TYPES:
            parameters["target_session_attrs"] = _SERVER_TYPES[value]
        elif key not in _JDBC_WITHOUT_EFFECT.split():
            raise UnsupportedError(
                f"headrace does not support the JDBC parameter {key!r}"
                if _can_be_named(key, url)
                else f"the Postgres URL has an unknown parameter after a password. {_ENCODE}"
            )
    if search_path:
        parameters["options"] = parameters.get("options", "") + search_path
    return parameters
