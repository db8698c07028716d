"""The native readers and writers of numbers, dates, text, CSV and JSON, against Python's.

For a long run:  FUZZ_SCALE=40 FUZZ_SEED=7 pytest -s --timeout 0 tests/native/test_parser_fuzzing.py
"""

import io
import json
import math
import os
import random
import re
from collections import namedtuple
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from headrace._engine.native import types
from headrace._engine.native.parsers import NativeParsers
from headrace._engine.native.rows import Rows
from headrace.common import Row, Types
from headrace.datastream.connectors.file_system import StreamFormat
from headrace.datastream.formats._arrow_types import arrow_type
from headrace.datastream.formats.csv import CsvReaderFormat, CsvRowDeserializationSchema, CsvSchema
from headrace.datastream.formats.json import JsonLinesFormat, JsonRowDeserializationSchema
from headrace.datastream.formats.parquet import ParquetColumnarRowInputFormat
from headrace.table import DataTypes
from support import awkward
from support.awkward import a_document, a_float, a_moment, a_text, an_int, damaged
from support.formats import row_type
from support.tiers import after_sampling, described

SCALE = int(os.environ.get("FUZZ_SCALE", "1"))
NUMBER_PIECES = [*"0123456789+-._eE \t\n\x00\x1f\xa0\u0663x,", "inf", "nan", "Infinity", "00"]
JSON_PIECES = [*'{}[]":,\\ \t\r\x00\x1f0-+.eEu/é', "null", "true", "NaN", '"id":1,', "\\ud83d"]
JSON_PIECES += ["\\ude00", "\\u00e9", "\\u0000", "[[[", "1e400", "9" * 19]
BYTE_PIECES = [bytes([n]) for n in b"a,\n\r\x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xdf\xe0\xed\xef"]
BYTE_PIECES += [b"\xf0", b"\xf4", b"\xf5", b"\xff", "😀".encode(), b"\xef\xbb\xbf", b"\r\n"]


@pytest.fixture
def chance():
    return random.Random(int(os.environ.get("FUZZ_SEED", "0")))


def assert_share(name, native, total, least):
    print(f"\n{name}: {total:,} inputs, {native:,} read natively")
    assert native > least * total


def digits(chance, most):
    return "".join(chance.choices("00123456789", k=chance.randint(1, most)))


def sometimes(chance, text, pieces):
    while chance.random() < 0.25:
        text = damaged(chance, text, pieces)
    return text


def whole_text(chance):
    near = str(abs(chance.choice(awkward.INTS) + chance.randint(-2, 2)))
    text = chance.choice(["", "", "-", "+", " "]) + chance.choice([digits(chance, 21), near])
    return sometimes(chance, text, NUMBER_PIECES)


def real_text(chance):
    number = chance.uniform(0, 10 ** chance.randint(0, 18))
    halfway = (Decimal(number) + Decimal(math.nextafter(number, math.inf))) / 2
    plain = f"{digits(chance, 12)}.{digits(chance, 12)[1:]}"
    exponent = f"{chance.choice('eE')}{chance.choice(['', '+', '-'])}{digits(chance, 3)}"
    texts = [plain, digits(chance, 70), plain + exponent, digits(chance, 16) + exponent[:3]]
    texts += [repr(a_real(chance)), str(halfway), chance.choice(["NA", "-", "", "inf", "nAn"])]
    return sometimes(chance, chance.choice(["", "", "-"]) + chance.choice(texts), NUMBER_PIECES)


def a_real(chance):
    tie = (chance.randrange(10 ** chance.randint(1, 16)) + 0.5) / 10 ** chance.randint(0, 16)
    near = math.nextafter(chance.choice([tie, 10.0 ** chance.randint(-6, 23)]), chance.random())
    return chance.choice([a_float(chance), awkward.any_bits(chance), tie, -tie, near])


def moment_text(chance):
    day = date.fromordinal(chance.randint(1, date.max.toordinal())).isoformat()
    text = a_moment(chance)
    return sometimes(chance, chance.choice([text, day + text[10:]]), [*"0123569:-+TZ.,W é"])


def log_time(chance):
    moment = datetime.fromtimestamp(chance.uniform(0, 4e9))
    text = moment.strftime("%d/%b/%Y:%H:%M:%S.%f ") + chance.choice(["+0000", "-03:30", "Z"])
    return sometimes(chance, text, [*"0123569:/+ Z.", "Feb", "MAR"])


def document_text(chance):
    return sometimes(chance, a_document(chance), JSON_PIECES)


def mapping_text(chance):
    values = [an_int(chance), a_text(chance), None, [a_float(chance)] * chance.randrange(3)]
    pairs = [(a_text(chance), chance.choice(values)) for _ in range(chance.randrange(6))]
    members = (f"{json.dumps(key)} :{json.dumps(value)}" for key, value in pairs)
    return sometimes(chance, "{" + ", ".join(members) + "}", JSON_PIECES)


def two_texts(chance):
    text = a_text(chance) + a_text(chance)
    start = chance.randint(0, len(text))
    return text, text[start : start + chance.randint(1, 3)] or "a", chance.randint(-3, 40)


def some_bytes(chance):
    data = a_text(chance).encode()
    at = chance.randint(0, len(data))
    return data[:at] + b"".join(chance.choices(BYTE_PIECES, k=chance.randrange(5))) + data[at:]


def read_int(text):
    try:
        return int(text)
    except ValueError:
        return None


def read_float(text):
    try:
        return float(text)
    except ValueError:
        return None


def write_float(x):
    rounded = round(x, 0), round(x, 1), round(x, 2), round(x, 6), round(x, 15), round(x, 22)
    return f"{x} {x:.0f} {x:.1f} {x:.2f} {x:.7f} {x:.15f} {x:.1%}", rounded


def a_long_float(chance):
    near_a_power = math.nextafter(chance.choice([2.0, 10.0]) ** chance.randint(-14, 50), 1)
    return chance.choice(
        [near_a_power, *[chance.uniform(-1, 1) * 10 ** chance.randint(-5, 16)] * 9]
    )


def long_float_text(chance):
    number = a_long_float(chance)
    halfway = (Decimal(number) + Decimal(math.nextafter(number, math.inf))) / 2
    return chance.choice([repr(number), f"{halfway:.{chance.randint(16, 19)}g}"])


Pair = namedtuple("Pair", "first second")


def shown_containers(record):
    text, part, n = record
    rows = Row(text, n / 7), Row(a=[part], b=None), Pair(n, (text,)), {"it's": n > 0, "b": ()}
    return str(rows), f"{text.split()} {[]} {[n, text]!r} {text!r}"


def read_moment(text):
    try:
        moment = datetime.fromisoformat(text)
        return moment, moment.year, moment.month, moment.day, moment.weekday(), moment.second
    except ValueError:
        return None


def read_timestamp(text):
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        return None


def read_log_time(text):
    try:
        return datetime.strptime(text, "%d/%b/%Y:%H:%M:%S.%f %z")
    except ValueError:
        return None


def read_document(text):
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        return "malformed"


def cut_text(record):
    text, part, n = record
    lists = text.split(), text.split(","), text.split(part), text.split(None, n % 4)
    places = len(text), text.find(part), text.rfind(part), text.count(part), text < part
    parts = text.strip(), text.rstrip(", a"), text[n:], text[:n], text.rpartition(part)
    return lists, places, parts, text.replace(part, "é"), text.upper(), text.isalnum()


def decode(data):
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None


@pytest.mark.parametrize(
    ("function", "make", "least"),
    [
        (read_int, whole_text, 0.6),
        (read_float, real_text, 0.7),
        (write_float, a_real, 0.9),
        (repr, a_long_float, 0.9),
        (read_float, long_float_text, 0.9),
        (shown_containers, two_texts, 0.9),
        (read_moment, moment_text, 0.5),
        (read_timestamp, a_moment, 0.6),
        (read_log_time, log_time, 0.6),
        (read_document, document_text, 0.5),
        (read_document, mapping_text, 0.4),
        (cut_text, two_texts, 0.9),
        (decode, some_bytes, 0.9),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_functions(function, make, least, chance):
    inputs = [make(chance) for _ in range(2500 * SCALE)]
    run = after_sampling(inputs, lambda stream: stream.map(function), count=30)
    assert run.error is None
    assert_share(f"{function.__name__}({make.__name__})", run.native_calls, len(inputs), least)


def a_pattern(chance, depth=2):
    parts = []
    for _ in range(chance.randint(1, 3)):
        if depth and chance.random() < 0.4:
            inner = "|".join(a_pattern(chance, depth - 1) for _ in range(chance.randint(1, 2)))
            parts.append(f"({chance.choice(['', '', '?:'])}{inner})")
            parts.append(chance.choice(["", "", "?", "??", "{2}"]))
        else:
            parts.append(chance.choice(["a", "b", ".", "[^a]", r"\d", r"\s", r"[\w,]"]))
            parts.append(chance.choice(["", "", "*", "+", "?", "*?", "+?", "{1,2}", "$"]))
    return "".join(parts)


def test_patterns(chance):
    native = total = 0
    for _ in range(3 * SCALE):
        one, two, three = (
            re.compile(a_pattern(chance), chance.choice([0, re.I, re.S])) for _ in range(3)
        )

        def matches(text, one=one, two=two, three=three):
            a, b, c = one.search(text), two.match(text), three.fullmatch(text)
            return a and (a[0], a.groups()), b and (b[0], b.groups()), c and c.groups()

        texts = ["".join(chance.choices("aaabbA1 ,\n", k=chance.randrange(8))) for _ in range(300)]
        run = after_sampling(texts, lambda stream, f=matches: stream.map(f), count=1)
        native, total = native + run.native_calls, total + len(texts)
    assert_share("patterns", native, total, 0.9)


# Sources

NAMES = ["small", "large", "single", "double", "truth", "text"]
TYPES = [
    Types.SHORT(),
    Types.LONG(),
    Types.FLOAT(),
    Types.DOUBLE(),
    Types.BOOLEAN(),
    Types.STRING(),
]
ROW = Types.ROW_NAMED(NAMES, TYPES)


def csv_line(chance):
    cells = [chance.choice([1, -7, 32767, -32768]), an_int(chance), chance.uniform(-9, 9)]
    cells += [a_float(chance), chance.choice(["true", "false"]), chance.choice(["a", "é b", ""])]
    if chance.random() < 0.7:
        odd = [whole_text(chance), real_text(chance), a_text(chance), "", "NA", "TRUE", " ", 32768]
        cells[chance.randrange(len(cells))] = chance.choice(odd)
    if chance.random() < 0.02:
        cells = [""] * 5 + [chance.choice(["", " ", "\xa0", "\u3000", "日", "\x1c"])]
    return ",".join(map(str, cells))


def json_line(chance):
    values = [chance.choice([1, 32767, None]), an_int(chance), chance.choice([3, 0.1, 1e38])]
    values += [chance.choice([a_real, an_int])(chance), chance.random() < 0.5, a_text(chance)]
    pairs = list(zip(NAMES, map(json.dumps, values), strict=True))
    odd = [whole_text(chance), real_text(chance), a_document(chance).replace("\n", ""), "-0"]
    odd += ["[" * (depth := chance.randrange(40)) + "]" * depth, json.dumps(a_text(chance))]
    pairs.append((chance.choice([*NAMES, *["other"] * 6]), chance.choice(odd)))
    members = (f'"{name}": {text}' for name, text in chance.sample(pairs, chance.randrange(8)))
    return sometimes(chance, "{" + ", ".join(members) + "}", JSON_PIECES)


def outcome(read, *arguments):
    """What was read, and whether the native parser did it."""
    try:
        records, _, bad = read(*arguments)
    except Exception as error:
        return f"{type(error).__name__}: {error}", False
    return (described(list(records)), repr(bad)), isinstance(records, Rows)


@pytest.mark.parametrize(
    ("schema", "make"),
    [
        (CsvRowDeserializationSchema.Builder(ROW).set_null_literal("NA").build(), csv_line),
        (JsonRowDeserializationSchema.builder().type_info(ROW).build(), json_line),
    ],
    ids=["csv", "json"],
)
def test_messages(schema, make, chance):
    native, total, parsers = 0, 2000 * SCALE, NativeParsers()
    for _ in range(total):
        messages = [make(chance).encode()]
        found, is_native = outcome(schema._decode_batch, messages, parsers)
        assert found == outcome(schema._decode_batch, messages)[0], messages
        native += is_native
    assert_share(make.__name__, native, total, 0.3)


def csv_format():
    schema = CsvSchema.builder().set_null_value("NA")
    kinds = DataTypes.SMALLINT(), DataTypes.BIGINT(), DataTypes.FLOAT(), DataTypes.DOUBLE()
    for name, kind in zip(NAMES, kinds, strict=False):
        schema.add_number_column(name, kind)
    return CsvReaderFormat.for_schema(
        schema.add_boolean_column("truth").add_string_column("text").build()
    )


@pytest.mark.parametrize(
    ("new_format", "plain", "make"),
    [
        (StreamFormat.text_line_format, "a" * 999, a_text),
        (csv_format, "1,2,3,4,true," + "a" * 999, csv_line),
        (lambda: JsonLinesFormat(ROW), json.dumps({"text": "a" * 999}), json_line),
    ],
    ids=["text", "csv", "json"],
)
def test_files(new_format, plain, make, chance):
    """The start of a file is never offered to the parsers, so plain lines come first."""
    native, total, formats = 0, 150 * SCALE, (new_format(), new_format())
    formats[1]._parsers = NativeParsers()
    for _ in range(total):
        ending = chance.choice(["\n", "\n", "\r\n"])
        data = ending.join([*[plain] * 20, make(chance), plain, ""]).encode()
        if chance.random() < 0.2:
            at = len(data) - len(plain) - chance.randrange(12)
            data = data[:at] + chance.choice(BYTE_PIECES) + data[at:]
        results = []
        for each in formats:
            readings = list(each.read(io.BytesIO(data), "in", None))
            bad = [repr(record) for reading in readings for part in reading[2:] for record in part]
            results.append(([described(row) for reading in readings for row in reading[0]], bad))
        assert results[0] == results[1], data[20 * len(plain) : -len(plain)]
        native += isinstance([reading[0] for reading in readings if len(reading[0])][-1], Rows)
    assert_share(f"files of {make.__name__}", native, total, 0.2)


@pytest.mark.parametrize("blank", ["\xa0", "\u2003", "\u3000"])
def test_a_csv_line_of_blanks_past_ascii_is_left_to_python(blank):
    assert NativeParsers().cells(f",,,,,{blank}\n".encode(), ROW, ",", range(6), 6) is None


def readings(file_format, data, parsers):
    """Rows and bad records in the file's order, and where the reading ends."""
    file_format._parsers = parsers
    found = list(file_format.read(io.BytesIO(data), "in", None))
    packed = sum(len(each[0]) for each in found if not isinstance(each[0], list))
    rows = [repr(row) for each in found for row in each[0]]
    return (
        rows,
        [bad for each in found if len(each) == 3 for bad in each[2]],
        found[-1][1],
    ), packed


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["csv", "json"])
def test_odd_lines_are_read_by_python_in_their_place_among_native_ones(kind, seed):
    rng = random.Random(seed)
    if kind == "csv":
        schema = CsvSchema.builder().add_number_column("id").add_string_column("site")
        file_format = CsvReaderFormat.for_schema(schema.set_null_value("NA").build())
        plain = ["7,weir", '8,"a,b"', '"9",""', "NA,é", '1,"NA"', "2,"]
        odd = [
            "",
            " ,",
            '"",""',
            "x,y",
            "1",
            "1,2,3",
            '1,"a""b"',
            '1,a"b',
            '1,"a"b',
            " 1 ,c",
            "1e2,c",
        ]
        rare = ['1,"two\nlines"', '1,"open', '"']
    else:
        file_format = JsonLinesFormat(
            Types.ROW_NAMED(["id", "site"], [Types.LONG(), Types.STRING()])
        )
        plain = ['{"id": 7, "site": "weir"}', '{"site": "é"}', "{}"]
        odd = ["", " ", "null", '{"id": "8"}', '{"id": 1', '{"id": 1.5}', '{"site": 3}', "[]"]
        rare = ['{"site": "\\ud800"}']
    lines = [plain[0]] * 300
    for _ in range(12_000):
        draw = rng.random()
        lines.append(rng.choice(plain if draw > 0.03 else odd if draw > 0.0001 else rare))
    data = "".join(line + ["\n", "\r\n"][seed % 2] for line in lines).encode()
    (expected, _), (native, packed) = (
        readings(file_format, data, p) for p in (None, NativeParsers())
    )
    assert native == expected
    assert len(expected[1]) > 50 and packed > 500


# Dates, decimals and nested values


def day_text(chance):
    day = date.fromordinal(chance.choice([1, 3_652_059, chance.randint(1, 3_652_059)]))
    return sometimes(chance, day.isoformat(), [*"0123569-T W", " 00:00:00"])


def timestamp_text(chance):
    fraction = chance.choice(["", "", ".5", ".123", ".123456", ".1234560", ".1234567"])
    clock = f"{chance.randrange(25):02}:{chance.randrange(60):02}:{chance.randrange(61):02}"
    zone = chance.choice(["", "", "", "Z", "+02:00", "-0330", "+23:59"])
    text = f"{day_text(chance)[:10]}{chance.choice('T ')}{clock}{fraction}{zone}"
    return sometimes(chance, text, [*"0123569:-+TZ., "]) if chance.random() < 0.3 else text


def decimal_text(chance):
    usual = f"{chance.choice(['', '-'])}{chance.randrange(1200)}.{digits(chance, 2)}"
    odd = [
        "-0",
        "0",
        "-0.000",
        "1.500",
        "1.005",
        "5.",
        ".5",
        "1e2",
        "1E-2",
        "+1",
        real_text(chance),
    ]
    return usual if chance.random() < 0.6 else chance.choice(odd)


def rich_cells(chance):
    cells = ["2024-02-29", "2024-02-29 13:05:00", "1.25"]
    place = chance.randrange(3)
    cells[place] = chance.choice(
        [[day_text, timestamp_text, decimal_text][place](chance)] * 9 + [""]
    )
    return cells


RICH = [Types.SQL_DATE(), Types.SQL_TIMESTAMP(), Types.BIG_DEC()]
RICH_NAMES = ["day", "time", "price"]
ITEM = Types.ROW_NAMED(RICH_NAMES, RICH)
NESTED = Types.ROW_NAMED(
    ["item", 'é"', "items"], [ITEM, Types.LIST(Types.BIG_DEC()), Types.OBJECT_ARRAY(ITEM)]
)


def an_item(chance):
    day, time, price = rich_cells(chance)
    pairs = [
        f'"day": "{day}"',
        f'"time":"{time}"',
        f'"price": {chance.choice([price, repr(price)])}',
    ]
    members = ", ".join(chance.sample([*pairs, '"day": null', '"x": [1]'], chance.randrange(4)))
    return chance.choice(["{" + members.replace("'", '"') + "}"] * 9 + ["null"])


def nested_line(chance):
    items = ", ".join(an_item(chance) for _ in range(chance.choice([0, 1, 1, 2, 5])))
    prices = ",".join(chance.choices(["1.50", "null", '"2"', "3"], k=chance.randrange(7)))
    key = json.dumps('é"', ensure_ascii=chance.random() < 0.5)
    pairs = [f'"item": {an_item(chance)}', f"{key}: [{prices}]", f'"items": [{items}]', '"item":{}']
    text = "{" + ", ".join(chance.sample(pairs, chance.randrange(5))) + "}"
    return damaged(chance, text, JSON_PIECES) if chance.random() < 0.1 else text


@pytest.mark.parametrize(
    ("schema", "make"),
    [
        (CsvRowDeserializationSchema.Builder(ITEM).build(), lambda c: ",".join(rich_cells(c))),
        (JsonRowDeserializationSchema.builder().type_info(NESTED).build(), nested_line),
        (
            JsonRowDeserializationSchema.builder()
            .type_info(NESTED)
            .set_max_nesting_depth(2)
            .build(),
            nested_line,
        ),
    ],
    ids=["csv", "json", "shallow json"],
)
def test_rich_messages(schema, make, chance):
    test_messages(schema, make, chance)


def test_rich_csv_files(chance):
    def new_format():
        schema, kinds = CsvSchema.builder(), [DataTypes.DATE(), DataTypes.TIMESTAMP(3)]
        for name, kind in zip(RICH_NAMES, [*kinds, DataTypes.DECIMAL(5, 2)], strict=True):
            schema.add_number_column(name, kind)
        return CsvReaderFormat.for_schema(schema.build())

    lines = ["2024-02-29,2024-02-29 13:05:00,1.25"] * 10_000 * SCALE
    for place in range(300, len(lines), 10):
        lines[place] = ",".join(rich_cells(chance))
    assert_same_readings(new_format(), lines, NativeParsers())


def assert_same_readings(file_format, lines, parsers):
    data = "".join(f"{line}\n" for line in lines).encode()
    (expected, _), (native, packed) = (readings(file_format, data, p) for p in (None, parsers))
    assert native == expected
    assert len(expected[1]) > 10 and packed > len(lines) / 2


def test_untyped_json_files(chance):
    def a_line():
        value = {"id": an_int(chance), "tags": [a_text(chance)] * chance.randrange(3), "x": 0.5}
        return json.dumps(value, ensure_ascii=chance.random() < 0.5)

    lines = [a_line() for _ in range(4000 * SCALE)]
    sampled = types.join_all(types.type_of(json.loads(line)) for line in lines)
    odd = ["", "null", "{", '{"id": 1, "tags": [], "x": 1e999}', '{"id": 1, "tags": [], "x": NaN}']
    for place in range(300, len(lines), 20):
        lines[place] = chance.choice([*odd, f" {a_line()} ", a_line()[:-2]])
    assert_same_readings(JsonLinesFormat(), lines, NativeParsers(sampled))


@pytest.mark.parametrize("precision", [3, 6])
def test_rich_parquet_files(chance, precision):
    kinds = DataTypes.DATE(), DataTypes.TIMESTAMP(precision), DataTypes.DECIMAL(38, 10)
    declared = row_type(**dict(zip(RICH_NAMES, kinds, strict=True)))
    days = [None, -719_162, 2_932_896, *(chance.randrange(-9999, 99_999) for _ in range(97))]
    prices = [Decimal(f"{chance.randrange(-(10**n), 10**n)}e-10") for n in [0, 3, 12, 19, 38] * 20]
    for last_day in 0, 2_932_897:
        times = [day and day * 86_400 * 10**precision + 1 for day in days]
        columns = [[*days, last_day], [*times, 0], [*prices, None]]
        arrays = [
            pa.array(each, arrow_type(kind)) for each, kind in zip(columns, kinds, strict=True)
        ]
        pq.write_table(pa.table(arrays, RICH_NAMES), file := io.BytesIO())
        reader = ParquetColumnarRowInputFormat(declared)
        (expected, _), (native, packed) = (
            readings(reader, file.getvalue(), parsers) for parsers in (None, NativeParsers())
        )
        assert native == expected
        assert packed == (0 if last_day else 101)
