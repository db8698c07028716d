"""The ready-made steps in compiled code, through a crash, rescales and changes of tier."""

import pytest

from support import histories
from support.histories import no_break, run_in
from support.tiers import native_chains

pytestmark = pytest.mark.thorough

COMPILED = "sort", "deduplicate", "top-N", "temporal join", "pattern"
NAMES = *COMPILED, "look-up join", "map_batches"


def crash_and_rescales(run):
    run.start(1)
    run.commit_up_to(40)
    run.crash_at(65, "raise")
    for parallelism, count in [(2, 120), (1, 170)]:
        run.stop()
        run.start(parallelism)
        run.commit_up_to(count)
    return 3


@pytest.mark.parametrize(
    "store", ["filesystem", pytest.param("rocksdb-cramped", marks=pytest.mark.exhaustive)]
)
def test_results_are_those_of_an_unbroken_interpreted_run(tmp_path_factory, monkeypatch, store):
    monkeypatch.setattr(histories, "RECORDS", [(str(k), *rest) for k, *rest in histories.RECORDS])
    unbroken = run_in(tmp_path_factory, no_break, names=NAMES)
    with native_chains() as chains:
        tiers = "always", "off", "always"
        assert run_in(tmp_path_factory, crash_and_rescales, store, NAMES, tiers) == unbroken
    native = {
        stage.operator.context.name
        for chain in chains
        for stage in chain.stages.values()
        if stage.has_state and stage.calls > 2 * stage.interpreted
    }
    assert len(native) == len(COMPILED), native
