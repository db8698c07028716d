"""Runs the queries on either engine: sql_jobs.py PACKAGE SETTINGS

SETTINGS is a JSON object. Each line of the input is a JSON list of `answer` or `seconds`, a query
and a folder of events, and gets a line of output. Flink listens on every interface, so run it only
in a network namespace.
"""

import json
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from answers import digest, from_text, settled
from queries import SQL, table_definitions, timed_statement

REPLY = "reply: "
SETTINGS = {
    "table.local-time-zone": "UTC",
    # These are as in Flink's own Nexmark suite, and have no effect on headrace.
    "pipeline.object-reuse": "true",
    "table.exec.mini-batch.enabled": "true",
    "table.exec.mini-batch.allow-latency": "2 s",
    "table.exec.mini-batch.size": "50000",
}


class Engine:
    def __init__(self, package, settings):
        self.common, self.api = (import_module(f"{package}.{each}") for each in ("common", "table"))
        self.settings = SETTINGS | settings

    @contextmanager
    def tables(self, folder, stays_open=False):
        """An environment that has the events' tables, and a folder for output."""
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            configuration = self.common.Configuration()
            own = {"execution.checkpointing.dir": Path(scratch, "checkpoints").as_uri()}
            for key, value in (self.settings | own).items():
                configuration.set_string(key, value)
            mode = self.api.EnvironmentSettings.new_instance().in_streaming_mode()
            tables = self.api.TableEnvironment.create(
                mode.with_configuration(configuration).build()
            )
            for each in table_definitions(folder, stays_open):
                tables.execute_sql(each)
            yield tables, Path(scratch, "output")

    def seconds(self, query, folder):
        with self.tables(folder) as (tables, output):
            began = time.perf_counter()
            tables.execute_sql(timed_statement(query, output)).wait()
            return time.perf_counter() - began

    def answer(self, query, folder, stays_open=True):
        """The changes go through files, since Flink hands rows to Python very slowly."""
        with self.tables(folder, stays_open and query == "q12") as (tables, output):
            rows = tables.sql_query(SQL[query])
            if query == "q12":
                with rows.execute().collect() as changes:
                    return digest(query, settled(query, changes, folder))
            names = enumerate(rows.get_resolved_schema().get_column_names())
            texts = ", ".join(f"CAST(`{name}` AS STRING) AS c{n}" for n, name in names)
            tables.create_temporary_view("answer", rows)
            tables.execute_sql(
                f"CREATE TABLE sink WITH ('connector' = 'filesystem', 'path' = '{output}', "
                f"'format' = 'debezium-json') AS SELECT {texts} FROM answer"
            ).wait()
            return digest(query, map(from_text, _final_rows(output)))


def _final_rows(output):
    counts = Counter()
    for path in output.rglob("part-*"):
        with path.open() as lines:
            for change in map(json.loads, lines):
                row = change["after"] or change["before"]
                counts[tuple(row.values())] += 1 if change["after"] else -1
    if -counts:
        raise ValueError("a row was taken back that had not been added")
    return counts.elements()


def main(package, settings):
    engine = Engine(package, json.loads(settings))
    for action, query, folder in map(json.loads, sys.stdin):
        print(REPLY + json.dumps(getattr(engine, action)(query, Path(folder))), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
