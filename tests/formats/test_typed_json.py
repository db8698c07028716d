"""JSON straight into dataclasses, and Debezium's changes."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from headrace.common import Types, WatermarkStrategy
from headrace.datastream.connectors.file_system import FileSource
from headrace.datastream.formats.debezium import DebeziumJsonDeserializationSchema
from headrace.datastream.formats.typed_json import TypedJson
from support.jobs import collect, new_env
from support.tiers import wholly_native


@dataclass
class Card:
    number: str
    limit: int | None = None


@dataclass
class Payment:
    card: Card
    amount: Decimal
    at: datetime
    tags: list[str] = field(default_factory=list)

    def __post_init__(self):
        if self.amount < 0:
            raise ValueError("the amount is negative")


GOOD = '{"card": {"number": "é1"}, "amount": 0.10, "at": "2024-01-02T03:04:05Z", "other": [1]}'
PAYMENT = Payment(Card("é1"), Decimal("0.10"), datetime(2024, 1, 2, 3, 4, 5, tzinfo=UTC))


def test_a_message_becomes_an_instance():
    assert repr(TypedJson(Payment).deserialize(GOOD.encode())) == repr(PAYMENT)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"é1"', "1", "the field 'card.number' does not fit: expected `str`, got `int`"),
        ('"number"', '"n"', "the field 'card.number' does not fit: it is missing"),
        ('"é1"', '"1", "limit": 1.5', "the field 'card.limit'"),
        ('"2024-01-02T03:04:05Z"', "1704164645", "the field 'at'"),
        ('"other"', '"tags"', r"the field 'tags\[0\]'"),
        ("0.10", "-1", "the amount is negative"),
        ("[1]", "[" * 100_000, "nested too deeply|truncated"),
        ("[1]}", "", "truncated"),
    ],
    ids=range(8),
)
def test_what_does_not_fit_is_named(old, new, message):
    with pytest.raises(ValueError, match=message):
        TypedJson(Payment).deserialize(GOOD.replace(old, new).encode())


def test_a_file_gives_its_good_lines_and_its_bad_ones(tmp_path):
    lines = [GOOD, "", GOOD.replace("0.10", "true"), GOOD]
    (tmp_path / "in.jsonl").write_text("\r\n".join(lines), encoding="utf-8-sig")
    source = FileSource.for_record_stream_format(TypedJson(Payment), str(tmp_path)).build()
    payments = new_env().from_source(source, WatermarkStrategy.no_watermarks(), "payments")
    bad = payments.get_bad_records().map(lambda each: (each.line, each.column))
    assert sorted(collect(payments.union(bad)), key=repr) == [(3, "amount"), PAYMENT, PAYMENT]


def test_a_class_that_cannot_be_read_is_refused():
    @dataclass
    class Vague:
        value: Card | Payment

    with pytest.raises(TypeError, match="cannot read Vague"):
        TypedJson(Vague)
    with pytest.raises(TypeError, match="needs a dataclass"):
        TypedJson(dict)


ITEMS = DebeziumJsonDeserializationSchema(
    Types.ROW_NAMED(["id", "name"], [Types.INT(), Types.STRING()])
)
TEA, JAM = {"id": 1, "name": "tea"}, {"id": 1, "name": "jam"}


def change(op, before=None, after=None):
    return {"op": op, "before": before, "after": after, "source": {"db": "shop"}}


@pytest.mark.parametrize("wrap", [dict, lambda each: {"schema": {}, "payload": each}])
def test_debeziums_changes_become_rows_with_their_kinds(wrap):
    changes = (
        change("r", None, TEA),
        change("u", TEA, JAM),
        change("u", None, TEA),
        change("d", TEA),
    )
    messages = [*(json.dumps(wrap(each)).encode() for each in changes), None]
    rows, places, bad = ITEMS._decode_batch(messages)
    expected = [("+I", "tea"), ("-U", "tea"), ("+U", "jam"), ("+U", "tea"), ("-D", "tea")]
    assert [(str(row.get_row_kind()), row.name) for row in rows] == expected
    assert (places, bad) == ([0, 1, 1, 2, 3], [])


@pytest.mark.parametrize(
    ("message", "why"),
    [
        (TEA, "not one of Debezium's changes"),
        (change("d"), "has no 'before'"),
        (change("t"), "truncated"),
        (change("c", None, {"id": "one"}), "after.id"),
        (change("u", TEA, {"id": 1, "name": "__debezium_unavailable_value"}), "REPLICA IDENTITY"),
    ],
)
def test_a_change_that_cannot_be_applied_is_a_bad_record(message, why):
    [(_, bad)] = ITEMS._decode_batch([json.dumps(message).encode()]).bad
    assert why in bad.reason


@pytest.mark.parametrize(
    ("kind", "stand_in"),
    [
        (Types.PRIMITIVE_ARRAY(Types.BYTE()), "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="),
        (Types.LIST(Types.STRING()), ["__debezium_unavailable_value"]),
        (Types.LIST(Types.INT()), [*b"__debezium_unavailable_value"]),
        (Types.MAP(Types.STRING(), Types.STRING()), {"__debezium_unavailable_value": "x"}),
    ],
)
def test_a_long_value_that_debezium_left_out_is_noticed_in_any_type(kind, stand_in):
    schema = DebeziumJsonDeserializationSchema(Types.ROW_NAMED(["long"], [kind]))
    with pytest.raises(ValueError, match="REPLICA IDENTITY"):
        schema.changes_in(json.dumps(change("u", None, {"long": stand_in})).encode())


def test_a_scripts_own_dataclass_reaches_its_workers_and_compiled_code(tmp_path):
    @dataclass
    class Level:
        site: str
        mm: int

    (tmp_path / "in").write_text("".join(f'{{"site": "weir", "mm": {n}}}\n' for n in range(500)))

    def build(env):
        source = FileSource.for_record_stream_format(TypedJson(Level), str(tmp_path)).build()
        levels = env.from_source(source, WatermarkStrategy.no_watermarks(), "levels")
        return levels.map(lambda level: (level.site, level.mm)).key_by(lambda pair: pair[0]).sum(1)

    assert wholly_native(build).records[-1][0] == "tuple('weir', 124750)"
