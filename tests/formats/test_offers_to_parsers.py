"""Readers offer plain input to the native parsers, and give the same records either way."""

import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from headrace._engine.core.parsing import Parsers
from headrace._engine.core.row import make_row
from headrace.common import Types
from headrace.datastream.formats.csv import CsvReaderFormat, CsvRowDeserializationSchema, CsvSchema
from headrace.datastream.formats.json import JsonLinesFormat, JsonRowDeserializationSchema
from headrace.datastream.formats.parquet import ParquetColumnarRowInputFormat
from headrace.table import DataTypes

NAMES = ["id", "site"]
GAUGE = Types.ROW_NAMED(NAMES, [Types.LONG(), Types.STRING()])
TABLE = DataTypes.ROW(
    [DataTypes.FIELD("id", DataTypes.BIGINT()), DataTypes.FIELD("site", DataTypes.STRING())]
)


class Rows(list):
    """Stands for packed rows, on which a reader sets the numbers of their lines."""


class Naive(Parsers):
    """Knows nothing of headers, so it misreads what should not have been offered."""

    taken = 0

    def lines(self, data):
        return None

    def cells(self, data, row_type, separator, places, width, null, quote=None, *more):
        if quote and quote.encode() in data:
            return None
        lines = [line.split(separator) for line in data.decode().splitlines()]
        lines = [[None if cell == null else cell for cell in cells] for cells in lines]
        return self.rows([cells[place] for place in places] for cells in lines)

    def json_rows(self, data, row_type, max_depth, read_odd=None):
        return self.rows(map(json.loads(line).get, NAMES) for line in data.splitlines())

    def json_values(self, data, max_depth, read_odd=None):
        return None

    def columns(self, batch, row_type):
        assert batch.schema.types == [pa.int64(), pa.string()]
        return self.rows(row.values() for row in batch.to_pylist())

    def rows(self, pairs):
        try:
            rows = Rows(make_row([int(number), site], NAMES) for number, site in pairs)
        except ValueError:
            return None
        self.taken += len(rows)
        return rows


def as_parquet(ids, sites):
    file = io.BytesIO()
    pq.write_table(pa.table({"site": pa.array(sites).dictionary_encode(), "id": ids}), file)
    return file.getvalue()


SCHEMA = CsvSchema.builder().add_number_column("id").add_string_column("site").set_use_header()
FILES = {
    "csv": (
        CsvReaderFormat.for_schema(SCHEMA.set_null_value("NA").build()),
        b"site;id\n" + b"a;1\n" * 900 + b"NA;2\n" + b"a;1\n" * 900 + b'"b";3\nb;x',
    ),
    "json": (JsonLinesFormat(GAUGE), b'{"id": 1, "site": "a"}\n' * 900 + b"{\n{}"),
    "parquet": (
        ParquetColumnarRowInputFormat(TABLE, batch_size=100),
        as_parquet([1.0] * 900 + [1.5], ["a"] * 901),
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_files(name, monkeypatch):
    file_format, data = FILES[name]

    def read(position=None):
        readings = list(file_format.read(io.BytesIO(data), "in", position))
        return [row for each in readings for row in each[0]], readings[-1][1:]

    expected = read()
    monkeypatch.setattr(file_format, "_parsers", parsers := Naive())
    assert read() == expected and parsers.taken > 400


@pytest.mark.parametrize(
    ("schema", "plain", "others"),
    [
        (
            CsvRowDeserializationSchema.Builder(GAUGE).build(),
            b"1,a",
            [[b'1,"a"'], [b"1,a\n2,", b"b\n"], [b"1,a", None]],
        ),
        (
            JsonRowDeserializationSchema.builder().type_info(GAUGE).build(),
            b'{"id": 1}',
            [[b'{"id": 1}\n{"id": 2}'], [b'{"id": 1}\n{"id"', b": 2}\n"]],
        ),
    ],
)
def test_messages(schema, plain, others):
    parsers = Naive()
    for messages in [plain] * 2, [plain + b"\n"] * 2, *others:
        assert schema._decode_batch(messages, parsers) == schema._decode_batch(messages)
    assert parsers.taken == 4
