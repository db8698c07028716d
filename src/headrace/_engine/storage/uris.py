"""From a path or URI, as a user writes it, to a file system."""

import os
import posixpath
import re
from collections.abc import Callable
from urllib.parse import unquote

from headrace._engine.core.errors import InvalidJobError, UnsupportedError
from headrace._engine.core.secrets import had_secrets, path_without_secrets
from headrace._engine.storage import keys
from headrace._engine.storage.base import Storage
from headrace._engine.storage.local import LocalStorage


def _hdfs() -> Storage:
    from headrace._engine.storage.hdfs import HdfsStorage

    return keys.shared(HdfsStorage)


def _s3() -> Storage:
    from headrace._engine.storage.s3 import S3Storage

    return keys.shared(S3Storage)


SCHEMES: dict[str, Callable[[], Storage]] = {"hdfs": _hdfs, "s3": _s3}
"""File systems besides the local one. They take whole URIs as their paths."""

_SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]*)://")
_FILE_PREFIX = re.compile(r"file:(//localhost(?=/)|//)?", re.IGNORECASE)
_HDFS = re.compile(r"hdfs:(?://([^/]*)|(?=/))(.*)", re.IGNORECASE | re.DOTALL)
_S3 = re.compile(r"s3[ap]?://([^/]*@)?([^/]*)(.*)", re.IGNORECASE | re.DOTALL)
_CREDENTIALS = "s3://***@"


def absolute(uri: str | os.PathLike[str]) -> str:
    """The one spelling of a location: a plain absolute path for local files."""
    text = path_without_secrets(os.fspath(uri))
    if prefix := _FILE_PREFIX.match(text):
        return os.path.abspath(unquote(text[prefix.end() :]))
    if parts := _HDFS.fullmatch(text):
        return f"hdfs://{parts[1] or ''}{_tidy(parts[2])}"
    if parts := _S3.fullmatch(text):
        return f"{_CREDENTIALS if parts[1] else 's3://'}{parts[2]}{_tidy(parts[3])}"
    return text.rstrip("/") if _SCHEME.match(text) else os.path.abspath(text)


def _tidy(path: str) -> str:
    return posixpath.normpath(f"/{path.lstrip('/')}").rstrip("/")


def storage_for(path: str) -> Storage:
    """The file system of a path that `absolute` returned."""
    scheme = _SCHEME.match(path)
    if scheme is None:
        return LocalStorage()
    if had_secrets(path):
        advice = (
            "Set s3.access-key and s3.secret-key instead" if scheme[1] == "s3" else "Remove them"
        )
        raise InvalidJobError(
            f"{path}: credentials in a path would end up in logs and checkpoints. {advice}"
        )
    if scheme[1] not in SCHEMES:
        raise UnsupportedError(
            f"{path}: {scheme[0]} is not supported; use a local path, file://, hdfs:// or s3://"
        )
    return SCHEMES[scheme[1]]()
