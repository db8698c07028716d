"""Attributes and methods, for the effect analysis.

The class of a record is not known where it is used. So a method of a record is looked up by its
name, among the methods of the library that are listed and those of every class that the code can
get hold of. What Python calls without its name being written, such as special methods and
properties, is taken to be called for each of those classes.
"""

import ast
import logging
from collections.abc import Hashable, Iterable
from functools import cached_property
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from headrace._engine.effects import known
from headrace._engine.effects.classes import (
    FIELD_DESCRIPTORS,
    UNSET,
    is_data_descriptor,
    is_descriptor,
    is_engine,
    is_generated,
    is_library,
    is_special,
    look_up,
    member_of,
    own_members,
)
from headrace._engine.effects.heap import CACHED_FUNCTION, Heap
from headrace._engine.effects.nodes import (
    BUILTIN_METHODS,
    CODE,
    FOREIGN,
    VALUE,
    Bound,
    Given,
    Holder,
    Instance,
    Method,
    Node,
    Nodes,
    Shared,
    StateHandle,
    namespace_of,
)

UNBOUND = Node()
"""The receiver of a method that is read from its class."""
STATE_METHODS = {
    *("add", "add_all", "clear", "contains", "get", "is_empty", "items", "keys", "put"),
    *("put_all", "remove", "update", "value", "values"),
}
STATE_GETTERS = {
    **dict.fromkeys(
        ("get_state", "get_reducing_state", "get_aggregating_state", "get_partitioned_state"),
        Holder.VALUE_STATE,
    ),
    **dict.fromkeys(
        ("get_list_state", "get_map_state", "get_union_list_state", "get_broadcast_state"),
        Holder.COLLECTION_STATE,
    ),
}
# fmt: off
_CHANGERS = {
    "__setattr__", "__delattr__", "__setitem__", "__delitem__", "__iadd__", "__isub__", "__imul__",
    "__imatmul__", "__itruediv__", "__ifloordiv__", "__imod__", "__ipow__", "__ilshift__",
    "__irshift__", "__iand__", "__ior__", "__ixor__",
}
_NEVER_IMPLICIT = {
    "__init__", "__new__", "__post_init__", "__call__", "__set_name__", "__init_subclass__",
    "__class_getitem__", "__setstate__", "__enter__", "__exit__", "__annotate__",
    "__annotate_func__", "__set__", "__delete__", *_CHANGERS,
}
# fmt: on


class Arguments(NamedTuple):
    """`loose` is what may be given for any parameter, as by `*items`."""

    positional: tuple[Nodes, ...] = ()
    named: tuple[tuple[str, Nodes], ...] = ()
    loose: frozenset[Node] = frozenset()

    def after(self, first: Nodes) -> "Arguments":
        return self._replace(positional=(first, *self.positional))

    @property
    def first(self) -> Nodes:
        return {*self.loose, *(self.positional[0] if self.positional else ())}

    @property
    def rest(self) -> Nodes:
        return set(self.loose).union(*self.positional[1:], *(each for _, each in self.named))

    @property
    def all(self) -> Nodes:
        return self.first | self.rest


def loosely(nodes: Iterable[Node]) -> Arguments:
    return Arguments(loose=frozenset(nodes))


class Attributes(Heap):
    def __init__(self, may_set_self: bool, stops_early: bool) -> None:
        super().__init__(may_set_self, stops_early)
        self.implicit: Nodes = set()
        """What special methods and properties may return."""
        self.is_complete = False
        """Whether all classes are known, so that a name which none of them has is unknown."""

    def call(self, callees: Iterable[Node], given: Arguments, site: ast.AST | None) -> Nodes:
        """What the call may return. The objects that it makes are known by its `site`."""
        raise NotImplementedError

    def attribute(self, owners: Iterable[Node], name: str, is_called: bool = False) -> Nodes:
        found: Nodes = set()
        for node in list(owners):
            if name == "__dict__":
                found.add(node)  # to change the dict is to change its owner
            elif name == "__class__":
                found |= self.classes_of([node])
            elif isinstance(node, Shared):
                found |= self._of_shared(node, name, is_called)
            elif isinstance(node, StateHandle) or node is FOREIGN:
                found.add(node if node is FOREIGN else self._method(node, name))
            else:
                found |= self._of_any(node, name, is_called)
        return found

    def _method(self, receiver: Node, name: str) -> Node:
        return self.node((receiver, name), lambda: Method(receiver, name))

    def classes_for(self, node: Node) -> list[type]:
        """The job's own classes of which it may be an instance. A copy may be one of any."""
        return [cls for cls, each in self.instances.items() if node in each or _is_untyped(node)]

    def _of_any(self, node: Node, name: str, is_called: bool) -> Nodes:
        found = set().union(*(self.member(c.__mro__, name, node) for c in self.classes_for(node)))
        if isinstance(node, Instance):
            return found if found and is_called else found | self.items([node])
        if name in known.METHODS or name in STATE_GETTERS:
            found.add(self._method(node, name))
        if not is_called:
            return found | self.items([node])
        if found or not self.is_complete:
            return found
        # What comes out of a container may seem to be a plain value or the container as well.
        is_states = bool(self.handles) and name in STATE_METHODS
        is_defined = is_states or any(member_of(c, name) is not UNSET for c in self.instances)
        return found if is_defined and not isinstance(node, Given) else {self._method(node, name)}

    def member(self, bases: tuple[type, ...], name: str, receiver: Node | None) -> Nodes:
        """A class's member, as an instance has it or, without a `receiver`, the class itself."""
        member, owner = look_up(bases, name)
        path, is_own = f"{owner.__name__}.{name}", not (is_library(owner) or is_engine(owner))
        if member is UNSET:
            return set()
        if _is_method(member) and (known.is_data_class(owner) or is_generated(member)):
            return {self._method(receiver, name)} if receiver else self.unbound(name)
        if _is_method(member) and is_engine(owner) and receiver and name in known.METHODS:
            return {self._method(receiver, name)}
        if type(member) in (property, cached_property) and is_own:
            return self._property(member, receiver, path) if receiver else {VALUE}
        if is_descriptor(member) and not _is_method(member):
            if is_own and type(member) not in FIELD_DESCRIPTORS:
                self.existing(member, path)
            return self.items([receiver] if receiver else []) | self.implicit
        first = {receiver} if receiver and _is_method(member) else None
        if type(member) in (staticmethod, classmethod):
            first = self.existing(bases[0], path) if type(member) is classmethod else None
            member = member.__func__
        nodes = self.existing(member, path)
        if first:
            nodes = {self.bound(each, first, receiver) for each in nodes}
        return nodes | self.assignments.get((id(owner), name), set())

    def unbound(self, name: str) -> Nodes:
        return {self._method(UNBOUND, name)}

    def _property(self, member: Any, receiver: Node, path: str) -> Nodes:
        getter = member.fget if type(member) is property else member.func
        found = self.call(self.existing(getter, path), Arguments(({receiver},)), None)
        if type(member) is cached_property:
            self.change([receiver], found)
        return found

    def bound(self, callee: Node, first: Nodes, key: Hashable, is_loose: bool = False) -> Node:
        node = self.node(("bound", callee, key), lambda: Bound(callee, is_loose))
        self.add(node.held, first)
        return node

    def _of_shared(self, node: Shared, name: str, is_called: bool) -> Nodes:
        thing, path = node.things[0], f"{node.path}.{name}"
        if isinstance(thing, logging.Logger):
            return {self._method(node, name)}
        if isinstance(thing, ModuleType):
            return self.variable(vars(thing), name, path)
        if isinstance(thing, type):
            if name in vars(thing).get("_member_map_", ()):
                return self.existing(vars(thing)["_member_map_"][name], path)
            found = self.member(thing.__mro__, name, None)
            found |= self.assignments.get((id(thing), name), set())
            return found or self.member(type(thing).__mro__, name, node)
        if isinstance(thing, CODE) and is_special(name):
            return {VALUE}
        if name not in node.parts:
            values = [each[name] for each in map(namespace_of, node.things) if name in each]
            key = id(values[0]) if len(values) == 1 else (node, name)
            if values and (node.is_own or isinstance(thing, CODE)):
                self.disqualify()  # another method may assign it
            node.parts[name] = self.existing_all(values, path, node.is_own, key)
        found = node.parts[name] | node.held
        for each in node.things if self.assignments else ():
            found |= self.assignments.get((id(each), name), set())
        for cls in set(map(type, node.things)):
            members = self.member(cls.__mro__, name, node)
            if node.is_own and any(not isinstance(each, (Bound, Method)) for each in members):
                self.disqualify()
            found |= members
        return found or self.items([node])  # such as a Row's field

    def variable(self, namespace: dict[str, Any], name: str, path: str) -> Nodes:
        """A module's global."""
        stored = self.assignments.get((id(namespace), name), set())
        if name in namespace:
            return self.existing(namespace[name], path) | stored
        if stored or not self.is_complete:
            return set(stored)
        self.note(f"uses {path}")
        return {FOREIGN}

    def set_attribute(self, owners: Iterable[Node], name: str, value: Nodes) -> None:
        for node in list(owners):
            for cls in self.classes_for(node):
                self._call_setters(member_of(cls, name), name, Arguments(({node}, value)))
            if not isinstance(node, Shared):
                self.change([node], value)
                continue
            self._call_changers(node, value)
            for each in node.things:
                self.assign(vars(each) if isinstance(each, ModuleType) else each, name, value)
            self.note_change(node, f"assigns {node.path}.{name}", value)

    def _call_setters(self, member: Any, name: str, given: Arguments) -> None:
        if type(member) is property:
            for each in filter(None, (member.fset, member.fdel)):
                self.call(self.existing(each, name), given, None)
        elif is_data_descriptor(member) and type(member) not in FIELD_DESCRIPTORS:
            for hook in ("__set__", "__delete__"):
                self.call(self.attribute(self.existing(member, name), hook, True), given, None)

    def change(self, targets: Iterable[Node], stored: Iterable[Node] = ()) -> None:
        targets, stored = list(targets), set(stored)
        super().change(targets, stored)
        for node in targets:
            self._call_changers(node, stored)

    def _call_changers(self, node: Node, stored: Nodes) -> None:
        for cls in self.classes_for(node):
            for name, member in own_members(cls):
                if name in _CHANGERS and not is_generated(member):
                    given = loosely(stored).after({node})
                    self.add(self.implicit, self.call(self.existing(member, name), given, None))

    def classes_of(self, nodes: Nodes | list[Node]) -> Nodes:
        """What `type` may return. A class of the library's is taken for `tuple`."""
        own = [cls for cls, each in self.instances.items() if not each.isdisjoint(nodes)]
        return set().union(*(self.existing(cls, cls.__name__) for cls in (tuple, *own)))

    def call_implicit(self) -> None:
        """Call what Python may call without the code naming it."""
        operands = set().union({VALUE, self.given(Holder.RECORD)}, *self.instances.values())
        for cls, instances in list(self.instances.items()):
            for name, member in own_members(cls):
                if type(member) is property:
                    member = member.fget
                elif is_descriptor(member) and not (_is_method(member) or is_library(member)):
                    self.existing(member, name)  # so that its own class is met
                    continue
                elif not is_special(name) or name in _NEVER_IMPLICIT or is_generated(member):
                    continue
                if type(member) in (FunctionType, CACHED_FUNCTION) and not _is_borrowed(member):
                    callees = self.existing(member, f"{cls.__name__}.{name}")
                    found = self.call(callees, loosely(operands).after(set(instances)), None)
                    self.add(self.implicit, found | self.items(found))
            for node in instances:
                self.add(node.held, self.implicit)


def _is_method(member: Any) -> bool:
    kinds = FunctionType, CACHED_FUNCTION, staticmethod, classmethod, *BUILTIN_METHODS
    return isinstance(member, kinds) or type(member) is type(vars(dict)["fromkeys"])


def _is_borrowed(method: Any) -> bool:
    """Whether the library put it in the class, as `enum` and `total_ordering` do."""
    return (
        type(method) is FunctionType and is_library(method) and not hasattr(method, "__wrapped__")
    )


def _is_untyped(node: Node) -> bool:
    return type(node) is Node and node is not VALUE and node is not FOREIGN
