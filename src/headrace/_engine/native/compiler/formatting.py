"""Values as text: `str`, f-strings, `%` and `str.format`. Python does the rarer formats."""

import ipaddress
import operator
import re
import string
import uuid
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from functools import partial
from types import FunctionType

from headrace._engine.effects.nodes import namespace_of
from headrace._engine.native.backend.ir import Word
from headrace._engine.native.compiler import (
    attributes,
    comparison,
    container_text,
    decimals,
    format_specs,
    special,
)
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.registry import function, method
from headrace._engine.native.compiler.text_writer import written
from headrace._engine.native.compiler.values import (
    NO_TEXT,
    Items,
    Known,
    Local,
    NotCompilable,
    Value,
    is_immutable,
)
from headrace._engine.native.library import characters, numbers, text
from headrace._engine.native.types import STR, TUPLE

_PLACEHOLDER = re.compile(r"(%%|%[-+ 0]*[0-9]*(?:\.[0-9]+)?[sradifFeEgGxXo])")
_PLACEHOLDER_PARTS = re.compile(r"%([-+ 0]*)([0-9]*)(\.[0-9]+|)(.)")


def concatenate(c: Compiler, parts: Sequence[Value], cls: type = str) -> Value:
    if all(isinstance(part, Known) for part in parts):
        return Known(cls().join(c.known(part) for part in parts))
    strings = [c.string(part, cls) for part in parts if part != Known(cls())]
    if len(strings) == 1:
        return c.a_string(*strings[0], cls)
    total: Word = 0
    for _, size in strings:
        total = c.b.add(total, size)
    start = at = c.allocate(total)
    for each in strings:
        at = c.b.call(text.append, at, *each)
    return c.a_string(start, total, cls)


def repeated(c: Compiler, string: Value, times: Value) -> Value:
    b, cls = c.b, c.class_of(string)
    start, size = c.string(string, cls)
    count = b.intrinsic("i64", "smax.i64", ("i64", c.whole(times)), ("i64", 0))
    c.expect(b.test("ult", b.op("or", count, size), 2**24), "repeats a text very often")
    b.call(characters.repeat, start, size, count, out := c.allocate(total := b.mul(size, count)))
    return c.a_string(out, total, cls)


def _written(c: Compiler, routine: Callable[..., int], *arguments: Word) -> Value:
    with c.harmless():
        return written(c, routine, numbers.NUMBER_BYTES, *arguments)


def _is_fixed_member(c: Compiler, value: Value) -> bool:
    """Whether it is a member of an enum that only the library's code turns into text."""
    if not (isinstance(value, Known) and issubclass(type(value.thing), Enum)):
        return False
    names = "__str__", "__repr__", "__format__", "__getattribute__"
    has_own = any(special.method(c, value, name) for name in names)
    return not has_own and is_immutable(namespace_of(value.thing).get("_value_"))


def _in_python(c: Compiler, show: Callable[..., str], value: Value, *more: Value) -> Value:
    things = [each.thing for each in (value, *more) if isinstance(each, Known)]
    is_fixed = len(things) > len(more) and is_immutable(tuple(things[1:]))
    if is_fixed and (is_immutable(things[0]) or _is_fixed_member(c, value)):
        try:
            return Known(show(*things))
        except (TypeError, ValueError, OverflowError):
            c.give_up("has a format that does not fit its value")
    if special.provider(c, value, "__repr__") is object:
        raise NotCompilable("shows an object's address")

    def ask() -> Value:
        with nullcontext() if more else c.harmless():  # only a format can be refused
            return c.ask_python(show, [value, *more], STR)

    is_repr = show is repr or (show is str and special.provider(c, value, "__str__") is object)
    return container_text.represented(c, value, ask) if is_repr else ask()


@function(repr)
def _repr(c: Compiler, value: Value, /) -> Value:
    if c.class_of(value) in (int, float, bool):
        return shown(c, value)
    return special.call_for(str, c, value, "__repr__") or _in_python(c, repr, value)


@function(str)
def _str(c: Compiler, value: Value = NO_TEXT, /, encoding: Value | None = None) -> Value:
    if encoding is None:
        return shown(c, value)
    c.string(value, bytes)
    return c.call(attributes.load(c, value, "decode"), encoding)


def shown(c: Compiler, value: Value) -> Value:
    cls = c.class_of(value)
    if cls is str:
        return value
    if isinstance(value, Local) and (issubclass(cls, BaseException) or cls is uuid.UUID):
        return value.contents
    if isinstance(value, Local) and cls is ipaddress.IPv4Address:
        return c.ask_python(lambda number: str(cls(number)), [value.contents], STR)
    if cls is Decimal:
        return decimals.shown(c, value)
    if not isinstance(value, Known):
        if cls in (date, datetime):
            separator = [Known(" ")] * (cls is datetime)
            return c.call(attributes.load(c, value, "isoformat"), *separator)
        if cls is int:
            return _written(c, numbers.write_int, c.whole(value))
        if cls is float:
            return _written(c, numbers.write_float, c.real(value))
        if cls is bool:
            return c.choose(
                comparison.flag_of(c, value), lambda: Known("True"), lambda: Known("False")
            )
    name = "__repr__" if special.provider(c, value, "__str__") is object else "__str__"
    return special.call_for(str, c, value, name) or _in_python(c, str, value)


def converted(c: Compiler, value: Value, conversion: str | None) -> Value:
    if conversion == "a":
        return c.split(value, lambda each: _in_python(c, ascii, each))
    return c.call(Known({"s": str, "r": repr}[conversion]), value) if conversion else value


@function(format, takes_choices=True)
def formatted(c: Compiler, value: Value, spec: Value = NO_TEXT, /) -> Value:
    return c.split(value, lambda each: _formatted(c, each, spec))


def _formatted(c: Compiler, value: Value, spec: Value) -> Value:
    cls = c.class_of(value)
    pattern = spec.thing if isinstance(spec, Known) and type(spec.thing) is str else "?"
    base = special.provider(c, value, "__format__")
    if isinstance(base, FunctionType):
        c.string(spec)
        return special.call_for(str, c, value, "__format__", spec) or NO_TEXT
    if not pattern and (cls in (str, int, float, bool, Decimal) or base in (object, Enum)):
        return shown(c, value)
    if cls in (date, datetime) and isinstance(spec, Known):
        return c.call(attributes.load(c, value, "strftime"), spec) if pattern else shown(c, value)
    is_constant = isinstance(value, Known) and is_immutable(value.thing)
    native = None if is_constant else format_specs.formatted(c, value, pattern)
    return native or _in_python(c, format, value, spec)


def interpolated(c: Compiler, template: Value, operand: Value) -> Value:
    contents = c.view(operand)
    is_tuple = issubclass(c.class_of(operand), tuple)
    if is_tuple and isinstance(contents, Local):
        raise NotCompilable("formats a tuple whose length varies")
    values = list(contents.items) if is_tuple and isinstance(contents, Items) else [operand]
    pieces = _PLACEHOLDER.split(c.known(template) if isinstance(template, Known) else "%")
    fields = [piece for piece in pieces[1::2] if piece != "%%"]
    if "%" in "".join(pieces[::2]) or len(fields) != len(values) or isinstance(contents, Known):
        return c.ask_python(operator.mod, [template, operand], STR)
    parts: list[Value] = []
    for number, piece in enumerate(pieces):
        if number % 2 == 0 or piece == "%%":
            parts.append(Known(piece[: None if number % 2 == 0 else 1]))
        else:
            parts.append(c.split(values.pop(0), partial(_placeholder, c, piece)))
    return concatenate(c, parts)


def _placeholder(c: Compiler, placeholder: str, value: Value) -> Value:
    """One field of `%`, as the format specification that does the same."""
    flags, width, precision, letter = _PLACEHOLDER_PARTS.findall(placeholder)[0]
    align, cls = "<" if "-" in flags else ">", c.class_of(value)
    if letter in "sra":
        spec = f"{align}{width}{precision}" if width or precision else ""
        return formatted(c, converted(c, value, letter), Known(spec))
    is_whole = letter in "dixXo"
    accepted = (int, bool) if letter in "xXo" else (int, bool, float, Decimal)
    if cls not in accepted or (is_whole and precision):
        return c.ask_python(operator.mod, [Known(placeholder), Items(TUPLE, (value,))], STR)
    sign = "+" if "+" in flags else " " if " " in flags else ""
    start = f"{sign}0" if "0" in flags and "-" not in flags else align + sign
    spec = f"{start}{width}{precision}{letter.replace('i', 'd')}"
    return formatted(c, c.call(Known(int if is_whole else float), value), Known(spec))


@method("format", str, takes_choices=True)
def _format(c: Compiler, template: Value, /, *given: Value, **named: Value) -> Value:
    try:
        fields = list(string.Formatter().parse(c.known(template)))
    except ValueError:
        c.give_up("has a malformed format")
    names = [name for _, name, _, _ in fields if name is not None]
    is_numbered = any(name.isdigit() for name in names)
    values = {**named, **{str(number): value for number, value in enumerate(given)}}
    parts: list[Value] = []
    count = 0
    for literal, name, spec, conversion in fields:
        parts.append(Known(literal))
        if name == "" and not is_numbered:
            name, count = str(count), count + 1
        if name is not None:
            is_simple = name.isidentifier() or name.isdigit()
            if (
                name not in values
                or not is_simple
                or "{" in (spec or "")
                or conversion not in (None, *"sra")
            ):
                raise NotCompilable("has a format with a field that is not just a name or a number")
            parts.append(formatted(c, converted(c, values[name], conversion), Known(spec)))
    return concatenate(c, parts)
