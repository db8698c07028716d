"""A value reaches Postgres exactly, or as the nearest of a floating type, or it is a bad record."""

import os
import random
import struct
import time as clock
from collections import namedtuple
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import psycopg
import pytest
from psycopg.types.range import Range

from headrace.common import Instant, Row, Types
from headrace.datastream.connectors.postgres import PostgresSink
from headrace.errors import JobExecutionError
from support.postgres_jobs import jdbc_sink, write

pytestmark = pytest.mark.postgres

ZONES = ["UTC", "America/New_York", "Asia/Kathmandu"]
BAD = object()
NOON = datetime(2024, 7, 1, 12, tzinfo=UTC)
NEW_YORK, EAST = ZoneInfo("America/New_York"), timezone(timedelta(hours=2))
AWKWARD = "'\"\\N\t\n\r\\. {a,b} (NULL) %s né 🌊"


def single(number):
    return struct.unpack("f", struct.pack("f", number))[0]


def same(*values):
    return [(value, value) for value in values]


def bad(*values):
    return [(value, BAD) for value in values]


def moments(rng, digits, has_zone):
    """Each is given in one of the ways to write a moment, and comes back in UTC."""
    cases = []
    for _ in range(12):
        micros = rng.choice([0, 500_000, 999_000, 999_999, 1])
        start = rng.choice([NOON, datetime(2024, 11, 3, 5, tzinfo=UTC), NOON.replace(year=1800)])
        moment = start + timedelta(seconds=rng.randrange(7200), microseconds=micros)
        given = rng.choice(
            [
                moment.replace(tzinfo=None),
                moment.astimezone(NEW_YORK),
                moment.astimezone(EAST).isoformat(),
                moment.replace(tzinfo=None).isoformat(),
                Instant(int(moment.replace(microsecond=0).timestamp()), micros * 1000),
            ]
        )
        stored = moment if has_zone else moment.replace(tzinfo=None)
        cases.append((given, BAD if micros % 10 ** (6 - digits) else stored))
    finer = "2024-07-01T12:00:00.0000001Z", Instant(0, 1)
    unclear = "01/02/2024", "now", "2024-07-01+02:00", "2024-07-01T12:30.5", 1719835200
    return cases + bad(*finer, *unclear, datetime.min.replace(tzinfo=EAST))


def decimals(rng, precision, scale):
    cases = []
    for _ in range(12):
        digits, places = rng.randint(1, precision + 1), scale + rng.choice([0, 0, 1])
        number = Decimal(f"{rng.choice('+-')}{rng.choice('19') * digits}e{-places}")
        fits = places == scale and digits <= precision
        cases.append((rng.choice([number, str(number)]), number if fits else BAD))
    return cases


def cases_by_type(rng):
    """Values at the edges of each type, each with what must be read back."""
    doubles = [rng.uniform(-1, 1) * 10.0 ** rng.randint(-37, 37) for _ in range(8)]
    halfway = 1 + 2**-24  # between two floats of 32 bits
    return {
        "smallint": [*same(-32768, 32767), (3.0, 3), ("7", 7), *bad(32768, 2.5, True, "x")],
        "bigint": [*same(-(2**63), 2**63 - 1), *bad(2**63, 10**5000, Decimal("0.5"), 1e19)],
        "numeric": [
            *same(10**5000, Decimal("1e-400"), Decimal("0.1234567890123456789012345678901234")),
            (0.1, Decimal("0.1")),
        ],
        "numeric(5, 2)": [*decimals(rng, 5, 2), (0.1, Decimal("0.1")), *bad(0.1 + 0.2, "inf")],
        "numeric(38, 10)": decimals(rng, 38, 10),
        "numeric(3, -2)": decimals(rng, 3, -2),
        "price": decimals(rng, 6, 2),
        "float8": [*same(*doubles, 5e-324, float("-inf")), (2**53 + 1, 2.0**53), *bad(10**400)],
        "real": [
            *((each, single(each)) for each in [*doubles, 1e-50, halfway]),
            (Decimal(halfway) + Decimal("1e-25"), 1 + 2**-23),
            *bad(1e39),
        ],
        "boolean": [*same(True, False), *bad(2)],
        "text": [*same("", AWKWARD, "\\D", "\\R", "NULL"), *bad("a\0", "\ud800", b"a")],
        "varchar(3)": [*same("abc", "🌊🌊🌊", "a  "), *bad("abcd", "abc ", "🌊🌊🌊 ")],
        "name": [*same("n" * 63), *bad("n" * 64, "é" * 32)],
        "bytea": [*same(b"", bytes(range(256))), ("é", "é".encode()), *bad("\\x41", 3)],
        "date": [
            *same(date.min, date.max),
            (datetime(2024, 7, 1, 2, tzinfo=EAST), date(2024, 7, 1)),
            *bad(NOON, "2024-07-01 12:00", datetime(2024, 7, 1, tzinfo=EAST)),
        ],
        "timestamp": [*moments(rng, 6, False), *same(datetime.min, datetime.max)],
        "timestamp(3)": moments(rng, 3, False),
        "timestamptz": [*moments(rng, 6, True), (date(2024, 7, 1), NOON.replace(hour=0))],
        "timestamptz(0)": moments(rng, 0, True),
        "time(3)": [*same(time(23, 59, 59, 999_000)), *bad(time.max, time(1, tzinfo=EAST), NOON)],
        "timetz": [*same(time(1, tzinfo=EAST)), (time(1), time(1, tzinfo=UTC))],
        "interval": [*same(timedelta(microseconds=-1), timedelta(days=10**6, microseconds=1))],
        "interval(0)": [*same(timedelta(seconds=-1)), *bad(timedelta(milliseconds=1), "0.5 s")],
        "interval hour": [*same(timedelta(hours=25)), *bad(timedelta(minutes=90))],
        "jsonb": [
            *same({"a": {AWKWARD: [2**70, 0.1, None]}}),
            ('{"a": 1}', {"a": 1}),
            *bad({1: "a", "1": "b"}, {"a": float("nan")}, {"a": "\0"}, {"a": object()}, "{"),
        ],
        "tstzrange": [
            (Range(NOON.replace(tzinfo=None), None), Range(NOON, None)),
            *bad(Range(Instant(0, 1), None), "[2024-07-01,)"),
        ],
    }


Pair = namedtuple("Pair", "value label")
# For each depth: the column's type, how a value is put into it, and how it is taken out in SQL.
DEPTHS = {
    "flat": ("{type}", lambda value: value, "v"),
    "array": ("{type}[]", lambda value: [None, value], "v[2]"),
    "fields": ("pair_{n}[]", lambda value: [[Pair(value, AWKWARD)]], "(v[1][1]).value"),
}


@pytest.fixture
def zone(request, database):
    """The server is in this zone, and the job's machine in the next."""
    before = os.environ.get("TZ")
    database.run(f"ALTER DATABASE postgres SET timezone = '{request.param}'")
    os.environ["TZ"] = ZONES[ZONES.index(request.param) - 1]
    clock.tzset()
    yield request.param
    database.run("ALTER DATABASE postgres RESET timezone")
    os.environ.pop("TZ")
    os.environ.update({"TZ": before} if before else {})
    clock.tzset()


@pytest.mark.parametrize("zone", ZONES, indirect=True)
@pytest.mark.parametrize("sink", ["append", "upsert", "jdbc"])
def test_values_at_the_edges_arrive_exactly_or_are_rejected(database, zone, sink):
    seed = f"{zone} {sink}"
    columns, records, wanted = [], [], {}
    setup = ["CREATE DOMAIN price AS numeric(6, 2)"]
    for n, (kind, cases) in enumerate(cases_by_type(random.Random(seed)).items()):
        setup.append(f"CREATE TYPE pair_{n} AS (label text, value {kind})")
        for template, wrap, unwrap in DEPTHS.values():
            name = f"c{len(columns)}"
            for given, expected in [*cases, (None, None)]:
                wanted[len(records)] = name, expected, (seed, template, kind, len(records))
                records.append((len(columns), wrap(given)))
            columns.append((name, template.format(type=kind, n=n), unwrap.replace("v", name, 1)))
    listed = ", ".join(f"{name} {kind}" for name, kind, _ in columns)
    database.run("; ".join([*setup, f"CREATE TABLE t (id int PRIMARY KEY, {listed})"]))

    def widened(numbered):
        number, (place, value) = numbered
        return number, *[None] * place, value, *[None] * (len(columns) - place - 1)

    if sink == "jdbc":
        row_type = Types.ROW([Types.PICKLED_BYTE_ARRAY()] * (len(columns) + 1))
        sql = f"INSERT INTO t VALUES (?{', ?' * len(columns)})"
        chosen = jdbc_sink(database, sql, row_type).set_rejects_table("rejects")
    else:
        key = "id" if sink == "upsert" else None
        chosen = PostgresSink(database.url, "t", upsert_key=key, rejects_table="rejects")
    write([*map(widened, enumerate(records))], chosen)

    found = {}
    with psycopg.connect(database.url) as connection:
        connection.execute("SET timezone = 'UTC'")
        query = f"SELECT id, {', '.join(unwrap for _, _, unwrap in columns)} FROM t"
        for number, *values in connection.execute(query, binary=True):
            found[number] = values[int(wanted[number][0][1:])]
    wrong = [
        (case, found.get(number, "rejected"))
        for number, (_, expected, case) in wanted.items()
        if found.get(number, BAD) != expected
    ]
    assert wrong == []
    assert database.run("SELECT count(*) FROM rejects") == [(len(wanted) - len(found),)]


@pytest.mark.parametrize("zone", ZONES[1:2], indirect=True)
def test_a_moment_in_an_expression_of_a_statement_keeps_to_utc(database, zone):
    database.run("CREATE TABLE t (a timestamp, b timestamptz)")
    row_type = Types.ROW([Types.PICKLED_BYTE_ARRAY()] * 2)
    sink = jdbc_sink(database, "INSERT INTO t SELECT coalesce(?), coalesce(?)", row_type)
    naive, instant = NOON.replace(tzinfo=None), Instant(int(NOON.timestamp()), 0)
    write([(NOON.astimezone(EAST), naive), (instant, instant)], sink)
    assert database.run("SELECT * FROM t") == [(naive, NOON)] * 2


def test_a_declared_float_is_its_own_digits_in_a_numeric_column(database):
    database.run("CREATE TABLE t (price numeric(5, 2))")
    row_type = Types.ROW([Types.FLOAT()])
    write([Row(0.1)], jdbc_sink(database, "INSERT INTO t VALUES (?)", row_type), row_type)
    assert database.run("SELECT * FROM t") == [(Decimal("0.10"),)]


def test_without_a_rejects_table_the_job_names_the_column_and_the_value(database):
    database.run("CREATE TABLE t (price numeric(5, 2))")
    message = r"'price', of the type numeric\(5,2\), cannot take .*1.005.*rounded to 1.00"
    with pytest.raises(JobExecutionError, match=message):
        write([Decimal("1.005")], PostgresSink(database.url, "t"))
    assert database.run("SELECT * FROM t") == []


def test_fields_with_some_of_the_columns_names_do_not_go_by_position(database):
    database.run("CREATE TABLE t (label text, amount text)")
    with pytest.raises(JobExecutionError, match="match only some of the columns"):
        write([Pair("3", "tea")], PostgresSink(database.url, "t", ["label", "amount"]))
