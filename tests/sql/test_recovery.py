"""SQL jobs through kills, changes of parallelism and edits of their query."""

import json
import re
from collections import Counter

import pytest

from headrace.table import StreamTableEnvironment
from support.jobs import committed_lines, new_env, wait_until
from support.processes import shell  # noqa: F401
from support.sql import add_timed_table

ROWS = 6000
TABLES = f"""
SET 'execution.checkpointing.interval' = '100 ms';
SET 'execution.checkpointing.dir' = 'checkpoints';
CREATE TABLE numbers (n BIGINT, k AS n % 7, ts AS TO_TIMESTAMP_LTZ(1700000000000 + n * 10, 3),
    WATERMARK FOR ts AS ts
) WITH ('connector' = 'datagen', 'rows-per-second' = '%d', 'fields.n.kind' = 'sequence',
    'fields.n.start' = '0', 'fields.n.end' = '{ROWS - 1}');
CREATE TABLE totals (k BIGINT, total BIGINT)
WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'debezium-json');
""".replace("n % 7", "MOD(n, 7)")
# Each second has 100 numbers. The two largest of each key and second are added up.
QUERY = """
INSERT INTO totals SELECT a.k, SUM(a.n) FROM (
    SELECT k, n FROM TUMBLE(TABLE numbers, DESCRIPTOR(ts), INTERVAL '1' SECOND)
    QUALIFY ROW_NUMBER() OVER (PARTITION BY k, window_start, window_end ORDER BY n DESC) <= 2
) a LEFT JOIN (SELECT n FROM numbers WHERE MOD(n, 2) = 0) b ON a.n = b.n
WHERE b.n IS NULL GROUP BY a.k;
"""


def final_totals(folder):
    rows = Counter()
    for change in map(json.loads, committed_lines(folder)):
        rows[tuple((change["after"] or change["before"]).values())] += 1 if change["after"] else -1
    assert set(rows.values()) <= {0, 1}
    return dict(+rows).keys()


def kill_after_output(shell, folder, *arguments):  # noqa: F811
    before = len(committed_lines(folder))
    job = shell.headrace("sql", "job.sql", *arguments)
    wait_until(lambda: len(committed_lines(folder)) > before or job.is_gone)
    job.kill()


@pytest.mark.thorough
@pytest.mark.parametrize("tier", ["off", pytest.param("always", marks=pytest.mark.exhaustive)])
def test_a_job_is_exact_through_kills_rescaling_and_harmless_edits(shell, tmp_path, tier):  # noqa: F811
    def write(query, rate=100):
        (tmp_path / "job.sql").write_text(TABLES % rate + query)

    write(QUERY)
    for parallelism in 1, 2:
        settings = f"-Dparallelism.default={parallelism}", f"-Dexecution.native-tier={tier}"
        kill_after_output(shell, tmp_path / "out", *settings)

    write(QUERY.replace("SUM(a.n)", "MAX(a.n)"))
    refused = shell.headrace("sql", "job.sql")
    refused.ends(1)
    assert "GroupAggregate" in refused.err

    write(QUERY.replace("SELECT a.k", "SELECT DISTINCT a.k"))  # all the old state would fit
    refused = shell.headrace("sql", "job.sql")
    refused.ends(1)
    assert "would lack all rows that were read" in refused.err

    write(re.sub(r"\ba\b", "largest", QUERY), rate=10**6)
    shell.headrace("sql", "job.sql").ends()

    expected = Counter()
    for n in range(ROWS):
        expected[n % 7] += n if n % 100 >= 86 and n % 2 else 0
    assert final_totals(tmp_path / "out") == expected.items()


def uids(tmp_path, query):
    tables = StreamTableEnvironment.create(env := new_env())
    add_timed_table(tables, tmp_path, "t", "k STRING, n INT", [])
    tables.to_changelog_stream(tables.sql_query(query))
    return [node.uid for node in env._nodes if node.uid]


def test_a_uid_changes_exactly_when_the_meaning_of_the_state_does(tmp_path):
    query = "SELECT k, SUM(ROUND(n, -1)) FROM t WHERE k LIKE 'a%' GROUP BY k"
    # Checkpoints hold this text, so it must stay the same from release to release.
    assert (usual := uids(tmp_path, query)) == ["sql:source:t", "sql:Aggregate:87d7b12c1f49f61b"]

    for edit in ("k, SUM", "UPPER(k) AS key, 2 * SUM"), ("FROM t", "AS total FROM t AS other"):
        assert uids(tmp_path, query.replace(*edit)) == usual
    for edit in ("SUM", "AVG"), ("-1", "-2"), ("'a%'", "'%a'"), ("(n,", "(s,"), ("BY k", "BY k, n"):
        assert uids(tmp_path, query.replace(*edit)) != usual


def uids_over(
    definition, query="SELECT SUM(a) FROM t", options="'format' = 'csv'", mode="streaming"
):
    tables = StreamTableEnvironment.create(env := new_env())
    tables.get_config().set("execution.runtime-mode", mode)
    tables.execute_sql(
        f"CREATE TABLE t ({definition}) WITH ('connector' = 'filesystem', 'path' = 'i', {options})"
    )
    tables.to_changelog_stream(tables.sql_query(query))
    return [node.uid for node in env._nodes if node.uid]


def test_a_uid_follows_where_the_values_come_from():
    as_json, as_changes = "'format' = 'json'", "'format' = 'debezium-json'"
    computed = "x INT, y INT, a AS x + 1"
    joined = "SELECT a FROM t JOIN (VALUES (1)) AS v (n) ON a = n"

    assert uids_over("a INT, b INT") == uids_over("a INT, c STRING, b INT")
    assert uids_over(computed, options=as_json) == uids_over(f"w INT, {computed}", options=as_json)
    for before, after in [
        (uids_over("a INT, b INT"), uids_over("b INT, a INT")),
        (uids_over("a INT"), uids_over("a INT", mode="batch")),
        (uids_over("a INT", options=as_json), uids_over("a INT", options=as_changes)),
        (
            uids_over(computed, options=as_json),
            uids_over("y INT, x INT, a AS y + 1", options=as_json),
        ),
        (uids_over("a INT", joined), uids_over("a INT", joined.replace("(1)", "(2)"))),
    ]:
        assert before != after
