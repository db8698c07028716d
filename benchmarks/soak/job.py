"""Kafka to sessions, a join and a SQL query, and on to Kafka and to files.

A message is `user,time,number`.
"""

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
from headrace.table import StreamTableEnvironment

address, events_topic, sessions_topic, *numbers = sys.argv[1:]
disorder_ms, gap_ms, reach_ms, window_ms = map(int, numbers)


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

tables = StreamTableEnvironment.create(env)
tables.execute_sql(f"""
    CREATE TABLE events (
        who BIGINT, millis BIGINT, n BIGINT, ts AS TO_TIMESTAMP_LTZ(millis, 3),
        WATERMARK FOR ts AS ts - INTERVAL '{disorder_ms / 1000}' SECOND
    ) WITH (
        'connector' = 'kafka', 'topic' = '{events_topic}', 'format' = 'csv',
        'properties.bootstrap.servers' = '{address}', 'properties.group.id' = '{events_topic}-sql',
        'scan.startup.mode' = 'earliest-offset'
    )""")
tables.execute_sql("""
    CREATE TABLE totals (who BIGINT, earliest BIGINT, events BIGINT, total BIGINT)
    WITH ('connector' = 'filesystem', 'path' = 'totals', 'format' = 'csv')""")
statements = tables.create_statement_set()
statements.add_insert_sql(f"""
    INSERT INTO totals SELECT who, MIN(millis), COUNT(*), SUM(n)
    FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '{window_ms // 1000}' SECOND))
    GROUP BY who, window_start, window_end""")
statements.attach_as_datastream()
env.execute("soak")
