"""Web logs: the top pages of each minute and their visitors, from Apache's combined format."""

import re
from collections import defaultdict
from datetime import UTC, datetime

from common import START, read, run

from headrace.common import Duration, Time, WatermarkStrategy
from headrace.datastream.functions import ProcessAllWindowFunction
from headrace.datastream.window import TumblingEventTimeWindows

LOG_PATTERN = re.compile(
    r'^(?P<ip>[\d.]+) \S+ \S+ \[(?P<time>.*?)\] "(?P<method>\w+) (?P<path>\S+) HTTP/[\d.]+" '
    r'(?P<status>\d{3}) (?P<size>\d+|-) "(?P<referrer>[^"]*)" "(?P<agent>[^"]*)"$'
)
AGENTS = ["Mozilla/5.0 (X11; Linux x86_64) Firefox/124.0", "Googlebot/2.1", "Mozilla/5.0 (iPhone)"]


def sample(count, random):
    for i in range(count):
        at = datetime.fromtimestamp(START // 1000 + i // 100, UTC)
        page = random.choice(["/", "/cart", f"/item/{random.randrange(900)}", "/app.js", "/a?q=1"])
        yield (
            f"10.0.{random.randrange(9)}.{random.randrange(250)} - - [{at:%d/%b/%Y:%H:%M:%S %z}] "
            f'"GET {page} HTTP/1.1" {random.choice([200, 200, 200, 304, 404, 500])} '
            f'{random.choice(["-", random.randrange(9000)])} "-" "{random.choice(AGENTS)}"'
        )


def parse(line):
    match = LOG_PATTERN.match(line)
    if not match:
        return
    hit = match.groupdict()
    if re.search(r"bot|crawler|spider", hit["agent"], re.IGNORECASE):
        return
    if hit["path"].endswith((".js", ".css", ".png")):
        return
    yield {
        "ip": hit["ip"],
        "page": re.sub(r"/\d+", "/{id}", hit["path"].split("?")[0]),
        "status": int(hit["status"]),
        "bytes": 0 if hit["size"] == "-" else int(hit["size"]),
        "ts": int(datetime.strptime(hit["time"], "%d/%b/%Y:%H:%M:%S %z").timestamp() * 1000),
    }


class TopPages(ProcessAllWindowFunction):
    def process(self, context, elements):
        hits, errors, visitors = defaultdict(int), defaultdict(int), defaultdict(set)
        for hit in elements:
            hits[hit["page"]] += 1
            errors[hit["page"]] += hit["status"] >= 500
            visitors[hit["page"]].add(hit["ip"])
        minute = datetime.fromtimestamp(context.window().start / 1000, UTC).strftime("%H:%M")
        top = sorted(hits.items(), key=lambda kv: (-kv[1], kv[0]))[:3]
        for rank, (page, n) in enumerate(top, start=1):
            failed = errors[page] / n
            yield f"{minute} #{rank} {page:<12} {n:>6,} {failed:.1%} {len(visitors[page])}"


def access_log(env):
    marks = WatermarkStrategy.for_bounded_out_of_orderness(Duration.of_seconds(5))
    hits = read(env).flat_map(parse)
    hits = hits.assign_timestamps_and_watermarks(
        marks.with_timestamp_assigner(lambda h, _: h["ts"])
    )
    hits.window_all(TumblingEventTimeWindows.of(Time.minutes(1))).process(TopPages()).print()


if __name__ == "__main__":
    run(access_log)
