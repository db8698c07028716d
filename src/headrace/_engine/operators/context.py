"""What an operator knows of where it runs, and the part of that which its functions see."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from headrace._engine.core.clock import Clock
from headrace._engine.core.elements import Barrier
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.functions import (
    FunctionInitializationContext,
    FunctionSnapshotContext,
    KeyedStateStore,
    RuntimeContext,
)
from headrace._engine.core.metrics import MetricGroup, Metrics
from headrace._engine.core.settings import Settings
from headrace._engine.core.state import OperatorStateStore, StateDescriptor
from headrace._engine.state.keyed_store import KeyedStore, TypedGetters
from headrace._engine.state.serializer import Serializer

if TYPE_CHECKING:
    from headrace._engine.state.disk.home import Home
    from headrace._engine.state.disk.tables import DiskTables


@dataclass(frozen=True)
class Attempt:
    """One try at running a job. `owner` counts the processes that have owned its checkpoints."""

    run_id: str
    owner: int
    number: int
    is_first: bool
    """Whether the run starts with this attempt, so that nothing can be left of an earlier one."""


@dataclass(frozen=True)
class JobContext:
    """What the operators of one worker share. `report` and `wake` work from any thread."""

    attempt: Attempt
    settings: Settings
    batch_mode: bool
    clock: Clock
    serializer: Serializer
    report: Callable[[Any], None]
    wake: Callable[[], None]
    _homes: dict[int, "Home"] = field(default_factory=dict, init=False, compare=False)

    def rocksdb_home(self, worker: int) -> "Home":
        from headrace._engine.state.disk.home import Home

        if worker not in self._homes:
            self._homes[worker] = Home(self.settings, worker)
        return self._homes[worker]


@dataclass(frozen=True)
class OperatorContext:
    job: JobContext
    operator_id: str
    name: str
    task_name: str
    subtask: int
    parallelism: int
    key_groups: int
    keyed: bool
    aligned: bool
    first_id: str = ""
    """The id that the operator had before any change to the job."""

    def disk_tables(self) -> "DiskTables":
        from headrace._engine.state.disk.tables import DiskTables

        return DiskTables(self.key_groups, self.job.serializer, self.job.rocksdb_home(self.subtask))


def require_keyed(store: KeyedStore | None) -> KeyedStore:
    if store is None:
        raise InvalidJobError("keyed state and timers need a keyed stream: call key_by() first")
    return store


class FunctionContext(TypedGetters, RuntimeContext):
    def __init__(self, context: OperatorContext, store: KeyedStore | None) -> None:
        self._context = context
        self._store = store
        self._metrics = Metrics()

    def state(self, descriptor: StateDescriptor) -> Any:
        return require_keyed(self._store).state(descriptor)

    def get_task_name(self) -> str:
        return self._context.task_name

    def get_task_name_with_subtasks(self) -> str:
        place = f"{self._context.subtask + 1}/{self._context.parallelism}"
        return f"{self._context.task_name} ({place})#{self.get_attempt_number()}"

    def get_number_of_parallel_subtasks(self) -> int:
        return self._context.parallelism

    def get_max_number_of_parallel_subtasks(self) -> int:
        return self._context.key_groups

    def get_index_of_this_subtask(self) -> int:
        return self._context.subtask

    def get_attempt_number(self) -> int:
        return self._context.job.attempt.number

    def get_job_parameter(self, key: str, default_value: str | None) -> Any:
        return self._context.job.settings.job_parameters.get(key, default_value)

    def get_metrics_group(self) -> MetricGroup:
        return self._metrics


class InitializationContext(FunctionInitializationContext):
    def __init__(
        self, restored: bool, operator_store: OperatorStateStore, keyed_store: KeyedStore | None
    ) -> None:
        self._restored = restored
        self._operator_store = operator_store
        self._keyed_store = keyed_store

    def is_restored(self) -> bool:
        return self._restored

    def get_operator_state_store(self) -> OperatorStateStore:
        return self._operator_store

    def get_keyed_state_store(self) -> KeyedStateStore:
        return require_keyed(self._keyed_store)


class SnapshotContext(FunctionSnapshotContext):
    def __init__(self, barrier: Barrier) -> None:
        self._barrier = barrier

    def get_checkpoint_id(self) -> int:
        return self._barrier.checkpoint_id

    def get_checkpoint_timestamp(self) -> int:
        return self._barrier.timestamp
