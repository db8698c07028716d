"""A sink whose guarantee is not chosen follows the job, and says so if the broker will not."""

import signal
import subprocess
import uuid
from pathlib import Path

import pytest

from headrace.common import SimpleStringSchema
from headrace.datastream import CheckpointingMode
from headrace.datastream.connectors.kafka import DeliveryGuarantee, FlinkKafkaProducer
from headrace.errors import InvalidJobError
from servers.running import running
from support.controls import note, noted
from support.jobs import new_env, wait_until
from support.kafka_jobs import as_user, kafka_sink, source_builder, stream_of

pytestmark = pytest.mark.kafka

AT_ONCE = {"restart-strategy.type": "fixed-delay", "restart-strategy.fixed-delay.delay": 0}
THE_LINE = r"\n    \.set_delivery_guarantee\(DeliveryGuarantee\.AT_LEAST_ONCE\)$"


def new_sink(topic, properties):
    return kafka_sink("", topic, None, properties)


def old_producer(topic, properties):
    return FlinkKafkaProducer(topic, SimpleStringSchema(), properties)


both_sinks = pytest.mark.parametrize("make_sink", [new_sink, old_producer])


def write_with_checkpoints(sink):
    env = new_env().enable_checkpointing(60_000)
    env.from_collection(["weir"]).add_sink(sink)
    env.execute()  # under a name of its own, since a finished job would not publish again


def fail_once(number):
    if number == 9000 and not noted("failed"):
        note("failed")
        raise RuntimeError("once")
    return str(number)


@both_sinks
def test_with_checkpoints_a_restart_doubles_nothing(broker, journal, make_sink):
    topics, env = [broker.new_topic(), broker.new_topic()], new_env(AT_ONCE)
    texts = env.enable_checkpointing(3_600_000).from_collection(range(10_000)).map(fail_once)
    for topic in topics:  # two sinks must not take each other's transactional id
        texts.add_sink(make_sink(topic, {"bootstrap.servers": broker.address, "linger.ms": 0}))
    env.execute("job")
    assert journal == ["failed"]
    for topic in topics:
        assert [*map(int, broker.read(topic))] == list(range(10_000))
        assert broker.count_offsets(topic) > 10_000  # a transaction's end takes an offset


@both_sinks
@pytest.mark.parametrize("mode", [None, CheckpointingMode.AT_LEAST_ONCE])
def test_otherwise_messages_are_sent_at_once(broker, start, make_sink, mode):
    source, target, env = broker.new_topic(), broker.new_topic(), new_env()
    broker.write(source, ["weir"])
    if mode:
        env.enable_checkpointing(3_600_000, mode)
    sink = make_sink(target, {"bootstrap.servers": broker.address})
    stream_of(env, source_builder(broker.address, source)).add_sink(sink)
    start(env)
    wait_until(lambda: broker.read(target) == ["weir"])
    assert broker.count_offsets(target) == 1


def test_a_job_goes_on_from_a_checkpoint_that_was_taken_with_another_guarantee(
    broker, tmp_path, journal
):
    source, target, written = broker.new_topic(), broker.new_topic(), []
    for guarantee in DeliveryGuarantee.NONE, None, DeliveryGuarantee.NONE:
        written.append(str(len(written)))
        broker.write(source, written[-1:])
        env = new_env({"execution.checkpointing.dir": tmp_path}).enable_checkpointing(3_600_000)
        texts = stream_of(env, source_builder(broker.address, source))
        texts.sink_to(kafka_sink(broker.address, target, guarantee))
        texts.map(note)
        job = env.execute_async("job")
        wait_until(lambda: journal == written)
        job.stop_with_savepoint(False, str(tmp_path / "savepoints")).result()
        job.get_job_execution_result().result()
    assert broker.read(target) == written


def test_javas_timeouts_may_outlast_a_transaction(broker):
    topic, timeouts = broker.new_topic(), {"delivery.timeout.ms": 120_000}
    write_with_checkpoints(
        kafka_sink(broker.address, topic, None, timeouts | {"request.timeout.ms": 90_000})
    )
    assert broker.read(topic) == ["weir"]


def test_a_start_that_cannot_be_exactly_once_names_the_line_to_add(broker):
    topic, prefix, markers = broker.new_topic(), uuid.uuid4().hex, broker.new_topic()
    broker.allow_only(prefix, "User:other", "ALL", "TRANSACTIONAL_ID", "PREFIXED")
    broker.allow_only(markers, "User:alice", "WRITE")
    forbidden = new_sink(topic, as_user(broker))
    forbidden._prefix = prefix
    unreadable = as_user(broker) | {"commit.marker.topic": markers}
    old_line = r"\n    semantic=Semantic\.AT_LEAST_ONCE$"
    for sink, refusal in [
        (forbidden, f"(?si)authorization.failed.*{THE_LINE}"),
        (new_sink(topic, unreadable), f"(?s)does not let the sink read.*{THE_LINE}"),
        (new_sink(topic, as_user(broker) | {"acks": "1"}), f"(?s)acks.*{THE_LINE}"),
        (old_producer(topic, unreadable), f"(?s)does not let the sink read.*{old_line}"),
    ]:
        with pytest.raises(InvalidJobError, match=refusal):
            write_with_checkpoints(sink)
    write_with_checkpoints(kafka_sink("", topic, DeliveryGuarantee.AT_LEAST_ONCE, unreadable))
    write_with_checkpoints(old_producer(topic, unreadable).set_log_failures_only(True))
    assert broker.read(topic) == ["weir", "weir"]


_STOPPED_JOB = """
import sys
from headrace.common import SimpleStringSchema
from headrace.datastream.connectors.kafka import DeliveryGuarantee, FlinkKafkaConsumer
from support.jobs import new_env
from support.kafka_jobs import kafka_sink

address, source, target, guarantee, interval = sys.argv[1:]
properties = {"bootstrap.servers": address, "group.id": source, "auto.offset.reset": "earliest"}
properties["auto.commit.interval.ms"] = interval
env = new_env()
texts = env.add_source(FlinkKafkaConsumer(source, SimpleStringSchema(), properties))
sink = kafka_sink(address, target, DeliveryGuarantee[guarantee], {"linger.ms": 50_000})
texts.map(lambda text: print("read", text, file=sys.stderr) or text).sink_to(sink)
env.execute("job")
"""


@pytest.mark.parametrize("guarantee", ["AT_LEAST_ONCE", "EXACTLY_ONCE"])
@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_without_checkpoints_offsets_never_run_ahead_of_the_output(
    broker, shell, guarantee, ending
):
    source, target = broker.new_topic(), broker.new_topic()
    broker.write(source, ["weir", "mill"])
    (shell.folder / "job.py").write_text(_STOPPED_JOB)
    interval = 50 if ending == "kill" else 3_600_000
    arguments = broker.address, source, target, guarantee, interval
    job = shell.python("job.py", *arguments, PYTHONPATH=str(Path(__file__).parents[1]))
    job.says("read mill")
    if ending == "kill":
        job.until(lambda: broker.lag(source, source) == [0])
        job.kill()
    else:
        job.signal_all(signal.SIGTERM)
        job.ends(128 + signal.SIGTERM)
    assert broker.lag(source, source) == [0]
    assert broker.read(target) == ["weir", "mill"]


_POLICY = """
import org.apache.kafka.common.errors.PolicyViolationException;

public class Policy implements org.apache.kafka.server.policy.CreateTopicPolicy {
    public void configure(java.util.Map<String, ?> settings) {}
    public void close() {}
    public void validate(RequestMetadata topic) {
        if (topic.topic().startsWith("__")) return;
        if (topic.configs().containsKey("segment.bytes") || topic.numPartitions() > 4)
            throw new PolicyViolationException("this plan has fixed segments and few partitions");
        if (topic.topic().equals("unwanted"))
            throw new PolicyViolationException("this name is not allowed");
    }
}
"""


def managed_broker(folder):
    from servers.kafka import Broker

    broker = Broker(folder)
    (folder / "Policy.java").write_text(_POLICY)
    compiler = "javac", "-proc:none", "-cp", broker._java[-1], folder / "Policy.java"
    subprocess.run(compiler, check=True)
    broker._java[-1] += f":{folder}"
    with broker._settings.open("a") as settings:
        settings.write("create.topic.policy.class.name=Policy\n")
    return broker


def test_the_marker_topic_fits_a_managed_brokers_policy():
    with running(managed_broker) as broker:
        topic = broker.new_topic()
        write_with_checkpoints(kafka_sink(broker.address, topic, None))
        assert broker.read(topic) == ["weir"]
        assert broker.setting("headrace-commit-markers", "cleanup.policy") == "compact"
        sink = kafka_sink(broker.address, topic, None, {"commit.marker.topic": "unwanted"})
        with pytest.raises(InvalidJobError, match=f"(?s)this name is not allowed.*{THE_LINE}"):
            write_with_checkpoints(sink)
