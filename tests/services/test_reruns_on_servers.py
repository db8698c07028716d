"""A finished job that reads Kafka, or writes to Kafka or Postgres, is run again."""

import pytest

from headrace.common import Row
from headrace.datastream.connectors.kafka import (
    KafkaOffsetResetStrategy,
    KafkaOffsetsInitializer,
)
from headrace.datastream.connectors.postgres import PostgresSink
from headrace.errors import RestoreError
from support.jobs import committed_lines, file_sink, new_env
from support.kafka_jobs import kafka_sink, source_builder, stream_of
from support.postgres_jobs import PAIR, jdbc_sink, write

UPSERT = "INSERT INTO totals VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET n = "


@pytest.fixture
def settings(tmp_path):
    return {"execution.checkpointing.dir": tmp_path, "execution.checkpointing.interval": 100}


@pytest.fixture
def copy(broker, settings, tmp_path):
    def copy(topic, start=None):
        builder = source_builder(broker.address, topic).set_group_id(topic)
        builder.set_starting_offsets(start or KafkaOffsetsInitializer.earliest())
        env = new_env(settings)
        bounded = builder.set_bounded(KafkaOffsetsInitializer.latest())
        stream_of(env, bounded).sink_to(file_sink(tmp_path / "out"))
        env.execute("job")
        return "".join(sorted(committed_lines(tmp_path / "out")))

    return copy


@pytest.mark.kafka
def test_a_topic_is_known_by_its_offsets(broker, copy):
    topic = broker.new_topic(partitions=2)
    broker.write(topic, "abc")
    assert copy(topic) == copy(topic) == "abc"
    broker.trim(topic, 1)
    assert copy(topic) == "abc"
    broker.write(topic, "d")
    with pytest.raises(RestoreError, match=f"Both have messages of topic '{topic}', partition 0"):
        copy(topic)
    broker.trim(topic, 3)
    assert copy(topic) == "abcd"
    broker.delete(topic)
    broker.write(broker.new_topic(name=topic), "efg")
    assert copy(topic) == "abcdefg"


@pytest.mark.kafka
def test_a_job_that_starts_at_its_groups_offsets_always_runs(broker, copy):
    topic = broker.new_topic()
    committed = KafkaOffsetsInitializer.committed_offsets(KafkaOffsetResetStrategy.EARLIEST)
    broker.write(topic, "ab")
    assert copy(topic, committed) == copy(topic, committed) == "ab"
    broker.write(topic, "c")
    assert copy(topic, committed) == "abc"


@pytest.mark.kafka
def test_a_topic_gets_the_output_once_unless_it_was_made_anew(broker, settings):
    def publish(topic):
        write(["a", "b"], kafka_sink(broker.address, topic), settings=settings)
        return len(broker.read(topic))

    topic = broker.new_topic()
    assert publish(topic) == publish(topic) == publish(broker.new_topic()) == 2
    broker.delete(topic)
    assert publish(broker.new_topic(name=topic)) == 2


def loader(database, settings, sink):
    def load(*numbers):
        write([Row(str(n % 10), n) for n in numbers], sink(), PAIR, settings)
        return [n for (n,) in database.run("SELECT n FROM totals ORDER BY n")]

    return load


@pytest.mark.postgres
@pytest.mark.parametrize("sql", [None, "insert into totals(key, n) values (?, ?)"])
def test_a_table_gets_the_output_once_unless_it_was_emptied(database, settings, sql):
    database.run("CREATE TABLE totals (key text, n int)")

    def sink():
        return jdbc_sink(database, sql) if sql else PostgresSink(database.url, "totals")

    load = loader(database, settings, sink)
    assert load(1, 2) == load(1, 2) == [1, 2]
    with pytest.raises(RestoreError, match=r"the table public\.totals in the Postgres database"):
        load(1, 2, 3)
    database.run("TRUNCATE totals")
    assert load(3) == [3]
    assert load(1, 2) == [1, 2, 3]


@pytest.mark.postgres
@pytest.mark.parametrize("sql", [None, f"{UPSERT}EXCLUDED.n"])
def test_an_upsert_doubles_nothing_so_it_is_never_refused(database, settings, sql, diagnostics):
    database.run("CREATE TABLE totals (key text PRIMARY KEY, n int)")

    def sink():
        if sql:
            return jdbc_sink(database, sql)
        return PostgresSink(database.url, "totals", upsert_key="key")

    load = loader(database, settings, sink)
    assert [load(1), load(1, 2), load(11), load(1), load(1)] == [
        [1],
        [1, 2],
        [2, 11],
        *[[1, 2]] * 2,
    ]
    assert "has nothing to do" in diagnostics.messages[-1]


@pytest.mark.postgres
def test_an_upsert_that_adds_up_is_refused_like_an_insert(database, settings):
    database.run("CREATE TABLE totals (key text PRIMARY KEY, n int)")
    load = loader(database, settings, lambda: jdbc_sink(database, f"{UPSERT}totals.n + EXCLUDED.n"))
    assert load(1) == load(1) == [1]
    with pytest.raises(RestoreError, match="overlaps"):
        load(1, 2)
