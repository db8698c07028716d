"""Small functions as expressions, so that a fused loop need not call them.

Only straight-line code qualifies: arguments and constants under indexing, attributes, arithmetic,
comparison and tuples, as in `lambda bid: bid[1]`. Such code cannot keep or change a record. It is
read from the code object, and any instruction not listed here leaves the function to be called.
"""

import dis
import inspect
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType
from typing import Any, NamedTuple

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
    """`parts` are the items if it builds a tuple; `reads` the arguments that it mentions."""

    source: str
    reads: frozenset[str] = frozenset()
    parts: tuple["Expression", ...] | None = None


def _joined(template: str, *operands: Expression) -> Expression:
    reads = frozenset().union(*(operand.reads for operand in operands))
    return Expression(template.format(*(operand.source for operand in operands)), reads)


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
            stack[-2:] = [_joined("{}[{}]", *stack[-2:])]
        elif name in ("BINARY_OP", "COMPARE_OP") and symbol in _OPERATORS:
            stack[-2:] = [_joined(f"({{}} {symbol} {{}})", *stack[-2:])]
        elif name == "LOAD_ATTR" and symbol == value:
            stack.append(_joined(f"{{}}.{value}", stack.pop()))
        elif name == "BUILD_TUPLE" and value:
            parts = tuple(stack[-value:])
            stack[-value:] = [_joined(f"({'{}, ' * value})", *parts)._replace(parts=parts)]
        elif name not in _IGNORED and name != "RETURN_VALUE":
            return None
        if name.startswith("RETURN"):
            return stack.pop()
    return None
