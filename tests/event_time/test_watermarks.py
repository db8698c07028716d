"""Where timestamps and watermarks come from: strategies, generators and ingestion time."""

import time

import pytest

from headrace._engine.operators import assigner
from headrace.common import Duration, Time, WatermarkStrategy
from headrace.common.watermark_strategy import WatermarkGenerator
from headrace.datastream import ProcessFunction, TimeCharacteristic, window
from headrace.datastream.connectors.base import Source
from headrace.errors import JobExecutionError
from support.controls import set_clock
from support.jobs import collect, new_env
from support.scripted import (
    QUICK_CHECKPOINTS,
    Feed,
    Ledger,
    Listed,
    WithTimestamp,
    after_each_record,
    first_field,
    timed,
)

NONE = WatermarkStrategy.no_watermarks()
MONOTONOUS = WatermarkStrategy.for_monotonous_timestamps()
TENS = window.TumblingEventTimeWindows.of(Time.milliseconds(10))
BEGINNING = -(2**63)


def by_second_field(strategy):
    return strategy.with_timestamp_assigner(lambda record, _: record[1])


def windows_of(stream):
    """`(start, times)` of each window."""
    return stream.key_by(lambda _: 0).window(TENS).process(Listed()).map(lambda r: (r[1], r[3]))


class Watermarks(ProcessFunction):
    def process_element(self, value, ctx):
        yield ctx.timer_service().current_watermark()


class OnMarks(WatermarkGenerator):
    def on_event(self, event, event_timestamp, output):
        if event[0] == "mark":
            output.emit_watermark(event_timestamp)


def test_a_generators_watermark_follows_its_record_and_never_goes_back():
    records = [("data", 9), ("mark", 5), ("data", 9), ("mark", 3), ("mark", 8), ("data", 9)]
    strategy = by_second_field(WatermarkStrategy.for_generator(OnMarks))
    stream = new_env().from_collection(records).assign_timestamps_and_watermarks(strategy)
    assert collect(stream.process(Watermarks())) == [BEGINNING, BEGINNING, 5, 5, 5, 8]


def test_a_later_strategy_replaces_the_watermarks_and_sees_the_timestamps():
    later = WatermarkStrategy.for_generator(OnMarks).with_timestamp_assigner(lambda _, t: t + 100)
    stream = timed(new_env(), [("data", 500), ("mark", 1), ("data", 2)])
    restamped = stream.assign_timestamps_and_watermarks(later)
    assert collect(restamped.process(Watermarks())) == [BEGINNING, BEGINNING, 101]


class Periodic(WatermarkGenerator):
    """Goes idle on a record that says so."""

    highest = 0

    def on_event(self, event, event_timestamp, output):
        self.highest = event_timestamp
        if event[0] == "rest":
            output.mark_idle()

    def on_periodic_emit(self, output):
        if self.highest > 5:
            output.emit_watermark(self.highest)


def test_each_split_has_a_generator_which_emits_periodically_and_may_go_idle(tmp_path, start):
    splits = {"busy": [("data", 1), ("data", 25)], "resting": [("rest", 2)]}
    feed, ledger = Feed(tmp_path / "in", splits, bounded=False), Ledger(tmp_path / "out")
    feed.release(2)
    env = new_env({**QUICK_CHECKPOINTS, "pipeline.auto-watermark-interval": "5 ms"})
    strategy = by_second_field(WatermarkStrategy.for_generator(Periodic))
    windows_of(env.from_source(feed, strategy, "in")).sink_to(ledger)
    ledger.wait_for(lambda results: results == [(0, [1, 2])], start(env))


@pytest.mark.parametrize("interval", [None, "1 h"])
def test_many_records_bring_a_watermark_forward_unless_the_interval_is_set(monkeypatch, interval):
    monkeypatch.setattr(assigner, "_MANY_RECORDS", 500)
    monkeypatch.setattr(assigner, "_SOONEST", 0)
    settings = {"pipeline.auto-watermark-interval": interval} if interval else {}
    env = new_env({**settings, "python.fn-execution.bundle.size": "100"})
    strategy = MONOTONOUS.with_timestamp_assigner(lambda number, _: number)
    numbers = env.from_collection(range(10_000)).assign_timestamps_and_watermarks(strategy)

    seen = set(collect(numbers.process(Watermarks())))

    assert seen == {BEGINNING} if interval else len(seen) >= 15


class Overlapping(Source):
    """Both splits have the times 0, 10 and 20, and the second starts when the first has ended."""

    def list_splits(self, parallelism):
        return ["one", "two"]

    def read(self, split, position):
        if position is None:
            yield [(split, at) for at in (0, 10, 20)], "end"


@pytest.mark.parametrize("place", ["source", "behind a map", "in another chain"])
def test_a_split_that_waits_holds_the_watermark_back(place):
    env, strategy = new_env(), after_each_record()
    stream = env.from_source(Overlapping(), strategy if place == "source" else NONE, "in")
    if place != "source":
        stream = stream.map(tuple).assign_timestamps_and_watermarks(strategy)
    if place == "in another chain":
        stream.start_new_chain()
    assert collect(windows_of(stream)) == [(at, [at, at]) for at in (0, 10, 20)]


def test_behind_a_repartitioning_the_splits_share_a_watermark_and_drops_are_reported(diagnostics):
    stream = new_env().from_source(Overlapping(), NONE, "in").rebalance()
    stream = stream.assign_timestamps_and_watermarks(after_each_record())
    assert collect(windows_of(stream)) == [(0, [0]), (10, [10]), (20, [20, 20])]
    assert "2 late records" in diagnostics.text


def test_a_split_that_wakes_does_not_take_time_back(tmp_path, start):
    splits = {"busy": [("k", 1), ("k", 25)], "sleepy": [("k", 2), ("k", 26), ("k", 50)]}
    feed, ledger = Feed(tmp_path / "in", splits, bounded=False), Ledger(tmp_path / "out")
    feed.release(2, "busy")
    env = new_env({**QUICK_CHECKPOINTS, "pipeline.auto-watermark-interval": "5 ms"})
    strategy = by_second_field(MONOTONOUS).with_idleness(Duration.of_millis(50))
    windows_of(env.from_source(feed, strategy, "in")).sink_to(ledger)
    job = start(env)
    ledger.wait_for(lambda results: results == [(0, [1])], job)
    feed.release(3, "sleepy")
    ledger.wait_for(lambda results: results == [(0, [1]), (20, [25, 26])], job)


class Stamped(Source):
    provides_timestamps = True

    def read(self, split, position):
        yield [("early", 3), ("later", 14)], "end"


def test_a_source_may_provide_the_timestamps():
    stream = new_env().from_source(Stamped(), MONOTONOUS, "in")
    assert collect(stream.process(WithTimestamp())) == [("early", 3), ("later", 14)]


@pytest.mark.parametrize("timestamp", ["12", None, float("nan")])
def test_a_timestamp_must_be_a_number(timestamp):
    with pytest.raises(JobExecutionError, match="extract_timestamp must return milliseconds"):
        collect(timed(new_env(), [("k", timestamp)]))


def ingesting_env():
    env = new_env({**QUICK_CHECKPOINTS, "pipeline.auto-watermark-interval": "5 ms"})
    env.set_stream_time_characteristic(TimeCharacteristic.IngestionTime)
    return env


def test_ingestion_time_follows_the_clock_but_never_goes_back(tmp_path, manual_clock, start):
    feed, ledger = Feed(tmp_path / "in", ["a", "b", "c"], bounded=False), Ledger(tmp_path / "out")
    env = ingesting_env()
    env.from_source(feed, NONE, "in").process(WithTimestamp()).sink_to(ledger)
    job = start(env)
    for count, now in enumerate([100, 40, 130], start=1):
        set_clock(now)
        feed.release(count)
        ledger.wait_for(lambda results, count=count: len(results) == count, job)
    assert ledger.records() == [("a", 100), ("b", 100), ("c", 130)]


def test_ingestion_time_fires_a_window_with_no_more_input(tmp_path, manual_clock, start):
    feed = Feed(tmp_path / "in", [("k", 777)], bounded=False)
    seen, fired = Ledger(tmp_path / "seen"), Ledger(tmp_path / "fired")
    feed.release(1)
    set_clock(105)
    env = ingesting_env()
    records = env.from_source(feed, NONE, "in")
    records.sink_to(seen)
    records.key_by(first_field).window(TENS).process(Listed()).sink_to(fired)
    job = start(env)
    seen.wait_for(bool, job)
    assert fired.records() == []
    set_clock(110)
    fired.wait_for(lambda results: results == [("k", 100, 110, [777])], job)


def test_ingestion_time_leaves_a_sources_own_strategy_alone():
    env = ingesting_env()
    assert env.get_stream_time_characteristic() is TimeCharacteristic.IngestionTime
    stream = env.from_source(Stamped(), MONOTONOUS, "in")
    assert collect(stream.process(WithTimestamp())) == [("early", 3), ("later", 14)]


@pytest.mark.parametrize("place", ["source", "assigner"])
def test_an_idle_stream_does_not_hold_a_union_back(tmp_path, start, place):
    env = new_env({**QUICK_CHECKPOINTS, "pipeline.auto-watermark-interval": "5 ms"})
    strategy, ledger = by_second_field(MONOTONOUS), Ledger(tmp_path / "out")
    idling = strategy.with_idleness(Duration.of_millis(50))
    busy = Feed(tmp_path / "busy", [("k", 1), ("k", 25)], bounded=False)
    busy.release(2)
    silent = Feed(tmp_path / "silent", [], bounded=False)
    quiet = env.from_source(silent, idling if place == "source" else NONE, "silent")
    if place == "assigner":
        quiet = quiet.rebalance().assign_timestamps_and_watermarks(idling).start_new_chain()
    windows_of(env.from_source(busy, strategy, "busy").union(quiet)).sink_to(ledger)
    ledger.wait_for(lambda results: results == [(0, [1])], start(env))


def test_the_processing_time_characteristic_turns_periodic_watermarks_off(tmp_path, start):
    feed, ledger = Feed(tmp_path / "in", [("k", 1), ("k", 2)]), Ledger(tmp_path / "out")
    env = new_env(QUICK_CHECKPOINTS)
    env.set_stream_time_characteristic(TimeCharacteristic.ProcessingTime)
    env.from_source(feed, by_second_field(MONOTONOUS), "in").process(Watermarks()).sink_to(ledger)
    feed.release(1)
    job = start(env)
    ledger.wait_for(bool, job)
    time.sleep(0.3)  # longer than the default interval
    feed.release(2)
    ledger.wait_for(lambda results: len(results) == 2, job)
    assert ledger.records() == [BEGINNING, BEGINNING]
