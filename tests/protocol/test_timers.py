import random

import pytest

from headrace._engine.state.serializer import Serializer
from headrace._engine.state.tables import HeapTables
from headrace._engine.time.timers import TimerQueue


@pytest.mark.parametrize("seed", range(30))
def test_timers_fire_once_and_earliest_first_whatever_is_set_or_deleted_meanwhile(seed):
    rng = random.Random(seed)
    queue, model = TimerQueue(HeapTables(128, Serializer()), "timers"), set()
    spread, now = rng.choice([5, 3_000, 100_000]), -2_000

    def meddle():
        key, timestamp = rng.randrange(5), now + rng.randrange(-spread, spread)
        queue.register(key, timestamp)
        model.add((timestamp, key))
        if rng.random() < 0.3:
            timestamp, key = rng.choice(sorted(model))
            queue.delete(key, timestamp)
            model.remove((timestamp, key))
        if rng.random() < 0.01:  # enough deletions for the index to be rebuilt
            for _ in range(1_500):
                queue.register("other", now)
                queue.delete("other", now)

    for _ in range(30):
        for _ in range(rng.randrange(15)):
            meddle()
        assert not model or queue.earliest() <= min(model)[0]
        now += rng.randrange(spread)
        for key, timestamp, _ in queue.due(now):
            assert timestamp == min(model)[0] <= now
            model.remove((timestamp, key))
            if rng.random() < 0.4:
                meddle()
        assert not model or min(model)[0] > now


def test_timers_of_one_timestamp_fire_in_order_of_registration():
    queue = TimerQueue(HeapTables(128, Serializer()), "timers")
    for key in "cab":
        queue.register(key, 7)
    assert [key for key, _, _ in queue.due(7)] == list("cab")
