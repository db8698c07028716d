"""Which partitions a source reads."""

import re
from dataclasses import dataclass
from typing import Any

from headrace._engine.core.errors import InvalidJobError
from headrace.datastream.connectors._kafka.cluster import Cluster, library
from headrace.datastream.connectors._kafka.marker_topic import MARKER_TOPIC
from headrace.datastream.connectors._kafka.offsets import Partition


@dataclass(frozen=True)
class Subscription:
    """Has one of the three."""

    topics: frozenset[str] = frozenset()
    pattern: re.Pattern[str] | None = None
    partitions: frozenset[Partition] = frozenset()

    def __str__(self) -> str:
        if self.pattern:
            return f"the Kafka topics that match {self.pattern.pattern}"
        names = self.topics or [each.split for each in self.partitions]
        return f"the Kafka {'topics' if self.topics else 'partitions'} {', '.join(sorted(names))}"

    def has(self, partition: Partition) -> bool:
        if self.pattern:
            return bool(self.pattern.fullmatch(partition.topic))
        return partition.topic in self.topics or partition in self.partitions

    def list(self, cluster: Cluster, seconds: float) -> dict[Partition, str]:
        """Each partition, with the id of its topic."""
        admin = cluster.admin()
        named = self.topics | {each.topic for each in self.partitions}
        topics = self._describe(cluster, admin, named, seconds)
        if missing := sorted(named - topics.keys()):
            raise InvalidJobError(f"{cluster.name} has no topic {missing[0]!r}")
        found = {
            Partition(name, partition.id): str(topic.topic_id)
            for name, topic in topics.items()
            for partition in topic.partitions
        }
        if absent := sorted(self.partitions - found.keys()):
            raise InvalidJobError(f"{cluster.name} has no {absent[0]}")
        return {each: found[each] for each in sorted(self.partitions or found)}

    def _describe(
        self, cluster: Cluster, admin: Any, names: frozenset[str], seconds: float
    ) -> dict[str, Any]:
        if self.pattern:
            every = cluster.metadata(admin, None, seconds).topics
            matches = filter(self.pattern.fullmatch, every)
            names = frozenset(name for name in matches if not name.startswith(_INTERNAL))
        if not names:
            return {}
        asked = library().TopicCollection(sorted(names))
        futures = admin.describe_topics(asked, request_timeout=seconds)
        return cluster.answers(admin, f"look up {self}", futures, ["UNKNOWN_TOPIC_OR_PART"])


_INTERNAL = "__consumer_offsets", "__share_group_state", "__transaction_state", MARKER_TOPIC
