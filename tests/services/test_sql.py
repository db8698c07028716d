"""SQL's connectors for Kafka and Postgres, against real servers."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from support.jobs import wait_until
from support.sql import new_tables, rows_of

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


@pytest.mark.kafka
def test_kafka_to_a_window_to_postgres_is_exact_through_kills(broker, database, shell, tmp_path):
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

    for attempt, parallelism in enumerate([1, 2, 1]):
        # Each kill leaves a window open. One partition is behind the other until it is written.
        seconds = range(max(attempt * 50 - 5, 0), attempt * 50 + 45)
        events = [json.dumps({"s": 1_700_000_000 + each}) for each in seconds]
        broker.write(topic, events, 0)
        job = shell.headrace("sql", "job.sql", f"-Dparallelism.default={parallelism}")
        wait_until(lambda: list((tmp_path / "checkpoints").rglob("_metadata")))
        broker.write(topic, events, 1)
        wait_until(lambda done=5 * attempt + 4, job=job: len(counts()) >= done or job.is_gone)
        job.kill()

    assert counts() == [20] * 14
