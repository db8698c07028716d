"""The steps that depend on an order: ORDER BY, LIMIT, top-N, OVER and MATCH_RECOGNIZE."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from headrace._sql.binder.windows import require_time_attribute
from headrace._sql.codegen import Module, row_function, value_function
from headrace._sql.errors import SqlError, unsupported
from headrace._sql.expressions import Column, Expr, columns_in, constant, renumbered
from headrace._sql.functions.aggregates import AggregateCall
from headrace._sql.lowering.accumulators import accumulators, expressions_of
from headrace._sql.lowering.streams import END_OF_INPUT, Stream, calling, end_function
from headrace._sql.operators.aggregation import FirstOfKey
from headrace._sql.operators.base import Generated
from headrace._sql.operators.over import FinalOver, OverInEventTime, OverOnArrival
from headrace._sql.operators.ranking import (
    BestRow,
    FinalRank,
    FinalSort,
    Limit,
    RetractingRank,
    RunningRank,
    SortedByTime,
)
from headrace._sql.plan import Match, Over, Plan, Rank, Role, Sort, SortKey, Step, Term
from headrace._sql.types import BIGINT
from headrace.common import Duration
from headrace.datastream import DataStream

if TYPE_CHECKING:
    from headrace._sql.lowering.lowerer import Lowerer
    from headrace._sql.operators.matching import TermReader
    from headrace.cep import Pattern

_NO_LIMIT = 2**62


def _precedes(stream: Stream, order: Sequence[SortKey], if_equal: bool = False) -> Generated:
    def lines() -> Iterator[str]:
        for column, descending, nulls_first in order:
            type_ = stream.types[column]
            yield f"x, y = a[{column}], b[{column}]"
            yield "if x != y and (x == x or y == y):" if type_.is_approximate else "if x != y:"
            if type_.nullable:
                yield "    if x is None or y is None:"
                yield f"        return {'x' if nulls_first else 'y'} is None"
            is_nan = f" or {'x != x' if descending else 'y != y'}" * type_.is_approximate
            yield f"    return x {'>' if descending else '<'} y{is_nan}"

    function: Generated = Module().function("precedes", "a, b", *lines(), f"return {if_equal}")
    return function


def _is_proctime(plan: Plan, key: SortKey) -> bool:
    return plan.fields[key.column].role is Role.PROCTIME


def _require_ascending_time(plan: Plan, order: Sequence[SortKey], subject: str) -> None:
    if not order:
        raise SqlError(f"In streaming mode {subject} needs an ORDER BY with a time attribute.")
    require_time_attribute(plan, order[0].column, subject)
    if order[0].descending:
        raise SqlError(f"In streaming mode {subject} needs the time in ascending order.")


def _in_time_order(
    lowerer: Lowerer, plan: Step, stream: Stream, partition: Sequence[int], order: Sequence[SortKey]
) -> Stream:
    stream = stream.timed_by(order[0].column)
    keyed = stream.keyed_by_columns(partition)
    data = keyed.process(SortedByTime(order[1:])) if order[1:] else keyed.sort_by_event_time()
    return replace(stream, data=lowerer.stateful(data, plan, "Sort"))


def sort(lowerer: Lowerer, plan: Sort) -> Stream:
    stream = lowerer.stream(plan.input)
    limit = _NO_LIMIT if plan.limit is None else plan.offset + plan.limit
    if plan.limit is not None and (plan.order or stream.updates):
        ranked = _ranked(lowerer, plan, Rank(plan.input, (), plan.order, limit, plan.offset))
        return replace(ranked, data=_in_one_subtask(ranked.data))
    if lowerer.is_batch and plan.order:
        data = stream.keyed_by(()).process(FinalSort(plan.order, END_OF_INPUT))
        stream = Stream(_in_one_subtask(lowerer.stateful(data, plan)), plan.types)
    elif plan.order:
        _require_ascending_time(plan.input, plan.order, "ORDER BY without LIMIT")
        stream.require_inserts("ORDER BY without LIMIT")
        if not _is_proctime(plan.input, plan.order[0]):
            stream = _in_time_order(lowerer, plan, stream, (), plan.order)
            _in_one_subtask(stream.data)
    if plan.offset or plan.limit is not None:
        stream.require_inserts("OFFSET without LIMIT")
        data = stream.keyed_by(()).process(Limit(plan.offset, limit))
        stream = replace(stream, data=_in_one_subtask(lowerer.stateful(data, plan, "Limit")))
    return stream


def _in_one_subtask(data: DataStream) -> DataStream:
    return data.force_non_parallel() if data._node else data


def rank(lowerer: Lowerer, plan: Rank) -> Stream:
    return _ranked(lowerer, plan, plan)


def _ranked(lowerer: Lowerer, named: Step, plan: Rank) -> Stream:
    stream = lowerer.stream(plan.input)
    window_end = None if lowerer.is_batch else plan.input.window_end_among(plan.partition)
    is_final = lowerer.is_batch or window_end is not None
    if (plan.offset, plan.limit) == (0, 1) and not (is_final or stream.updates):
        return _best_rows(lowerer, named, plan, stream)
    # Of rows that are equal in time, the last to arrive counts as the latest.
    prefers_new = plan.time_role is not None and plan.order[0].descending and is_final
    settings = _precedes(stream, plan.order, prefers_new), plan.offset, plan.limit, plan.is_numbered
    function: RunningRank
    if is_final:
        stream.require_inserts("A top-N within a window")
        function = FinalRank(*settings, end_function(stream, plan.input.fields, window_end))
    else:
        function = lowerer.expiring((RetractingRank if stream.updates else RunningRank)(*settings))
    data = lowerer.stateful(stream.keyed_by_columns(plan.partition).process(function), named)
    key = frozenset([*plan.partition, stream.width]) if plan.is_numbered else None
    if key is None and plan.limit - plan.offset == 1:
        key = frozenset(plan.partition)
    return Stream(data, plan.types, not is_final, key, updater=function)


def _best_rows(lowerer: Lowerer, named: Step, plan: Rank, stream: Stream) -> Stream:
    role, order = plan.time_role, plan.order
    keeps_first = not order or (role is not None and not order[0].descending)
    if keeps_first and role not in (None, Role.PROCTIME):
        stream = _in_time_order(lowerer, named, stream, plan.partition, order)
    replaces = _precedes(stream, () if role is Role.PROCTIME else order, role is not None)
    function = lowerer.expiring(FirstOfKey() if keeps_first else BestRow(replaces))
    data = lowerer.stateful(stream.keyed_by_columns(plan.partition).process(function), named)
    best = Stream(
        data,
        stream.types,
        not keeps_first,
        frozenset(plan.partition),
        stream.clocks,
        updater=function,
    )
    return best.projected([*best.columns, *[constant(1, BIGINT)] * plan.is_numbered], "Rank")


def over(lowerer: Lowerer, plan: Over) -> Stream:
    stream, frame = lowerer.stream(plan.input), plan.frame
    functions = accumulators(plan.calls, stream.width, retracts=frame.preceding is not None)
    looks_ahead = any(call.name == "LEAD" for call in plan.calls)
    function: FinalOver | OverOnArrival
    if lowerer.is_batch:
        function = FinalOver(plan.order, END_OF_INPUT, functions, frame, looks_ahead)
        stream = replace(stream, clocks=frozenset())
    else:
        subject = "OVER"
        if plan.calls[0].name == "ROW_NUMBER":
            subject = "ROW_NUMBER without a filter such as `WHERE row_num <= 3`"
        _require_ascending_time(plan.input, plan.order, subject)
        stream.require_inserts(subject)
        if looks_ahead or frame.following != 0:
            raise unsupported("LEAD or a frame past the current row in streaming mode")
        if _is_proctime(plan.input, plan.order[0]):
            function = OverOnArrival(functions, frame, plan.order[0].column)
        else:
            stream = stream.timed_by(plan.order[0].column)
            function = OverInEventTime(functions, frame, plan.order)
        if frame.counts_rows or frame.preceding is None or type(function) is OverOnArrival:
            lowerer.expiring(function)
    data = stream.keyed_by_columns(plan.partition).process(
        calling(function, expressions_of(plan.calls))
    )
    return Stream(lowerer.stateful(data, plan), plan.types, clocks=stream.clocks)


def match(lowerer: Lowerer, plan: Match) -> Stream:
    from headrace._sql.operators.matching import Measures
    from headrace.cep import CEP

    stream = lowerer.stream(plan.input)
    stream.require_inserts("MATCH_RECOGNIZE")
    is_proctime = _is_proctime(plan.input, plan.order[0])
    order = [each for each in plan.order if not _is_proctime(plan.input, each)]
    if lowerer.is_batch:
        stream = replace(stream, clocks=frozenset())
    if not is_proctime:
        stream = stream.timed_by(order[0].column)
        if order[1:]:
            stream = _in_time_order(lowerer, plan, stream, plan.partition, order)
    matches = CEP.pattern(stream.keyed_by_columns(plan.partition), _pattern(plan))
    keys = [Term(None, stream.columns[each]) for each in plan.partition]
    exprs = [Column(len(plan.terms) + i, each.value.type) for i, each in enumerate(keys)]
    readers, measures, called = _with_readers(
        plan, [*plan.terms, *keys], [*exprs, *plan.measures], None
    )
    function = calling(Measures(readers, row_function("measures", measures, len(readers))), called)
    data = (matches.in_processing_time() if is_proctime else matches).select(function)
    return Stream(lowerer.stateful(data, plan), plan.types)


def _with_readers(
    plan: Match, terms: Sequence[Term], exprs: Sequence[Expr], current: str | None
) -> tuple[list[TermReader], list[Expr], list[Expr]]:
    """Readers for the terms in use, the expressions over just those, and all that is called."""
    from headrace._sql.operators.matching import TermReader

    used, width = sorted(columns_in(exprs)), plan.input.width
    variables = [step.variable for step in plan.pattern]
    readers, called = [], list(exprs)
    for variable, value, index in (terms[each] for each in used):
        names = [variable] if variable else [current] if current and index == -1 else variables
        if isinstance(value, AggregateCall):
            names = [variable] if variable else variables
            readers.append(TermReader(names, accumulators([value], width), index))
            called += expressions_of([value])
        else:
            readers.append(TermReader(names, value_function("term", value, width), index))
            called.append(value)
    positions = {old: new for new, old in enumerate(used)}
    return readers, [renumbered(each, positions) for each in exprs], called


def _pattern(plan: Match) -> Pattern:
    from headrace._sql.operators.matching import Condition
    from headrace.cep import AfterMatchSkipStrategy as Skip
    from headrace.cep import Pattern

    how, variable = plan.skip
    if variable:
        skip = (Skip.skip_to_first if how == "FIRST" else Skip.skip_to_last)(variable)
        skip = skip.throw_exception_on_miss()
    else:
        skip = Skip.skip_to_next() if how == "NEXT ROW" else Skip.skip_past_last_event()
    conditions, pattern = dict(plan.conditions), None
    for step in plan.pattern:
        name = step.variable
        pattern = pattern.next(name) if pattern else Pattern.begin(name, skip)
        if name in conditions:
            readers, [test], called = _with_readers(plan, plan.terms, [conditions[name]], name)
            holds = value_function("define", test, len(readers))
            pattern = pattern.where(calling(Condition(name, readers, holds), called))
        if step.most != 1:
            least = max(step.least, 1)
            pattern = pattern.times(least, step.most) if step.most else pattern.times_or_more(least)
            pattern = pattern.consecutive()
            pattern = pattern.greedy() if step.is_greedy and step.most != step.least else pattern
        pattern = pattern if step.least else pattern.optional()
    assert pattern
    return pattern.within(Duration.of_millis(plan.within // 1000)) if plan.within else pattern
