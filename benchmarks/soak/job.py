"""Kafka to sessions and a join, and on to Kafka and to files. A message is `user,time,number`."""

import sys

from headrace.common import Duration, Encoder, SimpleStringSchema, Time, WatermarkStrategy
from headrace.datastream import (
    ProcessJoinFunction,
    ProcessWindowFunction,
    StreamExecutionEnvironment,
)
from headrace.datastream.connectors.file_system import FileSink, RollingPolicy
from headrace.datastream.connectors.kafka import (
    DeliveryGuarantee,
    KafkaRecordSerializationSchema,
    KafkaSink,
    KafkaSource,
)
from headrace.datastream.window import EventTimeSessionWindows

address, events_topic, sessions_topic, *numbers = sys.argv[1:]
disorder_ms, gap_ms, reach_ms = map(int, numbers)


class Session(ProcessWindowFunction):
    def process(self, key, context, elements):
        numbers = [number for _, _, number in elements]
        yield f"{key},{context.window().start},{len(numbers)},{sum(numbers)}"


class Pair(ProcessJoinFunction):
    def process_element(self, left, right, ctx):
        yield f"{left[2]},{right[2]}"


env = StreamExecutionEnvironment.get_execution_environment()
source = (
    KafkaSource.builder()
    .set_bootstrap_servers(address)
    .set_topics(events_topic)
    .set_group_id(events_topic)
    .set_value_only_deserializer(SimpleStringSchema())
    .build()
)
watermarks = WatermarkStrategy.for_bounded_out_of_orderness(Duration.of_millis(disorder_ms))
events = env.from_source(source, watermarks, "events").map(
    lambda text: tuple(map(int, text.split(",")))
)

by_user = events.key_by(lambda event: event[0])
by_user.window(EventTimeSessionWindows.with_gap(Time.milliseconds(gap_ms))).process(
    Session()
).sink_to(
    KafkaSink.builder()
    .set_bootstrap_servers(address)
    .set_delivery_guarantee(DeliveryGuarantee.EXACTLY_ONCE)
    .set_record_serializer(
        KafkaRecordSerializationSchema.builder()
        .set_topic(sessions_topic)
        .set_value_serialization_schema(SimpleStringSchema())
        .build()
    )
    .build()
)

evens = events.filter(lambda event: event[2] % 2 == 0).key_by(lambda event: event[0])
odds = events.filter(lambda event: event[2] % 2 == 1).key_by(lambda event: event[0])
evens.interval_join(odds).between(Time.milliseconds(0), Time.milliseconds(reach_ms)).process(
    Pair()
).sink_to(
    FileSink.for_row_format("pairs", Encoder.simple_string_encoder())
    .with_rolling_policy(RollingPolicy.on_checkpoint_rolling_policy())
    .build()
)
env.execute("soak")
