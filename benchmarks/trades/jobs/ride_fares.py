"""Ride hailing: tips by district and hour, from CSV lines that the `csv` module reads."""

import csv
import json
from datetime import UTC, datetime, timedelta

from common import START, read, run, text_sink

from headrace.common import Duration, Time, Types, WatermarkStrategy
from headrace.datastream.functions import WindowFunction
from headrace.datastream.window import TumblingEventTimeWindows

HEADER = ["ride", "district", "picked_up", "minutes", "fare", "tip"]
DISTRICTS = ["Harbour", '"Old Town, North"', "Airport", "Mill Lane", "Côte Verte"]


def sample(count, random):
    yield ",".join(HEADER)
    for i in range(count):
        at = datetime.fromtimestamp(START // 1000 + i // 3, UTC)
        fare, tip = random.uniform(5, 80), random.choice(["", f"{random.uniform(0, 9):.2f}"])
        district, minutes = random.choice(DISTRICTS), random.uniform(2, 50)
        yield f"{i},{district},{at:%m/%d/%Y %I:%M:%S %p},{minutes:.1f},${fare:.2f},{tip}"


def parse_ride(line):
    ride = dict(zip(HEADER, next(csv.reader([line])), strict=False))
    start = datetime.strptime(ride["picked_up"], "%m/%d/%Y %I:%M:%S %p")
    end = start + timedelta(minutes=float(ride["minutes"]))
    ended = (end - datetime(1970, 1, 1)) / timedelta(milliseconds=1)
    return ride["district"], int(ended), float(ride["fare"].lstrip("$")), float(ride["tip"] or 0)


class Tips(WindowFunction):
    def apply(self, key, window, inputs):
        shares = sorted(tip / fare for _, _, fare, tip in inputs)
        summary = {
            "district": key,
            "hour": datetime.fromtimestamp(window.start // 1000, UTC).isocalendar()[1:],
            "rides": len(shares),
            "p90": round(shares[int(len(shares) * 0.9)], 3),
        }
        return [json.dumps(summary, ensure_ascii=False)]


def ride_fares(env):
    marks = WatermarkStrategy.for_bounded_out_of_orderness(Duration.of_hours(1))
    rides = read(env).filter(lambda line: not line.startswith("ride,")).map(parse_ride)
    timed = rides.assign_timestamps_and_watermarks(marks.with_timestamp_assigner(lambda r, _: r[1]))
    hours = timed.key_by(lambda r: r[0]).window(TumblingEventTimeWindows.of(Time.hours(1)))
    hours.apply(Tips(), Types.STRING()).sink_to(text_sink("tips"))


if __name__ == "__main__":
    run(ride_fares)
