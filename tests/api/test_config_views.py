"""ExecutionConfig, CheckpointConfig and what they are given."""

from datetime import timedelta

import pytest

from headrace._engine.core import options
from headrace._engine.core.settings import Settings
from headrace.common.execution_config import ExecutionConfig
from headrace.common.restart_strategy import RestartStrategies
from headrace.common.time import Duration, Time
from headrace.datastream import checkpoint_storage, state_backend
from headrace.datastream.checkpoint_config import CheckpointConfig, ExternalizedCheckpointCleanup
from headrace.datastream.checkpointing_mode import CheckpointingMode
from headrace.datastream.externalized_checkpoint_retention import ExternalizedCheckpointRetention
from headrace.datastream.slot_sharing_group import MemorySize, SlotSharingGroup


@pytest.fixture
def settings():
    return Settings()


@pytest.mark.parametrize(
    ("view", "name", "option", "least"),
    [
        (CheckpointConfig, "checkpoint_interval", options.CHECKPOINT_INTERVAL, 10),
        (CheckpointConfig, "checkpoint_timeout", options.CHECKPOINT_TIMEOUT, 10),
        (CheckpointConfig, "min_pause_between_checkpoints", options.CHECKPOINT_MIN_PAUSE, 0),
        (CheckpointConfig, "max_concurrent_checkpoints", options.CHECKPOINT_MAX_CONCURRENT, 1),
        (
            CheckpointConfig,
            "tolerable_checkpoint_failure_number",
            options.CHECKPOINT_TOLERABLE_FAILURES,
            0,
        ),
        (CheckpointConfig, "num_retained_checkpoints", options.CHECKPOINTS_RETAINED, 1),
        (ExecutionConfig, "parallelism", options.PARALLELISM, 1),
        (ExecutionConfig, "max_parallelism", options.MAX_PARALLELISM, 1),
        (ExecutionConfig, "auto_watermark_interval", options.WATERMARK_INTERVAL, 0),
    ],
)
def test_setters_write_their_option_and_refuse_bad_values(settings, view, name, option, least):
    setter = getattr(view(settings), f"set_{name}")
    setter(least)
    setter(least + 5)
    for bad in (least - 1, "20", 20.5, None, True):
        with pytest.raises((TypeError, ValueError), match=f"set_{name}"):
            setter(bad)
    assert getattr(view(settings), f"get_{name}")() == settings[option] == least + 5


def test_the_mode_reads_at_least_once_until_checkpoints_are_on(settings):
    config = CheckpointConfig(settings).enable_unaligned_checkpoints()
    assert config.get_checkpointing_mode() is CheckpointingMode.AT_LEAST_ONCE
    assert not config.is_unaligned_checkpoints_enabled()
    config.set_checkpoint_interval(100)
    assert config.get_checkpointing_mode() is CheckpointingMode.EXACTLY_ONCE
    assert config.is_unaligned_checkpoints_enabled()
    config.set_checkpointing_mode(CheckpointingMode.AT_LEAST_ONCE)
    assert settings[options.CHECKPOINT_MODE] == "at-least-once"


def test_retention_has_an_old_and_a_new_name(settings):
    config = CheckpointConfig(settings)
    assert not config.is_externalized_checkpoints_enabled()
    config.enable_externalized_checkpoints(ExternalizedCheckpointCleanup.RETAIN_ON_CANCELLATION)
    retention = config.get_externalized_checkpoint_retention()
    assert retention is ExternalizedCheckpointRetention.RETAIN_ON_CANCELLATION
    assert config.is_externalized_checkpoints_enabled()
    assert settings[options.CHECKPOINT_RETENTION] == "retain-on-cancellation"


def test_older_checkpoint_setters(settings):
    config = CheckpointConfig(settings).set_fail_on_checkpointing_errors(False)
    assert config.get_tolerable_checkpoint_failure_number() == 2**31 - 1
    config.set_alignment_timeout(Duration.of_seconds(2))
    assert config.get_aligned_checkpoint_timeout() == Duration.of_seconds(2)


def test_checkpoint_storage_is_the_directory(settings, tmp_path):
    config = CheckpointConfig(settings)
    assert config.get_checkpoint_storage() is None
    config.set_checkpoint_storage_dir(tmp_path)
    assert settings[options.CHECKPOINT_DIR] == str(tmp_path)
    config.set_checkpoint_storage(checkpoint_storage.FileSystemCheckpointStorage("file:///a", 7))
    storage = config.get_checkpoint_storage()
    assert (storage.get_checkpoint_path(), storage.get_min_file_size_threshold()) == (
        "file:///a",
        7,
    )
    with pytest.raises(ValueError, match="set_checkpoint_storage_dir"):
        config.set_checkpoint_storage_dir("")


def test_state_backends(settings):
    state_backend.FsStateBackend("file:///c", "file:///s")._apply(settings)
    state_backend.HashMapStateBackend()._apply(settings)
    assert settings[options.STATE_BACKEND] == "hashmap"
    assert settings[options.CHECKPOINT_DIR] == "file:///c"
    assert settings[options.SAVEPOINT_DIR] == "file:///s"


@pytest.mark.parametrize(
    "strategy",
    [
        RestartStrategies.no_restart(),
        RestartStrategies.fall_back_restart(),
        RestartStrategies.fixed_delay_restart(3, 50),
        RestartStrategies.failure_rate_restart(3, timedelta(minutes=5), Time.seconds(2)),
        RestartStrategies.exponential_delay_restart(10, Duration.of_seconds(1), 2, 5000, 0.5),
    ],
    ids=repr,
)
def test_a_restart_strategy_reads_back(settings, strategy):
    ExecutionConfig(settings).set_restart_strategy(strategy)
    assert ExecutionConfig(settings).get_restart_strategy() == strategy


def test_fallback_restores_the_configured_strategy(settings):
    settings.update(
        {"restart-strategy": "fixeddelay", "restart-strategy.fixed-delay.attempts": "7"}
    )
    config = ExecutionConfig(settings)
    config.set_restart_strategy(RestartStrategies.fixed_delay_restart(1, 20))
    assert (settings[options.FIXED_DELAY_ATTEMPTS], settings[options.FIXED_DELAY]) == (1, 20)
    config.set_restart_strategy(RestartStrategies.no_restart())
    config.set_restart_strategy(RestartStrategies.fall_back_restart())
    strategy = config.get_restart_strategy()
    assert strategy.get_restart_attempts() == 7
    assert strategy.get_delay_between_attempts_interval() == timedelta(seconds=1)


@pytest.mark.parametrize("arguments", [(-1, 0), (1, -1), (1.5, 0), (1, "1 s")])
def test_a_bad_restart_strategy_fails_where_it_is_made(arguments):
    with pytest.raises((TypeError, ValueError), match="fixed_delay_restart"):
        RestartStrategies.fixed_delay_restart(*arguments)


def test_default_parallelism_goes_back_to_the_configuration(settings):
    settings.update({"parallelism.default": "2"})
    config = ExecutionConfig(settings).set_parallelism(5)
    assert config.set_parallelism(config.PARALLELISM_UNKNOWN).get_parallelism() == 5
    assert config.set_parallelism(config.PARALLELISM_DEFAULT).get_parallelism() == 2


def test_job_parameters_are_text(settings):
    config = ExecutionConfig(settings).set_global_job_parameters({"a": "1"})
    with pytest.raises(TypeError, match="set_global_job_parameters"):
        config.set_global_job_parameters({"a": 1})
    assert config.get_global_job_parameters() == settings.job_parameters == {"a": "1"}


def test_jvm_settings_are_remembered_by_another_view(settings):
    first = ExecutionConfig(settings).enable_object_reuse().disable_generic_types()
    first.set_task_cancellation_timeout(5).register_kryo_type("a.B")
    first.add_default_kryo_serializer("a.B", "a.S")
    second = ExecutionConfig(settings)
    assert second.is_object_reuse_enabled() and second.has_generic_types_disabled()
    assert second.get_task_cancellation_timeout() == 5
    assert second.get_registered_kryo_types() == ["a.B"]
    assert second.get_default_kryo_serializer_classes() == {"a.B": "a.S"}
    assert second == first != ExecutionConfig(Settings())


def test_slot_sharing_groups_repeat_what_they_were_given():
    group = SlotSharingGroup.builder("g").set_cpu_cores(1.5).set_task_heap_memory_mb(1536).build()
    assert (group.get_name(), group.get_cpu_cores(), group.get_managed_memory()) == ("g", 1.5, None)
    assert str(group.get_task_heap_memory()) == "1536 mb"
    assert MemorySize(bytes_size=1) <= MemorySize.of_mebi_bytes(1)
