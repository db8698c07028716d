from datetime import date
from decimal import Decimal

import pytest

from headrace.common import Row, Types, WatermarkStrategy
from headrace.datastream.connectors.base import Source
from headrace.datastream.connectors.jdbc import (
    JdbcConnectionOptions,
    JdbcExecutionOptions,
    JdbcSink,
)
from headrace.errors import InvalidJobError, JobExecutionError
from support.jobs import new_env, wait_until

pytestmark = pytest.mark.postgres

PAIR = Types.ROW([Types.STRING(), Types.INT()])


class ThenSilent(Source):
    def __init__(self, records):
        self.records = records

    def is_bounded(self):
        return False

    def read(self, split, position):
        yield self.records, 1
        while True:
            yield [], 1


def jdbc_sink(database, sql, row_type=PAIR, execution=None, query="", password=None):
    from servers.postgres import PASSWORD, USER

    options = (
        JdbcConnectionOptions.JdbcConnectionOptionsBuilder()
        .with_url(database.jdbc_url + query)
        .with_driver_name("org.postgresql.Driver")
        .with_user_name(USER)
        .with_password(password or PASSWORD)
    )
    return JdbcSink.sink(sql, row_type, options.build(), execution and execution.build())


def write(records, sink, row_type=PAIR):
    env = new_env()
    env.from_collection(records, row_type).add_sink(sink)
    env.execute()


def test_a_statement_runs_for_each_record_with_its_values_bound(database):
    database.run('CREATE SCHEMA "my app"')
    database.run('CREATE TABLE "my app".t (site text PRIMARY KEY, n int, price numeric, day date)')
    row_type = Types.ROW([Types.STRING(), Types.INT(), Types.BIG_DEC(), Types.SQL_DATE()])
    sql = (
        "insert into t values (? || '?%s', ?*1000, ?, ?) -- why?\n"
        "on conflict (site) do update set n = t.n + excluded.n"
    )
    text, day = "'); DROP TABLE t; --", date(2024, 1, 31)
    records = [(text, 100, Decimal("1.50"), day), ("b", None, None, None), (text, 1, None, None)]
    query = '?currentSchema="my app"&reWriteBatchedInserts=true'
    write(records, jdbc_sink(database, sql, row_type, query=query), row_type)
    assert database.run('SELECT * FROM "my app".t ORDER BY n') == [
        (f"{text}?%s", 101_000, Decimal("1.50"), day),
        ("b?%s", None, None, None),
    ]


@pytest.mark.parametrize(
    ("execution", "checkpoint_ms", "written"),
    [
        (JdbcExecutionOptions.builder().with_batch_size(2), None, 4),
        (JdbcExecutionOptions.builder().with_batch_interval_ms(50), None, 5),
        (None, 50, 5),
    ],
)
def test_a_batch_is_sent_when_full_when_due_or_at_a_checkpoint(
    database, start, execution, checkpoint_ms, written
):
    database.run("CREATE TABLE t (site text, n int)")
    env = new_env()
    if checkpoint_ms:
        env.enable_checkpointing(checkpoint_ms)
    source = ThenSilent([Row("weir", n) for n in range(5)])
    rows = env.from_source(source, WatermarkStrategy.no_watermarks(), "rows")
    rows.add_sink(jdbc_sink(database, "INSERT INTO t VALUES (?, ?)", execution=execution))
    start(env)
    wait_until(lambda: len(database.run("SELECT * FROM t")) == written)


def test_a_batch_is_sent_again_over_a_new_connection(database):
    database.run("CREATE TABLE t (site text, n int)")
    execution = JdbcExecutionOptions.builder().with_batch_size(10)
    # In one bundle, all records could pass the map before the sink has a connection to lose.
    env = new_env({"python.fn-execution.bundle.size": 100})
    rows = env.from_collection(range(1000)).map(
        lambda n: ((n == 900 and database.drop_connections() and "dropped") or "", n)
    )
    rows.add_sink(jdbc_sink(database, "INSERT INTO t VALUES (?, ?)", execution=execution))
    env.execute()
    assert database.run("SELECT count(*), max(site) FROM t") == [(1000, "dropped")]


def test_errors_name_their_cause(database):
    database.run("CREATE TABLE t (site text PRIMARY KEY, n int)")
    insert = "INSERT INTO t VALUES (?, ?)"
    with pytest.raises(JobExecutionError, match=r"Key \(site\)=\(weir\) already exists"):
        write([("weir", 1), ("weir", 2)], jdbc_sink(database, insert))
    with pytest.raises(JobExecutionError, match='relation "other" does not exist'):
        write([("weir", 1)], jdbc_sink(database, "INSERT INTO other VALUES (?, ?)"))
    with pytest.raises(JobExecutionError, match="needs a row of 2 fields"):
        write(["weir"], jdbc_sink(database, insert), Types.STRING())
    with pytest.raises(InvalidJobError, match="password authentication failed") as error:
        write([("weir", 1)], jdbc_sink(database, insert, password="wrong-secret"))
    assert "wrong-secret" not in str(error.value)
