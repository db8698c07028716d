"""The interfaces of sources and sinks. The bundled connectors are built on them too."""

from headrace._engine.core.bad_records import BadRecord
from headrace._engine.core.columns import Column, Encoding
from headrace._engine.core.following import Followed, SplitWatcher
from headrace._engine.core.parsing import Packed, Parsers
from headrace._engine.core.places import numbered
from headrace._engine.core.reruns import InputPart, InputRange, Likeness, VersionedInput
from headrace._engine.core.sinks import DeliveryGuarantee, Sink, SinkContext, SinkWriter
from headrace._engine.core.sources import Source, SourceReaderContext, Stamped

__all__ = [
    "BadRecord",
    "Column",
    "DeliveryGuarantee",
    "Encoding",
    "Followed",
    "InputPart",
    "InputRange",
    "Likeness",
    "Packed",
    "Parsers",
    "Sink",
    "SinkContext",
    "SinkWriter",
    "Source",
    "SourceReaderContext",
    "SplitWatcher",
    "Stamped",
    "VersionedInput",
    "numbered",
]
