"""Copies of the user's functions in which each operation passes through two hooks.

`owner.name` becomes `after(key, before(key, owner).name)`, and so on for the other operations.
`before` usually returns its argument, so the operation still happens in the user's own frame, on
the same line. Tracebacks and log records therefore do not change. To take an operation over,
`before` returns a stand-in whose special methods do that.

A copy is installed by replacing the function's `__code__`, which reaches every way of calling it.
"""

import ast
import copy
import threading
import warnings
from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any

from headrace._engine.effects import source

VALUE, TRUTH, ITERATOR, ITEM = "value", "truth", "iterator", "item"
"""The things that may be done through Python at one node."""

_PLACEHOLDER = "<the hooks of an instrumented function>"
_lock = threading.Lock()
_installed: Counter[FunctionType] = Counter()
"""Jobs that share a process may share a function too."""


def key_of(file: str, node: ast.expr, role: str = VALUE) -> str:
    place = node.lineno, node.col_offset, node.end_lineno, node.end_col_offset
    return f"{file} {place} {type(node).__name__} {role}"


class _Instrumenter(ast.NodeTransformer):
    def __init__(self, file: str) -> None:
        self._file = file

    def _hook(self, name: str, node: ast.expr, value: ast.expr, role: str = VALUE) -> ast.expr:
        hook = ast.Attribute(ast.Constant(_PLACEHOLDER), name, ast.Load())
        call = ast.Call(hook, [ast.Constant(key_of(self._file, node, role)), value], [])
        for each in (call, hook, hook.value, call.args[0]):
            ast.copy_location(each, value)
        return call

    def _operation(self, node: ast.expr, subject: str) -> ast.expr:
        self.generic_visit(node)
        setattr(node, subject, self._hook("before", node, getattr(node, subject)))
        is_read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        return self._hook("after", node, node) if is_read else node

    def _tested(self, node: ast.expr) -> ast.expr:
        """Instrument an expression of which only the truth is used."""
        if isinstance(node, ast.BoolOp):
            node.values = [*map(self._tested, node.values)]
            return node
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            node.operand = self._tested(node.operand)
            return node
        return self._hook("before", node, self.visit(node), TRUTH)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        return self._operation(node, "func")

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        return self._operation(node, "value")

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        return self._operation(node, "value")

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        return self._operation(node, "left")

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if len(node.ops) > 1 or isinstance(node.ops[0], (ast.Is, ast.IsNot)):
            return self.generic_visit(node)
        if not isinstance(node.ops[0], (ast.In, ast.NotIn)):
            return self._operation(node, "left")
        self.generic_visit(node)
        node.comparators = [self._hook("before", node, node.comparators[0])]
        return self._hook("after", node, node)

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.expr:
        self.generic_visit(node)
        node.value = self._hook("before", node.value, node.value, str(node.conversion))
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        node.value = self.visit(node.value)
        if isinstance(target := node.target, (ast.Attribute, ast.Subscript)):
            self.generic_visit(target)
            target.value = self._hook("updated", target, target.value)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        *tested, last = node.values
        firsts = [self._hook("before", each, self.visit(each), TRUTH) for each in tested]
        node.values = [*firsts, self.visit(last)]
        return self._hook("unwrapped", node, node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        return self._tested(node) if isinstance(node.op, ast.Not) else self.generic_visit(node)

    def _with_test(self, node: Any) -> ast.AST:
        test, node.test = node.test, ast.Constant(None)
        self.generic_visit(node).test = self._tested(test)  # type: ignore[attr-defined]
        return node  # type: ignore[no-any-return]

    visit_If = visit_IfExp = visit_While = visit_Assert = _with_test

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        iterable, tests, node.ifs = node.iter, node.ifs, []
        self.generic_visit(node)
        node.ifs = [*map(self._tested, tests)]
        node.iter = self._hook("iterated", iterable, node.iter, ITERATOR)
        return node

    def visit_For(self, node: ast.For) -> ast.AST:
        iterable = node.iter
        self.generic_visit(node)
        node.iter = self._hook("iterated", iterable, node.iter, ITERATOR)
        return node

    def visit_match_case(self, node: ast.match_case) -> ast.AST:
        node.guard = node.guard and self._tested(node.guard)  # a pattern may hold no call
        node.body = [*map(self.visit, node.body)]
        return node

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return node  # its annotation is not part of the work


def _in_its_scopes(definition: Any, code: CodeType) -> ast.Module:
    """The definition inside a function that has its free variables, and inside its class.

    The class matters for private names. It is the innermost one in the function's qualified name.
    """
    names = code.co_qualname.split(".")
    classes = [n for n, after in pairwise(names) if "<" not in n + after]
    variables = ", ".join(code.co_freevars)
    text = f"class {classes[-1] if classes else '_'}:\n def outer({variables}): pass"
    module: Any = ast.parse(text)
    is_lambda = isinstance(definition, ast.Lambda)
    body: list[Any] = [
        ast.copy_location(ast.Expr(definition), definition) if is_lambda else definition
    ]
    if not is_lambda and code.co_name not in code.co_freevars:  # then its own name is a global
        body.insert(0, ast.Global([code.co_name]))
    module.body[0].body[0].body = body
    return ast.fix_missing_locations(module)  # type: ignore[no-any-return]


def _adopted(new: CodeType, prefix: str, qualified: str, hooks: object) -> CodeType:
    """Give instrumented code the real hooks, and the names that the original's code has."""
    constants = (
        _adopted(each, prefix, qualified, hooks)
        if isinstance(each, CodeType)
        else hooks
        if type(each) is str and each == _PLACEHOLDER
        else each
        for each in new.co_consts
    )
    name = qualified + new.co_qualname.removeprefix(prefix)
    return new.replace(co_consts=tuple(constants), co_qualname=name)


@cache
def instrumented(code: CodeType, file: str, hooks: object) -> CodeType | None:
    """None if no faithful copy can be made. Equal code objects may be from different files."""
    if not (original := source.definition_of(code)):
        return None
    definition: Any = copy.deepcopy(original)
    definition.args.defaults, definition.args.kw_defaults = (
        [],
        [None] * len(original.args.kwonlyargs),
    )
    instrumenter = _Instrumenter(file)
    if isinstance(definition, ast.Lambda):
        definition.body = instrumenter.visit(definition.body)
    else:
        definition.body, definition.decorator_list = [*map(instrumenter.visit, definition.body)], []
    try:
        with warnings.catch_warnings(action="ignore"):
            flags = code.co_flags & source.FUTURE_FLAGS
            module = compile(_in_its_scopes(definition, code), file, "exec", flags, True)
    except (SyntaxError, ValueError, RecursionError):
        return None
    found = [each for each in source.nested_code(module) if each.co_name == code.co_name]
    new = found[code.co_name == "outer"]
    is_alike = (new.co_freevars, new.co_varnames) == (code.co_freevars, code.co_varnames)
    if not is_alike or not _private_names(code) <= _private_names(new):
        return None
    new = _adopted(new, new.co_qualname, code.co_qualname, hooks)
    source.note_copy(new, code)
    # A closure that the copy makes may outlive it, and is then still to be read as the original.
    originals = {_place_of(each): each for each in source.nested_code(code)}
    if len(originals) == len([*source.nested_code(code)]):
        for each in source.nested_code(new):
            if _place_of(each) in originals:
                source.note_copy(each, originals[_place_of(each)])
    return new


def _place_of(code: CodeType) -> tuple[str, int]:
    return code.co_qualname, code.co_firstlineno


def _private_names(code: CodeType) -> set[str]:
    names = (name for each in source.nested_code(code) for name in each.co_names)
    return {name for name in names if "__" in name and not name.endswith("__")}


def can_instrument(function: FunctionType, hooks: object) -> bool:
    code = source.original_of(function.__code__)
    return instrumented(code, code.co_filename, hooks) is not None


def install(functions: Iterable[FunctionType], hooks: object) -> None:
    with _lock:
        for function in functions:
            if not _installed[function]:
                code = function.__code__
                function.__code__ = instrumented(code, code.co_filename, hooks) or code
            _installed[function] += 1


def uninstall(functions: Iterable[FunctionType]) -> None:
    with _lock:
        for function in functions:
            _installed[function] -= 1
            if not _installed[function]:
                del _installed[function]
                function.__code__ = source.original_of(function.__code__)
