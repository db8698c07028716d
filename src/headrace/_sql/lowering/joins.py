"""Chooses the operator for a join."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from headrace._engine.core.row import RowKind
from headrace._sql.codegen import Module, columns_of, generate, key_function, row_function, tuple_of
from headrace._sql.connectors import connector_of
from headrace._sql.errors import SqlError
from headrace._sql.expressions import TRUE, Column, Expr, all_of, constant, substituted
from headrace._sql.external import to_python
from headrace._sql.functions import apply
from headrace._sql.functions.calls import lenient
from headrace._sql.functions.casts import row_from
from headrace._sql.join_conditions import Interval
from headrace._sql.lowering.streams import Stream, calling, end_function, following, stateless
from headrace._sql.operators.base import UPDATE_BEFORE, Generated
from headrace._sql.operators.calls import TableLookup, WholeTableLookup
from headrace._sql.operators.joins import (
    AppendingJoin,
    ChangingJoin,
    FinalJoin,
    OuterIntervalJoin,
    Pairs,
    Side,
)
from headrace._sql.plan import EVENT_TIMES, Calc, Join, Plan, Rank, Role, Scan
from headrace._sql.plan_text import title_of
from headrace._sql.types import INT, RAW
from headrace.common import Duration

if TYPE_CHECKING:
    from headrace._sql.lowering.lowerer import Lowerer


def join(lowerer: Lowerer, plan: Join) -> Stream:
    if plan.as_of is not None:
        return _lookup(lowerer, plan) if plan.is_lookup else _temporal(lowerer, plan, plan.as_of)
    sides = _side(plan, True), _side(plan, False)
    left = _without_null_keys(lowerer.stream(plan.left), plan, plan.parts.left_keys, sides[0])
    right = _without_null_keys(lowerer.stream(plan.right), plan, plan.parts.right_keys, sides[1])
    gives_pairs, ends = plan.kind not in ("SEMI", "ANTI"), plan.parts.window_ends
    if plan.parts.interval and not lowerer.is_batch:
        return _interval(lowerer, plan, plan.parts.interval, left, right)
    if ends and not lowerer.is_batch:
        for each in left, right:
            each.require_inserts("A join of windows")
    elif plan.kind == "INNER" and not (left.updates or right.updates):
        function = lowerer.expiring(AppendingJoin(*sides, True))
        return Stream(_connected(lowerer, plan, left, right, function), plan.types)
    elif not lowerer.is_batch:
        return _changing(lowerer, plan, left, right, ChangingJoin(*sides, gives_pairs))
    left_end, right_end = ends if ends and not lowerer.is_batch else (None, None)
    left_time = end_function(left, plan.left.fields, left_end)
    final = FinalJoin(
        *sides, gives_pairs, left_time, end_function(right, plan.right.fields, right_end)
    )
    return Stream(_connected(lowerer, plan, left, right, final), plan.types)


def _connected(lowerer: Lowerer, plan: Join, left: Stream, right: Stream, function: Any) -> Any:
    keyed = left.keyed_by(plan.parts.left_keys).connect(right.keyed_by(plan.parts.right_keys))
    return lowerer.stateful(keyed.process(calling(function, [plan.condition])), plan)


def _present(plan: Join, keys: tuple[Expr, ...]) -> Expr:
    """Whether no key is NULL that would have to be equal to another."""
    pairs = zip(keys, plan.parts.matches_nulls, strict=True)
    strict_keys = (key for key, matches_nulls in pairs if key.type.nullable and not matches_nulls)
    return all_of(apply("NOT", apply("IS_NULL", each)) for each in strict_keys)


def _without_null_keys(stream: Stream, plan: Join, keys: tuple[Expr, ...], side: Side) -> Stream:
    test = _present(plan, keys)
    return stream if test == TRUE or side.shows_unmatched else stream.filtered(test, "Has a key")


def _side(plan: Join, is_left: bool) -> Side:
    left, right = columns_of("left", plan.left.width), columns_of("right", plan.right.width)
    parameters = "left, right" if is_left else "right, left"
    # Only a full join keeps rows with a NULL key on both sides.
    present = _present(plan, plan.parts.left_keys) if plan.kind == "FULL" else TRUE
    test = all_of([present, plan.parts.rest])
    alone = (
        [*left, *["None"] * (plan.width - len(left))]
        if is_left
        else [*["None"] * len(left), *right]
    )
    return Side(
        generate("matches", parameters, lambda module: module.condition(test, [*left, *right])),
        generate("pair", parameters, lambda module: tuple_of([*left, *right])),
        generate("alone", "left" if is_left else "right", lambda module: tuple_of(alone)),
        plan.kind in (("LEFT", "FULL", "ANTI") if is_left else ("RIGHT", "FULL")),
        plan.kind == "SEMI" and is_left,
    )


def _changing(
    lowerer: Lowerer, plan: Join, left: Stream, right: Stream, function: ChangingJoin
) -> Stream:
    def changes(stream: Stream, keys: tuple[Expr, ...]) -> Any:
        stream.keyed_by(keys)  # refuses what cannot be taken back
        columns = columns_of("row", stream.width + 1)

        def change(module: Module) -> str:
            identity = tuple_of([module.key(each, columns) for each in stream.columns] or ["0"])
            parts = module.row(stream.columns, columns), module.value(stream.kind, columns)
            return tuple_of([identity, *parts])

        data = stateless(stream.data, "map", generate("change", "row", change), (), "Change")
        inner = columns_of("change[1]", stream.width)
        key = generate(
            "key", "change", lambda m: tuple_of([m.key(e, inner) for e in keys] or ["0"])
        )
        return data.key_by(key)

    keyed = changes(left, plan.parts.left_keys).connect(changes(right, plan.parts.right_keys))
    data = lowerer.stateful(
        keyed.process(lowerer.expiring(calling(function, [plan.condition]))), plan
    )
    if plan.kind == "SEMI" and not (left.updates or right.updates):
        columns = [Column(index, type_) for index, type_ in enumerate(plan.types)]
        return Stream(data, plan.types).projected(columns, "Insert", plan.width + 1)
    return Stream(data, plan.types, updates=True)


def _interval(
    lowerer: Lowerer, plan: Join, interval: Interval, left: Stream, right: Stream
) -> Stream:
    def timed(stream: Stream, column: int) -> Stream:
        stream.require_inserts("An interval join")
        if plan.left.fields[interval.left].role is Role.PROCTIME:
            return stream.on_the_clock().with_timestamp_in(column, stream.types[column])
        return stream.timed_by(column)

    left, right = timed(left, interval.left), timed(right, interval.right)
    lower, upper = interval.lower // 1000, -(-interval.upper // 1000)
    if plan.kind == "INNER":
        pairs = left.keyed_by(plan.parts.left_keys).interval_join(
            right.keyed_by(plan.parts.right_keys)
        )
        between = pairs.between(Duration.of_millis(lower), Duration.of_millis(upper))
        data = lowerer.stateful(
            between.process(calling(Pairs(_side(plan, True)), [plan.condition])), plan
        )
    else:
        function = OuterIntervalJoin(_side(plan, True), _side(plan, False), lower, upper)
        data = _connected(lowerer, plan, left, right, function)
    # A row waits for its partners, so its time may be behind the watermark when it is emitted.
    stream = Stream(data, plan.types)
    times = [index for index, each in enumerate(plan.fields) if each.role in EVENT_TIMES]
    return (
        stream.delayed(times[0], max(upper, -lower, 0) + 1)
        if lowerer.needs_time(plan) and times
        else stream
    )


def _joining(plan: Join, left: Stream, partners: str) -> Any:
    """A function from a left row with its candidates, or with None, to the rows of the join."""
    module = Module()
    own, other = columns_of("left", left.width), columns_of("right", plan.right.width)
    kind = [f"left[{left.width}]"] * left.updates
    lines = [
        "left, is_matched = pair[0], False",
        "if pair[1] is not None:",
        f"    for right in {partners}:",
        f"        if {module.condition(plan.condition, [*own, *other])}:",
        "            is_matched = True",
        f"            yield {tuple_of([*own, *other, *kind])}",
    ]
    if plan.kind == "LEFT":
        lines += (
            "if not is_matched:",
            f"    yield {tuple_of([*own, *['None'] * len(other), *kind])}",
        )
    return module.function("join", "pair", *lines)


def _with_partners(plan: Join, pairs: Any, left: Stream, partners: str) -> Any:
    function = _joining(plan, left, partners)
    return stateless(pairs, "flat_map", function, [plan.condition], title_of(plan))


def _version_key(plan: Plan) -> set[int] | None:
    """The primary key of a table that has versions."""
    if isinstance(plan, Calc):
        inner = _version_key(plan.input)
        sources = [each.index if isinstance(each, Column) else None for each in plan.exprs]
        return set(map(sources.index, inner)) if inner is not None and inner <= {*sources} else None
    if isinstance(plan, Rank) and plan.time_role in EVENT_TIMES:
        return set(plan.partition)
    if isinstance(plan, Scan) and plan.table.primary_key:
        return {
            plan.selected.index(each) for each in plan.table.primary_key if each in plan.selected
        }
    return None


def _temporal(lowerer: Lowerer, plan: Join, as_of: int) -> Stream:
    key, parts = _version_key(plan.right), plan.parts
    times = [index for index, each in enumerate(plan.right.fields) if each.role in EVENT_TIMES]
    if key is None or not times or lowerer.is_batch:
        raise SqlError(
            "A join by event time needs streaming mode, and a table with a PRIMARY KEY and a "
            "WATERMARK, or a view that keeps the last row of each key."
        )
    used = [
        i
        for i, each in enumerate(parts.right_keys)
        if isinstance(each, Column) and each.index in key
    ]
    if {getattr(parts.right_keys[each], "index", -1) for each in used} != key:
        raise SqlError("A temporal join must compare each column of the table's key with =.")
    left = lowerer.stream(plan.left).timed_by(as_of)
    left.require_inserts("The left side of a temporal join")
    right = lowerer.stream(plan.right).timed_by(times[0])
    if right.updates and right.key is not None:
        right = right.filtered(apply("<>", right.kind, constant(UPDATE_BEFORE, INT)), "Versions")
    kinds = constant(tuple(RowKind))
    code = "make_row(list({0}), None, {1}[{2}])"
    versions = right.encoded(
        lenient("VERSION", code, RAW, row_from(right.columns), kinds, right.kind), "Versions"
    )
    events = left.keyed_by([parts.left_keys[each] for each in used])
    keyed = versions.key_by(key_function([parts.right_keys[each] for each in used], right.width))
    pairs = lowerer.stateful(events.temporal_join(keyed, how="left"), plan)
    return Stream(_with_partners(plan, pairs, left, "(pair[1],)"), plan.types, clocks=left.clocks)


def _lookup(lowerer: Lowerer, plan: Join) -> Stream:
    right, keys = plan.right, plan.parts.right_keys
    calc = right if isinstance(right, Calc) else Calc(right, (*right.columns,), right.names)
    scan = calc.input
    if not isinstance(scan, Scan):
        raise SqlError("A look-up needs a table with a connector, or a view that only filters one.")
    table = scan.table
    stored = [table.exprs[each] for each in scan.selected]
    exprs = [substituted(each, stored) for each in calc.exprs]
    sources = [substituted(each, exprs) for each in keys]
    # The connector is asked only for keys that are its columns. The others are compared afterwards.
    asked = [
        i
        for i, each in enumerate(sources)
        if isinstance(each, Column) and not each.type.is_approximate
    ]
    if not keys or any(plan.parts.matches_nulls):
        raise SqlError("A look-up must compare a column of the table with =.")
    lookup = connector_of(table).lookup([getattr(sources[i], "index", -1) for i in asked])
    values = [lookup.columns.get(index, TRUE) for index in range(len(table.fields))]
    row, test = (
        [substituted(e, values) for e in exprs],
        substituted(substituted(calc.condition, stored), values),
    )
    rows_of: Generated = generate(
        "rows",
        "record",
        lambda m: f"[{m.row(row, ['record'])}] if {m.condition(test, ['record'])} else []",
    )
    asked_key = row_function("key", [to_python(Column(i, keys[i].type)) for i in asked], len(keys))
    function = TableLookup(lookup.finder, asked_key, rows_of, key_function(keys, right.width))
    left = lowerer.stream(plan.left)
    key_of, name = key_function(plan.parts.left_keys, left.width), f"Look-up in {table.name}"
    if lookup.finder.finds_all:
        whole = WholeTableLookup(function, key_of, _joining(plan, left, "pair[1]"))
        data = left.data.flat_map(calling(whole, [*row, test, plan.condition]))
        data = following(left.data, data.name(name))
    else:
        pairs = left.data.lookup_join(
            key_of,
            calling(function, [*row, test]),
            how="left",
            cache_size=lookup.cache_rows,
            cache_ttl=Duration.of_millis(lookup.cache_ms),
        )
        data = _with_partners(plan, following(left.data, pairs.name(name)), left, "pair[1]")
    return replace(left, data=data, types=plan.types, key=None, is_repeatable=not left.updates)
