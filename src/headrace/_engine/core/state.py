"""The kinds of state that a function can keep, and the descriptors that name them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from headrace._engine.core.arguments import require_instance
from headrace._engine.core.functions import AggregateFunction, ReduceFunction, as_function
from headrace._engine.core.generics import IN, OUT, Generic, K, T, V
from headrace._engine.core.ttl import StateTtlConfig
from headrace._engine.core.typeinfo import TypeInformation, Types


class State(ABC):
    """This is the base of the handles on state, whose contents checkpoints save.

    A handle on keyed state always reads and writes the share of the current record's key.
    """

    __slots__ = ()

    @abstractmethod
    def clear(self) -> None:
        """Delete the contents. For keyed state, only those of the current key are deleted."""


class ValueState(State, Generic[T]):
    """Holds one value for each key. Get it with `RuntimeContext.get_state`."""

    __slots__ = ()

    # `Any` stands for None here, since a checker cannot tell when a job knows that a value is set.
    @abstractmethod
    def value(self) -> T | Any:
        """Return the current key's value, or None if it has none."""

    @abstractmethod
    def update(self, value: T) -> None:
        """Replace the current key's value."""


class AppendingState(State, Generic[IN, OUT]):
    """This is the base of the kinds of state that take values one at a time."""

    __slots__ = ()

    @abstractmethod
    def get(self) -> OUT:
        """Return the result of the values that have been added so far."""

    @abstractmethod
    def add(self, value: IN) -> None:
        """Add one more value to the state."""


class MergingState(AppendingState[IN, OUT]):
    """This is the base of the kinds of state that can be combined when windows merge."""

    __slots__ = ()


class ReducingState(MergingState[T, T]):
    """Combines the values that are added into one. `get` returns None before the first."""

    __slots__ = ()


class AggregatingState(MergingState[IN, OUT]):
    """Folds the values that are added into an accumulator. `get` returns None before the first."""

    __slots__ = ()


class ListState(MergingState[T, Iterable[T]]):
    """Holds the values that have been added, in order. You can iterate over it."""

    __slots__ = ()

    @abstractmethod
    def update(self, values: list[T]) -> None:
        """Replace all the values with these."""

    @abstractmethod
    def add_all(self, values: list[T]) -> None:
        """Append each of these values, in order."""

    def __iter__(self) -> Iterator[T]:
        return iter(self.get())


class _ReadableMap(State, Generic[K, V]):
    __slots__ = ()

    @abstractmethod
    def get(self, key: K) -> V | Any:
        """Return the value for `key`, or None if there is none."""

    @abstractmethod
    def contains(self, key: K) -> bool:
        """Return whether the map has an entry for `key`."""

    @abstractmethod
    def items(self) -> Iterable[tuple[K, V]]:
        """Return the entries, as `(key, value)` pairs."""

    @abstractmethod
    def keys(self) -> Iterable[K]:
        """Return the keys of all the entries."""

    @abstractmethod
    def values(self) -> Iterable[V]:
        """Return the values of all the entries."""

    @abstractmethod
    def is_empty(self) -> bool:
        """Return whether the map has no entries."""

    def __getitem__(self, key: K) -> V:
        return self.get(key)

    def __contains__(self, key: K) -> bool:
        return self.contains(key)

    def __iter__(self) -> Iterator[K]:
        return iter(self.keys())


class _WritableMap(_ReadableMap[K, V]):
    __slots__ = ()

    @abstractmethod
    def put(self, key: K, value: V) -> None:
        """Store `value` under `key`, replacing any value that was there."""

    @abstractmethod
    def put_all(self, dict_value: dict[K, V]) -> None:
        """Store every entry of `dict_value`, replacing the values of keys that were there."""

    @abstractmethod
    def remove(self, key: K) -> None:
        """Delete the entry for `key`. A key that is absent is no error."""

    def __setitem__(self, key: K, value: V) -> None:
        self.put(key, value)

    def __delitem__(self, key: K) -> None:
        self.remove(key)


class MapState(_WritableMap[K, V]):
    """Holds a map for each key of the stream. Unlike a dict, it gives None for a missing entry."""

    __slots__ = ()

    def get_internal_state(self) -> "MapState[K, V]":
        """Return this state itself. In PyFlink it is another object, with the same entries."""
        return self


class ReadOnlyBroadcastState(_ReadableMap[K, V]):
    """Lets the stream that is not broadcast read broadcast state. Do not change its values."""

    __slots__ = ()


class BroadcastState(ReadOnlyBroadcastState[K, V], _WritableMap[K, V]):
    """Holds a map of which every subtask has the same copy."""

    __slots__ = ()


class StateDescriptor(ABC):
    """Gives a piece of state a type, and a name that is unique within its operator."""

    def __init__(self, name: str, type_info: TypeInformation) -> None:
        self.name = require_instance(type(self).__name__, name, str)
        self.type_info = self._require_type(type_info)
        self.ttl_config: StateTtlConfig | None = None

    def get_name(self) -> str:
        """Return the name, by which a restore finds the saved state."""
        return self.name

    def enable_time_to_live(self, ttl_config: StateTtlConfig) -> None:
        """Let the state expire. The entries of a list or map expire one by one."""
        self.ttl_config = require_instance("enable_time_to_live", ttl_config, StateTtlConfig)

    def _require_type(self, type_info: TypeInformation) -> TypeInformation:
        return require_instance(type(self).__name__, type_info, TypeInformation)


class ValueStateDescriptor(StateDescriptor, Generic[T]):
    """Describes a `ValueState`, for `RuntimeContext.get_state`.

    `ValueStateDescriptor[Order](...)` tells a type checker what the value is. See
    `KeyedProcessFunction` for an example.
    """

    def __init__(self, name: str, value_type_info: TypeInformation) -> None:
        super().__init__(name, value_type_info)


class ListStateDescriptor(StateDescriptor, Generic[T]):
    """Describes a `ListState`. Its type argument is that of the list's items."""

    def __init__(self, name: str, elem_type_info: TypeInformation) -> None:
        super().__init__(name, Types.LIST(self._require_type(elem_type_info)))


class MapStateDescriptor(StateDescriptor, Generic[K, V]):
    """Describes a `MapState` or a `BroadcastState`. Its type arguments are those of a dict."""

    def __init__(
        self, name: str, key_type_info: TypeInformation, value_type_info: TypeInformation
    ) -> None:
        entry = self._require_type(key_type_info), self._require_type(value_type_info)
        super().__init__(name, Types.MAP(*entry))


class ReducingStateDescriptor(StateDescriptor, Generic[T]):
    """Describes a `ReducingState`, with the function that combines its values."""

    def __init__(
        self,
        name: str,
        reduce_function: ReduceFunction[T] | Callable[[Any, Any], Any],
        type_info: TypeInformation,
    ) -> None:
        super().__init__(name, type_info)
        self._function = as_function(type(self).__name__, reduce_function, ReduceFunction)

    def get_reduce_function(self) -> ReduceFunction[T]:
        """Return the function that combines each added value with the result so far."""
        return self._function


class AggregatingStateDescriptor(StateDescriptor, Generic[IN, OUT]):
    """Describes an `AggregatingState`. `state_type_info` is the type of the accumulator."""

    def __init__(
        self,
        name: str,
        agg_function: AggregateFunction[IN, Any, OUT],
        state_type_info: TypeInformation,
    ) -> None:
        super().__init__(name, state_type_info)
        self._function = as_function(type(self).__name__, agg_function, AggregateFunction)

    def get_agg_function(self) -> AggregateFunction[IN, Any, OUT]:
        """Return the function that folds each added value into the accumulator."""
        return self._function


class OperatorStateStore(ABC):
    """Hands out state that belongs to a subtask rather than to a key."""

    @abstractmethod
    def get_broadcast_state(
        self, state_descriptor: MapStateDescriptor[K, V]
    ) -> BroadcastState[K, V]:
        """Return a map that every subtask keeps the same, and gets whole on a restore."""

    @abstractmethod
    def get_list_state(self, state_descriptor: ListStateDescriptor[T]) -> ListState[T]:
        """Return a list whose items are shared out evenly when the parallelism changes."""

    @abstractmethod
    def get_union_list_state(self, state_descriptor: ListStateDescriptor[T]) -> ListState[T]:
        """Return a list that holds the items of all subtasks after a restore."""
