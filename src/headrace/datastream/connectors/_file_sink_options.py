"""What a sink's file is called, and when it ends."""

import math
from dataclasses import dataclass
from typing import Self

from headrace._engine.core.arguments import require_instance, require_int
from headrace._engine.core.unsupported import unsupported_class

NO_COMPACTION = "Choose the size of files with RollingPolicy.default_rolling_policy()."
FileCompactStrategy = unsupported_class("FileCompactStrategy", NO_COMPACTION)
FileCompactor = unsupported_class("FileCompactor", NO_COMPACTION)


@dataclass(frozen=True)
class RollingPolicy:
    """Says when a `FileSink` ends a file. The next checkpoint, or the job's end, publishes it.

    An endless job without checkpoints publishes a file as soon as it has ended.
    """

    _max_bytes: float
    _max_age_ms: float
    _max_quiet_ms: float
    _at_checkpoints: bool = False

    @staticmethod
    def default_rolling_policy(
        part_size: int = 128 * 2**20,
        rollover_interval: int = 60_000,
        inactivity_interval: int = 60_000,
    ) -> "DefaultRollingPolicy":
        """Return a policy that ends a file once it has more than `part_size` bytes.

        The file also ends when it has been open for `rollover_interval` milliseconds, or has had no
        record for `inactivity_interval` milliseconds.
        """
        limits = part_size, rollover_interval, inactivity_interval
        size, age, quiet = (require_int("default_rolling_policy", each, 1) for each in limits)
        return DefaultRollingPolicy(size, age, quiet)

    @staticmethod
    def on_checkpoint_rolling_policy() -> "OnCheckpointRollingPolicy":
        """Return a policy that ends files at every checkpoint, so that output appears early."""
        return OnCheckpointRollingPolicy(math.inf, math.inf, math.inf, True)


class DefaultRollingPolicy(RollingPolicy):
    """Ends a file by its size, age or inactivity. `default_rolling_policy` makes one."""


class OnCheckpointRollingPolicy(RollingPolicy):
    """Ends every file at each checkpoint. `on_checkpoint_rolling_policy` makes one."""


class OutputFileConfig:
    """Holds the text that comes before and after the unique part of each file's name."""

    def __init__(self, part_prefix: str, part_suffix: str) -> None:
        for text in (part_prefix, part_suffix):
            if "/" in require_instance("OutputFileConfig", text, str):
                raise ValueError(f"OutputFileConfig() needs part of a file name, not {text!r}")
        self._prefix = part_prefix
        self._suffix = part_suffix

    @staticmethod
    def builder() -> "OutputFileConfig.OutputFileConfigBuilder":
        """Return a builder, whose prefix is `part` and whose suffix is empty at first."""
        return OutputFileConfig.OutputFileConfigBuilder()

    def get_part_prefix(self) -> str:
        """Return the text with which each file's name starts."""
        return self._prefix

    def get_part_suffix(self) -> str:
        """Return the text that follows the unique part of each file's name."""
        return self._suffix

    class OutputFileConfigBuilder:
        """Collects the prefix and the suffix of a sink's file names."""

        part_prefix = "part"
        part_suffix = ""

        def with_part_prefix(self, prefix: str) -> Self:
            """Start each file's name with this text, instead of with `part`."""
            self.part_prefix = prefix
            return self

        def with_part_suffix(self, suffix: str) -> Self:
            """End each file's name with this text, such as `.txt`."""
            self.part_suffix = suffix
            return self

        def build(self) -> "OutputFileConfig":
            """Return the configuration, to pass to `with_output_file_config`."""
            return OutputFileConfig(self.part_prefix, self.part_suffix)
