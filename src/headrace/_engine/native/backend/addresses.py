"""Takes the addresses out of a module's IR, so that its machine code fits any process.

The compiler writes the address of an arena, a table or a C function into the IR as a plain number,
and those numbers differ from run to run. Here each is replaced by a load from one table, which the
process fills before it runs the code. Functions get numbers for names, for the same reason.

The rewriting never changes what the code does, whichever numbers it picks: a number that is loaded
from the table is the number that was written. So a guess is good enough to tell an address from a
constant. A constant that is taken for an address costs a load, and an address that is taken for a
constant costs a miss in the cache, since the text then differs in the next run.
"""

import ctypes
import mmap
import re
from collections.abc import Iterable
from typing import NamedTuple

from headrace._engine.native.backend.ir import c_address

TABLE = "addresses"

_NUMBER = re.compile(r"(?<=[ \[])\d{7,17}\b(?!\.)")
_TYPE = re.compile(r"\b(?:i\d+|double|float)\b")
# LLVM needs a literal in a switch or a type, and makes much better code of one in the others.
_NEEDS_LITERALS = re.compile(r"switch |%\S+ = (?:alloca|mul|[su]div|[su]rem|and|or|xor) ")
_UNCHANGING = "!invariant.load !{}"
_msync = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)(
    c_address("msync")
)
_MS_ASYNC = 1


class Portable(NamedTuple):
    """A module without addresses, the words of its table, and its functions' new names."""

    text: str
    addresses: list[int]
    names: dict[str, str]


def is_mapped(address: int) -> bool:
    """Whether the process has memory there."""
    return bool(address and _msync(address - address % mmap.PAGESIZE, 1, _MS_ASYNC) == 0)


def _is_address(number: int) -> bool:
    """A power of two, or one less, is a size or a mask."""
    is_round = number & (number - 1) == 0 or number & (number + 1) == 0
    return not is_round and is_mapped(number)


def portable(text: str, renamed: Iterable[str]) -> Portable:
    """`renamed` are the functions whose names may differ from run to run."""
    names = {name: f"function_{number}" for number, name in enumerate(renamed)}
    for old, new in names.items():
        text = text.replace(f"@{old}(", f"@{new}(")
    places: dict[int, int] = {}
    lines: list[str] = []
    entry = count = 0
    for line in text.split("\n"):
        if line.startswith("define "):
            entry = len(lines) + 2  # behind the first block's label
        elif _NUMBER.search(line) and not _NEEDS_LITERALS.match(line):
            loads = []
            for found in reversed([*_NUMBER.finditer(line)]):
                is_word = _TYPE.findall(line, 0, found.start())[-1:] == ["i64"]
                if is_word and ((number := int(found[0])) in places or _is_address(number)):
                    place, count = places.setdefault(number, len(places)), count + 1
                    pointer = f"getelementptr (i64, ptr @{TABLE}, i64 {place})"
                    loads.append(f"%address{count} = load i64, ptr {pointer}, {_UNCHANGING}")
                    line = f"{line[: found.start()]}%address{count}{line[found.end() :]}"
            at = entry if " = phi " in line else len(lines)  # nothing may come before a phi
            lines[at:at] = loads
        lines.append(line)
    lines.append(f"@{TABLE} = global [{len(places) + 1} x i64] zeroinitializer, align 8")
    return Portable("\n".join(lines), list(places), names)
