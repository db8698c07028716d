from collections import Counter

import pytest

from headrace._engine.matching import comparison, pairing
from support.random_edits import check


@pytest.mark.parametrize(
    "seeds",
    [
        range(4),
        pytest.param(range(4, 70), marks=pytest.mark.thorough),
        pytest.param(range(70, 1000), marks=pytest.mark.exhaustive),
    ],
    ids=["few", "more", "many"],
)
def test_each_start_is_refused_or_gives_what_a_plain_model_does(seeds):
    outcomes = sum(map(check, seeds), Counter())
    assert outcomes["resumed"] > outcomes["refused"] >= len(seeds) // 10


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("owner", "name", "fault"),
    [
        (pairing.Matchmaker, "_is_unchanged", lambda self: True),
        (comparison.Comparison, "_judge", lambda self, name, misfit: None),
    ],
    ids=["by order", "no refusal"],
)
def test_the_cases_find_a_matching_that_is_wrong(monkeypatch, owner, name, fault):
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(AssertionError):
        sum(map(check, range(100)), Counter())
