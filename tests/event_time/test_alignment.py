"""Watermark alignment: splits that run ahead wait, and nothing waits for ever."""

import time

import pytest

from headrace.common import Duration, WatermarkStrategy
from headrace.datastream.connectors.base import Source
from support.controls import note, noted
from support.jobs import collect, new_env, wait_until
from support.scripted import QUICK_CHECKPOINTS, Feed, Ledger

DRIFT = 50
BY_TIME = WatermarkStrategy.for_monotonous_timestamps().with_timestamp_assigner(lambda r, _: r[1])


def aligned(drift=DRIFT, interval=3_600_000):
    return BY_TIME.with_watermark_alignment(
        "group", Duration.of_millis(drift), Duration.of_millis(interval)
    )


class Strides(Source):
    """Each split steps through the times up to `end`, one record at a time."""

    def __init__(self, strides, end=1000):
        self.strides, self.end = strides, end

    def list_splits(self, parallelism):
        return list(self.strides)

    def has_finite_splits(self):
        return False

    def read(self, split, position):
        for at in range(position or 0, self.end, self.strides[split]):
            yield [(split, at, time.monotonic())], at + self.strides[split]


def greatest_lead(records):
    """How far a record was ahead of the slowest split, when it was read."""
    reached, lead = {split: 0 for split, *_ in records}, 0
    last = dict(record[:2] for record in sorted(records))
    for split, at, _ in sorted(records, key=lambda record: record[2]):
        reached[split] = at
        lead = max(lead, at - min([t for s, t in reached.items() if t < last[s]], default=at))
    return lead


@pytest.mark.parametrize(
    ("sources", "parallelism", "drift"),
    [
        ([{"slow": 1, "fast": 20}], 1, DRIFT),
        ([{"slow": 1, "fast": 20}], 1, 0),
        ([{"slow": 1}, {"fast": 20}], 1, DRIFT),
        ([{"slow": 1, "fast": 20}, {"other": 10}], 2, DRIFT),
    ],
)
def test_no_split_leads_by_more_than_the_drift_and_a_batch(sources, parallelism, drift):
    env = new_env(parallelism=parallelism)
    first, *others = (env.from_source(Strides(each), aligned(drift), "in") for each in sources)
    records = collect(first.union(*others))
    assert len(records) == sum(1000 // stride for each in sources for stride in each.values())
    assert greatest_lead(records) <= drift + 20


def test_without_alignment_the_same_input_runs_apart():
    records = collect(new_env().from_source(Strides({"fast": 20, "slow": 1}), BY_TIME, "in"))
    assert greatest_lead(records) > 4 * DRIFT


class Pausing(Feed):
    def read(self, split, position):
        for records, after in super().read(split, position):
            for offset, record in enumerate(records, start=after - len(records) + 1):
                yield [record], offset
            yield [], after

    def pause(self, split):
        note("pause", split)

    def resume(self, split):
        note("resume", split)


SPLITS = {"slow": [("slow", 0), ("slow", 900)], "fast": [("fast", n * 100) for n in range(10)]}


@pytest.mark.thorough
def test_a_held_split_is_paused_and_survives_a_savepoint(tmp_path, journal):
    feed, ledger = Pausing(tmp_path / "in", SPLITS), Ledger(tmp_path / "out")
    feed.release(1)
    feed.release(10, "fast")

    def build(parallelism, settings):
        env = new_env({**QUICK_CHECKPOINTS, **settings}, parallelism)
        env.from_source(feed, aligned(interval=5), "in").sink_to(ledger)
        return env

    job = build(1, {}).execute_async()
    wait_until(lambda: noted(("pause", "fast")))
    savepoint = job.stop_with_savepoint(False, str(tmp_path / "saved")).result()
    assert sorted(ledger.records()) == [("fast", 0), ("fast", 100), ("slow", 0)]
    feed.end()
    build(2, {"execution.state-recovery.path": savepoint}).execute()
    assert sorted(ledger.records()) == SPLITS["fast"] + SPLITS["slow"]


def test_a_silent_split_holds_its_group_until_it_is_idle(tmp_path, journal):
    feed = Pausing(tmp_path, SPLITS, bounded=False)
    feed.release(1)
    feed.release(10, "fast")
    strategy = aligned(interval=5).with_idleness(Duration.of_millis(200))
    records = new_env().from_source(feed, strategy, "in").execute_and_collect(limit=11)
    assert records[-1] == ("fast", 900)
    assert journal[-2:] == [("pause", "fast"), ("resume", "fast")]


class Crawling(Strides):
    def read(self, split, position):
        for reading in super().read(split, position):
            time.sleep(0.002 * (split == "slow"))
            yield reading


def test_a_held_split_does_not_go_idle():
    source = Crawling({"fast": 150, "slow": 1}, end=301)
    strategy = aligned(drift=0).with_idleness(Duration.of_millis(50))
    records = collect(new_env().from_source(source, strategy, "in"))
    assert len(records) == 304
    assert greatest_lead(records) <= 150  # if idle, it would go on to its next stride at once


def test_a_split_that_never_had_a_record_holds_nothing_for_long(tmp_path, monkeypatch):
    monkeypatch.setattr("headrace._engine.worker.pacing._FIRST_WATERMARK_SECONDS", 0.05)
    feed = Pausing(tmp_path, {"empty": [], "fast": SPLITS["fast"]}, bounded=False)
    feed.release(10, "fast")
    assert (
        new_env().from_source(feed, aligned(), "in").execute_and_collect(limit=10) == SPLITS["fast"]
    )


def test_a_warning_names_the_source_that_another_waits_for(tmp_path, start, caplog):
    env = new_env({"pipeline.watermark-stall-warning": "50 ms"})
    for name, count in (("slow", 1), ("fast", 10)):
        feed = Pausing(tmp_path / name, SPLITS[name], bounded=False)
        feed.release(count)
        env.from_source(feed, aligned(interval=5), name)
    start(env)
    assert wait_until(lambda: "for split only of 'slow', at -1 " in caplog.text)


def test_behind_a_shuffle_a_warning_says_that_nothing_is_aligned(caplog):
    stream = new_env().from_collection([("a", 1)]).map(tuple).start_new_chain()
    assert collect(stream.assign_timestamps_and_watermarks(aligned())) == [("a", 1)]
    assert "give the strategy to from_source()" in caplog.text
