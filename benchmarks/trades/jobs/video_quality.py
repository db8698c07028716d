"""Streaming video: distinct viewers and stalls by network, with late beacons set aside."""

import json

from common import START, read, run, text_sink

from headrace.common import Duration, Time, Types, WatermarkStrategy
from headrace.datastream import AggregateFunction, OutputTag, ProcessWindowFunction
from headrace.datastream.window import SlidingEventTimeWindows


def sample(count, random):
    for i in range(count):
        beacon = {
            "viewer": f"{random.randrange(20_000):08x}",
            "cdn": random.choice(["alpha", "bravo", "charlie"]),
            "geo": {"country": random.choice(["DE", "FR", "BR", "IN", "US"])},
            "bitrate": random.choice([800, 2400, 6000]),
            "stall_ms": random.choice([0, 0, 0, random.randrange(4000)]),
            "ts": START + i * 4 - random.randrange(1500),
        }
        yield json.dumps(beacon)


class Quality:
    def __init__(self):
        self.viewers = set()
        self.bitrates = {}
        self.stalled_ms = 0


class Gather(AggregateFunction):
    def create_accumulator(self):
        return Quality()

    def add(self, beacon, quality):
        quality.viewers.add(beacon["viewer"])
        quality.bitrates[beacon["bitrate"]] = quality.bitrates.get(beacon["bitrate"], 0) + 1
        quality.stalled_ms += beacon["stall_ms"]
        return quality

    def get_result(self, quality):
        usual = max(quality.bitrates, key=quality.bitrates.get)
        return len(quality.viewers), usual, quality.stalled_ms

    def merge(self, a, b):
        a.viewers |= b.viewers
        return a


class Report(ProcessWindowFunction):
    def process(self, key, context, elements):
        viewers, usual, stalled = elements[0]
        yield "\t".join(map(str, [*key, context.window().end, viewers, usual, stalled // viewers]))


def video_quality(env):
    late = OutputTag("late")
    marks = WatermarkStrategy.for_bounded_out_of_orderness(Duration.of_seconds(2))
    reports = (
        read(env)
        .map(json.loads)
        .assign_timestamps_and_watermarks(marks.with_timestamp_assigner(lambda b, _: b["ts"]))
        .key_by(lambda b: (b["cdn"], b["geo"]["country"]))
        .window(SlidingEventTimeWindows.of(Time.seconds(30), Time.seconds(10)))
        .side_output_late_data(late)
        .aggregate(Gather(), Report(), output_type=Types.STRING())
    )
    reports.sink_to(text_sink("reports"))
    reports.get_side_output(late).map(json.dumps).sink_to(text_sink("late"))


if __name__ == "__main__":
    run(video_quality)
