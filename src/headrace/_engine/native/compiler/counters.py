"""`Counter` and `defaultdict`."""

import ast
from collections import Counter, defaultdict
from functools import partial

from headrace._engine.native import types
from headrace._engine.native.compiler import (
    arithmetic,
    attributes,
    comparison,
    dicts,
    iteration,
    lists,
    mappings,
    sorting,
    subscripts,
)
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.registry import function, method
from headrace._engine.native.compiler.values import (
    NO_ITEMS,
    NONE,
    ONE,
    ZERO,
    Invocable,
    Known,
    NotCompilable,
    Value,
)


@function(defaultdict)
def _defaultdict(c: Compiler, factory: Value, entries: Value | None = None, /) -> Value:
    """Any factory but a common class is known by its number, and the dict cannot leave the call."""
    thing = factory.thing if isinstance(factory, Known) else None
    if not (isinstance(factory, Invocable) or callable(thing)):
        raise NotCompilable(f"makes a defaultdict whose factory is a {c.name_of(factory)}")
    if any(thing is each for each in types.FACTORIES):
        result = mappings.empty(c, defaultdict, c.known(factory))
    else:
        if factory not in c.factories:
            c.factories.append(factory)
        result = mappings.empty(c, defaultdict, c.factories.index(factory))
    if entries:
        dicts.merge(c, result, entries)
    return result


def _add(c: Compiler, counter: Value, key: Value, count: Value, sign: ast.operator) -> None:
    at = mappings.place_of(c, counter, key)

    def add_to_old() -> None:
        total = arithmetic.binary(c, sign, mappings.value_at(c, counter, at), count)
        mappings.replace(c, counter, at, total)

    def add_new() -> None:
        mappings.append(c, counter, key, arithmetic.binary(c, sign, ZERO, count))

    c.choose(c.b.test("eq", at, -1), add_new, add_to_old)


def _count(sign: ast.operator, c: Compiler, counter: Value, items: Value, /) -> None:
    def add_whole(key: Value, count: Value) -> None:
        # Python copies the counts into an empty counter, which only for an int equals adding them.
        whole = c.split(count, lambda each: c.an_int(c.words(each, int)[0]))
        _add(c, counter, key, whole, sign)

    if c.class_of(items) in types.DICTS:
        dicts.each_entry(c, items, add_whole)
    elif items != NONE:
        dicts.refuse_mapping(c, items)
        iteration.iterate(c, items, lambda key: _add(c, counter, key, ONE, sign))


method("update", Counter)(partial(_count, ast.Add()))
method("subtract", Counter)(partial(_count, ast.Sub()))


@function(Counter)
@method("copy", Counter)
def _counter(c: Compiler, items: Value = NO_ITEMS, /) -> Value:
    counter = mappings.empty(c, Counter)
    if c.class_of(items) in types.DICTS:
        dicts.merge(c, counter, items)
    else:
        _count(ast.Add(), c, counter, items)
    return counter


def added(c: Compiler, left: Value, right: Value) -> Value:
    """Compile `left + right` for counters, which keeps only the counts above 0."""
    _count(ast.Add(), c, total := _counter(c, left), right)
    result = mappings.empty(c, Counter)

    def offer(key: Value, count: Value) -> None:
        whole = c.split(count, lambda each: c.an_int(c.words(each, int)[0]))
        is_kept = comparison.flag_of(c, comparison.compare(c, ast.Gt(), whole, ZERO))
        c.choose(is_kept, lambda: mappings.append(c, result, key, whole), lambda: None)

    mappings.each_entry(c, total, offer)
    return result


@method("total", Counter)
def _total(c: Compiler, counter: Value, /) -> Value:
    return c.call(Known(sum), c.call(attributes.load(c, counter, "values")))


@method("most_common", Counter)
def _most_common(c: Compiler, counter: Value, /, n: Value = NONE) -> Value:
    items = lists.copied(c, c.call(attributes.load(c, counter, "items")))
    by_count = Invocable(lambda given, _: subscripts.load(c, given[0], ONE))
    return sorting.first_in_order(True, c, n, items, by_count)
