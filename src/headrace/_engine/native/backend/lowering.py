"""Translates the library's routines, which are written in a small dialect of Python, into IR.

The dialect has Python's syntax and C's meaning, so the linter and the type checker can read the
library. It has `if`, `while`, `for` over `range(count)`, calls to other routines and to
`primitives`, pairs of ints as results, `ord` and a module's constants. It differs from Python:

- An `int` is 64 bits and wraps around. Comparisons take it as signed, but `//`, `%` and `>>` take
  it as unsigned. Nothing checks for an overflow, a division by zero or a bad address.
- A routine's annotations are its signature. A variable keeps the type of its first value, and the
  operands of an operator must have the same type.
- `and`, `or` and `not` give a bool. A chain such as `a < b < c` evaluates all its operands.
- A global is read once, when the routine is translated.

Each variable is a place on the stack, which LLVM turns into a register, so no phi nodes are needed.
"""

import ast
import inspect
import re
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from headrace._engine.native.backend import primitives
from headrace._engine.native.backend.ir import (
    WORD,
    Block,
    Builder,
    Word,
    float_bits,
    symbol_of,
    type_name,
)

Typed = tuple[str, Word]

_FUNCTION = re.compile(r"^def (\w+).*\n(?:[ )].*\n|\n)*", re.MULTILINE)
_OPERATORS: dict[type, tuple[str, str]] = {
    ast.Add: ("add", "fadd"),
    ast.Sub: ("sub", "fsub"),
    ast.Mult: ("mul", "fmul"),
    ast.Div: ("", "fdiv"),
    ast.FloorDiv: ("udiv", ""),
    ast.Mod: ("urem", ""),
    ast.BitAnd: ("and", ""),
    ast.BitOr: ("or", ""),
    ast.BitXor: ("xor", ""),
    ast.LShift: ("shl", ""),
    ast.RShift: ("lshr", ""),
    ast.Eq: ("icmp eq", "fcmp oeq"),
    ast.NotEq: ("icmp ne", "fcmp une"),
    ast.Lt: ("icmp slt", "fcmp olt"),
    ast.LtE: ("icmp sle", "fcmp ole"),
    ast.Gt: ("icmp sgt", "fcmp ogt"),
    ast.GtE: ("icmp sge", "fcmp oge"),
}
_BYTE_TESTS = {
    "bytes_equal": ("eq", primitives.VECTOR),
    "bytes_below": ("slt", primitives.VECTOR),
    "short_bytes_equal": ("eq", primitives.SHORT_VECTOR),
    "short_bytes_under": ("ult", primitives.SHORT_VECTOR),
}


@cache
def _definitions(module: str) -> dict[str, str]:
    """Each function's source. A job needs few of them, so they are not parsed here."""
    return {each[1]: each[0] for each in _FUNCTION.finditer(inspect.getsource(sys.modules[module]))}


@cache
def lower(routine: Callable[..., Any]) -> Builder:
    return _Lowering(routine).b


class _Lowering:
    def __init__(self, routine: Callable[..., Any]) -> None:
        *kinds, self._returns = map(type_name, routine.__annotations__.values())
        self.b = Builder(symbol_of(routine), kinds, self._returns)
        self._globals = routine.__globals__
        self._variables: dict[str, tuple[str, str]] = {}
        self._loops: list[tuple[Block, Block]] = []
        [node] = ast.parse(_definitions(routine.__module__)[routine.__name__]).body
        assert isinstance(node, ast.FunctionDef)
        for argument, kind, name in zip(node.args.args, kinds, self.b.parameters, strict=True):
            self._assign(argument.arg, (kind, name))
        self._statements(node.body[1:] if ast.get_docstring(node) else node.body)
        if self._returns == "void":
            self.b.close("ret void")

    def _assign(self, name: str, value: Typed) -> None:
        if name not in self._variables:
            self._variables[name] = value[0], self.b.variable(value[0])
        kind, variable = self._variables[name]
        assert kind == value[0], f"{name} changes its type in {self.b.name}"
        self.b.set(variable, value[1], kind)

    def _statements(self, nodes: list[ast.stmt]) -> None:
        """Translate statements. After a jump or a return, go on in a block that nothing reaches."""
        for node in nodes:
            self._statement(node)
            if self.b.block.is_closed:
                self.b.block = self.b.new_block()

    def _statement(self, node: ast.stmt) -> None:
        b = self.b
        match node:
            case ast.Assign([ast.Name(name)], value):
                self._assign(name, self._value(value))
            case ast.Assign([ast.Tuple(targets)], value):
                for target, part in zip(targets, self._parts(value), strict=True):
                    self._assign(target.id, part)  # type: ignore[attr-defined]
            case ast.AugAssign(ast.Name(name) as target, operator, value):
                self._assign(name, self._binary(operator, self._value(target), self._value(value)))
            case ast.Expr(value):
                self._value(value)
            case ast.Return(None):
                b.close("ret void")
            case ast.Return(ast.expr() as value):
                b.close(f"ret {self._returns} {self._value(value)[1]}")
            case ast.If(test, body, orelse):
                then, otherwise, end = b.new_block(), b.new_block(), b.new_block()
                self._test(test, then, otherwise)
                for b.block, nodes in ((then, body), (otherwise, orelse)):
                    self._statements(nodes)
                    b.jump(end)
                b.block = end
            case ast.While(test, body, []):
                self._loop(lambda then, end: self._test(test, then, end), body)
            case ast.For(ast.Name(name), ast.Call(ast.Name("range"), [count]), body, []):
                limit, counter = self._value(count)[1], b.variable()
                b.set(counter, 0)

                def advance(then: Block, end: Block) -> None:
                    self._assign(name, ("i64", index := b.get(counter)))
                    b.set(counter, b.add(index, 1))
                    b.branch(b.test("slt", index, limit), then, end)

                self._loop(advance, body)
            case ast.Break() | ast.Continue():
                b.jump(self._loops[-1][isinstance(node, ast.Break)])
            case _:
                raise SyntaxError(f"{b.name}: {ast.unparse(node)} is not in the dialect")

    def _loop(self, test: Callable[[Block, Block], None], body: list[ast.stmt]) -> None:
        """Write a loop, in which `continue` goes to head and `break` goes to end. It builds:

        head:  `test` branches to then or to end
        then:  run the body, and go to head
        """
        b = self.b
        head, then, end = b.new_block(), b.new_block(), b.new_block()
        b.jump(head)
        b.block = head
        test(then, end)
        b.block = then
        self._loops.append((head, end))
        self._statements(body)
        self._loops.pop()
        b.jump(head)
        b.block = end

    def _test(self, node: ast.expr, then: Block, otherwise: Block) -> None:
        """Branch on a condition. Each operand of `and` and `or` gets a branch of its own."""
        b = self.b
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                self._test(operand, otherwise, then)
            case ast.BoolOp(operator, [*firsts, last]):
                for first in firsts:
                    rest = b.new_block()
                    is_and = isinstance(operator, ast.And)
                    self._test(first, *((rest, otherwise) if is_and else (then, rest)))
                    b.block = rest
                self._test(last, then, otherwise)
            case _:
                kind, word = self._value(node)
                b.branch(str(word) if kind == "i1" else b.test("ne", word, 0), then, otherwise)

    def _choice(self, test: ast.expr, then: ast.expr, otherwise: ast.expr) -> Typed:
        """Branch on the test. Each side sets one hidden variable, which is read where they meet."""
        b = self.b
        blocks, end, result = (b.new_block(), b.new_block()), b.new_block(), b.new_name()
        self._test(test, *blocks)
        for b.block, node in zip(blocks, (then, otherwise), strict=True):
            self._assign(result, self._value(node))
            b.jump(end)
        b.block = end
        return self._value(ast.Name(result))

    def _parts(self, node: ast.expr) -> list[Typed]:
        if isinstance(node, ast.Tuple):
            return [self._value(each) for each in node.elts]
        return [("i64", half) for half in self.b.halves(str(self._value(node)[1]))]

    def _value(self, node: ast.expr) -> Typed:
        b = self.b
        match node:
            case ast.Constant(constant):
                return _constant(constant)
            case ast.Name(name) if name in self._variables:
                kind, variable = self._variables[name]
                return kind, b.get(variable, kind)
            case ast.Name(name):
                return _constant(self._globals[name])
            case ast.BinOp(left, operator, right):
                return self._binary(operator, self._value(left), self._value(right))
            case ast.Compare(left, operators, rights):
                values = [self._value(each) for each in (left, *rights)]
                tests = map(self._binary, operators, values, values[1:])
                return "i1", b.both(*(str(flag) for _, flag in tests))
            case ast.UnaryOp(ast.USub(), operand):
                kind, word = self._value(operand)
                return kind, b.sub(0, word) if kind == "i64" else b.value(f"fneg double {word}")
            case ast.UnaryOp(ast.Not()) | ast.BoolOp():
                return self._choice(node, ast.Constant(True), ast.Constant(False))
            case ast.IfExp(test, then, otherwise):
                return self._choice(test, then, otherwise)
            case ast.Tuple():
                pair = "undef"
                for n, (_, word) in enumerate(self._parts(node)):
                    pair = b.value(f"insertvalue {{i64, i64}} {pair}, i64 {word}, {n}")
                return "{i64, i64}", pair
            case ast.Call(ast.Name("ord"), [ast.Constant(str(character))]):
                return "i64", ord(character)
            case ast.Call(
                ast.Name("c_word" | "c_int" | "c_float" as how), [ast.Constant(name), *rest]
            ):
                return self._call_c(how, str(name), [self._value(each) for each in rest])
            case ast.Call(ast.Name(name), arguments):
                return self._call(name, [self._value(each) for each in arguments])
        raise SyntaxError(f"{b.name}: {ast.unparse(node)} is not in the dialect")

    def _binary(self, operator: ast.AST, left: Typed, right: Typed) -> Typed:
        assert left[0] == right[0], f"mixed types in {self.b.name}"
        name = _OPERATORS[type(operator)][left[0] == "double"]
        result = self.b.value(f"{name} {left[0]} {left[1]}, {right[1]}")
        return "i1" if "cmp" in name else left[0], result

    def _call_c(self, how: str, name: str, arguments: list[Typed]) -> Typed:
        if how == "c_int":
            return "i64", self.b.value(f"sext i32 {self.b.call_c('i32', name, *arguments)} to i64")
        kind = "double" if how == "c_float" else "i64"
        return kind, self.b.call_c(kind, name, *arguments)

    def _call(self, name: str, arguments: list[Typed]) -> Typed:
        routine = self._globals.get(name)
        if routine is None or routine.__module__ == primitives.__name__:
            return _primitive(self.b, name, arguments)
        returns = type_name(routine.__annotations__["return"])
        return returns, self.b.call(routine, *(word for _, word in arguments))


def _constant(value: Any) -> Typed:
    if isinstance(value, bool):
        return "i1", str(value).lower()
    if isinstance(value, float):
        return "double", f"0x{float_bits(value) % 2**64:016X}"
    return "i64", (value + 2**63) % 2**64 - 2**63


def _primitive(b: Builder, name: str, arguments: list[Typed]) -> Typed:
    kind = arguments[0][0]
    first, second, third = (*(word for _, word in arguments), 0, 0)[:3]
    match name:
        case "load":
            return "i64", b.load(b.add(first, b.mul(second, WORD)))
        case "store":
            b.store(b.add(first, b.mul(second, WORD)), 0, third)
        case "load_half":
            half = b.value(f"load i32, ptr {b.pointer(b.add(first, b.mul(second, 4)))}")
            return "i64", b.value(f"zext i32 {half} to i64")
        case "store_half":
            half = b.value(f"trunc i64 {third} to i32")
            b.set(b.pointer(b.add(first, b.mul(second, 4))), half, "i32")
        case "byte":
            return "i64", b.load_byte(first)
        case "set_byte":
            b.set(b.pointer(first), b.value(f"trunc i64 {second} to i8"), "i8")
        case "copy" | "fill":
            b.call_c("i64", "memmove" if name == "copy" else "memset", *arguments)
        case "call_word":
            return "i64", b.invoke("i64", b.pointer(first), arguments[1:])
        case "call_int":
            return "i64", b.value(
                f"sext i32 {b.invoke('i32', b.pointer(first), arguments[1:])} to i64"
            )
        case "stack":
            return "i64", b.stack(int(first))
        case "prefetch":
            how = ("i32", 0), ("i32", 3), ("i32", 1)
            b.intrinsic("void", "prefetch.p0", ("ptr", b.pointer(first)), *how)
        case _ if name in _BYTE_TESTS:
            return "i64", _compare_bytes(b, *_BYTE_TESTS[name], first, second)
        case "lowest_bit":
            return "i64", b.intrinsic("i64", "cttz.i64", *arguments, ("i1", "false"))
        case "count_bits":
            return "i64", b.intrinsic("i64", "ctpop.i64", *arguments)
        case "min" | "max":
            return "i64", b.intrinsic("i64", f"s{name}.i64", *arguments)
        case "is_below":
            return "i1", b.test("ult", first, second)
        case "as_float":
            return "double", b.real(first)
        case "as_bits":
            return "i64", b.bits(str(first))
        case "floor" | "rint" | "fma" | "abs":
            function = "fabs" if name == "abs" else name
            return "double", b.intrinsic("double", f"{function}.f64", *arguments)
        case "single":
            narrow = b.value(f"fptrunc double {first} to float")
            return "double", b.value(f"fpext float {narrow} to double")
        case "float":
            return "double", b.value(f"sitofp i64 {first} to double")
        case "int":
            return "i64", b.value(f"{'zext' if kind == 'i1' else 'fptosi'} {kind} {first} to i64")
        case _:
            raise SyntaxError(f"{b.name}: {name} is not in the dialect")
    return "void", ""


def _compare_bytes(b: Builder, relation: str, size: int, address: Word, number: Word) -> Word:
    """Compare each of `size` bytes with the number, and return a mask with a bit for each byte."""
    kind = f"<{size} x i8>"
    vector = b.value(f"load {kind}, ptr {b.pointer(address)}, align 1")
    narrow = b.value(f"trunc i64 {number} to i8")
    one = b.value(f"insertelement {kind} poison, i8 {narrow}, i64 0")
    spread = b.value(f"shufflevector {kind} {one}, {kind} poison, <{size} x i32> zeroinitializer")
    flags = b.value(f"icmp {relation} {kind} {vector}, {spread}")
    mask = b.value(f"bitcast <{size} x i1> {flags} to i{size}")
    return mask if size == 64 else b.value(f"zext i{size} {mask} to i64")
