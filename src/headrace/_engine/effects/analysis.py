"""The effect analysis: all that some functions could do, on any input, without running them.

The fused loop asks it whether a record must be copied, the native tier whether calls may change
their order and what is constant, and `explain` whether it may call a function. Whatever the
analysis does not know is a side effect, so a wrong answer costs speed and never a result.
"""

from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from typing import Any

from headrace._engine.effects.attributes import loosely
from headrace._engine.effects.calls import Calls
from headrace._engine.effects.classes import is_engine, is_library, member_of, package_of
from headrace._engine.effects.heap import Disqualified, TooIntricate
from headrace._engine.effects.known import is_value_class
from headrace._engine.effects.nodes import (
    CODE,
    DEEPEST,
    FOREIGN,
    VALUE,
    Given,
    Holder,
    Node,
    Nodes,
    Shared,
    namespace_of,
)
from headrace._engine.effects.reading import Reader
from headrace._engine.effects.summary import Effect, Effects, copyable_within

HOOKS = (
    *("open", "close", "initialize_state", "snapshot_state", "get_runtime_context"),
    *("notify_checkpoint_complete", "notify_checkpoint_aborted"),
)
"""The methods that the engine does not call for records or timers."""
_ENGINE_DEPTH = 5
_TABLE_ROWS = 1024
"""The engine's long tables have a row for each split, and all of those hold the same code."""
_HOLD_NO_CODE = "_runtime_context", "_collection", "_fetcher", "_publishers", "_session"
"""A source does not call the records of its collection, and there may be millions of them. The last
three hold a connector's clients, whose libraries would take seconds to analyse."""
_MAX_READINGS = 100


def analyse(
    functions: Iterable[Any], classes: Iterable[type] = (), may_set_self: bool = False
) -> Effects:
    """`classes` are those of the objects that the arguments may hold."""
    analysis = Calls(may_set_self, stops_early=False)
    results = analysis.closure(_run(analysis, list(functions), classes))
    stored = analysis.closure(node for handle in analysis.handles for node in handle.held)
    escaped, effects = analysis.closure(analysis.escaped), analysis.effects
    effects.returned, effects.stored = _things(results), _things(stored)
    effects.functions = list(dict.fromkeys(scope.function for scope in analysis.scopes.values()))
    effects.kept = {node.holder for node in escaped if isinstance(node, Given)}
    is_passed_on = any(isinstance(n, Given) and n.holder in effects.kept for n in results)
    made = {node for node in escaped if node is not VALUE and not isinstance(node, Shared)}
    effects.returns_held = FOREIGN in results or is_passed_on or not made.isdisjoint(results)
    effects.changes_kept = _may_be_changed(escaped | analysis.spoilt, analysis.changed, stored)
    if not made.isdisjoint(stored):
        effects.kept.add(Holder.VALUE_STATE)
    for cls in analysis.instances:
        if issubclass(cls, Enum):
            _share_members(cls, analysis.assigned_names, effects)
    return effects


def _may_be_changed(nodes: Nodes, changed: Nodes, stored: Nodes) -> bool:
    """Whether one of these that the call is given or makes may be among the changed."""
    own = {node for node in nodes if node is not VALUE and not isinstance(node, Shared)}
    is_given = any(isinstance(node, Given) for node in own) or not own.isdisjoint(stored)
    return not own.isdisjoint(changed) or (is_given and any(isinstance(n, Given) for n in changed))


def _share_members(enum: type[Enum], assigned: set[str], effects: Effects) -> None:
    """A member of an enum is never copied, so to change one in a record is to change a global."""
    members = list(vars(enum)["_member_map_"].values())
    inside = copyable_within(members)
    effects.reached.update(inside, map(id, members))
    names = {(id(each), name) for each in members for name in assigned & namespace_of(each).keys()}
    if (inside or names) and any(effects.changes.values()):
        effects.changed |= inside.keys()
        effects.assigned |= names
        effects.add(Effect("", 0, f"may change a member of {enum.__name__}"))


def is_self_contained(function: Callable[..., Any]) -> bool:
    """Whether it is pure and has nothing mutable in reach, and so shares no object."""
    analysis = Calls(may_set_self=False, stops_early=True)
    try:
        results = analysis.closure(_run(analysis, [function], ()))
    except Disqualified:
        return False
    return analysis.escaped <= {VALUE} and not copyable_within(_things(results))


def _run(analysis: Calls, functions: list[Any], classes: Iterable[type]) -> Nodes:
    """Returns what the functions may return."""
    analysis.packages |= {package_of(getattr(each, "__func__", each)) for each in functions}
    given = [analysis.given(holder, depth) for holder in Holder for depth in range(DEEPEST + 1)]
    for cls in classes:
        analysis.meet(cls, given, f"a record that holds a {cls.__name__}")
    try:
        return _read_until_settled(analysis, functions)
    except TooIntricate:
        analysis.note("has code whose effects would take too long to work out")
        analysis.spoil_all()
        for scope in analysis.scopes.values():
            analysis.spoil_globals(scope.function)
        return {FOREIGN}


def _read_until_settled(analysis: Calls, functions: list[Any]) -> Nodes:
    arguments = loosely([analysis.given(Holder.RECORD)])
    for _ in range(_MAX_READINGS):
        analysis.has_grown, results = False, set[Node]()
        analysis.called_back.clear()
        for function in functions:
            analysis.where = "", 0
            name = getattr(function, "__name__", type(function).__name__)
            results |= analysis.call(analysis.existing(function, name), arguments, None)
        analysis.call_implicit()
        for scope in list(analysis.scopes.values()):
            Reader(analysis, scope).read()
        if analysis.is_complete and not analysis.has_grown:
            return results
        analysis.is_complete |= not analysis.has_grown
    raise TooIntricate


def _things(nodes: Nodes) -> list[Any]:
    return [thing for node in nodes if isinstance(node, Shared) for thing in node.things]


def user_code_in(thing: Any, depth: int = _ENGINE_DEPTH) -> Iterator[Any]:
    """The user's functions and objects that this is, or that one of the engine's objects holds."""
    cls: Any = type(thing)
    if member_of(cls, "_holds_no_user_code") is True:  # such as a bundled sink's library client
        return
    if cls in (list, tuple):
        is_table = bool(thing) and type(thing[0]) is tuple
        parts = thing[:_TABLE_ROWS] if is_table else thing
    elif is_engine(getattr(thing, "__func__", thing) if isinstance(thing, CODE) else cls):
        owner = thing.__self__ if hasattr(thing, "__func__") else thing
        cells = getattr(thing, "__closure__", None) or ()
        parts = [v for name, v in namespace_of(owner).items() if name not in _HOLD_NO_CODE]
        parts = [] if isinstance(thing, type) else [*parts, *(c.cell_contents for c in cells)]
    else:
        is_data = is_value_class(cls) or (is_library(cls) and not callable(thing))
        yield from () if is_data else [thing]
        return
    for part in parts if depth else ():
        yield from user_code_in(part, depth - 1)


def entry_points_in(holders: list[Any]) -> list[Any]:
    """The user's functions that these objects are or hold, and that run for records and timers."""
    return [method for each in user_code_in(holders) for method in _entry_points(each)]


def _entry_points(thing: Any) -> Iterator[Any]:
    interfaces = [base for base in type(thing).__mro__ if is_engine(base)]
    if callable(thing) and not interfaces:
        yield thing
        return
    for name in sorted({name for base in interfaces or [type(thing)] for name in dir(base)}):
        member = namespace_of(thing).get(name, member_of(type(thing), name))
        is_method = callable(member) or type(member) is classmethod
        if is_method and name[0] != "_" and name not in HOOKS and not is_engine(member):
            yield getattr(thing, name)
