"""The receiving side of a task: its channels' queues, and the credit that bounds them.

Credit is measured in time. Each channel may queue its share of what the task works off in
`_QUEUE_SECONDS`, so a barrier never waits long behind records, however slow the functions are.
"""

import math
from collections import deque
from collections.abc import Callable
from typing import Any

from headrace._engine.checkpoint.aligner import BarrierAligner
from headrace._engine.core.clock import Clock
from headrace._engine.core.elements import Batch
from headrace._engine.core.parsing import Encoded
from headrace._engine.state.serializer import Serializer
from headrace._engine.worker.outlet import FIRST_WINDOW, Credit

_QUEUE_SECONDS = 0.1
_RATE_MEMORY_SECONDS = 0.2
_MAX_QUEUED_RECORDS = 262_144


class InputChannel:
    def __init__(self, index: int, input_index: int, give: Callable[[Credit], None]) -> None:
        self.sender = ""
        """Who is at the other end, in words."""
        self.index = index
        self.input_index = input_index
        self.give = give
        self.queue: deque[Any] = deque()
        self.processed = 0
        self.window = FIRST_WINDOW


class Gate:
    def __init__(
        self, channels: list[InputChannel], exactly_once: bool, serializer: Serializer, clock: Clock
    ) -> None:
        self.channels = channels
        self.aligner = BarrierAligner(len(channels), exactly_once)
        self._turns = deque(channels)
        self._serializer = serializer
        self._clock = clock
        self._busy_since: float | None = None
        self._records = self._seconds = 0.0

    def take(self, events_only: bool) -> tuple[InputChannel, Any] | None:
        """The next batch or event. Channels take turns, but for those that alignment holds."""
        for _ in self.channels:
            channel = self._turns[0]
            self._turns.rotate(-1)
            if not channel.queue or self.aligner.is_blocked(channel.index):
                continue
            if not isinstance(channel.queue[0], (Batch, Encoded)):
                return channel, channel.queue.popleft()
            if not events_only:
                if self._busy_since is None:
                    self._busy_since = self._clock.monotonic()
                batch = channel.queue.popleft()
                if isinstance(batch, Encoded):
                    batch = batch.decoded(self._serializer.loads)
                return channel, batch
        return None

    def give_credit(self, has_backlog: bool) -> None:
        """Pass on what has been processed, with windows that follow the task's pace.

        Time spent waiting for output counts, since the queue does not shrink then either.
        """
        processed = sum(channel.processed for channel in self.channels)
        if not processed or self._busy_since is None:
            return
        now = self._clock.monotonic()
        elapsed = now - self._busy_since
        kept = math.exp(-elapsed / _RATE_MEMORY_SECONDS)
        self._records = self._records * kept + processed
        self._seconds = self._seconds * kept + elapsed
        has_backlog = has_backlog or any(channel.queue for channel in self.channels)
        self._busy_since = now if has_backlog else None

        total = min(self._records * _QUEUE_SECONDS / max(self._seconds, 1e-9), _MAX_QUEUED_RECORDS)
        share = max(int(total) // len(self.channels), 1)
        for channel in self.channels:
            if channel.processed:
                # It grows no faster than records prove it right.
                channel.window = min(share, channel.window + 2 * channel.processed)
                channel.give(Credit(channel.processed, channel.window))
                channel.processed = 0
