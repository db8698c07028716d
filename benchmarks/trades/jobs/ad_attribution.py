"""Ad tech: clicks joined to their impressions, and each campaign's spend in sliding windows."""

import json
from urllib.parse import parse_qs, urlparse

from common import START, read, run, text_sink

from headrace.common import Duration, Time, Types, WatermarkStrategy
from headrace.datastream import ProcessJoinFunction
from headrace.datastream.window import SlidingEventTimeWindows


def sample(count, random):
    for i in range(count):
        event = {"type": "impression", "id": f"imp-{i}", "ts": START + i * 5}
        if random.random() < 0.25:
            query = f"utm_campaign=c{random.randrange(50)}&utm_source=feed+{random.randrange(4)}"
            event.update(type="click", id=f"imp-{i - random.randrange(400)}")
            event["url"] = f"https://shop.example/p/{random.randrange(999)}?{query}"
        else:
            event["bid"] = {"cpc": random.randrange(5, 300) / 100, "currency": "USD"}
        yield json.dumps(event)


class Attribute(ProcessJoinFunction):
    def process_element(self, impression, click, ctx):
        query = parse_qs(urlparse(click["url"]).query)
        campaign = query.get("utm_campaign", ["unknown"])[0]
        yield campaign, 1, round(impression["bid"]["cpc"] * 100), click["ts"] - impression["ts"]


def report(total):
    campaign, clicks, cents, delay = total
    return "%s clicks=%d spend=%.2f delay=%dms" % (campaign, clicks, cents / 100, delay // clicks)  # noqa: UP031


def ad_attribution(env):
    marks = WatermarkStrategy.for_bounded_out_of_orderness(Duration.of_seconds(1))
    events = (
        read(env)
        .map(lambda line: json.loads(line))
        .assign_timestamps_and_watermarks(marks.with_timestamp_assigner(lambda e, _: e["ts"]))
    )
    impressions = events.filter(lambda e: e["type"] == "impression").key_by(lambda e: e["id"])
    clicks = events.filter(lambda e: e["type"] == "click").key_by(lambda e: e["id"])
    (
        impressions.interval_join(clicks)
        .between(Time.seconds(0), Time.seconds(10))
        .process(Attribute())
        .key_by(lambda t: t[0])
        .window(SlidingEventTimeWindows.of(Time.minutes(1), Time.seconds(20)))
        .reduce(lambda a, b: (a[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]))
        .map(report, Types.STRING())
        .sink_to(text_sink("spend"))
    )


if __name__ == "__main__":
    run(ad_attribution)
