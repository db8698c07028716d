"""The sink against what a topic accepts and keeps."""

import time

import pytest

from headrace.common import SimpleStringSchema, WatermarkStrategy
from headrace.datastream.connectors._kafka import limits
from headrace.datastream.connectors.kafka import (
    DeliveryGuarantee,
    KafkaRecordDeserializationSchema,
)
from headrace.errors import BadRecordError, JobExecutionError
from support.jobs import new_env
from support.kafka_jobs import Writing, as_user, kafka_sink, read_all, source_builder, to_topic

pytestmark = pytest.mark.kafka

HOUR = 3_600_000
both_guarantees = pytest.mark.parametrize(
    "guarantee", [DeliveryGuarantee.EXACTLY_ONCE, DeliveryGuarantee.AT_LEAST_ONCE]
)


def now():
    return int(time.time() * 1000)


def write(texts, sink, settings=None):
    env = new_env(settings)
    env.from_collection(texts).sink_to(sink)
    env.execute("job")


def write_times(times, sink):
    env = new_env()
    timed = WatermarkStrategy.no_watermarks().with_timestamp_assigner(lambda text, _: int(text))
    env.from_collection([*map(str, times)]).assign_timestamps_and_watermarks(timed).sink_to(sink)
    env.execute("job")


class Times(KafkaRecordDeserializationSchema):
    def deserialize(self, record):
        return record.timestamp, record.headers


def only_writable(broker, **settings):
    """A topic whose settings `as_user` may not read."""
    topic = broker.new_topic(**settings)
    broker.allow_only(topic, "User:alice", "WRITE")
    return topic


@both_guarantees
@pytest.mark.parametrize(
    ("settings", "kept_hours", "moved_hours"),
    [
        ({}, [-100_000, 0, 0.5], [2, 100_000, -600_000]),
        ({"retention.ms": 168 * HOUR}, [-72, 0], [-192, -167.99]),
        ({"message.timestamp.before.max.ms": 2 * HOUR}, [-1.5], [-1.999, -3]),
        ({"message.timestamp.after.max.ms": 0}, [-1], [0.5]),
    ],
)
def test_event_time_is_the_timestamp_where_that_is_safe_and_always_reaches_a_reader(
    broker, guarantee, settings, kept_hours, moved_hours, diagnostics
):
    topic = broker.new_topic(**{key: str(value) for key, value in settings.items()})
    began = now() - 1000
    kept, moved = ([began + int(h * HOUR) for h in hours] for hours in (kept_hours, moved_hours))
    write_times(moved + kept, kafka_sink(broker.address, topic, guarantee))

    messages = broker.messages(topic)
    assert [(each.timestamp()[1], each.headers()) for each in messages[len(moved) :]] == [
        (each, None) for each in kept
    ]
    for message, event_time in zip(messages, moved, strict=False):
        assert began <= message.timestamp()[1] <= now()
        assert message.headers() == [("headrace.timestamp", b"%d" % event_time)]
    assert diagnostics.text.count("gets the time of sending") == 1
    read = read_all(source_builder(broker.address, topic).set_deserializer(Times()))
    assert read == [(each, []) for each in moved + kept]


def test_a_topic_that_is_only_compacted_keeps_old_timestamps(broker):
    topic = broker.new_topic(**{"cleanup.policy": "compact", "retention.ms": "1000"})
    records = to_topic(topic)
    records.set_key_serialization_schema(SimpleStringSchema())
    write_times([1234], kafka_sink(broker.address, records.build()))
    assert [each.timestamp()[1] for each in broker.messages(topic)] == [1234]


def test_a_shortened_retention_is_noticed_while_the_job_runs(broker, monkeypatch):
    monkeypatch.setattr(limits, "_REFRESH_SECONDS", 0)
    monkeypatch.setattr(limits, "_REFRESH_TIMEOUT_SECONDS", 60)
    topic, old = broker.new_topic(), now() - 3 * HOUR
    writing = Writing(broker, topic)
    writing.sink.commit(writing.prepare(["a"], old))
    broker.configure(topic, "retention.ms", str(4 * HOUR))
    writing.sink.commit(writing.prepare(["b"], old))
    assert [each.timestamp()[1] == old for each in broker.messages(topic)] == [True, False]


@both_guarantees
def test_batches_fit_each_topics_largest_message(broker, guarantee):
    topics = [broker.new_topic(**{"max.message.bytes": size}) for size in ("1000000", "5000")]
    texts = [f"{n:0200}" for n in range(6000)]
    records = to_topic("unused").set_topic_selector(lambda text: topics[int(text) >= 3000])
    write(texts, kafka_sink(broker.address, records.build(), guarantee))
    assert [*map(broker.read, topics)] == [texts[:3000], texts[3000:]]


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"max.message.bytes": "1000"}, r"2,000 bytes is too large for the topic's max\.message"),
        ({"cleanup.policy": "compact"}, "is compacted, so each message needs a key"),
    ],
)
def test_what_the_topic_would_refuse_never_enters_a_checkpoint(broker, tmp_path, settings, problem):
    topic, folder = broker.new_topic(**settings), {"execution.checkpointing.dir": tmp_path}
    with pytest.raises(JobExecutionError, match=f"'{topic}'.*{problem}"):
        write(["x" * 2000], kafka_sink(broker.address, topic), folder)
    records = to_topic(topic)
    records.set_key_serialization_schema(SimpleStringSchema())
    write(["mended"], kafka_sink(broker.address, records.build()), folder)
    assert broker.read(topic) == ["mended"]


def test_a_message_may_fit_only_once_it_is_compressed(broker):
    topic = broker.new_topic(**{"max.message.bytes": "1000"})
    write(["x" * 2000], kafka_sink(broker.address, topic, properties={"compression.type": "gzip"}))
    assert broker.read(topic) == ["x" * 2000]


def test_waiting_output_is_fitted_to_settings_that_have_changed(broker):
    topic, texts = broker.new_topic(), [f"{n:0200}" for n in range(500)]
    writing = Writing(broker, topic, properties={"linger.ms": 200})
    prepared = writing.prepare(texts, now() - HOUR)
    broker.configure(topic, "max.message.bytes", "1000")
    broker.configure(topic, "message.timestamp.before.max.ms", "600000")
    writing.sink.commit(prepared)
    assert broker.read(topic) == texts


def test_output_that_the_topic_has_come_to_refuse_waits_until_it_takes_it(broker):
    topic, texts = broker.new_topic(), ["small", "x" * 2000]
    writing = Writing(broker, topic)
    prepared = writing.prepare(texts)
    broker.configure(topic, "max.message.bytes", "1000")
    with pytest.raises(BadRecordError, match=f"(?s){topic}.*too large.*checkpoint keeps"):
        writing.sink.commit(prepared)
    assert broker.read(topic) == []

    broker.configure(topic, "max.message.bytes", "10000")
    kafka_sink(broker.address, topic, DeliveryGuarantee.AT_LEAST_ONCE).commit(prepared)
    assert broker.read(topic) == texts


@both_guarantees
def test_a_sink_that_may_not_read_the_settings_is_careful(broker, guarantee, diagnostics):
    topic = only_writable(broker, **{"max.message.bytes": "20000"})
    times = [now() - 192 * HOUR, now() + 2 * HOUR] * 2000
    write_times(times, kafka_sink("", topic, guarantee, as_user(broker)))
    messages = broker.messages(topic)
    assert [int(each.value()) for each in messages] == times
    assert all(abs(each.timestamp()[1] - now()) < HOUR for each in messages)
    assert "DescribeConfigs" in diagnostics.text


def test_no_hidden_setting_blocks_a_commit(broker):
    settings = {"max.message.bytes": "500", "message.timestamp.before.max.ms": "600000"}
    topic, times = only_writable(broker, **settings), [now() - HOUR // 4] * 200
    write_times(times, kafka_sink("", topic, properties=as_user(broker)))
    assert [*map(int, broker.read(topic))] == times


def test_a_server_without_topic_settings_takes_output():
    from confluent_kafka import Consumer, Producer, TopicPartition

    mock = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    [node] = mock.list_topics("levels", timeout=60).brokers.values()
    address = f"{node.host}:{node.port}"
    write_times([1234], kafka_sink(address, "levels", DeliveryGuarantee.AT_LEAST_ONCE))
    consumer = Consumer({"bootstrap.servers": address, "group.id": "g", "log_level": 0})
    partitions = consumer.list_topics("levels", timeout=60).topics["levels"].partitions
    consumer.assign([TopicPartition("levels", number, 0) for number in partitions])
    assert consumer.poll(60).timestamp()[1] == 1234
    consumer.close()
