"""A chain compiles by the time that it spends. The times here are made up, and never measured."""

import logging
from types import SimpleNamespace

import pytest

from headrace._engine.core.elements import Batch
from headrace._engine.core.settings import Settings
from headrace._engine.native import tier
from headrace._engine.native.chain import NativeChain
from headrace._engine.worker import tiering
from headrace._engine.worker.tiering import Tiering
from headrace.common import WatermarkStrategy
from headrace.datastream import KeyedStream
from headrace.datastream.connectors.base import Source
from support.tiers import run_on, uncompiled


def seconds_until_compiling(monkeypatch, steps, progress=None, batch_size=1):
    """Each step is its records, its processor time, and the pause after it. None for never."""
    now = 0.0
    monkeypatch.setattr(tiering, "time", SimpleNamespace(monotonic=lambda: now))
    chooser = Tiering([], SimpleNamespace(settings=Settings()))
    chooser.progress = lambda: progress
    assert chooser.chain_for("plain", Batch([0] * batch_size), 0) == "plain"
    for records, seconds, pause in steps:
        now += seconds
        chooser.count(records, seconds, seconds)
        if chooser._has_enough_work():
            return now
        now += pause
    return None


@pytest.mark.parametrize(
    "step",
    [(4000, 0.004, 0), (26, 0.004, 0), (4, 0.004, 0), (1, 0.05, 0), (1, 0.0008, 0.001)],
    ids=["1 µs", "150 µs", "1 ms", "50 ms", "one at a time"],
)
def test_a_busy_chain_compiles_however_slow_its_records_are(monkeypatch, step):
    assert seconds_until_compiling(monkeypatch, [step] * 2000) < 2


def test_a_record_that_takes_several_steps_counts_them_all(monkeypatch):
    assert seconds_until_compiling(monkeypatch, ([(0, 0.004, 0)] * 9 + [(1, 0, 0)]) * 50) < 1


@pytest.mark.parametrize(("progress", "batch_size"), [((0.01, 1), 1), (None, 1000)])
def test_slow_records_compile_sooner_if_many_are_known_to_be_left(
    monkeypatch, progress, batch_size
):
    assert seconds_until_compiling(monkeypatch, [(1, 0.05, 0)] * 9, progress, batch_size) <= 0.1


@pytest.mark.parametrize(
    "steps",
    [
        [(4, 0.004, 0)] * 50,
        [(1, 5, 0)] + [(100, 0.001, 0)] * 50,
        [(4, 0.00025, 0.004)] * 20_000,
        [(1, 0.002, 0.5)] * 20_000,
        [(200, 0.001, 1)] * 20_000,
    ],
    ids=["small", "one slow import", "quick trickle", "slow trickle", "trickle in batches"],
)
def test_small_jobs_and_trickles_never_compile(monkeypatch, steps):
    assert seconds_until_compiling(monkeypatch, steps) is None


def test_a_long_idle_spell_does_not_delay_a_backlog(monkeypatch):
    steps = [(1, 0.002, 3600)] + [(4, 0.004, 0)] * 200
    assert seconds_until_compiling(monkeypatch, steps) < 3601


class OneByOne(Source):
    """It does not tell how much is left."""

    def read(self, split, position):
        for n in range(200):
            yield [n], n


def one_by_one(env):
    return env.from_source(OneByOne(), WatermarkStrategy.no_watermarks(), "numbers")


def checksum(n):
    for number in range(30):
        n = (n * 31 + number) % 1_000_003
    return n


@pytest.fixture
def slow_records(monkeypatch):
    """Each record seems to take 50 ms in the interpreter, and 1 ms where any stage is native."""
    count = Tiering.count

    def pretend(self, records, *_):
        is_native = self._tier and getattr(self._tier.chain, "stages", None)
        seconds = records * (0.001 if is_native else 0.05)
        count(self, records, seconds, seconds)

    monkeypatch.setattr(Tiering, "count", pretend)
    monkeypatch.setattr(tiering, "_TRICKLE_LOAD", 0)
    return {"python.fn-execution.bundle.size": 1}


@pytest.mark.parametrize(
    "numbers",
    [
        lambda env: env.from_collection(range(200)),
        one_by_one,
        lambda env: one_by_one(env).key_by(lambda n: n % 5),
    ],
    ids=["bounded", "of unknown length", "behind a shuffle"],
)
def test_a_few_slow_records_are_enough_to_sample_and_compile(slow_records, numbers):
    def summed(stream):
        mapped = stream.map(checksum).name("sum")
        return mapped.start_new_chain() if isinstance(stream, KeyedStream) else mapped

    run = run_on("auto", lambda env: summed(numbers(env)), slow_records)
    assert [int(text) for text, _ in run.records] == [checksum(n) for n in range(200)]
    stages = [each for each in run.stages if hasattr(each, "link")]
    assert sum(each.calls for each in stages if each.operator.context.name == "sum") >= 180


def test_a_slow_operator_that_had_no_samples_gets_a_new_plan(slow_records):
    def build(env):
        later = one_by_one(env).filter(lambda n: uncompiled(n) >= 50)
        return later.map(checksum).name("sum")

    run = run_on("auto", build, slow_records)
    assert len(run.records) == 150
    assert run.native_calls >= 130


def test_a_calm_start_saves_up_only_so_many_side_exits():
    stage = SimpleNamespace(has_state=True, calls=10**9, interpreted=0, conversion_cost=0)
    allowance = tier._SideExitAllowance(stage, 1e-6)
    assert not allowance.is_spent()
    stage.calls, stage.interpreted = 10**9 + 60_000, 60_000
    assert allowance.is_spent()


@pytest.mark.parametrize(("pace", "is_spent"), [(1e-6, True), (1e-3, False)])
def test_slow_calls_may_exit_more_often(pace, is_spent):
    stage = SimpleNamespace(has_state=False, calls=10_000, interpreted=5_000, conversion_cost=0)
    assert tier._SideExitAllowance(stage, pace).is_spent() == is_spent


@pytest.mark.parametrize(("instructions", "plans"), [(10**9, 3), (1, 1)])
def test_planning_anew_ends_and_sooner_for_large_plans(monkeypatch, instructions, plans):
    logged = []
    monkeypatch.setattr(logging.getLogger("headrace"), "debug", lambda *a: logged.append(a))
    monkeypatch.setattr(tier, "_MAX_PLANS", 3)
    monkeypatch.setattr(tier, "_INSTRUCTIONS_PER_PLAN", instructions)
    monkeypatch.setattr(tier.Tier, "_needs_new_plan", lambda self, chain: True)
    run = run_on("always", lambda env: one_by_one(env).map(checksum))
    assert len(run.records) == 200
    assert [type(each) for each in run.chains] == [NativeChain] * plans
    assert any(tier._TOO_MANY_PLANS in line for line in logged)
