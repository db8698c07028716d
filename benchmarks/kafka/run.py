"""From Kafka to Kafka, with JSON, keyed state and exactly once, beside Flink on the same broker.

Both engines have parallelism 1 and a checkpoint every second. A rate is the records over a whole
process's time, less that of a run with 1,000 records. The broker shares the machine. Each run's
committed output is checked against a plain calculation.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from confluent_kafka import TopicPartition

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "tests"))
from servers import kafka  # noqa: E402
from servers.tools import java_classpath  # noqa: E402

TINY, CARDS = 1000, 100_000
CONNECTOR = "org.apache.flink:flink-sql-connector-kafka:5.0.0-2.2"
# Flink listens on every interface.
LOOPBACK_ONLY = "unshare", "-rn", "sh", "-c", 'ip link set lo up; exec "$@"', "sh"


class Input(NamedTuple):
    topic: str
    count: int
    checksum: int
    """Of the right output, in any order."""


def write_input(broker: kafka.Broker, count: int) -> Input:
    chance, counts, checksum = random.Random(7), Counter[str](), 0
    topic, producer = broker.new_topic(), broker.producer(**{"linger.ms": 50})
    for n in range(count):
        card, amount = f"c{chance.randrange(CARDS)}", f"{chance.randrange(50_000) / 100:.2f}"
        payment = {"id": f"{chance.getrandbits(64):016x}", "card": card, "merchant": f"m{n % 2000}"}
        payment |= {"country": "DE", "amount": amount, "status": "ok"}
        producer.produce(topic, json.dumps(payment | {"ts": 1_700_000_000_000 + n}))
        counts[card] += 1
        checksum += zlib.crc32(
            f'{{"card":"{card}","amount":"{amount}","count":{counts[card]}}}'.encode()
        )
        if n % 50_000 == 0:
            producer.flush()
    producer.flush()
    return Input(topic, count, checksum)


def checksum_of(broker: kafka.Broker, topic: str) -> int:
    consumer = broker.consumer(**{"enable.partition.eof": True, "fetch.queue.backoff.ms": 10})
    consumer.assign([TopicPartition(topic, 0, 0)])
    checksum = 0
    while True:
        for message in consumer.consume(10_000, 0.1):
            if message.error():
                consumer.close()
                return checksum
            checksum += zlib.crc32(message.value())


def run(broker: kafka.Broker, command: list[str], given: Input) -> tuple[float, float]:
    """Its seconds, and its seconds of CPU."""
    results = broker.new_topic()
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as said:
        variables = {"TMPDIR": scratch, "JAVA_TOOL_OPTIONS": f"-Djava.io.tmpdir={scratch}"}
        words = [*command, broker.address, given.topic, results, f"{scratch}/checkpoints"]
        began = time.perf_counter()
        job = subprocess.Popen(words, env=os.environ | variables, stdout=said, stderr=said)
        _, job.returncode, usage = os.wait4(job.pid, 0)
        seconds = time.perf_counter() - began
        if job.returncode:
            said.seek(0)
            sys.exit(f"{command[0]} failed:\n{said.read()[-3000:]}")
    if checksum_of(broker, results) != given.checksum:
        sys.exit(f"{command[0]} gave a wrong answer")
    broker.delete(results)
    return seconds, usage.ru_utime + usage.ru_stime


def rate_of(
    broker: kafka.Broker, name: str, command: list[str], inputs: list[Input], repeat: int
) -> float:
    medians = []
    for given in inputs:
        runs = [run(broker, command, given) for _ in range(repeat)]
        medians.append([statistics.median(each) for each in zip(*runs, strict=True)])
    count = inputs[1].count - inputs[0].count
    seconds, used = (full - tiny for tiny, full in zip(*medians, strict=True))
    print(f"{name}: {count / seconds:,.0f} records/s, at {used / count * 1e6:.2f} µs of CPU each")
    return count / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flink", type=Path, help="a venv with apache-flink; else headrace alone")
    parser.add_argument("--records", type=int, default=5_000_000)
    parser.add_argument("--repeat", type=int, default=3, help="runs of each; the median counts")
    parser.add_argument("--is-inside", action="store_true", help=argparse.SUPPRESS)
    asked = parser.parse_args()
    connector = java_classpath(CONNECTOR) if asked.flink else ""
    with tempfile.TemporaryDirectory() as scratch:
        broker = kafka.Broker(Path(scratch), ("-Xmx1g", "-XX:+UseParallelGC"))
        if asked.flink and not asked.is_inside:  # all is fetched by now
            sys.exit(subprocess.call([*LOOPBACK_ONLY, sys.executable, *sys.argv, "--is-inside"]))
        try:
            broker.start()
            inputs = [write_input(broker, count) for count in (TINY, asked.records)]
            ours = [sys.executable, str(HERE / "visits.py")]
            rate = rate_of(broker, "headrace", ours, inputs, asked.repeat)
            if asked.flink:
                jars = next(asked.flink.glob("lib/*/site-packages/pyflink/lib"))
                path = f"{jars}/*:{connector}:{scratch}"
                javac = "javac", "-proc:none", "-cp", path, "-d", scratch, HERE / "Visits.java"
                subprocess.run(javac, check=True)
                theirs = ["java", "-XX:+UseParallelGC", "-cp", path, "Visits"]
                ratio = rate / rate_of(broker, "Flink", theirs, inputs, asked.repeat)
                print(f"headrace is {ratio:.1f} times as fast")
        finally:
            broker.stop()


if __name__ == "__main__":
    main()
