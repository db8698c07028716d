"""Whole Kafka messages, and how a stream's records become them or come from them."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple, Self

from headrace._engine.core.arguments import describe, require_instance, require_parameters
from headrace._engine.core.columns import Column, Encoding
from headrace._engine.core.errors import BadRecordError, InvalidJobError
from headrace._engine.core.naming import public
from headrace._engine.core.typeinfo import TypeInformation
from headrace.common.serialization import DeserializationSchema, SerializationSchema

PUBLIC = "headrace.datastream.connectors.kafka"

Headers = Sequence[tuple[str, bytes | None]]
HeaderProvider = Callable[[Any], Headers | Mapping[str, bytes | None]]


@public(PUBLIC)
class KafkaRecord(NamedTuple):
    """Holds a Kafka message. One that is read has every field, and a sink ignores the offset."""

    topic: str
    value: bytes | None
    key: bytes | None = None
    headers: Headers = ()
    partition: int | None = None
    timestamp: int | None = None
    offset: int | None = None


class Messages(NamedTuple):
    """A batch to send, by column. A column that holds nothing is None."""

    topics: str | Sequence[str]
    values: Sequence[bytes | None]
    keys: Sequence[bytes | None] | None
    headers: Sequence[Headers] | None
    partitions: Sequence[int | None] | None
    timestamps: Sequence[int | None] | None

    def each_topic(self) -> Iterable[str]:
        return repeat(self.topics) if isinstance(self.topics, str) else self.topics

    def distinct_topics(self) -> set[str]:
        return {self.topics} if isinstance(self.topics, str) else set(self.topics)


class EncodedMessages(NamedTuple):
    """A batch for one topic, as compiled code has made it. A column that holds nothing is None."""

    topic: str
    values: Column
    keys: Column | None
    timestamps: Column | None

    def as_objects(self, start: int = 0) -> Messages:
        values, keys, stamps = (each and each.to_list()[start:] for each in self[1:])
        return Messages(self.topic, values, keys, None, None, stamps)  # type: ignore[arg-type]


@public(PUBLIC)
class KafkaRecordDeserializationSchema:
    """Turns a whole message into a record. To write your own, override `deserialize`."""

    def open(self) -> None:
        """Prepare for decoding. It is called in each subtask before its first message."""

    def deserialize(self, record: KafkaRecord) -> Any:
        """Return the stream's record, or None to drop the message. Raise `ValueError` if bad."""
        raise NotImplementedError(f"{type(self).__name__} must define deserialize(self, record)")

    def get_produced_type(self) -> TypeInformation | None:
        """Return the type of the records, or None if they have no declared type."""
        return None

    @staticmethod
    def value_only(
        deserialization_schema: DeserializationSchema,
    ) -> "KafkaRecordDeserializationSchema":
        """Return a schema that decodes only each message's value, and drops tombstones."""
        return ValueOnly("value_only", deserialization_schema)


class ValueOnly(KafkaRecordDeserializationSchema):
    def __init__(self, call: str, schema: DeserializationSchema) -> None:
        self.schema = require_instance(call, schema, DeserializationSchema)

    def open(self) -> None:
        self.schema.open()

    def deserialize(self, record: KafkaRecord) -> Any:
        return None if record.value is None else self.schema.deserialize(record.value)

    def get_produced_type(self) -> TypeInformation | None:
        return self.schema.get_produced_type()


@public(PUBLIC)
class KafkaTopicSelector(ABC):
    """Chooses the topic of each record that a sink writes. A plain function also works."""

    @abstractmethod
    def apply(self, data: Any) -> str:
        """Return the name of the topic to which this record goes."""


@public(PUBLIC)
class KafkaRecordSerializationSchema:
    """Turns a record into a whole message. Use the builder, or override `serialize`."""

    _topic: str | None = None

    @staticmethod
    def builder() -> "KafkaRecordSerializationSchemaBuilder":
        """Return a builder that makes messages from a topic and schemas for the value and key."""
        return KafkaRecordSerializationSchemaBuilder()

    def open(self) -> None:
        """Prepare for encoding. It is called in each subtask before its first record."""

    def serialize(self, element: Any, timestamp: int | None) -> KafkaRecord | None:
        """Return the record's `KafkaRecord`, or None to write nothing."""
        raise NotImplementedError(
            f"{type(self).__name__} must define serialize(self, element, timestamp)"
        )

    def _encode_batch(self, elements: list[Any], timestamps: list[int | None]) -> Messages | None:
        made = (each for each in map(self.serialize, elements, timestamps) if each is not None)
        if not (records := [self._checked(each) for each in made]):
            return None
        topics, values, keys, headers, partitions, stamps, _ = zip(*records, strict=True)
        # To Kafka, a negative timestamp means that the message has none.
        times = [None if each is None or each < 0 else each for each in stamps]
        return Messages(topics, values, keys, [*map(_as_headers, headers)], partitions, times)

    def _encoding(self) -> Encoding | None:
        """Its columns are those of `EncodedMessages`, for `_topic`."""
        return None

    def _checked(self, record: KafkaRecord) -> KafkaRecord:
        if not (
            isinstance(record, KafkaRecord)
            and isinstance(record.value, bytes | None)
            and isinstance(record.key, bytes | None)
            and isinstance(record.partition, int | None)
            and isinstance(record.timestamp, int | None)
        ):
            raise BadRecordError(
                f"{type(self).__name__}.serialize() must return a KafkaRecord, with bytes for its "
                f"key and value and whole numbers for its partition and timestamp, "
                f"not {describe(record)}"
            )
        return record


UNREADABLE_HEADERS: Headers = []


def headers_of(message: Any) -> Headers:
    """Those of a message that was read, or `UNREADABLE_HEADERS` if a name is not UTF-8."""
    try:
        # For such a name confluent-kafka returns a broken list, and using it crashes the process.
        # Python notices that in a call made through `call`, but not in an optimised direct one.
        headers: Headers | None = operator.call(message.headers)
    except SystemError:
        message.set_headers(headers := UNREADABLE_HEADERS)
    return () if headers is None else headers


def _as_headers(given: Any) -> Headers:
    pairs = list(given.items() if isinstance(given, Mapping) else given or ())
    for pair in pairs:
        is_pair = isinstance(pair, (tuple, list)) and len(pair) == 2
        if not (is_pair and isinstance(pair[0], str) and isinstance(pair[1], str | bytes | None)):
            raise BadRecordError(f"a header is a name and its bytes, not {describe(pair)}")
    return [(name, value.encode() if isinstance(value, str) else value) for name, value in pairs]


class _FromParts(KafkaRecordSerializationSchema):
    def __init__(
        self,
        topic: str | Callable[[Any], str],
        values: SerializationSchema,
        keys: SerializationSchema | None,
        headers: HeaderProvider | None,
    ) -> None:
        self._topic = topic if isinstance(topic, str) else None
        self._choice, self._values, self._keys, self._headers = topic, values, keys, headers

    def open(self) -> None:
        self._values.open()
        if self._keys and self._keys is not self._values:
            self._keys.open()

    def serialize(self, element: Any, timestamp: int | None) -> KafkaRecord:
        topics, values, keys, headers, _, _ = self._encode_batch([element], [timestamp])
        return KafkaRecord(
            self._topic or topics[0],
            values[0],
            keys[0] if keys else None,
            headers[0] if headers else (),
            timestamp=timestamp,
        )

    def _encode_batch(self, elements: list[Any], timestamps: list[int | None]) -> Messages:
        return Messages(
            self._choice if isinstance(self._choice, str) else [*map(self._choice, elements)],
            self._values._encode_batch(elements),
            self._keys._encode_keys(elements) if self._keys else None,
            [_as_headers(self._headers(each)) for each in elements] if self._headers else None,
            None,
            timestamps,
        )

    def _encoding(self) -> Encoding | None:
        value_of = self._values._encoder()
        key_of = self._keys._key_encoder() if self._keys else lambda element: None
        if not (self._topic and value_of and key_of) or self._headers:
            return None
        return Encoding(
            lambda element, timestamp: (value_of(element), key_of(element), timestamp),
            (bytes, bytes, int),
        )


@public(PUBLIC)
class KafkaRecordSerializationSchemaBuilder:
    """Collects how a record becomes a message. It needs a topic and a schema for the value."""

    def __init__(self) -> None:
        self._topic: str | Callable[[Any], str] | None = None
        self._values: SerializationSchema | None = None
        self._keys: SerializationSchema | None = None
        self._headers: HeaderProvider | None = None

    def set_topic(self, topic: str) -> Self:
        """Write every record to this topic."""
        self._topic = require_instance("set_topic", topic, str)
        return self

    def set_topic_selector(self, topic_selector: Callable[[Any], str] | KafkaTopicSelector) -> Self:
        """Write each record to the topic that this function or selector returns for it."""
        if isinstance(topic_selector, KafkaTopicSelector):
            topic_selector = topic_selector.apply
        self._topic = _function("set_topic_selector", topic_selector)
        return self

    def set_key_serialization_schema(self, key_serialization_schema: SerializationSchema) -> Self:
        """Make each message's key with this schema, which is given the whole record.

        A key goes to the same partition that Kafka's Java client would choose for it.
        """
        call = "set_key_serialization_schema"
        self._keys = require_instance(call, key_serialization_schema, SerializationSchema)
        return self

    def set_value_serialization_schema(
        self, value_serialization_schema: SerializationSchema
    ) -> Self:
        """Make each message's value with this schema, which is given the whole record."""
        call = "set_value_serialization_schema"
        self._values = require_instance(call, value_serialization_schema, SerializationSchema)
        return self

    def set_header_provider(self, header_provider: HeaderProvider) -> Self:
        """Give each message the headers that this function returns, as a dict or as pairs."""
        self._headers = _function("set_header_provider", header_provider)
        return self

    def build(self) -> KafkaRecordSerializationSchema:
        """Return the schema, to pass to `KafkaSinkBuilder.set_record_serializer`."""
        if not self._topic:
            raise InvalidJobError("the record serializer needs set_topic() or set_topic_selector()")
        if self._values is None:
            raise InvalidJobError("the record serializer needs set_value_serialization_schema()")
        return _FromParts(self._topic, self._values, self._keys, self._headers)


def _function(call: str, function: Any) -> Callable[[Any], Any]:
    if not callable(function):
        raise TypeError(f"{call}() needs a function of a record, not {describe(function)}")
    require_parameters(call, function, "record")
    return function  # type: ignore[no-any-return]
