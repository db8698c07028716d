"""What is wrong or not offered is refused during planning, with its place and its cure."""

import subprocess
import sys

import pytest

from headrace.errors import JobExecutionError, UnsupportedError
from headrace.table import SqlError
from support.sql import add_timed_table, new_tables, rows_of


@pytest.fixture
def tables(tmp_path):
    tables = new_tables(pots=["kind n", ("clay", 2), ("tin", 5)])
    add_timed_table(tables, tmp_path, "ticks", "n INT", [(1, 1)])
    return tables


def refusal(tables, statement):
    with pytest.raises(SqlError) as caught:
        tables.execute_sql(statement)
    return caught.value


def test_an_error_has_the_line_the_column_a_caret_and_a_suggestion(tables):
    assert str(refusal(tables, "SELECT n,\n  UPPER(kidn)\nFROM pots")) == (
        "line 2, column 9: There is no column 'kidn'. Did you mean 'kind'?\n"
        "    UPPER(kidn)\n"
        "          ^^^^"
    )


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("SELEC 1", "Did you mean 'SELECT'?"),
        ("SELECT n FROM pot", "Did you mean 'pots'?"),
        ("SELECT KIND FROM pots", "The case of a name counts."),
        ("SELECT UPPR(kind) FROM pots", "Did you mean 'UPPER'?"),
        ("SELECT UPPER(n) FROM pots", "Expected a string here, but found BIGINT"),
        ("SELECT LPAD(kind) FROM pots", "LPAD(text, length, pad) cannot take 1 argument."),
        ('SELECT "kind" FROM pots', "Put a string in single quotes, and a name in backticks."),
        ("SELECT 'kind FROM pots", "column 8: A quote or a comment starts here"),
        ("SELECT n AS value FROM pots", "write `value`"),
        ("SELECT kind + 1 FROM pots", "There is no STRING + INT"),
        ("SELECT n FROM pots WHERE kind = n", "Cannot compare STRING with BIGINT"),
        ("SELECT n FROM pots WHERE n", "Expected a condition"),
        ("SELECT n FROM pots WHERE SUM(n) > 1", "use HAVING"),
        ("SELECT kind, n FROM pots GROUP BY kind", "'n' must be in the GROUP BY"),
        ("SELECT n FROM pots a, pots b", "It may be a.n or b.n."),
        ("SELECT CAST(n AS TEXT) FROM pots", "Use STRING."),
        ("SELECT REGEXP(kind, '(') FROM pots", "is not a regular expression"),
        ("SELECT n FROM pots UNION SELECT kind FROM pots", "have no common type"),
        ("SELECT n FROM pots ORDER BY n", "needs a time attribute, and 'n' is not one"),
        ("SELECT ROW_NUMBER() OVER (ORDER BY n) FROM pots", "WHERE row_num <= 3"),
        (
            "SELECT COUNT(*) FROM (SELECT a.ts FROM ticks a JOIN ticks b ON a.n = b.n) "
            "GROUP BY TUMBLE(ts, INTERVAL '1' SECOND)",
            "needs a time attribute",
        ),
        ("CREATE TABLE t (n INT, PRIMARY KEY (n))", "Expected NOT ENFORCED"),
        ("CREATE TABLE t (n BIGINT, WATERMARK FOR n AS n)", "TO_TIMESTAMP_LTZ(millis, 3)"),
        ("INSERT INTO ticks SELECT 1, kind FROM pots", "Column 2 of the query is STRING"),
        ("INSERT INTO ticks SELECT 1, COUNT(*) FROM pots", "takes only new rows"),
        ("SELECT * FROM ticks /*+ OPTIONS('csv.nul-literal' = '') */", "'csv.null-literal'?"),
        ("SELECT * FROM ticks /*+ OPTIONS('connector' = 'kafak') */", "Did you mean 'kafka'?"),
        ("SELECT 1; SELECT 2", "one statement at a time"),
        ("SET 'table.local-time-zone' = 'Mars'", "There is no time zone 'Mars'"),
        (f"SELECT {'(' * 101}1{')' * 101}", "at most 100 deep"),
        (f"SELECT {' + '.join('n' * 400)} FROM pots", "at most 300 deep"),
        ("SELECT 1" + " " * 10**6, "at most 1,000,000 characters"),
    ],
    ids=lambda text: text[:40],
)
def test_a_mistake_is_named(tables, statement, words):
    assert words in str(refusal(tables, statement))


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM ticks",
        "INSERT OVERWRITE ticks SELECT 1, 2",
        "CREATE CATALOG lake WITH ('type' = 'hive')",
        "CREATE FUNCTION f AS 'com.example.F'",
        "SELECT * FROM ticks /*+ OPTIONS('connector' = 'mysql-cdc') */",
        "SELECT * FROM ticks /*+ OPTIONS('format' = 'orc') */",
        "SELECT LEAD(n) OVER (ORDER BY ts) FROM ticks",
        "SELECT (SELECT a.n FROM pots) FROM ticks a",
        "SELECT MAX(r) FROM (SELECT COUNT(*) + RAND() AS r FROM pots)",
    ],
)
def test_what_is_not_offered_says_so(tables, statement):
    error = refusal(tables, statement)
    assert isinstance(error, UnsupportedError)
    assert "headrace does not support" in str(error)


def test_views_that_double_at_each_level_are_refused(tables):
    tables.execute_sql("CREATE VIEW v0 AS SELECT n FROM pots")
    with pytest.raises(SqlError, match="at most 2000 steps"):
        for n in range(30):
            part = f"SELECT n FROM v{n}"
            tables.execute_sql(f"CREATE VIEW v{n + 1} AS {part} UNION {part}")


def test_the_largest_expressions_that_are_allowed_run(tables):
    branches = " ".join(f"WHEN {n} THEN {-n}" for n in range(300))
    nested = "ABS(" * 90 + "n" + ")" * 90
    query = f"SELECT {' + '.join('n' * 250)}, CASE n * 50 {branches} END, {nested} FROM pots"
    assert rows_of(tables, query) == [(1250, -250, 5), (500, -100, 2)]


def test_a_password_on_the_line_of_an_error_is_hidden(tables):
    options = "'url' = 'jdbc:postgresql://h/db?password=hunter1', 'password' = 'hunter2' 'x'"
    assert "hunter" not in str(refusal(tables, f"CREATE TABLE t (n INT) WITH ({options})"))


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("CAST(n AS INT) * 2147483647", "does not fit in INT"),
        ("n * 9223372036854775807", "does not fit in BIGINT"),
        ("CAST(n * 100 AS TINYINT)", "does not fit in TINYINT"),
        ("CAST(n * 100 AS DECIMAL(4, 2))", r"does not fit in DECIMAL\(4, 2\)"),
        ("SUM(CAST(n + 120 AS TINYINT))", "does not fit in TINYINT"),
        ("n / (n - 2)", "by zero"),
        ("CAST(kind AS INT)", "'clay' is not a whole number"),
        ("(SELECT n FROM pots)", "gives several rows"),
    ],
)
def test_a_value_that_cannot_be_right_fails_the_job(tables, value, words):
    with pytest.raises(JobExecutionError, match=words):
        rows_of(tables, f"SELECT {value} FROM pots")


def test_values_and_names_stay_data(tables):
    text = '"); raise SystemExit  # {0} {t} \\ %s \n'
    query = f"""SELECT `{text}` || '{text}', CAST(r AS STRING), r.`{text}` LIKE '%{text}'
        FROM (SELECT kind AS `{text}`, CAST(ROW(kind) AS ROW<`{text}` STRING>) AS r FROM pots)
        GROUP BY `{text}`, r"""
    assert rows_of(tables, query) == [(kind + text, f"({kind})", False) for kind in ("clay", "tin")]


def test_types_and_data_streams_need_no_sql():
    code = """
import sys
import headrace.datastream.formats.csv
from headrace.table import DataTypes, Row
print([name for name in sys.modules if name.startswith(("sqlglot", "headrace._sql"))])"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
