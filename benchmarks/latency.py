"""From a record's sending to its result's arrival, Kafka to Kafka, on a lightly loaded job.

The job has two workers, a shuffle, keyed state, a checkpoint every second and an at-least-once
sink. The times include both trips through the broker.
"""

import argparse
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, TopicPartition

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from headrace.datastream import StreamExecutionEnvironment
from headrace.datastream.connectors.kafka import DeliveryGuarantee
from servers.kafka import Broker
from servers.running import running
from support.kafka_jobs import kafka_sink, source_builder, stream_of


def send(broker: Broker, topic: str, count: int, per_second: int) -> None:
    producer, began = broker.producer(**{"linger.ms": 0}), time.monotonic()
    for n in range(count):
        time.sleep(max(began + n / per_second - time.monotonic(), 0))
        producer.produce(topic, f"{n % 100},{time.monotonic()}", partition=n % 2)
        producer.poll(0)
    producer.flush()


def measure(
    broker: Broker, folder: str, seconds: int, warm_up: int, per_second: int
) -> list[float]:
    source, target = broker.new_topic(2), broker.new_topic(2)
    env = StreamExecutionEnvironment.get_execution_environment().set_parallelism(2)
    env.enable_checkpointing(1000).get_checkpoint_config().set_checkpoint_storage_dir(folder)
    (
        stream_of(env, source_builder(broker.address, source))
        .map(lambda text: (*text.split(","), 1))
        .key_by(lambda event: event[0])
        .reduce(lambda before, event: (event[0], event[1], before[2] + 1))
        .map(lambda event: event[1])
        .sink_to(kafka_sink(broker.address, target, DeliveryGuarantee.AT_LEAST_ONCE))
    )
    job = env.execute_async()
    consumer = broker.consumer(**{"fetch.wait.max.ms": 500})
    consumer.assign([TopicPartition(target, n, OFFSET_BEGINNING) for n in range(2)])
    count, delays_ms = (warm_up + seconds) * per_second, []
    threading.Thread(target=send, args=[broker, source, count, per_second], daemon=True).start()
    while len(delays_ms) < count:
        message = consumer.poll(60)
        assert message is not None and not message.error(), "the job gives no output"
        delays_ms.append((time.monotonic() - float(message.value())) * 1000)
    consumer.close()
    job.cancel().result()
    return delays_ms[warm_up * per_second :]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--warm-up", type=int, default=20, help="seconds, for the broker's JIT")
    parser.add_argument("--per-second", type=int, default=200)
    arguments = parser.parse_args()
    with running(Broker) as broker, tempfile.TemporaryDirectory() as folder:
        delays = measure(broker, folder, arguments.seconds, arguments.warm_up, arguments.per_second)
    cuts = statistics.quantiles(delays, n=100)
    print(
        f"{len(delays):,} records: median {cuts[49]:.1f} ms, 99th percentile {cuts[98]:.1f} ms, "
        f"longest {max(delays):.1f} ms"
    )


if __name__ == "__main__":
    main()
