"""An Avro schema as a tree of types.

fastavro only encodes and decodes, with a *plain* schema that has no logical types and hides no
union's branch. The values that it sees are called *datums*. Its own logical types, resolution and
choice of branches would alter values, so `_avro_reading` and `_avro_writing` do those.
"""

import json
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from headrace._engine.core.errors import UnsupportedError
from headrace._engine.core.extras import import_extra
from headrace._engine.core.typeinfo import (
    BYTES,
    LOCAL_DATE_TIME,
    LOCAL_TIME,
    TypeInformation,
    Types,
)
from headrace.datastream.formats._exact import MICRO, MILLI, NANO

ANY = Types.PICKLED_BYTE_ARRAY()
NAMED_KINDS = "record", "enum", "fixed"
NO_DEFAULT: Any = ...

_SCALARS = {
    "null": ANY,
    "boolean": Types.BOOLEAN(),
    "int": Types.INT(),
    "long": Types.LONG(),
    "float": Types.FLOAT(),
    "double": Types.DOUBLE(),
    "string": Types.STRING(),
    "enum": Types.STRING(),
    "bytes": BYTES,
    "fixed": BYTES,
}


class Logical(NamedTuple):
    """A logical type. Those of one family can be read as each other."""

    family: str
    info: TypeInformation
    unit: int = 0
    """What a time counts, in nanoseconds."""
    is_local: bool = False
    sizes: tuple[int, ...] = ()
    """A decimal's precision and scale."""


_LOGICAL = {
    ("int", "date"): Logical("date", Types.SQL_DATE()),
    ("int", "time-millis"): Logical("time", Types.SQL_TIME(), MILLI),
    ("long", "time-micros"): Logical("time", LOCAL_TIME, MICRO),
    **{
        ("long", f"{local}timestamp-{name}"): Logical("timestamp", info, unit, bool(local))
        for local in ("", "local-")
        for name, info, unit in (
            ("millis", Types.SQL_TIMESTAMP(), MILLI),
            ("micros", LOCAL_DATE_TIME, MICRO),
            ("nanos", Types.LONG(), NANO),  # a datetime could not hold them
        )
    },
}


class Field(NamedTuple):
    name: str
    type: "AvroType"
    aliases: list[str]
    default: Any
    """As the schema's JSON has it, or NO_DEFAULT."""


@dataclass(eq=False, repr=False)
class AvroType:
    kind: str
    name: str
    """What a union calls it: the full name of a named type, or else its kind."""
    node: dict[str, Any] = field(default_factory=dict)
    """Its part of the schema's JSON."""
    logical: Logical | None = None
    fields: list[Field] = field(default_factory=list)
    parts: "list[AvroType]" = field(default_factory=list)
    """The branches of a union, or the one type in an array or a map."""

    def __repr__(self) -> str:
        if self.kind == "union":
            return repr(self.parts)
        return str(self.node["logicalType"]) if self.logical else self.name

    @property
    def choices(self) -> "list[AvroType]":
        """The branches of a union, but for null."""
        return [part for part in self.parts if part.kind != "null"]

    @property
    def is_choice(self) -> bool:
        """Whether it is a union that is more than one type and null.

        The datum of such a union is a dict, whose one key is `_` and the index of the branch.
        """
        return self.kind == "union" and len(self.choices) != 1

    def answers_to(self, name: str) -> bool:
        """Avro compares names without their namespaces."""
        known = self.name, *self.node.get("aliases", ())
        return name.rpartition(".")[2] in [each.rpartition(".")[2] for each in known]

    def type_info(self, to_write: bool = False) -> TypeInformation:
        """The type of its values, or the type that they are fitted to before they are written."""
        if self.kind == "record":
            infos = [each.type.type_info(to_write) for each in self.fields]
            return Types.ROW_NAMED([each.name for each in self.fields], infos)
        if self.kind == "union":
            return ANY if self.is_choice else self.choices[0].type_info(to_write)
        if self.parts:
            item = self.parts[0].type_info(to_write)
            return (
                Types.MAP(Types.STRING(), item) if self.kind == "map" else Types.OBJECT_ARRAY(item)
            )
        if not self.logical:
            return _SCALARS[self.kind]
        return (
            ANY if to_write and self.logical.family in ("timestamp", "uuid") else self.logical.info
        )


NULL = AvroType("null", "null")


def fastavro() -> Any:
    return import_extra("fastavro", "avro", "Avro")


class Schema:
    """A parsed schema. `known` holds the named types that it may refer to, and gets its own."""

    def __init__(self, text: str, known: dict[str, Any] | None = None) -> None:
        library = fastavro()
        self.text = text
        self._named = {} if known is None else known
        try:
            parsed = library.parse_schema(json.loads(text), self._named)
        except Exception as error:  # fastavro's errors have no common base
            raise ValueError(f"the Avro schema is not valid: {error!r}") from None
        self._unions, self._records = count(), dict[str, AvroType]()
        self.root = self._type(parsed, ())
        self.plain = library.parse_schema(_plain(self.root, set()))

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema, (self.text,)

    def _type(self, node: Any, within: tuple[str, ...]) -> AvroType:
        if isinstance(node, list):
            name = f"headrace.Union{next(self._unions)}"
            return AvroType("union", name, parts=[self._type(each, within) for each in node])
        if isinstance(node, str):
            node = self._named.get(node) or {"type": node}
        kind = "record" if node["type"] == "error" else node["type"]
        found = AvroType(kind, node["name"] if kind in NAMED_KINDS else kind, node, _logical(node))
        if kind in ("array", "map"):
            found.parts = [self._type(node["items" if kind == "array" else "values"], within)]
        elif kind == "record":
            # This also bounds how deep a message can nest.
            if found.name in within:
                raise UnsupportedError(
                    f"the Avro record {found.name} contains itself, which a row cannot"
                )
            # The plain schema defines a record once, so its unions must have one name each.
            if found is not self._records.setdefault(found.name, found):
                return self._records[found.name]
            for each in node["fields"]:
                inner = self._type(each["type"], (*within, found.name))
                default = each.get("default", NO_DEFAULT)
                found.fields.append(Field(each["name"], inner, each.get("aliases", []), default))
        return found


def _logical(node: dict[str, Any]) -> Logical | None:
    """Avro's rule is to ignore a logical type that is unknown or not valid."""
    kind, name = node["type"], str(node.get("logicalType"))
    if name == "decimal" and kind in ("bytes", "fixed") and node.get("precision"):
        return Logical(name, Types.BIG_DEC(), sizes=(node["precision"], node.get("scale") or 0))
    if name == "uuid" and (kind == "string" or node.get("size") == 16):
        return Logical(name, Types.STRING())
    return _LOGICAL.get((kind, name))


def _plain(avro: AvroType, defined: set[str]) -> Any:
    """A schema with the same encoding. A record of one field is encoded just as that field is."""
    if avro.kind == "union":
        return [
            {
                "type": "record",
                "name": f"{avro.name}_{n}",
                "fields": [{"name": f"_{n}", "type": _plain(branch, defined)}],
            }
            if avro.is_choice and branch.kind != "null"
            else _plain(branch, defined)
            for n, branch in enumerate(avro.parts)
        ]
    if avro.parts:
        key = "items" if avro.kind == "array" else "values"
        return {"type": avro.kind, key: _plain(avro.parts[0], defined)}
    if avro.kind not in NAMED_KINDS:
        return avro.kind
    name = f"plain.{avro.name}"  # so that no name takes on the namespace around it
    if name in defined:
        return name
    defined.add(name)
    plain: dict[str, Any] = {key: avro.node[key] for key in ("symbols", "size") if key in avro.node}
    if avro.kind == "record":
        plain["fields"] = [{"name": f.name, "type": _plain(f.type, defined)} for f in avro.fields]
    return {"type": avro.kind, "name": name, **plain}
