"""The row type that a JSON Schema describes."""

import json
from typing import Any
from urllib.parse import unquote

from headrace._engine.core.typeinfo import BYTES, TypeInformation, Types

_FORMATS = {"date": Types.SQL_DATE(), "time": Types.SQL_TIME(), "date-time": Types.SQL_TIMESTAMP()}
# As in Flink, integers are decimals too, since the schema does not bound them.
_SIMPLE = {"boolean": Types.BOOLEAN(), "number": Types.BIG_DEC(), "integer": Types.BIG_DEC()}


def type_of_schema(text: str) -> TypeInformation:
    try:
        root = json.loads(text)
    except ValueError as error:
        raise ValueError(f"json_schema() needs JSON: {error}") from None
    return _type(root, "#", root, ())


def _refusal(place: str, problem: str) -> ValueError:
    return ValueError(f"json_schema() cannot make a type of {place}: {problem}")


def _type(node: Any, place: str, root: Any, followed: tuple[str, ...]) -> TypeInformation:
    if not isinstance(node, dict):
        raise _refusal(place, "it is not an object")
    if unsupported := node.keys() & {"allOf", "not", "extends", "disallow"}:
        raise _refusal(place, f"{min(unsupported)} is not supported")
    if "type" not in node and (reference := node.get("$ref")):
        if reference in followed:
            raise _refusal(place, "it contains itself")
        return _type(_target(reference, root, place), reference, root, (*followed, reference))

    kinds = node.get("type", [])
    choices = [{**node, "type": kind} for kind in kinds] if isinstance(kinds, list) else [node]
    choices = choices or node.get("oneOf") or node.get("anyOf") or []
    if choices != [node]:
        present = [c for c in choices if not isinstance(c, dict) or c.get("type") != "null"]
        if len(present) != 1:
            raise _refusal(place, "it needs exactly one type other than null")
        return _type(present[0], place, root, followed)

    if kinds == "string":
        is_binary = node.get("contentEncoding") == "base64"
        return BYTES if is_binary else _FORMATS.get(node.get("format", ""), Types.STRING())
    if kinds == "object":
        fields = node.get("properties", {})
        types = [_type(field, f"{place}/{name}", root, followed) for name, field in fields.items()]
        return Types.ROW_NAMED(list(fields), types)
    if kinds == "array":
        items, place = node.get("items"), f"{place}/items"
        if isinstance(items, list):
            return Types.ROW([_type(item, place, root, followed) for item in items])
        return Types.OBJECT_ARRAY(_type(items, place, root, followed))
    if kinds == "null":
        return Types.PICKLED_BYTE_ARRAY()
    if kinds not in _SIMPLE:
        raise _refusal(place, f"there is no type {kinds!r}")
    return _SIMPLE[kinds]


def _target(reference: str, root: Any, place: str) -> Any:
    start, *steps = unquote(reference).split("/")
    try:
        node = {"#": root}[start]
        for step in steps:
            node = node[step.replace("~1", "/").replace("~0", "~")]
    except (KeyError, TypeError):
        raise _refusal(place, f"{reference} is not a place in this schema") from None
    return node
