"""Objects that several operators share. Those of a test's own module may be copied for each."""

from enum import Enum

GROUPS = {n: [] for n in range(5)}
SKIP = object()


def add(n):
    GROUPS[n % 5].append(n)
    return n


def count(_):
    return len(GROUPS[0])


class Tally(Enum):
    ONLY = 1

    def __init__(self, value):
        self.count, self.seen = 0, []
