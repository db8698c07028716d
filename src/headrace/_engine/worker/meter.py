"""What a task notes once a step, such as where its time goes, and when its chain is sampled."""

import math

from headrace._engine.core.clock import MIN_TIMESTAMP
from headrace._engine.operators.chain import Link
from headrace._engine.operators.probes import Sampler

_SAMPLING_SECONDS = 5
"""How long sampling goes on after somebody has asked."""
_REST_PER_CALL_SECONDS = 40e-6
"""About a hundred times what a call of a probe takes."""
_CALLS_PER_SAMPLE = 10


class Meter:
    def __init__(self, links: list[Link], now: float) -> None:
        self.started = now
        self.records = 0
        self.last_record_at = now
        self.watermark_moved_at = dict.fromkeys(links, now)
        self._watermarks = dict.fromkeys(links, MIN_TIMESTAMP)
        self.busy_seconds = 0.0
        self.alignment_seconds = 0.0
        """Of the barrier that is being acted on."""
        self.sampler = Sampler()
        self.next_sample = math.inf
        self._links = links
        self._samples_until = -math.inf
        self._blocked_seconds = 0.0
        self._blocked_since: float | None = None
        for link in links:
            link.probe.sampler = self.sampler

    def on_step(self, began: float, ended: float, records: int, is_blocked: bool) -> None:
        """A step that did some work."""
        self.on_pause(began, False)
        if records:
            self.records += records
            self.last_record_at = ended
        for link, noted in self._watermarks.items():
            if (watermark := link.operator.output_watermark) != noted:
                self._watermarks[link], self.watermark_moved_at[link] = watermark, ended
        self.busy_seconds += ended - began
        self._blocked_since = ended if is_blocked else None
        self.end_sample(ended)

    def on_pause(self, now: float, is_blocked: bool) -> None:
        """A step that found no work, or no room for its output."""
        if self._blocked_since is not None:
            self._blocked_seconds += now - self._blocked_since
        self._blocked_since = now if is_blocked else None

    def blocked_seconds(self, now: float) -> float:
        self.on_pause(now, self._blocked_since is not None)
        return self._blocked_seconds

    def keep_sampling(self, now: float) -> None:
        if now >= self._samples_until:
            self.next_sample = now
            for link in self._links:
                link.probe.keys.clear()
        self._samples_until = now + _SAMPLING_SECONDS

    def end_sample(self, now: float) -> None:
        if self.sampler.is_on:
            self.sampler.stop()
            due = now + (self.sampler.calls + _CALLS_PER_SAMPLE) * _REST_PER_CALL_SECONDS
            self.next_sample = due if now < self._samples_until else math.inf
