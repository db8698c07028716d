"""A function's syntax tree. Source is trusted only if it compiles to the very code that runs."""

import __future__

import ast
import linecache
import warnings
from collections.abc import Iterator
from functools import cache, lru_cache
from types import CodeType, FunctionType
from typing import Any

Definition = ast.FunctionDef | ast.Lambda

_SCOPES = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef
FUTURE_FLAGS = __future__.annotations.compiler_flag
_originals: dict[int, tuple[CodeType, CodeType]] = {}
"""For the id of each instrumented copy: the copy, which keeps that id taken, and its original."""


def note_copy(copy: CodeType, original: CodeType) -> None:
    _originals[id(copy)] = copy, original


def original_of(code: CodeType) -> CodeType:
    return _originals.get(id(code), (code, code))[1]


def definition_of(code: CodeType) -> Definition | None:
    code = original_of(code)
    text = "".join(linecache.getlines(code.co_filename))
    return _find(code, text, code.co_flags & FUTURE_FLAGS)


def is_installed(function: FunctionType) -> bool:
    """Whether it is part of a package that has been installed, and so is hardly the job's own."""
    return "-packages/" in function.__code__.co_filename


def _find(code: CodeType, text: str, flags: int) -> Definition | None:
    tree = _parse(text)
    line = code.co_firstlineno
    for statement in tree.body:
        if _first_line(statement) <= line <= (statement.end_lineno or 0):
            # A notebook compiles each statement alone, which can give other instructions.
            for unit in (None, statement):
                if code in _compiled(tree, unit, flags) and (found := _innermost(statement, code)):
                    return found
    return None


@lru_cache(maxsize=64)
def _parse(text: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError):
        return ast.Module([], [])


@lru_cache(maxsize=256)
def _compiled(tree: ast.Module, statement: ast.stmt | None, flags: int) -> set[CodeType]:
    """Code objects are equal if their instructions, constants, names and positions are."""
    unit = tree if statement is None else ast.Module([statement], [])
    try:
        with warnings.catch_warnings(action="ignore"):
            return set(nested_code(compile(unit, "", "exec", flags, True)))
    except SyntaxError:
        return set()


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def _first_line(node: ast.AST) -> int:
    lines: list[int] = [each.lineno for each in (node, *getattr(node, "decorator_list", ()))]  # type: ignore[union-attr]
    return min(lines)


def _innermost(statement: ast.stmt, code: CodeType) -> Definition | None:
    """Several lambdas may share a line, so look where the instructions come from."""
    spans: list[Any] = [each for each in code.co_positions() if each[2] or each[3]]
    found = None
    for node in ast.walk(statement):  # outer ones come first
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            if _first_line(node) == code.co_firstlineno:
                return node
        elif isinstance(node, ast.Lambda) and code.co_name == "<lambda>" and spans:
            body: Any = node.body
            start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
            if all(start <= (a, c) and (b, d) <= end for a, b, c, d in spans):
                found = node
    return found


def own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """Those of a function's body, without what lies inside its inner functions."""
    body = getattr(scope, "body", [])
    waiting = list(body) if isinstance(body, list) else [body]
    while waiting:
        yield (node := waiting.pop())
        if not isinstance(node, _SCOPES):
            waiting += ast.iter_child_nodes(node)


def parameters_of(definition: Definition) -> list[str]:
    return [node.arg for node in ast.iter_child_nodes(definition.args) if isinstance(node, ast.arg)]


def assigned_in(node: ast.AST) -> set[str]:
    return {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and type(n.ctx) is ast.Store}


@cache
def local_names(definition: Definition) -> frozenset[str]:
    names, foreign, inner = set(parameters_of(definition)), set[str](), set[ast.AST]()
    for node in own_nodes(definition):  # a comprehension comes before its target
        if isinstance(node, ast.comprehension):
            inner.update(ast.walk(node.target))
        elif isinstance(node, ast.Name) and type(node.ctx) is not ast.Load and node not in inner:
            names.add(node.id)
        elif isinstance(node, (ast.Global, ast.Nonlocal)):
            foreign.update(node.names)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif name := getattr(node, "name", None) or getattr(node, "rest", None):
            names.add(name)
    return frozenset(names - foreign)


@cache
def global_names(definition: Definition) -> frozenset[str]:
    statements = (node for node in own_nodes(definition) if isinstance(node, ast.Global))
    return frozenset(name for each in statements for name in each.names)


def yields(statement: ast.AST) -> bool:
    return any(isinstance(node, (ast.Yield, ast.YieldFrom)) for node in ast.walk(statement))


@cache
def is_generator(definition: Definition) -> bool:
    return any(isinstance(node, (ast.Yield, ast.YieldFrom)) for node in own_nodes(definition))


@cache
def has_inner_scope(definition: Definition) -> bool:
    return any(isinstance(n, (*_SCOPES, ast.GeneratorExp)) for n in own_nodes(definition))


def mangled(code: CodeType, name: str) -> str | None:
    """Inside a class, `__name` is short for `_Class__name`. None if the class cannot be told."""
    if not name.startswith("__") or name.endswith("__"):
        return name
    used = (each for inner in nested_code(code) for each in inner.co_names)
    found = {each for each in used if each.endswith(name) and each.startswith("_")}
    return found.pop() if len(found) == 1 else None
