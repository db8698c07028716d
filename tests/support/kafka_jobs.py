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
from support.sink_contexts import SomeContext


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
    """`records` is a topic, or a record serializer. A `guarantee` of None leaves the default."""
    builder = KafkaSink.builder().set_bootstrap_servers(address)
    if guarantee:
        builder.set_delivery_guarantee(guarantee)
    for key, value in (properties or {}).items():
        builder.set_property(key, value)
    serializer = to_topic(records).build() if isinstance(records, str) else records
    return builder.set_record_serializer(serializer).build()


class Writing:
    """A sink and its writer, driven by hand."""

    def __init__(self, broker, topic, folder=None, attempt=0, properties=None):
        self.sink = kafka_sink(broker.address, topic, properties=properties)
        self.sink.check()
        self.writer = self.sink.create_writer(SomeContext(folder, attempt))

    def prepare(self, texts, timestamp=None):
        for text in texts:
            self.writer.write(text, timestamp)
            self.writer.flush()
        return self.writer.prepare_commit(1, False)[0]


def as_user(broker):
    """The properties of a client to which access rules apply."""
    from servers.kafka import PASSWORD, USER

    return {
        "bootstrap.servers": broker.addresses["SASL_PLAINTEXT"],
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": "PLAIN",
        "sasl.username": USER,
        "sasl.password": PASSWORD,
    }
