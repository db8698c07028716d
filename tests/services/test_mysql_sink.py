"""`MySqlSink`, and `JdbcSink` with a MySQL URL, against MariaDB."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import pytest

from headrace.common import Row, RowKind, Types
from headrace.datastream.connectors.base import DeliveryGuarantee
from headrace.datastream.connectors.jdbc import JdbcConnectionOptions, JdbcSink
from headrace.datastream.connectors.mysql import MySqlSink
from headrace.errors import HeadraceError
from servers.mariadb import PASSWORD, USER
from support.jobs import new_env
from support.killed_sinks import run_through_kills

pytestmark = pytest.mark.mysql

PAIR = Types.ROW_NAMED(["item", "amount"], [Types.STRING(), Types.INT()])
TOTALS = "CREATE TABLE totals (item varchar(30) PRIMARY KEY, amount int)"
CHANGES = [
    Row(item="tea", amount=1),
    Row(item="jam", amount=2),
    Row.of_kind(RowKind.UPDATE_BEFORE, item="tea", amount=1),
    Row.of_kind(RowKind.UPDATE_AFTER, item="tea", amount=3),
    Row.of_kind(RowKind.DELETE, item="jam", amount="not needed"),
]


@dataclass
class Sale:
    amount: int
    item: str


def write(records, sink):
    env = new_env()
    env.from_collection(records).sink_to(sink)
    env.execute()


def jdbc(mysql, sql, row_type=PAIR):
    login = JdbcConnectionOptions.JdbcConnectionOptionsBuilder().with_url(mysql.jdbc_url)
    return JdbcSink.sink(sql, row_type, login.with_user_name(USER).with_password(PASSWORD).build())


@pytest.mark.parametrize("record", [("tea", 2), Sale(2, "tea"), {"amount": 2, "item": "tea"}])
def test_a_record_finds_its_columns(mysql, record):
    mysql.run("CREATE TABLE sales (id serial, item text, amount int)")
    write([record, record], MySqlSink(mysql.url, "sales"))
    assert mysql.run("SELECT * FROM sales") == [(1, "tea", 2), (2, "tea", 2)]


@pytest.mark.parametrize(
    "make",
    [
        lambda db: MySqlSink(db.url, "totals", upsert_key="item"),
        lambda db: jdbc(db, "REPLACE INTO totals VALUES (?, ?)"),
        lambda db: jdbc(
            db,
            "INSERT INTO `totals` (ITEM, amount) VALUES (?,?) "
            "ON DUPLICATE KEY UPDATE amount = VALUES(amount)",
        ).set_delivery_guarantee(DeliveryGuarantee.AT_LEAST_ONCE),
    ],
)
def test_changes_update_and_delete(mysql, make):
    mysql.run(TOTALS)
    write(CHANGES, make(mysql))
    assert mysql.run("SELECT * FROM totals") == [("tea", 3)]


def test_a_statement_may_have_placeholders_anywhere_and_any_other_text(mysql):
    mysql.run(TOTALS)
    sql = """INSERT INTO totals VALUES (?, ?) -- is it new?
             ON DUPLICATE KEY UPDATE amount = amount % 100 + ?, item = concat(item, '?%s')"""
    three = Types.ROW([Types.STRING(), Types.INT(), Types.INT()])
    write([("tea", 101, 0), ("tea", 0, 5)], jdbc(mysql, sql, three))
    assert mysql.run("SELECT * FROM totals") == [("tea?%s", 6)]


def test_text_and_names_stay_data(mysql):
    mysql.run("CREATE TABLE `a``b %s?` (`c%``?` text)")
    texts = ["'); DROP TABLE x; -- \\", "%s ? \0 \x1a 🙂"]
    write(texts, MySqlSink(mysql.url, "a`b %s?"))
    assert mysql.run("SELECT * FROM `a``b %s?`") == [(text,) for text in texts]


@pytest.mark.parametrize(
    ("kind", "value", "stored"),
    [
        ("bigint unsigned", 2**64 - 1, 2**64 - 1),
        ("int", 3.0, 3),
        ("boolean", True, 1),
        ("decimal(5, 2)", 1.1, Decimal("1.10")),
        ("double(5, 2)", 1.25, 1.25),
        ("year", 2024, 2024),
        ("double", 0.1, 0.1),
        ("date", "2024-02-29", date(2024, 2, 29)),
        ("time(3)", time(1, 2, 3, 4000), timedelta(seconds=3723.004)),
        (
            "datetime",
            datetime(2024, 1, 1, 2, tzinfo=timezone(timedelta(hours=2))),
            datetime(2024, 1, 1),
        ),
        ("timestamp", datetime(2024, 1, 1, tzinfo=UTC), datetime(2024, 1, 1, 2)),
        ("blob", b"\0\xff'", b"\0\xff'"),
    ],
)
def test_a_value_arrives_exactly(mysql, kind, value, stored):
    mysql.run(f"CREATE TABLE t (v {kind} NULL)")
    write([(value,), (None,)], MySqlSink(mysql.url, "t"))
    assert mysql.run("SELECT * FROM t") == [(stored,), (None,)]


@pytest.mark.parametrize(
    ("kind", "value", "why"),
    [
        ("int", 1.5, "not a whole number"),
        ("tinyint", 128, "out of range"),
        ("int NOT NULL", None, "must have a value"),
        ("decimal(5, 2)", Decimal("1.005"), "decimal"),
        ("double", float("nan"), "no such number"),
        ("varchar(2)", "abc", "longer than 2"),
        ("text", object, "cannot take"),
        ("datetime", datetime(2024, 1, 1, 0, 0, 0, 500), "more digits"),
        ("double(5, 2)", 1.005, "more digits"),
        ("year", 24, "out of range"),
        ("enum('2', '1')", 1, "another type"),
        ("enum('a')", "b", "Data truncated"),
    ],
)
def test_a_value_that_would_be_changed_is_an_error(mysql, kind, value, why):
    mysql.run(f"CREATE TABLE t (v {kind})")
    with pytest.raises(HeadraceError, match=why):
        write([(value,)], MySqlSink(mysql.url, "t"))
    assert mysql.run("SELECT * FROM t") == []


def test_nulls_in_a_key_count_as_equal(mysql):
    mysql.run("CREATE TABLE t (a int, b int, n int, UNIQUE (a, b))")
    records = [(1, None, 1), (2, None, 2), (1, None, 3), (1, 1, 4)]
    for _ in range(2):
        write(records, MySqlSink(mysql.url, "t", upsert_key=["a", "b"]))
    assert mysql.run("SELECT * FROM t ORDER BY n") == records[1:]


def test_zero_is_a_value_even_in_a_column_that_counts_up(mysql):
    mysql.run("CREATE TABLE t (id serial, n int)")
    write([(0, 1), (0, 2), (None, 3)], MySqlSink(mysql.url, "t", upsert_key="id"))
    assert mysql.run("SELECT id = 0, n FROM t ORDER BY id") == [(1, 2), (0, 3)]


def test_rows_that_do_not_fit_can_be_kept_aside(mysql):
    mysql.run(TOTALS)
    records = [("tea", 1), ("tea", 2), ("jam", 1.5), ("oat", 3)]
    write(records, MySqlSink(mysql.url, "totals", rejects_table="rejects"))
    assert mysql.run("SELECT * FROM totals ORDER BY 2") == [("tea", 1), ("oat", 3)]
    assert sorted(mysql.run("SELECT data FROM rejects")) == [("('jam', 1.5)",), ("['tea', 2]",)]


@pytest.mark.parametrize(
    ("table", "named", "message"),
    [
        ("other (a int)", {}, "has no table 't'"),
        ("t (a int) ENGINE=MyISAM", {}, "has no transactions"),
        ("t (a int)", {"columns": ["b"]}, "no column 'b'"),
        ("t (a int)", {"upsert_key": "a"}, "no unique index"),
        (
            "t (a int UNIQUE, b int UNIQUE)",
            {"columns": ["a", "b"], "upsert_key": "a"},
            "another row",
        ),
        ("t (a text, UNIQUE (a(2)))", {"upsert_key": "a"}, "no unique index"),
        ("t (a int UNIQUE, b int AS (a % 2) STORED UNIQUE)", {"upsert_key": "a"}, "another row"),
        ("t (a int)", {"password": "hush"}, "Access denied"),
    ],
)
def test_what_would_go_wrong_later_is_refused_at_the_start(mysql, table, named, message):
    mysql.run(f"CREATE TABLE {table}")
    with pytest.raises(HeadraceError, match=message) as raised:
        write([(1,)], MySqlSink(mysql.url, "t", **named))
    assert "hush" not in str(raised.value)


def test_a_wrong_statement_is_refused_at_the_start(mysql):
    with pytest.raises(HeadraceError, match=r"shop\.nothing' doesn't exist"):
        write([], jdbc(mysql, "UPDATE nothing SET a = ? WHERE b = ?"))


def test_tls_is_not_given_up_in_silence(mysql):
    mysql.run(TOTALS)
    with pytest.raises(HeadraceError, match="SSL"):
        write([], MySqlSink(f"{mysql.url}?sslMode=REQUIRED", "totals"))


@pytest.mark.parametrize(
    "url", ["mysql://u:hu/sh@h/d", "mysql://h/d?password=hu&sh=1", "mysql://u:hush@h"]
)
def test_an_error_in_a_url_shows_no_password(url):
    with pytest.raises(HeadraceError) as raised:
        MySqlSink(url, "t")
    assert not {"hu", "sh", "hush"} & set(str(raised.value).replace("'", " ").split())


@pytest.mark.parametrize("kills", [4, pytest.param(30, marks=pytest.mark.exhaustive)])
def test_each_row_is_written_once_through_kills_and_a_crash_of_the_server(
    shell, mariadb, mysql, kills
):
    mysql.run("CREATE TABLE numbers (n int, rest int)")

    def crash(kill):
        if kill == 1:
            mariadb.stop()
            mariadb.start()

    expected = run_through_kills(
        shell,
        "from headrace.datastream.connectors.mysql import MySqlSink",
        f"MySqlSink({mysql.url!r}, 'numbers')",
        kills,
        lambda: mysql.run("SELECT count(*) FROM numbers")[0][0],
        crash,
    )
    assert mysql.run("SELECT * FROM numbers ORDER BY n") == expected
