"""Dicts for records and accumulators: long sessions of clicks."""

from headrace.common import Time, WatermarkStrategy
from headrace.datastream import AggregateFunction
from headrace.datastream.window import EventTimeSessionWindows

COLUMNS = ["user", "action", "time", "cents"]
GAP = 30_000


def lines(count, random):
    for i in range(count):
        action = random.choice(["view", "view", "view", "cart", "buy"])
        cents = random.randrange(100, 9000) if action == "buy" else ""
        yield f"u{i // 40 + random.randrange(2000)}\t{action}\t{2 * i}\t{cents}"


def parse(line):
    click = dict(zip(COLUMNS, line.split("\t"), strict=True))
    click["time"] = int(click["time"])
    click["cents"] = int(click["cents"]) if click["cents"] else None
    return click


class Visit(AggregateFunction):
    def create_accumulator(self):
        return {"user": None, "clicks": 0, "carts": 0, "cents": 0}

    def add(self, click, visit):
        visit["user"] = click["user"]
        visit["clicks"] += 1
        if click["action"] in ("cart", "buy"):
            visit["carts"] += 1
        visit["cents"] += click["cents"] or 0
        return visit

    def merge(self, a, b):
        return {"user": a["user"], **{name: a[name] + b[name] for name in list(a)[1:]}}

    def get_result(self, visit):
        return visit


def show(visit):
    return "{user}: {clicks} clicks, {carts} in the cart, {cents} cents".format(**visit)


def job(text):
    strategy = WatermarkStrategy.for_monotonous_timestamps()
    return (
        text.map(parse)
        .assign_timestamps_and_watermarks(strategy.with_timestamp_assigner(lambda c, _: c["time"]))
        .key_by(lambda click: click["user"])
        .window(EventTimeSessionWindows.with_gap(Time.milliseconds(GAP)))
        .aggregate(Visit())
        .filter(lambda visit: visit["clicks"] >= 55)
        .map(show)
    )


def loop(text):
    function, visits, last_seen = Visit(), {}, {}
    for click in map(parse, text):
        user = click["user"]
        if user not in visits or click["time"] - last_seen[user] > GAP:
            if user in visits and visits[user]["clicks"] >= 55:
                yield show(visits[user])
            visits[user] = function.create_accumulator()
        function.add(click, visits[user])
        last_seen[user] = click["time"]
    yield from (show(visit) for visit in visits.values() if visit["clicks"] >= 55)
