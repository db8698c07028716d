import random

import pytest

from headrace._engine.checkpoint.aligner import BarrierAligner
from headrace._engine.core.elements import Barrier, CancelMarker


def blocked(aligner, channels=3):
    return [channel for channel in range(channels) if aligner.is_blocked(channel)]


def test_exactly_once_holds_a_channel_until_every_barrier_is_in():
    aligner = BarrierAligner(3, exactly_once=True)
    assert aligner.on_barrier(0, Barrier(1)) == aligner.on_barrier(2, Barrier(1)) == []
    assert blocked(aligner) == [0, 2]
    assert aligner.on_barrier(1, Barrier(1)) == [Barrier(1)]
    assert blocked(aligner) == []


def test_at_least_once_counts_several_checkpoints_and_holds_nothing():
    aligner = BarrierAligner(2, exactly_once=False)
    assert aligner.on_barrier(0, Barrier(1)) == aligner.on_barrier(0, Barrier(2)) == []
    assert blocked(aligner) == []
    assert aligner.on_barrier(1, Barrier(1)) == [Barrier(1)]
    assert aligner.on_barrier(1, Barrier(2)) == [Barrier(2)]


def test_a_newer_barrier_cancels_the_alignment_and_the_stale_one_is_dropped():
    aligner = BarrierAligner(3, exactly_once=True)
    aligner.on_barrier(0, Barrier(1))
    assert aligner.on_barrier(1, Barrier(2)) == [CancelMarker(1)]
    assert aligner.on_barrier(2, Barrier(1)) == []
    assert blocked(aligner) == [1]


def test_a_cancel_marker_may_come_before_its_barriers():
    aligner = BarrierAligner(3, exactly_once=True)
    assert aligner.on_cancel(1) == [CancelMarker(1)]
    assert aligner.on_barrier(0, Barrier(1)) == aligner.on_cancel(1) == []
    assert blocked(aligner) == []


def test_an_abort_by_mail_frees_the_channels():
    aligner = BarrierAligner(3, exactly_once=True)
    aligner.on_barrier(0, Barrier(1))
    assert aligner.on_abort(1) == [CancelMarker(1)]
    assert blocked(aligner) == []


def test_an_early_abort_leaves_older_checkpoints_alone():
    aligner = BarrierAligner(2, exactly_once=True)
    aligner.on_barrier(0, Barrier(1))
    assert aligner.on_abort(2) == []
    assert aligner.on_barrier(1, Barrier(1)) == [Barrier(1)]
    assert aligner.on_barrier(0, Barrier(2)) == [CancelMarker(2)]


@pytest.mark.parametrize("exactly_once", [True, False])
def test_any_interleaving_ends_unblocked_with_rising_decisions(exactly_once):
    for seed in range(500):
        rng = random.Random(seed)
        aligner = BarrierAligner(3, exactly_once)
        kinds = [Barrier] * 4 + [CancelMarker]
        queues = [[rng.choice(kinds)(n) for n in range(1, 7)] + [Barrier(7)] for _ in range(3)]
        cancelled = {e.checkpoint_id for queue in queues for e in queue if type(e) is CancelMarker}
        decisions = []
        while ready := [n for n in range(3) if queues[n] and not aligner.is_blocked(n)]:
            channel = rng.choice(ready)
            event = queues[channel].pop(0)
            if isinstance(event, Barrier):
                decisions += aligner.on_barrier(channel, event)
            else:
                decisions += aligner.on_cancel(event.checkpoint_id)
            if rng.random() < 0.1:
                decisions += aligner.on_abort(rng.randint(1, 6))
        ids = [each.checkpoint_id for each in decisions]
        assert not any(queues) and decisions[-1] == Barrier(7), seed
        assert ids == sorted(set(ids)), seed
        assert not any(Barrier(each) in decisions for each in cancelled), seed
