"""Reference cycles that a job leaves are freed, however few objects it makes."""

import gc
import weakref

import pytest

from headrace._engine.executors import garbage
from headrace.common import WatermarkStrategy
from support.jobs import new_env, wait_until
from support.scripted import Feed


class Cycle:
    def __init__(self):
        self.itself = self


@pytest.fixture
def sweeper():
    gc.collect()
    gc.disable()
    yield garbage.Sweeper()
    gc.enable()


def take_turns(sweeper, count=garbage._YOUNG_TURNS):
    for _ in range(count):
        sweeper.take_turn()


def test_an_idle_job_frees_the_cycles_of_its_last_record(tmp_path, monkeypatch):
    monkeypatch.setattr(garbage, "_TURN_SECONDS", 0.01)
    freed = tmp_path / "freed"

    def leave_a_cycle(record):
        weakref.finalize(Cycle(), freed.touch)
        return record

    env, feed, before = new_env(), Feed(tmp_path / "feed", [1]), gc.get_threshold()
    env.from_source(feed, WatermarkStrategy.no_watermarks(), "feed").map(leave_a_cycle).print()
    feed.release(1)
    client = env.execute_async()
    try:
        wait_until(freed.exists)
    finally:
        client.cancel().result()
    wait_until(lambda: gc.get_threshold() == before)


def test_a_cycle_that_outlives_a_turn_is_freed_by_a_later_one(sweeper):
    seen = weakref.ref(cycle := Cycle())
    take_turns(sweeper, 1)
    del cycle
    take_turns(sweeper)
    assert seen() is None


def test_old_cycles_wait_until_the_heap_has_doubled(sweeper, monkeypatch):
    seen = weakref.ref(cycle := Cycle())
    take_turns(sweeper)
    del cycle
    take_turns(sweeper)
    assert seen() is not None

    doubled = 2 * garbage.sys.getallocatedblocks()
    monkeypatch.setattr(garbage.sys, "getallocatedblocks", lambda: doubled)
    take_turns(sweeper)
    assert seen() is None
