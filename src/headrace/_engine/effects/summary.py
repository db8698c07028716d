"""The result of the effect analysis."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from types import FunctionType
from typing import Any, NamedTuple

from headrace._engine.effects.nodes import CODE, Holder, is_opaque, within


class Effect(NamedTuple):
    """`reason` completes the sentence "This line …"."""

    file: str
    line: int
    reason: str


@dataclass
class Effects:
    """All that some functions may do, on any path. Objects are named by their ids."""

    first: Effect | None = None
    """The first side effect that was found. Keyed state and timers do not count as one."""
    outward: Effect | None = None
    """The first whose order among other operators' effects matters. That leaves out metrics,
    clocks, and changes to objects of which the analysis knows who else could see them."""
    changed: set[int] = field(default_factory=set)
    """The objects that outlive a call and may be changed by one."""
    assigned: set[tuple[int, str]] = field(default_factory=set)
    """The attributes, globals and cells that may be assigned, by their owner and their name."""
    read: set[tuple[int, str]] = field(default_factory=set)
    """Those that may be read, of modules, classes and functions' closures."""
    reached: set[int] = field(default_factory=set)
    """The objects that outlive a call and may be used by one."""
    changes: defaultdict[Holder, set[int]] = field(default_factory=lambda: defaultdict(set))
    """How deep inside a record or a state the objects lie that may be changed in place."""
    asks_identity: Effect | None = None
    """Where `is` or `id` may tell a record or a state from a copy of it."""
    returned: list[Any] = field(default_factory=list)
    """The objects that outlive a call, and may be its result or part of that."""
    stored: list[Any] = field(default_factory=list)
    """The objects that outlive a call, and may be put in keyed state."""
    returns_held: bool = False
    """Whether a result may also be held elsewhere, by an object that cannot be named."""
    kept: set[Holder] = field(default_factory=set)
    """Whose objects may be put in something that outlives the call."""
    changes_kept: bool = False
    """Whether their own code may change an object that they keep, or give to unknown code."""
    uses_state: bool = False
    uses_engine: bool = False
    """Whether they may get hold of a state or of another of the engine's objects that they keep."""
    functions: list[FunctionType] = field(default_factory=list)
    """The job's own functions that were read."""

    def add(self, effect: Effect, is_outward: bool = True) -> None:
        self.first = self.first or effect
        self.outward = self.outward or (effect if is_outward else None)

    def may_change(self, owner: object, name: str) -> bool:
        return id(owner) in self.changed or (id(owner), name) in self.assigned

    def may_disturb(self, other: "Effects") -> bool:
        """Whether these functions may change or assign something that the others use."""
        owners = self.changed.union(owner for owner, _ in self.assigned)
        return not owners.isdisjoint(other.reached) or any(
            number in self.changed or (number, name) in self.assigned for number, name in other.read
        )


def changes_of(effects: Iterable[Effects]) -> Effects:
    """What any of them may change or assign."""
    total = Effects()
    for each in effects:
        total.changed |= each.changed
        total.assigned |= each.assigned
    return total


def copyable_within(things: Iterable[Any]) -> dict[int, Any]:
    """Those of the objects inside these for which a copy is not as good as the original."""
    found = within(things)
    kinds = set(map(type, found.values()))
    fixed = {c for c in kinds if issubclass(c, (tuple, frozenset, Enum, *CODE)) or is_opaque(c)}
    return {number: each for number, each in found.items() if type(each) not in fixed}
