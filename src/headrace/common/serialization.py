"""How records become bytes, and bytes records. `docs/formats.md` has the rules."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from itertools import repeat
from typing import TYPE_CHECKING, Any

from headrace._engine.core.arguments import describe, require_int
from headrace._engine.core.bulk import BulkWriterFactory
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.formats import Decoded, decode_each
from headrace._engine.core.generics import Generic, T_co
from headrace._engine.core.parsing import Parsers
from headrace._engine.core.row import Row
from headrace._engine.core.text import as_text, encode_texts, require_charset, with_line_ends
from headrace._engine.core.typeinfo import BYTES, TypeInformation, Types

if TYPE_CHECKING:
    from headrace.datastream.formats._fitting import RowFitter
    from headrace.datastream.formats.avro import (
        AvroRowDeserializationSchema,
        AvroRowSerializationSchema,
    )
    from headrace.datastream.formats.csv import (
        CsvRowDeserializationSchema,
        CsvRowSerializationSchema,
    )
    from headrace.datastream.formats.json import (
        JsonRowDeserializationSchema,
        JsonRowSerializationSchema,
    )
    from headrace.table.types import DataType

__all__ = [
    "AvroRowDeserializationSchema",
    "AvroRowSerializationSchema",
    "BulkWriterFactory",
    "ByteArraySchema",
    "CsvRowDeserializationSchema",
    "CsvRowSerializationSchema",
    "DeserializationSchema",
    "Encoder",
    "JsonRowDeserializationSchema",
    "JsonRowSerializationSchema",
    "RowDataBulkWriterFactory",
    "RowFieldExtractorSchema",
    "SerializationSchema",
    "SimpleStringSchema",
]


_Encode = Callable[[Any], bytes | str | None]


class Encoder:
    """Turns records into lines of text, for `FileSink.for_row_format`."""

    def __init__(self, charset: str) -> None:
        self._charset = charset

    @staticmethod
    def simple_string_encoder(charset_name: str = "UTF-8") -> "Encoder":
        """Return an encoder that writes a line for each record.

        Records of a declared type are spelled as Flink spells them.
        """
        return Encoder(require_charset("simple_string_encoder", charset_name))


class RowDataBulkWriterFactory(BulkWriterFactory):
    """Describes a file format whose rows have one declared type."""

    def __init__(self, row_type: "DataType") -> None:
        self._row_type = row_type

    def get_row_type(self) -> "DataType":
        """Return the ROW type of the records that the format writes."""
        return self._row_type


class DeserializationSchema(Generic[T_co]):
    """Turns a message into a record. To write your own, override `deserialize`."""

    _is_typed = False
    """Whether records are fresh objects that already fit `get_produced_type()`."""

    def open(self) -> None:
        """Prepare for decoding. It is called in each subtask before its first message."""

    def deserialize(self, message: bytes) -> T_co | Any:
        """Return the message's record, or None to drop it. Raise `ValueError` if it is bad."""
        raise NotImplementedError(f"{type(self).__name__} must define deserialize(self, message)")

    def get_produced_type(self) -> TypeInformation | None:
        """Return the type of the records, or None if they have no declared type."""
        return None

    def _decode_batch(self, messages: Sequence[Any], parsers: Parsers | None = None) -> Decoded:
        if self._is_typed and messages:
            # Whatever is not plain, a null message too, is found again one message at a time.
            with suppress(ValueError, TypeError):
                return Decoded(self._decode_plain(messages, parsers), None, [])
        return decode_each(self.deserialize, messages)

    def _decode_plain(self, messages: Sequence[bytes], parsers: Parsers | None) -> Sequence[Any]:
        """A record for every message, faster than `deserialize` gives them, or else an error."""
        raise ValueError

    def __init_subclass__(cls) -> None:
        # A subclass of a bundled schema must not have its own methods bypassed.
        if "_is_typed" not in vars(cls) and {"deserialize", "get_produced_type"} & vars(cls).keys():
            cls._is_typed = False
        super().__init_subclass__()


class SerializationSchema:
    """Turns a record into a message. To write your own, override `serialize`."""

    def open(self) -> None:
        """Prepare for encoding. It is called in each subtask before its first record."""

    def serialize(self, element: Any) -> bytes | None:
        """Return the record's message. None is a null message, which is a tombstone in Kafka."""
        raise NotImplementedError(f"{type(self).__name__} must define serialize(self, element)")

    def _encode_batch(self, elements: Sequence[Any]) -> Sequence[bytes | None]:
        messages = list(map(self.serialize, elements))
        if set(map(type, messages)) <= {bytes}:
            return messages
        return [_as_bytes(f"{type(self).__name__}.serialize() must return", m) for m in messages]

    def _encode_keys(self, elements: Sequence[Any]) -> Sequence[bytes | None]:
        """The same as `_encode_batch`, for the keys of messages."""
        return self._encode_batch(elements)

    def _encoder(self) -> _Encode | None:
        """For an `Encoding`: a usual record's message. It raises for any other record."""
        serialize = self.serialize
        return lambda element: _only(bytes, serialize(element))

    def _key_encoder(self) -> _Encode | None:
        return self._encoder()


class _BatchSerializationSchema(SerializationSchema):
    """A schema that works on whole batches, unless a subclass overrides `serialize`."""

    def _encode_all(self, elements: Sequence[Any]) -> Sequence[bytes | None]:
        raise NotImplementedError

    def serialize(self, element: Any) -> bytes | None:
        return self._encode_all([element])[0]

    def _encode_batch(self, elements: Sequence[Any]) -> Sequence[bytes | None]:
        if type(self).serialize is _BatchSerializationSchema.serialize:
            return self._encode_all(elements)
        return super()._encode_batch(elements)

    def _own_encoder(self) -> _Encode | None:
        return None

    def _encoder(self) -> _Encode | None:
        if type(self).serialize is _BatchSerializationSchema.serialize:
            return self._own_encoder()
        return super()._encoder()


class _RowSerializationSchema(_BatchSerializationSchema):
    """A schema with a row type. As that of a key, the type may have fewer fields than a record."""

    _fitter: "RowFitter"

    def _encode_keys(self, elements: Sequence[Any]) -> Sequence[bytes | None]:
        if type(self).serialize is _BatchSerializationSchema.serialize:
            elements = list(map(self._fitter.key_of, elements))
        return self._encode_batch(elements)

    def _key_encoder(self) -> _Encode | None:
        encode = self._encoder()
        if not encode or type(self).serialize is not _BatchSerializationSchema.serialize:
            return encode
        from headrace.datastream.formats._plain import plain_key

        key_of = plain_key(self._fitter.row_type)
        return lambda element: encode(key_of(element))


def _only(cls: type, value: Any) -> Any:
    if value is not None and type(value) is not cls:
        raise TypeError
    return value


def _as_bytes(demand: str, value: Any) -> bytes | None:
    if value is None:
        return None
    if not isinstance(value, bytes | bytearray | memoryview):
        raise BadRecordError(f"{demand} bytes, not {describe(value)}")
    return bytes(value)


class SimpleStringSchema(_BatchSerializationSchema, DeserializationSchema):
    """Reads and writes each message as one string, in UTF-8 unless you name another charset.

    Examples:
        >>> SimpleStringSchema().deserialize(b"tea")
        'tea'
    """

    _is_typed = True

    def __init__(self, charset: str = "UTF-8") -> None:
        self._charset = require_charset("SimpleStringSchema", charset)

    def get_produced_type(self) -> TypeInformation:
        return Types.STRING()

    def deserialize(self, message: bytes) -> Any:
        return as_text(message, self._charset)

    def _decode_plain(self, messages: Sequence[bytes], parsers: Parsers | None) -> Sequence[Any]:
        if self._charset != "utf-8":
            return list(map(bytes.decode, messages, repeat(self._charset)))
        if parsers:
            data = with_line_ends(messages)
            if b"\r" not in data and (lines := parsers.lines(data)) and len(lines) == len(messages):
                return lines
        return list(map(bytes.decode, messages))

    def _own_encoder(self) -> _Encode | None:
        return (lambda element: _only(str, element)) if self._charset == "utf-8" else None

    def _encode_all(self, elements: Sequence[Any]) -> Sequence[bytes | None]:
        with suppress(TypeError):
            return encode_texts(elements, self._charset)
        for element in elements:
            if not isinstance(element, str | None):
                raise BadRecordError(
                    f"SimpleStringSchema writes strings, not {describe(element)}. Make the text "
                    "in map(), or use another schema"
                )
        return [None if e is None else encode_texts([e], self._charset)[0] for e in elements]


class ByteArraySchema(_BatchSerializationSchema, DeserializationSchema):
    """Reads and writes each message as `bytes`, unchanged."""

    _is_typed = True

    def get_produced_type(self) -> TypeInformation:
        return BYTES

    def deserialize(self, message: bytes) -> Any:
        return message

    def _decode_plain(self, messages: Sequence[bytes], parsers: Parsers | None) -> Sequence[Any]:
        if None in messages:
            raise ValueError
        return list(messages)

    def _own_encoder(self) -> _Encode:
        return lambda element: _only(bytes, element)

    def _encode_all(self, elements: Sequence[Any]) -> Sequence[bytes | None]:
        if set(map(type, elements)) <= {bytes}:
            return list(elements)
        return [_as_bytes("ByteArraySchema writes", element) for element in elements]


class RowFieldExtractorSchema(SerializationSchema):
    """Writes one field of a row, which must hold `bytes`."""

    def __init__(self, field_index: int) -> None:
        self._index = require_int("RowFieldExtractorSchema", field_index, 0)
        self._demand = f"RowFieldExtractorSchema({field_index}) needs a field of"

    def serialize(self, element: Any) -> bytes | None:
        if element is None:
            return b""
        if not isinstance(element, Row | tuple) or len(element) <= self._index:
            raise BadRecordError(
                f"RowFieldExtractorSchema({self._index}) needs a row with that field, "
                f"not {describe(element)}"
            )
        return _as_bytes(self._demand, element[self._index]) or b""


def _row_schema(module: str, name: str) -> type:
    """PyFlink 1.x kept the row schemas here. Their modules import this one, so they load late."""
    kind, _, rest = name.partition("Row")
    if kind in ("Avro", "Csv", "Json") and rest in ("SerializationSchema", "DeserializationSchema"):
        schema: type = getattr(import_module(f"headrace.datastream.formats.{kind.lower()}"), name)
        return schema
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


def __getattr__(name: str) -> type:
    return _row_schema(__name__, name)
