"""Input that is damaged, deleted, replaced or not yet committed is never passed over in silence."""

import math
import uuid

import pytest

from headrace.common import SimpleStringSchema
from headrace.datastream.connectors._kafka import fetching, topic_ids
from headrace.datastream.connectors.kafka import (
    FlinkKafkaConsumer,
    KafkaOffsetsInitializer,
    KafkaRecordDeserializationSchema,
    KafkaTopicPartition,
)
from headrace.errors import InvalidJobError, JobExecutionError
from support.controls import note
from support.jobs import new_env, wait_until
from support.kafka_jobs import read_all, source_builder, stream_of

pytestmark = pytest.mark.kafka

Offsets = KafkaOffsetsInitializer


def change_on_disk(broker, topic, old, new):
    [segment] = (broker.folder / "data" / f"{topic}-0").glob("*.log")
    with open(segment, "r+b") as file:
        file.seek(segment.read_bytes().index(old))
        file.write(new)


def test_a_damaged_message_ends_the_job_however_often_it_restarts(broker, journal):
    topic = broker.new_topic()
    for value in "amount=7", "amount=100", "amount=8":
        broker.write(topic, [value])
    change_on_disk(broker, topic, b"=100", b"=900")
    env = new_env({"restart-strategy.exponential-delay.initial-backoff": "1 ms"})
    stream_of(env.enable_checkpointing(60_000), source_builder(broker.address, topic)).map(note)
    damage = f"topic '{topic}', partition 0 is damaged at offset 1.*CRC"
    with pytest.raises(JobExecutionError, match=damage):
        env.execute()
    assert set(journal) <= {"amount=7"}


class Values(KafkaRecordDeserializationSchema):
    def deserialize(self, record):
        return record.value


def test_a_header_whose_name_is_not_text_is_bad_only_for_a_reader_of_headers(broker):
    topic = broker.new_topic()
    usual = {"value": "weir", "headers": {"usual": "1"}, "timestamp": 31}
    broker.write(topic, [usual] * 100 + [usual | {"headers": {"strange": "1"}}])
    change_on_disk(broker, topic, b"strange", b"\xff")
    builder = source_builder(broker.address, topic).set_property("check.crcs", "false")
    assert read_all(builder) == ["weir"] * 101
    with pytest.raises(JobExecutionError, match=r"offset 100: the name of .* is not UTF-8"):
        read_all(builder.set_deserializer(Values()))


def job_that_notes(builder):
    env = new_env()
    stream_of(env, builder).map(note)
    return env.execute_async("job")


@pytest.mark.parametrize("new_count", [2, 5, 8])
@pytest.mark.parametrize("is_bounded", [False, True])
def test_a_topic_that_is_made_anew_stops_the_job(
    broker, journal, monkeypatch, is_bounded, new_count
):
    monkeypatch.setattr(topic_ids.TopicWatch, "is_deleted", lambda self, topic: False)
    if new_count == 5:  # the reader is at the end of the new topic too, so no message comes
        monkeypatch.setattr(topic_ids, "_QUIET_INTERVAL_SECONDS", 0.2)
    topic, old = broker.new_topic(), [f"old {n}" for n in range(5)]
    broker.write(topic, old)
    builder = source_builder(broker.address, topic)
    builder.set_property("partition.discovery.interval.ms", 0)
    if is_bounded:
        builder.set_bounded(Offsets.offsets({KafkaTopicPartition(topic, 0): 7}))
    job = job_that_notes(builder)
    wait_until(lambda: journal == old)
    broker.delete(topic)
    broker.write(broker.new_topic(name=topic), ["new"] * new_count)
    with pytest.raises(JobExecutionError, match=f"'{topic}'.*was made anew"):
        job.get_job_execution_result().result()
    assert journal == old


def test_messages_of_a_new_topic_are_held_back_before_a_routine_check_is_due(broker, monkeypatch):
    monkeypatch.setattr(topic_ids, "_QUIET_INTERVAL_SECONDS", math.inf)
    topic = broker.new_topic()
    broker.write(topic, ["new"])
    source = source_builder(broker.address, topic).build()
    fetcher = fetching.Fetcher(source._cluster, {}, 10, "none", lambda split: None)
    feed = fetcher.add(fetching.Partition(topic, 0), 0, "the id of an earlier topic")
    try:
        with pytest.raises(topic_ids.RestoreError, match="was made anew"):
            wait_until(lambda: fetcher.take(feed))
    finally:
        fetcher.close()


def test_a_bounded_read_does_not_wait_for_a_deleted_topic(broker, journal, monkeypatch):
    monkeypatch.setattr(topic_ids, "_QUIET_INTERVAL_SECONDS", 0.2)
    topic = broker.new_topic()
    broker.write(topic, ["old"])
    stop = Offsets.offsets({KafkaTopicPartition(topic, 0): 2})
    job = job_that_notes(source_builder(broker.address, topic).set_bounded(stop))
    wait_until(lambda: journal)
    broker.delete(topic)
    with pytest.raises(JobExecutionError, match=f"'{topic}' was deleted"):
        job.get_job_execution_result().result()


def test_an_open_transaction_is_waited_for_and_read_whole(
    broker, journal, diagnostics, monkeypatch
):
    monkeypatch.setattr(fetching, "_OPEN_TRANSACTION_SECONDS", 0.05)
    topic = broker.new_topic()
    broker.write(topic, ["before"])
    producer = broker.producer(**{"transactional.id": topic, "transaction.timeout.ms": 600_000})
    producer.list_topics(topic)
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(topic, b"inside")
    producer.flush()
    broker.write(topic, ["behind"])

    builder = source_builder(broker.address, topic).set_starting_offsets(Offsets.latest())
    job = job_that_notes(builder.set_bounded(Offsets.latest()))
    wait_until(lambda: "waits at offset 1 for an open transaction" in diagnostics.text)
    assert journal == []
    producer.commit_transaction()
    job.get_job_execution_result().result()
    assert journal == ["inside", "behind"]


def test_the_old_consumer_skips_nothing_that_its_group_has_not_read(broker, journal, start):
    from confluent_kafka import TopicPartition

    topic, group = broker.new_topic(partitions=2), uuid.uuid4().hex
    broker.write(topic, ["read", "unread", "last"], partition=0)
    broker.write(topic, ["in a new partition"], partition=1)
    consumer = broker.consumer(group)
    consumer.commit(offsets=[TopicPartition(topic, 0, 1)], asynchronous=False)
    consumer.close()

    def job():
        properties = {"bootstrap.servers": broker.address, "group.id": group}
        properties["enable.auto.commit"] = "false"
        env = new_env()
        env.add_source(FlinkKafkaConsumer(topic, SimpleStringSchema(), properties)).map(note)
        return env

    start(job())
    wait_until(lambda: sorted(journal) == ["in a new partition", "last", "unread"])
    broker.trim(topic, 2)
    with pytest.raises(InvalidJobError, match=r"from 2 to 3, but not 1.*auto\.offset\.reset"):
        job().execute()
