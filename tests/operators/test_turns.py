"""What a worker does so that little has to wait in state."""

import math
from types import SimpleNamespace
from unittest import mock

import pytest

from headrace._engine.worker.source_task import SourceTask
from headrace._engine.worker.turns import Turns


def source(name, time, has_work=True):
    task = mock.Mock(SourceTask)
    task.mail, task.operators = [], [SimpleNamespace(context=SimpleNamespace(operator_id=name))]
    task.event_time.return_value, task.step.return_value = time, has_work
    task.is_held_up.return_value = False
    return task


def steps(behind, ahead, is_keyed=True):
    """Of each source in 64 rounds, if the two meet."""
    edges = [SimpleNamespace(source=name, target="join") for name in ("behind", "ahead")]
    plan = SimpleNamespace(edges=edges, operators={"join": SimpleNamespace(keyed=is_keyed)})
    turns = Turns([behind, ahead], plan)
    for _ in range(64):
        assert turns.go_round()
    return behind.step.call_count, ahead.step.call_count


def test_a_source_that_is_ahead_lets_most_turns_go():
    assert steps(source("behind", 5), source("ahead", 9)) == (64, 2)


@pytest.mark.parametrize(
    ("time", "has_work", "is_keyed", "mail"),
    [(5, False, True, []), (None, True, True, []), (5, True, False, []), (5, True, True, [0])],
    ids=["the other has no work", "or no time", "they share no state", "it has mail"],
)
def test_it_takes_them_all_if(time, has_work, is_keyed, mail):
    ahead = source("ahead", 9)
    ahead.mail = mail
    assert steps(source("behind", time, has_work), ahead, is_keyed) == (64, 64)


def test_the_worker_does_not_sleep_on_a_source_that_has_stopped_in_mid_record():
    behind, ahead = source("behind", 5, has_work=False), source("ahead", 9)
    behind.is_held_up.return_value, ahead.wakes_at.return_value = True, math.inf
    assert steps(behind, ahead) == (64, 64)
