"""Dicts whose keys vary, counters and sets, as objects. `pairs` has their memory.

A value that is read from a mapping is a copy of its words, but it may still be changed, as in
`groups[key].append(record)`. Such an object has a `Home`, and each change is *written back* there.
The copy must then be the only one that anybody can see, so:

- A write-back makes the other objects that could be the same one unusable.
- Taking a key out or replacing a value freezes all that was read from the mapping before.
- If a value of any mapping has also been put somewhere else in memory, a write-back is a side exit.
  That is noted while the code runs, since a loop may do the two in either order.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

from headrace._engine.native import types
from headrace._engine.native.backend.ir import TRUE, WORD, Word
from headrace._engine.native.compiler import aliasing, comparison, iteration, keys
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
    Unusable,
    Value,
)
from headrace._engine.native.types import NEVER, ListOf, Type

Use = Callable[[Value, Value], object]

_MAX_UNINDEXED = 32
"""A mapping that is only read gets an index once it has more pairs than this."""
_STALE = Unusable("reads an object that may have changed inside a dict")


def is_listed(c: Compiler, mapping: Value) -> bool:
    return isinstance(c.view(mapping), Scalar) and c.class_of(mapping) in (*types.DICTS, set)


def empty(c: Compiler, cls: type, factory: types.Factory = None) -> Value:
    return c.new_object(Scalar(types.pairs_of(NEVER, cls, factory), (0, 0, 0)))


def pairs_in(c: Compiler, mapping: Value, also: Type = NEVER) -> Pairs:
    """With pairs wide enough for `also`."""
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
    """The index of the key's pair, or -1."""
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
    """For keys of different types that may be equal, which are compared as Python compares them."""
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
    value = c.unflatten(
        pairs.value, iter(c.b.load_all(address, pairs.value.width)), made := list[int]()
    )
    c.group(made)
    if isinstance(mapping, Ref):
        c.merged_frozen.update(made)
        c.give_home(value, Home(mapping, index, value, partial(_write_back, c)))
    else:
        c.freeze(made)
    return value


def find(c: Compiler, mapping: Value, key: Value) -> Value:
    """The value, or NOTHING."""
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
    """As `mapping[key]`."""
    type_ = c.type_of(mapping)
    assert isinstance(type_, ListOf)
    if type_.cls is defaultdict:
        factory = type_.factory
        make = c.factories[factory] if isinstance(factory, int) else Known(factory)
        with c.without_python():  # or it might change the mapping between the search and the store
            return value_or_new(c, mapping, key, lambda: c.call(make))
    at = place_of(c, mapping, key)
    is_missing = c.b.test("eq", at, -1)
    if type_.cls is not dict:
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


def _relatives(c: Compiler, mapping: Ref) -> Iterator[int]:
    """The objects that were read from this mapping, or from one that may be the same."""
    for number, home in c.homes.items():
        is_same = home.mapping == mapping or home.mapping.number in c.twins(mapping.number)
        are_inner = home.mapping.number in c.homes and mapping.number in c.homes
        if number in c.env.places and (is_same or are_inner):
            yield number


def _disown(c: Compiler, mapping: Value) -> None:
    """What was read from the mapping may no longer be where its home says."""
    if isinstance(mapping, Ref):
        c.freeze([number for number in _relatives(c, mapping) if number != mapping.number])


def append(c: Compiler, mapping: Value, key: Value, value: Value) -> None:
    """The key is not there."""
    pair = Items(types.TUPLE, (key, value))
    pairs = pairs_in(c, mapping, c.type_of(pair))
    pairs.append(c.flatten_into_mapping(pair, pairs.type_.item))
    c.mutate(mapping, pairs.contents)


def _widened_for(c: Compiler, mapping: Value, value: Value) -> Pairs:
    return pairs_in(c, mapping, types.tuple_of(pairs_in(c, mapping).key, c.type_of(value)))


def replace(c: Compiler, mapping: Value, index: Word, value: Value) -> None:
    """The old key stays, as 1 does when 1.0 comes."""
    pairs = _widened_for(c, mapping, value)
    pairs.set_value(index, c.flatten_into_mapping(value, pairs.value))
    _disown(c, mapping)
    c.mutate(mapping, pairs.contents)


def _write_back(c: Compiler, home: Home, changed: Ref) -> None:
    own = set(c.objects_in(home.value))
    cls, outer = c.class_of(changed), _outer_objects(c, home)
    others = {*_relatives(c, home.mapping), *c.in_mappings}
    for number in others.union(*map(c.twins, others)) & c.env.places.keys() - own - outer:
        if not isinstance(c.env.places[number], Unusable) and _may_be(c, number, changed, cls):
            c.env.places[number] = _STALE

    def store() -> None:
        c.expect(c.has_shared_no_value(), "changes an object that a dict and something else hold")
        pairs = _widened_for(c, home.mapping, home.value)
        is_list = isinstance(contents := c.view(home.value), Scalar)
        # The contents of a list keep their spare room, which the list as an object would not.
        words = c.flatten(contents if is_list else home.value, pairs.value, sources := list[int]())
        is_repeated = len(set(sources)) < len(sources)
        c.put_in_mapping([n for n in sources if is_repeated or c.homes.get(n) != home])
        kept = pairs.set_value(home.at, words)
        if isinstance(home.value, Ref) and is_list and c.type_of(contents) is pairs.value:
            c.env.places[home.value.number] = Scalar(pairs.value, tuple(kept))
        c.mutate(home.mapping, pairs.contents)

    c.choose(c.b.test("ne", home.at, -1) if home.may_be_away else TRUE, store, lambda: None)


def _outer_objects(c: Compiler, home: Home) -> set[int]:
    """The mapping, and all that it is a part of."""
    outer = c.homes.get(home.mapping.number)
    return {home.mapping.number} | (
        {*c.objects_in(outer.value), *_outer_objects(c, outer)} if outer else set()
    )


def _may_be(c: Compiler, number: int, changed: Ref, cls: type) -> bool:
    other = Ref(number)
    if c.class_of(other) is not cls:
        return False
    try:
        return cls is not dict or aliasing.are_alike(c.type_of(other), c.type_of(changed))
    except NotCompilable:  # a part of it is unusable already
        return True


def store(c: Compiler, mapping: Value, key: Value, value: Value) -> None:
    at, b = place_of(c, mapping, key), c.b
    value = c.narrowed(value)
    home = c.homes.get(value.number) if isinstance(value, Ref) else None
    if home and (home.mapping, home.value) == (mapping, value) and not c.is_frozen(value):
        # It goes back where it came from, unless it is the default that stood in for a value.
        is_away = b.test("eq", home.at, -1)
        c.expect(b.either(is_away, b.test("eq", home.at, at)), "gives one object two keys")
        type_ = c.type_of(value)
        fresh = c.unflatten(type_, iter(c.flatten(value, type_)), [])
        c.choose(is_away, lambda: _store_at(c, mapping, at, key, fresh), lambda: None)
        c.freeze(list(c.objects_in(value)))
    else:
        _store_at(c, mapping, at, key, value)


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
    _disown(c, mapping)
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
    _disown(c, mapping)
    c.mutate(mapping, Scalar(pairs_in(c, mapping).type_, (0, 0, 0)))
