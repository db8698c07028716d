"""Which keys are one key. All of this is part of the checkpoint format.

Keys that are equal in Python are one key, in any process and any release. Neither `hash` nor pickle
promises that, so each kind of key has two rules here, side by side:

- Its *slot*, a small hash that decides its key group. Equal keys have the same slot. For a whole
  number it is the remainder alone, which is cheap enough to write into a generated loop.
- Its *canonical* bytes, under which RocksDB keeps it. Keys have the same bytes exactly when they
  are equal. The bytes cannot be read back.

A map's keys and windows need bytes too, so some kinds have bytes and no slot. Compiled code repeats
the slots of the few kinds that it knows, in `native/stages/slots.py`.
"""

import copyreg
import dataclasses
import datetime
import math
import pickle
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator
from enum import Enum, Flag
from functools import lru_cache
from operator import index
from types import FunctionType
from typing import Any, NamedTuple, NoReturn
from zlib import crc32

from headrace._engine.core.arguments import describe
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.row import Row
from headrace._engine.state.class_table import is_scripts
from headrace._engine.state.copying import isolate
from headrace._engine.state.definitions import PROTOCOL
from headrace._engine.state.importing import is_importable

SLOTS = 32749  # a prime, so that keys with a common factor still spread
ZONED_DATETIME = b"t01("
"""How the canonical bytes of a datetime with a zone start."""

_EPOCH = datetime.datetime(1970, 1, 1)
_MICROSECOND = datetime.timedelta(microseconds=1)
_MOMENTS = datetime.datetime, datetime.date, datetime.time, datetime.timedelta


def slot_of(key: Any) -> int:
    """Raises BadRecordError for a key whose identity could not survive a restart."""
    cls: Any = type(key)
    if cls is str:
        return crc32(key.encode("utf-8", "surrogatepass")) % SLOTS
    return _kind_of(cls).slot(key)


def slots_of(keys: list[Any]) -> list[int]:
    """`slot_of` for each key, without a call for each if all are ints or all are ASCII."""
    classes = set(map(type, keys))
    if classes == {int}:
        return [key % SLOTS for key in keys]
    if classes == {str} and all(map(str.isascii, keys)):
        return [checksum % SLOTS for checksum in map(crc32, map(str.encode, keys))]
    return list(map(slot_of, keys))


def routing_slot(key: Any) -> int:
    """`slot_of` for a key that must meet all its equals in one subtask."""
    if type(key) is not str:
        require_standard_equality(key, "at a parallelism above 1")
    return slot_of(key)


def canonical(key: Any) -> bytes:
    cls: Any = type(key)
    return b"i%x;" % key if cls is int else _kind_of(cls).encode(key)


def canonicals(keys: list[Any]) -> list[bytes]:
    """`canonical` for each key, without a call for each if all are ints or all are ASCII."""
    classes = set(map(type, keys))
    if classes == {int}:
        return [b"i%x;" % key for key in keys]
    if classes == {str} and all(map(str.isascii, keys)):
        return [b"s%d:%b" % (len(key), key.encode()) for key in keys]
    return list(map(canonical, keys))


def checked_key(key: Any) -> Any:
    """`key`, fit to be kept in state. Refuses what has no slot, also where nothing is routed."""
    if type(key) is tuple:
        for part in key:
            if type(part) is not str and type(part) is not int:
                break
        else:
            return key
    _check(key)
    return isolate(key)


def _check(key: Any) -> None:
    cls: Any = type(key)
    kind = _kind_of(cls)
    if kind.parts is _no_parts or kind.slot is _refuse:
        kind.slot(key)
        if is_at_clock_change(key):
            _require_shared_zone(key)
    for part in kind.parts(key):
        if type(part) is not str and type(part) is not int:
            _check(part)


def parts_of(key: Any) -> Iterable[Any]:
    """What a tuple, a Row, a set or a dataclass is compared by. Other keys have no parts."""
    cls: Any = type(key)
    return _kind_of(cls).parts(key)


def all_parts(key: Any) -> Iterator[Any]:
    """The key, its parts, their parts and so on."""
    yield key
    for part in parts_of(key):
        yield from all_parts(part)


def require_standard_equality(key: Any, where: str) -> None:
    """A dict can ask a key's own `__eq__`. A slot and bytes can only go by its contents."""
    cls: Any = type(key)
    if cls is not tuple and _has_own_equality(cls):
        raise BadRecordError(
            f"{describe(key)} cannot be a key {where}, because {cls.__name__} has its own __eq__: "
            "keys are told apart by their contents there. Key by the values that it compares"
        )
    for part in key if cls is tuple else parts_of(key):
        if type(part) is not str and type(part) is not int:
            require_standard_equality(part, where)


@lru_cache(maxsize=1024)
def _has_own_equality(cls: type) -> bool:
    owner = next(base for base in cls.__mro__ if "__eq__" in vars(base))
    method = vars(owner)["__eq__"]
    if not isinstance(method, FunctionType):
        return False
    if dataclasses.is_dataclass(owner) and method.__code__.co_filename == "<string>":
        return _compared(owner) != _compared(cls)  # `dataclasses` wrote it, perhaps for a base
    package = str(method.__globals__.get("__name__")).partition(".")[0]
    return owner is not Row and package not in sys.stdlib_module_names


# The kinds of keys


def _no_parts(key: Any) -> Iterable[Any]:
    return ()


class _Kind(NamedTuple):
    slot: Callable[[Any], int]
    encode: Callable[[Any], bytes]
    parts: Callable[[Any], Iterable[Any]] = _no_parts


@lru_cache(maxsize=1024)
def _kind_of(cls: type) -> _Kind:
    """The order matters: an enum that is also a number or text is that number or text."""
    if issubclass(cls, str):
        return _Kind(lambda key: crc32(_utf8(key)) % SLOTS, _encode_text)
    if issubclass(cls, int):
        return _Kind(lambda key: int.__mod__(key, SLOTS), lambda key: b"i%x;" % key)
    if issubclass(cls, tuple):
        return _Kind(_combine, lambda key: _sequence(b"", key), iter)
    if issubclass(cls, bytes):
        return _Kind(lambda key: crc32(key) % SLOTS, lambda key: b"b%d:%b" % (len(key), key))
    if cls is type(None):
        return _Kind(lambda key: 0, lambda key: b"n")
    if issubclass(cls, type):
        return _Kind(_refuse, _encode_class)
    if hasattr(cls, "as_integer_ratio"):
        return _Kind(_slot_of_number, _encode_number)
    if issubclass(cls, Row):
        return _Kind(lambda key: _combine(_values_of_row(key)), _encode_row, _values_of_row)
    if issubclass(cls, _MOMENTS):
        return _Kind(lambda key: _ordinal(key) % SLOTS, _encode_moment)
    if issubclass(cls, Enum):
        return _Kind(
            lambda key: slot_of(name_of_member(key)),
            lambda key: _sequence(_encode_class(cls), [key.name or key.value]),
        )
    if issubclass(cls, frozenset):
        return _Kind(lambda key: sum(map(slot_of, key)) % SLOTS, _encode_set, iter)
    if issubclass(cls, (set, dict)):
        return _Kind(_refuse, _encode_set)
    if issubclass(cls, list):
        return _Kind(_refuse, lambda key: _sequence(b"l", key))
    kind = _kind_of_object(cls)
    return kind._replace(slot=_refuse) if cls.__hash__ in (None, object.__hash__) else kind


def _kind_of_object(cls: Any) -> _Kind:
    if dataclasses.is_dataclass(cls):
        names = _compared(cls)

        def fields(key: Any) -> list[Any]:
            return [getattr(key, name) for name in names]

        return _Kind(
            lambda key: _combine(fields(key)),
            lambda key: _sequence(_encode_class(cls), fields(key)),
            fields,
        )
    is_whole = cls.__module__ in ("uuid", "ipaddress", "numpy") and hasattr(cls, "__int__")
    slot: Callable[[Any], int] = (lambda key: int(key) % SLOTS) if is_whole else _refuse
    if cls.__module__ == "numpy":
        return _Kind(slot, lambda key: canonical(key.item()))
    if hasattr(cls, "__index__"):
        return _Kind(lambda key: index(key) % SLOTS, lambda key: canonical(index(key)))
    if issubclass(cls, uuid.UUID):
        return _Kind(slot, lambda key: _sequence(_encode_class(type(key)), [key.int]))
    return _Kind(slot, _encode_as_pickled)


def _refuse(key: Any) -> NoReturn:
    raise BadRecordError(
        f"{describe(key)} cannot be a key. Keys are numbers, text, bytes, None, dates and times, "
        "UUIDs or enums, or tuples, Rows, frozen sets or frozen dataclasses of those"
    )


def _combine(parts: Iterable[Any]) -> int:
    slot = 1
    for part in parts:
        slot = (slot * 1009 + (part if type(part) is int else slot_of(part))) % SLOTS
    return slot


def _sequence(tag: bytes, items: Iterable[Any]) -> bytes:
    return b"%b(%b)" % (tag, b"".join(map(canonical, items)))


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _encode_text(key: str) -> bytes:
    data = _utf8(key)
    return b"s%d:%b" % (len(data), data)


def _encode_set(key: Any) -> bytes:
    members = key.items() if isinstance(key, dict) else key
    return b"{%b}" % b"".join(sorted(map(canonical, members)))


def _slot_of_number(key: Any) -> int:
    if key != key:
        raise BadRecordError("NaN cannot be a key, since it equals nothing, not even itself")
    if key in (math.inf, -math.inf):
        return 0
    numerator, denominator = key.as_integer_ratio()
    return slot_of(numerator if denominator == 1 else (numerator, denominator))


def _encode_number(key: Any) -> bytes:
    if key != key or key in (math.inf, -math.inf):
        return b"f%r;" % float(key)
    numerator, denominator = key.as_integer_ratio()
    return b"i%x;" % numerator if denominator == 1 else b"q%x/%x;" % (numerator, denominator)


def _values_of_row(key: Row) -> Iterable[Any]:
    return key._values if key._fields is None else [key[name] for name in sorted(key._fields)]


def _encode_row(key: Row) -> bytes:
    fields = key._values if key._fields is None else sorted(key.as_dict().items())
    return _sequence(b"r%d%d" % (key._row_kind.value, key._fields is not None), fields)


def _compared(cls: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(cls) if field.compare]


def name_of_member(member: Enum) -> str | None:
    """A script's flag goes by the names of its bits, also if the combination has its own name."""
    if isinstance(member, Flag):
        kind = type(member)
        if member.name in kind.__members__ and not is_importable(kind):
            return "|".join(str(bit.name) for bit in member) or None
    return member.name


# Dates and times


def is_at_clock_change(key: Any) -> bool:
    """Whether it is a datetime in an hour that its zone repeats or skips.

    Python compares such a time by what the clock shows. So it equals the other pass of that hour,
    and no time of another zone. A class that compares instants, as pandas's does, has no such rule.
    """
    cls: Any = type(key)
    if cls.__eq__ is not datetime.datetime.__eq__ or key.tzinfo is None:
        return False
    is_fixed = type(key.tzinfo) is datetime.timezone
    return not is_fixed and key.utcoffset() != key.replace(fold=1 - key.fold).utcoffset()


def _ordinal(key: Any) -> int:
    if isinstance(key, datetime.timedelta):
        return key // _MICROSECOND
    if isinstance(key, datetime.time):
        naive = datetime.datetime.combine(_EPOCH, key, None)
    elif isinstance(key, datetime.datetime):
        if is_at_clock_change(key):
            key = key.replace(fold=0)
        naive = key.replace(tzinfo=None)
    else:
        return int(key.toordinal())
    return int((naive - _EPOCH - (key.utcoffset() or datetime.timedelta())) // _MICROSECOND)


def _require_shared_zone(key: Any) -> None:
    if pickle.loads(pickle.dumps(key.tzinfo, PROTOCOL)) is not key.tzinfo:
        raise BadRecordError(
            f"{describe(key)} cannot be a key. Its zone repeats or skips that hour, and Python "
            "finds such a time unequal to its own copy in a checkpoint unless the zone is a "
            "zoneinfo.ZoneInfo. Use one, or convert the key to UTC"
        )


def _encode_moment(key: Any) -> bytes:
    kind = next(number for number, each in enumerate(_MOMENTS) if isinstance(key, each))
    is_aware = hasattr(key, "utcoffset") and key.utcoffset() is not None
    nanoseconds = getattr(key, "nanosecond", 0) or getattr(key, "nanoseconds", 0)  # pandas
    zone = [str(key.tzinfo)] if is_at_clock_change(key) else []
    return _sequence(b"t%d%d" % (kind, is_aware), (_ordinal(key), nanoseconds, *zone))


# Classes


def _name_of_class(cls: type) -> bytes:
    """Without the modules inside its package, which a library may rearrange.

    A script's class, unless it is an enum, also goes without the names of what it is nested in.
    """
    is_short = _is_scripts(cls) and not issubclass(cls, Enum)
    name = cls.__name__ if is_short else cls.__qualname__
    return b"c" + canonical(f"{cls.__module__.partition('.')[0]}:{name}")


_encode_class: Callable[[Any], bytes] = lru_cache(maxsize=1024)(_name_of_class)
_is_scripts = lru_cache(maxsize=1024)(is_scripts)


def _encode_as_pickled(key: Any) -> bytes:
    """For a window, or a map's key: what it pickles as is all that there is to go by."""
    cls: Any = type(key)
    reducer = copyreg.dispatch_table.get(cls)
    reduced = reducer(key) if reducer else key.__reduce_ex__(PROTOCOL)
    parts: Any = [reduced] if isinstance(reduced, str) else reduced[1:3]
    if _is_scripts(cls) and cls.__getstate__ is object.__getstate__:
        parts = _with_slots_as_attributes(parts)
    return _sequence(_encode_class(cls), parts)


def _with_slots_as_attributes(parts: Any) -> Any:
    """The format counts the slots of a script's class as part of its `__dict__` too."""
    match parts:
        case (arguments, (dict() | None as attributes, dict() as slots)):
            return arguments, ((attributes or {}) | slots, slots)
    return parts
