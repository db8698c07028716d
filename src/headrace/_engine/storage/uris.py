"""From a path or URI, as a user writes it, to a file system."""

import os
import re
from collections.abc import Callable
from urllib.parse import unquote

from headrace._engine.core.errors import UnsupportedError
from headrace._engine.storage.base import Storage
from headrace._engine.storage.local import LocalStorage

SCHEMES: dict[str, Callable[[], Storage]] = {}
"""File systems besides the local one. They take whole URIs as their paths."""

_SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]*)://")
_FILE_PREFIX = re.compile(r"file:(//localhost(?=/)|//)?", re.IGNORECASE)


def absolute(uri: str | os.PathLike[str]) -> str:
    """The one spelling of a location: a plain absolute path for local files."""
    text = os.fspath(uri)
    if prefix := _FILE_PREFIX.match(text):
        return os.path.abspath(unquote(text[prefix.end() :]))
    return text.rstrip("/") if _SCHEME.match(text) else os.path.abspath(text)


def storage_for(path: str) -> Storage:
    """The file system of a path that `absolute` returned."""
    scheme = _SCHEME.match(path)
    if scheme is None:
        return LocalStorage()
    if scheme[1] not in SCHEMES:
        raise UnsupportedError(f"{path}: {scheme[0]} is not supported; use a local path or file://")
    return SCHEMES[scheme[1]]()
