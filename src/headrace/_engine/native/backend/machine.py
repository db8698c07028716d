"""Machine code for this processor, through LLVM, which is loaded at the first use.

Compiled code keeps the GIL, since it makes Python objects. It mostly returns within a millisecond,
and a call that loops for longer pauses now and then to let other threads run.
"""

import ctypes
import threading
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from headrace._engine.native.backend.ir import Builder, symbol_of, type_name
from headrace._engine.native.backend.lowering import lower
from headrace._engine.native.backend.primitives import INLINE

Routine = Callable[..., Any]

_LIKELY = '!0 = !{!"branch_weights", i32 2000, i32 1}'
# LLVM's standard pipelines take three times as long, for code that is no faster here.
_ROUTINE_PASSES = ["always_inliner", "global_dead_code_eliminate", "sroa", "simplify_cfg"]
_PASSES = [*_ROUTINE_PASSES, "instruction_combine", "jump_threading", "simplify_cfg", "new_gvn"]
_PASSES += ["aggressive_dce", "loop_rotate", "simplify_cfg"]
# Optimising takes time that grows faster than a function's size, and translating alone does not.
# So large functions are only translated, which still leaves them far quicker than the interpreter.
_MAX_OPTIMISED_LINES, _MAX_OPTIMISED_LINES_IN_ALL = 5_000, 20_000

_lock = threading.RLock()  # jobs may share a process, and LLVM's context is not thread-safe
_addresses: dict[Routine, int] = {}
_libraries: list["Program"] = []


@cache
def _llvm() -> Any:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding


class Program:
    """Compiled functions, given with their text. They last as long as this object."""

    def __init__(self, functions: dict[Builder, str], passes: list[str] = _PASSES) -> None:
        self.owners: list[object] = []
        """Of the memory whose addresses are in the code."""
        large = _too_large_to_optimise(functions) if passes is _PASSES else {}
        usual = {builder: text for builder, text in functions.items() if builder not in large}
        self._engines: dict[str, Any] = {}
        with _lock:
            for part, own_passes, level in (usual, passes, 1), (large, _ROUTINE_PASSES, 0):
                if part:
                    engine = _translate(_module_text(part), own_passes, level)
                    self._engines |= {builder.name: engine for builder in part}

    def address(self, name: str) -> int:
        address: int = self._engines[name].get_function_address(name)
        return address

    def function(self, builder: Builder) -> Callable[..., int]:
        function = _prototype(len(builder.parameters), False)(self.address(builder.name))
        function.program = self
        return function  # type: ignore[no-any-return]


def _too_large_to_optimise(functions: dict[Builder, str]) -> dict[Builder, str]:
    large, total = {}, 0
    for builder, text in sorted(functions.items(), key=lambda pair: pair[1].count("\n")):
        total += (lines := text.count("\n"))
        if lines > _MAX_OPTIMISED_LINES or total > _MAX_OPTIMISED_LINES_IN_ALL:
            large[builder] = text
    return large


def _translate(text: str, passes: list[str], level: int) -> Any:
    """The engine that holds a module's machine code. `level` is the code generator's effort."""
    llvm = _llvm()
    module = llvm.parse_assembly(text)
    module.verify()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), opt=level, jit=True
    )
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    manager = llvm.create_new_module_pass_manager()
    for name in passes:
        getattr(manager, f"add_{name}_pass")()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    manager.run(module, llvm.create_pass_builder(machine, options))
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine


def _module_text(functions: dict[Builder, str]) -> str:
    parts, builders = [*functions.values(), _LIKELY], list(functions)
    defined = {builder.name for builder in functions}
    called = _reached(functions, through=INLINE.__contains__)
    load(each for each in called if each not in INLINE and symbol_of(each) not in defined)
    for each in sorted(called, key=symbol_of):
        if each in INLINE:
            builders.append(lower(each))
            parts.append(lower(each).text(is_inline=True))
        elif symbol_of(each) not in defined:
            *kinds, returns = map(type_name, each.__annotations__.values())
            parts.append(f"declare {returns} @{symbol_of(each)}({', '.join(kinds)}) nounwind")
    return "\n".join([*parts, *{line for builder in builders for line in builder.intrinsics}])


def _reached(builders: Iterable[Builder], through: Callable[[Routine], bool]) -> set[Routine]:
    found: set[Routine] = set()
    waiting = list(builders)
    while waiting:
        new = waiting.pop().routines - found
        found |= new
        waiting += map(lower, filter(through, new))
    return found


def load(routines: Iterable[Routine]) -> None:
    """Compile those that are not yet, with all that they call. Several at once is quicker."""
    with _lock:
        wanted = {each for each in routines if each not in _addresses}
        wanted |= _reached(map(lower, wanted), through=lambda each: each not in _addresses)
        if wanted := wanted - INLINE - _addresses.keys():
            functions = {lower(each): lower(each).text() for each in sorted(wanted, key=symbol_of)}
            _libraries.append(Program(functions, _ROUTINE_PASSES))
            for each in wanted:
                _addresses[each] = _libraries[-1].address(symbol_of(each))
                _llvm().add_symbol(symbol_of(each), _addresses[each])


@cache
def _prototype(parameters: int, returns_object: bool) -> Any:
    result = ctypes.py_object if returns_object else ctypes.c_int64
    return ctypes.PYFUNCTYPE(result, *[ctypes.c_int64] * parameters)


@cache
def compiled(routine: Routine, returns_object: bool = False) -> Callable[..., Any]:
    """A routine of words, for Python to call. An object is passed as its `id`."""
    load([routine])
    function: Routine = _prototype(routine.__code__.co_argcount, returns_object)(
        _addresses[routine]
    )
    return function
