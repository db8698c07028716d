"""PyFlink's Avro classes. They import, and raise UnsupportedError when used."""

from headrace.datastream.formats._missing import declare_missing

__all__ = declare_missing(
    __name__,
    "AvroBulkWriters",
    "AvroInputFormat",
    "AvroRowDeserializationSchema",
    "AvroRowSerializationSchema",
    "AvroSchema",
    "GenericRecordAvroTypeInfo",
)
