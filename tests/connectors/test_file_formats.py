"""Whole jobs that read and write each file format."""

import gzip
import json
from datetime import date, datetime
from decimal import Decimal
from importlib import import_module

import pytest

from headrace._engine.core.formats import ZSTD_MODULE
from headrace.common import Row, Types
from headrace.datastream.connectors.file_system import FileSink, FileSource
from headrace.datastream.formats.avro import (
    AvroBulkWriters,
    AvroFileFormat,
    AvroInputFormat,
    AvroSchema,
)
from headrace.datastream.formats.csv import CsvBulkWriters, CsvReaderFormat, CsvSchema
from headrace.datastream.formats.json import JsonBulkWriters, JsonLinesFormat
from headrace.datastream.formats.parquet import ParquetBulkWriters, ParquetColumnarRowInputFormat
from headrace.errors import JobExecutionError
from headrace.table import DataTypes
from support.interrupted import Copying, file_source, read
from support.jobs import collect, committed_lines, file_sink, new_env

FIELDS = {
    "id": DataTypes.BIGINT(),
    "note": DataTypes.STRING(),
    "flow": DataTypes.DOUBLE(),
    "price": DataTypes.DECIMAL(6, 2),
    "ok": DataTypes.BOOLEAN(),
    "day": DataTypes.DATE(),
    "at": DataTypes.TIMESTAMP(3),
}
ROW = DataTypes.ROW([DataTypes.FIELD(*field) for field in FIELDS.items()])
AT = datetime(2024, 1, 31, 13, 5, 0, 250000)
ROWS = [
    (1, 'a, "b"\nü🌊', 1e10, Decimal("1.50"), True, date(2024, 1, 31), AT),
    (-2, "plain", -0.25, Decimal("-3.25"), False, date(1999, 2, 1), AT.replace(microsecond=0)),
    (3, "nulls", None, None, None, None, None),
]
PAIR = DataTypes.ROW([DataTypes.FIELD(name, FIELDS[name]) for name in ("id", "note")])
AVRO_FIELDS = [{"name": "id", "type": "long"}, {"name": "note", "type": "string"}]
AVRO = AvroSchema.parse_string(json.dumps({"type": "record", "name": "P", "fields": AVRO_FIELDS}))


def csv_schema(*names):
    builder = CsvSchema.builder().set_use_header()
    for name in names or FIELDS:
        builder.add_number_column(name, FIELDS[name])
    return builder


def write(folder, factory, records, compression=None):
    """The one file that a job makes of these records."""
    sink = FileSink.for_bulk_format(folder, factory)
    env = new_env()
    env.from_collection(records).sink_to(
        (sink.with_compression(compression) if compression else sink).build()
    )
    env.execute()
    [path] = [path for path in folder.rglob("*") if path.is_file()]
    return path


WRITERS = {
    "csv": CsvBulkWriters.for_schema(csv_schema().build()),
    "json": JsonBulkWriters.for_row_type(ROW),
    "parquet": ParquetBulkWriters.for_row_type(ROW),
}


@pytest.mark.parametrize(
    ("kind", "compression"), [("csv", None), ("csv", "zstd"), ("json", "gzip"), ("parquet", None)]
)
def test_output_reads_cleanly_in_duckdb_and_pandas(tmp_path, kind, compression):
    import duckdb
    import pandas

    path = str(write(tmp_path, WRITERS[kind], ROWS, compression))
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        table = getattr(database, f"read_{kind}")(path)
        assert table.columns == list(FIELDS) and table.fetchall() == ROWS
    if compression == "zstd":
        return  # pandas needs a further library for it
    if kind == "csv":
        frame = pandas.read_csv(path, parse_dates=["at"])
    elif kind == "json":
        frame = pandas.read_json(path, lines=True)
        frame["at"] = pandas.to_datetime(frame["at"])
    else:
        frame = pandas.read_parquet(path)
    assert list(frame.columns) == list(FIELDS)
    assert frame.iloc[:2, :5].to_numpy().tolist() == [list(row[:5]) for row in ROWS[:2]]
    assert list(frame["at"][:2]) == [row[6] for row in ROWS[:2]]
    assert frame.iloc[2, 2:].isna().all()


def test_csv_for_a_spreadsheet(tmp_path):
    schema = CsvSchema.builder().add_string_column("=a").add_number_column("b", FIELDS["flow"])
    schema.set_use_header().set_escape_formulas().set_charset("utf-8-sig")
    schema.set_column_separator(";").set_decimal_separator(",").set_line_separator("\r\n")
    texts = ["=1+1", "+a", "-a", "@a", "\ta", " =a", "a=b"]
    path = write(tmp_path, CsvBulkWriters.for_schema(schema.build()), [(t, -1.5) for t in texts])
    cells = ["\"'" + text + '"' for text in texts[:-1]] + texts[-1:]
    expected = '\ufeff"\'=a";b\r\n' + "".join(f"{cell};-1,5\r\n" for cell in cells)
    assert path.read_bytes().decode() == expected


def test_json_lines_of_any_values(tmp_path):
    path = write(tmp_path, JsonBulkWriters.for_values(), [{"a": [date(2024, 1, 31)]}, Row(b="é\n")])
    assert path.read_text("utf-8") == '{"a":["2024-01-31"]}\n{"b":"é\\n"}\n'
    with pytest.raises(JobExecutionError, match="JSON has no form for set"):
        write(tmp_path / "other", JsonBulkWriters.for_values(), [{"a": {1}}])


ENDS = {
    "csv": (
        CsvBulkWriters.for_schema(csv_schema("id", "note").build()),
        CsvReaderFormat.for_schema(csv_schema("id", "note").build()),
        "zstd",
    ),
    "json": (JsonBulkWriters.for_row_type(PAIR), JsonLinesFormat(PAIR), "gzip"),
    "parquet": (
        ParquetBulkWriters.for_row_type(PAIR),
        ParquetColumnarRowInputFormat(PAIR, batch_size=100),
        None,
    ),
    "avro": (AvroBulkWriters.for_generic_record(AVRO), AvroFileFormat(AVRO), None),
}


@pytest.mark.parametrize("kind", ENDS)
@pytest.mark.parametrize("parallelism", [1, pytest.param(2, marks=pytest.mark.thorough)])
def test_each_record_is_read_once_across_a_crash_and_a_rescale(tmp_path, kind, parallelism):
    writer, reader, compression = ENDS[kind]
    for part in range(2):
        records = [(n, "é" * 20) for n in range(part, 3000, 2)]
        write(tmp_path / "input" / str(part), writer, records, compression)
    source = FileSource.for_bulk_file_format(reader, tmp_path / "input").build()
    job = Copying(tmp_path, lambda env: read(env, source).map(lambda record: record["id"]))
    assert 0 < len(job.fail()) < 3000
    assert sorted(map(int, job.finish(parallelism))) == list(range(3000))


def test_create_input_reads_avro(tmp_path):
    write(tmp_path, ENDS["avro"][0], [{"id": 1, "note": "a"}])
    records = new_env().create_input(AvroInputFormat(tmp_path, AVRO))
    assert collect(records) == [{"id": 1, "note": "a"}]


def test_a_parquet_file_named_for_its_codec_is_not_unpacked(tmp_path):
    path = write(tmp_path, ENDS["parquet"][0], [(1, "a")]).rename(tmp_path / "a.parquet.gzip")
    source = FileSource.for_bulk_file_format(ENDS["parquet"][1], path).build()
    assert collect(read(new_env(), source)) == [Row(id=1, note="a")]


@pytest.mark.parametrize(
    ("name", "library"), [("a.gz", gzip), ("a.zst", import_module(ZSTD_MODULE))]
)
def test_files_packed_in_several_parts_and_damage_that_cannot_be_skipped(tmp_path, name, library):
    (tmp_path / name).write_bytes(data := library.compress(b"a\nb") + library.compress(b"c\n"))
    source = file_source(tmp_path).build()
    assert collect(read(new_env(), source)) == ["a", "bc"]
    for damaged in data[:-2], b"plain text":
        (tmp_path / name).write_bytes(damaged)
        with pytest.raises(JobExecutionError, match=f"{name} cannot be unpacked"):
            collect(read(new_env(), source).skip_bad_records())


def test_skipping_bad_records_hides_no_error_of_a_function(tmp_path, diagnostics):
    lines = [b'{"id": 1}', b'{"id": 2', b'{"id": 3}', b'{"\xff": 4}', b'{"id": 05}', b'{"id": "x"}']
    (tmp_path / "a.jsonl").write_bytes(b"\n".join(lines))
    reader = JsonLinesFormat(Types.ROW_NAMED(["id"], [Types.INT()]))

    def rows(env):
        return read(env, file_source(tmp_path / "a.jsonl", stream_format=reader).build())

    with pytest.raises(JobExecutionError, match=r"a.jsonl, line 2: .* is not JSON"):
        collect(rows(new_env()))
    env = new_env()
    rows(env).skip_bad_records().map(lambda row: row.id).sink_to(file_sink(tmp_path / "out"))
    env.execute()
    assert committed_lines(tmp_path / "out") == ["1", "3"]
    assert "left out 4 bad records" in diagnostics.text
    with pytest.raises(JobExecutionError, match="ValueError: invalid literal"):
        collect(rows(new_env()).skip_bad_records().map(lambda row: int("x")))


def test_dead_letters_are_exact_across_a_crash(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("id,note\n" + "".join(f"{n}{'x' * (n % 7 == 0)},a\n" for n in range(3000)))

    def stream(env):
        rows = read(env, file_source(path, stream_format=ENDS["csv"][1]).build())
        letters = rows.get_bad_records().map(lambda bad: f"{bad.line} {bad.value}")
        return rows.map(lambda row: str(row.id)).union(letters)

    job = Copying(tmp_path, stream)
    assert 0 < len(job.fail()) < 3000
    assert sorted(job.finish()) == sorted(str(n) if n % 7 else f"{n + 2} {n}x" for n in range(3000))
