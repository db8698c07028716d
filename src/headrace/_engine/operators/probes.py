"""What a chain notes about its records for those who watch the job.

Counting is written into the loop only if the job is watched from its start. Keys and the time of
each operator are sampled: now and then one mini-batch runs through a second loop, which calls the
probes.
"""

import time
from collections import deque
from contextlib import suppress
from typing import Any

from headrace._engine.core.errors import HeadraceError
from headrace._engine.state.key_groups import checked_key

_KEPT_KEYS = 2048


class Tally:
    """The records of one output."""

    __slots__ = ("records",)

    def __init__(self) -> None:
        self.records = 0


class Sampler:
    """Shared by the probes of a chain. `calls` says what the current sample has cost."""

    def __init__(self) -> None:
        self.is_on = False
        self.calls = 0
        self.seconds = 0.0
        self._began = self._since = 0.0
        self._current: Probe | None = None

    def start(self) -> None:
        self.is_on, self.calls = True, 0
        self._began = self._since = time.perf_counter()

    def switch(self, probe: "Probe | None") -> None:
        """From now on the time is this operator's."""
        if self.is_on:
            now = time.perf_counter()
            if self._current:
                self._current.seconds += now - self._since
            self._current, self._since = probe, now
            self.calls += 1

    def stop(self) -> None:
        self.switch(None)
        self.is_on = False
        self.seconds += self._since - self._began


class Probe:
    """One operator's. `tallies` has the main output under None, and side outputs by their ids."""

    def __init__(self) -> None:
        self.sampler = Sampler()
        self.counts = False
        self.tallies: dict[str | None, Tally] = {}
        self.keys: deque[Any] = deque(maxlen=_KEPT_KEYS)
        self.seconds = 0.0

    def tally(self, tag_id: str | None) -> Tally:
        return self.tallies.setdefault(tag_id, Tally())

    def note_key(self, key: Any) -> None:
        if self.sampler.is_on:
            self.sampler.calls += 2
            if type(key) is int or type(key) is str:
                self.keys.append(key)
            else:
                with suppress(HeadraceError):  # the operator reports a bad key itself
                    self.keys.append(checked_key(key))
