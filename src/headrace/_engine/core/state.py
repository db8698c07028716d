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
    """A handle on state. Keyed state reads and writes the current key's share."""

    __slots__ = ()

    @abstractmethod
    def clear(self) -> None:
        """Forget the contents."""


class ValueState(State, Generic[T]):
    """One value."""

    __slots__ = ()

    # `Any` stands for None here, since a checker cannot tell when a job knows that a value is set.
    @abstractmethod
    def value(self) -> T | Any:
        """The value, or None if there is none."""

    @abstractmethod
    def update(self, value: T) -> None:
        """Replace the value."""


class AppendingState(State, Generic[IN, OUT]):
    """State that takes values one at a time."""

    __slots__ = ()

    @abstractmethod
    def get(self) -> OUT:
        """What the values so far amount to."""

    @abstractmethod
    def add(self, value: IN) -> None:
        """Take one more value."""


class MergingState(AppendingState[IN, OUT]):
    """State that can be combined when windows merge."""

    __slots__ = ()


class ReducingState(MergingState[T, T]):
    """The reduction of the values added, or None before the first."""

    __slots__ = ()


class AggregatingState(MergingState[IN, OUT]):
    """The aggregate of the values added, or None before the first."""

    __slots__ = ()


class ListState(MergingState[T, Iterable[T]]):
    """The values added, in order."""

    __slots__ = ()

    @abstractmethod
    def update(self, values: list[T]) -> None:
        """Replace all the values."""

    @abstractmethod
    def add_all(self, values: list[T]) -> None:
        """Append several values."""

    def __iter__(self) -> Iterator[T]:
        return iter(self.get())


class _ReadableMap(State, Generic[K, V]):
    __slots__ = ()

    @abstractmethod
    def get(self, key: K) -> V | Any:
        """The value for `key`, or None if there is none."""

    @abstractmethod
    def contains(self, key: K) -> bool:
        """Whether `key` has a value."""

    @abstractmethod
    def items(self) -> Iterable[tuple[K, V]]:
        """Every key with its value."""

    @abstractmethod
    def keys(self) -> Iterable[K]:
        """Every key."""

    @abstractmethod
    def values(self) -> Iterable[V]:
        """Every value."""

    @abstractmethod
    def is_empty(self) -> bool:
        """Whether there are no entries."""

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
        """Set the value for `key`."""

    @abstractmethod
    def put_all(self, dict_value: dict[K, V]) -> None:
        """Set several values."""

    @abstractmethod
    def remove(self, key: K) -> None:
        """Drop `key`, if it is there."""

    def __setitem__(self, key: K, value: V) -> None:
        self.put(key, value)

    def __delitem__(self, key: K) -> None:
        self.remove(key)


class MapState(_WritableMap[K, V]):
    """A map. Unlike a dict, it gives None for a missing key."""

    __slots__ = ()

    def get_internal_state(self) -> "MapState[K, V]":
        """Return this state itself. In PyFlink it is another object, with the same entries."""
        return self


class ReadOnlyBroadcastState(_ReadableMap[K, V]):
    """Broadcast state as the other stream sees it. Do not mutate the values that it returns."""

    __slots__ = ()


class BroadcastState(ReadOnlyBroadcastState[K, V], _WritableMap[K, V]):
    """A map of which every subtask holds the same copy."""

    __slots__ = ()


class StateDescriptor(ABC):
    """Names a piece of state within its operator, and gives its type."""

    def __init__(self, name: str, type_info: TypeInformation) -> None:
        self.name = require_instance(type(self).__name__, name, str)
        self.type_info = self._require_type(type_info)
        self.ttl_config: StateTtlConfig | None = None

    def get_name(self) -> str:
        """The name, by which a restore finds the state."""
        return self.name

    def enable_time_to_live(self, ttl_config: StateTtlConfig) -> None:
        """Let the state expire. The entries of a list or map expire one by one."""
        self.ttl_config = require_instance("enable_time_to_live", ttl_config, StateTtlConfig)

    def _require_type(self, type_info: TypeInformation) -> TypeInformation:
        return require_instance(type(self).__name__, type_info, TypeInformation)


class ValueStateDescriptor(StateDescriptor, Generic[T]):
    """Describes a `ValueState`."""

    def __init__(self, name: str, value_type_info: TypeInformation) -> None:
        super().__init__(name, value_type_info)


class ListStateDescriptor(StateDescriptor, Generic[T]):
    """Describes a `ListState`."""

    def __init__(self, name: str, elem_type_info: TypeInformation) -> None:
        super().__init__(name, Types.LIST(self._require_type(elem_type_info)))


class MapStateDescriptor(StateDescriptor, Generic[K, V]):
    """Describes a `MapState` or a `BroadcastState`."""

    def __init__(
        self, name: str, key_type_info: TypeInformation, value_type_info: TypeInformation
    ) -> None:
        entry = self._require_type(key_type_info), self._require_type(value_type_info)
        super().__init__(name, Types.MAP(*entry))


class ReducingStateDescriptor(StateDescriptor, Generic[T]):
    """Describes a `ReducingState`."""

    def __init__(
        self,
        name: str,
        reduce_function: ReduceFunction[T] | Callable[[Any, Any], Any],
        type_info: TypeInformation,
    ) -> None:
        super().__init__(name, type_info)
        self._function = as_function(type(self).__name__, reduce_function, ReduceFunction)

    def get_reduce_function(self) -> ReduceFunction[T]:
        """The function that folds each added value in."""
        return self._function


class AggregatingStateDescriptor(StateDescriptor, Generic[IN, OUT]):
    """Describes an `AggregatingState`. The type is that of the accumulator."""

    def __init__(
        self,
        name: str,
        agg_function: AggregateFunction[IN, Any, OUT],
        state_type_info: TypeInformation,
    ) -> None:
        super().__init__(name, state_type_info)
        self._function = as_function(type(self).__name__, agg_function, AggregateFunction)

    def get_agg_function(self) -> AggregateFunction[IN, Any, OUT]:
        """The function that folds each added value in."""
        return self._function


class OperatorStateStore(ABC):
    """Hands out state that belongs to a subtask rather than to a key."""

    @abstractmethod
    def get_broadcast_state(
        self, state_descriptor: MapStateDescriptor[K, V]
    ) -> BroadcastState[K, V]:
        """A map that every subtask keeps alike, and gets whole on a restore."""

    @abstractmethod
    def get_list_state(self, state_descriptor: ListStateDescriptor[T]) -> ListState[T]:
        """A list whose items are shared out evenly when the parallelism changes."""

    @abstractmethod
    def get_union_list_state(self, state_descriptor: ListStateDescriptor[T]) -> ListState[T]:
        """A list that holds the items of all subtasks after a restore."""
