"""When a failed job is started again."""

from __future__ import annotations

from datetime import timedelta
from typing import Any

from headrace._engine.core import options
from headrace._engine.core.durations import Duration, Time, to_millis
from headrace._engine.core.options import Option
from headrace._engine.core.settings import Settings

__all__ = ["RestartStrategies", "RestartStrategyConfiguration"]

_Span = int | timedelta | Time | Duration


class RestartStrategyConfiguration:
    """Says whether and when a job restarts after a failure. `RestartStrategies` makes these."""

    _type: str
    # The options that hold the constructor's arguments, in their order.
    _options: tuple[Option[Any], ...] = ()

    def __init__(self, call: str, *arguments: float) -> None:
        self._settings = Settings()
        for option, argument in zip(self._options, arguments, strict=True):
            self._settings.assign(call, option, argument, int, float)

    def get_description(self) -> str:
        """Return the strategy's name and its settings, as one line of text."""
        details = [f"{o.key.rpartition('.')[2]} {self._settings[o]}" for o in self._options]
        return ", ".join([self._type, *details])

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._settings == other._settings

    def __hash__(self) -> int:
        return hash(self.get_description())

    def __repr__(self) -> str:
        return f"<restart strategy: {self.get_description()}>"

    def _span(self, option: Option[int]) -> timedelta:
        return timedelta(milliseconds=self._settings[option])

    def _apply(self, settings: Settings) -> None:
        settings[options.RESTART_STRATEGY] = self._type
        for option in self._options:
            settings[option] = self._settings[option]


def _millis(call: str, span: _Span) -> int:
    return span if isinstance(span, int) else to_millis(call, span)


class RestartStrategies:
    """Makes the strategies for `env.set_restart_strategy`. A bare time is in milliseconds."""

    class NoRestartStrategyConfiguration(RestartStrategyConfiguration):
        """The first failure ends the job."""

        _type = "none"

        def __init__(self) -> None:
            super().__init__("no_restart")

    class FallbackRestartStrategyConfiguration(RestartStrategyConfiguration):
        """Leaves the choice to the configuration."""

        _type = "fallback"

        def __init__(self) -> None:
            super().__init__("fall_back_restart")

        def _apply(self, settings: Settings) -> None:
            settings.revert(options.RESTART_STRATEGY)
            for kind in _KINDS.values():
                for option in kind._options:
                    settings.revert(option)

    class FixedDelayRestartStrategyConfiguration(RestartStrategyConfiguration):
        """Restarts a limited number of times, each after the same delay."""

        _type = "fixed-delay"
        _options = (options.FIXED_DELAY_ATTEMPTS, options.FIXED_DELAY)

        def __init__(self, restart_attempts: int, delay_between_attempts_interval: _Span) -> None:
            call = "fixed_delay_restart"
            super().__init__(call, restart_attempts, _millis(call, delay_between_attempts_interval))

        def get_restart_attempts(self) -> int:
            """Return how often the job may restart before a failure ends it."""
            return self._settings[options.FIXED_DELAY_ATTEMPTS]

        def get_delay_between_attempts_interval(self) -> timedelta:
            """Return how long the job waits before each restart."""
            return self._span(options.FIXED_DELAY)

    class FailureRateRestartStrategyConfiguration(RestartStrategyConfiguration):
        """Restarts until failures come too close together."""

        _type = "failure-rate"
        _options = (
            options.FAILURE_RATE_MAX,
            options.FAILURE_RATE_INTERVAL,
            options.FAILURE_RATE_DELAY,
        )

        def __init__(
            self,
            max_failure_rate: int,
            failure_interval: _Span,
            delay_between_attempts_interval: _Span,
        ) -> None:
            call = "failure_rate_restart"
            delay_ms = _millis(call, delay_between_attempts_interval)
            super().__init__(call, max_failure_rate, _millis(call, failure_interval), delay_ms)

        def get_max_failure_rate(self) -> int:
            """Return how many failures may fall within one failure interval."""
            return self._settings[options.FAILURE_RATE_MAX]

        def get_failure_interval(self) -> timedelta:
            """Return the length of time over which failures are counted."""
            return self._span(options.FAILURE_RATE_INTERVAL)

        def get_delay_between_attempts_interval(self) -> timedelta:
            """Return how long the job waits before each restart."""
            return self._span(options.FAILURE_RATE_DELAY)

    class ExponentialDelayRestartStrategyConfiguration(RestartStrategyConfiguration):
        """Restarts after a delay that grows while failures continue."""

        _type = "exponential-delay"
        _options = (
            options.BACKOFF_INITIAL,
            options.BACKOFF_MAX,
            options.BACKOFF_MULTIPLIER,
            options.BACKOFF_RESET,
            options.BACKOFF_JITTER,
        )

        def __init__(
            self,
            initial_backoff: _Span,
            max_backoff: _Span,
            backoff_multiplier: float,
            reset_backoff_threshold: _Span,
            jitter_factor: float,
        ) -> None:
            call = "exponential_delay_restart"
            super().__init__(
                call,
                _millis(call, initial_backoff),
                _millis(call, max_backoff),
                backoff_multiplier,
                _millis(call, reset_backoff_threshold),
                jitter_factor,
            )

        def get_initial_backoff(self) -> timedelta:
            """Return how long the job waits before its first restart."""
            return self._span(options.BACKOFF_INITIAL)

        def get_max_backoff(self) -> timedelta:
            """Return the limit beyond which the wait does not grow."""
            return self._span(options.BACKOFF_MAX)

        def get_backoff_multiplier(self) -> float:
            """Return the factor by which the wait grows after each failure."""
            return self._settings[options.BACKOFF_MULTIPLIER]

        def get_reset_backoff_threshold(self) -> timedelta:
            """Return how long the job must run for the wait to go back to the initial one."""
            return self._span(options.BACKOFF_RESET)

        def get_jitter_factor(self) -> float:
            """Return the share of each wait by which it is varied at random."""
            return self._settings[options.BACKOFF_JITTER]

    @staticmethod
    def no_restart() -> NoRestartStrategyConfiguration:
        """Let the first failure end the job."""
        return RestartStrategies.NoRestartStrategyConfiguration()

    @staticmethod
    def fall_back_restart() -> FallbackRestartStrategyConfiguration:
        """Use the strategy that the configuration names, or else the default."""
        return RestartStrategies.FallbackRestartStrategyConfiguration()

    @staticmethod
    def fixed_delay_restart(
        restart_attempts: int, delay_between_attempts: _Span
    ) -> FixedDelayRestartStrategyConfiguration:
        """Restart at most `restart_attempts` times, and wait for the same delay before each."""
        return RestartStrategies.FixedDelayRestartStrategyConfiguration(
            restart_attempts, delay_between_attempts
        )

    @staticmethod
    def failure_rate_restart(
        failure_rate: int, failure_interval: _Span, delay_interval: _Span
    ) -> FailureRateRestartStrategyConfiguration:
        """Restart until more than `failure_rate` failures fall within `failure_interval`."""
        return RestartStrategies.FailureRateRestartStrategyConfiguration(
            failure_rate, failure_interval, delay_interval
        )

    @staticmethod
    def exponential_delay_restart(
        initial_backoff: _Span,
        max_backoff: _Span,
        backoff_multiplier: float,
        reset_backoff_threshold: _Span,
        jitter_factor: float,
    ) -> ExponentialDelayRestartStrategyConfiguration:
        """Wait longer after each failure, until a run lasts for `reset_backoff_threshold`."""
        return RestartStrategies.ExponentialDelayRestartStrategyConfiguration(
            initial_backoff, max_backoff, backoff_multiplier, reset_backoff_threshold, jitter_factor
        )

    @staticmethod
    def _read(settings: Settings) -> RestartStrategyConfiguration:
        if not settings.is_set(options.RESTART_STRATEGY):
            return RestartStrategies.fall_back_restart()
        kind = _KINDS[settings[options.RESTART_STRATEGY]]
        return kind(*(settings[option] for option in kind._options))


_KINDS: dict[str, type[RestartStrategyConfiguration]] = {
    kind._type: kind
    for kind in (
        RestartStrategies.NoRestartStrategyConfiguration,
        RestartStrategies.FixedDelayRestartStrategyConfiguration,
        RestartStrategies.FailureRateRestartStrategyConfiguration,
        RestartStrategies.ExponentialDelayRestartStrategyConfiguration,
    )
}
