"""Attributes and methods, for the effect analysis.

The class of a record is not known where it is used. So a method of a record is looked up by its
name, among the methods of the library that are listed and those of every class that the code can
get hold of. What Python calls without its name being written, such as special methods and
properties, is taken to be called for each of those classes.
"""

import ast
import logging
from collections import defaultdict
from collections.abc import Hashable, Iterable
from enum import Enum
from functools import cached_property
from types import FunctionType, MappingProxyType, ModuleType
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
# The library calls these on whatever it is given, although they are no special methods.
_PROTOCOL_METHODS = {"as_integer_ratio", "keys"}
_CLASS_HOOKS = "__class_getitem__", "__subclasshook__"
_LABELS = {"__doc__", "__module__", "__name__", "__qualname__"}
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
        self.operands: Nodes = {VALUE, self.given(Holder.RECORD)}
        """What special methods may be given."""
        self.assigned_names: set[str] = set()
        """The attributes that the code assigns, which may then hide methods."""
        self.is_complete = False
        """Whether all classes are known, so that a name which none of them has is unknown."""

    def call(self, callees: Iterable[Node], given: Arguments, site: ast.AST | None) -> Nodes:
        """What the call may return. The objects that it makes are known by its `site`."""
        raise NotImplementedError

    def attribute(self, owners: Iterable[Node], name: str, is_called: bool = False) -> Nodes:
        found: Nodes = set()
        for node in list(owners):
            if name == "__dict__" and not is_code(node):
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
        if isinstance(receiver, Method):
            receiver = VALUE  # or `span = span.start` in a loop would make nodes without end
        return self.node((receiver, name), lambda: Method(receiver, name))

    def classes_for(self, node: Node) -> list[type]:
        """The job's own classes of which it may be an instance. A copy may be one of any."""
        return [cls for cls, each in self.instances.items() if node in each or _is_untyped(node)]

    def _of_any(self, node: Node, name: str, is_called: bool) -> Nodes:
        found = set().union(*(self.member(c.__mro__, name, node) for c in self.classes_for(node)))
        if name in self.assigned_names:
            found |= node.held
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
        self.effects.read.update((id(base), name) for base in bases)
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
        if is_code(node) and name in _LABELS:
            return {VALUE}
        if is_code(node) and is_special(name) and not _is_class_member(thing, name):
            return self.foreign(node, path)
        if isinstance(thing, ModuleType):
            return self.variable(vars(thing), name, path)
        if isinstance(thing, type):
            if name in vars(thing).get("_member_map_", ()):
                return self.existing(vars(thing)["_member_map_"][name], path)
            found = self.member(thing.__mro__, name, None)
            found |= self.assignments.get((id(thing), name), set())
            if not found and thing is tuple and name in known.METHODS:
                return self.unbound(name)  # see `classes_of`
            return found or self.member(type(thing).__mro__, name, node) or self.implicit
        if isinstance(thing, CODE):
            self.effects.read.add((id(thing), name))
        if name not in node.parts:
            values = [each[name] for each in map(namespace_of, node.things) if name in each]
            if values and (node.is_own or isinstance(thing, CODE)):
                self.disqualify()  # another method may assign it
            node.parts[name] = self.existing_all(values, path, node.is_own)
        found = node.parts[name] | node.held
        for each in node.things if self.assignments else ():
            found |= self.assignments.get((id(each), name), set())
        for cls in set(map(type, node.things)):
            members = self.member(cls.__mro__, name, node)
            if node.is_own and any(not isinstance(each, (Bound, Method)) for each in members):
                self.disqualify()
            found |= members
        return found or self.items([node])  # such as a Row's field

    def foreign(self, node: Node, path: str) -> Nodes:
        """For a way into a function, a class or a module that is not followed."""
        self.note(f"uses {path}")
        self.spoil([node])
        return {FOREIGN}

    def any_attribute(self, owners: Nodes) -> Nodes:
        """One whose name is worked out while the code runs."""
        found = self.items(owners)
        for node in owners:
            if isinstance(node, Shared) and is_code(node):
                found |= self.foreign(node, f"an attribute of {node.path} that it does not name")
            elif isinstance(node, Shared) and not self.classes_for(node):
                found.add(self._method(node, "<any method>"))
        for name in {name for cls in self.instances for name, _ in own_members(cls)}:
            if not (is_special(name) or name.startswith("_abc_")):
                members = self.attribute(owners, name, True)
                found |= {each for each in members if not isinstance(each, Method)}
        return found

    def variable(self, namespace: dict[str, Any], name: str, path: str) -> Nodes:
        """A module's global."""
        stored = self.assignments.get((id(namespace), name), set())
        self.effects.read.add((id(namespace), name))
        if name in namespace:
            return self.existing(namespace[name], path) | stored
        if stored or not self.is_complete:
            return set(stored)
        self.note(f"uses {path}")
        return {FOREIGN}

    def set_attribute(self, owners: Iterable[Node], name: str, value: Nodes) -> None:
        self.has_grown |= name not in self.assigned_names
        self.assigned_names.add(name)
        if name in ("__class__", "default_factory"):
            self.note(f"assigns {name}")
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

    def set_any_attribute(self, owners: Nodes, value: Nodes) -> None:
        """One whose name is worked out while the code runs."""
        for node in owners:
            for name, member in (
                pair for cls in self.classes_for(node) for pair in own_members(cls)
            ):
                self._call_setters(member, name, Arguments(({node}, value)))
            if isinstance(node, Shared) and is_code(node):
                self.note(f"assigns an attribute of {node.path}")
                things = (vars(t) if isinstance(t, ModuleType) else t for t in node.things)
                self.effects.changed.update(map(id, things))
        self.change(owners, value)

    def look_up_in(self, containers: Nodes, keys: Nodes, site: ast.AST | None) -> None:
        """A `defaultdict` gains a key when it is merely asked for one."""
        for node in containers:
            things = node.things if isinstance(node, Shared) else ()
            kinds = set(map(type, things))
            if MappingProxyType in kinds:
                self.look_up_in(self.items([node]), keys, site)
            if isinstance(node, Shared) and any(issubclass(cls, defaultdict) for cls in kinds):
                factories = [
                    each.default_factory for each in things if isinstance(each, defaultdict)
                ]
                makers = self.existing_all(factories, node.path, False)
                self.change([node], keys | self.call(makers, Arguments(), site))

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
        operands = self.operands.union(*self.instances.values())
        for cls, instances in list(self.instances.items()):
            for name, member in own_members(cls):
                found = self._call_unnamed(cls, name, member, set(instances), operands)
                self.add(self.implicit, found and found | self.items(found))
            for node in instances:
                self.add(node.held, self.implicit)
        for cls in list(self.classes):
            for name in (name for name, _ in own_members(cls) if name in _CLASS_HOOKS):
                hooks = self.member(cls.__mro__, name, None)
                self.add(self.implicit, self.call(hooks, loosely(operands), None))

    def _call_unnamed(
        self, cls: type, name: str, member: Any, instances: Nodes, operands: Nodes
    ) -> Nodes:
        """The results of one member of a class, if Python or the library may call it."""
        path, given = f"{cls.__name__}.{name}", loosely(operands)
        if type(member) in (property, cached_property):
            getter = member.fget if type(member) is property else member.func
            return self.call(self.existing(getter, path), given.after(instances), None)
        is_hook = name not in _NEVER_IMPLICIT and _is_called_by_library(cls, name)
        if is_descriptor(member) and not _is_method(member):
            if not is_library(member) or (is_hook and type(member) not in FIELD_DESCRIPTORS):
                self.existing(member, path)  # so that its own class is met
            return set()
        if not is_hook or is_generated(member) or _is_borrowed(member):
            return set()
        function = member.__func__ if type(member) in (staticmethod, classmethod) else member
        if type(member) is classmethod:
            given = given.after(self.existing(cls, path))
        elif function is member and is_descriptor(member):
            given = given.after(instances)
        return (
            self.call(self.existing(function, path), given, None) if callable(function) else set()
        )


def is_code(node: Node) -> bool:
    return isinstance(node, Shared) and isinstance(node.things[0], (*CODE, CACHED_FUNCTION))


def _is_class_member(thing: Any, name: str) -> bool:
    """Whether it is a class that has a method or a constant of this name, or an enum's members."""
    if not isinstance(thing, type):
        return False
    return name == "__members__" or (name != "__dict__" and member_of(thing, name) is not UNSET)


def _is_called_by_library(cls: type, name: str) -> bool:
    """A base class of the library's may call any method that overrides one of its own."""
    if is_special(name) or name in _PROTOCOL_METHODS:
        return True
    members = ((base, vars(base)[name]) for base in cls.__mro__ if name in vars(base))
    is_inherited = any(is_library(base) or is_generated(each) for base, each in members)
    return is_inherited and not issubclass(cls, Enum)


def _is_method(member: Any) -> bool:
    kinds = FunctionType, CACHED_FUNCTION, staticmethod, classmethod, *BUILTIN_METHODS
    return isinstance(member, kinds) or type(member) is type(vars(dict)["fromkeys"])


def _is_borrowed(method: Any) -> bool:
    """Whether the library put it in the class, as `enum` and `total_ordering` do."""
    function = getattr(method, "__func__", method)
    if type(function) is not FunctionType:
        return hasattr(function, "__objclass__") or isinstance(function, type)
    return is_library(function) and not hasattr(function, "__wrapped__")


def _is_untyped(node: Node) -> bool:
    return type(node) is Node and node is not VALUE and node is not FOREIGN
