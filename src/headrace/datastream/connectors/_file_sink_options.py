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
    """When a file ends. The next checkpoint publishes it, or the end of the job does.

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
        """Once it has more than `part_size` bytes, or has been open or unused for so many ms."""
        limits = part_size, rollover_interval, inactivity_interval
        size, age, quiet = (require_int("default_rolling_policy", each, 1) for each in limits)
        return DefaultRollingPolicy(size, age, quiet)

    @staticmethod
    def on_checkpoint_rolling_policy() -> "OnCheckpointRollingPolicy":
        """At every checkpoint, so that output appears as early as it can."""
        return OnCheckpointRollingPolicy(math.inf, math.inf, math.inf, True)


class DefaultRollingPolicy(RollingPolicy):
    pass


class OnCheckpointRollingPolicy(RollingPolicy):
    pass


class OutputFileConfig:
    """What comes before and after the part of a file's name that makes it unique."""

    def __init__(self, part_prefix: str, part_suffix: str) -> None:
        for text in (part_prefix, part_suffix):
            if "/" in require_instance("OutputFileConfig", text, str):
                raise ValueError(f"OutputFileConfig() needs part of a file name, not {text!r}")
        self._prefix = part_prefix
        self._suffix = part_suffix

    @staticmethod
    def builder() -> "OutputFileConfig.OutputFileConfigBuilder":
        return OutputFileConfig.OutputFileConfigBuilder()

    def get_part_prefix(self) -> str:
        return self._prefix

    def get_part_suffix(self) -> str:
        return self._suffix

    class OutputFileConfigBuilder:
        part_prefix = "part"
        part_suffix = ""

        def with_part_prefix(self, prefix: str) -> Self:
            self.part_prefix = prefix
            return self

        def with_part_suffix(self, suffix: str) -> Self:
            self.part_suffix = suffix
            return self

        def build(self) -> "OutputFileConfig":
            return OutputFileConfig(self.part_prefix, self.part_suffix)
