"""From one partition's messages to records, their timestamps and the bad records."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from operator import length_hint
from typing import Any

from headrace._engine.core.bad_records import BadRecord
from headrace._engine.core.conversion import converter
from headrace._engine.core.formats import Decoded, decode_each
from headrace._engine.core.parsing import Packed, Parsers
from headrace._engine.core.places import numbered
from headrace._engine.core.sources import Stamped
from headrace.datastream.connectors._kafka.cluster import library
from headrace.datastream.connectors._kafka.records import (
    UNREADABLE_HEADERS,
    KafkaRecord,
    KafkaRecordDeserializationSchema,
    ValueOnly,
    headers_of,
)
from headrace.datastream.connectors._kafka.runs import CopiedRun
from headrace.datastream.connectors._kafka.timestamps import EVENT_TIME_HEADER, event_times


class Decoder:
    def __init__(self, schema: KafkaRecordDeserializationSchema) -> None:
        self._schema = schema
        self._convert = None if is_bundled(schema) else converter(schema.get_produced_type())
        self._message = library().Message

    def decode(self, messages: Any, parsers: Parsers | None) -> tuple[Stamped, list[BadRecord]]:
        """`messages` is a list of the library's, or a `CopiedRun`."""
        records, kept, bad = self._decode(messages, parsers)
        placed = [_placed(each, messages[index]) for index, each in bad]
        if not isinstance(messages, CopiedRun):
            sources = messages if kept is None else [messages[index] for index in kept]
            return Stamped(numbered(records, _offsets(sources)), event_times(sources)), placed
        offsets, times = messages.offsets, messages.event_times
        if kept is not None:
            offsets, times = [offsets[n] for n in kept], [times[n] for n in kept]
        elif len(span := range(offsets[0], offsets[-1] + 1)) == len(offsets):
            offsets = span
        # Beside packed records, an array of timestamps needs no objects either.
        stamps = times if isinstance(records, Packed) else list(times)
        return Stamped(numbered(records, offsets), stamps), placed

    def _decode(self, messages: Any, parsers: Parsers | None) -> Decoded:
        if not isinstance(self._schema, ValueOnly):
            wholes = [*map(_whole, messages, event_times(messages))]
            return self._decode_each(self._deserialize_whole, wholes, messages)
        is_copied = isinstance(messages, CopiedRun)
        values = messages.values if is_copied else list(map(self._message.value, messages))
        if is_bundled(self._schema):
            with suppress(Exception):  # it happens again below, where its message is known
                return self._schema.schema._decode_batch(values, parsers)
        return self._decode_each(self._schema.schema.deserialize, values, messages)

    def _deserialize_whole(self, record: KafkaRecord) -> Any:
        if record.headers is UNREADABLE_HEADERS:
            raise ValueError("the name of one of the message's headers is not UTF-8")
        return self._schema.deserialize(record)

    def _decode_each(
        self, deserialize: Callable[[Any], Any], inputs: list[Any], messages: list[Any]
    ) -> Decoded:
        if self._convert:
            deserialize = partial(_converted, deserialize, self._convert)
        followed = _Followed(inputs)
        try:
            return decode_each(deserialize, followed)
        except Exception as error:
            at_fault = _placed(BadRecord(""), messages[followed.last_index])
            vars(error)["_headrace_origin"] = at_fault.place  # for the failure's report
            raise


class _Followed(list[Any]):
    """A list that knows how far a loop over it has come, at no cost to that loop."""

    def __iter__(self) -> Iterator[Any]:
        self._rest = super().__iter__()
        return self._rest

    @property
    def last_index(self) -> int:
        return len(self) - length_hint(self._rest) - 1


def is_bundled(schema: KafkaRecordDeserializationSchema) -> bool:
    """Whether its records are fresh objects that already have the produced type."""
    return isinstance(schema, ValueOnly) and schema.schema._is_typed


def _converted(deserialize: Callable[[Any], Any], convert: Callable[[Any], Any], data: Any) -> Any:
    record = deserialize(data)
    return None if record is None else convert(record)


def _offsets(messages: list[Any]) -> Sequence[int]:
    """They have gaps where a topic is compacted, a transaction ends or a message gave no record."""
    span = range(messages[0].offset(), messages[-1].offset() + 1) if messages else range(0)
    return span if len(span) == len(messages) else [message.offset() for message in messages]


def _whole(message: Any, timestamp: int | None) -> KafkaRecord:
    headers = headers_of(message)
    if headers is not UNREADABLE_HEADERS:
        headers = [pair for pair in headers if pair[0] != EVENT_TIME_HEADER] if headers else []
    return KafkaRecord(
        message.topic(),
        message.value(),
        message.key(),
        headers,
        message.partition(),
        timestamp,
        message.offset(),
    )


def _placed(bad: BadRecord, message: Any) -> BadRecord:
    place = {"topic": message.topic(), "partition": message.partition(), "offset": message.offset()}
    return replace(bad, raw=message.value(), **place)
