"""Sets, which are mappings whose values are all None.

The order of Python's set depends on hashes and on the set's history, and a native set does not have
it. So most sets can be used only in ways that do not show their order. The exception is a set that
the call has built by adding one member after another: its pairs are that history, and Python gets
its own order by adding them again. While that holds, the set has a place in the path's `Env`.
"""

import ast
from collections.abc import Callable
from functools import partial

from headrace._engine.native import types
from headrace._engine.native.compiler import (
    comparison,
    constants,
    dicts,
    iteration,
    lists,
    mappings,
)
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.registry import function, method
from headrace._engine.native.compiler.values import (
    NO_ITEMS,
    NONE,
    YES,
    Known,
    NotCompilable,
    Ref,
    Value,
)

Use = Callable[[Value], object]

SYMBOLS = {"|": "union", "&": "intersection", "-": "difference", "^": "symmetric_difference"}
_MAX_CONSTANT_MEMBERS = 64


def _history(members: Value) -> object:
    return set, members.number if isinstance(members, Ref) else None


def has_history(c: Compiler, members: Value) -> bool:
    return c.env.places.get(_history(c.narrowed(members))) == YES


def _forget_history(c: Compiler, members: Value) -> None:
    if isinstance(members := c.narrowed(members), Ref):
        for number in (members.number, *c.twins(members.number)):
            c.env.places.pop(_history(Ref(number)), None)


def _constant_members(c: Compiler, members: Known) -> Value:
    constant = c.known(members, set, frozenset)
    if len(constant) > _MAX_CONSTANT_MEMBERS:
        return constants.in_memory(c, constant)
    if type(constant) is set:
        c.assumptions.contents(constant)
    return Known(tuple(constant))


def each_member(c: Compiler, items: Value, use: Use) -> None:
    """Go through any iterable, and through a set in an order of our own."""
    if mappings.is_listed(c, items):
        mappings.each_entry(c, items, lambda key, _: use(key))
    else:
        iteration.iterate(c, items, use)


def in_any_order(c: Compiler, members: Value) -> Value:
    result = c.a_list(())
    each_member(c, members, partial(lists.append, c, result))
    return result


def in_pythons_order(c: Compiler, members: Value, use: Use) -> None:
    if isinstance(members, Known):
        iteration.iterate(c, _constant_members(c, members), use)
        return
    if not has_history(c, members):
        raise NotCompilable("goes through a set whose order only the interpreter knows")
    before, history = c.view(members), in_any_order(c, members)
    type_ = types.list_of(lists.in_memory(c, history)[2])
    removals = c.removals

    def one_round(member: Value) -> None:
        use(member)
        if c.view(members) != before:
            if c.removals != removals:
                raise NotCompilable("changes a set while it goes through it")
            sizes = (mappings.pairs_in(c, each).count for each in (members, before))
            c.expect(c.b.test("eq", *sizes), "changes a set while it goes through it")

    in_python = partial(c.ask_python, lambda added: [*set(added)], [history], type_)
    has_several = c.b.test("sgt", lists.length(c, history), 1)
    iteration.iterate(c, c.choose(has_several, in_python, lambda: history), one_round)


@method("add", set, takes_choices=True)
def add(c: Compiler, members: Value, member: Value, /) -> None:
    mappings.store(c, members, member, NONE)


@method("discard", set, takes_choices=True)
def _discard(c: Compiler, members: Value, member: Value, /) -> None:
    _forget_history(c, members)
    mappings.discard(c, members, member)


@method("remove", set, takes_choices=True)
def _remove(c: Compiler, members: Value, member: Value, /) -> None:
    at = mappings.place_of(c, members, member)
    c.require(c.b.negate(c.b.test("eq", at, -1)), KeyError)
    _forget_history(c, members)
    mappings.remove_at(c, members, at)


@method("clear", set)
def _clear(c: Compiler, members: Value, /) -> None:
    mappings.clear(c, members)


@method("update", set)
def update(c: Compiler, members: Value, /, *iterables: Value) -> None:
    for items in iterables:
        if c.class_of(items) in (set, frozenset, dict):  # for which Python makes room at once
            _forget_history(c, members)
        each_member(c, items, partial(add, c, members))


@function(set)
@method("copy", set)
def set_of(c: Compiler, items: Value = NO_ITEMS, /) -> Value:
    result = mappings.empty(c, set)
    c.env.places[_history(result)] = YES
    update(c, result, items)
    return result


def display(c: Compiler, items: Value) -> Value:
    """Compile a set in braces, which Python fills in another way if all its items are constants."""
    _forget_history(c, result := set_of(c, items))
    return result


def _as_set(c: Compiler, items: Value) -> Value:
    return items if c.class_of(items) in (set, frozenset) else set_of(c, items)


def _chosen(c: Compiler, members: Value, other: Value, are_shared: bool) -> Value:
    result = mappings.empty(c, set)

    def offer(member: Value) -> None:
        is_shared = comparison.flag_of(c, dicts.contains(c, other, member))
        is_kept = is_shared if are_shared else c.b.negate(is_shared)
        c.choose(is_kept, lambda: mappings.append(c, result, member, NONE), lambda: None)

    each_member(c, members, offer)
    return result


def combined(name: str, c: Compiler, left: Value, right: Value, /) -> Value:
    """`name` is that of a method in `SYMBOLS`."""
    if name == "union":
        update(c, result := mappings.empty(c, set), left, right)
        return result
    right = _as_set(c, right)
    if name == "intersection":
        if isinstance(left, Known):
            left, right = right, left
        # Of two members that are equal, Python keeps that of the smaller set.
        result = _chosen(c, left, right, True)
        _require_one_spelling(c, result, right)
        return result
    result = _chosen(c, left, right, False)
    if name == "symmetric_difference":
        update(c, result, _chosen(c, right, left, False))
    return result


def _require_one_spelling(c: Compiler, *both: Value) -> None:
    found: set[type] = set()
    for each in both:
        if isinstance(each, Known):
            found |= types.classes_in(types.type_of(list(c.known(each))[:1000]))
        else:
            found |= types.classes_in(mappings.pairs_in(c, each).key)
    found -= {list, str, bytes, tuple, type(None)}
    if len(found) > 1 or not found <= {int, bool, types.DATE.cls}:
        raise NotCompilable("intersects sets whose equal members may differ")


def change_by(c: Compiler, symbol: str, members: Value, other: Value) -> None:
    """Compile `members |= other`, or another operator that changes a set in place."""
    if symbol == "|":
        update(c, members, other)
    elif symbol == "-" and c.narrowed(other) != members:
        each_member(c, other, partial(_discard, c, members))
    else:
        result = c.view(combined(SYMBOLS[symbol], c, members, other))
        _forget_history(c, members)
        c.removals += 1
        c.mutate(members, result)


def _count(c: Compiler, members: Value, other: Value, are_shared: bool) -> Value:
    return mappings.length(c, _chosen(c, members, _as_set(c, other), are_shared))


@method("issubset", set)
def _issubset(c: Compiler, members: Value, other: Value, /) -> Value:
    return comparison.compare(c, ast.Eq(), _count(c, members, other, False), Known(0))


@method("issuperset", set)
def _issuperset(c: Compiler, members: Value, other: Value, /) -> Value:
    return _issubset(c, other, members)


@method("isdisjoint", set)
def _isdisjoint(c: Compiler, members: Value, other: Value, /) -> Value:
    return comparison.compare(c, ast.Eq(), _count(c, members, other, True), Known(0))


for _name in SYMBOLS.values():
    method(_name, set)(partial(combined, _name))
for _symbol in "&-":
    method(f"{SYMBOLS[_symbol]}_update", set)(
        lambda c, members, other, /, _symbol=_symbol: change_by(c, _symbol, members, other)
    )
