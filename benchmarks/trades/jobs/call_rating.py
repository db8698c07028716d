"""Telecom: call records are rated by their longest prefix, in Decimal, and written as CSV."""

import math
from decimal import ROUND_HALF_UP, Decimal
from typing import NamedTuple

from common import START, bulk_sink, read, run

from headrace.common import Row, Types
from headrace.datastream import FlatMapFunction, KeyedProcessFunction
from headrace.datastream.formats.csv import CsvBulkWriters, CsvSchema
from headrace.datastream.state import MapStateDescriptor
from headrace.table import DataTypes

RATES = {"1": "0.02", "44": "0.05", "447": "0.12", "49": "0.04", "4915": "0.15", "91": "0.09"}
FREE_MINUTES = 30


class Call(NamedTuple):
    caller: str
    callee: str
    started: int
    seconds: int


def sample(count, random):
    for i in range(count):
        callee = f"+{random.choice([*RATES, '33'])} {random.randrange(10**8):08d}"
        seconds = int(random.expovariate(1 / 150)) if random.random() < 0.995 else "n/a"
        yield f"07{random.randrange(20_000):09d}|{callee}|{START + i * 30}|{seconds}|VOICE"


class ParseCall(FlatMapFunction):
    def flat_map(self, line):
        caller, callee, started, seconds, *_ = line.strip().split("|")
        try:
            yield Call(
                caller, "".join(c for c in callee if c.isdigit()), int(started), int(seconds)
            )
        except ValueError:
            return


class Rate(KeyedProcessFunction):
    def open(self, runtime_context):
        self.rates = {prefix: Decimal(rate) for prefix, rate in RATES.items()}
        used = MapStateDescriptor("minutes", Types.STRING(), Types.INT())
        self.used = runtime_context.get_map_state(used)

    def zone_of(self, number):
        for length in range(4, 0, -1):
            if number[:length] in self.rates:
                return number[:length]
        return "other"

    def process_element(self, call, ctx):
        zone = self.zone_of(call.callee)
        minutes = math.ceil(call.seconds / 60)
        before = self.used.get(zone) if self.used.contains(zone) else 0
        self.used.put(zone, before + minutes)
        billable = max(0, min(minutes, sum(self.used.values()) - FREE_MINUTES))
        charge = self.rates.get(zone, Decimal("0.50")) * billable * Decimal("1.19")
        yield Row(call.caller, zone, minutes, charge.quantize(Decimal("0.01"), ROUND_HALF_UP))


def call_rating(env):
    schema = (
        CsvSchema.builder()
        .add_string_column("caller")
        .add_string_column("zone")
        .add_number_column("minutes", DataTypes.INT())
        .add_number_column("charge", DataTypes.DECIMAL(10, 2))
        .build()
    )
    rated = Types.ROW_NAMED(
        ["caller", "zone", "minutes", "charge"],
        [Types.STRING(), Types.STRING(), Types.INT(), Types.BIG_DEC()],
    )
    calls = read(env).flat_map(ParseCall()).key_by(lambda call: call.caller)
    calls.process(Rate(), rated).sink_to(bulk_sink("rated", CsvBulkWriters.for_schema(schema)))


if __name__ == "__main__":
    run(call_rating)
