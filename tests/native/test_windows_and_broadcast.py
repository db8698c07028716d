"""Count windows, calendar windows and broadcast state, on both tiers and through restarts."""

import random
import time
from datetime import timedelta, timezone

import pytest

from headrace.common import Duration, Types, WatermarkStrategy
from headrace.common.watermark_strategy import WatermarkGenerator
from headrace.datastream import (
    AggregateFunction,
    BroadcastProcessFunction,
    KeyedBroadcastProcessFunction,
    OutputTag,
    ProcessWindowFunction,
)
from headrace.datastream.connectors.base import Source
from headrace.datastream.state import MapStateDescriptor
from headrace.datastream.window import CalendarEventTimeWindows
from support import histories
from support.histories import no_break, run_in
from support.jobs import new_env
from support.stateful_cases import ANY, CASES
from support.tiers import Run, after_sampling, native_chains, uncompiled

HOUR = 3_600_000
MARCH_2024 = 1_709_251_200_000


def records(count=900):
    """They pass the change to summer time, and some are late."""
    chance = random.Random(0)
    hours = (n * 2 - chance.choice([0, 0, 5, 70]) for n in range(count))
    return [(chance.choice("abcde"), MARCH_2024 + hour * HOUR, n) for n, hour in enumerate(hours)]


class EveryFifthRecord(WatermarkGenerator):
    def on_event(self, event, timestamp, output):
        if event[2] % 5 == 0:
            output.emit_watermark(timestamp - 6 * HOUR)


class Numbers(AggregateFunction):
    def create_accumulator(self):
        return []

    def add(self, value, numbers):
        numbers.append(uncompiled(value[2]) if value[2] % 97 == 96 else value[2])
        return numbers

    def get_result(self, numbers):
        return numbers

    def merge(self, one, other):
        return one + other


class Describe(ProcessWindowFunction):
    def __init__(self, name_of):
        self.name_of = name_of

    def process(self, key, context, elements):
        if len(str(elements)) % 11 == 0:
            uncompiled(key)
        yield key, self.name_of(context.window()), list(elements)


def folds(name_of):
    return {
        "reduce": lambda each: each.reduce(lambda a, b: (a[0], b[1], a[2] + b[2])),
        "aggregate": lambda each: each.aggregate(Numbers(), Describe(name_of)),
        "process": lambda each: each.process(Describe(name_of)),
    }


def assert_mostly_native(run, name):
    stages = [each for each in run.stages if type(each).__name__ == name]
    assert run.error is None
    assert len(run.records) > 10
    assert sum(each.calls - each.interpreted for each in stages) > 500, run.verdicts


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("shape", "fold"),
    [
        ((5,), "reduce"),
        ((1,), "process"),
        ((7, 2), "aggregate"),
        ((4, 1), "process"),
        ((2, 5), "reduce"),
    ],
)
def test_count_windows(shape, fold):
    def build(stream):
        return folds(lambda window: window.id)[fold](
            stream.key_by(lambda r: r[0]).count_window(*shape)
        )

    assert_mostly_native(after_sampling(records(), build), "CountStage")


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("assigner", "fold"),
    [
        (CalendarEventTimeWindows.days("Europe/Berlin"), "aggregate"),
        (CalendarEventTimeWindows.weeks(timezone(timedelta(hours=-3.5)), 6), "reduce"),
        (CalendarEventTimeWindows.months("America/Havana"), "process"),
    ],
    ids=repr,
)
def test_calendar_windows(assigner, fold):
    marks = WatermarkStrategy.for_generator(EveryFifthRecord)

    def build(stream):
        stamped = stream.assign_timestamps_and_watermarks(
            marks.with_timestamp_assigner(lambda r, _: r[1])
        )
        windows = stamped.key_by(lambda r: r[0]).window(assigner)
        return folds(lambda window: (window.start, window.end))[fold](windows)

    assert_mostly_native(after_sampling(records(), build), "CalendarStage")


RULES = MapStateDescriptor("rules", ANY, ANY)


def rule(version):
    value = {
        "limit": version,
        "tags": ["a"] * (version % 3),
        **({"new": 1} if version > 60 else {}),
    }
    return version % 45, None if version % 7 == 0 else value


def rules_at(version):
    rules = {}
    for name, value in map(rule, range(version + 1) if version is not None else ()):
        rules.pop(name, None) if value is None else rules.update({name: value})
    return rules


VERSION = MapStateDescriptor("version", Types.STRING(), Types.INT())


class Rules:
    """The two inputs race, so each result says which version of the rules it has seen."""

    def process_broadcast_element(self, version, ctx):
        name, value = rule(version)
        state = ctx.get_broadcast_state(RULES)
        state.remove(name) if value is None else state.put(name, value)
        ctx.get_broadcast_state(VERSION).put("", version)


class LookUp(Rules, BroadcastProcessFunction):
    def process_element(self, n, ctx):
        rules = ctx.get_broadcast_state(MapStateDescriptor("rules", Types.INT(), Types.STRING()))
        found = rules.get(n % 50)
        answer = found and found["limit"], n % 7 in rules, rules.is_empty()
        yield n, ctx.get_broadcast_state(VERSION)[""], answer
        yield OutputTag("unread", Types.INT()), n

    @staticmethod
    def expected(n, rules):
        return rules[n % 50]["limit"] if n % 50 in rules else None, n % 7 in rules, not rules


class GoThrough(Rules, KeyedBroadcastProcessFunction):
    def process_element(self, n, ctx):
        answer = self.expected(n, ctx.get_broadcast_state(RULES))
        yield n, ctx.get_broadcast_state(VERSION).get(""), answer

    @staticmethod
    def expected(n, rules):
        return [name + each["limit"] + len(each["tags"]) for name, each in rules.items()], list(
            rules
        )


class Slices(Source):
    def read(self, split, position):
        for start in range(0, 2000, 50):
            time.sleep(0.002)
            yield list(range(start, start + 50)), None


@pytest.mark.thorough
@pytest.mark.parametrize("function", [LookUp, GoThrough])
def test_broadcast_state_that_changes_between_batches(function):
    env = new_env({"execution.native-tier": "always"})
    numbers = env.from_source(Slices(), WatermarkStrategy.no_watermarks(), "numbers")
    rules = numbers.filter(lambda n: n % 20 == 0).map(lambda n: n // 20).broadcast(RULES, VERSION)
    read = numbers.key_by(lambda n: n % 3) if function is GoThrough else numbers
    with native_chains() as chains:
        results = list(read.connect(rules).process(function()).execute_and_collect())
    models = {version: rules_at(version) for version in (None, *range(100))}
    assert sorted(n for n, _, _ in results) == list(range(2000))
    assert results == [(n, seen, function.expected(n, models[seen])) for n, seen, _ in results]
    assert len({seen for _, seen, _ in results}) > 2
    assert_mostly_native(Run(results, None, chains), "BroadcastStage")


def every_change(run):
    run.start(1)
    run.commit_up_to(40)
    run.crash_at(65, "raise")
    for parallelism, count in [(3, 110), (2, 160), (1, 190)]:
        run.stop()
        run.start(parallelism)
        run.commit_up_to(count)
    return 4


@pytest.mark.thorough
@pytest.mark.parametrize("backend", ["filesystem", "rocksdb-cramped"])
def test_results_are_those_of_an_unbroken_run(tmp_path_factory, monkeypatch, backend):
    def in_days(inputs):
        """The records' times are stretched, so that they cover many days."""
        marks = WatermarkStrategy.for_bounded_out_of_orderness(Duration.of_days(99))
        days = marks.with_timestamp_assigner(lambda r, _: MARCH_2024 + r[2] * 5 * HOUR)
        keyed = inputs.records.assign_timestamps_and_watermarks(days).key_by(lambda r: r[0])
        weeks = keyed.window(CalendarEventTimeWindows.weeks("Europe/Berlin"))
        return weeks.aggregate(Numbers(), Describe(lambda window: window.start)).map(repr)

    monkeypatch.setitem(CASES, "calendar", in_days)
    monkeypatch.setattr(histories, "RECORDS", [(str(k), *rest) for k, *rest in histories.RECORDS])
    names = ["calendar", "count", "sliding count", *(name for name in CASES if "broadcast" in name)]
    unbroken = run_in(tmp_path_factory, no_break, names=names, tiers=["off"])
    with native_chains() as chains:
        tiers = "always", "always", "off", "always"
        assert run_in(tmp_path_factory, every_change, backend, names, tiers) == unbroken
    stages = [each for chain in chains for each in chain.stages.values()]
    kinds = {type(each).__name__ for each in stages if each.calls > each.interpreted}
    assert kinds >= {"CalendarStage", "CountStage" if backend == "filesystem" else "CalendarStage"}
