"""The Kafka and Postgres connectors against bare loops over the same libraries.

It starts a broker and a database. Each job has one worker and takes a checkpoint every second. A
bare loop has the same client settings and does the same decoding or encoding. Times include
connecting, and each is the best of several rounds.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import psycopg

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from headrace.common import WatermarkStrategy
from headrace.datastream import DataStream, StreamExecutionEnvironment
from headrace.datastream.connectors._kafka.cluster import Cluster
from headrace.datastream.connectors.base import Source
from headrace.datastream.connectors.kafka import DeliveryGuarantee, KafkaOffsetsInitializer
from headrace.datastream.connectors.postgres import PostgresSink
from servers.kafka import Broker
from servers.postgres import Database, Postgres
from servers.running import running
from support.kafka_jobs import kafka_sink, source_builder, stream_of

PARTITIONS = 4
BLOCK = 1000
TEXTS = [
    f'{{"id": {n}, "card": "card-{n * 7919 % 1000}", "note": "{"x" * 56}"}}' for n in range(BLOCK)
]
ROWS = [(n, f"card-{n * 7919 % 1000}", n * 1.25, n % 2 == 0) for n in range(BLOCK)]


class Repeated(Source):
    def __init__(self, block: list[Any], count: int) -> None:
        self.block, self.count = block, count

    def read(self, split: str, position: Any) -> Iterator[tuple[list[Any], int]]:
        for done in range(position or 0, self.count // BLOCK):
            yield self.block.copy(), done + 1


def run_job(build: Callable[[StreamExecutionEnvironment], object]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        env = StreamExecutionEnvironment.get_execution_environment().set_parallelism(1)
        env.enable_checkpointing(1000).get_checkpoint_config().set_checkpoint_storage_dir(folder)
        build(env)
        env.execute()


def repeated(env: StreamExecutionEnvironment, block: list[Any], count: int) -> DataStream:
    return env.from_source(Repeated(block, count), WatermarkStrategy.no_watermarks(), "repeated")


def bare_produce(broker: Broker, topic: str, count: int) -> None:
    producer = Cluster({"bootstrap.servers": broker.address}).producer({})
    producer.list_topics(topic)
    for _ in range(count // BLOCK):
        for text in TEXTS:
            while True:
                try:
                    producer.produce(topic, text.encode())
                    break
                except BufferError:
                    producer.poll(0.01)
        producer.poll(0)
    producer.flush()


def bare_consume(broker: Broker, topic: str, count: int, reads_time: bool = False) -> None:
    from confluent_kafka import OFFSET_BEGINNING, TopicPartition

    consumer = Cluster({"bootstrap.servers": broker.address}).consumer({})
    consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in range(PARTITIONS)])
    while count:
        for message in consumer.consume(2000, 0.005):
            if not message.error():
                count -= 1
                message.value().decode()
                if reads_time:
                    message.timestamp()
    consumer.close()


def bare_copy(database: Database, count: int) -> None:
    with (
        psycopg.connect(database.url) as connection,
        connection.cursor().copy("COPY payments FROM STDIN") as copy,
    ):
        for _ in range(count // BLOCK):
            for row in ROWS:
                copy.write_row(row)


def compare(count: int, rounds: int, ways: dict[str, Callable[[], Any]], after: Any = None) -> None:
    """The first way is the bare one. `after` checks and clears what a way has written."""
    best = dict.fromkeys(ways, (float("inf"), 0.0))
    for _ in range(rounds):
        for name, way in ways.items():
            began, cpu_began = time.perf_counter(), time.process_time()
            way()
            taken = time.perf_counter() - began, time.process_time() - cpu_began
            best[name] = min(best[name], taken)
            if after:
                after()
    bare_seconds = next(iter(best.values()))[0]
    for name, (seconds, cpu) in best.items():
        print(
            f"{name:22} {count / seconds:10,.0f} records/s {bare_seconds / seconds:5.0%} "
            f"{cpu / count * 1e9:6,.0f} ns of CPU a record",
            flush=True,
        )


def measure_source(broker: Broker, count: int, rounds: int) -> None:
    topic = broker.new_topic(PARTITIONS)
    bare_produce(broker, topic, count)
    builder = source_builder(broker.address, topic).set_bounded(KafkaOffsetsInitializer.latest())

    def job(env: StreamExecutionEnvironment) -> None:
        stream_of(env, builder).filter(lambda text: not text).print()

    ways = {
        "bare consumer": lambda: bare_consume(broker, topic, count),
        "bare, with timestamps": lambda: bare_consume(broker, topic, count, reads_time=True),
        "KafkaSource": lambda: run_job(job),
    }
    compare(count, rounds, ways)
    broker.delete(topic)


def measure_sink(broker: Broker, count: int, rounds: int) -> None:
    topics = [broker.new_topic(PARTITIONS)]

    def write(guarantee: DeliveryGuarantee) -> None:
        sink = kafka_sink(broker.address, topics[-1], guarantee)
        run_job(lambda env: repeated(env, TEXTS, count).sink_to(sink))

    def next_topic() -> None:
        assert count <= broker.count_offsets(topics[-1]) < count + 1000  # commits take offsets
        broker.delete(topics[-1])
        topics.append(broker.new_topic(PARTITIONS))

    ways = {
        "bare producer": lambda: bare_produce(broker, topics[-1], count),
        "KafkaSink, at least": lambda: write(DeliveryGuarantee.AT_LEAST_ONCE),
        "KafkaSink, exactly": lambda: write(DeliveryGuarantee.EXACTLY_ONCE),
    }
    compare(count, rounds, ways, next_topic)


def measure_copy(database: Database, count: int, rounds: int) -> None:
    database.run("CREATE TABLE payments (id bigint, card text, amount float8, is_ok boolean)")
    sink = PostgresSink(database.url, "payments")

    def empty() -> None:
        assert database.run("SELECT count(*) FROM payments") == [(count,)]
        database.run("TRUNCATE payments")

    ways = {
        "bare COPY": lambda: bare_copy(database, count),
        "PostgresSink": lambda: run_job(lambda env: repeated(env, ROWS, count).sink_to(sink)),
    }
    compare(count, rounds, ways, empty)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=["source", "sink", "copy"])
    parser.add_argument("--records", type=int, default=5_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    size = arguments.records // BLOCK * BLOCK, arguments.rounds
    if arguments.only != "copy":
        with running(Broker, ["-Xmx1g"]) as broker:
            if arguments.only != "sink":
                measure_source(broker, *size)
            if arguments.only != "source":
                measure_sink(broker, *size)
    if arguments.only in (None, "copy"):
        with running(Postgres) as postgres:
            measure_copy(postgres.empty_database(), *size)


if __name__ == "__main__":
    main()
