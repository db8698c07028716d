"""Sources and sinks."""

from importlib import import_module
from typing import Any

from headrace.datastream.connectors.base import DeliveryGuarantee, Sink, Source
from headrace.datastream.connectors.file_system import (
    BucketAssigner,
    FileEnumeratorProvider,
    FileSink,
    FileSource,
    FileSourceBuilder,
    FileSplitAssignerProvider,
    OutputFileConfig,
    RollingPolicy,
    StreamFormat,
    StreamingFileSink,
)
from headrace.datastream.connectors.number_seq import NumberSequenceSource

__all__ = [
    "BucketAssigner",
    "DeliveryGuarantee",
    "FileEnumeratorProvider",
    "FileSink",
    "FileSource",
    "FileSourceBuilder",
    "FileSplitAssignerProvider",
    "NumberSequenceSource",
    "OutputFileConfig",
    "RollingPolicy",
    "Sink",
    "Source",
    "StreamFormat",
    "StreamingFileSink",
]

# PyFlink also has these here. Their modules load when first asked for.
_ELSEWHERE = {
    "dynamic_kafka": """
        DynamicKafkaSource DynamicKafkaSourceBuilder KafkaMetadataService
        KafkaStreamSetSubscriber KafkaStreamSubscriber SingleClusterTopicMetadataService
        StreamPatternSubscriber
    """,
    "jdbc": "JdbcConnectionOptions JdbcExecutionOptions JdbcSink",
    "kafka": """
        FlinkKafkaConsumer FlinkKafkaProducer KafkaRecordDeserializationSchema KafkaSource Semantic
    """,
    "pulsar": "PulsarSource PulsarSourceBuilder StartCursor StopCursor",
    "rabbitmq": "RMQConnectionConfig RMQSink RMQSource",
}


def __getattr__(name: str) -> Any:
    for module, names in _ELSEWHERE.items():
        if name in names.split():
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
