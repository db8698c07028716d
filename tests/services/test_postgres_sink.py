import pickle
import signal
import threading
import uuid
from collections import namedtuple
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal

import psycopg
import pytest

from headrace.common import Instant, Row, Types, WatermarkStrategy
from headrace.datastream.connectors import _pending
from headrace.datastream.connectors._postgres import markers
from headrace.datastream.connectors.postgres import PostgresSink
from headrace.errors import InvalidJobError, JobExecutionError, RestoreError
from support import striking
from support.jobs import new_env
from support.postgres_jobs import write
from support.sink_contexts import SomeContext

pytestmark = pytest.mark.postgres

Reading = namedtuple("Reading", "level site")


@dataclass
class Gauge:
    level: int
    site: str


@pytest.fixture
def readings(database):
    database.run("CREATE TABLE readings (site text, level int CHECK (level < 100))")
    return lambda: database.run("SELECT * FROM readings ORDER BY 1, 2")


@pytest.mark.parametrize(
    "record",
    [
        ("weir", 3),
        ["weir", 3],
        Row("weir", 3),
        Row(level=3, site="weir"),
        {"level": 3, "site": "weir"},
        Reading(3, "weir"),
        Gauge(3, "weir"),
    ],
    ids=repr,
)
def test_fields_find_their_columns_by_name_or_else_by_position(database, readings, record):
    write([record], PostgresSink(database.url, "readings"))
    write([record], PostgresSink(database.url, "readings", ["site", "level"]))
    assert readings() == [("weir", 3)] * 2


def test_columns_that_are_not_written_get_their_defaults(database):
    database.run("CREATE TABLE t (id serial, site text, at date DEFAULT '2024-01-31')")
    write(["weir"], PostgresSink(database.url, "t"))
    write(
        [Row("mill")], PostgresSink(database.jdbc_url, "t", **login()), Types.ROW([Types.STRING()])
    )
    write([{"site": "ford", "other": 1}], PostgresSink(database.url, "t", ["site"]))
    day = date(2024, 1, 31)
    assert database.run("SELECT * FROM t") == [(1, "weir", day), (2, "mill", day), (3, "ford", day)]


def login():
    from servers.postgres import PASSWORD, USER

    return {"user": USER, "password": PASSWORD}


def test_values_arrive_as_they_were(database):
    database.run(
        "CREATE TABLE t (a text, b bytea, c numeric, d timestamptz, e timestamptz, f jsonb, "
        "g jsonb, h text[], i float8, j uuid, k boolean, l text)"
    )
    text = "'); DROP TABLE t; -- \t\n\\.\n\\N %s $1 né 🌊"
    moment = datetime(2024, 1, 31, 12, 0, 0, 5000, UTC)
    same = text, b"\0\\\n\xff", Decimal("1.10"), moment
    rest = {"a": [text]}, [1, None], [text, None], float("inf"), uuid.uuid4(), True, None
    instant = Instant.of_epoch_milli(int(moment.timestamp() * 1000))
    write([(*same, instant, *rest)], PostgresSink(database.url, "t"))
    assert database.run("SELECT * FROM t") == [(*same, moment, *rest)]


def test_names_are_quoted(database):
    database.run(
        """CREATE SCHEMA "My.%s"; CREATE TABLE "My.%s"."a""; --" ("Key %s" int UNIQUE, "$1" int)"""
    )
    sink = PostgresSink(database.url, 'a"; --', schema="My.%s", upsert_key="Key %s")
    write([(1, 2), (1, 3)], sink)
    assert database.run('SELECT * FROM "My.%s"."a""; --"') == [(1, 3)]


def test_the_last_value_of_a_key_wins_within_a_batch_and_over_what_was_there(database):
    database.run("CREATE TABLE t (a int, b text, n int, note text, PRIMARY KEY (a, b))")
    database.run("INSERT INTO t VALUES (0, 'x', -1, 'kept')")
    records = [(n % 3, "x", n) for n in range(3000)]
    write(records, PostgresSink(database.url, "t", ["a", "b", "n"], upsert_key=["a", "b"]))
    assert database.run("SELECT a, n, note FROM t ORDER BY a") == [
        (0, 2997, "kept"),
        (1, 2998, None),
        (2, 2999, None),
    ]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["Readings"], {}, 'no table "Readings". Names are case-sensitive'),
        (["public.readings"], {}, "schema="),
        (["readings", ["site", "depth"]], {}, r"no column 'depth'.*\['site', 'level'\]"),
        (["readings"], {"upsert_key": "site"}, "no unique or exclusion constraint"),
        (["readings", ["level"]], {"upsert_key": "site"}, "'site' of 'readings' needs a value"),
        (["readings"], {"password": "wrong-secret"}, "password authentication failed"),
    ],
)
def test_a_mistake_stops_the_start(database, readings, arguments, options, message):
    with pytest.raises(InvalidJobError, match=message) as error:
        write([("weir", 3)], PostgresSink(database.url, *arguments, **options))
    assert "wrong-secret" not in str(error.value) and login()["password"] not in str(error.value)


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([("weir", 3), ("mill",)], "has 1 values"),
        ([("weir", 3, 4)], "do not fit"),
        ([(3, "weir")], "'level', of the type integer, cannot take str 'weir': it is not a number"),
        ([("we\0ir", 3)], "NUL"),
        ([(object(), 3)], "cannot adapt type 'object'"),
        ([{"site": "weir", "level": 3}, {"site": "mill"}], "no value for the column 'level'"),
        ([{"site": "weir"}, {"site": "mill", "level": 3}], "the first had only"),
    ],
)
def test_a_misfit_fails_before_it_is_in_a_checkpoint(
    database, readings, tmp_path, records, message
):
    settings = {"execution.checkpointing.dir": tmp_path}
    with pytest.raises(JobExecutionError, match=message):
        write(records, PostgresSink(database.url, "readings"), settings=settings)
    write([("ford", 1)], PostgresSink(database.url, "readings"), settings=settings)
    assert readings() == [("ford", 1)]


def test_a_refused_row_loses_nothing_and_can_be_set_aside(database, readings, tmp_path):
    settings = {"execution.checkpointing.dir": tmp_path}
    records = [("weir", n) for n in (1, 2, 100, 3, 4, 5, 200)]
    with pytest.raises(JobExecutionError, match=r"(?s)readings_level_check.*100.*rejects_table"):
        write(records, PostgresSink(database.url, "readings"), settings=settings)
    assert readings() == []

    write(records, PostgresSink(database.url, "readings", rejects_table="bad"), settings=settings)
    assert readings() == [("weir", n) for n in range(1, 6)]
    rejects = database.run("SELECT target, data, reason LIKE '%level_check%' FROM bad")
    assert rejects == [("readings", "weir\t100", True), ("readings", "weir\t200", True)]


def test_a_user_who_may_not_create_tables_is_told_what_is_needed(database, readings):
    user = "modest"
    database.run(f"CREATE USER {user} PASSWORD 'p'; GRANT INSERT ON readings TO {user}")
    database.run(f"GRANT USAGE ON SCHEMA public TO {user}")
    sink = PostgresSink(database.url, "readings", user=user, password="p")
    with pytest.raises(InvalidJobError, match="owner run") as error:
        write([("weir", 3)], sink)
    database.run(str(error.value).split("run: ")[1].split(";")[0])
    database.run(f"GRANT SELECT, INSERT, UPDATE ON headrace_commits TO {user}")
    write([("weir", 3)], sink)
    assert readings() == [("weir", 3)]


_JOB = """
from headrace.datastream.connectors._postgres.writer import PostgresWriter
from headrace.datastream.connectors.postgres import PostgresSink
from support.striking import PER_SPLIT, Strike, numbers

env, stream = numbers(Strike(PostgresWriter, "_publish"))
stream.sink_to(PostgresSink({url!r}, "log"))
stream.map(lambda n: (n // PER_SPLIT, n)).sink_to(PostgresSink({url!r}, "last", upsert_key="split"))
env.execute("job")
"""


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_kill_beside_the_commit_neither_loses_nor_doubles(shell, database, moment):
    database.run("CREATE TABLE log (n int); CREATE TABLE last (split int PRIMARY KEY, n int)")
    job = _JOB.format(url=database.url)
    striking.run(shell, job, 3, moment).ends(-signal.SIGKILL)
    saved = b"".join(f.read_bytes() for f in shell.folder.glob("checkpoints/**/*") if f.is_file())
    assert b"log" in saved and login()["password"].encode() not in saved

    assert "resuming" in striking.run(shell, job, 2).ends().err
    assert database.run("SELECT n FROM log ORDER BY n") == [(n,) for n in range(600)]
    assert database.run("SELECT n FROM last ORDER BY n") == [(199,), (399,), (599,)]
    assert database.run("SELECT * FROM pg_prepared_xacts") == []


def test_dropped_connections_cost_no_restart(database, diagnostics):
    database.run("CREATE TABLE log (n int, data bytea)")

    def drop(n):
        if n % 100 == 75 and n < 200:
            database.drop_connections()
        return n, b"\0"

    env = new_env({"restart-strategy.type": "none"}).enable_checkpointing(20)
    numbers = env.from_source(striking.Numbers(), WatermarkStrategy.no_watermarks(), "numbers")
    numbers.map(drop).sink_to(PostgresSink(database.url, "log"))
    env.execute()
    assert database.run("SELECT * FROM log ORDER BY n") == [(n, b"\0") for n in range(600)]
    assert "trying again" in diagnostics.text


class Writing:
    """A sink and its writer, driven by hand."""

    def __init__(self, database, folder=None, attempt=0):
        self.sink = PostgresSink(database.url, "readings")
        self.sink.check()
        self.context = SomeContext(folder, attempt)
        self.writer = self.sink.create_writer(self.context)

    def prepare(self, count):
        for n in range(count):
            self.writer.write((f"site {n:020}", 1), None)
            self.writer.flush()
        return self.writer.prepare_commit(1, False)[0]


@pytest.fixture
def writing(database, readings):
    made = []
    yield lambda *arguments: made.append(Writing(database, *arguments)) or made[-1]
    for each in made:
        each.writer.close()


def test_rivals_that_commit_the_same_output_write_it_once(writing, readings):
    first, *rivals = (writing(None, attempt) for attempt in range(4))
    prepared = first.prepare(5000)
    threads = [threading.Thread(target=w.sink.commit, args=[prepared]) for w in (first, *rivals)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(readings()) == 5000


def test_a_worker_that_falls_silent_in_a_commit_holds_up_no_other(
    database, writing, readings, monkeypatch
):
    prepared = writing().prepare(3)
    with closing(psycopg.connect(database.url, cursor_factory=psycopg.RawCursor)) as silent:
        with monkeypatch.context() as patch:
            patch.setitem(markers._LIMITS_ON_SILENCE, "idle_in_transaction_session_timeout", "200")
            assert markers.lock_marker(silent, "public", prepared["writer"]) == 0
        writing(None, 1).sink.commit(prepared)
    assert len(readings()) == 3


def test_a_lost_marker_or_lost_output_is_reported(database, writing):
    old = writing()
    _, second = old.prepare(1), old.prepare(1)
    with pytest.raises(RestoreError, match="has lost output"):
        writing(None, 1).sink.commit(second)
    database.run("DELETE FROM headrace_commits")
    with pytest.raises(RestoreError, match=r"no marker.*--drop-state"):
        writing(None, 2).sink.commit(second)


def test_large_output_waits_in_files_that_are_checked_and_cleared(
    writing, readings, tmp_path, monkeypatch
):
    monkeypatch.setattr(_pending, "CHUNK_BYTES", 50_000)
    old = writing(tmp_path)
    prepared = old.prepare(10_000)
    staged = sorted(tmp_path.iterdir())
    assert len(staged) > 2 and len(pickle.dumps(prepared)) < 100_000
    old.prepare(5000)  # for a checkpoint that never completes

    new, whole = writing(tmp_path, 1), staged[1].read_bytes()
    staged[1].write_bytes(whole[:-1])
    with pytest.raises(RestoreError, match=f"{staged[1]}.*damaged"):
        new.sink.commit(prepared)
    staged[1].write_bytes(whole)
    for _ in range(2):
        new.sink.commit(prepared)
    new.sink.abort_unfinished(new.context)
    assert len(readings()) == 10_000
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("odd", ["", "%s %", "a\tb", "a\nb", "a\rb", "\\N", "\\.", "né 🌊"])
def test_rows_that_are_spelled_together_arrive_as_they_were(database, odd):
    database.run("CREATE TABLE t (n serial, a text, b float8, c boolean, d text)")
    plain = [("x", 0.1, True, "y"), (None, float("-inf"), None, ""), ("z", 1e300, False, None)]
    records = [*plain * 3, (odd, 0.1, True, odd), ("x", 2, True, "y"), *plain]
    write(records, PostgresSink(database.url, "t"))
    assert database.run("SELECT a, b, c, d FROM t ORDER BY n") == records


def test_a_later_record_that_cannot_be_written_is_named(database, readings):
    with pytest.raises(JobExecutionError, match=r"cannot take .*'mi\\x00ll'.*NUL"):
        write([("weir", 3), ("mi\0ll", 4)], PostgresSink(database.url, "readings"))
    assert readings() == []


def test_rows_in_the_checkpoint_of_an_earlier_release_are_committed(database, writing, readings):
    sink = writing(None, 1).sink
    database.run("INSERT INTO headrace_commits VALUES ('old', 1)")
    target = "public", "readings", ["site", "level"], []
    chunks = [b"done\t0\n", b"\\\\D\\tweir\t3\n\\N\t4\n"]
    sink.commit({"writer": "old", "first": 0, "chunks": chunks, "target": target})
    assert readings() == [("\\D\tweir", 3), (None, 4)]
