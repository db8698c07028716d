"""From one partition's messages to records, their timestamps and the bad records."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from headrace._engine.core.bad_records import BadRecord
from headrace._engine.core.conversion import converter
from headrace._engine.core.formats import Decoded, decode_each
from headrace._engine.core.parsing import Parsers
from headrace._engine.core.sources import Stamped
from headrace.datastream.connectors._kafka.cluster import library
from headrace.datastream.connectors._kafka.records import (
    KafkaRecord,
    KafkaRecordDeserializationSchema,
    ValueOnly,
)


class Decoder:
    def __init__(self, schema: KafkaRecordDeserializationSchema) -> None:
        self._schema = schema
        self._convert = None if is_bundled(schema) else converter(schema.get_produced_type())
        self._message = library().Message

    def decode(
        self, messages: list[Any], parsers: Parsers | None
    ) -> tuple[Stamped, list[BadRecord]]:
        records, kept, bad = self._decode(messages, parsers)
        sources = messages if kept is None else [messages[index] for index in kept]
        timestamps = [message.timestamp()[1] for message in sources]
        if -1 in timestamps:
            timestamps = [None if each == -1 else each for each in timestamps]
        return Stamped(records, timestamps), [_placed(each, messages[index]) for index, each in bad]

    def _decode(self, messages: list[Any], parsers: Parsers | None) -> Decoded:
        if not isinstance(self._schema, ValueOnly):
            return self._decode_each(self._schema.deserialize, [*map(_whole, messages)])
        values = list(map(self._message.value, messages))
        if self._convert:
            return self._decode_each(self._schema.schema.deserialize, values)
        return self._schema.schema._decode_batch(values, parsers)

    def _decode_each(self, deserialize: Callable[[Any], Any], inputs: Sequence[Any]) -> Decoded:
        if not (convert := self._convert):
            return decode_each(deserialize, inputs)
        return decode_each(partial(_converted, deserialize, convert), inputs)


def is_bundled(schema: KafkaRecordDeserializationSchema) -> bool:
    """Whether its records are fresh objects that already have the produced type."""
    return isinstance(schema, ValueOnly) and schema.schema._is_typed


def _converted(deserialize: Callable[[Any], Any], convert: Callable[[Any], Any], data: Any) -> Any:
    record = deserialize(data)
    return None if record is None else convert(record)


def _whole(message: Any) -> KafkaRecord:
    timestamp = message.timestamp()[1]
    return KafkaRecord(
        message.topic(),
        message.value(),
        message.key(),
        message.headers() or [],
        message.partition(),
        None if timestamp == -1 else timestamp,
        message.offset(),
    )


def _placed(bad: BadRecord, message: Any) -> BadRecord:
    place = {"topic": message.topic(), "partition": message.partition(), "offset": message.offset()}
    return replace(bad, raw=message.value(), **place)
