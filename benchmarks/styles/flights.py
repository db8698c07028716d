"""The functions of the flights demo, on a generated table with the columns that it reads."""

import csv
import runpy
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from headrace.common import Duration, Time, Types, WatermarkStrategy
from headrace.datastream.formats.csv import CsvReaderFormat
from headrace.datastream.window import TumblingEventTimeWindows

DEMO = runpy.run_path(str(Path(__file__).parents[2] / "examples/flights/job.py"))
FORMAT = CsvReaderFormat.for_schema(DEMO["SCHEMA"])


def lines(count, random):
    yield "year,month,day,dep_time,dep_delay,carrier,tailnum,origin,dest,distance,hour,minute"
    for i in range(count):
        day = date(2013, 1, 1) + timedelta(days=i // 1000)
        hour, minute = random.randrange(5, 24), random.randrange(60)
        delay = "NA" if random.random() < 0.025 else random.randrange(-15, 90)
        origin = random.choice(["EWR", "JFK", "LGA"])
        yield (
            f"{day.year},{day.month},{day.day},{hour}{minute:02},{delay},UA,"
            f"N{random.randrange(99999)},{origin},IAH,{random.randrange(3000)},{hour},{minute}"
        )


def job(flights):
    strategy = WatermarkStrategy.for_bounded_out_of_orderness(Duration.of_days(1))
    return (
        flights.assign_timestamps_and_watermarks(
            strategy.with_timestamp_assigner(DEMO["ScheduledDeparture"]())
        )
        .key_by(lambda flight: flight.origin)
        .window(TumblingEventTimeWindows.of(Time.days(1)))
        .aggregate(DEMO["CountDelays"](), DEMO["AsLine"](), output_type=Types.STRING())
    )


def loop(text):
    days = {}
    rows = csv.reader(text)
    next(rows)
    for row in rows:
        try:
            year, month, day, _, delay, _, _, origin, _, _, hour, minute = row
        except ValueError:
            continue
        when = datetime(int(year), int(month), int(day), int(hour), int(minute), 0, 0, UTC)
        totals = days.setdefault((origin, int(when.timestamp()) // 86_400), [0, 0, 0])
        totals[0] += 1
        if delay == "NA":
            totals[1] += 1
        else:
            totals[2] += int(delay)
    for (origin, day), (flights, cancelled, minutes) in days.items():
        yield f"{origin},{date(1970, 1, 1) + timedelta(days=day)},{flights},{cancelled},{minutes}"
