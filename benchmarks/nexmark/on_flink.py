"""The queries in Flink SQL: on_flink.py PARALLELISM SHORT TINY LONG QUERY...

Each query gives its answer, warms the JVM up on the short input, and is timed on the other two.
They have no Python function in them, so all their work is done in the JVM. Flink listens on every
interface: run this only in a network namespace.
"""

import json
import os
import re
import sys
import tempfile
import time
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from answers import ONE_FOR_EACH_BID, digest, settled
from events import TABLES, columns
from pyflink.common import Configuration, RowKind
from pyflink.table import EnvironmentSettings, TableEnvironment
from timing import read_ahead, typical

TEN_SECONDS = "INTERVAL '10' SECOND"
BY_WINDOW = "window_start, window_end"
SAME_WINDOW = "a.window_start = b.window_start AND a.window_end = b.window_end"


def tumbling(table, clock="event_time"):
    return f"TABLE(TUMBLE(TABLE {table}, DESCRIPTOR({clock}), {TEN_SECONDS}))"


BIDS_IN_HOPS = f"""
    SELECT auction, COUNT(*) AS bids, {BY_WINDOW}
    FROM TABLE(HOP(TABLE timed_bid, DESCRIPTOR(event_time), INTERVAL '2' SECOND, {TEN_SECONDS}))
    GROUP BY auction, {BY_WINDOW}"""
SQL = {
    "q0": "SELECT auction, bidder, price, `time`, extra FROM bid",
    "q1": "SELECT auction, bidder, 0.908E0 * price, `time`, extra FROM bid",
    "q2": "SELECT auction, price FROM bid WHERE MOD(auction, 123) = 0",
    "q3": """
        SELECT name, city, state, auction.id FROM auction JOIN person ON seller = person.id
        WHERE category = 10 AND state IN ('OR', 'ID', 'CA')""",
    "q4": """
        SELECT category, AVG(won) FROM (
            SELECT category, MAX(price) AS won FROM auction a JOIN bid b
            ON a.id = b.auction AND b.`time` BETWEEN a.`time` AND a.expires GROUP BY id, category
        ) GROUP BY category""",
    "q5": f"""
        SELECT auction, bids FROM ({BIDS_IN_HOPS}) a JOIN (
            SELECT MAX(bids) AS most, {BY_WINDOW} FROM ({BIDS_IN_HOPS}) GROUP BY {BY_WINDOW}
        ) b ON {SAME_WINDOW} AND bids = most""",
    "q7": f"""
        SELECT auction, price, bidder, `time`, extra FROM (SELECT * FROM {tumbling("timed_bid")}) a
        JOIN (
            SELECT MAX(price) AS most, {BY_WINDOW} FROM {tumbling("timed_bid")} GROUP BY {BY_WINDOW}
        ) b ON {SAME_WINDOW} AND price = most""",
    "q8": f"""
        SELECT id, name, a.window_start FROM (
            SELECT id, name, {BY_WINDOW} FROM {tumbling("timed_person")}
            GROUP BY id, name, {BY_WINDOW}
        ) a JOIN (
            SELECT seller, {BY_WINDOW} FROM {tumbling("timed_auction")} GROUP BY seller, {BY_WINDOW}
        ) b ON {SAME_WINDOW} AND id = seller""",
    "q11": f"""
        SELECT bidder, COUNT(*), SESSION_START(event_time, {TEN_SECONDS}),
            SESSION_END(event_time, {TEN_SECONDS})
        FROM timed_bid GROUP BY bidder, SESSION(event_time, {TEN_SECONDS})""",
    "q12": f"""
        SELECT bidder, COUNT(*), {BY_WINDOW} FROM {tumbling("bid", "clock_time")}
        GROUP BY bidder, {BY_WINDOW}""",
}
SETTINGS = {
    "execution.checkpointing.interval": "1 s",
    "table.local-time-zone": "UTC",
    "pipeline.object-reuse": "true",
    "taskmanager.memory.managed.size": "1 gb",
    # As in Flink's own Nexmark suite.
    "table.exec.mini-batch.enabled": "true",
    "table.exec.mini-batch.allow-latency": "2 s",
    "table.exec.mini-batch.size": "50000",
}
JVM = "-Xms8g -Xmx8g -XX:+UseParallelGC"


def create_tables(env, folder, stays_open):
    clocks = {
        "": "clock_time AS PROCTIME()",
        "timed_": "event_time AS TO_TIMESTAMP_LTZ(`time`, 3), "
        "WATERMARK FOR event_time AS event_time - INTERVAL '4' SECOND",
    }
    watching = ", 'source.monitor-interval' = '1 s'" if stays_open else ""
    for table in TABLES:
        fields = (f"`{name}` {'BIGINT' if is_n else 'STRING'}" for name, is_n in columns(table))
        listed = ", ".join(fields)
        for prefix, clock in clocks.items():
            env.execute_sql(
                f"CREATE TABLE {prefix}{table} ({listed}, {clock}) WITH ('connector' = "
                f"'filesystem', 'format' = 'csv', 'path' = '{folder / table}'{watching})"
            )


def plain(value):
    is_time = isinstance(value, datetime)
    return round(value.replace(tzinfo=UTC).timestamp() * 1000) if is_time else value


def environment(parallelism, folder, stays_open=False):
    own = {
        "parallelism.default": parallelism,
        "execution.checkpointing.dir": Path(tempfile.mkdtemp()).as_uri(),
    }
    configuration = Configuration()
    for key, value in (SETTINGS | own).items():
        configuration.set_string(key, value)
    streaming = EnvironmentSettings.new_instance().in_streaming_mode()
    env = TableEnvironment.create(streaming.with_configuration(configuration).build())
    create_tables(env, Path(folder), stays_open)
    return env


def answer(query, parallelism, folder):
    env = environment(parallelism, folder, stays_open=query == "q12")
    with env.execute_sql(SQL[query]).collect() as changes:
        added = RowKind.INSERT, RowKind.UPDATE_AFTER
        rows = ([*map(plain, row)] for row in changes if row.get_row_kind() in added)
        return digest(settled(query, rows, Path(folder)))


def seconds(query, parallelism, folder):
    read_ahead(folder, (each for each in TABLES if re.search(rf"(\b|_){each}\b", SQL[query])))
    env, began = environment(parallelism, folder), time.perf_counter()
    env.execute_sql(f"CREATE TABLE nowhere WITH ('connector' = 'blackhole') AS {SQL[query]}").wait()
    return time.perf_counter() - began


def main(parallelism, short, tiny, long, *queries):
    os.environ["JVM_ARGS"] = JVM
    for query in queries:
        found = answer(query, parallelism, tiny if query in ONE_FOR_EACH_BID else short)
        seconds(query, parallelism, short)  # warms the JVM
        start_up, whole = (
            typical(partial(seconds, query, parallelism, each)) for each in (tiny, long)
        )
        print(json.dumps([query, found, start_up, whole]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
