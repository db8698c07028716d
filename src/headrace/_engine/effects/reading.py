"""One reading of one function's syntax tree, for the effect analysis."""

import ast
import builtins
import importlib
import sys
from collections import Counter, deque
from collections.abc import Iterator
from enum import Enum
from itertools import starmap
from operator import attrgetter
from typing import Any, TypeGuard

from headrace._engine.effects import known
from headrace._engine.effects.attributes import Arguments, is_code
from headrace._engine.effects.calls import Calls
from headrace._engine.effects.classes import OPERATOR_NAMES, UNSET, member_of
from headrace._engine.effects.nodes import CODE, FOREIGN, VALUE, Node, Nodes, Scope, Shared
from headrace._engine.effects.source import global_names, is_generator, local_names, mangled

_CHANGED_IN_PLACE: dict[type, tuple[type, ...]] = {
    ast.Add: (list, deque, bytearray, Counter),
    ast.Mult: (list, deque, bytearray),
    ast.Sub: (set, Counter),
    ast.BitOr: (set, dict),
    ast.BitAnd: (set, Counter),
    ast.BitXor: (set,),
}
_SEE_GLOBALS = "eval", "exec", "globals"


class Reader:
    def __init__(self, analysis: Calls, scope: Scope) -> None:
        self._a, self._scope = analysis, scope
        self._function, self._code = scope.function, scope.function.__code__

    def read(self) -> None:
        definition = self._scope.definition
        if isinstance(definition, ast.Lambda):
            self._return(self._evaluate(definition.body))
        else:
            for statement in definition.body:
                self._execute(statement)

    def _return(self, nodes: Nodes) -> None:
        if is_generator(self._scope.definition):
            nodes = {self._a.new(self._scope, nodes)}
        self._a.add(self._scope.results, nodes)

    # Names

    def _owner(self, name: str) -> Scope | None:
        return next((s for s in self._scopes(name) if name in local_names(s.definition)), None)

    def _scopes(self, name: str) -> Iterator[Scope]:
        """Those that could have the variable, from the inside out."""
        scope: Scope | None = self._scope
        while scope and name not in global_names(scope.definition):
            yield scope
            scope = scope.parent

    def _cell(self, name: str) -> Any:
        free = self._code.co_freevars
        return (self._function.__closure__ or ())[free.index(name)] if name in free else None

    def _private(self, name: str) -> str:
        return mangled(self._code, name) or name

    def _load(self, name: str) -> Nodes:
        a, found = self._a, set[Node]()
        # The variables of a comprehension are kept with those of its function.
        for scope in self._scopes(name):
            found |= scope.variables.get(name, set())
            if name in local_names(scope.definition):
                return found
        if cell := self._cell(name):
            a.effects.read.add((id(cell), name))
            try:
                found |= a.existing(cell.cell_contents, name)
            except ValueError:
                a.note(f"uses {name}, which is not set yet")
            return found | a.assignments.get((id(cell), name), set())
        namespace, name = self._function.__globals__, self._private(name)
        if name not in namespace and name in vars(builtins):
            if name in _SEE_GLOBALS:
                a.note(f"uses {name}")
                a.effects.changed.add(id(namespace))
                a.spoil_globals(self._function)
            namespace = vars(builtins)
        return (
            found if found and name not in namespace else found | a.variable(namespace, name, name)
        )

    def _store(self, name: str, value: Nodes, is_local: bool = False) -> None:
        if scope := self._scope if is_local else self._owner(name):
            self._a.add(scope.variables.setdefault(name, set()), value)
        else:
            self._a.assign(self._cell(name) or self._function.__globals__, name, value)
            self._a.note(f"assigns {name}")

    def _assign(self, target: ast.expr, value: Nodes, is_local: bool = False) -> None:
        a = self._a
        match target:
            case ast.Name(name):
                self._store(name, value, is_local)
            case ast.Attribute(owner, name):
                a.set_attribute(self._evaluate(owner), self._private(name), value)
            case ast.Subscript(container, index):
                stored = a.items(value) if isinstance(index, ast.Slice) else value
                a.change(self._evaluate(container), stored | self._evaluate(index))
            case ast.Tuple(targets) | ast.List(targets):
                for each in targets:
                    self._assign(each, a.items(value), is_local)
            case ast.Starred(inner):
                self._assign(inner, {a.new(target, value)}, is_local)

    # Statements

    def _execute(self, node: ast.AST) -> None:
        a = self._a
        if isinstance(node, ast.stmt):
            a.where = self._code.co_filename, node.lineno
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if _pair_up(targets, values):
                for target, value in zip(targets, values, strict=True):
                    self._assign(target, self._evaluate(value))
            case ast.Assign(targets, value):
                nodes = self._evaluate(value)
                for target in targets:
                    self._assign(target, nodes)
            case ast.AnnAssign(target, _, value):
                if value:
                    self._assign(target, self._evaluate(value))
            case ast.AugAssign():
                self._update(node)
            case ast.Delete(targets):
                for target in targets:
                    self._assign(target, set())
            case ast.Return(value):
                self._return(nodes := self._evaluate(value) if value else {VALUE})
                if is_generator(self._scope.definition):
                    a.new("raised", [a.new(node, nodes)])  # as a StopIteration
            case ast.For(target, items, body, orelse):
                self._assign(target, a.items(self._evaluate(items)))
                for statement in (*body, *orelse):
                    self._execute(statement)
            case ast.withitem(manager, target):
                nodes = self._evaluate(manager)
                entered = a.call(a.attribute(nodes, "__enter__", True), Arguments(), node)
                a.call(a.attribute(nodes, "__exit__", True), Arguments(), node)
                if target:
                    self._assign(target, entered)
            case ast.Raise(error, cause):
                errors = self._evaluate_all([error, cause])
                classes = [each for each in errors if isinstance(each, Shared)]
                a.new("raised", a.call(classes, Arguments(), node) | errors)
            case ast.Match(subject, cases):
                self._match(self._evaluate(subject), cases)
            case ast.FunctionDef(name, decorator_list=[]):
                self._store(name, {self._define(node)})
            case ast.Import() | ast.ImportFrom(level=0):
                self._import(node)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.ImportFrom():
                a.note(f"has `{ast.unparse(node).splitlines()[0]}`")
                a.spoil_globals(self._function)
                a.spoil(set().union(*self._scope.variables.values()))
                for each in getattr(node, "names", [node]):
                    self._store(getattr(each, "asname", None) or each.name, {FOREIGN})
            case ast.expr():
                self._evaluate(node)
            case _:
                if isinstance(node, ast.ExceptHandler) and node.name:
                    self._store(node.name, a.items([a.new("raised")]))
                for child in ast.iter_child_nodes(node):
                    self._execute(child)

    def _update(self, node: ast.AugAssign) -> None:
        a, classes = self._a, _CHANGED_IN_PLACE.get(type(node.op), ())
        old, operand = self._evaluate(node.target), self._evaluate(node.value)
        is_number = type(getattr(node.value, "value", None)) in (int, float, bool)
        is_number &= not isinstance(node.op, ast.Mult)
        targets = {each for each in old if classes and not is_number and _may_be(each, classes)}
        # An instance of the job's own class may have a method that works in place.
        name = f"__i{OPERATOR_NAMES[type(node.op)]}__"
        for cls, instances in list(a.instances.items()):
            if member_of(cls, name) is not UNSET:
                a.change(old & instances, operand | a.items(operand))
        a.change(targets, a.items(operand))
        self._assign(node.target, old | self._combined(node, old | operand))

    def _match(self, subject: Nodes, cases: list[ast.match_case]) -> None:
        def fit(pattern: ast.AST, nodes: Nodes) -> None:
            if name := getattr(pattern, "name", None) or getattr(pattern, "rest", None):
                self._store(name, nodes | {self._a.new(pattern, nodes | self._a.items(nodes))})
            is_same = isinstance(pattern, (ast.MatchAs, ast.MatchOr))
            # A pattern such as `list(whole)` captures the subject itself.
            own = nodes if is_same or isinstance(pattern, ast.MatchClass) else set()
            for field in getattr(pattern, "kwd_attrs", ()):
                own = own | self._a.attribute(nodes, field)
            for child in ast.iter_child_nodes(pattern):
                if isinstance(child, ast.expr):
                    self._evaluate(child)
                else:
                    fit(child, own if is_same else own | self._a.items(nodes))

        for case in cases:
            fit(case.pattern, subject)
            for each in filter(None, (case.guard, *case.body)):
                self._execute(each)

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            name = getattr(node, "module", None) or alias.name
            if name in known.PURE_MODULES:
                importlib.import_module(name)
            top, nodes = name.partition(".")[0], {FOREIGN}
            if name not in sys.modules:
                self._a.note(f"imports {name}")
            elif isinstance(node, ast.ImportFrom):
                nodes = self._a.variable(vars(sys.modules[name]), alias.name, alias.name)
            else:
                nodes = self._a.existing(sys.modules[name if alias.asname else top], top)
            self._store(alias.asname or alias.name.partition(".")[0], nodes)

    def _define(self, node: ast.FunctionDef | ast.Lambda) -> Scope:
        a = self._a
        if (key := (self._scope, node)) not in a.scopes:
            a.scopes[key], a.has_grown = Scope(self._function, node, self._scope), True
        spec = node.args
        names = [each.arg for each in (*spec.posonlyargs, *spec.args)]
        defaults = [*zip(names[::-1], spec.defaults[::-1], strict=False)]
        for each, default in zip(spec.kwonlyargs, spec.kw_defaults, strict=True):
            defaults += [(each.arg, default)] if default else []
        named = tuple((name, self._evaluate(default)) for name, default in defaults)
        a.enter(a.scopes[key], Arguments(named=named))
        return a.scopes[key]

    # Expressions

    def _evaluate_all(self, nodes: Any) -> Nodes:
        return set().union(*(self._evaluate(each) for each in nodes if each))

    def _combined(self, site: ast.AST, operands: Nodes) -> Nodes:
        """An operator makes a number, a new container, or what a special method returns."""
        self._a.add(self._a.operands, operands)
        inside = self._a.items(operands)
        return {VALUE, *self._a.implicit, *([self._a.new(site, inside)] if len(inside) > 1 else [])}

    def _evaluate(self, node: ast.expr) -> Nodes:
        a = self._a
        match node:
            case ast.Name(name):
                return self._load(name)
            case ast.Attribute(owner, name):
                return self._attribute(owner, name, False)
            case ast.Subscript(container, index):
                return self._subscript(node, self._evaluate(container), index)
            case ast.Call():
                return self._call(node)
            case ast.BinOp(left, ast.Mod(), right):
                a.look_up_in(values := self._evaluate(right), {VALUE}, node)
                return self._combined(node, self._evaluate(left) | values)
            case ast.BinOp(left, _, right):
                return self._combined(node, self._evaluate_all([left, right]))
            case ast.UnaryOp(sign, operand):
                operands = self._evaluate(operand)
                return {VALUE} if isinstance(sign, ast.Not) else self._combined(node, operands)
            case ast.BoolOp(_, values):
                return self._evaluate_all(values)
            case ast.IfExp(condition, then, otherwise):
                self._evaluate(condition)
                return self._evaluate_all([then, otherwise])
            case ast.Compare():
                return self._compare(node)
            case ast.Tuple(items) | ast.List(items) | ast.Set(items):
                return {a.new(node, self._evaluate_all(items))}
            case ast.Dict(keys, values):
                spread = [value for key, value in zip(keys, values, strict=True) if not key]
                held = self._evaluate_all(each for each in (*keys, *values) if each not in spread)
                return {a.new(node, held | a.items(self._evaluate_all(spread)))}
            case ast.Starred(inner):
                return a.items(self._evaluate(inner))
            case ast.NamedExpr(target, value):
                self._assign(target, nodes := self._evaluate(value))
                return nodes
            case ast.Lambda():
                return {self._define(node)}
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                for clause in node.generators:
                    self._assign(clause.target, a.items(self._evaluate(clause.iter)), True)
                    self._evaluate_all(clause.ifs)
                parts = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
                return {a.new(node, self._evaluate_all(parts))}
            case ast.Yield(value):
                self._return(self._evaluate(value) if value else {VALUE})
            case ast.YieldFrom(value):
                self._return(nodes := a.items(self._evaluate(value)))
                return nodes
            case _:
                for child in ast.iter_child_nodes(node):
                    if isinstance(child, ast.expr):
                        a.items(self._evaluate(child))  # whose special methods formatting calls
        return {VALUE}

    def _attribute(self, owner: ast.expr, name: str, is_called: bool) -> Nodes:
        a, name = self._a, self._private(name)
        match owner, self._cell("__class__"):
            case ast.Call(ast.Name("super")), cell if cell and self._code.co_argcount:
                own, found = cell.cell_contents, set[Node]()
                for receiver in self._load(self._code.co_varnames[0]):
                    for cls in {own, *(each for each in a.instances if own in each.__mro__)}:
                        later = cls.__mro__[cls.__mro__.index(own) + 1 :]
                        found |= a.member(later, name, receiver)
                return found
        return a.attribute(self._evaluate(owner), name, is_called)

    def _subscript(self, site: ast.AST, containers: Nodes, index: ast.expr) -> Nodes:
        a, key = self._a, self._evaluate(index)
        a.add(a.operands, key)
        a.look_up_in(containers, key, site)
        # A generic class with its parameters is as good as the class.
        found = {each for each in containers if is_code(each) and _is_generic(each)}
        found |= a.implicit if any(map(is_code, containers)) else set()
        match index:
            case ast.Slice():
                return {VALUE, a.new(site, a.items(containers)), *a.implicit}
            case ast.Constant(str(name)):
                return found.union(*(a.item(each, name) for each in containers))
        return found | a.items(containers)

    def _compare(self, node: ast.Compare) -> Nodes:
        operands = [node.left, *node.comparators]
        sides = [self._evaluate(each) for each in operands]
        self._a.add(self._a.operands, set().union(*sides))
        self._a.items(set().union(*sides))  # whose special methods a container calls
        for index, relation in enumerate(node.ops):
            pairs = zip(operands[index : index + 2], sides[index : index + 2], strict=True)
            if isinstance(relation, (ast.Is, ast.IsNot)) and not any(starmap(_is_singleton, pairs)):
                self._a.ask_identity(sides[index] | sides[index + 1])
        return {VALUE}

    def _call(self, node: ast.Call) -> Nodes:
        a, arguments = self._a, node.args
        match node.func, arguments:
            case ast.Attribute(owner, name), _:
                callees = self._attribute(owner, name, True)
            case ast.Name("getattr"), [owner, ast.Constant(str(name)), *defaults] if self._load(
                "getattr"
            ) == a.existing(getattr, "getattr"):
                return self._attribute(owner, name, False) | self._evaluate_all(defaults)
            case function, _:
                callees = self._evaluate(function)
        names = tuple(each.value for each in arguments if _is_text(each))
        if len(names) == len(arguments) > 0 and callees == a.existing(attrgetter, "attrgetter"):
            return {a.getter(names)}  # type: ignore[arg-type]
        count = next((n for n, v in enumerate(arguments) if type(v) is ast.Starred), len(arguments))
        spread = a.items(self._evaluate_all(k.value for k in node.keywords if not k.arg)) - {VALUE}
        given = Arguments(
            tuple(map(self._evaluate, arguments[:count])),
            tuple((k.arg, self._evaluate(k.value)) for k in node.keywords if k.arg),
            frozenset(spread | self._evaluate_all(arguments[count:])),
        )
        a.where = self._code.co_filename, node.lineno
        return a.call(callees, given, node)


def _pair_up(targets: list[ast.expr], values: list[ast.expr]) -> bool:
    return len(targets) == len(values) and ast.Starred not in map(type, (*targets, *values))


def _is_text(expression: ast.expr) -> TypeGuard[ast.Constant]:
    return isinstance(expression, ast.Constant) and type(expression.value) is str


def _is_generic(node: Any) -> bool:
    cls = node.things[0]
    return isinstance(cls, type) and member_of(cls, "__class_getitem__") is not UNSET


def _may_be(node: Node, classes: tuple[type, ...]) -> bool:
    return not isinstance(node, Shared) or any(issubclass(type(t), classes) for t in node.things)


def _is_singleton(expression: ast.expr, nodes: Nodes) -> bool:
    """Whether it is an object that is never copied, or a marker whose copies can be traced."""
    if isinstance(expression, ast.Constant):
        return expression.value is None or expression.value is ... or type(expression.value) is bool
    is_builtin = isinstance(expression, ast.Name) and expression.id == "NotImplemented"
    things = [each.things[0] if isinstance(each, Shared) else None for each in nodes]
    return is_builtin or all(isinstance(t, (Enum, *CODE)) or type(t) is object for t in things)
