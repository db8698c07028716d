"""A producer, with the checks that keep a message which Kafka must refuse out of a checkpoint."""

import re
from collections.abc import Iterable, Mapping
from itertools import repeat
from typing import Any

from headrace._engine.core.arguments import describe, shorten
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.log import log
from headrace.datastream.connectors._kafka.cluster import Cluster, library
from headrace.datastream.connectors._kafka.records import Messages

_TOPIC = re.compile(r"[a-zA-Z0-9._-]{1,249}")
_FRAMING_BYTES = 128
_LAST_TIMESTAMP = 253_402_300_799_999  # the end of the year 9999
_CONSEQUENCES = "_PURGE_INFLIGHT", "_PURGE_QUEUE", "_STATE"
_REFUSALS = "INVALID_RECORD", "INVALID_TIMESTAMP", "MSG_SIZE_TOO_LARGE", "RECORD_LIST_TOO_LARGE"


class Failures(list[tuple[Any, str]]):
    """A delivery callback that keeps the first error, with its topic."""

    def note(self, error: Any, message: Any) -> None:
        if error and not self:
            self.append((error, message.topic()))


class Sender:
    only_logs_failures = False

    def __init__(self, cluster: Cluster, overrides: Mapping[str, Any]) -> None:
        self.cluster = cluster
        self.failures = Failures()
        reports = {"on_delivery": self.failures.note, "delivery.report.only.error": True}
        self.producer = cluster.producer({**reports, **overrides})
        self._is_transactional = "transactional.id" in overrides
        self._partition_counts: dict[str, int] = {}
        self.max_bytes = cluster.max_message_bytes - _FRAMING_BYTES

    def count_partitions(self, topic: str) -> int:
        if not (isinstance(topic, str) and _TOPIC.fullmatch(topic)):
            raise BadRecordError(
                f"a topic's name has letters, digits, '.', '_' and '-', unlike {describe(topic)}"
            )
        self._partition_counts[topic] = self.cluster.count_partitions(self.producer, topic)
        return self._partition_counts[topic]

    def check_addresses(self, messages: Messages) -> None:
        topics = [messages.topics] if isinstance(messages.topics, str) else messages.topics
        for topic, partition in zip(topics, messages.partitions or repeat(None), strict=False):
            known = self._partition_counts.get(topic, 0) if isinstance(topic, str) else 0
            needed = partition or 0
            if not (0 <= needed < known or 0 <= needed < self.count_partitions(topic)):
                raise BadRecordError(f"the topic {topic!r} has no partition {partition}")

    def check_sizes(self, messages: Messages) -> None:
        longest = _longest(messages.values) + _longest(messages.keys or ())
        if longest <= self.max_bytes and not any(messages.headers or ()):
            return
        keys, headers = messages.keys or repeat(None), messages.headers or repeat(())
        for value, key, pairs in zip(messages.values, keys, headers, strict=False):
            size = len(value or b"") + len(key or b"")
            size += sum(len(name.encode()) + len(data or b"") + 8 for name, data in pairs)
            if size > self.max_bytes:
                raise BadRecordError(
                    f"a message of {size:,} bytes is too large for max.request.size, which allows "
                    f"{self.max_bytes:,}: {shorten((value or b'')[:200])}"
                )

    def send(self, messages: Messages) -> None:
        """Queue the messages, and wait only if the queue is full."""
        topics, values, keys, headers, partitions, timestamps = messages
        columns: list[Iterable[Any]] = [
            repeat(topics) if isinstance(topics, str) else topics,
            values,
        ]
        stamps = timestamps and _sendable(timestamps)
        if keys or headers or partitions or stamps:
            columns.append(keys or repeat(None))
        if headers or partitions or stamps:
            chosen = [-1 if each is None else each for each in partitions or ()]
            columns += [chosen or repeat(-1), repeat(None), repeat(None), stamps or repeat(0)]
        if headers:
            columns.append(headers)
        # Arguments by position, which is faster than by keyword.
        produce = self.producer.produce
        try:
            for arguments in zip(*columns, strict=False):
                try:
                    produce(*arguments)
                except BufferError:
                    self._send_when_room(arguments)
        except library().KafkaException as error:
            self.check_deliveries()
            self.check_sizes(messages)
            raise self.failure(error.args[0], arguments[0]) from None
        self.check_deliveries()

    def _send_when_room(self, arguments: tuple[Any, ...]) -> None:
        while True:
            self.check_deliveries(wait_seconds=0.01)
            try:
                self.producer.produce(*arguments)
                return
            except BufferError:
                if not len(self.producer):
                    raise BadRecordError("a message is larger than buffer.memory") from None

    def check_deliveries(self, wait_seconds: float = 0) -> None:
        try:
            self.producer.poll(wait_seconds)
        except library().KafkaException as error:
            raise self.cluster.failure("write", error.args[0]) from None
        if self.failures and self.only_logs_failures:
            log.warning("output is lost: %s", self.failure(*self.failures.pop()))
        if self.failures:
            raise self.failure(*self.failures[0])
        self.cluster.check_admitted("write")

    def wait_for_deliveries(self) -> None:
        """Each message is acknowledged or given up within `delivery.timeout.ms`."""
        try:
            while self.producer.flush(0.1):
                self.check_deliveries()
        except library().KafkaException as error:
            raise self.cluster.failure("write", error.args[0]) from None
        self.check_deliveries()

    def failure(self, error: Any, topic: str) -> Exception:
        if self._is_transactional and error.name() in _CONSEQUENCES:
            try:
                self.producer.begin_transaction()  # which, in this state, raises the cause
            except library().KafkaException as cause:
                error = cause.args[0]
        if error.name() in _REFUSALS:
            why = self.cluster.words(error)
            return BadRecordError(f"the topic {topic!r} refused a message: {why}")
        return self.cluster.failure(f"write to the topic {topic!r}", error)

    def close(self) -> None:
        self.producer.purge(blocking=False)
        del self.producer


def _longest(column: Iterable[bytes | None]) -> int:
    return max(map(len, filter(None, column)), default=0)


def _sendable(timestamps: Any) -> Any:
    """Kafka takes 0 for the time of sending, which suits a record with no real timestamp."""
    if None not in timestamps and min(timestamps) >= 0 and max(timestamps) <= _LAST_TIMESTAMP:
        return timestamps
    return [each if each and 0 < each <= _LAST_TIMESTAMP else 0 for each in timestamps]
