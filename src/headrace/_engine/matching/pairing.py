"""Which saved operator each operator of the job is.

A `uid` settles it. Without one, two operators are compared by the traits that they share (see
`plan.profiles`), by their states and by their neighbours. Some of this evidence says what an
operator is for, and is *strong*: its name, its class, its states, and where its results go. The
rest is *weak*, since harmless edits change it all the time.

A pair is accepted only if it beats every rival pair that has one of its two operators. To beat a
rival, it needs all the rival's strong evidence and more, or the same and then all the weak evidence
and more. So evidence that points two ways decides nothing. Each accepted pair takes its operators
out of the contest and is evidence for its neighbours, so rounds go on until nothing changes.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from headrace._engine.checkpoint.metadata import Metadata, OperatorState, Profile
from headrace._engine.checkpoint.operator_ids import stem_of, uid_in
from headrace._engine.core.stored_names import ENGINE_PREFIX
from headrace._engine.plan.job_plan import JobPlan, OperatorPlan

SOURCE_KINDS = "source", "source-function"
WINDOW_KINDS = "window", "aligned window"
_STRONG = "name", "class", "at", "to", "state"

Pair = tuple[str, str]
"""The id of a saved operator, and that of one of the job's."""


class _Evidence(NamedTuple):
    strong: frozenset[str]
    weak: frozenset[str]
    is_exact: bool
    """Whether the two have the same code, and the same stateless steps around them."""


@dataclass
class Pairing:
    saved_ids: dict[str, str] = field(default_factory=dict)
    """By the id of each of the job's operators that the checkpoint has."""
    doubts: dict[str, list[str]] = field(default_factory=dict)
    """For each saved operator that could not be placed, the operators that it may be."""


def family_of(kind: str) -> str:
    """Which class runs a window is no part of its state."""
    return "window" if kind in WINDOW_KINDS else kind


def _kind(trait: str) -> str:
    return trait.partition(":")[0]


def _of_kind(traits: Iterable[str], *kinds: str) -> frozenset[str]:
    return frozenset(trait for trait in traits if _kind(trait) in kinds)


def _traits(operator: OperatorState | OperatorPlan, states: Iterable[str]) -> frozenset[str]:
    if isinstance(operator, OperatorState):
        all_settings = [each.settings for each in operator.states.values()]
    else:
        meaning = operator.meaning
        all_settings = [meaning.settings, *(each.settings for each in meaning.states.values())]
    settings = (f"setting:{item}" for each in all_settings for item in each.items())
    named = (f"state:{name}" for name in states if not name.startswith(ENGINE_PREFIX))
    return frozenset((*operator.profile.traits, *settings, *named))


class _Graph:
    """The stateful operators of one version of the job."""

    def __init__(self, profiles: dict[str, Profile]) -> None:
        self._profiles = profiles
        self.inputs = {k: {i for each in p.inputs or () for i in each} for k, p in profiles.items()}
        self.consumers: defaultdict[str, set[str]] = defaultdict(set)
        for key, inputs in self.inputs.items():
            for each in inputs:
                self.consumers[each].add(key)

    def sources_of(self, key: str) -> set[str] | None:
        """None if the checkpoint does not say."""
        found, waiting = {key}, [key]
        while waiting:
            if (each := waiting.pop()) not in self._profiles or self._profiles[each].inputs is None:
                return None
            waiting += self.inputs[each] - found
            found |= self.inputs[each]
        return {each for each in found if not self.inputs[each]}


class Matchmaker:
    """`states_of` names the states that one of the job's operators asks for. `has_grown` says
    whether a source still reads all that a saved one did."""

    def __init__(
        self,
        metadata: Metadata,
        plan: JobPlan,
        states_of: Callable[[str], Collection[str]],
        has_grown: Callable[[str, str], bool],
    ) -> None:
        self._saved, self._new = metadata.operators, plan.operators
        old_logic, logic = (
            {k: v.profile.logic for k, v in ops.items()} for ops in (self._saved, self._new)
        )
        self._is_same_script = "" != metadata.script == plan.script_digest and old_logic == logic
        self._has_grown = cache(has_grown)
        self._old_graph = _Graph({key: each.profile for key, each in self._saved.items()})
        self._new_graph = _Graph({key: each.profile for key, each in self._new.items()})
        self._old_sources = cache(self._old_graph.sources_of)
        self._new_sources = cache(self._new_graph.sources_of)
        self._old_traits = cache(lambda key: _traits(self._saved[key], self._saved[key].states))
        self._new_traits = cache(lambda key: _traits(self._new[key], states_of(key)))
        self._pairing = Pairing()
        self._unmoved: set[str] = set()
        """Those that were paired only by their order, and so are no evidence for others."""
        self._ids = self._pairing.saved_ids

    def pair(self, given: dict[str, str], unwanted: Collection[str]) -> Pairing:
        """`given` has the pairs that the script names. `unwanted` ones are paired only by a uid."""
        self._ids |= given
        self._ids |= {k: k for k in self._new if uid_in(k) is not None and k in self._saved}
        if self._is_unchanged():
            self._ids |= {key: key for key in self._new if key in self._saved}
            return self._pairing
        taken = {*self._ids.values(), *unwanted}
        old = [k for k, each in self._saved.items() if k not in taken and _is_open(k, each)]
        new = [k for k, each in self._new.items() if k not in self._ids and each.profile.traits]
        self._contest([key for key in old if self._saved[key].kind in SOURCE_KINDS], new)
        self._contest([key for key in old if self._saved[key].kind not in SOURCE_KINDS], new)
        self._pair_steps()
        return self._pairing

    def _is_unchanged(self) -> bool:
        return (
            all(key == saved_id for key, saved_id in self._ids.items())
            and all(
                key in self._new and self._new[key].profile.traits == each.profile.traits
                for key, each in self._saved.items()
            )
            and self._saved.keys() == self._new.keys()
        )

    def _contest(self, old: list[str], new: list[str]) -> None:
        pairs = [(o, n) for o in old for n in new if n not in self._ids and self._may_be(o, n)]
        while pairs:
            contest = _Contest({pair: self._evidence(*pair) for pair in pairs})
            if not (winners := contest.winners() or contest.among_twins().winners()):
                winners = [pair for pair in pairs if self._stays_put(pair, contest)]
                self._unmoved.update(o for o, _ in winners)
            if not winners:
                break
            self._ids |= {n: o for o, n in winners}
            taken = {o for o, _ in winners}
            pairs = [(o, n) for o, n in pairs if o not in taken and n not in self._ids]
        for o, n in pairs:
            self._pairing.doubts.setdefault(o, []).append(n)

    def _may_be(self, o: str, n: str) -> bool:
        """False if one operator has plainly been removed and another added."""
        old, new = self._saved[o], self._new[n]
        if family_of(old.kind) != family_of(new.kind) or self._reads_other_sources(o, n):
            return False
        before, now = self._old_traits(o), self._new_traits(n)
        shared = {*map(_kind, before & now)}
        both = {*map(_kind, before)} & {*map(_kind, now)}
        is_other_class = "class" in both - shared
        if old.location != new.location:
            return not is_other_class and (bool(old.state_names) or o == n)
        if shared & {"name", "at"}:
            return True
        goes_elsewhere = "to" in both - shared
        if goes_elsewhere and "code" in both and not _is_exact(before, now):
            return False
        return not is_other_class or "code" in shared or "state" in shared

    def _reads_other_sources(self, o: str, n: str) -> bool:
        old = self._old_sources(o)
        if not old or o in old or not old <= {*self._ids.values()}:
            return False
        return old.isdisjoint(map(self._ids.get, self._new_sources(n) or ()))

    def _evidence(self, o: str, n: str) -> _Evidence:
        before, now = self._old_traits(o), self._new_traits(n)
        shared = before & now
        strong = _of_kind(shared, *_STRONG)
        old, new = self._saved[o], self._new[n]
        if old.kind in SOURCE_KINDS and old.location != new.location and self._has_grown(o, n):
            strong |= {f"at:{old.location}"}
        inputs = self._old_graph.inputs[o] & {*map(self._ids.get, self._new_graph.inputs[n])}
        consumers = self._old_graph.consumers[o] & {
            *map(self._ids.get, self._new_graph.consumers[n])
        }
        inputs, consumers = inputs - self._unmoved, consumers - self._unmoved
        place = {*(f"input:{each}" for each in inputs), *(f"consumer:{each}" for each in consumers)}
        return _Evidence(strong, shared - strong | place, _is_exact(before, now))

    def _stays_put(self, pair: Pair, contest: "_Contest") -> bool:
        """Whether these are among operators that nothing tells apart, and that nobody has moved."""
        o, n = pair
        ours, rivals = contest.evidence[pair], contest.rivals(pair)
        if o != n or not all(
            ours.strong >= contest.evidence[each].strong
            and ours.weak >= contest.evidence[each].weak
            for each in rivals
        ):
            return False
        tied = (each for each in rivals if contest.evidence[each][:2] == ours[:2])
        if not all((key, key) in contest.evidence for each in tied for key in each):
            return False
        # Format 3 has no digests, and an operator with no state has only its watermark to lose.
        is_unknown = not (self._saved[o].profile.code and self._saved[o].state_names)
        return ours.is_exact or self._is_same_script or is_unknown

    def _pair_steps(self) -> None:
        """A stateless step has saved only how far its input had got, like its siblings."""
        taken = {*self._ids.values()}
        for key, new in self._new.items():
            if key in self._ids or new.profile.traits or uid_in(key) is not None:
                continue
            inputs = [
                sorted(self._ids.get(i, "") for i in each) for each in new.profile.inputs or ()
            ]
            saved_id = f"{stem_of(new.kind, False, inputs)}:{key.rpartition(':')[2]}"
            if saved_id in self._saved and saved_id not in taken:
                self._ids[key] = saved_id


def _is_open(key: str, saved: OperatorState) -> bool:
    """Whether evidence may place it. A `uid` that has gone is taken to be gone on purpose."""
    return uid_in(key) is None and bool(saved.profile.traits)


def _is_exact(before: frozenset[str], now: frozenset[str]) -> bool:
    kinds = "code", "values", "key", "before", "after"
    return _of_kind(before, *kinds) == _of_kind(now, *kinds)


class _Contest:
    """One round."""

    def __init__(self, evidence: dict[Pair, _Evidence]) -> None:
        self.evidence = evidence
        self._with: tuple[defaultdict[str, list[Pair]], ...] = defaultdict(list), defaultdict(list)
        for pair in evidence:
            for side, key in zip(self._with, pair, strict=True):
                side[key].append(pair)

    def rivals(self, pair: Pair) -> list[Pair]:
        both = (*self._with[0][pair[0]], *self._with[1][pair[1]])
        return [each for each in both if each != pair]

    def winners(self) -> list[Pair]:
        best = (max(pairs, key=self._size) for pairs in self._with[0].values())
        return [pair for pair in best if all(self._beats(pair, r) for r in self.rivals(pair))]

    def among_twins(self) -> "_Contest":
        """The round without the weak evidence that an operator shares with all its candidates.

        If as many operators have come as have gone, that cannot say which of them it is.
        """
        evidence = dict(self.evidence)
        for pairs in self._with[1].values():
            if len(pairs) > 1 and all(len(self._with[0][o]) == len(pairs) for o, _ in pairs):
                common = frozenset.intersection(*(evidence[pair].weak for pair in pairs))
                for pair in pairs:
                    evidence[pair] = evidence[pair]._replace(weak=evidence[pair].weak - common)
        return _Contest(evidence)

    def _size(self, pair: Pair) -> tuple[int, int]:
        return len(self.evidence[pair].strong), len(self.evidence[pair].weak)

    def _beats(self, pair: Pair, rival: Pair) -> bool:
        ours, theirs = self.evidence[pair], self.evidence[rival]
        if ours.strong == theirs.strong:
            return ours.weak > theirs.weak
        if not ours.strong > theirs.strong:
            return False
        if ours.is_exact or not theirs.is_exact:
            return True
        # The rival has the very code. So a name may have been reused, or two sinks exchanged.
        if {*map(_kind, ours.strong - theirs.strong)} == {"name"}:
            return False
        side = int(rival[0] == pair[0])
        others = (each for each in self._with[side][rival[side]] if each != rival)
        return not any(self.evidence[each].strong - theirs.strong for each in others)
