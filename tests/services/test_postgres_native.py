"""A table gets the same rows whichever tier has spelled them."""

import random
from collections import namedtuple
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pytest

from headrace.common import Row, RowKind
from headrace.datastream.connectors.postgres import PostgresSink
from support.awkward import a_float, a_text, an_int
from support.native_output import run_sink

pytestmark = pytest.mark.postgres


def a_moment(chance):
    zone = chance.choice([None, UTC, timezone(timedelta(hours=-3.5))])
    since = timedelta(0, chance.randrange(4 * 10**9), chance.choice([0, 1000, 1000, 1000, 7]))
    return datetime(1970, 1, 1, tzinfo=zone) + since


def a_price(chance):
    cents = chance.randrange(-(10**5), 10**5 + 2000)
    return chance.choice([Decimal(cents) / 100, Decimal(cents) / 100, cents / 100, cents // 100])


COLUMNS = {
    "note": ("text", a_text),
    "code": ("varchar(3)", lambda chance: "é\\\tab"[: chance.choice([0, 1, 2, 3, 3, 3, 3, 3, 4])]),
    "small": ("smallint", lambda chance: chance.randrange(-32769, 34000)),
    "large": ("bigint", an_int),
    "single": ("real", lambda chance: chance.choice([chance.random(), 3])),
    "double": ("float8", a_float),
    "price": ("numeric(5, 2)", a_price),
    "exact": ("numeric", a_price),
    "truth": ("boolean", lambda chance: chance.random() < 0.5),
    "day": ("date", lambda chance: date.fromordinal(chance.randint(1, 3_000_000))),
    "moment": ("timestamptz(3)", a_moment),
}
FORMS = {
    "row": Row,
    "dict": dict,
    "tuple": lambda **fields: tuple(fields.values()),
    "named tuple": namedtuple("Named", list(COLUMNS)[::-1]),
    "dataclass": dataclass(type("Plain", (), {"__annotations__": dict.fromkeys(COLUMNS, object)})),
}


@pytest.mark.parametrize("form", FORMS)
def test_rows_and_rejects(database, form):
    chance, results = random.Random(form), []
    records = [
        FORMS[form](
            **{
                n: make(chance) if chance.random() < 0.9 else None
                for n, (_, make) in COLUMNS.items()
            }
        )
        for _ in range(600)
    ]
    columns = ", ".join(f'"{name}" {kind}' for name, (kind, _) in COLUMNS.items())
    for tier in "off", "always":
        database.run(f"CREATE TABLE {tier}_rows (n serial, {columns})")
        sink = PostgresSink(database.url, f"{tier}_rows", [*COLUMNS], rejects_table=f"{tier}_bad")
        error, native = run_sink(tier, records, lambda stream, s=sink: stream.sink_to(s))
        rows = database.run(f"SELECT t::text FROM {tier}_rows t ORDER BY n")
        results.append((error, rows, database.run(f"SELECT count(*) FROM {tier}_bad")))
    assert results[1] == results[0]
    assert error is None and 250 < len(rows) < len(records)
    assert native > 0.8 * len(rows)


def test_an_encoded_row_still_completes_the_update_before_it(database):
    database.run("CREATE TABLE t (k text PRIMARY KEY, n int, other text)")
    database.run("INSERT INTO t VALUES (E'a\\t', 0, 'kept'), ('b', 0, 'lost')")
    records = [Row(f"filler {n}", n) for n in range(70)]
    records += [Row.of_kind(RowKind.UPDATE_BEFORE, "a\t", 0), Row("a\t", 1)]
    records += [Row.of_kind(RowKind.UPDATE_BEFORE, "b", 0), Row("c", 2), Row("b", 3)]
    sink = PostgresSink(database.url, "t", ["k", "n"], upsert_key=["k"])
    assert run_sink("always", records, lambda stream: stream.sink_to(sink)) == (None, 13)
    found = database.run("SELECT * FROM t WHERE k < 'f' ORDER BY k")
    assert found == [("a\t", 1, "kept"), ("b", 3, None), ("c", 2, None)]
