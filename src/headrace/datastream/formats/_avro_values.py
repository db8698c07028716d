"""Maps an Avro schema to a row type, and fastavro's values to and from that type's."""

import json
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from headrace._engine.core.arguments import describe
from headrace._engine.core.durations import Instant
from headrace._engine.core.errors import UnsupportedError
from headrace._engine.core.extras import import_extra
from headrace._engine.core.row import Row, make_row
from headrace._engine.core.typeinfo import (
    BYTES,
    LOCAL_DATE_TIME,
    LOCAL_TIME,
    TypeInformation,
    Types,
)
from headrace.datastream.formats._scalars import datetime_of, to_utc
from headrace.table.types import DataType, DataTypes

Change = Callable[[Any], Any]

_ANY = Types.PICKLED_BYTE_ARRAY()
_SIMPLE = {
    "null": _ANY,
    "boolean": Types.BOOLEAN(),
    "int": Types.INT(),
    "long": Types.LONG(),
    "float": Types.FLOAT(),
    "double": Types.DOUBLE(),
    "string": Types.STRING(),
    "enum": Types.STRING(),
    "bytes": BYTES,
    "fixed": BYTES,
    "bytes-decimal": Types.BIG_DEC(),
    "fixed-decimal": Types.BIG_DEC(),
    "int-date": Types.SQL_DATE(),
    "int-time-millis": Types.SQL_TIME(),
    "long-time-micros": LOCAL_TIME,
}
_TIMESTAMPS = {
    f"long-{local}timestamp-{unit}": info
    for local in ("", "local-")
    for unit, info in (("millis", Types.SQL_TIMESTAMP()), ("micros", LOCAL_DATE_TIME))
}


_COLUMNS = {
    Types.BOOLEAN(): DataTypes.BOOLEAN(),
    Types.INT(): DataTypes.INT(),
    Types.LONG(): DataTypes.BIGINT(),
    Types.FLOAT(): DataTypes.FLOAT(),
    Types.DOUBLE(): DataTypes.DOUBLE(),
    Types.STRING(): DataTypes.STRING(),
    BYTES: DataTypes.BYTES(),
    Types.SQL_DATE(): DataTypes.DATE(),
    Types.SQL_TIME(): DataTypes.TIME(3),
    Types.SQL_TIMESTAMP(): DataTypes.TIMESTAMP(3),
    LOCAL_TIME: DataTypes.TIME(6),
    LOCAL_DATE_TIME: DataTypes.TIMESTAMP(6),
}


def fastavro() -> Any:
    return import_extra("fastavro", "avro", "Avro")


class Shape(NamedTuple):
    """One Avro type. A change is never given None, and is None itself if there is nothing to do."""

    produced: TypeInformation
    accepted: TypeInformation
    """What a value is fitted to before `write`."""
    read: Change | None = None
    write: Change | None = None


class Schema:
    """A parsed schema. `known` holds the named types that it may refer to, and gets its own."""

    def __init__(self, text: str, known: dict[str, Any] | None = None) -> None:
        library = fastavro()
        self.text = text
        self._named = {} if known is None else known
        try:
            self.parsed = library.parse_schema(json.loads(text), self._named)
        except Exception as error:  # fastavro's errors have no common base
            raise ValueError(f"the Avro schema is not valid: {error!r}") from None
        self.shape = self._shape(self.parsed, ())

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema, (self.text,)

    def _shape(self, node: Any, within: tuple[str, ...]) -> Shape:
        if isinstance(node, list):
            shapes = [self._shape(choice, within) for choice in node if choice != "null"]
            return shapes[0] if len(shapes) == 1 else Shape(_ANY, _ANY, None, _without_rows)
        if isinstance(node, str):
            return self._shape({"type": node} if node in _SIMPLE else self._named[node], within)
        kind = node["type"]
        if kind in ("record", "error"):
            return self._record(node, within)
        if kind in ("array", "map"):
            return _collection(kind, self._shape(node.get("items") or node["values"], within))
        logical = f"{kind}-{node.get('logicalType')}"
        if logical in _TIMESTAMPS:
            return Shape(_TIMESTAMPS[logical], _ANY, to_utc, _in_utc)
        if logical == "string-uuid":
            return Shape(Types.STRING(), Types.STRING(), str)
        info = _SIMPLE.get(logical) or _SIMPLE[kind]
        return Shape(info, info)

    def _record(self, node: Any, within: tuple[str, ...]) -> Shape:
        # This also bounds how deep a message can nest.
        if node["name"] in within:
            raise UnsupportedError(
                f"the Avro record {node['name']} contains itself, which a row cannot"
            )
        names = [field["name"] for field in node["fields"]]
        shapes = [self._shape(field["type"], (*within, node["name"])) for field in node["fields"]]
        reads = [(name, s.read) for name, s in zip(names, shapes, strict=True) if s.read]
        writes = [(name, s.write) for name, s in zip(names, shapes, strict=True) if s.write]

        def read(record: dict[str, Any]) -> Row:
            return make_row(list(map(_changed(record, reads).__getitem__, names)), names)

        def write(row: Row) -> dict[str, Any]:
            return _changed(dict(zip(names, row._values, strict=True)), writes)

        produced = Types.ROW_NAMED(names, [shape.produced for shape in shapes])
        return Shape(produced, Types.ROW_NAMED(names, [s.accepted for s in shapes]), read, write)


def data_type_of(schema: Schema, node: Any = None) -> DataType:
    """The columns of a Parquet file that holds the schema's records."""
    node = node or schema.parsed
    if isinstance(node, list) and len(choices := [c for c in node if c != "null"]) == 1:
        inner = data_type_of(schema, choices[0])
        return inner.nullable() if "null" in node else inner
    if isinstance(node, str):
        node = schema._named.get(node, {"type": node})
    info = schema._shape(node, ()).produced
    if info == _ANY:
        raise UnsupportedError(f"a Parquet column cannot have the Avro type {node}")
    if "fields" in node:
        fields = [
            DataTypes.FIELD(f["name"], data_type_of(schema, f["type"])) for f in node["fields"]
        ]
        return DataTypes.ROW(fields, False)
    if "items" in node:
        return DataTypes.ARRAY(data_type_of(schema, node["items"]), False)
    if "values" in node:
        return DataTypes.MAP(DataTypes.STRING(), data_type_of(schema, node["values"]), False)
    if info == Types.BIG_DEC():
        return DataTypes.DECIMAL(node["precision"], node.get("scale", 0), False)
    return _COLUMNS[info].not_null()


def _changed(record: dict[str, Any], changes: list[tuple[str, Change]]) -> dict[str, Any]:
    for name, change in changes:
        if (value := record[name]) is not None:
            record[name] = change(value)
    return record


def _collection(kind: str, item: Shape) -> Shape:
    def each(change: Change | None) -> Change | None:
        if change is None:
            return None
        if kind == "array":
            return lambda values: [None if v is None else change(v) for v in values]
        return lambda pairs: {k: None if v is None else change(v) for k, v in pairs.items()}

    def of(info: TypeInformation) -> TypeInformation:
        return Types.OBJECT_ARRAY(info) if kind == "array" else Types.MAP(Types.STRING(), info)

    return Shape(of(item.produced), of(item.accepted), each(item.read), each(item.write))


def _in_utc(moment: Any) -> Any:
    """fastavro would take a datetime without a zone to be in the machine's."""
    if isinstance(moment, Instant):
        moment = datetime_of(moment)
    if isinstance(moment, datetime):
        return to_utc(moment).replace(tzinfo=UTC)
    if type(moment) is not int:
        raise TypeError(f"a timestamp must be a datetime, not {describe(moment)}")
    return moment


def _without_rows(value: Any) -> Any:
    if isinstance(value, Row):
        value = value.as_dict()
    if isinstance(value, Mapping):
        return {key: _without_rows(item) for key, item in value.items()}
    if isinstance(value, datetime | Instant):
        return _in_utc(value)
    return list(map(_without_rows, value)) if isinstance(value, list) else value
