"""Restoring an operator whose saved state is first dropped in part, migrated or laid out anew.

The supervisor decides on the edits, and each worker makes them as it reads its entries. The next
checkpoint holds the result, so only the restore from this one takes the slow way.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from headrace._engine.checkpoint.metadata import OperatorState
from headrace._engine.checkpoint.reading import Checkpoint
from headrace._engine.checkpoint.restoring import Restore, TypedLoader
from headrace._engine.core import options
from headrace._engine.core import stored_names as names
from headrace._engine.core.errors import RestoreError
from headrace._engine.inspection.pieces import narrowed, record_keys
from headrace._engine.matching.saved_state import evolving_reader
from headrace._engine.operators.chain import Link
from headrace._engine.operators.state_watch import StateWatch
from headrace._engine.plan.graph import StateMigration
from headrace._engine.plan.job_plan import OperatorPlan
from headrace._engine.state.blocks import Piece
from headrace._engine.state.declarations import Declaration, StateType
from headrace._engine.state.key_groups import groups_by_slot, groups_of
from headrace._engine.state.keys import slots_of
from headrace._engine.state.operator_store import BROADCAST, Contents
from headrace._engine.state.serializer import Serializer
from headrace._engine.state.tables import Tables

if TYPE_CHECKING:
    from headrace._engine.state.disk.tables import DiskTables

_TIMERS = Declaration("timers", scoped=True)


class WindowChange(NamedTuple):
    """The general operator keeps timers, and contents by `(key, window)`. The aligned one keeps a
    table for each window, and no timers."""

    was_general: bool
    is_general: bool
    old_lateness_ms: int
    lateness_ms: int


@dataclass
class Edits:
    dropped: set[str] = field(default_factory=set)
    migrations: dict[str, int] = field(default_factory=dict)
    """For each saved state that has one to run, its place among the operator's migrations."""
    windows: WindowChange | None = None
    moves_keys: bool = False
    """Whether keys may now belong to other key groups."""


@dataclass
class MatchedState(OperatorState):
    """A saved operator, with what this start has decided about it. It is never stored."""

    edits: Edits = field(default_factory=Edits)
    unconfirmed: tuple[str, ...] = ()
    handle: str = ""


def converted(migration: StateMigration, kind: str, stored: Any, is_stamped: bool = False) -> Any:
    """One entry's value, or the list or dict of an operator state, after the migration."""

    def convert(item: Any) -> Any:
        assert migration.convert
        try:
            value = migration.convert(item[0] if is_stamped else item)
        except Exception as error:
            raise RestoreError(
                f"the migration of the state {migration.name!r} raised "
                f"{type(error).__name__}: {error}"
            ) from error
        if value is None and kind == "value":
            raise RestoreError(f"the migration of the state {migration.name!r} returned None")
        return (value, item[1]) if is_stamped else value

    if migration.convert is None:
        return stored
    if kind in ("map", BROADCAST):
        return {key: convert(item) for key, item in stored.items()}
    is_single = kind in ("value", "reducing", "aggregating")
    return convert(stored) if is_single else [convert(item) for item in stored]


def new_name(name: str, migration: StateMigration | None) -> str:
    return name if migration is None or migration.new_name == migration.name else migration.new_name


def watch_for(plan: OperatorPlan, state: OperatorState | None) -> StateWatch:
    if state is None:
        return StateWatch(plan.meaning)
    watch = StateWatch(plan.meaning, state.states, state.expected, (), plan.operator_id)
    if isinstance(state, MatchedState):
        watch.unconfirmed, watch.handle = state.unconfirmed, state.handle
    return watch


def watch_and_restore(
    link: Link,
    plan: OperatorPlan,
    checkpoint: Checkpoint | None,
    is_rescaled: bool,
    typed_loader: Callable[[Tables], TypedLoader] | None = None,
) -> None:
    """Give an operator that has been set up its watch, and its state if there is a checkpoint."""
    state = checkpoint.metadata.operators[plan.operator_id] if checkpoint else None
    link.watch = watch_for(plan, state)
    if checkpoint is None or state is None:
        return
    context = link.operator.context
    serializer = context.job.serializer
    arguments = checkpoint, state, context.subtask, context.parallelism, is_rescaled, serializer
    restore = Restore(*arguments, typed_loader=typed_loader)
    if isinstance(state, MatchedState) and state.edits != Edits():
        restore = EditedRestore(*arguments, state.edits, _migrations(state, plan, serializer))
        link.watch.saved = restore.renamed(state.states)
    restore.may_lose_state = context.job.settings[options.ALLOW_NON_RESTORED_STATE]
    link.operator.restore(restore)


def _migrations(
    state: MatchedState, plan: OperatorPlan, serializer: Serializer
) -> dict[str, StateMigration]:
    migrations = serializer.loads(plan.migrations) if state.edits.migrations else []
    return {name: migrations[place] for name, place in state.edits.migrations.items()}


@dataclass
class EditedRestore(Restore):
    edits: Edits = field(default_factory=Edits)
    migrations: dict[str, StateMigration] = field(default_factory=dict)

    def renamed(self, declarations: dict[str, Declaration]) -> dict[str, Declaration]:
        return {
            new_name(name, self.migrations.get(name)): (
                replace(each, value_type=StateType()) if name in self.migrations else each
            )
            for name, each in declarations.items()
            if name not in self.edits.dropped
        }

    def operator_state(self, spent_on_close: bool) -> Contents:
        contents = {}
        for name, (sharing, held) in super().operator_state(spent_on_close).items():
            if name not in self.edits.dropped:
                migration = self.migrations.get(name)
                held = converted(migration, sharing, held) if migration else held
                contents[new_name(name, migration)] = sharing, held
        return contents

    def load_keyed_state(self, tables: Tables, disk_tables: Callable[[], "DiskTables"]) -> None:
        state, key_groups = self.state, self.state.key_groups
        for subtask in state.subtasks:
            tables.declarations.update(self._declarations(subtask.keyed_states))
        ours = groups_of(self.subtask, self.parallelism, key_groups)
        groups = groups_by_slot(key_groups)
        for index, subtask in enumerate(state.subtasks):
            theirs = groups_of(index, len(state.subtasks), key_groups)
            may_move = self.edits.moves_keys or subtask.format == 3
            if not may_move and (theirs.start >= ours.stop or ours.start >= theirs.stop):
                continue
            reader, _ = evolving_reader(self.checkpoint, state, index, self.serializer)
            names_kept = [name for name in subtask.keyed_states if name not in self.edits.dropped]
            # A state that is dropped may not even load, so then the others are read one by one.
            for name in names_kept if self.edits.dropped else [None]:
                for _, piece, _ in reader.pieces(name):
                    declaration = subtask.keyed_states[piece.name]
                    slots = slots_of(record_keys(piece, declaration))
                    piece = narrowed(piece, [groups[slot] in ours for slot in slots])
                    for each in self._edited(piece, declaration, subtask.watermark):
                        if each.keys:
                            tables.restore_piece(each)

    def _declarations(self, saved: dict[str, Declaration]) -> dict[str, Declaration]:
        declarations = self.renamed(saved)
        if change := self.edits.windows:
            if contents := declarations.get(names.WINDOW_CONTENTS):
                declarations[names.WINDOW_CONTENTS] = replace(contents, scoped=change.is_general)
            declarations[names.EVENT_TIMERS] = _TIMERS
            for name in () if change.is_general else (names.EVENT_TIMERS, names.PROCESSING_TIMERS):
                declarations.pop(name, None)
        return declarations

    def _edited(self, piece: Piece, declaration: Declaration, watermark: int) -> Iterable[Piece]:
        if migration := self.migrations.get(piece.name):
            kind, is_stamped = declaration.kind, declaration.expiring
            values = [converted(migration, kind, each, is_stamped) for each in piece.values]
            piece = piece._replace(name=new_name(piece.name, migration), values=values)
        if change := self.edits.windows:
            heard = self.watermarks(True)[0] if self.is_drained else watermark
            return _WindowConversion(change, heard).pieces(piece, declaration)
        return [piece]


class _WindowConversion:
    """For event-time windows. Each one that is open ends up with the timers of the default trigger:
    one at its end, unless it has fired, and one when its allowed lateness is over."""

    def __init__(self, change: WindowChange, watermark: int) -> None:
        self._change = change
        self._watermark = watermark

    def pieces(self, piece: Piece, declaration: Declaration) -> Iterator[Piece]:
        change = self._change
        if declaration.kind == "timers":
            if change.is_general:
                yield self._retimed(piece) if piece.name == names.EVENT_TIMERS else piece
            return
        if piece.name == names.OPEN_WINDOWS:
            lists = [list(filter(self._is_open, windows)) for windows in piece.values]
            yield narrowed(piece._replace(values=lists), map(bool, lists))
            return
        if piece.name == names.WINDOW_CONTENTS and not change.was_general:
            piece = piece._replace(pane=None, keys=[(key, piece.pane) for key in piece.keys])
            if not piece.continues:
                yield self._timers([t for each in piece.keys for t in self._timers_of(*each)])
        elif not declaration.scoped:
            yield piece
            return
        piece = narrowed(piece, [self._is_open(window) for _, window in piece.keys])
        if piece.name != names.WINDOW_CONTENTS or change.is_general:
            yield piece
            return
        panes: defaultdict[Any, dict[Any, Any]] = defaultdict(dict)
        for (key, window), value in zip(piece.keys, piece.values, strict=True):
            panes[window][key] = value
        for window, entries in panes.items():
            yield Piece(piece.name, window, [*entries], [*entries.values()], piece.continues)

    def _is_open(self, window: Any) -> bool:
        """One that has fired is over if a shorter allowed lateness has passed already."""
        return bool(window.max_timestamp() + self._change.lateness_ms > self._watermark)

    def _timers_of(self, key: Any, window: Any) -> list[tuple[Any, int, Any]]:
        times = {window.max_timestamp(), window.max_timestamp() + self._change.lateness_ms}
        return [(key, time, window) for time in sorted(times) if time > self._watermark]

    def _retimed(self, piece: Piece) -> Piece:
        timers = []
        for key, time, window in piece.keys:
            if time == window.max_timestamp() + self._change.old_lateness_ms:
                timers += self._timers_of(key, window)
            elif time != window.max_timestamp() and self._is_open(window):
                timers.append((key, time, window))  # the trigger's own
        return self._timers(timers)

    def _timers(self, timers: list[tuple[Any, int, Any]]) -> Piece:
        return Piece(names.EVENT_TIMERS, None, timers, [None] * len(timers))
