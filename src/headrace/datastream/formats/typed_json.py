"""Reads JSON straight into a dataclass."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, BinaryIO

from headrace._engine.core.arguments import describe, require_int
from headrace._engine.core.formats import MAX_RECORD_SIZE, BadValueError, FileFormat
from headrace._engine.core.generics import T_co
from headrace._engine.core.parsing import Parsers
from headrace._engine.core.sources import Reading
from headrace._engine.core.typeinfo import TypeInformation, Types
from headrace.common.serialization import DeserializationSchema
from headrace.datastream.formats._json_lines import read_lines

__all__ = ["TypedJson"]


class TypedJson(DeserializationSchema[T_co], FileFormat[T_co]):
    """Reads each message, or each line of a file, as an instance of a dataclass.

    The annotations of the fields say what fits. They may be nested dataclasses, lists, dicts,
    enums, `X | None`, `Decimal`, `datetime` and more. A field with a default may be missing, and
    unknown keys are ignored. A record that does not fit is a bad record that names the field.
    PyFlink does not have this.
    """

    _is_typed = True

    def __init__(self, record_class: type[T_co], *, max_record_size: int = MAX_RECORD_SIZE) -> None:
        if not (isinstance(record_class, type) and dataclasses.is_dataclass(record_class)):
            raise TypeError(f"TypedJson() needs a dataclass, not {describe(record_class)}")
        self._class = record_class
        self._limit = require_int("TypedJson", max_record_size, 1)
        try:
            _ = self._reader
        except (TypeError, NameError) as error:
            raise TypeError(f"TypedJson() cannot read {record_class.__name__}: {error}") from None

    @cached_property
    def _reader(self) -> "_Reader":
        return _Reader(self._class)

    def __getstate__(self) -> dict[str, Any]:
        return {"_class": self._class, "_limit": self._limit}

    def get_produced_type(self) -> TypeInformation:
        return Types.PICKLED_BYTE_ARRAY()

    def deserialize(self, message: bytes) -> Any:
        return self._reader.one(message)

    def _decode_plain(self, messages: Sequence[bytes], parsers: Parsers | None) -> Sequence[Any]:
        return self._reader.all(messages)

    def read(self, file: BinaryIO, path: str, position: Any) -> Iterator[Reading]:
        reader: Any = self._reader
        return read_lines(file, path, position, reader, self._limit, lambda: None)


class _Reader:
    """It has the methods of a `JsonReader` that files of JSON lines need."""

    _holds_no_user_code = True

    def __init__(self, record_class: type) -> None:
        import msgspec

        self._decode: Callable[[bytes], Any] = msgspec.json.Decoder(record_class).decode

    def packed(self, *arguments: object) -> None:
        return None

    def all(self, documents: Sequence[bytes]) -> list[Any]:
        try:
            return list(map(self._decode, documents))
        except RecursionError:
            raise ValueError from None

    def one(self, document: bytes) -> Any:
        try:
            return self._decode(document.removeprefix(b"\xef\xbb\xbf"))
        except RecursionError:
            raise ValueError("the record is nested too deeply") from None
        except ValueError as error:
            raise _with_field(str(error)) from None


def _with_field(message: str) -> BadValueError:
    """msgspec ends its message with the path, as in "… - at `$.card.limit`"."""
    reason, _, place = message.partition(" - at `$")
    missing = re.fullmatch(r"Object missing required field `(.*)`", reason)
    path = (place.removesuffix("`") + (f".{missing[1]}" if missing else "")).removeprefix(".")
    reason = "it is missing" if missing else reason[:1].lower() + reason[1:]
    error = BadValueError(f"the field {path!r} does not fit: {reason}" if path else message)
    error.column = path or None
    return error
