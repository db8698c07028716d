"""Avro messages as rows, and Avro files as dicts. `docs/formats.md` has the rules."""

import os
from collections.abc import Iterator
from typing import Any, BinaryIO

from headrace._engine.core.arguments import require_instance, require_int
from headrace._engine.core.bulk import BulkWriter, BulkWriterFactory
from headrace._engine.core.formats import MAX_RECORD_SIZE
from headrace._engine.core.sources import Reading
from headrace._engine.core.typeinfo import PickledBytesTypeInfo, TypeInformation
from headrace.common.io import InputFormat
from headrace.datastream.connectors.file_system import FileSource, StreamFormat
from headrace.datastream.formats._avro_files import AvroFileWriter, read_records
from headrace.datastream.formats._avro_messages import (
    AvroRowDeserializationSchema,
    AvroRowSerializationSchema,
    ConfluentRegistryAvroDeserializationSchema,
    ConfluentRegistryAvroSerializationSchema,
    record_schema,
)
from headrace.datastream.formats._avro_unions import in_branch
from headrace.datastream.formats._avro_writing import AvroWriter

__all__ = [
    "AvroBulkWriters",
    "AvroFileFormat",
    "AvroInputFormat",
    "AvroRowDeserializationSchema",
    "AvroRowSerializationSchema",
    "AvroSchema",
    "ConfluentRegistryAvroDeserializationSchema",
    "ConfluentRegistryAvroSerializationSchema",
    "GenericRecordAvroTypeInfo",
    "in_branch",
]


class AvroSchema:
    """Holds the schema of an Avro record. `str` of it gives the schema's JSON."""

    def __init__(self, json_schema: str) -> None:
        self._parsed = record_schema("AvroSchema", json_schema)

    def __str__(self) -> str:
        return self._parsed.text

    @staticmethod
    def parse_string(json_schema: str) -> "AvroSchema":
        """Return the schema that this JSON text describes."""
        return AvroSchema(json_schema)

    @staticmethod
    def parse_file(file_path: str | os.PathLike[str]) -> "AvroSchema":
        """Return the schema that a file of JSON describes, such as an `.avsc` file."""
        with open(file_path, encoding="utf-8-sig") as file:
            return AvroSchema(file.read())


class GenericRecordAvroTypeInfo(PickledBytesTypeInfo):
    """Describes dicts of an Avro schema's fields. They are checked only when they are written."""

    def __init__(self, schema: AvroSchema) -> None:
        require_instance("GenericRecordAvroTypeInfo", schema, AvroSchema)

    def __repr__(self) -> str:
        return "GenericRecordAvroTypeInfo"


class AvroFileFormat(StreamFormat):
    """Reads Avro files as dicts that are resolved to `schema`, for `FileSource`.

    PyFlink does not have this.
    """

    _unpacks_itself = True

    def __init__(self, schema: AvroSchema, *, max_record_size: int = MAX_RECORD_SIZE) -> None:
        self._schema = require_instance("AvroFileFormat", schema, AvroSchema)
        self._limit = require_int("AvroFileFormat", max_record_size, 1)

    def get_produced_type(self) -> TypeInformation:
        return GenericRecordAvroTypeInfo(self._schema)

    def read(self, file: BinaryIO, path: str, position: Any) -> Iterator[Reading]:
        return read_records(file, path, position, self._schema._parsed, self._limit)


class AvroInputFormat(InputFormat):
    """Reads an Avro file, or a folder of them, through `env.create_input`."""

    def __init__(self, path: str | os.PathLike[str], schema: AvroSchema) -> None:
        self._source = FileSource.for_record_stream_format(AvroFileFormat(schema), path).build()

    def get_produced_type(self) -> TypeInformation:
        """Return the type of the records, which are dicts of the schema's fields."""
        return self._source.get_produced_type()

    def _create_source(self) -> FileSource:
        return self._source


class AvroBulkWriters:
    """Makes the format with which a `FileSink` writes Avro files."""

    @staticmethod
    def for_generic_record(schema: AvroSchema) -> BulkWriterFactory:
        """Return a format that writes dicts or rows, to pass to `FileSink.for_bulk_format`."""
        return _WriterFactory(require_instance("for_generic_record", schema, AvroSchema))


class _WriterFactory(BulkWriterFactory):
    _compresses_itself = True
    _suffix = ".avro"

    def __init__(self, schema: AvroSchema) -> None:
        self._writer = AvroWriter(schema._parsed)

    def _create(self, stream: BinaryIO, record_type: TypeInformation) -> BulkWriter:
        return AvroFileWriter(stream, self._writer)
