"""Reads tables. Each table has one source, however many times the job's queries use it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from headrace._sql.codegen import columns_of, generate
from headrace._sql.connectors import connector_of
from headrace._sql.connectors.base import Connector, Reader
from headrace._sql.errors import SqlError, unsupported
from headrace._sql.expressions import (
    TRUE,
    Call,
    Literal,
    columns_in,
    constant,
    renumbered,
    substituted,
)
from headrace._sql.external import required
from headrace._sql.functions import apply
from headrace._sql.join_conditions import moved_column
from headrace._sql.lowering.calc import outside_calls
from headrace._sql.lowering.streams import Stream, millis_of, stateless
from headrace._sql.operators.base import DELETE, Generated
from headrace._sql.operators.changelogs import FromUpserts
from headrace._sql.plan import Plan, Scan, Values
from headrace._sql.tables import Table
from headrace._sql.types import INT
from headrace.common import Duration, WatermarkStrategy
from headrace.common.watermark_strategy import WatermarkGenerator, WatermarkOutput
from headrace.datastream import DataStream

if TYPE_CHECKING:
    from headrace._sql.lowering.lowerer import Lowerer


def values(lowerer: Lowerer, plan: Values) -> Stream:
    data = lowerer.env.from_collection(plan.rows).name("Values")
    return Stream(data, plan.types)


def scan(lowerer: Lowerer, plan: Scan) -> Stream:
    stream, read = lowerer.sources.stream_of(plan.table)
    return stream.projected([stream.columns[read.index(each)] for each in plan.selected], "Select")


def _scans(plan: Plan) -> Iterator[Scan]:
    if isinstance(plan, Scan):
        yield plan
    for each in plan.inputs:
        yield from _scans(each)


def _identity(table: Table) -> Any:
    return table.name, table.definition, table.new_connector


class Sources:
    def __init__(self, lowerer: Lowerer, plans: Sequence[Plan]) -> None:
        self._lowerer = lowerer
        self._needed: dict[Any, set[int]] = {}
        self._streams: dict[Any, tuple[Stream, list[int]]] = {}
        for each in (scan for plan in plans for scan in _scans(plan)):
            self._needed.setdefault(_identity(each.table), set()).update(each.selected)

    def stream_of(self, table: Table) -> tuple[Stream, list[int]]:
        """The table's rows, and which of its columns they have."""
        if _identity(table) not in self._streams:
            self._streams[_identity(table)] = self._read(table, self._needed[_identity(table)])
        return self._streams[_identity(table)]

    def _read(self, table: Table, needed: set[int]) -> tuple[Stream, list[int]]:
        lowerer = self._lowerer
        connector = connector_of(table)
        reader = connector.reader(lowerer.env)
        if lowerer.is_batch and (reader.kind or not reader.is_bounded):
            raise SqlError(
                f"Batch mode needs tables that end and only add rows, and {table.name} is not one."
            )
        if reader.source is not None:
            lowerer.identify(reader.source.name(table.name), f"source:{table.name}")
        rowtime = table.rowtime if not lowerer.is_batch else None
        if rowtime is not None:
            needed = {*needed, rowtime, *columns_in(filter(None, [table.watermark]))}
        read = sorted({*needed, *(table.primary_key if reader.is_upsert else ())})
        stream = _rows(table, reader, read)
        if rowtime is not None:
            stream = _with_watermarks(lowerer, table, connector, stream, read)
            if reader.source is not None and stream.data._node:
                # As if it had been given to `from_source`, so that each split keeps its own time.
                stream.data._node.part_of = reader.source._node
        if reader.is_upsert:
            key = [read.index(each) for each in table.primary_key]
            data = stream.keyed_by_columns(key).process(lowerer.expiring(FromUpserts()))
            data = lowerer.stateful(data, Scan(table, tuple(read)), "Upserts")
            stream = replace(stream, data=data, key=frozenset(key))
        return stream, read


def _rows(table: Table, reader: Reader, read: list[int]) -> Stream:
    """Convert the connector's records. Computed columns are worked out in the same step."""
    stored = [reader.columns.get(index, TRUE) for index in range(len(table.fields))]
    exprs = [substituted(table.exprs[each], stored) for each in read]
    if reader.is_upsert and reader.kind:  # a delete may have only its key
        is_delete = apply("=", reader.kind, constant(DELETE, INT))
        exprs = [
            expr
            if column in (*table.primary_key, table.rowtime)
            else Call("CASE", (is_delete, Literal(None, expr.type), expr), expr.type, "", False)
            for column, expr in zip(read, exprs, strict=True)
        ]
    types = tuple(table.fields[each].type for each in read)
    exprs += filter(None, [reader.kind])
    if outside_calls(exprs):
        raise unsupported("a pandas function or an async function in a computed column")
    convert = generate("read", "record", lambda module: module.row(exprs, ["record"]))
    data = stateless(reader.records, "map", convert, exprs, f"Read {table.name}")
    return Stream(data, types, updates=reader.kind is not None)


class _ComputedWatermarks(WatermarkGenerator):
    def __init__(self, watermark_of: Generated) -> None:
        self._watermark_of = watermark_of
        self._highest: int | None = None

    def on_event(self, event: Any, event_timestamp: int, output: WatermarkOutput) -> None:
        watermark = self._watermark_of(event)
        if watermark is not None and (self._highest is None or watermark > self._highest):
            self._highest = watermark

    def on_periodic_emit(self, output: WatermarkOutput) -> None:
        if self._highest is not None:
            output.emit_watermark(self._highest - 1)


def _with_watermarks(
    lowerer: Lowerer, table: Table, connector: Connector, stream: Stream, read: list[int]
) -> Stream:
    assert table.rowtime is not None
    column = read.index(table.rowtime)
    if table.watermark is None:
        if not connector.has_own_watermarks:
            raise SqlError(f"{table.name} has no watermarks of its own for SOURCE_WATERMARK().")
        return replace(
            stream, clocks=frozenset([column] * (table.metadata.get(table.rowtime) == "rowtime"))
        )
    watermark = renumbered(table.watermark, {old: new for new, old in enumerate(read)})
    moved = moved_column(watermark)
    if moved and moved[0] == column and moved[1] <= 0:
        strategy = WatermarkStrategy.for_bounded_out_of_orderness(
            Duration.of_millis(-moved[1] // 1000)
        )
    else:
        watermark_of = stream.function("watermark", millis_of(watermark))
        strategy = WatermarkStrategy.for_generator(partial(_ComputedWatermarks, watermark_of))
    time = millis_of(
        required(stream.columns[column], f"{table.label(table.rowtime)}, which has a WATERMARK,")
    )
    columns = columns_of("row", stream.width)
    strategy = strategy.with_timestamp_assigner(
        generate("timestamp", "row, _", lambda m: m.value(time, columns))
    )
    if idle_ms := connector.idle_timeout_ms or lowerer.settings.idle_timeout_ms:
        strategy = strategy.with_idleness(Duration.of_millis(idle_ms))
    data: DataStream = stream.data.assign_timestamps_and_watermarks(strategy)
    return replace(
        stream, data=data.name(f"Watermarks of {table.name}"), clocks=frozenset([column])
    )
