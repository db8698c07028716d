"""Compiling is bounded, and a compiled call may be as long and as large as it likes."""

import math
import random

import pytest

from headrace._engine.effects import analysis
from headrace._engine.native.backend import budget, machine
from headrace._engine.native.compiler.assumptions import Assumptions
from support.tiers import on_both_tiers, run_on, wholly_native

TOO_LONG = "is interpreted: it would take too long to compile"


def mixed_rows():
    chance = random.Random(1)
    return [tuple(chance.choice([1, 2.5]) for _ in range(12)) for _ in range(100)]


def length(vector):
    return math.hypot(*vector)


def unrolled(row):
    """All is constant, so this needs no instructions, but it has 8**8 rounds to unroll."""
    if row[0] < 0:
        eight = range(8)
        pairs = [(a, b) for a in eight for b in eight]
        for _ in pairs:
            for _ in pairs:
                for _ in pairs:
                    for _ in pairs:
                        pass
    return row[0]


@pytest.mark.parametrize("function", [length, pytest.param(unrolled, marks=pytest.mark.thorough)])
def test_an_operator_past_its_budget_is_interpreted_and_its_neighbour_is_not(monkeypatch, function):
    budgets, make = [], budget.Budget.__init__
    monkeypatch.setattr(budget.Budget, "__init__", lambda b: (budgets.append(b), make(b))[1])

    def build(env):
        return env.from_collection(mixed_rows()).map(function).name("big").map(lambda x: x * 2)

    run = on_both_tiers(build)
    assert run.verdicts[1].startswith(f"big {TOO_LONG}, since it has too much code")
    assert run.verdicts[2] == "Map is native"
    assert sum(each.spent for each in budgets) < 1.1 * budget.OPERATOR_STEPS  # in all plans


def test_planning_does_not_grow_with_a_collection(monkeypatch):
    def looks(count):
        seen = []
        monkeypatch.setattr(analysis, "user_code_in", lambda *a: (seen.append(a), walk(*a))[1])
        wholly_native(lambda env: env.from_collection([(1, 2)] * count).map(lambda v: v[0]))
        return len(seen)

    walk = analysis.user_code_in
    assert 0 < looks(10) == looks(500)


def test_a_chain_has_a_budget_for_all_its_operators(monkeypatch):
    def build(env):
        stream = env.from_collection(range(50))
        for _ in range(12):
            stream = stream.map(lambda n: n * 3 % 101)
        return stream

    monkeypatch.setattr(budget, "CHAIN_STEPS", 500)
    verdicts = on_both_tiers(build).verdicts
    assert verdicts[1] == "Map is native"
    assert f"Map {TOO_LONG}, after the operators before it in its chain" in verdicts


@pytest.mark.thorough
def test_explain_gives_the_reason(shell):
    (shell.folder / "job.py").write_text(f"""
import math
from headrace.datastream import StreamExecutionEnvironment
env = StreamExecutionEnvironment.get_execution_environment()
env.from_collection({mixed_rows()}).map(lambda v: math.hypot(*v)).name("big").print()
env.execute()
""")
    out = shell.headrace("explain", "job.py").ends().out
    assert "big: interpreted: it would take too long to compile" in out


def test_a_large_kernel_is_not_optimised_and_gives_the_same(monkeypatch):
    def build(env):
        words = env.from_collection(range(300)).map(lambda n: (n % 7, f"{n / 3:.2f}".split(".")))
        return words.key_by(lambda pair: pair[0]).reduce(lambda a, b: (a[0], a[1][-3:] + b[1]))

    levels, translate = [], machine._translate
    monkeypatch.setattr(machine, "_translate", lambda *a: (levels.append(a[2]), translate(*a))[1])
    monkeypatch.setattr(machine, "_MAX_OPTIMISED_LINES", 100)
    wholly_native(build)
    assert 0 in levels


ROUNDS = 5_000_000


def long_loop(n):
    for number in range(ROUNDS):
        n += number & 1
    return n


def test_a_long_loop_stays_native():
    run = run_on("always", lambda env: env.from_collection([1, 2]).map(long_loop))
    assert [int(text) for text, _ in run.records] == [1 + ROUNDS // 2, 2 + ROUNDS // 2]
    assert run.native_calls == 2


def test_a_long_loop_pauses_so_that_a_signal_can_end_it(monkeypatch):
    def interrupted(self):
        checks.append(self)
        if len(checks) == 3:  # the first is before the batch
            raise TimeoutError("as a signal's handler would")
        return True

    checks = []
    monkeypatch.setattr(Assumptions, "hold", interrupted)
    run = run_on("always", lambda env: env.from_collection([1]).map(long_loop))
    assert "as a signal's handler would" in run.error
    assert not run.records


def test_a_call_that_needs_much_memory_stays_native():
    def build(env):
        return env.from_collection([300_000]).map(lambda n: len([(k, k) for k in range(n)]))

    assert wholly_native(build).native_calls == 1
