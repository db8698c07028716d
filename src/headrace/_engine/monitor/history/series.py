"""A job's measurements over time, in a bounded number of points.

The newest points are kept as they were measured. Older ones are merged into minutes, and the
oldest into quarters of an hour. A merged point has the sum of the counts and the highest of the
levels, so that a short outage or a single restart still shows after a week.
"""

from collections.abc import Iterator

from msgspec import Struct, field

_TIERS = (1, 720), (60_000, 24 * 60), (15 * 60_000, 7 * 24 * 4)
"""For each tier, the milliseconds that its points cover and the number of points that it keeps."""


class Point(Struct, array_like=True, frozen=True, gc=False):
    """What happened from `start_ms` to `end_ms`. The page reads the fields in this order."""

    start_ms: int
    end_ms: int
    records_in: int = 0
    records_out: int = 0
    restarts: int = 0
    failed_checkpoints: int = 0
    lag_ms: int | None = None
    busy_percent: int | None = None
    back_pressured_percent: int | None = None
    checkpoint_ms: int | None = None
    state_bytes: int | None = None


def _merged(older: Point, newer: Point) -> Point:
    return Point(
        older.start_ms,
        newer.end_ms,
        older.records_in + newer.records_in,
        older.records_out + newer.records_out,
        older.restarts + newer.restarts,
        older.failed_checkpoints + newer.failed_checkpoints,
        _highest(older.lag_ms, newer.lag_ms),
        _highest(older.busy_percent, newer.busy_percent),
        _highest(older.back_pressured_percent, newer.back_pressured_percent),
        _highest(older.checkpoint_ms, newer.checkpoint_ms),
        _highest(older.state_bytes, newer.state_bytes),
    )


def _highest(*levels: int | None) -> int | None:
    return max((each for each in levels if each is not None), default=None)


class Series(Struct):
    """The points of each tier, from the finest tier to the coarsest."""

    tiers: list[list[Point]] = field(default_factory=lambda: [[] for _ in _TIERS])

    def add(self, point: Point) -> None:
        """Add the newest point, and pass the oldest of each full tier on to the next tier."""
        for points in self.tiers:
            while points and points[-1].end_ms > point.start_ms:  # the clock has been set back
                points.pop()
        for points, (width_ms, size) in zip(self.tiers, _TIERS, strict=False):
            if points and points[-1].start_ms // width_ms == point.start_ms // width_ms:
                points[-1] = _merged(points[-1], point)
            else:
                points.append(point)
            if len(points) <= size:
                return
            point = points.pop(0)

    def points(self) -> Iterator[Point]:
        """All the points, from the oldest to the newest."""
        for points in reversed(self.tiers):
            yield from points
