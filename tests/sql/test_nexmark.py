"""The SQL that the benchmark gives to both engines has DuckDB's answers."""

import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

from support.tiers import native_chains

FOLDER = Path(__file__).parents[2] / "benchmarks" / "nexmark"
QUERIES = [f"q{number}" for number in range(23) if number != 6]


@pytest.fixture(scope="module")
def nexmark(tmp_path_factory):
    with mock.patch.object(sys, "path", [str(FOLDER), *sys.path]):
        events, answers, jobs = map(import_module, ("events", "answers", "sql_jobs"))
    folder = events.generated(tmp_path_factory.mktemp("nexmark"), 3000, files=2, per_second=100)
    return SimpleNamespace(answers=answers, jobs=jobs, folder=folder)


@pytest.mark.thorough
@pytest.mark.parametrize("tier", ["off", pytest.param("always", marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("query", QUERIES)
def test_answers(nexmark, query, tier):
    settings = {"execution.native-tier": tier, "parallelism.default": "1"}

    with native_chains() as chains:
        found = nexmark.jobs.Engine("headrace", settings).answer(query, nexmark.folder, False)

    assert found == nexmark.answers.right_answer(query, nexmark.folder)
    assert found[0]
    stages = [stage for chain in chains for stage in chain.stages.values()]
    assert any(stage.calls > stage.interpreted for stage in stages) == (tier == "always")
