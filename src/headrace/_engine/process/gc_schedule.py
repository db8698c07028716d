"""When a worker looks for reference cycles: seldom by count, and so also by the clock."""

import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from headrace._engine.process.gc_thresholds import seldom_collecting
from headrace._engine.process.signals import deaf_threads

# By count alone, the cycles that S3's client or a user's code leaves would pile up for an hour.
_TURN_SECONDS = 5
_YOUNG_TURNS = 12
# Among this many objects, a pass pauses the worker for long, and the pile is small beside them.
_LARGE_HEAP_BLOCKS = 1_000_000


class Sweeper:
    """Each turn resets the count that would start older passes, so it must start those too."""

    def __init__(self) -> None:
        self._turns = 0
        self._fewest_blocks = sys.getallocatedblocks()

    def take_turn(self) -> None:
        blocks = sys.getallocatedblocks()
        if blocks > _LARGE_HEAP_BLOCKS:
            return
        self._turns += 1
        if self._turns % _YOUNG_TURNS:
            gc.collect(0)
        elif blocks < 2 * self._fewest_blocks:
            gc.collect(1)
            self._fewest_blocks = min(self._fewest_blocks, blocks)
        else:  # this pass goes over all state, so only a doubled heap is worth its pause
            gc.collect()
            self._fewest_blocks = sys.getallocatedblocks()


def _sweep_until(ended: threading.Event) -> None:
    sweeper = Sweeper()
    while not ended.wait(_TURN_SECONDS):
        if gc.isenabled():
            sweeper.take_turn()


def free_what_a_worker_left() -> None:
    """Its state is in old cycles, and glibc keeps freed memory apart for each of its threads."""
    import ctypes

    gc.collect()
    with suppress(AttributeError):  # another C library
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def calm_collector() -> Iterator[None]:
    ended = threading.Event()
    thread = threading.Thread(target=_sweep_until, args=[ended], name="headrace-gc", daemon=True)
    with deaf_threads():
        thread.start()
    try:
        with seldom_collecting():
            yield
    finally:
        ended.set()
