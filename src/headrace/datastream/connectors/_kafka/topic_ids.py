"""Notices that a topic was deleted and made anew, by the id that Kafka gives each topic.

librdkafka follows a topic's name, and reads on in the new topic from the old one's offset. A
message does not say which of the two it came from. So a reader keeps asking the cluster for the
ids, and holds back messages that no recent answer vouches for.
"""

import math
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future
from typing import Any

from headrace._engine.core.errors import RestoreError
from headrace.datastream.connectors._kafka.cluster import Cluster, library
from headrace.datastream.connectors._kafka.offsets import Partition

NO_TOPIC_ID = "A" * 22
"""What a broker before Kafka 2.8 gives."""

START_ANEW = (
    "To start it from its starting offsets, run once with --drop-state and the source's uid or name"
)

# librdkafka pauses for 0.5 s when a fetch finds its topic gone, so an answer holds for a while.
_VALID_SECONDS = 0.4
_BUSY_INTERVAL_SECONDS = _VALID_SECONDS / 2
_QUIET_INTERVAL_SECONDS = 5
_TIMEOUT_SECONDS = 2


def require_same_topic(topic: str, old_id: str, new_id: str) -> None:
    if old_id != new_id and NO_TOPIC_ID not in (old_id, new_id):
        raise RestoreError(
            f"the topic {topic!r} is not the one that the job has been reading: it was made anew, "
            f"or this is another cluster. {START_ANEW}"
        )


class TopicWatch:
    """No call waits for the cluster. `wake` is called, on another thread, when it has answered."""

    def __init__(self, cluster: Cluster, wake: Callable[[], None]) -> None:
        self._cluster = cluster
        self._admin = cluster.admin()
        self._wake = wake
        self._ids: dict[Partition, str] = {}
        self._vouched_until: dict[str, float] = {}
        self._missing_since: dict[str, float] = {}
        self._questions: dict[str, Future[Any]] = {}
        self._asked_at = -math.inf

    def add(self, partition: Partition, topic_id: str) -> None:
        self._ids[partition] = topic_id
        self._vouched_until.pop(partition.topic, None)

    def remove(self, partition: Partition) -> None:
        del self._ids[partition]

    def is_deleted(self, topic: str) -> bool:
        """Not at the first answer, since a broker may hear of a new topic after the others."""
        last_answer = self._vouched_until.get(topic, -math.inf)
        return last_answer >= self._missing_since.get(topic, math.inf) + _QUIET_INTERVAL_SECONDS

    def vouches_for(self, topics: Collection[str], fetched_at: float) -> bool:
        """Whether messages fetched by that time come from the right topics. Raises if not."""
        if self._questions and all(each.done() for each in self._questions.values()):
            self._read_answers()
        is_vouched = all(fetched_at <= self._vouched_until.get(t, -math.inf) for t in topics)
        interval = _BUSY_INTERVAL_SECONDS if topics else _QUIET_INTERVAL_SECONDS
        is_due = time.monotonic() >= self._asked_at + interval
        if not self._questions and (is_due or (not is_vouched and self._asked_at < fetched_at)):
            self._ask(is_awaited=not is_vouched)
        return is_vouched

    def _ask(self, is_awaited: bool) -> None:
        self._asked_at = time.monotonic()
        topics = library().TopicCollection(sorted({each.topic for each in self._ids}))
        self._questions = self._admin.describe_topics(topics, request_timeout=_TIMEOUT_SECONDS)
        if is_awaited:
            wake = self._wake  # the callback must not keep the client alive on the client's thread
            [*self._questions.values()][-1].add_done_callback(lambda _: wake())

    def _read_answers(self) -> None:
        questions, self._questions = self._questions, {}
        self._admin.poll(0)
        purpose = "look up the topics that the source reads"
        try:
            found = self._cluster.answers(
                self._admin, purpose, questions, ["UNKNOWN_TOPIC_OR_PART"]
            )
        except ConnectionError:
            self._cluster.check_admitted(purpose)
            return  # the consumer waits for the cluster too, and warns of that
        for partition, topic_id in self._ids.items():
            if topic := found.get(partition.topic):
                require_same_topic(partition.topic, topic_id, str(topic.topic_id))
        for name in questions:
            if name in found:
                self._missing_since.pop(name, None)
                self._vouched_until[name] = self._asked_at + _VALID_SECONDS
            else:  # what came before the question is the old topic's, but a new one may follow
                self._missing_since.setdefault(name, self._asked_at)
                self._vouched_until[name] = self._asked_at
