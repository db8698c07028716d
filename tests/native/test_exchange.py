"""Rows between workers: each goes where the interpreter would send it, and arrives whole."""

from dataclasses import dataclass

import pytest

from headrace.common import Row, Types
from headrace.datastream import MapFunction
from support.jobs import collect, new_env


@dataclass
class Reading:
    place: str
    values: list


class WithSubtask(MapFunction):
    def open(self, runtime_context):
        self.subtask = runtime_context.get_index_of_this_subtask()

    def map(self, value):
        return self.subtask, value


def varied(n):
    text = "é" * (n % 5) + str(n)
    return n, text, Reading(text, [n / 3] * (n % 4)), {"b": text.encode(), "r": Row(a=n)}


KEYS = {
    "int": lambda r: r[0] * 7919 - 10**6,
    "big": lambda r: r[0] << r[0] % 60,
    "str": lambda r: r[1],
    "tuple": lambda r: (r[0] % 3 == 0, (r[3]["b"], None if r[0] % 2 else -r[0])),
}
WAYS = {
    **{f"by {name}": lambda s, key=key: s.key_by(key) for name, key in KEYS.items()},
    "rebalance": lambda s: s.rebalance(),
    "broadcast": lambda s: s.broadcast(),
    "global": lambda s: s.global_(),
}


@pytest.fixture(scope="module")
def arrivals():
    def run(tier):
        env = new_env({"execution.native-tier": tier}, 3)
        records = env.from_collection(range(3000), Types.LONG()).map(varied).set_parallelism(1)
        branches = [
            way(records).map(WithSubtask()).map(lambda each, name=name: (name, repr(each)))
            for name, way in WAYS.items()
        ]
        return sorted(collect(branches[0].union(*branches[1:])))

    return {tier: run(tier) for tier in ("off", "always")}


@pytest.mark.parametrize("way", [each for each in WAYS if each != "rebalance"])
def test_records_reach_the_same_subtasks(arrivals, way):
    expected, native = ([r for name, r in arrivals[t] if name == way] for t in ("off", "always"))
    assert len(expected) >= 3000
    assert native == expected


def test_rebalanced_records_are_spread_evenly(arrivals):
    records = [r for name, r in arrivals["always"] if name == "rebalance"]
    assert sorted(r[4:-1] for r in records) == sorted(repr(varied(n)) for n in range(3000))
    assert all(900 < sum(r[1] == subtask for r in records) < 1100 for subtask in "012")
