"""Dicts whose keys vary, counters and sets. Each is a short list of pairs, searched in order.

A set's own order depends on hashes, so it can be used only in ways that do not show it.
"""

import ast
from collections import Counter, defaultdict
from collections.abc import Callable

from headrace._engine.native import types
from headrace._engine.native.backend.ir import Word
from headrace._engine.native.compiler import arithmetic, comparison, dicts, iteration, lists
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.paths import Edge
from headrace._engine.native.compiler.registry import function, method
from headrace._engine.native.compiler.values import (
    MINUS_ONE,
    NO_ITEMS,
    NONE,
    NOTHING,
    ONE,
    ZERO,
    Items,
    Known,
    Mismatch,
    NotCompilable,
    Scalar,
    Value,
)
from headrace._engine.native.library import objects
from headrace._engine.native.types import NEVER

Use = Callable[[Value, Value], object]


def is_listed(c: Compiler, mapping: Value) -> bool:
    return isinstance(c.view(mapping), Scalar) and c.class_of(mapping) in (*types.DICTS, set)


def empty(c: Compiler, cls: type) -> Value:
    return c.new_object(Scalar(types.pairs_of(NEVER, cls), (0, 0, 0)))


def _pairs(c: Compiler, mapping: Value) -> Scalar:
    contents = c.view(mapping)
    if isinstance(contents, Known):
        raise NotCompilable(
            f"changes or goes through a {c.name_of(mapping)} that outlives the call"
        )
    item = types.item_type(c.type_of(contents))
    words = c.flatten(contents, types.pairs_of(item, c.class_of(mapping)))
    return Scalar(types.list_of(item), tuple(words))


def _change(c: Compiler, mapping: Value, change: Callable[[Value], object]) -> None:
    """Treat it as the list that it is."""
    change(pairs := c.new_object(_pairs(c, mapping)))
    changed = lists.as_memory(c, pairs)
    type_ = types.pairs_of(types.item_type(changed.type_), c.class_of(mapping))
    c.mutate(mapping, Scalar(type_, changed.words))


def check_key(c: Compiler, key: Value) -> None:
    if isinstance(key, Known) and type(key.thing) is type:
        return
    if not types.is_plain_key(c.type_of(key)):
        raise Mismatch(f"has a key that is a {c.type_of(key)}")


def _halves(c: Compiler, pair: Value) -> tuple[Value, ...]:
    return tuple(iteration.unpack(c, pair, 2, None))


def _place(c: Compiler, pairs: Scalar, key: Value) -> Word:
    """-1 if it is not there."""
    c.split(key, lambda each: check_key(c, each))
    (start, count, _), item = pairs.words, types.item_type(pairs.type_)
    if item is NEVER:
        return -1
    found: list[Edge] = []

    def look(index: Word) -> None:
        check_key(c, own := _halves(c, c.item_at(start, index, item))[0])
        yes, no = comparison.truth(c, comparison.equal(c, own, key, as_items=True))
        found.extend(edge._replace(value=c.an_int(index)) for edge in yes)
        c.join([edge._replace(value=NONE) for edge in no])

    ended = c.attempt(lambda: iteration.count(c, 0, count, 1, look))
    return c.whole(c.join(found + [edge._replace(value=MINUS_ONE) for edge in ended]))


def length(c: Compiler, mapping: Value) -> Value:
    return c.an_int(_pairs(c, mapping).words[1])


def find(c: Compiler, mapping: Value, key: Value) -> Value:
    """The value, or NOTHING."""
    at = _place(c, pairs := _pairs(c, mapping), key)
    return c.choose(
        c.b.test("eq", at, -1), lambda: NOTHING, lambda: _halves(c, lists.item(c, pairs, at))[1]
    )


def store(c: Compiler, mapping: Value, key: Value, value: Value) -> None:
    def change(pairs: Value) -> None:
        at = _place(c, lists.as_memory(c, pairs), key)

        def add() -> None:
            has_room = c.b.test("slt", lists.length(c, pairs), objects.MAX_PAIRS)
            c.expect(has_room, f"has a dict or a set of more than {objects.MAX_PAIRS} keys")
            lists.append(c, pairs, Items(types.TUPLE, (key, value)))

        def overwrite() -> None:
            if c.class_of(mapping) is not set:
                first_key = _halves(c, lists.item(c, pairs, at))[0]  # 1 stays, if 1.0 comes
                lists.replace(c, pairs, c.an_int(at), Items(types.TUPLE, (first_key, value)))

        c.choose(c.b.test("eq", at, -1), add, overwrite)

    _change(c, mapping, change)


@method("discard", set, takes_choices=True)
def discard(c: Compiler, mapping: Value, key: Value, /) -> None:
    def change(pairs: Value) -> None:
        at = _place(c, lists.as_memory(c, pairs), key)
        c.choose(c.b.test("eq", at, -1), lambda: None, lambda: lists.cut_out(c, pairs, at))

    c.removals += 1
    _change(c, mapping, change)


def each_entry(c: Compiler, mapping: Value, use: Use) -> None:
    first, removals = _pairs(c, mapping), c.removals

    def one_round(index: Word) -> None:
        use(*_halves(c, lists.item(c, _pairs(c, mapping), index)))
        if c.removals != removals and _pairs(c, mapping) != first:
            raise NotCompilable("takes a key out of a dict while it goes through one")
        is_kept = c.b.test("eq", _pairs(c, mapping).words[1], first.words[1])
        c.expect(is_kept, "adds a key to a dict while it goes through it")

    if types.item_type(first.type_) is not NEVER:
        iteration.count(c, 0, first.words[1], 1, one_round)


# Sets


def _members(c: Compiler, items: Value, use: Callable[[Value], object]) -> None:
    if c.class_of(items) is set:
        each_entry(c, items, lambda key, _: use(key))
    else:
        iteration.iterate(c, items, use)


def in_any_order(c: Compiler, members: Value) -> Value:
    """A list, for sorting. Equal members must be the same, and any two must have an order."""
    result = c.a_list(())
    _members(c, members, lambda each: lists.append(c, result, each))
    if lists.in_memory(c, result)[2] not in (NEVER, types.INT, types.STR):
        raise NotCompilable("sorts a set that holds other things than only text or only integers")
    return result


@method("add", set, takes_choices=True)
def add(c: Compiler, members: Value, member: Value, /) -> None:
    store(c, members, member, NONE)


@method("update", set)
def _update(c: Compiler, members: Value, items: Value, /) -> None:
    _members(c, items, lambda each: add(c, members, each))


@function(set)
@method("copy", set)
def set_of(c: Compiler, items: Value = NO_ITEMS, /) -> Value:
    _update(c, result := empty(c, set), items)
    return result


def combined(c: Compiler, symbol: str, left: Value, right: Value) -> Value:
    """For `|`, `&` and `-`."""
    if symbol == "|":
        _update(c, result := set_of(c, left), right)
        return result
    result = empty(c, set)

    def offer(member: Value) -> None:
        is_shared = comparison.flag_of(c, dicts.contains(c, right, member))
        is_kept = is_shared if symbol == "&" else c.b.negate(is_shared)
        c.choose(is_kept, lambda: add(c, result, member), lambda: None)

    _members(c, left, offer)
    return result


# Counting


@function(defaultdict)
def _defaultdict(c: Compiler, factory: Value, /) -> Value:
    if factory != Known(int):
        raise NotCompilable("makes a defaultdict of other things than int")
    return empty(c, defaultdict)


@method("update", Counter)
def _count(c: Compiler, counter: Value, items: Value, /) -> None:
    def one_more(key: Value) -> None:
        before = dicts.present_or(c, find(c, counter, key), lambda: ZERO)
        store(c, counter, key, arithmetic.binary(c, ast.Add(), before, ONE))

    if c.class_of(items) in (*types.DICTS, type(None)):
        raise NotCompilable("gives a Counter other things than items to count")
    dicts.refuse_mapping(c, items)
    iteration.iterate(c, items, one_more)


@function(Counter)
def _counter(c: Compiler, items: Value = NO_ITEMS, /) -> Value:
    _count(c, counter := empty(c, Counter), items)
    return counter


@method("most_common", Counter)
def _most_common(c: Compiler, counter: Value, /, n: Value = NONE) -> Value:
    return c.ask_python(Counter.most_common, [counter, n], _pairs(c, counter).type_)
