"""Settings for a job's checkpoints."""

import os
from enum import Enum
from typing import Any, Self

from headrace._engine.core import options
from headrace._engine.core.arguments import require_folder, require_instance
from headrace._engine.core.durations import Duration, to_millis
from headrace._engine.core.options import Option
from headrace._engine.core.settings import Settings
from headrace._engine.state.backends import sends_snapshots
from headrace.datastream.checkpoint_storage import (
    CheckpointStorage,
    FileSystemCheckpointStorage,
    JobManagerCheckpointStorage,
)
from headrace.datastream.checkpointing_mode import CheckpointingMode
from headrace.datastream.externalized_checkpoint_retention import ExternalizedCheckpointRetention

__all__ = ["CheckpointConfig", "ExternalizedCheckpointCleanup"]


class ExternalizedCheckpointCleanup(Enum):
    """This is the name that `ExternalizedCheckpointRetention` had in Flink 1.x."""

    DELETE_ON_CANCELLATION = 0
    RETAIN_ON_CANCELLATION = 1
    NO_EXTERNALIZED_CHECKPOINTS = 2


class CheckpointConfig:
    """Reads and changes how a job takes checkpoints. Get it from `env.get_checkpoint_config()`.

    Times that are given as bare numbers are in milliseconds.
    """

    DEFAULT_MODE = CheckpointingMode.EXACTLY_ONCE
    DEFAULT_TIMEOUT = options.CHECKPOINT_TIMEOUT.default
    DEFAULT_MIN_PAUSE_BETWEEN_CHECKPOINTS = options.CHECKPOINT_MIN_PAUSE.default
    DEFAULT_MAX_CONCURRENT_CHECKPOINTS = options.CHECKPOINT_MAX_CONCURRENT.default

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def is_checkpointing_enabled(self) -> bool:
        """Return whether the job has an interval at which it takes checkpoints."""
        return self.get_checkpoint_interval() > 0

    def get_checkpoint_interval(self) -> int:
        """Return the milliseconds between checkpoints, or -1 if they are off."""
        return self._settings[options.CHECKPOINT_INTERVAL]

    def set_checkpoint_interval(self, checkpoint_interval: int) -> Self:
        """Turn checkpoints on, starting one this often."""
        call = "set_checkpoint_interval"
        return self._set(call, options.CHECKPOINT_INTERVAL, checkpoint_interval, int)

    def get_checkpointing_mode(self) -> CheckpointingMode:
        """Return the guarantee. As in Flink, it is AT_LEAST_ONCE while checkpoints are off."""
        if not self.is_checkpointing_enabled():
            return CheckpointingMode.AT_LEAST_ONCE
        return CheckpointingMode[_member_name(self._settings[options.CHECKPOINT_MODE])]

    def set_checkpointing_mode(self, checkpointing_mode: CheckpointingMode) -> Self:
        """Choose whether a record counts exactly once after a restore, or may count twice."""
        call = "set_checkpointing_mode"
        return self._set(call, options.CHECKPOINT_MODE, checkpointing_mode, CheckpointingMode)

    def get_checkpoint_timeout(self) -> int:
        """Return the milliseconds after which an unfinished checkpoint is given up."""
        return self._settings[options.CHECKPOINT_TIMEOUT]

    def set_checkpoint_timeout(self, checkpoint_timeout: int) -> Self:
        """Give up on a checkpoint that takes longer than this."""
        call = "set_checkpoint_timeout"
        return self._set(call, options.CHECKPOINT_TIMEOUT, checkpoint_timeout, int)

    def get_min_pause_between_checkpoints(self) -> int:
        """Return the least number of milliseconds from one checkpoint's end to the next start."""
        return self._settings[options.CHECKPOINT_MIN_PAUSE]

    def set_min_pause_between_checkpoints(self, min_pause_between_checkpoints: int) -> Self:
        """Wait at least this long after a checkpoint completes before starting the next."""
        call = "set_min_pause_between_checkpoints"
        return self._set(call, options.CHECKPOINT_MIN_PAUSE, min_pause_between_checkpoints, int)

    def get_max_concurrent_checkpoints(self) -> int:
        """Return how many checkpoints may be in progress at once."""
        return self._settings[options.CHECKPOINT_MAX_CONCURRENT]

    def set_max_concurrent_checkpoints(self, max_concurrent_checkpoints: int) -> Self:
        """Let this many checkpoints be in progress at once."""
        call = "set_max_concurrent_checkpoints"
        return self._set(call, options.CHECKPOINT_MAX_CONCURRENT, max_concurrent_checkpoints, int)

    def get_tolerable_checkpoint_failure_number(self) -> int:
        """Return how many checkpoints in a row may fail before the job does."""
        return self._settings[options.CHECKPOINT_TOLERABLE_FAILURES]

    def set_tolerable_checkpoint_failure_number(
        self, tolerable_checkpoint_failure_number: int
    ) -> Self:
        """Let this many checkpoints in a row fail before the job does."""
        call = "set_tolerable_checkpoint_failure_number"
        option = options.CHECKPOINT_TOLERABLE_FAILURES
        return self._set(call, option, tolerable_checkpoint_failure_number, int)

    def is_fail_on_checkpointing_errors(self) -> bool:
        """Return whether the first checkpoint that fails makes the job fail."""
        return self.get_tolerable_checkpoint_failure_number() == 0

    def set_fail_on_checkpointing_errors(self, fail_on_checkpointing_errors: bool) -> Self:
        """With True, fail the job when a checkpoint fails. With False, tolerate any number."""
        require_instance("set_fail_on_checkpointing_errors", fail_on_checkpointing_errors, bool)
        tolerated = 0 if fail_on_checkpointing_errors else options.UNLIMITED
        return self.set_tolerable_checkpoint_failure_number(tolerated)

    def get_num_retained_checkpoints(self) -> int:
        """Return how many of the newest completed checkpoints are kept."""
        return self._settings[options.CHECKPOINTS_RETAINED]

    def set_num_retained_checkpoints(self, num_retained_checkpoints: int) -> Self:
        """Keep this many of the newest completed checkpoints."""
        call = "set_num_retained_checkpoints"
        return self._set(call, options.CHECKPOINTS_RETAINED, num_retained_checkpoints, int)

    def is_externalized_checkpoints_enabled(self) -> bool:
        """Return whether a retention other than NO_EXTERNALIZED_CHECKPOINTS has been chosen."""
        none = ExternalizedCheckpointRetention.NO_EXTERNALIZED_CHECKPOINTS
        return self.get_externalized_checkpoint_retention() is not none

    def get_externalized_checkpoint_retention(self) -> ExternalizedCheckpointRetention:
        """Return the retention that was chosen, or as in Flink, NO_EXTERNALIZED_CHECKPOINTS."""
        chosen = self._settings[options.CHECKPOINT_RETENTION] or "no-externalized-checkpoints"
        return ExternalizedCheckpointRetention[_member_name(chosen)]

    def set_externalized_checkpoint_retention(
        self, retention_mode: ExternalizedCheckpointRetention
    ) -> Self:
        """Choose whether checkpoints outlive a job that fails or is cancelled."""
        return self._retain("set_externalized_checkpoint_retention", retention_mode)

    def get_externalized_checkpoint_cleanup(self) -> ExternalizedCheckpointCleanup:
        """Return the retention that was chosen, as a member of the older enum."""
        return ExternalizedCheckpointCleanup[self.get_externalized_checkpoint_retention().name]

    def set_externalized_checkpoint_cleanup(
        self, cleanup_mode: ExternalizedCheckpointCleanup
    ) -> Self:
        """Do as `set_externalized_checkpoint_retention` does. This is an older name for it."""
        return self._retain("set_externalized_checkpoint_cleanup", cleanup_mode)

    def enable_externalized_checkpoints(self, cleanup_mode: ExternalizedCheckpointCleanup) -> Self:
        """Do as `set_externalized_checkpoint_retention` does. This is an older name for it."""
        return self._retain("enable_externalized_checkpoints", cleanup_mode)

    def get_checkpoint_storage(self) -> CheckpointStorage | None:
        """Return where checkpoints are kept, or None if no storage or folder has been chosen."""
        if sends_snapshots(self._settings):
            return JobManagerCheckpointStorage._read(self._settings)
        return FileSystemCheckpointStorage._read(self._settings)

    def set_checkpoint_storage(self, storage: CheckpointStorage) -> Self:
        """Choose where checkpoints are kept, such as in a `FileSystemCheckpointStorage`."""
        require_instance("set_checkpoint_storage", storage, CheckpointStorage)
        storage._apply(self._settings)
        return self

    def set_checkpoint_storage_dir(self, checkpoint_path: str | os.PathLike[str]) -> Self:
        """Keep checkpoints in this folder, from which the job also resumes."""
        folder = require_folder("set_checkpoint_storage_dir", checkpoint_path)
        return self.set_checkpoint_storage(FileSystemCheckpointStorage(folder))

    def is_unaligned_checkpoints_enabled(self) -> bool:
        """Return whether unaligned checkpoints were asked for, and the mode is EXACTLY_ONCE."""
        exact = self.get_checkpointing_mode() is CheckpointingMode.EXACTLY_ONCE
        return exact and self._settings[options.UNALIGNED_CHECKPOINTS]

    def enable_unaligned_checkpoints(self, enabled: bool = True) -> Self:
        """Store the request for unaligned checkpoints. Barriers are still aligned."""
        call = "enable_unaligned_checkpoints"
        return self._set(call, options.UNALIGNED_CHECKPOINTS, enabled, bool)

    def disable_unaligned_checkpoints(self) -> Self:
        """Withdraw a request for unaligned checkpoints. Barriers are aligned either way."""
        return self.enable_unaligned_checkpoints(False)

    def is_force_unaligned_checkpoints(self) -> bool:
        """Return what `set_force_unaligned_checkpoints` stored."""
        return self._settings[options.FORCE_UNALIGNED_CHECKPOINTS]

    def set_force_unaligned_checkpoints(self, force_unaligned_checkpoints: bool = True) -> Self:
        """Store the request to force unaligned checkpoints. Barriers are still aligned."""
        call, option = "set_force_unaligned_checkpoints", options.FORCE_UNALIGNED_CHECKPOINTS
        return self._set(call, option, force_unaligned_checkpoints, bool)

    def get_aligned_checkpoint_timeout(self) -> Duration:
        """Return what `set_aligned_checkpoint_timeout` stored."""
        return Duration.of_millis(self._settings[options.ALIGNED_CHECKPOINT_TIMEOUT])

    def set_aligned_checkpoint_timeout(self, alignment_timeout: Duration) -> Self:
        """Store the timeout. It has no effect, as barriers stay aligned however long that takes."""
        return self._align_for("set_aligned_checkpoint_timeout", alignment_timeout)

    def get_alignment_timeout(self) -> Duration:
        """Return the same as `get_aligned_checkpoint_timeout`. This is an older name for it."""
        return self.get_aligned_checkpoint_timeout()

    def set_alignment_timeout(self, alignment_timeout: Duration) -> Self:
        """Do as `set_aligned_checkpoint_timeout` does. This is an older name for it."""
        return self._align_for("set_alignment_timeout", alignment_timeout)

    def _align_for(self, call: str, timeout: Duration) -> Self:
        return self._set(call, options.ALIGNED_CHECKPOINT_TIMEOUT, to_millis(call, timeout), int)

    def _retain(self, call: str, mode: Enum) -> Self:
        kinds = ExternalizedCheckpointRetention, ExternalizedCheckpointCleanup
        return self._set(call, options.CHECKPOINT_RETENTION, mode, *kinds)

    def _set(self, call: str, option: Option[Any], value: object, *kinds: type) -> Self:
        self._settings.assign(call, option, value, *kinds)
        return self


def _member_name(choice: str) -> str:
    return choice.upper().replace("-", "_")
