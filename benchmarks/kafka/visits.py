"""Counts each card's payments, from JSON in Kafka to JSON in Kafka: BROKER IN OUT CHECKPOINTS."""

import json
import sys

from headrace.common import Configuration, SimpleStringSchema, Types, WatermarkStrategy
from headrace.datastream import KeyedProcessFunction, StreamExecutionEnvironment
from headrace.datastream.connectors.kafka import (
    DeliveryGuarantee,
    KafkaOffsetsInitializer,
    KafkaRecordSerializationSchema,
    KafkaSink,
    KafkaSource,
)
from headrace.datastream.state import ValueStateDescriptor


class Visits(KeyedProcessFunction):
    def open(self, runtime_context):
        self.count = runtime_context.get_state(ValueStateDescriptor("count", Types.LONG()))

    def process_element(self, payment, ctx):
        count = (self.count.value() or 0) + 1
        self.count.update(count)
        visit = {"card": payment["card"], "amount": payment["amount"], "count": count}
        yield json.dumps(visit, separators=(",", ":"))


broker, topic, results, checkpoints = sys.argv[1:]
config = Configuration().set_string("execution.checkpointing.dir", f"file://{checkpoints}")
env = StreamExecutionEnvironment.get_execution_environment(config)
env.set_parallelism(1).enable_checkpointing(1000)
source = (
    KafkaSource.builder()
    .set_bootstrap_servers(broker)
    .set_topics(topic)
    .set_starting_offsets(KafkaOffsetsInitializer.earliest())
    .set_bounded(KafkaOffsetsInitializer.latest())
    .set_value_only_deserializer(SimpleStringSchema())
    .build()
)
messages = KafkaRecordSerializationSchema.builder().set_topic(results)
sink = (
    KafkaSink.builder()
    .set_bootstrap_servers(broker)
    .set_record_serializer(messages.set_value_serialization_schema(SimpleStringSchema()).build())
    .set_delivery_guarantee(DeliveryGuarantee.EXACTLY_ONCE)
    .build()
)
payments = env.from_source(source, WatermarkStrategy.no_watermarks(), "payments").map(json.loads)
payments.key_by(lambda payment: payment["card"]).process(Visits(), Types.STRING()).sink_to(sink)
env.execute("visits")
