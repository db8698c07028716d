"""Reference cycles that a job leaves are freed, however few objects it makes."""

import gc
import math
import sys
import weakref

import pytest

from headrace._engine.process import gc_schedule
from headrace._engine.process.gc_thresholds import seldom_collecting
from headrace._engine.state.serializer import Serializer
from headrace._engine.state.tables import Declaration, HeapTables
from headrace.common import Types, WatermarkStrategy
from headrace.datastream import KeyedProcessFunction
from headrace.datastream.state import ValueStateDescriptor
from support.jobs import new_env, wait_until
from support.scripted import Feed


class Cycle:
    def __init__(self):
        self.itself = self


@pytest.fixture(autouse=True)
def heap_is_small(monkeypatch):
    """Whatever earlier tests have left in this process."""
    gc.collect()
    monkeypatch.setattr(gc_schedule, "_LARGE_HEAP_BLOCKS", sys.getallocatedblocks() + 200_000)


@pytest.fixture
def sweeper():
    gc.disable()
    yield gc_schedule.Sweeper()
    gc.enable()


def take_turns(sweeper, count=gc_schedule._YOUNG_TURNS):
    for _ in range(count):
        sweeper.take_turn()


def test_an_idle_job_frees_the_cycles_of_its_last_record(tmp_path, monkeypatch):
    monkeypatch.setattr(gc_schedule, "_TURN_SECONDS", 0.01)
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


class FailsOnce(KeyedProcessFunction):
    def __init__(self, folder):
        self.freed, self.verdict = folder / "freed", folder / "verdict"

    def open(self, context):
        self.state = context.get_state(ValueStateDescriptor("held", Types.PICKLED_BYTE_ARRAY()))
        self.is_first = not context.get_attempt_number()
        self.verdict.write_text("freed" if self.freed.exists() else "held")

    def process_element(self, value, context):
        if self.is_first:
            self.state.update(cycle := Cycle())
            weakref.finalize(cycle, self.freed.touch)
            gc.collect()  # as old as the state of a long run
            raise ValueError("once")
        yield value


@pytest.mark.parametrize("is_awaited", [True, False], ids=["calling thread", "own thread"])
def test_a_restart_frees_the_state_of_the_failed_attempt_first(tmp_path, is_awaited):
    env = new_env(
        {"restart-strategy.type": "fixed-delay", "restart-strategy.fixed-delay.delay": "0 s"}
    )
    env.from_collection([1]).key_by(lambda value: value).process(FailsOnce(tmp_path)).print()
    env.execute() if is_awaited else env.execute_async().get_job_execution_result().result()
    assert (tmp_path / "verdict").read_text() == "freed"


def test_a_cycle_that_outlives_a_turn_is_freed_by_a_later_one(sweeper):
    seen = weakref.ref(cycle := Cycle())
    take_turns(sweeper, 1)
    del cycle
    take_turns(sweeper)
    assert seen() is None


def test_large_state_is_not_searched_by_the_clock(sweeper):
    seen = weakref.ref(Cycle())
    state = [object() for _ in range(400_000)]
    take_turns(sweeper)
    assert seen() is not None

    state.clear()
    take_turns(sweeper, 1)
    assert seen() is None


def test_what_a_snapshot_keeps_starts_no_search():
    tables, keys = HeapTables(128, Serializer()), range(150_000)
    tables.declare("lists", Declaration("value"))
    (table := tables.table("lists")).entries.update((key, [key]) for key in keys)
    with seldom_collecting():
        usual = gc.get_threshold()
        gc.collect(0)
        seen, frozen = weakref.ref(Cycle()), tables.freeze()
        for key in keys:
            table.get(key).append(key)
        assert seen() is not None
        frozen.release()
        assert gc.get_threshold() == usual


def test_old_cycles_wait_until_the_heap_has_doubled(sweeper, monkeypatch):
    seen = weakref.ref(cycle := Cycle())
    take_turns(sweeper)
    del cycle
    take_turns(sweeper)
    assert seen() is not None

    monkeypatch.setattr(gc_schedule, "_LARGE_HEAP_BLOCKS", math.inf)
    doubled = 2 * sys.getallocatedblocks()
    monkeypatch.setattr(sys, "getallocatedblocks", lambda: doubled)
    take_turns(sweeper)
    assert seen() is None
