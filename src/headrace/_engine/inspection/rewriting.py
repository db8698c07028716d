"""Writing a savepoint: what an older one holds, if there is one, with changes."""

import io
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from operator import call
from typing import Any, cast

import cloudpickle

from headrace._engine.checkpoint.metadata import Metadata, OperatorState, SubtaskState
from headrace._engine.checkpoint.reading import Checkpoint
from headrace._engine.checkpoint.writing import OperatorSnapshot, SnapshotWriter, TaskPart
from headrace._engine.core.errors import CheckpointError
from headrace._engine.inspection.keys import is_match, plain
from headrace._engine.inspection.pieces import SubtaskReader, group_of, narrowed, record_keys
from headrace._engine.inspection.stand_ins import SavedObject
from headrace._engine.state.class_layouts import ClassLayout, ClassLayouts, is_users, layout_of
from headrace._engine.state.declarations import Declaration
from headrace._engine.state.key_groups import owner_of
from headrace._engine.state.operator_store import BROADCAST, SPLIT
from headrace._engine.state.serializer import (
    PROTOCOL,
    Serializer,
    _script_class,
    is_importable,
    is_made_in_python,
)
from headrace._engine.state.tables import Piece, unpicklable
from headrace._engine.storage.uris import storage_for

_PIECE_ENTRIES = 1024


@dataclass
class Changes:
    """To one operator. What is in `puts` is newer than what is in `removals`."""

    declarations: dict[str, Declaration] = field(default_factory=dict)
    puts: dict[tuple[str, Any], dict[Any, Any]] = field(default_factory=dict)
    """By state and pane, as the heap would hold them."""
    removals: dict[Any, list[tuple[Any, str | None]]] = field(default_factory=dict)
    """By the plain form of a key: the key, and its state or None for all."""
    operator_states: dict[str, Any] = field(default_factory=dict)

    def remove(self, key: Any, state: str | None) -> None:
        self.removals.setdefault(plain(key), []).append((key, state))
        for (name, _), entries in self.puts.items():
            if state in (None, name):
                if self.declarations[name].scoped:
                    for each in [each for each in entries if each[0] == key]:
                        del entries[each]
                else:
                    entries.pop(key, None)

    def removes(self, key: Any, state: str) -> bool:
        asked = self.removals.get(plain(key), ())
        return any(name in (None, state) and is_match(key, wanted) for wanted, name in asked)


def write_part(
    snapshots: list[OperatorSnapshot], subtask: int, folder: str | None, file_name: str
) -> TaskPart:
    """On this thread, to the end."""
    outcomes: list[Any] = []
    writer = SnapshotWriter(snapshots, subtask, folder, file_name, call, outcomes.append)
    try:
        while writer.advance():
            pass
    except BaseException:
        writer.abort()
        raise
    if not isinstance(outcomes[0], TaskPart):
        raise outcomes[0]
    return outcomes[0]


def write_savepoint(
    base: Checkpoint, changes: dict[str, Changes], serializer: Serializer, folder: str
) -> Checkpoint:
    storage = storage_for(folder)
    entry = storage.stat(folder)
    if entry and (not entry.is_folder or storage.list(folder)):
        raise CheckpointError(f"no savepoint can be written to {folder}: it is not empty")
    metadata: Metadata = replace(base.metadata, files={}, operators={})
    written = Checkpoint(metadata, folder, {})
    try:
        for number, (operator_id, operator) in enumerate(base.metadata.operators.items()):
            subtasks = []
            ours = changes.get(operator_id, Changes())
            added = _by_subtask(ours, operator)
            for index in range(len(operator.subtasks)):
                reader = SubtaskReader(base, operator, index, serializer)
                rewrite = _Rewrite(reader, ours, added[index])
                state = replace(reader.subtask, file=None, index=None, database={}, increments=[])
                block = base.operator_block(reader.subtask)
                if ours.operator_states:
                    contents = rewrite.operator_state(index)
                    state.operator_states = [*contents]
                    block = rewrite.dumps("operator state", contents) if contents else None
                snapshot = OperatorSnapshot(
                    operator_id, operator.name, state, block, rewrite, Serializer()
                )
                part = write_part([snapshot], index, folder, f"task-{number}-{index}")
                state.keyed_states, state.classes = rewrite.filled, rewrite.layouts
                metadata.files |= part.files
                subtasks.append(state)
            metadata.operators[operator_id] = _rewritten(operator, subtasks, operator_id in changes)
        written.write_metadata(folder)
    except BaseException:
        with suppress(OSError):
            storage.delete(folder)
        raise
    return written


def _rewritten(
    operator: OperatorState, subtasks: list[SubtaskState], is_changed: bool
) -> OperatorState:
    """State that was changed by hand is no longer known to fit the code that first wrote it."""
    if not is_changed:
        return replace(operator, subtasks=subtasks)
    profile = replace(operator.profile, code="", feed="")
    return replace(operator, subtasks=subtasks, profile=profile, expected=None)


def _by_subtask(changes: Changes, operator: OperatorState) -> list[list[tuple[int, Piece]]]:
    shares: list[list[tuple[int, Piece]]] = [[] for _ in operator.subtasks]
    for (name, pane), entries in changes.puts.items():
        is_scoped = changes.declarations[name].scoped
        by_group = defaultdict(list)
        for key in entries:
            by_group[group_of(key[0] if is_scoped else key, operator.key_groups)].append(key)
        for group, keys in by_group.items():
            share = shares[owner_of(group, len(shares), operator.key_groups)]
            for start in range(0, len(keys), _PIECE_ENTRIES):
                some = keys[start : start + _PIECE_ENTRIES]
                share.append((group, Piece(name, pane, some, [entries[key] for key in some])))
    return shares


class _Rewrite:
    """One subtask's new state. `filled` and `layouts` are known once `blocks` has run."""

    def __init__(
        self, reader: SubtaskReader, changes: Changes, added: list[tuple[int, Piece]]
    ) -> None:
        self.filled: dict[str, Declaration] = {}
        self.layouts: ClassLayouts = dict(reader.subtask.classes)
        self._reader = reader
        self._changes = changes
        self._added = added

    def operator_state(self, subtask: int) -> dict[str, tuple[str, Any]]:
        contents = self._reader.operator_state()
        for name, held in self._changes.operator_states.items():
            sharing = BROADCAST if isinstance(held, dict) else contents.get(name, (SPLIT,))[0]
            contents[name] = sharing, held if sharing == BROADCAST or subtask == 0 else []
        return {name: each for name, each in contents.items() if each[1]}

    def blocks(self) -> Iterator[tuple[int, bytes]]:
        for group, piece, _ in self._reader.pieces():
            declaration = self._reader.subtask.keyed_states[piece.name]
            if (kept := self._unchanged(piece, declaration)).keys:
                yield group, self._block(kept, declaration)
        for group, piece in self._added:
            yield group, self._block(piece, self._changes.declarations[piece.name])

    def release(self) -> None:
        pass

    def _unchanged(self, piece: Piece, declaration: Declaration) -> Piece:
        changes, name = self._changes, piece.name
        replaced = changes.puts.get((name, piece.pane), {})
        if not (replaced or changes.removals):
            return piece
        keys = zip(piece.keys, record_keys(piece, declaration), strict=True)
        return narrowed(
            piece, [not (entry in replaced or changes.removes(key, name)) for entry, key in keys]
        )

    def _block(self, piece: Piece, declaration: Declaration) -> bytes:
        self.filled[piece.name] = declaration
        return piece.as_block(partial(self.dumps, piece.name))

    def dumps(self, state: str, value: Any) -> bytes:
        buffer = io.BytesIO()
        pickler = _Pickler(buffer, PROTOCOL)
        try:
            pickler.dump(value)
        except Exception as error:
            raise unpicklable(state, [value], error) from None
        for name, layout in pickler.layouts:
            self._note(name, layout)
        return buffer.getvalue()

    def _note(self, name: str, layout: ClassLayout) -> None:
        if self.layouts.setdefault(name, layout) != layout:
            raise CheckpointError(
                f"the class {name} has other fields than in the saved state, and one savepoint "
                "cannot hold both. Change the fields of the saved object, and put that"
            )


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Names the job's classes, as a job does, and a stand-in as the class that it stands for."""

    def __init__(self, file: io.BytesIO, protocol: int) -> None:
        super().__init__(file, protocol)
        self.layouts: list[tuple[str, ClassLayout]] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type):
            if issubclass(value, SavedObject):
                self.layouts += [(value.class_name, value._layout)] if value._layout else []
                return _script_class, (value.class_name,)
            name = f"{value.__module__}:{value.__qualname__}"
            if is_users(name) and is_made_in_python(value):
                self.layouts.append((name, layout_of(cast(Any, value))))
                return NotImplemented if is_importable(value) else (_script_class, (name,))
        return super().reducer_override(value)
