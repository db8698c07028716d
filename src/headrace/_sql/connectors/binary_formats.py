"""The formats `avro`, `avro-confluent` and `parquet`."""

import json
from collections.abc import Sequence
from typing import Any

from headrace._engine.core.bulk import BulkWriterFactory
from headrace._engine.core.configuration import Configuration
from headrace._engine.core.formats import FileFormat
from headrace._sql.connectors.formats import Format
from headrace._sql.connectors.options import Options
from headrace._sql.data_types import data_type
from headrace._sql.errors import unsupported
from headrace._sql.expressions import Call, Expr, constant
from headrace._sql.external import from_python
from headrace._sql.types import RAW, SqlType
from headrace.common.serialization import DeserializationSchema, SerializationSchema
from headrace.datastream.formats import avro

_AVRO_TYPES: dict[str, Any] = {
    **dict.fromkeys(("TINYINT", "SMALLINT", "INT"), "int"),
    **dict.fromkeys(("CHAR", "VARCHAR"), "string"),
    **dict.fromkeys(("BINARY", "VARBINARY"), "bytes"),
    "BOOLEAN": "boolean",
    "BIGINT": "long",
    "FLOAT": "float",
    "DOUBLE": "double",
    "DATE": {"type": "int", "logicalType": "date"},
    "TIME": {"type": "int", "logicalType": "time-millis"},
}


def _avro_type(type_: SqlType, name: str) -> Any:
    """The schema that Flink derives from a type."""
    schema: Any
    if type_.name == "ROW":
        fields = [
            {"name": field, "type": _avro_type(part, f"{name}_{field}")}
            | ({"default": None} if part.nullable else {})
            for field, part in zip(type_.names, type_.parts, strict=True)
        ]
        schema = {"type": "record", "name": name, "fields": fields}
    elif type_.name == "ARRAY":
        schema = {"type": "array", "items": _avro_type(type_.parts[0], name)}
    elif type_.name == "MAP" and type_.parts[0].is_text:
        schema = {"type": "map", "values": _avro_type(type_.parts[1], name)}
    elif type_.name == "DECIMAL":
        schema = {
            "type": "bytes",
            "logicalType": "decimal",
            "precision": type_.precision,
            "scale": type_.scale,
        }
    elif type_.is_timestamp:
        schema = {
            "type": "long",
            "logicalType": f"timestamp-{'micros' if type_.precision > 3 else 'millis'}",
        }
    elif type_.name in _AVRO_TYPES:
        schema = _AVRO_TYPES[type_.name]
    else:
        raise unsupported(f"{type_.or_null} in Avro")
    return ["null", schema] if type_.nullable else schema


class Avro(Format):
    def __init__(self, row: SqlType, labels: Sequence[str], options: Options) -> None:
        super().__init__(row, labels, options)
        self.schema = json.dumps(_avro_type(row, "org.apache.flink.avro.generated.record"))
        options.only("encoding", "binary")
        options.only("timestamp_mapping.legacy", "true")
        options.without_effect("codec")

    def decoded(self, record: Expr) -> list[Expr]:
        """A file's records are dicts, and a schema of the user's may have other types or orders."""
        by_name = [
            Call("ITEM", (record, constant(name)), RAW, "{0}[{1}]") for name in self.row.names
        ]
        return list(map(from_python, by_name, self.row.parts, self.labels, [True] * len(by_name)))

    def file_reader(self) -> FileFormat:
        return avro.AvroFileFormat(avro.AvroSchema.parse_string(self.schema))

    def file_writer(self) -> BulkWriterFactory:
        return avro.AvroBulkWriters.for_generic_record(avro.AvroSchema.parse_string(self.schema))

    def message_reader(self) -> DeserializationSchema:
        return avro.AvroRowDeserializationSchema(avro_schema_string=self.schema)

    def message_writer(self, subject: str) -> SerializationSchema:
        return avro.AvroRowSerializationSchema(avro_schema_string=self.schema)


class ConfluentAvro(Avro):
    def __init__(self, row: SqlType, labels: Sequence[str], options: Options) -> None:
        super().__init__(row, labels, options)
        self._url = options.text("schema-registry.url") or options.required("url")
        self._subject = options.text("subject") or options.text("schema-registry.subject")
        self.schema = options.text("schema") or self.schema
        self._configs = options.starting_with("properties.")
        for key in "basic-auth.user-info", "bearer-auth.token":
            if value := options.text(key):
                self._configs[key.replace("-", ".")] = value
        options.without_effect("basic-auth.credentials-source", "bearer-auth.credentials-source")

    def file_reader(self) -> FileFormat:
        raise self._lacks("read files")

    def file_writer(self) -> BulkWriterFactory:
        raise self._lacks("write files")

    def message_reader(self) -> DeserializationSchema:
        return avro.ConfluentRegistryAvroDeserializationSchema(
            self.schema, self._url, self._configs
        )

    def message_writer(self, subject: str) -> SerializationSchema:
        make = avro.ConfluentRegistryAvroSerializationSchema
        return make(self._subject or subject, self.schema, self._url, self._configs)


class Parquet(Format):
    def __init__(self, row: SqlType, labels: Sequence[str], options: Options) -> None:
        super().__init__(row, labels, options)
        keys = "compression", "block.size", "page.size", "enable.dictionary"
        given = {f"parquet.{key}": value for key in keys if (value := options.text(key))}
        self._configuration = Configuration.from_dict(given)
        self._is_utc = options.flag("utc-timezone", True)

    def file_reader(self) -> FileFormat:
        from headrace.datastream.formats.parquet import ParquetColumnarRowInputFormat

        return ParquetColumnarRowInputFormat(data_type(self.row), is_utc_timestamp=self._is_utc)

    def file_writer(self) -> BulkWriterFactory:
        from headrace.datastream.formats.parquet import ParquetBulkWriters

        return ParquetBulkWriters.for_row_type(data_type(self.row), self._configuration)
