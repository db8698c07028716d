"""SQL's connectors for Kafka, Postgres and MySQL, against real servers."""

import json
import random
import time
from datetime import UTC, datetime
from datetime import time as time_of_day
from decimal import Decimal
from urllib.parse import urlsplit

import pytest

from headrace.errors import HeadraceError
from support.jobs import wait_until
from support.sql import final_rows, new_tables, rows_of

QUOTED = '"Odd""Name"'


def kafka(broker, topic, connector="kafka", **more):
    options = {
        "connector": connector,
        "topic": topic,
        "properties.bootstrap.servers": broker.address,
    }
    options |= {"scan.startup.mode": "earliest-offset", "scan.bounded.mode": "latest-offset"}
    options |= {key.replace("_", "."): value for key, value in more.items()}
    return f"WITH ({', '.join(f'{key!r} = {value!r}' for key, value in options.items())})"


def jdbc(database, table):
    user, password = database.url.split("//")[1].split("@")[0].split(":")
    return f"""WITH ('connector' = 'jdbc', 'url' = '{database.jdbc_url}', 'table-name' = '{table}',
        'username' = '{user}', 'password' = '{password}', 'driver' = 'org.postgresql.Driver')"""


@pytest.mark.postgres
def test_postgres_is_written_scanned_and_looked_up(database):
    database.run("""CREATE TABLE items (id int PRIMARY KEY, name text, price numeric(6, 2),
        seen timestamptz DEFAULT '2024-01-01 00:00+00'); CREATE TABLE "Odd""Name" (n bigint)""")
    tables = new_tables(sales=["id name", (1, "tea"), (2, "it's"), (1, "tea"), (3, "x"), (3, "x")])
    tables.execute_sql(f"""CREATE TABLE items (id INT PRIMARY KEY NOT ENFORCED, Name STRING,
        price DECIMAL(6, 2), seen TIMESTAMP_LTZ(3)) {jdbc(database, "public.items")}""")
    tables.execute_sql(f"CREATE TABLE log (n BIGINT) {jdbc(database, QUOTED)}")

    tables.execute_sql("""EXECUTE STATEMENT SET BEGIN
        INSERT INTO items (id, Name, price) SELECT id, MAX(name), COUNT(*) * 1.5 FROM sales
        GROUP BY id HAVING id < 3 OR COUNT(*) < 2;
        INSERT INTO log SELECT id FROM sales WHERE id > 1;
    END""").wait()

    seen = datetime(2024, 1, 1, tzinfo=UTC)
    expected = [(1, "tea", Decimal("3.00"), seen), (2, "it's", Decimal("1.50"), seen)]
    assert rows_of(tables, "SELECT * FROM items") == expected
    assert rows_of(tables, "SELECT * FROM log") == [(2,), (3,), (3,)]
    query = """SELECT DISTINCT s.id, price FROM (SELECT *, PROCTIME() AS t FROM sales) s
        LEFT JOIN items FOR SYSTEM_TIME AS OF s.t AS i ON s.id = i.id AND s.name = i.Name"""
    assert rows_of(tables, query) == [(1, Decimal(3)), (2, Decimal("1.5")), (3, None)]


@pytest.mark.mysql
def test_mysql_is_written_scanned_and_looked_up(mysql):
    mysql.run("""CREATE TABLE items (id int PRIMARY KEY, Name text, price decimal(6, 2),
        seen timestamp DEFAULT '2024-01-01', opens time DEFAULT '08:30', ok bool DEFAULT 1)""")
    mysql.run("CREATE TABLE `100%` (n bigint)")
    sales = ["id name", (1, "tea"), (2, "it's"), (1, "tea"), (3, "x"), (3, "x")]
    tables = new_tables({"table.local-time-zone": "Asia/Tokyo"}, sales=sales)
    tables.execute_sql(f"""CREATE TABLE items (id INT PRIMARY KEY NOT ENFORCED, Name STRING,
        price DECIMAL(6, 2), seen TIMESTAMP_LTZ(3), opens TIME, ok BOOLEAN)
        {jdbc(mysql, "items")}""")
    tables.execute_sql(f"CREATE TABLE log (n BIGINT) {jdbc(mysql, '100%')}")

    tables.execute_sql("""EXECUTE STATEMENT SET BEGIN
        INSERT INTO items (id, Name, price) SELECT id, MAX(name), COUNT(*) * 1.5 FROM sales
        GROUP BY id HAVING id < 3 OR COUNT(*) < 2;
        INSERT INTO log SELECT id FROM sales WHERE id > 1;
    END""").wait()
    mysql.run("UPDATE items SET seen = FROM_UNIXTIME(1704067200)")

    rest = datetime(2024, 1, 1, tzinfo=UTC), time_of_day(8, 30), True
    expected = [(1, "tea", Decimal("3.00"), *rest), (2, "it's", Decimal("1.50"), *rest)]
    assert rows_of(tables, "SELECT * FROM items") == expected
    assert rows_of(tables, "SELECT * FROM log") == [(2,), (3,), (3,)]
    query = """SELECT DISTINCT s.id, price FROM (SELECT *, PROCTIME() AS t FROM sales) s
        LEFT JOIN items FOR SYSTEM_TIME AS OF s.t AS i ON s.id = i.id AND s.name = i.Name"""
    assert rows_of(tables, query) == [(1, Decimal(3)), (2, Decimal("1.5")), (3, None)]


def captured(database, table, mode="all"):
    url = urlsplit(database.url)
    return f"""WITH ('connector' = 'postgres-cdc', 'hostname' = '{url.hostname}',
        'port' = '{url.port}', 'username' = '{url.username}', 'password' = '{url.password}',
        'database-name' = '{url.path[1:]}', 'schema-name' = 'public', 'table-name' = '{table}',
        'slot.name' = '{table}', 'changelog-mode' = '{mode}')"""


@pytest.fixture
def slots(database):
    """The database, whose replication slots are dropped afterwards."""
    yield database
    wait_until(lambda: not database.run("SELECT 1 FROM pg_replication_slots WHERE active"))
    database.run("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")


@pytest.mark.postgres
def test_a_table_without_old_rows_in_its_log_is_captured_only_as_upserts(slots):
    slots.run(
        "CREATE TABLE stock (id int PRIMARY KEY, n int); INSERT INTO stock VALUES (1, 5), (2, 7)"
    )
    tables = new_tables(
        {"execution.checkpointing.interval": "100 ms", "restart-strategy.type": "none"}
    )
    columns = "id INT PRIMARY KEY NOT ENFORCED, n INT NOT NULL"
    tables.execute_sql(f"CREATE TABLE whole ({columns}) {captured(slots, 'stock')}")
    tables.execute_sql(f"""CREATE TABLE stock ({columns}, ts TIMESTAMP_LTZ(3) METADATA FROM 'op_ts')
        {captured(slots, "stock", "upsert")}""")

    with pytest.raises(HeadraceError, match="ALTER TABLE stock REPLICA IDENTITY FULL"):
        rows_of(tables, "SELECT * FROM whole")

    seen = []
    with tables.execute_sql("SELECT SUM(n), YEAR(MIN(ts)) > 1970 FROM stock").collect() as changes:
        for change in changes:
            seen.append(change)
            if (str(change.get_row_kind()), change[0]) == ("+U", 12):
                slots.run("UPDATE stock SET n = 100 WHERE id = 1; DELETE FROM stock WHERE id = 2")
            if final_rows(seen) == [(100, True)]:
                break
    assert final_rows(seen) == [(100, True)]


@pytest.mark.kafka
@pytest.mark.parametrize("name", ["json", "csv", "avro"])
def test_messages_have_keys_and_metadata(broker, name):
    tables, topic = new_tables(), broker.new_topic()
    options = kafka(broker, topic, key_format="raw", key_fields="k", value_format=name)
    tables.execute_sql(f"""CREATE TABLE t (k STRING, d DECIMAL(5, 2), ts TIMESTAMP(3),
        headers MAP<STRING, BYTES> METADATA, o BIGINT METADATA FROM 'offset' VIRTUAL) {options}""")
    options = kafka(broker, topic, format=name)
    tables.execute_sql(f"CREATE TABLE plain (k STRING, d DECIMAL(5, 2), ts TIMESTAMP(3)) {options}")

    values = "'a', 1.5, TIMESTAMP '2024-01-31 10:00:00.25'"
    tables.execute_sql(f"INSERT INTO t VALUES ({values}, MAP['h', x'01'])").wait()
    tables.execute_sql(f"INSERT INTO plain VALUES ({values})").wait()

    row = "a", Decimal("1.5"), datetime(2024, 1, 31, 10, 0, 0, 250000)
    assert [each.key() for each in broker.messages(topic)] == [b"a", None]
    assert rows_of(tables, "SELECT * FROM t") == [(*row, {"h": b"\x01"}, 0), (*row, {}, 1)]
    assert rows_of(tables, "SELECT * FROM plain") == [row, row]


@pytest.mark.kafka
def test_captured_changes_are_joined_and_become_upserts(broker):
    def change(op, before=None, after=None):
        rows = (row and dict(zip(("id", "city"), row, strict=True)) for row in (before, after))
        return json.dumps(dict(zip(("before", "after"), rows, strict=True), op=op))

    tables = new_tables(cities=["city country", ("Oslo", "NO"), ("Rome", "IT")])
    changes, out = broker.new_topic(), broker.new_topic(2)
    created = [change("c", after=(n, "Oslo")) for n in (1, 2, 3)]
    broker.write(
        changes, [*created, change("u", (1, "Oslo"), (1, "Rome")), change("d", (2, "Oslo")), None]
    )
    options = kafka(broker, changes, format="debezium-json")
    tables.execute_sql(f"CREATE TABLE people (id INT, city STRING) {options}")
    options = kafka(broker, out, "upsert-kafka", key_format="json", value_format="json")
    tables.execute_sql(
        f"CREATE TABLE homes (id INT PRIMARY KEY NOT ENFORCED, country STRING NOT NULL) {options}"
    )

    tables.execute_sql(
        "INSERT INTO homes SELECT id, country FROM people JOIN cities USING (city)"
    ).wait()

    assert rows_of(tables, "SELECT * FROM homes") == [(1, "IT"), (3, "NO")]


KILLS = [2, pytest.param(20, marks=pytest.mark.exhaustive)]


@pytest.mark.kafka
@pytest.mark.parametrize("kills", KILLS)
def test_kafka_to_a_window_to_postgres_is_exact_through_kills(
    broker, database, shell, tmp_path, kills
):
    topic = broker.new_topic(2)
    database.run("CREATE TABLE totals (start timestamp, n bigint)")
    source = kafka(broker, topic, format="json").replace("latest-offset", "unbounded")
    (tmp_path / "job.sql").write_text(f"""
        SET 'execution.checkpointing.interval' = '100 ms';
        SET 'execution.checkpointing.dir' = 'checkpoints';
        CREATE TABLE events (s BIGINT, ts AS TO_TIMESTAMP_LTZ(s, 0), WATERMARK FOR ts AS ts)
        {source};
        CREATE TABLE totals (`start` TIMESTAMP(3), n BIGINT) {jdbc(database, "totals")};
        INSERT INTO totals SELECT window_start, COUNT(*)
        FROM TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '10' SECOND)
        GROUP BY window_start, window_end""")

    def counts():
        return [n for (n,) in database.run("SELECT n FROM totals")]

    for attempt in range(kills + 1):
        # Each kill leaves a window open. One partition is behind the other until it is written.
        seconds = range(max(attempt * 50 - 5, 0), attempt * 50 + 45)
        events = [json.dumps({"s": 1_700_000_000 + each}) for each in seconds]
        broker.write(topic, events, 0)
        job = shell.headrace("sql", "job.sql", f"-Dparallelism.default={1 + attempt % 2}")
        wait_until(lambda: list((tmp_path / "checkpoints").rglob("_metadata")))
        broker.write(topic, events, 1)
        wait_until(lambda done=5 * attempt + 4, job=job: len(counts()) >= done or job.is_gone)
        job.kill()

    assert counts() == [20] * (5 * kills + 4)


@pytest.mark.kafka
@pytest.mark.parametrize("kills", KILLS)
def test_change_capture_to_a_join_to_upsert_kafka_is_exact_through_kills(
    broker, slots, shell, tmp_path, kills
):
    topic, rng = broker.new_topic(2), random.Random(kills)
    for name in "people", "cities":
        slots.run(f"""CREATE TABLE {name} (id int PRIMARY KEY, ref int);
            ALTER TABLE {name} REPLICA IDENTITY FULL;
            INSERT INTO {name} SELECT n, n % 10 FROM generate_series(0, 29) n""")
    sink = kafka(broker, topic, "upsert-kafka", key_format="json", value_format="json")
    (tmp_path / "job.sql").write_text(f"""
        SET 'execution.checkpointing.interval' = '100 ms';
        SET 'execution.checkpointing.dir' = 'checkpoints';
        CREATE TABLE people (id INT, `ref` INT) {captured(slots, "people")};
        CREATE TABLE cities (id INT, `ref` INT) {captured(slots, "cities")};
        CREATE TABLE homes (id INT PRIMARY KEY NOT ENFORCED, country INT) {sink};
        INSERT INTO homes SELECT p.id, c.`ref` FROM people p JOIN cities c ON p.`ref` = c.id""")

    def change():
        table, key, ref = rng.choice(["people", "cities"]), rng.randrange(30), rng.randrange(30)
        upsert = (
            f"INSERT INTO {table} VALUES ({key}, {ref}) ON CONFLICT (id) DO UPDATE SET ref = {ref}"
        )
        slots.run(upsert if rng.random() < 0.8 else f"DELETE FROM {table} WHERE id = {key}")

    def written():
        """Also checks that no change is doubled: a key is deleted only while it is there."""
        rows = {}
        for message in broker.messages(topic):
            key = json.loads(message.key())["id"]
            if message.value() is None:
                del rows[key]
            else:
                rows[key] = json.loads(message.value())["country"]
        return rows

    def start(attempt):
        return shell.headrace("sql", "job.sql", f"-Dparallelism.default={1 + attempt % 2}")

    def add_marker(job, number):
        """A person whose row shows that the job has committed what came before."""
        slots.run(
            f"INSERT INTO cities VALUES ({number}, 0); "
            f"INSERT INTO people VALUES ({number}, {number})"
        )
        job.until(lambda: change() or number in written())

    for attempt in range(kills):
        add_marker(job := start(attempt), 100 + attempt)
        for _ in range(rng.randrange(5, 40)):
            change()
            time.sleep(0.005)
        job.kill()

    add_marker(job := start(kills), 99)
    expected = dict(slots.run("SELECT p.id, c.ref FROM people p JOIN cities c ON p.ref = c.id"))
    job.until(lambda: written() == expected)
    job.kill()
    assert written() == expected
