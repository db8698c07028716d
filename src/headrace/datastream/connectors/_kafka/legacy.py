"""The consumer and the producer of Flink 1.x, as other ways to set up the source and the sink."""

from collections.abc import Mapping
from enum import Enum
from typing import Self

from headrace._engine.core.arguments import require_instance
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.functions import RuntimeContext
from headrace._engine.core.naming import public
from headrace._engine.core.sinks import DeliveryGuarantee
from headrace.common.serialization import DeserializationSchema, SerializationSchema
from headrace.datastream.connectors._kafka.offsets import (
    KafkaOffsetResetStrategy,
    KafkaOffsetsInitializer,
    Position,
)
from headrace.datastream.connectors._kafka.properties import as_properties, choice
from headrace.datastream.connectors._kafka.records import (
    PUBLIC,
    KafkaRecordDeserializationSchema,
    KafkaRecordSerializationSchema,
    ValueOnly,
)
from headrace.datastream.connectors._kafka.sink import KafkaSink
from headrace.datastream.connectors._kafka.source import KafkaSource
from headrace.datastream.connectors._kafka.source_builder import of_topics


@public(PUBLIC)
class FlinkKafkaConsumerBase(KafkaSource):
    """This is the base of `FlinkKafkaConsumer`, with the methods that configure it."""

    _group_start: KafkaOffsetsInitializer
    _keeps_old_topics = False

    def set_commit_offsets_on_checkpoints(self, commit_on_checkpoints: bool) -> Self:
        """Choose whether the group's offsets are committed to Kafka after each checkpoint."""
        self._commits_on_checkpoints = bool(commit_on_checkpoints)
        return self

    def set_start_from_earliest(self) -> Self:
        """Start at each partition's oldest message, unless the job resumes from a checkpoint."""
        self._start = KafkaOffsetsInitializer.earliest()
        return self

    def set_start_from_latest(self) -> Self:
        """Start at each partition's end, unless the job resumes from a checkpoint."""
        self._start = KafkaOffsetsInitializer.latest()
        return self

    def set_start_from_timestamp(self, startup_offsets_timestamp: int) -> Self:
        """Start at the first messages from this time, in milliseconds, unless the job resumes."""
        self._start = KafkaOffsetsInitializer.timestamp(startup_offsets_timestamp)
        return self

    def set_start_from_group_offsets(self) -> Self:
        """Start at the offsets that the group has committed. This is the default.

        A partition that has none starts where `auto.offset.reset` says.
        """
        self._start = self._group_start
        return self

    def disable_filter_restored_partitions_with_subscribed_topics(self) -> Self:
        """Go on reading a checkpoint's partitions, even if the topics have changed since."""
        self._keeps_old_topics = True
        return self

    def get_location(self) -> str | None:
        return None if self._keeps_old_topics else super().get_location()

    def get_start_positions(self, splits: list[str], is_first_listing: bool) -> dict[str, Position]:
        if self._start._needs_group and not self._has_group:
            raise InvalidJobError("a start from the group's offsets needs the property group.id")
        return super().get_start_positions(splits, is_first_listing)

    def open(self, runtime_context: RuntimeContext) -> None:
        self._auto_commits &= not self.reader_context.is_checkpointing
        super().open(runtime_context)


@public(PUBLIC)
class FlinkKafkaConsumer(FlinkKafkaConsumerBase):
    """Reads from Kafka through `env.add_source`, as in Flink 1.x. New jobs use `KafkaSource`."""

    def __init__(
        self,
        topics: str | list[str],
        deserialization_schema: DeserializationSchema | KafkaRecordDeserializationSchema,
        properties: Mapping[str, object],
    ) -> None:
        call = "FlinkKafkaConsumer"
        given = {"enable.auto.commit": "true", **as_properties(call, properties)}
        if interval := given.get("flink.partition-discovery.interval-millis"):
            given["partition.discovery.interval.ms"] = interval
        reset = choice(given, "auto.offset.reset", "latest", "earliest", "none")
        self._group_start = KafkaOffsetsInitializer(
            KafkaOffsetResetStrategy[reset.upper()],
            _uses_group=True,
            _skips_nothing="auto.offset.reset" not in given,
        )
        if not isinstance(deserialization_schema, KafkaRecordDeserializationSchema):
            deserialization_schema = ValueOnly(call, deserialization_schema)
        subscription = of_topics(call, topics if isinstance(topics, (list, tuple)) else [topics])
        super().__init__(given, subscription, deserialization_schema, self._group_start, None)


@public(PUBLIC)
class Semantic(Enum):
    """Says how often a `FlinkKafkaProducer` may write each record when the job recovers."""

    EXACTLY_ONCE = 0
    AT_LEAST_ONCE = 1
    NONE = 2


@public(PUBLIC)
class FlinkKafkaProducerBase(KafkaSink):
    """This is the base of `FlinkKafkaProducer`, with the methods that configure it."""

    _writes_timestamps = False
    _choice_of_at_least_once = "pass this to the producer:\n    semantic=Semantic.AT_LEAST_ONCE"

    def set_log_failures_only(self, log_failures_only: bool) -> Self:
        """Log a message that cannot be delivered, instead of failing the job.

        Such a message is then lost, unless you choose `EXACTLY_ONCE`.
        """
        self._only_logs_failures = bool(log_failures_only)
        return self

    def set_flush_on_checkpoint(self, flush_on_checkpoint: bool) -> Self:
        """Do nothing, because the semantic decides whether a checkpoint waits for deliveries."""
        return self

    def set_write_timestamp_to_kafka(self, write_timestamp_to_kafka: bool) -> Self:
        """Choose whether each message gets its record's event time as its timestamp."""
        self._writes_timestamps = bool(write_timestamp_to_kafka)
        return self


@public(PUBLIC)
class FlinkKafkaProducer(FlinkKafkaProducerBase):
    """Writes to Kafka through `add_sink`, as in Flink 1.x. New jobs use `KafkaSink`.

    Without a `semantic`, it follows the job's checkpointing mode. One producer is enough, so the
    pool's size has no effect.
    """

    def __init__(
        self,
        topic: str,
        serialization_schema: SerializationSchema,
        producer_config: Mapping[str, object],
        kafka_producer_pool_size: int = 5,
        semantic: Semantic | None = None,
    ) -> None:
        call = "FlinkKafkaProducer"
        require_instance(call, serialization_schema, SerializationSchema)
        guarantee = None
        if semantic is not None:
            guarantee = DeliveryGuarantee[require_instance(call, semantic, Semantic).name]
        records = KafkaRecordSerializationSchema.builder()
        records.set_topic(require_instance(call, topic, str))
        super().__init__(
            as_properties(call, producer_config),
            records.set_value_serialization_schema(serialization_schema).build(),
            guarantee,
            "kafka-sink",
        )

    def ignore_failures_after_transaction_timeout(self) -> Self:
        """Do nothing, because output whose transaction timed out is always sent again."""
        return self
