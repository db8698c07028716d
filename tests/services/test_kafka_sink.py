import pickle
import signal
import time
import uuid

import pytest

from headrace.common import Row, SerializationSchema, SimpleStringSchema, Types, WatermarkStrategy
from headrace.common.watermark_strategy import TimestampAssigner
from headrace.datastream.connectors import _pending
from headrace.datastream.connectors._kafka import transactions
from headrace.datastream.connectors.kafka import (
    DeliveryGuarantee,
    FlinkKafkaProducer,
    KafkaRecord,
    KafkaRecordSerializationSchema,
    KafkaTopicSelector,
    Semantic,
)
from headrace.datastream.formats.json import JsonRowSerializationSchema
from headrace.errors import InvalidJobError, JobExecutionError, RestoreError
from support import striking
from support.jobs import new_env, wait_until
from support.kafka_jobs import Writing, kafka_sink, to_topic

pytestmark = pytest.mark.kafka

ALL_NUMBERS = list(range(striking.SPLITS * striking.PER_SPLIT))


def write(records, sink, settings=None, timestamp=None):
    env = new_env(settings)
    stream = env.from_collection(records)
    if timestamp:
        strategy = WatermarkStrategy.no_watermarks().with_timestamp_assigner(Fixed(timestamp))
        stream = stream.assign_timestamps_and_watermarks(strategy)
    stream.add_sink(sink)
    env.execute("job")


class Fixed(TimestampAssigner):
    def __init__(self, timestamp):
        self.timestamp = timestamp

    def extract_timestamp(self, value, record_timestamp):
        return self.timestamp


class FirstWord(SerializationSchema):
    def open(self):
        self.separator = " "

    def serialize(self, element):
        return element.split(self.separator)[0].encode()


@pytest.mark.parametrize("guarantee", DeliveryGuarantee)
def test_messages_have_their_key_headers_timestamp_and_order(broker, guarantee):
    topic = broker.new_topic(partitions=7)
    records = to_topic(topic).set_key_serialization_schema(FirstWord())
    records.set_header_provider(lambda text: {"length": str(len(text)), "none": None})
    texts = [f"{key} {n}" for n in range(500) for key in ("21", "foobar")]
    write(texts, kafka_sink(broker.address, records.build(), guarantee), timestamp=1234)

    messages = broker.messages(topic)
    # The hashes are those in the tests of Kafka's Java client.
    for key, murmur2 in [(b"21", -973932308), (b"foobar", -790332482)]:
        ours = [message for message in messages if message.key() == key]
        assert [message.value() for message in ours] == [b"%s %d" % (key, n) for n in range(500)]
        assert {message.partition() for message in ours} == {(murmur2 & 0x7FFFFFFF) % 7}
        assert ours[0].headers() == [("length", b"%d" % (len(key) + 2)), ("none", None)]
    assert {message.timestamp()[1] for message in messages} == {1234}


@pytest.mark.parametrize("as_tuple", [False, True])
def test_a_key_schema_may_have_fewer_fields_than_the_record(broker, as_tuple):
    def as_json(*names):
        row_type = Types.ROW_NAMED([*names], [Types.STRING(), Types.INT()][: len(names)])
        return JsonRowSerializationSchema.builder().with_type_info(row_type).build()

    topic = broker.new_topic()
    records = to_topic(topic, as_json("site", "level")).set_key_serialization_schema(
        as_json("site")
    )
    record = ("weir", 3) if as_tuple else Row(site="weir", level=3)
    write([record], kafka_sink(broker.address, records.build(), None))
    [message] = broker.messages(topic)
    assert (message.key(), message.value()) == (b'{"site":"weir"}', b'{"site":"weir","level":3}')


def test_a_selector_chooses_topics_which_the_broker_may_create(broker):
    prefix = uuid.uuid4().hex

    class ByWord(KafkaTopicSelector):
        def apply(self, data):
            return f"{prefix}-{data.split()[0]}"

    for selector in ByWord(), ByWord().apply:
        records = to_topic("unused").set_topic_selector(selector).build()
        write(["a 1", "b 2", "a 3"], kafka_sink(broker.address, records))
    assert broker.read(f"{prefix}-a") == ["a 1", "a 3"] * 2
    assert broker.read(f"{prefix}-b") == ["b 2"] * 2


class AsGiven(KafkaRecordSerializationSchema):
    def __init__(self, topic):
        self.topic = topic

    def serialize(self, element, timestamp):
        return KafkaRecord(**{"topic": self.topic, **element}) if element else None


@pytest.mark.parametrize("guarantee", [DeliveryGuarantee.EXACTLY_ONCE, DeliveryGuarantee.NONE])
def test_a_users_serializer_makes_whole_messages(broker, guarantee):
    topic = broker.new_topic(partitions=2)
    given = [
        {"value": None, "key": b"gone", "partition": 1, "timestamp": 7},
        {},
        {"value": b"", "partition": 0, "headers": [("a", b"1"), ("a", b"2")], "timestamp": -5},
    ]
    write(given, kafka_sink(broker.address, AsGiven(topic), guarantee))
    first, second = broker.messages(topic)
    assert (first.value(), first.key(), first.headers()) == (b"", None, given[2]["headers"])
    assert first.timestamp()[1] > 10**12
    assert (second.value(), second.key(), second.timestamp()[1]) == (None, b"gone", 7)


@pytest.mark.parametrize(
    ("misfit", "message"),
    [
        ({"value": "text"}, "must return a KafkaRecord, with bytes"),
        ({"value": b"", "partition": 1}, "has no partition 1"),
        ({"value": b"", "topic": "a b"}, "a topic's name has letters"),
        ({"value": b"", "headers": [("a", 1)]}, "a header is a name and its bytes"),
        ({"value": b"x" * (1 << 20)}, "1,048,576 bytes is too large for max.request.size"),
    ],
)
def test_a_misfit_fails_before_it_is_in_a_checkpoint(broker, tmp_path, misfit, message):
    topic, settings = broker.new_topic(), {"execution.checkpointing.dir": tmp_path}
    for guarantee in DeliveryGuarantee.AT_LEAST_ONCE, DeliveryGuarantee.EXACTLY_ONCE:
        with pytest.raises(JobExecutionError, match=message):
            write([misfit], kafka_sink(broker.address, AsGiven(topic), guarantee), settings)
    write([{"value": b"good"}], kafka_sink(broker.address, AsGiven(topic)), settings)
    assert broker.read(topic) == ["good"]


def test_a_full_queue_holds_the_job_back_and_loses_nothing(broker):
    topic, texts = broker.new_topic(), [f"{n:01000}" for n in range(3000)]
    guarantee, properties = DeliveryGuarantee.AT_LEAST_ONCE, {"buffer.memory": "20000"}
    write(texts, kafka_sink(broker.address, topic, guarantee, properties))
    assert broker.read(topic) == texts


@pytest.mark.parametrize("semantic", Semantic)
def test_the_old_producer_writes_timestamps_only_if_asked(broker, semantic):
    topic, config = broker.new_topic(), {"bootstrap.servers": broker.address, "group.id": "g"}
    producer = FlinkKafkaProducer(topic, SimpleStringSchema(), config, semantic=semantic)
    write(["now"], producer, timestamp=1234)
    write(["then"], producer.set_write_timestamp_to_kafka(True), timestamp=1234)
    stamps = {each.value(): each.timestamp()[1] == 1234 for each in broker.messages(topic)}
    assert stamps == {b"now": False, b"then": True}


def test_a_failed_delivery_fails_the_job_unless_it_is_only_to_be_logged(broker, diagnostics):
    topic = broker.new_topic(**{"max.message.bytes": "1000"})
    producer = FlinkKafkaProducer(
        topic, SimpleStringSchema(), {"bootstrap.servers": broker.address}
    )
    with pytest.raises(JobExecutionError, match="refused a message"):
        write(["x" * 2000], producer)
    write(["x" * 2000], producer.set_log_failures_only(True))
    assert "output is lost" in diagnostics.text


def test_a_transaction_timeout_above_the_brokers_limit_is_refused_at_the_start(broker):
    sink = kafka_sink(
        broker.address, broker.new_topic(), properties={"transaction.timeout.ms": 3_600_000}
    )
    with pytest.raises(InvalidJobError, match=r"Lower transaction\.timeout\.ms"):
        write(["weir"], sink, {"execution.checkpointing.interval": "1s"})


_JOB = """
from headrace.datastream.connectors._kafka.transactions import Publisher
from support.kafka_jobs import kafka_sink
from support.striking import Strike, numbers

env, stream = numbers(Strike(Publisher, "_commit"))
properties = {{"transaction.timeout.ms": {timeout_ms}}}
stream.map(str).sink_to(kafka_sink({address!r}, {topic!r}, properties=properties))
env.execute("job")
"""


_NATIVE = """
from headrace.common import Configuration
env.configure(Configuration().set_string("execution.native-tier", "always"))
env.execute("""


@pytest.mark.parametrize(
    ("moment", "parallelism", "is_native"),
    [("before", 1, False), ("after", 2, False), ("before", 2, True)],
)
def test_a_kill_beside_the_commit_neither_loses_nor_doubles_nor_blocks(
    shell, broker, moment, parallelism, is_native
):
    topic = broker.new_topic()
    job = _JOB.format(address=broker.address, topic=topic, timeout_ms=900_000)
    job = job.replace("env.execute(", _NATIVE) if is_native else job
    striking.run(shell, job, 3, moment).ends(-signal.SIGKILL)
    assert "resuming" in striking.run(shell, job, parallelism).ends().err
    # A transaction that was left open would hide all that follows it.
    assert sorted(map(int, broker.read(topic))) == ALL_NUMBERS
    if moment == "before":
        assert len(broker.read(topic, "read_uncommitted")) > len(ALL_NUMBERS)


def test_output_is_sent_again_after_its_transaction_has_timed_out(shell, broker):
    topic = broker.new_topic()
    job = _JOB.format(address=broker.address, topic=topic, timeout_ms=3000)
    striking.run(shell, job, 1, "before").ends(-signal.SIGKILL)
    broker.write(topic, ["-1"])
    wait_until(lambda: time.sleep(0.2) or "-1" in broker.read(topic))  # the broker has aborted it
    striking.run(shell, job, 1).ends()
    assert sorted(map(int, broker.read(topic))) == [-1, *ALL_NUMBERS]


def test_a_writer_whose_output_was_taken_over_can_commit_nothing(broker):
    topic = broker.new_topic()
    zombie = Writing(broker, topic)
    first, second = zombie.prepare(["a"]), zombie.prepare(["b"])
    zombie.sink.commit(first)

    heir = Writing(broker, topic, attempt=1)
    own = heir.prepare(["c"])
    heir.sink.commit(first)
    with pytest.raises(ConnectionError, match=r"(?i)fenced|old epoch"):
        zombie.sink.commit(second)
    heir.sink.commit(second)
    heir.sink.commit(own)
    assert broker.read(topic) == ["a", "b", "c"]

    # A return to an older checkpoint repeats no commit, and no marker suppresses new output.
    returned = Writing(broker, topic, attempt=2)
    returned.sink.commit(first)
    returned.sink.commit(returned.prepare(["b"]))
    assert broker.read(topic) == ["a", "b", "c", "b"]


def test_a_lost_marker_is_reported_and_nothing_is_sent(broker):
    topic, properties = broker.new_topic(), {"commit.marker.topic": uuid.uuid4().hex}
    old = Writing(broker, topic, properties=properties)
    prepared = old.prepare(["a"])
    old.sink.commit(prepared)
    old.writer.close()
    assert broker.setting(properties["commit.marker.topic"], "cleanup.policy") == "compact"
    broker.delete(properties["commit.marker.topic"])
    with pytest.raises(RestoreError, match=r"no marker.*--drop-state"):
        Writing(broker, topic, None, 1, properties).sink.commit(prepared)
    assert broker.read(topic) == ["a"]


def test_large_output_is_committed_in_parts_and_resumes_between_them(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(_pending, "CHUNK_BYTES", 20_000)
    monkeypatch.setattr(transactions, "_MAX_TRANSACTION_SECONDS", 0)
    topic, texts = broker.new_topic(), [f"{n:01000}" for n in range(100)]
    old = Writing(broker, topic, tmp_path)
    prepared = old.prepare(texts)
    assert len(pickle.dumps(prepared)) < 21_000
    third = sorted(tmp_path.iterdir())[2]
    third.rename(tmp_path / "aside")
    with pytest.raises(RestoreError, match=f"{third}.*is gone"):
        old.sink.commit(prepared)
    assert 0 < len(broker.read(topic)) < 50

    (tmp_path / "aside").rename(third)
    Writing(broker, topic, tmp_path, 1).sink.commit(prepared)
    assert broker.read(topic) == texts
    assert not list(tmp_path.iterdir())
