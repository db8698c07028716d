"""Compiles calls. The user's functions are inlined, and each builtin has a handler in `registry`.

Every call of a user's function compiles its body anew, for the values that it gets at that place.
So a function needs no annotations, constants reach into it, and its arguments keep their identity.
It also follows that the callee must be known to the compiler, and that recursion is not compiled.

- A function's variables are places in the path's `Env`, under its `Frame`. They are dropped when it
  returns, unless an inner scope may still read them.
- Calling a generator function only makes a `Lazy` value. The body is compiled where something goes
  through that value, and each `yield` is replaced by the consumer's code. That code runs in the
  consumer's frame and under its `except` clauses, not the generator's.
- A builtin is called at compile time if its arguments and its result are immutable constants. If
  that call raises, the handler writes code as usual, since no record may ever take this path.
- A call with the wrong arguments is a side exit, so that the error is Python's own.
"""

import ast
import dataclasses
import importlib
import inspect
import operator
from abc import ABCMeta
from collections.abc import Callable
from decimal import Decimal
from enum import EnumType
from functools import cache, partial
from types import (
    BuiltinFunctionType,
    FunctionType,
    GeneratorType,
    MethodDescriptorType,
    MethodType,
)
from typing import Any

from headrace._engine.effects.classes import is_generated, is_library, member_of
from headrace._engine.effects.source import (
    Definition,
    definition_of,
    has_inner_scope,
    is_generator,
    local_names,
)
from headrace._engine.native import types
from headrace._engine.native.compiler import (
    attributes,
    dicts,
    expressions,
    iteration,
    logs,
    registry,
    special,
    statements,
    subscripts,
)
from headrace._engine.native.compiler.binding import maybe_unset
from headrace._engine.native.compiler.context import Compiler, Frame
from headrace._engine.native.compiler.paths import Edge
from headrace._engine.native.compiler.values import (
    NONE,
    NOTHING,
    Consumer,
    Invocable,
    Items,
    Known,
    Lazy,
    Mismatch,
    NotCompilable,
    Unusable,
    Value,
    is_immutable,
)
from headrace._engine.native.types import Kind

Named = dict[str, Value]

GENERATOR_RESULT = Unusable("reads what a generator returned")
_NEVER_FOLDED = super, Decimal
"""What these do depends on more than their arguments."""
_NO_DEFAULT = type(dataclasses.MISSING)  # a class that has travelled has a copy of the object
_HANDLER_MODULES = """builtin_functions counters date_formats dates decimals declarations deques
    hashes iterators json_values json_writing logs math_functions metrics patterns recipes sets
    sorting standard_library statistics string_methods string_recipes urls"""


@cache
def load_handlers() -> None:
    for name in _HANDLER_MODULES.split():
        importlib.import_module(f"{__package__}.{name}")


def call(c: Compiler, function: Value, arguments: list[Value], named: Named) -> Value:
    return c.join(call_paths(c, function, arguments, named))


def parameter_count(function: Value) -> int | None:
    """How many parameters a function or a class of the user's has, or None if that is open."""
    thing: Any = function.thing if isinstance(function, Known) else None
    if type(thing) not in (type, ABCMeta, FunctionType, MethodType) or is_library(
        getattr(thing, "__func__", thing)
    ):
        return None
    try:
        kinds = [each.kind for each in inspect.signature(thing).parameters.values()]
    except (TypeError, ValueError):
        return None
    return None if inspect.Parameter.VAR_POSITIONAL in kinds else len(kinds)


def call_paths(c: Compiler, function: Value, arguments: list[Value], named: Named) -> list[Edge]:
    """Compile a call, and return the paths on which it returns, without joining them."""
    load_handlers()
    function = c.narrowed(function)
    thing: Any = function.thing if isinstance(function, Known) else None
    if logs.is_off(c, function) and (arguments or "msg" in named):
        return [c.leave()]
    if type(thing) is MethodType and (type(thing.__self__), thing.__name__) in registry.METHODS:
        function, thing = attributes.load(c, Known(thing.__self__), thing.__name__), None
    if (
        type(thing) is MethodType
        and type(thing.__func__) is FunctionType
        and not is_library(thing.__func__)
    ):
        attributes.refuse_engine_object(thing.__self__, thing.__name__)
        return call_paths(c, Known(thing.__func__), [Known(thing.__self__), *arguments], named)
    is_own = type(thing) is FunctionType and (
        not is_library(thing) or thing in special.DERIVED_ORDERS
    )
    if is_own and not registry.builtin_for(thing):
        return _call_function(c, thing, arguments, named)
    return [c.leave(c.split(function, lambda each: _call(c, each, arguments, named)))]


def _call(c: Compiler, function: Value, arguments: list[Value], named: Named) -> Value:
    if isinstance(function, Invocable):
        return function.call(arguments, named)
    if own := special.method(c, function, "__call__"):  # of its class, or of a class's metaclass
        return call(c, Known(own), [function, *arguments], named)
    if not isinstance(function, Known):
        raise NotCompilable(f"calls a {c.name_of(function)}")
    thing: Any = function.thing
    if not is_library(type(thing)) and not issubclass(type(thing), type):
        raise NotCompilable(f"calls a {c.name_of(function)}")
    if builtin := registry.builtin_for(thing):
        return call_builtin(c, builtin, arguments, named, thing)
    if isinstance(thing, MethodDescriptorType) and arguments:  # such as str.strip
        return c.split(arguments[0], lambda own: _call_unbound(c, thing, own, arguments[1:], named))
    owner = getattr(thing, "__self__", None)
    if isinstance(thing, BuiltinFunctionType) and (type(owner), thing.__name__) in registry.METHODS:
        return call(c, attributes.load(c, Known(owner), thing.__name__), arguments, named)
    is_make = (
        type(thing) is MethodType and is_generated(thing.__func__) and thing.__name__ == "_make"
    )
    if is_make and isinstance(owner, type) and iteration.is_sequence(owner):
        return call(c, Known(tuple.__new__), [Known(owner), *arguments], named)
    if type(thing) is partial:
        given = {name: Known(value) for name, value in thing.keywords.items()}
        return call(c, Known(thing.func), [*map(Known, thing.args), *arguments], {**given, **named})
    if type(thing) in (operator.itemgetter, operator.attrgetter) and len(arguments) == 1:
        return _call_getter(c, thing, arguments[0])
    if type(thing) is EnumType and len(arguments) == 1 and not named:
        return dicts.member(c, vars(thing)["_value2member_map_"], arguments[0])
    if isinstance(thing, type) and not is_library(thing):
        return _instantiate(c, thing, arguments, named)
    module = getattr(thing, "__module__", None)
    name = getattr(thing, "__qualname__", type(thing).__name__)
    raise NotCompilable(f"calls {name if module in (None, 'builtins') else f'{module}.{name}'}")


def _call_unbound(
    c: Compiler, method: Any, owner: Value, arguments: list[Value], named: Named
) -> Value:
    if c.class_of(owner) is not method.__objclass__:
        raise Mismatch(f"gives {method.__qualname__} a {c.name_of(owner)}")
    return call(c, attributes.load(c, owner, method.__name__), arguments, named)


def call_builtin(
    c: Compiler, builtin: registry.Builtin, arguments: list[Value], named: Named, real: Any
) -> Value:
    """Compile a call with its handler, unless `real`, the builtin itself, gives a constant."""

    def write(*values: Value) -> Value | None:
        things = [each.thing for each in values if isinstance(each, Known)]
        is_constant = len(things) == len(values) and is_immutable(tuple(things))
        if (
            is_constant
            and real not in _NEVER_FOLDED
            and (folded := _fold(real, things, list(named)))
        ):
            return folded
        positional, keywords = (
            values[: len(arguments)],
            dict(zip(named, values[len(arguments) :], strict=True)),
        )
        try:
            registry.signature_of(builtin.write).bind(c, *positional, **keywords)
        except TypeError:
            name = getattr(real, "__name__", "a builtin")
            raise NotCompilable(f"calls {name} with arguments that do not compile") from None
        return builtin.write(c, *positional, **keywords)

    values = [*arguments, *named.values()]
    return (write(*values) or NONE) if builtin.takes_choices else c.split_all(values, write)


def _fold(real: Any, things: list[Any], names: list[str]) -> Value | None:
    if real is None or any(
        type(each) is range or (type(each) is int and abs(each) > 10**4) for each in things
    ):
        return None  # it might take for ever, on a path that no record takes
    count = len(things) - len(names)
    try:
        result = real(*things[:count], **dict(zip(names, things[count:], strict=True)))
    except Exception:
        return None
    return Known(result) if is_immutable(result) else None


def _call_getter(c: Compiler, getter: Any, record: Value) -> Value:
    values = []
    for key in getter.__reduce__()[1]:
        value = (
            subscripts.load(c, record, Known(key))
            if type(getter) is operator.itemgetter
            else record
        )
        for name in key.split(".") if type(getter) is operator.attrgetter else ():
            value = attributes.load(c, value, name)
        values.append(value)
    return values[0] if len(values) == 1 else Items(types.TUPLE, tuple(values))


def _call_function(
    c: Compiler, function: FunctionType, arguments: list[Value], named: Named
) -> list[Edge]:
    code = function.__code__
    if not (node := definition_of(code)):
        c.where = c.where if c.where[0] else (code.co_filename, code.co_firstlineno)
        raise NotCompilable(f"calls {function.__name__}, whose source is missing or has changed")
    defaults: list[Value] = [*map(Known, function.__defaults__ or ())]
    optional: Named = {name: Known(v) for name, v in (function.__kwdefaults__ or {}).items()}
    return _enter(
        c, function, node, None, _bind(c, node.args, arguments, named, defaults, optional)
    )


def closure(c: Compiler, node: Definition) -> Value:
    """Make the value of a function that is defined inside the one being compiled."""
    parent = c.frame
    assert parent
    defaults = expressions.evaluate_all(c, node.args.defaults)
    keywords = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
    optional = {name.arg: expressions.evaluate(c, value) for name, value in keywords if value}

    def write(arguments: list[Value], named: Named) -> Value:
        bound = _bind(c, node.args, arguments, named, defaults, optional)
        return c.join(_enter(c, parent.function, node, parent, bound))

    return Invocable(write)


def _bind(
    c: Compiler,
    spec: ast.arguments,
    arguments: list[Value],
    named: Named,
    defaults: list[Value],
    optional: Named,
) -> Named:
    names = [each.arg for each in (*spec.posonlyargs, *spec.args)]
    by_name = [each.arg for each in (*spec.args, *spec.kwonlyargs)]
    bound = dict(zip(names, arguments, strict=False))
    extra = {name: value for name, value in named.items() if name not in by_name}
    is_wrong = bound.keys() & named.keys() - extra.keys() or (extra and not spec.kwarg)
    bound = {**dict(zip(names[::-1], defaults[::-1], strict=False)), **optional, **bound}
    bound |= {name: value for name, value in named.items() if name in by_name}
    if (
        is_wrong
        or len(bound) < len({*names, *by_name})
        or (arguments[len(names) :] and not spec.vararg)
    ):
        c.give_up("calls a function with the wrong arguments")
    if spec.vararg:
        bound[spec.vararg.arg] = Items(types.TUPLE, tuple(arguments[len(names) :]))
    if spec.kwarg:
        bound[spec.kwarg.arg] = c.a_struct(Kind(dict, tuple(extra)), extra.values())
    return bound


def _enter(
    c: Compiler, function: FunctionType, node: Definition, parent: Frame | None, bound: Named
) -> list[Edge]:
    """Inline a function's body, and return the paths that leave it. A generator's body waits."""

    def run_body(on_yield: Consumer | None) -> list[Edge]:
        caller = c.frame
        while caller:
            if caller.node is node and caller.function is function:  # not just its twin closure
                raise NotCompilable("is recursive")
            caller = caller.caller
        frame = Frame(function, node, local_names(node), parent, c.frame, on_yield=on_yield)
        variables = dict.fromkeys(sorted(maybe_unset(node)), NOTHING) | bound
        c.env.places.update({(frame, name): value for name, value in variables.items()})
        body: list[ast.stmt]
        if isinstance(node, ast.Lambda):
            body = [ast.copy_location(ast.Return(node.body), node.body)]
        else:
            body = node.body
        with c.inside(frame):
            edges = c.attempt(lambda: statements.execute(c, body)) + frame.returns
        for edge in () if has_inner_scope(node) else edges:
            for name in frame.names:
                edge.env.places.pop((frame, name), None)
        return edges

    def generate(consumer: Consumer) -> None:
        user, handlers = c.frame, c.handlers

        def on_yield(value: Value) -> None:
            with c.inside(user, handlers):
                consumer(value)

        c.join([edge._replace(value=NONE) for edge in run_body(on_yield)])

    return (
        [c.leave(c.new_object(Lazy(GeneratorType, generate)))]
        if is_generator(node)
        else run_body(None)
    )


def _instantiate(c: Compiler, cls: type, arguments: list[Value], named: Named) -> Value:
    own: Any = cls
    if types.is_named_tuple(cls) and own.__init__ is object.__init__:
        values = zip(own._fields[::-1], (own.__new__.__defaults__ or ())[::-1], strict=False)
        defaults = {name: partial(Known, value) for name, value in values}
        fields = _fields(c, own._fields, own._fields, arguments, named, defaults)
        return Items(Kind(cls, tuple(own._fields)), tuple(fields[name] for name in own._fields))
    if not types.is_plain_class(cls) or getattr(cls, "__abstractmethods__", None):
        raise NotCompilable(f"makes a {cls.__name__}")
    instance = c.a_struct(Kind(cls, ()), ())
    if initialize := special.method(c, instance, "__init__"):
        if call(c, Known(initialize), [instance, *arguments], named) != NONE:
            raise NotCompilable("has an __init__ that returns something")
    elif is_generated(member_of(cls, "__init__")):
        _initialize_dataclass(c, instance, cls, arguments, named)
    elif special.provider(c, instance, "__init__") is not object:
        call(c, attributes.load(c, instance, "__init__"), arguments, named)  # the engine's own
    elif arguments or named:
        c.fail(TypeError)
    return instance


def _fields(
    c: Compiler,
    names: Any,
    positional: Any,
    arguments: list[Value],
    named: Named,
    defaults: dict[str, Any],
) -> Named:
    given = dict(zip(positional, arguments, strict=False))
    is_wrong = len(arguments) > len(positional) or given.keys() & named.keys()
    given |= named
    if is_wrong or given.keys() - set(names) or set(names) - given.keys() - defaults.keys():
        c.give_up("calls a class with the wrong arguments")
    return given | {name: make() for name, make in defaults.items() if name not in given}


def _initialize_dataclass(
    c: Compiler, instance: Value, cls: Any, arguments: list[Value], named: Named
) -> None:
    owner = next(base for base in cls.__mro__ if "__init__" in vars(base))
    if "__dataclass_fields__" not in vars(owner):
        raise NotCompilable(f"makes a {cls.__name__}")
    fields, code = dataclasses.fields(owner), owner.__init__.__code__
    names = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
    if set(names) != {each.name for each in fields}:
        raise NotCompilable(f"makes a {cls.__name__}, whose fields are not just its arguments")
    defaults: dict[str, Callable[[], Value]] = {}
    for each in fields:
        if not isinstance(each.default, _NO_DEFAULT):
            defaults[each.name] = partial(Known, each.default)
        elif not isinstance(each.default_factory, _NO_DEFAULT):
            defaults[each.name] = partial(c.call, Known(each.default_factory))
    values = _fields(c, names, names[: code.co_argcount - 1], arguments, named, defaults)
    assign = attributes.put if vars(owner)["__dataclass_params__"].frozen else attributes.store
    for each in fields:
        assign(c, instance, each.name, values[each.name])
    if "__post_init__" in code.co_names:
        c.call(attributes.load(c, instance, "__post_init__"))
