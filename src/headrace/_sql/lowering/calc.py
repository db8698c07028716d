"""The steps that keep no state."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from headrace._sql.codegen import Module, columns_of, row_function, tuple_of
from headrace._sql.expressions import (
    TRUE,
    Call,
    Column,
    Expr,
    Literal,
    is_deterministic,
    walk,
    with_args,
)
from headrace._sql.functions.python import AWAITED, BATCHED
from headrace._sql.functions.temporal import WATERMARK
from headrace._sql.lowering.streams import Stream, calling, following, stateless
from headrace._sql.operators.calls import AsyncCall, PandasCall, WithWatermark
from headrace._sql.plan import Calc, Expand, Lateral, Union
from headrace._sql.plan_text import title_of
from headrace._sql.types import RAW
from headrace.common import Time
from headrace.datastream import AsyncDataStream, DataStream

if TYPE_CHECKING:
    from headrace._sql.lowering.lowerer import Lowerer


_OUTSIDE = BATCHED, AWAITED, WATERMARK


def calc(lowerer: Lowerer, plan: Calc) -> Stream:
    stream, title = lowerer.stream(plan.input), title_of(plan)
    if outside_calls([plan.condition]):
        tested = evaluated(lowerer, stream, [*stream.columns, plan.condition], title)
        tested = tested.filtered(tested.columns[-1], title)
        stream = tested.projected(tested.columns[:-1], title)
    elif plan.condition != TRUE:
        stream = stream.filtered(plan.condition, title)
    return evaluated(lowerer, stream, plan.exprs, title)


def outside_calls(exprs: Sequence[Expr]) -> list[Call]:
    """Calls that need an operator of their own, each before those that contain it."""
    parts = reversed([part for each in exprs for part in walk(each)])
    return [each for each in parts if isinstance(each, Call) and each.name in _OUTSIDE]


def evaluated(lowerer: Lowerer, stream: Stream, exprs: Sequence[Expr], title: str) -> Stream:
    """Each outside call gets an operator, which adds its result at the end of the tuple."""
    width = usual_width = stream.width + stream.updates
    is_repeatable = not stream.updates or all(map(is_deterministic, exprs))
    while calls := outside_calls(exprs):
        call = calls[0]
        data = following(stream.data, _with_result(lowerer, stream.data, call, width))
        stream = replace(stream, data=data)
        exprs = [_replaced(each, call, Column(width, RAW)) for each in exprs]
        width += 1
    result = stream.projected(exprs, title, width if width > usual_width else None)
    return replace(result, is_repeatable=result.is_repeatable and is_repeatable)


def _with_result(lowerer: Lowerer, data: DataStream, call: Call, width: int) -> DataStream:
    if call.name == WATERMARK:
        return data.process(WithWatermark()).name("Current watermark")
    assert isinstance(call.args[0], Literal)
    function, arguments_of = call.args[0].value, row_function("arguments", call.args[1:], width)
    if call.name == BATCHED:
        data = data.map_batches(calling(PandasCall(function, arguments_of), call.args))
    else:
        settings = lowerer.settings
        awaited = AsyncCall(function, arguments_of, settings.async_attempts, settings.async_delay)
        timeout, capacity = Time.milliseconds(settings.async_timeout_ms), settings.async_capacity
        data = AsyncDataStream.ordered_wait(data, calling(awaited, call.args), timeout, capacity)
    return data.name(call.constants)


def _replaced(expr: Expr, call: Call, column: Column) -> Expr:
    if isinstance(expr, Call) and (expr.name, expr.args) == (call.name, call.args):
        return replace(column, type=expr.type)
    return with_args(expr, lambda each: _replaced(each, call, column))


def expand(lowerer: Lowerer, plan: Expand) -> Stream:
    stream, module = lowerer.stream(plan.input), Module()
    columns, kind = columns_of("row", stream.width + 1), [stream.kind] * stream.updates
    lines = [f"yield {module.row([*each, *kind], columns)}" for each in plan.projections]
    data = stateless(
        stream.data, "flat_map", module.function("expand", "row", *lines), (), "Expand"
    )
    return replace(stream, data=data, types=plan.types, key=None, clocks=frozenset())


def lateral(lowerer: Lowerer, plan: Lateral) -> Stream:
    stream = lowerer.stream(plan.input)
    return with_rows(stream, plan.rows, plan.keeps_unmatched, title_of(plan))


def with_rows(stream: Stream, rows: Expr, keeps_unmatched: bool, title: str) -> Stream:
    """Join each row with the rows of an array that is worked out from it."""
    module, columns = Module(), columns_of("row", stream.width)
    types, kind = rows.type.parts[0].parts, [f"row[{stream.width}]"] * stream.updates
    lines = [
        f"rows = {module.value(rows, columns)}",
        "if rows:",
        "    for other in rows:",
        f"        yield {tuple_of([*columns, *columns_of('other', len(types)), *kind])}",
    ]
    if keeps_unmatched:
        lines += "else:", f"    yield {tuple_of([*columns, *['None'] * len(types), *kind])}"
        types = tuple(each.or_null for each in types)
    data = stateless(stream.data, "flat_map", module.function("rows", "row", *lines), [rows], title)
    is_repeatable = stream.is_repeatable and (not stream.updates or is_deterministic(rows))
    types = (*stream.types, *types)
    return replace(stream, data=data, types=types, key=None, is_repeatable=is_repeatable)


def union(lowerer: Lowerer, plan: Union) -> Stream:
    parts = [lowerer.stream(each) for each in plan.parts]
    updates = any(each.updates for each in parts)
    first, *others = [each.with_kinds() if updates else each for each in parts]
    return Stream(
        first.data.union(*(each.data for each in others)),
        plan.types,
        updates,
        clocks=first.clocks.intersection(*(each.clocks for each in others)),
        is_repeatable=all(each.is_repeatable for each in parts),
    )
