"""Kafka, through a window, to Kafka and to Postgres. A message is `key,timestamp,amount`."""

import sys

from headrace.common import Duration, SimpleStringSchema, Time, WatermarkStrategy
from headrace.datastream import ProcessWindowFunction, StreamExecutionEnvironment
from headrace.datastream.connectors.kafka import (
    DeliveryGuarantee,
    KafkaRecordSerializationSchema,
    KafkaSink,
    KafkaSource,
)
from headrace.datastream.connectors.postgres import PostgresSink
from headrace.datastream.window import TumblingEventTimeWindows

address, events_topic, sums_topic, url = sys.argv[1:]


class Sum(ProcessWindowFunction):
    def process(self, key, context, elements):
        yield key, context.window().start, sum(amount for _, _, amount in elements)


env = StreamExecutionEnvironment.get_execution_environment()
source = (
    KafkaSource.builder()
    .set_bootstrap_servers(address)
    .set_topics(events_topic)
    .set_group_id(events_topic)
    .set_value_only_deserializer(SimpleStringSchema())
    .build()
)
watermarks = WatermarkStrategy.for_bounded_out_of_orderness(Duration.of_millis(50))
sums = (
    env.from_source(source, watermarks, "events")
    .map(lambda text: tuple(map(int, text.split(","))))
    .key_by(lambda event: event[0])
    .window(TumblingEventTimeWindows.of(Time.milliseconds(100)))
    .process(Sum())
)
sums.map(lambda row: ",".join(map(str, row))).sink_to(
    KafkaSink.builder()
    .set_bootstrap_servers(address)
    .set_delivery_guarantee(DeliveryGuarantee.EXACTLY_ONCE)
    .set_record_serializer(
        KafkaRecordSerializationSchema.builder()
        .set_topic(sums_topic)
        .set_value_serialization_schema(SimpleStringSchema())
        .build()
    )
    .build()
)
sums.sink_to(PostgresSink(url, "sums"))
totals = sums.key_by(lambda row: row[0]).reduce(lambda a, b: (b[0], b[1], a[2] + b[2]))
totals.sink_to(PostgresSink(url, "totals", upsert_key="key"))
env.execute("windows")
