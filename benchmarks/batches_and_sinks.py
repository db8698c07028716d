"""`map_batches`, `MySqlSink` and `IcebergSink`, each beside a bare loop over its library.

The model is a logistic regression on eight numbers. Its own rate includes making the array from the
records, which a bare loop must do too. Each job reads records from memory at parallelism 1, and the
time of the same job with 1,000 records is left out. The better of two runs counts.
"""

import random
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pymysql
from pyiceberg.catalog import load_catalog
from sklearn.linear_model import LogisticRegression

from headrace.common import WatermarkStrategy
from headrace.datastream import StreamExecutionEnvironment
from headrace.datastream.connectors.base import Source
from headrace.datastream.connectors.iceberg import IcebergSink
from headrace.datastream.connectors.mysql import MySqlSink
from headrace.table import DataTypes as T

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from servers.mariadb import PASSWORD, USER, MariaDb
from servers.running import running

BATCH, TINY = 4096, 1000
RNG = random.Random(1)
FEATURES = [tuple(RNG.random() for _ in range(8)) for _ in range(BATCH)]
SALES = [(n, f"item-{RNG.randrange(1000)}", RNG.random()) for n in range(BATCH)]
SALE = T.ROW([T.FIELD("n", T.BIGINT()), T.FIELD("item", T.STRING()), T.FIELD("price", T.DOUBLE())])
MODEL = LogisticRegression().fit(FEATURES, [each[0] > each[1] for each in FEATURES])


def batches(records, count):
    return (records[: count - done] for done in range(0, count, BATCH))


class Repeated(Source):
    emits_fresh_records = True  # tuples cannot change

    def __init__(self, records, count):
        self._collection, self._count = records, count

    def read(self, split, position):
        return ((batch, None) for batch in batches(self._collection, self._count))


def on_headrace(records, finish):
    def run(count):
        env = StreamExecutionEnvironment.get_execution_environment()
        finish(env.from_source(Repeated(records, count), WatermarkStrategy.no_watermarks(), "in"))
        env.execute()

    return run


def compare(name, count, bare, ours):
    def seconds(run, records):
        began = time.perf_counter()
        run(records)
        return time.perf_counter() - began

    def rate(run):
        start_up = min(seconds(run, TINY) for _ in range(2))
        return (count - TINY) / (min(seconds(run, count) for _ in range(2)) - start_up)

    theirs, own = rate(bare), rate(ours)
    print(f"{name:12} {own:11,.0f} records/s, {own / theirs:.0%} of the bare loop's {theirs:,.0f}")


def score(batch):
    return MODEL.predict_proba(np.array(batch))[:, 1]


def compare_model():
    def bare(count):
        for batch in batches(FEATURES, count):
            score(batch).tolist()

    ours = on_headrace(FEATURES, lambda s: s.map_batches(score).filter(lambda p: p > 2).print())
    compare("map_batches", 3_000_000, bare, ours)


def compare_mysql():
    with running(MariaDb) as server:
        database = server.empty_database()
        database.run("CREATE TABLE sales (n bigint, item varchar(20), price double)")
        login = {"user": USER, "password": PASSWORD, "database": "shop", "port": server.port}

        def bare(count):
            with pymysql.connect(host="127.0.0.1", **login) as connection:
                for batch in batches(SALES, count):
                    connection.cursor().executemany("INSERT INTO sales VALUES (%s, %s, %s)", batch)
                connection.commit()

        ours = on_headrace(SALES, lambda s: s.sink_to(MySqlSink(database.url, "sales")))
        compare("MySqlSink", 400_000, bare, ours)


def compare_iceberg():
    with tempfile.TemporaryDirectory() as folder:
        catalog = {"name": "lake", "uri": f"sqlite:///{folder}/db", "warehouse": f"file://{folder}"}
        ours = on_headrace(SALES, lambda s: s.sink_to(IcebergSink(catalog, "shop.sales", SALE)))
        ours(1)

        def bare(count):
            table = load_catalog(**catalog).load_table("shop.sales")
            schema = table.schema().as_arrow()
            parts = (list(zip(*batch, strict=True)) for batch in batches(SALES, count))
            table.append(pa.Table.from_batches(pa.record_batch(p, schema=schema) for p in parts))

        compare("IcebergSink", 4_000_000, bare, ours)


if __name__ == "__main__":
    compare_model()
    compare_mysql()
    compare_iceberg()
