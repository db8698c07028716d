"""When a worker looks for reference cycles: seldom by count, and so also by the clock."""

import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from headrace._engine.executors.signals import deaf_threads

# Batches make many objects that die young without cycles, and passes over state are wasted.
_THRESHOLDS = 100_000, 20, 10
# At those, the cycles that S3's client or a user's code leaves would pile up for an hour.
_TURN_SECONDS = 5
_YOUNG_TURNS = 12

_lock = threading.Lock()
_earlier_thresholds: list[tuple[int, int, int]] = []


class Sweeper:
    """Each turn resets the count that would start older passes, so it must start those too."""

    def __init__(self) -> None:
        self._turns = 0
        self._fewest_blocks = sys.getallocatedblocks()

    def take_turn(self) -> None:
        self._turns += 1
        if self._turns % _YOUNG_TURNS:
            gc.collect(0)
        elif (blocks := sys.getallocatedblocks()) < 2 * self._fewest_blocks:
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
    with _lock:
        _earlier_thresholds.append(gc.get_threshold())
        gc.set_threshold(*_THRESHOLDS)
    try:
        with deaf_threads():
            thread.start()
        yield
    finally:
        ended.set()
        with _lock:
            gc.set_threshold(*_earlier_thresholds.pop())
