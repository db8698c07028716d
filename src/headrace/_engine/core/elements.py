"""What flows between operators: batches of records and, in the same order, events."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

from headrace._engine.core.naming import public


@dataclass(slots=True)
class Batch:
    """Records in columns. `split` names where they came from, as long as they move forward.

    `origins` say that for each record, for error reports: see `core.places`.
    """

    values: list[Any]
    timestamps: list[int | None] | None = None
    keys: list[Any] | None = None
    split: str | None = None
    origins: Sequence[int] | None = None

    def __len__(self) -> int:
        return len(self.values)

    def part(self, start: int, stop: int | None = None) -> "Batch":
        return Batch(
            self.values[start:stop],
            self.timestamps and self.timestamps[start:stop],
            self.keys and self.keys[start:stop],
            self.split,
            self.origins and self.origins[start:stop],
        )


@public("headrace.common.watermark_strategy")
@dataclass(frozen=True, slots=True)
class Watermark:
    """Declares that no record at or before `timestamp` is still to come."""

    timestamp: int

    def get_timestamp(self) -> int:
        """Return the watermark's time, in milliseconds since 1970."""
        return self.timestamp


@dataclass(frozen=True, slots=True)
class Idleness:
    """Whether the sender is to be left out when watermarks are merged."""

    idle: bool


@dataclass(frozen=True, slots=True)
class Pulse:
    """The sources have asked every split for records since the last pulse.

    Idle timeouts are measured in pulses, not by the clock. A stalled pipeline carries none, so
    back-pressure and slow functions never look like silence. Nor do the splits in `waiting`, whose
    records are on their way or held back.
    """

    waiting: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class Listing:
    """New splits have been found, so every earlier claim to be idle is void."""

    number: int


@dataclass(frozen=True, slots=True)
class SplitsAdded:
    """The reader upstream now owns these splits, opened or not."""

    splits: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class SplitFinished:
    split: str


class Purpose(Enum):
    """Why a checkpoint is taken."""

    PERIODIC = "periodic"
    SAVEPOINT = "savepoint"
    STOP = "stop"
    FINISH = "finish"

    @property
    def is_last(self) -> bool:
        return self in (Purpose.STOP, Purpose.FINISH)


@dataclass(frozen=True, slots=True)
class Barrier:
    """Divides the records in a checkpoint from those after it.

    `folder` is where tasks write their state; without one they send it to the supervisor.
    """

    checkpoint_id: int
    purpose: Purpose = Purpose.PERIODIC
    folder: str | None = None
    timestamp: int = 0
    is_portable: bool = False
    """Whether it becomes a savepoint, which needs the format that all state backends share."""


@dataclass(frozen=True, slots=True)
class CancelMarker:
    """The sender will not forward this checkpoint's barrier, nor any older one."""

    checkpoint_id: int


@dataclass(frozen=True, slots=True)
class EndOfData:
    """No record follows. Barriers still do."""


@dataclass(frozen=True, slots=True)
class CaughtUp:
    """A catch-up run has read all that was there. The input goes on in the next run."""


OperatorEvent = (
    Watermark | Idleness | Pulse | Listing | SplitsAdded | SplitFinished | CaughtUp | EndOfData
)
Event = OperatorEvent | Barrier | CancelMarker
