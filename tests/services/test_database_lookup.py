"""The look-up join against tables of Postgres and MariaDB."""

from datetime import UTC, datetime
from pathlib import PurePosixPath

import pytest

from headrace.common import Row
from headrace.datastream import AsyncRetryStrategy
from headrace.datastream.connectors.database_lookup import DatabaseLookup
from headrace.errors import JobExecutionError
from support.jobs import collect, new_env


@pytest.fixture(
    params=[
        pytest.param("database", marks=pytest.mark.postgres),
        pytest.param("mysql", marks=pytest.mark.mysql),
    ]
)
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def url(server):
    server.run("CREATE TABLE customers (id int PRIMARY KEY, land varchar(9), name text)")
    server.run("INSERT INTO customers VALUES (1, 'de', 'Ann'), (2, 'de', 'O''Bo')")
    return server.url


def rows_for(keys, lookup):
    never = AsyncRetryStrategy.no_restart()
    pairs = (
        new_env().from_collection(keys).lookup_join(lambda k: k, lookup, how="left", retries=never)
    )
    return [row for _, row in collect(pairs)]


def test_a_key_finds_its_row(url):
    ann = Row(id=1, land="de", name="Ann")
    assert rows_for([1, 3, 1], DatabaseLookup(url, "customers", "id")) == [ann, None, ann]


def test_a_key_may_have_several_columns_and_any_text(url):
    lookup = DatabaseLookup(url, "customers", ["land", "name"], ["id"])
    assert rows_for([("de", "O'Bo"), ("%s", "') OR ('1'='1")], lookup) == [Row(id=2), None]


def test_a_key_of_fixed_width_is_found_without_its_padding(server, url):
    server.run("CREATE TABLE lands (code char(3) PRIMARY KEY, n int)")
    server.run("INSERT INTO lands VALUES ('de', 1)")
    assert rows_for(["de"], DatabaseLookup(url, "lands", "code", ["n"])) == [Row(n=1)]


def test_a_time_whose_zone_the_column_lacks_is_an_error(server, url):
    server.run("CREATE TABLE days (day timestamp PRIMARY KEY)")
    server.run("INSERT INTO days VALUES ('2024-01-01 00:00'), ('2024-01-01 02:00')")
    with pytest.raises(JobExecutionError, match="convert the key"):
        rows_for([datetime(2024, 1, 1, tzinfo=UTC)], DatabaseLookup(url, "days", "day"))


@pytest.mark.mysql
def test_an_objects_text_never_becomes_part_of_the_query(mysql):
    mysql.run("CREATE TABLE files (name varchar(9) PRIMARY KEY)")
    mysql.run("SET GLOBAL sql_mode = 'NO_BACKSLASH_ESCAPES'")
    try:
        with pytest.raises(JobExecutionError, match="MySQL cannot take"):
            rows_for([PurePosixPath("it's")], DatabaseLookup(mysql.url, "files", "name"))
    finally:
        mysql.run("SET GLOBAL sql_mode = ''")


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("land", "de", "needs a unique key"),
        ("id", "1", "convert the key"),
        ("age", 1, "age"),
        (["id", "land"], ("1", "de"), "convert the key"),
    ],
)
def test_a_key_that_cannot_work_is_an_error(url, key, value, message):
    with pytest.raises(JobExecutionError, match=message):
        rows_for([value], DatabaseLookup(url, "customers", key))
