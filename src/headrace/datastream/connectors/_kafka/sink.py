"""The Kafka sink, its builder and its writers."""

from collections.abc import Sequence
from typing import Any, Self

from headrace._engine.core.arguments import require_instance
from headrace._engine.core.columns import Column, Encoding
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.naming import public
from headrace._engine.core.reruns import OutputPlace
from headrace._engine.core.sinks import DeliveryGuarantee, Sink, SinkContext, SinkWriter
from headrace.datastream.connectors._kafka import transactions
from headrace.datastream.connectors._kafka.cluster import Cluster, admin_library
from headrace.datastream.connectors._kafka.marker_topic import MARKER_TOPIC, prepare_marker_topic
from headrace.datastream.connectors._kafka.offsets import Partition, list_offsets
from headrace.datastream.connectors._kafka.properties import Properties, as_properties
from headrace.datastream.connectors._kafka.records import (
    PUBLIC,
    EncodedMessages,
    KafkaRecordSerializationSchema,
    Messages,
)
from headrace.datastream.connectors._kafka.sending import Sender
from headrace.datastream.connectors._kafka.transactions import MarkerPlace, Publisher
from headrace.datastream.connectors._pending import (
    PendingOutput,
    Prepared,
    delete_abandoned,
    release,
)


@public(PUBLIC)
class KafkaSink(Sink):
    """Writes records to Kafka. Make one with `KafkaSink.builder()`."""

    _writes_timestamps = True
    _only_logs_failures = False
    _choice_of_at_least_once = (
        "add this to the sink's builder:\n"
        "    .set_delivery_guarantee(DeliveryGuarantee.AT_LEAST_ONCE)"
    )

    def __init__(
        self,
        properties: Properties,
        serializer: KafkaRecordSerializationSchema,
        guarantee: DeliveryGuarantee | None,
        prefix: str,
    ) -> None:
        self._cluster = Cluster(properties)
        self._serializer = serializer
        self._guarantee = guarantee
        self._prefix = prefix
        self._marker_topic = properties.get("commit.marker.topic", MARKER_TOPIC)
        self._publishers: dict[str, Publisher] = {}

    @staticmethod
    def builder() -> "KafkaSinkBuilder":
        """Return a builder, which needs the bootstrap servers and a record serializer."""
        return KafkaSinkBuilder()

    def get_delivery_guarantee(self) -> DeliveryGuarantee:
        if self._guarantee is not None:
            return self._guarantee
        # Whoever has failures only logged has given up exactly once.
        if self._only_logs_failures or self.get_job_guarantee() is DeliveryGuarantee.NONE:
            return DeliveryGuarantee.AT_LEAST_ONCE
        return self.get_job_guarantee()

    def get_location(self) -> str | None:
        topic = self._serializer._topic
        return f"the Kafka topic {topic}" if topic else "the Kafka topics that its records name"

    def check(self) -> None:
        sender = Sender(self._cluster, {})
        try:
            if topic := self._serializer._topic:
                sender.count_partitions(topic)
            else:  # a cluster that is not there must not pass for one that refuses transactions
                self._cluster.metadata(sender.producer, None)
        except ConnectionError as error:
            raise InvalidJobError(str(error)) from None
        finally:
            sender.close()
        if self.get_delivery_guarantee() is DeliveryGuarantee.EXACTLY_ONCE:
            self._check_transactions()

    def _output_place(self) -> OutputPlace:
        """A topic that retention has emptied does not count as empty: its readers had it all."""
        topic, admin, ends = self._serializer._topic, self._cluster.admin(), {}
        try:
            found = self._cluster.metadata(admin, topic)
            if topic and (numbers := found.topics[topic].partitions):
                partitions = [Partition(topic, number) for number in numbers]
                latest = admin_library().OffsetSpec.latest()
                ends = list_offsets(self._cluster, admin, partitions, latest)
        except ConnectionError as error:
            raise InvalidJobError(str(error)) from None
        name = f"{self.get_location()} in the cluster {found.cluster_id}"
        return OutputPlace(name, is_empty=bool(ends) and not any(ends.values()))

    def _check_transactions(self) -> None:
        try:
            prepare_marker_topic(self._cluster, self._marker_topic)
            transactions.try_transactions(self._cluster, self._prefix, self._marker_topic)
        except (ConnectionError, InvalidJobError) as error:
            raise InvalidJobError(
                f"the Kafka sink cannot write exactly once: {error}\nTo write at least once, which "
                f"may repeat messages after a failure, {self._choice_of_at_least_once}"
            ) from None

    def create_writer(self, context: SinkContext) -> SinkWriter:
        self._serializer.open()
        if self.get_delivery_guarantee() is DeliveryGuarantee.EXACTLY_ONCE:
            return _TransactionalWriter(self, context)
        return _DirectWriter(self)

    def commit(self, committable: Prepared) -> None:
        # Restored output is published even if the sink has since been given another guarantee.
        place = MarkerPlace(*committable["target"])
        if not (publisher := self._publishers.get(place.transactional_id)):
            publisher = Publisher.for_restored_writer(self._cluster, place)
            self._publishers[place.transactional_id] = publisher
        publisher.publish(committable)
        release(committable)

    def abort_unfinished(self, context: SinkContext) -> None:
        delete_abandoned(context)

    def _close_publishers(self, but: Sender | None = None) -> None:
        for key, publisher in list(self._publishers.items()):
            if publisher.sender is not but:
                self._publishers.pop(key).sender.close()


class _Writer(SinkWriter):
    """Gathers a batch, which is then encoded in one call."""

    def __init__(self, sink: KafkaSink, sender: Sender) -> None:
        self._sink = sink
        self._sender = sender
        self._records: list[Any] = []
        self._timestamps: list[int | None] = []

    def write(self, record: Any, timestamp: int | None) -> None:
        self._records.append(record)
        self._timestamps.append(timestamp)

    def get_encoding(self) -> Encoding | None:
        return self._sink._serializer._encoding()

    def _encoded(self, columns: Sequence[Column]) -> EncodedMessages:
        """The records before these go first."""
        if self._records:
            self.flush()
        topic, held = self._sink._serializer._topic, list(map(_unless_all_none, columns))
        assert topic
        self._sender.check_addresses(Messages(topic, (), None, None, None, None))
        stamps = held[2] if self._sink._writes_timestamps else None
        return EncodedMessages(topic, columns[0], held[1], stamps)

    def _take_messages(self) -> Messages | None:
        if not self._records:
            return None
        records, timestamps = self._records, self._timestamps
        self._records, self._timestamps = [], []
        messages = self._sink._serializer._encode_batch(records, timestamps)
        if messages is None:
            return None
        self._sender.check_addresses(messages)
        stamps = messages.timestamps if self._sink._writes_timestamps else None
        has_stamps = stamps and stamps.count(None) < len(stamps)
        return messages if has_stamps else messages._replace(timestamps=None)


def _unless_all_none(column: Column) -> Column | None:
    return column if column.present is None or 1 in column.present else None


class _DirectWriter(_Writer):
    def __init__(self, sink: KafkaSink) -> None:
        super().__init__(sink, Sender(sink._cluster, {}))
        self._sender.only_logs_failures = sink._only_logs_failures

    def get_flush_interval(self) -> int:
        """So that a failed delivery is noticed on a quiet stream too."""
        return 1000

    def write_columns(self, columns: Sequence[Column]) -> None:
        """Outside a transaction each message needs a delivery report, and so an object."""
        self._send(self._encoded(columns).as_objects())

    def flush(self) -> None:
        if messages := self._take_messages():
            self._send(messages)
        else:
            self._sender.check_deliveries()

    def _send(self, messages: Messages) -> None:
        fitting = self._sender.fit(messages)
        if self._sender.is_outdated:
            self._sender.wait_for_deliveries()
            self._sender.renew()
        self._sender.send(fitting)

    def prepare_commit(self, checkpoint_id: int, is_last: bool) -> tuple[()]:
        self._sink._close_publishers()
        if is_last or self._sink._guarantee is not DeliveryGuarantee.NONE:
            self._sender.wait_for_deliveries()
        return ()

    def close(self) -> None:
        self._sink._close_publishers()
        self._sender.close()


class _TransactionalWriter(_Writer):
    def __init__(self, sink: KafkaSink, context: SinkContext) -> None:
        self._pending = PendingOutput(context)
        transactional_id = f"{sink._prefix}-{context.get_writer_id()}"
        publisher = Publisher.for_new_writer(sink._cluster, transactional_id, sink._marker_topic)
        sink._publishers[transactional_id] = self._publisher = publisher
        super().__init__(sink, publisher.sender)

    def flush(self) -> None:
        if messages := self._take_messages():
            packed = transactions.pack(messages)
            self._sender.check_acceptable(messages, len(packed))
            self._pending.add(packed)

    def write_columns(self, columns: Sequence[Column]) -> None:
        messages = self._encoded(columns)
        packed = transactions.pack(messages)
        self._sender.check_encoded(messages, len(packed))
        self._pending.add(packed)
        self._publisher.has_native_code = True

    def prepare_commit(self, checkpoint_id: int, is_last: bool) -> list[Prepared]:
        self._sink._close_publishers(but=self._sender)
        return self._pending.prepare(tuple(self._publisher.place))

    def close(self) -> None:
        self._pending.close()
        self._sink._close_publishers()


@public(PUBLIC)
class KafkaSinkBuilder:
    """Collects the settings of a `KafkaSink`."""

    def __init__(self) -> None:
        self._properties: Properties = {}
        self._serializer: KafkaRecordSerializationSchema | None = None
        self._guarantee: DeliveryGuarantee | None = None
        self._prefix = "kafka-sink"

    def set_bootstrap_servers(self, bootstrap_servers: str) -> Self:
        """Name the brokers to contact first, as `host:port` with commas between them."""
        servers = require_instance("set_bootstrap_servers", bootstrap_servers, str)
        return self.set_property("bootstrap.servers", servers)

    def set_delivery_guarantee(self, delivery_guarantee: DeliveryGuarantee) -> Self:
        """Choose how often a record may be written when the job recovers.

        By default it is the job's checkpointing mode, or at least once if the job takes no
        checkpoints.
        """
        call = "set_delivery_guarantee"
        self._guarantee = require_instance(call, delivery_guarantee, DeliveryGuarantee)
        return self

    def set_transactional_id_prefix(self, transactional_id_prefix: str) -> Self:
        """Start the ids of transactions with this text, as the cluster's access rules may demand.

        The ids are unique whatever their prefix, so jobs may share one.
        """
        self._prefix = require_instance("set_transactional_id_prefix", transactional_id_prefix, str)
        return self

    def set_record_serializer(self, record_serializer: KafkaRecordSerializationSchema) -> Self:
        """Say how each record becomes a message, and to which topic it goes."""
        call = "set_record_serializer"
        self._serializer = require_instance(call, record_serializer, KafkaRecordSerializationSchema)
        return self

    def set_property(self, key: str, value: str) -> Self:
        """Set a property of the Kafka producer, such as `compression.type`."""
        self._properties |= as_properties("set_property", {key: value})
        return self

    def build(self) -> KafkaSink:
        """Return the sink, to pass to `sink_to`."""
        if self._serializer is None:
            raise InvalidJobError("a KafkaSink needs set_record_serializer()")
        return KafkaSink(self._properties, self._serializer, self._guarantee, self._prefix)
