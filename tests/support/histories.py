"""Stateful operators as branches of one job, and histories of crashes and rescales for it."""

import itertools
import os
import signal
from collections import defaultdict

import pytest

from headrace._engine.checkpoint.writing import SnapshotWriter
from headrace.common import WatermarkStrategy
from headrace.datastream import CheckpointedFunction, MapFunction
from support.backends import settings_of
from support.jobs import new_env, wait_until
from support.scripted import QUICK_CHECKPOINTS, Feed, Ledger, after_each_record
from support.stateful_cases import BOUND, CASES, COUNT, RECORDS, Inputs, is_straggler

SPLITS = {f"split{n}": [(n, place) for place in range(COUNT)] for n in range(5)}
OWN_CONNECTORS = "own source and sink"


class Saboteur(MapFunction, CheckpointedFunction):
    """Fails once at each record for which the test has left a file, and notes each restore."""

    def __init__(self, folder):
        self.folder = folder

    def initialize_state(self, context):
        if context.is_restored():
            with (self.folder / "restores").open("a") as restores:
                restores.write(".")

    def snapshot_state(self, context):
        pass

    def map(self, value):
        (self.folder / f"seen-{value[2]}").touch()
        if (trap := self.folder / f"trap-{value[2]}").exists():
            is_kill = trap.read_text() == "kill"
            trap.unlink()
            if is_kill:
                os.kill(os.getpid(), signal.SIGKILL)
            raise RuntimeError("a planned failure")
        return value


class Run:
    """Each start of the job has the next of the `tiers`."""

    def __init__(self, folder, backend, names, tiers):
        self.names = names
        self.tiers = itertools.cycle(tiers)
        self.folder = folder
        self.backend = backend
        self.feeds = Feed(folder / "feed", RECORDS), Feed(folder / "feed", SPLITS)
        self.ledger = Ledger(folder / "output")
        (folder / "restores").touch()

    def start(self, parallelism):
        settings = {
            **QUICK_CHECKPOINTS,
            **settings_of(self.backend),
            "execution.checkpointing.dir": self.folder / "checkpoints",
            "execution.checkpointing.min-pause": "50 ms",
            "execution.native-tier": next(self.tiers),
        }
        env = new_env(settings, parallelism)
        source = env.from_source(self.feeds[0], after_each_record(BOUND), "records")
        records = source.set_parallelism(1).map(Saboteur(self.folder)).set_parallelism(1)
        left, right = (
            records.filter(lambda r, side=side: r[2] % 2 == side and not is_straggler(r[2]))
            for side in (0, 1)
        )
        sides = left.set_parallelism(1), right.set_parallelism(1)
        inputs = Inputs(records, *sides, self.folder / "last-leg")
        branches = {name: CASES[name](inputs) for name in self.names}
        branches["progress"] = records
        branches[OWN_CONNECTORS] = env.from_source(
            self.feeds[1], WatermarkStrategy.no_watermarks(), "splits"
        )
        labelled = [s.map(lambda r, name=name: (name, repr(r))) for name, s in branches.items()]
        labelled[0].union(*labelled[1:]).sink_to(self.ledger)
        self.job = env.execute_async("recovery")

    def commit_up_to(self, count, names=("progress",)):
        self.feeds[0].release(count)
        self.ledger.wait_for(
            lambda output: all(sum(name == n for n, _ in output) >= count for name in names),
            self.job,
        )

    def crash_at(self, number, how):
        (self.folder / f"trap-{number}").write_text(how)
        self.commit_up_to(number + 10)

    def stop(self):
        self.job.stop_with_savepoint(False).result()

    def finish(self):
        (self.folder / "last-leg").touch()
        # The end of input drops processing-time timers.
        self.commit_up_to(COUNT, [name for name in self.names if name.startswith("processing")])
        self.feeds[0].end()
        self.job.get_job_execution_result().result()
        results = defaultdict(list)
        for name, result in self.ledger.records():
            results[name].append(result)
        return {name: sorted(each) for name, each in results.items()}

    @property
    def restores(self):
        return len((self.folder / "restores").read_text())


def run_in(tmp_path_factory, steps, backend="filesystem", names=tuple(CASES), tiers=("off",)):
    run = Run(tmp_path_factory.mktemp("recovery"), backend, names, tiers)
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("HEADRACE_CONF", raising=False)
        try:
            restores = steps(run)
            results = run.finish()
        finally:
            run.job.cancel().result()
    assert run.restores == restores
    return results


def no_break(run):
    run.start(1)
    return 0


def crashes(run):
    run.start(1)
    run.commit_up_to(40)
    run.crash_at(65, "raise")
    run.crash_at(130, "raise")
    run.stop()
    run.start(1)
    run.crash_at(200, "raise")
    return 4


def overtaken(run):
    """Records overtake a snapshot before any of it is written, and then the job restores it."""
    waiting, advance = [], SnapshotWriter.advance
    released = set()

    def advance_once_released(writer):
        folder = writer._folder
        if folder not in waiting:
            waiting.append(folder)
        return advance(writer) if folder in released else True

    run.start(1)
    run.commit_up_to(60)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SnapshotWriter, "advance", advance_once_released)
        wait_until(lambda: waiting)
        run.feeds[0].release(130)
        wait_until((run.folder / "seen-129").exists)
        released.add(waiting[0])
        wait_until(lambda: len(waiting) == 2)
        (run.folder / "trap-130").write_text("raise")
        run.feeds[0].release(131)
        wait_until(lambda: run.restores)
    return 1


def rescales(run):
    run.start(2)
    run.commit_up_to(50)
    run.stop()
    run.start(3)
    run.commit_up_to(90)
    run.crash_at(120, "kill")
    run.stop()
    run.start(1)
    run.commit_up_to(190)
    return 3
