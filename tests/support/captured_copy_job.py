"""Keeps the table `copy` equal to `accounts`. `log` gets every change that the source emits."""

import sys
import time

from headrace.common import WatermarkStrategy
from headrace.datastream import StreamExecutionEnvironment
from headrace.datastream.connectors.postgres import PostgresSink
from headrace.datastream.connectors.postgres_cdc import PostgresCdcSource

[url] = sys.argv[1:]


def slowly(row):
    """A slow snapshot can be killed part-way."""
    time.sleep(0.002 * (row.version == 0))
    return row


env = StreamExecutionEnvironment.get_execution_environment()
source = PostgresCdcSource(url, "accounts", slot="accounts")
changes = env.from_source(source, WatermarkStrategy.no_watermarks(), "accounts").map(slowly)
changes.key_by(lambda row: row.name).sink_to(PostgresSink(url, "copy", upsert_key="name"))
entries = changes.map(lambda row: (row.get_row_kind().name, row.name, row.version))
entries.sink_to(PostgresSink(url, "log"))
env.execute()
