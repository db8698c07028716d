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
        """Set these options. Options that `configuration` lacks keep their values."""
        self._settings.update(require_instance("configure", configuration, Configuration).to_dict())

    def get_config(self) -> ExecutionConfig:
        """Return a view of the job's settings. Changes to it take effect."""
        return ExecutionConfig(self._settings)

    def set_parallelism(self, parallelism: int) -> Self:
        """Set the number of subtasks of each operator that does not choose its own."""
        self.get_config().set_parallelism(parallelism)
        return self

    def get_parallelism(self) -> int:
        """Return the number of subtasks of each operator that does not choose its own."""
        return self.get_config().get_parallelism()

    def set_max_parallelism(self, max_parallelism: int) -> Self:
        """Set the number of key groups, which limits how far the job can be scaled out."""
        self.get_config().set_max_parallelism(max_parallelism)
        return self

    def get_max_parallelism(self) -> int:
        """Return the number of key groups, or -1 if none was chosen."""
        return self.get_config().get_max_parallelism()

    def set_runtime_mode(self, execution_mode: RuntimeExecutionMode) -> Self:
        """Choose whether results come as the input arrives, or only once it has ended."""
        call = "set_runtime_mode"
        self._settings.assign(call, options.RUNTIME_MODE, execution_mode, RuntimeExecutionMode)
        return self

    def disable_operator_chaining(self) -> Self:
        """Run every operator as a task of its own. This is slower, and mainly helps debugging."""
        self._settings[options.CHAINING] = False
        return self

    def is_chaining_enabled(self) -> bool:
        """Return whether neighbouring operators may run together as one task."""
        return self._settings[options.CHAINING]

    def is_chaining_of_operators_with_different_max_parallelism_enabled(self) -> bool:
        """Return True, because a different number of key groups never prevents chaining."""
        return True

    def set_stream_time_characteristic(self, characteristic: TimeCharacteristic) -> None:
        """Choose where timestamps come from, as scripts for Flink 1.x do.

        `IngestionTime` gives the time of reading to the records of each source that has no
        watermark strategy. `ProcessingTime` turns periodic watermarks off, unless their interval is
        set.
        """
        require_instance("set_stream_time_characteristic", characteristic, TimeCharacteristic)
        name = next(name for name, each in _CHARACTERISTICS.items() if each is characteristic)
        self._settings[options.TIME_CHARACTERISTIC] = name

    def get_stream_time_characteristic(self) -> TimeCharacteristic:
        """Return the choice that `set_stream_time_characteristic` made."""
        return _CHARACTERISTICS[self._settings[options.TIME_CHARACTERISTIC]]

    # Checkpoints and restarts

    def get_checkpoint_config(self) -> CheckpointConfig:
        """Return a view of the job's checkpoint settings. Changes to it take effect."""
        return CheckpointConfig(self._settings)

    def enable_checkpointing(self, interval: int, mode: CheckpointingMode | None = None) -> Self:
        """Save the job's state every `interval` milliseconds, so that it can recover from there.

        The default mode is exactly once.
        """
        call = "enable_checkpointing"
        if mode is not None:
            self._settings.assign(call, options.CHECKPOINT_MODE, mode, CheckpointingMode)
        self._settings.assign(call, options.CHECKPOINT_INTERVAL, interval, int)
        return self

    def get_checkpoint_interval(self) -> int:
        """Return the milliseconds between checkpoints, or -1 if they are off."""
        return self.get_checkpoint_config().get_checkpoint_interval()

    def get_checkpointing_mode(self) -> CheckpointingMode:
        """Return the guarantee of the checkpoints. It is AT_LEAST_ONCE while they are off."""
        return self.get_checkpoint_config().get_checkpointing_mode()

    def get_checkpointing_consistency_mode(self) -> CheckpointingMode:
        """Return the same as `get_checkpointing_mode`, of which this is the newer name."""
        return self.get_checkpointing_mode()

    def is_unaligned_checkpoints_enabled(self) -> bool:
        """Return whether unaligned checkpoints were asked for. Barriers are aligned anyway."""
        return self._settings[options.UNALIGNED_CHECKPOINTS]

    def is_force_unaligned_checkpoints(self) -> bool:
        """Return whether unaligned checkpoints were forced. Barriers are aligned anyway."""
        return self._settings[options.FORCE_UNALIGNED_CHECKPOINTS]

    def set_default_savepoint_directory(self, directory: str | os.PathLike[str]) -> Self:
        """Set the folder for savepoints that are requested without one."""
        self._settings[options.SAVEPOINT_DIR] = require_folder(
            "set_default_savepoint_directory", directory
        )
        return self

    def get_default_savepoint_directory(self) -> str | None:
        """Return the folder for savepoints, or None if none has been set."""
        return self._settings[options.SAVEPOINT_DIR] or None

    def set_state_backend(self, state_backend: StateBackend) -> Self:
        """Choose where the running job keeps its state: in memory, or on disk in RocksDB."""
        require_instance("set_state_backend", state_backend, StateBackend)._apply(self._settings)
        self._state_backend = state_backend
        return self

    def get_state_backend(self) -> StateBackend | None:
        """Return what was passed to `set_state_backend`, or None if it was not called."""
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
        """Choose whether and when the job restarts after a failure. See `RestartStrategies`."""
        self.get_config().set_restart_strategy(restart_strategy_configuration)

    def get_restart_strategy(self) -> RestartStrategyConfiguration:
        """Return the restart strategy that was chosen, or else the fallback strategy."""
        return self.get_config().get_restart_strategy()

    # The rest matters only to a JVM or a Flink cluster. It has no effect on results.

    def set_buffer_timeout(self, timeout_millis: int) -> Self:
        """Store the value. It has no effect, as records wait only a few milliseconds anyway."""
        self._settings.inert["buffer timeout"] = require_int(
            "set_buffer_timeout", timeout_millis, -1
        )
        return self

    def get_buffer_timeout(self) -> int:
        """Return the milliseconds that `set_buffer_timeout` stored, or else 100."""
        return int(self._settings.inert.get("buffer timeout", 100))

    def enable_changelog_state_backend(self, enabled: bool) -> Self:
        """Store the choice. It has no effect, because there is no changelog backend."""
        self._settings.inert["changelog"] = enabled
        return self

    def is_changelog_state_backend_enabled(self) -> bool | None:
        """Return what `enable_changelog_state_backend` stored, or None if it was not called."""
        return self._settings.inert.get("changelog")

    def set_default_local_parallelism(self, parallelism: int) -> None:
        """Store the value. It has no effect, so use `set_parallelism` instead."""
        call = "set_default_local_parallelism"
        self._settings.inert["local parallelism"] = require_int(call, parallelism, 1)

    def get_default_local_parallelism(self) -> int:
        """Return what `set_default_local_parallelism` stored, or else 1."""
        return int(self._settings.inert.get("local parallelism", 1))

    def register_slot_sharing_group(self, slot_sharing_group: SlotSharingGroup) -> Self:
        """Do nothing, because each worker runs one subtask of every operator."""
        require_instance("register_slot_sharing_group", slot_sharing_group, SlotSharingGroup)
        return self

    def add_jars(self, *jars_path: str) -> None:
        """Do nothing. The connectors are written in Python, and need no JAR files."""

    def add_classpaths(self, *classpaths: str) -> None:
        """Do nothing, because there is no JVM that could load classes."""

    def set_python_executable(self, python_exec: str) -> None:
        """Do nothing, because workers always run the script's own interpreter."""

    def set_python_requirements(
        self, requirements_file_path: str, requirements_cache_dir: str | None = None
    ) -> None:
        """Name the packages to install on Ray's nodes. Local workers use the script's own."""
        given = filter(None, (requirements_file_path, requirements_cache_dir))
        call = "set_python_requirements"
        paths = (os.path.abspath(require_path(call, each)) for each in given)
        self._settings[options.REQUIREMENTS] = "#".join(paths)

    def register_cached_file(self, file_path: str, name: str, executable: bool = False) -> None:
        """Do nothing. As in PyFlink, a Python function has no way to ask for the file."""

    def register_type(self, type_class_name: str) -> None:
        """Do nothing, because Java's serializers are not used."""

    def add_default_kryo_serializer(self, type_class_name: str, serializer_class_name: str) -> None:
        """Do nothing, because Java's Kryo serializer is not used."""

    def register_type_with_kryo_serializer(
        self, type_class_name: str, serializer_class_name: str
    ) -> None:
        """Do nothing, because Java's Kryo serializer is not used."""
