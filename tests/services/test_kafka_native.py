"""Topics feed the native tier, and the job gives what it gives in the interpreter."""

import json
import pickle
import time
from array import array
from collections import Counter
from contextlib import closing, contextmanager
from itertools import accumulate
from unittest import mock

import pytest

from headrace.common import Types, WatermarkStrategy
from headrace.common.serialization import SerializationSchema
from headrace.datastream import CheckpointedFunction, MapFunction, ProcessFunction
from headrace.datastream.connectors._kafka import direct, fetching
from headrace.datastream.connectors._kafka.offsets import Partition
from headrace.datastream.connectors._kafka.timestamps import event_times
from headrace.datastream.connectors._kafka.topic_ids import NO_TOPIC_ID
from headrace.datastream.connectors.base import Column, DeliveryGuarantee
from headrace.datastream.connectors.file_system import FileSource
from headrace.datastream.connectors.hybrid_source import HybridSource
from headrace.datastream.connectors.kafka import KafkaOffsetsInitializer
from headrace.datastream.formats.csv import CsvRowDeserializationSchema, CsvRowSerializationSchema
from headrace.datastream.formats.json import (
    JsonLinesFormat,
    JsonRowDeserializationSchema,
    JsonRowSerializationSchema,
)
from headrace.errors import BadRecordError, JobExecutionError
from support.jobs import collect, new_env, wait_until
from support.kafka_jobs import Writing, kafka_sink, source_builder, stream_of, to_topic
from support.native_input import packed_input
from support.scripted import QUICK_CHECKPOINTS
from support.tiers import on_both_tiers, run_on, wholly_native

pytestmark = pytest.mark.kafka

COUNT, BATCH = 3000, 100
GAUGE = Types.ROW_NAMED(["site", "level"], [Types.STRING(), Types.LONG()])
JSON = JsonRowDeserializationSchema.builder().type_info(GAUGE).build()
AS_JSON = [json.dumps({"level": n, "site": f"écluse-{n % 7}"}) for n in range(COUNT)]
AS_CSV = [f"écluse-{n % 7},{n}" for n in range(COUNT)]


def topic_of(broker, values, schema):
    topic = broker.new_topic()
    broker.write(topic, [{"value": each, "timestamp": 1000 + n} for n, each in enumerate(values)])
    builder = source_builder(broker.address, topic, schema=schema)
    builder.set_property("max.poll.records", str(BATCH))
    return builder.set_bounded(KafkaOffsetsInitializer.latest()).build()


def totals_of(source):
    def build(env):
        rows = env.from_source(source, WatermarkStrategy.no_watermarks(), "gauges")
        return rows.map(lambda row: (row.site, row.level)).key_by(lambda pair: pair[0]).sum(1)

    return build


@pytest.mark.parametrize(
    ("schema", "values"),
    [(JSON, AS_JSON), (CsvRowDeserializationSchema.Builder(GAUGE).build(), AS_CSV)],
    ids=["json", "csv"],
)
def test_messages_become_no_objects_and_keep_their_timestamps(broker, schema, values):
    with packed_input() as sizes:
        run = wholly_native(totals_of(topic_of(broker, values, schema)))
    assert [timestamp for _, timestamp in run.records] == list(range(1000, 1000 + COUNT))
    assert sum(sizes) >= COUNT - 3 * BATCH and run.side_exits == []


def test_no_partition_falls_silent_when_reading_goes_native(broker):
    topic, count = broker.new_topic(32), 32
    broker.write(topic, [{"value": "x", "partition": n} for n in range(count)])
    cluster = source_builder(broker.address, topic).build()._cluster

    def switch():
        fetcher = fetching.Fetcher(cluster, {}, BATCH, "none", lambda split: None)
        silent = {fetcher.add(Partition(topic, n), 0, NO_TOPIC_ID) for n in range(count)}
        fetcher.read_natively()

        def has_read_all():
            silent.difference_update([feed for feed in silent if fetcher.take(feed)])
            return not silent

        with closing(fetcher):
            wait_until(has_read_all, 30)

    for _ in range(10):
        switch()


def test_unusual_messages_are_read_as_ever(broker):
    unusual = [None, '{"site": "weir",\n"level": "7"}', '{"site": "weir", "level": 2.0}']
    values = [*AS_JSON[:1000], *unusual, *AS_JSON[1000:]]
    with packed_input() as sizes:
        run = wholly_native(totals_of(topic_of(broker, values, JSON)))
    assert len(run.records) == COUNT + 2
    assert sum(sizes) >= COUNT - 5 * BATCH


def test_a_bad_message_is_still_named(broker):
    values = [*AS_JSON, '{"site": "weir", "level": "high"}']
    run = run_on("always", totals_of(topic_of(broker, values, JSON)))
    assert run.native_calls and f"offset {COUNT}" in run.error and "'high'" in run.error


def test_a_topic_that_follows_files_finds_the_job_native_already(broker, tmp_path):
    (tmp_path / "history").write_text("\n".join(AS_JSON[:50]))
    history = FileSource.for_record_stream_format(JsonLinesFormat(GAUGE), str(tmp_path)).build()
    both = HybridSource.builder(history).add_source(topic_of(broker, AS_JSON, JSON)).build()
    with packed_input() as sizes:
        run = wholly_native(totals_of(both))
    assert len(run.records) == 50 + COUNT
    assert sum(sizes) >= COUNT - 3 * BATCH


@contextmanager
def without_objects():
    """Counts the messages that compiled code has read, and those that it has sent."""
    counts, copy_run, produce = Counter(), direct.MessageQueue._copy_run, direct.produce

    def counting_copy(queue, messages, count):
        counts["read"] += count
        return copy_run(queue, messages, count)

    def counting_produce(*arguments):
        counts["sent"] += (count := produce(*arguments))
        return count

    with (
        mock.patch.object(direct.MessageQueue, "_copy_run", counting_copy),
        mock.patch.object(direct, "produce", counting_produce),
    ):
        yield counts


def copied(broker, tier, source, records, change=None, topic_settings=None, **sink):
    """What a job from Kafka to Kafka writes to each of two partitions, and its error."""
    topic, error = broker.new_topic(2, **(topic_settings or {})), None
    env = new_env({"execution.native-tier": tier, "restart-strategy.type": "none"})
    stream = env.from_source(source, WatermarkStrategy.no_watermarks(), "in")
    stream = stream.map(change) if change else stream
    stream.sink_to(kafka_sink(broker.address, records(topic).build(), **sink))
    try:
        env.execute("copy")
    except JobExecutionError as failure:
        error = str(failure).replace(topic, "out")
    messages = broker.messages(topic)
    times = event_times(messages)
    return [
        (m.partition(), m.key(), m.value(), t) for m, t in zip(messages, times, strict=True)
    ], error


class FirstLetters(SerializationSchema):
    def serialize(self, element):
        return (element or "")[:2].encode()


def keyed_texts(topic):
    return to_topic(topic).set_key_serialization_schema(FirstLetters())


def recent_topic(broker, values, schema=None, times=None):
    topic, now = broker.new_topic(), int(time.time() * 1000)
    times = times or range(now - len(values), now)
    broker.write(topic, [{"value": v, "timestamp": t} for v, t in zip(values, times, strict=True)])
    builder = source_builder(broker.address, topic, schema=schema)
    builder.set_property("max.poll.records", str(BATCH))
    return builder.set_bounded(KafkaOffsetsInitializer.latest()).build()


TEXTS = [f"{n % 53}é{'x' * (n % 40)}" for n in range(COUNT)]


@pytest.mark.parametrize(
    "guarantee", [DeliveryGuarantee.EXACTLY_ONCE, DeliveryGuarantee.AT_LEAST_ONCE]
)
def test_keys_values_and_timestamps_arrive_as_from_the_interpreter(broker, guarantee):
    source = recent_topic(broker, [*TEXTS, "", "two\nlines", "end\r", None, "none", *TEXTS[:200]])
    job = source, keyed_texts, lambda text: None if text == "none" else text
    with without_objects() as counts:
        native = copied(broker, "always", *job, guarantee=guarantee)
    assert native == copied(broker, "off", *job, guarantee=guarantee)
    assert len(native[0]) == COUNT + 204
    assert counts["read"] > COUNT - 3 * BATCH
    assert (counts["sent"] > COUNT - 3 * BATCH) == (guarantee is DeliveryGuarantee.EXACTLY_ONCE)


@pytest.mark.parametrize("name", ["json", "csv"])
def test_rows_with_a_part_of_them_as_the_key(broker, name):
    site = Types.ROW_NAMED(["site"], [Types.STRING()])
    if name == "json":
        source = recent_topic(broker, AS_JSON, JSON)
        value, key = (JsonRowSerializationSchema.builder().with_type_info(t) for t in (GAUGE, site))
    else:
        lines = [f"{line}\n" for line in AS_CSV]
        source = recent_topic(broker, lines, CsvRowDeserializationSchema.Builder(GAUGE).build())
        value, key = map(CsvRowSerializationSchema.Builder, (GAUGE, site))

    def records(topic):
        return to_topic(topic, value.build()).set_key_serialization_schema(key.build())

    with without_objects() as counts, packed_input() as sizes:
        native = copied(broker, "always", source, records)
    assert native == copied(broker, "off", source, records)
    assert min(counts["sent"], sum(sizes)) > COUNT - 3 * BATCH


def test_event_times_go_through_headers_in_both_directions(broker):
    old = recent_topic(broker, TEXTS, times=range(1000, 1000 + COUNT))
    middle = broker.new_topic(**{"retention.ms": "86400000"})
    with without_objects() as counts:
        copied(broker, "always", old, lambda _: to_topic(middle))
        odd = [b"", b"+5", b"1_0", b"7 ", b"-", b"9" * 19, None]
        headers = [[("headrace.timestamp", each), ("headrace.timestamp", b"-3")] for each in odd]
        broker.write(middle, [{"value": "", "timestamp": 2**40 - 1, "headers": h} for h in headers])
        builder = source_builder(broker.address, middle).set_property("max.poll.records", "100")
        run = on_both_tiers(
            lambda env: stream_of(env, builder.set_bounded(KafkaOffsetsInitializer.latest())).map(
                len
            )
        )
    assert [time for _, time in run.records] == [*range(1000, 1000 + COUNT), *[-3] * len(odd)]
    assert counts["read"] > 2 * COUNT - 6 * BATCH


def test_a_full_queue_only_makes_the_sink_wait(broker):
    small = {"queue.buffering.max.messages": "50"}
    with without_objects() as counts:
        found, error = copied(
            broker, "always", recent_topic(broker, TEXTS), keyed_texts, properties=small
        )
    assert (sorted(value.decode() for _, _, value, _ in found), error) == (sorted(TEXTS), None)
    assert counts["sent"] > COUNT - 3 * BATCH


@pytest.mark.parametrize(
    ("settings", "records", "cause"),
    [
        ({"cleanup.policy": "compact"}, to_topic, "needs a key"),
        ({"max.message.bytes": "20000"}, keyed_texts, "30,002 bytes is too large"),
    ],
)
def test_what_a_topic_would_refuse_never_enters_a_checkpoint(broker, settings, records, cause):
    source = recent_topic(broker, [*TEXTS, "x" * 30_000])
    found, error = copied(broker, "always", source, records, topic_settings=settings)
    assert not found and cause in error


def encoded(texts):
    offsets = array("q", accumulate(map(len, texts), initial=0))
    return [
        Column(bytes, "".join(texts).encode(), offsets),
        Column(bytes, b"", array("q", bytes(8 * len(offsets))), bytes(len(texts))),
        Column(int, bytes(8 * len(texts)), None, bytes(len(texts))),
    ]


def prepared_natively(writing, texts):
    writing.writer.write_columns(encoded(texts))
    return writing.writer.prepare_commit(1, False)[0]


def test_a_refusal_of_messages_that_have_no_reports_is_named_and_loses_nothing(broker):
    writing = Writing(broker, topic := broker.new_topic())
    prepared = prepared_natively(writing, ["weir", "mill"])
    broker.configure(topic, "cleanup.policy", "compact")
    with without_objects() as counts, pytest.raises(BadRecordError, match=f"'{topic}' refused"):
        writing.sink.commit(prepared)
    writing.writer.close()
    assert counts["sent"] and broker.read(topic) == []
    broker.configure(topic, "cleanup.policy", "delete")
    restored = Writing(broker, topic, attempt=1)
    for _ in range(2):
        restored.sink.commit(pickle.loads(pickle.dumps(prepared)))
    restored.writer.close()
    assert broker.read(topic) == ["weir", "mill"]


def test_a_writer_that_has_been_fenced_does_not_send_its_encoded_messages_again(broker):
    old = Writing(broker, topic := broker.new_topic())
    prepared = prepared_natively(old, ["weir", "mill"])
    new = Writing(broker, topic, attempt=1)
    new.sink.commit(prepared)
    with pytest.raises(ConnectionError, match="fenced"):
        old.sink.commit(prepared)
    old.writer.close()
    new.writer.close()
    assert broker.read(topic) == ["weir", "mill"]


class Stamps(ProcessFunction):
    def process_element(self, text, context):
        yield context.timestamp() - 2**40, text


class FailsAfterTwoCuts(MapFunction, CheckpointedFunction):
    """Fails once, when the two latest checkpoints have each cut a batch, after sampling."""

    def __init__(self, marker):
        self.marker, self.count, self.cuts = marker, 0, 0

    def initialize_state(self, context):
        self.has_failed = self.marker.exists()

    def snapshot_state(self, context):
        self.cuts = self.cuts + 1 if self.count > 5 * BATCH and self.count % BATCH else 0

    def map(self, value):
        self.count += 1
        if not self.has_failed and self.count > 5 * BATCH:
            time.sleep(0.02)
            if self.cuts >= 2:
                self.marker.touch()
                raise RuntimeError("a planned failure")
        return value


def test_timestamps_survive_a_checkpoint_in_the_middle_of_a_batch(broker, tmp_path):
    source = recent_topic(broker, TEXTS, times=range(2**40, 2**40 + COUNT))
    settings = {"execution.native-tier": "always", "python.fn-execution.bundle.size": 7}
    env = new_env(QUICK_CHECKPOINTS | settings)
    stamped = env.from_source(source, WatermarkStrategy.no_watermarks(), "in").process(Stamps())
    with without_objects() as counts:
        found = collect(stamped.map(FailsAfterTwoCuts(tmp_path / "failed")))
    assert found == list(enumerate(TEXTS))
    assert (tmp_path / "failed").exists() and counts["read"] > COUNT / 2
