"""Kafka sources and sinks for tests' jobs."""

from headrace.common import SimpleStringSchema, WatermarkStrategy
from headrace.datastream.connectors.kafka import (
    DeliveryGuarantee,
    KafkaOffsetsInitializer,
    KafkaRecordSerializationSchema,
    KafkaSink,
    KafkaSource,
)
from support.jobs import collect, new_env


def source_builder(address, *topics, schema=None):
    builder = KafkaSource.builder().set_bootstrap_servers(address)
    builder.set_value_only_deserializer(schema or SimpleStringSchema())
    return builder.set_topics(*topics) if topics else builder


def stream_of(env, builder, watermarks=None):
    strategy = watermarks or WatermarkStrategy.no_watermarks()
    return env.from_source(builder.build(), strategy, "kafka")


def read_all(builder, parallelism=1):
    bounded = builder.set_bounded(KafkaOffsetsInitializer.latest())
    return collect(stream_of(new_env(parallelism=parallelism), bounded))


def to_topic(topic, schema=None):
    records = KafkaRecordSerializationSchema.builder().set_topic(topic)
    return records.set_value_serialization_schema(schema or SimpleStringSchema())


def kafka_sink(address, records, guarantee=DeliveryGuarantee.EXACTLY_ONCE, properties=None):
    """`records` is a topic, or a record serializer."""
    builder = KafkaSink.builder().set_bootstrap_servers(address).set_delivery_guarantee(guarantee)
    for key, value in (properties or {}).items():
        builder.set_property(key, value)
    serializer = to_topic(records).build() if isinstance(records, str) else records
    return builder.set_record_serializer(serializer).build()
