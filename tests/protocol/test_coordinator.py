import math

from headrace._engine.checkpoint.coordinator import Coordinator, Schedule
from headrace._engine.core.elements import Purpose


def coordinator_with(**schedule):
    return Coordinator(Schedule(interval=1, **schedule), {"a", "b"}, next_id=1, now=0)


def start(coordinator, now, purpose=Purpose.PERIODIC):
    return coordinator.start(purpose, now)[0].checkpoint_id


def ids(aborted):
    return [each.pending.checkpoint_id for each in aborted]


def test_a_checkpoint_needs_each_task_once():
    coordinator = coordinator_with()
    start(coordinator, 1)
    assert coordinator.acknowledge(1, "a", "first") is None
    assert coordinator.acknowledge(1, "a", "again") is None
    assert coordinator.acknowledge(9, "b", "unknown") is None
    assert coordinator.acknowledge(1, "b", "second").parts == ["first", "second"]


def test_checkpoints_overlap_up_to_the_limit_and_a_newer_one_discards_the_older():
    coordinator = coordinator_with(max_concurrent=2)
    start(coordinator, 1)
    assert coordinator.periodic_due() == 2
    start(coordinator, 2)
    assert coordinator.periodic_due() == math.inf
    assert ids(coordinator.complete(2, 2.5)) == [1]
    assert coordinator.periodic_due() == 3


def test_the_pause_runs_from_completion():
    coordinator = coordinator_with(min_pause=5, max_concurrent=3)
    start(coordinator, 1)
    assert coordinator.periodic_due() == math.inf
    coordinator.complete(1, 4)
    assert coordinator.periodic_due() == 9


def test_only_failures_in_a_row_count_against_the_limit():
    coordinator = coordinator_with(tolerable_failures=1)

    def fails_job(reason="no space", purpose=Purpose.PERIODIC):
        return coordinator.fail(start(coordinator, 0, purpose), reason, 0)[0].fails_job

    assert not fails_job()
    coordinator.complete(start(coordinator, 0), 0)
    assert not fails_job()
    assert not fails_job(reason=None)
    assert not fails_job(purpose=Purpose.SAVEPOINT)
    assert fails_job()


def test_a_checkpoint_is_overdue_after_the_timeout():
    coordinator = coordinator_with(timeout=10)
    start(coordinator, 1)
    assert coordinator.next_timeout() == 11
    assert [len(coordinator.overdue(now)) for now in (10.9, 11)] == [0, 1]


def test_a_savepoint_replaces_no_checkpoint():
    coordinator = coordinator_with()
    start(coordinator, 1)
    assert coordinator.complete(start(coordinator, 1, Purpose.SAVEPOINT), 2) == []
    assert list(coordinator.pending) == [1]


def test_the_last_checkpoint_replaces_periodic_ones_and_none_follows():
    coordinator = coordinator_with(max_concurrent=5)
    start(coordinator, 1)
    last, replaced = coordinator.start(Purpose.STOP, 1)
    assert ids(replaced) == [1]
    coordinator.complete(last.checkpoint_id, 2)
    assert coordinator.periodic_due() == math.inf
