"""PyFlink's dynamic Kafka connector, which headrace lacks: the names import, and fail when used."""

# ruff: noqa: F822

from headrace._engine.core.unsupported import unsupported_names

__all__ = [
    "DynamicKafkaSource",
    "DynamicKafkaSourceBuilder",
    "KafkaMetadataService",
    "KafkaRecordDeserializationSchema",
    "KafkaStreamSetSubscriber",
    "KafkaStreamSubscriber",
    "SingleClusterTopicMetadataService",
    "StreamPatternSubscriber",
]

unsupported_names(
    __name__, __all__, "Subclass Source in headrace.datastream.connectors.base instead."
)
