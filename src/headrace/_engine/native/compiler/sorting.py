"""`sorted`, `list.sort`, and `nlargest` and `nsmallest` of `heapq`.

If any two keys have an order, every stable sort gives the same result, whichever pairs it compares.
So keys of a type that guarantees this are made into ranks, which `library.sorting` sorts. Those
types are numbers without NaN, text, dates, and tuples of them. For any other type it matters which
pairs are compared, if only for the error, and Python's own sort does the work.
"""

import dataclasses
import heapq
from collections.abc import Iterator
from functools import partial

from headrace._engine.effects.classes import is_generated
from headrace._engine.native import types
from headrace._engine.native.backend.ir import WORD, Word
from headrace._engine.native.compiler import (
    arithmetic,
    iteration,
    keys,
    lists,
    recipes,
    sets,
    subscripts,
)
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.registry import function, method
from headrace._engine.native.compiler.values import (
    NO,
    NONE,
    ZERO,
    Choice,
    Invocable,
    Items,
    Known,
    NotCompilable,
    Scalar,
    Value,
)
from headrace._engine.native.library import sorting
from headrace._engine.native.types import BOOL, DATETIME, FLOAT, INT, NEVER, Struct, Type

_MAX_RANK_WORDS = 62
_NUMBERS = {INT, FLOAT, BOOL}


def _is_ranked(type_: Type) -> bool:
    if isinstance(type_, Struct):
        is_tuple = type_.cls is tuple or (
            types.is_named_tuple(type_.cls) and not types.has_code(type_)
        )
        return (is_tuple or _is_ordered_by_fields(type_)) and all(map(_is_ranked, type_.items))
    return type(type_) is types.Atom or (
        type_ is not NEVER and {*types.alternatives(type_)} <= _NUMBERS
    )


def _is_ordered_by_fields(type_: Struct) -> bool:
    """Whether it is that of a dataclass with `order=True` that compares all its fields."""
    cls = type_.cls
    are_generated = all(is_generated(vars(cls).get(name)) for name in ("__lt__", "__eq__"))
    if not (are_generated and dataclasses.is_dataclass(cls)) or types.has_code(type_):
        return False
    return tuple(each.name for each in dataclasses.fields(cls) if each.compare) == type_.kind.names


def _has_own_order(type_: Type) -> bool:
    """Whether Python's sort would run the job's own code, which it must not do on copies."""
    return any(isinstance(each, Struct) and types.has_code(each) for each in types.types_in(type_))


def _leaves(type_: Type) -> Iterator[Type]:
    if isinstance(type_, Struct):
        for each in type_.items:
            yield from _leaves(each)
    else:
        yield FLOAT if isinstance(type_, types.Union) else type_


class _Ranks:
    """The ranks of one sort, in the scratch memory."""

    def __init__(self, c: Compiler, type_: Type, count: Word) -> None:
        self._c, self._type, self.width, self.strings = c, type_, 0, 0
        for leaf in _leaves(type_):
            self.strings |= leaf.has_pointers << self.width
            self.width += leaf.width
        self.start = c.allocate(c.b.mul(count, self.width * WORD))

    def put(self, index: Word, key: Value) -> None:
        b = self._c.b
        words = list(self._words(key, self._type))
        b.store_all(b.add(self.start, b.mul(index, self.width * WORD)), words)
        place = 0
        for leaf in _leaves(self._type):
            if leaf is DATETIME:
                is_alike = b.test("eq", words[place + 1], b.load(self.start, place + 1))
                self._c.expect(is_alike, "mixes naive and aware times")
            place += leaf.width

    def _words(self, key: Value, type_: Type) -> Iterator[Word]:
        c, b = self._c, self._c.b
        if isinstance(type_, Struct):
            contents = c.view(key)
            assert isinstance(contents, Items)
            for item, own in zip(contents.items, type_.items, strict=True):
                yield from self._words(item, own)
            return
        if isinstance(type_, types.Union):
            key, type_ = c.split(key, lambda each: c.a_float(arithmetic.exact_real(c, each))), FLOAT
        words = c.flatten(key, type_)
        c.expect(keys.has_no_nan(b, type_, words), "sorts a NaN")
        for part in keys.canonical(b, type_, words):
            if type_ is FLOAT:  # the bits of negative floats fall as the floats rise
                yield b.op("xor", part[0], b.op("lshr", b.op("ashr", part[0], 63), 1))
            else:
                yield from part


def _by_ranks(c: Compiler, items: Value, by: Value, is_falling: Value, may_tie: bool) -> Value:
    b, (start, count, item) = c.b, lists.in_memory(c, items)
    first_key, _, key_type = lists.in_memory(c, by)
    ranks = _Ranks(c, key_type, count)
    iteration.count(c, 0, count, 1, lambda n: ranks.put(n, c.item_at(first_key, n, key_type)))
    order, layout = c.allocate(b.mul(count, 2 * WORD)), (count, ranks.width, ranks.strings)
    direction = b.select(b.test("eq", c.whole(is_falling), 0), 1, -1)
    b.call(sorting.sort, ranks.start, *layout, direction, order)
    if not may_tie:
        has_ties = b.call(sorting.has_ties, order, *layout)
        c.expect(b.negate(has_ties), "sorts a set by keys that tie")
    size = item.width * WORD
    out = c.allocate(b.mul(count, size))

    def gather(index: Word) -> None:
        rank = b.sub(b.load(b.add(order, b.mul(index, WORD))), ranks.start)
        source = b.add(start, b.mul(b.op("udiv exact", rank, ranks.width * WORD), size))
        b.store_all(b.add(out, b.mul(index, size)), b.load_all(source, item.width))

    c.repeat(count, gather)
    return c.new_object(Scalar(types.list_of(item), (out, count, 0)))


def _by_keys(values: list[object], ranks: list[int], is_falling: bool) -> list[object]:
    order = sorted(range(len(values)), key=ranks.__getitem__, reverse=is_falling)
    return [values[n] for n in order]


@function(sorted)
def _sorted(c: Compiler, items: Value, /, *, key: Value = NONE, reverse: Value = NO) -> Value:
    is_unordered = c.class_of(items) is set and not isinstance(items, Known)
    if is_unordered and key != NONE and sets.has_history(c, items):
        is_unordered = False
    source = sets.in_any_order(c, items) if is_unordered else lists.copied(c, items)
    return _in_order(c, source, key, reverse, is_unordered)


def _key_of(c: Compiler, key: Value, item: Value) -> Value:
    """None has no order, so a key that may be None, as that of `dict.get`, hardly ever is."""
    if not isinstance(result := c.narrowed(c.call(key, item)), Choice):
        return result
    return c.split(result, lambda each: c.give_up("sorts by None") if each == NONE else each)


def _in_order(c: Compiler, source: Value, key: Value, reverse: Value, is_unordered: bool) -> Value:
    """`source` is a list that nothing else holds."""
    by = source
    if key != NONE:
        by = c.a_list(())
        with c.without_python() if is_unordered else c.inside(c.frame):
            iteration.iterate(c, source, lambda each: lists.append(c, by, _key_of(c, key, each)))
    key_type = lists.in_memory(c, by)[2]
    if key_type is NEVER:
        return source
    if _is_ranked(key_type) and 0 < key_type.width <= _MAX_RANK_WORDS:
        return _by_ranks(c, source, by, reverse, may_tie=not is_unordered or key == NONE)
    if not is_unordered and _has_own_order(key_type):
        with c.without_python(), c.inside(c.frame, ()):
            ranks = c.call(Known(recipes.ranks_of), by)
        return _by_ranks(c, source, ranks, reverse, may_tie=True)
    if is_unordered:
        raise NotCompilable(f"sorts a set by values that are a {key_type}")
    if key == NONE:
        return lists.reordered(
            c, source, lambda v, down: sorted(v, reverse=down), reverse, by=source
        )
    return lists.reordered(c, source, _by_keys, by, reverse, by=by)


@method("sort", list)
def _sort(c: Compiler, target: Value, /, *, key: Value = NONE, reverse: Value = NO) -> None:
    before = c.view(target)
    source = c.new_object(lists.part(c, target, 0, lists.length(c, target), is_moved=True))
    c.freeze([source.number])  # a change that the key function made would not reach the list
    result = c.view(_in_order(c, source, key, reverse, False))
    if c.view(target) != before:
        raise NotCompilable("changes a list while it sorts it")
    c.mutate(target, result)


def first_in_order(
    is_falling: bool, c: Compiler, n: Value, iterable: Value, key: Value = NONE
) -> Value:
    """The first `n` of the sorted items, or for None all of them."""
    with c.without_python(), c.inside(c.frame, ()):  # `heapq` calls the key at other times
        by_rank = _sorted(c, iterable, key=_ranked_only(c, key, n), reverse=Known(is_falling))
    if n == NONE:
        return by_rank
    return subscripts.load_slice(c, by_rank, NONE, c.call(Known(max), n, ZERO), NONE)


def _ranked_only(c: Compiler, key: Value, n: Value) -> Value:
    """A heap compares other pairs than a sort does, so the keys must all have an order."""

    def checked(given: list[Value], _: dict[str, Value]) -> Value:
        result = given[0] if key == NONE else _key_of(c, key, *given)
        if not _is_ranked(c.type_of(result)):
            raise NotCompilable(f"takes the first few by values that are a {c.type_of(result)}")
        return result

    return key if n == NONE else Invocable(checked)


for _real, _is_falling in (heapq.nlargest, True), (heapq.nsmallest, False):
    function(_real)(partial(first_in_order, _is_falling))
