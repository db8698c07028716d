"""The simulator with the native tier, where each attempt runs on another tier than the last."""

from collections import Counter
from itertools import permutations

import pytest

from headrace._engine.native.stages.exchange import ExchangeStage
from headrace._engine.native.store.editing import Editor
from headrace._engine.native.store.heap import HeapStore
from headrace._engine.state.tables import MISSING
from simulation import job
from simulation.machine_code import shared_machine_code
from simulation.scenario import Scenario, check
from simulation.tiers import INTERPRETED, MIXED, NATIVE

pytestmark = pytest.mark.thorough

STAGES = "Exchange", "Function", "IntervalJoin", "Pane", "Reduce", "Session", "Timestamp"


def test_output_under_faults_is_that_of_an_unbroken_interpreted_run():
    happened = sum((check(seed, is_native=True) for seed in range(job.NATIVE_SHAPES)), Counter())
    changes = permutations([INTERPRETED, MIXED, NATIVE], 2)
    expected = [
        *(f"native call in {name}Stage" for name in STAGES),
        *(f"restore from {before} to {after}" for before, after in changes),
        "interpreted call in a stage with state",
        "new plan",
        "sweep of a typed table",
    ]
    assert [each for each in expected if not happened[each]] == []


def test_a_seed_replays_exactly_with_the_machine_code_that_a_job_gets():
    def trace():
        scenario = Scenario(7, 7, has_faults=True, is_native=True)
        return scenario.run(), scenario.world.now, scenario.happened, sorted(scenario.disk.files)

    with shared_machine_code():
        shared = trace()
    assert trace() == shared


def without_state(give_back):
    def drop_the_tables_and_give_back(store):
        store.layouts = {}
        give_back(store)

    return drop_the_tables_and_give_back


@pytest.mark.parametrize(
    ("owner", "method", "broken"),
    [
        pytest.param(HeapStore, "freeze", lambda _, rest: rest, id="state is not saved"),
        pytest.param(Editor, "load", lambda *_: MISSING, id="state is not loaded"),
        pytest.param(Editor, "write", lambda *_: None, id="state is not written back"),
        pytest.param(
            HeapStore, "give_back", without_state(HeapStore.give_back), id="state is dropped"
        ),
        pytest.param(ExchangeStage, "_send", lambda _: None, id="rows are not flushed"),
    ],
)
def test_it_finds_a_fault_that_is_put_in(monkeypatch, owner, method, broken):
    monkeypatch.setattr(owner, method, broken)
    symptom = r"native seed \d+: (lost |the job does not finish)"
    with pytest.raises(AssertionError, match=symptom) as found:
        for seed in range(job.SHAPES, 300):
            check(seed, is_native=True)
    print(found.value)
