"""Warehousing: a database's change events become a changelog of Rows, and then stock levels."""

import json

from common import START, read, run

from headrace.common import Row, RowKind, Types
from headrace.datastream import KeyedProcessFunction
from headrace.datastream.state import ReducingStateDescriptor

STOCK = Types.ROW_NAMED(["bin", "sku", "quantity"], [Types.INT(), Types.STRING(), Types.INT()])


def sample(count, random):
    bins = {}
    for i in range(count):
        before = bins.pop(n := random.randrange(5000), None)
        if not before or random.random() < 0.9:
            bins[n] = {"bin": n, "sku": f"SKU-{n % 700}", "quantity": random.randrange(200)}
        op = "c" if not before else "u" if n in bins else "d"
        source = {"db": "wms", "table": "bins", "ts_ms": START + i}
        yield json.dumps({"before": before, "after": bins.get(n), "source": source, "op": op})


def to_rows(message):
    change = json.loads(message)
    before, after = change.get("before"), change.get("after")
    if before:
        kind = RowKind.DELETE if change["op"] == "d" else RowKind.UPDATE_BEFORE
        yield Row.of_kind(kind, before["bin"], before["sku"], before["quantity"])
    if after:
        row = Row(**after)
        row.set_row_kind(RowKind.INSERT if change["op"] == "c" else RowKind.UPDATE_AFTER)
        yield row


class Level(KeyedProcessFunction):
    def open(self, runtime_context):
        descriptor = ReducingStateDescriptor("level", lambda a, b: a + b, Types.LONG())
        self.level = runtime_context.get_reducing_state(descriptor)

    def process_element(self, row, ctx):
        adds = row.get_row_kind() in (RowKind.INSERT, RowKind.UPDATE_AFTER)
        self.level.add(row.quantity if adds else -row.quantity)
        if row.get_row_kind() != RowKind.UPDATE_BEFORE and self.level.get() < 450:
            yield row.sku, self.level.get(), "REORDER"


def stock_changes(env):
    read(env).flat_map(to_rows, STOCK).key_by(lambda row: row.sku).process(Level()).print()


if __name__ == "__main__":
    run(stock_changes)
