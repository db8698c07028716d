"""Takes passwords out of addresses, so that those can be shown and saved.

People write passwords without escaping them, so one may hold any character. Where the end of a
password is not certain, more is hidden rather than less.
"""

import re

_HIDDEN = "***"
_SCHEMES = r"\s*((?:[a-z][\w+.-]*:)+)/+"
_URL = re.compile(rf"(?!file:){_SCHEMES}", re.IGNORECASE)
# A host with a port also has a colon, and its path may have an "@".
_LOGIN = re.compile(rf"\A(?:{_SCHEMES})?+[^/:\[]*:(?!\d+(?:/|\Z)).*@", re.IGNORECASE | re.DOTALL)
_PARAMETER = re.compile(
    r"([?&;][\w.-]*(?:password|passwd|pwd|secret|token|key|sig|signature|credential)\s*=).*",
    re.IGNORECASE | re.DOTALL,
)


def without_secrets(address: str) -> str:
    """The address with `***` for a user and password, and for all after a secret parameter."""
    return _PARAMETER.sub(rf"\1{_HIDDEN}", _without_login(address))


def _without_login(address: str) -> str:
    if not (login := _LOGIN.match(address)):
        return address
    # The "@" may belong to a password among the parameters, and the rest of that must not show.
    rest = "" if _PARAMETER.search(login[0]) else address[login.end() :]
    return f"{f'{login[1]}//' if login[1] else ''}{_HIDDEN}@{rest}"


def path_without_secrets(path: str) -> str:
    """As `without_secrets`, but a local path stays as it is, whatever characters it has."""
    return without_secrets(path) if _URL.match(path) else path


def had_secrets(path: str) -> bool:
    """Whether `path_without_secrets` has hidden a part of this path."""
    return bool(_URL.match(path)) and (f"//{_HIDDEN}@" in path or f"={_HIDDEN}" in path)
