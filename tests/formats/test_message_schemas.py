"""The expected spellings are those that Flink 2.3's own classes give."""

import json
import random
from datetime import date, datetime, time
from decimal import Decimal

import cloudpickle
import pytest

import headrace.common
from headrace.common import Instant, Row, Types
from headrace.common.serialization import (
    ByteArraySchema,
    DeserializationSchema,
    RowFieldExtractorSchema,
    SerializationSchema,
    SimpleStringSchema,
)
from headrace.datastream.formats.csv import CsvRowDeserializationSchema, CsvRowSerializationSchema
from headrace.datastream.formats.json import (
    JsonRowDeserializationSchema,
    JsonRowSerializationSchema,
)
from headrace.errors import BadRecordError, UnsupportedError

BYTES = Types.PRIMITIVE_ARRAY(Types.BYTE())
INT, STRING, DOUBLE = Types.INT(), Types.STRING(), Types.DOUBLE()
GAUGE = Types.ROW_NAMED(["id", "site"], [INT, STRING])


def shipped(schema):
    return cloudpickle.loads(cloudpickle.dumps(schema))


def json_in(row_type=GAUGE):
    return JsonRowDeserializationSchema.builder().type_info(row_type)


def json_out(row_type=GAUGE):
    return shipped(JsonRowSerializationSchema.builder().with_type_info(row_type).build())


def decode(schema, *messages):
    """The values of the good rows, and the reasons for the bad ones by index."""
    records, kept, bad = shipped(schema)._decode_batch(list(messages))
    assert len(records) == len(messages if kept is None else kept)
    return [list(row) for row in records], {index: each.reason for index, each in bad}


SPELLINGS = [
    (STRING, "hi", '"hi"', "hi"),
    (STRING, 'a "é"', '"a \\"é\\""', '"a ""é"""'),
    (STRING, "x" * 25, f'"{"x" * 25}"', f'"{"x" * 25}"'),
    (Types.LONG(), -5, "-5", "-5"),
    (DOUBLE, None, "null", ""),
    (DOUBLE, 1e10, "1.0E10", "1.0E10"),
    (DOUBLE, float("inf"), '"Infinity"', "Infinity"),
    (Types.FLOAT(), 0.10000000149011612, "0.1", "0.1"),
    (Types.BOOLEAN(), True, "true", "true"),
    (Types.BIG_DEC(), Decimal("0.12345678901234567890"), *["0.12345678901234567890"] * 2),
    (Types.SQL_DATE(), date(2024, 1, 31), '"2024-01-31"', "2024-01-31"),
    (Types.SQL_TIME(), time(1, 2), '"01:02:00Z"', "01:02:00"),
    (
        Types.SQL_TIMESTAMP(),
        datetime(2024, 1, 31, 1, 2, 0, 120000),
        '"2024-01-31T01:02:00.12Z"',
        '"2024-01-31 01:02:00.12"',
    ),
    (
        Types.INSTANT(),
        Instant(1, 5 * 10**8),
        '"1970-01-01T00:00:01.500Z"',
        '"1970-01-01 00:00:01.5Z"',
    ),
    (BYTES, b"\1\2", '"AQI="', "AQI="),
    (Types.OBJECT_ARRAY(INT), [1, None, 3], "[1,null,3]", "1;;3"),
    (Types.ROW([INT, STRING]), Row(f0=1, f1="a"), '{"f0":1,"f1":"a"}', "1;a"),
    (Types.MAP(INT, STRING), {1: "a"}, '{"1":"a"}', None),
]


@pytest.mark.parametrize(("info", "value", "in_json", "in_csv"), SPELLINGS)
def test_each_type_is_written_as_flink_writes_it_and_read_back(info, value, in_json, in_csv):
    row_type = Types.ROW([info, INT])
    message = json_out(row_type).serialize(Row(value, 1))
    assert message.decode() == f'{{"f0":{in_json},"f1":1}}'
    assert decode(json_in(row_type).build(), message) == ([[value, 1]], {})
    if in_csv is None:
        with pytest.raises(UnsupportedError, match="field 'f0'"):
            CsvRowSerializationSchema.Builder(row_type)
        return
    message = shipped(CsvRowSerializationSchema.Builder(row_type).build()).serialize((value, 1))
    assert message.decode() == f"{in_csv},1\n"
    reader = CsvRowDeserializationSchema.Builder(row_type).build()
    assert decode(reader, message) == ([[value, 1]], {})


@pytest.mark.parametrize(
    ("info", "text", "value"),
    [
        (INT, "1.0", 1),
        (INT, '" 12"', 12),
        (INT, '"007"', 7),
        (STRING, "1.50", "1.50"),
        (STRING, "true", "true"),
        (STRING, '{"a": [1, 2.0]}', '{"a":[1,2.0]}'),
        (Types.BOOLEAN(), '"TRUE"', True),
        (DOUBLE, "1", 1.0),
        (Types.INSTANT(), "1.5", Instant(1, 5 * 10**8)),
        (Types.INSTANT(), '"1970-01-01T01:00:00.000000007+01:00"', Instant(0, 7)),
        (
            Types.SQL_TIMESTAMP(),
            '"2024-01-31T01:02:03.0009+01:00"',
            datetime(2024, 1, 31, 0, 2, 3, 900),
        ),
        (Types.TUPLE([INT]), '{"f0": 1}', (1,)),
        (Types.PICKLED_BYTE_ARRAY(), '{"a": [0.1]}', {"a": [0.1]}),
    ],
)
@pytest.mark.parametrize("neighbour", [INT, Types.BIG_DEC()])
def test_json_values_are_coerced(info, text, value, neighbour):
    schema = json_in(Types.ROW([info, neighbour])).build()
    [[found, missing]], _ = decode(schema, f'{{"f0": {text}, "other": 1}}'.encode())
    assert (found, type(found), missing) == (value, type(value), None)


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (b'{"id": 1, "si', "is not JSON: Unterminated string starting at character 11"),
        (b'{"id": 007}', "is not JSON"),
        (b'{"id": 1} x', "is not JSON: Extra data"),
        (b'{"id": NaN}', "JSON has no NaN"),
        (b"", "is not JSON"),
        (b'{"site": "\xe9"}', "is not UTF-8: it holds the byte 0xe9"),
        (b"[1]", "it is not a JSON object"),
        (b'{"id": true}', "field 'id' is declared as Integer, but holds True"),
        (b'{"id": 3000000000}', "holds 3000000000: it is out of range"),
        (b'{"id": 1e999}', "it is out of range"),
        pytest.param(b"[" * 100_000, "deeper than the limit of 128 levels", id="deep"),
    ],
)
def test_only_the_bad_json_message_of_a_batch_is_bad(message, reason):
    rows, bad = decode(json_in().build(), b'{"id": 1}', message, b'{"site": "b"}\n')
    assert rows == [[1, None], [None, "b"]]
    assert list(bad) == [1] and reason in bad[1]


def test_halves_of_messages_do_not_make_a_whole():
    assert decode(json_in().build(), b'{"x": [1', b"2]}", b"{},{}")[0] == []
    assert decode(CsvRowDeserializationSchema.Builder(GAUGE).build(), b'1,"a', b'b"')[0] == []


def test_json_options():
    messages = b'{"id": "x", "site": "a"}', b"{", None, b"null", b'{"id": null}'
    lenient = json_in().ignore_parse_errors().build()
    assert decode(lenient, *messages) == ([[None, "a"], [None, None]], {})
    assert lenient._decode_batch(messages).kept == [0, 4]
    strict = json_in().fail_on_missing_field().build()
    assert decode(strict, b'{"id": null}') == ([], {0: "field 'site' is missing"})
    shallow = json_in().set_max_nesting_depth(2).build()
    rows, bad = decode(shallow, b'{"site": "[[[\\"[", "a": [], "b": []}', b'{"a": [[]]}')
    assert rows == [[None, '[[["[']] and "limit of 2 levels" in bad[1]


def test_a_json_schema_gives_the_type():
    schema = {
        "type": "object",
        "definitions": {"day": {"type": "string", "format": "date"}},
        "properties": {
            "id": {"type": ["null", "integer"]},
            "days": {"type": "array", "items": {"$ref": "#/definitions/day"}},
            "note": {"oneOf": [{"type": "null"}, {"type": "string"}]},
        },
    }
    builder = JsonRowDeserializationSchema.builder()
    row = (
        builder.json_schema(json.dumps(schema))
        .build()
        .deserialize(b'{"id":1,"days":["2024-01-31"]}')
    )
    assert repr(row) == repr(Row(id=Decimal(1), days=[date(2024, 1, 31)], note=None))
    schema["properties"]["next"] = {"$ref": "#"}
    with pytest.raises(ValueError, match="contains itself"):
        builder.json_schema(json.dumps(schema))


def test_rows_are_written_by_name_if_they_have_the_names_and_else_by_position():
    records = [
        Row(site="a", id=1),
        Row(f0=1, f1="a"),
        Row(1, "a"),
        (1, "a"),
        {"id": 1, "site": "a"},
    ]
    for batch in records, *([record] for record in records):
        assert set(json_out()._encode_batch(batch)) == {b'{"id":1,"site":"a"}'}
    assert json_out()._encode_batch([]) == []
    for misfit, reason in ((("x", "a"), "field 'id'"), (None, "is None"), ((1,), "length is 1")):
        with pytest.raises(BadRecordError, match=reason):
            json_out().serialize(misfit)


def test_csv_messages_and_their_errors():
    messages = b" 1 , a ", b"x,a", b"1", b"1,a,b", b"", b'1,"a', b"1,a\n2,b", b"007,\r\n"
    builder = CsvRowDeserializationSchema.Builder(GAUGE)
    rows, bad = decode(builder.build(), *messages)
    assert rows == [[1, " a "], [7, ""]] and list(bad) == [1, 2, 3, 4, 5, 6]
    assert bad[1] == "column 'id' is declared as Integer, but holds 'x': it is not a whole number"
    lenient = builder.set_ignore_parse_errors(True).build()
    assert decode(lenient, *messages) == ([[1, " a "], [None, "a"], [1, None], [7, ""]], {})
    commented = CsvRowDeserializationSchema.Builder(GAUGE).set_allow_comments(True).build()
    assert decode(commented, b"#1,a", b"# note\n2,#b") == ([[2, "#b"]], {})


@pytest.mark.parametrize("setting", ["plain", "escape", "escape only"])
@pytest.mark.parametrize("delimiter", ",;\t|.")
def test_any_text_survives_csv(setting, delimiter):
    row_type = Types.ROW([STRING, DOUBLE, STRING])
    ends = (
        CsvRowSerializationSchema.Builder(row_type),
        CsvRowDeserializationSchema.Builder(row_type),
    )
    for builder in ends:
        builder.set_field_delimiter(delimiter).set_null_literal("NULL")
        if setting != "plain":
            builder.set_escape_character("\\")
    if setting == "escape only":
        ends[0].disable_quote_character()
    letters = "an ,;|.\t\r\n\\é#'" + ('"' if setting != "escape only" else "")
    chance = random.Random(1)
    rows = [["".join(chance.choices(letters, k=n % 6)), n / 4, None] for n in range(200)]
    assert decode(ends[1].build(), *ends[0].build()._encode_batch(rows)) == (rows, {})


def test_csv_that_could_not_be_read_back_is_refused():
    bare = CsvRowSerializationSchema.Builder(GAUGE).disable_quote_character().set_line_delimiter("")
    assert bare.build().serialize((1, "a b")) == b"1,a b"
    with pytest.raises(BadRecordError, match="holds ','"):
        bare.build().serialize((1, "a,b"))
    lists = CsvRowSerializationSchema.Builder(Types.ROW([Types.LIST(STRING)])).build()
    with pytest.raises(BadRecordError, match="holds the element separator"):
        lists.serialize((["a;b"],))


def test_strings_and_bytes():
    records, kept, [(index, bad)] = SimpleStringSchema()._decode_batch([b"", None, b"\xe9", b"a"])
    assert (records, kept, index) == (["", "a"], [0, 3], 2) and "not UTF-8" in bad.reason
    latin = SimpleStringSchema("ISO-8859-1")
    assert latin._decode_batch([b"\xe9"]) == (["é"], None, [])
    assert latin._encode_batch(["é", None]) == [b"\xe9", None]
    assert ByteArraySchema()._decode_batch([b"", None]) == ([b""], [0], [])
    assert RowFieldExtractorSchema(1)._encode_batch([Row(1, b"k"), Row(1, None)]) == [b"k", b""]
    for schema, misfit, reason in [
        (latin, "€", "cannot be written as ISO8859-1"),
        (latin, 1, "writes strings, not int 1"),
        (ByteArraySchema(), "a", "writes bytes, not str"),
        (RowFieldExtractorSchema(0), Row("a"), "needs a field of bytes"),
    ]:
        with pytest.raises(BadRecordError, match=reason):
            schema._encode_batch([misfit])


def test_a_users_schema_marks_bad_records_with_value_errors_only():
    class Inverse(SerializationSchema, DeserializationSchema):
        def deserialize(self, message):
            return 1 / int(message)

        def serialize(self, element):
            return element

    records, kept, [(index, bad)] = Inverse()._decode_batch([b"x", b"2"])
    assert (records, kept, index) == ([0.5], [1], 0) and "'x'" in bad.reason and bad.raw == b"x"
    with pytest.raises(ZeroDivisionError):
        Inverse()._decode_batch([b"0"])
    with pytest.raises(BadRecordError, match=r"Inverse.serialize\(\) must return bytes, not str"):
        Inverse()._encode_batch(["a"])


def test_a_subclass_of_a_bundled_schema_is_not_bypassed():
    class Loud(SimpleStringSchema):
        def deserialize(self, message):
            return super().deserialize(message).upper()

        def serialize(self, element):
            return super().serialize(element + "!")

    assert Loud()._decode_batch([b"a"]).records == ["A"]
    assert Loud()._encode_batch(["a"]) == [b"a!"]


def test_the_row_schemas_are_also_where_pyflink_1_had_them():
    assert headrace.common.JsonRowSerializationSchema is JsonRowSerializationSchema
    assert headrace.common.serialization.CsvRowSerializationSchema is CsvRowSerializationSchema
