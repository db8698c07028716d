"""Each kind of native state through crashes and rescales, and from each tier to the other."""

import pytest

from support.histories import crashes, no_break, rescales, run_in
from support.tiers import native_chains

pytestmark = [pytest.mark.thorough, pytest.mark.timeout(300)]

NAMES = [
    *("reduce", "sum of rows", "value state", "reducing state", "event-time timers"),
    *("processing-time timers", "keyed co-map", "tumbling", "sliding", "sessions"),
    "processing-time tumbling",
]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return run_in(tmp_path_factory, no_break, names=NAMES, tiers=["off"])


@pytest.mark.parametrize(
    ("history", "tiers"),
    [(crashes, ["always"]), (rescales, ["always", "off"]), (rescales, ["off", "always", "always"])],
    ids=["crashes", "native first", "interpreted first"],
)
def test_results_are_those_of_an_unbroken_run(tmp_path_factory, unbroken, history, tiers):
    with native_chains() as chains:
        assert run_in(tmp_path_factory, history, names=NAMES, tiers=tiers) == unbroken
    stages = [[s for s in chain.stages.values() if s.has_state] for chain in chains]
    assert max(sum(s.calls > s.interpreted for s in each) for each in stages) >= len(NAMES) - 2
