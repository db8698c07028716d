"""Compiles statements, and assignment to each kind of target.

Control flow is built from paths (see `paths`), and never from blocks directly. A statement that
jumps, such as `return`, `break` or `raise`, puts its path on a list and raises `Dead`. The
function, loop or `try` that owns the list later joins the paths on it, and goes on from there.

- The paths into a branch or a handler are joined first, so its code is written once for all.
- There is no unwinding, and there are no exception objects. An `except` clause is reached only from
  places where the compiler knows exactly which class Python would raise. Any other error is a side
  exit, and so is reading the name after `as` unless the exception's text is known.
- A side exit runs no `finally` clause, since the interpreter makes the whole call again.
- A statement that is not compiled ends only the paths that reach it.
"""

import ast
import operator
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from headrace._engine.effects.source import yields
from headrace._engine.native import types
from headrace._engine.native.compiler import (
    arithmetic,
    attributes,
    calls,
    expressions,
    iteration,
    lists,
    matching,
    special,
    subscripts,
    through_python,
)
from headrace._engine.native.compiler.context import Compiler, Frame
from headrace._engine.native.compiler.paths import Edge, Handler
from headrace._engine.native.compiler.through_python import UNUSED, Step, perform
from headrace._engine.native.compiler.values import (
    NO_ITEMS,
    NONE,
    Dead,
    Known,
    Local,
    NotCompilable,
    Scalar,
    Unusable,
    Value,
)
from headrace._engine.native.types import STR


def execute(c: Compiler, nodes: list[ast.stmt]) -> None:
    for node in nodes:
        expressions.locate(c, node)
        _note(c, node)
        _execute(c, node)


def _note(c: Compiler, node: ast.stmt) -> None:
    """Gather what `native.set_order` needs to know."""
    frame, places = _frame(c), c.env.places
    c.compiled_statements.add(node)
    names = c.names_of_sets.setdefault((frame.function.__code__.co_filename, frame.node), set())
    lists_ = (each for each in places.items() if type(each[0]) is int and type(each[1]) is Scalar)
    sets = {number for number, each in lists_ if set in types.classes_in(each.type_)}  # type: ignore[attr-defined]
    for name in frame.names if sets else ():
        if not sets.isdisjoint(c.objects_in(places.get((frame, name), NONE))):
            names.add(name)


def _frame(c: Compiler) -> Frame:
    assert c.frame
    return c.frame


def _execute(c: Compiler, node: ast.stmt) -> None:
    evaluate = partial(expressions.evaluate, c)
    match node:
        case ast.Expr(ast.Call() as value):
            expressions.call(c, value, is_used=False)
        case ast.Expr(value):
            evaluate(value)
        case ast.Assign(targets, value):
            result = evaluate(value)
            held = c.temporary(result) if len(targets) > 1 else None  # for the later targets
            for target in targets:
                assign(c, target, result)
            c.env.places.pop(held, None)
        case ast.AnnAssign(target, _, value) if value or isinstance(target, ast.Name):
            if value:
                assign(c, target, evaluate(value))
        case ast.AugAssign():
            _update(c, node)
        case ast.Return(value):
            c.send(_frame(c).returns, evaluate(value) if value else NONE)
        case ast.If(test, body, orelse):
            yes, no = expressions.test(c, test)
            c.join(_go_on(c, yes, body) + _go_on(c, no, orelse))
        case ast.For(target, items, body, orelse):
            iterable, broken = through_python.iterable(c, items, evaluate(items)), list[Edge]()

            def one_round(item: Value) -> None:
                assign(c, target, item)
                _loop_body(c, body, broken)

            ended = c.attempt(lambda: iteration.iterate(c, iterable, one_round))
            c.join(_go_on(c, ended, orelse) + broken)
        case ast.While():
            _while(c, node)
        case ast.Break() | ast.Continue():
            c.send(_frame(c).loops[-1][isinstance(node, ast.Continue)])
        case ast.Try(finalbody=[]):
            _try(c, node)
        case ast.Try():
            _try_finally(c, node)
        case ast.Raise(ast.expr() as error, None):
            c.fail(*_raised(c, error))
        case ast.Raise():
            c.give_up("raises an exception")
        case ast.Assert(test, message):
            if __debug__:
                yes, no = expressions.test(c, test)
                c.run_all(no, lambda _: c.give_up("fails") if message else c.fail(AssertionError))
                c.join(yes)
        case ast.Match(subject, cases):
            _match(c, evaluate(subject), cases)
        case ast.FunctionDef(name, decorator_list=[]):
            expressions.store_name(c, name, calls.closure(c, node))
        case ast.Delete([ast.Subscript(_, ast.Slice(step=None)) as target]):
            assign(c, target, NO_ITEMS)
        case ast.Delete([ast.Subscript(container, index) as target]):
            step = Step(target, operator.delitem, UNUSED, is_store=True)
            perform(c, step, [evaluate(container), evaluate(index)], partial(subscripts.delete, c))
        case ast.Import() | ast.ImportFrom(level=0):
            _import(c, node)
        case ast.Pass() | ast.Nonlocal():
            pass
        case ast.Global(names):
            if set(names) & expressions.inherited_names(_frame(c)):
                raise NotCompilable("declares a global that hides a variable")
        case _:
            raise NotCompilable(f"has a `{ast.unparse(node).split()[0].rstrip(':')}` statement")


def _go_on(c: Compiler, edges: list[Edge], nodes: list[ast.stmt]) -> list[Edge]:
    return c.together(edges, lambda: execute(c, nodes))


def assign(c: Compiler, target: ast.expr, value: Value) -> None:
    match target:
        case ast.Name(name):
            expressions.store_name(c, name, value)
        case ast.Attribute(owner):
            _store_attribute(c, target, expressions.evaluate(c, owner), value)
        case ast.Subscript(container, index) if not isinstance(index, ast.Slice):
            whole, key = expressions.evaluate_all(c, [container, index])
            _store_item(c, target, whole, key, value)
        case ast.Subscript(container, ast.Slice(lower, upper, None)):
            parts = [expressions.evaluate(c, n) if n else NONE for n in (container, lower, upper)]
            c.split_all([*parts, value], partial(lists.replace_slice, c))
        case ast.Tuple(targets) | ast.List(targets):
            star = next((n for n, t in enumerate(targets) if isinstance(t, ast.Starred)), None)
            for each, item in zip(
                targets, iteration.unpack(c, value, len(targets), star), strict=True
            ):
                assign(c, each.value if isinstance(each, ast.Starred) else each, item)
        case _:
            raise NotCompilable("assigns to a slice with a step")


def _store_attribute(c: Compiler, target: ast.Attribute, owner: Value, value: Value) -> None:
    name = expressions.mangled(c, target.attr)
    step = Step(target, setattr, UNUSED, is_store=True)
    perform(c, step, [owner, Known(name), value], lambda o, _, v: attributes.store(c, o, name, v))


def _store_item(
    c: Compiler, target: ast.expr, whole: Value, key: Value, value: Value, is_there: bool = False
) -> None:
    step = Step(target, operator.setitem, UNUSED, is_store=True)
    perform(c, step, [whole, key, value], partial(subscripts.store, c, is_there=is_there))


def _update(c: Compiler, node: ast.AugAssign) -> None:
    def updated(old: Value) -> Value:
        return arithmetic.in_place(c, node.op, old, expressions.evaluate(c, node.value))

    match node.target:
        case ast.Name(name):
            expressions.store_name(c, name, updated(expressions.load_name(c, name)))
        case ast.Attribute(holder) as target:
            owner = expressions.evaluate(c, holder)
            _store_attribute(
                c, target, owner, updated(expressions.load_attribute(c, target, owner))
            )
        case ast.Subscript(holder, key) as item:
            container, index = expressions.evaluate_all(c, [holder, key])
            value = updated(expressions.load_item(c, item, container, index))
            _store_item(c, item, container, index, value, is_there=True)


def _loop_body(c: Compiler, body: list[ast.stmt], broken: list[Edge]) -> None:
    """Compile one round. Paths that `continue` join its end, and those that `break` are left."""
    loops, continued = _frame(c).loops, list[Edge]()
    loops.append((broken, continued))
    ended = c.attempt(lambda: execute(c, body))
    loops.pop()
    c.join(ended + continued)


def _while(c: Compiler, node: ast.While) -> None:
    broken, ended = list[Edge](), list[Edge]()

    def one_round() -> None:
        yes, no = expressions.test(c, node.test)
        ended.extend(no)
        c.join(yes)
        _loop_body(c, node.body, broken)

    c.loop(one_round)
    c.join(_go_on(c, ended, node.orelse) + broken)


def _try(c: Compiler, node: ast.Try) -> None:
    """Compile the body, then the `else` clause and each handler, and join the ends of those."""
    handlers = [Handler(_caught(c, each.type), []) for each in node.handlers]
    if any(issubclass(GeneratorExit, each.classes) for each in handlers):
        _refuse_if_closable(c, node)
    with c.inside(c.frame, (*handlers, *c.handlers)):
        ended = c.attempt(lambda: execute(c, node.body))
    ended = _go_on(c, ended, node.orelse)
    for clause, handler in zip(node.handlers, handlers, strict=True):
        with _handling(c):
            for cls, edges in _by_exception(clause, handler.edges).items():
                ended += c.run_all(_joined(c, edges), partial(_handle, c, clause, cls))
    c.join(ended)


def _by_exception(clause: ast.ExceptHandler, edges: list[Edge]) -> dict[type | None, list[Edge]]:
    """Group the paths into a clause by their exception's class, each with the exception's text.

    The class is None where the text is not known, and for a clause that never reads it.
    """
    is_read = any(isinstance(n, ast.Name) and n.id == clause.name for n in ast.walk(clause))
    groups: dict[type | None, list[Edge]] = {}
    for edge in edges:
        error = edge.value if is_read and isinstance(edge.value, Local) else None
        groups.setdefault(error.cls if error else None, []).append(
            edge._replace(value=error.contents if error else NONE)
        )
    return groups


def _joined(c: Compiler, edges: list[Edge]) -> list[Edge]:
    with suppress(Dead):
        return [c.leave(c.join(edges))]
    return []


def _handle(c: Compiler, clause: ast.ExceptHandler, cls: type | None, text: Value) -> None:
    unread = Unusable("reads an exception")
    if clause.name:
        c.env.places[c.frame, clause.name] = Local(cls, text) if cls else unread
    execute(c, clause.body)
    if clause.name:
        c.env.places[c.frame, clause.name] = unread


@contextmanager
def _handling(c: Compiler, is_handling: bool = True) -> Iterator[None]:
    before, c.is_handling = c.is_handling, c.is_handling or is_handling
    try:
        yield
    finally:
        c.is_handling = before


def _refuse_if_closable(c: Compiler, node: ast.Try) -> None:
    """Refuse a `yield` inside this `try`, unless the engine itself consumes the generator.

    Python closes a generator that is dropped halfway, which runs such a statement's clauses.
    Compiled code cannot do that, but the engine never drops a generator.
    """
    if _frame(c).caller and yields(node):
        raise NotCompilable("yields inside a `try` that would notice the generator being closed")


def _try_finally(c: Compiler, node: ast.Try) -> None:
    """Write a copy of the `finally` clause for each way out of the statement.

    While the body is compiled, new lists catch its paths to `return`, `break`, `continue` and each
    outer handler. The paths of each list are joined, run the clause, and go on to their real
    target. An error that nothing catches takes a side exit instead.
    """
    _refuse_if_closable(c, node)
    frame, handlers = _frame(c), tuple(Handler(each.classes, []) for each in c.handlers)
    returns, loops = frame.returns, frame.loops
    frame.returns, frame.loops = [], [([], []) for _ in loops[-1:]]
    with c.inside(frame, handlers):
        ended = c.attempt(lambda: _try(c, node))
    diverted = [(frame.returns, returns)]
    diverted += zip(frame.loops[-1], loops[-1], strict=True) if loops else ()
    diverted += [(own.edges, each.edges) for own, each in zip(handlers, c.handlers, strict=True)]
    frame.returns, frame.loops = returns, loops

    def finish(target: list[Edge], value: Value) -> None:
        execute(c, node.finalbody)
        c.send(target, value)

    for edges, target in diverted:
        with suppress(Dead), _handling(c, any(target is each.edges for each in c.handlers)):
            value = c.join(edges)
            c.run(c.leave(value), partial(finish, target))
    c.join(_go_on(c, ended, node.finalbody))


def _caught(c: Compiler, node: ast.expr | None) -> tuple[type, ...]:
    if node is None:
        return (BaseException,)
    parts = node.elts if isinstance(node, ast.Tuple) else [node]
    things = [c.known(each) for each in expressions.evaluate_all(c, parts)]
    classes = [cls for each in things for cls in (each if type(each) is tuple else [each])]
    if not all(type(cls) is type and issubclass(cls, BaseException) for cls in classes):
        raise NotCompilable("catches something that is no exception")
    return tuple(classes)


def _raised(c: Compiler, node: ast.expr) -> tuple[type[BaseException], Value | None]:
    """The exception's class, and its text if that is known."""
    is_call = isinstance(node, ast.Call) and not node.keywords
    error, *given = expressions.evaluate_all(c, [node.func, *node.args] if is_call else [node])  # type: ignore[attr-defined]
    cls = error.thing if isinstance(error, Known) else None
    # One with a constructor of its own might do anything, and StopIteration changes in a generator.
    if type(cls) is type and issubclass(cls, Exception) and not issubclass(cls, StopIteration):
        own = [base for base in cls.__mro__ if base.__module__ != "builtins"]
        is_plain = not any("__init__" in vars(base) or "__new__" in vars(base) for base in own)
        if is_plain and not issubclass(cls, (OSError, UnicodeError, SyntaxError, ExceptionGroup)):
            has_text = len(given) == 1 and _is_text(c, given[0])
            is_shown = special.find(c, cls.__mro__, "__str__")[0] is BaseException.__str__
            return cls, given[0] if has_text and is_shown else None
    c.give_up("raises an exception")


def _is_text(c: Compiler, value: Value) -> bool:
    return (
        isinstance(value, (Known, Scalar))
        and getattr(value, "type_", STR) is STR
        and c.class_of(value) is str
    )


def _import(c: Compiler, node: ast.Import | ast.ImportFrom) -> None:
    """Compile the import of a module that is loaded already, which is just a look-up."""
    for alias in node.names:
        module = getattr(node, "module", None) or alias.name
        if module not in sys.modules:
            raise NotCompilable(f"imports {module}")
        value: Value = Known(sys.modules[module])
        if isinstance(node, ast.ImportFrom):
            value = attributes.load(c, value, alias.name)
        elif not alias.asname:
            value = Known(sys.modules[module.partition(".")[0]])
        expressions.store_name(c, alias.asname or alias.name.partition(".")[0], value)


def _match(c: Compiler, subject: Value, cases: list[ast.match_case]) -> None:
    """Try the cases in order. The paths on which a pattern or a guard fails go to the next case."""

    def one_case(case: ast.match_case, failed: list[Edge]) -> None:
        matching.fit(c, subject, case.pattern, failed)
        if case.guard:
            yes, no = expressions.test(c, case.guard)
            failed += no
            c.join(yes)
        execute(c, case.body)

    ended, waiting = list[Edge](), [c.leave()]
    for case in cases:
        before, waiting = waiting, []
        ended += c.together(before, partial(one_case, case, waiting))
    c.join(ended + waiting)
