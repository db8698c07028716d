"""PyFlink's Kinesis connector, which headrace lacks: the names import, and fail when used."""

# ruff: noqa: F822

from headrace._engine.core.unsupported import unsupported_names

__all__ = [
    "FlinkKinesisConsumer",
    "KinesisDeserializationSchema",
    "KinesisFirehoseSink",
    "KinesisFirehoseSinkBuilder",
    "KinesisShardAssigner",
    "KinesisStreamsSink",
    "KinesisStreamsSinkBuilder",
    "PartitionKeyGenerator",
    "WatermarkTracker",
]

unsupported_names(
    __name__, __all__, "Subclass Source or Sink in headrace.datastream.connectors.base instead."
)
