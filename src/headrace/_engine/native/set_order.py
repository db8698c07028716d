"""Keeps an operator with sets in its state interpreted, unless nothing can show their order.

The order of a Python set depends on its history, which compiled state does not keep. Compiled code
never shows that order. But a call that takes a side exit gets a set that was made again from its
members, and the interpreter would then go on through code that the compiler has not checked.
"""

import ast
from collections.abc import Iterator

from headrace._engine.native import types
from headrace._engine.native.compiler.paths import Site
from headrace._engine.native.stages.stage import Stage

_GIVE_STATE = "value", "get", "items", "values"
_WHY = "which could show the order of a set in state"


def site_that_may_show(stage: Stage) -> Site | None:
    """A place of the stage's functions that may show the order of a set in its state."""
    if not any(set in types.classes_in(each) for each in getattr(stage, "types", {}).values()):
        return None
    kernels = stage.kernels.values()
    for kernel in kernels:
        for site in kernel.sites:
            if not site.is_foreseen or " a set " in site.reason:
                return site._replace(reason=f"{site.reason}, {_WHY}", is_foreseen=False)
        if not kernel.finishes:
            return Site("", 0, f"fires in the interpreter, {_WHY}", False)
    compiled = set().union(*(kernel.c.compiled_statements for kernel in kernels))
    for kernel in kernels:
        for (file, definition), names in kernel.c.names_of_sets.items():
            for statement in _skipped(definition, compiled):
                if any(_may_be_set(each, names) for each in ast.walk(statement)):
                    return Site(file, statement.lineno, f"is never compiled, {_WHY}", False)
    return None


def _skipped(node: ast.AST, compiled: set[ast.stmt]) -> Iterator[ast.stmt]:
    for each in ast.iter_child_nodes(node):
        if isinstance(each, ast.stmt) and each not in compiled:
            yield each
        elif not isinstance(each, ast.expr):
            yield from _skipped(each, compiled)


def _may_be_set(node: ast.AST, names: set[str]) -> bool:
    """Whether it reads a variable that holds a set, or calls a method that may read a state."""
    match node:
        case ast.Name(name, ast.Load()):
            return name in names
        case ast.Call(ast.Attribute(ast.Attribute(), method)):
            return method in _GIVE_STATE
        case ast.Call(ast.Attribute(ast.Name("self"))):
            return True
    return False
