"""The interfaces of sources and sinks. The bundled connectors are built on them too."""

from headrace._engine.core.bad_records import BadRecord
from headrace._engine.core.sinks import DeliveryGuarantee, Sink, SinkContext, SinkWriter
from headrace._engine.core.sources import Source

__all__ = [
    "BadRecord",
    "DeliveryGuarantee",
    "Sink",
    "SinkContext",
    "SinkWriter",
    "Source",
]
