"""Each format's writer and reader for a row type, to be run in memory."""

import io
import itertools
import json
import os
import time
from contextlib import contextmanager
from unittest import mock

import cloudpickle

from headrace.common import Row
from headrace.datastream.formats import avro, csv, parquet
from headrace.datastream.formats import json as json_formats
from headrace.table import DataTypes

ZONES = "UTC0", "PST8PDT,M3.2.0,M11.1.0", "<+0545>-5:45"


@contextmanager
def in_zone(zone):
    try:
        with mock.patch.dict(os.environ, TZ=zone):
            time.tzset()
            yield
    finally:
        time.tzset()


def row_type(**fields):
    return DataTypes.ROW([DataTypes.FIELD(name, declared) for name, declared in fields.items()])


def _shipped(part):
    return cloudpickle.loads(cloudpickle.dumps(part))


class Files:
    def __init__(self, writer, reader):
        self.writer, self.reader = _shipped((writer, reader))

    def write(self, records):
        writer = self.writer._create(file := io.BytesIO(), None)
        writer.write(records)
        writer.finish()
        return file.getvalue()

    def read(self, data, parsers=None):
        """The records, and the bad ones."""
        self.reader._parsers = parsers
        readings = list(self.reader.read(io.BytesIO(data), "in", None))
        bad = [each for reading in readings for more in reading[2:] for each in more]
        return [record for reading in readings for record in reading[0]], bad


class Messages:
    def __init__(self, writer, reader):
        self.writer, self.reader = _shipped((writer, reader))

    def write(self, records):
        return self.writer._encode_batch(records)

    def read(self, messages, parsers=None):
        records, _, bad = self.reader._decode_batch(messages, parsers)
        return list(records), [each for _, each in bad]


def avro_type(declared, numbers):
    name, sizes, parts = declared._name, declared._sizes, declared._parts
    if name == "ROW":
        fields = [
            {"name": f.name, "type": ["null", avro_type(f.data_type, numbers)]} for f in parts
        ]
        return {"type": "record", "name": f"R{next(numbers)}", "fields": fields}
    if parts:
        key = "items" if name == "ARRAY" else "values"
        return {"type": name.lower(), key: ["null", avro_type(parts[-1], numbers)]}
    if name == "DECIMAL":
        return {"type": "bytes", "logicalType": "decimal", "precision": sizes[0], "scale": sizes[1]}
    if name == "DATE":
        return {"type": "int", "logicalType": "date"}
    if sizes:
        logical = {"TIME": "time", "TIMESTAMP": "local-timestamp", "TIMESTAMP_LTZ": "timestamp"}[
            name
        ]
        logical += "-millis" if sizes[0] <= 3 else "-micros"
        return {"type": "int" if logical == "time-millis" else "long", "logicalType": logical}
    return {"TINYINT": "int", "SMALLINT": "int", "BIGINT": "long"}.get(name, name.lower())


def avro_files(schema):
    schema = avro.AvroSchema.parse_string(json.dumps(schema))
    return Files(avro.AvroBulkWriters.for_generic_record(schema), avro.AvroFileFormat(schema))


def avro_messages(schema):
    text = json.dumps(schema)
    return Messages(
        avro.AvroRowSerializationSchema(None, text), avro.AvroRowDeserializationSchema(None, text)
    )


def avro_parquet(schema):
    schema = avro.AvroSchema.parse_string(json.dumps(schema))
    return Files(
        parquet.AvroParquetWriters.for_generic_record(schema),
        parquet.AvroParquetReaders.for_generic_record(schema),
    )


def csv_files(declared, null=None):
    builder = csv.CsvSchema.builder()
    for field in declared._parts:
        if field.data_type._parts:
            builder.add_array_column(field.name, element_type=field.data_type._parts[0])
        else:
            builder.add_number_column(field.name, field.data_type)
    schema = (builder if null is None else builder.set_null_value(null)).build()
    return Files(csv.CsvBulkWriters.for_schema(schema), csv.CsvReaderFormat.for_schema(schema))


def csv_messages(declared, null=None):
    ends = csv.CsvRowSerializationSchema, csv.CsvRowDeserializationSchema
    builders = [each.Builder(declared) for each in ends]
    return Messages(*[(b if null is None else b.set_null_literal(null)).build() for b in builders])


def json_lines(declared):
    writer = json_formats.JsonBulkWriters.for_row_type(declared)
    return Files(writer, json_formats.JsonLinesFormat(declared))


def json_messages(declared):
    return Messages(
        json_formats.JsonRowSerializationSchema.builder().with_type_info(declared).build(),
        json_formats.JsonRowDeserializationSchema.builder().type_info(declared).build(),
    )


def parquet_files(declared, **settings):
    return Files(
        parquet.ParquetBulkWriters.for_row_type(declared),
        parquet.ParquetColumnarRowInputFormat(declared, **settings),
    )


def _from_row_type(make):
    return lambda declared: make(avro_type(declared, itertools.count()))


FORMATS = {
    "csv files": csv_files,
    "csv messages": csv_messages,
    "json lines": json_lines,
    "json messages": json_messages,
    "parquet files": parquet_files,
    "parquet by schema": _from_row_type(avro_parquet),
    "avro files": _from_row_type(avro_files),
    "avro messages": _from_row_type(avro_messages),
}


def plain(value):
    """With dicts for rows, since some readers give the one and some the other."""
    if isinstance(value, Row):
        value = value.as_dict()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return list(map(plain, value)) if isinstance(value, list) else value
