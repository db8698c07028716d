"""Operations: spans are gathered into traces, whose slowest service is reported."""

import json
from collections import OrderedDict

from common import START, bulk_sink, read, run

from headrace.common import Duration, Row, Types, WatermarkStrategy
from headrace.datastream import KeyedProcessFunction
from headrace.datastream.formats.parquet import ParquetBulkWriters
from headrace.datastream.state import ListStateDescriptor
from headrace.table import DataTypes

SERVICES = ["gateway", "cart", "search", "billing", "stock"]


def sample(count, random):
    for i in range(count):
        tags = [{"key": "http.status", "value": random.choice([200, 200, 200, 503])}]
        tags += [{"key": "region", "value": "eu-1"}] * (i % 2)
        span = {"traceId": f"{i // 6:032x}", "service": random.choice(SERVICES), "tags": tags}
        yield json.dumps(span | {"start": (START + i) * 1000, "micros": random.randrange(90_000)})


def flatten(line):
    span = json.loads(line)
    tags = {tag["key"]: tag["value"] for tag in span.pop("tags", [])}
    span["failed"] = tags.get("http.status", 0) >= 500
    span.setdefault("region", tags.get("region", "unknown"))
    return span


class Trace(KeyedProcessFunction):
    def open(self, runtime_context):
        spans = ListStateDescriptor("spans", Types.PICKLED_BYTE_ARRAY())
        self.spans = runtime_context.get_list_state(spans)

    def process_element(self, span, ctx):
        self.spans.add(span)
        ctx.timer_service().register_event_time_timer(ctx.timestamp() + 500)

    def on_timer(self, timestamp, ctx):
        spans = list(self.spans.get())
        if not spans:
            return
        self.spans.clear()
        by_service = OrderedDict()
        for span in sorted(spans, key=lambda s: s["start"]):
            by_service[span["service"]] = by_service.get(span["service"], 0) + span["micros"]
        slowest, micros = max(by_service.items(), key=lambda item: item[1])
        failed = any(span["failed"] for span in spans)
        yield Row(ctx.get_current_key(), "->".join(by_service), slowest, micros / 1e3, failed)


def trace_latency(env):
    kinds = [DataTypes.STRING()] * 3 + [DataTypes.DOUBLE(), DataTypes.BOOLEAN()]
    names = "trace", "path", "slowest", "millis", "failed"
    row = DataTypes.ROW([DataTypes.FIELD(*each) for each in zip(names, kinds, strict=True)])
    marks = WatermarkStrategy.for_bounded_out_of_orderness(Duration.of_millis(100))
    marks = marks.with_timestamp_assigner(lambda span, _: span["start"] // 1000)
    spans = read(env).map(flatten).assign_timestamps_and_watermarks(marks)
    traces = spans.key_by(lambda span: span["traceId"]).process(Trace())
    traces.sink_to(bulk_sink("traces", ParquetBulkWriters.for_row_type(row)))


if __name__ == "__main__":
    run(trace_latency)
