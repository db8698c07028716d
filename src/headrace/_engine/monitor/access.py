"""Who may use a job's web server.

Every request needs the job's token, but for `/metrics` on loopback. The token is never a cookie,
since a browser would send that to every other port of the machine, and on behalf of other sites.
"""

import hmac
import ipaddress
import secrets
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from headrace._engine.core.errors import InvalidJobError

_MIN_TOKEN_LENGTH = 16

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Token(NamedTuple):
    """A token that the user has chosen outlasts the server, so it is never printed."""

    secret: str
    is_chosen: bool


def token_from(chosen: str) -> Token:
    """The token that `rest.token` gives, or a new one if that is empty."""
    if chosen and not (len(chosen) >= _MIN_TOKEN_LENGTH and all("!" <= c <= "~" for c in chosen)):
        raise InvalidJobError(
            f"rest.token must have at least {_MIN_TOKEN_LENGTH} ASCII characters, and no spaces"
        )
    return Token(chosen or secrets.token_hex(24), bool(chosen))


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_local(peer: str, headers: Mapping[str, str]) -> bool:
    """Another site can point a name of its own at 127.0.0.1, so the name must be local too."""
    return is_loopback(peer) and is_loopback(_hostname(headers.get("Host", "")))


def has_token(headers: Mapping[str, str], in_address: str, token: str) -> bool:
    """Either place will do: a proxy in front of the job may use the header for its own ends."""
    given = in_address.strip(), headers.get("Authorization", "").removeprefix("Bearer ")
    return any(hmac.compare_digest(each.encode(errors="replace"), token.encode()) for each in given)


def refusal(method: str, headers: Mapping[str, str]) -> tuple[int, str] | None:
    """The status and the reason, if a page on another site may have made the request."""
    host = headers.get("Host", "")
    is_foreign = headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
    if is_foreign or headers.get("Origin", f"//{host}").partition("//")[2] != host:
        return 403, "requests from other sites are refused"
    # No form can send JSON, and no script on another site can without asking first.
    if method == "POST" and headers.get("Content-Type", "").partition(";")[0] != "application/json":
        return 415, "the request must be application/json"
    return None


def _hostname(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
