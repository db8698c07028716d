"""PyFlink's way to describe a Kafka source."""

import re
from collections.abc import Collection, Mapping
from typing import Self, cast

from headrace._engine.core.arguments import require_instance
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.generics import Generic, R, T_co
from headrace._engine.core.naming import public
from headrace.common.serialization import DeserializationSchema
from headrace.datastream.connectors._kafka.offsets import (
    KafkaOffsetsInitializer,
    KafkaTopicPartition,
)
from headrace.datastream.connectors._kafka.properties import Properties, as_properties
from headrace.datastream.connectors._kafka.records import (
    PUBLIC,
    KafkaRecordDeserializationSchema,
    ValueOnly,
)
from headrace.datastream.connectors._kafka.source import KafkaSource
from headrace.datastream.connectors._kafka.subscription import Subscription


def of_topics(call: str, topics: Collection[str]) -> Subscription:
    if not topics:
        raise ValueError(f"{call}() needs at least one topic")
    return Subscription(topics=frozenset(require_instance(call, each, str) for each in topics))


@public(PUBLIC)
class KafkaSourceBuilder(Generic[T_co]):
    """Collects the settings of a `KafkaSource`."""

    def __init__(self) -> None:
        self._properties: Properties = {}
        self._subscription: Subscription | None = None
        self._schema: KafkaRecordDeserializationSchema | None = None
        self._start = KafkaOffsetsInitializer.earliest()
        self._stop: KafkaOffsetsInitializer | None = None

    def set_bootstrap_servers(self, bootstrap_servers: str) -> Self:
        """Name the brokers to contact first, as `host:port` with commas between them."""
        servers = require_instance("set_bootstrap_servers", bootstrap_servers, str)
        return self.set_property("bootstrap.servers", servers)

    def set_group_id(self, group_id: str) -> Self:
        """Name the consumer group whose offsets are committed. The source does not join it."""
        return self.set_property("group.id", require_instance("set_group_id", group_id, str))

    def set_client_id_prefix(self, prefix: str) -> Self:
        """Start the consumers' client ids, which the brokers' logs show, with this text."""
        require_instance("set_client_id_prefix", prefix, str)
        return self.set_property("client.id.prefix", prefix)

    def set_property(self, key: str, value: str) -> Self:
        """Set a property of the Kafka consumer, such as `security.protocol`."""
        self._properties |= as_properties("set_property", {key: value})
        return self

    def set_properties(self, props: Mapping[str, object]) -> Self:
        """Set several properties of the Kafka consumer from a dict."""
        self._properties |= as_properties("set_properties", props)
        return self

    def set_topics(self, *topics: str) -> Self:
        """Read every partition of these topics."""
        return self._subscribe(of_topics("set_topics", topics))

    def set_topic_pattern(self, topic_pattern: str) -> Self:
        """Read every topic whose whole name matches this regular expression."""
        try:
            pattern = re.compile(require_instance("set_topic_pattern", topic_pattern, str))
        except re.error as error:
            raise ValueError(f"set_topic_pattern() cannot use {topic_pattern!r}: {error}") from None
        return self._subscribe(Subscription(pattern=pattern))

    def set_partitions(self, partitions: Collection[KafkaTopicPartition]) -> Self:
        """Read only these partitions, each of which is a `KafkaTopicPartition`."""
        call = "set_partitions"
        if not require_instance(call, partitions, set, frozenset, list, tuple):
            raise ValueError(f"{call}() needs at least one partition")
        chosen = (require_instance(call, each, KafkaTopicPartition) for each in partitions)
        return self._subscribe(Subscription(partitions=frozenset(p._partition for p in chosen)))

    def _subscribe(self, subscription: Subscription) -> Self:
        if self._subscription:
            raise InvalidJobError(f"the source already reads {self._subscription}")
        self._subscription = subscription
        return self

    def set_starting_offsets(self, starting_offsets_initializer: KafkaOffsetsInitializer) -> Self:
        """Choose where a new job starts, which by default is at the earliest messages.

        A job that resumes goes on from its checkpoint instead.
        """
        call = "set_starting_offsets"
        self._start = require_instance(call, starting_offsets_initializer, KafkaOffsetsInitializer)
        return self

    def set_bounded(self, stopping_offsets_initializer: KafkaOffsetsInitializer) -> Self:
        """End the input just before these offsets, so that the job can finish."""
        call = "set_bounded"
        self._stop = require_instance(call, stopping_offsets_initializer, KafkaOffsetsInitializer)
        return self

    def set_unbounded(self, stopping_offsets_initializer: KafkaOffsetsInitializer) -> Self:
        """End the input just before these offsets, exactly as `set_bounded` does."""
        require_instance("set_unbounded", stopping_offsets_initializer, KafkaOffsetsInitializer)
        return self.set_bounded(stopping_offsets_initializer)

    def set_value_only_deserializer(
        self, deserialization_schema: DeserializationSchema[R]
    ) -> "KafkaSourceBuilder[R]":
        """Make each record from its message's value, with this schema. Tombstones are dropped."""
        self._schema = ValueOnly("set_value_only_deserializer", deserialization_schema)
        return cast("KafkaSourceBuilder[R]", self)

    def set_deserializer(self, deserializer: KafkaRecordDeserializationSchema) -> Self:
        """Make each record from the whole message, with its key, headers, partition and offset."""
        call = "set_deserializer"
        self._schema = require_instance(call, deserializer, KafkaRecordDeserializationSchema)
        return self

    def build(self) -> KafkaSource[T_co]:
        """Return the source, to pass to `env.from_source`."""
        if self._subscription is None:
            raise InvalidJobError(
                "a KafkaSource needs set_topics(), set_topic_pattern() or set_partitions()"
            )
        if self._schema is None:
            raise InvalidJobError(
                "a KafkaSource needs set_value_only_deserializer() or set_deserializer()"
            )
        properties = self._properties
        commits = "commit.offsets.on.checkpoint", "enable.auto.commit"
        if "group.id" not in properties and (
            any(each._needs_group for each in (self._start, self._stop) if each)
            or any(properties.get(key, "").lower() == "true" for key in commits)
        ):
            raise InvalidJobError("a KafkaSource that uses committed offsets needs set_group_id()")
        return KafkaSource(properties, self._subscription, self._schema, self._start, self._stop)
