"""The library's types in state, through a crash, rescales, and a change of tier at each."""

from collections import Counter, defaultdict, deque
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from headrace.datastream import KeyedProcessFunction
from headrace.datastream.state import MapStateDescriptor, ValueStateDescriptor
from support import histories
from support.histories import no_break, run_in
from support.stateful_cases import ANY, CASES
from support.tiers import native_chains

pytestmark = pytest.mark.thorough


class Profiles(KeyedProcessFunction):
    def open(self, runtime_context):
        self.profile = runtime_context.get_state(ValueStateDescriptor("profile", ANY))
        self.totals = runtime_context.get_map_state(MapStateDescriptor("totals", ANY, ANY))

    def process_element(self, record, ctx):
        n = record[2]
        profile = self.profile.value() or {
            "seen": set(),
            "counts": Counter(),
            "groups": defaultdict(list),
            "recent": deque(maxlen=4),
            "last": None,
        }
        profile["seen"].add(str(n % 37))
        profile["counts"][n % 23] += Decimal(n) / 7
        profile["groups"][n % 3].append(n)
        profile["recent"].append(n)
        before = profile["last"]
        profile["last"] = datetime.fromtimestamp(n * 10**6, ZoneInfo("Europe/Rome"))
        self.profile.update(profile)
        total = self.totals.get(n % 2) or {"sum": 0}
        total["sum"] += n
        self.totals.put(n % 2, total)
        collections = profile["counts"], profile["groups"], profile["recent"]
        yield n, repr((sorted(profile["seen"]), collections, before, total))


def every_change(run):
    run.start(1)
    run.commit_up_to(40)
    run.crash_at(65, "raise")
    for parallelism, count in [(3, 110), (2, 160), (1, 190)]:
        run.stop()
        run.start(parallelism)
        run.commit_up_to(count)
    return 4


@pytest.mark.parametrize("backend", ["filesystem", "rocksdb"])
def test_results_are_those_of_an_unbroken_run(tmp_path_factory, monkeypatch, backend):
    monkeypatch.setitem(CASES, "profiles", lambda inputs: inputs.keyed.process(Profiles()))
    records = [(str(key), *rest) for key, *rest in histories.RECORDS]
    monkeypatch.setattr(histories, "RECORDS", records)
    unbroken = run_in(tmp_path_factory, no_break, names=["profiles"], tiers=["off"])
    with native_chains() as chains:
        tiers = "always", "off", "always", "always"
        assert run_in(tmp_path_factory, every_change, backend, ["profiles"], tiers) == unbroken
    stages = [stage for chain in chains for stage in chain.stages.values() if stage.has_state]
    assert sum(stage.calls - stage.interpreted for stage in stages) > 0
