"""The SQL that the benchmark gives to Flink has the right answers on headrace too."""

import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

import headrace.common
import headrace.table
from support.sql import new_tables
from support.tiers import native_chains

FOLDER = Path(__file__).parents[2] / "benchmarks" / "nexmark"
QUERIES = "q0", "q1", "q2", "q3", "q4", "q5", "q7", "q8", "q11", "q12"


@pytest.fixture(scope="module")
def nexmark(tmp_path_factory):
    ours = {"pyflink.common": headrace.common, "pyflink.table": headrace.table}
    sys.modules.update(ours)
    try:
        with mock.patch.object(sys, "path", [str(FOLDER), *sys.path]):
            events, answers, sql = map(import_module, ("events", "answers", "on_flink"))
    finally:
        for name in ours:
            del sys.modules[name]
    folder = events.generated(tmp_path_factory.mktemp("nexmark"), 3000, files=2, per_second=100)
    return SimpleNamespace(answers=answers, sql=sql, folder=folder)


@pytest.mark.thorough
@pytest.mark.parametrize("tier", ["off", pytest.param("always", marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("query", QUERIES)
def test_answers(nexmark, query, tier):
    tables, answers = new_tables({"execution.native-tier": tier}), nexmark.answers
    nexmark.sql.create_tables(tables, nexmark.folder, stays_open=False)

    with native_chains() as chains:
        changes = list(tables.execute_sql(nexmark.sql.SQL[query]).collect())

    added = ([*map(nexmark.sql.plain, row)] for row in changes if row.get_row_kind().value % 2 == 0)
    found = answers.digest(answers.settled(query, added, nexmark.folder))
    assert found == answers.right_answer(query, nexmark.folder)
    stages = [stage for chain in chains for stage in chain.stages.values()]
    assert any(stage.calls > stage.interpreted for stage in stages) == (tier == "always")
