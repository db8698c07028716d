"""Who may use a job's web server.

There are no cookies, so a page on another site has nothing to ride on but the user's place in the
network. It is known by the headers that browsers add, or by the name under which it came.
"""

import hmac
import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def refusal(
    method: str, headers: Mapping[str, str], token: str, is_page: bool
) -> tuple[int, str] | None:
    """The status and the reason, if the request is refused. The page's own files hold no secret."""
    host = headers.get("Host", "")
    # Another site can point a name of its own at 127.0.0.1, and is then the same origin.
    if not token and not is_loopback(_hostname(host)):
        return 403, "without rest.token, the job answers only to localhost or a loopback address"
    if is_page:
        return None
    is_foreign = headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
    if is_foreign or headers.get("Origin", f"//{host}").partition("//")[2] != host:
        return 403, "requests from other sites are refused"
    given = headers.get("Authorization", "").encode(errors="replace")
    if token and not hmac.compare_digest(given, f"Bearer {token}".encode()):
        return 401, "this needs the job's rest.token, in the header 'Authorization: Bearer TOKEN'"
    # No form can send JSON, and no script on another site can without asking first.
    if method == "POST" and headers.get("Content-Type", "").partition(";")[0] != "application/json":
        return 415, "the request must be application/json"
    return None


def _hostname(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
