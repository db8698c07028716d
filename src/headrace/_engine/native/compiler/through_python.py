"""Operations that the compiler does not know, which compiled code does through Python.

`python_calls` explains how each is done only once. This module decides which may be done at all,
and writes the code. Every operation is first compiled in the usual way. Only if no path survives
that, its code is taken back and it goes through Python. It then needs all of the following:

- The interpreter has been seen to do it, so the types of its results are known.
- It cannot reach keyed state or anything else that compiled code keeps in its own way.
- If it shows outside the operator, no later operator's effects must stay in order with it.

Constants and opaque objects are passed as they are, and other values as copies. A copy of a mutable
object that the function can still reach is *lent*, and must not come apart from its original:

- If the operation has changed it, the call takes a side exit, whose replay makes the same change.
- An operation may keep it only if the effect analysis shows that nothing will change the original.
  Unknown code that turns out to keep it anyway leads to a side exit, whose replay swaps the
  original in. From the next plan on, that operation is a side exit.
"""

import ast
from collections.abc import Callable, Sequence
from enum import EnumType
from functools import partial
from types import FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any, NamedTuple

from headrace._engine.effects.analysis import analyse
from headrace._engine.effects.classes import UNSET, is_engine, is_library, member_of, package_of
from headrace._engine.effects.nodes import CODE, within
from headrace._engine.effects.operations import Conduct, is_engines_class, is_engines_own
from headrace._engine.effects.source import is_installed
from headrace._engine.native import types
from headrace._engine.native.backend.ir import Builder, Word
from headrace._engine.native.compiler import dicts
from headrace._engine.native.compiler.context import Compiler, Frame, Pending
from headrace._engine.native.compiler.paths import Edge
from headrace._engine.native.compiler.values import (
    NONE,
    NOTHING,
    Choice,
    Consumer,
    Dead,
    Invocable,
    Known,
    Lazy,
    NotCompilable,
    Scalar,
    Value,
    is_immutable,
)
from headrace._engine.native.descriptors import descriptor
from headrace._engine.native.library import objects, python_calls
from headrace._engine.native.library.python_calls import IS_KEPT, IS_SHARED, OPERANDS, OUTCOME
from headrace._engine.native.python_calls import instrumenting
from headrace._engine.native.python_calls.instrumenting import ITEM, ITERATOR, VALUE
from headrace._engine.native.python_calls.profile import Operation
from headrace._engine.native.python_calls.replay import HOOKS, Log, Use
from headrace._engine.native.types import NEVER, OPAQUE, NoNativeType, Type

Native = Callable[..., Value | None]

UNUSED = types.NONE
"""As the type of a result, says that nothing reads it."""
_NEED_THE_EXCEPTION = {"exc_info", "stack_info", "exception"}


class Step(NamedTuple):
    """How Python does one operation. Its first operand is the subject that the hooks see."""

    node: ast.expr
    function: Callable[..., Any]
    result: Type | None = None
    """None if only the profile can tell."""
    role: str = VALUE
    names: tuple[str, ...] = ()
    """Those of a call's keyword arguments, which come last."""
    is_store: bool = False
    is_callee: bool = False
    """Whether its result is only called, and so can stay opaque."""


class _Committing(Pending):
    def __init__(self, log: Log) -> None:
        self._log = log

    def write_commit(self, b: Builder) -> None:
        b.call(python_calls.forget, self._log.words.address)

    def flush(self) -> None:
        self._log.flush()


def _is_opaque(c: Compiler, value: Value) -> bool:
    if isinstance(value, Choice):
        return any(_is_opaque(c, each) for _, each in c.options(value))
    return isinstance(value, Scalar) and value.type_ is OPAQUE


def is_own(c: Compiler, value: Value) -> bool:
    """Whether it is a Python object that an operation must get as it is."""
    return _is_opaque(c, value) or (isinstance(value, Known) and not is_immutable(value.thing))


def perform(c: Compiler, step: Step, operands: Sequence[Value], native: Native) -> Value:
    """`native` compiles the operation for some operands, or fails to."""
    operands = [c.narrowed(each) if isinstance(each, Choice) else each for each in operands]
    is_open = step.role == VALUE and isinstance(step.node, (ast.Call, ast.Attribute))
    if not (c.assumptions.log and (is_open or any(is_own(c, each) for each in operands))):
        return native(*operands) or NONE
    for place, each in enumerate(operands):
        if isinstance(each, Choice) and _is_opaque(c, each):
            before, after = operands[:place], operands[place + 1 :]
            return c.split(each, lambda one: perform(c, step, [*before, one, *after], native))  # noqa: B023
    return _first_natively(c, step, operands, native)


def _first_natively(c: Compiler, step: Step, operands: list[Value], native: Native) -> Value:
    if _gives_unusual_atoms(c, step) and (usual := _operation_if_allowed(c, step, operands)):
        return _write(c, step, usual, operands)
    start = c.checkpoint()
    callee = getattr(operands[0], "thing", None)
    function = getattr(callee, "__func__", callee) if type(callee) is MethodType else callee
    is_all_or_nothing = type(function) is FunctionType and _is_foreign(c, function)
    is_all_or_nothing |= isinstance(operands[0], Invocable) and is_own(
        c, operands[0].receiver or NONE
    )
    failure: Exception | None = None
    try:
        result = native(*operands) or NONE
        if not is_all_or_nothing or c.refusals == start.refusals:
            return result
    except (NotCompilable, NoNativeType) as error:
        failure = error
    except Dead as error:
        if c.refusals == start.refusals:
            raise
        failure = error
    reached, c.env = c.env, start.env
    operation = _operation_if_allowed(c, step, operands)
    c.env = reached
    if operation and operation.is_seen:
        c.take_back(start)
        return _write(c, step, operation, operands)
    if operation and failure:
        c.note_unseen(failure)
    if failure:
        raise failure
    return result


def _gives_unusual_atoms(c: Compiler, step: Step) -> bool:
    """Whether it mostly gives what compiled code cannot hold, such as an integer of 128 bits."""
    if not (c.frame and c.assumptions.log and isinstance(step.node, ast.Call)):
        return False
    seen = c.assumptions.log.profile.get(instrumenting.key_of(_file_of(c), step.node, step.role))
    return bool(seen and seen.result is NEVER and any(cls in types.ATOMS for cls in seen.opaque))


def iterable(c: Compiler, node: ast.expr, value: Value) -> Value:
    """What a loop goes through. Python gives the items of an object that only it can go through."""

    def as_it_is(each: Value) -> Value:
        cls = c.class_of(each)  # which refuses an opaque object
        if isinstance(each, Known) and cls in (list, dict, set):
            c.assumptions.private(each.thing)
        elif is_library(cls) and cls not in (tuple, frozenset, EnumType) and is_own(c, each):
            raise NotCompilable(f"goes through a {cls.__name__}")
        return each

    def through(each: Value) -> Value:
        iterator = perform(c, Step(node, iter, role=ITERATOR, is_callee=True), [each], as_it_is)
        frame = c.frame
        return (
            Lazy(GeneratorType, partial(_each_item, c, frame, node, iterator))
            if _is_opaque(c, iterator)
            else each
        )

    return (
        through(value)
        if is_own(c, value := c.narrowed(value)) and not isinstance(value, Choice)
        else value
    )


def _each_item(
    c: Compiler, frame: Frame | None, node: ast.expr, iterator: Value, use: Consumer
) -> None:
    ended: list[Edge] = []

    def refuse(*_: Value) -> Value:
        raise NotCompilable("goes through an object from Python")

    def one_round() -> None:
        with c.inside(frame):
            item = perform(c, Step(node, next, role=ITEM), [iterator, NOTHING], refuse)
        present, lacking = dicts.presence(c, item)
        ended.extend(lacking)
        c.join(present)
        use(item)

    c.loop(one_round)
    c.join(ended)


# What may go through Python


def _is_foreign(c: Compiler, function: FunctionType) -> bool:
    """Whether it belongs to an installed package other than the job's own and headrace."""
    is_ours = function in c.assumptions.own.functions or package_of(function).startswith("headrace")
    return is_installed(function) and not is_ours


def _file_of(c: Compiler) -> str:
    assert c.frame
    return c.frame.function.__code__.co_filename


def _operation_if_allowed(c: Compiler, step: Step, operands: list[Value]) -> Operation | None:
    log, frame = c.assumptions.log, c.frame
    if not (log and frame and c.is_in_call and c.may_call_python):
        return None
    if _is_foreign(c, frame.function) or is_engine(frame.function):
        return None  # the call of that function goes through Python as a whole
    made: Any = getattr(operands[0], "thing", None)
    if issubclass(type(made), type) and member_of(made, "__del__") is not UNSET:
        return None  # the log would keep its instance alive, and so delay the finalizer
    operation = log.profile[instrumenting.key_of(_file_of(c), step.node, step.role)]
    operands = _with_receiver(operands)
    try:
        if not all(_can_pass(c, each) for each in operands) or _is_copy(c, operands[0], step):
            return None
        if not (_may_have(c, step, operation, operands) and _lent(c, step, operands) is not None):
            return None
    except (NotCompilable, NoNativeType):
        return None
    if not instrumenting.can_instrument(frame.function, HOOKS):
        return None
    operation.is_wanted = True
    log.functions.update(c.assumptions.own.functions, [frame.function])
    return operation


def _with_receiver(operands: list[Value]) -> list[Value]:
    """A built-in method is no object here, so Python gets the value that it belongs to."""
    first = operands[0]
    return (
        [first.receiver, *operands[1:]]
        if isinstance(first, Invocable) and first.receiver
        else operands
    )


def _can_pass(c: Compiler, value: Value) -> bool:
    if isinstance(value := c.narrowed(value), Known):
        return not _reaches_the_engine(c, value.thing)
    if not _is_opaque(c, value):
        descriptor(type_ := c.type_of(value))
        return set not in types.classes_in(type_)
    return True


def _reaches_the_engine(c: Compiler, thing: Any) -> bool:
    if isinstance(thing, ModuleType) or is_immutable(thing) or types.is_single(thing):
        return False
    if is_engines_own(thing):
        return True
    return isinstance(thing, CODE) and analyse([thing]).uses_engine


def _is_copy(c: Compiler, subject: Value, step: Step) -> bool:
    """Whether the operation would work on a copy of a mutable object, as `items.remove` would."""
    is_operator = step.role == VALUE and isinstance(step.node, (ast.BinOp, ast.Compare))
    return not is_operator and next(c.objects_in(subject), None) is not None


def _may_have(c: Compiler, step: Step, operation: Operation, operands: list[Value]) -> bool:
    """Whether all that the operation was seen to do is allowed here."""
    conduct, limits = _conduct(step, operation), c.assumptions.limits
    first = getattr(operands[0], "thing", None)
    is_outward = conduct >= Conduct.OUTWARD and c.assumptions.own.outward is not None
    if conduct is Conduct.BARRED or (is_outward and not limits.may_act_outward):
        return False
    if first is print and not limits.may_print:
        return False
    name = getattr(getattr(step.node, "func", None), "attr", None)
    if not _NEED_THE_EXCEPTION.isdisjoint([name, *step.names]):
        return False
    if conduct is Conduct.UNKNOWN and isinstance(step.node, ast.Call) and step.role == VALUE:
        things = [each.thing for each in operands if isinstance(each, Known)]
        has_state = any(map(is_engines_own, within(things).values()))
        own_packages = {None, *map(package_of, c.assumptions.own.functions)}
        is_unread = bool(operation.packages & own_packages) and not isinstance(first, CODE)
        has_state |= is_unread and c.assumptions.own.uses_engine
        return not (c.is_handling or has_state)
    return True


def _conduct(step: Step, operation: Operation) -> Conduct:
    least = Conduct.HOLDS if isinstance(step.node, ast.BinOp) else Conduct.PURE
    return max(operation.conduct, Conduct.CHANGES if step.is_store else least)


def _may_keep(c: Compiler) -> bool:
    return c.assumptions.limits.may_keep and not c.assumptions.own.changes_kept


def _lent(c: Compiler, step: Step, operands: list[Value]) -> list[int] | None:
    """The places of the operands that are lent. None if one of them must not be."""
    assert c.assumptions.log
    operation = c.assumptions.log.profile[instrumenting.key_of(_file_of(c), step.node, step.role)]
    if (conduct := _conduct(step, operation)) in (Conduct.PURE, Conduct.OUTWARD):
        return []
    roots = (value for place, value in c.env.places.items() if type(place) is not int)
    reachable = {number for value in roots for number in c.objects_in(value)}
    places = []
    for place, each in enumerate(operands):
        inside = list(c.objects_in(each))
        related = set(inside).union(*map(c.twins, inside))
        has_items = any(isinstance(c.env.places[n], Scalar) for n in inside) and c.copies_items
        if has_items or c.is_elsewhere(inside) or not reachable.isdisjoint(related):
            places.append(place)
    is_safe = conduct is Conduct.CHANGES and _may_keep(c)
    is_checked = conduct is Conduct.UNKNOWN and not operation.keeps_operands
    return places if is_safe or is_checked or not places else None


# Writing the code


def _caller(c: Compiler, step: Step, method: str | None, count: int) -> Callable[..., Any]:
    """A function that makes a call as if from the user's own line, which is what a log shows."""
    assert c.frame and isinstance(step.node, ast.Call)
    parameters = [f"a{n}" for n in range(count)]
    split = count - len(step.names)
    named = [
        f"**{{{name!r}: {each}}}" if not name.isidentifier() else f"{name}={each}"
        for name, each in zip(step.names, parameters[split:], strict=True)
    ]
    callee = f"a0.{method}" if method else "a0"
    text = f"lambda {', '.join(parameters)}: {callee}({', '.join(parameters[1:split] + named)})"
    line = step.node.func.end_lineno if isinstance(step.node.func, ast.Attribute) else None
    tree = ast.increment_lineno(ast.parse(text, mode="eval"), (line or step.node.lineno) - 1)
    code = next(
        each for each in compile(tree, _file_of(c), "eval").co_consts if hasattr(each, "co_name")
    )
    name = getattr(c.frame.node, "name", None) or c.frame.function.__code__.co_name
    return FunctionType(code.replace(co_name=name), c.frame.function.__globals__)


def _boxed(c: Compiler, value: Value) -> Word:
    """A new reference to the object, or to a copy of the value."""
    b = c.b
    if isinstance(value := c.narrowed(value), Known):
        c.kept.append(value.thing)
        return b.call_c("i64", "Py_NewRef", ("i64", id(value.thing)))
    if isinstance(value, Scalar) and value.type_ is OPAQUE:
        return b.call_c("i64", "Py_NewRef", ("i64", value.words[0]))
    words = c.flatten(value, type_ := c.type_of(value))
    return b.call(objects.box, descriptor(type_), c.on_stack(words))


def _write(c: Compiler, step: Step, operation: Operation, operands: list[Value]) -> Value:
    b, log, first = c.b, c.assumptions.log, operands[0]
    assert log
    method = first.name if isinstance(first, Invocable) else None
    operands, conduct = _with_receiver(operands), _conduct(step, operation)
    lent = _lent(c, step, operands) or []
    if conduct in (Conduct.CHANGES, Conduct.UNKNOWN):
        c.assumptions.expect_changes()
    for each in operands:
        if not isinstance(each, Known) and not _is_opaque(c, each):
            c.overhead.make_objects(c.type_of(each), c.flatten(each, c.type_of(each)))
    is_call = isinstance(step.node, ast.Call) and step.role == VALUE
    use = Use(
        instrumenting.key_of(_file_of(c), step.node, step.role),
        operation,
        _caller(c, step, method, len(operands)) if is_call else step.function,
        tuple(place for place, each in enumerate(operands) if is_own(c, each)),
        tuple(lent),
        method is not None,
        step.result is None and not step.is_callee,
    )
    c.kept.append(use)
    c.pending.setdefault(Log, _Committing(log))
    given = c.on_stack([_boxed(c, each) for each in operands])
    entry = b.call(
        python_calls.perform, log.words.address, id(use), id(use.function), given, len(operands)
    )
    c.expect(b.test("ne", entry, 0), "cannot call Python")
    may_keep = conduct is Conduct.CHANGES or _may_keep(c)
    _expect_unchanged(c, entry, {place: operands[place] for place in lent}, may_keep)
    if conduct is Conduct.UNKNOWN:
        c.expect(c.assumptions_hold(), "calls something that changes a global or a constant")
    outcome = b.call(python_calls.field_of, entry, OUTCOME)
    raised, returned = c.fork(b.call(python_calls.has_raised, entry))
    c.run_all(raised, lambda _: _raise(c, outcome))
    c.join(returned)
    if step.is_callee:
        return Scalar(OPAQUE, (outcome,))
    return NONE if step.result is UNUSED else _result(c, step, operation, outcome)


def _unboxed(c: Compiler, type_: Type, thing: Word) -> tuple[Word, Word]:
    """The outcome of `objects.unbox_apart`, and the address of the words."""
    out = c.b.stack(type_.width)
    outcome = c.b.call(objects.unbox_apart, descriptor(type_), thing, out, c.arena)
    c.b.unless(c.b.test("ne", outcome, objects.NO_ROOM), c.no_room)
    return outcome, out


def _expect_unchanged(c: Compiler, entry: Word, lent: dict[int, Value], may_keep: bool) -> None:
    """Read the copies back, and compare them with their originals."""
    assert c.assumptions.log
    b, why, copies = c.b, "calls something that changes or keeps its argument", []
    for place, value in lent.items():
        copy = b.call(python_calls.field_of, b.call(python_calls.field_of, entry, OPERANDS), place)
        copies.append((value, *_unboxed(c, c.type_of(value), copy)))
    if copies and not may_keep:  # a copy that misfits may have been kept as well
        are_apart = b.both(*(b.test("eq", outcome, objects.FITS) for _, outcome, _ in copies))
        b.store(c.assumptions.log.words.address, IS_KEPT, b.widen(b.negate(are_apart)))
        c.expect(are_apart, why)
    for value, outcome, theirs in copies:
        c.expect(b.test("ne", outcome, objects.MISFIT), why)
        ours = c.on_stack(c.flatten(value, type_ := c.type_of(value)))
        c.expect(b.call(python_calls.are_alike, descriptor(type_), ours, theirs), why)


def _raise(c: Compiler, error: Word) -> None:
    for handler in c.handlers:
        c.kept.append(classes := handler.classes)
        arguments = ("i64", error), ("i64", id(classes))
        matches = c.b.call_c("i32", "PyErr_GivenExceptionMatches", *arguments)
        caught, others = c.fork(c.b.value(f"icmp ne i32 {matches}, 0"))
        handler.edges.extend(caught)
        c.join(others)
    c.give_up("raises an exception")


def _result(c: Compiler, step: Step, operation: Operation, outcome: Word) -> Value:
    b, type_, opaque = c.b, step.result or operation.result, [] if step.result else operation.opaque
    assert c.assumptions.log
    log, found = c.assumptions.log.words.address, list[Edge]()
    if any(map(is_engines_class, opaque)):
        raise NotCompilable("gets one of the engine's objects from Python")

    def as_typed() -> None:
        fit, out = _unboxed(c, type_, outcome)
        is_shared = b.test("eq", fit, objects.SHARED)
        b.store(log, IS_SHARED, b.select(is_shared, 1, b.load(log, IS_SHARED)))
        fitting, others = c.fork(b.test("eq", fit, objects.FITS))
        found.extend(c.run_all(fitting, lambda _: c.load(type_, out)))
        c.join(others)

    def as_opaque() -> Value:
        if type_ is not NEVER:
            as_typed()
        c.kept.append(classes := list(opaque))
        own = b.load(outcome, 1)
        is_known = b.either(*(b.test("eq", own, id(cls)) for cls in classes))
        c.expect(is_known, "gets a result from Python that is unlike the samples")
        return Scalar(OPAQUE, (outcome,))

    return c.join(c.attempt(as_opaque) + found)
