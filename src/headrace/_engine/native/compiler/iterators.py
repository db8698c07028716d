"""The builtins that make iterators, and `next`."""

import ast
import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import Any

from headrace._engine.native import types
from headrace._engine.native.backend.ir import Word
from headrace._engine.native.compiler import (
    arithmetic,
    comparison,
    iteration,
    lists,
    pairs,
    special,
)
from headrace._engine.native.compiler.context import Compiler, Frame
from headrace._engine.native.compiler.paths import Edge
from headrace._engine.native.compiler.registry import function
from headrace._engine.native.compiler.values import (
    NO,
    NONE,
    ONE,
    ZERO,
    Consumer,
    Items,
    Known,
    Lazy,
    Local,
    NotCompilable,
    Ref,
    Unusable,
    Value,
)
from headrace._engine.state.copying import isolate


@function(range)
def _range(c: Compiler, first: Value, stop: Value | None = None, step: Value = ONE, /) -> Value:
    bounds = (c.whole(first), c.whole(stop)) if stop else (0, c.whole(first))
    stride = c.whole(step)
    c.require(c.b.negate(c.b.test("eq", stride, 0)), ValueError)
    return Lazy(range, lambda use: iteration.count(c, *bounds, stride, lambda n: use(c.an_int(n))))


@function(iter)
def _iter(c: Compiler, items: Value, /) -> Value:
    items = iteration.for_later(c, items)
    return c.new_object(Lazy(type(iter(())), lambda use: iteration.iterate(c, items, use)))


@function(isolate, takes_choices=True)
def _isolate(c: Compiler, value: Value, /) -> Value:
    """A window join gives its function copies."""
    type_ = c.type_of(value)
    return c.unflatten(type_, iter(pairs.unshared(c, type_, c.flatten(value, type_))), [])


@function(next)
def _next(c: Compiler, iterator: Value, default: Value | None = None, /) -> Value:
    if not special.provider(c, iterator, "__next__"):
        c.fail(TypeError)
    if not iteration.is_iterator(c, iterator):
        raise NotCompilable(f"takes the next item of a {c.name_of(iterator)}")
    found: list[Edge] = []

    def search() -> Value:
        iteration.iterate(c, iterator, lambda item: c.send(found, item))
        return default or c.give_up("raises StopIteration")

    return c.join(c.attempt(search) + found)


@function(enumerate)
def _enumerate(c: Compiler, iterable: Value, start: Value = ZERO) -> Value:
    iterable = iteration.for_later(c, iterable)
    first = c.an_int(c.whole(start))

    def run(use: Consumer) -> None:
        counter = c.temporary(first)

        def number(item: Value) -> None:
            index = c.env.places[counter]
            c.env.places[counter] = arithmetic.binary(c, ast.Add(), index, Known(1))
            use(Items(types.TUPLE, (index, item)))

        iteration.iterate(c, iterable, number)

    return c.new_object(Lazy(enumerate, run))


def _require_unchanged(c: Compiler, watched: dict[Any, Value]) -> None:
    if any(c.env.places.get(place) != value for place, value in watched.items()):
        raise NotCompilable("changes what it is going through")


def _by_index(c: Compiler, watched: dict[Any, Value], count: Word, use: Any) -> None:
    """Call `use` with each index below `count`."""

    def step(index: Word) -> None:
        use(index)
        _require_unchanged(c, watched)

    if isinstance(count, int):
        for index in range(count):
            step(index)
    else:
        iteration.count(c, 0, count, 1, step)


@function(zip)
def _zip(c: Compiler, /, *iterables: Value, strict: Value = NO) -> Value:
    iterables = tuple(iteration.for_later(c, each) for each in iterables)

    def run(use: Consumer) -> None:
        # Iterators are used up at once, which is the same only while all that they read stays.
        before, outer, c.reads = c.env.places.copy(), c.reads, set()
        timer_changes = c.timer_changes
        try:
            with c.without_python():
                b, columns = c.b, [iteration.gathered(c, each) for each in iterables]
        finally:
            reads, c.reads = c.reads, outer | c.reads
        if c.timer_changes != timer_changes:
            raise NotCompilable("zips an iterator that changes timers")
        if any(isinstance(before.get(place), Lazy) for place in reads):  # which may read state
            reads |= {p for p in before if type(p) is tuple and not isinstance(p[0], Frame)}
        watched = {p: v for p, v in before.items() if p in reads and not isinstance(v, Lazy)}
        _require_unchanged(c, watched)
        lengths = [lists.length(c, each) for each in columns]
        fixed = [each for each in lengths if isinstance(each, int)]
        count: Word = min(fixed) if fixed else lengths[0] if lengths else 0
        for length in lengths:
            if c.known(strict):
                c.expect(b.test("eq", length, count), "zips lists of different lengths")
            elif fixed:
                c.expect(b.test("sge", length, count), "zips a list that is too short")
            else:
                count = b.intrinsic("i64", "smin.i64", ("i64", count), ("i64", length))
        _by_index(
            c,
            watched,
            count,
            lambda n: use(Items(types.TUPLE, tuple(lists.item(c, s, n) for s in columns))),
        )

    return c.new_object(Lazy(zip, run))


def transposed(c: Compiler, named: dict[str, Value], rows: Value) -> Value:
    """Compile `zip(*rows)`. If their number varies, the rows must be tuples of one length."""
    if named.keys() - {"strict"}:
        c.fail(TypeError)
    if isinstance(contents := iteration.gathered(c, rows), Items):
        return _zip(c, *contents.items, **named)
    _, count, row = lists.in_memory(c, contents)
    if not (isinstance(row, types.Struct) and row.cls is tuple and types.is_unchanging(row)):
        raise NotCompilable("spreads out a list whose length varies")
    c.expect(c.b.test("ne", count, 0), "zips no rows")
    columns = []
    for place in range(len(row.items)):
        column = _map(c, Known(operator.itemgetter(place)), contents)
        columns.append(Local(tuple, lists.as_memory(c, lists.copied(c, column))))
    return c.new_object(Lazy(zip, lambda use: [use(each) for each in columns]))


def _runs(items: Iterable[Any], key: Any) -> Iterator[tuple[Any, list[Any]]]:
    """A recipe for `groupby`, with a list for each group."""
    listed = list(items)
    keys, start = listed if key is None else [key(each) for each in listed], 0
    for end in range(1, len(keys) + 1):
        if end == len(keys) or keys[end] not in (keys[start],):
            yield keys[start], listed[start:end]
            start = end


@function(itertools.groupby)
def _groupby(c: Compiler, iterable: Value, key: Value = NONE) -> Value:
    """All groups are found at once, and `zip` makes sure that this cannot be noticed."""
    runs = _zip(c, c.call(Known(_runs), iteration.for_later(c, iterable), key))

    def run(use: Consumer) -> None:
        def offer(alone: Value) -> None:
            name, items = iteration.fixed_items(c, iteration.fixed_items(c, alone)[0])
            use(Items(types.TUPLE, (name, group := _iter(c, items))))
            assert isinstance(group, Ref)
            c.env.places[group.number] = Unusable("goes through a group after the next one")

        iteration.iterate(c, runs, offer)

    return c.new_object(Lazy(itertools.groupby, run))


@function(reversed)
def _reversed(c: Compiler, sequence: Value, /) -> Value:
    if not iteration.is_sequence(c.class_of(sequence)):
        raise NotCompilable(f"reverses a {c.name_of(sequence)}")
    contents, count = c.view(sequence), lists.length(c, sequence)

    def run(use: Consumer) -> None:
        watched = {sequence.number: contents} if isinstance(sequence, Ref) else {}
        _require_unchanged(c, watched)
        last = c.b.sub(count, 1)
        _by_index(c, watched, count, lambda n: use(lists.item(c, contents, c.b.sub(last, n))))

    return c.new_object(Lazy(reversed, run))


@function(map)
def _map(c: Compiler, transform: Value, first: Value, /, *more: Value) -> Value:
    source = _zip(c, first, *more) if more else iteration.for_later(c, first)

    def apply(item: Value) -> Value:
        return c.call(transform, *(iteration.fixed_items(c, item) if more else [item]))

    return c.new_object(
        Lazy(map, lambda use: iteration.iterate(c, source, lambda v: use(apply(v))))
    )


@function(filter)
def _filter(c: Compiler, condition: Value, items: Value, /) -> Value:
    items = iteration.for_later(c, items)

    def run(use: Consumer) -> None:
        def offer(item: Value) -> None:
            verdict = item if condition == NONE else c.call(condition, item)
            c.choose(comparison.flag_of(c, verdict), lambda: use(item), lambda: None)

        iteration.iterate(c, items, offer)

    return c.new_object(Lazy(filter, run))
