"""Versioned JSON files that show any change to their bytes."""

import json
from typing import Any
from zlib import crc32

from headrace._engine.core.errors import RestoreError

FORMAT_VERSION = 4
_OLDEST_VERSION = 3


class DamagedFileError(RestoreError):
    def __init__(self, path: str, problem: str) -> None:
        super().__init__(f"{path} {problem}")


def _canonical(value: Any) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def _envelope(content: dict[str, Any]) -> bytes:
    return _canonical({"content": content, "crc32": crc32(_canonical(content))}) + b"\n"


def seal(content: dict[str, Any]) -> bytes:
    return _envelope({**content, "format": FORMAT_VERSION})


def unseal(data: bytes, path: str) -> dict[str, Any]:
    return unseal_with_format(data, path)[0]


def unseal_with_format(data: bytes, path: str) -> tuple[dict[str, Any], int]:
    try:
        content: dict[str, Any] = json.loads(data)["content"]
        intact = _envelope(content) == data
    except (ValueError, KeyError, TypeError):
        intact = False
    if not intact:
        raise DamagedFileError(path, "is damaged: it does not match its checksum")
    if (version := content.pop("format")) > FORMAT_VERSION:
        raise RestoreError(
            f"{path} has format {version}, and this release of headrace reads up to "
            f"{FORMAT_VERSION}: upgrade headrace"
        )
    if version < _OLDEST_VERSION:
        raise RestoreError(f"{path} has format {version}, which no release of headrace reads")
    return content, version
