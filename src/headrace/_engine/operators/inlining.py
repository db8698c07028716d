"""Small functions as expressions, so that a fused loop need not call them.

Only straight-line code qualifies: arguments and constants under indexing, attributes, arithmetic,
comparison and tuples, as in `lambda bid: bid[1]`. It is read from the code object, and any
instruction not listed here leaves the function to be called. Such code cannot keep a record. It can
change one only through a special method or a property of one of its operands.
"""

import ast
import dis
import inspect
from collections.abc import Callable, Sequence
from functools import cache
from types import FunctionType, MethodType, TracebackType
from typing import Any, NamedTuple

from headrace._engine.core.row import Row
from headrace._engine.effects.classes import (
    FIELD_DESCRIPTORS,
    UNSET,
    is_descriptor,
    look_up,
    member_of,
)
from headrace._engine.effects.known import is_data_class, is_value_class

_IGNORED = {"RESUME", "NOP"}
_LOADS = {
    "LOAD_FAST",
    "LOAD_FAST_BORROW",
    "LOAD_FAST_LOAD_FAST",
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW",
}
_CONSTANTS = {"LOAD_CONST", "LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT", "RETURN_CONST"}
_OPERATORS = {"+", "-", "*", "/", "//", "%", "&", "|", "^", "<", "<=", "==", "!=", ">", ">="}
_NOT_PLAIN = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


class Expression(NamedTuple):
    source: str
    reads: frozenset[str] = frozenset()
    """The arguments that it mentions."""
    parts: tuple["Expression", ...] | None = None
    """Its items, if it builds a tuple."""
    operands: tuple[tuple["Expression", str | None], ...] = ()
    """What it works on, in order, each with the attribute that it reads or else None."""
    line: int = 0


def _joined(template: str, *given: Expression, uses: Sequence[str | None] = ()) -> Expression:
    reads = frozenset().union(*(each.reads for each in given))
    operands = (*(o for each in given for o in each.operands), *zip(given, uses, strict=False))
    return Expression(template.format(*(each.source for each in given)), reads, None, operands)


def as_expression(
    function: Callable[..., Any], arguments: Sequence[str], bind: Callable[[Any], str] = repr
) -> Expression | None:
    """The call of `function` on these variables. `bind` gives a constant's name."""
    skipped = 0
    if isinstance(function, MethodType):
        function, skipped = function.__func__, 1
    if not isinstance(function, FunctionType):
        return None
    code = function.__code__
    plain = not (code.co_flags & _NOT_PLAIN or code.co_kwonlyargcount or code.co_exceptiontable)
    if not plain or code.co_argcount != skipped + len(arguments):
        return None
    variables = dict(zip(code.co_varnames[skipped:], arguments, strict=False))

    stack: list[Expression] = []
    lines: set[int] = set()
    for instruction in dis.get_instructions(code):
        name, value, symbol = instruction.opname, instruction.argval, instruction.argrepr
        if name in _LOADS:
            for local in value if isinstance(value, tuple) else (value,):
                if local not in variables:
                    return None
                stack.append(Expression(variables[local], frozenset([variables[local]])))
        elif name in _CONSTANTS:
            stack.append(Expression(f"({value!r})" if type(value) in (int, str) else bind(value)))
        elif name == "BINARY_SUBSCR" or (name, symbol) == ("BINARY_OP", "[]"):
            stack[-2:] = [_joined("{}[{}]", *stack[-2:], uses=["__getitem__"])]
        elif name in ("BINARY_OP", "COMPARE_OP") and symbol in _OPERATORS:
            stack[-2:] = [_joined(f"({{}} {symbol} {{}})", *stack[-2:], uses=[None, None])]
        elif name == "LOAD_ATTR" and symbol == value:
            stack.append(_joined(f"{{}}.{value}", stack.pop(), uses=[value]))
        elif name == "BUILD_TUPLE" and value:
            parts = tuple(stack[-value:])
            stack[-value:] = [_joined(f"({'{}, ' * value})", *parts)._replace(parts=parts)]
        elif name not in _IGNORED and name != "RETURN_VALUE":
            return None
        if name.startswith(("BINARY", "COMPARE", "LOAD_ATTR")) and instruction.positions:
            lines.add(instruction.positions.lineno or 0)
        if name.startswith("RETURN"):  # an error's report must be able to name the line
            return None if len(lines) > 1 else stack.pop()._replace(line=min(lines, default=0))
    return None


class _Verdicts(dict[type, bool]):
    def __init__(self, name: str) -> None:
        self._name = name

    def __missing__(self, cls: type) -> bool:
        member, owner = look_up(cls.__mro__, self._name)
        if self._name == "__getitem__":
            is_passive = is_data_class(owner) and member_of(cls, "__missing__") is UNSET
        else:
            hooks = (look_up(cls.__mro__, name)[1] for name in ("__getattr__", "__getattribute__"))
            is_field = not is_descriptor(member) or type(member) in FIELD_DESCRIPTORS
            is_passive = is_field and all(map(is_data_class, hooks))
        self[cls] = is_passive or cls is Row or is_value_class(cls)
        return self[cls]


@cache
def passive_classes(name: str) -> dict[type, bool]:
    """For each class, whether this attribute of an instance can be read without changing it."""
    return _Verdicts(name)


def with_frame(error: Exception, function: Any, line: int, *arguments: Any) -> Exception:
    """The error of an inlined function, with the frame that a call would have left in it.

    The frame comes from a stand-in that only raises, so the user's code does not run a second time.
    """
    code, inner = function.__code__, error.__traceback__ and error.__traceback__.tb_next
    arguments = (function.__self__, *arguments) if isinstance(function, MethodType) else arguments
    tree = ast.parse(
        f"lambda {', '.join(code.co_varnames[: code.co_argcount])}: 0 / 0", mode="eval"
    )
    for node in ast.walk(tree):
        vars(node).update(lineno=line, end_lineno=line, col_offset=-1, end_col_offset=-1)
    stand_in = eval(compile(tree, code.co_filename, "eval")).__code__
    stand_in = stand_in.replace(co_name=code.co_name, co_qualname=code.co_qualname)
    try:
        FunctionType(stand_in, function.__globals__)(*arguments)
    except ZeroDivisionError as raised:
        own: Any = raised.__traceback__ and raised.__traceback__.tb_next
    return error.with_traceback(TracebackType(inner, own.tb_frame, own.tb_lasti, line))
