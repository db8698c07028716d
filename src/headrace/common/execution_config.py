"""Settings for a whole job, other than its checkpoints."""

from collections.abc import Mapping
from typing import Self, TypeVar

from headrace._engine.core import options
from headrace._engine.core.arguments import describe, require_instance
from headrace._engine.core.settings import Settings
from headrace.common.execution_mode import ExecutionMode
from headrace.common.input_dependency_constraint import InputDependencyConstraint
from headrace.common.restart_strategy import RestartStrategies, RestartStrategyConfiguration

__all__ = ["ExecutionConfig"]

T = TypeVar("T")


class ExecutionConfig:
    """Reads and changes the settings of an environment. Get it from `env.get_config()`.

    Many of PyFlink's settings matter only to a JVM. Those are stored, and have no effect.
    """

    PARALLELISM_DEFAULT = -1
    PARALLELISM_UNKNOWN = -2

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def get_parallelism(self) -> int:
        """Return the number of subtasks of each operator that does not choose its own."""
        return self._settings[options.PARALLELISM]

    def set_parallelism(self, parallelism: int) -> Self:
        """Set how many subtasks an operator has unless it says otherwise.

        PARALLELISM_DEFAULT goes back to the configuration; PARALLELISM_UNKNOWN changes nothing.
        """
        if parallelism == self.PARALLELISM_DEFAULT:
            self._settings.revert(options.PARALLELISM)
        elif parallelism != self.PARALLELISM_UNKNOWN:
            self._settings.assign("set_parallelism", options.PARALLELISM, parallelism, int)
        return self

    def get_max_parallelism(self) -> int:
        """Return the number of key groups, or -1 if none was chosen."""
        return self._settings[options.MAX_PARALLELISM]

    def set_max_parallelism(self, max_parallelism: int) -> Self:
        """Set the number of key groups, which bounds the parallelism of any later restore."""
        self._settings.assign("set_max_parallelism", options.MAX_PARALLELISM, max_parallelism, int)
        return self

    def get_auto_watermark_interval(self) -> int:
        """Return the milliseconds between periodic watermarks. 0 means that they are off."""
        return self._settings[options.WATERMARK_INTERVAL]

    def set_auto_watermark_interval(self, interval: int) -> Self:
        """Set the milliseconds between periodic watermarks. 0 turns them off."""
        call = "set_auto_watermark_interval"
        self._settings.assign(call, options.WATERMARK_INTERVAL, interval, int)
        return self

    def get_restart_strategy(self) -> RestartStrategyConfiguration:
        """Return the strategy that code or configuration chose, or else the fallback strategy."""
        return RestartStrategies._read(self._settings)

    def set_restart_strategy(
        self, restart_strategy_configuration: RestartStrategyConfiguration
    ) -> Self:
        """Choose whether and when the job restarts after a failure."""
        require_instance(
            "set_restart_strategy", restart_strategy_configuration, RestartStrategyConfiguration
        )._apply(self._settings)
        return self

    def has_auto_generated_uids_enabled(self) -> bool:
        """Return whether the job may have operators without a `uid`."""
        return self._settings[options.AUTO_UIDS]

    def enable_auto_generated_uids(self) -> Self:
        """Identify an operator that has no `uid` by its place in the graph."""
        self._settings[options.AUTO_UIDS] = True
        return self

    def disable_auto_generated_uids(self) -> Self:
        """Refuse to run a job in which an operator has no `uid`."""
        self._settings[options.AUTO_UIDS] = False
        return self

    def get_global_job_parameters(self) -> dict[str, str]:
        """Return a copy of the values that functions read with `get_job_parameter`."""
        return dict(self._settings.job_parameters)

    def set_global_job_parameters(self, global_job_parameters_dict: Mapping[str, str]) -> Self:
        """Replace the values that functions read with `get_job_parameter`."""
        call = "set_global_job_parameters"
        for key, value in require_instance(call, global_job_parameters_dict, Mapping).items():
            if not isinstance(key, str) or not isinstance(value, str):
                raise TypeError(
                    f"{call}() needs str keys and values, not {describe(key)}: {describe(value)}"
                )
        self._settings.job_parameters = dict(global_job_parameters_dict)
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ExecutionConfig) and self._settings == other._settings

    def __hash__(self) -> int:
        # Equal views must hash alike, and any setting can change.
        return hash(ExecutionConfig)

    # The rest matters only to a JVM. It has no effect, but each getter repeats its setter.

    def _recall(self, name: str, default: T) -> T:
        value: T = self._settings.inert.get(name, default)
        return value

    def _keep(self, name: str, value: object) -> Self:
        self._settings.inert[name] = value
        return self

    def _set(self, name: str, value: object, kind: type) -> Self:
        return self._keep(name, require_instance(f"set_{name}", value, kind))

    def _registered(self, call: str) -> dict[str, str]:
        return dict(self._recall(call, {}))

    def _register(self, call: str, type_name: str, serializer_name: str = "") -> Self:
        names = require_instance(call, type_name, str), require_instance(call, serializer_name, str)
        return self._keep(call, self._registered(call) | dict([names]))

    def enable_closure_cleaner(self) -> Self:
        """Turn the closure cleaner on. This matters only in Java, and has no effect."""
        return self._keep("closure_cleaner", True)

    def disable_closure_cleaner(self) -> Self:
        """Turn the closure cleaner off. This matters only in Java, and has no effect."""
        return self._keep("closure_cleaner", False)

    def is_closure_cleaner_enabled(self) -> bool:
        """Return True unless `disable_closure_cleaner` has turned the setting off."""
        return self._recall("closure_cleaner", True)

    def enable_force_kryo(self) -> Self:
        """Ask for Java's Kryo serializer. This has no effect, because Kryo is not used."""
        return self._keep("force_kryo", True)

    def disable_force_kryo(self) -> Self:
        """Undo `enable_force_kryo`. Neither call has any effect on the job."""
        return self._keep("force_kryo", False)

    def is_force_kryo_enabled(self) -> bool:
        """Return whether `enable_force_kryo` has turned the setting on."""
        return self._recall("force_kryo", False)

    def enable_force_avro(self) -> Self:
        """Ask for Java's Avro serializer. This has no effect, because it is not used."""
        return self._keep("force_avro", True)

    def disable_force_avro(self) -> Self:
        """Undo `enable_force_avro`. Neither call has any effect on the job."""
        return self._keep("force_avro", False)

    def is_force_avro_enabled(self) -> bool:
        """Return whether `enable_force_avro` has turned the setting on."""
        return self._recall("force_avro", False)

    def enable_object_reuse(self) -> Self:
        """Allow objects to be reused. This has no effect, as headrace decides when to copy."""
        return self._keep("object_reuse", True)

    def disable_object_reuse(self) -> Self:
        """Undo `enable_object_reuse`. Neither call has any effect on the job."""
        return self._keep("object_reuse", False)

    def is_object_reuse_enabled(self) -> bool:
        """Return whether `enable_object_reuse` has turned the setting on."""
        return self._recall("object_reuse", False)

    def enable_generic_types(self) -> Self:
        """Undo `disable_generic_types`. Neither call has any effect on the job."""
        return self._keep("generic_types", True)

    def disable_generic_types(self) -> Self:
        """Forbid Java's generic types. This has no effect, and any picklable record still flows."""
        return self._keep("generic_types", False)

    def has_generic_types_disabled(self) -> bool:
        """Return whether `disable_generic_types` has turned the setting off."""
        return not self._recall("generic_types", True)

    def disable_auto_type_registration(self) -> Self:
        """Stop registering types with Kryo. This has no effect, because Kryo is not used."""
        return self._keep("auto_type_registration", False)

    def is_auto_type_registration_disabled(self) -> bool:
        """Return whether `disable_auto_type_registration` has been called."""
        return not self._recall("auto_type_registration", True)

    def set_latency_tracking_interval(self, interval: int) -> Self:
        """Store an interval in milliseconds. It has no effect, as no latency markers are sent."""
        return self._set("latency_tracking_interval", interval, int)

    def get_latency_tracking_interval(self) -> int:
        """Return what `set_latency_tracking_interval` stored, or else 0."""
        return self._recall("latency_tracking_interval", 0)

    def set_task_cancellation_interval(self, interval: int) -> Self:
        """Store an interval in milliseconds. It has no effect on how a job is cancelled."""
        return self._set("task_cancellation_interval", interval, int)

    def get_task_cancellation_interval(self) -> int:
        """Return what `set_task_cancellation_interval` stored, or else 30,000."""
        return self._recall("task_cancellation_interval", 30_000)

    def set_task_cancellation_timeout(self, timeout: int) -> Self:
        """Store a timeout in milliseconds. It has no effect on how a job is cancelled."""
        return self._set("task_cancellation_timeout", timeout, int)

    def get_task_cancellation_timeout(self) -> int:
        """Return what `set_task_cancellation_timeout` stored, or else 180,000."""
        return self._recall("task_cancellation_timeout", 180_000)

    def set_use_snapshot_compression(self, use_snapshot_compression: bool) -> Self:
        """Store the choice. It has no effect on how checkpoints are written."""
        return self._set("use_snapshot_compression", use_snapshot_compression, bool)

    def is_use_snapshot_compression(self) -> bool:
        """Return what `set_use_snapshot_compression` stored, or else False."""
        return self._recall("use_snapshot_compression", False)

    def set_execution_mode(self, execution_mode: ExecutionMode) -> Self:
        """Store the mode, which has no effect. For batch jobs, use `env.set_runtime_mode`."""
        return self._set("execution_mode", execution_mode, ExecutionMode)

    def get_execution_mode(self) -> ExecutionMode:
        """Return what `set_execution_mode` stored, or else `PIPELINED`."""
        return self._recall("execution_mode", ExecutionMode.PIPELINED)

    def set_default_input_dependency_constraint(
        self, input_dependency_constraint: InputDependencyConstraint
    ) -> Self:
        """Store the constraint. It has no effect, because all tasks start together."""
        return self._set(
            "default_input_dependency_constraint",
            input_dependency_constraint,
            InputDependencyConstraint,
        )

    def get_default_input_dependency_constraint(self) -> InputDependencyConstraint:
        """Return the constraint that was stored, or else `ANY`."""
        return self._recall("default_input_dependency_constraint", InputDependencyConstraint.ANY)

    def add_default_kryo_serializer(self, type_class_name: str, serializer_class_name: str) -> Self:
        """Store the two Java class names. They have no effect, because Kryo is not used."""
        return self._register("add_default_kryo_serializer", type_class_name, serializer_class_name)

    def get_default_kryo_serializer_classes(self) -> dict[str, str]:
        """Return what `add_default_kryo_serializer` stored, by the name of the type."""
        return self._registered("add_default_kryo_serializer")

    def register_type_with_kryo_serializer(
        self, type_class_name: str, serializer_class_name: str
    ) -> Self:
        """Store the two Java class names. They have no effect, because Kryo is not used."""
        return self._register(
            "register_type_with_kryo_serializer", type_class_name, serializer_class_name
        )

    def get_registered_types_with_kryo_serializer_classes(self) -> dict[str, str]:
        """Return what `register_type_with_kryo_serializer` stored, by the name of the type."""
        return self._registered("register_type_with_kryo_serializer")

    def register_kryo_type(self, type_class_name: str) -> Self:
        """Store a Java class name. It has no effect, because Kryo is not used."""
        return self._register("register_kryo_type", type_class_name)

    def get_registered_kryo_types(self) -> list[str]:
        """Return the class names that `register_kryo_type` stored."""
        return list(self._registered("register_kryo_type"))

    def register_pojo_type(self, type_class_name: str) -> Self:
        """Store a Java class name. It has no effect, because there is no JVM."""
        return self._register("register_pojo_type", type_class_name)

    def get_registered_pojo_types(self) -> list[str]:
        """Return the class names that `register_pojo_type` stored."""
        return list(self._registered("register_pojo_type"))
