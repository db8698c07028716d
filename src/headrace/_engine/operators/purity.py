"""Whether a function could keep hold of what it is given or returns.

A function with nothing mutable in reach cannot, so its results need no defensive copy. The answer
errs towards "it could", which costs only speed.
"""

import dis
import sys
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from headrace._engine.core.row import Row
from headrace._engine.state.copying import ATOMS

_STATELESS_MODULES = {"builtins", "datetime", "decimal", "json", "math", "operator", "re", "time"}
_REFLECTIVE_BUILTINS = {"eval", "exec", "globals", "super", "__import__"}
_ESCAPES = {"STORE_GLOBAL", "DELETE_GLOBAL", "IMPORT_NAME"}


def is_self_contained(function: Callable[..., Any]) -> bool:
    return _is_inert(function, set())


def _is_inert(value: Any, seen: set[int]) -> bool:
    if type(value) in ATOMS or value is Row or id(value) in seen:
        return True
    seen.add(id(value))
    if type(value) in (tuple, frozenset):
        return all(_is_inert(item, seen) for item in value)
    if isinstance(value, ModuleType):
        return value.__name__ in _STATELESS_MODULES
    if isinstance(value, MethodType):
        method = value.__func__
        return (
            isinstance(method, FunctionType) and _ignores_self(method) and _is_inert(method, seen)
        )
    if isinstance(value, BuiltinFunctionType):
        return _is_inert(value.__self__, seen)
    if isinstance(value, (type, FunctionType)) and value.__module__ in _STATELESS_MODULES:
        return True
    if isinstance(value, FunctionType):
        return _is_inert_function(value, seen)
    return "re" in sys.modules and isinstance(value, sys.modules["re"].Pattern)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _ignores_self(method: FunctionType) -> bool:
    code = method.__code__
    if not code.co_argcount:
        return False
    for instruction in _instructions(code):
        names = (
            instruction.argval if isinstance(instruction.argval, tuple) else [instruction.argval]
        )
        if code.co_varnames[0] in names:
            return False
    return True


def _is_inert_function(function: FunctionType, seen: set[int]) -> bool:
    code = function.__code__
    reached = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    try:
        reached += [cell.cell_contents for cell in function.__closure__ or ()]
    except ValueError:  # a cell that is not filled yet
        return False
    for instruction in _instructions(code):
        name, operand = instruction.opname, instruction.argval
        if name in _ESCAPES or (name == "STORE_DEREF" and operand in code.co_freevars):
            return False
        if name == "LOAD_GLOBAL":
            if operand in function.__globals__:
                reached.append(function.__globals__[operand])
            elif operand in _REFLECTIVE_BUILTINS or operand not in function.__builtins__:
                return False
    return not vars(function) and all(_is_inert(value, seen) for value in reached)
