import csv
import io
import pickle
import random
from datetime import date, datetime, time
from decimal import Decimal

import pytest

from headrace.common.time import Instant
from headrace.common.typeinfo import Types
from headrace.common.types import Row
from headrace.datastream.formats.csv import CsvReaderFormat, CsvSchema
from headrace.errors import BadRecordError, UnsupportedError
from headrace.table import DataTypes

INT, DOUBLE, DATE = DataTypes.INT(), DataTypes.DOUBLE(), DataTypes.DATE()


def strings():
    return CsvSchema.builder().add_string_column("a").add_string_column("b")


def gauges():
    builder = CsvSchema.builder().add_string_column("site_id").add_number_column("level", INT)
    return builder.add_number_column("flow", DOUBLE).set_use_header()


def column(data_type):
    return CsvSchema.builder().add_number_column("x", data_type).set_column_separator("|")


def blocks(builder, data, position=None):
    file = io.BytesIO(data.encode() if isinstance(data, str) else data)
    reader = CsvReaderFormat.for_schema(builder.build())
    for rows, after, *bad in reader.read(file, "in.csv", position):
        if bad:
            raise BadRecordError(str(bad[0][0]))
        yield rows, after


def read(builder, data, position=None):
    return [list(row) for rows, _ in blocks(builder, data, position) for row in rows]


def error(builder, data, position=None):
    with pytest.raises(BadRecordError) as caught:
        read(builder, data, position)
    return str(caught.value)


def test_rows_are_named_and_typed():
    reader = pickle.loads(pickle.dumps(CsvReaderFormat.for_schema(gauges().build())))
    [(rows, _)] = reader.read(io.BytesIO(b"site_id,level,flow\nweir,3,2\n"), "in.csv", None)
    assert repr(rows) == repr([Row(site_id="weir", level=3, flow=2.0)])
    produced = reader.get_produced_type()
    assert produced.get_field_names() == ["site_id", "level", "flow"]
    assert produced.get_field_types() == [Types.STRING(), Types.INT(), Types.DOUBLE()]


@pytest.mark.parametrize(
    "text",
    [
        "site_id,level,flow\nweir,3,1.5\nlock,1200,1234.5",
        "\ufeffsite_id,level,flow\r\nweir,3,1.5\r\nlock,1200,1234.5\r\n",
        "site_id,level,flow\rweir,3,1.5\rlock,1200,1234.5\r",
        "site_id\tlevel\tflow\nweir\t3\t1.5\nlock\t1200\t1234.5\n",
        'sep=;\n"site_id";"level";"flow"\nweir;3;1,5\nlock;1.200;1.234,5\n',
        'site_id,level,flow\nweir,3.0,1.5\nlock,"1,200","1,234.5"\n',
        "Flow ,note,LEVEL,Site ID\n1.5,x,3,weir\n1234.5,y,1200,lock\n",
        'site_id, "level", flow\nweir, 3, 1.5\n"lock", 1200, "1234.5"\n',
        "Gauges,,\nExported,today\n\nsite_id,level,flow\nweir,3,1.5\nlock,1200,1234.5\n",
        "site_id,level,flow,\nweir,3,1.5,\n\n  \n,,,\nlock,1200,1234.5,\n,,\n",
        "Pegel\nOrt;Stand;Fluss\nweir;3;1,5\nlock;1200,0;1\u00a0234,5\n",
    ],
)
def test_files_as_people_save_them_read_alike(text):
    assert read(gauges(), text) == [["weir", 3, 1.5], ["lock", 1200, 1234.5]]


@pytest.mark.parametrize("text", ["", "\ufeff", "\n\n", "site_id,level,flow\n"])
def test_files_without_rows(text):
    assert read(gauges(), text) == []


@pytest.mark.parametrize(
    ("builder", "text", "rows"),
    [
        (strings(), " x , y \nz,\n", [[" x ", " y "], ["z", ""]]),
        (strings(), "x;y\n", [["x", "y"]]),
        (strings(), "x;y,z\n", [["x;y", "z"]]),
        (strings().set_column_separator(";"), "x;y,z\n", [["x", "y,z"]]),
        (strings().set_null_value("NA"), 'NA,"NA"\nx,\n', [[None, None], ["x", ""]]),
        (strings().set_use_header(), "c,d\n1,2\n", [["1", "2"]]),
        (strings().set_use_header().set_skip_first_data_row(), "a,b\nunits\n3,4\n", [["3", "4"]]),
        (strings().set_skip_first_data_row(), "b,a\n1,2\n", [["1", "2"]]),
        (strings().set_skip_first_data_row(), "Gauges, 2024\n1;2\n", [["1", "2"]]),
        (strings().set_use_header().set_strict_headers(), "a,b\n1,2\n", [["1", "2"]]),
        (strings().set_allow_comments(), '#,"\n # y\na,"\n#b"\n', [["a", "\n#b"]]),
        (
            strings().set_escape_char("\\"),
            'a\\,\\\\n,"\\"\\n"\nx,\\ty',
            [["a,\\n", '"\n'], ["x", "\ty"]],
        ),
        (strings().set_escape_char('"'), 'a,"b""c"\n', [["a", 'b"c']]),
        (strings().set_escape_char("\\").disable_escape_char(), "a\\,b\n", [["a\\", "b"]]),
        (strings().set_quote_char("'"), "'a,b',\"c\n", [["a,b", '"c']]),
        (strings().disable_quote_char(), '"a,b"\n', [['"a', 'b"']]),
        (strings().set_any_property_name("rest"), "1,2,3\n", [["1", "2"]]),
        (gauges().clear_columns().add_columns_from(strings().build()), "b,a\n1,2", [["2", "1"]]),
        (column(DOUBLE).set_decimal_separator(","), "1.234\n", [[1234.0]]),
        (column(DOUBLE).set_decimal_separator("."), "1,234\n", [[1234.0]]),
        (column(DATE).set_day_first(), "01/02/2024\n", [[date(2024, 2, 1)]]),
        (column(DATE).set_day_first(False), "01.02.2024\n", [[date(2024, 1, 2)]]),
    ],
)
def test_settings(builder, text, rows):
    assert read(builder, text) == rows


def test_arrays():
    builder = CsvSchema.builder().add_array_column("a").add_array_column("b", "/", INT)
    builder.set_null_value("N").set_array_element_separator("+")
    assert read(builder, "x; y;,1/ 2/N\n,3\n") == [[["x", " y", ""], [1, 2, None]], [[], [3]]]
    assert read(builder.remove_array_element_separator(1), "x,1+2\n") == [[["x"], [1, 2]]]
    with pytest.raises(ValueError, match="separator for the array 'b'"):
        read(builder.disable_array_element_separator(), "")


@pytest.mark.parametrize(
    ("data_type", "cells", "values"),
    [
        (INT, [" 3 ", "\u22124", "1e3"], [3, -4, 1000]),
        (INT, ["1.200E+03"], [1200]),
        (INT, ["(42)", "42-", "-$42", "$ (42)", "(42 €)", "\u201342"], [-42] * 6),
        (DOUBLE, ["£1,23,456.5", "\uff11\uff12\uff0e\uff15"], [123456.5, 12.5]),
        (DOUBLE, ["1.234 €", "0,50\u00a0€"], [1234.0, 0.5]),
        (
            DATE,
            ["20240201", "Thursday, February 1st, 2024", "2024年2月1日"],
            [date(2024, 2, 1)] * 3,
        ),
        (
            DataTypes.TIMESTAMP_LTZ(),
            ["Thu, 01 Jan 1970 00:00:01 GMT", "1970-01-01 00:00:01 UTC"],
            [Instant(1, 0)] * 2,
        ),
        (DOUBLE, ["1,234E+03"], [1234.0]),
        (DataTypes.BIGINT(), ["9223372036854775807.0"], [2**63 - 1]),
        (DOUBLE, ["1.234", "-Infinity"], [1.234, float("-inf")]),
        (DOUBLE, ["1,234", "0,5"], [1.234, 0.5]),
        (DataTypes.FLOAT(), ["0.1"], [0.10000000149011612]),
        (DataTypes.DECIMAL(5, 2), ["1.010", "-3"], [Decimal("1.01"), Decimal("-3.00")]),
        (DataTypes.BOOLEAN(), ["TRUE", " no", "1"], [True, False, True]),
        (DataTypes.BYTES(), ["AP8="], [b"\x00\xff"]),
        (DATE, ["2024-02-01", "2024/2/1", "1.2.2024", "1-Feb-2024"], [date(2024, 2, 1)] * 4),
        (DATE, ["1/2/2024", "1/31/2024"], [date(2024, 1, 2), date(2024, 1, 31)]),
        (DataTypes.TIME(), ["12:05 am", "13:05:01.5"], [time(0, 5), time(13, 5, 1, 500000)]),
        (
            DataTypes.TIMESTAMP(3),
            ["2024-01-31T15:04:05.123000000", "January 31, 2024 3:04:05.123 PM"],
            [datetime(2024, 1, 31, 15, 4, 5, 123000)] * 2,
        ),
        (DataTypes.TIMESTAMP_LTZ(), ["1970-01-01 02:00:01.5+02:00"], [Instant(1, 500_000_000)]),
    ],
)
def test_values(data_type, cells, values):
    assert repr(read(column(data_type), "\n".join(cells))) == repr([[value] for value in values])


def test_empty_cells():
    assert read(gauges(), "a,b,c\nweir,, \n,1,2\n") == [["weir", None, None], ["", 1, 2.0]]
    strict = strings().add_number_column("c", INT.not_null())
    assert "must have a value" in error(strict, "x,y,\n")


@pytest.mark.parametrize(
    ("data_type", "cell", "cause"),
    [
        (INT, "n/a", "set_null_value()"),
        (INT, "1_000", "not a number"),
        (INT, "2147483648", "out of range"),
        (INT, "NaN", "only a FLOAT or DOUBLE"),
        (DataTypes.DECIMAL(3, 1), "-inf", "only a FLOAT or DOUBLE"),
        (INT, "(-42)", "such as -1234.5"),
        (INT, "4$2", "such as -1234.5"),
        (DOUBLE, "5%", "percentage"),
        (DOUBLE, "1.234 €", "could be 1.234 or 1234"),
        (INT, "3.5", "not a whole number"),
        (INT, "1.000", "set_decimal_separator()"),
        (DOUBLE, "1,234", "could be 1234 or 1.234"),
        (DOUBLE, "1,2,3", "not a number"),
        (DataTypes.FLOAT(), "1e39", "out of range"),
        (DataTypes.DECIMAL(3, 1), "100", "out of range"),
        (DataTypes.BOOLEAN(), "maybe", "true or false"),
        (DATE, "01/02/2024", "set_day_first()"),
        (DATE, "01/02/24", "four digits"),
        (DATE, "2024-02-30", "day"),
        (DATE, "2024-01-02 03:04", "time of day"),
        (DataTypes.TIMESTAMP(), "2024-01-02T03:04Z", "has a time zone"),
        (DataTypes.TIMESTAMP_LTZ(), "2024-01-02 03:04", "no time zone"),
        (INT, "X", "set_use_header()"),
    ],
)
def test_bad_cells_name_file_line_column_value_and_cause(data_type, cell, cause):
    message = error(column(data_type), f"\n{cell}\n")
    assert message.startswith(
        f"in.csv, line 2: column 'x' is declared as {data_type}, but holds {cell!r}: "
    )
    assert cause in message


@pytest.mark.parametrize(
    ("builder", "data", "line", "cause"),
    [
        (gauges(), "site_id;level;flow\nweir;3;1.234\n", 2, "could be 1.234 or 1234"),
        (gauges(), "site_id,level,flow\nweir,3,1,5\n", 2, "expected 3 cells"),
        (gauges(), 'site_id,level,flow\n"a\nb",3,1\nweir,3\n', 4, "but found 2"),
        (gauges(), "level,flow\n3,1\n", 1, "lacks ['site_id']"),
        (gauges(), "site,flow,level\nweir,1,3\n", 1, "another order"),
        (gauges(), "site_id,level,flow,flow\n", 1, "'flow' more than once"),
        (gauges().set_strict_headers(), "level,site_id,flow\n", 1, "set_strict_headers()"),
        (gauges().set_column_separator(","), "site_id;level;flow\n", 1, "set_column_separator()"),
        (gauges(), "site_id,level,flow\n".encode("utf-16"), 1, "not UTF-8"),
        (gauges(), b"Title\nsite_id,level,flow,\xe9\n", 2, "not UTF-8"),
        (gauges(), "site_id,level,flow\n,cm,l/s\n", 2, "set_skip_first_data_row()"),
        (strings(), "\nGauges\na,b\n", 2, "set_skip_first_data_row()"),
        (strings(), "a,b\n# checked\n", 2, "set_allow_comments()"),
        (strings(), b"a,b\n\xe9,c\n", 2, "byte 0xe9"),
        (strings(), 'a,b\n"c"d,e\n', 2, "disable_quote_char()"),
        (strings(), 'a,b\nc,"d\ne,f\n', 2, "ends inside a quote"),
        (column(DOUBLE), "1\n" * 600 + "1,5\n", 601, "set_decimal_separator()"),
        (column(DATE), "31/1/2024\n" * 600 + "1/31/2024\n", 601, "set_day_first()"),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, str | bytes) else "",
)
def test_bad_files_name_line_and_cause(builder, data, line, cause):
    message = error(builder, data)
    assert message.startswith(f"in.csv, line {line}: ")
    assert cause in message


@pytest.mark.parametrize("tail", [b"x" * 100_000, b'c,"' + b"x\n" * 50_000], ids=["line", "quote"])
def test_a_record_past_the_limit_is_refused_unread(tail):
    file = io.BytesIO(b"a,b\n" + tail)
    reader = CsvReaderFormat.for_schema(strings().set_max_record_size(5000).build())
    with pytest.raises(BadRecordError, match=r"line 2: .*limit of 5000 bytes"):
        list(reader.read(file, "in.csv", None))
    assert file.tell() < 6000


def test_records_up_to_the_limit_are_read():
    assert read(strings().set_max_record_size(4), "a,b\rc,d\r") == [["a", "b"], ["c", "d"]]
    assert read(strings(), "a," + "x" * 300_000) == [["a", "x" * 300_000]]


def test_blocks_start_small_and_grow():
    sizes = [len(rows) for rows, _ in blocks(strings(), "a,b\n" * 60_000)]
    assert sizes[:3] == [256, 512, 1024]
    assert max(sizes) == 2**14


@pytest.mark.parametrize("seed", range(6))
def test_every_position_resumes_with_the_remaining_rows(seed):
    rng = random.Random(seed)
    pieces = ["x", "水", "é", '"', ",", ";", "\n", "\r\n", "\r", "\ufeff", "\u2028", " ", "#"]
    rows = [[f"{i}", "".join(rng.choices(pieces, k=rng.randrange(12)))] for i in range(600)]
    text = io.StringIO()
    ending = ["\r\n", "\n", "\r"][seed % 3]
    writer = csv.writer(text, lineterminator=ending, quoting=csv.QUOTE_ALL)
    writer.writerows([["B", "A"], *(row[::-1] for row in rows)])
    data = f"\ufeffTitle{ending}{text.getvalue()}".encode()
    damaged, last_line = data + b"short", len(data.splitlines()) + 1
    # A low limit makes small blocks, so their edges fall everywhere.
    builder = strings().set_use_header().set_max_record_size([2**20, 300][seed % 2])

    done = 0
    for block, position in blocks(builder, data):
        assert [list(row) for row in block] == rows[done : done + len(block)]
        done += len(block)
        assert read(builder, data, position) == rows[done:]
        assert f"line {last_line}:" in error(builder, damaged, position)
    assert done == len(rows)


def test_spellings_found_at_the_top_hold_after_a_resume():
    builder = CsvSchema.builder().add_number_column("a", DOUBLE).add_number_column("b", DATE)
    text = "0,5;31/01/2024\n" + "1.234;01/02/2024\n" * 200
    _, position = next(blocks(builder, text))
    assert read(builder, text, position)[0] == [1234.0, date(2024, 2, 1)]


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda b: b.add_string_column("a"), ValueError, "second column named 'a'"),
        (lambda b: b.add_number_column("c", Types.INT()), TypeError, "add_number_column"),
        (lambda b: b.add_array_column("c", ";", DataTypes.ROW()), UnsupportedError, "map"),
        (lambda b: b.set_column_separator("||"), ValueError, "set_column_separator"),
        (lambda b: b.set_column_separator('"').build(), ValueError, "both"),
        (lambda b: b.set_decimal_separator(";"), ValueError, "set_decimal_separator"),
        (CsvReaderFormat.for_schema, TypeError, "for_schema"),
        (lambda b: read(b.clear_columns(), ""), ValueError, "at least one column"),
    ],
)
def test_wrong_arguments_name_the_call(call, kind, message):
    with pytest.raises(kind, match=message):
        call(strings())
