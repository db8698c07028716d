"""How a record's event time travels in a message.

It is the message's timestamp if the topic allows that. Otherwise the message gets the time of
sending, and a header has the event time in milliseconds, as decimal digits.
"""

import re
from collections.abc import Mapping
from itertools import repeat
from typing import Any, NamedTuple

from headrace.datastream.connectors._kafka.records import Headers, Messages, headers_of

EVENT_TIME_HEADER = "headrace.timestamp"

_DIGITS = re.compile(rb"-?[0-9]{1,18}")
"""Some other program wrote a header that has anything else."""
_NO_TIMESTAMP = -1
_TIME_OF_SENDING = 0  # as librdkafka reads it
# Reading a message's headers costs about as much as all else that a source does with it. So a
# message with our header has these bits set in its timestamp, and no other is searched.
HINT = 0b11111
# Outside the years 1 to 9999 a timestamp is no real time, but one such as a global window's end.
_FIRST, _LAST = -62_135_596_800_000, 253_402_300_799_999


class Window(NamedTuple):
    """The timestamps that suit a topic at this moment."""

    first: float
    last: float

    @staticmethod
    def between(first: float, last: float) -> "Window":
        return Window(max(first, 1), min(last, _LAST))


def fitted(
    messages: Messages, windows: Mapping[str, Window], now: int
) -> tuple[Messages, str | None]:
    """The messages as they can be sent, and a topic for which an event time went into a header."""
    timestamps: Any = messages.timestamps
    if None not in timestamps:
        low, high = min(timestamps), max(timestamps)
        if all(first <= low and high <= last for first, last in windows.values()):
            return messages, None
    stamps: list[int] = []
    headers: list[Headers] = []
    unfit_topic, hinted_now = None, (now & ~HINT) - 1
    columns = messages.each_topic(), timestamps, messages.headers or repeat(())
    for topic, timestamp, pairs in zip(*columns, strict=False):
        first, last = windows[topic]
        if timestamp is None or not _FIRST <= timestamp <= _LAST:
            stamps.append(_TIME_OF_SENDING)
        elif first <= timestamp <= last:
            stamps.append(timestamp)
        else:
            stamps.append(hinted_now)
            pairs, unfit_topic = [*pairs, (EVENT_TIME_HEADER, b"%d" % timestamp)], topic
        headers.append(pairs or [])
    kept = headers if unfit_topic else messages.headers
    return messages._replace(timestamps=stamps, headers=kept), unfit_topic


def event_times(messages: list[Any]) -> list[int | None]:
    return [
        stamp if (stamp := message.timestamp()[1]) & HINT != HINT else _event_time(message, stamp)
        for message in messages
    ]


def _event_time(message: Any, timestamp: int) -> int | None:
    if timestamp == _NO_TIMESTAMP:
        return None
    for name, value in headers_of(message):
        if name == EVENT_TIME_HEADER and _DIGITS.fullmatch(value or b""):
            return int(value or b"")
    return timestamp
