"""Writes a query's rows to a table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from headrace._sql.binder.inserts import BoundInsert
from headrace._sql.codegen import key_function
from headrace._sql.connectors import connector_of
from headrace._sql.connectors.base import Changes
from headrace._sql.errors import SqlError, located
from headrace._sql.expressions import constant
from headrace._sql.functions import apply
from headrace._sql.lowering.streams import Stream, following
from headrace._sql.operators.base import UPDATE_BEFORE
from headrace._sql.operators.changelogs import ToUpserts
from headrace._sql.plan import Plan
from headrace._sql.types import INT
from headrace.datastream import DataStream

if TYPE_CHECKING:
    from headrace._sql.lowering.lowerer import Lowerer


def insert(lowerer: Lowerer, bound: BoundInsert) -> None:
    table, stream = bound.table, lowerer.stream(bound.plan)
    with located(bound.place):
        connector = connector_of(table)
        changes = connector.accepted_changes()
        if stream.updates and changes is Changes.INSERTS:
            raise SqlError(
                f"{table.name} takes only new rows, but the query also updates rows. A GROUP BY "
                "without a window, an outer join and a top-N do that. Use a window or batch mode, "
                "or write to a table that has a PRIMARY KEY and takes upserts."
            )
        key = [table.writable.index(each) for each in table.primary_key]
        is_by_key = changes is Changes.UPSERTS and stream.key == frozenset(key)
        if stream.updater and lowerer.has_one_sink and (is_by_key or not connector.needs_old_rows):
            stream.updater.emits_old_rows = False
        if stream.updates and changes is Changes.UPSERTS:
            stream = as_upserts(lowerer, bound.plan, stream, key)
        if changes is Changes.UPSERTS or (connector.sink_parallelism and stream.updates):
            # One subtask must write all the changes of a key, or they could swap places.
            keys = [stream.columns[each] for each in key] or stream.columns
            keyed = stream.data.key_by(key_function(keys, stream.width))
            stream = replace(stream, data=DataStream(lowerer.env, keyed._origins, keyed._type))
        writer = connector.writer(stream.columns, stream.kind, bound.named_columns)
        records = stream.encoded(writer.record, f"Write {table.name}")
        if connector.sink_parallelism and records._node:
            records.set_parallelism(connector.sink_parallelism)
        ended = following(records, records.sink_to(writer.sink).name(table.name))
        lowerer.identify(ended, f"sink:{table.name}")


def as_upserts(lowerer: Lowerer, plan: Plan, stream: Stream, key: Sequence[int]) -> Stream:
    """The changes by this key, without any UPDATE_BEFORE."""
    if stream.key == frozenset(key):
        return stream.filtered(apply("<>", stream.kind, constant(UPDATE_BEFORE, INT)), "Upserts")
    data = stream.keyed_by_columns(key).process(lowerer.expiring(ToUpserts()))
    return replace(stream, data=lowerer.stateful(data, plan, f"Upserts by {list(key)}"))
