"""When a task may take its snapshot: barriers in, decisions out, with no I/O and no clock.

Exactly once, a channel that has delivered the barrier is not read until all have, so the snapshot
holds just the records before the barriers. At least once, barriers are only counted, for several
checkpoints at a time, and the snapshot may hold later records too.

A decision is the Barrier, to snapshot and forward, or a CancelMarker, to forward. Decisions come
in rising order of id, so a marker also tells the next task that no older barrier will follow.
"""

from headrace._engine.core.elements import Barrier, CancelMarker

Decision = Barrier | CancelMarker


class BarrierAligner:
    def __init__(self, channels: int, exactly_once: bool) -> None:
        self._channels = channels
        self._exactly_once = exactly_once
        self._arrived: dict[int, set[int]] = {}
        self._decided = 0
        self._aborted: set[int] = set()

    def is_blocked(self, channel: int) -> bool:
        return self._exactly_once and any(channel in seen for seen in self._arrived.values())

    def on_barrier(self, channel: int, barrier: Barrier) -> list[Decision]:
        checkpoint_id = barrier.checkpoint_id
        if checkpoint_id <= self._decided:
            return []
        if checkpoint_id in self._aborted:
            return self.on_cancel(checkpoint_id)
        decisions: list[Decision] = []
        seen = self._arrived.setdefault(checkpoint_id, set())
        seen.add(channel)
        complete = len(seen) == self._channels
        if complete or self._exactly_once:
            decisions += self._give_up_through(checkpoint_id - 1)
        if complete:
            del self._arrived[checkpoint_id]
            self._decided = checkpoint_id
            decisions.append(barrier)
        return decisions

    def on_cancel(self, checkpoint_id: int) -> list[Decision]:
        """A marker came down a channel, possibly ahead of every barrier."""
        if checkpoint_id <= self._decided:
            return []
        self._arrived.setdefault(checkpoint_id, set())
        return self._give_up_through(checkpoint_id)

    def on_abort(self, checkpoint_id: int) -> list[Decision]:
        """The supervisor gave up. Its word overtakes the channels, so older ids stay untouched."""
        if checkpoint_id in self._arrived and checkpoint_id == min(self._arrived):
            return self.on_cancel(checkpoint_id)
        if checkpoint_id > self._decided:
            self._aborted.add(checkpoint_id)
        return []

    def _give_up_through(self, checkpoint_id: int) -> list[Decision]:
        dropped = sorted(each for each in self._arrived if each <= checkpoint_id)
        for each in dropped:
            del self._arrived[each]
        self._decided = max(self._decided, checkpoint_id)
        self._aborted = {each for each in self._aborted if each > checkpoint_id}
        return [CancelMarker(each) for each in dropped]
