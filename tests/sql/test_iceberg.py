"""Catalogs of the type `iceberg`, on SQLite and a local folder."""

from datetime import datetime
from decimal import Decimal

import pytest
from pyiceberg.catalog import load_catalog

from headrace.errors import HeadraceError
from support.sql import new_tables, rows_of


@pytest.mark.thorough
def test_tables_are_created_written_and_found_again(tmp_path):
    def session():
        tables = new_tables()
        tables.execute_sql(f"""CREATE CATALOG lake WITH ('type' = 'iceberg',
            'catalog-impl' = 'org.apache.iceberg.jdbc.JdbcCatalog',
            'uri' = 'jdbc:sqlite:{tmp_path}/lake.db', 'warehouse' = '{tmp_path.as_uri()}')""")
        tables.execute_sql("CREATE DATABASE IF NOT EXISTS lake.weather")
        tables.execute_sql("USE lake.weather")
        return tables

    first, time = session(), "TIMESTAMP '2024-01-31 10:00:00'"
    first.execute_sql("""CREATE TABLE rain (site STRING, mm DECIMAL(4, 1), ts TIMESTAMP(3))
        PARTITIONED BY (site) WITH ('format-version' = '2', 'commit.retry.num-retries' = '7')""")
    first.execute_sql(f"INSERT INTO rain VALUES ('weir', 3.5, {time})").wait()
    second = session()
    second.execute_sql("INSERT INTO rain (site) VALUES ('mill')").wait()
    second.execute_sql("CREATE TABLE sites AS SELECT 'weir' AS site").wait()

    lake = load_catalog("lake", uri=f"sqlite:///{tmp_path}/lake.db", warehouse=tmp_path.as_uri())
    rain = lake.load_table("weather.rain")
    rows = sorted(tuple(each.values()) for each in rain.scan().to_arrow().to_pylist())
    assert rows == [("mill", None, None), ("weir", Decimal("3.5"), datetime(2024, 1, 31, 10))]
    assert (len(rain.spec().fields), rain.properties["commit.retry.num-retries"]) == (1, "7")
    assert lake.load_table("weather.sites").scan().to_arrow().to_pylist() == [{"site": "weir"}]
    for statement, message in [
        ("SELECT * FROM rain", "can only write"),
        ("INSERT INTO sites SELECT MAX(x) FROM (VALUES 'a') AS t (x)", "takes only new rows"),
        ("CREATE TABLE u (n INT) WITH ('write.upsert.enabled' = 'true')", "does not support"),
        ("CREATE VIEW v AS SELECT 1", "TEMPORARY"),
    ]:
        with pytest.raises(HeadraceError, match=message):
            second.execute_sql(statement)
    second.execute_sql("DROP TABLE sites")
    assert rows_of(first, "SHOW TABLES") == [("rain",)]
