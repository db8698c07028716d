"""Flink's `security.*` keys that headrace cannot honour. A job that relies on one is refused.

No message shows a value, since many of them are passwords.
"""

from fnmatch import fnmatchcase

from headrace._engine.core import options
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.settings import Settings, suggestion_for

_ALL_TLS = "security.ssl.enabled"
_REST_TLS = "security.ssl.rest.enabled"
_CLIENT_CERTIFICATES = "security.ssl.rest.authentication-enabled"
_TICKET_CACHE = "security.kerberos.login.use-ticket-cache"
_PROTOCOL = "security.ssl.protocol"

# These say how TLS is done, and so matter only where it is switched on.
_STORES = "keystore* truststore* key-password cert.fingerprint"
_INTERNAL_DETAILS = [
    *(f"security.ssl.{scope}{name}" for scope in ("", "internal.") for name in _STORES.split()),
    "security.ssl.algorithms",
    _PROTOCOL,
]
_REST_DETAILS = [f"security.ssl.rest.{name}" for name in _STORES.split()]
_KERBEROS = ["security.kerberos.*", "security.keytab", "security.principal"]


def check_security(settings: Settings) -> None:
    """Refuse what the job asks of any executor. Only Ray has connections for internal TLS."""
    for key in settings.security_keys:
        if key == _TICKET_CACHE and _is_on(settings, key):
            continue
        if _is_among(key, _KERBEROS):
            raise InvalidJobError(
                f"{key} is not supported. Remove it, and give each node a Kerberos ticket with "
                "kinit, or a keytab in the variable KRB5_CLIENT_KTNAME"
            )
        switches = [_ALL_TLS, _REST_TLS, _CLIENT_CERTIFICATES]
        if not _is_among(key, [*switches, *_INTERNAL_DETAILS, *_REST_DETAILS]):
            raise InvalidJobError(
                f"{key} is not supported, so it would protect nothing.{suggestion_for(key)}"
            )
    rest_tls = _REST_TLS if _REST_TLS in settings.security_keys else _ALL_TLS
    for key in rest_tls, _CLIENT_CERTIFICATES:
        if _is_on(settings, key) and settings[options.REST_PORT] >= 0:
            raise InvalidJobError(
                f"{key} asks for TLS on the dashboard, which has none. Run without --web and "
                "rest.port, or set the key to false and put a tunnel or a proxy in front of it"
            )


def wants_internal_tls(settings: Settings) -> bool:
    """Raises if TLS between the job's processes is asked for in a way that cannot be honoured."""
    is_wanted = (
        settings[options.TLS] if settings.is_set(options.TLS) else _is_on(settings, _ALL_TLS)
    )
    for key, value in settings.security_keys.items() if is_wanted else ():
        if _is_among(key, _INTERNAL_DETAILS) and (key, value) != (_PROTOCOL, "TLSv1.3"):
            raise InvalidJobError(
                f"{key} is not supported. Remove it: the job's connections use TLS 1.3, with the "
                f"PEM files in {options.TLS_CERTIFICATE.key} and {options.TLS_AUTHORITY.key}"
            )
    return is_wanted


def _is_on(settings: Settings, key: str) -> bool:
    """A value that cannot be read counts as true, so that a slip never switches TLS off."""
    return settings.security_keys.get(key, "false").lower() != "false"


def _is_among(key: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(key, pattern) for pattern in patterns)
