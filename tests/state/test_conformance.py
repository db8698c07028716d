"""The keyed store does the same on each pair of backend and tier, and a savepoint fits them all."""

import re
import sys
from collections import defaultdict
from pathlib import Path
from types import ModuleType

import pytest

from headrace._engine.native import planning
from headrace.common import Duration, Time, WatermarkStrategy
from headrace.datastream import ProcessJoinFunction, ProcessWindowFunction, window
from headrace.datastream.connectors.base import Sink, SinkWriter, Source
from support import store_model
from support.backends import settings_of
from support.controls import set_clock
from support.jobs import new_env, wait_until
from support.native_events import KEYS, events, timed
from support.tiers import described, native_chains, run_on, uncompiled

pytestmark = pytest.mark.usefixtures("manual_clock", "own_run_folder")

BACKENDS = "filesystem", "rocksdb", "rocksdb-cramped"
PAIRS = [(backend, tier) for backend in BACKENDS for tier in ("off", "always")]
RULES = {
    "for ever": None,
    "ttl": (False, False),
    "ttl renewed by reads": (True, False),
    "ttl shown once": (False, True),
    "ttl renewed and shown": (True, True),
}

EMITTED = defaultdict(list)
IDLE = []


def cases(names, pairs, quick):
    """Each name on each pair. The interpreter's are all quick, as are those listed."""
    return [
        pytest.param(
            name,
            backend,
            tier,
            marks=[] if tier == "off" or (name, backend) in quick else [pytest.mark.thorough],
        )
        for name in names
        for backend, tier in pairs
    ]


class Scripted(Source):
    """Sets the clock for each batch. With `until`, it stays idle once it has sent so many."""

    def __init__(self, batches, until):
        self.batches, self.until = batches, until

    def is_bounded(self):
        return not self.until

    def read(self, split, position):
        for number in range(position or 0, self.until or len(self.batches)):
            clock, calls = self.batches[number]
            set_clock(clock)
            yield calls, number + 1
            yield [], number + 1
        while self.until:
            IDLE.append(True)
            yield [], self.until


class ByKey(Sink, SinkWriter):
    def create_writer(self, context):
        return self

    def write(self, record, timestamp):
        EMITTED[record[0]].append(record[1])


def obeying(batches, rules, backend, tier, until=None, savepoint=None):
    settings = settings_of(backend) | {"execution.native-tier": tier}
    env = new_env(settings | ({"execution.state-recovery.path": savepoint} if savepoint else {}))
    strategy = WatermarkStrategy.for_generator(store_model.WhenTold)
    strategy = strategy.with_timestamp_assigner(lambda call, _: 0)
    calls = env.from_source(Scripted(batches, until), strategy, "script")
    calls.key_by(lambda call: call[0]).process(store_model.Obedient(rules)).sink_to(ByKey())
    return env


def assert_ran_as_asked(chains, tier):
    """A compiled pair has made most calls in native code, and some in side exits."""
    stages = [each for chain in chains for each in chain.stages.values() if each.has_state]
    assert bool(stages) == (tier == "always")
    if stages:
        assert 0 < sum(s.interpreted for s in stages) < sum(s.calls for s in stages) / 2
        assert not stages[-1].deoptimised


@pytest.fixture(autouse=True)
def _nothing_emitted():
    EMITTED.clear()
    IDLE.clear()


@pytest.mark.parametrize(("rules", "backend", "tier"), cases(RULES, PAIRS, [("ttl", "filesystem")]))
def test_each_kind_of_state_and_timers_act_as_the_model(rules, backend, tier):
    batches = store_model.script(seed=len(rules))
    with native_chains() as chains:
        obeying(batches, RULES[rules], backend, tier).execute("conformance")
    assert store_model.expected(batches, RULES[rules]) == EMITTED
    assert_ran_as_asked(chains, tier)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "rules", [pytest.param("for ever", marks=pytest.mark.exhaustive), "ttl renewed and shown"]
)
def test_state_and_its_age_pass_from_each_pair_to_the_next(tmp_path, rules):
    route = [*PAIRS[1::2], *PAIRS[::2], PAIRS[1]]
    batches, savepoint = store_model.script(seed=1, batches=6 * (len(route) + 1)), None
    for leg, pair in enumerate(route, start=1):
        IDLE.clear()
        job = obeying(batches, RULES[rules], *pair, 6 * leg, savepoint).execute_async("leg")
        wait_until(lambda: IDLE)
        savepoint = job.stop_with_savepoint(False, str(tmp_path)).result()
    obeying(batches, RULES[rules], *PAIRS[3], None, savepoint).execute("leg")
    assert store_model.expected(batches, RULES[rules]) == EMITTED


# Windows and joins, whose entries have a namespace


def added(a, b):
    return a[0], a[1] + (uncompiled(b[1]) if b[1] % 9 == 0 else b[1]), b[2]


def key_of(event):
    return uncompiled(event[0]) if event[1] % 9 == 0 else event[0]


class Amounts(ProcessWindowFunction):
    def process(self, key, context, elements):
        yield key, context.window().start, [each[1] for each in elements]


class Pairs(ProcessJoinFunction):
    def process_element(self, left, right, ctx):
        yield left, right[1]


def ms(count):
    return Time.milliseconds(count)


SLIDING = window.SlidingEventTimeWindows.of(ms(300), ms(100))
SESSIONS = window.EventTimeSessionWindows.with_gap(ms(40))
NAMESPACES = {
    "panes": lambda keyed: keyed.window(SLIDING).reduce(added),
    "late panes of records": lambda keyed: (
        keyed.window(SLIDING).allowed_lateness(30).process(Amounts())
    ),
    "sessions": lambda keyed: keyed.window(SESSIONS).reduce(added),
    "sessions of records": lambda keyed: keyed.window(SESSIONS).process(Amounts()),
    "interval join": lambda keyed: (
        keyed.interval_join(keyed)
        .between(Duration.of_millis(0), Duration.of_millis(30))
        .process(Pairs())
    ),
}


@pytest.mark.parametrize(("name", "backend", "tier"), cases(NAMESPACES, PAIRS[1:], []))
def test_windows_and_joins_give_what_the_interpreter_gives_on_the_heap(name, backend, tier):
    def build(env):
        keyed = timed(env, events(5, 500, 4, KEYS["str"])).key_by(key_of)
        return NAMESPACES[name](keyed)

    expected, run = run_on("off", build), run_on(tier, build, settings_of(backend))
    assert (run.error, sorted(run.records)) == (None, sorted(expected.records))
    assert len(run.records) > 50
    native_calls = sum(each.calls - each.interpreted for each in run.stages if each.has_state)
    assert (native_calls > 200) == (tier == "always")


# An operator that the store has never heard of


@pytest.mark.thorough
@pytest.mark.parametrize(("backend", "tier"), PAIRS[1::2])
def test_the_recipe_for_an_operator_and_its_stage_needs_no_translation_code(
    monkeypatch, backend, tier
):
    recipes, module = (
        (Path(__file__).parents[2] / "CONTRIBUTING.md").read_text(),
        ModuleType("recipe"),
    )
    monkeypatch.setitem(sys.modules, "recipe", module)
    for code in re.findall(
        r'```python\n("""The first record of each key.*?)```', recipes, re.DOTALL
    ):
        exec(code, vars(module))
    monkeypatch.setitem(planning._STAGES, module.DistinctOperator, module.DistinctStage)
    records = [(n * n % 1009, n) for n in range(3000)]

    def build(env):
        keyed = env.from_collection(records).key_by(key_of)
        return keyed._then_alike("Distinct", module.DistinctOperator(), keyed=True)

    run = run_on(tier, build, settings_of(backend))
    assert [text for text, _ in run.records] == [described(each) for each in records[:505]]
    assert_ran_as_asked(run.chains, tier)
