"""Reading and writing JSON text."""

import json
import re
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache
from json.encoder import encode_basestring
from typing import Any

from headrace._engine.core.arguments import shorten
from headrace._sql.errors import SqlError, unsupported
from headrace._sql.expressions import Call, Expr, Literal, constant
from headrace._sql.functions.calls import lenient, literal_value, strict
from headrace._sql.functions.casts import cast, entries, map_fields, map_items, try_cast
from headrace._sql.functions.collections import array
from headrace._sql.functions.logic import coalesce
from headrace._sql.functions.registry import TEXT, function, rule
from headrace._sql.types import BOOLEAN, RAW, STRING, array_of

Step = str | int | tuple[int | None, ...] | None
Path = tuple[bool, tuple[Step, ...]]
"""Whether the path is lax, and its steps. None is `*`, a pair is a slice, and `()` is `..`."""

_STEP = re.compile(
    r"""\.([^.\[\]*]+)|\.?\[(-?\d+)\]|\.?\[['"](.*?)['"]\]"""
    r"|\.?\[(-?\d*:-?\d*)\]|(\.)(?=\.)|\.\*|\.?\[\*\]"
)
_ALREADY_JSON = {"JSON", "JSON_OBJECT", "JSON_ARRAY"}
_TEXT = STRING.not_null
_ABSENT: Any = object()


class _Number(str):
    """A JSON number, kept as it was spelled."""


def _refuse_constant(name: str) -> None:
    raise ValueError(f"JSON has no {name}")


_DECODER = json.JSONDecoder(parse_float=_Number, parse_constant=_refuse_constant)


@lru_cache(maxsize=4)  # a query often reads several values from one document
def _parsed(text: str) -> Any:
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError):
        return _ABSENT


def _path(expr: Expr) -> Literal:
    text = literal_value(TEXT(expr), "A JSON path").strip()
    mode = re.match(r"(?i)(lax|strict)\s+", text)
    rest = text[mode.end() :] if mode else text
    if not rest.startswith("$") or _STEP.sub("", rest[1:]):
        raise unsupported(
            f"the JSON path {text!r}",
            advice="Its steps may be .name, ..name, [0], [0:2], ['name'] or [*].",
        )
    steps = map(_step, _STEP.finditer(rest[1:]))
    return constant((bool(mode and mode[1].lower() == "lax"), tuple(steps)))


def _step(found: re.Match[str]) -> Step:
    if found[4]:
        return tuple(int(each) if each else None for each in found[4].split(":"))
    return () if found[5] else int(found[2]) if found[2] else found[1] or found[3]


def _inside(value: Any) -> list[Any]:
    return [*value.values()] if isinstance(value, dict) else value if type(value) is list else []


def _with_descendants(value: Any) -> list[Any]:
    return [value, *(each for item in _inside(value) for each in _with_descendants(item))]


def _find(value: Any, steps: Sequence[Step]) -> Any:
    """A path that may find several values gives one flat list of them."""
    for position, step in enumerate(steps):
        if not isinstance(step, (str, int)) and isinstance(value, (list, dict)):
            if step and isinstance(value, dict):
                return _ABSENT
            items = (
                _with_descendants(value) if step == () else _inside(value)[slice(*step or [None])]
            )
            rest = steps[position + 1 :]
            found = [each for item in items if (each := _find(item, rest)) is not _ABSENT]
            is_single = all(isinstance(each, (str, int)) for each in rest)
            return found if is_single else [each for part in found for each in part]
        if isinstance(step, str) and isinstance(value, dict):
            value = value.get(step, _ABSENT)
        elif isinstance(step, int) and isinstance(value, list) and -len(value) <= step < len(value):
            value = value[step]
        else:
            return _ABSENT
    return value


def _dumped(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_dumped, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{encode_basestring(k)}:{_dumped(v)}' for k, v in value.items())}}}"
    if isinstance(value, _Number):
        return str(Decimal(value))
    return json.dumps(value, ensure_ascii=False)


def _fallback(text: str, path: Path, on_empty: tuple[str, Any], on_error: tuple[str, Any]) -> Any:
    """A lax path that finds nothing is empty. A strict one, or bad JSON, is an error."""
    behaviour, default = on_empty if path[0] and _parsed(text) is not _ABSENT else on_error
    if behaviour == "ERROR":
        raise ValueError(f"the JSON path finds no fitting value in {shorten(text)}")
    return {"EMPTY ARRAY": "[]", "EMPTY OBJECT": "{}"}.get(behaviour, default)


def _value(text: str, path: Path, on_empty: tuple[str, Any], on_error: tuple[str, Any]) -> Any:
    found = _find(_parsed(text), path[1])
    if found is _ABSENT or found is None or isinstance(found, (list, dict)):
        return _fallback(text, path, on_empty, on_error)
    return found if type(found) is str else _dumped(found)


def _behaviour(name: Expr | None, default: Expr | None = None) -> Expr:
    text = cast(default, STRING) if default else Literal(None, STRING)
    return lenient("ROW", "({0}, {1})", RAW.not_null, name or constant("NULL", STRING), text)


@rule("JSON_VALUE")
def json_value(json: Expr, path: Expr, *clauses: Expr) -> Expr:
    """The scalar at a path, as a string. It takes `RETURNING`, `ON EMPTY` and `ON ERROR`."""
    # A NULL of the result's type, then a behaviour and its default for each of the two cases.
    returning, *rest = clauses or [Literal(None, STRING)]
    behaviours = _behaviour(*rest[:2] or [None]), _behaviour(*rest[2:] or [None])
    text = strict("JSON_VALUE", _value, STRING, TEXT(json), _path(path), *behaviours)
    if returning.type.is_text:
        return text
    fails = len(rest) > 2 and literal_value(rest[2], "ON ERROR") == "ERROR"
    return (cast if fails else try_cast)(text, returning.type)


def _query(
    text: str, path: Path, wrapper: str, on_empty: tuple[str, Any], on_error: tuple[str, Any]
) -> Any:
    found = _find(_parsed(text), path[1])
    is_wrapped = wrapper == "UNCONDITIONAL" or (
        wrapper == "CONDITIONAL" and type(found) is not list
    )
    if found is not _ABSENT and is_wrapped:
        found = [found]
    if isinstance(found, (list, dict)):
        return _dumped(found)
    return _fallback(text, path, on_empty, on_error)


@rule("JSON_QUERY")
def json_query(json: Expr, path: Expr, *clauses: Expr) -> Expr:
    """The object or array at a path. It takes `WITH ARRAY WRAPPER`, `ON EMPTY` and `ON ERROR`."""
    wrapper, on_empty, on_error, *returning = clauses or [constant("", STRING)] * 3
    behaviours = _behaviour(on_empty), _behaviour(on_error)
    text = strict("JSON_QUERY", _query, STRING, TEXT(json), _path(path), wrapper, *behaviours)
    if returning and returning[0].type.name == "ARRAY":
        return strict("JSON_ITEMS", _items_as_text, array_of(STRING), text)
    return text


def _items_as_text(text: str) -> list[str | None] | None:
    if type(items := _parsed(text)) is not list:
        return None
    return [each if each is None or type(each) is str else _dumped(each) for each in items]


def _exists(text: str, path: Path, on_error: str) -> bool | None:
    found = _find(_parsed(text), path[1])
    if found is not _ABSENT and found is not None:
        return True
    default = {"TRUE": True, "UNKNOWN": None}.get(on_error, False)
    result: bool | None = _fallback(text, path, ("", False), (on_error, default))
    return result


@rule("JSON_EXISTS")
def json_exists(json: Expr, path: Expr, on_error: Expr | None = None) -> Expr:
    """Whether there is a value at a path. It takes a clause such as `TRUE ON ERROR`."""
    behaviour = on_error or constant("FALSE", STRING)
    return strict("JSON_EXISTS", _exists, BOOLEAN, TEXT(json), _path(path), behaviour)


@function("IS_JSON", TEXT, returns=BOOLEAN.not_null, sees_nulls=True)
def is_json(text: str | None, kind: str = "VALUE") -> bool:
    value = _ABSENT if text is None else _parsed(text)
    found = "ARRAY" if type(value) is list else "OBJECT" if type(value) is dict else "SCALAR"
    return value is not _ABSENT and kind in ("VALUE", found)


@function("JSON_QUOTE", TEXT, returns=_TEXT)
def json_quote(text: str) -> str:
    """The text as a JSON string."""
    return json.dumps(text).replace("/", "\\/")


@function("JSON_UNQUOTE", TEXT, returns=_TEXT)
def json_unquote(text: str) -> str:
    """The text that a JSON string stands for. Any other text is returned as it is."""
    value = _parsed(text)
    return value if type(value) is str else text


@rule("JSON")
def json_text(text: Expr) -> Expr:
    """Marks text as JSON, so that `JSON_OBJECT` and `JSON_ARRAY` do not put it in quotes."""
    return Call("JSON", (TEXT(text),), STRING, _compact)  # a folded constant would lose the mark


def _compact(text: str) -> str | None:
    if text.strip() and _parsed(text) is _ABSENT:
        raise ValueError(f"{shorten(text)} is not JSON")
    return _dumped(_parsed(text)) if text.strip() else None


def as_json(value: Expr) -> Expr:
    """The value as JSON text, or NULL."""
    type_ = value.type
    if isinstance(value, Call) and value.name in _ALREADY_JSON:
        return value
    if type_.name == "ARRAY":
        return strict("JSON", spell_array, _TEXT, map_items(value, as_json), constant(True))
    if type_.name == "ROW":
        fields = map_fields(value, lambda _, each: as_json(each))
        return strict("JSON", _row, _TEXT, constant(type_.names), fields)
    if type_.parts:
        pairs = map_items(entries(value), lambda pair: map_fields(pair, _entry_part))
        return strict("JSON", spell_object, _TEXT, pairs, constant(True))
    text = cast(value, STRING)
    if type_.name == "BOOLEAN":
        return strict("JSON", "{0}.lower()", _TEXT, text)
    if type_.is_timestamp:
        text = strict("JSON", "{0}.replace(' ', 'T')", _TEXT, text)
    return text if type_.is_number else strict("JSON", encode_basestring, _TEXT, text)


def _entry_part(index: int, part: Expr) -> Expr:
    return as_json(part) if index else cast(part, STRING)


def spell_array(items: list[str | None], keeps_nulls: bool) -> str:
    return f"[{','.join([each or 'null' for each in items if each or keeps_nulls])}]"


def _row(names: tuple[str, ...], fields: tuple[str | None, ...]) -> str:
    return spell_object(list(zip(names, fields, strict=True)), True)


def spell_object(pairs: list[tuple[str, str | None]], keeps_nulls: bool) -> str:
    """The values are JSON already. As in Flink, the keys are sorted."""
    kept = sorted([pair for pair in dict(pairs).items() if pair[1] or keeps_nulls])
    return f"{{{','.join([f'{encode_basestring(k)}:{v or _NULL}' for k, v in kept])}}}"


_NULL = "null"


@rule("JSON_STRING")
def json_string(value: Expr) -> Expr:
    """Any value as JSON text."""
    return strict("JSON_STRING", "{0}", _TEXT, as_json(value))


@rule("JSON_ARRAY")
def json_array(on_null: Expr, *values: Expr) -> Expr:
    """A JSON array. It is written `JSON_ARRAY(a, b)`, and drops NULLs unless `NULL ON NULL`."""
    if not values:
        return Call("JSON_ARRAY", (), _TEXT, "'[]'")
    items = array(*(cast(as_json(each), STRING) for each in values))
    return Call("JSON_ARRAY", (items, on_null), _TEXT, spell_array)


@rule("JSON_OBJECT")
def json_object(on_null: Expr, *pairs: Expr) -> Expr:
    """A JSON object. It is written `JSON_OBJECT('a' VALUE 1)`, and takes `ABSENT ON NULL`."""
    if len(pairs) % 2:
        raise SqlError("JSON_OBJECT needs a value after each key.")
    keys = [coalesce(TEXT(each), constant("null", STRING)) for each in pairs[::2]]
    args = [part for pair in zip(keys, map(as_json, pairs[1::2]), strict=True) for part in pair]
    code = "".join(f"({{{index}}}, {{{index + 1}}}), " for index in range(0, len(args), 2))
    listed = Call("ARRAY", tuple(args), RAW.not_null, f"[{code}]", strict=False)
    return Call("JSON_OBJECT", (listed, on_null), _TEXT, spell_object)
