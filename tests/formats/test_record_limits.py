"""The limit on a record holds in bounded memory, however few bytes stand for that record."""

import io
import random
import tracemalloc
from itertools import islice

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from headrace.datastream.formats import _csv_records, _parquet_sizes
from headrace.datastream.formats.csv import CsvReaderFormat, CsvSchema
from headrace.datastream.formats.json import JsonLinesFormat
from headrace.errors import BadRecordError
from headrace.table import DataTypes as T
from support.formats import Files, avro_files, parquet_files, row_type

LIMIT = 2**20


def peak_of(action):
    """The most memory that Python's objects took while it ran."""
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def two_texts():
    return CsvSchema.builder().add_string_column("a").add_string_column("b")


@pytest.mark.parametrize("line", [b"1234,56\n", b'12,""\r\n'])
def test_an_open_quote_takes_no_object_for_each_line(line):
    reader = CsvReaderFormat(
        two_texts().set_column_separator(",").set_max_record_size(LIMIT).build()
    )
    file = io.BytesIO(b'a,b\n"' + line * (LIMIT // 4))

    def refuse():
        with pytest.raises(BadRecordError, match=r"line 2: .* longer than the limit"):
            list(reader.read(file, "in", None))

    list(reader.read(io.BytesIO(b"a,b\n"), "in", None))  # which imports the parsers
    assert peak_of(refuse) < 6 * LIMIT


def test_the_lines_after_an_open_quote_are_read_in_small_blocks():
    data = b'a,b\n"' + b"1234,56\n" * 40_000
    reader = CsvReaderFormat(two_texts().set_column_separator(",").build())
    readings = list(reader.read(io.BytesIO(data), "in", None))
    assert [bad.line for each in readings for more in each[2:] for bad in more] == [2]
    sizes = [len(each[0]) for each in readings]
    assert sum(sizes) == 40_000 and max(sizes) < 10_000


@pytest.mark.parametrize("setting", ["plain", "escape", "no quote", "wide marks"])
def test_long_records_are_split_as_short_ones_are(setting, monkeypatch):
    builder = two_texts().set_column_separator("§" if setting == "wide marks" else ",")
    if setting == "wide marks":
        builder.set_quote_char("«")
    elif setting != "plain":
        builder.set_escape_char("\\").set_allow_comments()
    options = (builder.disable_quote_char() if setting == "no quote" else builder).build()._options
    marks = [options.separator, options.quote or '"'] * 3

    def split(data):
        blocks = list(_csv_records.read_blocks(io.BytesIO(data), "in", options, (0, 1)))
        records = [pair for each in blocks for pair in zip(each.lines, each.records, strict=True)]
        return (
            records,
            [(bad.line, bad.raw) for each in blocks for bad in each.damaged],
            blocks[-1].end,
        )

    chance = random.Random(0)
    for _ in range(300):
        data = "".join(
            chance.choices([*marks, *"aa©\\#\n\n\r", "\r\n"], k=chance.randint(1, 30))
        ).encode()
        wanted = split(data)
        with monkeypatch.context() as patch:
            patch.setattr(_csv_records, "FIRST_BLOCK_BYTES", 1)
            patch.setattr(_csv_records, "FULL_BLOCK_BYTES", 1)
            assert split(data) == wanted, data


def test_an_endless_json_line_is_never_held():
    reader = Files(None, JsonLinesFormat(max_record_size=LIMIT))
    data, found = b"[" + b"1," * (10 * LIMIT) + b"\n2\n", []
    assert peak_of(lambda: found.extend(reader.read(data))) < 6 * LIMIT
    assert found[0] == [2] and "longer than the limit" in found[1][0].reason


def test_an_avro_block_of_many_records_is_read_and_resumed_in_parts():
    schema = {"type": "record", "name": "R", "fields": [{"name": "n", "type": "int"}]}
    records = [{"n": n} for n in range(10_000)]
    fastavro.writer(file := io.BytesIO(), schema, records, sync_interval=25_000 - 2000)
    reader, done = avro_files(schema).reader, 0
    for part, position, _ in list(reader.read(file, "in", None)):
        assert len(part) <= 4096
        done += len(part)
        assert [r for rest, *_ in reader.read(file, "in", position) for r in rest] == records[done:]
    assert done == len(records)


# Parquet


@pytest.fixture
def small_batches(monkeypatch):
    """Scales the reader's budgets down, as LIMIT does the limit, and gives the peak in Arrow."""
    monkeypatch.setattr(_parquet_sizes, "_BATCH_BYTES", LIMIT // 2)
    monkeypatch.setattr(_parquet_sizes, "_WORST_BYTES", 4 * LIMIT)
    usual = pa.default_memory_pool()
    _POOLS.append(pool := pa.proxy_memory_pool(usual))

    def read(data, declared, count=None):
        """The length of each good value, and the rows that are bad."""
        reader = parquet_files(row_type(x=declared), max_record_size=LIMIT).reader
        sizes, bad = [], []
        pa.set_memory_pool(pool)
        try:
            for rows, _, *more in islice(reader.read(io.BytesIO(data), "in", None), count):
                assert sum(len(str(row)) for row in rows) < 2 * LIMIT
                sizes += [len(row.x) for row in rows]
                bad += [each.row for some in more for each in some]
        finally:
            pa.set_memory_pool(usual)
            assert pool.max_memory() < 24 * LIMIT
        return sizes, bad

    return read


_POOLS = []
"""Arrow frees a buffer through its pool, which must therefore outlive the test."""


def stored(array, **options):
    options = {"compression": "zstd", "write_statistics": False, "store_schema": False} | options
    pq.write_table(pa.table({"x": array}), file := io.BytesIO(), **options)
    return file.getvalue()


def repeated(indices, values):
    return pa.DictionaryArray.from_arrays(pa.array(indices, pa.int32()), values)


@pytest.mark.parametrize("store_schema", [False, True])
def test_a_dictionary_expands_a_few_rows_at_a_time(small_batches, store_schema):
    column = repeated([0] + [1] * 200 + [2] * 100 + [0], ["a", "b" * 200_000, "c" * (LIMIT + 1)])
    data = stored(column, store_schema=store_schema, dictionary_pagesize_limit=2**30)
    assert small_batches(data, T.STRING()) == ([1, *[200_000] * 200, 1], list(range(202, 302)))


def test_a_list_that_repeats_one_value_is_a_bad_record(small_batches):
    column = pa.ListArray.from_arrays(
        [0, 0, 100_000, 100_001], repeated([0] * 100_001, ["a" * 1000])
    )
    assert small_batches(stored(column), T.ARRAY(T.STRING())) == ([0, 1], [2])


@pytest.mark.parametrize("way", ["prefixes", "fixed size", "dictionary and plain", "json"])
def test_other_ways_to_repeat_a_value(small_batches, way):
    values, options = [b"a" * 100_000] * 400, {}
    if way == "prefixes":
        options = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
    elif way == "dictionary and plain":
        values += [b"%d" % n for n in range(2000)]
        options = {"dictionary_pagesize_limit": 101_000}
    array = pa.array(values, pa.binary(100_000 if way == "fixed size" else -1))
    data = stored(array.cast(pa.string()).cast(pa.json_()) if way == "json" else array, **options)
    assert small_batches(data, T.BYTES()) == (list(map(len, values)), [])


@pytest.mark.parametrize("use_dictionary", [False, True])
def test_a_page_that_unpacks_to_far_more_than_the_limit_is_refused(small_batches, use_dictionary):
    data = stored(pa.array(["a" * (30 * LIMIT), *"b" * 1000]), use_dictionary=use_dictionary)
    with pytest.raises(BadRecordError, match=r"rows 1 to 1001: a page that unpacks to 31,4"):
        small_batches(data, T.STRING())


def test_a_long_run_in_one_list_is_refused(small_batches):
    count = 2 * LIMIT
    column = pa.ListArray.from_arrays([0, *[count] * 100], pa.repeat(pa.scalar(0), count))
    with pytest.raises(BadRecordError, match="a page that unpacks"):
        small_batches(stored(column), T.ARRAY(T.BIGINT()))
