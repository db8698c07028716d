"""When each run of a job started and ended, and when each of its troubles began and passed."""

from collections import Counter

from msgspec import Struct, field

_MAX_EVENTS = 200
_MAX_MESSAGE_LENGTH = 600
_RECURRENCE_MS = 60_000
"""A trouble that comes back this soon is still the same one."""


class Event(Struct):
    """`subject` tells troubles of one kind apart. The `message` is from when the event began."""

    kind: str
    subject: str
    message: str
    began_ms: int
    ended_ms: int | None


class Timeline(Struct):
    """The events in the order in which they were noticed. One that goes on has no `ended_ms`."""

    events: list[Event] = field(default_factory=list)

    def mark(self, kind: str, message: str, now_ms: int) -> None:
        """Note the start or the end of a run. No trouble lasts beyond either."""
        self.update([], now_ms)
        self._add(Event(kind, "", message, now_ms, now_ms))

    def update(self, troubles: list[Event], now_ms: int) -> bool:
        """Take all the troubles that there are now, and say whether one of them is new."""
        current = {(each.kind, each.subject): each for each in troubles}
        for event in reversed(self.events):
            is_recent = event.ended_ms is None or now_ms - event.ended_ms <= _RECURRENCE_MS
            if is_recent and (trouble := current.pop((event.kind, event.subject), None)):
                event.ended_ms = trouble.ended_ms
            elif event.ended_ms is None:
                event.ended_ms = now_ms
            if event.kind == "started":
                break
        for trouble in current.values():
            self._add(trouble)
        return bool(current)

    def _add(self, event: Event) -> None:
        event.message = event.message[:_MAX_MESSAGE_LENGTH]
        if len(self.events) >= _MAX_EVENTS:
            # A trouble that comes and goes all day must not push the night's outage out.
            [(commonest, _)] = Counter(each.kind for each in self.events).most_common(1)
            alike = [each for each in self.events if each.kind == commonest]
            self.events.remove(min(alike, key=_duration_ms))
        self.events.append(event)


def _duration_ms(event: Event) -> float:
    return float("inf") if event.ended_ms is None else event.ended_ms - event.began_ms
