import math

from headrace._engine.checkpoint.scheduler import CheckpointScheduler, Schedule
from headrace._engine.core.elements import Purpose


def scheduler_with(**schedule):
    return CheckpointScheduler(Schedule(interval=1, **schedule), {"a", "b"}, next_id=1, now=0)


def start(scheduler, now, purpose=Purpose.PERIODIC):
    return scheduler.start(purpose, now)[0].checkpoint_id


def ids(aborted):
    return [each.pending.checkpoint_id for each in aborted]


def test_a_checkpoint_needs_each_task_once():
    scheduler = scheduler_with()
    start(scheduler, 1)
    assert scheduler.acknowledge(1, "a", "first") is None
    assert scheduler.acknowledge(1, "a", "again") is None
    assert scheduler.acknowledge(9, "b", "unknown") is None
    assert scheduler.acknowledge(1, "b", "second").parts == ["first", "second"]


def test_checkpoints_overlap_up_to_the_limit_and_a_newer_one_discards_the_older():
    scheduler = scheduler_with(max_concurrent=2)
    start(scheduler, 1)
    assert scheduler.periodic_due() == 2
    start(scheduler, 2)
    assert scheduler.periodic_due() == math.inf
    assert ids(scheduler.complete(2, 2.5)) == [1]
    assert scheduler.periodic_due() == 3


def test_the_pause_runs_from_completion():
    scheduler = scheduler_with(min_pause=5, max_concurrent=3)
    start(scheduler, 1)
    assert scheduler.periodic_due() == math.inf
    scheduler.complete(1, 4)
    assert scheduler.periodic_due() == 9


def test_only_failures_in_a_row_count_against_the_limit():
    scheduler = scheduler_with(tolerable_failures=1)

    def fails_job(reason="no space", purpose=Purpose.PERIODIC):
        return scheduler.fail(start(scheduler, 0, purpose), reason, 0)[0].fails_job

    assert not fails_job()
    scheduler.complete(start(scheduler, 0), 0)
    assert not fails_job()
    assert not fails_job(reason=None)
    assert not fails_job(purpose=Purpose.SAVEPOINT)
    assert fails_job()


def test_a_checkpoint_is_overdue_after_the_timeout():
    scheduler = scheduler_with(timeout=10)
    start(scheduler, 1)
    assert scheduler.next_timeout() == 11
    assert [len(scheduler.overdue(now)) for now in (10.9, 11)] == [0, 1]


def test_a_savepoint_replaces_no_checkpoint():
    scheduler = scheduler_with()
    start(scheduler, 1)
    assert scheduler.complete(start(scheduler, 1, Purpose.SAVEPOINT), 2) == []
    assert list(scheduler.pending) == [1]


def test_the_last_checkpoint_replaces_periodic_ones_and_none_follows():
    scheduler = scheduler_with(max_concurrent=5)
    start(scheduler, 1)
    last, replaced = scheduler.start(Purpose.STOP, 1)
    assert ids(replaced) == [1]
    scheduler.complete(last.checkpoint_id, 2)
    assert scheduler.periodic_due() == math.inf
