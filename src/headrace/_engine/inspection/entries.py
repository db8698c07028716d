"""What a checkpoint holds, in a user's terms: operators, states, and the entries of a key."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from headrace._engine.checkpoint.metadata import Metadata
from headrace._engine.checkpoint.reading import Checkpoint
from headrace._engine.core.clock import MIN_TIMESTAMP
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.naming import public
from headrace._engine.inspection.pieces import SubtaskReader
from headrace._engine.state.declarations import OPAQUE, Declaration, StateType
from headrace._engine.state.operator_store import BROADCAST
from headrace._engine.state.outlines import in_words
from headrace._engine.state.serializer import Serializer
from headrace._engine.state.tables import Piece


@public("headrace.savepoint")
@dataclass(frozen=True, kw_only=True)
class Entry:
    """Holds one key's value in one state and window, or a timer, or an item of operator state."""

    operator: str
    subtask: int
    state: str
    kind: str
    key: Any = None
    window: Any = None
    value: Any = None
    refreshed: int | None = None


@public("headrace.savepoint")
@dataclass(frozen=True, kw_only=True)
class OperatorInfo:
    """Describes one operator in a savepoint, with the names of its states and their size."""

    id: str
    name: str
    kind: str
    parallelism: int
    max_parallelism: int
    watermark: int | None
    size: int
    states: tuple[str, ...]


@public("headrace.savepoint")
@dataclass(frozen=True, kw_only=True)
class StateInfo:
    """Describes one state in a savepoint, with its number of entries, its size and its types."""

    name: str
    kind: str
    entries: int
    size: int
    key_type: str | None = None
    """`opaque`, or `declared` or `learnt` and the type. None for operator state."""
    namespace: str | None = None
    """What tells one key's entries apart: `window`, or `time` for timers."""
    value_type: str = OPAQUE
    ttl_ms: int | None = None
    settings: dict[str, str] = field(default_factory=dict, hash=False)
    """What else gives the entries their meaning, such as a window's assigner."""


def find_operator(metadata: Metadata, wanted: str) -> str:
    """The id of the operator with this uid, id or name."""
    operators = metadata.operators
    for operator_id in (f"uid:{wanted}", wanted):
        if operator_id in operators:
            return operator_id
    named = [key for key, each in operators.items() if each.name == wanted]
    if len(named) == 1:
        return named[0]
    if named:
        raise InvalidJobError(f"{wanted!r} fits several operators: name one of {', '.join(named)}")
    known = (f"{each.name!r} ({key})" for key, each in operators.items() if each.state_names)
    raise InvalidJobError(
        f"no operator has the uid, id or name {wanted!r}. Those with state are: "
        f"{', '.join(known) or 'none'}"
    )


def describe_operators(checkpoint: Checkpoint) -> list[OperatorInfo]:
    """Reads no state."""
    files, described = checkpoint.metadata.files, []
    for operator_id, operator in checkpoint.metadata.operators.items():
        subtasks = operator.subtasks
        watermark = min(subtask.watermark for subtask in subtasks)
        in_databases = sum(files[name].size for each in subtasks for name in each.database.values())
        described.append(
            OperatorInfo(
                id=operator_id,
                name=operator.name,
                kind=operator.kind,
                parallelism=len(subtasks),
                max_parallelism=operator.key_groups,
                watermark=None if watermark == MIN_TIMESTAMP else watermark,
                size=sum(map(checkpoint.block_bytes, subtasks)) + in_databases,
                states=tuple(operator.state_names),
            )
        )
    return described


def readers_of(
    checkpoint: Checkpoint, operator_id: str, serializer: Serializer | None = None
) -> list[SubtaskReader]:
    operator = checkpoint.metadata.operators[operator_id]
    return [
        SubtaskReader(checkpoint, operator, index, serializer or Serializer())
        for index in range(len(operator.subtasks))
    ]


def measure_states(checkpoint: Checkpoint, operator: str) -> list[StateInfo]:
    """Reads all of the operator's state."""
    kinds: dict[str, str] = {}
    entries, sizes = Counter[str](), Counter[str]()
    operator_id = find_operator(checkpoint.metadata, operator)
    for reader in readers_of(checkpoint, operator_id):
        for name, (sharing, held) in reader.operator_state().items():
            kinds[name] = sharing
            entries[name] += len(held)
            sizes[name] += len(Serializer(reader.loader.stand_ins).dumps(held))
        for _, piece, size in reader.pieces():
            kinds[piece.name] = reader.subtask.keyed_states[piece.name].kind
            entries[piece.name] += 0 if piece.continues else len(piece.keys)
            sizes[piece.name] += size
    declarations = checkpoint.metadata.operators[operator_id].states
    return [
        StateInfo(
            name=name,
            kind=kinds[name],
            entries=entries[name],
            size=sizes[name],
            key_type=each.key_type and _type_in_words(each.key_type),
            namespace=each.namespace,
            value_type=_type_in_words(each.value_type),
            ttl_ms=each.ttl_ms,
            settings=each.settings,
        )
        for name, each in sorted(declarations.items())
        if name in kinds
    ]


def _type_in_words(known: StateType) -> str:
    return OPAQUE if known.origin == OPAQUE else f"{known.origin} {in_words(known.outline)}"


def look_up(
    checkpoint: Checkpoint, operator: str, key: Any, serializer: Serializer | None = None
) -> list[Entry]:
    """One key's state, windows and timers. Reads no more than the key's key group.

    `checkpoint` may be a supervisor's `store.latest`, from any thread. Its files go when a newer
    one completes, which raises RestoreError here.
    """
    operator_id = find_operator(checkpoint.metadata, operator)
    found: list[Entry] = []
    for index, reader in enumerate(readers_of(checkpoint, operator_id, serializer)):
        declarations = reader.subtask.keyed_states
        found += keyed_entries(operator_id, index, declarations, reader.pieces_of_key(key))
    return sorted(found, key=_order)


def _order(entry: Entry) -> tuple[str, int]:
    time = entry.value if entry.kind == "timers" else getattr(entry.window, "start", 0)
    return entry.state, time if isinstance(time, int) else 0


def read_entries(
    checkpoint: Checkpoint,
    operator: str | None,
    state: str | None,
    serializer: Serializer | None = None,
) -> Iterator[Entry]:
    """Checks its arguments at once, and reads as the entries are taken."""
    operators = checkpoint.metadata.operators
    ids = [*operators] if operator is None else [find_operator(checkpoint.metadata, operator)]
    names = sorted({name for each in ids for name in operators[each].state_names})
    if state is not None and state not in names:
        known = ", ".join(map(repr, names)) or "none"
        raise InvalidJobError(
            f"there is no state {state!r}, or it is empty. The states are: {known}"
        )
    return (
        entry
        for operator_id in ids
        for index, reader in enumerate(readers_of(checkpoint, operator_id, serializer))
        for entry in _subtask_entries(operator_id, index, reader, state)
    )


def _subtask_entries(
    operator: str, subtask: int, reader: SubtaskReader, state: str | None
) -> Iterator[Entry]:
    yield from operator_entries(operator, subtask, reader, state)
    pieces = (found.piece for found in reader.pieces(state))
    yield from keyed_entries(operator, subtask, reader.subtask.keyed_states, pieces)


def operator_entries(
    operator: str, subtask: int, reader: SubtaskReader, state: str | None
) -> Iterator[Entry]:
    for name, (kind, held) in reader.operator_state().items():
        if state in (None, name):
            for key, value in held.items() if kind == BROADCAST else ((None, v) for v in held):
                yield Entry(
                    operator=operator, subtask=subtask, state=name, kind=kind, key=key, value=value
                )


def keyed_entries(
    operator: str, subtask: int, declarations: Mapping[str, Declaration], pieces: Iterable[Piece]
) -> Iterator[Entry]:
    for piece in _joined(pieces):
        declaration = declarations[piece.name]
        kind = declaration.kind
        for key, value in zip(piece.keys, piece.values, strict=True):
            window, refreshed = piece.pane, None
            if kind == "timers":
                key, value, window = key
            elif declaration.scoped:
                key, window = key
            if declaration.expiring:
                value, refreshed = _unstamped(kind, value)
            yield Entry(
                operator=operator,
                subtask=subtask,
                state=piece.name,
                kind=kind,
                key=key,
                window=window,
                value=value,
                refreshed=refreshed,
            )


def _joined(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """A list or map that is continued has its pieces to itself."""
    last = None
    for piece in filter(lambda piece: piece.keys, pieces):
        if last and piece.continues:
            whole, more = last.values[-1], piece.values[0]
            (whole.update if isinstance(whole, dict) else whole.extend)(more)
            continue
        if last:
            yield last
        last = piece
    if last:
        yield last


def _unstamped(kind: str, stored: Any) -> tuple[Any, int | None]:
    if kind == "list":
        return [item for item, _ in stored], max((time for _, time in stored), default=None)
    if kind == "map":
        values, newest = _unstamped("list", stored.values())
        return dict(zip(stored, values, strict=True)), newest
    return stored[0], stored[1]
