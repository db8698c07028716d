"""Binds the windows of table functions, of `GROUP BY` and of `OVER`."""

from collections.abc import Sequence
from dataclasses import replace

from headrace._sql import rules
from headrace._sql.binder.values import ValueBinder
from headrace._sql.errors import SqlError, located, unsupported
from headrace._sql.expressions import Expr
from headrace._sql.functions.aggregates import RANKINGS, ranking
from headrace._sql.functions.calls import literal_value
from headrace._sql.functions.casts import cast
from headrace._sql.functions.registry import INTEGER, NUMBER, expect
from headrace._sql.plan import EVENT_TIMES, AssignWindows, Frame, Over, Plan, Role, SortKey, Window
from headrace._sql.runtime import DAY
from headrace._sql.syntax import tree
from headrace._sql.zones import SESSION_ZONE

_MOST_WINDOWS_FOR_A_ROW = 100_000


def require_time_attribute(plan: Plan, column: int, subject: str) -> None:
    field = plan.fields[column]
    if field.role not in (*EVENT_TIMES, Role.PROCTIME):
        name = "this expression" if field.name == "$f" else f"'{field.name}'"
        raise SqlError(
            f"In streaming mode {subject} needs a time attribute, and {name} is not one. Declare "
            "a WATERMARK for the column, or use a column that is PROCTIME(). A function, a regular "
            "join or a GROUP BY on the way makes such a column a plain timestamp."
        )


def with_windows(
    plan: Plan,
    binder: ValueBinder,
    node: tree.WindowTable,
    partition: Sequence[Expr],
    is_batch: bool,
) -> AssignWindows:
    """Adds the three columns of the window. Before them it may add others that it needs."""
    with located(node.time.place):
        time = binder.bind(node.time)
        expect(time, time.type.is_timestamp, "a timestamp")
        plan, (column, *keys) = rules.extended(plan, [time, *partition])
        if not is_batch:
            require_time_attribute(plan, column, "a window")
    lengths = [binder.duration(each, "the length of a window") for each in node.intervals]
    required = 2 if node.kind in ("HOP", "CUMULATE") else 1
    if not required <= len(lengths) <= required + (node.kind != "SESSION"):
        raise SqlError(f"{node.kind} needs a time and {required} interval{'s' * (required > 1)}.")
    step, size = lengths[0], lengths[required - 1]
    if min(step, size) <= 0 or any(each % 1000 for each in lengths):
        raise SqlError("The lengths of a window must be positive, and whole milliseconds.")
    if node.kind == "CUMULATE" and size % step:
        raise SqlError("The size of a CUMULATE window must be a multiple of its step.")
    if size // step > _MOST_WINDOWS_FOR_A_ROW:
        raise SqlError(f"A row may be in at most {_MOST_WINDOWS_FOR_A_ROW:,} windows.")
    window = Window(
        node.kind,
        None if plan.fields[column].role is Role.PROCTIME else column,
        size,
        step,
        sum(lengths[required:]),
        SESSION_ZONE.get() if time.type.name == "TIMESTAMP_LTZ" else None,
        tuple(keys),
    )
    return AssignWindows(plan, window, place=node.place)


def sort_keys(
    order: Sequence[tree.Ordering], plan: Plan, columns: Sequence[int]
) -> tuple[SortKey, ...]:
    for ordering, column in zip(order, columns, strict=True):
        if (type_ := plan.fields[column].type).parts:
            raise SqlError(f"Values of the type {type_} have no order.", ordering.value.place)
    pairs = zip(order, columns, strict=True)
    return tuple(SortKey(column, each.descending, each.nulls_first) for each, column in pairs)


def with_over(
    plan: Plan, binder: ValueBinder, window: tree.Window, nodes: Sequence[tree.Apply]
) -> Over:
    """Adds the results of calls that share a window. Before them it may add other columns."""
    partition = [binder.bind(each) for each in window.partition]
    order = [binder.bind(each.value) for each in window.order]
    calls = []
    for node in nodes:
        if node.name in RANKINGS and not (order and not node.args):
            raise SqlError(f"{node.name} takes no argument, and needs an ORDER BY.", node.place)
        is_ranking = node.name in RANKINGS
        calls.append(ranking(node.name, order) if is_ranking else binder.aggregate_call(node))
    plan, columns = rules.extended(plan, [*partition, *order])
    plan, calls = rules.with_plain_inputs(plan, calls)
    keys = sort_keys(window.order, plan, columns[len(partition) :])
    with located(nodes[0].place):
        frame = _frame(binder, window, order)
    return Over(plan, (*columns[: len(partition)],), keys, frame, (*calls,), place=nodes[0].place)


def own_window(node: tree.Apply, window: tree.Window) -> tree.Window:
    """Ranks, LAG and LEAD count rows, whatever the frame says."""
    if node.name in (*RANKINGS, "LAG", "LEAD"):
        return replace(
            window, counts_rows=True, preceding=None, following=None, is_open_ended=False
        )
    return window


def _frame(binder: ValueBinder, window: tree.Window, order: Sequence[Expr]) -> Frame:
    def reach(node: tree.Expression) -> int | float:
        value = binder.bind(node)
        if window.counts_rows or getattr(value, "value", None) == 0:
            size = literal_value(INTEGER(value), "The number of rows")
        elif len(order) != 1:
            raise SqlError("A RANGE with a bound needs an ORDER BY with one expression.")
        elif order[0].type.is_time_point:
            size = binder.duration(node, "the bound of a frame")
            size //= DAY if order[0].type.name == "DATE" else 1
        elif order[0].type.is_number:
            size = literal_value(cast(NUMBER(value), order[0].type), "The bound of a frame")
        else:
            raise unsupported(f"a RANGE over {order[0].type.or_null}")
        if size < 0 and not window.counts_rows:
            raise unsupported("a RANGE that leaves out the current row")
        return size  # type: ignore[no-any-return]

    following = None if window.is_open_ended else reach(window.following) if window.following else 0
    preceding = reach(window.preceding) if window.preceding else None
    if preceding is not None and following is not None and preceding + following < 0:
        raise SqlError("A frame must not end before it starts.")
    return Frame(window.counts_rows, preceding, following)
