"""Text, CSV and JSON lines step over a bad record, wherever a block or a checkpoint falls."""

import gzip
import io
import pickle
import random
import tracemalloc

import pytest

from headrace.common import Types
from headrace.datastream.connectors.file_system import StreamFormat
from headrace.datastream.formats.csv import CsvReaderFormat, CsvSchema
from headrace.datastream.formats.json import JsonLinesFormat
from headrace.errors import BadRecordError
from headrace.table import DataTypes

GAUGE = Types.ROW_NAMED(["id", "site"], [Types.INT(), Types.STRING()])


def gauges():
    return CsvSchema.builder().add_number_column("id").add_string_column("site")


def as_csv(builder):
    return CsvReaderFormat.for_schema(builder.build())


def read(file_format, data, position=None):
    good, bad = [], []
    for records, _, *more in file_format.read(io.BytesIO(data), "in", position):
        good += [record if isinstance(record, str | dict) else [*record] for record in records]
        bad += more[0] if more else []
    return good, bad


CASES = {
    "text": (
        StreamFormat.text_line_format(max_line_length=1500),
        lambda n: (f"é{n}".encode(), f"é{n}"),
        [b"\xe9", b"\xe2\x82", b"x" * 1400 + b"\xff", b"x" * 1501, b"\xff" * 5000],
    ),
    "csv": (
        as_csv(gauges()),
        lambda n: (f'{n},"a\n{n}"'.encode(), [n, f"a\n{n}"]),
        [b"x,a", b"1", b"1,a,b", b"1,\xe9", b'1,"\xe9\n2,b"', b'1,"a"b', b'1,"open'],
    ),
    "json": (
        JsonLinesFormat(GAUGE, max_record_size=1500),
        lambda n: (f'{{"id": {n}, "site": "é"}}'.encode(), [n, "é"]),
        [
            b'{"id": 1, "si',
            b'{"id": 07}',
            b'{"id": 1.5}',
            b"\xe9",
            b"null",
            b"[" * 200,
            b"1" * 9000,
        ],
    ),
}


@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("name", CASES)
def test_every_position_resumes_with_the_remaining_good_and_bad_records(name, end):
    file_format, make_good, faults = CASES[name]
    chance = random.Random(len(end))
    sources, good, bad_lines, line = [], [], [], 1
    for number in range(2001):
        if number % 100 == 0 or (number % 2 == 0 and chance.random() < 0.02):
            source = faults[len(bad_lines) % len(faults)]
            bad_lines.append(line)
        else:
            source, record = make_good(number)
            good.append(record)
        sources.append(source)
        line += 1 + source.count(b"\n")
    data = end.join(sources)

    for records, position, *bad in file_format.read(io.BytesIO(data), "in", None):
        del good[: len(records)], bad_lines[: len(bad[0]) if bad else 0]
        rest, rest_bad = read(file_format, data, pickle.loads(pickle.dumps(position)))
        assert (rest, [each.line for each in rest_bad]) == (good, bad_lines)
    assert good == bad_lines == []


def test_a_bad_record_holds_its_input_column_and_value():
    for file_format, line in (as_csv(gauges()), "x,a"), (JsonLinesFormat(GAUGE), '{"id": "x"}'):
        _, [bad] = read(file_format, f"\n{line}\r\n".encode())
        assert (bad.file, bad.line, bad.raw, bad.column, bad.value) == ("in", 2, line, "id", "x")
    assert read(StreamFormat.text_line_format(), b"caf\xe9\n")[1][0].raw == b"caf\xe9"


@pytest.mark.parametrize("charset", ["UTF-16", "Shift_JIS", "windows-1252"])
def test_a_bad_line_in_another_charset(charset):
    whole = "a\n\x7f\nb\n".encode(charset)
    fault = {"UTF-16": b"\x00\xd8", "Shift_JIS": b"\xff", "windows-1252": b"\x81"}[charset]
    data = whole.replace(b"\x7f\0" if charset == "UTF-16" else b"\x7f", fault)
    good, [bad] = read(StreamFormat.text_line_format(charset), data)
    assert (good, bad.line) == (["a", "b"], 2)


@pytest.mark.parametrize(
    ("file_format", "data", "message"),
    [
        (StreamFormat.text_line_format(), "a\nb".encode("utf-16"), "starts as UTF-16"),
        (as_csv(gauges()), "1,a\n".encode("utf-16"), "starts as UTF-16.*set_charset"),
        (as_csv(gauges().set_charset("cp1252")), "1,é".encode("utf-8-sig"), "starts as UTF-8"),
        (as_csv(gauges().set_charset("UTF-16")), b"1,a\n", "is not UTF-16"),
        (as_csv(gauges().set_use_header()), b"n\xba,lieu\n1,a\n", "line 1: the text is not UTF-8"),
        (
            as_csv(gauges().add_number_column("day", DataTypes.DATE())),
            b"1,a,01/02/2024\n",
            "line 1: .*set_day_first",
        ),
        (JsonLinesFormat(), "{}".encode("utf-16"), "starts as UTF-16"),
        (JsonLinesFormat(), b'[\n  {"a": 1},\n  {"a": 2}\n]', "is not JSON lines"),
        (JsonLinesFormat(), b'{\n  "a": [\n    1\n  ]\n}', "is not JSON lines"),
    ],
    ids=range(9),
)
def test_what_is_wrong_with_the_whole_file_cannot_be_skipped(file_format, data, message):
    with pytest.raises(BadRecordError, match=message):
        read(file_format, data)


def test_a_damaged_first_row_is_the_one_that_is_skipped():
    data = b"n\xba;lieu\n1;a\n"
    assert read(as_csv(gauges().set_skip_first_data_row()), data) == ([[1, "a"]], [])


@pytest.mark.parametrize("charset", ["UTF-16", "windows-1252"])
def test_csv_in_a_named_charset_resumes(charset):
    file_format = as_csv(gauges().set_use_header().set_charset(charset))
    data = ("Site\tID\r\n" + "".join(f"é€\t{n}\r\n" for n in range(9000))).encode(charset)
    rows = [[n, "é€"] for n in range(9000)]
    assert read(file_format, data) == (rows, [])
    readings = list(file_format.read(io.BytesIO(data), "in", None))
    assert read(file_format, data, readings[-2][1])[0] == rows[-len(readings[-1][0]) :]


def test_json_lines_as_people_save_them():
    data = b'\xef\xbb\xbf{"a": 1}\r\n\r\n  \n {"a": [2.5, Infinity]} '
    assert read(JsonLinesFormat(), data) == ([{"a": 1}, {"a": [2.5, float("inf")]}], [])
    assert read(JsonLinesFormat(max_record_size=2), b"{}\r\n{}\r\n") == ([{}, {}], [])
    assert read(JsonLinesFormat(), b"") == ([], [])


@pytest.mark.parametrize(
    "file_format",
    [StreamFormat.text_line_format(max_line_length=10**4), JsonLinesFormat(max_record_size=10**4)],
    ids=["text", "json"],
)
def test_a_huge_packed_line_is_refused_at_once_and_passed_in_bounded_memory(file_format):
    file = gzip.GzipFile(
        fileobj=io.BytesIO(gzip.compress(b"1" * 2**20) * 40 + gzip.compress(b"\n2"))
    )
    tracemalloc.start()
    try:
        readings = file_format.read(file, "in", None)
        _, _, [bad] = next(readings)
        assert "limit of 10,000" in bad.reason and file.tell() < 20_000
        assert [str(record) for records, *_ in readings for record in records] == ["2"]
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()
