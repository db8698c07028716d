"""`urllib.parse`. Usual URLs and queries are taken apart by recipes, and all others by Python."""

import re
from typing import Any
from urllib import parse

from headrace._engine.native import types
from headrace._engine.native.compiler import calls
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.math_functions import asking, in_python
from headrace._engine.native.compiler.registry import ATTRIBUTES, function
from headrace._engine.native.compiler.values import Known, Value
from headrace._engine.native.library import characters, text
from headrace._engine.native.types import STR, Type

# It has only printable ASCII, no brackets in its host, and no `;` in its path.
_USUAL_URL = re.compile(
    r"(?:(https?)://([!$-.0-9:=@-Z_a-z~]*)|(?=/[^/]|/\Z))(/[!-\"$-:<->@-~]*|)"
    r"(?:\?([!-\"$-~]*))?(?:#([!-~]*))?"
)


def _register(real: Any, recipe: Any, result: Type) -> None:
    """The recipe takes one text, and gives None for what it leaves to Python."""

    def write(c: Compiler, /, *given: Value, **named: Value) -> Value:
        def ask() -> Value:
            return asking(real, result, c, *given, **named)

        if named or len(given) != 1 or c.class_of(given[0]) is not str:
            return ask()
        found = c.call(Known(recipe), *given)
        return c.split(found, lambda each: ask() if each == Known(None) else each)

    function(real)(write)


def _urlsplit(url: str) -> Any:
    if not (found := _USUAL_URL.fullmatch(url)):
        return None
    parts = found[1] or "", found[2] or "", found[3] or "", found[4] or "", found[5] or ""
    return tuple.__new__(parse.SplitResult, parts)


def _urlparse(url: str) -> Any:
    if (parts := _urlsplit(url)) is None:
        return None
    return tuple.__new__(parse.ParseResult, (parts[0], parts[1], parts[2], "", parts[3], parts[4]))


def _hostname(parts: Any) -> str | None:
    host: str = parts.netloc.rpartition("@")[2]
    if "[" in host or "%" in host:
        raise NotImplementedError from None
    return host.partition(":")[0].lower() or None


for _real, _recipe in (parse.urlsplit, _urlsplit), (parse.urlparse, _urlparse):
    _register(_real, _recipe, types.type_of(_sample := _real("")))
    ATTRIBUTES[type(_sample), "hostname"] = lambda c, parts: c.call(Known(_hostname), parts)


@function(parse.unquote)
def _unquote(c: Compiler, string: Value, /, *more: Value, **named: Value) -> Value:
    def ask() -> Value:
        return asking(parse.unquote, STR, c, string, *more, **named)

    if more or named or c.class_of(string) is not str:
        return ask()
    start, size = c.string(string)
    out = c.allocate(size)
    result = out, c.b.call(characters.unquote, start, size, out)
    return c.choose(c.b.call(text.is_utf8, *result), lambda: c.a_string(*result), ask)


def _unquote_plus(string: str) -> str:
    return parse.unquote(string.replace("+", " ") if "+" in string else string)


def _parse_qsl(query: str) -> list[tuple[str, str]]:
    pairs = []
    for field in query.split("&"):
        name, _, value = field.partition("=")
        if value:
            pairs.append((_unquote_plus(name), _unquote_plus(value)))
    return pairs


def _grouped(pairs: list[tuple[str, str]]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    return values


@function(parse.parse_qs)
def _parse_qs(c: Compiler, /, *given: Value, **named: Value) -> Value:
    return c.call(Known(_grouped), calls.call(c, Known(parse.parse_qsl), list(given), named))


_register(parse.unquote_plus, _unquote_plus, STR)
_register(parse.parse_qsl, _parse_qsl, types.list_of(types.tuple_of(STR, STR)))
for _convert in (parse.quote, parse.quote_plus):
    in_python(_convert, STR)
