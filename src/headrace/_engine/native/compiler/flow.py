"""Where paths meet: after branches, and at the head of a loop.

Paths that meet may hold different values in one place, such as a variable. A *plan* says how they
differ. It is None if they do not, and a tuple of plans if only some items of a struct do. Otherwise
it is a type that all of them fit, or `Unusable` if there is none. Each path flattens its value to
the plan's words, phi nodes merge the words, and the value is rebuilt from those.

- Only what differs becomes words, so a constant stays a constant across a branch or a loop.
- A place that cannot be merged does no harm until it is read, which is then a side exit.
- A loop's body is compiled again until its plans no longer change. So the function that writes a
  body may run several times, and edges from the discarded passes must be ignored.
- Words have no identity. An object that is rebuilt after branches is a twin of its originals, and
  one that is rebuilt at the head of a loop is frozen.
- Each round of a loop counts against the call's `fuel`, so an endless loop takes a side exit.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from headrace._engine.native import types
from headrace._engine.native.backend.ir import Block, Builder, Flag, Word
from headrace._engine.native.compiler.assumptions import Assumptions
from headrace._engine.native.compiler.layout import CONSTANT, Layout
from headrace._engine.native.compiler.paths import Edge, Env, Home
from headrace._engine.native.compiler.values import (
    Choice,
    Dead,
    Items,
    Known,
    NotCompilable,
    Ref,
    Unusable,
    Value,
)
from headrace._engine.native.library import overhead
from headrace._engine.native.types import NoNativeType, Type, Union

Plan = Any
Action = Callable[[], object]

FUEL = 1 << 30
"""A call that loops more often may never end, and only the interpreter can say where it is."""
_ROUNDS_BETWEEN_PAUSES = 1 << 20
_RESULT = "result"
_MAX_PASSES = 12
_GONE = Unusable("reads a variable that may have been deleted")


class Checkpoint(NamedTuple):
    """A point to which the compiler can go back."""

    block: Block
    lines: int
    blocks: int
    env: Env
    assumptions: tuple[int, int]
    refusals: int
    where: tuple[str, int]


class Flow(Layout):
    def __init__(self, builder: Builder, assumptions: Assumptions, arena: int) -> None:
        super().__init__(builder, assumptions, arena)
        self.fuel = builder.variable()
        """The variable that counts how many more rounds of loops this call may make."""

    def choose(self, flag: Flag, then: Action, otherwise: Action) -> Value:
        """Write `then() if flag else otherwise()`, and join the two paths."""
        yes, no = self.fork(flag)
        return self.join(
            self.run_all(yes, lambda _: then()) + self.run_all(no, lambda _: otherwise())
        )

    def together(self, edges: list[Edge], action: Action) -> list[Edge]:
        """Do the action once, for all these paths, of which there may be none."""
        try:
            self.join([edge._replace(value=Known(None)) for edge in edges])
        except Dead:
            return []
        return self.attempt(action)

    def split(self, value: Value, action: Callable[[Value], Value | None]) -> Value:
        """Do the action for each thing that the value may be."""
        if isinstance(value := self.narrowed(value), Choice):
            return self.join(self.run_all(self.cases(value), action))
        return action(value) or Known(None)

    def split_all(self, values: Sequence[Value], action: Callable[..., Value | None]) -> Value:
        if not values:
            return action() or Known(None)
        return self.split(
            values[0], lambda first: self.split_all(values[1:], lambda *rest: action(first, *rest))
        )

    def unless_idle(self, action: Action) -> None:
        """Compile an action whose value is not used, and drop its code if it has no effect.

        The code goes into new blocks, and the present block jumps to those only if they are kept.
        """
        entry, mark, doubts = self.leave(), self.b.mark(), self.doubts
        self.b.block = start = self.b.new_block()
        self.env = entry.env.copy()
        edges = self.attempt(action)
        places = entry.env.places.items()
        is_same = all(edge.env.places.get(p) == value for edge in edges for p, value in places)
        if edges and is_same and self.doubts == doubts:
            self.b.discard_since(mark)
            self.enter(entry)
        else:
            self.b.block = entry.block
            self.b.jump(start)
            self.join([edge._replace(value=Known(None)) for edge in edges])

    def decide(self, value: Value, answer: Callable[[Value], object]) -> Value:
        """Give a constant answer for each thing that the value may be, without a branch.

        The result shares the value's tag, so a later test of the result narrows the value too.
        """
        if isinstance(value := self.narrowed(value), Choice):
            live = dict(self.options(value))
            answers = (
                self.decide(each, answer) if number in live else Known(None)
                for number, each in enumerate(value.options)
            )
            return Choice(value.tag, tuple(answers))
        return Known(answer(value))

    def join(self, edges: list[Edge]) -> Value:
        """Merge these paths into one, and return the merged value. Raises `Dead` if there is none.

        Each path flattens the places that differ and jumps to a new block, which starts with a phi
        node for each word that differs.
        """
        edges = [edge for edge in edges if not edge.block.is_discarded]
        if not edges:
            raise Dead
        if len(edges) == 1:
            return self.enter(edges[0])
        envs = [edge.env for edge in edges]
        for edge in edges:
            edge.env.places[_RESULT] = edge.value
        first = envs[0].places
        shared, others = list(first), [env.places for env in envs[1:]]
        for places in others:
            shared = [place for place in shared if place in places]
        unlike = {p for places in others for p in shared if places[p] is not first[p]}
        plans = {
            place: self._plan(None, [(env, env.places[place]) for env in envs], place)
            for place in shared
            if place in unlike
        }
        plans = {place: plan for place, plan in plans.items() if plan is not None}

        meeting, arrivals = self.b.new_block(), []
        sources: dict[Any, list[list[int]]] = {place: [] for place in plans}
        homes = {p: self._homes(envs, p) for p, plan in plans.items() if isinstance(plan, Type)}
        for number, edge in enumerate(edges):
            self.enter(edge)
            words: list[Word] = []
            for place, plan in plans.items():
                sources[place].append([])
                words += self._spill(edge.env.places[place], plan, sources[place][-1])
                if homes.get(place):
                    words.append(home.at if (home := homes[place][number]) else -1)
            arrivals.append((words, self.b.block))
            self.b.jump(meeting)
        self.b.block = meeting
        merged: list[Word] = []
        for column in zip(*(words for words, _ in arrivals), strict=True):
            merged.append(column[0] if len(set(column)) == 1 else self.b.new_name())
            if len(set(column)) > 1:
                self.b.phi(
                    meeting, str(merged[-1]), zip(column, (a[1] for a in arrivals), strict=True)
                )

        tags = [tag for tag in envs[0].tags if all(tag in env.tags for env in envs)]
        self.env = Env(
            {place: first[place] for place in shared},
            frozenset().union(*(env.frozen for env in envs)),
            {tag: frozenset().union(*(env.tags[tag] for env in envs)) for tag in tags},
        )
        remaining = iter(merged)
        for place, plan in plans.items():
            made: list[int] = []
            self.env.places[place] = self._fill(first[place], plan, remaining, made, place)
            self._relate(made, sources[place])
            if homes.get(place):
                home = next(filter(None, homes[place]))._replace(at=next(remaining))
                self.give_home(self.env.places[place], home._replace(may_be_away=True))
            if any(map(self.are_in_memory, envs, sources[place])):
                self._keep_group(made, sources[place])
                self.merged_frozen.update(made)
        return self.env.places.pop(_RESULT)

    def _homes(self, envs: list[Env], place: Any) -> list[Home | None]:
        """For each path, the home of the place's value. Those that have one share a container."""
        if not self.homes or type(place) is int:
            return []
        found: list[Home | None] = []
        ours = self.env
        try:
            for env in envs:
                self.env, value = env, env.places[place]
                found.append(home := self._home_of(value))
                if not home and self.is_elsewhere(list(self.objects_in(value))):
                    return []
        finally:
            self.env = ours
        return found if len({each.container for each in found if each}) == 1 else []

    def _home_of(self, value: Value) -> Home | None:
        """The home of a value that is a whole item of a container, or else is immutable."""
        options = [each for _, each in self.options(value)] if type(value) is Choice else [value]
        homes = []
        for each in options:
            home = self.homes.get(each.number) if isinstance(each, Ref) else None
            if home and home.value == each:
                homes.append(home)
            elif any(self.objects_in(each)):
                return None
        return homes[0] if len({(each.container, each.at) for each in homes}) == 1 else None

    def _keep_group(self, made: list[int], sources: list[list[int]]) -> None:
        """Objects that came in one piece on each path are still different objects."""
        groups = ([self.groups.get(number) for number in own] for own in sources)
        is_whole = all(len(set(own)) == len(own) for own in sources)
        if is_whole and all(len(own) < 2 or (own[0] and len(set(own)) == 1) for own in groups):
            self.group(made)

    def _relate(self, made: list[int], sources: list[list[int]]) -> None:
        for own in sources:
            is_tangled = len(set(own)) < len(own) or any(self.twins(n) & set(own) for n in own)
            if is_tangled or CONSTANT in own:
                self.freeze(made)
        self.link(made, [number for own in sources for number in own if number != CONSTANT])

    def _plan(self, before: Plan, values: list[tuple[Env, Value]], place: Any = None) -> Plan:
        """Find the plan for one place. `before` is what an earlier pass over a loop found."""
        first = values[0][1]
        if isinstance(before, Unusable) or all(value == first for _, value in values):
            return before
        structs = [value for _, value in values if isinstance(value, Items)]
        forms = {(each.kind, len(each.items)) for each in structs}
        if len(structs) == len(values) and len(forms) == 1 and not isinstance(before, Type):
            columns = zip(*(each.items for each in structs), strict=True)
            return tuple(
                self._plan(
                    before and before[n], [(e, v) for (e, _), v in zip(values, column, strict=True)]
                )
                for n, column in enumerate(columns)
            )
        ours, type_ = self.env, before if isinstance(before, Type) else types.NEVER
        try:
            for self.env, value in values:
                type_ = types.join(type_, self.type_of(value))
        except NotCompilable as error:
            return Unusable(str(error))
        except NoNativeType as error:
            return Unusable(f"has {error}")
        finally:
            self.env = ours
        if type(place) is int and isinstance(type_, Union):
            return Unusable("reads an object whose fields depend on the branch taken")
        return type_

    def _spill(self, value: Value, plan: Plan, sources: list[int]) -> list[Word]:
        if isinstance(plan, Type):
            return self.flatten(value, plan, sources)
        if isinstance(plan, tuple):
            parts = zip(value.items, plan, strict=True)  # type: ignore[attr-defined]
            return [word for item, each in parts for word in self._spill(item, each, sources)]
        return []

    def _fill(
        self, value: Value, plan: Plan, words: Iterator[Word], made: list[int], place: Any = None
    ) -> Value:
        if isinstance(plan, Type):
            unflatten = self.unflatten_contents if type(place) is int else self.unflatten
            return unflatten(plan, words, made)
        if isinstance(plan, tuple):
            assert isinstance(value, Items)
            parts = zip(value.items, plan, strict=True)
            return Items(value.kind, tuple(self._fill(v, each, words, made) for v, each in parts))
        return plan or value

    def loop(self, one_round: Callable[[], object]) -> None:
        """Repeat for ever. A round leaves the loop by sending its path elsewhere.

        The round is compiled again until the types at its end fit those at its start.
        """
        entry = self.leave()
        plans: dict[Any, Plan] = {}
        frozen = entry.env.frozen
        for _ in range(_MAX_PASSES):
            mark = self.b.mark()
            self.b.block = start = self.b.new_block()
            self.env = Env(entry.env.places.copy(), frozen, entry.env.tags.copy())
            found, now_frozen = self._pass(plans, one_round)
            now_frozen = frozen | (now_frozen & entry.env.places.keys())
            if found == plans and now_frozen == frozen:
                self.b.block = entry.block
                self.b.jump(start)
                return
            plans, frozen = found, now_frozen
            self.b.discard_since(mark)
        self.enter(entry)
        raise NotCompilable("has a loop whose variables keep changing their types")

    def _pass(
        self, plans: dict[Any, Plan], one_round: Callable[[], object]
    ) -> tuple[dict[Any, Plan], frozenset[int]]:
        """Compile a loop once with these plans. Return the plans and frozen objects at its end.

        The code is of use only if those are the same as at its start. It builds:

            before:  flatten the places that the loop changes, and go to head
            head:    merge their words with phi nodes, count the round, and run `one_round`
                     if the round ends: flatten the places again, and go to head
        """
        b, outer = self.b, list(self.env.places)
        first_words, before, head = self._carry(plans), b.block, b.new_block()
        b.jump(head)
        b.block = head
        names = [b.new_name() for _ in first_words]
        remaining, made = iter(names), list[int]()
        for place, plan in plans.items():
            self.env.places[place] = self._fill(
                self.env.places[place], plan, remaining, made, place
            )
        self.freeze(made)
        at_head = self.env.copy()
        self.burn_fuel()
        arrivals = [(first_words, before)]
        for edge in self.attempt(one_round):
            self.enter(edge)
            found = {}
            for place in outer:
                ends = [
                    (at_head, at_head.places[place]),
                    (edge.env, edge.env.places.get(place, _GONE)),
                ]
                if (plan := self._plan(plans.get(place), ends, place)) is not None:
                    found[place] = plan
            if found != plans:
                return found, self.env.frozen
            arrivals.append((self._carry(plans), b.block))
            b.jump(head)
            at_head = self.env
        for index, name in enumerate(names):
            b.phi(head, name, [(words[index], block) for words, block in arrivals])
        return plans, at_head.frozen

    def _carry(self, plans: dict[Any, Plan]) -> list[Word]:
        sources: list[int] = []
        places = self.env.places
        words = [
            w for p, plan in plans.items() for w in self._spill(places.get(p, _GONE), plan, sources)
        ]
        self.lose_track_of(sources)
        self.freeze(sources)
        return words

    def assumptions_hold(self) -> Flag:
        self.kept.append(still_hold := self.assumptions.hold)
        return self.b.call(overhead.pause, id(still_hold))

    def checkpoint(self) -> Checkpoint:
        b, marks = self.b, self.assumptions.mark()
        lines = len(b.block.lines)
        return Checkpoint(
            b.block, lines, b.mark(), self.env.copy(), marks, self.refusals, self.where
        )

    def take_back(self, start: Checkpoint) -> None:
        """Drop all the code that has been written since."""
        self.b.discard_since(start.blocks)
        del start.block.lines[start.lines :]
        start.block.is_closed = False
        self.b.block, self.env, self.where = start.block, start.env, start.where
        self.assumptions.forget_since(start.assumptions)
        self.refusals = start.refusals

    def note_unseen(self, failure: Exception) -> None:
        """The operation that has failed could go through Python, once it has been seen."""
        self._unseen = failure

    def burn_fuel(self) -> None:
        """Count a round of a loop. A long loop pauses for signals and other threads.

        Most rounds go straight to `end`. One in `_ROUNDS_BETWEEN_PAUSES` goes through `pause`,
        which calls into Python, and takes a side exit if an assumption has broken or the fuel is
        used up.
        """
        b, pause, end = self.b, self.b.new_block(), self.b.new_block()
        b.set(self.fuel, fuel := b.sub(b.get(self.fuel), 1))
        b.unless(b.test("ne", b.op("and", fuel, _ROUNDS_BETWEEN_PAUSES - 1), 0), pause)
        b.jump(end)
        b.block = pause
        may_go_on = b.both(self.assumptions_hold(), b.test("sgt", fuel, 0))
        b.branch(may_go_on, end, self.side_exit("loops for long"))
        b.block = end
