"""Objects that are in two places at once, which words in memory cannot express.

During a call the compiler knows most objects by number, and so keeps their identity. It loses track
of one that goes into a list in memory, round a loop, or through a merge of paths. Such an object is
frozen, so that the call itself cannot tell it from its copies. This module says which of them may
be split in two when a value leaves the call, for an output or for state. That does no harm as long
as no later code changes one of the copies or compares them by identity. Otherwise the interpreter
makes the call, and the record that it emits then fits no row.
"""

from collections.abc import Callable, Iterator
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

from headrace._engine.effects.classes import compares_by_identity
from headrace._engine.effects.nodes import DEEPEST
from headrace._engine.native import types
from headrace._engine.native.backend.ir import Word
from headrace._engine.native.compiler.values import Choice, Items, Known, NotCompilable, Ref, Value
from headrace._engine.native.types import ListOf, Struct, Type

if TYPE_CHECKING:
    from headrace._engine.native.compiler.layout import Layout

IsChanged = Callable[[int], bool]
"""Whether later code may change, in place, an object that lies so deep in a value."""


class Occurrence(NamedTuple):
    """One place of a value that holds a mutable object."""

    number: int | None
    """It is negative for a constant, and None for the items of a list in memory."""
    type_: Struct | ListOf
    depth: int
    options: dict[Word, int]
    """What the tags of choices must be for the place to exist."""
    is_untracked: bool
    group: int | None
    """Objects that were read or stored in one piece are known to be different ones."""


def mutables_in(type_: Type, depth: int = 0) -> Iterator[tuple[Struct | ListOf, int]]:
    """The parts of a type that can change, each with its depth."""
    for each in types.alternatives(type_):
        if isinstance(each, (Struct, ListOf)) and types.is_mutable(each.cls):
            yield each, depth
        if isinstance(each, Struct):
            for item in each.items:
                yield from mutables_in(item, depth + 1)
        elif isinstance(each, ListOf):  # the pairs of a dict are no level of their own
            yield from mutables_in(each.item, depth + (each.cls is list))


def occurrences(
    c: "Layout", value: Value, depth: int = 0, options: dict[Word, int] | None = None
) -> Iterator[Occurrence]:
    value, options = c.narrowed(value), options or {}
    if isinstance(value, Choice):
        for number, option in c.options(value):
            yield from occurrences(c, option, depth, options | {value.tag: number})
        return
    contents, type_ = c.view(value), c.type_of(value)
    if not isinstance(type_, (Struct, ListOf)):
        return
    group = c.groups.get(value.number) if isinstance(value, Ref) else None
    if isinstance(value, Ref):
        is_untracked = c.are_in_memory(c.env, [value.number])
        yield Occurrence(value.number, type_, depth, options, is_untracked, group)
    elif isinstance(value, Known) and types.is_mutable(type_.cls):
        yield Occurrence(-id(value.thing), type_, depth, options, True, 0)
    if isinstance(contents, Items):
        for item in contents.items:
            yield from occurrences(c, item, depth + 1, options)
    else:
        for part, deeper in list(mutables_in(type_, depth))[1:]:
            yield Occurrence(None, part, deeper, options, True, group)


def held_elsewhere(c: "Layout", value: Value) -> Iterator[Occurrence]:
    """The places whose object a list in memory or a constant may hold too."""
    found = occurrences(c, value)
    return (each for each in found if each.is_untracked and (each.number or c.copies_items))


def are_alike(one: Any, other: Any) -> bool:
    """Whether one object could have both types."""
    names = [each.kind.names if isinstance(each, Struct) else None for each in (one, other)]
    have_keys = one.cls is dict and names[0] and names[1]
    return one.cls is other.cls and not (
        have_keys and set(names[0] or ()).isdisjoint(names[1] or ())
    )


def _are_together(one: Occurrence, other: Occurrence) -> bool:
    return all(other.options.get(tag, number) == number for tag, number in one.options.items())


def has_twins(c: "Layout", found: list[Occurrence]) -> bool:
    """Whether one object is surely in two places on some path."""
    numbered = [each for each in found if each.number and each.number > 0]
    return any(
        _are_together(one, other) and are_alike(one.type_, other.type_)
        for one, other in combinations(numbered, 2)
        if one.number == other.number or other.number in c.twins(one.number or 0)
    )


def doubtful(c: "Layout", found: list[Occurrence]) -> Iterator[Occurrence]:
    """The places whose object may be in another place of the same value too."""
    untracked = [each for each in found if each.is_untracked]
    yield from (each for each in untracked if each.number is None and c.copies_items)
    for one, other in combinations(untracked, 2):
        are_items = one.number is None and other.number is None
        are_apart = one.group is not None and one.group == other.group
        may_be_one = not are_items and (one.number == other.number or not are_apart)
        if may_be_one and _are_together(one, other) and are_alike(one.type_, other.type_):
            yield from (one, other)


def is_noticed(type_: Struct | ListOf, depth: int, is_changed: IsChanged) -> bool:
    return is_changed(min(depth, DEEPEST)) or compares_by_identity(type_.cls)


def require_apart(c: "Layout", value: Value, is_changed: IsChanged) -> None:
    """End the path if copying the value could make two objects of one, and that could show."""
    found = list(occurrences(c, value))
    if has_twins(c, found) or any(
        is_noticed(each.type_, each.depth, is_changed) for each in doubtful(c, found)
    ):
        raise NotCompilable("may put one mutable object in two places")
