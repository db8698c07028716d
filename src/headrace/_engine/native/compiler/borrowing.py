"""Changing an object that lies inside a list, a dict or a map state, as in `rows[key]["n"] += 1`.

What is read from such a container is a copy of its words. To let it be changed all the same, it is
*borrowed*: it gets a `Home`, and each change is written back there. The copy must then be the only
one that anybody can see, so:

- A write-back makes the other objects that could be the same one unusable.
- A change that may move the container's items freezes all that was borrowed from it before.
- If an item may also lie somewhere else in memory, a write-back is a side exit. That is noted while
  the code runs (`Paths.note_shared`), since a loop may do the two things in either order. There is
  one note for lists and one for mappings, because grouping a list's items in a dict is common.
"""

from collections.abc import Callable, Iterator
from functools import partial

from headrace._engine.native.backend.ir import TRUE, Word
from headrace._engine.native.compiler import aliasing
from headrace._engine.native.compiler.context import Compiler
from headrace._engine.native.compiler.paths import Home
from headrace._engine.native.compiler.values import NotCompilable, Ref, Unusable, Value
from headrace._engine.native.types import Type

Store = Callable[[Home], None]
"""Writes the home's value to its place, with `words_of`."""

_STALE = Unusable("reads an object that may have changed inside a list or a dict")


def borrowed(
    c: Compiler, container: Value, at: Word, address: Word, type_: Type, store: Store
) -> Value:
    """The item at this address. `at` is whatever `store` needs to find its place again."""
    made: list[int] = []
    value = c.unflatten(type_, iter(c.b.load_all(address, type_.width)), made)
    c.group(made)
    if isinstance(container, Ref):
        c.merged_frozen.update(made)
        is_listed = getattr(getattr(c.view(container), "type_", None), "is_mapping", True) is False
        c.give_home(value, Home(container, at, value, partial(_write_back, c, store), is_listed))
    else:
        c.freeze(made)
    return value


def _relatives(c: Compiler, container: Ref) -> Iterator[int]:
    """The objects that were borrowed from this container, or from one that may be the same."""
    for number, home in c.homes.items():
        other = home.container.number
        is_same = other == container.number or other in c.twins(container.number)
        are_inner = other in c.homes and container.number in c.homes
        if number in c.env.places and (is_same or are_inner):
            yield number


def disown(c: Compiler, container: Value) -> None:
    """What was borrowed from the container may no longer be where its home says."""
    if isinstance(container, Ref) and c.homes:
        own = {container.number}
        if home := c.homes.get(container.number):
            own |= {*c.objects_in(home.value), *_outer_objects(c, home)}
        c.freeze([number for number in _relatives(c, container) if number not in own])


def _outer_objects(c: Compiler, home: Home) -> set[int]:
    """The container, and all that it is a part of."""
    outer = c.homes.get(home.container.number)
    around = {*c.objects_in(outer.value), *_outer_objects(c, outer)} if outer else set()
    return {home.container.number, *around}


def _may_be(c: Compiler, number: int, changed: Ref) -> bool:
    try:
        cls, other = c.class_of(changed), Ref(number)
        is_alike = c.class_of(other) is cls
        return is_alike and (
            cls is not dict or aliasing.are_alike(*map(c.type_of, (other, changed)))
        )
    except NotCompilable:  # a part of it is unusable already
        return True


def _write_back(c: Compiler, store: Store, home: Home, changed: Ref) -> None:
    own = {*c.objects_in(home.value), *_outer_objects(c, home)}
    others = {*_relatives(c, home.container), *(c.env.frozen if home.is_listed else c.in_mappings)}
    for number in sorted(others.union(*map(c.twins, others)) & c.env.places.keys() - own):
        if not isinstance(c.env.places[number], Unusable) and _may_be(c, number, changed):
            c.env.places[number] = _STALE

    def write() -> None:
        is_alone = c.has_shared_nothing(home.is_listed)
        c.expect(is_alone, "changes an object that a list or a dict and something else hold")
        store(home)

    c.choose(c.b.test("ne", home.at, -1) if home.may_be_away else TRUE, write, lambda: None)


def take_in(c: Compiler, home: Home, sources: list[int]) -> None:
    """These objects are written back. Those that a change has added now lie in memory too."""
    is_repeated = len(set(sources)) < len(sources)
    added = [number for number in sources if is_repeated or c.homes.get(number) != home]
    (c.put_in_memory if home.is_listed else c.put_in_mapping)(added)


def put(
    c: Compiler, container: Value, at: Word, value: Value, store: Callable[[Value], object]
) -> None:
    """Store a value at a place, or at a new one for -1. It may have been borrowed from there."""
    b, value = c.b, c.narrowed(value)
    home = c.homes.get(value.number) if isinstance(value, Ref) else None
    if not home or (home.container, home.value) != (container, value) or c.is_frozen(value):
        store(value)
        return
    # It is there already, unless it is a default that stood in for a value which was missing.
    is_away = b.test("eq", home.at, -1)
    c.expect(b.either(is_away, b.test("eq", home.at, at)), "puts one object in two places")
    fresh = c.unflatten(type_ := c.type_of(value), iter(c.flatten(value, type_)), [])
    c.choose(is_away, lambda: store(fresh), lambda: None)
    c.freeze(list(c.objects_in(value)))
