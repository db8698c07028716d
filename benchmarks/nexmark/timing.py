"""How both engines are timed."""

import statistics
from pathlib import Path

_SHORT_SECONDS = 10


def read_ahead(folder, tables):
    """Into the page cache."""
    for path in (path for table in tables for path in Path(folder, table).iterdir()):
        with path.open("rb") as file:
            while file.read(1 << 20):
                pass


def typical(seconds, repeats=3):
    """The median of several runs, unless one is long enough for a stall not to matter."""
    first = seconds()
    more = range(repeats - 1 if first < _SHORT_SECONDS else 0)
    return statistics.median([first, *(seconds() for _ in more)])
