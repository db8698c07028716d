"""Each kind of native state through crashes and rescales, and from each tier to the other."""

from collections import Counter

import pytest

from support import histories
from support.histories import crashes, no_break, rescales, run_in
from support.tiers import native_chains

pytestmark = pytest.mark.thorough

NAMES = [
    *("reduce", "sum of rows", "value state", "reducing state", "event-time timers"),
    *("processing-time timers", "keyed co-map", "tumbling", "sliding", "sessions"),
    "processing-time tumbling",
]


def most_native_states(chains):
    stages = [[s for s in chain.stages.values() if s.has_state] for chain in chains]
    return max(sum(s.calls > s.interpreted for s in each) for each in stages)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return run_in(tmp_path_factory, no_break, names=NAMES, tiers=["off"])


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("history", "tiers"),
    [(crashes, ["always"]), (rescales, ["always", "off"]), (rescales, ["off", "always", "always"])],
    ids=["crashes", "native first", "interpreted first"],
)
def test_results_are_those_of_an_unbroken_run(tmp_path_factory, unbroken, history, tiers):
    with native_chains() as chains:
        assert run_in(tmp_path_factory, history, names=NAMES, tiers=tiers) == unbroken
    assert most_native_states(chains) >= len(NAMES) - 2


def every_change(run):
    run.start(1)
    run.commit_up_to(40)
    run.crash_at(65, "raise")
    for parallelism, count in [(3, 110), (2, 160), (1, 190)]:
        run.stop()
        run.start(parallelism)
        run.commit_up_to(count)
    return 4


def chains_through_every_change(tmp_path_factory, monkeypatch, names, backend="filesystem"):
    """The keys have one type, since each further one would have the operators compiled again."""
    records = [(str(key), *rest) for key, *rest in histories.RECORDS]
    monkeypatch.setattr(histories, "RECORDS", records)
    unbroken = run_in(tmp_path_factory, no_break, names=names, tiers=["off"])
    with native_chains() as chains:
        tiers = "always", "off", "always", "always"
        assert run_in(tmp_path_factory, every_change, backend, names, tiers) == unbroken
    return chains


@pytest.mark.parametrize("store", ["filesystem", "rocksdb-cramped"])
def test_values_timers_and_windows(tmp_path_factory, monkeypatch, store):
    chains = chains_through_every_change(tmp_path_factory, monkeypatch, NAMES, store)
    assert most_native_states(chains) >= len(NAMES) - 2


@pytest.mark.parametrize(
    "store", ["filesystem", pytest.param("rocksdb-cramped", marks=pytest.mark.exhaustive)]
)
def test_joins_and_map_state(tmp_path_factory, monkeypatch, store):
    names = "map state", "keyed co-process", "interval join", "window join", "co_group"
    chains = chains_through_every_change(tmp_path_factory, monkeypatch, names, store)
    native = Counter(
        stage.operator.context.name
        for chain in chains
        for stage in chain.stages.values()
        if stage.has_state and stage.calls > 10 * stage.interpreted + 10
    )
    assert len(native) == len(names)
    assert min(native.values()) >= 2
