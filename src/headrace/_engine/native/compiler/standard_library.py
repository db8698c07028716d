"""Parts of `csv`, `base64`, `struct`, `ipaddress`, `uuid` and `time` that jobs parse records with.

Whatever is refused here as not compilable goes through Python, like any call that is not known.
"""

import base64
import csv
import hashlib
import ipaddress
import math
import re
import struct
import time
import uuid
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache, partial
from typing import Any

from headrace._engine.native import types
from headrace._engine.native.backend.ir import Word
from headrace._engine.native.compiler import attributes, iteration
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.registry import ATTRIBUTES, FUNCTIONS, function, method
from headrace._engine.native.compiler.values import (
    Items,
    Known,
    Local,
    NotCompilable,
    Scalar,
    Value,
)
from headrace._engine.native.library import characters
from headrace._engine.native.types import BOOL, BYTES, FLOAT, INT

_COMMA = Known(",")
_USUAL_FIELD_LIMIT = 131_072


def _contents(value: Value) -> Value:
    if not isinstance(value, Local):
        raise NotCompilable("uses an object that outlives the call")
    return value.contents


# CSV


def _fields_of(line: str, delimiter: str) -> list[str]:
    """A recipe for one whole row in the default dialect."""
    if "\r" in line or "\n" in line or "\0" in line or len(line) > _USUAL_FIELD_LIMIT:
        raise NotImplementedError from None
    if '"' not in line:
        return line.split(delimiter) if line else []
    fields, more = [], delimiter
    while more:
        quoted, is_first = "", True
        while line.startswith('"'):
            part, quote, line = line[1:].partition('"')
            if not quote:
                raise NotImplementedError from None
            quoted, is_first = part if is_first else quoted + '"' + part, False
        rest, more, line = line.partition(delimiter)
        fields.append(quoted + rest)
    return fields


def _rows_of(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    for line in lines:
        yield _fields_of(line, delimiter)


@function(csv.reader)
def _reader(c: Compiler, lines: Value, /, *, delimiter: Value = _COMMA) -> Value:
    limit = c.assumptions.unchanged(csv.field_size_limit, "csv")
    if c.known(delimiter, str) not in [*",;|\t:"] or limit < _USUAL_FIELD_LIMIT:
        raise NotCompilable("reads CSV in an unusual dialect")
    for line in iteration.fixed_items(c, lines):
        c.string(line)
    return c.call(Known(_rows_of), lines, delimiter)


# Bytes


@function(base64.b64decode)
def _b64decode(c: Compiler, data: Value, /) -> Value:
    start, size = c.string(data, bytes if c.class_of(data) is bytes else str)
    count = c.b.call(characters.read_base64, start, size, out := c.allocate(size))
    in_python = partial(c.ask_python, base64.b64decode, [data], BYTES)
    return c.choose(c.b.test("sge", count, 0), lambda: c.a_string(out, count, bytes), in_python)


def _unpacked(c: Compiler, letter: str, address: Word, is_big: bool) -> Value:
    b, bits = c.b, 8 * struct.calcsize(f"<{letter}")
    word = b.load(address)
    top = b.intrinsic("i64", "bswap.i64", ("i64", word)) if is_big else b.op("shl", word, 64 - bits)
    word = b.op("ashr" if letter in "bhilq" else "lshr", top, 64 - bits)
    if letter == "Q":
        c.expect(b.test("sge", word, 0), "has an integer of more than 64 bits")
    if letter not in "fd":
        return Scalar(INT, (word,))
    if letter == "f":
        single = b.value(f"bitcast i32 {b.value(f'trunc i64 {word} to i32')} to float")
        word = b.bits(b.value(f"fpext float {single} to double"))
    return Scalar(FLOAT, (word,))


@function(struct.unpack)
def _unpack(c: Compiler, layout: Value, data: Value, /) -> Value:
    text = c.known(layout, str)
    if not re.fullmatch(r"[<>!](?:[0-9]?[xbBhHiIlLqQfd]){,64}", text):
        raise NotCompilable("unpacks an unusual layout")
    start, size = c.string(data, bytes)
    c.require(c.b.test("eq", size, struct.calcsize(text)), struct.error)
    items = []
    for count, letter in re.findall("([0-9]?)([a-zA-Z])", text):
        for _ in range(int(count or 1)):
            items += [] if letter == "x" else [_unpacked(c, letter, start, text[0] != "<")]
            start = c.b.add(start, struct.calcsize(f"<{letter}"))
    return Items(types.TUPLE, tuple(items))


# Addresses of version 4, as their numbers. Any other text is a side exit.


@function(ipaddress.ip_address, ipaddress.IPv4Address)
def _ip_address(c: Compiler, text: Value, /) -> Value:
    number = c.b.call(characters.read_ipv4, *c.string(text))
    c.expect(c.b.test("sge", number, 0), "has text that is no address of version 4")
    return Local(ipaddress.IPv4Address, Scalar(INT, (number,)))


@method("__contains__", ipaddress.IPv4Network)
def _has_address(c: Compiler, network: Value, address: Value, /) -> Value:
    own = c.known(network)
    if c.class_of(address) is not ipaddress.IPv4Address:
        raise NotCompilable(f"looks for a {c.name_of(address)} in a network")
    masked = c.b.op("and", c.whole(_contents(address)), int(own.netmask))
    return c.a_bool(c.b.test("eq", masked, int(own.network_address)))


@lru_cache(1 << 14)
def _is_address(name: str, number: int) -> Any:
    return getattr(ipaddress.IPv4Address(number), name)


def _test_address(name: str, c: Compiler, address: Value) -> Value:
    return c.ask_python(partial(_is_address, name), [_contents(address)], BOOL)


ATTRIBUTES[ipaddress.IPv4Address, "version"] = lambda c, address: Known(4)
for _name in dir(ipaddress.IPv4Address):
    if _name.startswith("is_"):
        ATTRIBUTES[ipaddress.IPv4Address, _name] = partial(_test_address, _name)


# UUIDs that are made from names, as their texts


def _uuid_text(make: Any, version: str, namespace: bytes, name: str) -> str:
    digits: str = make(namespace + name.encode()).hexdigest()
    variant = "89ab"[int(digits[16], 16) & 3]
    start = f"{digits[:8]}-{digits[8:12]}-{version}{digits[13:16]}"
    return f"{start}-{variant}{digits[17:20]}-{digits[20:32]}"


def _named_uuid(make: Any, version: str, c: Compiler, namespace: Value, name: Value) -> Value:
    if make not in FUNCTIONS:
        raise NotCompilable("makes a UUID")
    c.string(name)
    given = map(Known, (make, version, c.known(namespace, uuid.UUID).bytes))
    return Local(uuid.UUID, c.call(Known(_uuid_text), *given, name))


function(uuid.uuid3)(partial(_named_uuid, hashlib.md5, "3"))
function(uuid.uuid5)(partial(_named_uuid, hashlib.sha1, "5"))
ATTRIBUTES[uuid.UUID, "hex"] = lambda c, own: c.call(
    attributes.load(c, _contents(own), "replace"), Known("-"), Known("")
)


# Times


@function(time.gmtime)
def _gmtime(c: Compiler, seconds: Value, /) -> Value:
    whole = c.call(Known(math.floor), seconds)
    return Local(time.struct_time, c.call(Known(datetime.fromtimestamp), whole, Known(UTC)))


@function(time.strftime)
def _strftime(c: Compiler, pattern: Value, moment: Value, /) -> Value:
    is_usual = re.fullmatch(r"(?:[ -$&-~]|%[YmdHMSyjIpaAbBFT%])*", c.known(pattern, str))
    if not is_usual or c.class_of(moment) is not time.struct_time:
        raise NotCompilable("formats a time in an unusual way")
    year = c.whole(attributes.load(c, _contents(moment), "year"))
    c.expect(c.b.test("sge", year, 1000), "has a very early year")
    return c.call(attributes.load(c, _contents(moment), "strftime"), pattern)


_TIME_FIELDS = {"year": "year", "mon": "month", "mday": "day", "hour": "hour"}
for _name, _field in (_TIME_FIELDS | {"min": "minute", "sec": "second"}).items():
    ATTRIBUTES[time.struct_time, f"tm_{_name}"] = partial(
        lambda field, c, own: attributes.load(c, _contents(own), field), _field
    )
ATTRIBUTES[time.struct_time, "tm_wday"] = lambda c, own: c.call(
    attributes.load(c, _contents(own), "weekday")
)


def _iso_parts(day: date) -> tuple[int, int, int]:
    """A recipe for `isocalendar`. A week belongs to the year of its Thursday."""
    thursday = date(day.year, day.month, day.day) + timedelta(3 - day.weekday())
    week = (thursday.toordinal() - date(thursday.year, 1, 1).toordinal()) // 7 + 1
    return thursday.year, week, day.isoweekday()


_ISO_DATE = type(date.min.isocalendar())
method("isocalendar", date, datetime)(
    lambda c, day, /: Local(_ISO_DATE, c.call(Known(_iso_parts), day))
)
for _place, _name in enumerate(("year", "week", "weekday")):
    ATTRIBUTES[_ISO_DATE, _name] = partial(
        lambda n, c, own: iteration.fixed_items(c, _contents(own))[n], _place
    )
