"""Calls, for the effect analysis: of the job's functions and classes, the library and states."""

import ast
import copy
import dataclasses
import json
import logging
import operator
from collections import defaultdict
from collections.abc import Hashable, Iterable
from enum import Enum
from functools import partial, reduce
from itertools import accumulate, starmap
from types import FunctionType, MethodType, ModuleType
from typing import Any

from headrace._engine.core.functions import AggregateFunction
from headrace._engine.effects import known
from headrace._engine.effects.attributes import (
    STATE_GETTERS,
    STATE_METHODS,
    UNBOUND,
    Arguments,
    Attributes,
    loosely,
)
from headrace._engine.effects.classes import (
    UNSET,
    is_engine,
    is_generated,
    is_library,
    is_special,
    look_up,
    member_of,
    own_members,
    package_of,
)
from headrace._engine.effects.heap import CACHED_FUNCTION, TooIntricate
from headrace._engine.effects.known import Behaviour
from headrace._engine.effects.nodes import (
    BUILTIN_METHODS,
    CODE,
    FOREIGN,
    VALUE,
    Bound,
    Getter,
    Given,
    Holder,
    Method,
    Node,
    Nodes,
    Scope,
    Shared,
    StateHandle,
)
from headrace._engine.effects.source import definition_of, is_installed, parameters_of
from headrace._engine.effects.summary import Effect

_MAX_FUNCTIONS, _MAX_CALLS = 400, 200_000
_STORE_ONE = {f".{name}()" for name in ("add", "append", "appendleft", "insert", "setdefault")}
_ASK_FOR_NO_KEY = ".items()", ".keys()", ".values()"
_COPIERS = copy.copy, copy.deepcopy, dataclasses.asdict, dataclasses.astuple
_COPY_HOOKS = "__new__", "__reduce__", "__reduce_ex__", "__setstate__"
_PASS_RESULTS_ON = accumulate, json.loads, reduce, starmap


class Calls(Attributes):
    def __init__(self, may_set_self: bool, stops_early: bool) -> None:
        super().__init__(may_set_self, stops_early)
        self.scopes: dict[Hashable, Scope] = {}
        self.packages: set[str] = set()
        """Those of the functions that the engine calls."""
        self.called_back: dict[Hashable, Nodes] = {}
        """The results of the calls that the library may make, during one reading of the code."""
        self._calls = 0
        self._active: set[Hashable] = set()
        self._unread: set[FunctionType] = set()

    def call(self, callees: Iterable[Node], given: Arguments, site: ast.AST | None) -> Nodes:
        found: Nodes = set()
        for callee in list(callees):
            if (key := (callee, site)) not in self._active:  # a callback may be given itself
                self._calls += 1
                if self._calls > _MAX_CALLS:
                    raise TooIntricate
                self._active.add(key)
                found |= self._call(callee, given, site)
                self._active.remove(key)
        return found

    def _call(self, callee: Node, given: Arguments, site: ast.AST | None) -> Nodes:
        match callee:
            case Scope():
                return self.enter(callee, given)
            case Bound(inner, is_loose):
                more = loosely(given.all | callee.held) if is_loose else given.after(callee.held)
                return self.call([inner], more, site)
            case Getter(names):
                paths = (each.split(".") for each in names)
                found = set().union(*(reduce(self.attribute, each, given.all) for each in paths))
                return found if len(names) == 1 else {self.new(site, found)}
            case Method(StateHandle() as handle, name):
                return self._use_state(handle, name, given, site)
            case Method(receiver, name):
                given = given if receiver is UNBOUND else given.after({receiver})
                return self._call_method(receiver, name, given, site)
            case Shared([thing, *_], path) if isinstance(thing, (*CODE, CACHED_FUNCTION)):
                return self._call_thing(thing, path, given, site)
        classes = self.classes_for(callee)
        methods = set().union(*(self.member(cls.__mro__, "__call__", callee) for cls in classes))
        if methods or not (self.is_complete and (callee is FOREIGN or isinstance(callee, Given))):
            return self.call(methods, given, site)
        return self.call_unknown("a function that is not known", given.after({callee}))

    def call_unknown(self, name: str, given: Arguments) -> Nodes:
        self.note(f"uses {name}")
        self.spoil(given.all)
        self._call_back(self.closure(given.all), {FOREIGN}, None)
        return {FOREIGN}

    def _call_method(
        self, receiver: Node, name: str, given: Arguments, site: ast.AST | None
    ) -> Nodes:
        if isinstance(receiver, Shared) and isinstance(receiver.things[0], logging.Logger):
            behaviour = Behaviour.READS if name in known.LOGGER_METHODS else None
            return self._behave(behaviour, f"{receiver.path}.{name}", given, site)
        is_harmless = known.METRIC_METHODS if receiver is VALUE else known.CLOCK_METHODS
        if receiver in (VALUE, UNBOUND) and name in is_harmless:
            self.note(f"uses .{name}()", is_outward=False)
            return {VALUE}
        if holder := STATE_GETTERS.get(name):
            self._call_back(self.closure(given.rest), {self.given(holder)}, site)
            return {self.handle(("state", holder), holder, [])}
        if name == "get":  # whose key is not its result
            defaults = *given.positional[2:], *(each for _, each in given.named)
            return self.items(given.first).union(given.loose, *defaults)
        if name == "__getattribute__":
            return self.any_attribute(given.first)
        if name in ("__setattr__", "__delattr__"):
            self.set_any_attribute(given.first, given.rest)
            return {VALUE}
        return self._behave(known.METHODS.get(name), f".{name}()", given, site)

    def _use_state(
        self, handle: StateHandle, name: str, given: Arguments, site: ast.AST | None
    ) -> Nodes:
        if name not in STATE_METHODS:
            return self.call_unknown(f".{name}()", given.after({handle}))
        if name in ("update", "add", "add_all", "put", "put_all"):
            is_list = handle.holder is Holder.COLLECTION_STATE and name != "add" and name != "put"
            inside = self.items(given.all)
            self.add(handle.held, inside | self.items(inside) if is_list else given.all)
        held = self.items([handle])
        for function in handle.functions:
            nodes = self.existing(function, "its function", is_own=True)
            if isinstance(function, AggregateFunction):
                names = "create_accumulator", "add", "get_result"
                nodes = set().union(*(self.attribute(nodes, each, True) for each in names))
            self.add(handle.held, self.call(nodes, loosely(held), site))
        if handle.holder is Holder.VALUE_STATE:
            return held
        listed = self.new((site, handle), held)
        self.add(listed.held, [listed] if name == "items" else [])
        return {listed} | held if name == "get" else {listed}

    def _call_thing(self, thing: Any, path: str, given: Arguments, site: ast.AST | None) -> Nodes:
        cls: Any = type(thing)
        if cls is MethodType:
            owner = self.existing(
                thing.__self__, "self", is_own=not isinstance(thing.__self__, type)
            )
            if is_library(thing.__func__) or is_engine(thing.__func__):
                return self.call(self.attribute(owner, thing.__name__, True), given, site)
            return self.call(self.existing(thing.__func__, path), given.after(owner), site)
        if cls is partial:
            fixed = self.existing_all([*thing.args, *thing.keywords.values()], path, False)
            return self.call(self.existing(thing.func, path), loosely(fixed | given.all), site)
        if cls is CACHED_FUNCTION and not known.behaviour_of(thing):
            found = self.call(self.existing(thing.__wrapped__, path), given, site)
            self.add(self.escaped, found)
            return found
        if (special := self._call_special(thing, given, site)) is not None:
            return special
        if known.is_clock(thing):
            self.note(f"uses {path}", is_outward=False)
            return {VALUE}
        if behaviour := known.behaviour_of(thing):
            return self._call_listed(thing, behaviour, path, given, site)
        if cls is FunctionType and not (is_library(thing) or is_engine(thing)):
            return self._call_function(thing, path, given)
        if isinstance(thing, type) and not (is_library(thing) or is_engine(thing)):
            return self._instantiate(thing, path, given, site)
        if cls in BUILTIN_METHODS:
            holder: Any = getattr(thing, "__self__", None)
            if holder is None and known.is_data_class(getattr(thing, "__objclass__", cls)):
                return self.call(self.unbound(thing.__name__), given, site)
            kind = holder if isinstance(holder, type) else type(holder)
            if holder is not None and known.is_data_class(kind):
                receivers = self.existing(holder, path)
                return self.call(self.attribute(receivers, thing.__name__, True), given, site)
        return self.call_unknown(path, given)

    def _call_special(self, thing: Any, given: Arguments, site: ast.AST | None) -> Nodes | None:
        """The builtins that reach further than their `Behaviour` could say."""
        if thing is type and len(given.positional) == 1:
            return self.classes_of(given.first)
        if thing is vars and len(given.positional) == 1:
            return self.attribute(given.first, "__dict__")
        if thing is getattr:
            return self.any_attribute(given.first) | given.rest
        if thing is setattr or thing is delattr:
            self.set_any_attribute(given.first, given.rest)
            return {VALUE}
        if thing is next:
            self.change(each for each in given.first if isinstance(each, Shared))
            return self.items(given.first) | given.rest
        if thing is partial:
            return {self.bound(each, given.rest, site, is_loose=True) for each in given.first}
        if thing is operator.itemgetter:
            return self.existing(operator.getitem, "operator.getitem")
        if thing is operator.attrgetter:  # whose names are not literals
            return self.existing(getattr, "getattr")
        if thing is logging.getLogger:
            return self.existing(logging.root, "a logger")
        if thing is id:
            self.ask_identity(given.all)
        return None

    def _call_listed(
        self, thing: Any, behaviour: Behaviour, path: str, given: Arguments, site: ast.AST | None
    ) -> Nodes:
        """Some of the library's functions call more than they are given, or with more."""
        found: Nodes = set()
        if thing is dataclasses.replace:
            for cls in {cls for node in given.first for cls in self.classes_for(node)}:
                if dataclasses.is_dataclass(cls):
                    fields = loosely(self.items(given.first) | given.rest)
                    found |= self._instantiate(cls, path, fields, site)
        elif thing in _COPIERS:
            inside = given.all if thing is copy.copy else self.contents(given.all)
            if any(_has_copy_hook(cls) for node in inside for cls in self.classes_for(node)):
                return self.call_unknown(path, given)
            code = set(filter(self._is_function, inside))  # which is never copied
            found = code | {self.new(site, code)}
        elif thing in _PASS_RESULTS_ON:
            earlier, inside = self.new((site, thing)).held, self.items(self.items(given.all))
            offered = earlier | (inside if thing is starmap else set())
            self.add(earlier, self._call_back(given.all, offered, site))
            found = set() if thing is starmap else set(earlier)
        return found | self._behave(behaviour, path, given, site)

    def ask_identity(self, nodes: Nodes) -> None:
        if any(isinstance(node, Given) for node in nodes) and not self.effects.asks_identity:
            self.effects.asks_identity = Effect(*self.where, "asks which object a value is")

    def _behave(
        self, behaviour: Behaviour | None, name: str, given: Arguments, site: ast.AST | None
    ) -> Nodes:
        if behaviour is None:
            return self.call_unknown(name, given)
        if behaviour is Behaviour.INSPECTS:
            return {VALUE}
        if behaviour is Behaviour.READS:
            self.note(f"uses {name}")
            return {VALUE}
        if name not in _ASK_FOR_NO_KEY:
            self.look_up_in(given.all, given.rest, site)
        inside = self.items(given.all)
        results = self._call_back(given.all, inside | given.rest, site) | self.implicit
        if behaviour is Behaviour.PICKS:
            several = given.all if len(given.positional) > 1 else given.rest
            return {self.new(site, self.items(inside))} | inside | several | results
        if behaviour is Behaviour.CHANGES:
            rest = given.rest | self.items(given.rest)
            targets = given.first if given.positional else given.all
            self.change(targets, given.rest if name in _STORE_ONE else rest | self.items(rest))
            return self.items(given.first) | given.rest
        result = self.new(site, results)
        self.add(result.held, [result])  # as a list of pairs is, or a document
        if behaviour is Behaviour.WRAPS:
            self.add(result.held, given.all)
        elif behaviour is Behaviour.COPIES:
            # `dict` takes the items out of the pairs that it is given.
            pairs = self.items(each for each in inside if _may_be_pair(each))
            self.add(result.held, inside.union(pairs, *(each for _, each in given.named)))
        return {result}

    def _call_back(self, nodes: Nodes, offered: Nodes, site: ast.AST | None) -> Nodes:
        """The library may call any function that it is given, with anything else that it is."""
        functions = {node for node in nodes if self._is_function(node)}
        given, found = loosely(offered - functions), set[Node]()
        for function in functions:  # once each, or they would call one another in every order
            if (key := (function, site, given.loose)) not in self.called_back:
                self.called_back[key] = set()
                self.called_back[key] = self.call([function], given, site)
            found |= self.called_back[key]
        return found

    def _is_function(self, node: Node) -> bool:
        if isinstance(node, Shared) and isinstance(node.things[0], (*CODE, CACHED_FUNCTION)):
            return not isinstance(node.things[0], ModuleType)
        classes = (cls for cls, instances in self.instances.items() if node in instances)
        is_callable = any(member_of(cls, "__call__") is not UNSET for cls in classes)
        return is_callable or isinstance(node, (Scope, Bound, Getter, Method))

    def _instantiate(self, cls: type, path: str, given: Arguments, site: ast.AST | None) -> Nodes:
        instance = self.instance(site, cls)
        self.meet(cls, [instance], path)
        found: Nodes = {instance}
        if issubclass(cls, Enum):
            found = self.members(cls)
        hooks = [(type(cls), "__call__"), (cls, "__new__"), (cls, "_missing_")]
        for owner, name in hooks:
            member = member_of(owner, name)
            function = getattr(member, "__func__", member)
            if member is not UNSET and not (is_library(function) or is_generated(function)):
                callees = self.existing(function, path)
                found |= self.call(callees, given.after(self.existing(cls, path)), site)
        initialize, base = look_up(cls.__mro__, "__init__")
        if issubclass(cls, Enum):
            return found
        if not (is_library(base) or is_generated(initialize)):
            self.call(self.existing(initialize, path), given.after(found), site)
            return found
        is_container = issubclass(cls, (list, dict, set))
        self.add(instance.held, given.all)
        if is_container:
            self.change([instance], self.items(given.all))
        if type(defaults := member_of(cls, "_field_defaults")) is dict:
            self.add(instance.held, self.existing_all([*defaults.values()], path, False))
        for field in getattr(cls, "__dataclass_fields__", {}).values():
            value = given.all
            if type(field.default_factory) is not type(dataclasses.MISSING):
                factory = self.existing(field.default_factory, field.name)
                value |= self.call(factory, Arguments(), site)
            elif type(field.default) is not type(dataclasses.MISSING):
                value |= self.existing(field.default, field.name)
            self.set_attribute([instance], field.name, value)
        self.call(self.member(cls.__mro__, "__post_init__", instance), loosely(given.all), site)
        return found

    def _call_function(self, function: FunctionType, path: str, given: Arguments) -> Nodes:
        if not (scope := self.scopes.get(function)):
            code = function.__code__
            # Reading an installed library would take long, and it would do something unknown soon.
            is_readable = not is_installed(function) or package_of(function) in self.packages
            is_readable &= len(self.scopes) < _MAX_FUNCTIONS
            if not (definition := is_readable and definition_of(code)):
                self.where = (
                    self.where if self.where[0] else (code.co_filename, code.co_firstlineno)
                )
                self.note(f"uses {path}" + ", whose source is missing" * is_readable)
                self.spoil_globals(function)
                return self.call_unknown(path, given)
            scope = self.scopes[function] = Scope(function, definition, None)
            self.has_grown = True
            named = (function.__kwdefaults__ or {}).items()
            spec = definition.args
            names = [each.arg for each in (*spec.posonlyargs, *spec.args)]
            for name, default in [
                *zip(names[::-1], (function.__defaults__ or ())[::-1], strict=False),
                *named,
            ]:
                scope.variables[name] = self.existing(default, name)
        return self.enter(scope, given)

    def spoil_globals(self, function: FunctionType) -> None:
        """A function that cannot be read may change all that it can name."""
        if function in self._unread:
            return
        self._unread.add(function)
        cells = [cell.cell_contents for cell in function.__closure__ or () if _is_filled(cell)]
        namespace = function.__globals__
        data = {n: v for n, v in namespace.items() if not (is_special(n) or isinstance(v, CODE))}
        self.spoil_things([*cells, *data.values()])
        self.effects.assigned.update((id(namespace), name) for name in data)

    def enter(self, scope: Scope, given: Arguments) -> Nodes:
        spec = scope.definition.args
        names = [each.arg for each in (*spec.posonlyargs, *spec.args)]
        parameters = parameters_of(scope.definition)
        values = defaultdict[str, Nodes](set)
        for name in parameters:
            if name not in names[: len(given.positional)]:
                values[name] |= given.loose
        for number, nodes in enumerate(given.positional):
            if number < len(names) or spec.vararg:
                values[names[number] if number < len(names) else spec.vararg.arg] |= nodes  # type: ignore[union-attr]
        for name, nodes in given.named:
            if name in parameters or spec.kwarg:
                values[name if name in parameters else spec.kwarg.arg] |= nodes  # type: ignore[union-attr]
        for each in filter(None, (spec.vararg, spec.kwarg)):
            values[each.arg] = {self.new(each, values[each.arg])}
        for name, nodes in values.items():
            self.add(scope.variables.setdefault(name, set()), nodes)
        return set(scope.results)


def _has_copy_hook(cls: type) -> bool:
    """Whether the job's own code says how an instance is put together again."""
    if issubclass(cls, Enum):
        return False
    return any(name in _COPY_HOOKS and not is_generated(each) for name, each in own_members(cls))


def _may_be_pair(node: Node) -> bool:
    if isinstance(node, Shared):
        return isinstance(node.things[0], (tuple, list))
    return type(node) in (Node, Given)


def _is_filled(cell: Any) -> bool:
    try:
        return cell.cell_contents is not UNSET
    except ValueError:
        return False
