import tempfile
from collections import Counter, defaultdict
from itertools import product

import pytest

from headrace._engine.checkpoint.aligner import BarrierAligner
from headrace._engine.checkpoint.ownership import OwnershipLog
from headrace._engine.operators.sink import SinkOperator
from headrace._engine.operators.source import SourceOperator
from headrace._engine.supervisor.finished_runs import FinishedRuns
from simulation import job
from simulation.scenario import Scenario, check, unbroken_output
from support.backends import on

SEEDS = 300
QUICK_SEEDS = 30
SEEDS_PER_TEST = 30


@pytest.mark.parametrize(
    "first",
    [
        pytest.param(first, marks=[pytest.mark.thorough] * (first >= QUICK_SEEDS))
        for first in range(0, SEEDS, SEEDS_PER_TEST)
    ],
)
def test_output_under_faults_is_that_of_an_unbroken_run(first):
    happened = sum(map(check, range(first, first + SEEDS_PER_TEST)), Counter())
    assert happened["lost notification"] and happened["catch-up run"] and len(happened) > 7
    assert happened["rerun of a finished job"] == SEEDS_PER_TEST


def plain_output(shape):
    records = [record for split in job.splits_of(shape).values() for record in split]
    times = defaultdict(list)
    for _, key, timestamp in records:
        times[key].append(timestamp)
    lines = {"record": [f"record {name}" for name, _, _ in records]}
    lines |= {"count": [], "sliding": [], "session": [], "tally": [], "total": [], "reduce": []}
    lines["pair"] = [
        f"pair {left[0]} {right[0]}"
        for left, right in product(records, repeat=2)
        if left[1] == right[1] and 0 <= right[2] - left[2] <= job.JOIN_MS
    ]
    for key, timestamps in times.items():
        lines["count"] += [f"count {key} {n + 1}" for n in range(len(timestamps))]
        lines["count"] += {f"timer {key} {each // 100 * 100 + 99}" for each in timestamps}
        sizes = Counter(
            each // job.SLIDE_MS * job.SLIDE_MS - back
            for each in timestamps
            for back in range(0, job.WINDOW_MS, job.SLIDE_MS)
        )
        lines["sliding"] += [f"sliding {key} {start} {size}" for start, size in sizes.items()]
        totals = (sum(t for t in timestamps if 0 <= t - start < job.WINDOW_MS) for start in sizes)
        lines["total"] += [f"total {total}" for total in totals]
        lines["reduce"] += [f"reduce {key} {n + 1}" for n in range(len(timestamps))]
        for slot, count in Counter(each % 3 for each in timestamps).items():
            lines["tally"] += [f"tally {key} {slot} {n + 1}" for n in range(count)]
        sessions = []
        for each in sorted(timestamps):
            if not sessions or each > sessions[-1][-1] + job.GAP_MS:
                sessions.append([])
            sessions[-1].append(each)
        lines["session"] += [f"session {key} {each[0]} {len(each)}" for each in sessions]
    return sorted(line for part in job.parts_of(shape) for line in lines[part])


def test_unbroken_runs_equal_a_plain_calculation():
    for shape in range(job.NATIVE_SHAPES):
        assert unbroken_output(shape) == plain_output(shape), f"shape {shape}"


def test_a_seed_replays_exactly():
    def trace(seed):
        scenario = Scenario(seed, seed % job.SHAPES, has_faults=True)
        scenario.run()
        return scenario.world.now, scenario.happened, sorted(scenario.disk.files)

    assert [trace(seed) for seed in range(5)] == [trace(seed) for seed in range(5)]


def without_fencing(append):
    def append_behind_whoever_came_last(log, entry):
        log.read_last()
        append(log, entry)

    return append_behind_whoever_came_last


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("owner", "method", "broken"),
    [
        pytest.param(BarrierAligner, "is_blocked", lambda *_: False, id="no alignment"),
        pytest.param(SinkOperator, "commit_restored", lambda *_: None, id="no commit on restore"),
        pytest.param(OwnershipLog, "append", without_fencing(OwnershipLog.append), id="no fencing"),
        pytest.param(FinishedRuns, "check", lambda *_: None, id="no record of runs"),
        pytest.param(SourceOperator, "_is_left_open", lambda *_: False, id="no split left open"),
        pytest.param(job.Events, "has_backlog", lambda *_: False, id="catching up too soon"),
    ],
)
def test_it_finds_a_fault_that_is_put_in(monkeypatch, owner, method, broken):
    for shape in range(job.SHAPES):
        unbroken_output(shape)  # kept, so the reference stays that of the sound engine
    monkeypatch.setattr(owner, method, broken)
    with pytest.raises(AssertionError, match=r"seed \d+: ") as found:
        for seed in range(SEEDS):
            check(seed)
    print(found.value)


@pytest.mark.parametrize(
    "first",
    [
        pytest.param(first, marks=pytest.mark.thorough if first < 20 else pytest.mark.exhaustive)
        for first in range(0, 60, 10)
    ],
)
@on("rocksdb-cramped", "memory", "filesystem-synchronous")
def test_the_other_backends_stand_the_same_faults(monkeypatch, tmp_path, first):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))  # killed workers leave their folders
    for seed in range(first, first + 10):
        check(seed)
