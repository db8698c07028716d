"""Sinks write the same bytes, and refuse the same records, whichever tier encodes them.

For a long run:  FUZZ_SCALE=40 FUZZ_SEED=7 pytest --timeout 0 tests/native/test_sinks.py
"""

import gzip
import io
import math
import os
import random
import struct
from collections import namedtuple
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow.parquet as pq
import pytest

from headrace._engine.core import rendering
from headrace._engine.core.conversion import to_float32
from headrace.common import Encoder, Row, RowKind, Types
from headrace.datastream.connectors.base import Encoding, Sink, SinkWriter
from headrace.datastream.connectors.file_system import FileSink, RollingPolicy
from headrace.datastream.formats.csv import CsvBulkWriters, CsvSchema
from headrace.datastream.formats.json import JsonBulkWriters
from headrace.datastream.formats.parquet import ParquetBulkWriters
from headrace.table import DataTypes
from support import awkward
from support.awkward import a_float, a_text, an_int
from support.formats import row_type
from support.jobs import file_sink
from support.native_output import run_sink

SCALE = int(os.environ.get("FUZZ_SCALE", "1"))
COUNT = 400 * SCALE


@pytest.fixture
def chance():
    return random.Random(int(os.environ.get("FUZZ_SEED", "0")))


def files_on_both_tiers(folder, records, new_sink, declared=None, read=bytes):
    """The files' contents, the error and the share of records that were encoded natively."""
    results = []
    for tier in "off", "always":
        sink = new_sink(folder / tier)
        error, native = run_sink(tier, records, lambda stream, s=sink: stream.sink_to(s), declared)
        results.append(
            ([read(each.read_bytes()) for each in sorted((folder / tier).rglob("part-*"))], error)
        )
    assert results[1] == results[0]
    return *results[0], native / (len(records) - 60)


def bulk(factory):
    return lambda folder: FileSink.for_bulk_format(folder, factory).build()


def a_single(chance):
    bits = struct.unpack("f", chance.randbytes(4))[0]
    usual = round(chance.uniform(-1, 1) * 10 ** chance.randint(-3, 7), chance.randrange(9))
    return to_float32(chance.choice([usual, usual, bits if math.isfinite(bits) else 0.0]))


def a_double(chance):
    return chance.choice([a_float(chance), chance.random() * 10 ** chance.randint(-9, 25)])


def a_timestamp(chance):
    seconds, micros = chance.randrange(-(10**9), 4 * 10**9), chance.choice([0, 120_000, 5000])
    return datetime(1970, 1, 1) + timedelta(0, seconds, micros)


def or_none(chance, value):
    return None if chance.random() < 0.1 else value


FIELDS = {
    "text": (DataTypes.STRING(), a_text),
    "small": (DataTypes.SMALLINT(), lambda chance: chance.choice([0, -32768, 32767, 12])),
    "large": (DataTypes.BIGINT(), an_int),
    "single": (DataTypes.FLOAT(), a_single),
    "double": (DataTypes.DOUBLE(), a_double),
    "truth": (DataTypes.BOOLEAN(), lambda chance: chance.random() < 0.5),
    "day": (DataTypes.DATE(), lambda chance: date.fromordinal(chance.randint(1, 3_000_000))),
    "time": (DataTypes.TIMESTAMP(3), a_timestamp),
}
ROW = row_type(**{name: kind for name, (kind, _) in FIELDS.items()})
Named = namedtuple("Named", list(FIELDS)[::-1])
FORMS = {
    "row": lambda fields: Row(**fields),
    "unnamed row": lambda fields: Row(*fields.values()),
    "numbered row": lambda fields: Row(**{f"f{n}": v for n, v in enumerate(fields.values())}),
    "wider row": lambda fields: Row(more=1, **fields),
    "tuple": lambda fields: tuple(fields.values()),
    "named tuple": lambda fields: Named(**fields),
    "dict": lambda fields: {name: value for name, value in fields.items() if value is not None},
}


def some_fields(chance):
    return {name: or_none(chance, make(chance)) for name, (_, make) in FIELDS.items()}


def csv_writers(change=lambda schema: schema):
    schema = CsvSchema.builder()
    for name, (kind, _) in FIELDS.items():
        schema.add_number_column(name, kind)
    return CsvBulkWriters.for_schema(change(schema).build())


def parquet_rows(data):
    table = pq.read_table(io.BytesIO(data))
    return table.schema, repr(table.to_pylist())


FORMATS = {
    "json": (JsonBulkWriters.for_row_type(ROW), bytes),
    "csv": (csv_writers(lambda schema: schema.set_use_header()), bytes),
    "parquet": (ParquetBulkWriters.for_row_type(ROW), parquet_rows),
    "csv with escapes": (
        csv_writers(lambda s: s.set_escape_char("\\").set_null_value("NULL").set_escape_formulas()),
        bytes,
    ),
    "csv with commas in numbers": (
        csv_writers(lambda s: s.set_decimal_separator(",").set_line_separator("\r\n")),
        bytes,
    ),
}
CASES = [(name, "row") for name in FORMATS] + [("parquet", form) for form in list(FORMS)[1:]]


@pytest.mark.parametrize(("name", "form"), CASES)
def test_rows_in_bulk_formats(tmp_path, chance, name, form):
    records, (factory, read) = (
        [FORMS[form](some_fields(chance)) for _ in range(COUNT)],
        FORMATS[name],
    )
    files, error, share = files_on_both_tiers(tmp_path, records, bulk(factory), read=read)
    assert (len(files), error) == (1, None)
    assert share > 0.6


def slow_text(factory, record):
    stream = io.BytesIO()
    writer = factory._create(stream, None)
    start = stream.tell()
    writer.write([record])
    return stream.getvalue()[start:].decode()


ODD_VALUES = [*awkward.INTS, *awkward.FLOATS, True, "", " ", "NULL", "=1", b"a", Decimal("1.5"), []]
ODD_VALUES += [2**70, 32768, 1e39, date.min, datetime.max, datetime.now(UTC), None]


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "parquet"])
def test_an_encoding_agrees_with_its_writer_on_all_that_it_accepts(chance, name):
    factory, accepted = FORMATS[name][0], 0
    encode = factory._encoding().encode
    for _ in range(3 * COUNT):
        fields = some_fields(chance) if chance.random() < 0.95 else dict.fromkeys(FIELDS)
        fields[chance.choice(list(FIELDS))] = chance.choice(ODD_VALUES)
        record = chance.choice(list(FORMS.values()))(fields)
        if isinstance(record, dict) and chance.random() < 0.3:
            record["stray"] = 1
        try:
            [text] = encode(record, None)
        except (ValueError, KeyError, TypeError, OverflowError):
            continue
        assert text == slow_text(factory, record), record
        accepted += 1
    assert accepted > COUNT / 4


@pytest.mark.parametrize("name", ["json", "csv", "parquet"])
@pytest.mark.parametrize(("field", "value"), [("small", 32768), ("single", 1e39)])
def test_a_bad_record_gets_the_writers_own_error(tmp_path, chance, name, field, value):
    records = [Row(**some_fields(chance)) for _ in range(100)]
    records[80][field] = value
    _, error, share = files_on_both_tiers(tmp_path, records, bulk(FORMATS[name][0]))
    assert f"field '{field}' is declared as" in error
    assert share > 0


@pytest.mark.parametrize(
    ("declared", "odd"),
    [
        (DataTypes.BIGINT().not_null(), None),
        (DataTypes.TIMESTAMP(3), datetime(2020, 1, 1, microsecond=1)),
        (DataTypes.DECIMAL(5, 2), Decimal("1.005")),
        (DataTypes.DECIMAL(5, 2), Decimal("1000")),
    ],
)
def test_parquet_neither_cuts_nor_rounds(tmp_path, declared, odd):
    usual = {"BIGINT": 1, "TIMESTAMP": datetime(2020, 1, 1), "DECIMAL": Decimal("-999.9")}
    records = [(usual[declared._name],)] * 99
    sink = bulk(ParquetBulkWriters.for_row_type(row_type(value=declared)))
    assert files_on_both_tiers(tmp_path / "a", records, sink, read=parquet_rows)[1] is None
    _, error, _ = files_on_both_tiers(tmp_path / "b", [(odd,), *records][::-1], sink)
    assert "column 'value' is declared as" in error


def nested_fields(chance):
    items = [or_none(chance, a_text(chance)) for _ in range(chance.randrange(4))]
    return {"items": items, "inner": or_none(chance, {"n": an_int(chance)})}


def test_nested_and_untyped_json(tmp_path, chance):
    inner = Types.ROW_NAMED(["n"], [Types.LONG()])
    typed = Types.ROW_NAMED(["items", "inner"], [Types.LIST(Types.STRING()), inner])
    records = [nested_fields(chance) for _ in range(COUNT)]
    for name, factory in (
        ("a", JsonBulkWriters.for_row_type(typed)),
        ("b", JsonBulkWriters.for_values()),
    ):
        _, error, share = files_on_both_tiers(tmp_path / name, records, bulk(factory))
        assert error is None
        assert share > 0.8


PAIR = [Types.STRING(), Types.DOUBLE()]
LINES = {
    "untyped text": (None, a_text),
    "untyped tuple": (None, lambda chance: (a_text(chance), an_int(chance))),
    "text": (Types.STRING(), lambda chance: or_none(chance, a_text(chance))),
    "double": (Types.DOUBLE(), a_double),
    "float": (Types.FLOAT(), a_single),
    "timestamp": (
        Types.SQL_TIMESTAMP(),
        lambda chance: a_timestamp(chance).replace(microsecond=chance.choice([0, 7, 9000])),
    ),
    "local timestamp": (
        DataTypes.TIMESTAMP(3)._type_info,
        lambda chance: a_timestamp(chance).replace(second=chance.randrange(2)),
    ),
    "tuple": (Types.TUPLE(PAIR), lambda chance: (a_text(chance), or_none(chance, 1.5))),
    "row": (Types.ROW(PAIR), lambda chance: Row(a_text(chance), a_double(chance))),
    "list": (Types.LIST(Types.BOOLEAN()), lambda chance: [True, False][: chance.randrange(3)]),
}


@pytest.mark.parametrize("name", LINES)
def test_lines(tmp_path, chance, name):
    declared, make = LINES[name]
    records = [make(chance) for _ in range(COUNT)]
    files, error, share = files_on_both_tiers(tmp_path, records, file_sink, declared)
    assert (len(files), error) == (1, None)
    assert share > 0.9


def test_printed_rows_keep_their_order_among_those_of_other_kinds(capsys, chance):
    kinds = chance.choices([RowKind.INSERT, RowKind.DELETE], [9, 1], k=COUNT)
    records, printed = [Row.of_kind(kind, "é", n / 2) for n, kind in enumerate(kinds)], []
    for tier in "off", "always":
        error, native = run_sink(tier, records, lambda stream: stream.print("id"), Types.ROW(PAIR))
        printed.append(capsys.readouterr().out)
    assert printed[1] == printed[0]
    assert printed[0].count("id> +I[é,") == kinds.count(RowKind.INSERT)
    assert error is None
    assert native > COUNT / 2


def test_the_quick_way_to_a_floats_digits_gives_the_same_as_the_general_one(chance):
    for _ in range(20 * COUNT):
        number = a_single(chance)
        assert rendering._float(number) == rendering.any_float(number)


@pytest.mark.parametrize("limit", [1, 100, 1000])
def test_files_roll_at_the_same_lines(tmp_path, chance, limit):
    def sink(folder):
        builder = FileSink.for_row_format(folder, Encoder.simple_string_encoder())
        policy = RollingPolicy.default_rolling_policy(part_size=limit)
        return builder.with_rolling_policy(policy).with_compression("gzip").build()

    records = ["é" * chance.randrange(10) for _ in range(150)]
    files, _, share = files_on_both_tiers(tmp_path, records, sink, read=gzip.decompress)
    assert b"".join(files).decode().splitlines() == records
    assert len(files) > 1
    assert share == 1


def test_records_that_fill_or_exceed_the_buffer(tmp_path):
    records = ["a"] * 20_000 + ["b" * 400_000] * 4 + ["c" * 1_500_000, "d"]
    [text], _, share = files_on_both_tiers(tmp_path, records, file_sink)
    assert text.decode().splitlines() == records
    assert share > 0.99


def test_half_a_surrogate_pair_is_still_refused(tmp_path):
    _, error, _ = files_on_both_tiers(tmp_path, ["a"] * 80 + ["\ud800"], file_sink)
    assert "which cannot be written as UTF-8" in error


class Notes(Sink, SinkWriter):
    """A user's sink, which notes in a file what it gets."""

    def __init__(self, path):
        self.path = path

    def create_writer(self, context):
        return self

    def get_encoding(self):
        def encode(n, timestamp):
            return str(n), None if n % 3 else n, 1 / (n - 70), n % 2 == 0, timestamp

        return Encoding(encode, (bytes, int, float, bool, int))

    def write(self, record, timestamp):
        self.note([record])

    def write_columns(self, columns):
        self.note(zip(*(column.to_list() for column in columns), strict=True))

    def note(self, things):
        with self.path.open("a") as file:
            file.writelines(f"{each}\n" for each in things)


def test_a_users_sink_gets_columns_and_in_their_place_the_records_that_raise(tmp_path):
    run_sink("always", list(range(100)), lambda stream: stream.sink_to(Notes(tmp_path / "notes")))
    encoded = [
        (b"%d" % n, None if n % 3 else n, 1 / (n - 70 or 1), n % 2 == 0, None) for n in range(100)
    ]
    expected = [*range(60), *encoded[60:70], 70, *encoded[71:]]
    assert (tmp_path / "notes").read_text().splitlines() == list(map(str, expected))


def test_an_encoding_needs_classes_that_a_column_can_have():
    with pytest.raises(TypeError, match="needs classes among bytes, int, float and bool"):
        Encoding(lambda record, timestamp: (record,), (str,))
