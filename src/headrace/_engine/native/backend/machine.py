"""Machine code for this processor, through LLVM, which is loaded at the first use.

Compiled code keeps the GIL, since it makes Python objects. It mostly returns within a millisecond,
and a call that loops for longer pauses now and then to let other threads run.

Each module goes the same way, whether or not it has been compiled before: its addresses are taken
out (`addresses`), its object code comes from the cache or else from LLVM (`code_cache`), and that
is linked into the process. Any thread may compile, one at a time.
"""

import ctypes
import threading
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import headrace
from headrace._engine.native.backend import code_cache
from headrace._engine.native.backend.addresses import TABLE, portable
from headrace._engine.native.backend.ir import Builder, symbol_of, type_name
from headrace._engine.native.backend.lowering import lower
from headrace._engine.native.backend.memory import words_at
from headrace._engine.native.backend.primitives import INLINE

Routine = Callable[..., Any]

_LIKELY = '!0 = !{!"branch_weights", i32 2000, i32 1}'
# LLVM's standard pipelines take three times as long, for code that is no faster here.
_ROUTINE_PASSES = ["always_inliner", "global_dead_code_eliminate", "sroa", "simplify_cfg"]
_PASSES = [*_ROUTINE_PASSES, "instruction_combine", "jump_threading", "simplify_cfg", "new_gvn"]
_PASSES += ["aggressive_dce", "loop_rotate", "simplify_cfg"]
# Optimising takes time that grows faster than a function's size, and translating alone does not.
# So large functions are only translated, which still leaves them far quicker than the interpreter.
_MAX_OPTIMISED_LINES, _MAX_OPTIMISED_LINES_IN_ALL = 16_000, 40_000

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
        self._engines: list[Any] = []
        self._addresses: dict[str, int] = {}
        with _lock:
            for part, own_passes, level in (usual, passes, 1), (large, _ROUTINE_PASSES, 0):
                if part:
                    self._add(part, own_passes, level)

    def _add(self, functions: dict[Builder, str], passes: list[str], level: int) -> None:
        module = portable(_module_text(functions), [builder.name for builder in functions])
        engine = _link(_translate(module.text, passes, level))
        table = words_at(engine.get_global_value_address(TABLE))
        table[: len(module.addresses)] = module.addresses
        self._engines.append(engine)
        for name, symbol in module.names.items():
            self._addresses[name] = engine.get_function_address(symbol)

    def address(self, name: str) -> int:
        return self._addresses[name]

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


@cache
def _processor() -> tuple[str, str, str]:
    llvm = _llvm()
    features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def _target_machine(level: int) -> Any:
    triple, name, features = _processor()
    target = _llvm().Target.from_triple(triple)
    return target.create_target_machine(name, features, opt=level, jit=True)


def _translate(text: str, passes: list[str], level: int) -> bytes:
    """A module's object code. `level` is the code generator's effort."""
    versions = headrace.__version__, str(_llvm().llvm_version_info)
    key = code_cache.key_of(*versions, *_processor(), *passes, str(level), text)
    if (code := code_cache.read(key)) is None:
        code_cache.write(key, code := _generate(text, passes, level))
    return code


def _generate(text: str, passes: list[str], level: int) -> bytes:
    llvm, machine = _llvm(), _target_machine(level)
    module = llvm.parse_assembly(text)
    module.verify()
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    manager = llvm.create_new_module_pass_manager()
    for name in passes:
        getattr(manager, f"add_{name}_pass")()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    manager.run(module, llvm.create_pass_builder(machine, options))
    code: bytes = machine.emit_object(module)
    return code


def _link(code: bytes) -> Any:
    """The engine that holds the code in executable memory."""
    llvm = _llvm()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine(0))
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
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
    intrinsics = {line for builder in builders for line in builder.intrinsics}
    return "\n".join([*parts, *sorted(intrinsics)])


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
    if not (wanted := set(routines) - _addresses.keys()):
        return  # without waiting for a thread that compiles something else
    with _lock:
        wanted |= _reached(map(lower, wanted), through=lambda each: each not in _addresses)
        if wanted := wanted - INLINE - _addresses.keys():
            functions = {lower(each): lower(each).text() for each in sorted(wanted, key=symbol_of)}
            _libraries.append(Program(functions, _ROUTINE_PASSES))
            for each in wanted:
                address = _libraries[-1].address(symbol_of(each))
                _llvm().add_symbol(symbol_of(each), address)
                _addresses[each] = address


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
