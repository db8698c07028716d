"""Kafka sources in catch-up runs, and in jobs that are edited between runs."""

import threading
import uuid
from collections import Counter

import pytest

from headrace.datastream.connectors.kafka import KafkaOffsetResetStrategy, KafkaOffsetsInitializer
from headrace.errors import RestoreError
from support.jobs import committed_lines, file_sink, new_env
from support.kafka_jobs import source_builder, stream_of

pytestmark = pytest.mark.kafka

Offsets = KafkaOffsetsInitializer


@pytest.fixture
def run(tmp_path):
    """Makes a catch-up run, and returns what it has published."""

    def run(builder, settings=None, parallelism=1):
        before = Counter(committed_lines(tmp_path / "out"))
        fixed = {"execution.checkpointing.dir": tmp_path, "execution.catch-up": True}
        env = new_env(fixed | (settings or {}), parallelism)
        stream_of(env, builder).sink_to(file_sink(tmp_path / "out"))
        env.execute("job")
        return "".join(sorted((Counter(committed_lines(tmp_path / "out")) - before).elements()))

    return run


@pytest.mark.parametrize("is_bounded", [False, True])
def test_each_run_reads_what_is_new_in_old_and_new_partitions(broker, run, is_bounded):
    topic = broker.new_topic(2)
    builder = source_builder(broker.address, topic).set_group_id(topic)
    if is_bounded:
        builder.set_bounded(Offsets.latest())
    broker.write(topic, "ab")
    assert run(builder) == "ab"
    assert run(builder) == ""
    broker.grow(topic, 3)
    for partition, value in enumerate("cde"):
        broker.write(topic, value, partition)
    assert run(builder, parallelism=2) == "cde"
    assert broker.lag(topic, topic) == [0, 0, 0]
    if is_bounded:
        broker.write(topic, "f")
        assert run(builder, {"execution.catch-up": False}) == "f"
        assert run(builder, {"execution.catch-up": False}) == run(builder) == ""


def test_a_run_ends_although_messages_keep_coming_and_a_transaction_is_open(broker, run):
    busy, held = broker.new_topic(), broker.new_topic()
    broker.write(held, "a")
    producer = broker.producer(**{"transactional.id": uuid.uuid4().hex})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(held, b"b")
    producer.flush()
    is_over, written = threading.Event(), []

    def keep_writing():
        while not is_over.is_set():
            broker.write(busy, "x" * 10)
            written.append("x" * 10)

    writer = threading.Thread(target=keep_writing)
    writer.start()
    builder = source_builder(broker.address, busy, held)
    try:
        first = run(builder)
    finally:
        is_over.set()
        writer.join()
    assert first.rstrip("x") == "a"
    producer.commit_transaction()
    broker.write(held, "c")
    assert sorted(first + run(builder) + run(builder)) == sorted("abc" + "".join(written))


def test_an_added_topic_starts_by_itself_and_the_old_one_keeps_its_offsets(broker, run):
    old, new, later = (broker.new_topic() for _ in range(3))
    for topic, values in (old, "ab"), (new, "xy"), (later, "z"):
        broker.write(topic, values)
    assert run(source_builder(broker.address, old)) == "ab"
    broker.write(old, "c")
    no_fallback = Offsets.committed_offsets(KafkaOffsetResetStrategy.NONE)
    both = source_builder(broker.address, old, new).set_group_id(old)
    assert run(both.set_starting_offsets(no_fallback)) == "cxy"

    broker.grow(old, 2)
    broker.write(old, "d", 1)
    from_now = source_builder(broker.address, old, new, later).set_starting_offsets(
        Offsets.latest()
    )
    assert run(from_now) == "d"
    broker.write(later, "e")
    assert run(source_builder(broker.address).set_topic_pattern(f"{old}|{new}|{later}")) == "e"


def test_a_removed_topic_is_refused_and_once_allowed_the_other_is_not_read_again(broker, run):
    kept, removed = broker.new_topic(), broker.new_topic()
    broker.write(kept, "a")
    assert run(source_builder(broker.address, kept, removed)) == "a"
    broker.write(kept, "b")
    with pytest.raises(RestoreError, match=f"topic '{removed}', partition 0"):
        run(source_builder(broker.address, kept))
    allow = {"execution.state-recovery.ignore-unclaimed-state": True}
    assert run(source_builder(broker.address, kept), allow) == "b"


def test_changed_starting_offsets_are_named_and_have_no_effect(broker, run, diagnostics):
    topic = broker.new_topic()
    broker.write(topic, "ab")
    builder = source_builder(broker.address, topic)
    assert (run(builder), run(builder)) == ("ab", "")
    assert "starting offsets" not in diagnostics.text
    assert run(builder.set_starting_offsets(Offsets.timestamp(5))) == ""
    assert "have changed from earliest() to timestamp(5), which has no effect" in diagnostics.text


def test_a_topic_that_was_made_anew_is_refused_and_the_way_on_works(broker, run):
    topic = broker.new_topic()
    broker.write(topic, "a")
    assert run(source_builder(broker.address, topic)) == "a"
    broker.delete(topic)
    broker.write(broker.new_topic(name=topic), "b")
    with pytest.raises(RestoreError, match="--drop-state and the source's uid or name"):
        run(source_builder(broker.address, topic))
    drop = {"execution.state-recovery.drop": "kafka"}
    assert run(source_builder(broker.address, topic), drop) == "b"
