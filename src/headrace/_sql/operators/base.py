"""What SQL's functions share: the kinds of change, state, and opening the user's functions."""

from collections.abc import Callable, Sequence
from typing import Any

from headrace._engine.core.naming import public
from headrace.common import Types
from headrace.datastream.functions import (
    FilterFunction,
    FlatMapFunction,
    Function,
    MapFunction,
    RuntimeContext,
)
from headrace.datastream.state import (
    ListState,
    ListStateDescriptor,
    MapState,
    MapStateDescriptor,
    StateTtlConfig,
    ValueState,
    ValueStateDescriptor,
)

Row = tuple[Any, ...]
Generated = Callable[..., Any]

# The values of `RowKind`. The odd ones take a row back.
INSERT, UPDATE_BEFORE, UPDATE_AFTER, DELETE = range(4)

_ANY = Types.PICKLED_BYTE_ARRAY()


@public("headrace.table.udf")
class FunctionContext:
    """Tells a function in a query about its job. The function gets it in `open`."""

    def __init__(self, context: RuntimeContext) -> None:
        self._context = context

    def get_metric_group(self) -> Any:
        """Return the group in which the function registers its metrics."""
        return self._context.get_metrics_group()

    def get_job_parameter(self, key: str, default_value: str) -> str:
        """Return a global job parameter, or `default_value` if there is none by that name."""
        value: str = self._context.get_job_parameter(key, default_value)
        return value

    def get_task_name(self) -> str:
        """Return the name of the task that runs the function."""
        return self._context.get_task_name()

    def get_task_name_with_subtasks(self) -> str:
        """Return the task's name, followed by this copy's place among the others."""
        return self._context.get_task_name_with_subtasks()

    def get_number_of_parallel_subtasks(self) -> int:
        """Return how many parallel copies of the operator are running."""
        return self._context.get_number_of_parallel_subtasks()

    def get_max_number_of_parallel_subtasks(self) -> int:
        """Return the number of key groups, which is the highest possible parallelism."""
        return self._context.get_max_number_of_parallel_subtasks()

    def get_index_of_this_subtask(self) -> int:
        """Return which of the operator's parallel copies this is, counting from 0."""
        return self._context.get_index_of_this_subtask()

    def get_attempt_number(self) -> int:
        """Return how many restarts came before this attempt."""
        return self._context.get_attempt_number()


class SqlFunction(Function):
    user_functions: Sequence[Any] = ()
    """Those that the generated code calls, and that have `open` and `close`."""
    ttl: StateTtlConfig | None = None
    emits_old_rows = True
    """False if what follows would drop each UPDATE_BEFORE anyway."""

    def open(self, runtime_context: RuntimeContext) -> None:
        for function in self.user_functions:
            function.open(FunctionContext(runtime_context))
        self.declare_state(States(runtime_context, self.ttl))

    def declare_state(self, states: "States") -> None:
        """The names of states are part of the checkpoint format."""

    def close(self) -> None:
        for function in self.user_functions:
            function.close()


class States:
    def __init__(self, context: RuntimeContext, ttl: StateTtlConfig | None) -> None:
        self.context, self._ttl = context, ttl

    def _expiring(self, descriptor: Any) -> Any:
        if self._ttl:
            descriptor.enable_time_to_live(self._ttl)
        return descriptor

    def value(self, name: str) -> ValueState[Any]:
        return self.context.get_state(self._expiring(ValueStateDescriptor(name, _ANY)))

    def list(self, name: str) -> ListState[Any]:
        return self.context.get_list_state(self._expiring(ListStateDescriptor(name, _ANY)))

    def map(self, name: str) -> MapState[Any, Any]:
        return self.context.get_map_state(self._expiring(MapStateDescriptor(name, _ANY, _ANY)))


class Stateless(SqlFunction):
    """Runs one generated function that calls functions which must be opened."""

    def __init__(self, generated: Generated) -> None:
        self.generated = generated


class Map(Stateless, MapFunction):
    def map(self, value: Any) -> Any:
        return self.generated(value)


class Filter(Stateless, FilterFunction):
    def filter(self, value: Any) -> Any:
        return self.generated(value)


class FlatMap(Stateless, FlatMapFunction):
    def flat_map(self, value: Any) -> Any:
        yield from self.generated(value)
