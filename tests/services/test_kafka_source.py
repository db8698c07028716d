import json
import time
import uuid

import pytest

from headrace.common import DeserializationSchema, Row, SimpleStringSchema, Types
from headrace.datastream import ProcessFunction, RuntimeExecutionMode
from headrace.datastream.connectors.kafka import (
    FlinkKafkaConsumer,
    KafkaOffsetResetStrategy,
    KafkaOffsetsInitializer,
    KafkaRecord,
    KafkaRecordDeserializationSchema,
    KafkaTopicPartition,
)
from headrace.datastream.formats.json import JsonRowDeserializationSchema
from headrace.errors import InvalidJobError, JobExecutionError, RestoreError
from support.controls import note, noted
from support.jobs import collect, new_env, wait_until
from support.kafka_jobs import read_all, source_builder, stream_of

pytestmark = pytest.mark.kafka

Offsets, Reset = KafkaOffsetsInitializer, KafkaOffsetResetStrategy
DIGITS = [str(n) for n in range(10)]


def commit(broker, group, topic, offset):
    from confluent_kafka import TopicPartition

    consumer = broker.consumer(group)
    consumer.commit(offsets=[TopicPartition(topic, 0, offset)], asynchronous=False)
    consumer.close()


@pytest.fixture(scope="module")
def digits(broker):
    """Offsets 2 to 9, each a second after the last. The group of the same name is at 6."""
    topic = broker.new_topic()
    broker.write(topic, [{"value": n, "timestamp": 1000 * (int(n) + 1)} for n in DIGITS])
    broker.trim(topic, 2)
    commit(broker, topic, topic, 6)
    return topic


def at(topic, offset, *strategy):
    return Offsets.offsets({KafkaTopicPartition(topic, 0): offset}, *strategy)


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        (lambda t: (Offsets.earliest(), Offsets.latest()), "23456789"),
        (lambda t: (Offsets.latest(), Offsets.latest()), ""),
        (lambda t: (Offsets.earliest(), Offsets.earliest()), ""),
        (lambda t: (Offsets.timestamp(4001), Offsets.timestamp(8000)), "456"),
        (lambda t: (Offsets.timestamp(0), Offsets.timestamp(99_000)), "23456789"),
        (lambda t: (Offsets.timestamp(99_000), Offsets.latest()), ""),
        (lambda t: (Offsets.committed_offsets(), Offsets.latest()), "6789"),
        (lambda t: (at(t, 3), Offsets.committed_offsets()), "345"),
        (lambda t: (at("other", 3), at(t, 8)), "67"),
        (lambda t: (at(t, 0), at(t, 4)), "23"),
        (lambda t: (at(t, 50, Reset.LATEST), Offsets.latest()), ""),
    ],
)
def test_each_initializer_starts_and_stops_a_read(broker, digits, bounds, expected):
    start, stop = bounds(digits)
    builder = source_builder(broker.address, digits).set_group_id(digits)
    builder.set_property("commit.offsets.on.checkpoint", "false")
    builder.set_starting_offsets(start).set_unbounded(stop)
    assert "".join(collect(stream_of(new_env(), builder))) == expected


def test_a_start_that_cannot_be_made_is_refused(broker, digits):
    def builder(start):
        new_group = source_builder(broker.address, digits).set_group_id(uuid.uuid4().hex)
        return new_group.set_starting_offsets(start)

    assert read_all(builder(Offsets.committed_offsets(Reset.EARLIEST))) == DIGITS[2:]
    with pytest.raises(InvalidJobError, match=f"no offset for topic '{digits}', partition 0"):
        read_all(builder(Offsets.committed_offsets()))
    with pytest.raises(InvalidJobError, match="offsets from 2 to 10, but not 1"):
        read_all(builder(at(digits, 1, Reset.NONE)))
    with pytest.raises(InvalidJobError, match="has no topic 'missing'"):
        read_all(source_builder(broker.address, digits, "missing"))
    with pytest.raises(InvalidJobError, match="partition 4"):
        read_all(source_builder(broker.address).set_partitions({KafkaTopicPartition(digits, 4)}))
    with pytest.raises(InvalidJobError, match=r'No such configuration property: "fetch\.typo"'):
        read_all(source_builder(broker.address, digits).set_property("fetch.typo", "1"))


def test_topics_patterns_and_partitions_choose_the_input_and_keep_its_order(broker):
    prefix = uuid.uuid4().hex
    a, b, other = (broker.new_topic(2, f"{prefix}-{name}") for name in ("a", "b", "bb"))
    written = {(t, p): [f"{t} {p} {n}" for n in range(3000)] for t in (a, b, other) for p in (0, 1)}
    for (topic, partition), values in written.items():
        broker.write(topic, values, partition)

    def check(builder, parallelism, *chosen):
        found = sorted(read_all(builder, parallelism), key=lambda text: text.split()[:2])
        assert found == [value for each in chosen for value in written[each]]

    both = (a, 0), (a, 1), (b, 0), (b, 1)
    check(source_builder(broker.address, a, b), 1, *both)
    check(source_builder(broker.address).set_topic_pattern(f"{prefix}-."), 3, *both)
    chosen = {KafkaTopicPartition(a, 1), KafkaTopicPartition(b, 1)}
    check(source_builder(broker.address).set_partitions(chosen), 1, (a, 1), (b, 1))


@pytest.mark.parametrize(
    ("isolation", "expected"),
    [(None, ["kept", "last"]), ("read_uncommitted", ["kept", "aborted", "last", "aborted"])],
)
def test_a_bounded_read_ends_whatever_gaps_its_offsets_have(broker, isolation, expected):
    topic = broker.new_topic(partitions=2)
    producer = broker.producer(**{"transactional.id": topic})
    producer.list_topics(topic)
    producer.init_transactions()
    for values in ["kept", None], ["aborted"], ["last"], ["aborted"]:
        producer.begin_transaction()
        for value in values:
            producer.produce(topic, value, b"key", 0)
        producer.flush()
        producer.abort_transaction() if "aborted" in values else producer.commit_transaction()
    wait_until(lambda: broker.count_offsets(topic) == 9)  # the last marker comes a moment later

    builder = source_builder(broker.address, topic).set_group_id(topic)
    if isolation:
        builder.set_property("isolation.level", isolation)
    assert read_all(builder) == expected
    assert broker.lag(topic, topic) == [0, 0]


def test_a_bounded_read_runs_in_batch_mode(broker, digits):
    env = new_env().set_runtime_mode(RuntimeExecutionMode.BATCH)
    stream = stream_of(env, source_builder(broker.address, digits).set_bounded(Offsets.latest()))
    assert collect(stream.key_by(lambda text: 0).reduce(lambda a, b: a + b)) == ["23456789"]


class Whole(KafkaRecordDeserializationSchema):
    def deserialize(self, record):
        return record


class Stamps(ProcessFunction):
    def process_element(self, value, ctx):
        yield value, ctx.timestamp()


def test_a_users_deserializer_sees_keys_headers_and_places(broker):
    topic = broker.new_topic(partitions=2)
    first = {"value": b"v", "key": b"k", "headers": [("h", b"1"), ("h", None)], "timestamp": 5}
    broker.write(topic, [first, {"key": b"gone", "timestamp": 6}], partition=1)
    builder = source_builder(broker.address, topic).set_deserializer(Whole())
    stream = stream_of(new_env(), builder.set_bounded(Offsets.latest()))
    assert collect(stream.process(Stamps())) == [
        (KafkaRecord(topic, partition=1, offset=0, **first), 5),
        (KafkaRecord(topic, None, b"gone", [], 1, 6, 1), 6),
    ]


ROW = Types.ROW_NAMED(["n"], [Types.INT()])


class OwnJson(DeserializationSchema):
    def get_produced_type(self):
        return ROW

    def deserialize(self, message):
        return (json.loads(message.decode())["n"],)


@pytest.mark.parametrize(
    "schema", [JsonRowDeserializationSchema.builder().type_info(ROW).build(), OwnJson()]
)
def test_only_bad_records_are_skipped_and_a_functions_error_still_fails(
    broker, schema, diagnostics
):
    topic = broker.new_topic()
    bad = [b'{"n": 1', b'{"n": "\xff"}', b'{"n": 007}', b'{"n": "seven"}']
    values = [b'{"n": 1}', *bad[:2], b'{"n": 2}', *bad[2:], b'{"n": 3}']
    broker.write(topic, [{"value": value, "timestamp": n} for n, value in enumerate(values, 1)])

    def rows():
        builder = source_builder(broker.address, topic, schema=schema)
        return stream_of(new_env(), builder.set_bounded(Offsets.latest()))

    with pytest.raises(JobExecutionError, match=f"topic '{topic}', partition 0, offset 1"):
        collect(rows())
    stamped = collect(rows().skip_bad_records().process(Stamps()))
    assert stamped == [(Row(n=1), 1), (Row(n=2), 4), (Row(n=3), 7)]
    assert "4 bad records" in diagnostics.text
    dead = collect(rows().get_bad_records())
    assert [(each.offset, each.raw) for each in dead] == list(zip([1, 2, 4, 5], bad, strict=True))
    with pytest.raises(JobExecutionError, match="ValueError"):
        collect(rows().skip_bad_records().map(lambda row: int("x")))


def resumable(folder, builder):
    """A job that notes what it reads."""
    env = new_env({"execution.checkpointing.dir": folder}).enable_checkpointing(50)
    stream_of(env, builder).map(note)
    return env


def stop(job, folder):
    job.stop_with_savepoint(False, str(folder / "savepoints")).result()
    job.get_job_execution_result().result()


def test_a_new_partition_is_read_from_its_start_even_if_the_job_was_down(
    broker, tmp_path, journal, start
):
    topic = broker.new_topic()
    broker.write(topic, ["old"])
    builder = source_builder(broker.address, topic).set_starting_offsets(Offsets.latest())
    job = resumable(tmp_path, builder.set_group_id(topic)).execute_async("job")
    wait_until(lambda: broker.lag(topic, topic) == [0])
    broker.grow(topic, 2)
    broker.write(topic, ["while up"], partition=1)
    wait_until(lambda: broker.lag(topic, topic) == [0, 0])
    stop(job, tmp_path)

    broker.grow(topic, 3)
    broker.write(topic, ["while down"], partition=2)
    broker.write(topic, ["and here"], partition=0)
    start(resumable(tmp_path, builder))
    wait_until(lambda: broker.lag(topic, topic) == [0, 0, 0])
    assert sorted(journal) == ["and here", "while down", "while up"]


def test_a_pattern_finds_new_topics_and_outlives_deleted_ones(broker, tmp_path, journal, start):
    prefix = uuid.uuid4().hex
    builder = source_builder(broker.address).set_topic_pattern(f"{prefix}.*")
    start(resumable(tmp_path, builder.set_property("partition.discovery.interval.ms", "100")))
    for name in "ab":
        topic = broker.new_topic(name=prefix + name)
        broker.write(topic, [name])
        wait_until(lambda: name in journal)  # noqa: B023
        broker.delete(topic)
    assert journal == ["a", "b"]


def test_a_restart_before_any_checkpoint_goes_back_to_the_same_latest_offset(
    broker, journal, start
):
    topic = broker.new_topic()
    broker.write(topic, ["old"])

    def fail_once(text):
        note(text)
        assert noted("failed") or note("failed")

    env = new_env({"restart-strategy.type": "fixed-delay", "restart-strategy.fixed-delay.delay": 0})
    builder = source_builder(broker.address, topic).set_starting_offsets(Offsets.latest())
    stream_of(env, builder).map(fail_once)
    start(env)
    broker.write(topic, ["new"])
    wait_until(lambda: journal == ["new", "failed", "new"])


def test_input_that_is_gone_is_reported_at_a_restore(broker, tmp_path, journal, diagnostics):
    topic = broker.new_topic()
    broker.write(topic, DIGITS[:2])
    builder = source_builder(broker.address, topic)
    job = resumable(tmp_path, builder).execute_async("job")
    wait_until(lambda: len(journal) == 2)
    stop(job, tmp_path)

    broker.write(topic, DIGITS[2:])
    broker.trim(topic, 8)
    with pytest.raises(JobExecutionError, match=r"no longer has offset 2.*auto\.offset\.reset"):
        resumable(tmp_path, builder).execute("job")
    builder.set_property("auto.offset.reset", "earliest")
    job = resumable(tmp_path, builder).execute_async("job")
    wait_until(lambda: journal == ["0", "1", "8", "9"])
    stop(job, tmp_path)
    assert "messages are lost" in diagnostics.text

    broker.delete(topic)
    broker.write(broker.new_topic(name=topic), DIGITS * 2)
    with pytest.raises(RestoreError, match="was made anew"):
        resumable(tmp_path, builder).execute("job")


def test_offsets_are_committed_only_by_a_completed_checkpoint(broker, tmp_path, journal):
    topic = broker.new_topic()
    broker.write(topic, DIGITS)
    properties = {"bootstrap.servers": broker.address, "group.id": topic}
    properties |= {"auto.offset.reset": "earliest", "auto.commit.interval.ms": 1}
    env = new_env().enable_checkpointing(3_600_000)
    env.add_source(FlinkKafkaConsumer(topic, SimpleStringSchema(), properties)).map(note)
    job = env.execute_async("job")
    wait_until(lambda: journal == DIGITS)
    time.sleep(0.2)
    assert broker.lag(topic, topic) == [None]
    stop(job, tmp_path)
    assert broker.lag(topic, topic) == [0]


@pytest.mark.parametrize(
    ("choose", "expected"),
    [
        (lambda consumer: consumer, "6789"),
        (lambda consumer: consumer.set_start_from_earliest(), "23456789"),
        (lambda consumer: consumer.set_start_from_timestamp(9000), "89"),
    ],
)
def test_the_old_consumer_commits_by_itself_without_checkpoints(
    broker, digits, journal, start, choose, expected
):
    group = uuid.uuid4().hex
    commit(broker, group, digits, 6)
    properties = {"bootstrap.servers": broker.address, "group.id": group}
    properties["auto.commit.interval.ms"] = "50"
    env = new_env()
    env.add_source(choose(FlinkKafkaConsumer([digits], SimpleStringSchema(), properties))).map(note)
    start(env)
    wait_until(lambda: broker.lag(group, digits) == [0])
    assert "".join(journal) == expected
