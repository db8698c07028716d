"""Where in its input a record is, for error reports."""

from typing import Any, NamedTuple


class Spot(NamedTuple):
    """One of the records `first` to `last`, of the `count` that a source read between positions.

    What a checkpoint has kept of a reading `is_remainder`, and has no position before it.
    """

    split: str
    before: Any
    after: Any
    count_read: int
    first: int
    last: int
    is_remainder: bool = False

    def among(self, noun: str, start: int, stop: int) -> str:
        """Such as `line 7`, if the reading took up the lines from `start` up to `stop`."""
        if self.is_remainder:
            return f"near {noun} {stop - self.count_read + self.first}"
        # Each that gave no record, as a blank line does, may have been ahead of this one.
        first, last = start + self.first, stop - self.count_read + self.last
        return f"{noun} {first}" if first >= last else f"{noun}s {first} to {last}"
