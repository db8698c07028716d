"""The look-up join against tables of Postgres and MariaDB."""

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
def url(request):
    server = request.getfixturevalue(request.param)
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


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [("land", "de", "needs a unique key"), ("id", "1", "convert the key"), ("age", 1, "age")],
)
def test_a_key_that_cannot_work_is_an_error(url, key, value, message):
    with pytest.raises(JobExecutionError, match=message):
        rows_for([value], DatabaseLookup(url, "customers", key))
