"""How many new objects start Python's search for reference cycles, while workers run."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Batches make many objects that die young without cycles, and passes over state are wasted.
_NEW_OBJECTS, _OLDER_THRESHOLDS = 100_000, (20, 10)

_lock = threading.Lock()
_earlier_thresholds: list[tuple[int, int, int]] = []
_allowances: dict[int, int] = {}


@contextmanager
def seldom_collecting() -> Iterator[None]:
    with _lock:
        _earlier_thresholds.append(gc.get_threshold())
        _set_thresholds()
    try:
        yield
    finally:
        with _lock:
            gc.set_threshold(*_earlier_thresholds.pop())
            if not _earlier_thresholds:
                _allowances.clear()  # a failure may have left some
            _set_thresholds()


def allow_objects(holder: object, count: int) -> None:
    """So many more start no search, since `holder` will free them. 0 takes that back."""
    with _lock:
        if count:
            _allowances[id(holder)] = count
        else:
            _allowances.pop(id(holder), None)
        _set_thresholds()


def _set_thresholds() -> None:
    if _earlier_thresholds:
        gc.set_threshold(_NEW_OBJECTS + sum(_allowances.values()), *_OLDER_THRESHOLDS)
