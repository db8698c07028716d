"""Windows: the values that name a group of records. Treat them as immutable."""

from __future__ import annotations

import copyreg
import struct
from abc import ABC, abstractmethod
from collections.abc import Iterable
from io import BytesIO
from typing import Any

from headrace._engine.core.clock import MAX_TIMESTAMP
from headrace._engine.core.naming import public
from headrace._engine.core.type_serializer import TypeSerializer


@public("headrace.datastream.window")
class Window(ABC):
    """This is the base of windows. Your own must be picklable, and hash and compare by value."""

    __slots__ = ()

    @abstractmethod
    def max_timestamp(self) -> int:
        """Return the last millisecond that belongs to the window."""


@public("headrace.datastream.window")
class TimeWindow(Window):
    """Covers the milliseconds from `start` up to, but not including, `end`."""

    __slots__ = ("end", "start")

    def __init__(self, start: int, end: int) -> None:
        self.start = start
        self.end = end

    def max_timestamp(self) -> int:
        return self.end - 1

    def intersects(self, other: TimeWindow) -> bool:
        """Return whether the two windows overlap or touch."""
        return other.start <= self.end and self.start <= other.end

    def cover(self, other: TimeWindow) -> TimeWindow:
        """Return the smallest window that holds both windows."""
        return TimeWindow(min(self.start, other.start), max(self.end, other.end))

    @staticmethod
    def get_window_start_with_offset(timestamp: int, offset: int, window_size: int) -> int:
        """Return the start of the tumbling window that holds `timestamp`."""
        return timestamp - (timestamp - offset) % window_size

    @staticmethod
    def merge_windows(windows: Iterable[TimeWindow], callback: Any) -> None:
        """Tell `callback` of each run of two or more windows that overlap or touch."""
        runs: list[list[TimeWindow]] = []
        ends: list[int] = []
        for window in sorted(set(windows)):
            if runs and window.start <= ends[-1]:
                runs[-1].append(window)
                ends[-1] = max(ends[-1], window.end)
            else:
                runs.append([window])
                ends.append(window.end)
        for run, end in zip(runs, ends, strict=True):
            if len(run) > 1:
                callback.merge(run, TimeWindow(run[0].start, end))

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.start == other.start and self.end == other.end

    def __hash__(self) -> int:
        return hash((self.start, self.end))

    def __lt__(self, other: TimeWindow) -> bool:
        if not isinstance(other, TimeWindow):
            return NotImplemented
        return (self.start, self.end) < (other.start, other.end)

    def __le__(self, other: TimeWindow) -> bool:
        return self == other or self < other

    def __repr__(self) -> str:
        return f"TimeWindow(start={self.start}, end={self.end})"


@public("headrace.datastream.window")
class CountWindow(Window):
    """Stands for one of a key's count windows, whose `id` counts from 0."""

    __slots__ = ("id",)

    def __init__(self, id: int) -> None:
        self.id = id

    def max_timestamp(self) -> int:
        return MAX_TIMESTAMP

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.id == other.id

    def __hash__(self) -> int:
        return self.id

    def __repr__(self) -> str:
        return f"CountWindow(id={self.id})"


@public("headrace.datastream.window")
class GlobalWindow(Window):
    """Stands for the one endless window that holds all of a key's records."""

    __slots__ = ()

    @staticmethod
    def get() -> GlobalWindow:
        """Return the shared instance. All global windows are equal."""
        return _GLOBAL_WINDOW

    def max_timestamp(self) -> int:
        return MAX_TIMESTAMP

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)

    def __hash__(self) -> int:
        return 0

    def __repr__(self) -> str:
        return "GlobalWindow"


_GLOBAL_WINDOW = GlobalWindow()

# Unlike `__reduce__`, these do not pass to a user's subclass, whose own fields they would drop.
copyreg.pickle(TimeWindow, lambda window: (TimeWindow, (window.start, window.end)))
copyreg.pickle(CountWindow, lambda window: (CountWindow, (window.id,)))


class TimeWindowSerializer(TypeSerializer[TimeWindow]):
    """Writes a `TimeWindow` as 16 bytes, and reads it back."""

    def serialize(self, element: TimeWindow, stream: BytesIO) -> None:
        stream.write(struct.pack(">qq", element.start, element.end))

    def deserialize(self, stream: BytesIO) -> TimeWindow:
        return TimeWindow(*struct.unpack(">qq", stream.read(16)))


class CountWindowSerializer(TypeSerializer[CountWindow]):
    """Writes a `CountWindow` as 8 bytes, and reads it back."""

    def serialize(self, element: CountWindow, stream: BytesIO) -> None:
        stream.write(struct.pack(">q", element.id))

    def deserialize(self, stream: BytesIO) -> CountWindow:
        return CountWindow(*struct.unpack(">q", stream.read(8)))


class GlobalWindowSerializer(TypeSerializer[GlobalWindow]):
    """Writes a `GlobalWindow` as one byte, and reads it back."""

    def serialize(self, element: GlobalWindow, stream: BytesIO) -> None:
        stream.write(b"\0")

    def deserialize(self, stream: BytesIO) -> GlobalWindow:
        stream.read(1)
        return _GLOBAL_WINDOW
