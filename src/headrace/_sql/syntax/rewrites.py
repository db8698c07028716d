"""Forms of SQL that stand for a combination of simpler ones."""

from dataclasses import replace

from headrace._sql.expressions import FALSE, TRUE, Literal, constant
from headrace._sql.syntax import tree
from headrace._sql.types import BIGINT, BOOLEAN, DOUBLE, INT

_OPPOSITES = {"=": "<>", "<>": "=", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
_ZERO, _ONE = (tree.Value(constant(each, INT)) for each in (0, 1))
DISTRIBUTIONS = {
    "PERCENT_RANK": "With `OVER` in batch mode, the rank on a scale from 0 to 1.",
    "CUME_DIST": "With `OVER` in batch mode, the share of the rows up to this one and its equals.",
    "NTILE": "With `OVER` in batch mode, `NTILE(n)` is which of `n` equal parts the row is in.",
}


def _call(name: str, *args: tree.Expression) -> tree.Apply:
    return tree.Apply(name, args)


def quantified(name: str, value: tree.Expression, right: tree.Expression) -> tree.Expression | None:
    """What a comparison with `ANY (query)` or `ALL (query)` means. None for other operators."""
    if not (name in _OPPOSITES and isinstance(right, tree.Apply) and right.name in ("ANY", "ALL")):
        return None
    if not (right.args and isinstance(subquery := right.args[0], tree.Subquery)):
        return None
    if right.name == "ALL":
        return _call("NOT", _for_any(_OPPOSITES[name], value, subquery))
    return _for_any(name, value, subquery)


def _for_any(name: str, value: tree.Expression, subquery: tree.Subquery) -> tree.Expression:
    if name == "=":
        return replace(subquery, kind="IN", operands=(value,))
    rows, item = tree.Aliased(subquery.query, "$rows", ("$item",)), tree.Name(("$item",))

    def over_rows(result: tree.Expression) -> tree.Subquery:
        return replace(subquery, query=tree.Select((tree.Item(result),), rows))

    extremes = {"<": ["MAX"], "<=": ["MAX"], "<>": ["MIN", "MAX"]}.get(name, ["MIN"])
    holds = _call("OR", *(_call(name, value, over_rows(_call(each, item))) for each in extremes))
    all_rows = _call("COUNT", tree.Star())
    has_null = over_rows(_call("<", _call("COUNT", item), all_rows))
    is_unknown = _call("AND", _call(">", over_rows(all_rows), _ZERO), _call("IS_NULL", value))
    unknown = _call("OR", has_null, is_unknown), tree.Value(Literal(None, BOOLEAN))
    return _call("CASE", holds, tree.Value(TRUE), *unknown, tree.Value(FALSE))


def distribution(call: tree.Apply, window: tree.Window) -> tree.Expression | None:
    """One of `DISTRIBUTIONS`, from ranks and counts. None if its arguments do not fit."""
    if len(call.args) != (call.name == "NTILE"):
        return None

    def over(name: str, order: tuple[tree.Ordering, ...], *args: tree.Expression) -> tree.Apply:
        return tree.Apply(name, args, over=tree.Window(window.partition, order), place=call.place)

    count = over("COUNT", (), tree.Star())
    if call.name == "CUME_DIST":
        return _call("/", tree.Cast(over("COUNT", window.order, tree.Star()), DOUBLE), count)
    if call.name == "PERCENT_RANK":
        before = tree.Cast(_call("-", over("RANK", window.order), _ONE), DOUBLE)
        return _call("/", before, _call("GREATEST", _call("-", count, _ONE), _ONE))
    # The first `larger` parts have one row more than `size`.
    before_row = _call("-", over("ROW_NUMBER", window.order), _ONE)
    size, larger = _call("/", count, call.args[0]), _call("MOD", count, call.args[0])
    is_in_larger = _call("<", before_row, _call("*", larger, _call("+", size, _ONE)))
    parts = (
        _call("/", before_row, _call("+", size, _ONE)),
        _call("/", _call("-", before_row, larger), size),
    )
    return tree.Cast(_call("+", _call("CASE", is_in_larger, *parts), _ONE), BIGINT)
