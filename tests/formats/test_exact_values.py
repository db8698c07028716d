"""Input that other programs wrote, and records of other forms, by the rule for values."""

import io
import json
from collections import namedtuple
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal, localcontext

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from headrace._engine.core.parsing import Packed
from headrace._engine.native.parsers import NativeParsers
from headrace.common import Instant, Row, Types
from headrace.datastream.formats.csv import CsvBulkWriters, CsvReaderFormat, CsvSchema
from headrace.datastream.formats.json import JsonBulkWriters, JsonLinesFormat
from headrace.errors import BadRecordError
from headrace.table import DataTypes as T
from support.formats import (
    FORMATS,
    ZONES,
    Files,
    avro_parquet,
    csv_files,
    csv_messages,
    in_zone,
    json_lines,
    json_messages,
    parquet_files,
    plain,
    row_type,
)

TEXTS = row_type(a=T.STRING(), b=T.STRING())


def outcome(reading):
    """The first field of the only record, or why that is bad."""
    records, bad = reading
    return records[0][0] if records else bad[0].reason


def assert_is(found, wanted):
    if isinstance(wanted, ValueError):
        assert str(wanted) in found
    else:
        assert repr(found) == repr(wanted)


# JSON


@pytest.mark.parametrize(
    ("declared", "text", "wanted"),
    [
        (T.STRING(), "12345678.90", "12345678.90"),
        (T.STRING(), "0.123456789012345678901", "0.123456789012345678901"),
        (T.STRING(), '{"a": [1e400, 0.10, "é", null]}', '{"a":[1e400,0.10,"é",null]}'),
        (T.ARRAY(T.STRING()), "[1706700000.123456789]", ["1706700000.123456789"]),
        (T.BIGINT(), "9007199254740993.0", 2**53 + 1),
        (T.INT(), "1.9", ValueError("not a whole number")),
        (T.INT(), "1.00000000000000000001", ValueError("not a whole number")),
        (T.INT(), "1e999999999", ValueError("out of range")),
        (T.DOUBLE(), "1e400", ValueError("out of range")),
        (T.DOUBLE(), '"-1e400"', ValueError("out of range")),
        (T.TIMESTAMP_LTZ(), "1706700000.123456789", Instant(1706700000, 123456789)),
        (T.TIMESTAMP_LTZ(), "-0.5", Instant(-1, 500_000_000)),
        (T.TIMESTAMP_LTZ(), "0.0000000001", ValueError("past the nanosecond")),
        (T.TIMESTAMP_LTZ(), '"1970-01-01T00:00:00.0000000001Z"', ValueError("past the nanosecond")),
        (T.TIMESTAMP(), '"1970-01-01T00:00:00.0000001Z"', ValueError("past the microsecond")),
        (T.TIMESTAMP(), '"1970-01-01T00:00:00.000000000Z"', datetime(1970, 1, 1)),
        (T.TIMESTAMP(), '"2024-01-31+02:00"', ValueError("not a timestamp")),
        (T.TIME(), '"13:05.5"', ValueError("not a time")),
        (T.MAP(T.INT(), T.INT()), '{"1": 1, "01": 2}', ValueError("two of its keys are equal")),
    ],
)
def test_json_from_elsewhere(declared, text, wanted):
    declared, line = row_type(x=declared), f'{{"x": {text}}}'.encode()
    with localcontext(prec=3):  # a job's own setting
        assert_is(outcome(json_lines(declared).read(line)), wanted)
        assert_is(outcome(json_messages(declared).read([line])), wanted)


def test_json_without_a_type():
    pair = Files(JsonBulkWriters.for_values(), JsonLinesFormat())
    records, bad = pair.read(b'[0.1, "1e400"]\n[1E+400]\n' + b"9" * 400 + b".5\n")
    assert records == [[0.1, "1e400"]] and [each.line for each in bad] == [2, 3]
    moment = "2024-01-31T00:00:00.000000001"
    written = pair.write([[pd.Timestamp(moment), np.datetime64(moment)]])
    assert json.loads(written) == [moment.replace("T", " "), moment]


@pytest.mark.parametrize("name", ["csv files", "json lines"])
def test_native_parsers_round_a_float_only_once(name):
    above_halfway = b"1.000000059604644775390625001"
    line = b"%b\n" if "csv" in name else b'{"x": %b}\n'
    pair = FORMATS[name](row_type(x=T.FLOAT()))
    pair.reader._parsers = NativeParsers()
    [(rows, _)] = pair.reader.read(io.BytesIO(line % b"0.5" + line % above_halfway), "in", None)
    assert isinstance(rows, Packed) and [row.x for row in rows] == [0.5, 1 + 2**-23]


# Which field goes in which column

Visit = namedtuple("Visit", "users views")


@pytest.mark.parametrize("name", FORMATS)
def test_a_value_never_lands_in_another_column(name):
    counts = row_type(views=T.INT(), users=T.INT())
    pair = FORMATS[name](counts)
    right = [Row(users=2, views=30), Visit(2, 30), Row(day=1, users=2, views=30), Row(a=30, b=2)]
    for record in right:
        assert plain(pair.read(pair.write([record]))[0]) == [{"views": 30, "users": 2}]
    nested = None if name == "csv files" else FORMATS[name](row_type(x=counts))
    for record in Row(users=2, page_views=30), Row(views=30, clicks=7), Row(Users=2, Views=30):
        with pytest.raises(BadRecordError, match="it has no field"):
            pair.write([record])
        if nested:
            with pytest.raises(BadRecordError, match="it has no field"):
                nested.write([(record,)])


@pytest.mark.parametrize("name", ["csv messages", "json messages", "avro messages"])
def test_a_key_may_have_fewer_fields_than_its_record(name):
    schema = FORMATS[name](row_type(site=T.STRING())).writer
    records = [Row(level=3, site="weir"), Row("weir", 3), ("weir", 3), Row(name="weir", level=3)]
    assert list(schema._encode_keys(records)) == [schema.serialize(("weir",))] * 4
    with pytest.raises(BadRecordError, match="length is 2"):
        schema.serialize(("weir", 3))


@pytest.mark.parametrize("name", ["json lines", "parquet files"])
def test_a_map_loses_no_entry(name):
    pair = FORMATS[name](row_type(x=T.MAP(T.FLOAT(), T.INT())))
    for entries, reason in ({None: 1}, "None cannot be"), ({1.0: 1, 1.00000001: 2}, "are equal"):
        with pytest.raises(BadRecordError, match=reason):
            pair.write([(entries,)])


@pytest.mark.parametrize("make", [csv_messages, json_messages, json_lines])
def test_sql_timestamps_keep_their_digits_and_their_moment(make):
    pair = make(Types.ROW([Types.SQL_TIMESTAMP()]))
    moment = datetime(2024, 1, 1, 2, 0, 0, 1, timezone(timedelta(hours=2)))
    assert outcome(pair.read(pair.write([(moment,)]))) == datetime(2024, 1, 1, 0, 0, 0, 1)


# CSV


def test_csv_keeps_a_row_whose_cells_are_all_empty():
    rows = [["", ""], [" ", " "], ["a", ""]]
    pair = csv_files(TEXTS)
    for parsers in None, NativeParsers():
        assert list(map(list, pair.read(pair.write(rows) + b",\n", parsers)[0])) == rows
    for width in 1, 2:
        pair = csv_files(row_type(**dict.fromkeys("ab"[:width], T.INT())))
        assert list(map(list, pair.read(pair.write([[None] * width]))[0])) == [[None] * width]


@pytest.mark.parametrize("make", [csv_files, csv_messages])
@pytest.mark.parametrize("null", ["NA", "n,a"])
def test_csv_tells_none_from_text(make, null):
    assert b"".join(csv_messages(TEXTS).write([(None, "")])) == b',""\n'
    pair = make(row_type(a=T.STRING(), b=T.ARRAY(T.STRING())), null)
    rows = [[None, None], ["", []], ["a", [None, ""]]]
    assert list(map(list, pair.read(pair.write(rows))[0])) == rows
    for row in [null, []], ["a", [null, "b"]], ["a", [None]], ["a", [""]]:
        with pytest.raises(BadRecordError, match="would be read as"):
            pair.write([row])
    with pytest.raises(BadRecordError, match="Set a null value"):
        make(row_type(a=T.ARRAY(T.STRING()))).write([(["a", None],)])


def test_csv_without_quotes_keeps_comments_and_escaped_nulls_apart_from_text():
    builder = CsvSchema.builder().add_string_column("a").add_string_column("b").set_allow_comments()
    schema = builder.disable_quote_char().set_escape_char("\\").set_null_value("\\N").build()
    pair = Files(CsvBulkWriters.for_schema(schema), CsvReaderFormat.for_schema(schema))
    rows = [["#1", None], ["N", "\\"]]
    assert (data := pair.write(rows)) == b"\\#1,\\N\nN,\\\\\n"
    assert list(map(list, pair.read(data)[0])) == rows


@pytest.mark.parametrize("parsers", [None, NativeParsers()], ids=["interpreter", "native"])
@pytest.mark.parametrize(("total", "is_data"), [(b"1500.0", False), (b"7", True)])
def test_a_last_row_that_holds_the_totals_is_a_bad_record(parsers, total, is_data):
    pair = csv_files(row_type(site=T.STRING(), flow=T.DOUBLE()))
    rows, bad = pair.read(b"Total,0.5\n" * 3000 + b"Total," + total + b"\n,\n", parsers)
    assert len(rows) == 3000 + is_data
    assert [(each.line, each.raw) for each in bad] == [(3001, "Total,1500.0")] * (not is_data)


# Parquet


def stored(options=(), **columns):
    pq.write_table(pa.table(columns), file := io.BytesIO(), **dict(options))
    return file.getvalue()


def test_parquet_decimals_become_the_nearest_doubles():
    prices = [Decimal(cents).scaleb(-2) for cents in range(1, 2001)]
    data = stored(x=pa.array(prices, pa.decimal128(10, 2)))
    for parsers in None, NativeParsers():
        rows, _ = parquet_files(row_type(x=T.DOUBLE())).read(data, parsers)
        assert [row.x for row in rows] == list(map(float, prices))


@pytest.mark.parametrize(
    ("array", "declared", "wanted"),
    [
        (pa.array([1e300]), T.FLOAT(), ValueError("out of range")),
        (pa.array([2**64 - 1], pa.uint64()), T.BIGINT(), ValueError("out of range")),
        (pa.array([1.5], pa.float32()).cast(pa.float16()), T.DECIMAL(3, 1), Decimal("1.5")),
        (pa.array([1], pa.timestamp("ns")), T.TIMESTAMP(9), ValueError("past the microsecond")),
        (pa.array([1], pa.time64("ns")), T.TIME(9), ValueError("past the microsecond")),
        (pa.array([86_400_000], pa.time32("ms")), T.TIME(), ValueError("not a time of day")),
        (pa.array([2**60], pa.timestamp("ms")), T.TIMESTAMP(), ValueError("outside the years")),
        (pa.array([2**30], pa.date32()), T.DATE(), ValueError("outside the years")),
        (
            pa.array([[(1, 1), (1, 2)]], pa.map_(pa.int8(), pa.int8())),
            T.MAP(T.INT(), T.INT()),
            ValueError("keys are equal"),
        ),
    ],
    ids=range(9),
)
def test_parquet_from_elsewhere(array, declared, wanted):
    assert_is(outcome(parquet_files(row_type(x=declared)).read(stored(x=array))), wanted)


@pytest.mark.parametrize("zone", ZONES)
def test_int96_timestamps_keep_their_nanoseconds_and_their_range_at_any_depth(zone):
    def read(values, unit, declared, **settings):
        kind = pa.timestamp(unit)
        nested = pa.array(
            [[None, {"t": each}] for each in values], pa.list_(pa.struct({"t": kind}))
        )
        data = stored({"use_deprecated_int96_timestamps": True}, a=pa.array(values, kind), b=nested)
        declared = row_type(a=declared, b=T.ARRAY(row_type(t=declared)))
        rows, bad = parquet_files(declared, **settings).read(data)
        assert [row.a for row in rows] == [row.b[1].t for row in rows]
        return [row.a for row in rows] + [each.row for each in bad]

    ends = [datetime(1, 1, 1), None, datetime.max]
    with in_zone(zone):
        assert read([123456789, -1], "ns", T.TIMESTAMP_LTZ(9)) == [
            Instant(0, 123456789),
            Instant(-1, 999999999),
        ]
        assert read(ends, "us", T.TIMESTAMP()) == ends
        assert read([0, 1], "ns", T.TIMESTAMP()) == [datetime(1970, 1, 1), 2]
        assert read([0], "us", T.TIMESTAMP(), is_utc_timestamp=False) == [datetime.fromtimestamp(0)]


def test_nested_parquet_fields_match_as_columns_do(diagnostics):
    data = stored(userId=[7], homes=[[{"city": "Bath", "zipCode": "BA1"}]])
    home = row_type(zipcode=T.STRING(), street=T.STRING())
    pair = parquet_files(row_type(userid=T.INT(), homes=T.ARRAY(home)), is_case_sensitive=False)
    assert pair.read(data)[0] == [Row(userid=7, homes=[Row(zipcode="BA1", street=None)])]
    assert "has no column 'homes.street'" in diagnostics.text
    with pytest.raises(
        BadRecordError, match=r"no column 'homes\.zipcode', but has 'homes\.zipCode'"
    ):
        parquet_files(row_type(homes=T.ARRAY(home))).read(data)


def test_parquet_by_an_avro_schema_has_its_zones_aliases_and_defaults():
    def schema(*fields):
        return {"type": "record", "name": "R", "fields": fields}

    stamp = {"type": "long", "logicalType": "timestamp-millis"}
    moment = datetime(2024, 1, 1, tzinfo=UTC)
    data = avro_parquet(schema({"name": "at", "type": stamp})).write([{"at": moment}])
    assert pq.read_table(io.BytesIO(data)).to_pylist() == [{"at": moment}]
    newer = schema(
        {"name": "time", "type": stamp, "aliases": ["at"]},
        {"name": "until", "type": stamp, "default": 0},
    )
    wanted = {"time": datetime(2024, 1, 1), "until": datetime(1970, 1, 1)}
    assert avro_parquet(newer).read(data) == ([wanted], [])
