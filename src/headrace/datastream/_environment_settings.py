"""The setters and getters of an environment."""

import os
from collections.abc import Callable
from typing import Any, Self

from headrace._engine.core import options
from headrace._engine.core.arguments import (
    describe,
    require_folder,
    require_instance,
    require_int,
    require_parameters,
    require_path,
)
from headrace._engine.core.configuration import Configuration
from headrace._engine.core.settings import Settings
from headrace.common.execution_config import ExecutionConfig
from headrace.common.restart_strategy import RestartStrategyConfiguration
from headrace.datastream.checkpoint_config import CheckpointConfig
from headrace.datastream.checkpointing_mode import CheckpointingMode
from headrace.datastream.execution_mode import RuntimeExecutionMode
from headrace.datastream.slot_sharing_group import SlotSharingGroup
from headrace.datastream.state_backend import StateBackend
from headrace.datastream.time_characteristic import TimeCharacteristic

_CHARACTERISTICS = {
    "event-time": TimeCharacteristic.EventTime,
    "ingestion-time": TimeCharacteristic.IngestionTime,
    "processing-time": TimeCharacteristic.ProcessingTime,
}


class EnvironmentSettings:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._state_backend: StateBackend | None = None

    def configure(self, configuration: Configuration) -> None:
        """Apply these keys on top of what is set."""
        self._settings.update(require_instance("configure", configuration, Configuration).to_dict())

    def get_config(self) -> ExecutionConfig:
        return ExecutionConfig(self._settings)

    def set_parallelism(self, parallelism: int) -> Self:
        self.get_config().set_parallelism(parallelism)
        return self

    def get_parallelism(self) -> int:
        return self.get_config().get_parallelism()

    def set_max_parallelism(self, max_parallelism: int) -> Self:
        self.get_config().set_max_parallelism(max_parallelism)
        return self

    def get_max_parallelism(self) -> int:
        return self.get_config().get_max_parallelism()

    def set_runtime_mode(self, execution_mode: RuntimeExecutionMode) -> Self:
        call = "set_runtime_mode"
        self._settings.assign(call, options.RUNTIME_MODE, execution_mode, RuntimeExecutionMode)
        return self

    def disable_operator_chaining(self) -> Self:
        self._settings[options.CHAINING] = False
        return self

    def is_chaining_enabled(self) -> bool:
        return self._settings[options.CHAINING]

    def is_chaining_of_operators_with_different_max_parallelism_enabled(self) -> bool:
        return True

    def set_stream_time_characteristic(self, characteristic: TimeCharacteristic) -> None:
        """IngestionTime stamps the records of each source that has no strategy of its own.

        ProcessingTime turns periodic watermarks off, unless their interval is set.
        """
        require_instance("set_stream_time_characteristic", characteristic, TimeCharacteristic)
        name = next(name for name, each in _CHARACTERISTICS.items() if each is characteristic)
        self._settings[options.TIME_CHARACTERISTIC] = name

    def get_stream_time_characteristic(self) -> TimeCharacteristic:
        return _CHARACTERISTICS[self._settings[options.TIME_CHARACTERISTIC]]

    # Checkpoints and restarts

    def get_checkpoint_config(self) -> CheckpointConfig:
        return CheckpointConfig(self._settings)

    def enable_checkpointing(self, interval: int, mode: CheckpointingMode | None = None) -> Self:
        """Take a checkpoint every `interval` milliseconds."""
        call = "enable_checkpointing"
        if mode is not None:
            self._settings.assign(call, options.CHECKPOINT_MODE, mode, CheckpointingMode)
        self._settings.assign(call, options.CHECKPOINT_INTERVAL, interval, int)
        return self

    def get_checkpoint_interval(self) -> int:
        return self.get_checkpoint_config().get_checkpoint_interval()

    def get_checkpointing_mode(self) -> CheckpointingMode:
        return self.get_checkpoint_config().get_checkpointing_mode()

    def get_checkpointing_consistency_mode(self) -> CheckpointingMode:
        return self.get_checkpointing_mode()

    def is_unaligned_checkpoints_enabled(self) -> bool:
        return self._settings[options.UNALIGNED_CHECKPOINTS]

    def is_force_unaligned_checkpoints(self) -> bool:
        return self._settings[options.FORCE_UNALIGNED_CHECKPOINTS]

    def set_default_savepoint_directory(self, directory: str | os.PathLike[str]) -> Self:
        self._settings[options.SAVEPOINT_DIR] = require_folder(
            "set_default_savepoint_directory", directory
        )
        return self

    def get_default_savepoint_directory(self) -> str | None:
        return self._settings[options.SAVEPOINT_DIR] or None

    def set_state_backend(self, state_backend: StateBackend) -> Self:
        require_instance("set_state_backend", state_backend, StateBackend)._apply(self._settings)
        self._state_backend = state_backend
        return self

    def get_state_backend(self) -> StateBackend | None:
        return self._state_backend

    def register_state_migration(
        self, old_class: type | str, function: Callable[[dict[str, Any]], Any]
    ) -> Self:
        """Have a restore replace each saved instance of a class that has changed or gone.

        `function` gets the instance's fields by name, and returns what takes its place.
        """
        call = "register_state_migration"
        if not callable(function):
            raise TypeError(f"{call}() needs a function of (fields), not {describe(function)}")
        require_parameters(call, function, "fields")
        if isinstance(old_class, type):
            old_class = f"{old_class.__module__}:{old_class.__qualname__}"
        self._settings.migrations[require_instance(call, old_class, str, type)] = function
        return self

    def set_restart_strategy(
        self, restart_strategy_configuration: RestartStrategyConfiguration
    ) -> None:
        self.get_config().set_restart_strategy(restart_strategy_configuration)

    def get_restart_strategy(self) -> RestartStrategyConfiguration:
        return self.get_config().get_restart_strategy()

    # The rest matters only to a JVM or a Flink cluster. It has no effect on results.

    def set_buffer_timeout(self, timeout_millis: int) -> Self:
        self._settings.inert["buffer timeout"] = require_int(
            "set_buffer_timeout", timeout_millis, -1
        )
        return self

    def get_buffer_timeout(self) -> int:
        return int(self._settings.inert.get("buffer timeout", 100))

    def enable_changelog_state_backend(self, enabled: bool) -> Self:
        self._settings.inert["changelog"] = enabled
        return self

    def is_changelog_state_backend_enabled(self) -> bool | None:
        return self._settings.inert.get("changelog")

    def set_default_local_parallelism(self, parallelism: int) -> None:
        call = "set_default_local_parallelism"
        self._settings.inert["local parallelism"] = require_int(call, parallelism, 1)

    def get_default_local_parallelism(self) -> int:
        return int(self._settings.inert.get("local parallelism", 1))

    def register_slot_sharing_group(self, slot_sharing_group: SlotSharingGroup) -> Self:
        require_instance("register_slot_sharing_group", slot_sharing_group, SlotSharingGroup)
        return self

    def add_jars(self, *jars_path: str) -> None:
        pass

    def add_classpaths(self, *classpaths: str) -> None:
        pass

    def set_python_executable(self, python_exec: str) -> None:
        """Workers always run the script's own interpreter."""

    def set_python_requirements(
        self, requirements_file_path: str, requirements_cache_dir: str | None = None
    ) -> None:
        """Packages to install on Ray's nodes. Local workers have the script's own."""
        given = filter(None, (requirements_file_path, requirements_cache_dir))
        call = "set_python_requirements"
        paths = (os.path.abspath(require_path(call, each)) for each in given)
        self._settings[options.REQUIREMENTS] = "#".join(paths)

    def register_cached_file(self, file_path: str, name: str, executable: bool = False) -> None:
        """As in PyFlink, a Python function has no way to ask for the file."""

    def register_type(self, type_class_name: str) -> None:
        pass

    def add_default_kryo_serializer(self, type_class_name: str, serializer_class_name: str) -> None:
        pass

    def register_type_with_kryo_serializer(
        self, type_class_name: str, serializer_class_name: str
    ) -> None:
        pass
