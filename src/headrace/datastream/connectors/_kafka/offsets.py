"""Partitions, and where reading them starts and stops."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

from headrace._engine.core.arguments import require_instance, require_int
from headrace._engine.core.errors import InvalidJobError
from headrace._engine.core.log import log
from headrace._engine.core.naming import public
from headrace.datastream.connectors._kafka.cluster import Cluster, admin_library, library
from headrace.datastream.connectors._kafka.records import PUBLIC

BEGINNING = -2
"""Whichever offset is the earliest when reading starts, since retention may move it."""
# A broker answers so for a while after it starts, or after it takes a group over.
_COORDINATOR_NOT_READY = (
    "COORDINATOR_LOAD_IN_PROGRESS",
    "COORDINATOR_NOT_AVAILABLE",
    "NOT_COORDINATOR",
)

Position = tuple[int, int | None, str]
"""The next offset, the one to stop before, and the topic's id. Checkpoints hold these."""


class Partition(NamedTuple):
    topic: str
    number: int

    @property
    def split(self) -> str:
        return f"{self.topic}-{self.number}"

    @staticmethod
    def of_split(split: str) -> "Partition":
        topic, _, number = split.rpartition("-")
        return Partition(topic, int(number))

    def __str__(self) -> str:
        return f"topic {self.topic!r}, partition {self.number}"


@public(PUBLIC)
class KafkaTopicPartition:
    """Names one partition of a topic, for choosing partitions and their offsets."""

    def __init__(self, topic: str, partition: int) -> None:
        call = "KafkaTopicPartition"
        self._partition = Partition(
            require_instance(call, topic, str), require_int(call, partition, 0)
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, KafkaTopicPartition) and self._partition == other._partition

    def __hash__(self) -> int:
        return hash(self._partition)

    def __repr__(self) -> str:
        return f"KafkaTopicPartition{tuple(self._partition)}"


@public(PUBLIC)
class KafkaOffsetResetStrategy(Enum):
    """Says where to start if a partition has no offset, or has one that is out of its range."""

    LATEST = 0
    EARLIEST = 1
    NONE = 2


@public(PUBLIC)
@dataclass(frozen=True)
class KafkaOffsetsInitializer:
    """Chooses an offset in each partition, once, when the job first starts."""

    _otherwise: KafkaOffsetResetStrategy
    _given: Mapping[Partition, int] = field(default_factory=dict)
    _uses_group: bool = False
    _timestamp: int | None = None
    _skips_nothing: bool = False
    """Whether `_otherwise` is only a default, for the topics that the group has never read."""

    @staticmethod
    def earliest() -> "KafkaOffsetsInitializer":
        """Choose the oldest message that each partition still has."""
        return KafkaOffsetsInitializer(KafkaOffsetResetStrategy.EARLIEST)

    @staticmethod
    def latest() -> "KafkaOffsetsInitializer":
        """Choose the end that each partition has when the job first starts."""
        return KafkaOffsetsInitializer(KafkaOffsetResetStrategy.LATEST)

    @staticmethod
    def timestamp(timestamp: int) -> "KafkaOffsetsInitializer":
        """Choose the first message at or after this time, or else the partition's end."""
        milliseconds = require_int("timestamp", timestamp, 0)
        return KafkaOffsetsInitializer(KafkaOffsetResetStrategy.LATEST, _timestamp=milliseconds)

    @staticmethod
    def committed_offsets(
        offset_reset_strategy: KafkaOffsetResetStrategy = KafkaOffsetResetStrategy.NONE,
    ) -> "KafkaOffsetsInitializer":
        """Choose the offsets that the consumer group has committed.

        `offset_reset_strategy` applies to a partition that has none. By default that is an error.
        """
        require_instance("committed_offsets", offset_reset_strategy, KafkaOffsetResetStrategy)
        return KafkaOffsetsInitializer(offset_reset_strategy, _uses_group=True)

    @staticmethod
    def offsets(
        offsets: Mapping[KafkaTopicPartition, int],
        offset_reset_strategy: KafkaOffsetResetStrategy = KafkaOffsetResetStrategy.EARLIEST,
    ) -> "KafkaOffsetsInitializer":
        """Choose these offsets. A partition that is not named gets the group's, if it has one."""
        require_instance("offsets", offset_reset_strategy, KafkaOffsetResetStrategy)
        given = {
            require_instance("offsets", key, KafkaTopicPartition)._partition: require_int(
                "offsets", offset, 0
            )
            for key, offset in require_instance("offsets", offsets, Mapping).items()
        }
        return KafkaOffsetsInitializer(offset_reset_strategy, given, _uses_group=True)

    def __str__(self) -> str:
        otherwise = self._otherwise.name
        if self._timestamp is not None:
            return f"timestamp({self._timestamp})"
        if self._given:
            given = ", ".join(f"{p.split}: {offset}" for p, offset in sorted(self._given.items()))
            return f"offsets({given}, {otherwise})"
        return f"committed_offsets({otherwise})" if self._uses_group else f"{otherwise.lower()}()"

    @property
    def _needs_group(self) -> bool:
        return self._uses_group and not self._given


class Offsets:
    """What the cluster says about some partitions, at about one moment."""

    def __init__(self, cluster: Cluster, partitions: Sequence[Partition]) -> None:
        self._cluster = cluster
        self._admin = cluster.admin()
        self._partitions = partitions
        self._earliest = self._list(admin_library().OffsetSpec.earliest())
        self._latest = self._list(admin_library().OffsetSpec.latest())

    def starts(self, initializer: KafkaOffsetsInitializer) -> dict[Partition, int]:
        chosen = self._chosen(initializer)
        for partition, offset in list(chosen.items()):
            first, end = self._earliest[partition], self._latest[partition]
            if not first <= offset <= end:
                problem = f"{partition} has the offsets from {first} to {end}, but not {offset}"
                if initializer._skips_nothing:
                    raise InvalidJobError(
                        f"{problem}, which is the group's. To go on with what is left, set the "
                        "property auto.offset.reset to earliest"
                    )
                if initializer._otherwise is KafkaOffsetResetStrategy.NONE:
                    raise InvalidJobError(f"{problem}, and the reset strategy is NONE")
                log.warning("%s, so it starts at the %s", problem, initializer._otherwise.name)
                del chosen[partition]
        beginnings = dict.fromkeys(self._partitions, BEGINNING)
        if initializer._skips_nothing:  # a partition that was added since the group last read
            known = {each.topic for each in chosen}
            chosen = {each: BEGINNING for each in beginnings if each.topic in known} | chosen
        # A start inside an open transaction would give only a part of it.
        return self._filled(chosen, initializer, beginnings, self.readable_ends())

    def readable_ends(self) -> dict[Partition, int]:
        """How far each partition can be read now, without waiting for a transaction to end."""
        return self._list(admin_library().OffsetSpec.latest(), self._cluster.reads_committed)

    def stops(self, initializer: KafkaOffsetsInitializer) -> dict[Partition, int]:
        """The end lies past open transactions, since committed messages may be behind them."""
        return self._filled(self._chosen(initializer), initializer, self._earliest, self._latest)

    def _chosen(self, initializer: KafkaOffsetsInitializer) -> dict[Partition, int]:
        found = {}
        if initializer._timestamp is not None:
            found = self._list(admin_library().OffsetSpec.for_timestamp(initializer._timestamp))
        elif initializer._uses_group and "group.id" in self._cluster.config:
            found = self._committed(self._cluster.config["group.id"])
        found |= initializer._given
        return {each: found[each] for each in self._partitions if found.get(each, -1) >= 0}

    def _filled(
        self,
        chosen: dict[Partition, int],
        initializer: KafkaOffsetsInitializer,
        earliest: dict[Partition, int],
        latest: dict[Partition, int],
    ) -> dict[Partition, int]:
        missing = [each for each in self._partitions if each not in chosen]
        if missing and initializer._otherwise is KafkaOffsetResetStrategy.NONE:
            raise InvalidJobError(
                f"the group {self._cluster.config.get('group.id')!r} has no offset for "
                f"{missing[0]}. Pass a KafkaOffsetResetStrategy of EARLIEST or LATEST"
            )
        is_latest = initializer._otherwise is KafkaOffsetResetStrategy.LATEST
        return (latest if is_latest else earliest) | chosen

    def _list(self, spec: Any, only_committed: bool = False) -> dict[Partition, int]:
        return list_offsets(self._cluster, self._admin, self._partitions, spec, only_committed)

    def _committed(self, group: str) -> dict[Partition, int]:
        partitions = [library().TopicPartition(*each) for each in self._partitions]
        asked = library().ConsumerGroupTopicPartitions(group, partitions)
        purpose = f"read the offsets of the group {group!r}"
        deadline = time.monotonic() + self._cluster.patience
        while True:
            futures = self._admin.list_consumer_group_offsets(
                [asked], require_stable=True, request_timeout=self._cluster.patience
            )
            passable = _COORDINATOR_NOT_READY if time.monotonic() < deadline else ()
            if answers := self._cluster.answers(self._admin, purpose, futures, passable):
                break
            time.sleep(0.1)
        offsets = answers[group].topic_partitions
        for each in offsets:
            if each.error:
                raise self._cluster.failure(purpose, each.error)
        return {Partition(each.topic, each.partition): each.offset for each in offsets}


def list_offsets(
    cluster: Cluster,
    admin: Any,
    partitions: Sequence[Partition],
    spec: Any,
    only_committed: bool = False,
) -> dict[Partition, int]:
    """A partition that is new or changing its leader refuses for a moment, so it is asked again."""
    deadline = time.monotonic() + cluster.patience
    level = library().IsolationLevel["READ_COMMITTED" if only_committed else "READ_UNCOMMITTED"]
    while True:
        asked = {library().TopicPartition(*each): spec for each in partitions}
        futures = admin.list_offsets(asked, isolation_level=level, request_timeout=cluster.patience)
        try:
            found = cluster.answers(admin, "look up offsets", futures)
        except ConnectionError:
            cluster.check_admitted("look up offsets")
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)
        else:
            return {Partition(key.topic, key.partition): at.offset for key, at in found.items()}
