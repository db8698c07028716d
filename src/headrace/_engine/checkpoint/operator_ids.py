"""How the id of an operator without a `uid` is spelled. It is part of the format."""

from zlib import crc32

UID_PREFIX = "uid:"


def stem_of(kind: str, has_state: bool, upstream: list[list[str]]) -> str:
    """An id less its number. `upstream` has the nearest stateful operators of each input."""
    place = " ".join([str(has_state), *map(",".join, upstream)])
    return f"{kind}:{crc32(place.encode()):08x}"


def uid_in(operator_id: str) -> str | None:
    return operator_id.removeprefix(UID_PREFIX) if operator_id.startswith(UID_PREFIX) else None
