"""Watermarks, idleness and alignment, with real partitions."""

import time

import pytest

from headrace.common import Duration, Time, WatermarkStrategy
from headrace.datastream import OutputTag
from headrace.datastream.connectors._kafka import fetching
from headrace.datastream.connectors.kafka import KafkaOffsetsInitializer
from headrace.datastream.window import TumblingEventTimeWindows
from support.controls import note
from support.jobs import collect, committed_lines, file_sink, new_env, wait_until
from support.kafka_jobs import source_builder, stream_of

pytestmark = pytest.mark.kafka

LATE = OutputTag("late")


def write_times(broker, topic, partition, timestamps, padding=""):
    messages = [{"value": f"{each}{padding}", "timestamp": each} for each in timestamps]
    broker.write(topic, messages, partition)


def count_each_second(stream):
    """As `(second, count)`."""
    return (
        stream.map(lambda text: (int(text) // 1000, 1))
        .key_by(lambda pair: 0)
        .window(TumblingEventTimeWindows.of(Time.seconds(1)))
        .side_output_late_data(LATE)
        .reduce(lambda a, b: (a[0], a[1] + b[1]))
    )


@pytest.mark.parametrize("has_idleness", [False, True])
def test_only_a_silent_partition_without_an_idle_timeout_holds_time_back(
    broker, tmp_path, start, diagnostics, has_idleness
):
    topic = broker.new_topic(partitions=2)
    for partition in 0, 1:
        write_times(broker, topic, partition, [1000, 2000])
    watermarks = WatermarkStrategy.for_monotonous_timestamps()
    if has_idleness:
        watermarks = watermarks.with_idleness(Duration.of_millis(500))
    env = new_env({"pipeline.watermark-stall-warning": "1 s"}, parallelism=4)
    stream = stream_of(
        env.enable_checkpointing(100), source_builder(broker.address, topic), watermarks
    )
    count_each_second(stream).sink_to(file_sink(tmp_path))
    start(env)
    wait_until(lambda: committed_lines(tmp_path) == ["(1, 2)"])

    write_times(broker, topic, 0, [3000, 4000])
    if has_idleness:
        wait_until(lambda: sorted(committed_lines(tmp_path)) == ["(1, 2)", "(2, 2)", "(3, 1)"])
    else:
        wait_until(lambda: f"by split {topic}-1" in diagnostics.text)
        assert committed_lines(tmp_path) == ["(1, 2)"]


def counts_and_late(broker, topic, watermarks, function, properties=None):
    builder = source_builder(broker.address, topic).set_properties(properties or {})
    stream = stream_of(new_env(), builder.set_bounded(KafkaOffsetsInitializer.latest()), watermarks)
    counts = count_each_second(stream.map(function))
    counts.get_side_output(LATE).map(lambda pair: note("late"))
    return collect(counts)


def test_a_stalling_function_makes_no_partition_idle(broker, journal):
    topic = broker.new_topic(partitions=2)
    for partition in 0, 1:
        write_times(broker, topic, partition, range(1000, 11_000))

    def stall(text):
        time.sleep(3 if text == "4000" else 0)
        return text

    watermarks = WatermarkStrategy.for_monotonous_timestamps().with_idleness(Duration.of_seconds(1))
    assert counts_and_late(broker, topic, watermarks, stall) == [(n, 2000) for n in range(1, 11)]
    assert journal == []


def test_a_partition_that_is_fetched_behind_another_is_not_idle(broker, journal):
    topic = broker.new_topic(partitions=2)
    for partition in 0, 1:
        write_times(broker, topic, partition, range(1000, 11_000, 10))

    def dawdle(text):
        time.sleep(0.001)
        return text

    watermarks = WatermarkStrategy.for_monotonous_timestamps().with_idleness(
        Duration.of_millis(100)
    )
    counts = counts_and_late(broker, topic, watermarks, dawdle, {"max.poll.records": "10"})
    assert counts == [(n, 200) for n in range(1, 11)]
    assert journal == []


def test_alignment_holds_a_partition_that_is_ahead_and_drops_what_was_fetched_for_it(
    broker, journal, start, monkeypatch
):
    monkeypatch.setattr(fetching, "_MAX_HELD_MESSAGES", 500)
    dropped, unassign = [], fetching.Fetcher._unassign
    monkeypatch.setattr(
        fetching.Fetcher, "_unassign", lambda *both: dropped.append(1) or unassign(*both)
    )
    topic, ahead = broker.new_topic(partitions=2), range(1000, 21_000)
    write_times(broker, topic, 0, ahead)
    write_times(broker, topic, 1, [1])
    watermarks = WatermarkStrategy.for_monotonous_timestamps().with_watermark_alignment(
        "group", Duration.of_seconds(2), Duration.of_millis(20)
    )
    env = new_env({"pipeline.auto-watermark-interval": "10 ms"})
    builder = source_builder(broker.address, topic).set_property("max.poll.records", "100")
    stream_of(env, builder, watermarks).map(int).map(note)
    start(env)
    wait_until(lambda: dropped and 1 in journal)
    time.sleep(0.3)
    assert len(journal) < len(ahead) / 2

    write_times(broker, topic, 1, [30_000])
    wait_until(lambda: len(journal) >= len(ahead) + 2)
    assert [each for each in journal if each in ahead] == list(ahead)
