"""Reading the bytes of typed state as Python objects, with no compiler and no job.

A *description* is JSON that says what a value is, and so how its bytes are laid out. Each becomes a
*reader*: a function that takes the bytes and a position, and returns a value and the next position.
docs/checkpoint-format.md lists the descriptions.

An instance of one of the job's classes is first made as a *proxy*, which pickles as the instance
did. Loading that pickle with the caller's `loads` gives the real thing. So a changed class is
fitted or migrated, and a missing one gets a stand-in, by the very code that does so for pickles.
"""

import copyreg
import struct
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from headrace._engine.core.row import make_row
from headrace._engine.state import word_values
from headrace._engine.state.layouts import ABSENT
from headrace._engine.state.serializer import Serializer

Description = Any
Reader = Callable[[bytes, int], tuple[Any, int]]

FACTORIES: dict[str, type] = {
    kind.__name__: kind for kind in (int, float, bool, str, list, set, dict, Counter, Decimal)
}
"""What a `defaultdict` may make its missing values with."""

_unpack_float = struct.Struct("<d").unpack_from


def varint(number: int) -> bytes:
    """Seven bits in each byte, the lowest first. All but the last byte have their top bit set."""
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def _read_count(data: bytes, at: int) -> tuple[int, int]:
    if (number := data[at]) < 0x80:
        return number, at + 1
    number &= 0x7F
    for shift in range(7, 64, 7):
        at += 1
        number |= (data[at] & 0x7F) << shift
        if data[at] < 0x80:
            return number, at + 1
    raise ValueError("a number has more than 64 bits")


def _read_int(data: bytes, at: int) -> tuple[int, int]:
    number, at = _read_count(data, at)
    return number >> 1 ^ -(number & 1), at


def _read_bytes(data: bytes, at: int) -> tuple[bytes, int]:
    size, at = _read_count(data, at)
    return data[at : at + size], at + size


def _read_str(data: bytes, at: int) -> tuple[str, int]:
    size, at = _read_count(data, at)
    return data[at : at + size].decode(), at + size


def _constant(value: Any) -> Reader:
    return lambda data, at: (value, at)


def _made(make: Callable[[Any], Any], read: Reader) -> Reader:
    def read_and_make(data: bytes, at: int) -> tuple[Any, int]:
        value, at = read(data, at)
        return make(value), at

    return read_and_make


def _in_turn(make: Callable[[list[Any]], Any], readers: Sequence[Reader]) -> Reader:
    def read_all(data: bytes, at: int) -> tuple[Any, int]:
        values = []
        for read in readers:
            value, at = read(data, at)
            values.append(value)
        return make(values), at

    return read_all


def _repeated(read: Reader) -> Reader:
    def read_list(data: bytes, at: int) -> tuple[list[Any], int]:
        count, at = _read_count(data, at)
        values = []
        for _ in range(count):
            value, at = read(data, at)
            values.append(value)
        return values, at

    return read_list


_ATOMS: dict[str, Reader] = {
    "int": _read_int,
    "float": lambda data, at: (_unpack_float(data, at)[0], at + 8),
    "bool": lambda data, at: ((False, True)[data[at]], at + 1),
    "str": _read_str,
    "bytes": _read_bytes,
    "none": _constant(None),
    "absent": _constant(ABSENT),
    "date": _made(word_values.make_date, _read_int),
    "timedelta": _made(word_values.make_timedelta, _read_int),
    "datetime": _made(word_values.make_datetime, _in_turn(tuple, [_read_int] * 2)),
    "decimal": _made(word_values.make_decimal, _in_turn(tuple, [_read_int] * 3)),
}


class _Proxy:
    """Pickles as an instance of the class for which its own class stands."""

    __slots__ = ("_arguments", "_state")

    def __init__(self, arguments: Sequence[Any], state: Any = None) -> None:
        self._arguments, self._state = arguments, state

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return copyreg.__newobj__, (type(self), *self._arguments), self._state  # type: ignore[attr-defined]


class _MemberProxy(_Proxy):
    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return type(self), tuple(self._arguments)


class Readers:
    """Makes readers, and keeps the classes of the proxies that they give."""

    def __init__(self) -> None:
        self._proxies: dict[str, type] = {}

    def without_proxies(self, values: Any, loads: Callable[[bytes], Any]) -> Any:
        return loads(Serializer(self._proxies).dumps(values)) if self._proxies else values

    def reader(self, description: Description) -> Reader:
        """Raises ValueError for what is no description."""
        match description:
            case str(atom) if atom in _ATOMS:
                return _ATOMS[atom]
            case {"type": "union", "of": list(alternatives)}:
                readers = [*map(self.reader, alternatives)]
                return lambda data, at: readers[data[at]](data, at + 1)
            case {"type": "zone", "zone": str(zone)}:
                return _constant(ZoneInfo(zone))
            case {"type": "zoned datetime", "zone": str(zone)}:
                make = partial(word_values.make_zoned, ZoneInfo(zone))
                return _made(make, _in_turn(tuple, [_read_int] * 3))
            case {"type": "member", "class": str(name), "value": value}:
                return _constant(self._proxy(name, _MemberProxy)([value]))
            case {"item": item}:
                return _made(_collection_maker(description), _repeated(self.reader(item)))
            case {"items": list(items)}:
                return _in_turn(self._struct_maker(description), [*map(self.reader, items)])
        raise ValueError(f"the type {description!r} is not known")

    def _proxy(self, name: str, base: type = _Proxy) -> Any:
        if name not in self._proxies:
            self._proxies[name] = type(name, (base,), {})
        return self._proxies[name]

    def _struct_maker(self, description: Description) -> Callable[[list[Any]], Any]:
        def by_name(values: list[Any]) -> dict[str, Any]:
            return dict(zip(description["names"], values, strict=True))

        match description:
            case {"type": "tuple"}:
                return tuple
            case {"type": "fixed list"}:
                return list
            case {"type": "deque"}:  # a list and its maxlen
                return lambda values: deque(*values)
            case {"type": "fixed dict"}:
                return lambda values: {n: v for n, v in by_name(values).items() if v is not ABSENT}
            case {"type": "row", "names": names}:
                return lambda values: make_row(values, names)
            case {"type": "named tuple", "class": str(name)}:
                return self._proxy(name)  # type: ignore[no-any-return]
            case {"type": "object", "class": str(name), "state": "dict" | "slots" | "list" as form}:
                proxy = self._proxy(name)
                if form == "list":
                    return lambda values: proxy((), values or None)
                if form == "dict":
                    return lambda values: proxy((), by_name(values) or None)
                return lambda values: proxy((), (None, by_name(values)) if values else None)
        raise ValueError(f"the type {description!r} is not known")


def _collection_maker(description: Description) -> Callable[[list[Any]], Any]:
    match description:
        case {"type": "list"}:
            return lambda items: items
        case {"type": "dict"}:
            return dict
        case {"type": "set"}:
            return lambda pairs: {member for member, _ in pairs}
        case {"type": "counter"}:
            return lambda pairs: Counter(dict(pairs))
        case {"type": "defaultdict", "factory": str(factory)} if factory in FACTORIES:
            return partial(defaultdict, FACTORIES[factory])
    raise ValueError(f"the type {description!r} is not known")
