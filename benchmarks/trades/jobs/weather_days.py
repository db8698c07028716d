"""Weather: each station's local day, from Base64 packets that `struct` unpacks."""

import base64
import json
import math
import struct

from common import START, bulk_sink, read, run

from headrace.common import Row, WatermarkStrategy
from headrace.datastream import AggregateFunction
from headrace.datastream.formats.csv import CsvBulkWriters, CsvSchema
from headrace.datastream.window import CalendarEventTimeWindows
from headrace.table import DataTypes


def sample(count, random):
    for i in range(count):
        packet = struct.pack(">hBf", random.randrange(-90, 350), random.randrange(5, 100), i % 37)
        data, station = base64.b64encode(packet).decode(), f"{random.randrange(800):016X}"
        yield json.dumps({"dev_eui": station, "received": START + i * 4000, "data": data})


def decode(message):
    uplink = json.loads(message)
    tenths, humidity, wind = struct.unpack(">hBf", base64.b64decode(uplink["data"]))
    celsius = tenths / 10
    gamma = math.log(humidity / 100) + 17.62 * celsius / (243.12 + celsius)
    dew_point = 243.12 * gamma / (17.62 - gamma)
    return uplink["dev_eui"], uplink["received"], celsius, dew_point, math.hypot(wind, 1.5)


class Day(AggregateFunction):
    def create_accumulator(self):
        return {"station": None, "low": math.inf, "high": -math.inf, "fog": 0, "gust": 0.0}

    def add(self, value, day):
        day["station"], _, celsius, dew_point, wind = value
        day.update(low=min(day["low"], celsius), high=max(day["high"], celsius))
        day["fog"] += int(celsius - dew_point < 2.5)
        day["gust"] = max(day["gust"], wind)
        return day

    def get_result(self, day):
        return Row(**day)

    def merge(self, a, b):
        raise NotImplementedError


def weather_days(env):
    schema = CsvSchema.builder().add_string_column("station")
    for name in ("low", "high", "fog", "gust"):
        schema.add_number_column(name, DataTypes.INT() if name == "fog" else DataTypes.DOUBLE())
    marks = WatermarkStrategy.for_monotonous_timestamps().with_timestamp_assigner(lambda r, _: r[1])
    readings = read(env).map(decode).assign_timestamps_and_watermarks(marks)
    days = readings.key_by(lambda r: r[0]).window(CalendarEventTimeWindows.days("Europe/Oslo"))
    days.aggregate(Day()).sink_to(bulk_sink("days", CsvBulkWriters.for_schema(schema.build())))


if __name__ == "__main__":
    run(weather_days)
