"""Writes made-up payments to the topic `payments`, and says what the job should find."""

import argparse
import json
import random
import time

from confluent_kafka import Producer


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kafka")
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--per-second", type=int, default=2000)
    arguments = parser.parse_args()

    rng = random.Random(1)
    producer = Producer({"bootstrap.servers": arguments.kafka, "enable.idempotence": True})
    sent = thefts = total = 0
    began = time.monotonic()
    while sent < arguments.count:
        card, is_theft = f"card-{rng.randrange(1000)}", rng.random() < 0.005
        amounts = [rng.randrange(100, 20_000)]
        if is_theft:
            amounts = [rng.randrange(1, 100), rng.randrange(50_000, 200_000)]
        for cents in amounts:
            sent, total = sent + 1, total + cents
            producer.produce(
                "payments", json.dumps({"id": sent, "card": card, "cents": cents}), card
            )
        thefts += is_theft
        producer.poll(0)
        time.sleep(max(began + sent / arguments.per_second - time.monotonic(), 0))
    producer.produce("payments", '{"id": 0, "card": "card-0", "cents": "ten"}')
    if producer.flush(60):
        raise SystemExit("some payments were not delivered")
    print(f"{thefts} alerts, {total} cents, 1 unreadable message")


if __name__ == "__main__":
    main()
