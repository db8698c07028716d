"""The functions that transform records, and what the engine hands them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cache
from typing import TYPE_CHECKING, Any, Never, TypeVar, cast

from headrace._engine.core.arguments import (
    describe,
    may_yield,
    require_parameters,
    require_plain_methods,
    with_article,
)
from headrace._engine.core.generics import (
    ACC,
    IN,
    IN1,
    IN2,
    KEY,
    OUT,
    Emitted,
    Generic,
    K,
    K_co,
    R,
    T,
    V,
)

if TYPE_CHECKING:
    from headrace._engine.core.metrics import MetricGroup
    from headrace._engine.core.state import (
        AggregatingState,
        AggregatingStateDescriptor,
        ListState,
        ListStateDescriptor,
        MapState,
        MapStateDescriptor,
        OperatorStateStore,
        ReducingState,
        ReducingStateDescriptor,
        ValueState,
        ValueStateDescriptor,
    )

F = TypeVar("F")


class KeyedStateStore(ABC):
    """Hands out state that follows the key of the record or timer being processed."""

    @abstractmethod
    def get_state(self, state_descriptor: ValueStateDescriptor[T]) -> ValueState[T]:
        """One value for each key."""

    @abstractmethod
    def get_list_state(self, state_descriptor: ListStateDescriptor[T]) -> ListState[T]:
        """A list for each key."""

    @abstractmethod
    def get_map_state(self, state_descriptor: MapStateDescriptor[K, V]) -> MapState[K, V]:
        """A map for each key."""

    @abstractmethod
    def get_reducing_state(self, state_descriptor: ReducingStateDescriptor[T]) -> ReducingState[T]:
        """A running reduction for each key."""

    @abstractmethod
    def get_aggregating_state(
        self, state_descriptor: AggregatingStateDescriptor[T, R]
    ) -> AggregatingState[T, R]:
        """An accumulator for each key."""


class RuntimeContext(KeyedStateStore):
    """Where a function is running. Its state is available on keyed streams only."""

    @abstractmethod
    def get_task_name(self) -> str:
        """The name of the task that runs the function."""

    @abstractmethod
    def get_number_of_parallel_subtasks(self) -> int:
        """The operator's parallelism."""

    @abstractmethod
    def get_max_number_of_parallel_subtasks(self) -> int:
        """The number of key groups, which bounds the parallelism."""

    @abstractmethod
    def get_index_of_this_subtask(self) -> int:
        """Which parallel copy this is, from 0."""

    @abstractmethod
    def get_attempt_number(self) -> int:
        """How many restarts came before this attempt."""

    @abstractmethod
    def get_task_name_with_subtasks(self) -> str:
        """The task's name with this copy's place among the others."""

    @abstractmethod
    def get_job_parameter(self, key: str, default_value: str | None) -> Any:
        """A global job parameter, or `default_value` if there is none by that name."""

    @abstractmethod
    def get_metrics_group(self) -> MetricGroup:
        """Where the function registers its metrics."""


class Function(ABC):
    """The base of user functions. Each subtask and attempt runs its own copy."""

    _runtime_context: RuntimeContext

    def get_runtime_context(self) -> RuntimeContext:
        """The context that `open` gets. It is there already in `initialize_state`."""
        return self._runtime_context

    def open(self, runtime_context: RuntimeContext) -> None:
        """Prepare for the first record."""

    def close(self) -> None:
        """Release what `open` acquired. Runs after a failure too."""


class MapFunction(Function, Generic[IN, OUT]):
    """One record in, one out."""

    _callable_as = "map"

    @abstractmethod
    def map(self, value: IN) -> OUT:
        """Return the record that replaces `value`."""


class FlatMapFunction(Function, Generic[IN, OUT]):
    """One record in, any number out."""

    _callable_as = "flat_map"

    @abstractmethod
    def flat_map(self, value: IN) -> Emitted[OUT]:
        """Yield the records that replace `value`."""


class FilterFunction(Function, Generic[IN]):
    """Chooses the records that go on."""

    _callable_as = "filter"

    @abstractmethod
    def filter(self, value: IN) -> Any:
        """Return true to keep `value`."""


class ReduceFunction(Function, Generic[T]):
    """Folds records into one of the same type."""

    _callable_as = "reduce"

    @abstractmethod
    def reduce(self, value1: T, value2: T) -> T:
        """Combine the result so far, `value1`, with `value2`."""


class AggregateFunction(Function, Generic[IN, ACC, OUT]):
    """Folds records into an accumulator, whose type may differ from theirs and the result's."""

    @abstractmethod
    def create_accumulator(self) -> ACC:
        """Return an accumulator that has seen nothing."""

    @abstractmethod
    def add(self, value: IN, accumulator: ACC) -> ACC:
        """Return the accumulator with `value` included."""

    @abstractmethod
    def get_result(self, accumulator: ACC) -> OUT:
        """Return what the accumulator amounts to."""

    @abstractmethod
    def merge(self, acc_a: ACC, acc_b: ACC) -> ACC:
        """Return one accumulator in place of two, as when sessions join."""


class CoMapFunction(Function, Generic[IN1, IN2, OUT]):
    """A map over two connected streams."""

    @abstractmethod
    def map1(self, value: IN1) -> OUT | None:
        """Map a record of the first stream."""

    @abstractmethod
    def map2(self, value: IN2) -> OUT | None:
        """Map a record of the second stream."""


class CoFlatMapFunction(Function, Generic[IN1, IN2, OUT]):
    """A flat map over two connected streams."""

    @abstractmethod
    def flat_map1(self, value: IN1) -> Emitted[OUT]:
        """Yield the results for a record of the first stream."""

    @abstractmethod
    def flat_map2(self, value: IN2) -> Emitted[OUT]:
        """Yield the results for a record of the second stream."""


class KeySelector(Function, Generic[IN, K_co]):
    """Finds a record's key."""

    _callable_as = "get_key"

    @abstractmethod
    def get_key(self, value: IN) -> K_co:
        """Return the key, which must be the same whenever the record is."""


class NullByteKeySelector(KeySelector[Any, int]):
    """Gives every record the same key."""

    def get_key(self, value: Any) -> int:
        return 0


class Partitioner(Function, Generic[KEY]):
    """Routes records for `partition_custom`."""

    _callable_as = "partition"

    @abstractmethod
    def partition(self, key: KEY, num_partitions: int) -> int:
        """Return the subtask for `key`, from 0 to `num_partitions - 1`."""


class JoinFunction(Function, Generic[IN1, IN2, OUT]):
    """Makes one record of each pair in a window join."""

    _callable_as = "join"

    @abstractmethod
    def join(self, first: IN1, second: IN2) -> OUT:
        """Return the record for this pair."""


class FlatJoinFunction(Function, Generic[IN1, IN2, OUT]):
    """Makes any number of records of each pair in a window join."""

    _callable_as = "join"

    @abstractmethod
    def join(self, first: IN1, second: IN2) -> Emitted[OUT]:
        """Yield the records for this pair."""


class CoGroupFunction(Function, Generic[IN1, IN2, OUT]):
    """Sees what two streams hold for one key and window."""

    _callable_as = "co_group"

    @abstractmethod
    def co_group(self, first: Iterable[IN1], second: Iterable[IN2]) -> Emitted[OUT]:
        """Yield the results. One of the two sides may be empty."""


class FunctionInitializationContext(ABC):
    """The state that a `CheckpointedFunction` starts from."""

    @abstractmethod
    def is_restored(self) -> bool:
        """Whether the state comes from a checkpoint or savepoint."""

    @abstractmethod
    def get_operator_state_store(self) -> OperatorStateStore:
        """State that belongs to the subtask."""

    @abstractmethod
    def get_keyed_state_store(self) -> KeyedStateStore:
        """State that belongs to each key, on a keyed stream."""


class FunctionSnapshotContext(ABC):
    """The checkpoint being taken."""

    @abstractmethod
    def get_checkpoint_id(self) -> int:
        """Its number, which rises from one checkpoint to the next."""

    @abstractmethod
    def get_checkpoint_timestamp(self) -> int:
        """When it was started, in milliseconds since the epoch."""


class CheckpointedFunction(ABC):
    """A second base class, for a function that keeps operator state."""

    @abstractmethod
    def initialize_state(self, context: FunctionInitializationContext) -> None:
        """Take hold of the state. Runs before `open`, on a first start and on a restore."""

    @abstractmethod
    def snapshot_state(self, context: FunctionSnapshotContext) -> None:
        """Bring the state up to date, just before it is saved."""


class CheckpointListener(ABC):
    """A second base class, for a function that wants to hear how checkpoints end."""

    @abstractmethod
    def notify_checkpoint_complete(self, checkpoint_id: int) -> None:
        """This checkpoint is durable. A call can be lost, so treat it as covering lower ids."""

    def notify_checkpoint_aborted(self, checkpoint_id: int) -> None:
        """This checkpoint will not complete. A later one covers its records."""


def as_function(call: str, function: object, kind: type[F] | type[Never]) -> F:
    """Return `function` as an instance of the interface `kind`.

    An interface that names a method in `_callable_as` also takes a plain callable, which becomes
    that method of an adapter. (mypy refuses an abstract class for a bare `type[F]`.)
    """
    interface: type[F] = kind
    if isinstance(function, interface):
        require_plain_methods(call, type(function))
        return function
    takes_callable = "_callable_as" in vars(interface)
    if isinstance(function, type) and issubclass(function, interface):
        raise TypeError(f"{call}() needs an instance, not the class: write {function.__name__}()")
    other_interface = isinstance(function, type) and issubclass(function, Function)
    if takes_callable and callable(function) and not other_interface:
        method = vars(interface)["_callable_as"]
        code = getattr(interface, method).__code__
        names = code.co_varnames[1 : code.co_argcount]
        require_parameters(call, function, *names, can_yield=may_yield(interface, method))
        return _adapt(interface, function)
    wanted = with_article(interface.__name__) + (" or a callable" if takes_callable else "")
    raise TypeError(f"{call}() needs {wanted}, not {describe(function)}")


def _adapt(kind: type[F], function: Callable[..., Any]) -> F:
    adapter: F = _adapter_class(cast(type, kind))()
    # An instance attribute is not bound, so calling the method is calling the function.
    setattr(adapter, vars(kind)["_callable_as"], function)
    return adapter


@cache
def _adapter_class(kind: type) -> type:
    method = vars(kind)["_callable_as"]

    def reduce(adapter: object) -> tuple[Any, ...]:
        return _adapt, (kind, getattr(adapter, method))

    members = {method: None, "__reduce__": reduce, "__module__": __name__}
    return type(f"{kind.__name__}Adapter", (kind,), members)
