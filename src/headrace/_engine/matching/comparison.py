"""One saved operator against the operator that takes its place: a finding for each state."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

from headrace._engine.checkpoint.metadata import UNKNOWN, Expected, Metadata, OperatorState, Profile
from headrace._engine.checkpoint.reading import Checkpoint
from headrace._engine.checkpoint.sealed import DamagedFileError
from headrace._engine.core import stored_names as names
from headrace._engine.core.errors import RestoreError
from headrace._engine.core.process_functions import KeyedProcessFunction
from headrace._engine.matching import held_records, meanings
from headrace._engine.matching.claims import Claims
from headrace._engine.matching.edits import Edits, MatchedState, WindowChange, converted, new_name
from headrace._engine.matching.pairing import WINDOW_KINDS, family_of
from headrace._engine.matching.permissions import Permissions
from headrace._engine.matching.report import DROPPED, KEPT, MIGRATED, NEW, REFUSED, Finding, short
from headrace._engine.matching.saved_state import SavedState
from headrace._engine.plan.graph import StateMigration
from headrace._engine.plan.job_plan import JobPlan, OperatorPlan
from headrace._engine.plan.meaning import ACCUMULATOR, ASSIGNER, LATENESS, TRIGGER
from headrace._engine.state.class_layouts import is_users
from headrace._engine.state.declarations import LEARNT, Declaration, StateType, ways_on
from headrace._engine.state.key_fields import KeyFields
from headrace._engine.state.keys import all_parts
from headrace._engine.state.operator_store import BROADCAST, SPLIT, UNION
from headrace._engine.state.outlines import ANY, common_outline, outline_of
from headrace._engine.state.serializer import Serializer
from headrace._engine.steps.top_n import ORDER, RunningTopN, TopN

_TIMERS = names.EVENT_TIMERS, names.PROCESSING_TIMERS
_HOLD_RECORDS = names.REDUCED, names.WINDOW_CONTENTS
_SIDES = names.LEFT_RECORDS, names.RIGHT_RECORDS
_OF_OPERATORS = *_TIMERS, *_HOLD_RECORDS, *_SIDES, names.OPEN_WINDOWS
"""The keyed states that no function asks for."""
_INTERFACES = KeyedProcessFunction.on_timer.__module__
_UNMIGRATABLE = "timers", "timestamped list"


class _Misfit(Exception):
    """Ends the comparison of one state. `whole` says that the operator's states go together."""

    def __init__(
        self, reason: str, advice: str = "", *, may_keep: bool = True, whole: bool = False
    ) -> None:
        self.reason, self.advice, self.may_keep, self.whole = reason, advice, may_keep, whole


class _Unclaimed(_Misfit):
    pass


class Comparison:
    def __init__(
        self,
        checkpoint: Checkpoint,
        saved_id: str,
        plan: JobPlan,
        new: OperatorPlan,
        claims: Callable[[], Claims],
        permissions: Permissions,
        serializer: Serializer,
    ) -> None:
        self._saved_id, self._plan, self._new = saved_id, plan, new
        self._saved: OperatorState = checkpoint.metadata.operators[saved_id]
        self._state = SavedState(checkpoint, self._saved, serializer)
        self._claims, self._permissions, self._serializer = claims, permissions, serializer
        self._is_edited = self._saved.profile.code != new.profile.code
        self._may_be_edited = self._is_edited or checkpoint.metadata.script != plan.script_digest
        """The digests of its code leave out values that are not plain."""
        self._has_new_feed = _has_new_feed(checkpoint.metadata, self._saved, plan, new)
        self._has_same_upstream = _has_same_upstream(checkpoint.metadata, self._saved, plan, new)
        self._edits = Edits()
        self._unconfirmed: list[str] = []
        self._findings: dict[str | None, Finding] = {}

    @cached_property
    def _operator(self) -> Any:
        return self._serializer.loads(self._new.pickled)[0]

    @cached_property
    def _changed_traits(self) -> set[str]:
        """Their kinds."""
        changes = {*self._saved.profile.traits} ^ {*self._new.profile.traits}
        return {trait.partition(":")[0] for trait in changes}

    def run(self) -> tuple[list[Finding], MatchedState]:
        migrations = self._migrations()
        for name, declaration in self._saved.states.items():
            if (self._saved_id, name) in self._permissions.ordered:
                self._drop(name, "it was named")
                continue
            try:
                self._findings[name] = self._compare(name, declaration, migrations.get(name))
            except _Misfit as misfit:
                self._judge(name, misfit)
        findings = [*self._findings.values()]
        state = MatchedState(**vars(self._saved), edits=self._edits)
        state.handle = self._permissions.handle(self._saved_id)
        if all(each.verdict != REFUSED for each in findings):
            findings += self._change_windows()
            self._edits.moves_keys = self._has_changed_keys()
            state.expected, state.unconfirmed = self._expected(), tuple(self._unconfirmed)
        had = {new_name(name, migrations.get(name)) for name in self._saved.states}
        if self._is_edited:
            findings += [Finding(NEW, name) for name in self._claims().declared if name not in had]
        return [each for each in findings if _is_told(each)], state

    def _migrations(self) -> dict[str, StateMigration]:
        """Those that have yet to run, by the stored name of their state."""
        found = {}
        pickled = self._new.migrations
        for place, each in enumerate(self._serializer.loads(pickled) if pickled else ()):
            for name in self._saved.states:
                is_due = each.label not in self._saved.profile.migrations
                if is_due and each.name in (name, short(name)):
                    if name in found:
                        raise RestoreError(
                            f"{self._new.name!r} has two migrations to run for its state "
                            f"{each.name!r}: make them one"
                        )
                    found[name], self._edits.migrations[name] = each, place
        return found

    def _judge(self, name: str, misfit: _Misfit) -> None:
        """Refuse the state, unless the user has said what to do with it."""
        permissions, saved_id = self._permissions, self._saved_id
        is_allowed = permissions.allows_any_loss and isinstance(misfit, _Unclaimed)
        if misfit.may_keep and permissions.may_keep(saved_id, name):
            self._findings[name] = Finding(KEPT, name, f"it was named, although {misfit.reason}")
        elif is_allowed or permissions.may_drop(saved_id, name):
            is_whole = misfit.whole and permissions.may_drop(saved_id, None)
            for each in self._saved.states if is_whole else [name]:
                self._drop(each, misfit.reason)
        elif not (misfit.whole and any(f.reason == misfit.reason for f in self._findings.values())):
            handle = permissions.handle(saved_id, None if misfit.whole else name)
            way_on = f"{misfit.advice} {ways_on(handle, misfit.may_keep)}".strip()
            self._findings[name] = Finding(REFUSED, name, misfit.reason, way_on)

    def _drop(self, name: str, reason: str) -> None:
        self._edits.dropped.add(name)
        self._edits.migrations.pop(name, None)
        self._findings[name] = Finding(DROPPED, name, reason)

    def _compare(self, name: str, old: Declaration, migration: StateMigration | None) -> Finding:
        """Raises a _Misfit if the state cannot be used."""
        if name in self._edits.dropped:
            return self._findings[name]
        now = new_name(name, migration)
        new = self._claim(now, old) if self._is_edited or migration else None
        new = new or self._new.meaning.states.get(now)
        if new and old.kind != UNKNOWN and (reason := meanings.changed_kind(name, old, new)):
            raise _Misfit(reason, may_keep=False, whole=name == names.WINDOW_CONTENTS)
        note = self._load(name)
        is_converted = bool(migration and migration.convert)
        if migration:
            self._try_migration(name, old, migration)
            note = "converted" if is_converted else f"renamed to {now!r}"
        if old.key_type is not None:
            self._compare_settings(name, old, new, is_converted)
            self._compare_keys(name, old.key_type, is_converted)
        if self._is_edited and not is_converted and old.kind != "timers":
            self._compare_values(name, old, new, now)
            if held_records.is_ranking(name, old):
                self._compare_ranks(name)
        if now in self._unconfirmed:
            return Finding(KEPT, name, "if the function asks for it, which shows when it is opened")
        return Finding(MIGRATED, name, note) if note else Finding(KEPT, name)

    def _claim(self, name: str, old: Declaration) -> Declaration | None:
        """The job's declaration of the state, if that is known."""
        is_keyed, new = old.key_type is not None, self._new
        if is_keyed and not new.keyed:
            raise _Unclaimed("it is keyed, but the stream no longer is", may_keep=False, whole=True)
        if name in _OF_OPERATORS or (name.startswith(names.ENGINE_PREFIX) and not is_keyed):
            is_same_family = family_of(self._saved.kind) == family_of(new.kind)
            is_functions = name in _TIMERS and not (is_same_family and new.kind != "process")
            if is_functions and not (name in new.meaning.states and self._has_on_timer()):
                raise _Unclaimed("it holds timers, but the function has no on_timer()")
            return None
        claims = self._claims()
        if claims.has(name):
            return claims.declared.get(name)
        if claims.computes_names:
            if not (claims.asks_late or self._permissions.may_keep(self._saved_id, name)):
                self._unconfirmed += [] if self._permissions.allows_any_loss else [name]
            return None
        asked = sorted(n for n in {*claims.declared, *claims.named} if n not in self._saved.states)
        asked = [each for each in asked if not each.startswith(names.ENGINE_PREFIX)]
        calls = " or ".join(f".migrate_state({name!r}, to={each!r})" for each in asked[:3])
        raise _Unclaimed("the job no longer asks for it", calls and f"To rename it, add {calls}.")

    def _has_on_timer(self) -> bool:
        methods = [getattr(type(each), "on_timer", None) for each in self._operator.functions]
        return not methods or any(each and each.__module__ != _INTERFACES for each in methods)

    def _load(self, name: str) -> str:
        """If a class has changed so that a value may not fit it, try every value of the state."""
        evolutions, permissions = self._state.evolutions, self._permissions
        if not any(each.may_misfit() for each in evolutions):
            return ""
        for each in evolutions:
            each.forget_findings()
        try:
            for _ in self._state.entries(name):
                pass
        except DamagedFileError:
            raise
        except RestoreError as error:
            cause: BaseException = error
            while isinstance(cause, RestoreError) and cause.__cause__:
                cause = cause.__cause__  # the finding names the operator and the state itself
            raise _Misfit(str(cause), may_keep=False) from None
        notes = [f"{kind} is converted" for each in evolutions for kind in sorted(each.migrated)]
        for field, misfit in {k: v for each in evolutions for k, v in each.misfits.items()}.items():
            if misfit.is_loss and permissions.may_drop_field(field):
                notes.append(f"the values of {field} are dropped")
            elif misfit.is_loss or not permissions.may_keep_field(field):
                flag = "drop" if misfit.is_loss else "keep"
                advice = f"To {flag} the values of that field, run with --{flag}-state {field}."
                raise _Misfit(misfit.reason, f"{misfit.advice} {advice}", may_keep=False)
        return ", ".join(dict.fromkeys(notes))

    def _try_migration(self, name: str, old: Declaration, migration: StateMigration) -> None:
        now, is_ours = new_name(name, migration), name.startswith(names.ENGINE_PREFIX)
        if old.kind in _UNMIGRATABLE or (is_ours and (name not in _HOLD_RECORDS or now != name)):
            raise _Misfit("migrate_state() cannot make this change to it", may_keep=False)
        is_taken = now in self._saved.states and now not in self._edits.migrations
        if now != name and is_taken and (self._saved_id, now) not in self._permissions.ordered:
            raise _Misfit(f"its new name {now!r} is that of another saved state", may_keep=False)
        try:
            for entry in self._state.entries(name) if migration.convert else ():
                is_item = entry.kind in (SPLIT, UNION, BROADCAST)
                converted(migration, "reducing" if is_item else entry.kind, entry.value)
        except DamagedFileError:
            raise
        except RestoreError as error:
            raise _Misfit(str(error), may_keep=False) from None

    def _compare_settings(
        self, name: str, old: Declaration, new: Declaration | None, is_converted: bool
    ) -> None:
        settings = (new.settings if new else {}) | self._new.meaning.settings
        is_window = self._new.kind in WINDOW_KINDS
        if is_window and name == names.WINDOW_CONTENTS and ASSIGNER not in old.settings:
            reason = meanings.foreign_window(self._operator.assigner, self._state.sample(name))
            had_sessions = names.OPEN_WINDOWS in self._saved.states
            if had_sessions != (names.OPEN_WINDOWS in self._new.meaning.states):
                reason = "only one of its old and new assigners makes windows that merge"
        elif (is_converted and not is_window) or (is_window and _outlives_windows(name, old)):
            return
        else:
            reason = meanings.changed_settings(old.settings, settings)
        if is_window and name == names.WINDOW_CONTENTS and not reason:
            reason = self._changed_windows(old, is_converted)
        if reason:
            advice = (
                "Undo the change, or end the old version with `stop --drain`, which fires them."
            )
            raise _Misfit(
                f"windows are open, but {reason}" if is_window else reason,
                advice if is_window else "Undo the change.",
                may_keep=not is_window or self._can_keep_windows(old),
                whole=True,
            )

    def _changed_windows(self, old: Declaration, is_converted: bool) -> str | None:
        """What a window operator's settings do not show."""
        before, now = self._saved.profile, self._new.profile
        if before.code and not is_converted:
            if bool(before.sides) != bool(now.sides):
                return "only one of its old and new versions is a join"
            if (ORDER in old.settings) != (ORDER in self._new.meaning.settings):
                return "only one of its old and new versions is a top_n()"
        if not meanings.may_have_moved_bounds(self._operator.assigner, self._may_be_edited):
            return None
        entries = self._state.sample(names.WINDOW_CONTENTS)
        return meanings.moved_bounds(self._operator.assigner, entries)

    def _can_keep_windows(self, old: Declaration) -> bool:
        """Only an assigner of the same sort can go on with windows that another has made."""
        assigners = old.settings.get(ASSIGNER), self._new.meaning.settings[ASSIGNER]
        if assigners[0] is None:
            return self._saved.kind == self._new.kind
        return (
            len({str(a).partition("(")[0].replace("Sliding", "Tumbling") for a in assigners}) == 1
        )

    def _compare_keys(self, name: str, old: StateType, is_converted: bool) -> None:
        if not self._has_new_feed and old.outline == self._new.meaning.key_type.outline:
            return
        reason = None
        if self._saved.profile.feed:  # in format 3, the declared type may never have been true
            keys = [entry.key for entry in self._state.sample(name)]
            reason = meanings.changed_type("keys", old, self._new.meaning.key_type, keys)
        if reason := reason or self._changed_selector(name, is_converted):
            raise _Misfit(reason, "Undo the change.", whole=True)

    def _changed_selector(self, name: str, is_converted: bool) -> str | None:
        """If the key selector may have been edited, try it on the records that the state holds."""
        kinds, is_known = self._changed_traits, bool(self._saved.profile.feed)
        has_same_input = is_known and "before" not in kinds
        holding = held_records.holding_of(name, self._saved.states[name])
        if not holding or "key" not in kinds or (is_converted and not has_same_input):
            return None
        entries = self._state.sample(name)
        # A reduced number may equal its key by chance, and such a job may not be edited at all.
        if holding.is_reduced and not is_known and any(type(e.key) is not str for e in entries):
            return None
        place = self._new.operator_id, holding.input_index
        edges = [edge for edge in self._plan.edges if (edge.target, edge.input_index) == place]
        if not edges:
            return None
        selector = self._serializer.loads(edges[0].pickled)[0]
        return held_records.changed_selector(selector, holding, entries, has_same_input)

    def _compare_ranks(self, name: str) -> None:
        functions = self._operator.functions
        for top in (each.top if isinstance(each, RunningTopN) else each for each in functions):
            if isinstance(top, TopN) and (
                reason := held_records.changed_ranks(top, self._state.values(name))
            ):
                raise _Misfit(reason, "Undo the change.", whole=True)

    def _compare_values(
        self, name: str, old: Declaration, new: Declaration | None, now: str
    ) -> None:
        reason = None
        if new and self._saved.profile.code and new.value_type != old.value_type:
            values = self._state.values(name)
            if old.key_type is None:
                entries = self._state.sample(name)
                values = [{e.key: e.value} if e.kind == "broadcast" else [e.value] for e in entries]
            reason = meanings.changed_type("values", old.value_type, new.value_type, values)
        if not reason and old.kind == "aggregating":
            function = self._claims().aggregators.get(now)
            was = old.settings.get(ACCUMULATOR)
            is_same = was is not None and new is not None and was == new.settings.get(ACCUMULATOR)
            if function and not is_same:
                reason = meanings.changed_accumulator(function, self._state.values(name), bool(was))
        if reason:
            advice = f"To convert its values, add .migrate_state({short(name)!r}, function)."
            raise _Misfit(reason, advice)

    def _change_windows(self) -> Iterator[Finding]:
        if self._saved.kind not in WINDOW_KINDS or not self._kept_keyed():
            return
        new = self._new.meaning
        states = self._saved.states.values()
        old = next((each.settings for each in states if LATENESS in each.settings), new.settings)
        lateness = int(old[LATENESS]), int(new.settings[LATENESS])
        change = WindowChange(self._saved.kind == "window", self._new.kind == "window", *lateness)
        is_retimed = change.is_general and any(
            old[k] != new.settings[k] for k in (TRIGGER, LATENESS)
        )
        is_changed = change.was_general != change.is_general or is_retimed
        if is_changed and self._operator.assigner.is_event_time():
            self._edits.windows = change
            reason = f"the open windows of {self._new.name!r} get the new trigger and lateness"
            yield Finding(MIGRATED, None, reason)

    def _kept_keyed(self) -> list[str]:
        states = self._saved.states
        return [n for n in states if states[n].key_type and n not in self._edits.dropped]

    def _keys(self) -> list[Any]:
        return [entry.key for name in self._kept_keyed() for entry in self._state.sample(name)]

    def _has_changed_keys(self) -> bool:
        """A key's group follows from its fields, so a class that has gained one moves its keys."""
        if not any(each.has_changes() for each in self._state.evolutions):
            return False
        return any(is_users(type(part).__module__) for k in self._keys() for part in all_parts(k))

    def _expected(self) -> Expected | None:
        """What the first record must bear out, if the code that makes it has changed."""
        kept = self._kept_keyed()
        if not kept or all(self._permissions.may_keep(self._saved_id, name) for name in kept):
            return None
        if not (self._has_new_feed or self._saved.expected):
            return None
        value: Any = ANY
        for name in {*kept} & {*_HOLD_RECORDS} - self._edits.migrations.keys():
            old = self._saved.states[name]
            # A bundled reduction gives what it takes. Of others, the checkpoint must know that.
            is_bundled = name == names.REDUCED and self._new.meaning.states[name].settings
            if old.kind == "reducing" and (is_bundled or old.value_type != StateType()):
                value = common_outline([outline_of(each) for each in self._state.values(name)])
        # The state of keys of another type may have been cleared since the job last met one.
        key_types = (self._saved.states[name].key_type for name in kept if self._saved.profile.feed)
        outlines = [each.outline for each in key_types if each and each.origin == LEARNT]
        outlines += [each for name in kept for each in self._state.key_outlines(name)]
        expected = Expected(common_outline(outlines), value, self._expected_key_fields(kept))
        return None if expected == Expected() else expected

    def _expected_key_fields(self, kept: list[str]) -> KeyFields:
        """The fields that an edited key selector must still take."""
        is_awaited = self._saved.expected and self._saved.expected.key_fields
        has_one_input = len(self._new.profile.inputs or ()) == 1 and not self._new.profile.sides
        if not (has_one_input and (is_awaited or "key" in self._changed_traits)):
            return ()
        if not self._saved.profile.feed:  # a savepoint's keys may have been rewritten
            return ()
        fields = next(filter(None, (self._saved.states[name].key_fields for name in kept)), ())
        # An edit upstream may have moved a field to another position.
        has_positions = any(type(field) is int for part in fields for field in part)
        is_same_input = self._has_same_upstream and "before" not in self._changed_traits
        return fields if is_same_input or not has_positions else ()


def _has_new_feed(
    metadata: Metadata, saved: OperatorState, plan: JobPlan, new: OperatorPlan
) -> bool:
    """Whether its keys and records may differ. An unchanged script may hold values that do."""
    if saved.profile.feed == new.profile.feed:
        return False
    selectors = [trait for trait in new.profile.traits if trait.startswith("key:")]
    if not (
        "" != metadata.script == plan.script_digest and {*selectors} <= {*saved.profile.traits}
    ):
        return True
    return not all(
        key in metadata.operators
        and metadata.operators[key].profile.logic == plan.operators[key].profile.logic
        for key in plan.upstream_of(new.operator_id) - {new.operator_id}
    )


def _has_same_upstream(
    metadata: Metadata, saved: OperatorState, plan: JobPlan, new: OperatorPlan
) -> bool:
    """Whether the nearest stateful operators upstream, and all that feeds them, are unedited."""

    def codes(profile: Profile, operators: Mapping[str, OperatorState | OperatorPlan]) -> set[str]:
        keys = {key for each in profile.inputs or () for key in each} & operators.keys()
        return {operators[key].profile.code for key in keys}

    return codes(saved.profile, metadata.operators) == codes(new.profile, plan.operators)


def _outlives_windows(name: str, declaration: Declaration) -> bool:
    """A window function's `global_state()` means the same under any assigner."""
    return declaration.namespace is None and not name.endswith("-count-assigner")


def _is_told(finding: Finding) -> bool:
    """The engine's own states are new in every operator until it has had a record."""
    return finding.verdict != NEW or not str(finding.state).startswith(names.ENGINE_PREFIX)
