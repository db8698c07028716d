"""The topic in which exactly-once writers note how far they have come."""

from itertools import product
from typing import Any

from headrace._engine.core.errors import InvalidJobError
from headrace.datastream.connectors._kafka.cluster import Cluster, admin_library, library

MARKER_TOPIC = "headrace-commit-markers"

_DEFAULT = -1
# Another job's open transaction hides the markers behind it, but only in its own partition.
_PARTITIONS = 8, _DEFAULT, 1
_COMPACT = {"cleanup.policy": "compact"}
# A restore reads all that is not compacted yet, and only full segments are compacted.
_SETTINGS = {**_COMPACT, "segment.bytes": str(16 << 20)}, _COMPACT
_REPLICAS = 3
_OBJECTIONS = (
    "POLICY_VIOLATION",
    "INVALID_CONFIG",
    "INVALID_PARTITIONS",
    "INVALID_REPLICATION_FACTOR",
    "INVALID_REQUEST",
)


def prepare_marker_topic(cluster: Cluster, topic: str) -> None:
    """Create it if it is missing. The right to read it is checked now, and needed at a restore."""
    admin, purpose = cluster.admin(), f"use the topic {topic!r}"
    asked = admin.describe_topics(
        library().TopicCollection([topic]),
        include_authorized_operations=True,
        request_timeout=cluster.patience,
    )
    try:
        if found := cluster.answers(admin, purpose, asked, ["UNKNOWN_TOPIC_OR_PART"]):
            allowed = {each.name for each in found[topic].authorized_operations or ()}
            if allowed and (lacking := sorted({"READ", "WRITE"} - allowed)):
                right = lacking[0].lower()
                raise InvalidJobError(f"{cluster.name} does not let the sink {right} {topic!r}")
        else:
            _create(cluster, admin, topic)
    except InvalidJobError as error:
        raise InvalidJobError(
            f"{error}. An exactly-once sink must read and write that topic. Have it created with "
            "cleanup.policy=compact, or name another in the property commit.marker.topic"
        ) from None


def _create(cluster: Cluster, admin: Any, topic: str) -> None:
    """Managed brokers have policies for new topics, so all but compaction is given up in turn."""
    purpose = f"create the topic {topic!r}"
    brokers = len(cluster.metadata(admin, None).brokers)
    for replicas, partitions, settings in product(
        (min(brokers, _REPLICAS), _DEFAULT), _PARTITIONS, _SETTINGS
    ):
        new = admin_library().NewTopic(topic, partitions, replicas, config=settings)
        created = admin.create_topics([new], request_timeout=cluster.patience)
        cluster.wait_for(admin, purpose, created.values())
        failure = created[topic].exception()
        if failure is None or failure.args[0].name() == "TOPIC_ALREADY_EXISTS":
            return
        if failure.args[0].name() not in _OBJECTIONS:
            break
    raise InvalidJobError(str(cluster.failure(purpose, failure.args[0])))
