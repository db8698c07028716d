"""Generated programs give the same results on both tiers. See `support.differential`."""

import pytest

from support.differential import Tally, compare_functions, compare_pipeline


def _first_seeds(quick, *thorough):
    seeds = [quick, *(pytest.param(each, marks=pytest.mark.thorough) for each in thorough)]
    return pytest.mark.parametrize("first_seed", seeds)


def _tally(compare, seeds):
    tally = Tally()
    for seed in seeds:
        compare(seed, tally)
    assert not tally.differences, "\n\n".join(tally.differences)
    return tally


@_first_seeds(3, 7, 11)
def test_generated_functions(first_seed):
    tally = _tally(compare_functions, range(first_seed, first_seed + 4))
    assert tally.native > 0.55 * tally.calls, tally.refusals.most_common(5)
    assert tally.errors < 0.45 * tally.cases


@_first_seeds(0, 100, 200)
def test_generated_pipelines(first_seed):
    seeds = range(first_seed, first_seed + (100 if first_seed else 16))
    tally = _tally(compare_pipeline, seeds)
    assert tally.native > 0.2 * tally.calls, tally.refusals.most_common(5)
    assert len(tally.failures) < 0.1 * len(seeds)
