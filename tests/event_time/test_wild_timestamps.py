"""A timestamp far ahead of the clock moves the watermark only once the next records agree."""

import time
from collections import Counter

import pytest

from headrace.common import Time, WatermarkStrategy
from headrace.datastream import ProcessFunction, window
from headrace.datastream.connectors.base import Source
from support.jobs import collect, committed_lines, file_sink, new_env
from support.scripted import after_each_record
from support.tiers import run_on

MINUTE = 60_000
NOW = int(time.time() * 1000) // MINUTE * MINUTE - 600 * MINUTE
YEAR_2099 = 4_070_908_800_000
YEAR_9999 = 253_370_764_800_000
MINUTES = window.TumblingEventTimeWindows.of(Time.minutes(1))
BEGINNING = -(2**63)
MONOTONOUS = WatermarkStrategy.for_monotonous_timestamps().with_timestamp_assigner(
    lambda record, _: record[1]
)
EAGER = {"pipeline.auto-watermark-interval": "1 ms"}


class Slowly(Source):
    """Leaves time for a periodic watermark behind each block."""

    def __init__(self, *blocks):
        self.blocks = blocks

    def read(self, split, position):
        for block in self.blocks:
            yield [("a", each) for each in block], None
            for _ in range(3):  # each waits for the poll interval, which is longer
                yield [], None


class Watermarks(ProcessFunction):
    def process_element(self, value, ctx):
        yield ctx.timer_service().current_watermark()


def minutes(start, count):
    return [start + n * MINUTE for n in range(count)]


def watermarks_before_each(times, settings=None):
    records = [("a", each) for each in times]
    stream = new_env(settings).from_collection(records)
    return collect(
        stream.assign_timestamps_and_watermarks(after_each_record()).process(Watermarks())
    )


def counts(env, source):
    events = env.from_source(source, MONOTONOUS, "events")
    ones = events.map(lambda record: (record[1] // 60_000 * 60_000, 1))
    return (
        ones.key_by(lambda pair: pair[0]).window(MINUTES).reduce(lambda a, b: (a[0], a[1] + b[1]))
    )


@pytest.mark.parametrize("tier", ["off", "always"])
def test_the_records_behind_wild_ones_are_not_late(tier, diagnostics):
    sane = minutes(NOW, 300)
    blocks = (
        [YEAR_2099],  # before any other
        sane[:100],
        [YEAR_2099],  # alone in its batch
        [*sane[100:150], YEAR_9999, *sane[150:200], *[YEAR_2099] * 19],
        sane[200:],
    )
    run = run_on(tier, lambda env: counts(env, Slowly(*blocks)), EAGER)

    expected = [*((each, 1) for each in sane), (YEAR_2099, 21), (YEAR_9999, 1)]
    assert [text for text, _ in run.records] == [f"tuple({t}, {n})" for t, n in expected]
    assert f"dated {YEAR_2099} (2099-01-01 00:00:00 UTC), far ahead" in diagnostics.text
    assert f"tuple ('a', {YEAR_2099})" in diagnostics.text
    assert "kept 22 records far ahead of the clock" in diagnostics.text
    assert "late" not in diagnostics.text
    if tier == "always":
        stamping = run.stages[0]
        assert not stamping.deoptimised and stamping.interpreted < 30 < stamping.calls


@pytest.mark.parametrize("tier", ["off", "always"])
def test_data_that_lies_in_the_future_moves_the_watermark(tier, diagnostics):
    times = minutes(YEAR_2099, 100)
    source = Slowly(times[:50], [YEAR_9999], times[50:], [times[0]])
    run = run_on(tier, lambda env: counts(env, source), EAGER)

    assert [text for text, _ in run.records] == [f"tuple({t}, 1)" for t in [*times, YEAR_9999]]
    assert "dropped 1 late record" in diagnostics.text
    assert "kept 1 record far ahead" in diagnostics.text


def test_a_generator_gets_the_records_in_the_future_once_they_agree():
    days = [YEAR_2099 + n * 1440 * MINUTE for n in range(5)]
    assert watermarks_before_each(days) == [BEGINNING] * 3 + [days[2] - 1, days[3] - 1]


def test_a_jump_needs_twenty_records():
    later = minutes(YEAR_2099, 21)
    assert watermarks_before_each([NOW, *later])[1:] == [NOW - 1] * 20 + [later[19] - 1]


def test_of_records_that_disagree_the_lowest_is_believed():
    seen = watermarks_before_each([YEAR_9999, YEAR_2099, YEAR_9999, YEAR_2099 + 1, YEAR_2099 + 2])
    assert seen[-1] == YEAR_2099


def test_the_limit_can_be_set_or_turned_off():
    ahead = int(time.time() * 1000) + 120 * MINUTE
    key = "pipeline.watermark-future-limit"
    assert watermarks_before_each([NOW, ahead, NOW])[-1] == NOW - 1
    assert watermarks_before_each([NOW, ahead, NOW], {key: "3 h"})[-1] == ahead - 1
    assert watermarks_before_each([NOW, YEAR_9999, NOW], {key: "0"})[-1] == YEAR_9999 - 1


class OneRecordEach(Source):
    def __init__(self, times):
        self.times = times

    def list_splits(self, parallelism):
        return [str(n) for n in range(len(self.times))]

    def is_bounded(self):
        return False

    def has_finite_splits(self):
        return True

    def read(self, split, position):
        yield [("a", self.times[int(split)])], 1


def test_splits_of_one_record_can_agree():
    env = new_env(EAGER)
    with counts(env, OneRecordEach(minutes(YEAR_2099, 3))).execute_and_collect() as results:
        assert [next(results), next(results)] == [(YEAR_2099, 1), (YEAR_2099 + MINUTE, 1)]


def test_a_wild_record_is_not_shown_if_records_are_hidden(diagnostics):
    env = new_env({"execution.errors.hide-records": True})
    stream = env.from_source(Slowly([NOW, YEAR_2099]), MONOTONOUS, "events")
    assert len(collect(stream)) == 2
    assert "far ahead of the clock" in diagnostics.text and "('a'" not in diagnostics.text


# Across runs

UNGUARDED = {"pipeline.watermark-future-limit": 0}
RESET = {"execution.state-recovery.reset-watermarks": True}


class Topic(Source):
    def __init__(self, times):
        self.times = times

    def is_bounded(self):
        return False

    def read(self, split, position):
        yield [("a", each) for each in self.times[position or 0 :]], len(self.times)
        while True:
            yield [], len(self.times)


class Runs:
    """Each is a catch-up run over some more times, and returns the windows that it has fired."""

    def __init__(self, folder):
        self.folder, self.times = folder, []

    def __call__(self, times, settings=None, parallelism=1):
        self.times += times
        before = committed_lines(self.folder / "out")
        fixed = {"execution.checkpointing.dir": self.folder, "execution.catch-up": True}
        env = new_env(fixed | (settings or {}), parallelism)
        counts(env, Topic(self.times)).map(lambda pair: f"{pair[0]} {pair[1]}").sink_to(
            file_sink(self.folder / "out")
        )
        env.execute("job")
        new = Counter(committed_lines(self.folder / "out")) - Counter(before)
        return sorted(tuple(map(int, line.split())) for line in new.elements())


@pytest.fixture
def run(tmp_path):
    return Runs(tmp_path)


@pytest.mark.parametrize("parallelism", [1, pytest.param(2, marks=pytest.mark.thorough)])
def test_a_wild_record_at_the_end_of_a_run_spoils_nothing_in_the_next(run, parallelism):
    assert run([NOW, YEAR_2099]) == []
    assert run([YEAR_2099] * 5, parallelism=parallelism) == []
    assert run(minutes(NOW, 3)) == [(NOW, 2), (NOW + MINUTE, 1)]


def test_records_in_the_future_agree_across_runs(run):
    fired = [run([each]) for each in minutes(YEAR_2099, 22)]
    assert [pair for each in fired for pair in each] == [(t, 1) for t in minutes(YEAR_2099, 21)]


@pytest.mark.parametrize("tier", ["off", "always"])
def test_a_spoilt_watermark_is_named_at_the_start_and_can_be_reset(run, tier, diagnostics):
    tier = {"execution.native-tier": tier}
    assert run([NOW, YEAR_2099], UNGUARDED | tier) == [(NOW, 1)]
    assert run(minutes(NOW + MINUTE, 2), tier) == []
    assert "far ahead of the clock, so records with earlier times are late" in diagnostics.text
    assert run(minutes(NOW + 3 * MINUTE, 2), RESET | tier) == [(NOW + 3 * MINUTE, 1)]

    # The flag stays in the command. A late record must not reopen its committed window.
    assert run([NOW + 3 * MINUTE, NOW + 5 * MINUTE], RESET | tier) == [(NOW + 4 * MINUTE, 1)]
    assert "has reset the watermarks already" in diagnostics.text


def test_a_watermark_that_is_spoilt_in_the_past_can_be_reset_too(run):
    assert run([0, NOW]) == [(0, 1)]
    assert run(minutes(MINUTE, 2), RESET) == [(MINUTE, 1)]
