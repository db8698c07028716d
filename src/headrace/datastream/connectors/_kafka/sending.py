"""A producer, with the checks that keep a message which Kafka must refuse out of a checkpoint."""

import re
import time
from collections.abc import Iterable, Mapping
from itertools import repeat
from typing import Any

from headrace._engine.core.arguments import describe, shorten
from headrace._engine.core.errors import BadRecordError
from headrace._engine.core.log import log
from headrace.datastream.connectors._kafka.cluster import Cluster, library
from headrace.datastream.connectors._kafka.limits import TOO_LARGE, Limits
from headrace.datastream.connectors._kafka.records import EncodedMessages, Messages

_TOPIC = re.compile(r"[a-zA-Z0-9._-]{1,249}")
_FRAMING_BYTES = 128
_CONSEQUENCES = "_PURGE_INFLIGHT", "_PURGE_QUEUE", "_STATE"
_REFUSALS = "INVALID_RECORD", "INVALID_TIMESTAMP", *TOO_LARGE


class Failures(list[tuple[Any, str]]):
    """A delivery callback that keeps the first error, with its topic."""

    def note(self, error: Any, message: Any) -> None:
        if error and not self:
            self.append((error, message.topic()))


class Sender:
    only_logs_failures = False
    refusal: tuple[str, str] | None = None
    """The topic and the error's name, if a broker has refused this producer a batch."""

    def __init__(self, cluster: Cluster, overrides: Mapping[str, Any]) -> None:
        self.cluster = cluster
        self.limits = Limits(cluster)
        self._overrides = overrides
        self._is_transactional = "transactional.id" in overrides
        self._partition_counts: dict[str, int] = {}
        self.renew()

    def renew(self) -> None:
        """Replace the producer, and drop what it holds. Its batches fit the topics met so far."""
        self.failures, self.refusal = Failures(), None
        self._batch_bytes = int(min(self.cluster.batch_bytes, self.limits.batch_bytes))
        reports = {"on_delivery": self.failures.note, "delivery.report.only.error": True}
        if hasattr(self, "producer"):
            self.producer.purge(blocking=False)
        settings = {**reports, "batch.size": self._batch_bytes, **self._overrides}
        self.producer: Any = self.cluster.producer(settings)

    def forget_failures(self) -> None:
        """Those of a transaction that has been aborted."""
        self.producer.poll(0)
        self.failures.clear()
        self.refusal = None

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

    def check_acceptable(self, messages: Messages, total_bytes: int) -> None:
        """Raise for a message that its topic would refuse."""
        topics = messages.distinct_topics()
        self.limits.learn(topics)
        if any(total_bytes > self._size_limit(topic)[0] for topic in topics):
            self._check_sizes(messages)
        if any(self.limits[topic].needs_keys for topic in topics):
            columns = messages.each_topic(), messages.values, messages.keys or repeat(None)
            for topic, value, key in zip(*columns, strict=False):
                if key is None and self.limits[topic].needs_keys:
                    raise BadRecordError(
                        f"the topic {topic!r} is compacted, so each message needs a key. This one "
                        f"has none: {shorten((value or b'')[:200])}"
                    )

    def check_encoded(self, messages: EncodedMessages, total_bytes: int) -> None:
        """As `check_acceptable`, which it mostly need not ask."""
        self.limits.learn([messages.topic])
        may_lack_keys = not messages.keys or messages.keys.present
        needs_keys = self.limits[messages.topic].needs_keys
        if total_bytes > self._size_limit(messages.topic)[0] or (needs_keys and may_lack_keys):
            self.check_acceptable(messages.as_objects(), total_bytes)

    def _size_limit(self, topic: str) -> tuple[float, str]:
        """The size of the largest message, and the setting that decides it."""
        limit: tuple[float, str] = self.cluster.max_message_bytes, "max.request.size"
        if not self.cluster.compresses:  # a topic's limit is on what it gets after compression
            own = self.limits[topic].message_bytes, "the topic's max.message.bytes"
            limit = min(limit, own)
        return limit[0] - _FRAMING_BYTES, limit[1]

    def _check_sizes(self, messages: Messages) -> None:
        limits = {topic: self._size_limit(topic) for topic in messages.distinct_topics()}
        longest = _longest(messages.values) + _longest(messages.keys or ())
        if longest <= min(limits.values())[0] and not any(messages.headers or ()):
            return
        keys, headers = messages.keys or repeat(None), messages.headers or repeat(())
        columns = messages.each_topic(), messages.values, keys, headers
        for topic, value, key, pairs in zip(*columns, strict=False):
            size = len(value or b"") + len(key or b"")
            size += sum(len(name.encode()) + len(data or b"") + 8 for name, data in pairs)
            allowed, setting = limits[topic]
            if size > allowed:
                raise BadRecordError(
                    f"for the topic {topic!r}, a message of {size:,} bytes is too large for "
                    f"{setting}, which allows {allowed:,}: {shorten((value or b'')[:200])}"
                )

    def fit(self, messages: Messages) -> Messages:
        """The messages with timestamps that suit their topics now. Look at `is_outdated` next."""
        self._meet(messages.distinct_topics())
        return self.limits.with_fitting_timestamps(messages)

    def _meet(self, topics: set[str]) -> None:
        for topic in topics - self._partition_counts.keys():  # of output that was restored
            self.count_partitions(topic)
        self.limits.learn(topics)

    def send_natively(self, messages: EncodedMessages) -> int:
        """Queue the usual messages at the start, in an open transaction, and say how many."""
        from headrace.datastream.connectors._kafka import direct

        def make_room() -> bool:
            had_messages = len(self.producer) > 0  # if not, waiting cannot help
            self.check_deliveries(wait_seconds=0.01)
            return had_messages

        self._meet({messages.topic})
        if self.is_outdated:
            return 0
        window = self.limits.window_of(messages.topic, time.time() * 1000)
        count = direct.produce(self.producer, messages, window, make_room)
        self.check_deliveries()
        return count

    @property
    def is_outdated(self) -> bool:
        """Whether a topic takes only smaller batches than this producer makes. See `renew`."""
        return self.limits.batch_bytes < self._batch_bytes

    def send(self, messages: Messages) -> None:
        """Queue the messages, and wait only if the queue is full."""
        _, values, keys, headers, partitions, stamps = messages
        columns: list[Iterable[Any]] = [messages.each_topic(), values]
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
            if error.args[0].name() in TOO_LARGE:
                self._check_sizes(messages)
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
            self.refusal, why = (topic, error.name()), self.cluster.words(error)
            return BadRecordError(f"the topic {topic!r} refused a message: {why}")
        return self.cluster.failure(f"write to the topic {topic!r}", error)

    def close(self) -> None:
        self.producer.purge(blocking=False)
        del self.producer, self.limits


def _longest(column: Iterable[bytes | None]) -> int:
    return max(map(len, filter(None, column)), default=0)
