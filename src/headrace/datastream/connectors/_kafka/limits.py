"""What the topics that a sink writes to accept and keep, as their settings say."""

import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from headrace.datastream.connectors._kafka.cluster import Cluster, admin_library, library
from headrace.datastream.connectors._kafka.records import Messages
from headrace.datastream.connectors._kafka.timestamps import EVENT_TIME_HEADER, Window, fitted

TOO_LARGE = "MSG_SIZE_TOO_LARGE", "RECORD_LIST_TOO_LARGE"

_PASSING = "_TIMED_OUT", "_TIMED_OUT_QUEUE", "_TRANSPORT", "UNKNOWN_TOPIC_OR_PART"
_REFRESH_SECONDS = 60
_REFRESH_TIMEOUT_SECONDS = 2
# Between the choice of a timestamp and its check lie a queue, retries and two clocks.
_MARGIN_MS = 300_000


@dataclass(frozen=True)
class TopicLimits:
    message_bytes: float = math.inf
    batch_bytes: float = math.inf
    needs_keys: bool = False
    past_ms: float = math.inf
    """How far a message's timestamp may lie behind the time of sending."""
    future_ms: float = math.inf
    is_as_read: bool = True
    """False once a refusal has shown the settings to be too generous."""

    @staticmethod
    def of_settings(settings: Mapping[str, str | None]) -> "TopicLimits":
        def number(*names: str) -> float:
            given = (int(value) for name in names if (value := settings.get(name)))
            return min((each for each in given if each >= 0), default=math.inf)

        def leeway(side: str) -> float:
            limit = number(
                f"message.timestamp.{side}.max.ms", "message.timestamp.difference.max.ms"
            )
            return limit - min(limit / 2, _MARGIN_MS)

        size = number("max.message.bytes", "segment.bytes")
        policy = settings.get("cleanup.policy") or "delete"
        limits = TopicLimits(size, size, "compact" in policy)
        if settings.get("message.timestamp.type") == "LogAppendTime":
            return limits  # the broker sets every timestamp itself
        # Retention counts from a message's timestamp. This leaves at least half of it to readers.
        retained = number("retention.ms") / 2 if "delete" in policy else math.inf
        return replace(limits, past_ms=min(leeway("before"), retained), future_ms=leeway("after"))


# For a topic whose settings may not be read. The batch is that of Java's client.
_GUESS = TopicLimits(batch_bytes=16 << 10, past_ms=1_800_000, future_ms=5000)


class Limits:
    """Asks about a topic when it is first met, and about all of them once a minute."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._topics: dict[str, TopicLimits] = {}
        self._refresh_at = time.monotonic() + _REFRESH_SECONDS
        self._are_read = False
        self.batch_bytes = math.inf
        """The largest batch that every topic so far takes."""

    @cached_property
    def _admin(self) -> Any:
        return self._cluster.admin()

    def _has_settings(self, topic: str) -> bool:
        """A stand-in for Kafka may name no broker that answers questions about settings."""
        found = self._cluster.metadata(self._admin, topic)
        return bool(found.controller_id == -1 or found.controller_id in found.brokers)

    def __getitem__(self, topic: str) -> TopicLimits:
        return self._topics[topic]

    def learn(self, topics: Iterable[str]) -> None:
        if new := [topic for topic in topics if topic not in self._topics]:
            if not (self._are_read or self._has_settings(new[0])):
                self._topics |= dict.fromkeys(new, TopicLimits())
                return
            self._are_read, deadline = True, time.monotonic() + self._cluster.patience
            while errors := self._read(new, self._cluster.patience):
                topic, error = errors.popitem()
                if error.name() != "UNKNOWN_TOPIC_OR_PART" or time.monotonic() > deadline:
                    raise self._cluster.failure(f"read the settings of the topic {topic!r}", error)
                time.sleep(0.05)  # the broker that was asked has not heard of the new topic yet
        elif self._are_read and time.monotonic() >= self._refresh_at:
            self._read(self._topics, _REFRESH_TIMEOUT_SECONDS)
            self._refresh_at = time.monotonic() + _REFRESH_SECONDS

    def _read(self, topics: Iterable[str], seconds: float) -> dict[str, Any]:
        """Returns the errors of the topics about which nothing was learnt."""
        asked = [admin_library().ConfigResource("topic", topic) for topic in topics]
        futures = self._admin.describe_configs(asked, request_timeout=seconds)
        self._cluster.wait_for(self._admin, "read the settings of topics", futures.values())
        errors = {}
        for resource, future in futures.items():
            topic = resource.name
            try:
                settings = {name: entry.value for name, entry in future.result().items()}
                self._set(topic, TopicLimits.of_settings(settings))
            except library().KafkaException as failure:
                error = failure.args[0]
                if error.name() in _PASSING:
                    errors[topic] = error
                else:  # the right is missing, or this server does not answer such questions
                    self._guess(topic)
        return errors

    def _guess(self, topic: str) -> None:
        self._cluster.warn_once(
            "settings",
            f"the sink cannot read the settings of the topic {topic!r}, so it sends small batches "
            "and takes only recent event times for timestamps. Allow it DescribeConfigs there",
        )
        if topic not in self._topics:
            self._set(topic, _GUESS)

    def _set(self, topic: str, limits: TopicLimits) -> None:
        self._topics[topic] = limits
        self.batch_bytes = min(self.batch_bytes, limits.batch_bytes)

    def tighten(self, topic: str, error: str) -> bool:
        """Respond to a refused batch, and say whether another try would be any different.

        The settings may have changed. If not, they cannot be read or the clocks disagree, and the
        sink falls back on the time of sending, or on batches of one message.
        """
        if not (old := self._topics.get(topic)):
            return False
        if old.is_as_read:
            self._read([topic], self._cluster.patience)
        self._refresh_at = time.monotonic() + _REFRESH_SECONDS
        if self._topics[topic] == old:
            if error == "INVALID_TIMESTAMP":
                self._set(topic, replace(old, past_ms=0, future_ms=0, is_as_read=False))
            elif error in TOO_LARGE and old.message_bytes == math.inf:
                self._set(topic, replace(old, batch_bytes=1, is_as_read=False))
        return self._topics[topic] != old

    def window_of(self, topic: str, now: float) -> Window:
        return Window.between(now - self[topic].past_ms, now + self[topic].future_ms)

    def with_fitting_timestamps(self, messages: Messages) -> Messages:
        if not messages.timestamps:
            return messages
        now = time.time() * 1000
        windows = {topic: self.window_of(topic, now) for topic in messages.distinct_topics()}
        fitting, topic = fitted(messages, windows, int(now))
        if topic:
            self._cluster.warn_once(
                "timestamps",
                f"the topic {topic!r} would refuse the event time of some records as a timestamp, "
                "or would soon delete them for it. Such a message gets the time of sending, and "
                f"has its event time in the header {EVENT_TIME_HEADER}, where KafkaSource finds it",
            )
        return fitting
