"""Queries that neither the recorded cases nor the comparison with DuckDB reach."""

from datetime import date, datetime
from decimal import Decimal
from random import Random

import pandas
import pytest

from headrace._engine.native.stages.sink import SinkStage
from headrace.common import Row, RowKind, Types
from headrace.table import (
    AggregateFunction,
    ChangelogMode,
    MapView,
    ScalarFunction,
    Schema,
    StreamTableEnvironment,
)
from headrace.table.expressions import CURRENT_ROW, col, lit, row_interval
from headrace.table.udf import udaf, udf
from headrace.table.window import Over
from support.jobs import collect, committed_lines, new_env
from support.sql import add_timed_table, final_rows, in_order, new_tables, rows_of
from support.tiers import native_chains

TICKS = [(0, "a", 1), (3, "b", 2), (2, "a", 4), (11, "a", 8), (12, "b", 16), (30, "a", 32)]
TEN = "DESCRIPTOR(ts), INTERVAL '10' SECOND"


@pytest.fixture(params=[False, True], ids=["streaming", "batch"])
def tables(request, tmp_path):
    tables = new_tables(batch=request.param)
    add_timed_table(tables, tmp_path, "ticks", "k STRING, n INT", TICKS)
    return tables


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (
            f"""SELECT k, n FROM (SELECT *, ROW_NUMBER() OVER (
                PARTITION BY window_start, window_end ORDER BY n DESC) AS r
            FROM TUMBLE(TABLE ticks, {TEN})) WHERE r = 1""",
            [("a", 4), ("b", 16), ("a", 32)],
        ),
        (
            f"""SELECT SUM(total) FROM TUMBLE((
                SELECT window_time AS t, SUM(n) AS total FROM TUMBLE(TABLE ticks, {TEN})
                GROUP BY window_start, window_end, window_time
            ), DESCRIPTOR(t), INTERVAL '20' SECOND)
            GROUP BY window_start, window_end""",
            [(31,), (32,)],
        ),
        (
            f"""SELECT k, SUM(n) FROM TUMBLE(TABLE ticks, {TEN}) WHERE n < 8
            GROUP BY window_start, window_end, ROLLUP (k)""",
            [("a", 5), ("b", 2), (None, 7)],
        ),
        (
            f"""SELECT k, COUNT(DISTINCT n), SUM(n) FROM SESSION(TABLE ticks PARTITION BY k, {TEN})
            GROUP BY k, window_start, window_end""",
            [("a", 3, 13), ("b", 2, 18), ("a", 1, 32)],
        ),
        (
            f"""SELECT n, TIMESTAMPDIFF(SECOND, window_start, window_end)
            FROM SESSION(TABLE ticks PARTITION BY k, {TEN}) WHERE k = 'b'""",
            [(2, 19), (16, 19)],
        ),
        (
            """SELECT x, COUNT(*) FROM (SELECT CAST(n / 8 AS DOUBLE) AS x, ts FROM ticks)
            GROUP BY x, TUMBLE(ts, INTERVAL '1' HOUR)""",
            [(0.0, 3), (1.0, 1), (2.0, 1), (4.0, 1)],
        ),
        (
            """SELECT SUM(m) FROM (SELECT a.ts, b.n AS m FROM ticks a, ticks b
                WHERE a.k = b.k AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '9' SECOND)
            GROUP BY TUMBLE(ts, INTERVAL '10' SECOND)""",
            [(35,), (24,), (32,)],
        ),
        (
            "SELECT k, n FROM ticks QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY n) = 2",
            [("a", 4), ("b", 16)],
        ),
        (
            "SELECT * FROM (SELECT k, n FROM ticks WHERE n < 3) a "
            "FULL JOIN (VALUES ('b', 1), ('c', 2)) AS b(k, m) USING (k)",
            [("a", 1, None), ("b", 2, 1), ("c", None, 2)],
        ),
        (
            "SELECT n, w, i FROM ticks LEFT JOIN UNNEST(ARRAY_REMOVE(ARRAY[k, 'b'], 'b')) "
            "WITH ORDINALITY AS u(w, i) ON TRUE WHERE n < 3",
            [(1, "a", 1), (2, None, None)],
        ),
        (
            "SELECT k, LISTAGG(CAST(n AS STRING), '+'), FIRST_VALUE(n), CARDINALITY(ARRAY_AGG(n)), "
            "VAR_POP(CAST(n AS DOUBLE)), COLLECT(k) FROM ticks WHERE k = 'b' GROUP BY k",
            [("b", "2+16", 2, 2, 49.0, {"b": 2})],
        ),
        ("SELECT 1 UNION SELECT 2 INTERSECT SELECT 3", [(1,)]),
        (
            """SELECT * FROM ticks MATCH_RECOGNIZE (PARTITION BY k ORDER BY ts
                MEASURES A.n AS a, COUNT(B.n) AS between_them, C.n AS c
                AFTER MATCH SKIP PAST LAST ROW PATTERN (A B*? C) WITHIN INTERVAL '15' SECOND
                DEFINE C AS C.n >= 8 * A.n)""",
            [("a", 1, 1, 8), ("b", 2, 0, 16)],
        ),
    ],
)
def test_both_modes_give_the_same_rows(tables, query, expected):
    assert rows_of(tables, query) == in_order(expected)


def test_processing_time_windows_lose_no_row_at_the_end_of_the_input():
    tables = new_tables({"table.local-time-zone": "Europe/Oslo"}, few=["n", (1,), (2,), (4,)])
    tables.execute_sql("CREATE VIEW timed AS SELECT n, PROCTIME() AS t FROM few")
    windows = rows_of(tables, "SELECT SUM(n) FROM timed GROUP BY TUMBLE(t, INTERVAL '1' DAY)")
    assert sum(total for (total,) in windows) == 7
    running = "SELECT SUM(n) OVER (ORDER BY t ROWS 1 PRECEDING) FROM timed"
    assert rows_of(tables, running) == [(1,), (3,), (6,)]


def test_a_look_up_in_files(tmp_path):
    tables = new_tables(orders=["id", (1,), (2,), (None,)])
    add_timed_table(tables, tmp_path, "names", "name STRING", [(1, "ann"), (1, "bo"), (3, "cy")])
    query = """SELECT id, name FROM (SELECT *, PROCTIME() AS t FROM orders) o
        LEFT JOIN names FOR SYSTEM_TIME AS OF o.t ON id = s AND name <> 'bo'"""
    assert rows_of(tables, query) == [(1, "ann"), (2, None), (None, None)]


def test_a_top_n_finds_its_rows_again_after_many_are_taken_back():
    numbers = Random(1).sample(range(1500), 1500)
    changes = [Row(n) for n in numbers] + [Row.of_kind(RowKind.DELETE, n) for n in range(1400)]
    env = new_env()
    tables = StreamTableEnvironment.create(env)
    stream = env.from_collection(changes, Types.ROW_NAMED(["n"], [Types.INT()]))
    top = tables.from_changelog_stream(stream).order_by(col("n")).limit(2)
    assert final_rows(top.execute().collect()) == [(1400,), (1401,)]


def test_a_sink_whose_key_is_the_querys_needs_no_state(tmp_path):
    tables = StreamTableEnvironment.create(env := new_env())
    add_timed_table(tables, tmp_path, "ticks", "k STRING, n INT", TICKS)
    tables.execute_sql("""CREATE TABLE totals (k STRING PRIMARY KEY NOT ENFORCED, n BIGINT) WITH (
        'connector' = 'upsert-kafka', 'topic' = 't', 'properties.bootstrap.servers' = '127.0.0.1:1',
        'key.format' = 'json', 'value.format' = 'json')""")
    inserts = tables.create_statement_set()
    inserts.add_insert_sql("INSERT INTO totals SELECT k, SUM(n) FROM ticks GROUP BY k")
    inserts.attach_as_datastream()
    assert [node.uid.split(":")[1] for node in env._nodes if node.keyed] == ["Aggregate"]


def test_upserts_have_no_update_before():
    tables = StreamTableEnvironment.create(new_env())
    words = tables.from_elements([("a",), ("a",)], ["w"])
    counts = words.group_by(words.w).select(words.w, lit(1).count.alias("n"))
    for table, key, expected in [
        (counts, None, ["+I", "+U"]),
        (counts.filter(col("n") < 2), Schema.new_builder().primary_key("w").build(), ["+I", "-D"]),
    ]:
        changes = collect(tables.to_changelog_stream(table, key, ChangelogMode.upsert()))
        assert [str(each.get_row_kind()) for each in changes] == expected


class Scaled(ScalarFunction):
    def open(self, function_context):
        self.factor = 10 + function_context.get_index_of_this_subtask()

    def eval(self, n):
        return n * self.factor


class Kinds(AggregateFunction):
    def create_accumulator(self):
        return MapView()

    def accumulate(self, accumulator, n):
        accumulator.put(n % 2, True)

    def get_value(self, accumulator):
        return sorted(accumulator.keys())


async def slowly_doubled(n):
    return 2 * n


def test_each_kind_of_python_function(tables):
    for name, function in {
        "scaled": udf(Scaled(), result_type="INT"),
        "halved": udf(lambda n: n / 2, result_type="DOUBLE", func_type="pandas"),
        "doubled": udf(slowly_doubled, result_type="INT"),
        "kinds": udaf(Kinds(), result_type="ARRAY<INT>"),
        "mean": udaf(pandas.Series.mean, result_type="DOUBLE", func_type="pandas"),
    }.items():
        tables.create_temporary_function(name, function)
    query = """SELECT k, kinds(n), mean(n), halved(doubled(scaled(SUM(n))) + 2) FROM ticks
        WHERE halved(n) < 3 AND scaled(n) > 0 GROUP BY k"""
    assert rows_of(tables, query) == [("a", [0, 1], 2.5, 51.0), ("b", [0], 2.0, 21.0)]


def test_the_table_api_has_windows_joins_and_sets(tmp_path):
    tables = new_tables()
    add_timed_table(tables, tmp_path, "ticks", "k STRING, n INT", TICKS)
    ticks = tables.from_path("ticks")
    window = Over.partition_by(col("k")).order_by(col("ts")).preceding(row_interval(1))
    sums = ticks.over_window(window.following(CURRENT_ROW).alias("w"))
    sums = sums.select(col("k"), col("n").sum.over(col("w")).alias("total"))
    names = tables.from_elements([{"key": "b", "name": "bo"}])
    named = sums.join(names).where(col("k") == col("key")).drop_columns(col("k"), col("key"))
    rest = named.minus(tables.from_elements([(2, "bo")]))
    assert final_rows(rest.execute().collect()) == [(18, "bo")]


def test_a_stream_takes_its_schema_and_may_compute_from_fields_that_it_leaves_out():
    env = new_env()
    tables = StreamTableEnvironment.create(env)
    stream = env.from_collection([(2, "a")], Types.ROW([Types.INT(), Types.STRING()]))
    schema = Schema.new_builder().column_by_expression("twice", "f0 * 2").column("f1", "STRING")
    assert collect(tables.to_data_stream(tables.from_data_stream(stream, schema.build()))) == [
        Row(twice=4, f1="a")
    ]
    named = tables.from_data_stream(stream, col("n"), col("k"), col("t").proctime)
    assert named.get_resolved_schema().get_column_names() == ["n", "k", "t"]


@pytest.mark.parametrize("name", ["json", "csv", "avro", "parquet"])
def test_a_format_reads_back_what_it_wrote(name, tmp_path):
    columns = (
        "s STRING, d DECIMAL(20, 3), f FLOAT, `day` DATE, ts TIMESTAMP(3), a ARRAY<INT>, p INT"
    )
    full = "a,\n'b'", Decimal("-1.250"), 0.5, date(2024, 2, 29), datetime(1969, 1, 2, 3, 4, 5, 6000)
    rows = [(*full, [1, 2], 7), ("x", None, None, None, None, [3], None)]
    tables = new_tables()
    tables.execute_sql(f"""CREATE TABLE t ({columns}) PARTITIONED BY (p)
        WITH ('connector' = 'filesystem', 'path' = '{tmp_path}', 'format' = '{name}')""")
    row_type = tables.from_path("t").get_resolved_schema().to_physical_row_data_type()
    tables.from_elements(rows, row_type).execute_insert("t").wait()
    assert rows_of(tables, "SELECT * FROM t") == in_order(rows)


def test_changes_go_through_debeziums_format(tmp_path):
    tables = new_tables(words=["w", ("a",), ("b",), ("a",)])
    tables.execute_sql("CREATE TABLE shape (w STRING, n BIGINT) WITH ('connector' = 'filesystem')")
    options = f"'path' = '{tmp_path}', 'format' = 'debezium-json'"
    tables.execute_sql(f"CREATE TABLE log WITH ({options}) LIKE shape")
    tables.execute_sql("INSERT INTO log SELECT w, COUNT(*) FROM words GROUP BY w").wait()
    assert committed_lines(tmp_path)[2] == '{"before":{"w":"a","n":1},"after":null,"op":"d"}'
    assert rows_of(tables, "SELECT MIN(n), SUM(n) FROM log") == [(1, 3)]


def test_a_header_is_nulls_for_a_lenient_csv_reader(tmp_path):
    (tmp_path / "in").write_text("name,price\ntea,1.005\n")
    tables = new_tables()
    tables.execute_sql(f"""CREATE TABLE t (name STRING, price DECIMAL(4, 2)) WITH (
        'connector' = 'filesystem', 'path' = '{tmp_path}', 'format' = 'csv',
        'csv.ignore-parse-errors' = 'true')""")
    assert rows_of(tables, "SELECT * FROM t") == [("name", None), ("tea", Decimal("1.01"))]


def test_a_plan_has_its_filters_and_columns_pushed_down(tmp_path):
    tables = new_tables()
    add_timed_table(tables, tmp_path, "ticks", "k STRING, n INT", TICKS)
    query = "SELECT COUNT(*) AS c FROM ticks a, ticks b WHERE a.k = b.k AND b.n > 1"
    assert tables.explain_sql(query).splitlines() == [
        "== Optimized Plan ==",
        "Calc(select=[$0 AS c]) changes=[I,UB,UA,D]",
        "+- GroupAggregate(select=[COUNT(*)]) changes=[I,UB,UA,D]",
        "   +- Calc() changes=[I]",
        "      +- Join(type=[INNER], on=[(k = k)]) changes=[I]",
        "         +- Scan(table=[ticks], fields=[k]) changes=[I]",
        "         +- Calc(where=[(n > 1)], select=[k]) changes=[I]",
        "            +- Scan(table=[ticks], fields=[k, n]) changes=[I]",
    ]


@pytest.mark.parametrize("tier", ["off", pytest.param("always", marks=pytest.mark.thorough)])
@pytest.mark.parametrize("names", [["a:b"], ["x", "xx", "", None, "é/"]])
def test_each_row_goes_to_the_folder_of_its_partition(tmp_path, tier, names):
    rows = [(n, names[n % len(names)]) for n in range(3000)]
    tables = new_tables({"execution.native-tier": tier}, given=["n name", *rows])
    tables.execute_sql(f"""CREATE TABLE parts (n BIGINT, name STRING) PARTITIONED BY (name)
        WITH ('connector' = 'filesystem', 'path' = '{tmp_path}', 'format' = 'csv')""")

    with native_chains() as chains:
        tables.execute_sql("INSERT INTO parts SELECT * FROM given").wait()

    assert rows_of(tables, "SELECT * FROM parts") == in_order(rows)
    sinks = [each for chain in chains for each in chain.stages.values() if type(each) is SinkStage]
    assert any(each.calls > each.interpreted for each in sinks) == (tier == "always")


def test_a_share_of_the_rows_counts_equal_ones_together():
    tables = new_tables(batch=True, t=["n", (1,), (2,), (2,), (3,)])

    found = rows_of(tables, "SELECT n, CUME_DIST() OVER (ORDER BY n) FROM t")

    assert found == [(1, 0.25), (2, 0.75), (2, 0.75), (3, 1.0)]


def test_a_comparison_with_all_rows_is_unknown_for_null_unless_there_are_none():
    tables = new_tables(t=["n", (1,), (5,), (None,)])
    tests = (
        f"n > ALL (SELECT n FROM t WHERE {each})"
        for each in ("n < 3", "n IS NOT DISTINCT FROM n", "n > 9")
    )

    found = rows_of(tables, f"SELECT n, {', '.join(tests)} FROM t")

    assert found == [(1, False, False, True), (5, True, False, True), (None, None, None, True)]
