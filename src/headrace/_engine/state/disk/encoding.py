"""Keys and values as RocksDB's bytes. All of this is part of the checkpoint format.

A row's key is a prefix of ten bytes and a rest. The prefix is the key group, then the id of a table
or of a part, which holds some of a large list or map. Equal keys have equal bytes, which pickle
does not promise. Those bytes cannot be read back, so a row's value has the key too.
"""

import copyreg
import dataclasses
import datetime
import io
import math
import os
import pickle
import uuid
from collections.abc import Iterable
from enum import Enum
from functools import lru_cache
from hashlib import blake2b
from operator import index
from typing import Any

from headrace._engine.core.arguments import shorten
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.row import Row
from headrace._engine.state.class_table import is_scripts
from headrace._engine.state.key_groups import ordinal
from headrace._engine.state.serializer import PROTOCOL, Serializer
from headrace._engine.state.tables import unpicklable

PREFIX_BYTES = 10
MAX_BYTES = 2**31
CATALOG_KEY = b"\xff" * PREFIX_BYTES
_PLAIN = frozenset({int, float, str, bytes, bool, type(None)})
_TIME_OFFSET = 2**64


def group_prefix(group: int) -> bytes:
    return group.to_bytes(2)


def table_id(name: str, pane: Any) -> bytes:
    return blake2b(canonical((name, pane)), digest_size=PREFIX_BYTES - 2).digest()


def new_part(group: bytes) -> bytes:
    """Random, so that parts from several subtasks can meet in one database."""
    return group + os.urandom(PREFIX_BYTES - 2)


def sortable_time(timestamp: int) -> bytes:
    """Times far past the ends of a 64-bit clock sort as one."""
    return (min(max(timestamp, -_TIME_OFFSET), _TIME_OFFSET) + _TIME_OFFSET).to_bytes(9)


def canonical(key: Any) -> bytes:
    if isinstance(key, int):
        return b"i%x;" % key
    if isinstance(key, str):
        data = key.encode("utf-8", "surrogatepass")
        return b"s%d:%b" % (len(data), data)
    if isinstance(key, tuple):
        return _sequence(b"", key)
    if isinstance(key, bytes):
        return b"b%d:%b" % (len(key), key)
    if key is None:
        return b"n"
    if isinstance(key, type):
        return _class(key)
    if hasattr(key, "as_integer_ratio"):
        return _number(key)
    if isinstance(key, Row):
        fields = key._values if key._fields is None else sorted(key.as_dict().items())
        return _sequence(b"r%d%d" % (key._row_kind.value, key._fields is not None), fields)
    if isinstance(key, (datetime.date, datetime.time, datetime.timedelta)):
        return _moment(key)
    if isinstance(key, (frozenset, set, dict)):
        members = key.items() if isinstance(key, dict) else key
        return b"{%b}" % b"".join(sorted(map(canonical, members)))
    if isinstance(key, list):
        return _sequence(b"l", key)
    return _object(key)


def _sequence(tag: bytes, items: Iterable[Any]) -> bytes:
    return b"%b(%b)" % (tag, b"".join(map(canonical, items)))


def _number(key: Any) -> bytes:
    if key != key or key in (math.inf, -math.inf):
        return b"f%r;" % float(key)
    numerator, denominator = key.as_integer_ratio()
    return b"i%x;" % numerator if denominator == 1 else b"q%x/%x;" % (numerator, denominator)


def _moment(key: Any) -> bytes:
    kinds = datetime.datetime, datetime.date, datetime.time, datetime.timedelta
    kind = next(number for number, each in enumerate(kinds) if isinstance(key, each))
    is_aware = hasattr(key, "utcoffset") and key.utcoffset() is not None
    nanoseconds = getattr(key, "nanosecond", 0) or getattr(key, "nanoseconds", 0)  # pandas
    return _sequence(b"t%d%d" % (kind, is_aware), (ordinal(key), nanoseconds))


@lru_cache(maxsize=1024)
def _class(kind: type) -> bytes:
    """Without the modules inside its package, which a library may rearrange.

    A script's class, unless it is an enum, also goes without the names of what it is nested in.
    """
    is_short = _is_scripts(kind) and not issubclass(kind, Enum)
    name = kind.__name__ if is_short else kind.__qualname__
    return b"c" + canonical(f"{kind.__module__.partition('.')[0]}:{name}")


_is_scripts = lru_cache(maxsize=1024)(is_scripts)


def _object(key: Any) -> bytes:
    kind: Any = type(key)
    if isinstance(key, Enum):
        parts: Any = [key.name or key.value]
    elif dataclasses.is_dataclass(key):
        parts = [getattr(key, field.name) for field in dataclasses.fields(key) if field.compare]
    elif kind.__module__ == "numpy":
        return canonical(key.item())
    elif hasattr(key, "__index__"):
        return canonical(index(key))
    elif isinstance(key, uuid.UUID):
        parts = [key.int]
    else:  # a window, or a map's key: what it pickles as is all that there is to go by
        reducer = copyreg.dispatch_table.get(kind)
        reduced = reducer(key) if reducer else key.__reduce_ex__(PROTOCOL)
        parts = [reduced] if isinstance(reduced, str) else reduced[1:3]
        if _is_scripts(kind) and kind.__getstate__ is object.__getstate__:
            parts = _with_slots_as_attributes(parts)
    return _sequence(_class(kind), parts)


def _with_slots_as_attributes(parts: Any) -> Any:
    """The format counts the slots of a script's class as part of its `__dict__` too."""
    match parts:
        case (arguments, (dict() | None as attributes, dict() as slots)):
            return arguments, ((attributes or {}) | slots, slots)
    return parts


class Codec:
    """Pickles one small value after another, for much less than a new pickler each would cost."""

    def __init__(self, serializer: Serializer) -> None:
        self._serializer = serializer
        self._renew()

    def _renew(self) -> None:
        self._buffer = io.BytesIO()
        self._pickler = self._serializer.pickler(self._buffer)

    def dumps(self, state: str, key: Any, value: Any) -> bytes:
        try:
            if type(value) in _PLAIN and type(key) in _PLAIN:
                data = pickle.dumps((key, value), PROTOCOL)
            else:
                data = self._dumps((key, value))
        except Exception as error:
            self._renew()
            raise unpicklable(state, [key, value], error) from None
        if len(data) > MAX_BYTES:
            raise too_large(state, key, len(data))
        return data

    def _dumps(self, row: Any) -> bytes:
        pickle.Pickler.dump(self._pickler, row)
        data = self._buffer.getvalue()
        if len(data) > 4096:  # a memo that has grown is slow to clear from then on
            self._renew()
        else:
            self._pickler.clear_memo()
            self._buffer.seek(0)
            self._buffer.truncate()
        return data

    def loads(self, data: bytes) -> Any:
        """`(key, value)`."""
        names_a_class = pickle.STACK_GLOBAL in data and b"_script_class" in data
        return self._serializer.loads(data) if names_a_class else pickle.loads(data)


def too_large(state: str, key: Any, size: int) -> BadRecordError:
    shown = shorten(key[:120] if isinstance(key, (str, bytes)) else key)
    return BadRecordError(
        f"the state {state!r} cannot take {size:,} bytes under the key {shown}: RocksDB holds at "
        f"most {MAX_BYTES:,} in one key or value. Split it over a ListState or a MapState, which "
        "have no limit"
    )
