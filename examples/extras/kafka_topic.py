"""Writes to a topic exactly once, and sums what it reads back: kafka_topic.py ADDRESS TOPIC"""

import sys

from headrace.common import SimpleStringSchema, WatermarkStrategy
from headrace.datastream import StreamExecutionEnvironment
from headrace.datastream.connectors.kafka import (
    DeliveryGuarantee,
    KafkaOffsetsInitializer,
    KafkaRecordSerializationSchema,
    KafkaSink,
    KafkaSource,
)

address, topic = sys.argv[1:]
env = StreamExecutionEnvironment.get_execution_environment()

env.from_collection(["weir 3", "mill 9", "weir 4"]).sink_to(
    KafkaSink.builder()
    .set_bootstrap_servers(address)
    .set_delivery_guarantee(DeliveryGuarantee.EXACTLY_ONCE)
    .set_record_serializer(
        KafkaRecordSerializationSchema.builder()
        .set_topic(topic)
        .set_value_serialization_schema(SimpleStringSchema())
        .build()
    )
    .build()
)
env.execute("write")

source = (
    KafkaSource.builder()
    .set_bootstrap_servers(address)
    .set_topics(topic)
    .set_value_only_deserializer(SimpleStringSchema())
    .set_bounded(KafkaOffsetsInitializer.latest())
    .build()
)
lines = env.from_source(source, WatermarkStrategy.no_watermarks(), "rain")
rain = lines.map(str.split).map(lambda words: (words[0], int(words[1])))
rain.key_by(lambda pair: pair[0]).sum(1).print()
env.execute("read")
