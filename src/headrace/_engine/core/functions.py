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
        """Return a handle on state that holds one value for each key."""

    @abstractmethod
    def get_list_state(self, state_descriptor: ListStateDescriptor[T]) -> ListState[T]:
        """Return a handle on state that holds a list for each key."""

    @abstractmethod
    def get_map_state(self, state_descriptor: MapStateDescriptor[K, V]) -> MapState[K, V]:
        """Return a handle on state that holds a map for each key."""

    @abstractmethod
    def get_reducing_state(self, state_descriptor: ReducingStateDescriptor[T]) -> ReducingState[T]:
        """Return a handle on state that combines each key's values as they are added."""

    @abstractmethod
    def get_aggregating_state(
        self, state_descriptor: AggregatingStateDescriptor[T, R]
    ) -> AggregatingState[T, R]:
        """Return a handle on state that folds each key's values into an accumulator."""


class RuntimeContext(KeyedStateStore):
    """Tells a function where it is running, and gives it state and metrics.

    A function gets this in `open`. The state is available only on a keyed stream.
    """

    @abstractmethod
    def get_task_name(self) -> str:
        """Return the name of the task that runs the function."""

    @abstractmethod
    def get_number_of_parallel_subtasks(self) -> int:
        """Return how many parallel copies of the operator are running."""

    @abstractmethod
    def get_max_number_of_parallel_subtasks(self) -> int:
        """Return the number of key groups, which is the highest possible parallelism."""

    @abstractmethod
    def get_index_of_this_subtask(self) -> int:
        """Return which of the operator's parallel copies this is, counting from 0."""

    @abstractmethod
    def get_attempt_number(self) -> int:
        """Return how many restarts came before this attempt."""

    @abstractmethod
    def get_task_name_with_subtasks(self) -> str:
        """Return the task's name, followed by this copy's place among the others."""

    @abstractmethod
    def get_job_parameter(self, key: str, default_value: str | None) -> Any:
        """Return a global job parameter, or `default_value` if there is none by that name."""

    @abstractmethod
    def get_metrics_group(self) -> MetricGroup:
        """Return the group in which the function registers its counters and other metrics."""


class Function(ABC):
    """This is the base of the classes in which you write a job's logic.

    Each subtask runs its own copy of the function, and gets a fresh copy after a restart. So plain
    attributes are lost in a failure, and what must survive belongs in state.
    """

    _runtime_context: RuntimeContext

    def get_runtime_context(self) -> RuntimeContext:
        """Return the context that `open` gets. It is already available in `initialize_state`."""
        return self._runtime_context

    def open(self, runtime_context: RuntimeContext) -> None:
        """Prepare for the first record, for example by getting state or opening a connection."""

    def close(self) -> None:
        """Release what `open` acquired. It is called after a failure too."""


class MapFunction(Function, Generic[IN, OUT]):
    """Turns each record into exactly one result, for `DataStream.map`.

    Its type arguments are those of the input and the output.

    Examples:
        >>> class Length(MapFunction[str, int]):
        ...     def map(self, value):
        ...         return len(value)
        >>> list(env.from_collection(["a", "bcd"]).map(Length()).execute_and_collect())
        [1, 3]
    """

    _callable_as = "map"

    @abstractmethod
    def map(self, value: IN) -> OUT:
        """Return the record that replaces `value`."""


class FlatMapFunction(Function, Generic[IN, OUT]):
    """Turns each record into any number of results, for `DataStream.flat_map`.

    Its type arguments are those of the input and the output.
    """

    _callable_as = "flat_map"

    @abstractmethod
    def flat_map(self, value: IN) -> Emitted[OUT]:
        """Yield the records that replace `value`."""


class FilterFunction(Function, Generic[IN]):
    """Chooses which records a stream keeps, for `DataStream.filter`."""

    _callable_as = "filter"

    @abstractmethod
    def filter(self, value: IN) -> Any:
        """Return true to keep `value`."""


class ReduceFunction(Function, Generic[T]):
    """Combines two records into one of the same type, for `reduce` and for reducing state."""

    _callable_as = "reduce"

    @abstractmethod
    def reduce(self, value1: T, value2: T) -> T:
        """Return the result so far, `value1`, combined with the new record, `value2`."""


class AggregateFunction(Function, Generic[IN, ACC, OUT]):
    """Folds records into an accumulator one at a time, and computes a result from that.

    Its type arguments are those of the input, the accumulator and the result.

    Examples:
        >>> class Mean(AggregateFunction[int, tuple[int, int], float]):
        ...     def create_accumulator(self):
        ...         return 0, 0
        ...
        ...     def add(self, value, accumulator):
        ...         return accumulator[0] + value, accumulator[1] + 1
        ...
        ...     def get_result(self, accumulator):
        ...         return accumulator[0] / accumulator[1]
        ...
        ...     def merge(self, a, b):
        ...         return a[0] + b[0], a[1] + b[1]
        >>> pairs = env.from_collection([1, 2, 5, 9]).key_by(lambda n: 0).count_window(2)
        >>> list(pairs.aggregate(Mean()).execute_and_collect())
        [1.5, 7.0]
    """

    @abstractmethod
    def create_accumulator(self) -> ACC:
        """Return a new accumulator, to which no record has been added yet."""

    @abstractmethod
    def add(self, value: IN, accumulator: ACC) -> ACC:
        """Return the accumulator with `value` included."""

    @abstractmethod
    def get_result(self, accumulator: ACC) -> OUT:
        """Return the result for the records that the accumulator has taken in."""

    @abstractmethod
    def merge(self, acc_a: ACC, acc_b: ACC) -> ACC:
        """Return one accumulator that covers both. It is called when session windows merge."""


class CoMapFunction(Function, Generic[IN1, IN2, OUT]):
    """Turns each record of two connected streams into one result, for `ConnectedStreams.map`.

    Its type arguments are those of the first input, the second input and the output.
    """

    @abstractmethod
    def map1(self, value: IN1) -> OUT | None:
        """Return the result for a record of the first stream, or None to emit nothing."""

    @abstractmethod
    def map2(self, value: IN2) -> OUT | None:
        """Return the result for a record of the second stream, or None to emit nothing."""


class CoFlatMapFunction(Function, Generic[IN1, IN2, OUT]):
    """Turns each record of two connected streams into any number of results.

    Its type arguments are those of the first input, the second input and the output.
    """

    @abstractmethod
    def flat_map1(self, value: IN1) -> Emitted[OUT]:
        """Yield the results for a record of the first stream."""

    @abstractmethod
    def flat_map2(self, value: IN2) -> Emitted[OUT]:
        """Yield the results for a record of the second stream."""


class KeySelector(Function, Generic[IN, K_co]):
    """Finds a record's key, for `key_by`. Its type arguments are the record's and the key's."""

    _callable_as = "get_key"

    @abstractmethod
    def get_key(self, value: IN) -> K_co:
        """Return the record's key. The same record must always give the same key."""


class NullByteKeySelector(KeySelector[Any, int]):
    """Gives every record the key 0, so that one subtask gets them all."""

    def get_key(self, value: Any) -> int:
        return 0


class Partitioner(Function, Generic[KEY]):
    """Chooses the subtask to which `partition_custom` sends each key."""

    _callable_as = "partition"

    @abstractmethod
    def partition(self, key: KEY, num_partitions: int) -> int:
        """Return the subtask for `key`, from 0 to `num_partitions - 1`."""


class JoinFunction(Function, Generic[IN1, IN2, OUT]):
    """Turns each pair of a window join into one result.

    Its type arguments are those of the first input, the second input and the output.
    """

    _callable_as = "join"

    @abstractmethod
    def join(self, first: IN1, second: IN2) -> OUT:
        """Return the record for this pair."""


class FlatJoinFunction(Function, Generic[IN1, IN2, OUT]):
    """Turns each pair of a window join into any number of results.

    Its type arguments are those of the first input, the second input and the output.
    """

    _callable_as = "join"

    @abstractmethod
    def join(self, first: IN1, second: IN2) -> Emitted[OUT]:
        """Yield the records for this pair."""


class CoGroupFunction(Function, Generic[IN1, IN2, OUT]):
    """Turns all that two streams hold for one key and window into any number of results.

    Its type arguments are those of the first input, the second input and the output.
    """

    _callable_as = "co_group"

    @abstractmethod
    def co_group(self, first: Iterable[IN1], second: Iterable[IN2]) -> Emitted[OUT]:
        """Yield the results. One of the two sides may be empty."""


class FunctionInitializationContext(ABC):
    """Gives a `CheckpointedFunction` the state from which it starts."""

    @abstractmethod
    def is_restored(self) -> bool:
        """Return whether the state comes from a checkpoint or a savepoint."""

    @abstractmethod
    def get_operator_state_store(self) -> OperatorStateStore:
        """Return the store of the state that belongs to this subtask, rather than to a key."""

    @abstractmethod
    def get_keyed_state_store(self) -> KeyedStateStore:
        """Return the store of the state that belongs to each key, on a keyed stream."""


class FunctionSnapshotContext(ABC):
    """Describes the checkpoint that is being taken."""

    @abstractmethod
    def get_checkpoint_id(self) -> int:
        """Return the checkpoint's number, which rises from one checkpoint to the next."""

    @abstractmethod
    def get_checkpoint_timestamp(self) -> int:
        """Return when the checkpoint was started, in milliseconds since 1970."""


class CheckpointedFunction(ABC):
    """Inherit from this as well, to give a function state that belongs to its subtask."""

    @abstractmethod
    def initialize_state(self, context: FunctionInitializationContext) -> None:
        """Get the function's state. It is called before `open`, at a first start or a restore."""

    @abstractmethod
    def snapshot_state(self, context: FunctionSnapshotContext) -> None:
        """Bring the state up to date, just before it is saved."""


class CheckpointListener(ABC):
    """Inherit from this as well, to have a function told how each checkpoint ends."""

    @abstractmethod
    def notify_checkpoint_complete(self, checkpoint_id: int) -> None:
        """React to a checkpoint that is now durable.

        A call can be lost, so treat each one as covering all lower ids too.
        """

    def notify_checkpoint_aborted(self, checkpoint_id: int) -> None:
        """React to a checkpoint that will not complete. A later one covers its records."""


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
