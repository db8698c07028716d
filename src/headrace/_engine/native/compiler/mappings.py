"""Compiles the operations on dicts whose keys vary, on counters and on sets.

Such a mapping is *listed*: it is a list of pairs in the order of their arrival, and a set's values
are None. `pairs` manages that memory and its hash index. This module adds Python's meaning.

- All pairs have one type. Storing a key or a value that does not fit converts them to a wider one.
- A key must be immutable, with built-in equality and hashing. A NaN takes a side exit, since Python
  finds it only by identity.
- The index is used only where equal keys are sure to hash alike. Keys of different types that may
  be equal, such as 1 and 1.0, are compared one by one as Python compares them.
- A value that is read is a copy, and each change to it is written back (see `borrowing`).
- A change may move the pairs, so it must end by giving the mapping its new words with `c.mutate`.
- A removal must be counted in `c.removals`. A loop over a mapping checks only its length at run
  time, and would not notice that one key has gone and another has come.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial

from headrace._engine.native import types
from headrace._engine.native.backend.ir import WORD, Word
from headrace._engine.native.compiler import borrowing, comparison, iteration, keys
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.pairs import Pairs
from headrace._engine.native.compiler.paths import Edge, Home
from headrace._engine.native.compiler.values import (
    MINUS_ONE,
    NONE,
    NOTHING,
    ZERO,
    Items,
    Known,
    Mismatch,
    NotCompilable,
    Ref,
    Scalar,
    Value,
)
from headrace._engine.native.types import NEVER, ListOf, Type

Use = Callable[[Value, Value], object]

_MAX_UNINDEXED = 32
"""A mapping that is only read gets an index once it has more pairs than this."""


def is_listed(c: Compiler, mapping: Value) -> bool:
    return isinstance(c.view(mapping), Scalar) and c.class_of(mapping) in (*types.DICTS, set)


def empty(c: Compiler, cls: type, factory: types.Factory = None) -> Value:
    return c.new_object(Scalar(types.pairs_of(NEVER, cls, factory), (0, 0, 0)))


def pairs_in(c: Compiler, mapping: Value, also: Type = NEVER) -> Pairs:
    """The mapping's pairs, converted if need be so that a pair of the type `also` fits too."""
    contents = c.view(mapping)
    if isinstance(contents, Known):
        raise NotCompilable(
            f"changes or goes through a {c.name_of(mapping)} that outlives the call"
        )
    old = c.type_of(contents)
    item = types.join(types.item_type(old), also)
    type_ = types.pairs_of(item, c.class_of(mapping), getattr(old, "factory", None))
    return Pairs(c, Scalar(type_, tuple(c.flatten(contents, type_))))


def length(c: Compiler, mapping: Value) -> Value:
    return c.an_int(pairs_in(c, mapping).count)


# Finding a key


def check_key(c: Compiler, key: Value) -> None:
    if isinstance(key, Known) and type(key.thing) is type:
        return
    if not types.is_plain_key(c.type_of(key)):
        raise Mismatch(f"has a key that is a {c.type_of(key)}")


def _checked(c: Compiler, key: Value) -> Type:
    if not types.is_plain_key(type_ := c.type_of(key)):
        c.split(key, lambda each: check_key(c, each))
    has_no_nan = keys.has_no_nan(c.b, type_ := c.type_of(key), c.flatten(key, type_))
    c.expect(has_no_nan, "has a NaN in a key")
    return type_


def place_of(c: Compiler, mapping: Value, key: Value) -> Word:
    """Return the index of the key's pair, or -1 if there is none."""
    pairs = pairs_in(c, mapping)
    is_own = isinstance(mapping, Ref) and not c.is_elsewhere([mapping.number])
    if pairs.is_hashed and is_own and is_listed(c, mapping):
        assert isinstance(mapping, Ref)
        before = pairs.contents
        pairs.index_if_longer_than(_MAX_UNINDEXED)
        _relocate(c, mapping, before, pairs.contents)
    return _place(c, pairs, key)


def _relocate(c: Compiler, mapping: Ref, old: Scalar, new: Scalar) -> None:
    """Give the mapping other words for the same pairs, under each name that it has."""
    for number in sorted(c.twins(mapping.number) & c.env.places.keys()):
        if isinstance(twin := c.env.places[number], Scalar) and twin.type_ is old.type_:
            is_it = c.b.both(*(c.b.test("eq", twin.words[n], old.words[n]) for n in range(2)))
            words = map(partial(c.b.select, is_it), new.words, twin.words)
            c.env.places[number] = Scalar(new.type_, tuple(words))
    c.env.places[mapping.number] = new


def _place(c: Compiler, pairs: Pairs, key: Value) -> Word:
    if isinstance(key, Known) and type(key.thing) is type:
        return -1
    type_ = _checked(c, key)
    if pairs.key is NEVER:
        return -1
    if pairs.is_hashed and types.fits(type_, pairs.key):
        return pairs.find(c.flatten(key, pairs.key))

    def for_one(each: Value) -> Value:
        own = c.type_of(each)
        if pairs.is_hashed and types.fits(own, pairs.key):
            return c.an_int(pairs.find(c.flatten(each, pairs.key)))
        is_apart = not isinstance(own, types.Struct) and keys.is_exact(types.join(own, pairs.key))
        return MINUS_ONE if pairs.is_hashed and is_apart else _searched(c, pairs, each)

    return c.whole(c.split(key, for_one))


def _searched(c: Compiler, pairs: Pairs, key: Value) -> Value:
    """Write a loop that compares the key with each pair's, and ends with its index or with -1.

    This is for keys of different types that may be equal, which no hash would find.
    """
    found: list[Edge] = []

    def look(index: Word) -> None:
        check_key(c, own := c.load(pairs.key, pairs.address_of(index)))
        yes, no = comparison.truth(c, comparison.equal(c, own, key, as_items=True))
        found.extend(edge._replace(value=c.an_int(index)) for edge in yes)
        c.join([edge._replace(value=NONE) for edge in no])

    pairs.charge_search(pairs.count)
    ended = c.attempt(lambda: iteration.count(c, 0, pairs.count, 1, look))
    return c.join(found + [edge._replace(value=MINUS_ONE) for edge in ended])


# Reading


def key_at(c: Compiler, mapping: Value, index: Word) -> Value:
    pairs = pairs_in(c, mapping)
    return c.load(pairs.key, pairs.address_of(index))


def value_at(c: Compiler, mapping: Value, index: Word) -> Value:
    pairs = pairs_in(c, mapping)
    address = c.b.add(pairs.address_of(index), pairs.key.width * WORD)
    return borrowing.borrowed(c, mapping, index, address, pairs.value, partial(_write_back, c))


def find(c: Compiler, mapping: Value, key: Value) -> Value:
    """Look the key up, and return its value or NOTHING."""
    at = place_of(c, mapping, key)
    return c.choose(c.b.test("eq", at, -1), lambda: NOTHING, lambda: value_at(c, mapping, at))


def value_or_new(c: Compiler, mapping: Value, key: Value, new: Callable[[], Value]) -> Value:
    """The key's value, which `new` makes if there is none yet."""
    at = place_of(c, mapping, key)

    def add() -> Value:
        append(c, mapping, key, new())
        return c.an_int(c.b.sub(pairs_in(c, mapping).count, 1))

    return value_at(
        c, mapping, c.whole(c.choose(c.b.test("eq", at, -1), add, lambda: c.an_int(at)))
    )


def load(c: Compiler, mapping: Value, key: Value) -> Value:
    """Compile `mapping[key]`. For a missing key a defaultdict adds a value, and a Counter has 0."""
    type_ = c.type_of(mapping)
    assert isinstance(type_, ListOf)
    if type_.cls is defaultdict:
        factory = type_.factory
        make = c.factories[factory] if isinstance(factory, int) else Known(factory)
        with c.without_python():  # or it might change the mapping between the search and the store
            return value_or_new(c, mapping, key, lambda: c.call(make))
    at = place_of(c, mapping, key)
    is_missing = c.b.test("eq", at, -1)
    if type_.cls is Counter:
        return c.choose(is_missing, lambda: ZERO, lambda: value_at(c, mapping, at))
    c.require(c.b.negate(is_missing), KeyError)
    return value_at(c, mapping, at)


def each_entry(c: Compiler, mapping: Value, use: Use) -> None:
    first, removals = pairs_in(c, mapping), c.removals

    def one_round(index: Word) -> None:
        before = c.view(mapping)
        use(key_at(c, mapping, index), value_at(c, mapping, index))
        if c.view(mapping) != before:
            if c.removals != removals:
                raise NotCompilable("takes a key out of a dict while it goes through one")
            is_kept = c.b.test("eq", pairs_in(c, mapping).count, first.count)
            c.expect(is_kept, "adds a key to a dict while it goes through it")

    if first.key is not NEVER:
        iteration.count(c, 0, first.count, 1, one_round)


# Changing


def append(c: Compiler, mapping: Value, key: Value, value: Value) -> None:
    """Add a pair whose key is known not to be there."""
    pair = Items(types.TUPLE, (key, value))
    pairs = pairs_in(c, mapping, c.type_of(pair))
    pairs.append(c.flatten_into_mapping(pair, pairs.type_.item))
    c.mutate(mapping, pairs.contents, moves_items=False)


def _widened_for(c: Compiler, mapping: Value, value: Value) -> Pairs:
    return pairs_in(c, mapping, types.tuple_of(pairs_in(c, mapping).key, c.type_of(value)))


def replace(c: Compiler, mapping: Value, index: Word, value: Value) -> None:
    """Give a pair a new value. Its key stays, as the key 1 does in Python when 1.0 is stored."""
    pairs = _widened_for(c, mapping, value)
    pairs.set_value(index, c.flatten_into_mapping(value, pairs.value))
    borrowing.disown(c, mapping)
    c.mutate(mapping, pairs.contents)


def _write_back(c: Compiler, home: Home) -> None:
    pairs = _widened_for(c, home.container, home.value)
    is_list = isinstance(contents := c.view(home.value), Scalar)
    # The contents of a list keep their spare room, which the list as an object would not.
    words = c.flatten(contents if is_list else home.value, pairs.value, sources := list[int]())
    borrowing.take_in(c, home, sources)
    kept = pairs.set_value(home.at, words)
    if isinstance(home.value, Ref) and is_list and c.type_of(contents) is pairs.value:
        c.env.places[home.value.number] = Scalar(pairs.value, tuple(kept))
    c.mutate(home.container, pairs.contents, moves_items=False)


def store(c: Compiler, mapping: Value, key: Value, value: Value) -> None:
    at = place_of(c, mapping, key)
    borrowing.put(c, mapping, at, value, partial(_store_at, c, mapping, at, key))


def _store_at(c: Compiler, mapping: Value, at: Word, key: Value, value: Value) -> None:
    c.choose(
        c.b.test("eq", at, -1),
        lambda: append(c, mapping, key, value),
        lambda: None if c.class_of(mapping) is set else replace(c, mapping, at, value),
    )


def remove_at(c: Compiler, mapping: Value, index: Word) -> None:
    pairs = pairs_in(c, mapping)
    pairs.remove(index)
    c.removals += 1
    borrowing.disown(c, mapping)
    c.mutate(mapping, pairs.contents)


def take(c: Compiler, mapping: Value, index: Word) -> Value:
    """Remove a pair, and return its value."""
    pairs = pairs_in(c, mapping)
    value = c.item_at(c.b.add(pairs.address_of(index), pairs.key.width * WORD), 0, pairs.value)
    remove_at(c, mapping, index)
    return value


def discard(c: Compiler, mapping: Value, key: Value) -> None:
    at = place_of(c, mapping, key)
    c.choose(c.b.test("eq", at, -1), lambda: None, lambda: remove_at(c, mapping, at))


def clear(c: Compiler, mapping: Value) -> None:
    c.removals += 1
    borrowing.disown(c, mapping)
    c.mutate(mapping, Scalar(pairs_in(c, mapping).type_, (0, 0, 0)))
