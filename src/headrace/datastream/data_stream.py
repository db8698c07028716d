"""Streams, and the calls that build a job from them."""

from headrace.datastream._streams.connected import (
    BroadcastConnectedStream,
    BroadcastStream,
    ConnectedStreams,
)
from headrace.datastream._streams.joins import CoGroupedStreams, IntervalJoin, JoinedStreams
from headrace.datastream._streams.keyed import KeyedStream
from headrace.datastream._streams.operator_settings import DataStreamSink
from headrace.datastream._streams.results import CloseableIterator
from headrace.datastream._streams.stream import DataStream
from headrace.datastream._streams.windowed import AllWindowedStream, WindowedStream

__all__ = [
    "AllWindowedStream",
    "BroadcastConnectedStream",
    "BroadcastStream",
    "CloseableIterator",
    "CoGroupedStreams",
    "ConnectedStreams",
    "DataStream",
    "DataStreamSink",
    "IntervalJoin",
    "JoinedStreams",
    "KeyedStream",
    "WindowedStream",
]
