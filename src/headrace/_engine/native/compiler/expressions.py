"""Compiles expressions, and the variables that they read.

`evaluate` writes an expression's code on the present path, and returns its value. `test` is for
conditions. It returns the paths on which the expression is true and those on which it is false, so
`and`, `or` and `not` become branches, and each path keeps what the test has shown about a type.

- Operands are evaluated once and in Python's order, since any of them may raise or have an effect.
- A local variable is a place in the path's `Env`. A global, or a variable of a closure that was
  made outside the call, is taken for a constant. It must be read through `c.assumptions`, so that a
  change to it stops the compiled code. Assigning to one is a side exit.
- An operation that the compiler may not know goes through `perform`, which can hand it to Python.
- A comprehension is compiled as a generator that is given to `list`, `set` or `dict`. As in Python,
  its first iterable is evaluated at once, and the rest only when its items are needed.
"""

import ast
import builtins
import operator
from collections.abc import Callable, Sequence
from functools import partial
from types import GeneratorType

from headrace._engine.effects import source
from headrace._engine.effects.classes import UNSET, is_engine, is_library
from headrace._engine.effects.source import Definition, assigned_in
from headrace._engine.native import types
from headrace._engine.native.backend.ir import Flag
from headrace._engine.native.compiler import (
    arithmetic,
    attributes,
    calls,
    comparison,
    dicts,
    formatting,
    iteration,
    iterators,
    lists,
    logs,
    sets,
    statements,
    subscripts,
)
from headrace._engine.native.compiler.binding import maybe_unset
from headrace._engine.native.compiler.context import Compiler, Frame
from headrace._engine.native.compiler.paths import Edge
from headrace._engine.native.compiler.through_python import UNUSED, Step, is_own, iterable, perform
from headrace._engine.native.compiler.values import (
    NONE,
    Consumer,
    Dead,
    Items,
    Known,
    Lazy,
    NotCompilable,
    Value,
)
from headrace._engine.native.python_calls.instrumenting import TRUTH

Verdict = tuple[list[Edge], list[Edge]]
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_MAX_OPTIONAL_KEYWORDS = 4
_LOG_OPTIONS = "exc_info", "extra", "stack_info", "stacklevel"


def locate(c: Compiler, node: ast.stmt | ast.expr) -> None:
    """Note the line for side exits. In the engine's or a library's code, the caller's stays."""
    assert c.frame
    if not (is_engine(c.frame.function) or is_library(c.frame.function)) or not c.where[0]:
        c.where = c.frame.function.__code__.co_filename, node.lineno


def inherited_names(frame: Frame) -> set[str]:
    return set() if frame.parent is None else {*frame.parent.names, *inherited_names(frame.parent)}


def _owner(c: Compiler, name: str) -> Frame | None:
    frame = c.frame
    while frame and name not in frame.names:
        frame = frame.parent
    return frame


def mangled(c: Compiler, name: str) -> str:
    if not (found := source.mangled(c.frame.function.__code__, name) if c.frame else name):
        raise NotCompilable(f"uses the private name {name}")
    return found


def load_name(c: Compiler, name: str) -> Value:
    assert c.frame
    if frame := _owner(c, name):
        if (frame, name) not in c.env.places:
            raise NotCompilable(f"reads {name}, which not every path has set")
        c.reads.add((frame, name))
        value = c.env.places[frame, name]
        if isinstance(frame.node, Definition) and name in maybe_unset(frame.node):
            present, lacking = dicts.presence(c, value)
            c.run_all(lacking, lambda _: c.give_up(f"reads {name} before it is set"))
            c.join(present)
        return value
    function = c.frame.function
    if name in (free := function.__code__.co_freevars):
        thing = c.assumptions.cell((function.__closure__ or ())[free.index(name)], name)
    elif is_engine(function):  # nothing assigns to the engine's globals, so they need no check
        thing = function.__globals__.get(name, vars(builtins).get(name, UNSET))
    else:
        for namespace in (function.__globals__, vars(builtins)):
            if (thing := c.assumptions.entry(namespace, namespace, mangled(c, name))) is not UNSET:
                break
    if thing is UNSET:
        raise NotCompilable(f"reads {name}, which is not defined")
    return Known(thing)


def store_name(c: Compiler, name: str, value: Value) -> None:
    if not (frame := _owner(c, name)):
        raise NotCompilable(f"assigns {name}, which outlives the call")
    c.env.places[frame, name] = value


def evaluate_all(c: Compiler, nodes: Sequence[ast.expr]) -> list[Value]:
    values: list[Value] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            values += iteration.fixed_items(c, evaluate(c, node.value))
        else:
            values.append(evaluate(c, node))
    return values


def evaluate(c: Compiler, node: ast.expr) -> Value:
    c.b.spend()
    match node:
        case ast.Constant(constant):
            return Known(constant)
        case ast.Name(name):
            return load_name(c, name)
        case ast.Attribute(owner):
            return load_attribute(c, node, evaluate(c, owner))
        case ast.Subscript(container, ast.Slice(lower, upper, step)):
            sequence = evaluate(c, container)
            bounds = [evaluate(c, each) if each else NONE for each in (lower, upper, step)]
            return subscripts.load_slice(c, sequence, *bounds)
        case ast.Subscript(container, index):
            return load_item(c, node, evaluate(c, container), evaluate(c, index))
        case ast.Call():
            return call(c, node)
        case ast.BinOp(left, symbol, right):
            real, operands = arithmetic.OPERATORS[type(symbol)][1], evaluate_all(c, [left, right])
            return perform(c, Step(node, real), operands, partial(arithmetic.binary, c, symbol))
        case ast.Compare(left, [relation], [right]):
            return _compare(c, node, relation, evaluate(c, left), _compared(c, relation, right))
        case ast.UnaryOp(ast.Not()) | ast.Compare():
            yes, no = test(c, node)
            return c.join(
                c.run_all(yes, lambda _: Known(True)) + c.run_all(no, lambda _: Known(False))
            )
        case ast.UnaryOp(sign, operand):
            return arithmetic.unary(c, sign, evaluate(c, operand))
        case ast.BoolOp(connective, [first, *rest]):
            yes, no = _truth(c, first, evaluate(c, first))
            decided, open_paths = (no, yes) if isinstance(connective, ast.And) else (yes, no)
            others = ast.BoolOp(connective, rest) if len(rest) > 1 else rest[0]
            return c.join(decided + _go_on(c, open_paths, others))
        case ast.IfExp(condition, then, otherwise):
            yes, no = test(c, condition)
            return c.join(_go_on(c, yes, then) + _go_on(c, no, otherwise))
        case ast.Tuple(items):
            return Items(types.TUPLE, tuple(evaluate_all(c, items)))
        case ast.List(items):
            return _list(c, items)
        case ast.Dict(keys, values):
            return _dict(c, keys, values)
        case ast.JoinedStr(parts):
            return formatting.concatenate(c, evaluate_all(c, parts))
        case ast.FormattedValue():
            return _formatted(c, node)
        case ast.NamedExpr(ast.Name(name), inner):
            store_name(c, name, value := evaluate(c, inner))
            return value
        case ast.Lambda():
            return calls.closure(c, node)
        case ast.Set(items):
            return sets.display(c, Items(types.TUPLE, tuple(evaluate_all(c, items))))
        case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            return _comprehension(c, node)
        case ast.Yield(yielded):
            _yielder(c)(evaluate(c, yielded) if yielded else NONE)
            return NONE
        case ast.YieldFrom(yielded):
            iteration.iterate(c, evaluate(c, yielded), _yielder(c))
            return calls.GENERATOR_RESULT
    raise NotCompilable(f"has `{ast.unparse(node)}`")


def load_attribute(
    c: Compiler, node: ast.Attribute, owner: Value, is_callee: bool = False
) -> Value:
    name = mangled(c, node.attr)
    step = Step(node, getattr, is_callee=is_callee)
    return perform(c, step, [owner, Known(name)], lambda each, _: attributes.load(c, each, name))


def load_item(c: Compiler, node: ast.Subscript, container: Value, index: Value) -> Value:
    return perform(c, Step(node, operator.getitem), [container, index], partial(subscripts.load, c))


def call(c: Compiler, node: ast.Call, is_used: bool = True) -> Value:
    if isinstance(node.func, ast.Attribute):
        callee = load_attribute(c, node.func, evaluate(c, node.func.value), is_callee=True)
    else:
        callee = evaluate(c, node.func)
    if node.args and logs.is_off(c, callee):
        return _ignore(c, node.args, node.keywords)
    if callee == Known(zip) and [*map(type, node.args)] == [ast.Starred]:
        rows = evaluate(c, node.args[0].value)  # type: ignore[attr-defined]
        return c.split(rows, partial(iterators.transposed, c, _keywords(c, node.keywords)))
    values = _arguments(c, callee, node.args, len(node.keywords))
    named = _keywords(c, node.keywords)
    locate(c, node)
    return _call_with_present(c, node, callee, values, named, is_used)


def _call_with_present(
    c: Compiler,
    node: ast.Call,
    callee: Value,
    values: list[Value],
    named: dict[str, Value],
    is_used: bool,
) -> Value:
    """A key that `**` spreads out may be missing. The call is written with it, and without."""
    if optional := [name for name, value in named.items() if dicts.may_lack(c, value)]:
        if len(optional) > _MAX_OPTIONAL_KEYWORDS:
            raise NotCompilable("spreads out a dict whose keys vary")
        present, lacking = dicts.presence(c, named[optional[0]])
        others = {name: value for name, value in named.items() if name != optional[0]}
        write = partial(_call_with_present, c, node, callee, values, is_used=is_used)
        return c.join(
            c.together(present, partial(write, named)) + c.together(lacking, partial(write, others))
        )

    def natively(function: Value, *given: Value) -> Value:
        keywords = dict(zip(named, given[len(values) :], strict=True))
        return calls.call(c, function, list(given[: len(values)]), keywords)

    step = Step(node, operator.call, None if is_used else UNUSED, names=tuple(named))
    return perform(c, step, [callee, *values, *named.values()], natively)


def _compare(c: Compiler, node: ast.expr, relation: ast.cmpop, left: Value, right: Value) -> Value:
    if isinstance(relation, (ast.Is, ast.IsNot)):
        return comparison.compare(c, relation, left, right)
    if not isinstance(relation, (ast.In, ast.NotIn)):
        step = Step(node, comparison.FUNCTIONS[type(relation)])
        return perform(c, step, [left, right], partial(comparison.compare, c, relation))
    step = Step(node, operator.contains, types.BOOL)
    is_in = perform(c, step, [right, left], partial(comparison.contains, c))
    return is_in if isinstance(relation, ast.In) else comparison.negated(c, is_in)


def _truth(c: Compiler, node: ast.expr, value: Value) -> Verdict:
    """Like `comparison.truth`, but also for a value that only Python may be able to test."""

    def decide(each: Value) -> Flag:
        step = Step(node, bool, types.BOOL, TRUTH)
        return comparison.flag_of(c, perform(c, step, [each], partial(c.call, Known(bool))))

    is_real = hasattr(node, "lineno")  # the rest of an `and` or an `or` is not
    return comparison.truth(
        c, value, lambda each: decide(each) if is_real and is_own(c, each) else None
    )


def _formatted(c: Compiler, node: ast.FormattedValue) -> Value:
    value, role = evaluate(c, node.value), str(node.conversion)
    if node.conversion >= 0:
        letter = chr(node.conversion)
        step = Step(node.value, str if letter == "s" else repr, types.STR, role)
        convert = partial(formatting.converted, c, conversion=letter)
        value = convert(value) if letter == "a" else perform(c, step, [value], convert)
    spec = evaluate(c, node.format_spec) if node.format_spec else Known("")
    step = Step(node.value, format, types.STR, role)
    return perform(c, step, [value, spec], partial(formatting.formatted, c))


def _ignore(c: Compiler, arguments: list[ast.expr], keywords: list[ast.keyword]) -> Value:
    """Compile the arguments of a disabled log call, keeping only what may raise or has effects."""

    def ignore(nodes: Sequence[ast.expr]) -> None:
        for node in nodes:
            if isinstance(node, ast.JoinedStr):
                ignore(node.values)
            elif source.yields(node):
                evaluate_all(c, [node])
            else:
                c.unless_idle(partial(evaluate_all, c, [node]))

    if isinstance(arguments[0], ast.Starred) or not all(
        each.arg in _LOG_OPTIONS for each in keywords
    ):
        raise NotCompilable("has a log call with unusual arguments")
    ignore([*arguments, *(each.value for each in keywords)])
    return NONE


def _yielder(c: Compiler) -> Consumer:
    assert c.frame and c.frame.on_yield
    return c.frame.on_yield


def _compared(c: Compiler, relation: ast.cmpop, node: ast.expr) -> Value:
    if isinstance(node, ast.Set) and isinstance(relation, (ast.In, ast.NotIn)):
        items = tuple(evaluate_all(c, node.elts))
        things = [each.thing for each in items if isinstance(each, Known)]
        if len(things) == len(items) and all(map(dicts.is_plain_key, things)):
            return Known(frozenset(things))
        return sets.display(c, Items(types.TUPLE, items))
    return evaluate(c, node)


def _go_on(c: Compiler, edges: list[Edge], node: ast.expr) -> list[Edge]:
    return c.together(edges, lambda: evaluate(c, node))


def test(c: Compiler, node: ast.expr) -> Verdict:
    """Return the paths on which the expression is true, and those on which it is false."""
    match node:
        case ast.UnaryOp(ast.Not(), operand):
            return test(c, operand)[::-1]
        case ast.BoolOp(connective, [first, *rest]):
            others = ast.BoolOp(connective, rest) if len(rest) > 1 else rest[0]
            is_and = isinstance(connective, ast.And)
            return _then(c, test(c, first), is_and, lambda: test(c, others))
        case ast.Compare(left, [_, _, *_] as comparisons, rights):
            return _chain(c, evaluate(c, left), comparisons, rights)
    return _without_values(_truth(c, node, evaluate(c, node)))


def _without_values(verdict: Verdict) -> Verdict:
    yes, no = ([edge._replace(value=NONE) for edge in edges] for edges in verdict)
    return yes, no


def _then(c: Compiler, first: Verdict, is_and: bool, second: Callable[[], Verdict]) -> Verdict:
    """Short-circuit `and` or `or`: compile `second` once, for the paths `first` leaves open."""
    verdict: Verdict = ([], first[1]) if is_and else (first[0], [])

    def decide() -> None:
        for edges, more in zip(verdict, second(), strict=True):
            edges += more
        raise Dead

    c.together(first[0] if is_and else first[1], decide)
    return verdict


def _chain(
    c: Compiler, left: Value, comparisons: list[ast.cmpop], rights: list[ast.expr]
) -> Verdict:
    right = evaluate(c, rights[0])
    verdict = _without_values(
        comparison.truth(c, comparison.compare(c, comparisons[0], left, right))
    )
    if len(rights) == 1:
        return verdict
    return _then(c, verdict, True, lambda: _chain(c, right, comparisons[1:], rights[1:]))


def _arguments(c: Compiler, callee: Value, nodes: list[ast.expr], named: int) -> list[Value]:
    """Evaluate positional arguments. A final `*items` is expected to fill the other parameters."""
    if not (nodes and isinstance(last := nodes[-1], ast.Starred)):
        return evaluate_all(c, nodes)
    values, count = evaluate_all(c, nodes[:-1]), calls.parameter_count(callee)
    wanted = None if count is None else max(count - len(values) - named, 0)
    return [*values, *iteration.fixed_items(c, evaluate(c, last.value), wanted)]


def _keywords(c: Compiler, keywords: list[ast.keyword]) -> dict[str, Value]:
    named: dict[str, Value] = {}
    for keyword in keywords:
        value = evaluate(c, keyword.value)
        more = {keyword.arg: value} if keyword.arg else dicts.entries_of(c, value)
        if named.keys() & more.keys():
            raise NotCompilable("gives an argument twice")
        named |= more
    return named


def _list(c: Compiler, nodes: list[ast.expr]) -> Value:
    result = c.a_list(())
    for node in nodes:
        if isinstance(node, ast.Starred):
            lists.extend(c, result, evaluate(c, node.value))
        else:
            lists.append(c, result, evaluate(c, node))
    return result


def _dict(c: Compiler, keys: list[ast.expr | None], values: list[ast.expr]) -> Value:
    result = dicts.empty(c)
    for key, value in zip(keys, values, strict=True):
        if key:
            dicts.store(c, result, evaluate(c, key), evaluate(c, value))
        else:
            dicts.merge(c, result, evaluate(c, value))
    return result


def _iterable(c: Compiler, node: ast.expr) -> Value:
    return iterable(c, node, evaluate(c, node))


def _comprehension(c: Compiler, node: Comprehension) -> Value:
    """Write a loop for each `for` clause, one inside another. A false `if` ends its round."""
    outer = c.frame
    assert outer
    first = _iterable(c, node.generators[0].iter)
    names = frozenset().union(*(assigned_in(each.target) for each in node.generators))
    element = ast.Tuple([node.key, node.value]) if isinstance(node, ast.DictComp) else node.elt

    def run(consumer: Consumer) -> None:
        frame = Frame(outer.function, node, names, outer, c.frame)
        user = c.frame

        def clause(depth: int, item: Value) -> None:
            generator, skipped = node.generators[depth], list[Edge]()

            def passed() -> None:
                with c.inside(frame):
                    statements.assign(c, generator.target, item)
                    for condition in generator.ifs:
                        yes, no = test(c, condition)
                        skipped.extend(no)
                        c.join(yes)
                    if depth + 1 < len(node.generators):
                        inner = _iterable(c, node.generators[depth + 1].iter)
                        iteration.iterate(c, inner, lambda each: clause(depth + 1, each))
                        return
                    value = evaluate(c, element)
                with c.inside(user):
                    consumer(value)

            c.join(c.attempt(passed) + skipped)

        iteration.iterate(c, first, lambda item: clause(0, item))

    generator = c.new_object(Lazy(GeneratorType, run))
    if isinstance(node, ast.GeneratorExp):
        first = c.split(first, lambda each: iteration.for_later(c, each))
        return generator
    cls = {ast.ListComp: list, ast.SetComp: set}.get(type(node), dict)
    return c.call(Known(cls), generator)
