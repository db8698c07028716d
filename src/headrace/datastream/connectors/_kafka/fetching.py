"""One consumer for all of a subtask's partitions, with its messages sorted by partition."""

import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import TYPE_CHECKING, Any

from headrace._engine.core.errors import BadRecordError, RestoreError
from headrace._engine.core.log import log
from headrace.datastream.connectors._kafka.cluster import Cluster, library
from headrace.datastream.connectors._kafka.offsets import BEGINNING, Partition
from headrace.datastream.connectors._kafka.topic_ids import TopicWatch

if TYPE_CHECKING:
    from headrace.datastream.connectors._kafka.direct import MessageQueue

_MAX_HELD_MESSAGES = 20_000
_MAX_HELD_BYTES = 16 << 20
_QUIET_SECONDS = 0.001
_OPEN_TRANSACTION_SECONDS = 30
_END = -1
_GONE = "UNKNOWN_TOPIC_OR_PART", "_UNKNOWN_PARTITION", "_UNKNOWN_TOPIC"
_DAMAGED = "_BAD_MSG", "_BAD_COMPRESSION", "INVALID_MSG"


@dataclass(eq=False)
class Feed:
    """`fetched` is the offset after `runs`. It can pass their last message: offsets have gaps."""

    partition: Partition
    fetched: int
    runs: deque[list[Any]] = field(default_factory=deque)
    is_assigned: bool = False
    is_at_end: bool = False
    takes_seen: int = 0


class Fetcher:
    """A run is a list of the library's messages, or after `read_natively` mostly a `CopiedRun`."""

    _queue: "MessageQueue | None" = None
    _has_tried_native = False

    def __init__(
        self,
        cluster: Cluster,
        overrides: Mapping[str, Any],
        batch_size: int,
        reset: str,
        wake: Callable[[str | None], None],
    ) -> None:
        self._cluster = cluster
        self._consumer = cluster.consumer({**overrides, "on_commit": _CommitWatch(cluster).note})
        self._batch_size = batch_size
        self._reset = reset
        self._wake = wake
        self.topic_watch = TopicWatch(cluster, lambda: wake(None))
        self._unvouched: list[list[Any]] = []
        """The runs of the last poll, until it is known that their topics were not made anew."""
        self._polled_at = 0.0
        self._feeds: dict[tuple[str, int], Feed] = {}
        self._topics: set[str] = set()
        self._unheard: set[Feed] = set()
        """Those that have given neither a message nor their end since they were routed."""
        self._last_taken: Feed | None = None
        self._takes = 0
        self._quiet_until = self._next_look = 0.0
        self._looks: dict[tuple[Partition, int], int] = {}

    def add(self, partition: Partition, offset: int, topic_id: str) -> Feed:
        self.topic_watch.add(partition, topic_id)
        feed = self._feeds[partition] = Feed(partition, offset)
        self._topics.add(partition.topic)
        self._assign(feed)
        return feed

    def remove(self, feed: Feed) -> None:
        self._unassign(feed)
        feed.runs.clear()
        del self._feeds[feed.partition]
        self.topic_watch.remove(feed.partition)

    def read_natively(self) -> None:
        """From now on messages become no objects, and have no keys and no headers."""
        if self._has_tried_native or self._unvouched:
            return
        # A feed that is to start at the end would skip what has come since it got there.
        if any(feed.fetched == _END for feed in self._feeds.values()):
            return
        from headrace.datastream.connectors._kafka.direct import MessageQueue

        self._has_tried_native = True
        if queue := MessageQueue.of(self._consumer, self._batch_size):
            self._queue = queue
            for feed in self._feeds.values():
                if feed.is_assigned:
                    self._unassign(feed)
                    self._assign(feed)

    def _feed_of(self, run: list[Any]) -> Feed | None:
        return self._feeds.get((run[0].topic(), run[0].partition()))

    def _assign(self, feed: Feed) -> None:
        if self._queue:
            self._queue.route(feed.partition)
            self._unheard.add(feed)
        self._consumer.incremental_assign([library().TopicPartition(*feed.partition, feed.fetched)])
        feed.is_assigned, feed.is_at_end = True, False

    def _unassign(self, feed: Feed) -> None:
        """This also drops what librdkafka has fetched ahead."""
        if feed.is_assigned:
            self._consumer.incremental_unassign([library().TopicPartition(*feed.partition)])
            feed.is_assigned = feed.is_at_end = False
            self._unheard.discard(feed)

    def has_backlog(self, feed: Feed) -> bool:
        """Its messages may wait in the consumer's queue behind those of another partition."""
        if feed.runs or not feed.is_at_end:
            return True
        partition = library().TopicPartition(*feed.partition)
        return bool(self._consumer.get_watermark_offsets(partition, cached=True)[1] > feed.fetched)

    def take(self, feed: Feed) -> list[Any]:
        """The partition's next messages, if any have come."""
        if not feed.is_assigned and len(feed.runs) <= 1:
            self._assign(feed)
        if not feed.runs and self._may_poll(feed):
            self._poll(feed)
        feed.takes_seen = self._takes
        if not feed.runs:
            return []
        self._takes += 1
        self._last_taken = feed
        return feed.runs.popleft()

    def _may_poll(self, feed: Feed) -> bool:
        """Not while another partition is being worked off: its messages would pile up here."""
        other = self._last_taken
        if other and other.runs and feed.takes_seen != self._takes:
            return False
        return time.monotonic() >= self._quiet_until

    def _poll(self, asking: Feed) -> None:
        if not self._unvouched:
            self._unvouched, self._polled_at = self._consume(), time.monotonic()
        topics = {run[0].topic() for run in self._unvouched if self._feed_of(run)}
        if self.topic_watch.vouches_for(topics, self._polled_at):
            runs, self._unvouched = self._unvouched, []
            self._deal(runs, asking)

    def _consume(self) -> list[list[Any]]:
        try:
            messages = self._consumer.consume(self._batch_size, 0)
        except library().KafkaException as error:
            raise self._cluster.failure("read", error.args[0]) from None
        runs = self._runs(messages)
        if self._queue:
            runs += self._consume_routed(self._queue)
        if not runs:
            self._quiet_until = time.monotonic() + _QUIET_SECONDS
            self._cluster.check_admitted("read")
            if time.monotonic() >= self._next_look:
                self._look_for_open_transactions()
        return runs

    def _consume_routed(self, queue: "MessageQueue") -> list[list[Any]]:
        """librdkafka stops a partition some time after it is unassigned, and then drops its route.

        So one that has been assigned again is routed anew until something has come from it.
        """
        for feed in self._unheard:
            queue.route(feed.partition)
        runs = queue.consume()
        if self._unheard:
            self._unheard.difference_update(map(self._feed_of, runs))
        return runs

    def _look_for_open_transactions(self) -> None:
        """Warn of a partition whose end stays short of its last message from look to look."""
        self._next_look = time.monotonic() + _OPEN_TRANSACTION_SECONDS
        drained = (feed for feed in self._feeds.values() if feed.is_at_end and not feed.runs)
        held_up = [(feed.partition, feed.fetched) for feed in drained if self.has_backlog(feed)]
        self._looks = {place: self._looks.get(place, 0) + 1 for place in held_up}
        for (partition, offset), looks in self._looks.items():
            if looks == 2:
                log.warning(
                    "%s waits at offset %d for an open transaction to end", partition, offset
                )

    def _deal(self, runs: list[list[Any]], asking: Feed) -> None:
        touched = set()
        for run in runs:
            feed = self._feed_of(run)
            if run[0].error() is not None:
                for message in run:
                    self._on_error(feed, message)
            elif feed and feed.is_assigned:
                feed.runs.append(run)
                feed.fetched, feed.is_at_end = run[-1].offset() + 1, False
            if feed and feed is not asking:
                touched.add(feed)
        for feed in touched:
            self._wake(feed.partition.split)
            if _holds_too_much(feed):
                self._unassign(feed)

    def _runs(self, messages: list[Any]) -> list[list[Any]]:
        """Cut where the partition changes, and around errors. Each pass is a loop in C."""
        message = library().Message
        runs = [list(run) for _, run in groupby(messages, message.partition)]
        if any(map(message.error, messages)):
            runs = [list(run) for each in runs for _, run in groupby(each, _kind)]
        elif len(self._topics) > 1:
            runs = [list(run) for each in runs for _, run in groupby(each, message.topic)]
        return runs

    def _on_error(self, feed: Feed | None, message: Any) -> None:
        error = message.error()
        if error.name() == "_PARTITION_EOF":
            if feed and feed.is_assigned:
                feed.fetched, feed.is_at_end = max(feed.fetched, message.offset()), True
        elif error.name() == "_AUTO_OFFSET_RESET":
            if feed:
                self._on_out_of_range(feed)
        elif error.name() in _GONE:
            self._cluster.note(error)
            for each in self._feeds.values():  # so that a deleted topic can go idle
                each.is_at_end |= each.partition.topic == message.topic()
        elif feed and error.name() in _DAMAGED:
            raise BadRecordError(
                f"{feed.partition} is damaged at offset {max(message.offset(), feed.fetched)}: "
                f"{self._cluster.words(error)}"
            )
        elif error.name() != "GROUP_AUTHORIZATION_FAILED":  # a commit reports that by itself
            where = feed.partition if feed else f"the topic {message.topic()!r}"
            raise self._cluster.failure(f"read {where}", error)

    def _on_out_of_range(self, feed: Feed) -> None:
        if feed.fetched >= 0:
            problem = (
                f"{feed.partition} no longer has offset {feed.fetched}, where reading was to go "
                "on, so messages are lost"
            )
            if self._reset == "none":
                raise RestoreError(
                    f"{problem}. To go on with what is left, set the property auto.offset.reset "
                    "to earliest"
                )
            log.warning("%s. It goes on from the %s offset", problem, self._reset)
            feed.fetched = BEGINNING if self._reset == "earliest" else _END
        self._unassign(feed)
        self._assign(feed)

    def commit(self, offsets: Mapping[Partition, int]) -> None:
        """It does not wait, but `close` does."""
        if known := [library().TopicPartition(*p, at) for p, at in offsets.items() if at >= 0]:
            self._consumer.commit(offsets=known, asynchronous=True)

    def close(self) -> None:
        if self._queue:
            self._queue.close()
        self._consumer.close()
        del self.topic_watch


def _kind(message: Any) -> tuple[bool, str]:
    return message.error() is None, message.topic()


def _holds_too_much(feed: Feed) -> bool:
    """As happens to a partition that is not read, because it is ahead in event time."""
    if len(feed.runs) <= 2:
        return False
    estimate = sum(len(run) * len(run[0]) for run in feed.runs)
    return sum(map(len, feed.runs)) > _MAX_HELD_MESSAGES or estimate > _MAX_HELD_BYTES


class _CommitWatch:
    """The group's offsets are only for show, so a commit that fails is no failure of the job."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._is_failing = False

    def note(self, error: Any, partitions: list[Any]) -> None:
        error = error or next((each.error for each in partitions if each.error), None)
        if error and not self._is_failing:
            log.warning("%s", self._cluster.failure("commit the group's offsets", error))
        self._is_failing = bool(error)
