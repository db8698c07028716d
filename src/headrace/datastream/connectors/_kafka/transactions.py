"""Publishes one writer's chunks, each exactly once.

A Kafka transaction cannot be taken over after a crash, so none is open across a checkpoint. The
transaction that publishes chunks also writes the writer's marker to a compacted topic, where it
never expires as a group's offset would. Whoever commits a restored writer's output takes on that
writer's transactional id. That fences the writer and aborts what it left open, and only then is the
marker read, so it is final.
"""

import io
import os
import pickle
import time
from array import array
from collections.abc import Iterator
from typing import Any, NamedTuple
from zlib import crc32

from headrace._engine.core.columns import Column
from headrace._engine.core.errors import BadRecordError
from headrace.datastream.connectors._kafka.cluster import NO_GROUP, Cluster, admin_library, library
from headrace.datastream.connectors._kafka.offsets import Partition, list_offsets
from headrace.datastream.connectors._kafka.properties import whole_number
from headrace.datastream.connectors._kafka.records import EncodedMessages, Messages
from headrace.datastream.connectors._kafka.sending import Sender
from headrace.datastream.connectors._pending import Prepared, unpublished

_MAX_TRANSACTION_SECONDS = 5
_ABORT_SECONDS = 3


class MarkerPlace(NamedTuple):
    """The writer's markers are at `offset` and after it. Compaction keeps only the newest."""

    transactional_id: str
    topic: str
    partition: int
    offset: int


def pack(messages: Messages | EncodedMessages) -> bytes:
    """A pickle of plain values. Encoded messages are a list, and others a tuple."""
    packed = io.BytesIO()
    pickler = pickle.Pickler(packed, protocol=5)
    pickler.fast = True  # nothing here refers to itself, so no object need be remembered
    if isinstance(messages, Messages):
        pickler.dump(tuple(messages))
    else:
        pickler.dump([messages.topic, *(each and _parts_of(each) for each in messages[1:])])
    return packed.getvalue()


def _parts_of(column: Column) -> tuple[bytes, bytes | None, bytes | None]:
    offsets = None if column.offsets is None else array("q", column.offsets).tobytes()
    return column.data, offsets, column.present


def _column_of(data: bytes, offsets: bytes | None, present: bytes | None) -> Column:
    if offsets is None:
        return Column(int, data, None, present)
    return Column(bytes, data, array("q", offsets), present)


def _unpack(chunk: bytes) -> Iterator[Messages | EncodedMessages]:
    stream = io.BytesIO(chunk)
    while stream.tell() < len(chunk):
        if isinstance(batch := pickle.load(stream), tuple):
            yield Messages(*batch)
        else:
            yield EncodedMessages(batch[0], *(each and _column_of(*each) for each in batch[1:]))


def try_transactions(cluster: Cluster, prefix: str, topic: str) -> None:
    """The broker checks the timeout and the right to use the prefix."""
    place = MarkerPlace(f"{prefix}-trial-{os.urandom(8).hex()}", topic, 0, 0)
    Publisher(cluster, place).sender.close()


class Publisher:
    """Raises if another has taken on its transactional id, and must then be thrown away."""

    has_native_code = False
    """Whether this process runs any, so that it may send encoded messages as they are."""

    def __init__(self, cluster: Cluster, place: MarkerPlace) -> None:
        self.place = place
        self._cluster = cluster
        self._marker: int | None = None
        self._timeout = whole_number(cluster.config, "transaction.timeout.ms", 60_000) / 1000
        self.sender = Sender(cluster, {"transactional.id": place.transactional_id})
        self._connect()

    @staticmethod
    def for_new_writer(cluster: Cluster, transactional_id: str, topic: str) -> "Publisher":
        """The first marker is in no transaction, which a crash could leave open and unknown."""
        sender = Sender(cluster, {})
        partition = crc32(transactional_id.encode()) % sender.count_partitions(topic)
        place = MarkerPlace(
            transactional_id, topic, partition, _end_offset(cluster, topic, partition)
        )
        _write_marker(sender, place, 0)
        sender.close()
        publisher = Publisher(cluster, place)
        publisher._marker = 0
        return publisher

    @staticmethod
    def for_restored_writer(cluster: Cluster, place: MarkerPlace) -> "Publisher":
        publisher = Publisher(cluster, place)
        publisher._find_marker()
        return publisher

    def _connect(self) -> None:
        """This fences whoever had the transactional id, and aborts what they left open."""
        # Unless it knows a broker by then, librdkafka waits half a second to start.
        self._cluster.metadata(self.sender.producer, self.place.topic)
        self._call("start the transactions of", "init_transactions", self._cluster.patience)

    def _find_marker(self) -> None:
        is_there = self.place.partition < self.sender.count_partitions(self.place.topic)
        self._marker = _read_marker(self._cluster, self.place) if is_there else None

    def publish(self, prepared: Prepared) -> None:
        """Start over, with a new producer, as long as that may fit the topics better."""
        while not self._try_to_publish(prepared, self.has_native_code):
            self.sender.renew()
            self._connect()
            self._find_marker()

    def _try_to_publish(self, prepared: Prepared, is_native: bool) -> bool:
        try:
            return self._send_chunks(prepared, is_native)
        except Exception as error:
            # Only delivery reports tell what went wrong, so the messages go again as objects. An
            # abort that succeeds shows that nothing was committed, and that nobody has fenced us.
            if self._abort() and is_native:
                self.sender.forget_failures()
                return self._try_to_publish(prepared, False)
            if not isinstance(error, BadRecordError):
                raise
            if self.sender.refusal and self.sender.limits.tighten(*self.sender.refusal):
                return False
            raise BadRecordError(
                f"{error}\nThe checkpoint keeps this output. Change the topic's settings so "
                "that it takes it, and run the job again."
            ) from None

    def _send_chunks(self, prepared: Prepared, is_native: bool) -> bool:
        """In one transaction if that is quick, else in several that stay within the timeout."""
        longest = min(self._timeout / 4, _MAX_TRANSACTION_SECONDS)
        began, sent = None, 0
        for sent, chunk in unpublished(prepared, self._marker, f"the topic {self.place.topic!r}"):
            if began is None:
                began = time.monotonic()
                self._call("begin a transaction of", "begin_transaction")
            for messages in _unpack(chunk):
                if isinstance(messages, EncodedMessages):
                    count = self.sender.send_natively(messages) if is_native else 0
                    if count == len(messages.values):
                        continue
                    messages = messages.as_objects(count)
                fitting = self.sender.fit(messages)
                if self.sender.is_outdated:
                    return False
                self.sender.send(fitting)
            if time.monotonic() - began > longest:
                self._mark_and_commit(sent)
                began = None
        if began is not None:
            self._mark_and_commit(sent)
        return True

    def _mark_and_commit(self, marker: int) -> None:
        self.sender.wait_for_deliveries()
        _write_marker(self.sender, self.place, marker)
        self._commit()
        self._marker = marker

    def _commit(self) -> None:
        self._call("commit a transaction of", "commit_transaction", self._timeout)

    def _abort(self) -> bool:
        """Spares readers the wait for the restore, if the broker is there."""
        try:
            self.sender.producer.abort_transaction(_ABORT_SECONDS)
        except library().KafkaException:
            return False
        return True

    def _call(self, purpose: str, method: str, *arguments: Any) -> None:
        try:
            getattr(self.sender.producer, method)(*arguments)
        except library().KafkaException as error:
            purpose = f"{purpose} {self.place.transactional_id!r}"
            raise self._cluster.failure(purpose, error.args[0]) from None


def _write_marker(sender: Sender, place: MarkerPlace, marker: int) -> None:
    key = place.transactional_id.encode()
    sender.send(Messages(place.topic, [b"%d" % marker], [key], None, [place.partition], None))
    sender.wait_for_deliveries()


def _end_offset(cluster: Cluster, topic: str, partition: int) -> int:
    latest = admin_library().OffsetSpec.latest()
    [end] = list_offsets(cluster, cluster.admin(), [Partition(topic, partition)], latest).values()
    return end


def _read_marker(cluster: Cluster, place: MarkerPlace) -> int | None:
    end = _end_offset(cluster, place.topic, place.partition)
    if end <= place.offset:
        return None
    overrides = {"auto.offset.reset": "earliest", "isolation.level": "read_committed"}
    consumer = cluster.consumer({**overrides, "group.id": NO_GROUP, "fetch.wait.max.ms": 10})
    key, marker, reached = place.transactional_id.encode(), None, place.offset
    heard_at = time.monotonic()
    try:
        consumer.assign([library().TopicPartition(place.topic, place.partition, place.offset)])
        while reached < end:
            for message in consumer.consume(1000, 0.01):
                if (error := message.error()) is None:
                    marker = int(message.value()) if message.key() == key else marker
                    reached, heard_at = message.offset() + 1, time.monotonic()
                elif error.name() == "_PARTITION_EOF":
                    reached = message.offset()
                elif error.name() == "TOPIC_AUTHORIZATION_FAILED":
                    raise cluster.failure(f"read the topic {place.topic!r}", error)
            if time.monotonic() - heard_at > cluster.patience:
                raise ConnectionError(
                    f"could not read the topic {place.topic!r} to its end in {cluster.name}. A "
                    "transaction that another job left open hides the rest until it times out"
                )
        return marker
    finally:
        consumer.close()
