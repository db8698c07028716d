"""CPU time for each record that a format reads or writes, with no job around it."""

import argparse
import io
import json
import time
from collections.abc import Callable
from typing import Any

from headrace.common import Row, Types
from headrace.datastream.formats import avro, csv, parquet
from headrace.datastream.formats import json as json_formats
from headrace.table import DataTypes

BATCH = 1000
COLUMNS = {
    "id": (DataTypes.BIGINT(), Types.LONG(), "long"),
    "site": (DataTypes.STRING(), Types.STRING(), "string"),
    "flow": (DataTypes.DOUBLE(), Types.DOUBLE(), "double"),
    "time": (DataTypes.BIGINT(), Types.LONG(), "long"),
}
TABLE = DataTypes.ROW([DataTypes.FIELD(name, kinds[0]) for name, kinds in COLUMNS.items()])
ROW = Types.ROW_NAMED(list(COLUMNS), [kinds[1] for kinds in COLUMNS.values()])
AVRO_FIELDS = [{"name": name, "type": kinds[2]} for name, kinds in COLUMNS.items()]
AVRO = json.dumps({"type": "record", "name": "Gauge", "fields": AVRO_FIELDS})


def message_schemas() -> dict[str, tuple[Any, Any]]:
    return {
        "JSON messages": (
            json_formats.JsonRowSerializationSchema.builder().with_type_info(ROW).build(),
            json_formats.JsonRowDeserializationSchema.builder().type_info(ROW).build(),
        ),
        "CSV messages": (
            csv.CsvRowSerializationSchema.Builder(ROW).build(),
            csv.CsvRowDeserializationSchema.Builder(ROW).build(),
        ),
        "Avro messages": (
            avro.AvroRowSerializationSchema(avro_schema_string=AVRO),
            avro.AvroRowDeserializationSchema(avro_schema_string=AVRO),
        ),
    }


def file_formats() -> dict[str, tuple[Any, Any]]:
    builder = csv.CsvSchema.builder()
    for name, kinds in COLUMNS.items():
        builder.add_number_column(name, kinds[0])
    schema, avro_schema = builder.build(), avro.AvroSchema.parse_string(AVRO)
    return {
        "CSV": (csv.CsvBulkWriters.for_schema(schema), csv.CsvReaderFormat.for_schema(schema)),
        "JSON lines": (
            json_formats.JsonBulkWriters.for_row_type(ROW),
            json_formats.JsonLinesFormat(ROW),
        ),
        "Parquet": (
            parquet.ParquetBulkWriters.for_row_type(TABLE),
            parquet.ParquetColumnarRowInputFormat(TABLE),
        ),
        "Avro": (
            avro.AvroBulkWriters.for_generic_record(avro_schema),
            avro.AvroFileFormat(avro_schema),
        ),
    }


def write_messages(schema: Any, batches: list[list[Row]]) -> list[list[bytes]]:
    return list(map(schema._encode_batch, batches))


def read_messages(schema: Any, batches: list[list[bytes]]) -> int:
    return sum(len(schema._decode_batch(batch).records) for batch in batches)


def write_file(factory: Any, batches: list[list[Row]]) -> bytes:
    writer = factory._create(file := io.BytesIO(), ROW)
    for batch in batches:
        writer.write(batch)
    writer.finish()
    return file.getvalue()


def read_file(file_format: Any, data: bytes) -> int:
    return sum(len(reading[0]) for reading in file_format.read(io.BytesIO(data), "data", None))


def timed(function: Callable[[Any, Any], Any], *arguments: Any) -> tuple[Any, float]:
    """The result, and the least CPU time of three runs."""
    seconds = []
    for _ in range(3):
        start = time.process_time()
        result = function(*arguments)
        seconds.append(time.process_time() - start)
    return result, min(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=200_000)
    count = parser.parse_args().records
    rows = [Row(id=n, site=f"site{n % 100}", flow=n / 8, time=10**12 + n) for n in range(count)]
    batches = [rows[start : start + BATCH] for start in range(0, count, BATCH)]
    print(f"{'µs a record':<16}{'write':>8}{'read':>8}")
    for formats, write, read in (
        (message_schemas(), write_messages, read_messages),
        (file_formats(), write_file, read_file),
    ):
        for name, (writer, reader) in formats.items():
            data, writing = timed(write, writer, batches)
            found, reading = timed(read, reader, data)
            if found != count:
                raise SystemExit(f"{name} read {found} of {count} records")
            print(f"{name:<16}{writing / count * 1e6:8.2f}{reading / count * 1e6:8.2f}")


if __name__ == "__main__":
    main()
