"""How long state lives, and how it is cleared away afterwards."""

from __future__ import annotations

from abc import ABC
from enum import Enum
from typing import Self, cast

from headrace._engine.core.arguments import require_instance, require_int
from headrace._engine.core.durations import Duration, Time, to_millis


def _lifetime(call: str, ttl: Time | Duration) -> Time:
    ttl_ms = to_millis(call, ttl)
    if ttl_ms <= 0:
        raise ValueError(f"{call}() needs a time to live above 0, not {ttl_ms} ms")
    return Time.milliseconds(ttl_ms)


class StateTtlConfig:
    """Gives keyed state a time to live (TTL), after which it is forgotten.

    Start with `new_builder`, and pass the result to a descriptor's `enable_time_to_live`.

    Examples:
        >>> ttl = StateTtlConfig.new_builder(Time.hours(1)).update_ttl_on_read_and_write().build()
        >>> descriptor = ValueStateDescriptor("seen", Types.BOOLEAN())
        >>> descriptor.enable_time_to_live(ttl)
        >>> ttl.get_ttl().to_milliseconds()
        3600000
    """

    class UpdateType(Enum):
        """Says which accesses renew a value's time to live. With `Disabled`, nothing expires."""

        Disabled = 0
        OnCreateAndWrite = 1
        OnReadAndWrite = 2

    class StateVisibility(Enum):
        """Says whether an expired value can still be read until it is removed."""

        ReturnExpiredIfNotCleanedUp = 0
        NeverReturnExpired = 1

    class TtlTimeCharacteristic(Enum):
        """Names the clock by which state ages. Processing time is the only choice."""

        ProcessingTime = 0

    class CleanupStrategies:
        """Holds the ways in which expired state that nobody reads is found and removed."""

        class Strategies(Enum):
            """Lists the ways of finding expired state."""

            FULL_STATE_SCAN_SNAPSHOT = 0
            INCREMENTAL_CLEANUP = 1
            ROCKSDB_COMPACTION_FILTER = 2

        class CleanupStrategy(ABC):
            """This is the base of the settings of one kind of cleanup."""

        class EmptyCleanupStrategy(CleanupStrategy):
            """Stands for a kind of cleanup that has no settings."""

        class IncrementalCleanupStrategy(CleanupStrategy):
            """Holds the settings for checking a few entries at a time while the job runs."""

            def __init__(self, cleanup_size: int, run_cleanup_for_every_record: bool) -> None:
                self._size = require_int("cleanup_incrementally", cleanup_size, 1)
                self._every_record = bool(run_cleanup_for_every_record)

            def get_cleanup_size(self) -> int:
                """Return how many entries each round of cleanup checks."""
                return self._size

            def run_cleanup_for_every_record(self) -> bool:
                """Return whether a round of cleanup was asked for at every record."""
                return self._every_record

        class RocksdbCompactFilterCleanupStrategy(CleanupStrategy):
            """Holds the settings for removing expired entries from RocksDB."""

            def __init__(
                self,
                query_time_after_num_entries: int,
                periodic_compaction_time: Duration | None = None,
            ) -> None:
                call = "cleanup_in_rocksdb_compact_filter"
                self._entries = require_int(call, query_time_after_num_entries, 1)
                if periodic_compaction_time is None:
                    periodic_compaction_time = Duration.of_days(30)
                self._period = Duration.of_millis(to_millis(call, periodic_compaction_time))

            def get_query_time_after_num_entries(self) -> int:
                """Return the number of entries that the builder was given."""
                return self._entries

            def get_periodic_compaction_time(self) -> Duration:
                """Return the period that the builder was given, which by default is 30 days."""
                return self._period

        EMPTY_STRATEGY = EmptyCleanupStrategy()

        def __init__(
            self, strategies: dict[Strategies, CleanupStrategy], is_cleanup_in_background: bool
        ) -> None:
            self._in_background = is_cleanup_in_background
            self._strategies = dict(strategies)
            if is_cleanup_in_background:
                self._strategies.setdefault(
                    _Way.INCREMENTAL_CLEANUP, self.IncrementalCleanupStrategy(5, False)
                )
                self._strategies.setdefault(
                    _Way.ROCKSDB_COMPACTION_FILTER, self.RocksdbCompactFilterCleanupStrategy(1000)
                )

        def is_cleanup_in_background(self) -> bool:
            """Return whether the default kinds of cleanup are on."""
            return self._in_background

        def in_full_snapshot(self) -> bool:
            """Return whether expired entries are left out of snapshots."""
            return _Way.FULL_STATE_SCAN_SNAPSHOT in self._strategies

        def get_incremental_cleanup_strategy(self) -> IncrementalCleanupStrategy | None:
            """Return the settings of incremental cleanup, or None if it is off."""
            found = self._strategies.get(_Way.INCREMENTAL_CLEANUP)
            return cast("_Cleanup.IncrementalCleanupStrategy | None", found)

        def get_rocksdb_compact_filter_cleanup_strategy(
            self,
        ) -> RocksdbCompactFilterCleanupStrategy | None:
            """Return the settings of the cleanup in RocksDB, or None if it is off."""
            found = self._strategies.get(_Way.ROCKSDB_COMPACTION_FILTER)
            return cast("_Cleanup.RocksdbCompactFilterCleanupStrategy | None", found)

    class Builder:
        """Collects the settings of a time to live.

        By default a write renews the time, expired values are hidden, and cleanup is on.
        """

        def __init__(self, ttl: Time | Duration) -> None:
            self._ttl = _lifetime("StateTtlConfig.new_builder", ttl)
            self._update_type = StateTtlConfig.UpdateType.OnCreateAndWrite
            self._visibility = StateTtlConfig.StateVisibility.NeverReturnExpired
            self._clock = StateTtlConfig.TtlTimeCharacteristic.ProcessingTime
            self._in_background = True
            self._strategies: dict[_Way, _Cleanup.CleanupStrategy] = {}

        def set_ttl(self, ttl: Time | Duration) -> Self:
            """Replace the length of time for which a value lives."""
            self._ttl = _lifetime("set_ttl", ttl)
            return self

        def set_update_type(self, update_type: StateTtlConfig.UpdateType) -> Self:
            """Choose which accesses renew a value's time to live."""
            kind = StateTtlConfig.UpdateType
            self._update_type = require_instance("set_update_type", update_type, kind)
            return self

        def update_ttl_on_create_and_write(self) -> Self:
            """Renew a value's time to live only when it is written. This is the default."""
            return self.set_update_type(StateTtlConfig.UpdateType.OnCreateAndWrite)

        def update_ttl_on_read_and_write(self) -> Self:
            """Renew a value's time to live whenever it is read or written."""
            return self.set_update_type(StateTtlConfig.UpdateType.OnReadAndWrite)

        def set_state_visibility(self, state_visibility: StateTtlConfig.StateVisibility) -> Self:
            """Choose whether an expired value can still be read until it is removed."""
            kind = StateTtlConfig.StateVisibility
            self._visibility = require_instance("set_state_visibility", state_visibility, kind)
            return self

        def return_expired_if_not_cleaned_up(self) -> Self:
            """Let an expired value be read as long as it has not been removed."""
            visibility = StateTtlConfig.StateVisibility.ReturnExpiredIfNotCleanedUp
            return self.set_state_visibility(visibility)

        def never_return_expired(self) -> Self:
            """Treat an expired value as absent at once. This is the default."""
            return self.set_state_visibility(StateTtlConfig.StateVisibility.NeverReturnExpired)

        def set_ttl_time_characteristic(
            self, ttl_time_characteristic: StateTtlConfig.TtlTimeCharacteristic
        ) -> Self:
            """Choose the clock by which state ages. Processing time is the only choice."""
            call, kind = "set_ttl_time_characteristic", StateTtlConfig.TtlTimeCharacteristic
            self._clock = require_instance(call, ttl_time_characteristic, kind)
            return self

        def use_processing_time(self) -> Self:
            """Age state by the wall clock, as it is by default."""
            clock = StateTtlConfig.TtlTimeCharacteristic.ProcessingTime
            return self.set_ttl_time_characteristic(clock)

        def cleanup_full_snapshot(self) -> Self:
            """Leave expired entries out of snapshots."""
            self._strategies[_Way.FULL_STATE_SCAN_SNAPSHOT] = _Cleanup.EMPTY_STRATEGY
            return self

        def cleanup_incrementally(
            self, cleanup_size: int, run_cleanup_for_every_record: bool
        ) -> Self:
            """Look for expired entries `cleanup_size` at a time."""
            self._strategies[_Way.INCREMENTAL_CLEANUP] = _Cleanup.IncrementalCleanupStrategy(
                cleanup_size, run_cleanup_for_every_record
            )
            return self

        def cleanup_in_rocksdb_compact_filter(
            self,
            query_time_after_num_entries: int,
            periodic_compaction_time: Duration | None = None,
        ) -> Self:
            """Tune the cleanup of state in RocksDB. State on the heap is not affected."""
            self._strategies[_Way.ROCKSDB_COMPACTION_FILTER] = (
                _Cleanup.RocksdbCompactFilterCleanupStrategy(
                    query_time_after_num_entries, periodic_compaction_time
                )
            )
            return self

        def disable_cleanup_in_background(self) -> Self:
            """Keep only the kinds of cleanup that were asked for by name."""
            self._in_background = False
            return self

        def build(self) -> StateTtlConfig:
            """Return a configuration with the settings that have been chosen so far."""
            cleanup = _Cleanup(self._strategies, self._in_background)
            return StateTtlConfig(
                self._update_type, self._visibility, self._clock, self._ttl, cleanup
            )

    def __init__(
        self,
        update_type: UpdateType,
        state_visibility: StateVisibility,
        ttl_time_characteristic: TtlTimeCharacteristic,
        ttl: Time | Duration,
        cleanup_strategies: CleanupStrategies,
    ) -> None:
        call = "StateTtlConfig"
        self._update_type = require_instance(call, update_type, self.UpdateType)
        self._visibility = require_instance(call, state_visibility, self.StateVisibility)
        self._clock = require_instance(call, ttl_time_characteristic, self.TtlTimeCharacteristic)
        self._ttl = _lifetime(call, ttl)
        self._cleanup = require_instance(call, cleanup_strategies, _Cleanup)

    @staticmethod
    def new_builder(ttl: Time | Duration) -> StateTtlConfig.Builder:
        """Return a builder for state that expires after `ttl` on the wall clock."""
        return StateTtlConfig.Builder(ttl)

    def get_update_type(self) -> UpdateType:
        """Return which accesses renew a value's time to live."""
        return self._update_type

    def get_state_visibility(self) -> StateVisibility:
        """Return whether an expired value can be read until it is removed."""
        return self._visibility

    def get_ttl(self) -> Time:
        """Return how long a value lives after it was last renewed."""
        return self._ttl

    def get_ttl_time_characteristic(self) -> TtlTimeCharacteristic:
        """Return the clock by which state ages, which is always processing time."""
        return self._clock

    def get_cleanup_strategies(self) -> CleanupStrategies:
        """Return the ways in which expired values that nobody reads are removed."""
        return self._cleanup

    def is_enabled(self) -> bool:
        """Return whether state expires, which it does unless the update type is `Disabled`."""
        return self._update_type is not self.UpdateType.Disabled

    def __repr__(self) -> str:
        ttl_ms = self._ttl.to_milliseconds()
        return f"StateTtlConfig({ttl_ms} ms, {self._update_type.name}, {self._visibility.name})"


_Cleanup = StateTtlConfig.CleanupStrategies
_Way = StateTtlConfig.CleanupStrategies.Strategies
