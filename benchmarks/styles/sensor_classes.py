"""Dataclasses for records and state: readings that lie far from their sensor's running mean."""

import math
from dataclasses import dataclass

from headrace.common import Types
from headrace.datastream import KeyedProcessFunction
from headrace.datastream.state import ValueStateDescriptor


@dataclass(frozen=True)
class Reading:
    site: str
    sensor: int
    fahrenheit: float

    @classmethod
    def parse(cls, line):
        site, sensor, value = (part.strip() for part in line.split(","))
        return cls(site=site.upper(), sensor=int(sensor), fahrenheit=float(value))

    @property
    def celsius(self):
        return (self.fahrenheit - 32) * 5 / 9


@dataclass
class Statistics:
    count: int = 0
    mean: float = 0.0
    squares: float = 0.0

    def add(self, value):
        self.count += 1
        delta = value - self.mean
        self.mean += delta / self.count
        self.squares += delta * (value - self.mean)

    def score(self, value):
        if self.count < 30:
            return 0.0
        return abs(value - self.mean) / math.sqrt(self.squares / (self.count - 1))


def lines(count, random):
    for _ in range(count):
        site = random.choice(["weir", "sluice", "mill"])
        yield f"{site}, {random.randrange(2000)}, {random.gauss(60, 8):.2f}"


class Outliers(KeyedProcessFunction):
    def open(self, runtime_context):
        descriptor = ValueStateDescriptor("statistics", Types.PICKLED_BYTE_ARRAY())
        self.statistics = runtime_context.get_state(descriptor)

    def process_element(self, reading, ctx):
        statistics = self.statistics.value() or Statistics()
        if (score := statistics.score(reading.celsius)) > 3.5:
            yield f"{reading.site}/{reading.sensor}: {reading.celsius:.1f} C, z={score:.2f}"
        statistics.add(reading.celsius)
        self.statistics.update(statistics)


def job(text):
    return text.map(Reading.parse).key_by(lambda r: (r.site, r.sensor)).process(Outliers())


def loop(text):
    sensors = {}
    for reading in map(Reading.parse, text):
        key = reading.site, reading.sensor
        if (statistics := sensors.get(key)) is None:
            statistics = sensors[key] = Statistics()
        if (score := statistics.score(reading.celsius)) > 3.5:
            yield f"{reading.site}/{reading.sensor}: {reading.celsius:.1f} C, z={score:.2f}"
        statistics.add(reading.celsius)
