"""Restart strategies, for an exception, a killed worker and a worker that stops answering."""

import os
import re
import signal
import time

import pytest

from headrace.common import JobStatus, RestartStrategies
from headrace.errors import JobExecutionError
from support.jobs import new_env, wait_until

FIXED = {
    "restart-strategy.type": "fixed-delay",
    "restart-strategy.fixed-delay.attempts": 2,
    "restart-strategy.fixed-delay.delay": "50 ms",
}
RATE = {
    "restart-strategy": "failure-rate",
    "restart-strategy.failure-rate.max-failures-per-interval": 2,
    "restart-strategy.failure-rate.failure-rate-interval": "1 h",
    "restart-strategy.failure-rate.delay": "50 ms",
}
BACKOFF = {
    "restart-strategy.type": "exponential-delay",
    "restart-strategy.exponential-delay.initial-backoff": "100 ms",
    "restart-strategy.exponential-delay.max-backoff": "300 ms",
    "restart-strategy.exponential-delay.backoff-multiplier": 2,
    "restart-strategy.exponential-delay.jitter-factor": 0,
}
BACKOFF_LIMIT = "restart-strategy.exponential-delay.attempts-before-reset-backoff"
CHECKPOINTS = {"execution.checkpointing.interval": 20}


def fail_and_restart(ticking):
    """Return how long the restart took."""
    attempts = len(ticking.wait_for("open"))
    ticking.raise_once()
    return ticking.wait_for("open", attempts + 1)[-1].time - ticking.events("raise")[-1].time


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("settings", "strategy", "delays"),
    [
        ({}, None, []),
        ({**CHECKPOINTS, "restart-strategy.type": "none"}, None, []),
        (CHECKPOINTS, RestartStrategies.no_restart(), []),
        (FIXED, None, [0.05, 0.05]),
        (FIXED, RestartStrategies.fixed_delay_restart(1, 100), [0.1]),
        (FIXED, RestartStrategies.fall_back_restart(), [0.05, 0.05]),
        (RATE, None, [0.05, 0.05]),
        ({}, RestartStrategies.failure_rate_restart(1, 3_600_000, 100), [0.1]),
        ({**BACKOFF, BACKOFF_LIMIT: 3}, None, [0.1, 0.2, 0.3]),
        (
            {BACKOFF_LIMIT: 2},
            RestartStrategies.exponential_delay_restart(100, 1000, 3.0, 3_600_000, 0.0),
            [0.1, 0.3],
        ),
    ],
)
def test_a_strategy_restarts_so_often_and_so_late(ticking, diagnostics, settings, strategy, delays):
    env = ticking.env(settings)
    if strategy:
        env.set_restart_strategy(strategy)
    client = ticking.start(env)
    for delay in delays:
        assert fail_and_restart(ticking) >= delay
        assert f"restarting in {delay:.1f} s from the beginning" in diagnostics.messages[-1]
    ticking.raise_once()
    with pytest.raises(JobExecutionError, match="ValueError: on purpose"):
        client.get_job_execution_result().result()
    assert len(ticking.events("open")) == len(delays) + 1


def test_jitter_moves_the_wait_within_its_share(ticking, diagnostics):
    waits = set()
    for _ in range(4):
        env = ticking.env()
        hours = 3_600_000
        env.set_restart_strategy(
            RestartStrategies.exponential_delay_restart(hours, 2 * hours, 1.0, hours, 0.5)
        )
        client = ticking.start(env)
        diagnostics.clear()
        ticking.raise_once()
        waits.add(float(wait_until(lambda: re.search(r"in ([\d.]+) s", diagnostics.text))[1]))
        client.cancel().result()
    assert len(waits) > 1
    assert all(1800 <= wait <= 5400 for wait in waits)


@pytest.mark.parametrize(
    "strategy",
    [
        RestartStrategies.failure_rate_restart(1, 20, 1),
        RestartStrategies.exponential_delay_restart(1, 10**7, 1e7, 20, 0.0),
    ],
)
def test_old_failures_are_forgotten(ticking, strategy):
    env = ticking.env()
    env.set_restart_strategy(strategy)
    client = ticking.start(env)
    for _ in range(3):
        fail_and_restart(ticking)
        time.sleep(0.03)
    assert client.get_job_status().result() is JobStatus.RUNNING


def test_a_job_can_be_cancelled_while_it_waits_to_restart(ticking):
    client = ticking.start(ticking.env({**FIXED, "restart-strategy.fixed-delay.delay": "1 h"}))
    ticking.raise_once()
    wait_until(lambda: client.get_job_status().result() is JobStatus.RESTARTING)
    savepoint = client.trigger_savepoint()
    client.cancel().result()
    assert client.get_job_status().result() is JobStatus.CANCELED
    assert "no savepoint was taken" in str(savepoint.exception())


QUICK_DEFAULT = {**CHECKPOINTS, "restart-strategy.exponential-delay.initial-backoff": 1}


@pytest.mark.parametrize("parallelism", [1, 2])
def test_by_default_the_same_error_three_times_ends_the_job(diagnostics, parallelism):
    env = new_env(QUICK_DEFAULT, parallelism)
    env.from_collection([2, 1, 0]).map(lambda number: 1 / number)
    with pytest.raises(JobExecutionError, match="The same error came 3 times running") as caught:
        env.execute()
    assert "Record: 0" in str(caught.value)
    assert diagnostics.text.count("restarting in") >= 2


def test_by_default_errors_on_different_records_do_not_end_the_job(ticking):
    client = ticking.start(ticking.env(QUICK_DEFAULT))
    for _ in range(5):
        ticking.wait_for("complete", len(ticking.events("complete")) + 3)
        fail_and_restart(ticking)
    wait_until(lambda: client.get_job_status().result() is JobStatus.RUNNING)


def test_a_chosen_strategy_keeps_trying_the_same_record(diagnostics):
    env = new_env({**QUICK_DEFAULT, "restart-strategy": "exponential-delay", BACKOFF_LIMIT: 5})
    env.from_collection([0]).map(lambda number: 1 / number)
    with pytest.raises(JobExecutionError, match="All 5 restart"):
        env.execute()


def strike(counting, fault):
    """Return what the job must say."""
    if fault == "raise":
        counting.order("raise")
        return "ZeroDivisionError"
    pid = counting.worker_pid(1)
    os.kill(pid, fault)
    how = "was killed by SIGKILL" if fault == signal.SIGKILL else "has not answered for 2 s"
    return rf"worker 2 \(process {pid}\) {how}"


@pytest.mark.thorough
@pytest.mark.parametrize(
    "settings", [{}, FIXED, RATE, BACKOFF], ids=["default", "fixed", "rate", "backoff"]
)
def test_a_killed_or_silent_worker_is_replaced(counting, settings):
    counting.settings |= {**settings, "heartbeat.timeout": "2 s"}
    job = counting.run(parallelism=2)
    for fault in (signal.SIGKILL, signal.SIGSTOP if settings in ({}, FIXED) else "raise"):
        job.until(counting.advances())
        job.says(strike(counting, fault) + r".*\n  restarting in")
    counting.order("finish")
    job.ends()
    counting.check_complete()


@pytest.mark.thorough
@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_without_restarts_a_lost_worker_ends_the_job(counting, fault):
    job = counting.run("-Drestart-strategy=none", "-Dheartbeat.timeout=2s", parallelism=2)
    job.until(counting.advances())
    job.says("job 'counting' failed: " + strike(counting, fault))
    assert "the next run resumes there" in job.ends(1).err
    counting.finish()


def test_suspending_the_whole_job_is_no_failure(counting):
    job = counting.run("-Drestart-strategy=none", "-Dheartbeat.timeout=2s", parallelism=2)
    job.until(counting.advances())
    job.signal_all(signal.SIGSTOP)
    time.sleep(2.2)
    os.kill(job.pid, signal.SIGCONT)
    time.sleep(0.1)
    job.signal_all(signal.SIGCONT)
    counting.order("finish")
    assert job.ends().err == ""


@pytest.mark.thorough
def test_a_call_that_never_returns_times_a_checkpoint_out_and_is_restarted(counting):
    job = counting.run("-Dexecution.checkpointing.timeout=2s")
    job.until(counting.advances())
    counting.order("hang")
    job.says("it took over 2000 ms, since operator 'trap' has been in one call")
    counting.order("finish")
    job.ends()
    counting.check_complete()
