import signal
from datetime import date
from decimal import Decimal

import pytest

from headrace._engine.plan.identity import operator_ids
from headrace.common import Row, Types, WatermarkStrategy
from headrace.datastream import CheckpointingMode
from headrace.datastream.connectors.base import DeliveryGuarantee
from headrace.datastream.connectors.jdbc import JdbcExecutionOptions
from headrace.errors import InvalidJobError, JobExecutionError
from support import striking
from support.jobs import file_sink, new_env, wait_until
from support.postgres_jobs import PAIR, jdbc_sink
from support.silent_source import ThenSilent

pytestmark = pytest.mark.postgres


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


_JOB = """
from types import SimpleNamespace

from headrace.common import Types
from headrace.datastream.connectors._database.committing import CommittingWriter
from headrace.datastream.connectors.base import DeliveryGuarantee
from support.postgres_jobs import jdbc_sink
from support.striking import Strike, numbers

env, stream = numbers(Strike(CommittingWriter, "_publish"))
database = SimpleNamespace(jdbc_url={url!r})
sink = jdbc_sink(database, "INSERT INTO log VALUES (?)", Types.ROW([Types.INT()]))
stream.map(lambda n: (n,)).add_sink(sink{choice})
env.execute("job")
"""
AT_LEAST_ONCE = ".set_delivery_guarantee(DeliveryGuarantee.AT_LEAST_ONCE)"


@pytest.mark.parametrize(("moment", "choice"), [("after", ""), ("before", AT_LEAST_ONCE)])
def test_by_default_a_kill_and_a_rescale_neither_lose_nor_double(shell, database, moment, choice):
    """Rows that wait in the checkpoint are committed even if the guarantee has changed since."""
    database.run("CREATE TABLE log (n int)")
    url = database.jdbc_url
    striking.run(shell, _JOB.format(url=url, choice=""), 3, moment).ends(-signal.SIGKILL)
    assert "resuming" in striking.run(shell, _JOB.format(url=url, choice=choice), 2).ends().err
    assert database.run("SELECT n FROM log ORDER BY n") == [(n,) for n in range(600)]


@pytest.mark.parametrize(
    ("mode", "chosen", "is_exact"),
    [
        (CheckpointingMode.EXACTLY_ONCE, None, True),
        (CheckpointingMode.AT_LEAST_ONCE, None, False),
        (CheckpointingMode.EXACTLY_ONCE, DeliveryGuarantee.AT_LEAST_ONCE, False),
        (CheckpointingMode.AT_LEAST_ONCE, DeliveryGuarantee.EXACTLY_ONCE, True),
    ],
)
def test_the_guarantee_follows_the_job_unless_it_is_chosen(
    database, tmp_path, mode, chosen, is_exact
):
    database.run("CREATE TABLE t (site text, n int)")

    def fail_once(n):
        if n == 5 and not (tmp_path / "failed").exists():
            (tmp_path / "failed").touch()
            raise RuntimeError
        return "weir", n

    settings = {"python.fn-execution.bundle.size": 1, "restart-strategy.type": "fixed-delay"}
    env = new_env(settings | {"restart-strategy.fixed-delay.delay": 0})
    env.enable_checkpointing(3_600_000, mode)
    execution = JdbcExecutionOptions.builder().with_batch_size(1)
    sink = jdbc_sink(database, "INSERT INTO t VALUES (?, ?)", execution=execution)
    env.from_collection(range(10)).map(fail_once).add_sink(
        sink.set_delivery_guarantee(chosen) if chosen else sink
    )
    env.execute()
    assert database.run("SELECT count(DISTINCT n), count(*) = 10 FROM t") == [(10, is_exact)]


def test_a_server_that_allows_no_markers_is_refused_with_the_line_to_add(database):
    database.run("CREATE TABLE t (site text, n int); CREATE USER plain PASSWORD 'p'")
    database.run("GRANT USAGE ON SCHEMA public TO plain; GRANT INSERT ON t TO plain")
    sink = jdbc_sink(database, "INSERT INTO t VALUES (?, ?)", user="plain", password="p")

    def run():
        env = new_env().enable_checkpointing(1000)
        env.from_collection([("weir", 1)]).add_sink(sink)
        env.execute()

    with pytest.raises(InvalidJobError, match="cannot write exactly once") as error:
        run()
    assert str(error.value).splitlines()[-1].strip() == AT_LEAST_ONCE
    database.run("CREATE TABLE headrace_commits (writer text PRIMARY KEY, chunks bigint)")
    with pytest.raises(InvalidJobError, match="exactly once: permission denied"):
        run()
    sink.set_delivery_guarantee(DeliveryGuarantee.AT_LEAST_ONCE)
    run()
    assert database.run("SELECT * FROM t") == [("weir", 1)]


def test_sinks_beside_it_keep_the_ids_that_they_have_in_older_checkpoints(database, tmp_path):
    env = new_env()
    rows = env.from_collection([("weir", 1)])
    rows.add_sink(jdbc_sink(database, "INSERT INTO t VALUES (?, ?)"))
    rows.sink_to(file_sink(tmp_path))
    rows.print()
    assert [*operator_ids(env._nodes).values()][-2:] == ["sink:b5107da9:1", "sink:f1702f8c:2"]
