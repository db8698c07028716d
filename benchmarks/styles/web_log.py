"""An access log, read with a regular expression: errors and bytes by section and minute."""

import re
from datetime import UTC, datetime, timedelta

from headrace.common import Duration, Time, WatermarkStrategy
from headrace.datastream.window import TumblingEventTimeWindows

LINE = re.compile(
    r'(?P<ip>\S+) \S+ \S+ \[(?P<time>[^\]]+)\] "(?P<method>[A-Z]+) (?P<path>\S+) [^"]*" '
    r"(?P<status>\d{3}) (?P<size>\d+|-)"
)
STATIC = (".css", ".js", ".png")


def lines(count, random):
    sections = ["shop", "cart", "blog", "help", "api", "Search", "bücher"]
    start = datetime(2024, 3, 1, tzinfo=UTC)
    for i in range(count):
        time = (start + timedelta(seconds=i // 200)).strftime("%d/%b/%Y:%H:%M:%S %z")
        path = f"/{random.choice(sections)}/{random.randrange(900)}"
        path += random.choice(["", "", "?page=2", ".css", ".png"])
        status = random.choice([200] * 12 + [304, 404, 500])
        size = "-" if status == 304 else random.randrange(40_000)
        address = f"10.0.{random.randrange(256)}.{random.randrange(256)}"
        yield f'{address} - - [{time}] "GET {path} HTTP/1.1" {status} {size}'


def parse(line):
    match = LINE.match(line)
    if not match:
        return
    path = match["path"].split("?")[0]
    if path.endswith(STATIC):
        return
    when = datetime.strptime(match.group("time"), "%d/%b/%Y:%H:%M:%S %z")
    size = 0 if match["size"] == "-" else int(match["size"])
    errors = 1 if int(match["status"]) >= 400 else 0
    yield path.split("/")[1].lower(), int(when.timestamp() * 1000), 1, errors, size


def combine(a, b):
    return a[0], max(a[1], b[1]), a[2] + b[2], a[3] + b[3], a[4] + b[4]


def show(total):
    section, last, hits, errors, size = total
    return f"{section} {last // 60_000} {hits} {errors / hits:.1%} {size}"


def job(text):
    strategy = WatermarkStrategy.for_bounded_out_of_orderness(Duration.of_seconds(5))
    return (
        text.flat_map(parse)
        .assign_timestamps_and_watermarks(strategy.with_timestamp_assigner(lambda hit, _: hit[1]))
        .key_by(lambda hit: hit[0])
        .window(TumblingEventTimeWindows.of(Time.minutes(1)))
        .reduce(combine)
        .map(show)
    )


def loop(text):
    totals = {}
    for line in text:
        for hit in parse(line):
            key = hit[0], hit[1] // 60_000
            totals[key] = combine(totals[key], hit) if key in totals else hit
    return map(show, totals.values())
