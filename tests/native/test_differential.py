"""Generated programs give the same results on both tiers. See `support.differential`."""

import pytest

from support.differential import Tally, compare


@pytest.mark.parametrize(
    "first_seed", [0, *(pytest.param(seed, marks=pytest.mark.thorough) for seed in (4, 8))]
)
def test_generated_programs(first_seed):
    tally = Tally()
    for seed in range(first_seed, first_seed + 4):
        compare(seed, tally)
    assert not tally.differences, "\n\n".join(tally.differences)
    assert tally.native > 0.55 * tally.cases, tally.refusals.most_common(5)
    assert tally.errors < 0.45 * tally.cases
