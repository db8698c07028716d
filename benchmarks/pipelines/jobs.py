"""Whole jobs, written as a PyFlink user would write them: JOB INPUT OUTPUT CHECKPOINTS."""

import json
import logging
import sys
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal

from headrace.common import Configuration, Duration, Encoder, Time, Types, WatermarkStrategy
from headrace.common.watermark_strategy import TimestampAssigner
from headrace.datastream import (
    AggregateFunction,
    KeyedProcessFunction,
    ProcessWindowFunction,
    StreamExecutionEnvironment,
)
from headrace.datastream.connectors.file_system import FileSink, FileSource, StreamFormat
from headrace.datastream.state import ListStateDescriptor, StateTtlConfig, ValueStateDescriptor
from headrace.datastream.window import SlidingEventTimeWindows, TumblingEventTimeWindows

log = logging.getLogger("payments")


class PaidAt(TimestampAssigner):
    def extract_timestamp(self, payment, record_timestamp):
        return payment["ts"]


def in_event_time(lines):
    marks = WatermarkStrategy.for_bounded_out_of_orderness(Duration.of_seconds(2))
    return lines.map(json.loads).assign_timestamps_and_watermarks(
        marks.with_timestamp_assigner(PaidAt())
    )


def flattened(payment):
    return {
        "id": payment["id"],
        "card": payment["card"],
        "country": payment["country"].lower(),
        "os": payment["device"]["os"],
        "day": datetime.fromtimestamp(payment["ts"] // 1000, UTC).strftime("%Y-%m-%d"),
        "large": float(payment["amount"]) > 400,
    }


def reshape(lines):
    accepted = lines.map(json.loads).filter(lambda payment: payment["status"] == "ok")
    return accepted.map(flattened).map(json.dumps, Types.STRING())


class FirstOnly(KeyedProcessFunction):
    def open(self, runtime_context):
        seen = ValueStateDescriptor("seen", Types.BOOLEAN())
        seen.enable_time_to_live(StateTtlConfig.new_builder(Time.hours(1)).build())
        self.seen = runtime_context.get_state(seen)

    def process_element(self, payment, ctx):
        if self.seen.value() is None:
            self.seen.update(True)
            yield f"{payment['id']},{payment['card']},{payment['amount']}"


def dedup(lines):
    by_id = lines.map(json.loads).key_by(lambda payment: payment["id"])
    return by_id.process(FirstOnly(), Types.STRING())


class Balance(KeyedProcessFunction):
    def open(self, runtime_context):
        self.total = runtime_context.get_state(ValueStateDescriptor("total", Types.BIG_DEC()))

    def process_element(self, payment, ctx):
        total = (self.total.value() or Decimal(0)) + Decimal(payment["amount"])
        self.total.update(total)
        yield f"{payment['card']},{total}"


def balance(lines):
    by_card = lines.map(json.loads).key_by(lambda payment: payment["card"])
    return by_card.process(Balance(), Types.STRING())


class Velocity(KeyedProcessFunction):
    def open(self, runtime_context):
        self.times = runtime_context.get_list_state(ListStateDescriptor("times", Types.LONG()))
        self.checked = runtime_context.get_metrics_group().counter("checked")

    def process_element(self, payment, ctx):
        self.checked.inc()
        log.debug("checking %s", payment["id"])
        times = [ts for ts in self.times.get() if ts > payment["ts"] - 60_000] + [payment["ts"]]
        self.times.update(times)
        if len(times) >= 3:
            yield f"{payment['id']},{len(times)}"


def velocity(lines):
    by_card = lines.map(json.loads).key_by(lambda payment: payment["card"])
    return by_card.process(Velocity(), Types.STRING())


class Visits(KeyedProcessFunction):
    def open(self, runtime_context):
        self.count = runtime_context.get_state(ValueStateDescriptor("count", Types.LONG()))

    def process_element(self, payment, ctx):
        count = (self.count.value() or 0) + 1
        self.count.update(count)
        yield f"{payment['card']},{count}"


def on_disk(lines):
    by_card = lines.map(json.loads).key_by(lambda payment: payment["card"])
    return by_card.process(Visits(), Types.STRING())


class Declines(AggregateFunction):
    def create_accumulator(self):
        return 0, 0

    def add(self, payment, counts):
        return counts[0] + 1, counts[1] + (payment["status"] == "declined")

    def get_result(self, counts):
        return counts

    def merge(self, a, b):
        return a[0] + b[0], a[1] + b[1]


class Labelled(ProcessWindowFunction):
    def process(self, key, context, elements):
        for paid, declined in elements:
            yield f"{key},{context.window().end},{paid},{declined}"


def sliding(lines):
    return (
        in_event_time(lines)
        .key_by(lambda payment: payment["merchant"])
        .window(SlidingEventTimeWindows.of(Time.minutes(10), Time.seconds(20)))
        .aggregate(Declines(), Labelled(), output_type=Types.STRING())
    )


class Leaders(ProcessWindowFunction):
    def process(self, country, context, payments):
        cards = {payment["card"] for payment in payments}
        counts = Counter(payment["merchant"] for payment in payments)
        for merchant, count in sorted(counts.items(), key=lambda each: (-each[1], each[0]))[:3]:
            yield f"{country},{context.window().end},{len(cards)},{merchant},{count}"


def top_n(lines):
    return (
        in_event_time(lines)
        .key_by(lambda payment: payment["country"])
        .window(TumblingEventTimeWindows.of(Time.minutes(1)))
        .process(Leaders(), Types.STRING())
    )


def main(jobs):
    job, path, output, checkpoints = sys.argv[1:]
    config = Configuration()
    config.set_string("execution.checkpointing.dir", f"file://{checkpoints}")
    if job == "on_disk":
        config.set_string("state.backend.type", "rocksdb")
        config.set_string("execution.checkpointing.incremental", "true")
    env = StreamExecutionEnvironment.get_execution_environment(config)
    env.set_parallelism(1)
    env.enable_checkpointing(5000)
    source = FileSource.for_record_stream_format(StreamFormat.text_line_format(), path).build()
    results = jobs[job](env.from_source(source, WatermarkStrategy.no_watermarks(), "payments"))
    results.sink_to(FileSink.for_row_format(output, Encoder.simple_string_encoder()).build())
    env.execute(job)


if __name__ == "__main__":
    main(globals())
