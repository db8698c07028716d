"""What the analysed code can reach, and what it does to that.

This is a points-to analysis. An expression evaluates to the set of nodes that it may be, whatever
the order of the statements and whichever branches are taken. Sets only ever grow, so the functions
are read again until none does. An object that the analysis does not understand is a side effect as
soon as the code uses it.
"""

import ast
import logging
from abc import ABCMeta
from collections.abc import Callable, Hashable, Iterable
from enum import Enum, EnumType
from functools import _lru_cache_wrapper, partial
from operator import attrgetter, getitem, itemgetter
from types import FunctionType
from typing import Any, TypeVar

from headrace._engine.core.functions import AggregateFunction
from headrace._engine.core.metrics import Metric
from headrace._engine.core.row import Row
from headrace._engine.core.state import ListState, MapState, ReadOnlyBroadcastState, State
from headrace._engine.effects.classes import is_engine, is_library
from headrace._engine.effects.known import is_data_class, is_value_class
from headrace._engine.effects.nodes import (
    CODE,
    DEEPEST,
    FOREIGN,
    VALUE,
    Getter,
    Given,
    Holder,
    Instance,
    Node,
    Nodes,
    Shared,
    StateHandle,
    items_of,
    namespace_of,
    within,
)
from headrace._engine.effects.summary import Effect, Effects
from headrace._engine.state.importing import is_made_in_python

N = TypeVar("N", bound=Node)

CACHED_FUNCTION: Any = _lru_cache_wrapper
_FOLLOWED = (*CODE, CACHED_FUNCTION, logging.Logger)
_MAX_NODES = 20_000
_COLLECTIONS = ListState, MapState, ReadOnlyBroadcastState


class Disqualified(Exception):
    """The code has a side effect or shares an object, and the caller wanted to know no more."""


class TooIntricate(Exception):
    """The analysis would take too long, as for code that walks along a long chain of objects."""


class Heap:
    """`may_set_self` is for `open`, whose very job is to set attributes."""

    def __init__(self, may_set_self: bool, stops_early: bool) -> None:
        self.effects = Effects()
        self.where = "", 0
        self.has_grown = False
        self.instances: dict[type, Nodes] = {}
        """The job's own classes, and the nodes that may be their instances."""
        self.classes: set[type] = set()
        """The job's own classes that the code can get hold of themselves."""
        self.assignments: dict[tuple[int, str], Nodes] = {}
        self.handles: set[StateHandle] = set()
        self.escaped: Nodes = set()
        """What may be stored in an object that outlives the call."""
        self.changed: Nodes = set()
        """What the code itself may change in place."""
        self._may_set_self, self._stops_early = may_set_self, stops_early
        self._nodes: dict[Hashable, Any] = {}
        self._max_nodes: int | None = _MAX_NODES
        self.spoilt: Nodes = set()
        """What unknown code may get."""

    def note(self, reason: str, is_outward: bool = True) -> None:
        self.effects.add(Effect(*self.where, reason), is_outward)
        self.disqualify()

    def disqualify(self) -> None:
        if self._stops_early:
            raise Disqualified

    def add(self, nodes: Nodes, more: Iterable[Node]) -> None:
        size = len(nodes)
        nodes.update(more)
        self.has_grown |= len(nodes) > size

    def node(self, key: Hashable, make: Callable[[], N]) -> N:
        """The one node for this key, however often the code is read."""
        if key not in self._nodes:
            if len(self._nodes) == self._max_nodes:
                raise TooIntricate
            self._nodes[key] = make()
        node: N = self._nodes[key]
        return node

    def new(self, site: Hashable, held: Iterable[Node] = ()) -> Node:
        """A container that the code makes at this place."""
        node = self.node(("new", site), Node)
        self.add(node.held, held)
        return node

    def given(self, holder: Holder, depth: int = 0) -> Node:
        depth = min(depth, DEEPEST)
        return self.node((holder, depth), lambda: Given(holder, depth))

    def handle(self, key: Hashable, holder: Holder, functions: list[Any]) -> Node:
        self.effects.uses_state = self.effects.uses_engine = True
        self.disqualify()
        self.handles.add(node := self.node(key, lambda: StateHandle(holder, functions)))
        return node

    # Objects that exist already

    def meet(self, cls: type, instances: Iterable[Node], path: str) -> None:
        """Note that the code may get hold of an instance of this class."""
        if is_value_class(cls) or cls is Row:
            return
        if not all(map(_is_understood, cls.__mro__)) or (issubclass(cls, type) and is_library(cls)):
            self.note(f"uses {path}")
        elif not is_library(cls) and not is_engine(cls):
            self.has_grown |= cls not in self.instances
            self.add(self.instances.setdefault(cls, set()), instances)

    def existing(self, thing: Any, path: str, is_own: bool = False) -> Nodes:
        return self.existing_all([thing], path, is_own)

    def existing_all(self, things: list[Any], path: str, is_own: bool) -> Nodes:
        """Functions, classes and states get a node each, and all the data gets one.

        The same objects get the same node, so that a walk round a cycle comes to an end.
        """
        kinds = set(map(type, things))
        single = {cls for cls in kinds if issubclass(cls, _FOLLOWED) or _stands_alone(cls)}
        nodes = {self._single(each, path, is_own) for each in things if type(each) in single}
        if classes := kinds - single:
            data = [each for each in things if type(each) in classes] if single else things
            key = frozenset(map(id, data))
            nodes.add(self.node(("data", key), partial(self._data, data, classes, path, is_own)))
        return nodes

    def _single(self, thing: Any, path: str, is_own: bool) -> Node:
        cls = type(thing)
        if cls is attrgetter:
            return self.getter(thing.__reduce__()[1])
        if cls is itemgetter:
            thing = getitem
        elif issubclass(cls, State):
            held = namespace_of(thing).values()
            functions = [f for f in held if callable(f) or isinstance(f, AggregateFunction)]
            is_collection = issubclass(cls, _COLLECTIONS)
            holder = Holder.COLLECTION_STATE if is_collection else Holder.VALUE_STATE
            self.effects.reached.add(id(thing))
            return self.handle(id(thing), holder, functions)
        elif issubclass(cls, Metric):
            self.note(f"uses {path}", is_outward=False)
        elif is_engine(cls):
            self.effects.uses_engine = True
        if not issubclass(type(thing), _FOLLOWED):
            return VALUE
        node = self.node(("one", id(thing)), lambda: Shared([thing], path, is_own))
        if issubclass(cls, type) and not (is_library(thing) or is_engine(thing)):
            self.has_grown |= thing not in self.classes
            self.classes.add(thing)
            if not (is_library(cls) or is_engine(cls)):
                self.meet(cls, [node], path)  # a class is an instance of its metaclass
        return node

    def getter(self, names: tuple[str, ...]) -> Node:
        return self.node(("getter", names), lambda: Getter(names))

    def _data(self, things: list[Any], classes: set[type], path: str, is_own: bool) -> Shared:
        node = Shared(things, path, is_own)
        self.effects.reached.update(map(id, things))
        if not is_own and not all(issubclass(c, (tuple, frozenset, Enum)) for c in classes):
            self.disqualify()
        for cls in classes:
            self.meet(cls, [node], path)
        return node

    # Reading and changing

    def items(self, nodes: Iterable[Node]) -> Nodes:
        """What may come out of these, by an index, a loop or an attribute."""
        found = {VALUE}
        for node in nodes:
            found |= node.held
            if isinstance(node, Given):
                found.add(self.given(node.holder, node.depth + 1))
            elif isinstance(node, StateHandle):
                found.add(self.given(node.holder))
            elif isinstance(node, Shared) and not isinstance(node.things[0], CODE):
                found |= self._shared_items(node)
            elif isinstance(node, Shared) and isinstance(node.things[0], EnumType):
                found |= self.members(node.things[0])
            elif node is FOREIGN:
                found.add(node)
        return found

    def members(self, enum: Any) -> Nodes:
        members = list(vars(enum)["_member_map_"].values())
        return self.existing_all(members, enum.__name__, False)

    def _shared_items(self, node: Shared) -> Nodes:
        if node.is_own:
            self.disqualify()
        if None not in node.parts:
            inside = items_of(node.things)
            node.parts[None] = self.existing_all(inside, node.path, node.is_own)
        return node.parts[None]

    def item(self, node: Node, key: str) -> Nodes:
        """For a literal key, which tells one field of a table's rows from the others."""
        if not isinstance(node, Shared):
            return self.items([node])
        if (key,) not in node.parts:
            if set(map(type, node.things)) != {dict}:
                return self.items([node])
            values = [each[key] for each in node.things if key in each]
            path = f"{node.path}[{key!r}]"
            node.parts[key,] = self.existing_all(values, path, node.is_own)
        return {VALUE} | node.parts[key,] | node.held

    def closure(self, nodes: Iterable[Node]) -> Nodes:
        """These nodes and all that the code may have stored in them."""
        found, waiting = set[Node](), list(nodes)
        while waiting:
            if (node := waiting.pop()) not in found:
                found.add(node)
                waiting += node.held
        return found

    def contents(self, nodes: Iterable[Node]) -> Nodes:
        """These nodes and all that may lie inside them, at any depth."""
        found, level = set[Node](), set(nodes)
        for _ in range(2 * DEEPEST):  # since an object that holds itself has a node at each depth
            found |= level
            level = self.items(level) - found
        return self.closure(found)

    def change(self, targets: Iterable[Node], stored: Iterable[Node] = ()) -> None:
        stored = set(stored)
        for node in list(targets):
            if node is VALUE:
                continue
            self.changed.add(node)
            if isinstance(node, Shared):
                if not (changeable := [t for t in node.things if _may_change(type(t))]):
                    continue
                self.effects.changed.update(map(id, changeable))
                self.note_change(node, f"changes {node.path}", stored)
            elif isinstance(node, Given):
                self.effects.changes[node.holder].add(node.depth)
            if node is FOREIGN:
                self.note("changes an object from unknown code")
            else:
                self.add(node.held, stored)

    def note_change(self, node: Shared, reason: str, stored: Nodes) -> None:
        self.add(self.escaped, stored)
        if not (self._may_set_self and node.is_own):
            self.note(reason, is_outward=False)

    def assign(self, owner: Any, name: str, value: Nodes) -> None:
        self.effects.assigned.add((id(owner), name))
        self.add(self.assignments.setdefault((id(owner), name), set()), value)
        self.add(self.escaped, value)

    def spoil(self, nodes: Iterable[Node]) -> None:
        """Unknown code gets these, and may change anything in them."""
        for node in self.closure(nodes) - self.spoilt:
            self.spoilt.add(node)
            if isinstance(node, Given):
                self.effects.changes[node.holder].update(range(node.depth, DEEPEST + 1))
            elif isinstance(node, StateHandle):
                self.effects.changes[node.holder].update(range(DEEPEST + 1))
            elif isinstance(node, Shared):
                self.spoil_things(node.things)

    def spoil_all(self) -> None:
        """When the analysis gives up, the code may change all that it has been seen to reach."""
        self._max_nodes, nodes = None, list(self._nodes.values())
        self.spoil(each for each in nodes if not isinstance(each, Shared))
        self.spoil_things(t for each in nodes if isinstance(each, Shared) for t in each.things)
        self.escaped.update(nodes)

    def spoil_things(self, things: Iterable[Any]) -> None:
        inside = within(things)
        classes = set(map(type, inside.values()))
        self.effects.uses_engine |= any(is_engine(cls) and cls is not Row for cls in classes)
        kinds = set(filter(_may_change, classes))
        changed = {number for number, each in inside.items() if type(each) in kinds}
        self.effects.changed |= changed
        self.effects.reached |= inside.keys()

    def instance(self, site: ast.AST | None, cls: type) -> Node:
        return self.node((site, cls), lambda: Instance(cls))


def _is_understood(cls: type) -> bool:
    if cls in (type, ABCMeta, EnumType):
        return True
    return is_data_class(cls) if is_library(cls) else is_made_in_python(cls)


def _stands_alone(cls: type) -> bool:
    is_engines = is_engine(cls) and cls is not Row
    return is_engines or is_value_class(cls) or cls in (itemgetter, attrgetter)


def _may_change(cls: type) -> bool:
    return not (issubclass(cls, (tuple, frozenset, FunctionType)) or _stands_alone(cls))
