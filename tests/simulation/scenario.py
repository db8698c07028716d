"""One seed: a job under faults, then in calm, and the checks on what it published."""

import logging
from collections import Counter
from contextlib import nullcontext
from functools import cache, partial
from unittest.mock import patch

from headrace._engine.checkpoint.sealed import unseal
from headrace._engine.core.errors import HeadraceError
from headrace._engine.core.log import log
from headrace._engine.protocol.messages import Failure
from headrace._engine.protocol.requests import Cancel, Ending, Interrupt, SavepointRequest
from headrace._engine.storage.uris import SCHEMES
from simulation import job
from simulation.cluster import Owner
from simulation.disk import CHECKPOINTS, Disk
from simulation.machine_code import shared_machine_code
from simulation.tiers import Tiers
from simulation.world import Killed, Process, Violation, World

_PATIENCE_SECONDS = 20
_FAULTS = (
    *("kill worker", "kill job", "power cut", "rival", "bad disk"),
    *("signal", "savepoint", "stop", "cancel"),
)
_CATCH_UP_SHARE = 0.3
_LINE_FOR_EACH_RECORD = "record", "count", "tally", "reduce"
_CRASHES_TO_CHANGE_TIER = 2
_EXPECTED_FAILURES = "(injected)", "it took over"


class Scenario:
    def __init__(self, seed, shape, has_faults, is_native=False):
        self.world = world = World(seed)
        self.disk = Disk(self._interfere)
        self.happened = Counter()
        self._rng = rng = world.rng
        self._shape = shape
        self._tiers = Tiers(world) if is_native else None
        self._calm_at = rng.uniform(0.2, 0.7) if has_faults else 0
        is_chain = has_faults and rng.random() < _CATCH_UP_SHARE
        self._catch_up_until = self._calm_at + 0.05 if is_chain else 0
        """Until then each run is a catch-up run, and finds more input than the last."""
        self._records_due = 0
        """How many records the present run must have committed when it has caught up."""
        self._faults = rng.sample(_FAULTS, rng.randint(1, 4))
        self._slow_share = rng.choice([0, 0.02, 0.1])
        self._loss_share = rng.choice([0, 0.3, 0.9])
        self._bad_disk_until = 0
        self._ambush = None
        self._owners = []
        self._stop = None
        self._nature = Process("nature")
        self._settings = {
            "execution.native-tier": "off",
            "execution.checkpointing.interval": rng.choice([10, 30, 70]),
            "execution.checkpointing.timeout": rng.choice([150, 600_000]),
            "execution.checkpointing.min-pause": rng.choice([0, 0, 20]),
            "execution.checkpointing.max-concurrent-checkpoints": rng.choice([1, 1, 3]),
            "execution.checkpointing.tolerable-failed-checkpoints": rng.choice([0, 1000]),
            "execution.checkpointing.num-retained": rng.choice([1, 3]),
            "pipeline.auto-watermark-interval": rng.choice([10, 50]),
            "python.fn-execution.bundle.size": rng.choice([1, 1000]),
            "restart-strategy.type": "fixed-delay",
            "restart-strategy.fixed-delay.attempts": 1_000_000,
            "restart-strategy.fixed-delay.delay": 5,
        }

    def run(self):
        """The published lines. Raises Violation if the job breaks a promise on the way."""
        world = self.world
        job.PACING.world, job.PACING.holds_last_record = world, self._rng.random() < 0.7
        tiers = self._tiers.in_control() if self._tiers else nullcontext()
        with patch.dict(SCHEMES, sim=lambda: self.disk), tiers:
            world.at(0, self._nature, self._rerun_if_ended)
            for _ in range(self._rng.randint(1, 4) if self._calm_at else 0):
                world.at(self._rng.uniform(0, self._calm_at), self._nature, self._strike)
            for _ in range(_CRASHES_TO_CHANGE_TIER if self._tiers else 0):
                crash = partial(self._inflict, self._rng.choice(["kill worker", "kill job"]))
                world.at(self._rng.uniform(0.05, min(self._calm_at, 0.3)), self._nature, crash)
            world.run(self._calm_at, self._has_finished)
            self._ambush = None
            self._expect_a_checkpoint()
            job.PACING.holds_last_record = False
            self._run_until(self._has_finished, "the job does not finish")
            world.run(world.now + 1)  # old owners get their chance to do harm
            if self._calm_at:
                self._rerun_finished_job()
        if any(owner.is_running for owner in self._owners):
            raise Violation("an old owner is still running")
        if self._tiers:
            if not self._tiers.has_run_natively:
                raise Violation("no stage ran natively")
            self.happened += self._tiers.happened
        return self.disk.output()

    def _rerun_finished_job(self):
        """As a scheduler might. It must find nothing to do, unless the run published nothing."""
        self._stop, before = None, Counter(self.disk.output())
        self._start_owner()
        supervisor = self._owners[-1].supervisor
        if "execution.state-recovery.path" in self._settings:  # which may have left nothing to do
            self._run_until(lambda: supervisor.outcome, "the finished job runs again")
            self.world.run(self.world.now + 1)
        has_finished = supervisor.outcome and supervisor.outcome.ending is Ending.FINISHED
        if not has_finished or Counter(self.disk.output()) != before:
            raise Violation("the finished job runs again")
        self.happened["rerun of a finished job"] += 1

    def _run_until(self, condition, complaint):
        deadline = self.world.now + _PATIENCE_SECONDS
        while not condition():
            if self.world.now > deadline:
                raise Violation(f"{complaint}, although the faults have stopped")
            until = self.world.now + 0.02
            self.world.run(until)
            self.world.now = max(self.world.now, until)

    def _expect_a_checkpoint(self):
        before = self._last_entry().get("last_checkpoint_id", 0)
        self._run_until(
            lambda: (
                self._has_finished() or self._last_entry().get("last_checkpoint_id", 0) > before
            ),
            "no checkpoint completes",
        )

    def _last_entry(self):
        path = max(
            (each for each in self.disk.files if each.startswith(f"{CHECKPOINTS}/job/log/")),
            default=None,
        )
        return _unsealed(self.disk.files[path].data) if path else {}

    def _has_finished(self):
        return self._last_entry().get("ending") == "finished"

    # Owners

    def _rerun_if_ended(self):
        if self._has_finished():
            return
        if not (self._owners and self._owners[-1].is_running):
            self._check_catch_up()
            self._start_owner()
        self.world.at(self.world.now + 0.02, self._nature, self._rerun_if_ended)

    def _check_catch_up(self):
        supervisor = self._owners[-1].supervisor if self._owners else None
        outcome = supervisor and supervisor.outcome
        if not (outcome and outcome.ending is Ending.STOPPED) or self._stop:
            return
        self.happened["catch-up run"] += 1
        lines = Counter(line.split()[0] for line in self.disk.output())
        for part in set(job.parts_of(self._shape)).intersection(_LINE_FOR_EACH_RECORD):
            if lines[part] < self._records_due:
                raise Violation(f"a catch-up run committed {lines[part]} of {self._records_due}")

    def _start_owner(self):
        now, until = self.world.now, self._catch_up_until
        self._settings["execution.catch-up"] = job.PACING.is_catching_up = now < until
        job.PACING.share_arrived = now / until if now < until else 1
        splits = job.splits_of(self._shape).items()
        self._records_due = sum(job.arrived(*each) for each in splits)
        if self._stop and self._stop.done() and not self._stop.exception():
            self._settings["execution.state-recovery.path"] = self._stop.result()
            self.happened["start from a savepoint"] += 1
        self._stop = None
        owner = Owner(f"owner {len(self._owners) + 1}", self.world, self, self._check_report)
        self._owners.append(owner)
        new_job = job.build(self._shape, self._settings, self._rng)
        self.world.note(f"{owner.process.name} starts, with {new_job.plan.workers} workers")
        try:
            self.world.call(owner.process, partial(owner.open, new_job))
        except (HeadraceError, OSError) as error:
            self._check_failure(owner, str(error))
            owner.process.kill()

    def choose_tiers(self, deployments, processes):
        if self._tiers:  # a record that is held back comes only in the calm
            native_by = self._calm_at if job.PACING.holds_last_record else 0
            self._tiers.begin_attempt(deployments, processes, native_by)

    def _check_report(self, owner, event):
        self.world.note(f"{owner.process.name} hears {str(event)[:150]}")
        if isinstance(event, tuple) and isinstance(event[1], Failure):
            self._check_failure(owner, f"{event[1].summary}\n{event[1].details}")

    def _check_failure(self, owner, text):
        """An old owner may meet anything, since its files are deleted under it."""
        is_explained = any(each in text for each in _EXPECTED_FAILURES)
        if owner is self._owners[-1] and not is_explained:
            raise Violation(f"the job failed for no injected reason: {text}")

    # Faults

    @property
    def _is_calm(self):
        return self.world.now >= self._calm_at

    def delay(self):
        is_slow = not self._is_calm and self._rng.random() < self._slow_share
        return self._rng.uniform(0, 0.2 if is_slow else 0.002)

    def loses(self):
        is_lost = not self._is_calm and self._rng.random() < self._loss_share
        self.happened["lost notification"] += is_lost
        return is_lost

    def _strike(self):
        """A crash or a pause comes between two steps, or in the middle of work on the disk."""
        fault = self._rng.choice(self._faults)
        if fault in ("kill worker", "kill job", "power cut", "rival") and self._rng.random() < 0.6:
            self._ambush = fault, self._rng.randrange(30)
        else:
            self._inflict(fault)

    def _interfere(self):
        world, process = self.world, self.world.running
        if self._ambush and process in self._owners[-1].processes:
            fault, countdown = self._ambush
            self._ambush = (fault, countdown - 1) if countdown else None
            if not countdown:
                self._inflict(fault)
        if not process.is_alive:
            raise Killed
        if world.now < self._bad_disk_until and self._rng.random() < 0.15:
            raise OSError(5, "Input/output error (injected)")

    def _inflict(self, fault):
        owner, world, rng = self._owners[-1], self.world, self._rng
        if not owner.is_running or self._has_finished():
            return
        world.note(f"FAULT: {fault}, in {world.running.name}")
        self.happened[fault] += 1
        workers = owner.processes[1:]
        if fault == "kill worker" and workers:
            (world.running if world.running in workers else rng.choice(workers)).kill()
        elif fault == "kill job":
            owner.process.kill()
        elif fault == "power cut":
            for each in self._owners:
                each.process.kill()
            self.disk.lose_power(rng)
        elif fault == "signal":
            owner.request(Interrupt())
        elif fault == "cancel":
            owner.request(Cancel())
        elif fault in ("savepoint", "stop"):
            request = SavepointRequest(None, stop=fault == "stop")
            self._stop = request.result if request.stop else self._stop
            owner.request(request)
        elif fault == "bad disk":
            self._bad_disk_until = min(world.now + rng.uniform(0, 0.15), self._calm_at)
        elif fault == "rival":
            self._take_over(owner)

    def _take_over(self, owner):
        """The old owner, or a part of it, stands still while a new one starts; then it wakes."""
        world = self.world
        paused = {
            each: None
            for each in owner.processes
            if each is world.running or self._rng.random() < 0.6
        }
        for process in paused:
            process.is_paused = True
        self._stop = None
        self._start_owner()
        world.run(world.now + self._rng.choice([0, 0.03, 0.2]))
        for process in paused:
            world.resume(process)


@cache
def _unsealed(data):
    return unseal(data, "the log")


@cache
def unbroken_output(shape):
    return Scenario(shape, shape, has_faults=False).run()


def check(seed, verbose=False, is_native=False, shares_code=True):
    """Raises AssertionError, with the seed, unless the output is that of an unbroken run.

    That run is interpreted. With `is_native`, the seed also chooses the tier of each attempt.
    """
    level = log.level
    log.setLevel(logging.INFO if verbose else logging.CRITICAL)
    try:
        shape = seed % (job.NATIVE_SHAPES if is_native else job.SHAPES)
        expected = Counter(unbroken_output(shape))
        scenario = Scenario(seed, shape, has_faults=True, is_native=is_native)
        scenario.world.verbose = verbose
        with shared_machine_code() if is_native and shares_code else nullcontext():
            output = Counter(scenario.run())
        if output != expected:
            raise Violation(
                f"lost {[*(expected - output)][:5]}, extra {[*(output - expected)][:5]}"
            )
    except (Violation, Exception) as error:
        raise AssertionError(f"{'native ' * is_native}seed {seed}: {error}") from error
    finally:
        log.setLevel(level)
    return scenario.happened
