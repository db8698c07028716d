"""Deletes, keys with NULLs, and rows that the server refuses in unusual ways."""

import os
import random

import pytest

from headrace.common import Row, RowKind, Types, WatermarkStrategy
from headrace.datastream.connectors.postgres import PostgresSink
from headrace.errors import InvalidJobError, JobExecutionError
from support.jobs import new_env, wait_until
from support.postgres_jobs import jdbc_sink, write
from support.silent_source import ThenSilent

pytestmark = pytest.mark.postgres

TRIPLE = Types.ROW([Types.STRING(), Types.INT(), Types.INT()])
UPSERT = "INSERT INTO t (a, b, n) VALUES (?, ?, ?) ON CONFLICT (a, b) DO UPDATE SET n = excluded.n"
CHECKPOINTS = {"execution.checkpointing.interval": "1 h"}


def keyed_sink(database, kind):
    if kind == "jdbc":
        return jdbc_sink(database, UPSERT, TRIPLE)
    return PostgresSink(database.url, "t", ["a", "b", "n"], upsert_key=["a", "b"])


@pytest.mark.parametrize("kind", ["postgres", "jdbc"])
def test_a_changelog_leaves_the_table_as_a_dict_would_be(database, kind):
    rng, model = random.Random(kind), {}
    # In a statement of the user's own, it is the index that says whether NULLs are equal.
    unique = "UNIQUE NULLS NOT DISTINCT" if kind == "jdbc" else "UNIQUE"
    database.run("CREATE DOMAIN amount AS int NOT NULL")
    database.run(f"CREATE TABLE t (a text, b int, n amount, {unique} (a, b))")
    for commit in range(6):
        changes = []
        for n in range(rng.choice([3, 60])):
            key = rng.choice(["x", "\\D", None]), rng.choice([1, 2, None])
            changes.append(Row.of_kind(change := rng.choice([*RowKind]), *key, n))
            if change in (RowKind.DELETE, RowKind.UPDATE_BEFORE):
                model.pop(key, None)
            else:
                model[key] = n
        write(changes, keyed_sink(database, kind), TRIPLE, CHECKPOINTS if commit % 2 else {})
        found = database.run("SELECT * FROM t")
        assert sorted(found, key=repr) == sorted([(*k, n) for k, n in model.items()], key=repr)


@pytest.mark.parametrize("kind", ["postgres", "jdbc"])
def test_an_update_keeps_the_other_columns_and_a_delete_does_not(database, kind):
    database.run("CREATE TABLE t (a text, b int, n int, note text, PRIMARY KEY (a, b))")
    database.run("INSERT INTO t SELECT 'x', b, 0, 'kept' FROM generate_series(1, 3) b")
    changes = [
        *[(RowKind.UPDATE_BEFORE, 1), (RowKind.UPDATE_AFTER, 1)],
        *[(RowKind.DELETE, 2), (RowKind.INSERT, 2)],
        *[(RowKind.UPDATE_BEFORE, 3), (RowKind.UPDATE_AFTER, 4)],
    ]
    rows = [Row.of_kind(change, "x", b, 1) for change, b in changes]
    write(rows, keyed_sink(database, kind), settings={"python.fn-execution.bundle.size": 1})
    found = database.run("SELECT b, n, note FROM t ORDER BY b")
    assert found == [(1, 1, "kept"), (2, 1, None), (4, 1, None)]


def test_a_delete_is_never_written_as_an_insert(database):
    database.run("CREATE TABLE t (site text, n int); INSERT INTO t VALUES ('weir', 1)")
    delete = [Row.of_kind(RowKind.DELETE, "weir", 1)]
    with pytest.raises(JobExecutionError, match="give the sink an upsert_key"):
        write(delete, PostgresSink(database.url, "t"))
    with pytest.raises(JobExecutionError, match="ON CONFLICT"):
        write(delete, jdbc_sink(database, "INSERT INTO t VALUES (?, ?)"))
    assert database.run("SELECT * FROM t") == [("weir", 1)]
    write(delete, jdbc_sink(database, "DELETE FROM t WHERE site = ? AND n = ?"))
    assert database.run("SELECT * FROM t") == []


@pytest.mark.parametrize("kind", ["append", "upsert", "jdbc"])
def test_no_row_blocks_a_commit_when_there_is_a_rejects_table(database, kind):
    database.run("""
        CREATE TABLE t (url text PRIMARY KEY, query tsquery);
        CREATE FUNCTION guard() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            ASSERT NEW.url <> 'assert';
            IF NEW.url ~ '^[0-9A-Z]{5}$' THEN RAISE 'no' USING ERRCODE = NEW.url; END IF;
            RETURN NEW;
        END $$;
        CREATE TRIGGER guard BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION guard()
    """)
    urls = os.urandom(2000).hex(), "a\0b", "\ud800", "assert", "U0001", "42501", "55000", "XX000"
    refused = [*((url, "a") for url in urls), ("syntax", "a & & b"), ("short",), (object(), "a")]
    if kind == "jdbc":
        row_type = Types.ROW([Types.STRING(), Types.STRING()])
        sink = jdbc_sink(database, "INSERT INTO t VALUES (?, ?)", row_type)
        sink.set_rejects_table("rejects")
    else:
        key = "url" if kind == "upsert" else None
        sink = PostgresSink(database.url, "t", upsert_key=key, rejects_table="rejects")
    write([("/a", "a"), *refused, ("/b", "b")], sink, settings=CHECKPOINTS)
    assert database.run("SELECT url FROM t ORDER BY url") == [("/a",), ("/b",)]
    rejects = database.run("SELECT data, reason FROM rejects")
    assert len(rejects) == len(refused)
    assert any(data == r"('a\x00b', 'a')" and "NUL" in reason for data, reason in rejects)


def test_a_row_that_the_databases_encoding_lacks_can_be_rejected(database):
    database.run("DROP DATABASE IF EXISTS latin")
    database.run("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    database.url = database.url.removesuffix("postgres") + "latin"
    database.run("CREATE TABLE t (site text)")
    write(["mühle", "🌊"], PostgresSink(database.url, "t", rejects_table="rejects"))
    assert database.run("SELECT * FROM t") == [("mühle",)]
    assert database.run("SELECT data FROM rejects") == [("\\U0001f30a",)]


def test_a_rejects_table_that_could_take_no_row_stops_the_start(database):
    database.run("CREATE TABLE t (site text); CREATE TABLE rejects (other int)")
    with pytest.raises(InvalidJobError, match='"target" of relation "rejects" does not exist'):
        write(["weir"], PostgresSink(database.url, "t", rejects_table="rejects"))


def test_a_fault_of_the_whole_table_rejects_no_row(database):
    database.run("CREATE TABLE t (site text UNIQUE)")
    env = new_env()
    sites = env.from_collection(["weir", "mill"])
    drop = "ALTER TABLE t DROP CONSTRAINT IF EXISTS t_site_key"
    sink = PostgresSink(database.url, "t", upsert_key="site", rejects_table="rejects")
    sites.map(lambda site: database.run(drop) or site).sink_to(sink)
    with pytest.raises(JobExecutionError, match="no unique or exclusion constraint"):
        env.execute()
    assert database.run("SELECT * FROM rejects") == []


@pytest.mark.parametrize("kind", ["postgres", "jdbc"])
def test_an_endless_job_without_checkpoints_writes_as_it_goes(database, start, kind):
    database.run("CREATE TABLE t (a text, b int, n int, PRIMARY KEY (a, b))")
    env = new_env()
    source = ThenSilent([Row("x", b, 1) for b in range(5)])
    rows = env.from_source(source, WatermarkStrategy.no_watermarks(), "rows")
    rows.sink_to(keyed_sink(database, kind))
    start(env)
    wait_until(lambda: len(database.run("SELECT * FROM t")) == 5)
