"""Ways into a job that runs in the test's own process, where this module is shared with it."""

import pytest

from headrace._engine.core.clock import Clock

JOURNAL = []


def note(*entry):
    """Functions are copied when a job starts, but this one is found by its name."""
    JOURNAL.append(entry[0] if len(entry) == 1 else entry)


def noted(entry):
    return entry in JOURNAL


@pytest.fixture
def journal():
    JOURNAL.clear()
    return JOURNAL


_now = [0]


def set_clock(now_ms):
    _now[0] = now_ms


@pytest.fixture
def manual_clock(monkeypatch):
    """Processing time is 0 until `set_clock` moves it."""
    set_clock(0)
    monkeypatch.setattr(Clock, "now_ms", lambda self: _now[0])


@pytest.fixture
def start():
    """Starts a job with endless input, and cancels it when the test is over."""
    jobs = []
    yield lambda env: jobs.append(env.execute_async("job")) or jobs[-1]
    for job in jobs:
        job.cancel().result()
