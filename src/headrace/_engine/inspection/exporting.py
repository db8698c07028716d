"""Entries as JSON, and as files of JSON lines or Parquet."""

import base64
import dataclasses
import datetime
import io
import json
import math
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from enum import Enum
from itertools import islice
from typing import Any

from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.extras import import_extra
from headrace._engine.core.row import Row
from headrace._engine.inspection.entries import Entry
from headrace._engine.inspection.stand_ins import SavedObject
from headrace._engine.storage.base import OutputFile
from headrace._engine.storage.uris import storage_for

_BATCH_ENTRIES = 8192
_JSON_COLUMNS = "key", "window", "value"
_NUMBER_COLUMNS = "subtask", "refreshed"
_COLUMNS = [field.name for field in dataclasses.fields(Entry)]


def entry_as_json(entry: Entry) -> dict[str, Any]:
    return {name: as_json(getattr(entry, name)) for name in _COLUMNS}


def as_json(value: Any, outer: tuple[int, ...] = ()) -> Any:
    """What `json.dumps` takes. `outer` has the containers that this value is inside."""
    if isinstance(value, Enum):
        return {
            "__class__": type(value).__name__,
            "name": value.name,
            "value": as_json(value.value),
        }
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, (bytes, bytearray)):
        return base64.b64encode(value).decode()
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if id(value) in outer:
        return "..."
    outer = (*outer, id(value))
    if (fields := _fields_of(value)) is not None:
        return {"__class__": type(value).__name__} | {
            name: as_json(field, outer) for name, field in fields.items()
        }
    if isinstance(value, Mapping):
        if all(type(key) is str for key in value):
            return {key: as_json(item, outer) for key, item in value.items()}
        return [[as_json(key, outer), as_json(item, outer)] for key, item in value.items()]
    if isinstance(value, (list, tuple, set, frozenset, deque, Row)):
        return [as_json(item, outer) for item in value]
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        return as_json(value.tolist(), outer)
    return str(value)


def _fields_of(value: Any) -> Mapping[str, Any] | None:
    if isinstance(value, SavedObject):
        return value.fields
    if isinstance(value, (Row, tuple)):
        names = getattr(value, "_fields", None)
        return None if names is None else dict(zip(names, value, strict=True))
    if isinstance(value, (Mapping, list, set, frozenset, deque)) or callable(value):
        return None
    has_own_text = type(value).__str__ is not object.__str__  # type: ignore[comparison-overlap]
    if has_own_text and not dataclasses.is_dataclass(value):
        return None
    state: Any = object.__getstate__(value) if _has_attributes(value) else None
    return {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else state


def _has_attributes(value: Any) -> bool:
    return hasattr(value, "__dict__") or hasattr(value, "__slots__")


def export(entries: Iterable[Entry], path: str) -> int:
    """Returns how many there were. The file's name chooses the format."""
    if not path.endswith((".jsonl", ".parquet")):
        raise InvalidJobError(f"cannot export to {path}: its name must end in .jsonl or .parquet")
    storage = storage_for(path)
    if storage.stat(path):
        raise InvalidJobError(f"cannot export to {path}: it exists already")
    write = _write_lines if path.endswith(".jsonl") else _write_parquet
    rows = map(entry_as_json, entries)
    try:
        with closing(storage.create(path)) as file:
            count = write(iter(lambda: list(islice(rows, _BATCH_ENTRIES)), []), file)
            file.sync()
    except BaseException:
        with suppress(OSError):  # half an export would pass for a whole one
            storage.delete(path)
        raise
    return count


def _write_lines(batches: Iterable[list[dict[str, Any]]], file: OutputFile) -> int:
    count = 0
    for rows in batches:
        file.write("".join(f"{json.dumps(row)}\n" for row in rows).encode())
        count += len(rows)
    return count


class _Stream(io.RawIOBase):
    def __init__(self, file: OutputFile) -> None:
        self._file = file

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._file.write(bytes(data))
        return len(data)


def _write_parquet(batches: Iterable[list[dict[str, Any]]], file: OutputFile) -> int:
    arrow = import_extra("pyarrow", "parquet", "exporting to Parquet")
    parquet = import_extra("pyarrow.parquet", "parquet", "exporting to Parquet")
    schema = arrow.schema([(n, "int64" if n in _NUMBER_COLUMNS else "string") for n in _COLUMNS])
    count = 0
    with parquet.ParquetWriter(_Stream(file), schema) as writer:
        for rows in batches:
            for row in rows:  # values of any types share a column
                row.update({n: json.dumps(row[n]) for n in _JSON_COLUMNS if row[n] is not None})
            writer.write_table(arrow.Table.from_pylist(rows, schema))
            count += len(rows)
    return count
