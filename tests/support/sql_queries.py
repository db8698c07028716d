"""Makes up queries that mean the same in Flink's SQL and in DuckDB's, and compares the two.

`python -m support.sql_queries FIRST LAST` tries a range of seeds, every tenth with a crash. It
prints those that fail, and then how many did.
"""

import sys
import tempfile
from functools import cache
from pathlib import Path
from random import Random

import duckdb

from headrace._engine.operators.crashing import Crash
from headrace.table import StreamTableEnvironment
from headrace.testing import _crashes
from support.jobs import new_env
from support.sql import add_timed_table, final_rows, in_order

COLUMNS = "k INT, a INT, b INT"


class Queries:
    """Every relation has the whole numbers `k`, `a` and `b`, so any can be put in any other."""

    def __init__(self, random, is_batch):
        self.random, self.is_batch = random, is_batch

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def number(self, depth=2, table=""):
        def part():
            return self.number(depth - 1, table)

        column = table + self.pick("k", "a", "b")
        if depth == 0:
            return self.pick(column, column, str(self.random.randint(-2, 6)))
        return self.pick(
            column,
            lambda: f"({part()} {self.pick('+', '-')} {part()})",
            lambda: f"(({part()} % 5) * ({part()} % 7))",
            lambda: f"COALESCE({part()}, {part()})",
            lambda: f"NULLIF({part()}, {part()})",
            lambda: f"ABS({part()})",
            lambda: f"CASE WHEN {self.test(depth - 1, table)} THEN {part()} ELSE {part()} END",
            lambda: f"CHAR_LENGTH(CAST({part()} AS STRING) || 'x')",
        )

    def test(self, depth=1, table=""):
        def number():
            return self.number(max(depth - 1, 0), table)

        def part():
            return self.test(depth - 1, table)

        simple = [
            lambda: f"{number()} {self.pick('=', '<>', '<', '<=', '>', '>=')} {number()}",
            lambda: f"{number()} IS {self.pick('', 'NOT ')}NULL",
            lambda: f"{number()} {self.pick('', 'NOT ')}IN (1, 3, {self.pick('4', 'NULL')})",
            lambda: f"{number()} BETWEEN 1 AND {number()}",
            lambda: f"{number()} IS DISTINCT FROM {number()}",
        ]
        joined = [lambda: f"{part()} {self.pick('AND', 'OR')} {part()}", lambda: f"NOT {part()}"]
        return f"({self.pick(*simple, *joined * (2 * (depth > 0)))})"

    def aggregate(self):
        name, distinct = self.pick("SUM", "MIN", "MAX", "COUNT"), self.pick("", "", "DISTINCT ")
        condition = self.pick("", "", lambda: f" FILTER (WHERE {self.test()})")
        return self.pick("COUNT(*)", *[f"{name}({distinct}{self.number(1)})"] * 4) + condition

    def relation(self, depth):
        """The query for headrace, and the one for DuckDB."""
        if depth == 0:
            return self.pick(self.table, self.table, self.timed)
        (x, duck_x), (y, duck_y) = self.relation(depth - 1), self.relation(self.pick(0, depth - 1))
        text = self.pick(
            *(self.projection, self.grouping, self.grouping, self.join, self.join),
            *(self.subquery, self.set_operation, self.top),
            *[self.over] * self.is_batch,
        )
        return text.format(x=f"({x})", y=f"({y})"), text.format(x=f"({duck_x})", y=f"({duck_y})")

    def table(self):
        return [f"SELECT k, a, b FROM {self.pick('t', 'u')}"] * 2

    def timed(self):
        """The steps that need a time attribute. No two rows of a table have the same time."""
        size, table = self.pick(4, 10), self.pick("t", "u")
        kind = self.pick("window", "over", "first", "interval", "window join", "updated window")
        if kind == "updated window":
            # A row replaces only one of the same windows, so it is never taken back late.
            rank = "ROW_NUMBER() OVER (PARTITION BY a, s - s % 2 ORDER BY ts DESC)"
            latest = f"(SELECT * FROM (SELECT *, {rank} AS r FROM {table}) x WHERE r = 1) y"
            items = f"SELECT k, {self.aggregate()} AS a, {self.aggregate()} AS b FROM {latest}"
            return (
                f"{items} GROUP BY k, HOP(ts, INTERVAL '2' SECOND, INTERVAL '{size}' SECOND)",
                f"{items}, range(-20, 200, 2) z(w) WHERE s >= w AND s < w + {size} GROUP BY k, w",
            )
        if kind == "window":
            items = f"SELECT k, {self.aggregate()} AS a, {self.aggregate()} AS b FROM"
            step = self.pick(size, 2)
            lengths = f"INTERVAL '{step}' SECOND, INTERVAL '{size}' SECOND"
            return (
                f"{items} HOP(TABLE {table}, DESCRIPTOR(ts), {lengths}) "
                "GROUP BY k, window_start, window_end",
                f"{items} {table}, range(-20, 200, {step}) r(w) "
                f"WHERE s >= w AND s < w + {size} GROUP BY k, w",
            )
        if kind == "window join":
            join = self.pick("JOIN", "LEFT JOIN", "FULL JOIN")
            side = f"(SELECT * FROM TUMBLE(TABLE %s, DESCRIPTOR(ts), INTERVAL '{size}' SECOND))"
            head, same = "SELECT x.k, x.a, y.b FROM", "x.window_%s = y.window_%s"
            windows = " AND ".join(same % (each, each) for each in ("start", "end"))
            return (
                f"{head} {side % 't'} x {join} {side % 'u'} y ON x.k = y.k AND {windows}",
                f"{head} t x {join} u y ON x.k = y.k AND x.s // {size} = y.s // {size}",
            )
        if kind == "over":
            reach = self.pick("ROWS 2", "ROWS UNBOUNDED", f"RANGE INTERVAL '{size}' SECOND")
            unit, bound = reach.split(" ", 1)
            call = f"{self.pick('SUM', 'MIN', 'MAX', 'COUNT')}(a)"
            frame = f"{unit} BETWEEN {bound} PRECEDING AND CURRENT ROW"
            text = f"SELECT k, a, {call} OVER (PARTITION BY k ORDER BY ts {frame}) b FROM {table}"
        elif kind == "first":
            rank = f"ROW_NUMBER() OVER (PARTITION BY k ORDER BY ts {self.pick('ASC', 'DESC')})"
            text = f"SELECT k, a, b FROM (SELECT *, {rank} AS r FROM {table}) x WHERE r = 1"
        else:
            join = self.pick("JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN")
            text = (
                f"SELECT x.k, x.a, y.b FROM t x {join} u y ON x.k = y.k AND y.ts > x.ts - "
                f"INTERVAL '3' SECOND AND y.ts <= x.ts + INTERVAL '{size}' SECOND"
            )
        return text, text

    def projection(self):
        items = f"{self.pick('k', self.number)} AS k, {self.number()} AS a, b"
        return f"SELECT {self.pick('', 'DISTINCT ')}{items} FROM {{x}} x WHERE {self.test()}"

    def grouping(self):
        keys = self.pick("k", "k", "k, b", "GROUPING SETS ((k), (k, a), (b))")
        having = self.pick("", "", f" HAVING COUNT(*) {self.pick('<', '>')} 2")
        items = f"k, {self.aggregate()} AS a, {self.aggregate()} AS b"
        return f"SELECT {items} FROM {{x}} x GROUP BY {keys}{having}"

    def join(self):
        kind = self.pick("JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN")
        more = self.pick(
            "", " AND x.a < y.b", lambda: f" AND {self.test(1, self.pick('x.', 'y.'))}"
        )
        where = self.pick("", lambda: f" WHERE {self.test(1, self.pick('x.', 'y.'))}")
        on = f"x.k = y.k AND x.b {self.pick('=', 'IS NOT DISTINCT FROM')} y.a{more}"
        return (
            f"SELECT COALESCE(x.k, y.k) AS k, x.a, y.b FROM {{x}} x {kind} {{y}} y ON {on}{where}"
        )

    def subquery(self):
        no, tied = self.pick("", "NOT "), "FROM {y} y WHERE y.k = x.k"
        test = self.pick(
            f"a {no}IN (SELECT b FROM {{y}} y WHERE {self.test()})",
            f"a {no}IN (SELECT b {tied})",
            f"{no}EXISTS (SELECT 1 {tied} AND y.a > x.b)",
            f"a > (SELECT {self.pick('COUNT', 'MIN', 'SUM')}(y.b) - 1 {tied})",
            f"b < (SELECT {self.pick('COUNT', 'MAX')}(a) FROM {{y}} y)",
            f"k = 1 OR {no}EXISTS (SELECT 1 {tied})",
            f"k = 1 OR a {no}IN (SELECT b FROM {{y}} y)",
            f"{no}a {self.pick('<', '>=', '<>')} {self.pick('ANY', 'ALL')} (SELECT b FROM {{y}} y)",
        )
        return f"SELECT k, a, b FROM {{x}} x WHERE {test}"

    def set_operation(self):
        kind = self.pick("UNION", "INTERSECT", "EXCEPT") + self.pick("", " ALL")
        return f"SELECT k, a, 1 AS b FROM {{x}} x {kind} SELECT k, b, 1 FROM {{y}} y"

    def order(self):
        direction = self.pick("ASC", "DESC")
        return f"a {direction} NULLS {self.pick('FIRST', 'LAST')}, b NULLS LAST, k NULLS FIRST"

    def top(self):
        rank = f"ROW_NUMBER() OVER ({self.pick('', 'PARTITION BY k')} ORDER BY {self.order()})"
        kept = self.pick("r = 1", "r <= 3", "r > 1 AND r < 5")
        last = self.pick("b", "r")
        return self.pick(
            f"SELECT k, a, {last} AS b FROM (SELECT *, {rank} AS r FROM {{x}} x) y WHERE {kept}",
            f"SELECT * FROM {{x}} x ORDER BY {self.order()} LIMIT 4 OFFSET {self.pick(0, 2)}",
        )

    def over(self):
        call = self.pick("RANK()", "DENSE_RANK()", "SUM(b)", "LEAD(b)", "LAG(a, 2, 0)", "MAX(b)")
        frames = "", "ROWS BETWEEN 1 PRECEDING AND 2 FOLLOWING"
        frame = self.pick(*frames) if call[:3] in ("SUM", "MAX") else ""
        window = f"PARTITION BY k ORDER BY {self.order()} {frame}"
        return f"SELECT k, a, {call} OVER ({window}) AS b FROM {{x}} x"


def rows_for(random):
    """In disorder, but none of them late."""

    def cell(most):
        return None if random.random() < 0.12 else random.randint(0, most)

    seconds = random.sample(range(90), random.randint(5, 40))
    seconds.sort(key=lambda second: second + 4 * random.random())
    return [(second, cell(3), cell(5), cell(5)) for second in seconds]


@cache
def oracle():
    return duckdb.connect(config={"threads": 1})


def compare(seed, folder, settings=None, crashes=0):
    random = Random(seed)
    is_batch = not crashes and random.random() < 0.3
    data = {"t": rows_for(random), "u": rows_for(random)}
    query, duck_query = Queries(random, is_batch).relation(random.randint(0, 3))

    for name, rows in data.items():
        values = repr(rows)[1:-1].replace("None", "NULL")
        oracle().execute(f"""
            CREATE OR REPLACE VIEW {name} AS SELECT s, k::INT k, a::INT a, b::INT b,
                make_timestamp(s * 1000000) ts FROM (VALUES {values}) v(s, k, a, b)""")
    expected = in_order(oracle().execute(duck_query).fetchall())

    def build(env):
        tables = StreamTableEnvironment.create(env)
        for key, value in {"table.local-time-zone": "UTC", **(settings or {})}.items():
            tables.get_config().set(key, value)
        for name, rows in data.items():
            add_timed_table(tables, folder, name, COLUMNS, rows)
        return tables.to_changelog_stream(tables.sql_query(query))

    mode = {"execution.runtime-mode": "batch" if is_batch else "streaming"}
    env = new_env(mode | {"pipeline.auto-watermark-interval": "1 ms"} | (settings or {}))
    changes = crashing_run(build, crashes, seed) if crashes else build(env).execute_and_collect()
    assert final_rows(changes) == expected, f"seed {seed}, batch {is_batch}: {query}"


def crashing_run(build, crashes, seed):
    """The changes themselves may differ from run to run, with the order of two inputs."""
    random = Random(seed)
    shares = sorted(random.random() for _ in range(2 * crashes))
    totals = _crashes._run(build, None, [], [])[1]
    return _crashes._run(build, None, list(map(Crash, shares[::2], shares[1::2])), totals)[0]


def main(first, last):
    failures = 0
    for seed in range(first, last):
        with tempfile.TemporaryDirectory() as scratch:
            try:
                compare(seed, Path(scratch), crashes=seed % 10 == 0)
            except Exception as error:
                failures += 1
                print(seed, type(error).__name__, error, flush=True)
    print(f"{failures} of {last - first} failed")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
