import io
import json
import time as clock
from datetime import date, datetime, time
from decimal import Decimal

import cloudpickle
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from headrace.common import Configuration, Instant, Row
from headrace.datastream.formats.avro import AvroSchema
from headrace.datastream.formats.parquet import (
    AvroParquetReaders,
    AvroParquetWriters,
    ParquetBulkWriters,
    ParquetColumnarRowInputFormat,
)
from headrace.errors import BadRecordError, UnsupportedError
from headrace.table import DataTypes as T


def row_type(**fields):
    return T.ROW([T.FIELD(name, declared) for name, declared in fields.items()])


def written(factory, records):
    stream = io.BytesIO()
    writer = cloudpickle.loads(cloudpickle.dumps(factory))._create(stream, None)
    for start in range(0, len(records), 500):
        writer.write(records[start : start + 500])
    writer.finish()
    return stream.getvalue()


def stored(options=(), **columns):
    stream = io.BytesIO()
    pq.write_table(pa.table(columns), stream, **dict(options))
    return stream.getvalue()


def read(declared, data, position=None, **settings):
    rows, bad = [], []
    reader = ParquetColumnarRowInputFormat(declared, **settings)
    for batch, _, *more in reader.read(io.BytesIO(data), "in.parquet", position):
        rows += map(list, batch)
        bad += more[0] if more else []
    return rows, bad


POINT = row_type(x=T.INT().not_null(), tags=T.ARRAY(T.STRING()))
VALUES = [
    (T.STRING(), "é🌊"),
    (T.BYTES(), b"\xff"),
    (T.BOOLEAN(), True),
    (T.TINYINT(), -128),
    (T.BIGINT(), 2**63 - 1),
    (T.FLOAT(), 0.5),
    (T.DECIMAL(20, 2), Decimal("123456789012345678.90")),
    (T.DATE(), date(1, 1, 1)),
    (T.TIME(), time(1, 2, 3)),
    (T.TIMESTAMP(3), datetime(2024, 1, 31, 1, 2, 3, 4000)),
    (T.TIMESTAMP(), datetime(9999, 1, 31, 1, 2, 3, 4)),
    (T.TIMESTAMP_LTZ(9), Instant(-5, 7)),
    (T.ARRAY(POINT), [Row(x=1, tags=["a", None]), None, Row(x=2, tags=[])]),
    (T.MAP(T.STRING(), POINT), {"a": Row(x=1, tags=None), "b": None}),
    (POINT, Row(x=1, tags=["a"])),
]


@pytest.mark.parametrize(("declared", "value"), VALUES, ids=lambda each: str(each)[:12])
def test_each_type_comes_back_also_from_the_middle_of_a_batch(declared, value):
    rows, declared = [[None], [value], [None], [value], [value]], row_type(a=declared)
    data = written(ParquetBulkWriters.for_row_type(declared), rows)
    for position in range(6):
        assert repr(read(declared, data, position)) == repr((rows[position:], []))
    assert read(declared, written(ParquetBulkWriters.for_row_type(declared), rows[:1]))[0] == [
        [None]
    ]


def test_every_position_resumes_across_row_groups():
    config = Configuration().set_integer("parquet.block.size", 1)
    config.set_string("parquet.compression", "zstd")
    declared, rows = row_type(n=T.INT()), [[n] for n in range(6000)]
    data = written(ParquetBulkWriters.for_row_type(declared, config), rows)
    metadata = pq.read_metadata(io.BytesIO(data))
    assert metadata.num_row_groups == 3 and metadata.row_group(0).column(0).compression == "ZSTD"
    reader = ParquetColumnarRowInputFormat(declared, batch_size=700)
    for _, position in reader.read(io.BytesIO(data), "in.parquet", None):
        assert read(declared, data, position) == (rows[position:], [])
    assert position == len(rows)


@pytest.mark.parametrize(
    ("array", "declared", "value"),
    [
        (pa.array([3]), T.INT(), 3),
        (pa.array([3.0]), T.BIGINT(), 3),
        (pa.array([3]), T.DECIMAL(5, 2), Decimal("3.00")),
        (pa.array([Decimal("1.5")]), T.DOUBLE(), 1.5),
        (pa.array(["a"]).dictionary_encode(), T.STRING(), "a"),
        (pa.array(["a"], pa.large_string()), T.STRING(), "a"),
        (pa.array([bytes(16)], pa.uuid()), T.STRING(), "00000000-0000-0000-0000-000000000000"),
        (pa.array([None]), T.DATE(), None),
        (
            pa.array([1000], pa.timestamp("ns", "CET")),
            T.TIMESTAMP(),
            datetime(1970, 1, 1, 0, 0, 0, 1),
        ),
        (pa.array([0], pa.timestamp("ns")), T.DATE(), date(1970, 1, 1)),
        (pa.array([[1, 2]], pa.list_(pa.int64(), 2)), T.ARRAY(T.INT()), [1, 2]),
        (pa.array([{"other": "", "x": 1}]), POINT, Row(x=1, tags=None)),
    ],
    ids=lambda each: str(getattr(each, "type", ""))[:12],
)
def test_columns_as_other_programs_store_them(array, declared, value):
    assert repr(read(row_type(a=declared), stored(a=array))) == repr(([[value]], []))


def test_old_timestamps_are_in_utc_unless_the_machines_zone_is_asked_for(monkeypatch):
    data = stored({"use_deprecated_int96_timestamps": True}, a=[datetime(2024, 1, 1)])
    declared = row_type(a=T.TIMESTAMP())
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EET-2")
        clock.tzset()
        found = read(declared, data, is_utc_timestamp=False), read(declared, data)
    clock.tzset()
    assert [rows[0][0].hour for rows, _ in found] == [2, 0]


def test_columns_match_by_name(diagnostics):
    data, declared = stored(B=[1], unused=[2], a=[3]), row_type(a=T.INT(), b=T.INT())
    assert read(declared, data, is_case_sensitive=False)[0] == [[3, 1]]
    with pytest.raises(BadRecordError, match="has no column 'b', but has 'B'"):
        read(declared, data)
    assert read(row_type(a=T.INT(), c=T.INT()), data)[0] == [[3, None]]
    assert "in.parquet has no column 'c'" in diagnostics.text


def test_rows_that_do_not_fit_are_bad_records():
    texts = pa.array([b"a", b"b", b"c", b"\xe9", b"e" * 900, b"f"]).view(pa.string())
    data = stored(n=[1, 2**40, None, 4, 5, 6], s=texts)
    rows, bad = read(row_type(n=T.INT().not_null(), s=T.STRING()), data, max_record_size=800)
    assert rows == [[1, "a"], [6, "f"]]
    assert [(each.row, each.column) for each in bad] == [(2, "n"), (3, "n"), (4, "s"), (5, None)]
    assert bad[0].value == 2**40 and "must have a value" in bad[1].reason
    assert "limit of 800 bytes" in bad[3].reason


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a,b\n1,2\n3,4\n", "cannot be read as Parquet"),
        (stored(a=[1])[:-3], "cannot be read as Parquet"),
        (stored(b=[1]), r"none of the columns \['a'\]. It has \['b'\]"),
        (stored(a=[1]), "column 'a' is declared as STRING, but is stored as int64"),
        (stored(a=["x" * 5000]), "rows 1 to 1: the average row is larger than the limit of 1,000"),
    ],
    ids=range(5),
)
def test_a_file_that_cannot_be_read_is_named(data, message):
    with pytest.raises(BadRecordError, match=f"in.parquet.*{message}"):
        read(row_type(a=T.STRING()), data, max_record_size=1000)


@pytest.mark.parametrize(
    ("declared", "value", "message"),
    [
        (T.INT().not_null(), None, "column 'a' .* must have a value"),
        (T.DECIMAL(3, 1), 100, "column 'a' .* out of range"),
        (POINT, (None, []), "column 'a' .* must have a value"),
        (T.INT(), "x", "field 'a' is declared as Integer"),
    ],
)
def test_a_value_that_cannot_be_written_is_named(declared, value, message):
    with pytest.raises(BadRecordError, match=message):
        written(ParquetBulkWriters.for_row_type(row_type(a=declared)), [(value,)])


def test_a_setting_with_no_counterpart_is_refused():
    config = Configuration().set_string("parquet.encryption.footer.key", "k")
    with pytest.raises(UnsupportedError, match=r"parquet\.encryption"):
        ParquetBulkWriters.for_row_type(row_type(a=T.INT()), config)


def test_dicts_of_an_avro_schema():
    place = {"type": "record", "name": "Place", "fields": [{"name": "x", "type": "double"}]}
    fields = {"id": "long", "home": ["null", place], "stops": {"type": "array", "items": "Place"}}
    fields = [{"name": name, "type": kind} for name, kind in fields.items()]
    schema = AvroSchema.parse_string(json.dumps({"type": "record", "name": "R", "fields": fields}))
    records = [{"id": 1, "home": None, "stops": [{"x": 1.5}]}]
    data = written(AvroParquetWriters.for_generic_record(schema), records)
    [(found, _, bad)] = AvroParquetReaders.for_generic_record(schema).read(
        io.BytesIO(data), "", None
    )
    assert (found, bad) == (records, ())
