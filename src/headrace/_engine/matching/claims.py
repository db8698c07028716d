"""Which states an operator's functions ask for, found before the job runs.

A function names its states in code, mostly in `open`. If the effect analysis finds that opening it
has no side effect, a copy is opened. Its bytecode is searched for descriptors too, unless that copy
has shown all of them, since a function may also ask for a state when a record comes.
"""

import dis
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import Any

from headrace._engine.core import options
from headrace._engine.core.clock import Clock
from headrace._engine.core.state import AggregatingStateDescriptor, StateDescriptor
from headrace._engine.core.stored_names import WINDOW_CONTENTS
from headrace._engine.effects.analysis import analyse, user_code_in
from headrace._engine.operators.base import Operator
from headrace._engine.operators.context import Attempt, JobContext, OperatorContext
from headrace._engine.operators.state_watch import declarations_of
from headrace._engine.plan.job_plan import JobPlan, OperatorPlan
from headrace._engine.plan.profiles import code_of
from headrace._engine.plan.reach import Walk, codes_in, names_in
from headrace._engine.state.declarations import Declaration
from headrace._engine.state.serializer import Serializer

NEVER_OPENED = "source", "sink", "sink-function", "source-function", "async", "custom"
_OPENING = "open", "initialize_state", "setup", "__init__"
_GETTERS = frozenset(
    f"get_{kind}state"
    for kind in ("", "list_", "map_", "reducing_", "aggregating_", "union_list_", "broadcast_")
) | {"get_partitioned_state", "apply_to_keyed_state"}
_SCOPES = "trigger/", "window/"
_LOADS = "LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD"
_PREPARING = "PUSH_NULL", "EXTENDED_ARG", "KW_NAMES"


@dataclass
class Claims:
    declared: dict[str, Declaration] = field(default_factory=dict)
    """What a copy of the operator asked for when it was opened."""
    named: set[str] = field(default_factory=set)
    """The names of the descriptors in its code, without a window's or a trigger's prefix."""
    computes_names: bool = False
    """Whether it may ask for others."""
    asks_late: bool = False
    """Whether it may ask for a state after it has been opened."""
    aggregators: dict[str, Any] = field(default_factory=dict)
    """The aggregate function of each state that has one."""

    def has(self, name: str) -> bool:
        bare = next((name.removeprefix(each) for each in _SCOPES if name.startswith(each)), name)
        return name in self.declared or name in self.named or bare in self.named


def is_harmless(*functions: Any) -> bool:
    """Whether calling them can change nothing but the objects whose methods they are."""
    return analyse(filter(None, functions), may_set_self=True).first is None


def claims_of(plan: JobPlan, planned: OperatorPlan, serializer: Serializer) -> Claims:
    if planned.kind in ("source", "sink", "watermarks"):  # they have only the engine's states
        return Claims()
    operator: Operator = serializer.loads(planned.pickled)[0]
    holders = code_of(operator)
    walk = Walk(holders, with_libraries=True)
    functions = list(walk.functions())
    later = (each.__code__ for each in functions if each.__name__ not in _OPENING)
    claims = Claims(asks_late=planned.kind == "window")  # as bundled triggers and assigners do
    claims.asks_late |= any(not _GETTERS.isdisjoint(names_in(code)) for code in later)
    claims.named.update(getattr(operator, "_state_names", ()))
    descriptors = {each.name: each for _, each in walk.found if isinstance(each, StateDescriptor)}
    is_open = planned.kind not in NEVER_OPENED and _open(
        operator, holders, plan, planned, serializer
    )
    if is_open:
        claims.declared = declarations_of(operator)
    # The copy was not restored, and a function may ask for a state only if it was.
    if (
        not is_open
        or claims.asks_late
        or any("is_restored" in names_in(f.__code__) for f in functions)
    ):
        claims.named.update(descriptors)
        _search(walk, functions, claims)
    for name, each in (descriptors | (operator.descriptors() if is_open else {})).items():
        if isinstance(each, AggregatingStateDescriptor):
            claims.aggregators[name] = each.get_agg_function()
    if (contents := getattr(operator, "contents", None)) and contents.kind == "aggregating":
        claims.aggregators[WINDOW_CONTENTS] = contents.functions[0]
    return claims


def dry_context(plan: JobPlan, serializer: Serializer) -> JobContext:
    """For operators that run outside the job, with their state on the heap."""
    settings = plan.settings.copy()
    settings[options.STATE_BACKEND] = options.STATE_BACKEND.default
    attempt = Attempt("check", 0, 0, is_first=True)
    return JobContext(attempt, settings, False, Clock(), serializer, lambda _: None, lambda: None)


def _open(
    operator: Operator, holders: list[Any], plan: JobPlan, new: OperatorPlan, serializer: Serializer
) -> bool:
    things = user_code_in(holders)
    if not is_harmless(*(getattr(each, name, None) for each in things for name in _OPENING[:2])):
        return False
    names, sizes = (new.operator_id, new.name, new.name), (0, new.parallelism, new.key_groups)
    try:
        operator.setup(
            OperatorContext(dry_context(plan, serializer), *names, *sizes, new.keyed, True)
        )
        operator.initialize_state()
        operator.open()
    except Exception:  # the job itself reports it
        return False
    return True


def _search(walk: Walk, functions: list[FunctionType], claims: Claims) -> None:
    claims.computes_names = not walk.is_whole
    for function in functions:
        for code in codes_in(function.__code__):
            for argument in _first_arguments(code, function.__globals__):
                texts = _texts_of(argument, walk)
                claims.named.update(texts)
                claims.computes_names |= not texts


def _first_arguments(code: CodeType, namespace: dict[str, Any]) -> Iterator[list[dis.Instruction]]:
    """The instructions that make the name of each descriptor. There are none if they are hidden."""
    instructions = [each for each in dis.get_instructions(code) if each.opname not in _PREPARING]
    for place, each in enumerate(instructions):
        if each.opname == "IMPORT_NAME" and _may_declare_state(each.argval):
            yield []
        elif each.opname in _LOADS:
            thing = namespace.get(each.argval)
            if isinstance(thing, type) and issubclass(thing, StateDescriptor):
                is_bundled = thing.__module__.startswith("headrace.")
                yield _first_argument(instructions[place + 1 :]) if is_bundled else []
            elif each.argval.endswith("StateDescriptor"):
                yield _first_argument(instructions[place + 1 :])


def _may_declare_state(module: str) -> bool:
    package = module.partition(".")[0]
    return package not in sys.stdlib_module_names and package not in ("headrace", "pyflink")


def _first_argument(instructions: list[dis.Instruction]) -> list[dis.Instruction]:
    """It is complete when the stack is one deep for the last time before the call."""
    depth = end = 0
    for count, each in enumerate(instructions, start=1):
        depth += dis.stack_effect(each.opcode, each.arg, jump=False)
        if depth <= 0:
            return instructions[:end] if "CALL" in each.opname else []
        if depth == 1:
            end = count
    return []


def _texts_of(argument: list[dis.Instruction], walk: Walk) -> list[str]:
    """What a constant is, or what a global, a closure or an attribute of that name holds."""
    if not argument or not all(each.opname.startswith("LOAD_") for each in argument):
        return []
    last = argument[-1]
    if last.opname == "LOAD_CONST":
        return [last.argval] if type(last.argval) is str else []
    held = (thing for label, thing in walk.found if label == last.argval)
    return [each for each in held if type(each) is str] if last.opname in _LOADS else []
