"""Whether a failed job starts again, and after how long. Times are monotonic seconds."""

import random
from collections import deque

from headrace._engine.core import options
from headrace._engine.core.settings import Settings
from headrace._engine.protocol.messages import Failure

_REPEATS_THAT_END_THE_JOB = 3


class GiveUp(Exception):
    """The job does not restart. The message says why, if that is news."""


class RestartPolicy:
    def __init__(self, settings: Settings, is_checkpointing: bool, rng: random.Random) -> None:
        self._settings = settings
        self._rng = rng
        chosen = settings[options.RESTART_STRATEGY]
        self._is_default = not chosen
        self._strategy = chosen or ("exponential-delay" if is_checkpointing else "none")
        self._failures = 0
        self._recent: deque[float] = deque()
        self._last_restart = 0.0
        self._repeats: dict[str, tuple[str, int]] = {}

    def delay(self, failure: Failure, now: float) -> float:
        """Seconds until the restart. Raises GiveUp if there is to be none."""
        if not failure.can_restart or self._strategy == "none":
            raise GiveUp
        self._failures += 1
        if self._strategy == "fixed-delay":
            self._limit(self._settings[options.FIXED_DELAY_ATTEMPTS])
            return self._settings[options.FIXED_DELAY] / 1000
        if self._strategy == "failure-rate":
            return self._by_rate(now)
        return self._by_backoff(failure, now)

    def _limit(self, attempts: int) -> None:
        if self._failures > attempts:
            raise GiveUp(f"All {attempts} restart(s) that {self._strategy} allows are used up.")

    def _by_rate(self, now: float) -> float:
        interval = self._settings[options.FAILURE_RATE_INTERVAL] / 1000
        self._recent.append(now)
        while self._recent[0] < now - interval:
            self._recent.popleft()
        if len(self._recent) > self._settings[options.FAILURE_RATE_MAX]:
            raise GiveUp(
                f"{len(self._recent)} failures within {interval:g} s are more than failure-rate "
                "allows."
            )
        return self._settings[options.FAILURE_RATE_DELAY] / 1000

    def _by_backoff(self, failure: Failure, now: float) -> float:
        settings = self._settings
        if self._failures > 1 and now - self._last_restart > settings[options.BACKOFF_RESET] / 1000:
            self._failures = 1
            self._repeats.clear()
        self._limit(settings[options.BACKOFF_ATTEMPTS])
        if self._is_default:
            self._refuse_repeats(failure)
        longest = settings[options.BACKOFF_MAX]
        growth = settings[options.BACKOFF_MULTIPLIER] ** min(self._failures - 1, 100)
        delay_ms = min(settings[options.BACKOFF_INITIAL] * growth, longest)
        jitter = settings[options.BACKOFF_JITTER] * self._rng.uniform(-1, 1)
        delay = min(delay_ms * (1 + jitter), longest) / 1000
        self._last_restart = now + delay
        return delay

    def _refuse_repeats(self, failure: Failure) -> None:
        """Counted for each subtask, since workers race to report their own bad records."""
        if failure.signature is None:
            return
        signature, count = self._repeats.get(failure.culprit, (failure.signature, 0))
        count = count + 1 if signature == failure.signature else 1
        self._repeats[failure.culprit] = failure.signature, count
        if count >= _REPEATS_THAT_END_THE_JOB:
            raise GiveUp(
                f"The same error came {count} times running, so restarting will not help. "
                "Set restart-strategy.type to keep trying."
            )
