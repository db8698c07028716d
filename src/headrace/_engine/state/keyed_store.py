"""From state descriptors to handles on an operator's tables."""

from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any

from headrace._engine.core.arguments import require_instance
from headrace._engine.core.clock import Clock
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.functions import Function, KeyedStateStore
from headrace._engine.core.state import (
    AggregatingStateDescriptor,
    ListStateDescriptor,
    MapStateDescriptor,
    ReducingStateDescriptor,
    StateDescriptor,
    ValueStateDescriptor,
)
from headrace._engine.state import expiry, handles
from headrace._engine.state.expiry import Expiring, Expiry, map_items
from headrace._engine.state.handles import Cursor, Handle
from headrace._engine.state.tables import Declaration, StateTable, Tables

# By descriptor: the kind's name in checkpoints, its handle, and its handle with a time to live.
_KINDS: dict[type, tuple[str, Callable[..., Handle], Callable[..., Expiring]]] = {
    ValueStateDescriptor: ("value", handles.HeapValueState, expiry.ExpiringValueState),
    ListStateDescriptor: ("list", handles.HeapListState, expiry.ExpiringListState),
    MapStateDescriptor: ("map", handles.HeapMapState, expiry.ExpiringMapState),
    ReducingStateDescriptor: ("reducing", handles.HeapReducingState, expiry.ExpiringReducingState),
    AggregatingStateDescriptor: (
        "aggregating",
        handles.HeapAggregatingState,
        expiry.ExpiringAggregatingState,
    ),
}


def kind_of(descriptor: StateDescriptor) -> str:
    return next(kind for each, (kind, _, _) in _KINDS.items() if isinstance(descriptor, each))


class TypedGetters(KeyedStateStore):
    """The five getters, as checks on the descriptor around one `state` method."""

    def state(self, descriptor: StateDescriptor) -> Any:
        raise NotImplementedError

    def get_state(self, state_descriptor: Any) -> Any:
        return self.state(require_instance("get_state", state_descriptor, ValueStateDescriptor))

    def get_list_state(self, state_descriptor: Any) -> Any:
        return self.state(require_instance("get_list_state", state_descriptor, ListStateDescriptor))

    def get_map_state(self, state_descriptor: Any) -> Any:
        return self.state(require_instance("get_map_state", state_descriptor, MapStateDescriptor))

    def get_reducing_state(self, state_descriptor: Any) -> Any:
        kind = ReducingStateDescriptor
        return self.state(require_instance("get_reducing_state", state_descriptor, kind))

    def get_aggregating_state(self, state_descriptor: Any) -> Any:
        kind = AggregatingStateDescriptor
        return self.state(require_instance("get_aggregating_state", state_descriptor, kind))


class KeyedStore(TypedGetters):
    """States at one cursor. With a `scope`, the cursor's key is `(record key, window)`."""

    _expiry_class = Expiry

    def __init__(
        self,
        tables: Tables,
        cursor: Cursor,
        clock: Clock,
        open_function: Callable[[Function], None],
        scope: str = "",
    ) -> None:
        self.cursor = cursor
        self.expiries: list[Expiry] = []
        self.descriptors: dict[str, StateDescriptor] = {}
        self._tables = tables
        self._clock = clock
        self._open_function = open_function
        self._scope = scope
        self._handles: dict[str, tuple[type, Handle]] = {}

    def state(self, descriptor: StateDescriptor) -> Any:
        if descriptor.name not in self._handles:
            self._handles[descriptor.name] = self._new_handle(descriptor)
            self.descriptors[self._scope + descriptor.name] = descriptor
        descriptor_class, handle = self._handles[descriptor.name]
        if not isinstance(descriptor, descriptor_class):
            raise InvalidJobError(
                f"the state {descriptor.name!r} was declared with a {descriptor_class.__name__}, "
                f"so it cannot be used with a {type(descriptor).__name__}"
            )
        return handle

    def handles(self) -> dict[str, Handle]:
        """Those that have been asked for, by the state's name."""
        return {self._scope + name: handle for name, (_, handle) in self._handles.items()}

    def keys(self, descriptor: StateDescriptor) -> Iterable[Any]:
        """Every key that has this state."""
        return self._tables.table(self._scope + descriptor.name).keys()

    def _new_handle(self, descriptor: StateDescriptor) -> tuple[type, Handle]:
        descriptor_class = next(kind for kind in _KINDS if isinstance(descriptor, kind))
        kind, plain, expiring = _KINDS[descriptor_class]
        ttl = descriptor.ttl_config
        if ttl is not None and not ttl.is_enabled():
            ttl = None
        declaration = Declaration(kind, bool(self._scope), ttl is not None)
        table = self._declare(self._scope + descriptor.name, declaration)

        arguments: list[Any] = [table, self.cursor]
        if isinstance(descriptor, ReducingStateDescriptor):
            self._open_function(descriptor.get_reduce_function())
            arguments.append(descriptor.get_reduce_function().reduce)
        elif isinstance(descriptor, AggregatingStateDescriptor):
            self._open_function(descriptor.get_agg_function())
            arguments.append(descriptor.get_agg_function())
        if ttl is None:
            return descriptor_class, self._plain_handle(plain, arguments)
        handle = expiring(*arguments)
        handle.expiry = self._expiry_class(
            self._scope + descriptor.name, self._tables, ttl, self._clock
        )
        self.expiries.append(handle.expiry)
        return descriptor_class, handle

    def _plain_handle(self, handle_class: Callable[..., Handle], arguments: list[Any]) -> Handle:
        return handle_class(*arguments)

    def _declare(self, name: str, declaration: Declaration) -> StateTable:
        self._tables.declare(name, declaration)
        table = self._tables.table(name)
        if self._tables.declarations[name].expiring != declaration.expiring:
            # Restored state gains or loses its time to live. New stamps start now.
            if self._tables.restored:
                self._tables.restored.give_back()
            now = self._clock.now_ms()
            change = (lambda value: (value, now)) if declaration.expiring else itemgetter(0)
            for key in table.entries:
                table.entries[key] = map_items(declaration.kind, table.get(key), change)
            self._tables.declarations[name] = declaration
        return table
