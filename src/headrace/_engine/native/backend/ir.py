"""Writes LLVM's IR as text, which is several times quicker than building objects.

Values are 64-bit words. An address is a word, and a float travels as its bits. Only comparisons
give anything narrower, a flag. A `Word` is the name of an SSA value, or a Python int if it is known
now. Some methods fold such constants, so callers can tell that a branch is never taken.

- Instructions go to the end of `Builder.block`. A jump, a branch or a return closes that block, and
  the caller must then choose another. `unless` does so itself, and goes on in a new block.
- A name may be used only where its definition is sure to have run. A value that depends on the path
  needs a `phi`, or a `variable`, which LLVM turns into a register.
- Variables and stack space are allocated in the entry block, so a loop does not grow the stack. All
  rounds of a loop therefore share them.
- Code can be taken back. `discard_since` drops the blocks made since a `mark` and flags them, and
  whoever still holds such a block must not jump to it.
"""

import ctypes
import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from headrace._engine.native.backend import budget

Word = str | int
Flag = str
TRUE, FALSE = "true", "false"
WORD = 8

_TYPES: dict[Any, str] = {int: "i64", float: "double", bool: "i1", None: "void"}


def type_name(annotation: Any) -> str:
    return _TYPES.get(annotation) or "{i64, i64}"


def float_bits(number: float) -> int:
    bits: int = struct.unpack("<q", struct.pack("<d", number))[0]
    return bits


def c_address(name: str) -> int:
    """A function of CPython's API, or of the C library that CPython itself uses."""
    return ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0


class Block:
    __slots__ = ("is_closed", "is_discarded", "label", "lines")

    def __init__(self, label: str) -> None:
        self.label = label
        self.lines: list[str] = []
        self.is_closed = self.is_discarded = False


class Builder:
    """Builds one function. `routines` collects the library's routines that it calls."""

    def __init__(self, name: str, parameters: Sequence[str], returns: str = "i64") -> None:
        self.name = name
        self.parameters = [f"%p{n}" for n in range(len(parameters))]
        self.routines: set[Callable[..., Any]] = set()
        self.intrinsics: set[str] = set()
        listed = ", ".join(f"{kind} %p{n}" for n, kind in enumerate(parameters))
        self._signature = f"{returns} @{name}({listed})"
        self._count = 0
        self._budget = budget.CURRENT.get()
        self._blocks: list[Block] = []
        self._entry = self.new_block()
        self.block = self.new_block()

    def text(self, loose_ends: Block | None = None, is_inline: bool = False) -> str:
        """Blocks that were never closed lead to `loose_ends`."""
        ending = f"br label %{loose_ends.label}" if loose_ends else "unreachable"
        linkage, attribute = ("internal ", "alwaysinline") if is_inline else ("", "")
        lines = [f"define {linkage}{self._signature} nounwind {attribute} {{"]
        for block in self._blocks:
            lines += [f"{block.label}:", *block.lines]
            if block is self._entry:
                lines.append(f"br label %{self._blocks[1].label}")
            elif not block.is_closed:
                lines.append(ending)
        return "\n".join([*lines, "}"])

    def size(self) -> int:
        return self._count

    def spend(self, steps: int = 1) -> None:
        """Count work of the compiler. Raises `OverBudget` once there has been too much."""
        if self._budget:
            self._budget.spend(steps)

    # Blocks

    def new_name(self) -> str:
        self.spend()
        self._count += 1
        return f"%v{self._count}"

    def new_block(self) -> Block:
        self._blocks.append(Block(self.new_name()[1:]))
        return self._blocks[-1]

    def mark(self) -> int:
        return len(self._blocks)

    def open_since(self, mark: int) -> list[Block]:
        return [block for block in self._blocks[mark:] if not block.is_closed]

    def discard_since(self, mark: int) -> None:
        for block in self._blocks[mark:]:
            block.is_discarded = True
        del self._blocks[mark:]

    def close(self, instruction: str) -> None:
        assert not self.block.is_closed
        self.block.lines.append(instruction)
        self.block.is_closed = True

    def jump(self, target: Block) -> None:
        self.close(f"br label %{target.label}")

    def branch(self, flag: Flag, then: Block, otherwise: Block) -> None:
        self.close(f"br i1 {flag}, label %{then.label}, label %{otherwise.label}")

    def unless(self, flag: Flag, otherwise: Block) -> None:
        """Go on in a new block if the flag is set, which is likely, and else go to `otherwise`."""
        if flag != TRUE:
            rest = self.new_block()
            self.close(f"br i1 {flag}, label %{rest.label}, label %{otherwise.label}, !prof !0")
            self.block = rest

    def phi(self, block: Block, name: str, sources: Iterable[tuple[Word, Block]]) -> None:
        listed = ", ".join(f"[{word}, %{source.label}]" for word, source in sources)
        block.lines.insert(0, f"{name} = phi i64 {listed}")
        self.spend(listed.count("[") // 2)

    # Instructions

    def do(self, instruction: str) -> None:
        assert not self.block.is_closed
        self.block.lines.append(instruction)

    def value(self, instruction: str) -> str:
        name = self.new_name()
        self.do(f"{name} = {instruction}")
        return name

    def op(self, name: str, left: Word, right: Word) -> str:
        return self.value(f"{name} i64 {left}, {right}")

    def add(self, left: Word, right: Word) -> Word:
        if isinstance(left, int) and isinstance(right, int):
            return left + right
        return left if right == 0 else self.op("add", left, right)

    def sub(self, left: Word, right: Word) -> Word:
        if isinstance(left, int) and isinstance(right, int):
            return left - right
        return left if right == 0 else self.op("sub", left, right)

    def mul(self, left: Word, right: Word) -> Word:
        return self.op("mul", left, right)

    def test(self, relation: str, left: Word, right: Word) -> Flag:
        if relation == "eq" and isinstance(left, int) and isinstance(right, int):
            return TRUE if left == right else FALSE
        return self.value(f"icmp {relation} i64 {left}, {right}")

    def both(self, *flags: Flag) -> Flag:
        result = TRUE
        for flag in flags:
            result = flag if result == TRUE else self.value(f"and i1 {result}, {flag}")
        return FALSE if FALSE in flags else result

    def either(self, *flags: Flag) -> Flag:
        result = FALSE
        for flag in flags:
            result = flag if result == FALSE else self.value(f"or i1 {result}, {flag}")
        return TRUE if TRUE in flags else result

    def negate(self, flag: Flag) -> Flag:
        return {TRUE: FALSE, FALSE: TRUE}.get(flag) or self.value(f"xor i1 {flag}, true")

    def select(self, flag: Flag, then: Word, otherwise: Word) -> Word:
        if then == otherwise or flag in (TRUE, FALSE):
            return otherwise if flag == FALSE else then
        return self.value(f"select i1 {flag}, i64 {then}, i64 {otherwise}")

    def widen(self, flag: Flag) -> Word:
        return self.value(f"zext i1 {flag} to i64")

    def real(self, bits: Word) -> str:
        return self.value(f"bitcast i64 {bits} to double")

    def bits(self, real: str) -> str:
        return self.value(f"bitcast double {real} to i64")

    # Memory

    def variable(self, kind: str = "i64") -> str:
        """A pointer to a place on the stack, for `get` and `set`. It ends up in a register."""
        name = self.new_name()
        self._entry.lines.append(f"{name} = alloca {kind}")
        return name

    def get(self, variable: str, kind: str = "i64") -> str:
        return self.value(f"load {kind}, ptr {variable}")

    def set(self, variable: str, value: Word, kind: str = "i64") -> None:
        self.do(f"store {kind} {value}, ptr {variable}")

    def stack(self, words: int) -> str:
        """The address of some words on the stack."""
        pointer, name = self.variable(f"[{max(words, 1)} x i64]"), self.new_name()
        self._entry.lines.append(f"{name} = ptrtoint ptr {pointer} to i64")
        return name

    def pointer(self, address: Word) -> str:
        return self.value(f"inttoptr i64 {address} to ptr")

    def load(self, address: Word, index: int = 0) -> str:
        return self.value(f"load i64, ptr {self.pointer(self.add(address, index * WORD))}, align 1")

    def store(self, address: Word, index: int, word: Word) -> None:
        self.do(f"store i64 {word}, ptr {self.pointer(self.add(address, index * WORD))}, align 1")

    def load_all(self, address: Word, count: int, first: int = 0) -> tuple[Word, ...]:
        return tuple(self.load(address, first + n) for n in range(count))

    def store_all(self, address: Word, words: Iterable[Word], first: int = 0) -> None:
        for index, word in enumerate(words, first):
            self.store(address, index, word)

    def load_byte(self, address: Word) -> str:
        narrow = self.value(f"load i8, ptr {self.pointer(address)}")
        return self.value(f"zext i8 {narrow} to i64")

    # Calls

    def invoke(self, returns: str, target: str, arguments: Iterable[tuple[str, Word]]) -> str:
        instruction = f"call {returns} {target}({', '.join(f'{k} {v}' for k, v in arguments)})"
        if returns == "void":
            self.do(instruction)
            return ""
        return self.value(instruction)

    def call(self, routine: Callable[..., Any], *arguments: Word) -> str:
        """Call a routine of the library."""
        self.routines.add(routine)
        *kinds, returns = map(type_name, routine.__annotations__.values())
        return self.invoke(returns, f"@{symbol_of(routine)}", zip(kinds, arguments, strict=True))

    def call_for_pair(self, routine: Callable[..., Any], *arguments: Word) -> tuple[str, str]:
        return self.halves(self.call(routine, *arguments))

    def halves(self, pair: str, kind: str = "{i64, i64}") -> tuple[str, str]:
        first, second = (self.value(f"extractvalue {kind} {pair}, {n}") for n in (0, 1))
        return first, second

    def call_c(self, returns: str, name: str, *arguments: tuple[str, Word]) -> str:
        # By address, so that LLVM cannot swap in arithmetic of its own.
        return self.invoke(returns, self.pointer(c_address(name)), arguments)

    def intrinsic(self, returns: str, name: str, *arguments: tuple[str, Word]) -> str:
        kinds = ", ".join(kind for kind, _ in arguments)
        self.intrinsics.add(f"declare {returns} @llvm.{name}({kinds})")
        return self.invoke(returns, f"@llvm.{name}", arguments)


def symbol_of(routine: Callable[..., Any]) -> str:
    return f"headrace_{routine.__module__.rpartition('.')[2]}_{routine.__name__}"
