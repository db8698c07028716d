"""Energy: each meter's hourly use and cost under a tariff by local time, from CSV to Parquet."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from common import START, bulk_sink, read, run

from headrace.common import Duration, Row, Time, Types, WatermarkStrategy
from headrace.datastream import AggregateFunction, ProcessWindowFunction
from headrace.datastream.formats.csv import CsvReaderFormat, CsvSchema
from headrace.datastream.formats.parquet import ParquetBulkWriters
from headrace.datastream.window import TumblingEventTimeWindows
from headrace.table import DataTypes

LOCAL = ZoneInfo("Europe/Madrid")
TARIFF = [(range(8), 0.09), (range(10, 14), 0.24), (range(18, 22), 0.24)]
COLUMNS = ["meter", "hour", "kwh", "cost", "peak_volts"]


def sample(count, random):
    yield "meter,read_at,kwh,volts"
    for i in range(count):
        at = datetime.fromtimestamp(START // 1000 + i // 5, UTC)
        kwh, volts = random.random() / 2, random.gauss(230, 4)
        yield f"ES{random.randrange(1500):06d},{at:%Y-%m-%d %H:%M:%S},{kwh:.3f},{volts:.1f}"


def price_at(hour):
    for hours, price in TARIFF:
        if hour in hours:
            return price
    return 0.14


def priced(row):
    at = datetime.strptime(row["read_at"], "%Y-%m-%d %H:%M:%S").replace(tzinfo=UTC)
    local = at.astimezone(LOCAL)
    price = 0.09 if local.weekday() >= 5 else price_at(local.hour)
    ts = int(at.timestamp()) * 1000
    return Row(meter=row.meter, ts=ts, kwh=row.kwh, cost=row.kwh * price, volts=row.volts)


class Usage(AggregateFunction):
    def create_accumulator(self):
        return 0.0, 0.0, float("-inf")

    def add(self, value, accumulator):
        kwh, cost, peak = accumulator
        return kwh + value.kwh, cost + value.cost, max(peak, value.volts)

    def get_result(self, accumulator):
        return accumulator

    def merge(self, a, b):
        return a[0] + b[0], a[1] + b[1], max(a[2], b[2])


class Bill(ProcessWindowFunction):
    def process(self, key, context, elements):
        kwh, cost, peak = next(iter(elements))
        hour = datetime.fromtimestamp(context.window().start / 1000, tz=LOCAL)
        return [Row(key, hour.isoformat(), round(kwh, 3), round(cost, 4), peak)]


def smart_meters(env):
    schema = (
        CsvSchema.builder()
        .add_string_column("meter")
        .add_string_column("read_at")
        .add_number_column("kwh", DataTypes.DOUBLE())
        .add_number_column("volts", DataTypes.DOUBLE())
        .set_use_header()
        .build()
    )
    kinds = [DataTypes.STRING()] * 2 + [DataTypes.DOUBLE()] * 3
    bill = DataTypes.ROW([DataTypes.FIELD(*each) for each in zip(COLUMNS, kinds, strict=True)])
    marks = WatermarkStrategy.for_bounded_out_of_orderness(Duration.of_seconds(30))
    (
        read(env, CsvReaderFormat.for_schema(schema))
        .map(priced)
        .assign_timestamps_and_watermarks(marks.with_timestamp_assigner(lambda r, _: r.ts))
        .key_by(lambda r: r.meter)
        .window(TumblingEventTimeWindows.of(Time.hours(1)))
        .aggregate(
            Usage(),
            Bill(),
            accumulator_type=Types.TUPLE([Types.DOUBLE()] * 3),
            output_type=Types.ROW_NAMED(COLUMNS, [Types.STRING()] * 2 + [Types.DOUBLE()] * 3),
        )
        .sink_to(bulk_sink("bills", ParquetBulkWriters.for_row_type(bill)))
    )


if __name__ == "__main__":
    run(smart_meters)
