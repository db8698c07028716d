"""The ready-made steps on random, disordered input, through crashes, against SQL in DuckDB."""

import random
from itertools import pairwise
from zoneinfo import ZoneInfo

import duckdb
import pytest

from headrace._engine.native.report import verdicts
from headrace.common import Duration, Row, RowKind, Time
from headrace.datastream.window import CalendarEventTimeWindows, TumblingEventTimeWindows
from headrace.testing import assert_survives_crashes
from support.jobs import collect, new_env
from support.scripted import Listed, first_field, timed
from support.tiers import native_chains

DISORDER = 20
SEEDS = [0, *(pytest.param(n, marks=pytest.mark.exhaustive) for n in range(1, 30))]


def records(seed, count=150):
    """`(key, time, number)` in order of arrival, and so of number. Many share a time."""
    rng = random.Random(seed)
    times = sorted(rng.choices(range(count), k=count), key=lambda t: t + rng.uniform(0, DISORDER))
    return [(rng.randrange(5), time, number) for number, time in enumerate(times)]


def query(sql, **tables):
    with duckdb.connect() as database:
        for name, rows in tables.items():
            values = ", ".join(map(str, rows))
            database.execute(f"CREATE TABLE {name} AS FROM (VALUES {values}) v(k, t, n)")
        return database.execute(sql).fetchall()


def keyed(env, rows):
    return timed(env, rows, DISORDER).key_by(first_field)


def results(build, how):
    if how == "crashes":
        return assert_survives_crashes(build)
    with native_chains() as chains:
        found = collect(build(new_env({"execution.native-tier": "always"})))
    stages = [each for chain in chains for each in chain.stages.values() if each.has_state]
    assert any(each.calls > 2 * each.interpreted for each in stages), [*verdicts(chains[-1].plan)]
    return found


@pytest.fixture(params=["crashes", pytest.param("native", marks=pytest.mark.thorough)])
def how(request):
    return request.param


@pytest.mark.parametrize("seed", SEEDS)
def test_sorting(seed, how):
    rows = records(seed)
    found = results(lambda env: keyed(env, rows).sort_by_event_time(), how)
    assert sorted(found, key=first_field) == query("FROM r ORDER BY k, t, n", r=rows)


PERIODS = """
    WITH RECURSIVE starts(k, t) AS (
        SELECT k, min(t) FROM r GROUP BY k
        UNION SELECT k, (SELECT min(t) FROM r WHERE r.k = s.k AND r.t >= s.t + 12) FROM starts s
    )
    SELECT r.* FROM r JOIN starts s ON r.k = s.k AND r.t >= s.t AND r.t < s.t + 12
    QUALIFY row_number() OVER (PARTITION BY s.k, s.t ORDER BY r.t {0}, n {0}) = 1 ORDER BY ALL
"""


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("keep", "order"), [("first", "ASC"), ("last", "DESC")])
def test_deduplication(seed, how, keep, order):
    rows, period = records(seed), Duration.of_millis(12)
    found = results(lambda env: keyed(env, rows).deduplicate(period, keep=keep), how)
    assert sorted(found) == query(PERIODS.format(order), r=rows)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_top_of_each_window(seed, how):
    rows, windows = records(seed), TumblingEventTimeWindows.of(Time.milliseconds(40))
    found = results(lambda env: keyed(env, rows).window(windows).top_n(3, lambda r: r[2] % 7), how)
    sql = "SELECT list((k, t, n) ORDER BY n % 7 DESC, n)[:3] FROM r GROUP BY k, t // 40"
    assert sorted(found) == sorted(top for (top,) in query(sql, r=rows))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_running_top_of_each_key(seed, how):
    rows = records(seed)
    found = results(lambda env: keyed(env, rows).top_n(2, lambda r: -r[1], ascending=True), how)
    sql = """SELECT DISTINCT list((b.k, b.t, b.n) ORDER BY b.t DESC, b.n)[:2]
             FROM r a JOIN r b ON a.k = b.k AND b.n <= a.n GROUP BY a.n"""
    assert sorted(found) == sorted(top for (top,) in query(sql, r=rows))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("join", ["inner", "left"])
def test_the_temporal_join(seed, how, join):
    """Every fifth version is a deletion, unless the join is to compile."""
    nth = 1000 if how == "native" else 5
    events, versions = records(seed), [(k, 3 * t, n) for k, t, n in records(seed + 100, 50)]
    rows = [
        Row.of_kind(RowKind.INSERT if (v[2] + 1) % nth else RowKind.DELETE, *v) for v in versions
    ]

    def build(env):
        table = timed(env, rows, 3 * DISORDER).key_by(first_field)
        pairs = keyed(env, events).temporal_join(table, how=join)
        return pairs.map(lambda pair: (pair[0][2], None if pair[1] is None else pair[1][2]))

    sql = f"""SELECT e.n, if((v.n + 1) % {nth} > 0, v.n, NULL) FROM e ASOF LEFT JOIN
             (SELECT k, t, max(n) AS n FROM v GROUP BY k, t) v USING (k, t) ORDER BY 1"""
    expected = [
        row for row in query(sql, e=events, v=versions) if join == "left" or row[1] is not None
    ]
    assert sorted(results(build, how)) == expected


@pytest.mark.parametrize("unit", ["day", "week", "month"])
@pytest.mark.parametrize(
    "zone",
    [
        "Europe/Berlin",
        *(
            pytest.param(zone, marks=pytest.mark.thorough)
            for zone in ("America/Sao_Paulo", "America/Havana", "Australia/Lord_Howe")
        ),
    ],
)
def test_calendar_windows(unit, zone):
    """In 2017 these zones changed their clocks at midnight, or by half an hour."""
    rng, hour = random.Random(zone), 3_600_000
    times = [1_483_228_800_000 + hour * n + rng.choice([-1, 0]) for n in range(0, 9000, 7)]
    rows = [(0, time, 0) for time in sorted(times, key=lambda t: t + rng.uniform(0, 30 * hour))]
    windows = getattr(CalendarEventTimeWindows, f"{unit}s")(ZoneInfo(zone))

    def build(env):
        return timed(env, rows, 30 * hour).key_by(first_field).window(windows).process(Listed())

    found = sorted(assert_survives_crashes(build))
    local = f"timezone('{zone}', to_timestamp(t // 1000))"
    sql = f"SELECT list(t ORDER BY t) FROM r GROUP BY date_trunc('{unit}', {local}) ORDER BY 1"
    assert [(window[3],) for window in found] == query(sql, r=rows)
    assert all(before[2] == after[1] for before, after in pairwise(found))
