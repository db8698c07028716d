"""Making a savepoint by hand."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from headrace._engine.checkpoint.metadata import Metadata, OperatorState, SubtaskState
from headrace._engine.checkpoint.reading import Checkpoint
from headrace._engine.core.arguments import require_instance, require_int, shorten
from headrace._engine.core.clock import MIN_TIMESTAMP, Clock
from headrace._engine.core.configuration import Configuration
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.naming import public
from headrace._engine.core.process_functions import TimeDomain
from headrace._engine.core.state import StateDescriptor
from headrace._engine.core.stored_names import EVENT_TIMERS, PROCESSING_TIMERS
from headrace._engine.inspection.entries import find_operator, look_up
from headrace._engine.inspection.keys import has_stand_in
from headrace._engine.inspection.pieces import group_of
from headrace._engine.inspection.rewriting import Changes, write_savepoint
from headrace._engine.state.copying import isolate
from headrace._engine.state.declarations import Declaration, namespace_of
from headrace._engine.state.expiry import map_items
from headrace._engine.state.key_groups import DEFAULT_KEY_GROUPS, MAX_KEY_GROUPS
from headrace._engine.state.keyed_store import kind_of
from headrace._engine.state.serializer import Serializer
from headrace._engine.state.tables import unpicklable
from headrace._engine.time.timers import whole_time
from headrace.savepoint._reading import Path, Savepoint, located


@public("headrace.savepoint")
class SavepointWriter:
    """Collects changes to `base`, or to an empty savepoint, and writes the result as a new one."""

    def __init__(self, base: Savepoint | None = None) -> None:
        self._changes: dict[str, Changes] = {}
        self._serializer = Serializer()
        self._base = Checkpoint(Metadata(0, "", Clock().now_ms(), False, {}, {}), None, {})
        if base is not None:
            old = require_instance("SavepointWriter", base, Savepoint)._checkpoint
            metadata = replace(old.metadata, operators=dict(old.metadata.operators))
            self._base, self._serializer = replace(old, metadata=metadata), base._serializer
        self._operators = self._base.metadata.operators

    def add_operator(
        self, uid: str, *, kind: str = "process", max_parallelism: int = DEFAULT_KEY_GROUPS
    ) -> None:
        """Make room for the state of the operator with this `uid()`."""
        operator_id = f"uid:{require_instance('add_operator', uid, str)}"
        if operator_id in self._operators:
            raise InvalidJobError(f"the savepoint has an operator with the uid {uid!r} already")
        require_int("add_operator", max_parallelism, 1, MAX_KEY_GROUPS)
        empty = SubtaskState(MIN_TIMESTAMP, False, {}, {}, [])
        self._operators[operator_id] = OperatorState(uid, kind, max_parallelism, None, [empty])

    def remove_operator(self, operator: str) -> None:
        """Leave an operator and all of its state out of the new savepoint."""
        operator_id = find_operator(self._base.metadata, operator)
        del self._operators[operator_id]
        self._changes.pop(operator_id, None)

    def put(
        self, operator: str, state: str | StateDescriptor, key: Any, value: Any, window: Any = None
    ) -> None:
        """Set a key's value, list, dict or accumulator. A new state needs its descriptor."""
        saved, changes = self._find(operator)
        name, declaration = self._declare(saved, changes, state)
        kind, scoped = declaration.kind, declaration.scoped
        if kind == "timers":
            raise InvalidJobError(f"the state {name!r} holds timers: use add_timer()")
        if (namespace_of(name, declaration) == "window") != (window is not None):
            needs = "needs a window" if window is None else "has no windows"
            raise InvalidJobError(f"the state {name!r} {needs}")
        if kind in ("list", "map"):
            require_instance(f"put, for {kind} state,", value, list if kind == "list" else dict)
        if value is None or (kind in ("list", "map") and not value):
            raise InvalidJobError(f"the state {name!r} cannot hold {value!r}: use remove()")
        self._check_key(operator, key)
        value, now = _copied(name, value), Clock().now_ms()
        if declaration.expiring:
            value = map_items(kind, value, lambda item: (item, now))
        changes.declarations[name] = declaration
        entries = changes.puts.setdefault((name, None if scoped else window), {})
        entries[(key, window) if scoped else key] = value

    def add_timer(
        self, operator: str, key: Any, timestamp: int, domain: TimeDomain = TimeDomain.EVENT_TIME
    ) -> None:
        """Give a key a timer for `timestamp`, in milliseconds. Window operators refuse this."""
        saved, changes = self._find(operator)
        is_event_time = require_instance("add_timer", domain, TimeDomain) is TimeDomain.EVENT_TIME
        name = EVENT_TIMERS if is_event_time else PROCESSING_TIMERS
        if saved.kind.endswith("window"):
            raise InvalidJobError(f"{saved.name!r} is a window, whose timers are its trigger's")
        self._check_key(operator, key)
        changes.declarations[name] = Declaration("timers", scoped=True)
        changes.puts.setdefault((name, None), {})[key, whole_time(timestamp), None] = None

    def remove(self, operator: str, key: Any, state: str | None = None) -> None:
        """Remove a key from one state in all windows, or from all states and timers."""
        saved, changes = self._find(operator)
        if state is not None:
            state, _ = self._declare(saved, changes, state)
        group_of(key, saved.key_groups)
        changes.remove(key, state)

    def put_operator_state(
        self, operator: str, state: str, contents: list[Any] | Mapping[Any, Any]
    ) -> None:
        """Replace a list of operator state, or with a mapping, a broadcast state."""
        require_instance("put_operator_state", state, str)
        require_instance("put_operator_state", contents, list, Mapping)
        held = contents if isinstance(contents, list) else dict(contents)
        self._find(operator)[1].operator_states[state] = _copied(state, held)

    def write(self, path: Path, configuration: Configuration | None = None) -> Savepoint:
        """Write the savepoint into a folder that is new or empty, and return it for reading."""
        folder = located("write", path, configuration)
        written = write_savepoint(self._base, self._changes, self._serializer, folder)
        return Savepoint._of(written, self._serializer)

    def _find(self, operator: str) -> tuple[OperatorState, Changes]:
        operator_id = find_operator(self._base.metadata, operator)
        return self._operators[operator_id], self._changes.setdefault(operator_id, Changes())

    def _check_key(self, operator: str, key: Any) -> None:
        group_of(key, self._find(operator)[0].key_groups)
        # Without its class, a key's group is only a guess, until the key is found there.
        if has_stand_in(key) and not look_up(self._base, operator, key, self._serializer):
            raise InvalidJobError(
                f"the key {shorten(key)} cannot be placed without its class: make that importable"
            )

    def _declare(
        self, saved: OperatorState, changes: Changes, state: str | StateDescriptor
    ) -> tuple[str, Declaration]:
        require_instance("put", state, str, StateDescriptor)
        known = {n: each for part in saved.subtasks for n, each in part.keyed_states.items()}
        known |= changes.declarations
        if isinstance(state, str):
            if state not in known:
                raise InvalidJobError(
                    f"{saved.name!r} has no keyed state {state!r}, but {sorted(known)}. "
                    "To start a new one, give put() its descriptor"
                )
            return state, known[state]
        # A job that gives it a time to live stamps its values when it starts.
        declaration = known.get(state.name, Declaration(kind_of(state)))
        if declaration.kind != kind_of(state):
            raise InvalidJobError(
                f"the state {state.name!r} holds {declaration.kind} state, so it cannot be used "
                f"with a {type(state).__name__}"
            )
        return state.name, declaration


def _copied(state: str, value: Any) -> Any:
    try:
        return isolate(value)
    except TypeError as error:
        raise unpicklable(state, [value], error) from None
