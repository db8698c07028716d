"""What is kept of failures, failed checkpoints and totals, and what `why` makes of it."""

import os
import signal

import pytest

from headrace._engine.core.clock import Clock
from headrace._engine.monitor.control import ask
from headrace._engine.protocol.messages import Failure
from headrace._engine.protocol.totals import JobTotals, Totals, WorkerTotals
from headrace._engine.supervisor.history import History
from headrace.common import WatermarkStrategy
from support.jobs import new_env, wait_until
from support.scripted import Feed
from support.troubled import TOLERANT, Troubled, fill_the_disk, restarts
from support.watching import WEB


def test_failed_checkpoints_are_a_finding_until_one_completes(watch, tmp_path):
    with pytest.MonkeyPatch.context() as patches:
        fill_the_disk(patches)
        job = watch(Troubled(tmp_path, TOLERANT).env)
        finding = job.finding("failed-checkpoints", lambda each: each["count"] >= 12)
    assert finding["message"].startswith(f"{finding['count']} checkpoints in a row have failed")
    assert "No space left on device" in finding["reason"]
    assert finding["reason"] in finding["message"]
    wait_until(lambda: job.json("/_dashboard/view")["completed"])
    kinds = {each["kind"] for each in ask(job.id, {"command": "why"})["findings"]}
    assert "failed-checkpoints" not in kinds
    assert job.json("/_dashboard/view")["failed"] >= finding["count"]


def test_only_a_checkpoint_that_fails_by_itself_counts_in_a_row():
    history = History(Clock())
    for number in range(1, 7):
        history.on_start(number, number in (2, 3), 0)
    history.on_abort(1, "slow")
    history.on_complete(2, "a savepoint")
    history.on_abort(3, "a savepoint that failed")
    history.on_abort(4, None)
    history.on_abort(5, "a function raised", is_cut_short=True)
    history.on_abort(6, "slower")
    outcomes = history.copy().outcomes
    assert (outcomes.completed, outcomes.savepoints, outcomes.failed) == (0, 1, 3)
    assert (outcomes.failed_in_a_row, outcomes.last_failed.reason) == (2, "slower")


def test_the_first_failure_is_kept_however_many_follow():
    history = History(Clock())
    for number in range(1, 101):
        history.on_failure(Failure(f"{number}"))
    kept = [(each.number, each.failure.summary) for each in history.copy().failures]
    assert kept == [(number, f"{number}") for number in [*range(100, 70, -1), 1]]


def test_records_add_up_over_attempts_and_late_ones_neither_drop_nor_double():
    totals, seen = JobTotals(), []

    def report(attempt, worker, records, late):
        counts = Totals()
        counts.records["a", "in"], counts.counters["a", "late"] = records, late
        totals.on_report(attempt, WorkerTotals(worker, counts))
        seen.append((totals.so_far().records["a", "in"], totals.so_far().counters["a", "late"]))

    totals.on_attempt(0)
    report(0, 0, 10, 2)
    report(0, 1, 5, 1)
    totals.on_attempt(1)
    report(1, 0, 1, 1)
    report(0, 1, 6, 2)  # its last words
    totals.on_attempt(2)
    totals.on_attempt(3)
    report(3, 0, 20, 5)
    assert seen == [(10, 2), (15, 3), (16, 3), (17, 4), (37, 5)]


@pytest.mark.parametrize("parallelism", [1, pytest.param(2, marks=pytest.mark.thorough)])
def test_totals_outlast_a_restart_that_nobody_watched(watch, tmp_path, parallelism):
    def note(number):
        (tmp_path / f"seen-{number}").touch()
        if number == 3 and not (sign := tmp_path / "failed").exists():
            sign.touch()
            raise ValueError

    env = new_env(WEB | restarts(1) | {"execution.checkpointing.interval": "1 h"}, parallelism)
    feed = Feed(tmp_path / "feed", [0, 1, 2, 3], bounded=False)
    env.from_source(feed, WatermarkStrategy.no_watermarks(), "feed").map(note)
    feed.release(3)
    job = watch(env)
    wait_until((tmp_path / "seen-2").exists)
    job.client.trigger_savepoint(tmp_path / "saved").result()  # the step that read them is over
    feed.release(4)
    wait_until(lambda: ask(job.id, {"command": "status"})["restarts"])
    assert job.until_received("feed", 7)["feed"]["records_in"] == 7


@pytest.mark.thorough
def test_a_suspended_worker_is_named(watch, tmp_path):
    env = new_env({"heartbeat.timeout": "10 min"}, parallelism=2)
    feed = Feed(tmp_path / "feed", {"a": [1], "b": [2]}, bounded=False)
    feed.release(1)
    numbers = env.from_source(feed, WatermarkStrategy.no_watermarks(), "feed")
    numbers.map(lambda n: (tmp_path / f"pid-{os.getpid()}").touch())
    job = watch(env)
    job.client.trigger_savepoint(tmp_path / "saved").result()  # so every worker has started
    pid = int(wait_until(lambda: next(tmp_path.glob("pid-*"), None)).name.removeprefix("pid-"))
    os.kill(pid, signal.SIGSTOP)
    try:
        assert "has not answered for" in job.finding("not-answering")["message"]
    finally:
        os.kill(pid, signal.SIGCONT)
