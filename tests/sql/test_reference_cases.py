"""Cases drawn from Flink's SQL reference give what Flink 2.3 gave."""

import pytest

from headrace.errors import HeadraceError
from support.sql_reference import FILES, Run, read_cases, recorded


def runs():
    for path in FILES:
        results = recorded(path)
        for name, case in read_cases(path).items():
            for tier, mark in ("off", pytest.mark.thorough), ("always", pytest.mark.exhaustive):
                label = f"{path.stem}-{name}-{tier}"
                yield pytest.param(case, results[name], tier, id=label, marks=mark)


@pytest.mark.parametrize(("case", "expected", "tier"), list(runs()))
def test_a_case_gives_what_flink_gave(case, expected, tier, tmp_path):
    run = Run("headrace", case, tmp_path, {"execution.native-tier": tier}, HeadraceError)

    assert run.results() == expected, run.problems
