"""Logical types and unions, against what fastavro writes and reads."""

import copy
import io
import pickle
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import fastavro
import pytest

from headrace.common import Instant, Row
from headrace.datastream.formats.avro import in_branch
from headrace.errors import BadRecordError
from support.formats import avro_files, avro_messages
from support.tiers import on_both_tiers


def record(title="R", /, **fields):
    return {
        "type": "record",
        "name": title,
        "fields": [{"name": n, "type": t} for n, t in fields.items()],
    }


def logical(kind, name, /, **more):
    return {"type": kind, "logicalType": name, **more}


def decimal(precision, scale):
    return logical("bytes", "decimal", precision=precision, scale=scale)


def enum(name, symbols, **more):
    return {"type": "enum", "name": name, "symbols": list(symbols), **more}


def array(items):
    return {"type": "array", "items": items}


def resolved(written, datum, wanted):
    fastavro.writer(file := io.BytesIO(), written, [datum])
    records, bad = avro_files(wanted).read(file.getvalue())
    return records[0]["x"] if records else bad[0].reason


MILLIS, MICROS, NANOS = (
    logical("long", f"timestamp-{unit}") for unit in ("millis", "micros", "nanos")
)
DAY, SECOND_1 = logical("int", "date"), datetime(1970, 1, 1, 0, 0, 1)
DEPOSIT, WITHDRAWAL = record("bank.Deposit", cents="long"), record("bank.Withdrawal", cents="long")
FIXED = {"type": "fixed", "name": "F", "size": 2}
ID = "12345678-1234-5678-1234-56781234567A"


@pytest.mark.parametrize(
    ("written", "datum", "wanted", "value"),
    [
        ("long", 1000, MILLIS, SECOND_1),
        ("int", 1000, MILLIS, SECOND_1),
        (MILLIS, 1000, "long", 1000),
        (MILLIS, 2**62, "long", 2**62),
        (MILLIS, 1000, MICROS, SECOND_1),
        (NANOS, 10**9, MILLIS, SECOND_1),
        (MILLIS, 1000, NANOS, 10**9),
        (DAY, 3, "long", 3),
        (logical("int", "time-millis"), 1000, logical("long", "time-micros"), time(0, 0, 1)),
        (decimal(4, 2), Decimal("1.50"), decimal(9, 3), Decimal("1.500")),
        (decimal(4, 2), Decimal("1.50"), "bytes", b"\0\x96"),
        ("bytes", b"\xff", decimal(4, 2), Decimal("-0.01")),
        (logical("string", "uuid"), ID, logical("string", "uuid"), ID),
        (logical("string", "uuid"), ID, "string", ID),
        (logical("int", "timestamp-millis"), 5, logical("int", "timestamp-millis"), 5),
        ("long", 2**24 + 1, "float", float(2**24)),
        ("long", 2**53 + 1, ["double", "long"], 2**53 + 1),
        ("int", 1, ["null", "string", "double"], 1.0),
        (enum("E", "AB"), "B", enum("E", "AC", default="C"), "C"),
    ],
)
def test_the_readers_schema_says_what_a_value_is(written, datum, wanted, value):
    assert repr(resolved(record(x=written), {"x": datum}, record(x=wanted))) == repr(value)
    if not isinstance(wanted, list):
        old, new = (record(x=array(record("N", y=["null", each]))) for each in (written, wanted))
        assert repr(resolved(old, {"x": [{"y": datum}]}, new)) == repr([{"y": value}])


@pytest.mark.parametrize(
    ("written", "datum", "wanted", "reason"),
    [
        (DAY, 1, MILLIS, "it was written as date"),
        (NANOS, 1, MICROS, "past the microsecond"),
        (MILLIS, 2**62, MILLIS, "outside the years"),
        ("int", -1, logical("int", "time-millis"), "not a time of day"),
        (decimal(4, 2), Decimal("1.25"), decimal(4, 1), "more than 1 decimal places"),
        ("bytes", b"\x7f\xff", decimal(4, 0), "out of range"),
        (enum("E", "AB"), "B", enum("E", "A"), "no symbol of E"),
        (
            [DEPOSIT, WITHDRAWAL],
            ("bank.Withdrawal", {"cents": 1}),
            ["null", DEPOSIT],
            "written as bank.Withdrawal",
        ),
    ],
)
def test_a_value_that_would_be_altered_is_a_bad_record(written, datum, wanted, reason):
    assert reason in resolved(record(x=written), {"x": datum}, record(x=wanted))


@pytest.mark.parametrize(
    ("kind", "default", "value"),
    [
        (MILLIS, 0, datetime(1970, 1, 1)),
        (DAY, 0, date(1970, 1, 1)),
        (decimal(9, 2), "\xff", Decimal("-0.01")),
        ([DAY, "null"], 1, date(1970, 1, 2)),
        (["null", DAY, "string"], None, None),
        (["string", "int"], "a", "a"),
        (array(record("N", y=DAY)), [{"y": 0}], [{"y": date(1970, 1, 1)}]),
        ("float", 0.1, 0.10000000149011612),
    ],
)
def test_a_default_has_its_fields_logical_type(kind, default, value):
    wanted = record(id="long", x=kind)
    wanted["fields"][1]["default"] = default
    assert repr(resolved(record(id="long"), {"id": 1}, wanted)) == repr(value)


def encoded(union, index, value):
    """A record whose one field is that branch of the union."""
    fastavro.schemaless_writer(file := io.BytesIO(), "long", index)
    fastavro.schemaless_writer(file, union[index], value)
    return file.getvalue()


@pytest.mark.parametrize(
    ("union", "value"),
    [
        ([DEPOSIT, WITHDRAWAL], {"cents": 500}),
        ([{"type": "map", "values": "long"}, DEPOSIT], {"cents": 500}),
        (["int", "long"], 5),
        (["float", "double"], 0.5),
        (["string", enum("E", "A"), enum("G", "A")], "A"),
        ([FIXED, "bytes"], b"ab"),
        ([logical("int", "time-millis"), logical("long", "time-micros")], time(1)),
        (
            [decimal(4, 2), logical("fixed", "decimal", name="D", size=3, precision=4, scale=2)],
            Decimal("1.50"),
        ),
        ([logical("string", "uuid"), logical("fixed", "uuid", name="U", size=16)], UUID(ID)),
    ],
    ids=range(9),
)
def test_a_value_that_is_passed_on_stays_in_its_branch(union, value):
    pair, files = avro_messages(record(x=union)), avro_files(record(x=union))
    for index in range(len(union)):
        message = encoded(union, index, value)
        [row], _ = pair.read([message])
        assert row.x == value and isinstance(row.x, type(value))
        [from_file], _ = files.read(files.write([row]))
        copies = [row, copy.deepcopy(row), pickle.loads(pickle.dumps(row)), from_file]
        assert pair.write(copies) == [message] * 4


def test_a_record_with_a_union_may_be_used_twice():
    pair = avro_messages(record(a=record("N", x=["int", "string"]), b="N"))
    rows = [Row(a=Row(x=1), b=Row(x="b"))]
    assert pair.read(pair.write(rows)) == (rows, [])


def test_a_branch_is_kept_through_state_on_both_tiers():
    union = [DEPOSIT, WITHDRAWAL, "int", "long"]
    pair = avro_messages(record(x=union))
    messages = [encoded(union, n % 4, {"cents": n} if n % 4 < 2 else n) for n in range(8)]

    def build(env):
        rows = env.from_collection(messages).map(pair.reader.deserialize)
        latest = rows.key_by(lambda row: 0).reduce(lambda old, new: Row(x=new.x))
        return latest.map(pair.writer.serialize)

    assert [text for text, _ in on_both_tiers(build).records] == list(map(ascii, messages))


@pytest.mark.parametrize(
    ("union", "value", "index", "datum"),
    [
        (["double", "long"], 2**53 + 1, 1, None),
        (["float", "double"], 0.1, 1, None),
        (["int", "double"], 2**40, 1, None),
        (["int", "boolean"], True, 1, None),
        (["boolean", "double"], 1, 1, None),
        (["double", decimal(30, 2)], Decimal("0.10"), 1, None),
        ([DAY, MICROS], datetime(2024, 1, 1, 1), 1, datetime(2024, 1, 1, 1, tzinfo=UTC)),
        ([DAY, "string"], "2024-01-01", 1, None),
        ([DAY, "long"], 5, 1, None),
        (["string", MILLIS], Instant(1, 0), 1, 1000),
        ([enum("E", "A"), "string"], "B", 1, None),
        ([record("A", a="int"), record("B", a="int", b="int")], Row(a=1, b=2), 1, {"a": 1, "b": 2}),
        ([record("A", a="double"), record("B", a="long")], {"a": 1}, 1, None),
        ([DEPOSIT, WITHDRAWAL], in_branch("Withdrawal", {"cents": 1}), 1, None),
        ([DEPOSIT, WITHDRAWAL], ("bank.Withdrawal", {"cents": 1}), 1, {"cents": 1}),
        ([DEPOSIT, WITHDRAWAL], {"-type": "bank.Withdrawal", "cents": 1}, 1, None),
        (["string", array("string")], ("a", "b"), 1, None),
    ],
    ids=range(17),
)
def test_a_value_goes_in_the_branch_that_holds_it_exactly(union, value, index, datum):
    wanted = encoded(union, index, value if datum is None else datum)
    assert avro_messages(record(x=union)).write([(value,)]) == [wanted]


@pytest.mark.parametrize(
    ("kind", "value", "reason"),
    [
        ([DEPOSIT, WITHDRAWAL], {"cents": 1}, "fits both bank.Deposit and bank.Withdrawal"),
        ([DEPOSIT, "string"], in_branch("Withdrawal", {"cents": 1}), "the union does not have"),
        ([DEPOSIT, "string"], {"cents": 1, "note": ""}, "further field 'note'"),
        (["int", "string"], 1.5, "not a whole number"),
        (["int", "string"], None, "must have a value"),
        ([MILLIS, "string"], datetime(2024, 1, 1, microsecond=1), "finer than the milliseconds"),
        ("boolean", None, "must have a value"),
        (array("boolean"), [None], "may be None"),
        ("null", 1, "must be None"),
        (FIXED, b"a", "length is not 2"),
    ],
    ids=range(10),
)
def test_a_value_that_has_no_one_place_is_refused(kind, value, reason):
    with pytest.raises(BadRecordError, match=reason):
        avro_messages(record(x=kind)).write([(value,)])


def test_other_programs_read_the_logical_types_of_a_written_file():
    price = logical("fixed", "decimal", name="D", size=2, precision=4, scale=2)
    span = logical("fixed", "duration", name="S", size=12)
    pair = avro_files(record(at=MILLIS, price=price, what=[DEPOSIT, WITHDRAWAL], span=span))
    what = in_branch("Withdrawal", {"cents": 1})
    given = {"at": SECOND_1, "price": Decimal("-1.28"), "what": what, "span": b"\1" + bytes(11)}
    [found] = fastavro.reader(io.BytesIO(data := pair.write([given])), return_record_name=True)
    assert (found["at"], found["price"]) == (SECOND_1.replace(tzinfo=UTC), given["price"])
    assert found["what"] == ("bank.Withdrawal", {"cents": 1})
    assert pair.read(data) == ([given], [])
