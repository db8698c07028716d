"""How records become bytes."""

import codecs
from typing import Any

from headrace._engine.core.arguments import require_instance
from headrace._engine.core.unsupported import unsupported_class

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


def _charset(call: str, charset_name: str) -> str:
    """Python's name for a text encoding."""
    try:
        "".encode(require_instance(call, charset_name, str))
    except LookupError:
        raise ValueError(f"{call}() knows no charset {charset_name!r}") from None
    return codecs.lookup(charset_name).name


class Encoder:
    """Writes records for a `FileSink`."""

    def __init__(self, charset: str) -> None:
        self._charset = charset

    @staticmethod
    def simple_string_encoder(charset_name: str = "UTF-8") -> "Encoder":
        """One line for each record. Records of a declared type are spelled as Flink spells them."""
        return Encoder(_charset("simple_string_encoder", charset_name))


def _missing(name: str) -> Any:
    return unsupported_class(
        name,
        "Parse or write each record in map(), or implement the Source or Sink interface in "
        "headrace.datastream.connectors.base.",
    )


AvroRowDeserializationSchema = _missing("AvroRowDeserializationSchema")
AvroRowSerializationSchema = _missing("AvroRowSerializationSchema")
BulkWriterFactory = _missing("BulkWriterFactory")
ByteArraySchema = _missing("ByteArraySchema")
CsvRowDeserializationSchema = _missing("CsvRowDeserializationSchema")
CsvRowSerializationSchema = _missing("CsvRowSerializationSchema")
DeserializationSchema = _missing("DeserializationSchema")
JsonRowDeserializationSchema = _missing("JsonRowDeserializationSchema")
JsonRowSerializationSchema = _missing("JsonRowSerializationSchema")
RowDataBulkWriterFactory = _missing("RowDataBulkWriterFactory")
RowFieldExtractorSchema = _missing("RowFieldExtractorSchema")
SerializationSchema = _missing("SerializationSchema")
SimpleStringSchema = _missing("SimpleStringSchema")
