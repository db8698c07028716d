"""Every stateful operator through crashes, restores and rescales, as branches of one job."""

import os
import signal
from collections import defaultdict

import pytest

from headrace.common import WatermarkStrategy
from headrace.datastream import CheckpointedFunction, MapFunction
from support.backends import settings_of
from support.jobs import new_env
from support.scripted import QUICK_CHECKPOINTS, Feed, Ledger, after_each_record
from support.stateful_cases import BOUND, CASES, COUNT, MODELS, RECORDS, Inputs, is_straggler

SPLITS = {f"split{n}": [(n, place) for place in range(COUNT)] for n in range(5)}
OWN_CONNECTORS = "own source and sink"
WALL_CLOCK = [name for name in CASES if name.startswith("processing-time")]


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
        if (trap := self.folder / f"trap-{value[2]}").exists():
            is_kill = trap.read_text() == "kill"
            trap.unlink()
            if is_kill:
                os.kill(os.getpid(), signal.SIGKILL)
            raise RuntimeError("a planned failure")
        return value


class Run:
    def __init__(self, folder, backend):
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
        branches = {name: build(inputs) for name, build in CASES.items()}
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
        self.commit_up_to(COUNT, WALL_CLOCK)  # the end of input drops processing-time timers
        self.feeds[0].end()
        self.job.get_job_execution_result().result()
        results = defaultdict(list)
        for name, result in self.ledger.records():
            results[name].append(result)
        return {name: sorted(each) for name, each in results.items()}

    @property
    def restores(self):
        return len((self.folder / "restores").read_text())


def run_in(tmp_path_factory, steps, backend="filesystem"):
    run = Run(tmp_path_factory.mktemp("recovery"), backend)
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("HEADRACE_CONF", raising=False)
        try:
            restores = steps(run)
            results = run.finish()
        finally:
            run.job.cancel().result()
    assert run.restores == restores
    return results


@pytest.fixture(
    scope="module",
    params=[
        "filesystem",
        *(
            pytest.param(name, marks=pytest.mark.thorough)
            for name in ("rocksdb-cramped", "rocksdb", "memory", "filesystem-synchronous")
        ),
    ],
)
def backend(request):
    return request.param


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    def steps(run):
        run.start(1)
        return 0

    return run_in(tmp_path_factory, steps)


@pytest.fixture(scope="module")
def crashed(tmp_path_factory, backend):
    def steps(run):
        run.start(1)
        run.commit_up_to(40)
        run.crash_at(65, "raise")
        run.crash_at(130, "raise")
        run.stop()
        run.start(1)
        run.crash_at(200, "raise")
        return 4

    return run_in(tmp_path_factory, steps, backend)


@pytest.fixture(scope="module")
def rescaled(tmp_path_factory, backend):
    def steps(run):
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

    return run_in(tmp_path_factory, steps, backend)


@pytest.mark.parametrize("name", MODELS)
def test_an_unbroken_run_matches_the_model(unbroken, name):
    assert unbroken[name] == sorted(map(repr, MODELS[name]))


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("history", ["crashed", "rescaled"])
def test_results_are_those_of_an_unbroken_run(request, unbroken, backend, history, name):
    assert len(unbroken[name]) > 10
    assert request.getfixturevalue(history)[name] == unbroken[name]


@pytest.mark.parametrize("history", ["unbroken", "crashed", "rescaled"])
def test_a_source_and_a_sink_of_ones_own_pass_each_record_once(request, backend, history):
    expected = sorted(repr(record) for split in SPLITS.values() for record in split)
    assert request.getfixturevalue(history)[OWN_CONNECTORS] == expected
