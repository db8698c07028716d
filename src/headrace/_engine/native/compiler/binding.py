"""The variables that a function may read before it has set them.

These start as NOTHING, so that paths and loops carry them. For any other, a path that lacks it
drops it. A wrong guess therefore costs only speed.
"""

import ast
from functools import cache

from headrace._engine.effects.source import (
    Definition,
    assigned_in,
    local_names,
    parameters_of,
)

Bound = frozenset[str]


@cache
def maybe_unset(definition: Definition) -> frozenset[str]:
    if isinstance(definition, ast.Lambda):
        return frozenset()
    found, everything = set[str](), local_names(definition)

    def read(node: ast.AST, bound: Bound) -> Bound:
        inner = [each for each in ast.walk(node) if isinstance(each, _BINDERS)]
        known = bound.union(*(assigned_in(each.target) for each in inner))
        names = [each for each in ast.walk(node) if isinstance(each, ast.Name)]
        is_update = isinstance(node, ast.AugAssign)
        found.update({n.id for n in names if is_update or type(n.ctx) is ast.Load} - known)
        return bound | assigned_in(node)

    def after(nodes: list[ast.stmt], bound: Bound) -> Bound:
        for node in nodes:
            bound = after_one(node, bound)
        return bound

    def after_one(node: ast.stmt, bound: Bound) -> Bound:
        match node:
            case ast.If(test, body, orelse):
                bound = read(test, bound)
                return after(body, bound) & after(orelse, bound)
            case ast.For(target, items, body, orelse):
                after(body, read(target, bound := read(items, bound)))
                return after(orelse, bound)
            case ast.While(test, body, orelse):
                after(body, bound := read(test, bound))
                is_endless = isinstance(test, ast.Constant)
                return bound | assigned_in(node) if is_endless else after(orelse, bound)
            case ast.Try(body, handlers, orelse, finalbody):
                ends = [after(each.body, bound | {each.name or ""}) for each in handlers]
                return after(finalbody, after([*body, *orelse], bound).intersection(*ends))
            case ast.Return() | ast.Raise() | ast.Break() | ast.Continue():
                read(node, bound)
                return everything
            case ast.Match() | ast.FunctionDef():
                return bound | assigned_in(node)
        return read(node, bound)

    after(definition.body, frozenset(parameters_of(definition)))
    return everything & found & assigned_in(definition)


_BINDERS = ast.NamedExpr, ast.comprehension
