"""JSON events with ISO times and optional fields: revenue by country, in sliding windows."""

import json
from datetime import UTC, datetime, timedelta

from headrace.common import Duration, Time, WatermarkStrategy
from headrace.datastream import AggregateFunction, ProcessWindowFunction
from headrace.datastream.window import SlidingEventTimeWindows

RATES = {"EUR": 1.08, "USD": 1.0, "JPY": 0.0067}


def lines(count, random):
    start = datetime(2024, 3, 1, tzinfo=UTC)
    for i in range(count):
        event = {
            "type": random.choice(["view", "view", "purchase"]),
            "time": (start + timedelta(milliseconds=5 * i)).isoformat(),
            "user": {"id": random.randrange(10**6), "country": random.choice(["DE", "US", "JP"])},
            "page": random.choice(["/", "/café", "/shoes/red"]),
        }
        if event["type"] == "purchase":
            event["currency"] = random.choice(list(RATES))
            event["items"] = [
                {"sku": f"sku-{random.randrange(500)}", "price": random.randrange(9999) / 100}
                for _ in range(random.randint(1, 3))
            ]
            if random.random() < 0.2:
                event["discount"] = random.choice([5, 12.5])
        yield json.dumps(event)


def purchases(line):
    try:
        event = json.loads(line)
    except json.JSONDecodeError:
        return
    if event["type"] == "purchase":
        total = sum(item["price"] for item in event["items"])
        total *= 1 - event.get("discount", 0) / 100
        yield {
            "country": event["user"]["country"],
            "time": int(datetime.fromisoformat(event["time"]).timestamp() * 1000),
            "dollars": round(total * RATES[event["currency"]], 2),
        }


class Revenue(AggregateFunction):
    def create_accumulator(self):
        return [0, 0.0]

    def add(self, purchase, totals):
        totals[0] += 1
        totals[1] += purchase["dollars"]
        return totals

    def merge(self, a, b):
        return [a[0] + b[0], a[1] + b[1]]

    def get_result(self, totals):
        return totals


class Report(ProcessWindowFunction):
    def process(self, country, context, results):
        orders, dollars = next(iter(results))
        yield f"{country} {context.window().start} {orders} {dollars:.2f}"


def job(text):
    strategy = WatermarkStrategy.for_bounded_out_of_orderness(Duration.of_seconds(1))
    return (
        text.flat_map(purchases)
        .assign_timestamps_and_watermarks(strategy.with_timestamp_assigner(lambda p, _: p["time"]))
        .key_by(lambda purchase: purchase["country"])
        .window(SlidingEventTimeWindows.of(Time.minutes(3), Time.minutes(1)))
        .aggregate(Revenue(), Report())
    )


def loop(text):
    windows = {}
    for line in text:
        for purchase in purchases(line):
            latest = purchase["time"] // 60_000 * 60_000
            for start in (latest, latest - 60_000, latest - 120_000):
                totals = windows.setdefault((purchase["country"], start), [0, 0.0])
                totals[0] += 1
                totals[1] += purchase["dollars"]
    for (country, start), (orders, dollars) in windows.items():
        yield f"{country} {start} {orders} {dollars:.2f}"
