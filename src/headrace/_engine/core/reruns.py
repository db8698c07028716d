"""How connectors describe their input and output, so that runs of a job can be compared."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple


class Likeness(Enum):
    """Says whether a piece of input is the same as one that was read before, or overlaps it."""

    SAME = "same"
    OVERLAPS = "overlaps"
    OTHER = "other"


class InputPart(ABC):
    """Describes a piece of bounded input, such as a file, so that a rerun can recognise it."""

    key: str
    """Only parts with the same key are compared."""

    name: str
    """What messages call it."""

    @abstractmethod
    def fingerprint(self) -> list[Any]:
        """Return values that identify the contents, and that JSON can hold.

        They are saved, so later releases must understand them.
        """

    def compare(self, earlier: list[Any]) -> Likeness:
        """Compare the part with the fingerprint of one that an earlier run read."""
        return Likeness.SAME if earlier == self.fingerprint() else Likeness.OTHER

    def was_there_at(self, time_ns: int) -> bool:
        """Return whether the part is known to have existed at that time, as it is now."""
        return False


@dataclass
class VersionedInput(InputPart):
    """Describes input by nothing but a text that changes whenever its records do."""

    key: str
    name: str
    version: str

    def fingerprint(self) -> list[Any]:
        return [self.version]


@dataclass
class InputRange(InputPart):
    """Describes numbered records, from `start` up to but not including `stop`."""

    key: str
    name: str
    start: int
    stop: int
    starts_at_oldest: bool = False
    """Whether the start moves by itself, as old records expire."""

    def fingerprint(self) -> list[Any]:
        return [self.start, self.stop]

    def compare(self, earlier: list[Any]) -> Likeness:
        start, stop = earlier
        has_same_start = start <= self.start if self.starts_at_oldest else start == self.start
        if has_same_start and stop == self.stop:
            return Likeness.SAME
        overlaps = max(start, self.start) < min(stop, self.stop)
        return Likeness.OVERLAPS if overlaps else Likeness.OTHER


class OutputPlace(NamedTuple):
    """Where a sink publishes. Two sinks publish to the same place if `name` is the same."""

    name: str
    is_empty: bool = False
    """Whether it is known to hold nothing, so that all earlier output is gone."""
    overwrites: bool = False
    """Whether a record that is written twice is there once, as after an upsert."""
