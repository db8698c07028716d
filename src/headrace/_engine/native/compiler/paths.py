"""One path through the code being compiled: what it knows, and the ways in which it can end.

The compiler follows one path at a time. A path is an open block of IR and an `Env`, which says what
each variable and object holds there. A branch makes more paths, each of which waits as an `Edge`
until it is taken up or joined with others (see `flow`). These are the invariants:

- A side exit is always correct, since a call's effects wait until it is complete. So code that the
  compiler does not understand raises `NotCompilable`, and `run` ends just that path with one.
- Code that ends its path or hands it on raises `Dead`, so nothing more is written to its block.
- Compiled code has no exception objects. Where Python is sure to raise a certain class, the path
  goes to the matching `except` clause (`fail`, `require`). Any doubt is a side exit (`expect`).
- A mutable object is a number, and its contents are in the `Env`, so all its names see a change.
  Once it has been copied into memory it is *frozen*, and a change to it is a side exit.
- A join may give an object a second number, its *twin*. Changing one makes the other unusable.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

from headrace._engine.native.backend.ir import FALSE, TRUE, Block, Builder, Flag, Word
from headrace._engine.native.compiler.values import (
    NONE,
    Choice,
    Dead,
    Items,
    Local,
    Mismatch,
    NotCompilable,
    Ref,
    Unusable,
    Value,
)
from headrace._engine.native.overhead import Overhead
from headrace._engine.native.types import NoNativeType


@dataclass
class Env:
    """What one path knows. `places` holds variables, state, and the contents of mutable objects."""

    places: dict[Any, Value] = field(default_factory=dict)
    frozen: frozenset[int] = frozenset()
    """Objects that are also somewhere in memory, where a change would not reach."""
    tags: dict[Word, frozenset[int]] = field(default_factory=dict)
    """What a choice's tag may still be."""

    def copy(self) -> "Env":
        return Env(self.places.copy(), self.frozen, self.tags.copy())


class Edge(NamedTuple):
    """A path that is put aside. Its block is still open."""

    block: Block
    env: Env
    value: Value


class Site(NamedTuple):
    """A side exit. It `is_foreseen` if its line compiles, but not for every value."""

    file: str
    line: int
    reason: str
    is_foreseen: bool
    is_unseen: bool = False
    """Whether the line would go through Python, if the interpreter had been seen to run it."""


class Handler(NamedTuple):
    classes: Any
    edges: list[Edge]


class Home(NamedTuple):
    """The container from which an object was read. `borrowing` says what follows from that."""

    container: Ref
    at: Word
    """Its place in the container."""
    value: Value
    """The whole item, of which the object may be just a part."""
    write_back: Callable[["Home", Ref], None]
    is_listed: bool
    """Whether the container is a list, and no mapping."""
    may_be_away: bool = False
    """Whether paths have met on some of which it is another object. `at` is then -1."""


class Paths:
    def __init__(self, builder: Builder) -> None:
        self.b = builder
        self.overhead = Overhead(builder, self._harmless_exit)
        self.doubts = 0
        """How often code has been written that may raise, or that may do more than give a value."""
        self.refusals = 0
        """How many paths have ended at something that is not compiled."""
        self._unseen: Exception | None = None
        self.env = Env()
        self.where = "", 0
        self.sites: dict[Site, Block] = {}
        self.handlers: tuple[Handler, ...] = ()
        """The `except` clauses around the present line, the nearest first."""
        self.reads: set[Any] = set()
        """The places whose values the code written so far has used."""
        self.groups: dict[int, int] = {}
        """Objects of one group are known to be different objects, also once they are frozen."""
        self.copies_items = False
        """Whether the code written so far may put one object in two places in memory."""
        self.merged_frozen: set[int] = set()
        """The objects that were frozen on one of the paths that led to them."""
        self.homes: dict[int, Home] = {}
        self.in_mappings: set[int] = set()
        """The objects that have been stored in a mapping, as a value or a part of one."""
        self._has_shared = {is_listed: builder.variable() for is_listed in (False, True)}
        """Whether this call may have put an item of a list, or of a mapping, in a second place."""
        self._copies: dict[int, set[int]] = {}
        self._objects = 0

    def leave(self, value: Value = NONE) -> Edge:
        return Edge(self.b.block, self.env, value)

    def enter(self, edge: Edge) -> Value:
        self.b.block, self.env = edge.block, edge.env
        return edge.value

    def send(self, edges: list[Edge], value: Value = NONE) -> NoReturn:
        edges.append(self.leave(value))
        raise Dead

    def run(self, edge: Edge, action: Callable[[Value], object]) -> list[Edge]:
        """Take up a path with its value, and return it again unless it ends."""
        if edge.block.is_discarded:
            return []
        where = self.where
        try:
            value = self.enter(edge)
            self.b.spend(1 + len(self.env.places) // 32)  # each fork and join goes over them
            result = action(value)
            return [self.leave(result if isinstance(result, Value) else NONE)]
        except Dead:
            pass
        except (NotCompilable, NoNativeType) as error:
            reason = str(error) if isinstance(error, NotCompilable) else f"has {error}"
            self.refusals += not isinstance(error, Mismatch)
            is_unseen = error is self._unseen
            self.b.jump(self.side_exit(reason, isinstance(error, Mismatch), is_unseen))
        finally:
            self.where = where
        return []

    def run_all(self, edges: list[Edge], action: Callable[[Value], object]) -> list[Edge]:
        return [each for edge in edges for each in self.run(edge, action)]

    def attempt(self, action: Callable[[], object]) -> list[Edge]:
        return self.run(self.leave(), lambda _: action())

    def fork(self, flag: Flag, value: Value = NONE) -> tuple[list[Edge], list[Edge]]:
        """Branch on the flag, and return the paths on which it is set and those on which it is not.

        A constant flag needs no branch, so one of the two lists is then empty.
        """
        if flag in (TRUE, FALSE):
            return ([self.leave(value)], []) if flag == TRUE else ([], [self.leave(value)])
        then, otherwise = self.b.new_block(), self.b.new_block()
        self.b.branch(flag, then, otherwise)
        return [Edge(then, self.env.copy(), value)], [Edge(otherwise, self.env, value)]

    def options(self, choice: Choice) -> list[tuple[int, Value]]:
        possible = self.env.tags.get(choice.tag)
        return [each for each in enumerate(choice.options) if not possible or each[0] in possible]

    def narrowed(self, value: Value) -> Value:
        while isinstance(value, Choice) and len(options := self.options(value)) == 1:
            value = options[0][1]
        if isinstance(value, Unusable):
            raise NotCompilable(value.reason)
        return value

    def cases(self, value: Value) -> list[Edge]:
        """Switch on the value's tag, and return a path for each thing that the value may be."""
        if not isinstance(value := self.narrowed(value), Choice):
            return [self.leave(value)]
        options, env, edges = self.options(value), self.env, []
        if not options:
            raise NotCompilable("has an item of a list that has always been empty")
        blocks = [self.b.new_block() for _ in options]
        labels = [f"i64 {n}, label %{to.label}" for (n, _), to in zip(options, blocks, strict=True)]
        self.b.close(f"switch i64 {value.tag}, label %{blocks[0].label} [{' '.join(labels[1:])}]")
        for (number, option), block in zip(options, blocks, strict=True):
            self.enter(Edge(block, env.copy(), option))
            self.env.tags[value.tag] = frozenset([number])
            edges += self.cases(option)
        return edges

    # Ending a path

    def side_exit(self, reason: str, is_foreseen: bool = True, is_unseen: bool = False) -> Block:
        self.doubts += 1
        site = Site(*self.where, reason, is_foreseen, is_unseen)
        if site not in self.sites or self.sites[site].is_discarded:
            self.sites[site] = self.b.new_block()
        return self.sites[site]

    @contextmanager
    def harmless(self) -> Iterator[None]:
        """Wrap code that takes side exits only in cases where Python would just go on."""
        before = self.doubts
        yield
        self.doubts = before

    def _harmless_exit(self, reason: str) -> Block:
        with self.harmless():
            return self.side_exit(reason)

    def give_up(self, reason: str) -> NoReturn:
        self.b.jump(self.side_exit(reason))
        raise Dead

    def expect(self, flag: Flag, otherwise: str) -> None:
        """Go on if the flag is set, and take a side exit with this reason if it is not."""
        if flag == FALSE:
            self.give_up(otherwise)
        self.b.unless(flag, self.side_exit(otherwise))

    def handler_for(self, error: type[BaseException]) -> Handler | None:
        self.doubts += 1
        return next((each for each in self.handlers if issubclass(error, each.classes)), None)

    def fail(self, error: type[BaseException], text: Value | None = None) -> NoReturn:
        """End the path at a point where Python is sure to raise exactly this class."""
        if handler := self.handler_for(error):
            self.send(handler.edges, Local(error, text) if text else NONE)
        self.give_up(f"raises {error.__name__}")

    def require(self, flag: Flag, error: type[BaseException]) -> None:
        """Go on if the flag is set. If it is not, Python is sure to raise exactly this class."""
        if flag == FALSE:
            self.fail(error)
        if handler := self.handler_for(error):
            [passed], failed = self.fork(flag)
            handler.edges.extend(failed)
            self.enter(passed)
        else:
            self.expect(flag, f"raises {error.__name__}")

    # Mutable objects

    def new_object(self, contents: Value) -> Ref:
        self._objects += 1
        self.env.places[self._objects] = contents
        return Ref(self._objects)

    def contents(self, ref: Ref) -> Value:
        self.reads.add(ref.number)
        lost = Unusable("uses an object that another branch made")
        return self.narrowed(self.env.places.get(ref.number, lost))

    def twins(self, number: int) -> set[int]:
        """The objects that may in truth be this one. A merge of paths makes such copies."""
        return self._copies.get(number, set())

    def link(self, copies: list[int], originals: list[int]) -> None:
        related = set(originals).union(*map(self.twins, originals))
        for number in copies:
            self._copies.setdefault(number, set()).update(related - {number})
        for number in related:
            self._copies.setdefault(number, set()).update(set(copies) - {number})

    def freeze(self, numbers: list[int]) -> None:
        self.env.frozen = self.env.frozen.union(numbers, *map(self.twins, numbers))

    def group(self, numbers: list[int]) -> None:
        self.groups.update(dict.fromkeys(numbers, min(numbers, default=0)))

    def are_in_memory(self, env: Env, numbers: list[int]) -> bool:
        """Whether one of these objects is frozen, or was so on a path that led to it."""
        return any(number in env.frozen or number in self.merged_frozen for number in numbers)

    def is_frozen(self, value: Value) -> bool:
        """Whether the object, a part of it or one of their twins is frozen."""
        numbers = set(self.objects_in(value))
        return not self.env.frozen.isdisjoint(numbers.union(*map(self.twins, numbers)))

    def is_elsewhere(self, numbers: list[int]) -> bool:
        """Whether one of these objects or of their twins may be in memory."""
        twins = [twin for number in numbers for twin in self.twins(number)]
        return self.are_in_memory(self.env, [*numbers, *twins])

    def objects_in(self, value: Value) -> Iterator[int]:
        """The numbers of the mutable objects that it is or holds, other than those in memory."""
        waiting, found = [value], set[int]()
        while waiting:
            match waiting.pop():
                case Ref(number) if number not in found and number in self.env.places:
                    found.add(number)
                    waiting.append(self.env.places[number])
                    yield number
                case Items(_, items):
                    waiting += items
                case Choice() as choice:
                    waiting += (option for _, option in self.options(choice))

    def give_home(self, value: Value, home: Home) -> None:
        if isinstance(value, Choice):
            for option in value.options:
                self.give_home(option, home)
        else:
            self.homes |= dict.fromkeys(self.objects_in(value), home._replace(value=value))

    def note_shared(self, is_listed: bool, has_shared: bool = True) -> None:
        self.b.set(self._has_shared[is_listed], int(has_shared))

    def has_shared_nothing(self, is_listed: bool) -> Flag:
        return self.b.test("eq", self.b.get(self._has_shared[is_listed]), 0)

    def lose_track_of(self, numbers: list[int]) -> None:
        related = set(numbers).union(*map(self.twins, numbers))
        kinds = {self.homes[number].is_listed for number in related & self.homes.keys()}
        for is_listed in sorted(kinds if related.isdisjoint(self.in_mappings) else {*kinds, False}):
            self.note_shared(is_listed)

    def mutate(self, target: Value, contents: Value, moves_items: bool = True) -> None:
        if not isinstance(target, Ref):
            raise NotCompilable("changes an object that outlives the call")
        twins = self.twins(target.number)
        if target.number in self.env.frozen or twins & self.env.frozen:
            raise NotCompilable("changes an object that a list, a loop or a constant also holds")
        home = self.homes.get(target.number)
        if not home and not twins.isdisjoint(self.homes):
            raise NotCompilable(
                "changes an object that may or may not be an item of a list or a dict"
            )
        for number in twins & self.env.places.keys():
            self.env.places[number] = Unusable("reads an object that changed under another name")
        self.env.places[target.number] = contents
        if moves_items and self.homes:
            self.freeze([n for n, each in self.homes.items() if each.container == target])
        if home:
            home.write_back(home, target)
