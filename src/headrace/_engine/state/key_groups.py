"""From a key to the subtask that owns it. All of this is part of the checkpoint format.

A key hashes to one of `SLOTS` slots, a slot lies in a key group, and each subtask owns a range of
key groups. Keys that are equal in Python have one slot, in any process and any release. The hash
is cheap enough to write into a generated loop: for a whole number it is the remainder alone.
"""

import dataclasses
import datetime
import math
from collections.abc import Iterable
from enum import Enum, Flag
from functools import cache
from operator import index
from typing import Any
from zlib import crc32

from headrace._engine.core.arguments import describe
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.row import Row
from headrace._engine.state.copying import isolate
from headrace._engine.state.importing import is_importable

SLOTS = 32749  # a prime, so that keys with a common factor still spread
DEFAULT_KEY_GROUPS = 128
MAX_KEY_GROUPS = 32768

_STRIDE = 20240  # SLOTS over the golden ratio: neighbouring slots land far apart
_EPOCH = datetime.datetime(1970, 1, 1)
_MICROSECOND = datetime.timedelta(microseconds=1)


def slot_of(key: Any) -> int:
    """Raises BadRecordError for a key whose identity could not survive a restart."""
    if isinstance(key, str):
        return crc32(key.encode("utf-8", "surrogatepass")) % SLOTS
    if isinstance(key, int):
        return key % SLOTS
    if isinstance(key, tuple):
        return _combine(key)
    if isinstance(key, bytes):
        return crc32(key) % SLOTS
    if key is None:
        return 0
    if hasattr(key, "as_integer_ratio"):
        return _slot_of_number(key)
    if isinstance(key, Row):
        return _combine(key if key._fields is None else (key[n] for n in sorted(key._fields)))
    if isinstance(key, (datetime.date, datetime.time, datetime.timedelta)):
        return ordinal(key) % SLOTS
    if isinstance(key, Enum):
        return slot_of(name_of_member(key))
    if isinstance(key, frozenset):
        return sum(map(slot_of, key)) % SLOTS
    return _slot_of_object(key)


def slots_of(keys: list[Any]) -> list[int]:
    """`slot_of` for each key, without a call for each if all are ints or all are ASCII."""
    kinds = set(map(type, keys))
    if kinds == {int}:
        return [key % SLOTS for key in keys]
    if kinds == {str} and all(map(str.isascii, keys)):
        return [checksum % SLOTS for checksum in map(crc32, map(str.encode, keys))]
    return list(map(slot_of, keys))


def _combine(parts: Iterable[Any]) -> int:
    slot = 1
    for part in parts:
        slot = (slot * 1009 + slot_of(part)) % SLOTS
    return slot


def name_of_member(member: Enum) -> str | None:
    """A script's flag goes by the names of its bits, also if the combination has its own name."""
    if isinstance(member, Flag):
        kind = type(member)
        if member.name in kind.__members__ and not is_importable(kind):
            return "|".join(str(bit.name) for bit in member) or None
    return member.name


def _slot_of_number(key: Any) -> int:
    if key != key:
        raise BadRecordError("NaN cannot be a key, since it equals nothing, not even itself")
    if key in (math.inf, -math.inf):
        return 0
    numerator, denominator = key.as_integer_ratio()
    return slot_of(numerator if denominator == 1 else (numerator, denominator))


def ordinal(key: datetime.date | datetime.time | datetime.timedelta) -> int:
    if isinstance(key, datetime.timedelta):
        return key // _MICROSECOND
    if isinstance(key, datetime.time):
        naive = datetime.datetime.combine(_EPOCH, key, None)
    elif isinstance(key, datetime.datetime):
        naive = key.replace(tzinfo=None)
    else:
        return key.toordinal()
    return (naive - _EPOCH - (key.utcoffset() or datetime.timedelta())) // _MICROSECOND


def _slot_of_object(key: Any) -> int:
    kind: Any = type(key)
    if kind.__hash__ not in (None, object.__hash__):
        if dataclasses.is_dataclass(key):
            return _combine(getattr(key, f.name) for f in dataclasses.fields(key) if f.compare)
        if hasattr(key, "__index__"):
            return index(key) % SLOTS
        if kind.__module__ in ("uuid", "ipaddress", "numpy") and hasattr(key, "__int__"):
            return int(key) % SLOTS
    raise BadRecordError(
        f"{describe(key)} cannot be a key. Keys are numbers, text, bytes, None, dates and times, "
        "UUIDs or enums, or tuples, Rows, frozen sets or frozen dataclasses of those"
    )


def checked_key(key: Any) -> Any:
    """`key`, fit to be kept in state. Refuses what routing would, also where there is none."""
    if type(key) is tuple:
        for part in key:
            if type(part) is not str and type(part) is not int:
                break
        else:
            return key
    slot_of(key)
    return isolate(key)


@cache
def groups_by_slot(key_groups: int) -> list[int]:
    return [slot * _STRIDE % SLOTS * key_groups // SLOTS for slot in range(SLOTS)]


def owner_of(group: int, parallelism: int, key_groups: int) -> int:
    return group * parallelism // key_groups


def groups_of(subtask: int, parallelism: int, key_groups: int) -> range:
    first, end = (-(-n * key_groups // parallelism) for n in (subtask, subtask + 1))
    return range(first, end)
