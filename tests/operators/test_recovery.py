"""Every stateful operator through crashes, restores and rescales, as branches of one job."""

import pytest

from headrace.cli import main
from support.histories import OWN_CONNECTORS, SPLITS, crashes, no_break, overtaken, rescales, run_in
from support.stateful_cases import CASES, MODELS

RESCALED = pytest.param("rescaled", marks=pytest.mark.thorough)


@pytest.fixture(
    scope="module",
    params=[
        "filesystem",
        pytest.param("rocksdb-cramped", marks=pytest.mark.thorough),
        pytest.param("memory", marks=pytest.mark.exhaustive),
        pytest.param("rocksdb", marks=pytest.mark.exhaustive),
        pytest.param("filesystem-synchronous", marks=pytest.mark.exhaustive),
    ],
)
def backend(request):
    return request.param


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return run_in(tmp_path_factory, no_break)


@pytest.fixture(scope="module")
def crashed(tmp_path_factory, backend):
    return run_in(tmp_path_factory, crashes, backend)


@pytest.fixture(scope="module")
def rescaled(tmp_path_factory, backend):
    return run_in(tmp_path_factory, rescales, backend)


@pytest.mark.parametrize("name", MODELS)
def test_an_unbroken_run_matches_the_model(unbroken, name):
    assert unbroken[name] == sorted(map(repr, MODELS[name]))


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("history", ["crashed", RESCALED])
def test_results_are_those_of_an_unbroken_run(request, unbroken, backend, history, name):
    assert len(unbroken[name]) > 10
    assert request.getfixturevalue(history)[name] == unbroken[name]


@pytest.mark.thorough
def test_every_operator_is_planned_anew_when_a_running_job_is_rescaled(tmp_path_factory, unbroken):
    def rescales_while_running(run):
        run.start(1)
        for count, parallelism in ((60, "3"), (140, "2")):
            run.commit_up_to(count)
            assert main(["rescale", str(run.job.get_job_id()), parallelism]) == 0
        return 2

    assert run_in(tmp_path_factory, rescales_while_running) == unbroken


def test_a_snapshot_holds_the_state_at_its_barrier(tmp_path_factory, unbroken):
    assert run_in(tmp_path_factory, overtaken) == unbroken


@pytest.mark.parametrize("history", ["unbroken", "crashed", RESCALED])
def test_a_source_and_a_sink_of_ones_own_pass_each_record_once(request, backend, history):
    expected = sorted(repr(record) for split in SPLITS.values() for record in split)
    assert request.getfixturevalue(history)[OWN_CONNECTORS] == expected
