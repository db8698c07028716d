"""The benchmark's queries give DuckDB's answers, in both tiers."""

import importlib
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

from headrace.common import Time
from support.jobs import new_env
from support.tiers import native_chains

FOLDER = Path(__file__).parents[2] / "benchmarks" / "nexmark"
QUERIES = "q0", "q1", "q2", "q3", "q4", "q5", "q7", "q8", "q11", "q12"


@pytest.fixture(scope="module")
def nexmark(tmp_path_factory):
    with mock.patch.object(sys, "path", [str(FOLDER), *sys.path]):
        names = "events", "answers", "datastream_jobs"
        events, answers, jobs = map(importlib.import_module, names)
    # So slowly that they fill several windows.
    folder = events.generated(tmp_path_factory.mktemp("nexmark"), 6000, files=2, per_second=100)
    return SimpleNamespace(answers=answers, jobs=jobs, folder=folder)


@pytest.mark.parametrize("tier", ["off", pytest.param("always", marks=pytest.mark.thorough)])
@pytest.mark.parametrize("query", QUERIES)
def test_answers(nexmark, monkeypatch, query, tier):
    if query == "q12":  # whose windows follow the clock
        monkeypatch.setattr(nexmark.jobs, "TEN_SECONDS", Time.milliseconds(100))
    env = new_env({"execution.native-tier": tier})
    with native_chains() as chains:
        found = nexmark.jobs.answer(env, query, nexmark.folder)
    assert found == nexmark.answers.right_answer(query, nexmark.folder)
    assert found[0]
    assert any(stage.calls for chain in chains for stage in chain.stages.values()) == (
        tier != "off"
    )
