"""Change capture from a real server."""

import random
import re
import threading
import time
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import psycopg
import pytest

from headrace._engine.harness.check import check_job
from headrace._engine.plan.planner import plan_job
from headrace.common import WatermarkStrategy
from headrace.datastream.connectors.postgres_cdc import PostgresCdcSource
from headrace.errors import HeadraceError
from support.jobs import new_env, wait_until
from support.scripted import QUICK_CHECKPOINTS, Ledger, WithTimestamp

pytestmark = pytest.mark.postgres

JOB = Path(__file__).parents[1] / "support" / "captured_copy_job.py"
REKEY = "ALTER TABLE items DROP CONSTRAINT items_pkey,"
LONG_TEXT = "SELECT string_agg(md5(n::text), '') FROM generate_series(1, 400) n"


class Capture:
    """A job that writes down the changes of `items`, and that can be stopped and run again."""

    def __init__(self, database, folder):
        self.database, self.folder, self.job = database, folder, None
        self.ledger, self.settings = Ledger(folder / "output"), {}

    def start(self, *columns, **named):
        folder = {"execution.checkpointing.dir": self.folder / "state"}
        env = new_env(QUICK_CHECKPOINTS | folder | self.settings)
        source = PostgresCdcSource(self.database.url, "items", *columns, slot="items", **named)
        changes = env.from_source(source, WatermarkStrategy.no_watermarks(), "items")
        changes.skip_bad_records().process(WithTimestamp()).sink_to(self.ledger)
        self.job = env.execute_async("capture")
        return self

    def stop(self):
        if self.job and not self.job.get_job_execution_result().done():
            self.job.cancel().result()

    def changes(self, count):
        self.ledger.wait_for(lambda records: len(records) >= count, self.job)
        return [(str(row.get_row_kind()), *row) for row, _ in self.ledger.records()]

    @contextmanager
    def failing(self, message):
        with pytest.raises(HeadraceError, match=message):
            yield
            self.job.get_job_execution_result().result()


@pytest.fixture
def capture(database, tmp_path):
    database.run("CREATE TABLE items (id int PRIMARY KEY, name text)")
    database.run("ALTER TABLE items REPLICA IDENTITY FULL; INSERT INTO items VALUES (1, 'tea')")
    capture = Capture(database, tmp_path)
    yield capture
    capture.stop()


def test_the_rows_come_first_and_then_each_change_with_its_kind_and_time(capture, database):
    capture.start().changes(1)
    database.run("INSERT INTO items VALUES (2, 'jam'); UPDATE items SET id = 3 WHERE id = 1")
    database.run("BEGIN; DELETE FROM items; ROLLBACK; DELETE FROM items WHERE id = 2")
    assert capture.changes(5) == [
        ("+I", 1, "tea"),
        ("+I", 2, "jam"),
        ("-U", 1, "tea"),
        ("+U", 3, "tea"),
        ("-D", 2, "jam"),
    ]
    first, *later = (timestamp for _, timestamp in capture.ledger.records())
    assert first == 0
    assert all(abs(each / 1000 - time.time()) < 600 for each in later)


def test_values_are_the_same_in_the_snapshot_and_in_the_log(capture, database):
    database.run("""
        ALTER DATABASE postgres SET DateStyle = German; CREATE DOMAIN cents AS bigint;
        ALTER TABLE items ADD price numeric, ADD at timestamptz, ADD tags text[], ADD doc jsonb,
            ADD raw bytea, ADD paid cents, ADD twice int GENERATED ALWAYS AS (2 * id) STORED;
        UPDATE items SET name = 'é''s', price = 1.10, at = '2024-01-02 03:04+00', tags = '{a,NULL}',
            doc = '{"a": 1}', raw = '\\x00ff', paid = 7
    """)
    try:
        capture.start().changes(1)
        database.run("UPDATE items SET id = 1")
        at = datetime(2024, 1, 2, 3, 4, tzinfo=UTC)
        values = 1, "é's", Decimal("1.10"), at, ["a", None], {"a": 1}, b"\0\xff", 7
        assert capture.changes(3) == [(kind, *values) for kind in ("+I", "-U", "+U")]
    finally:
        database.run("ALTER DATABASE postgres RESET DateStyle")


def test_a_value_that_python_cannot_hold_is_a_bad_record(capture, database):
    database.run("ALTER TABLE items ADD until date DEFAULT 'infinity'")
    database.run("INSERT INTO items VALUES (2, 'jam', NULL)")
    assert capture.start().changes(1) == [("+I", 2, "jam", None)]


@pytest.mark.parametrize("identity", ["FULL", "DEFAULT"])
def test_a_long_value_that_an_update_leaves_alone_is_kept(capture, database, identity):
    database.run(f"UPDATE items SET name = ({LONG_TEXT})")
    [(_, _, text)] = capture.start().changes(1)
    database.run(f"ALTER TABLE items REPLICA IDENTITY {identity}; UPDATE items SET id = 2")
    assert len(text) == 12_800
    assert capture.changes(3)[-1] == ("+U", 2, text)


def test_a_table_of_short_values_needs_only_its_key_in_the_log(capture, database):
    database.run("DROP TABLE items; CREATE TABLE items (id int PRIMARY KEY, n int)")
    database.run("INSERT INTO items VALUES (1, 1)")
    capture.start().changes(1)
    database.run("UPDATE items SET n = 2; DELETE FROM items")
    assert capture.changes(3) == [("+I", 1, 1), ("+U", 1, 2), ("-D", 1, None)]


def test_a_partitioned_table_is_one_table(capture, database):
    database.run("""
        DROP TABLE items; CREATE TABLE items (id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF items FOR VALUES FROM (0) TO (9); INSERT INTO items VALUES (1)
    """)
    capture.start().changes(1)
    database.run("INSERT INTO low VALUES (2)")
    assert capture.changes(2) == [("+I", 1), ("+I", 2)]


def test_a_partitions_long_value_is_the_one_that_the_row_had_at_the_time(capture, database):
    database.run(f"""
        DROP TABLE items;
        CREATE TABLE items (id int PRIMARY KEY, name text) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF items FOR VALUES FROM (0) TO (9);
        ALTER TABLE low REPLICA IDENTITY FULL; INSERT INTO items VALUES (1, ({LONG_TEXT}))
    """)
    [(_, _, text)] = capture.start().changes(1)
    database.run("UPDATE items SET id = 2; UPDATE items SET name = 'jam'")
    assert capture.changes(5)[2] == ("+U", 2, text)


def test_a_publication_may_have_any_name(capture, database):
    capture.start(publication='it\'s \\ "odd", too').changes(1)
    database.run("INSERT INTO items VALUES (2, 'jam')")
    assert capture.changes(2)[-1] == ("+I", 2, "jam")


def test_a_table_that_is_replaced_stops_the_running_job(capture, database):
    capture.start().changes(1)
    database.run("INSERT INTO items VALUES (2, 'jam')")
    capture.changes(2)
    with capture.failing("it was made anew"):
        database.run("DROP TABLE items; CREATE TABLE items (id int PRIMARY KEY)")


@pytest.mark.parametrize(("columns", "added"), [(None, (2, "jam", 5)), (["name"], ("jam",))])
def test_an_added_column_appears_unless_columns_are_named(capture, database, columns, added):
    capture.start(columns).changes(1)
    database.run("ALTER TABLE items ADD stock int; INSERT INTO items VALUES (2, 'jam', 5)")
    assert capture.changes(2)[-1] == ("+I", *added)


def test_a_named_column_that_is_dropped_stops_the_job(capture, database):
    capture.start(["name"]).changes(1)
    with capture.failing("has no column 'name'"):
        database.run("ALTER TABLE items DROP name; INSERT INTO items VALUES (2)")


def test_a_truncation_stops_the_job_once_all_before_it_is_committed(capture, database):
    capture.start().changes(1)
    with capture.failing("was truncated.*skip_truncations=True"):
        database.run("INSERT INTO items VALUES (2); TRUNCATE items; INSERT INTO items VALUES (3)")
    assert len(capture.ledger.records()) == 2
    assert [row[1] for row in capture.start(skip_truncations=True).changes(3)] == [1, 2, 3]


def test_each_catch_up_run_goes_on_where_the_last_one_ended(capture, database):
    capture.settings = {"execution.catch-up": True}
    for number in (2, 3):
        database.run(f"INSERT INTO items VALUES ({number})")
        capture.start().job.get_job_execution_result().result()
        assert [row.id for row, _ in capture.ledger.records()] == [*range(1, number + 1)]


def test_a_check_of_an_edited_job_sees_its_keys_and_leaves_no_slot(capture, database, tmp_path):
    def job(key_of, *slots):
        env = new_env({"execution.checkpointing.dir": tmp_path, "execution.catch-up": True})
        first, *others = (
            env.from_source(
                PostgresCdcSource(database.url, "items", slot=slot),
                WatermarkStrategy.no_watermarks(),
                slot,
            ).uid(slot)
            for slot in slots
        )
        rows = first.union(*others) if others else first
        rows.key_by(key_of).reduce(lambda _, row: row).uid("latest").print()
        return env

    job(lambda row: row.id, "items").execute("job")
    edited = job(lambda row: row.name, "items", "more")
    assert check_job(plan_job("job", edited._nodes, edited._settings)[0]).is_refused
    assert database.run("SELECT slot_name FROM pg_replication_slots") == [("items",)]
    assert database.run("SELECT pubname FROM pg_publication") == [("items",)]


def test_the_slot_advances_while_the_table_is_quiet(capture, database):
    capture.start().changes(1)
    database.run("CREATE TABLE other AS SELECT generate_series(1, 1000)")
    [(lsn,)] = database.run("SELECT pg_current_wal_lsn()")
    has_passed = f"SELECT 1 FROM pg_replication_slots WHERE confirmed_flush_lsn >= '{lsn}'"
    wait_until(lambda: time.sleep(0.05) or database.run(has_passed))


def test_the_slot_stays_until_a_checkpoint_completes(database, capture, tmp_path):
    env = new_env({"execution.checkpointing.interval": "1 h"})
    source = PostgresCdcSource(database.url, "items", slot="items")
    rows = env.from_source(source, WatermarkStrategy.no_watermarks(), "items")
    rows.map(lambda row: (tmp_path / row.name).touch())
    capture.job = env.execute_async()
    wait_until((tmp_path / "tea").exists)
    confirmed = "SELECT confirmed_flush_lsn FROM pg_replication_slots"
    before = database.run(confirmed)
    database.run("INSERT INTO items VALUES (2, 'jam')")
    wait_until((tmp_path / "jam").exists)
    time.sleep(1.2)  # the source reports to the server each second
    assert database.run(confirmed) == before


@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        ("SELECT pg_drop_replication_slot('items')", "the slot 'items' is gone"),
        ("SELECT pg_replication_slot_advance('items', pg_current_wal_lsn())", "has moved past"),
        ("ALTER PUBLICATION items DROP TABLE items", "every change"),
        ("DROP PUBLICATION items", 'the publication "items" is gone'),
        ("DROP TABLE items; CREATE TABLE items (id int PRIMARY KEY)", "it was made anew"),
    ],
)
def test_a_resume_that_would_miss_changes_is_refused(capture, database, mishap, message):
    capture.start().changes(1)
    capture.stop()
    wait_until(lambda: database.run("SELECT active FROM pg_replication_slots") == [(False,)])
    database.run("INSERT INTO items VALUES (2, 'jam')")
    database.run(mishap)
    with capture.failing(message):
        capture.start()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("ALTER TABLE items REPLICA IDENTITY DEFAULT", "ALTER TABLE items REPLICA IDENTITY FULL;"),
        ("ALTER TABLE items DROP CONSTRAINT items_pkey", "needs a primary key"),
        (f"{REKEY} ADD PRIMARY KEY (id) DEFERRABLE", "not DEFERRABLE"),
        (f"{REKEY} ADD k int GENERATED ALWAYS AS (-id) STORED PRIMARY KEY", "generated column 'k'"),
        ("CREATE PUBLICATION items FOR TABLE items WITH (publish = 'insert')", "every change"),
        ("CREATE PUBLICATION items FOR TABLE items WHERE (id > 0)", "every change"),
    ],
)
def test_a_table_that_is_not_set_up_is_refused(capture, database, change, message):
    database.run(change)
    with capture.failing(message):
        capture.start()


def test_a_server_that_is_not_set_up_is_refused(capture, postgres):
    try:
        postgres.stop()
        postgres.wal_level = "replica"
        postgres.start()
        with capture.failing("ALTER SYSTEM SET wal_level = logical"):
            capture.start()
    finally:
        postgres.stop()
        del postgres.wal_level
        postgres.start()


def test_a_user_who_may_not_replicate_is_told(capture, database):
    database.run("DROP ROLE IF EXISTS reader; CREATE ROLE reader LOGIN PASSWORD 'x'")
    database.run("CREATE PUBLICATION items FOR TABLE items; GRANT USAGE ON SCHEMA public TO reader")
    try:
        with capture.failing('ALTER ROLE "reader" REPLICATION'):
            capture.start(user="reader", password="x")
    finally:
        database.run("DROP OWNED BY reader; DROP ROLE reader")


def write_at_random(url, stop, seed, names):
    """Each write gives its row a new version. Some change the key, and some roll back."""
    rng = random.Random(seed)
    statements = [
        "INSERT INTO accounts VALUES (%(a)s, nextval('versions')) ON CONFLICT DO NOTHING",
        "UPDATE accounts SET version = nextval('versions') WHERE name = %(a)s",
        "UPDATE accounts SET version = nextval('versions'), name = %(b)s WHERE name = %(a)s",
        "DELETE FROM accounts WHERE name = %(a)s",
    ]
    with psycopg.connect(url) as connection:
        while not stop.wait(0.01):
            try:
                for statement in rng.choices(statements, k=rng.randint(1, 6)):
                    connection.execute(statement, {"a": rng.choice(names), "b": rng.choice(names)})
                stop.wait(rng.choice([0, 0, 0.05]))
                connection.commit()
            except (psycopg.IntegrityError, psycopg.errors.DeadlockDetected):
                connection.rollback()


@pytest.mark.parametrize("kills", [5, pytest.param(30, marks=pytest.mark.exhaustive)])
def test_a_copy_equals_its_source_after_kills_under_concurrent_writes(shell, database, kills):
    rng, rows = random.Random(kills), 300 * kills
    names = [f"{rng.choice('aAbBé')}{n}" for n in range(2 * rows)]
    database.run("""
        CREATE TABLE accounts (name text COLLATE "en-x-icu" PRIMARY KEY, version bigint);
        ALTER TABLE accounts REPLICA IDENTITY FULL; CREATE SEQUENCE versions;
        CREATE TABLE copy (name text PRIMARY KEY, version bigint);
        CREATE TABLE log (kind text, name text, version bigint)
    """)
    database.run("INSERT INTO accounts SELECT unnest(%s::text[]), 0", names[:rows])
    stop = threading.Event()
    writers = [
        threading.Thread(target=write_at_random, args=[database.url, stop, seed, names])
        for seed in range(2)
    ]

    def start():
        settings = "execution.checkpointing.interval=100ms", "execution.checkpointing.dir=state"
        parallelism = f"-Dparallelism.default={rng.choice([1, 1, 2])}"
        return shell.headrace(
            "run", *(f"-D{each}" for each in settings), parallelism, JOB, database.url
        )

    def count(where="true"):
        return database.run(f"SELECT count(*) FROM log WHERE {where}")[0][0]

    during_snapshot = 0
    try:
        for writer in writers:
            writer.start()
        for kill in range(kills):
            job, before = start(), count()
            job.until(lambda: time.sleep(0.02) or count() > before)  # noqa: B023
            if kill > kills // 2:
                job.until(lambda: time.sleep(0.05) or count("kind <> 'INSERT'"))
            time.sleep(rng.uniform(0, 0.2))
            job.kill()
            during_snapshot += not count("kind <> 'INSERT'")
    finally:
        stop.set()
        for writer in writers:
            writer.join()
    database.run("INSERT INTO accounts VALUES ('the end', -1)")
    ended = "SELECT 1 FROM copy WHERE version = -1"
    start().until(lambda: time.sleep(0.1) or (count("version = -1") and database.run(ended)))

    source = sorted(database.run("SELECT * FROM accounts"))
    wait_until(lambda: sorted(database.run("SELECT * FROM copy")) == source)
    # A gap or a repeat would leave a row that was added and taken back unequally often.
    balance = Counter()
    for kind, *row in database.run("SELECT * FROM log"):
        balance[tuple(row)] += 1 if kind in ("INSERT", "UPDATE_AFTER") else -1
    assert {row: n for row, n in balance.items() if n} == dict.fromkeys(source, 1)
    assert 2 <= during_snapshot < kills


def test_the_manuals_example_runs(shell, database):
    page = (Path(__file__).parents[2] / "docs" / "change-capture.md").read_text()
    database.run(re.search(r"```sql\n(.*?)```", page, re.DOTALL)[1])
    script = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    job = shell.python("-c", re.sub('postgresql://[^"]+', database.url, script))
    job.until(lambda: time.sleep(0.1) or database.run("SELECT * FROM mirror") == [(1, "Ann")])
    database.run("UPDATE customers SET name = 'Anna'")
    job.until(lambda: time.sleep(0.1) or database.run("SELECT * FROM mirror") == [(1, "Anna")])
