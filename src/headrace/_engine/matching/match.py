"""Whether a checkpoint fits the job as it is now, and what the job takes from it.

A start and `headrace check` both call `compare`, which changes nothing outside this process.
"""

from dataclasses import dataclass, field, replace
from functools import cache, partial

from headrace._engine.checkpoint.metadata import OperatorState
from headrace._engine.checkpoint.operator_ids import uid_in
from headrace._engine.checkpoint.reading import Checkpoint
from headrace._engine.checkpoint.store import FRESH_ADVICE
from headrace._engine.core.errors import RestoreError
from headrace._engine.core.log import log
from headrace._engine.matching.claims import claims_of
from headrace._engine.matching.comparison import Comparison
from headrace._engine.matching.moved_classes import find_saved_classes
from headrace._engine.matching.pairing import SOURCE_KINDS, Matchmaker, family_of
from headrace._engine.matching.permissions import Permissions, operators_called
from headrace._engine.matching.report import (
    DROPPED,
    KEPT,
    MIGRATED,
    REFUSED,
    Finding,
    OperatorReport,
    short,
)
from headrace._engine.operators.assigner import WatermarkAssigner
from headrace._engine.operators.saved_splits import lost_splits
from headrace._engine.plan.job_plan import JobPlan, OperatorPlan
from headrace._engine.plan.profiles import SINK_KINDS
from headrace._engine.state.declarations import flag_for, ways_on
from headrace._engine.state.serializer import Serializer

_ALLOW = "--allow-non-restored-state (execution.state-recovery.ignore-unclaimed-state: true)"
_OF_A_QUERY = "uid:sql:"
"""How the ids of the operators of SQL queries start. The rest is a digest of their meaning."""
_WITH_NAMED_STATES = "process", "broadcast", "custom", "map", "flat_map", "filter"
"""The kinds of operator that have only the states which their functions name, and timers."""


@dataclass
class Match:
    checkpoint: Checkpoint
    """A copy that has only the operators whose state the job takes, by the job's ids."""
    reports: list[OperatorReport] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def restored(self) -> frozenset[str]:
        return frozenset(self.checkpoint.metadata.operators)

    def sentences(self, *verdicts: str) -> list[str]:
        return [
            " ".join(filter(None, [f"{_subject(report, finding)}.", finding.way_on]))
            for report in self.reports
            for finding in report.findings
            if finding.verdict in verdicts and finding.reason
        ]

    def refusal(self) -> str | None:
        if not (refused := self.sentences(REFUSED)):
            return None
        listed = "".join(f"  {each}\n" for each in refused)
        is_unclaimed = any(each.operator_id is None for each in self.reports)
        all_at_once = f"To drop all state that nothing claims, run with {_ALLOW}. " * is_unclaimed
        return (
            f"{self.checkpoint} does not fit this job:\n{listed}{all_at_once}To start from the "
            f"beginning, {FRESH_ADVICE}."
        )


def _subject(report: OperatorReport, finding: Finding) -> str:
    if finding.state is None:
        return finding.reason
    return f"the state {short(finding.state)!r} of {report.name!r}: {finding.reason}"


def match_job(plan: JobPlan, serializer: Serializer, checkpoint: Checkpoint) -> Match:
    """For a start. Raises RestoreError, with each cause and its ways on, if it is refused."""
    match = compare(plan, serializer, checkpoint)
    if refusal := match.refusal():
        raise RestoreError(refusal)
    for sentence in match.sentences(DROPPED):
        log.warning("going on as allowed, and dropping %s", sentence)
    for sentence in match.sentences(MIGRATED):
        log.info("migrating %s", sentence)
    for note in match.notes:
        log.warning("%s", note)
    return match


def compare(plan: JobPlan, serializer: Serializer, checkpoint: Checkpoint) -> Match:
    """The plan's operators take over their number of key groups and their first id."""
    find_saved_classes(checkpoint.metadata, plan, serializer)
    return _Matching(plan, serializer, checkpoint).run()


class _Matching:
    def __init__(self, plan: JobPlan, serializer: Serializer, checkpoint: Checkpoint) -> None:
        self._plan, self._serializer, self._checkpoint = plan, serializer, checkpoint
        self._saved = checkpoint.metadata.operators
        self._permissions = Permissions(checkpoint.metadata, plan.settings)
        self._claims = cache(lambda key: claims_of(plan, plan.operators[key], serializer))
        self._taken: dict[str, OperatorState] = {}
        metadata = replace(checkpoint.metadata, operators=self._taken)
        self._match = Match(replace(checkpoint, metadata=metadata))

    def run(self) -> Match:
        plan, reports = self._plan, self._match.reports
        matchmaker = Matchmaker(
            self._checkpoint.metadata,
            plan,
            lambda key: {*self._claims(key).declared, *self._claims(key).named},
            lambda saved_id, key: self._lost_splits(saved_id, key) == [],
        )
        ordered = (key for key, state in self._permissions.ordered if state is None)
        unwanted = [key for key in ordered if self._saved[key].kind not in SOURCE_KINDS]
        pairing = matchmaker.pair(self._given_pairs(), unwanted)
        self._ids = pairing.saved_ids
        for key, new in plan.operators.items():
            saved_id = self._ids.get(key)
            findings = self._compare(saved_id, new) if saved_id else []
            findings = findings if saved_id else self._lacks_history(new)
            if new.profile.traits or findings:
                has_past = key in self._taken or findings
                reports.append(
                    OperatorReport(new.name, key, saved_id if has_past else None, findings)
                )
        for saved_id, saved in self._saved.items():
            if saved_id not in self._ids.values() and _matters(saved):
                finding = self._left_over(saved_id, pairing.doubts.get(saved_id, []))
                reports.append(OperatorReport(saved.name, None, saved_id, [finding]))
        self._hand_on_first_ids()
        self._match.notes += [
            f"--drop-state {word} names nothing that {self._checkpoint} holds"
            for word in self._permissions.unknown
        ]
        return self._match

    def _lacks_history(self, new: OperatorPlan) -> list[Finding]:
        """A query's result is about all its input, so it cannot start in the middle of that."""
        sources = self._plan.upstream_of(new.operator_id) & self._plan.sources.keys()
        has_read = any(key in self._taken and self._taken[key].state_names for key in sources)
        if not (new.operator_id.startswith(_OF_A_QUERY) and new.keyed and has_read):
            return []
        reason = f"{new.name!r} is a new part of a query, and would lack all rows that were read"
        if self._permissions.allows_any_loss:
            self._match.notes.append(f"going on as allowed, although {reason}")
            return []
        return [Finding(REFUSED, None, reason, f"To go on without those, run with {_ALLOW}.")]

    def _given_pairs(self) -> dict[str, str]:
        given: dict[str, str] = {}
        for key, new in self._plan.operators.items():
            if new.formerly is None or key in self._saved:
                continue
            called = operators_called(self._checkpoint.metadata, new.formerly)
            call = f"formerly({new.formerly!r}) of {new.name!r}"
            if len(called) > 1:
                raise RestoreError(f"{call} fits several saved operators: name one of {called}")
            if not called:
                self._match.notes.append(f"{call} names nothing that {self._checkpoint} holds")
            elif called[0] in given.values() or (
                uid_in(called[0]) and called[0] in self._plan.operators
            ):
                raise RestoreError(f"{call} names a saved operator that another one claims too")
            else:
                given[key] = called[0]
        return given

    def _lost_splits(self, saved_id: str, key: str) -> list[str] | None:
        if (source := self._plan.sources.get(key)) is None:
            return None
        return lost_splits(source, self._checkpoint, self._saved[saved_id], self._serializer)

    def _described(self, saved_id: str) -> str:
        saved = self._saved[saved_id]
        uid = f" (uid {uid_in(saved_id)!r})" if uid_in(saved_id) else ""
        return f"the state of {saved.name!r}{uid} [{', '.join(map(short, saved.state_names))}]"

    def _unclaimed(self, saved_id: str, reason: str, advice: str = "") -> Finding:
        if self._permissions.allows_any_loss or self._permissions.may_drop(saved_id, None):
            return Finding(DROPPED, None, reason)
        drop = ways_on(self._permissions.handle(saved_id), may_keep=False)
        return Finding(REFUSED, None, reason, f"{advice} {drop}".strip())

    def _left_over(self, saved_id: str, candidates: list[str]) -> Finding:
        saved, permissions = self._saved[saved_id], self._permissions
        call = f".formerly({uid_in(saved_id) or saved_id!r})"
        if all((saved_id, name) in permissions.ordered for name in saved.state_names):
            return Finding(DROPPED, None, f"{self._described(saved_id)}, which was named")
        if not candidates:
            advice = f"If the job still has that operator, give it a uid() and {call}."
            if saved_id.startswith(_OF_A_QUERY):
                advice = "The query was edited so that this state no longer means the same."
            return self._unclaimed(
                saved_id, f"{self._described(saved_id)} fits no operator", advice
            )
        operators = [self._plan.operators[key] for key in candidates]
        reason = (
            f"{self._described(saved_id)}{_whereabouts(saved)} may belong to "
            + " or to ".join(f"{each.name!r}{_whereabouts(each)}" for each in operators)
        )
        if len(candidates) == 1:
            reason += ", but so may another saved state"
        if permissions.may_drop(saved_id, None):
            return Finding(DROPPED, None, reason)
        # State that may well have a taker is not among the losses that one flag allows.
        drop = ways_on(permissions.handle(saved_id), may_keep=False)
        return Finding(REFUSED, None, reason, f"Give the right one a uid() and {call}. {drop}")

    def _compare(self, saved_id: str, new: OperatorPlan) -> list[Finding]:
        saved, key = self._saved[saved_id], new.operator_id
        is_ordered = (saved_id, None) in self._permissions.ordered
        kinds = {family_of(saved.kind), family_of(new.kind)}
        if len(kinds) > 1 and not (kinds <= {*_WITH_NAMED_STATES} and _matters(saved)):
            reason = (
                f"{self._described(saved_id)} was written by an operator of the kind "
                f"{saved.kind!r}, and this one is {new.kind!r}"
            )
            return [self._unclaimed(saved_id, reason)] if _matters(saved) else []
        findings = []
        if self._has_swapped_sides(saved_id, new):
            is_ordered |= self._permissions.may_drop(saved_id, None)
            if not (is_ordered or self._permissions.may_keep(saved_id, None)):
                return self._refuse_swapped_sides(saved_id, new)
        if saved.location != new.location:
            finding, is_restored = self._compare_locations(saved_id, new)
            findings.append(finding)
            if not is_restored:
                return findings
        elif is_ordered or self._is_emptied_source(saved_id):
            return [Finding(DROPPED, None, f"{self._described(saved_id)}, which was named")]
        if not _matters(saved):
            self._taken[key] = saved
        else:
            claims, others = partial(self._claims, key), (self._permissions, self._serializer)
            comparison = Comparison(self._checkpoint, saved_id, self._plan, new, claims, *others)
            more, self._taken[key] = comparison.run()
            findings += more
        return findings + self._adopt_key_groups(saved, new)

    def _is_emptied_source(self, saved_id: str) -> bool:
        """The supervisor reads a source's positions itself, and takes all of them or none."""
        saved, ordered = self._saved[saved_id], self._permissions.ordered
        return saved.kind == "source" and any((saved_id, n) in ordered for n in saved.state_names)

    def _compare_locations(self, saved_id: str, new: OperatorPlan) -> tuple[Finding, bool]:
        """And whether the operator takes its state all the same."""
        saved, permissions = self._saved[saved_id], self._permissions
        reason = f"{new.name!r} had {saved.location}, and now has {new.location}"
        if new.kind in SINK_KINDS:  # its state is output that is still to be committed
            if (saved_id, None) in permissions.ordered:
                return Finding(
                    DROPPED, None, f"{self._described(saved_id)}, which was named"
                ), False
            if permissions.allows_any_loss or permissions.may_keep(saved_id, None):
                self._match.notes.append(f"going on as allowed, although {reason}")
                return Finding(KEPT, None, reason), True
            keep = flag_for("keep", permissions.handle(saved_id))
            advice = f"To commit its waiting output to the old place and go on, run with {keep}."
            return Finding(REFUSED, None, reason, f"{advice[:-1]} or with {_ALLOW}."), True
        lost = self._lost_splits(saved_id, new.operator_id)
        if lost == []:
            return Finding(KEPT, None, f"{reason}, which only adds to it"), True
        if lost:
            others = f" and {len(lost) - 1:,} more" if len(lost) > 1 else ""
            reason += f", so it no longer reads {lost[0]}{others}"
        else:
            reason += ", so it cannot go on from its positions"
        return self._unclaimed(saved_id, reason, f"Undo the change, or run with {_ALLOW}."), bool(
            lost
        )

    def _has_swapped_sides(self, saved_id: str, new: OperatorPlan) -> bool:
        """A join's records are saved as left and right ones. If both sides have the same stateful
        operators upstream, the stateless steps tell them apart."""
        old = [{*side} for side in self._saved[saved_id].profile.sides]
        if not (old and new.profile.sides and _matters(self._saved[saved_id])):
            return False
        as_saved = {f"input:{key}": f"input:{self._ids.get(key)}" for key in self._plan.operators}
        now = [{as_saved.get(trait, trait) for trait in side} for side in new.profile.sides]

        def likeness(sides: list[set[str]]) -> tuple[int, int]:
            shared = [trait for a, b in zip(old, sides, strict=True) for trait in a & b]
            return sum(trait.startswith("input:") for trait in shared), len(shared)

        return likeness(now[::-1]) > likeness(now)

    def _refuse_swapped_sides(self, saved_id: str, new: OperatorPlan) -> list[Finding]:
        reason = f"the two inputs of {new.name!r} have changed places, and it holds their records"
        way_on = f"Undo the change. {ways_on(self._permissions.handle(saved_id))}"
        return [Finding(REFUSED, None, reason, way_on)]

    def _adopt_key_groups(self, saved: OperatorState, new: OperatorPlan) -> list[Finding]:
        if not new.keyed:
            return []
        differs = new.key_groups_are_chosen and new.key_groups != saved.key_groups
        if not differs and new.parallelism <= saved.key_groups:
            new.key_groups = saved.key_groups
            return []
        reason = (
            f"{new.name!r} is saved at a maximum parallelism of {saved.key_groups}, which cannot "
            f"change, but the job asks for parallelism {new.parallelism} and a maximum of "
            f"{new.key_groups}"
        )
        return [Finding(REFUSED, None, reason, f"Keep to {saved.key_groups}.")]

    def _hand_on_first_ids(self) -> None:
        """A sink finds what its earlier attempts left by this id, so no two may share one."""
        first = {key: self._saved[old].first_id or old for key, old in self._ids.items()}
        used = {*first.values(), *(each.first_id or key for key, each in self._saved.items())}
        for key, operator in self._plan.operators.items():
            if key not in first:
                first[key] = key
                while first[key] in used:
                    first[key] += "'"
                used.add(first[key])
            operator.first_id = first[key]


def _matters(saved: OperatorState) -> bool:
    """Watermarks can be made again, so their assigner may go."""
    return bool(saved.state_names) and saved.kind != WatermarkAssigner.kind


def _whereabouts(operator: OperatorState | OperatorPlan) -> str:
    traits = operator.profile.traits
    sinks = [each.removeprefix("to:") for each in traits if each.startswith("to:")]
    facts = [operator.profile.place, sinks and f"writing to {sinks[0]}", operator.location]
    known = [str(each) for each in facts if each]
    return f" ({', '.join(known)})" if known else ""
