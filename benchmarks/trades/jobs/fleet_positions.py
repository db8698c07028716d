"""Transport: distance and speed between each van's positions, and the zone that it is in."""

from math import asin, cos, radians, sin, sqrt

from common import START, read, run

from headrace.common import Row, Types
from headrace.datastream import KeyedProcessFunction
from headrace.datastream.state import ValueStateDescriptor

ZONES = [
    {"name": "centre", "lat": 52.52, "lon": 13.40, "km": 3},
    {"name": "airport", "lat": 52.37, "lon": 13.50, "km": 5},
    {"name": "depot", "lat": 52.55, "lon": 13.25, "km": 2},
]
POSITION = Types.ROW_NAMED(
    ["van", "ts", "lat", "lon"], [Types.STRING(), Types.LONG(), Types.DOUBLE(), Types.DOUBLE()]
)


def sample(count, random):
    vans = [[random.uniform(52.3, 52.6), random.uniform(13.2, 13.6)] for _ in range(1000)]
    for i in range(count):
        n = random.randrange(1000)
        vans[n] = [degrees + random.gauss(0, 0.001) for degrees in vans[n]]
        yield f"van{n}, {START + i * 10}, {vans[n][0]:.6f}, {vans[n][1]:.6f}"


def haversine(lat1, lon1, lat2, lon2):
    lat1, lon1, lat2, lon2 = map(radians, [lat1, lon1, lat2, lon2])
    a = sin((lat2 - lat1) / 2) ** 2 + cos(lat1) * cos(lat2) * sin((lon2 - lon1) / 2) ** 2
    return 2 * 6371 * asin(sqrt(a))


def to_row(line):
    fields = [part.strip() for part in line.split(",")]
    return Row(fields[0], int(fields[1]), float(fields[2]), float(fields[3]))


class Odometer(KeyedProcessFunction):
    def open(self, runtime_context):
        self.last = runtime_context.get_state(ValueStateDescriptor("last", POSITION))
        self.km = runtime_context.get_state(ValueStateDescriptor("km", Types.DOUBLE()))

    def process_element(self, now, ctx):
        last = self.last.value()
        self.last.update(now)
        if last is None:
            return
        km = haversine(last.lat, last.lon, now.lat, now.lon)
        self.km.update((self.km.value() or 0) + km)
        speed = km / ((now.ts - last.ts) / 3.6e6)
        inside = (z for z in ZONES if haversine(now.lat, now.lon, z["lat"], z["lon"]) < z["km"])
        zone = next(inside, None)
        if zone or speed > 120:
            name = zone["name"] if zone else "road"
            yield Row(van=now.van, zone=name, kmh=int(speed), total=round(self.km.value(), 2))


def fleet_positions(env):
    read(env).map(to_row, output_type=POSITION).key_by(lambda p: p.van).process(Odometer()).print()


if __name__ == "__main__":
    run(fleet_positions)
