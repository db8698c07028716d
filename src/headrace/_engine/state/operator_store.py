"""State that belongs to a subtask and not to a key, and how a restore shares it out."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from headrace._engine.core.arguments import require_instance
from headrace._engine.core.errors import RestoreError
from headrace._engine.core.state import (
    BroadcastState,
    ListState,
    ListStateDescriptor,
    MapStateDescriptor,
    OperatorStateStore,
    ReadOnlyBroadcastState,
    StateDescriptor,
)

# How a restore shares a state out. These names are part of the checkpoint format.
SPLIT = "split"  # evenly; each subtask keeps its own while the parallelism stays
UNION = "union"  # everyone gets everything
FIRST = "first"  # the first subtask gets everything
BROADCAST = "broadcast"  # a map that is the same everywhere

Contents = dict[str, tuple[str, Any]]
"""By a state's name: how it is shared out, and its list or dict."""


class _List(ListState[Any]):
    def __init__(self, items: list[Any]) -> None:
        self._items = items

    def get(self) -> list[Any]:
        return list(self._items)

    def add(self, value: Any) -> None:
        self._items.append(value)

    def add_all(self, values: Iterable[Any]) -> None:
        self._items.extend(values)

    def update(self, values: Iterable[Any] | None) -> None:
        self._items[:] = values or ()

    def clear(self) -> None:
        self._items.clear()


class MapReader(ReadOnlyBroadcastState[Any, Any]):
    def __init__(self, entries: dict[Any, Any]) -> None:
        self._entries = entries

    def get(self, key: Any) -> Any:
        return self._entries.get(key)

    def contains(self, key: Any) -> bool:
        return key in self._entries

    def items(self) -> list[tuple[Any, Any]]:
        return list(self._entries.items())

    def keys(self) -> list[Any]:
        return list(self._entries)

    def values(self) -> list[Any]:
        return list(self._entries.values())

    def is_empty(self) -> bool:
        return not self._entries


class ReadOnlyMap(MapReader):
    def _refuse(self, *arguments: Any, **named: Any) -> None:
        raise TypeError("broadcast state can be changed only in process_broadcast_element")

    clear = put = put_all = remove = __setitem__ = __delitem__ = _refuse


class WritableMap(MapReader, BroadcastState[Any, Any]):
    def put(self, key: Any, value: Any) -> None:
        self._entries[key] = value

    def put_all(self, dict_value: Mapping[Any, Any] | Iterable[tuple[Any, Any]]) -> None:
        self._entries.update(dict_value)

    def remove(self, key: Any) -> None:
        self._entries.pop(key, None)

    def clear(self) -> None:
        self._entries.clear()


class OperatorStore(OperatorStateStore):
    def __init__(self, contents: Contents | None = None) -> None:
        self.contents = contents or {}
        self.asked_for: dict[str, tuple[str, StateDescriptor | None]] = {}
        """How each state that is in use is shared out, and its descriptor if it is a user's."""

    def raw(self, name: str, sharing: str, descriptor: StateDescriptor | None = None) -> Any:
        """The live list or dict."""
        self.asked_for[name] = sharing, descriptor
        known, held = self.contents.setdefault(name, (sharing, {} if sharing == BROADCAST else []))
        if known != sharing:
            raise RestoreError(
                f"the operator state {name!r} holds {known} state, so it cannot be used as "
                f"{sharing} state: give the new one another name"
            )
        return held

    def get_list_state(self, state_descriptor: ListStateDescriptor) -> ListState[Any]:
        require_instance("get_list_state", state_descriptor, ListStateDescriptor)
        return _List(self.raw(state_descriptor.name, SPLIT, state_descriptor))

    def get_union_list_state(self, state_descriptor: ListStateDescriptor) -> ListState[Any]:
        require_instance("get_union_list_state", state_descriptor, ListStateDescriptor)
        return _List(self.raw(state_descriptor.name, UNION, state_descriptor))

    def get_broadcast_state(self, state_descriptor: MapStateDescriptor) -> BroadcastState[Any, Any]:
        require_instance("get_broadcast_state", state_descriptor, MapStateDescriptor)
        return WritableMap(self.raw(state_descriptor.name, BROADCAST, state_descriptor))


def share_out(old: Sequence[Contents], subtask: int, parallelism: int) -> Contents:
    """One new subtask's part of what all the old subtasks held."""
    sharings = {name: sharing for contents in old for name, (sharing, _) in contents.items()}
    part: Contents = {}
    for name, sharing in sharings.items():
        held = [contents[name][1] if name in contents else () for contents in old]
        if sharing == BROADCAST:
            part[name] = sharing, dict(held[subtask % len(old)])
        elif sharing == SPLIT and len(old) == parallelism:
            part[name] = sharing, list(held[subtask])
        else:
            items = [item for items in held for item in items]
            if sharing == SPLIT:
                items = items[subtask::parallelism]
            part[name] = sharing, [] if sharing == FIRST and subtask else items
    return part
